use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::diagnostic::Diagnostics;
use crate::run::context::Context;
use crate::run::describe;
use crate::tools::Tools;
use crate::ui::plan::{Detail, change_json, changes_text};
use crate::{applier, ops, ui};

#[derive(Args)]
pub(super) struct Arguments {
    /// The component; all if none is named
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Show what the apply with this number changed
    #[arg(long, value_name = "N", requires = "name")]
    show: Option<u64>,
    #[command(flatten)]
    live: super::load::Live,
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let (stack, name) = (
        invocation.load_to_look(&arguments.live).await?,
        arguments.name.as_deref(),
    );
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    if let Some((name, number)) = name.zip(arguments.show) {
        return show(&context, name, number, invocation).await;
    }
    let read = context.each(&stack.clusters, |it| {
        ops::history::history(&context, it, name)
    });
    let (mut clusters, mut errors) = (Vec::new(), Diagnostics::default());
    for (cluster, history) in stack.clusters.iter().zip(read.await) {
        let about = |error: anyhow::Error| error.context(format!("cluster `{}`", cluster.name));
        clusters.extend(errors.keep(history.map_err(|it| Diagnostics::from_error(&about(it)))));
    }
    // One that has left the config has a history for as long as it is installed.
    if let Some(name) = name.filter(|_| clusters.iter().all(|it| it.components.is_empty())) {
        errors.keep(stack.check_has_component(name));
    }
    if !clusters.is_empty()
        && (errors.is_empty() || clusters.iter().any(|it| !it.components.is_empty()))
    {
        let tables: Vec<_> = clusters.iter().map(ui::history::text).collect();
        (invocation.ui).data(&json!({"clusters": clusters}), || tables.join("\n"))?;
    }
    Ok(errors.or_value(())?)
}

async fn show(
    context: &Context<'_>,
    name: &str,
    number: u64,
    invocation: &Invocation,
) -> Result<()> {
    let opened = context
        .open_running(super::context::only_cluster(context.stack)?)
        .await?;
    let (earlier, changes) = applier::past_changes(&opened, name, number).await?;
    let changes = Vec::from_iter(
        changes
            .iter()
            .map(|it| describe::change(it, context.secrets)),
    );
    let detail = if invocation.options.verbose {
        Detail::Everything
    } else {
        Detail::Normal
    };
    let listed = Vec::from_iter(changes.iter().map(|it| change_json(name, it, detail)));
    let document =
        json!({"component": name, "number": number, "comparedWith": earlier, "changes": listed});
    invocation.ui.data(&document, || {
        let against = earlier.map_or("its first".into(), |it| format!("compared with apply {it}"));
        let lines = if changes.is_empty() {
            "  No object differs.".into()
        } else {
            changes_text(&changes, detail)
        };
        format!("Apply {number} of component {name}, {against}\n{lines}")
    })
}
