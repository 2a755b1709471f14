//! Carries out the clusters' plans: independent ones at once, the others in the order of `after`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use tokio::sync::Semaphore;

use super::context::Context;
use super::guard::Guard;
use super::intent::{Approval, Intent};
use super::planner::Planner;
use super::promotion::{Earlier, Gate};
use super::report::{Outcome, Report};
use super::schedule::{Schedule, Start, Turn, blocked_by};
use super::work::ClusterWork;
use super::{apply, describe};
use crate::diagnostic::Diagnostic;
use crate::plan::within::Since;
use crate::plan::{Consent, Plan};
use crate::stack::{self, Cluster, KnownOutputs, UnitId};

pub(super) struct Runner<'a> {
    pub context: &'a Context<'a>,
    pub intent: &'a Intent,
    pub consent: Consent,
    pub approval: &'a Approval<'a>,
    pub reviewed: &'a Plan,
    pub schedule: Schedule,
    /// For each unit, those that use its outputs.
    pub users: BTreeMap<&'a UnitId, Vec<UnitId>>,
    /// Of the units that this run has applied.
    pub applied: RefCell<KnownOutputs>,
    clusters: Vec<&'a Cluster>,
    slots: Semaphore,
    earlier: RefCell<Vec<Earlier<'a>>>,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        intent: &'a Intent,
        approval: &'a Approval<'a>,
        reviewed: &'a Plan,
        clusters: Vec<&'a Cluster>,
    ) -> Self {
        let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for cluster in &clusters {
            let of_components = cluster
                .components
                .iter()
                .map(|it| (Some(&it.name), &it.references));
            for (user, references) in of_components.chain([(None, &cluster.references)]) {
                references
                    .iter()
                    .for_each(|it| users.entry(it).or_default().push(cluster.unit(user)));
            }
        }
        Self {
            context,
            intent,
            consent: intent.consent,
            approval,
            reviewed,
            schedule: Schedule::new(clusters.iter().flat_map(|it| intent.units(it))),
            users,
            applied: RefCell::default(),
            clusters,
            slots: context.slots(),
            earlier: RefCell::default(),
        }
    }

    /// `reports` are those of the clusters that have failed already.
    pub(super) async fn run(
        &self,
        work: Vec<ClusterWork<'a>>,
        reports: Vec<Report>,
    ) -> Vec<Report> {
        let ends = Schedule::new(self.clusters.iter().map(|it| it.unit(None)));
        for failed in &reports {
            ends.finish_cluster(&failed.cluster, false);
            self.schedule.finish_cluster(&failed.cluster, false);
        }
        let turns = work.into_iter().map(|work| {
            let cluster = work.cluster;
            let earlier = self
                .clusters
                .iter()
                .filter(|it| self.follows(&cluster.name, &it.name));
            let inputs = work.inputs.clone();
            // A plan holds Terraform's lock, so one that must wait out a `soak_time` is made again afterwards.
            let work = Some(work).filter(|it| !it.has_work() || !self.soaks(cluster));
            Turn {
                unit: cluster.unit(None),
                needs: earlier.map(|it| it.unit(None)).collect(),
                work: (cluster, work, inputs),
            }
        });
        let reports = RefCell::new(reports);
        let turn = async |(cluster, work, inputs): (&'a Cluster, _, _), start| {
            let report = self.turn(cluster, work, inputs, start).await;
            let report = report.unwrap_or_else(|why| Report::not_started(&cluster.name, &why));
            let has_succeeded = !report.errors.has_errors();
            self.schedule.finish_cluster(&cluster.name, has_succeeded);
            reports.borrow_mut().push(report);
            has_succeeded
        };
        ends.run(turns.collect(), usize::MAX, turn).await;
        reports.into_inner()
    }

    async fn turn(
        &self,
        cluster: &'a Cluster,
        work: Option<ClusterWork<'a>>,
        inputs: KnownOutputs,
        start: Start,
    ) -> Result<Report> {
        let (context, intent) = (self.context, self.intent);
        start.map_err(|it| blocked_by(&it))?;
        // It takes its slot and its lock only once nobody else's work stands before it.
        let (mutual, before): (Vec<_>, Vec<_>) = (self.needs_of_others(cluster).into_iter())
            .partition(|it| self.waits_for(&it.cluster, &cluster.name));
        (self.schedule.after(&before).await).map_err(|it| blocked_by(&it))?;
        let has_new_inputs = self.have_changed(&inputs, cluster.all_references());
        let has_work = work.as_ref().is_none_or(ClusterWork::has_work)
            || has_new_inputs
            || !mutual.is_empty() && self.reviewed.has_work();
        if has_work && intent.goes_forwards() {
            let mut earlier = self.earlier.borrow().clone();
            earlier.retain(|it| self.follows(&cluster.name, &it.cluster.name));
            Gate {
                context,
                intent,
                cluster,
                earlier,
            }
            .pass()
            .await?;
        }
        let _slot = match mutual.is_empty() {
            true => Some(self.slots.acquire().await?),
            false => None,
        };
        let work = match work {
            Some(work) => work,
            None => {
                self.plan_after_soak(
                    cluster,
                    if has_new_inputs {
                        Since::Inputs
                    } else {
                        Since::Time
                    },
                )
                .await?
            }
        };
        // With nothing to do it takes no lock, so another run may have changed it since its plan.
        let fingerprint = work
            .client()
            .filter(|_| !has_work)
            .map(|it| it.fingerprint());
        let report = apply::apply(self, work, has_work).await;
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
        self.earlier.borrow_mut().extend(earlier);
        Ok(report)
    }

    pub(super) fn guard(&self, cluster: &Cluster) -> Guard<'a> {
        let (approval, mut plans) = (self.approval, self.reviewed.clusters.iter());
        Guard {
            reviewed: plans.find(|it| it.name == cluster.name),
            consent: self.consent,
            may_ask: self.context.interactive
                && !approval.confirmed
                && approval.expected_digests.is_empty(),
            reporter: self.context.reporter_for(cluster),
        }
    }

    /// Whether this run has given one of the units other outputs than a plan took them to have.
    pub(super) fn have_changed<'u>(
        &self,
        inputs: &KnownOutputs,
        units: impl IntoIterator<Item = &'u UnitId>,
    ) -> bool {
        let applied = self.applied.borrow();
        (units.into_iter()).any(|unit| {
            applied
                .get(unit)
                .is_some_and(|now| inputs.get(unit) != Some(now))
        })
    }

    /// A rollback waits for nobody.
    fn follows(&self, later: &str, earlier: &str) -> bool {
        let promotion = &self.context.stack.promotion;
        match self.intent.goes_backwards() {
            true => promotion.follows(earlier, later),
            false => self.intent.goes_forwards() && promotion.follows(later, earlier),
        }
    }

    /// The units of other clusters that have their turns before one of this cluster's.
    fn needs_of_others(&self, cluster: &Cluster) -> Vec<UnitId> {
        let mut needs = BTreeSet::new();
        if self.intent.goes_forwards() {
            needs.extend(cluster.all_references());
        } else if self.intent.goes_backwards() {
            needs.extend(cluster.units().flat_map(|it| self.users.get(&it)).flatten());
        }
        needs.retain(|it| it.cluster != cluster.name && self.schedule.has(it));
        needs.into_iter().cloned().collect()
    }

    /// Whether some part of one cluster waits for some part of the other, directly or not.
    fn waits_for(&self, later: &str, earlier: &str) -> bool {
        let direct = self.clusters.iter().map(|cluster| {
            let others = self.clusters.iter().map(|it| it.name.clone());
            let by_order = others.filter(|it| self.follows(&cluster.name, it));
            let by_outputs = self
                .needs_of_others(cluster)
                .into_iter()
                .map(|it| it.cluster);
            (
                cluster.name.as_str(),
                Vec::from_iter(by_order.chain(by_outputs)),
            )
        });
        let direct: BTreeMap<_, _> = direct.collect();
        stack::reaches(later, earlier, |name| {
            direct.get(name).map_or(&[], Vec::as_slice)
        })
    }

    fn soaks(&self, cluster: &Cluster) -> bool {
        let (chosen, name) = (&self.context.stack.clusters, &cluster.name);
        self.intent.goes_forwards()
            && chosen.iter().any(|it| {
                !it.soak_time.is_zero()
                    && (it.name == *name || self.follows(name, &it.name))
                    && chosen
                        .iter()
                        .any(|earlier| self.follows(&it.name, &earlier.name))
            })
    }

    async fn plan_after_soak(&self, cluster: &'a Cluster, since: Since) -> Result<ClusterWork<'a>> {
        let (context, intent, guard) = (self.context, self.intent, self.guard(cluster));
        let mut work = Planner::new(context, intent, &[cluster])
            .plan(cluster)
            .await?;
        if let Some(components) = &mut work.components {
            components.keep_removals(|removal| {
                guard
                    .reviewed?
                    .component(&removal.name)?
                    .kept_because
                    .clone()
            });
        }
        let fresh = describe::cluster(context, &work, intent);
        guard
            .admit_all(fresh.units(), &fresh.findings, since)
            .await?;
        Ok(work)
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
            Some(access) => {
                self.context
                    .open(cluster, access)
                    .await?
                    .note_change()
                    .await
            }
            None => Ok(()),
        }
    }
}
