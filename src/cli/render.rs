use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::diagnostic::Diagnostic;
use crate::helm::Helm;
use crate::ops::render::{self, Renderer};
use crate::stack::Cluster;
use crate::tools::Tools;
use crate::ui::Format;

#[derive(Args)]
pub(super) struct ClusterArguments {
    /// The folder to write into; each cluster gets a subfolder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Write only the Terraform
    #[arg(long)]
    skip_components: bool,
    /// Write sensitive values unmasked
    #[arg(long)]
    show_sensitive: bool,
}

#[derive(Args)]
pub(super) struct ComponentArguments {
    /// The components to render; all if none is named
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print sensitive values unmasked
    #[arg(long)]
    show_sensitive: bool,
}

pub(super) async fn clusters(arguments: &ClusterArguments, invocation: &Invocation) -> Result<()> {
    let mut stack = invocation.load(arguments.skip_components)?;
    // Those that the cluster's settings refer to are read in any case.
    for cluster in stack
        .clusters
        .iter_mut()
        .filter(|_| arguments.skip_components)
    {
        cluster.components.clear();
    }
    let tools = Tools::new(invocation.reporter.clone());
    let renderer = Renderer {
        helm: Helm::new(&tools, &invocation.secrets),
        reporter: &invocation.reporter,
        secrets: (!arguments.show_sensitive).then_some(&invocation.secrets),
    };
    // Nothing is written unless everything renders.
    let mut rendered = Vec::new();
    for cluster in &stack.clusters {
        rendered.push((&cluster.name, renderer.files(cluster).await?));
    }
    let (mut listed, mut lines) = (Vec::new(), Vec::new());
    for (name, files) in rendered {
        let folder = arguments.out.join(name);
        render::write(&folder, &files)?;
        lines.push(format!("Rendered {name} into {}", folder.display()));
        let paths: Vec<_> = files.keys().collect();
        listed.push(json!({"name": name, "path": folder.to_string_lossy(), "files": paths}));
    }
    invocation
        .ui
        .data(&json!({"clusters": listed}), || lines.join("\n"))
}

pub(super) async fn components(
    arguments: &ComponentArguments,
    invocation: &Invocation,
) -> Result<()> {
    let stack = invocation.load(false)?;
    check_names(&arguments.names, &stack.clusters)?;
    let tools = Tools::new(invocation.reporter.clone());
    let renderer = Renderer {
        helm: Helm::new(&tools, &invocation.secrets),
        reporter: &invocation.reporter,
        secrets: (!arguments.show_sensitive).then_some(&invocation.secrets),
    };
    let context = invocation.context(&stack, &tools);
    let (mut listed, mut text) = (Vec::new(), String::new());
    for cluster in &stack.clusters {
        let chosen = render::chosen(&context, cluster, &arguments.names).await?;
        let chosen = Vec::from_iter(&chosen);
        if stack.clusters.len() > 1 && !chosen.is_empty() {
            text += &format!("# Cluster: {}\n", cluster.name);
        }
        let mut components = Vec::new();
        for (component, objects) in chosen.iter().zip(renderer.objects(cluster, &chosen).await?) {
            text += &render::manifest(component, &objects)?;
            components.push(json!({"name": component.name, "objects": objects}));
        }
        listed.push(json!({"name": cluster.name, "components": components}));
    }
    invocation.ui.unmasked(&match invocation.options.output {
        Format::Json => format!("{:#}", json!({"clusters": listed})),
        _ => text,
    })
}

fn check_names(names: &[String], clusters: &[Cluster]) -> Result<(), Diagnostic> {
    let known = || {
        clusters
            .iter()
            .flat_map(|cluster| &cluster.components)
            .map(|component| &component.name)
    };
    match names
        .iter()
        .find(|name| !known().any(|known| known == *name))
    {
        Some(name) => Err(
            Diagnostic::error(format!("there is no component named `{name}`"))
                .suggest(name, known()),
        ),
        None => Ok(()),
    }
}
