//! A run over the chosen clusters: it plans their units, gets the user's consent, and carries the plan out.

mod apply;
mod components;
pub(crate) mod context;
pub(crate) mod describe;
mod guard;
mod intent;
mod modules;
mod objects;
mod planner;
mod preflight;
mod promotion;
mod protection;
mod recorded;
pub(crate) mod rehearsal;
mod report;
mod review;
mod runner;
mod schedule;
mod stored;
mod values;
mod work;

use anyhow::{Result, bail};
use futures::future::join_all;

use crate::applier::Goal;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubernetes::Rights;
use crate::plan::digest::{self, Mismatch};
use crate::plan::{ClusterPlan, Finding, Plan};
use crate::stack::{Cluster, Stack};
use context::Context;
pub(crate) use intent::{Approval, Extent, Intent};
use planner::Planner;
pub(crate) use report::{Outcome, Report, errors_of};
use review::Preview;
use runner::Runner;
use work::ClusterWork;

/// Each one after the first follows a whole run of somebody else's.
const MOST_PLANS: usize = 20;

/// Why an apply shows its plan.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Showing {
    ToCarryOut,
    /// It is not the one that was reviewed, and the run ends.
    ToReviewAgain,
}

/// Gives the plan, and all that makes it fail.
pub(crate) async fn plan<'a>(
    context: &'a Context<'a>,
    intent: &'a Intent,
) -> Result<(Plan, Diagnostics)> {
    let Preview {
        plan, mut failures, ..
    } = Preview::make(context, intent).await?;
    for cluster in &plan.clusters {
        let mut errors = Diagnostics::default();
        let faults = cluster.findings.iter().filter(|it| it.fails_a_plan());
        errors.extend(faults.map(|it| it.diagnostic.clone()));
        failures.push(Report {
            cluster: cluster.name.clone(),
            errors,
            ..Report::default()
        });
    }
    warn(context, &plan, |it| !it.fails_a_plan());
    Ok((plan, errors_of(&failures, context.stack)))
}

/// Returns a report for each cluster, in the stack's order.
pub(crate) async fn apply<'a>(
    context: &'a Context<'a>,
    intent: &'a Intent,
    approval: &Approval<'_>,
    mut show: impl FnMut(&Plan, Showing) -> Result<()>,
) -> Result<Vec<Report>> {
    for _ in 0..MOST_PLANS {
        if let Some(reports) = Box::pin(try_apply(context, intent, approval, &mut show)).await? {
            return Ok(reports);
        }
        (context.reporter).note("Another run has had its turn, so the plan is made again.");
    }
    bail!("other runs keep changing the cluster; run the command again when they have ended")
}

/// `None` if another run has outdated the plan, and this one has changed nothing.
async fn try_apply<'a>(
    context: &'a Context<'a>,
    intent: &'a Intent,
    approval: &Approval<'_>,
    show: &mut impl FnMut(&Plan, Showing) -> Result<()>,
) -> Result<Option<Vec<Report>>> {
    let (expected, wait) = (approval.expected_digests, &context.lock_wait);
    let chosen = Vec::from_iter(
        concerned(context.stack, &intent.goal)?
            .iter()
            .map(|it| &*it.name),
    );
    // First, as a preview would overwrite the plan that Terraform saves.
    let mut reviewed = Vec::new();
    for rights in Rights::LESSER {
        if chosen
            .iter()
            .any(|it| digest::is_made_with(rights, it, &chosen, expected))
        {
            reviewed.push((rights, Preview::keeping_to(rights, context, intent).await?));
        }
    }
    context.rights.keep_to(None);
    let mut run = Run::plan(context, intent).await?;
    let is_stale = |it: &Preview| {
        it.failures.is_empty() && run.failures.is_empty() && it.fingerprints != run.fingerprints()
    };
    if wait.take_outdated() && !wait.timeout.is_zero() || reviewed.iter().any(|it| is_stale(&it.1))
    {
        return Ok(None);
    }
    run.settle_removals(approval);
    preflight::refuse_missing_rights(&mut run.work).await;
    let mut plan = run.describe(Rights::Full);
    warn(context, &plan, |it| !it.is_error());
    let vouched = reviewed.iter().try_for_each(|(rights, preview)| {
        errors_of(&preview.failures, context.stack).or_value(())?;
        preview.vouch_for(&mut plan, |it| {
            digest::is_made_with(*rights, it, &chosen, expected)
        })
    });
    run.check_digests(&plan, approval, show)?;
    vouched?;
    show(&plan, Showing::ToCarryOut)?;
    run.drop_refused(&plan)?;
    run.warn_of_unchecked_gates();
    let runner = Runner::new(context, intent, approval, &plan, run.clusters.clone());
    run.ask().await?;
    let mut reports = runner.run(run.work, run.failures).await;
    if wait.take_outdated()
        && !wait.timeout.is_zero()
        && !reports.iter().any(Report::has_changed_something)
    {
        return Ok(None);
    }
    let names = &context.stack.cluster_names;
    reports.sort_by_key(|report| names.iter().position(|name| *name == report.cluster));
    Ok(Some(reports))
}

/// Of the findings that the command does not fail for.
fn warn(context: &Context<'_>, plan: &Plan, is_tolerated: impl Fn(&Finding) -> bool) {
    for planned in &plan.clusters {
        let cluster = context.stack.cluster(&planned.name);
        let reporter = cluster.map_or(context.reporter.clone(), |it| context.reporter_for(it));
        let tolerated = planned.findings.iter().filter(|it| is_tolerated(it));
        tolerated.for_each(|it| reporter.warn(it.as_warning()));
    }
}

/// Each of the clusters is in one of the other two lists.
struct Run<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    clusters: Vec<&'a Cluster>,
    work: Vec<ClusterWork<'a>>,
    failures: Vec<Report>,
}

impl<'a> Run<'a> {
    async fn plan(context: &'a Context<'a>, intent: &'a Intent) -> Result<Self> {
        let clusters = concerned(context.stack, &intent.goal)?;
        let tools = Vec::from_iter(clusters.iter().flat_map(|it| intent.tools(it)));
        context.tools.ensure(&tools).await?;
        let (planner, slots) = (Planner::new(context, intent, &clusters), context.slots());
        let planned = join_all(clusters.iter().map(async |cluster| {
            // One that waits for another's outputs must not keep that from its turn.
            let _slot = match cluster
                .all_references()
                .all(|it| it.cluster == cluster.name)
            {
                true => Some(slots.acquire().await?),
                false => None,
            };
            planner.plan(cluster).await
        }))
        .await;
        crate::interrupt::check()?;
        let (mut work, mut failures) = (Vec::new(), Vec::new());
        for (cluster, planned) in clusters.iter().zip(planned) {
            match planned {
                Ok(planned) => work.push(planned),
                Err(error) => failures.push(Report::failed(&cluster.name, &error)),
            }
        }
        preflight::refuse_twins(&mut work).await;
        if let Goal::Rollback { name, to: None } = &intent.goal {
            leave_those_rolled_back(&mut work, name, !failures.is_empty());
        }
        Ok(Self {
            context,
            intent,
            clusters,
            work,
            failures,
        })
    }

    fn errors(&self) -> Diagnostics {
        errors_of(&self.failures, self.context.stack)
    }

    fn describe(&self, rights: Rights) -> Plan {
        let (context, warnings) = (self.context, self.context.stack.warnings.iter());
        Plan {
            clusters: Vec::from_iter(self.work.iter().map(|it| ClusterPlan {
                rights,
                ..describe::cluster(context, it, self.intent)
            })),
            unplanned: self.failures.iter().map(|it| it.cluster.clone()).collect(),
            warnings: Vec::from_iter(
                warnings.map(|it| context.secrets.mask(&it.message).into_owned()),
            ),
        }
    }

    /// They differ once another apply has changed one of the clusters.
    fn fingerprints(&self) -> Vec<Option<String>> {
        let clients = self.work.iter().map(ClusterWork::client);
        clients.map(|it| it.map(|it| it.fingerprint())).collect()
    }

    fn warn_of_unchecked_gates(&self) {
        if !self.intent.goes_forwards() {
            return;
        }
        let planned = self.work.iter().map(|it| &it.cluster.name);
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
        for work in self.work.iter_mut().filter(|_| self.intent.goes_forwards()) {
            let Some(components) = &mut work.components else {
                continue;
            };
            components.keep_removals(|removal| match (approval.prune, removal.protected) {
                (true, _) => None,
                (false, true) => Some("it was applied with `protect = true`".into()),
                (false, false) => (approval.confirmed).then(|| "add --prune to remove it".into()),
            });
        }
    }

    /// The other clusters go on without one that a finding stops.
    fn drop_refused(&mut self, plan: &Plan) -> Result<()> {
        let mut verdicts = plan
            .clusters
            .iter()
            .map(|it| self.intent.consent.judge(&it.findings));
        self.work.retain(|work| match verdicts.next() {
            Some(Err(errors)) => {
                self.failures
                    .push(Report::failed(&work.cluster.name, &errors.into()));
                false
            }
            _ => true,
        });
        if self.work.is_empty() && self.failures.len() == 1 {
            bail!(self.errors());
        }
        Ok(())
    }

    async fn ask(&self) -> Result<()> {
        let reporter = self.context.reporter;
        if self.work.iter().any(ClusterWork::has_work)
            && !reporter.confirm(question(&self.work, self.intent)).await?
        {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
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
fn leave_those_rolled_back(plans: &mut [ClusterWork<'_>], name: &str, some_are_unseen: bool) {
    let gone_back_to = |plan: &ClusterWork<'_>| plan.client()?.rolled_back_to(name);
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

fn question(plans: &[ClusterWork<'_>], intent: &Intent) -> String {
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
