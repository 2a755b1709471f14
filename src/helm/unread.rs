//! The keys of a release's values that its chart seems never to read. Only a render can confirm that.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::Fetched;
use super::content::{each_file, folder_in_chart};
use super::reads::{Reach, Reads};
use crate::catalog::is_near;
use crate::object::workload::items;
use crate::stack::Release;

pub(crate) struct UnreadKey {
    pub path: Vec<String>,
    /// The path that may have been meant.
    pub nearest: Option<String>,
}

/// What all the files of a chart say, with those of its subcharts.
#[derive(Default)]
struct Knowledge {
    /// A library's templates run with the values of whoever calls them, so all count in every chart.
    reads: Reads,
    /// Each chart's values.yaml.
    defaults: Vec<Value>,
    /// The keys under which a subchart gets its values.
    subcharts: BTreeSet<String>,
}

pub(crate) fn unread_keys(chart: &Fetched, release: &Release) -> Result<Vec<UnreadKey>> {
    let mut knowledge = Knowledge::default();
    each_file(chart, &mut |name, bytes| {
        knowledge.take_in(name, &String::from_utf8_lossy(bytes));
        Ok(())
    })
    .context("cannot read its chart")?;
    release
        .values
        .values()
        .for_each(|it| knowledge.note_texts(it));
    let mut found = Vec::new();
    knowledge.search(&release.values, &mut Vec::new(), 0, &mut found);
    Ok(found)
}

impl Release {
    pub(crate) fn without(&self, keys: &[UnreadKey]) -> Self {
        let mut release = self.clone();
        for (last, parents) in keys.iter().filter_map(|it| it.path.split_last()) {
            let parent = parents.iter().try_fold(&mut release.values, |map, key| {
                map.get_mut(key)?.as_object_mut()
            });
            parent.and_then(|it| it.remove(last));
        }
        release
    }
}

impl Knowledge {
    fn take_in(&mut self, name: &str, text: &str) {
        let document = || {
            crate::yaml::documents(text)
                .ok()
                .and_then(|it| it.into_iter().next())
                .unwrap_or_default()
        };
        match folder_in_chart(name) {
            Some("Chart.yaml" | "requirements.yaml") => {
                self.note_metadata(&document(), name.starts_with("charts/"))
            }
            Some("values.yaml") => {
                let values = document();
                self.note_texts(&values);
                self.defaults.push(values);
            }
            Some("crds") => {}
            _ if name.ends_with(".md") => {}
            // `tpl` can run any file.
            _ => self.reads.note_template(text),
        }
    }

    fn note_metadata(&mut self, chart: &Value, is_subchart: bool) {
        let path = |dotted: &str| Vec::from_iter(dotted.trim().split('.').map(str::to_owned));
        self.subcharts.extend(
            chart["name"]
                .as_str()
                .filter(|_| is_subchart)
                .map(str::to_owned),
        );
        for dependency in items(&chart["dependencies"]) {
            let name = dependency.get("alias").unwrap_or(&dependency["name"]);
            self.subcharts.extend(name.as_str().map(str::to_owned));
            let conditions = dependency["condition"]
                .as_str()
                .into_iter()
                .flat_map(|it| it.split(','));
            let tags = items(&dependency["tags"])
                .iter()
                .filter_map(|it| Some(format!("tags.{}", it.as_str()?)));
            let imports = items(&dependency["import-values"])
                .iter()
                .map(|it| it["child"].as_str().unwrap_or("exports"));
            for read in conditions.chain(imports).map(str::to_owned).chain(tags) {
                self.reads.note_path(&path(&read), true);
            }
        }
    }

    /// A value may be a template too.
    fn note_texts(&mut self, value: &Value) {
        match value {
            Value::String(text) if text.contains("{{") => self.reads.note_template(text),
            Value::Array(all) => all.iter().for_each(|it| self.note_texts(it)),
            Value::Object(all) => {
                all.keys()
                    .filter(|it| it.contains("{{"))
                    .for_each(|it| self.reads.note_template(it));
                all.values().for_each(|it| self.note_texts(it));
            }
            _ => {}
        }
    }

    /// The first `depth` keys of `path` are subcharts. Each of those, and the top, may read the rest.
    fn search(
        &self,
        values: &Map<String, Value>,
        path: &mut Vec<String>,
        depth: usize,
        found: &mut Vec<UnreadKey>,
    ) {
        for (key, value) in values {
            let is_subchart = path.len() == depth && self.subcharts.contains(key);
            path.push(key.clone());
            let views = || (0..=depth).map(|start| &path[start..]);
            let defaults =
                || views().flat_map(|view| self.defaults.iter().filter_map(move |it| at(it, view)));
            let reaches = Vec::from_iter(views().map(|it| self.reads.reach(it)));
            let is_read =
                is_subchart || reaches.contains(&Reach::Named) || reaches.contains(&Reach::Likely);
            let is_passed_on = reaches.contains(&Reach::Possible);
            // Such keys hold YAML's anchors.
            let is_idle = key.starts_with(['_', '.'])
                || key.starts_with("x-")
                || value.is_null()
                || defaults().any(|it| it == value);
            match value.as_object() {
                _ if is_idle => {}
                // An umbrella's globals are for whichever chart wants them.
                Some(_) if path.len() == depth + 1 && key == "global" => {}
                Some(inner) if is_read || defaults().next().is_some() => {
                    self.search(inner, path, depth + usize::from(is_subchart), found)
                }
                _ if is_read || is_passed_on && defaults().next().is_some() => {}
                _ => {
                    let nearest = self.nearest(path, depth, is_passed_on);
                    let unread = UnreadKey {
                        path: path.clone(),
                        nearest,
                    };
                    // A map that is passed on may have any key, so only what looks like a slip counts.
                    found.extend(Some(unread).filter(|it| !is_passed_on || it.nearest.is_some()));
                }
            }
            path.pop();
        }
    }

    fn nearest(&self, path: &[String], depth: usize, only_slips: bool) -> Option<String> {
        let (key, parent) = path.split_last()?;
        let own = &parent[depth.min(parent.len())..];
        let listed = [parent, own].into_iter().flat_map(|view| {
            self.defaults
                .iter()
                .filter_map(move |it| at(it, view)?.as_object())
        });
        let read = self
            .reads
            .paths()
            .filter_map(|it| it.split_last())
            .filter(|it| it.1 == own)
            .map(|it| it.0);
        let lower = key.to_lowercase();
        let siblings: BTreeMap<_, _> = (listed
            .flat_map(Map::keys)
            .chain(read)
            .filter(|it| *it != key))
        .map(|it| (it.to_lowercase(), it))
        .collect();
        let is_close = |other: &str| {
            let shared = lower
                .chars()
                .zip(other.chars())
                .take_while(|it| it.0 == it.1)
                .count();
            is_near(&lower, other)
                || !only_slips && shared >= 5 && shared + 1 >= lower.len().min(other.len())
        };
        let sibling = siblings
            .iter()
            .filter(|it| is_close(it.0))
            .min_by_key(|it| strsim::osa_distance(&lower, it.0));
        let sibling = sibling.map(|it| [parent, std::slice::from_ref(*it.1)].concat());
        let moved = self
            .reads
            .paths()
            .filter(|it| !only_slips && it.last() == Some(key))
            .min_by_key(|it| (!it.ends_with(&path[depth..]), it.len()));
        Some(
            sibling
                .or(moved.map(|it| [&path[..depth], it].concat()))?
                .join("."),
        )
    }
}

fn at<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |it, key| it.get(key))
}
