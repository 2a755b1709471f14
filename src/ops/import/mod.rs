//! `stackctl import`: a stack for what Helm, Flux or Argo CD has put into a cluster, or for a helmfile. It
//! only reads those.

mod argo;
mod chart;
mod checkout;
mod draft;
mod flux;
mod helm_release;
mod helmfile;
mod live;
mod releases;
mod settings;
mod text;
mod values;
mod vocabulary;
mod write;

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::json;

use crate::applier::{self, Installed};
use crate::catalog::Format;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::Fetcher;
use crate::kubernetes::{self, Client};
use crate::object::reconciler::{APPLICATION, HELM_RELEASE, KUSTOMIZATION, Reconciler};
use crate::{config, infrastructure, interrupt};
use checkout::Checkout;
pub(crate) use draft::{Block, NotCarried, VARIABLES_FILE};
use draft::{Draft, Files};
use helm_release::HelmRelease;
use live::Live;
pub(crate) use releases::{Imported, Origin};

pub(crate) const STACK_FILE: &str = "stack.hcl";

pub(crate) struct Request<'a> {
    pub folder: &'a Path,
    /// Each `NAME` or `NAMESPACE/NAME`. Empty for all that the cluster has.
    pub releases: &'a [String],
    pub cluster_name: Option<&'a String>,
    /// The checkout that Flux's and Argo CD's paths are in.
    pub repository: Option<&'a Path>,
    pub helmfile: Option<&'a Path>,
    /// The helmfile's. Empty for all.
    pub environments: &'a [String],
}

pub(crate) struct Import {
    pub blocks: Vec<Block>,
    /// Those of the blocks that stand for a Helm release alone.
    pub releases: Vec<Imported>,
    pub not_carried: Vec<NotCarried>,
    /// The names of those that stand for what looks like a secret.
    pub variables: Vec<String>,
}

pub(crate) async fn import(request: &Request<'_>, fetcher: Fetcher<'_>) -> Result<Import> {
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
    let (mut draft, releases) = match request.helmfile {
        Some(file) => (
            helmfile::draft(file, request.environments, folder, fetcher.tools).await?,
            Vec::new(),
        ),
        None => of_cluster(request, fetcher).await?,
    };
    let stack = draft.finish();
    write::write(folder, &draft.files, &stack)?;
    if !draft.variables.is_empty() {
        super::init::ignore_variables_file(folder)?;
    }
    Ok(Import {
        blocks: draft.blocks,
        releases,
        not_carried: draft.not_carried,
        variables: draft.variables.into_keys().collect(),
    })
}

async fn of_cluster(request: &Request<'_>, fetcher: Fetcher<'_>) -> Result<(Draft, Vec<Imported>)> {
    let kubeconfig = infrastructure::kubeconfig_files(None)?;
    let context = kubernetes::single_context(&kubeconfig, None)?["current-context"].take();
    let client = Client::connect(&kubeconfig, None).await?;
    let (mut installed, live) = (
        chosen(&client, request.releases).await?,
        Live::read(&client).await?,
    );
    let mut draft = Draft::default();
    let settings = [
        ("cluster_name", json!(request.cluster_name)),
        ("context", context),
    ];
    draft
        .settings
        .extend(settings.into_iter().filter(|it| !it.1.is_null()));

    let checkout = Checkout::new(
        request.folder,
        request.repository,
        &live.repository_urls(),
        fetcher,
    )
    .await?;
    let takes_all = request.releases.is_empty();
    let mut kustomizations = Vec::new();
    for of in live.all(KUSTOMIZATION).filter(|_| takes_all) {
        let ported = flux::kustomization(&mut draft, of, &live, &checkout).await;
        kustomizations.extend(or_leave(&mut draft, of, ported)?);
    }
    let mut charts = Vec::new();
    for of in live.all(HELM_RELEASE) {
        let index = installed
            .iter()
            .position(|it| of.release() == Some((&*it.namespace, it.name.clone())));
        if index.is_none() && !takes_all {
            continue;
        }
        let secrets = kustomizations
            .iter()
            .filter(|it| it.applies(of))
            .flat_map(|it| &it.secrets);
        let release = HelmRelease {
            of,
            installed: index.map(|it| &installed[it]),
            secrets: secrets.collect(),
        };
        let block = release.block(&mut draft, &live, &checkout).await;
        if let Some(block) = or_leave(&mut draft, of, block)? {
            charts.push((of, block.name.clone()));
            draft.blocks.push(block);
            index.map(|it| installed.remove(it));
        }
    }
    flux::link(&mut draft, &kustomizations, &charts);
    for of in live.all(APPLICATION).filter(|_| takes_all) {
        let ported = argo::application(&mut draft, of, &checkout).await;
        or_leave(&mut draft, of, ported)?;
    }
    if !draft.blocks.is_empty() {
        draft.blocks.sort_by(|one, other| one.name.cmp(&other.name));
    } else if installed.is_empty() && draft.not_carried.is_empty() {
        let none = format!(
            "the cluster at {} has no Helm release, and nothing of Flux's or Argo CD's",
            client.server()
        );
        bail!(
            Diagnostic::error(none)
                .help("to start with an empty stack, run `stackctl init --platform self-managed`")
        );
    }
    let releases = releases::add(&mut draft, &installed, fetcher).await?;
    Ok((draft, releases))
}

/// One object that cannot be carried over does not stop the others.
fn or_leave<T>(draft: &mut Draft, of: &Reconciler, outcome: Result<T>) -> Result<Option<T>> {
    interrupt::check()?;
    let leave = |error: &anyhow::Error| {
        let reasons = Vec::from_iter(
            Diagnostics::from_error(error)
                .into_iter()
                .map(|it| it.message),
        );
        draft.leave(of, format!("it is left out: {}", reasons.join("; ")));
    };
    Ok(outcome.inspect_err(leave).ok())
}

async fn chosen(client: &Client, names: &[String]) -> Result<Vec<Installed>> {
    let mut known = std::collections::BTreeSet::new();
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
    Ok(releases)
}
