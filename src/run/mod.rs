//! A run over all the chosen clusters: their order, the user's consent, and the digest check.

pub(crate) mod apply;
pub(crate) mod context;
pub(crate) mod describe;
pub(crate) mod planner;
mod promotion;
mod runner;

use anyhow::{Result, bail};

use self::apply::Report;
use self::context::Context;
use self::planner::{self as plan, ClusterPlan, Intent};
use self::runner::{self as rollout, Rollout};
use crate::applier::{Goal, SharedReads};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::plan::Plan;
use crate::plan::digest::{self, Mismatch};
use crate::stack::{Cluster, Stack};

pub(crate) const STOPPED: &str =
    "the control plane is stopped; `stackctl cluster apply` starts it again";
const NO_NODES: &str = "This cluster has no nodes: no pod will run or be waited for, and hooks and webhooks are skipped.";

/// What the user has agreed to before seeing this run's plan.
pub(crate) struct Approval<'a> {
    /// The whole plan's, or each cluster's own. None, if any plan will do.
    pub expected_digests: &'a [String],
    /// Components that have left the config may be removed.
    pub prune: bool,
    /// Every question is answered with yes.
    pub confirmed: bool,
}

/// Why an apply shows its plan.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Showing {
    ToCarryOut,
    /// It is not the one that was reviewed, and the run ends.
    ToReviewAgain,
}

pub(crate) struct Planned {
    pub plan: Plan,
    /// Of the clusters that could not be planned, and of what could not be read.
    pub errors: Diagnostics,
}

pub(crate) async fn plan<'a>(context: &'a Context<'a>, intent: &'a Intent) -> Result<Planned> {
    let fleet = Fleet::plan(context, intent).await?;
    fleet.warn_of_refusals();
    let report = |plan: &ClusterPlan<'_>| {
        let errors = plan.components.as_ref()?.unread().or_value(()).err()?;
        Some(Report::failed(&plan.cluster.name, &errors.into()))
    };
    let unread: Vec<_> = fleet.plans.iter().filter_map(report).collect();
    Ok(Planned {
        errors: errors_of(fleet.failures.iter().chain(&unread), context.stack),
        plan: fleet.describe(),
    })
}

/// Returns a report for each cluster, in the stack's order.
pub(crate) async fn apply<'a>(
    context: &'a Context<'a>,
    intent: &'a Intent,
    approval: &Approval<'_>,
    mut show: impl FnMut(&Plan, Showing) -> Result<()>,
) -> Result<Vec<Report>> {
    let mut fleet = Fleet::plan(context, intent).await?;
    fleet.settle_removals(approval);
    let plan = fleet.describe();
    fleet.check_digests(&plan, approval, &mut show)?;
    show(&plan, Showing::ToCarryOut)?;
    fleet.drop_refused()?;
    fleet.warn_of_unchecked_gates();
    fleet.ask().await?;
    Ok(fleet.carry_out().await)
}

/// Each chosen cluster is in one of the two lists.
struct Fleet<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    plans: Vec<ClusterPlan<'a>>,
    failures: Vec<Report>,
}

impl<'a> Fleet<'a> {
    async fn plan(context: &'a Context<'a>, intent: &'a Intent) -> Result<Self> {
        let clusters = concerned(context.stack, &intent.goal)?;
        let tools: Vec<_> = clusters
            .iter()
            .flat_map(|cluster| plan::tools_for(cluster, intent))
            .collect();
        context.tools.ensure(&tools).await?;
        let reads = SharedReads::default();
        let planned = context
            .each(&clusters, |cluster| {
                plan::plan(context, cluster, intent, &reads)
            })
            .await;
        crate::interrupt::check()?;
        let (mut plans, mut failures) = (Vec::new(), Vec::new());
        for (cluster, planned) in clusters.into_iter().zip(planned) {
            match planned {
                Ok(plan) => plans.push(plan),
                Err(error) => failures.push(Report::failed(&cluster.name, &error)),
            }
        }
        if let Goal::Rollback { name, to: None } = &intent.goal {
            leave_those_rolled_back(&mut plans, name, !failures.is_empty());
        }
        for plan in &plans {
            let of_components = plan.components.iter();
            for warning in of_components.flat_map(|components| components.warnings.iter()) {
                plan.reporter.warn(warning.clone());
            }
        }
        Ok(Self {
            context,
            intent,
            plans,
            failures,
        })
    }

    fn errors(&self) -> Diagnostics {
        errors_of(&self.failures, self.context.stack)
    }

    fn describe(&self) -> Plan {
        let clusters = self.plans.iter();
        let warnings = self.context.stack.warnings.iter();
        Plan {
            clusters: clusters
                .map(|plan| describe::cluster(self.context, plan, self.intent))
                .collect(),
            unplanned: self.failures.iter().map(|it| it.cluster.clone()).collect(),
            warnings: warnings
                .map(|it| self.context.secrets.mask(&it.message).into_owned())
                .collect(),
        }
    }

    fn warn_of_refusals(&self) {
        for plan in &self.plans {
            for warning in describe::refusals(plan, self.intent) {
                self.context.reporter.warn(warning);
            }
        }
    }

    fn warn_of_unchecked_gates(&self) {
        if !rollout::has_gates(&self.intent.goal) {
            return;
        }
        let planned = self.plans.iter().map(|it| &it.cluster.name);
        let chosen = Vec::from_iter(planned.chain(self.failures.iter().map(|it| &it.cluster)));
        for name in &chosen {
            for earlier in self.context.stack.promotion.directly_before(name) {
                if chosen.iter().all(|it| *it != earlier) {
                    self.context.reporter.warn(Diagnostic::warning(format!(
                        "`{name}` comes after `{earlier}`, which is not part of this run, and so is not checked"
                    )));
                }
            }
        }
    }

    fn check_digests(
        &self,
        plan: &Plan,
        approval: &Approval<'_>,
        show: &mut impl FnMut(&Plan, Showing) -> Result<()>,
    ) -> Result<()> {
        if approval.expected_digests.is_empty() {
            return Ok(());
        }
        self.errors().or_value(())?;
        let declared = &self.context.stack.cluster_names;
        match digest::check(plan, approval.expected_digests, declared) {
            Ok(()) => Ok(()),
            Err(Mismatch::OtherClusters(error)) => bail!(error),
            Err(Mismatch::Stale(error)) => {
                show(plan, Showing::ToReviewAgain)?;
                bail!(error)
            }
        }
    }

    /// `--confirm` alone removes no component: a block can go missing by accident, in a bad merge.
    fn settle_removals(&mut self, approval: &Approval<'_>) {
        if !matches!(self.intent.goal, Goal::Everything | Goal::Apply { .. }) {
            return;
        }
        for plan in &mut self.plans {
            let Some(components) = &mut plan.components else {
                continue;
            };
            components.keep_removals(|removal| match (approval.prune, removal.protected) {
                (true, _) => None,
                (false, true) => Some("it was applied with `protect = true`".into()),
                (false, false) => approval
                    .confirmed
                    .then(|| "add --prune to remove it".into()),
            });
            for kept in &components.components {
                if let Some(reason) = &kept.kept_because {
                    let fate = if kept.is_empty {
                        "renders nothing"
                    } else {
                        "has left the config"
                    };
                    let message = format!(
                        "component `{}` {fate}, and is kept in cluster `{}`",
                        kept.name, plan.cluster.name
                    );
                    let warning = Diagnostic::warning(message).help(reason);
                    self.context.reporter.warn(warning);
                }
            }
        }
    }

    /// The other clusters go on without one that a guard stops.
    fn drop_refused(&mut self) -> Result<()> {
        self.plans.retain(|plan| match refusal(plan, self.intent) {
            Ok(()) => true,
            Err(error) => {
                self.failures
                    .push(Report::failed(&plan.cluster.name, &error));
                false
            }
        });
        if self.plans.is_empty() && self.failures.len() == 1 {
            bail!(self.errors());
        }
        Ok(())
    }

    async fn ask(&self) -> Result<()> {
        let reporter = self.context.reporter;
        if self.plans.iter().any(ClusterPlan::has_work)
            && !reporter.confirm(question(&self.plans, self.intent)).await?
        {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }

    async fn carry_out(self) -> Vec<Report> {
        let (context, intent) = (self.context, self.intent);
        let mut reports = Rollout::new(context, intent)
            .run(self.plans, self.failures)
            .await;
        let names = &context.stack.cluster_names;
        reports.sort_by_key(|report| names.iter().position(|name| *name == report.cluster));
        reports
    }
}

/// The chosen clusters that have one of the named components.
fn concerned<'a>(stack: &'a Stack, goal: &Goal) -> Result<Vec<&'a Cluster>> {
    let named = match goal {
        Goal::Apply { names, .. } if !names.is_empty() => names,
        Goal::Rollback { name, .. } => &[name.clone()].into(),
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

/// A rollback of several clusters that stopped half-way is finished by the same command. Those that
/// it has taken back must not go back once more.
fn leave_those_rolled_back(plans: &mut [ClusterPlan<'_>], name: &str, some_are_unseen: bool) {
    let gone_back_to = |plan: &ClusterPlan<'_>| plan.site()?.rolled_back_to(name);
    if !some_are_unseen && plans.iter().all(|it| gone_back_to(it).is_some()) {
        return;
    }
    for plan in plans {
        let Some(number) = gone_back_to(plan) else {
            continue;
        };
        let mut components = plan.components.iter().flat_map(|it| &it.components);
        if components.all(|it| it.record.rolled_back_to != Some(number)) {
            plan.components = None;
            plan.reporter.note(format!(
                "`{name}` has gone back to apply {number} already, and stays there."
            ));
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

/// Among several clusters, each error says which it is about.
pub(crate) fn errors_of<'a>(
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
