//! Carries one cluster's plan out: the modules that it needs, its infrastructure, and its components.
//! A destroy goes the other way round.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::components::Components;
use super::context::Context;
use super::intent::Extent;
use super::objects::Batch;
use super::report::{Outcome, Report};
use super::runner::Runner;
use super::schedule::blocked_by;
use super::work::ClusterWork;
use super::{describe, protection};
use crate::applier::{self, ClusterClient, ComponentsPlan, Lock, Obstacle};
use crate::diagnostic::Diagnostics;
use crate::infrastructure::{Access, Infrastructure, InfrastructurePlan, Reach};
use crate::interrupt;
use crate::kubernetes::Unreachable;
use crate::plan::within::Since;
use crate::plan::{UnitAction, UnitPlan};

/// A new cloud endpoint takes a while to resolve and to answer.
const NEW_SERVER_TIMEOUT: Duration = Duration::from_secs(180);
const NO_NODES: &str = "This cluster has no nodes: no pod will run or be waited for, and hooks and webhooks are skipped.";

/// With `has_work`, it may have some though its plan shows none: its inputs change in this run.
pub(super) async fn apply<'a>(
    runner: &Runner<'a>,
    work: ClusterWork<'a>,
    has_work: bool,
) -> Report {
    let report = Report {
        cluster: work.cluster.name.clone(),
        ..Report::default()
    };
    let mut application = Application {
        runner,
        work,
        has_work,
        report: report.into(),
        lock: None,
    };
    application.expect_outcomes();
    let outcome = match runner.intent.destroys() {
        true => Box::pin(application.destroy()).await,
        false => Box::pin(application.converge()).await,
    };
    application.unlock().await;
    let mut report = application.report.into_inner();
    report
        .errors
        .extend(outcome.err().iter().flat_map(Diagnostics::from_error));
    report
}

struct Application<'r, 'a> {
    runner: &'r Runner<'a>,
    work: ClusterWork<'a>,
    has_work: bool,
    report: RefCell<Report>,
    lock: Option<Lock>,
}

impl<'a> Application<'_, 'a> {
    async fn converge(&mut self) -> Result<()> {
        let (runner, intent) = (self.runner, self.runner.intent);
        if self.has_work || self.work.components.iter().any(ComponentsPlan::needs_lock) {
            self.lock().await?;
        }
        self.components(false).apply_preceding_modules().await;
        if self.has_failed() {
            return Ok(());
        }
        if intent.extent != Extent::ComponentsOnly {
            self.follow_inputs().await?;
        }
        let changes_infrastructure = self.work.changes_infrastructure();
        if changes_infrastructure || self.work.postponed_because.is_some() {
            self.change_infrastructure().await?;
            if intent.extent != Extent::TerraformOnly {
                self.reopen().await?;
            }
        }
        runner.schedule.finish(&self.work.cluster.unit(None), true);
        if let Some((access, opened)) = &self.work.running {
            self.report.borrow_mut().access = Some(access.clone());
            if !opened.has_nodes
                && self
                    .work
                    .components
                    .iter()
                    .any(|it| it.has_work() && it.has_workloads())
            {
                self.work.reporter.note(NO_NODES);
            }
        }
        self.components(changes_infrastructure).converge().await?;
        self.note_reviewed().await
    }

    async fn destroy(&mut self) -> Result<()> {
        if self.runner.intent.covers_components() && self.has_work {
            self.lock().await?;
        }
        if let Some(plan) = &self.work.infrastructure {
            self.work.driver.preserve(plan).await?;
        }
        self.delete(&self.work.obstacles).await?;
        self.components(false).converge().await?;
        if self.has_failed() {
            return Ok(());
        }
        self.delete(&self.work.remains).await?;
        self.unlock().await;
        let (schedule, platform) = (&self.runner.schedule, self.work.cluster.unit(None));
        let mut users = self
            .runner
            .users
            .get(&platform)
            .cloned()
            .unwrap_or_default();
        users.retain(|it| it.cluster != platform.cluster);
        (schedule.after(&users).await)
            .map_err(|it| anyhow!("{it} uses it, and could not be removed"))?;
        self.change_infrastructure().await?;
        schedule.finish(&platform, true);
        self.components(false).destroy_preceding_modules().await;
        Ok(())
    }

    async fn delete(&self, objects: &[Obstacle]) -> Result<()> {
        match self.work.client() {
            Some(opened) => {
                applier::remove_obstacles(opened, objects, &self.components(false).run).await
            }
            None => Ok(()),
        }
    }

    fn components(&self, has_new_infrastructure: bool) -> Components<'_, 'a> {
        Components::new(
            self.runner,
            &self.work,
            &self.report,
            self.has_work,
            has_new_infrastructure,
        )
    }

    fn has_failed(&self) -> bool {
        self.report.borrow().errors.has_errors()
    }

    /// Each that has work counts as not started until it has had its turn.
    fn expect_outcomes(&self) {
        let planned = self.work.components.iter().flat_map(|it| &it.components);
        let of_plans = planned.map(|plan| match plan.has_work() {
            _ if plan.kept_because.is_some() => (&plan.name, Outcome::Kept),
            true => (&plan.name, Outcome::Skipped),
            false => (&plan.name, Outcome::Unchanged),
        });
        let modules = self.work.modules.iter().filter(|it| it.1.has_work());
        let outcomes = &mut self.report.borrow_mut().components;
        let mut listed: BTreeSet<_> = outcomes.iter().map(|it| it.0.clone()).collect();
        let all = of_plans.chain(modules.map(|it| (it.0, Outcome::Skipped)));
        outcomes.extend(
            all.map(|(name, it)| (name.clone(), it))
                .filter(|it| listed.insert(it.0.clone())),
        );
    }

    /// Plans the infrastructure again if the outputs that the cluster's settings use have changed.
    async fn follow_inputs(&mut self) -> Result<()> {
        let (runner, work) = (self.runner, &mut self.work);
        let (context, references) = (runner.context, &work.cluster.references);
        let started = runner
            .schedule
            .after(&Vec::from_iter(references.iter().cloned()))
            .await;
        started.map_err(|it| blocked_by(&it))?;
        if !work.defers_infrastructure && !runner.have_changed(&work.inputs, references) {
            return Ok(());
        }
        work.inputs.extend(
            runner
                .applied
                .borrow()
                .clone()
                .into_iter()
                .filter(|it| references.contains(&it.0)),
        );
        work.cluster = context.with_settings(work.cluster, &work.inputs)?;
        if work.cluster.awaits_outputs {
            bail!("the cluster's settings use an output that has no value");
        }
        work.driver = Infrastructure::new(
            work.cluster,
            context.for_engines(work.cluster, runner.intent),
        );
        work.driver.resume().await?;
        let plan = work.driver.plan().await?;
        work.findings.clone_from(&plan.findings);
        (work.infrastructure, work.defers_infrastructure) = (Some(plan), false);
        protection::check_loss(work, runner.intent).await?;
        let why = "The infrastructure is planned again, now that its inputs are known";
        let fresh = describe::infrastructure(context, work);
        (runner.guard(work.cluster))
            .admit(&fresh, &work.findings, Since::Inputs, Some(why.into()))
            .await
    }

    async fn change_infrastructure(&mut self) -> Result<()> {
        interrupt::check()?;
        let Some(planned) = self.work.infrastructure.take() else {
            return Ok(());
        };
        let (cluster, count) = (self.work.cluster, planned.changes.len());
        let guard = async |second: &InfrastructurePlan| {
            let fresh = UnitPlan {
                action: UnitAction::Update,
                resources: describe::resources(cluster, &second.changes),
                ..UnitPlan::default()
            };
            (self.runner.guard(cluster))
                .admit(&fresh, &second.findings, Since::Inputs, None)
                .await
        };
        let outputs = self.work.driver.apply(planned, guard).await?;
        self.report.borrow_mut().infrastructure_changes = count;
        (self.runner.applied.borrow_mut()).insert(cluster.unit(None), outputs);
        Ok(())
    }

    /// Now that there is a server and there are outputs. It removes only what was agreed to.
    async fn reopen(&mut self) -> Result<()> {
        self.unlock().await;
        self.work.running = None;
        let Reach::Running(access) = self.work.driver.reach().await? else {
            bail!("the infrastructure is applied, but the cluster is not running");
        };
        self.report.borrow_mut().access = Some(access.clone());
        let (context, intent) = (self.runner.context, self.runner.intent);
        if !intent.covers_components() {
            return Ok(());
        }
        self.work.running = Some((
            access.clone(),
            open_new(context, &self.work, &access).await?,
        ));
        self.lock().await?;

        let work = &mut self.work;
        // Its records were out of reach when it was planned.
        if let (Some(opened), Some(_)) = (work.client(), &work.postponed_because)
            && let Some(recalled) = context.recall_components(work.cluster, opened).await?
        {
            work.cluster = context.with_settings(recalled, &work.inputs)?;
        }
        work.inputs.extend(self.runner.applied.borrow().clone());
        let others = work
            .cluster
            .all_references()
            .filter(|it| !self.runner.schedule.has(it));
        context.add_readable(&mut work.inputs, others).await?;
        let (mut fresh, other) = Batch {
            context,
            intent,
            work,
            is_whole: true,
        }
        .plan(&work.inputs)
        .await?;
        let guard = self.runner.guard(work.cluster);
        fresh.keep_removals(|removal| {
            match guard.reviewed.and_then(|it| it.component(&removal.name)) {
                Some(reviewed) if reviewed.action == removal.action => {
                    reviewed.kept_because.clone()
                }
                _ => Some("its removal was not in the plan that you confirmed".into()),
            }
        });
        work.with_other_stand_ins = other;
        let units = Vec::from_iter(
            fresh
                .components
                .iter()
                .filter(|it| it.changes().any(|it| it.destroys()))
                .map(|it| describe::component(it, work, context.secrets)),
        );
        guard
            .admit_all(units.iter(), &fresh.findings(), Since::Inputs)
            .await?;
        work.components = Some(fresh);
        self.report.borrow_mut().components.retain(|(name, _)| {
            work.cluster
                .component(name)
                .is_some_and(|it| it.precedes_cluster)
        });
        self.expect_outcomes();
        Ok(())
    }

    /// So that the same command can finish a run of several clusters that dies after this one.
    async fn note_reviewed(&self) -> Result<()> {
        let (reviewed, expected) = (self.runner.reviewed, self.runner.approval.expected_digests);
        let is_done = self.lock.is_some() && !self.has_failed() && reviewed.clusters.len() > 1;
        let own = self
            .runner
            .guard(self.work.cluster)
            .reviewed
            .filter(|it| is_done && it.has_work());
        match (own.map(|it| it.digest()).zip(self.work.client()), expected) {
            (Some((own, opened)), [whole]) => opened.note_reviewed(&own, whole).await,
            (Some((own, opened)), [_, ..]) => opened.note_reviewed(&own, &own).await,
            _ => Ok(()),
        }
    }

    async fn lock(&mut self) -> Result<()> {
        if let Some((_, opened)) = &mut self.work.running {
            self.lock = Some(
                opened
                    .lock(
                        self.work.cluster,
                        &self.runner.context.lock_wait,
                        &self.work.reporter,
                    )
                    .await?,
            );
        }
        Ok(())
    }

    async fn unlock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release().await;
        }
    }
}

async fn open_new(
    context: &Context<'_>,
    work: &ClusterWork<'_>,
    access: &Access,
) -> Result<ClusterClient> {
    let started = Instant::now();
    let mut step = None;
    loop {
        match context.open(work.cluster, access).await {
            Err(error) if error.is::<Unreachable>() && started.elapsed() < NEW_SERVER_TIMEOUT => {
                step.get_or_insert_with(|| work.reporter.step("Wait for the API server"))
                    .progress(error.to_string());
                interrupt::pause(Duration::from_secs(2)).await?;
            }
            opened => {
                let opened = opened?;
                step.into_iter().for_each(|step| step.finish("it answers"));
                return Ok(opened);
            }
        }
    }
}
