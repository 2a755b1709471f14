use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::diagnostic::Diagnostic;
use crate::helm::Status;
use crate::ops::import::{self, Block, Imported, Origin};
use crate::tools::Tools;
use crate::ui;

#[derive(Args)]
pub(super) struct Arguments {
    /// NAME or NAMESPACE/NAME; all releases if none is named
    #[arg(value_name = "RELEASE")]
    releases: Vec<String>,
    /// Your checkout of the repository that Flux or Argo CD follows
    #[arg(long, value_name = "DIR")]
    repository: Option<PathBuf>,
    /// Read this helmfile, or folder of them, and no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["releases", "repository", "clusters"])]
    helmfile: Option<PathBuf>,
    /// The helmfile's environment to make a cluster for (repeatable); all if none is named
    #[arg(long = "environment", value_name = "NAME", requires = "helmfile")]
    environments: Vec<String>,
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let (options, tools) = (&invocation.options, Tools::new(invocation.reporter.clone()));
    let request = import::Request {
        folder: &options.config,
        releases: &arguments.releases,
        repository: arguments.repository.as_deref(),
        helmfile: arguments.helmfile.as_deref(),
        environments: &arguments.environments,
        cluster_name: match options.clusters.as_slice() {
            [] => None,
            [name] => Some(name),
            _ => anyhow::bail!(
                "`import` reads one cluster, so it takes one --cluster, as that cluster's name"
            ),
        },
    };
    let import = import::import(&request, invocation.fetcher(&tools)).await?;
    let ui = &invocation.ui;
    let left = import
        .not_carried
        .iter()
        .map(|it| Diagnostic::warning(format!("not carried over: {}: {}", it.subject, it.reason)));
    let variables = (!import.variables.is_empty()).then(|| {
        let count = ui::counted(import.variables.len(), "sensitive variable");
        Diagnostic::warning(format!("what looks like a secret is now in {count}, which {} sets", import::VARIABLES_FILE))
            .help("git ignores that file; encrypt it with `sops` to commit it. This is a guess, so read the values files too")
    });
    (import
        .releases
        .iter()
        .flat_map(warnings)
        .chain(left)
        .chain(variables))
    .for_each(|it| ui.diagnostic(&it));
    let release = |block: &Block| import.releases.iter().find(|it| it.name == block.name);
    let components = import.blocks.iter().map(|block| {
        let mut described = release(block).map_or(json!({"name": block.name}), |it| json!(it));
        (described["source"], described["from"]) = (block.get("source").clone(), json!(block.from));
        described
    });
    let document = json!({"components": Vec::from_iter(components), "notCarried": import.not_carried, "variables": import.variables});
    ui.data(&document, || {
        let rows = import.blocks.iter().map(|block| {
            let chart = release(block).map(|it| match &it.origin {
                Origin::Repository(url) => format!(": {} {}, from {url}", it.chart, it.version),
                Origin::Folder(path) => format!(": {path}, as the release stored it"),
                Origin::Unknown => format!(": {} {}, from a repository to be filled in", it.chart, it.version),
            });
            [block.name.clone(), block.get("source").as_str().unwrap_or_default().to_owned(), block.from.clone() + &chart.unwrap_or_default()]
        });
        format!(
            "{}\n\nWrote {}. Look at `stackctl cluster plan --adopt`, then run `stackctl cluster apply --adopt --all-clusters`.",
            ui::table(["COMPONENT", "SOURCE", "FROM"], rows).trim_end(),
            options.config.join(import::STACK_FILE).display().to_string().trim_start_matches("./"),
        )
    })
}

fn warnings(imported: &Imported) -> impl Iterator<Item = Diagnostic> {
    let Imported {
        name,
        chart,
        version,
        status,
        ..
    } = imported;
    let secrets = imported.values_file.as_ref().filter(|_| !imported.likely_secrets.is_empty()).map(|file| {
        Diagnostic::warning(format!("these values in {file} look like secrets: {}", imported.likely_secrets.join(", ")))
            .help("before you commit the file, encrypt it with `sops`, or move them to sensitive variables")
    });
    let unknown = matches!(imported.origin, Origin::Unknown).then(|| {
        Diagnostic::warning(format!("fill in `repository` for `{name}` in {}", import::STACK_FILE))
            .help(format!("no known repository has this {chart} {version}, and a release does not store its subcharts"))
            .help("or add the repository with `helm repo add`, and import again")
    });
    let unwell = (*status != Status::Deployed).then(|| {
        Diagnostic::warning(format!("the last revision of `{name}` is {status}"))
            .help("the last deployed revision, if there is one, was imported instead; an apply makes a new revision from it")
    });
    [secrets, unknown, unwell].into_iter().flatten()
}
