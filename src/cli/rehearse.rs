use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::scope::{Permissions, Scope};
use super::{Invocation, change};
use crate::applier::Goal;
use crate::ops::earlier;
use crate::ops::rehearse::{Rehearsal, Stage};
use crate::run::errors_of;
use crate::stack::Purpose;
use crate::tools::Tools;
use crate::ui::plan::finding_json;
use crate::ui::report;

#[derive(Args)]
pub(super) struct Arguments {
    /// Install this commit's components first, and then apply the working tree
    #[arg(long, value_name = "GIT_REF")]
    from: Option<String>,
    /// Use this version's API server
    #[arg(long, value_name = "X.Y", value_parser = minor_version)]
    kubernetes_version: Option<String>,
    /// Show one line per object, without its fields
    #[arg(long, conflicts_with = "verbose")]
    summary: bool,
    #[command(flatten)]
    permissions: Permissions,
}

fn minor_version(text: &str) -> Result<String, &'static str> {
    let text = text.trim_start_matches('v');
    match text.strip_prefix("1.").map(str::parse::<u8>) {
        Some(Ok(minor)) => Ok(format!("1.{minor}")),
        _ => Err("expected a minor version, such as 1.34"),
    }
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<ExitCode> {
    let options = invocation.load_options(false);
    let stack = invocation.load_with(&options, Purpose::Rehearse)?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let from = match &arguments.from {
        Some(reference) => {
            Some(earlier::load(reference, &options, invocation.fetcher(&tools)).await?)
        }
        None => None,
    };
    if let Some(minor) = &arguments.kubernetes_version {
        tools.use_kubernetes(minor).await?;
    }
    let intent = Scope::components(Goal::Rehearse).intent(&arguments.permissions, false);
    intent.check_regenerate(&stack)?;
    let stage = Stage {
        context: &context,
        intent: &intent,
        prune: arguments.permissions.prune,
        from: from.as_ref(),
        show: &|plan| {
            invocation
                .ui
                .say_plan(&change::view(plan, arguments.summary, invocation))
        },
    };
    let mut rehearsals = Vec::new();
    // One at a time: each is a whole control plane.
    for cluster in &stack.clusters {
        rehearsals.push(stage.rehearse(cluster).await);
        crate::interrupt::check()?;
    }
    let errors = errors_of(rehearsals.iter().map(|rehearsal| &rehearsal.report), &stack);
    errors
        .iter()
        .for_each(|error| invocation.ui.diagnostic(error));
    let as_json = |rehearsal: &Rehearsal| {
        let mut result = report::json(&rehearsal.report);
        result["notTried"] = json!(rehearsal.not_tried);
        result["findings"] = rehearsal.findings.iter().map(finding_json).collect();
        result
    };
    let as_text = |rehearsal: &Rehearsal| {
        let not_tried = rehearsal
            .not_tried
            .iter()
            .map(|what| format!("\nNot tried: {what}"));
        let verdict = match rehearsal.not_tried.is_empty() {
            true => "passed its rehearsal",
            false => "passed as much of its rehearsal as could be tried",
        };
        report::text(&rehearsal.report, verdict) + &not_tried.collect::<String>()
    };
    let clusters: Vec<_> = rehearsals.iter().map(as_json).collect();
    invocation.ui.data(&json!({"clusters": clusters}), || {
        rehearsals
            .iter()
            .map(as_text)
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    Ok(if errors.has_errors() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
