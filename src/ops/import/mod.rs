//! `stackctl import`: a stack for the Helm releases of a running cluster. It only reads the cluster.

mod chart;
mod text;
mod write;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;

use crate::applier::{self, Installed};
use crate::catalog::Format;
use crate::diagnostic::Diagnostic;
use crate::fetch::Fetcher;
use crate::helm::Status;
use crate::kubernetes::{self, Client};
use crate::{config, infrastructure, yaml};

pub(crate) const STACK_FILE: &str = "stack.hcl";
const AT_ONCE: usize = 4;

pub(crate) struct Request<'a> {
    pub folder: &'a Path,
    /// Each `NAME` or `NAMESPACE/NAME`. Empty for all.
    pub releases: &'a [String],
    pub cluster_name: Option<&'a String>,
}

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

/// By path within the stack's folder.
type Files = Vec<(PathBuf, Vec<u8>)>;

pub(crate) async fn import(request: &Request<'_>, fetcher: Fetcher<'_>) -> Result<Vec<Imported>> {
    let folder = request.folder;
    if let Some(name) = request
        .cluster_name
        .filter(|name| !Format::Name.accepts(name))
    {
        bail!(
            "`{name}` cannot name a cluster: use {}",
            Format::Name.description()
        );
    }
    if folder.exists()
        && let Some(stack) = config::stack_paths(folder)?.first()
    {
        bail!(write::taken(stack));
    }
    let kubeconfig = infrastructure::kubeconfig_files(None)?;
    let context = kubernetes::single_context(&kubeconfig, None)?["current-context"].take();
    let releases = chosen(&Client::connect(&kubeconfig, None).await?, request.releases).await?;
    let finder = chart::Finder::new(fetcher).await?;
    let named = stream::iter(releases.iter().zip(component_names(&releases)));
    let described = named.map(|(release, name)| describe(release, name, &finder));
    let described: Vec<_> = described.buffered(AT_ONCE).try_collect().await?;
    let (components, files): (Vec<_>, Vec<_>) = described.into_iter().unzip();

    let stack = text::stack(
        request.cluster_name,
        context.as_str(),
        components.iter().zip(&releases),
    )?;
    write::write(folder, &files.concat(), &stack)?;
    Ok(components)
}

async fn chosen(client: &Client, names: &[String]) -> Result<Vec<Installed>> {
    let mut known = BTreeSet::new();
    let is_wanted = |namespace: &str, name: &str| {
        let spellings = [name.to_owned(), format!("{namespace}/{name}")];
        known.extend(spellings.clone());
        names.is_empty() || spellings.iter().any(|spelling| names.contains(spelling))
    };
    let releases = applier::installed(client, is_wanted).await?;
    if let Some(name) = names.iter().find(|name| !known.contains(*name)) {
        bail!(
            Diagnostic::error(format!("the cluster has no Helm release `{name}`"))
                .suggest(name, &known)
        );
    }
    if releases.is_empty() {
        let none = Diagnostic::error(format!(
            "the cluster at {} has no Helm release",
            client.server()
        ));
        bail!(
            none.help("to start with an empty stack, run `stackctl init --platform self-managed`")
        );
    }
    Ok(releases)
}

/// A release's own name, with its namespace in front where two have the same.
fn component_names(releases: &[Installed]) -> Vec<String> {
    const LONGEST_STEM: usize = 58;
    let mut names = Vec::new();
    for release in releases {
        let stem = match releases
            .iter()
            .filter(|other| other.name == release.name)
            .count()
        {
            1 => release.name.clone(),
            _ => format!("{}-{}", release.namespace, release.name),
        };
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() {
                letter.to_ascii_lowercase()
            } else {
                '-'
            }
        };
        let stem: String = stem.chars().map(plain).take(LONGEST_STEM).collect();
        let stem = stem.trim_matches('-');
        let mut candidates = [stem.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{stem}-{number}")));
        names.extend(candidates.find(|name| !names.contains(name)));
    }
    names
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
