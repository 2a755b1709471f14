//! Carries out the clusters' plans: independent ones at once, the others in the order of `after`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use super::apply::{self, Report};
use super::context::{self, Context};
use super::describe;
use super::planner::{self as plan, ClusterPlan, Intent};
use super::promotion::{Earlier, Gate};
use crate::applier::{Goal, Outcome, SharedReads};
use crate::diagnostic::Diagnostic;
use crate::stack::Cluster;

pub(crate) struct Rollout<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    slots: Semaphore,
}

enum Agreed<'a> {
    Plan(Box<ClusterPlan<'a>>),
    /// A plan holds Terraform's lock, so one that must wait out a `soak_time` is made again afterwards.
    Digest {
        digest: String,
        /// The removals that do not happen, and why.
        kept: BTreeMap<String, String>,
    },
}

/// Whether a cluster waits until those that it comes after are well.
pub(crate) fn has_gates(goal: &Goal) -> bool {
    matches!(goal, Goal::Everything | Goal::Apply { .. })
}

impl<'a> Rollout<'a> {
    pub(crate) fn new(context: &'a Context<'a>, intent: &'a Intent) -> Self {
        let slots = context.slots();
        Self {
            context,
            intent,
            slots,
        }
    }

    /// `reports` are those of the clusters that have failed already.
    pub(crate) async fn run(
        &self,
        plans: Vec<ClusterPlan<'a>>,
        mut reports: Vec<Report>,
    ) -> Vec<Report> {
        let mut waiting: Vec<_> = plans
            .into_iter()
            .map(|it| (it.cluster, self.agreed(it)))
            .collect();
        let mut unfinished: BTreeSet<_> = waiting.iter().map(|it| it.0.name.as_str()).collect();
        let (mut running, mut applied) = (FuturesUnordered::new(), Vec::<Earlier<'a>>::new());
        loop {
            for (cluster, agreed) in std::mem::take(&mut waiting) {
                let follows = |earlier: &str| self.follows(&cluster.name, earlier);
                let mut failures = reports.iter().filter(|it| it.errors.has_errors());
                if let Some(failed) = failures.find(|it| follows(&it.cluster)) {
                    let why = anyhow::anyhow!(
                        "it comes after cluster `{}`, which did not succeed",
                        failed.cluster
                    );
                    reports.push(Report::not_started(&cluster.name, &why));
                } else if unfinished.iter().any(|it| follows(it)) {
                    waiting.push((cluster, agreed));
                } else {
                    let earlier = applied
                        .iter()
                        .filter(|it| self.has_gates() && follows(&it.cluster.name));
                    running.push(Box::pin(self.turn(
                        cluster,
                        agreed,
                        earlier.cloned().collect(),
                    )));
                }
            }
            let Some((report, earlier)) = running.next().await else {
                return reports;
            };
            unfinished.remove(report.cluster.as_str());
            applied.extend(earlier);
            reports.push(report);
        }
    }

    fn has_gates(&self) -> bool {
        has_gates(&self.intent.goal)
    }

    /// A rollback waits for nobody.
    fn follows(&self, later: &str, earlier: &str) -> bool {
        let promotion = &self.context.stack.promotion;
        match self.intent.goal {
            Goal::Destroy | Goal::Delete(_) => promotion.follows(earlier, later),
            _ => self.has_gates() && promotion.follows(later, earlier),
        }
    }

    fn agreed(&self, plan: ClusterPlan<'a>) -> Agreed<'a> {
        let (chosen, name) = (&self.context.stack.clusters, &plan.cluster.name);
        let soaks = |it: &Cluster| {
            !it.soak_time.is_zero()
                && (it.name == *name || self.follows(name, &it.name))
                && chosen
                    .iter()
                    .any(|earlier| self.follows(&it.name, &earlier.name))
        };
        if !self.has_gates() || !plan.has_work() || !chosen.iter().any(soaks) {
            return Agreed::Plan(Box::new(plan));
        }
        let components = plan.components.iter().flat_map(|it| &it.components);
        Agreed::Digest {
            digest: describe::cluster(self.context, &plan, self.intent).digest(),
            kept: components
                .filter_map(|it| Some((it.name.clone(), it.kept_because.clone()?)))
                .collect(),
        }
    }

    async fn turn(
        &self,
        cluster: &'a Cluster,
        agreed: Agreed<'a>,
        earlier: Vec<Earlier<'a>>,
    ) -> (Report, Option<Earlier<'a>>) {
        let (context, intent) = (self.context, self.intent);
        let has_work = !matches!(&agreed, Agreed::Plan(plan) if !plan.has_work());
        let gate = Gate {
            context,
            intent,
            cluster,
            earlier,
        };
        if has_work && let Err(closed) = gate.pass().await {
            return (Report::not_started(&cluster.name, &closed), None);
        }
        let _slot = self.slots.acquire().await;
        let plan = match self.take_up(cluster, agreed).await {
            Ok(plan) => plan,
            Err(error) => return (Report::not_started(&cluster.name, &error), None),
        };
        // With nothing to do it takes no lock, so another run may have changed it since its plan.
        let fingerprint = plan.site().filter(|_| !has_work).map(|it| it.fingerprint());
        let report = apply::apply(context, plan, intent).await;
        if let Err(error) = self.note_change(cluster, &report).await {
            let unnoted = format!(
                "cannot note the time of this change, from which a `soak_time` counts: {error:#}"
            );
            context
                .reporter_for(cluster)
                .warn(Diagnostic::warning(unnoted));
        }
        let earlier = report.access.clone().map(|access| Earlier {
            cluster,
            access,
            fingerprint,
        });
        (report, earlier)
    }

    async fn take_up(&self, cluster: &'a Cluster, agreed: Agreed<'a>) -> Result<ClusterPlan<'a>> {
        let (digest, kept) = match agreed {
            Agreed::Plan(plan) => return Ok(*plan),
            Agreed::Digest { digest, kept } => (digest, kept),
        };
        let mut plan =
            plan::plan(self.context, cluster, self.intent, &SharedReads::default()).await?;
        if let Some(components) = &mut plan.components {
            components.keep_removals(|removal| kept.get(&removal.name).cloned());
        }
        if describe::cluster(self.context, &plan, self.intent).digest() != digest {
            bail!("its plan has changed during the `soak_time`; run the command again");
        }
        plan.objections(self.intent.consent).or_value(())?;
        Ok(plan)
    }

    /// A component's record tells when it changed. Nothing else tells of a removal, or of the infrastructure.
    async fn note_change(&self, cluster: &Cluster, report: &Report) -> Result<()> {
        let has_changed = report.infrastructure_changes > 0
            || report.components.iter().any(|it| it.1 == Outcome::Removed);
        let edges = self.context.stack.promotion.edges();
        let is_followed = edges.iter().any(|(_, earlier)| *earlier == cluster.name);
        match report
            .access
            .as_ref()
            .filter(|_| has_changed && is_followed)
        {
            Some(access) => context::open(cluster, access).await?.note_change().await,
            None => Ok(()),
        }
    }
}
