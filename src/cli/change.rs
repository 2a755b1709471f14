//! The commands that plan, and those that go on to ask and to apply.

use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::Value;

use super::Invocation;
use super::scope::{Applying, Planning, Scope};
use crate::applier::Goal;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::plan::Plan;
use crate::run::{self, Approval, Extent, Intent, Report, Showing};
use crate::stack::{Provides, Stack};
use crate::tools::Tools;
use crate::ui::plan::{Detail, View};
use crate::ui::{self, Format};

const CHANGES_PENDING: u8 = 2;

pub(super) async fn plan(
    scope: Scope,
    arguments: &Planning,
    invocation: &Invocation,
) -> Result<ExitCode> {
    let intent = scope.intent(&arguments.permissions, true);
    let stack = load(&intent, invocation)?;
    intent.check_regenerate(&stack)?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let (plan, errors) = run::plan(&context, &intent).await?;
    let ui = &invocation.ui;
    if plan.clusters.is_empty() {
        bail!(errors);
    }
    let view = view(&plan, arguments.summary, invocation);
    match ui.options.format {
        Format::Text | Format::Markdown => ui.plan(&view, "")?,
        Format::Json => ui.json(&with_errors(view.json(), &errors))?,
    }
    errors.or_value(())?;
    let pending = arguments.detailed_exitcode && plan.has_work();
    Ok(if pending {
        CHANGES_PENDING.into()
    } else {
        ExitCode::SUCCESS
    })
}

pub(super) async fn apply(
    scope: Scope,
    arguments: &Applying,
    invocation: &Invocation,
) -> Result<ExitCode> {
    let intent = scope.intent(&arguments.permissions, false);
    carry_out(&intent, &load(&intent, invocation)?, arguments, invocation).await
}

pub(super) async fn carry_out(
    intent: &Intent,
    stack: &Stack,
    arguments: &Applying,
    invocation: &Invocation,
) -> Result<ExitCode> {
    invocation.require_chosen_clusters(stack)?;
    intent.check_regenerate(stack)?;
    let ui = &invocation.ui;
    ui.require_an_answer()?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(stack, &tools);

    let approval = Approval {
        expected_digests: &arguments.expect_plan,
        prune: arguments.permissions.prune,
        confirmed: invocation.options.confirm,
    };
    let mut document = None;
    let reports = run::apply(&context, intent, &approval, |plan, showing| {
        document = show(
            &view(plan, arguments.summary, invocation),
            showing,
            invocation,
        )?;
        Ok(())
    })
    .await?;

    let errors = run::errors_of(&reports, stack);
    errors.iter().for_each(|error| ui.diagnostic(error));
    if let Some(document) = &mut document {
        document["results"] = reports.iter().map(ui::report::json).collect();
    }
    let summaries: Vec<_> = reports
        .iter()
        .map(|report| ui::report::text(report, success(report, intent, stack)))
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

fn load(intent: &Intent, invocation: &Invocation) -> Result<Stack> {
    // A destroy reads the components in any case, for their `protect`.
    invocation.load(!intent.covers_components() && !intent.destroys())
}

/// Prints the plan where the user will see it, and returns its JSON if that is to be the result.
fn show(view: &View<'_>, showing: Showing, invocation: &Invocation) -> Result<Option<Value>> {
    let ui = &invocation.ui;
    let wants_json = ui.options.format == Format::Json;
    match invocation.options.confirm && showing == Showing::ToCarryOut && !wants_json {
        _ if view.plan.clusters.is_empty() => {}
        true => ui.plan(view, "\n")?,
        false => ui.say_plan(view),
    }
    Ok(wants_json.then(|| view.json()))
}

pub(super) fn view<'a>(plan: &'a Plan, summary: bool, invocation: &Invocation) -> View<'a> {
    let detail = match (summary, invocation.options.verbose) {
        (true, _) => Detail::Summary,
        (_, true) => Detail::Everything,
        _ => Detail::Normal,
    };
    View { plan, detail }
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
        Goal::Everything => "now matches the plan",
        Goal::Apply { .. } | Goal::Rehearse => "is up to date for the chosen components",
        Goal::Delete(_) => "no longer has the chosen components",
        Goal::Rollback { .. } => "is rolled back for the chosen component",
    }
}

fn with_errors(mut document: Value, errors: &Diagnostics) -> Value {
    if !errors.is_empty() {
        document["diagnostics"] = errors.iter().map(Diagnostic::to_json).collect();
    }
    document
}
