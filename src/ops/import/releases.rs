//! A block for each Helm release that nothing in the cluster describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::chart;
use super::draft::{Block, Draft, Files};
use super::text::expression;
use crate::applier::Installed;
use crate::fetch::Fetcher;
use crate::helm::Status;
use crate::yaml;

const AT_ONCE: usize = 4;
/// Flux adds these to a release's objects after Helm has rendered them.
const FLUX_LABELS: [&str; 2] = [
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Imported {
    /// The component's.
    pub name: String,
    pub namespace: String,
    pub release: String,
    pub chart: String,
    pub version: String,
    pub origin: Origin,
    pub values_file: Option<String>,
    /// Paths among its values.
    pub likely_secrets: Vec<String>,
    #[serde(skip)]
    pub status: Status,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "location")]
pub(crate) enum Origin {
    Repository(String),
    /// The chart that the release stored, written out.
    Folder(String),
    Unknown,
}

pub(super) async fn add(
    draft: &mut Draft,
    releases: &[Installed],
    fetcher: Fetcher<'_>,
) -> Result<Vec<Imported>> {
    if releases.is_empty() {
        return Ok(Vec::new());
    }
    let finder = chart::Finder::new(fetcher).await?;
    let names = Vec::from_iter(releases.iter().map(|release| {
        let has_namesake = releases.iter().filter(|it| it.name == release.name).count() > 1;
        let whole = format!("{}-{}", release.namespace, release.name);
        draft.take_name(&[if has_namesake { &whole } else { &release.name }])
    }));
    let described = stream::iter(releases.iter().zip(names))
        .map(|(release, name)| describe(release, name, &finder));
    let described: Vec<_> = described.buffered(AT_ONCE).try_collect().await?;
    let (all, files): (Vec<_>, Vec<_>) = described.into_iter().unzip();
    draft.files.extend(files.concat());
    for (imported, release) in all.iter().zip(releases) {
        let mut block = block(imported);
        keep_flux_labels(&mut block, release)?;
        draft.blocks.push(block);
    }
    Ok(all)
}

async fn describe(
    release: &Installed,
    name: String,
    finder: &chart::Finder<'_>,
) -> Result<(Imported, Files)> {
    let stored = json!(release.stored);
    let about = || format!("the Helm release {}/{}", release.namespace, release.name);
    let chart = chart::StoredChart::of(&stored).with_context(about)?;
    let mut files = Files::new();
    let origin = match finder.repository_of(&chart).await? {
        Some(url) => Origin::Repository(url),
        None if chart.lacks_subcharts() => Origin::Unknown,
        None => {
            let folder = format!("charts/{name}");
            let within = |(path, content)| (Path::new(&folder).join::<PathBuf>(path), content);
            files.extend(
                chart
                    .all_files()
                    .with_context(about)?
                    .into_iter()
                    .map(within),
            );
            Origin::Folder(folder)
        }
    };
    let values = &stored["config"];
    let has_values = values.as_object().is_some_and(|values| !values.is_empty());
    let values_file = has_values.then(|| format!("values/{name}.yaml"));
    if let Some(path) = &values_file {
        files.push((path.into(), yaml::to_string(values)?.into()));
    }
    let imported = Imported {
        name,
        namespace: release.namespace.clone(),
        release: release.name.clone(),
        chart: chart.name.to_owned(),
        version: chart.version.to_owned(),
        origin,
        values_file,
        likely_secrets: crate::secrets::guess::likely(values),
        status: release.status,
    };
    Ok((imported, files))
}

fn block(imported: &Imported) -> Block {
    let from = format!("the release {}/{}", imported.namespace, imported.release);
    let mut block = Block::new(imported.name.clone(), from, "helm");
    block.set("namespace", &*imported.namespace);
    block.set(
        "release_name",
        Some(&*imported.release).filter(|it| *it != imported.name),
    );
    let in_repository = |url| {
        vec![
            ("repository", url),
            ("chart", json!(imported.chart)),
            ("version", json!(imported.version)),
        ]
    };
    block.settings.extend(match &imported.origin {
        Origin::Folder(path) => vec![("chart", json!(format!("./{path}")))],
        Origin::Repository(url) => in_repository(json!(url)),
        Origin::Unknown => in_repository(expression(
            "\"FILL IN\" # the chart's https:// or oci:// repository",
        )),
    });
    block.set(
        "values_files",
        imported.values_file.as_ref().map(|it| json!([it])),
    );
    block
}

/// Without these patches, the first apply would make a revision only to take the labels off.
pub(super) fn keep_flux_labels(block: &mut Block, release: &Installed) -> Result<()> {
    // Tests are no part of an apply.
    let hooks = release.stored.hooks()?.into_iter();
    let hooks = hooks.filter(|it| it.events != ["test"]).map(|it| it.object);
    let mut names = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for object in release.stored.objects()?.into_iter().chain(hooks) {
        let labels = FLUX_LABELS.into_iter().filter_map(|key| {
            Some((
                key,
                object.body["metadata"]["labels"][key].as_str()?.to_owned(),
            ))
        });
        let labels = Vec::from_iter(labels);
        let name = regex::escape(&object.id.name).replace("\\-", "-");
        let of_kind = names.entry(object.id.kind).or_default();
        of_kind.entry(labels).or_default().push(name);
    }
    // A name may differ in each render, so objects are named only where their kind does not tell.
    let (mut kinds, mut targets) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (kind, by_labels) in &names {
        // Those in `crds/` are in no release, and have no labels.
        let is_told = by_labels.len() == 1 && kind != "CustomResourceDefinition";
        for (labels, names) in by_labels.iter().filter(|(labels, _)| !labels.is_empty()) {
            if is_told {
                kinds.entry(labels).or_default().push(kind.as_str());
            } else {
                targets.push((json!({"kind": kind, "name": names.join("|")}), labels));
            }
        }
    }
    let by_kind = kinds
        .into_iter()
        .map(|(labels, kinds)| (json!({"kind": kinds.join("|")}), labels));
    for (target, labels) in by_kind.chain(targets) {
        let labels: Value = labels.iter().cloned().collect();
        block.add(
            "patches",
            json!({"target": target, "merge": {"metadata": {"labels": labels}}}),
        );
    }
    Ok(())
}
