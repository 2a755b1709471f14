//! The commands that plan, and those that go on to ask and to apply.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Invocation;
use super::scope::{Applying, Planning, Scope};
use crate::applier::Goal;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::ops::apply::{self, Report};
use crate::ops::context::Context;
use crate::ops::plan::{self, ClusterPlan, Extent, Intent};
use crate::stack::{Cluster, Provides, Stack};
use crate::tools::Tools;
use crate::ui::plan::View;
use crate::ui::{self, Format};

const CHANGES_PENDING: u8 = 2;

pub async fn plan(scope: Scope, arguments: &Planning, invocation: &Invocation) -> Result<ExitCode> {
    let intent = scope.intent(&arguments.permissions, true);
    let stack = invocation.load(!intent.covers_components())?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let (plans, failures) = plan_all(&context, &intent).await?;
    let ui = &invocation.ui;
    for plan in &plans {
        let objections = plan.objections(intent.consent).into_iter();
        objections.for_each(|objection| {
            ui.diagnostic(&objection.about("apply would refuse").into_warning())
        });
    }
    let errors = errors_of(&failures, &stack);
    if plans.is_empty() {
        bail!(errors);
    }
    let view = view(&plans, invocation);
    match ui.options.format {
        Format::Text => ui.text(&view.text(console::colors_enabled()))?,
        Format::Markdown => ui.text(&view.markdown())?,
        Format::Json => ui.json(&with_errors(view.json(), &errors))?,
    }
    errors.or_value(())?;
    let pending = arguments.detailed_exitcode && plans.iter().any(ClusterPlan::has_work);
    Ok(if pending {
        CHANGES_PENDING.into()
    } else {
        ExitCode::SUCCESS
    })
}

pub async fn apply(
    scope: Scope,
    arguments: &Applying,
    invocation: &Invocation,
) -> Result<ExitCode> {
    let intent = scope.intent(&arguments.permissions, false);
    // A destroy reads the components in any case, for their `protect`.
    let stack = invocation.load(!intent.covers_components() && !intent.destroys())?;
    invocation.require_chosen_clusters(&stack)?;
    let ui = &invocation.ui;
    ui.require_an_answer()?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);

    let (mut plans, mut reports) = plan_all(&context, &intent).await?;
    if let Some(expected) = &arguments.expect_plan {
        errors_of(&reports, &stack).or_value(())?;
        check_digest(expected, &plans, invocation)?;
    }
    for plan in &mut plans {
        settle_removals(plan, &intent, arguments.permissions.prune, invocation);
    }
    let mut document = show(&plans, invocation)?;
    plans.retain(|plan| {
        let refusal = refusal(plan, &intent).err();
        reports.extend(
            refusal
                .iter()
                .map(|error| Report::failed(&plan.cluster.name, error)),
        );
        refusal.is_none()
    });
    if plans.iter().any(ClusterPlan::has_work)
        && !invocation
            .reporter
            .confirm(question(&plans, &intent))
            .await?
    {
        bail!("cancelled; nothing was changed");
    }
    let started = !plans.is_empty();
    reports.extend(
        context
            .each(plans, |plan| apply::apply(&context, plan, &intent))
            .await,
    );
    reports.sort_by_key(|report| {
        stack
            .cluster_names
            .iter()
            .position(|name| *name == report.cluster)
    });

    let errors = errors_of(&reports, &stack);
    if !started && reports.len() == 1 {
        bail!(errors);
    }
    errors.iter().for_each(|error| ui.diagnostic(error));
    if let Some(document) = &mut document {
        document["results"] = reports.iter().map(ui::report::json).collect();
    }
    let summaries: Vec<_> = reports
        .iter()
        .map(|report| ui::report::text(report, success(report, &intent, &stack)))
        .collect();
    ui.data(&with_errors(document.unwrap_or_default(), &errors), || {
        summaries.join("\n")
    })?;
    Ok(if errors.has_errors() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// The plans that could be made, and a report for each cluster whose plan could not.
async fn plan_all<'a>(
    context: &Context<'a>,
    intent: &Intent,
) -> Result<(Vec<ClusterPlan<'a>>, Vec<Report>)> {
    let clusters = concerned(context.stack, &intent.goal)?;
    let tools: Vec<_> = clusters
        .iter()
        .flat_map(|cluster| plan::tools_for(cluster, intent))
        .collect();
    context.tools.ensure(&tools).await?;
    let planned = context
        .each(&clusters, |cluster| plan::plan(context, cluster, intent))
        .await;
    crate::interrupt::check()?;
    let (mut plans, mut failures) = (Vec::new(), Vec::new());
    for (cluster, planned) in clusters.into_iter().zip(planned) {
        match planned {
            Ok(plan) => plans.push(plan),
            Err(error) => failures.push(Report::failed(&cluster.name, &error)),
        }
    }
    for plan in &plans {
        let warnings = plan
            .components
            .iter()
            .flat_map(|components| components.warnings.iter());
        warnings.for_each(|warning| context.reporter_for(plan.cluster).warn(warning.clone()));
    }
    Ok((plans, failures))
}

/// The chosen clusters that have one of the named components.
fn concerned<'a>(stack: &'a Stack, goal: &Goal) -> Result<Vec<&'a Cluster>> {
    let named = match goal {
        Goal::Apply { names, .. } if !names.is_empty() => names,
        _ => return Ok(stack.clusters.iter().collect()),
    };
    for name in named {
        stack.check_has_component(name)?;
    }
    let has_one = |cluster: &&Cluster| {
        cluster
            .components
            .iter()
            .any(|component| named.contains(&component.name))
    };
    Ok(stack.clusters.iter().filter(has_one).collect())
}

fn check_digest(expected: &str, plans: &[ClusterPlan<'_>], invocation: &Invocation) -> Result<()> {
    let actual = plan::digest(plans);
    if actual == expected.trim() {
        return Ok(());
    }
    invocation
        .ui
        .say(&view(plans, invocation).text(console::colors_enabled_stderr()));
    let stale = Diagnostic::error(format!(
        "the plan is no longer the one that was reviewed: its digest is {actual}, not {expected}"
    ));
    bail!(stale.help(
        "the config or the cluster has changed since; review the plan above, and pass its digest"
    ))
}

/// `--confirm` alone removes no component: a block can go missing by accident, in a bad merge.
fn settle_removals(
    plan: &mut ClusterPlan<'_>,
    intent: &Intent,
    prune: bool,
    invocation: &Invocation,
) {
    let Some(components) = plan
        .components
        .as_mut()
        .filter(|_| matches!(intent.goal, Goal::Everything))
    else {
        return;
    };
    components.keep_removals(|removal| match (prune, removal.protected) {
        (true, _) => None,
        (false, true) => Some("it was applied with `protect = true`".into()),
        (false, false) => invocation
            .options
            .confirm
            .then(|| "add --prune to remove it".into()),
    });
    for kept in &components.components {
        if let Some(reason) = &kept.kept_because {
            let message = format!(
                "component `{}` has left the config, and is kept in cluster `{}`",
                kept.name, plan.cluster.name
            );
            invocation
                .ui
                .diagnostic(&Diagnostic::warning(message).help(reason));
        }
    }
}

fn refusal(plan: &ClusterPlan<'_>, intent: &Intent) -> Result<()> {
    let mut kept = plan
        .components
        .iter()
        .flat_map(|components| &components.components)
        .filter(|_| intent.destroys());
    if let Some((name, reason)) =
        kept.find_map(|component| Some((&component.name, component.kept_because.as_ref()?)))
    {
        bail!("component `{name}` cannot be removed: {reason}");
    }
    Ok(plan.objections(intent.consent).or_value(())?)
}

/// Prints the plan where the user will see it, and returns its JSON if that is to be the result.
fn show(plans: &[ClusterPlan<'_>], invocation: &Invocation) -> Result<Option<Value>> {
    let (ui, view) = (&invocation.ui, view(plans, invocation));
    let wants_json = ui.options.format == Format::Json;
    match ui.options.format {
        _ if plans.is_empty() => {}
        Format::Text if invocation.options.confirm => {
            ui.text(&format!("\n{}\n\n", view.text(console::colors_enabled())))?
        }
        Format::Markdown if invocation.options.confirm => {
            ui.text(&format!("{}\n\n", view.markdown()))?
        }
        _ => ui.say(&format!(
            "\n{}\n",
            view.text(console::colors_enabled_stderr())
        )),
    }
    Ok(wants_json.then(|| view.json()))
}

fn view<'a>(plans: &'a [ClusterPlan<'a>], invocation: &'a Invocation) -> View<'a> {
    View {
        plans,
        secrets: &invocation.secrets,
        verbose: invocation.options.verbose,
    }
}

fn question(plans: &[ClusterPlan<'_>], intent: &Intent) -> String {
    let clusters: Vec<_> = plans
        .iter()
        .filter(|plan| plan.has_work())
        .map(|plan| plan.cluster.name.as_str())
        .collect();
    let removals = plans
        .iter()
        .flat_map(|plan| &plan.components)
        .flat_map(|components| components.removals());
    let removals: Vec<_> = removals.map(|removal| removal.name.as_str()).collect();
    match (clusters.join(", "), removals.join(", ")) {
        (clusters, _) if intent.destroys() => format!("Destroy {clusters}?"),
        (clusters, removals) if removals.is_empty() => format!("Apply this plan to {clusters}?"),
        (clusters, removals) => format!("Apply this plan to {clusters}, and remove {removals}?"),
    }
}

fn success(report: &Report, intent: &Intent, stack: &Stack) -> &'static str {
    let cluster = stack
        .clusters
        .iter()
        .find(|cluster| cluster.name == report.cluster);
    match intent.goal {
        Goal::Destroy
            if cluster
                .is_some_and(|cluster| cluster.platform.provides == Provides::ExistingCluster) =>
        {
            "is left running"
        }
        Goal::Destroy if report.infrastructure_changes == 0 => "does not exist",
        Goal::Destroy => "is destroyed",
        Goal::Everything if intent.extent == Extent::Whole => "is up to date",
        _ => "is done",
    }
}

pub(super) fn errors_of<'a>(
    reports: impl IntoIterator<Item = &'a Report>,
    stack: &Stack,
) -> Diagnostics {
    let mut errors = Diagnostics::default();
    for report in reports {
        let found = report.errors.iter().cloned();
        errors.extend(found.map(|error| match stack.clusters.len() {
            1 => error,
            _ => error.about(format!("cluster `{}`", report.cluster)),
        }));
    }
    errors
}

fn with_errors(mut document: Value, errors: &Diagnostics) -> Value {
    if !errors.is_empty() {
        document["diagnostics"] = errors.iter().map(Diagnostic::to_json).collect();
    }
    document
}
