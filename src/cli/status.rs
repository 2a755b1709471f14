use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::diagnostic::Diagnostics;
use crate::kubernetes::Rights;
use crate::ops;
use crate::stack::Purpose;
use crate::tools::Tools;
use crate::ui;

#[derive(Args)]
pub(super) struct Arguments {
    /// Show only the components that no other depends on
    #[arg(long, conflicts_with = "dependencies_of")]
    top_level: bool,

    /// Show one component and the tree of what it needs
    #[arg(long, value_name = "NAME")]
    dependencies_of: Option<String>,

    #[command(flatten)]
    live: super::load::Live,
}

pub(super) async fn status(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let stack = invocation.load_to_look(&arguments.live).await?;
    let root = arguments.dependencies_of.as_deref();
    if let Some(root) = root {
        stack.check_has_component(root)?;
    }
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    context.rights.keep_to(Some(Rights::Full));
    let read = context
        .each(&stack.clusters, |cluster| {
            ops::status::status(&context, cluster)
        })
        .await;
    let (mut clusters, mut errors) = (Vec::new(), Diagnostics::default());
    for (cluster, status) in stack.clusters.iter().zip(read) {
        match status {
            Ok(status) => clusters.push(status),
            Err(error) => errors.extend(Diagnostics::from_error(
                &error.context(format!("cluster `{}`", cluster.name)),
            )),
        }
    }
    for cluster in &mut clusters {
        match root {
            Some(root) => cluster.keep_dependencies_of(root),
            None if arguments.top_level => cluster.keep_top_level(),
            None => {}
        }
    }
    if !clusters.is_empty() {
        let tables: Vec<_> = clusters
            .iter()
            .map(|cluster| ui::status::status(cluster, root))
            .collect();
        invocation
            .ui
            .data(&json!({"clusters": clusters}), || tables.join("\n"))?;
    }
    Ok(errors.or_value(())?)
}

pub(super) async fn health(invocation: &Invocation) -> Result<ExitCode> {
    let stack = invocation.load_to(Purpose::Look, true)?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let clusters = context
        .each(&stack.clusters, |cluster| {
            ops::health::health(&context, cluster)
        })
        .await;
    let tables: Vec<_> = clusters.iter().map(ui::status::health).collect();
    invocation
        .ui
        .data(&json!({"clusters": clusters}), || tables.join("\n"))?;
    let all_well = clusters.iter().all(ops::health::Health::is_well);
    Ok(if all_well {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
