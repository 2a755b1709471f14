//! A chart on this machine: its files, and the dependencies that were never built.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use walkdir::WalkDir;

use super::ignore::Ignored;
use super::{Chart, LocalChart, RemoteChart, archive, range};
use crate::{config, files};

/// They differ from one clone to the next, and are no part of a chart.
const NOT_CHART_CONTENT: [&str; 3] = [".git", ".DS_Store", ".stackctl"];
const DEEPEST_DEPENDENCY: usize = 16;

/// The files that Helm would read, by their path within the chart. An archive is one, with no name.
pub(super) fn files(chart: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let read = || {
        let mut files = Vec::new();
        for name in names(chart)? {
            let path: PathBuf = chart.iter().chain(&name).collect();
            let content =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            config::check_not_lfs_pointer(&path, &content)?;
            files.push((name, content));
        }
        anyhow::Ok(files)
    };
    read().with_context(|| format!("cannot read the chart {}", chart.display()))
}

fn names(chart: &Path) -> Result<Vec<PathBuf>> {
    if !chart.is_dir() {
        return Ok(vec![PathBuf::new()]);
    }
    let rules = files::read_if_present(&chart.join(".helmignore"))?;
    let ignored = Ignored::parse(&rules.unwrap_or_default())?;
    let is_left_out = |path: &Path| {
        NOT_CHART_CONTENT.iter().any(|name| path.ends_with(name))
            || (path.strip_prefix(chart)).is_ok_and(|inner| ignored.excludes(inner, path.is_dir()))
    };
    let walk = WalkDir::new(chart)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name();
    let mut names = Vec::new();
    for entry in walk
        .into_iter()
        .filter_entry(|entry| !is_left_out(entry.path()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                names.push(entry.path().strip_prefix(chart)?.to_owned());
            }
            // A link that leads nowhere fails before the filter has seen it.
            Err(error) if !error.path().is_some_and(is_left_out) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(names)
}

impl LocalChart {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_at(path, 0)
    }

    fn read_at(path: &Path, depth: usize) -> Result<Self> {
        let definition = definition(path)?;
        let mut dependencies = Vec::new();
        if path.is_dir() {
            for dependency in unbuilt(path, &definition)? {
                let chart = dependency.chart(path, depth)?;
                // Aliases of one chart share its archive.
                if !dependencies.contains(&chart) {
                    dependencies.push(chart);
                }
            }
        }
        Ok(Self {
            path: path.to_owned(),
            version: archive::version(&definition)?,
            dependencies,
        })
    }
}

fn definition(chart: &Path) -> Result<Value> {
    match chart.is_dir() {
        true => document(chart, "Chart.yaml")?.context("it has no Chart.yaml"),
        false => archive::definition(chart),
    }
}

fn document(chart: &Path, name: &str) -> Result<Option<Value>> {
    let path = chart.join(name);
    if !path.exists() {
        return Ok(None);
    }
    let text = config::read_text(&path).map_err(|error| anyhow!(error.message))?;
    archive::parse(&text)
        .map(Some)
        .with_context(|| format!("its {name} is not valid"))
}

#[derive(Clone)]
struct Dependency {
    name: String,
    repository: String,
    version: Option<String>,
}

fn listed_in(document: &Value) -> Vec<Dependency> {
    let listed = document["dependencies"].as_array().into_iter().flatten();
    let dependency = |entry: &Value| Dependency {
        name: entry["name"].as_str().unwrap_or_default().to_owned(),
        repository: entry["repository"].as_str().unwrap_or_default().to_owned(),
        version: archive::version(entry).ok().filter(|text| !text.is_empty()),
    };
    listed.map(dependency).collect()
}

/// The dependencies that `charts/` lacks, in the versions that the chart's lock file has.
fn unbuilt(chart: &Path, definition: &Value) -> Result<Vec<Dependency>> {
    let mut missing = Vec::new();
    let listed = Listed::read(chart, definition)?;
    let built = listed.check_built(chart, 0)?;
    for wanted in &listed.declared {
        if built.iter().any(|built| wanted.is_met_by(built)) {
            continue;
        }
        let locked = listed.locked(wanted);
        ensure!(
            locked.is_some() || listed.lock.is_none(),
            "its {} is out of date for the dependency `{}`; run `helm dependency update` there",
            listed.lock_name,
            wanted.name
        );
        missing.push(Dependency {
            version: locked.unwrap_or(wanted).version.clone(),
            ..wanted.clone()
        });
    }
    Ok(missing)
}

/// What a chart's own files say of its dependencies.
struct Listed {
    declared: Vec<Dependency>,
    lock: Option<Vec<Dependency>>,
    lock_name: &'static str,
}

impl Listed {
    fn read(chart: &Path, definition: &Value) -> Result<Self> {
        let (declared, lock_name) = match document(chart, "requirements.yaml")? {
            Some(older) => (listed_in(&older), "requirements.lock"),
            None => (listed_in(definition), "Chart.lock"),
        };
        let lock = match declared.is_empty() {
            true => None,
            false => document(chart, lock_name)?.as_ref().map(listed_in),
        };
        Ok(Self {
            declared,
            lock,
            lock_name,
        })
    }

    fn locked(&self, wanted: &Dependency) -> Option<&Dependency> {
        self.lock.iter().flatten().find(|it| wanted.admits(it))
    }

    /// The charts in `charts/`. Helm would install one of another version than is asked for, and
    /// would pass over its `condition` and its `alias`.
    fn check_built(&self, chart: &Path, depth: usize) -> Result<Vec<Built>> {
        let built = built(chart)?;
        for it in &built {
            let shown = it.path.strip_prefix(chart)?.display();
            let namesakes = self.declared.iter().filter(|other| other.name == it.name);
            let wanted: Vec<_> = namesakes
                .map(|other| self.locked(other).unwrap_or(other))
                .collect();
            if let Some(first) = wanted.first()
                && !wanted.iter().any(|wanted| wanted.is_met_by(it))
            {
                bail!(
                    "its {shown} is version {} of `{}`, but it depends on {}; \
                     delete that copy, and the right one is downloaded, or correct the version in Chart.yaml",
                    it.version,
                    it.name,
                    first.version.as_deref().unwrap_or_default()
                );
            }
            if it.path.is_dir() && depth < DEEPEST_DEPENDENCY {
                Self::read(&it.path, &definition(&it.path)?)
                    .and_then(|inner| inner.check_built(&it.path, depth + 1))
                    .with_context(|| format!("its {shown}"))?;
            }
        }
        Ok(built)
    }
}

/// A folder or an archive in `charts/`.
struct Built {
    path: PathBuf,
    name: String,
    version: String,
}

fn built(chart: &Path) -> Result<Vec<Built>> {
    if !chart.join("charts").is_dir() {
        return Ok(Vec::new());
    }
    let is_chart = |name: &PathBuf| match name.iter().count() {
        2 => name.extension().is_some_and(|extension| extension == "tgz"),
        3 => name.ends_with("Chart.yaml"),
        _ => false,
    };
    let names = names(chart)?
        .into_iter()
        .filter(|name| name.starts_with("charts"));
    let paths = names
        .filter(is_chart)
        .map(|name| chart.iter().chain(name.iter().take(2)).collect());
    let read = |path: PathBuf| {
        let definition = definition(&path).ok()?;
        Some(Built {
            name: definition["name"].as_str()?.to_owned(),
            version: archive::version(&definition).ok()?,
            path,
        })
    };
    Ok(paths.filter_map(read).collect())
}

impl Dependency {
    /// What cannot be read as a range or as a version is left to Helm.
    fn takes(&self, version: &str) -> bool {
        (self.version.as_ref()).is_none_or(|range| range::admits(range, version).unwrap_or(true))
    }

    fn is_met_by(&self, built: &Built) -> bool {
        self.name == built.name && self.takes(&built.version)
    }

    fn admits(&self, locked: &Self) -> bool {
        let is_in_range = locked.version.as_ref().is_none_or(|it| self.takes(it));
        // The lock has the address that a repository's name stood for.
        let is_same_place =
            self.repository == locked.repository || !self.repository.contains("://");
        self.name == locked.name && is_in_range && is_same_place
    }

    fn chart(self, parent: &Path, depth: usize) -> Result<Chart> {
        let name = &self.name;
        if let Some(folder) = self.repository.strip_prefix("file://") {
            ensure!(
                depth < DEEPEST_DEPENDENCY,
                "its `file://` dependencies form a cycle"
            );
            let chart = LocalChart::read_at(&parent.join(folder), depth + 1);
            return match depth {
                0 => chart.with_context(|| format!("its dependency `{name}` in {folder}")),
                _ => chart,
            }
            .map(Chart::Local);
        }
        ensure!(
            !self.repository.is_empty(),
            "its dependency `{name}` is not in its `charts` folder, and has no `repository`"
        );
        let repository = match self.repository.strip_prefix("alias:") {
            Some(known) => format!("@{known}"),
            None => self.repository,
        };
        Ok(Chart::Remote(RemoteChart::new(
            Some(&repository),
            name,
            self.version,
        )))
    }
}
