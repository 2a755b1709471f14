//! Carries out one component's plan, all but its pruning.

use std::cell::RefCell;

use anyhow::{Result, bail};
use serde_json::json;

use super::wait::{Pending, Until};
use super::work::{Task, each};
use super::write::Written;
use crate::applier::external;
use crate::applier::observe::{ObjectQuery, Observed};
use crate::applier::plan::model::{ChartWork, ComponentPlan, ObjectPlan, Phase, cannot_read};
use crate::applier::store::inventory;
use crate::applier::store::record::{Entry, Origin, Record};
use crate::diagnostic::Diagnostic;
use crate::helm::Stored;
use crate::kubernetes::{ApiError, Mode};
use crate::object::readiness::{self, Readiness};
use crate::object::{ObjectId, Stage};
use crate::stack::{Component, Hooks, Outputs};

struct Installation<'a> {
    task: &'a Task<'a>,
    plan: &'a ComponentPlan,
    component: &'a Component,
    /// Kept true as the work goes on.
    record: RefCell<Record>,
    pending: RefCell<Vec<Pending>>,
    /// They count as run only once the component is ready.
    expiring_jobs: RefCell<Vec<ObjectId>>,
    /// Of the Secret that holds its release's latest revision.
    revision_uid: RefCell<Option<String>>,
}

pub(super) async fn install(
    task: &Task<'_>,
    plan: &ComponentPlan,
    component: &Component,
    needs_outputs: bool,
) -> Result<(Record, Outputs)> {
    if let Some(chart) = &plan.chart {
        task.check_release(&chart.recorded.id, &chart.revisions)
            .await?;
    }
    // Written first, so that whatever is made from here on can be pruned by a later run.
    let mut record = Record {
        complete: false,
        ..plan.record.clone()
    };
    let is_change = plan.changes().next().is_some() || plan.chart.iter().any(|it| !it.stands());
    (task
        .work
        .begin_apply(plan, component, is_change, &mut record))
    .await?;
    inventory::store(task.client, &record).await?;
    let (record, pending, expiring_jobs) = (record.into(), RefCell::default(), RefCell::default());
    let installation = Installation {
        task,
        plan,
        component,
        record,
        pending,
        expiring_jobs,
        revision_uid: (plan
            .chart
            .as_ref()
            .and_then(|it| Some(it.revisions.last()?.uid.clone())))
        .into(),
    };
    let outcome = installation.run(needs_outputs).await;
    let mut record = installation.record.into_inner();
    record.complete = outcome.is_ok();
    task.work
        .end_apply(component, &mut record, installation.revision_uid.take())
        .await;
    // After a failure too, as it spares the next run what is done. The first error is the one to report.
    let stored = inventory::store(task.client, &record).await;
    let outputs = outcome?;
    stored.map(|()| (record, outputs))
}

impl Installation<'_> {
    async fn run(&self, needs_outputs: bool) -> Result<Outputs> {
        self.create_namespaces().await?;
        let objects = &self.plan.objects;
        self.task
            .run_hooks(objects, Phase::OwnPreHooks, None)
            .await?;
        self.apply(Phase::BeforeRelease).await?;
        match self.plan.chart.as_ref().map(|chart| (chart, &chart.work)) {
            Some((chart, ChartWork::Revise(operation, next))) => {
                let mut opened = self
                    .task
                    .begin_revision(chart, *operation, next.clone())
                    .await?;
                self.revision_uid.replace(opened.uid());
                let outcome = self.revise(&mut opened.stored).await;
                self.task
                    .end_revision(chart, *operation, opened, outcome)
                    .await?;
                let mut record = self.record.borrow_mut();
                (record.release, record.adopted_revision) = (Some(chart.recorded.clone()), None);
            }
            _ => self.apply(Phase::Release).await?,
        }
        self.restart().await?;
        self.apply(Phase::AfterRelease).await?;
        self.wait(Until::Ready(self.component), |_| true).await?;
        self.task
            .run_hooks(objects, Phase::OwnPostHooks, None)
            .await?;
        self.await_external().await?;
        self.check_unread().await?;
        let expiring = self.expiring_jobs.take();
        for (id, entry) in &mut self.record.borrow_mut().objects {
            entry.expires |= expiring.contains(id);
        }
        if self.component.outputs.is_empty() || !self.component.wait && !needs_outputs {
            return Ok(Outputs::new());
        }
        let record = self.record.borrow().clone();
        self.task.await_outputs(self.component, Some(&record)).await
    }

    async fn revise(&self, release: &mut Stored) -> Result<()> {
        let (objects, component) = (&self.plan.objects, self.component);
        let of_release = |object: &Pending| object.origin == Origin::Release;
        self.task
            .run_hooks(objects, Phase::PreHooks, Some(release))
            .await?;
        self.apply(Phase::Release).await?;
        self.restart().await?;
        if objects
            .iter()
            .any(|object| object.turn.0 == Phase::PostHooks)
            && component.release.iter().all(|it| it.hooks != Hooks::AtOnce)
        {
            self.wait(Until::ReadyForHooks(component), of_release)
                .await?;
        }
        self.task
            .run_hooks(objects, Phase::PostHooks, Some(release))
            .await?;
        self.wait(Until::Ready(component), of_release).await
    }

    async fn apply(&self, phase: Phase) -> Result<()> {
        let until = Until::Ready(self.component);
        let turn = |it: &ObjectPlan| (it.turn, it.desired.wave, it.desired.hook.is_some());
        let stages = (self.plan.objects).chunk_by(|one, other| turn(one) == turn(other));
        let mut wave = None;
        for objects in stages.filter(|objects| objects[0].turn.0 == phase) {
            let own = objects[0].desired.wave;
            if wave.replace(own).is_some_and(|it| it != own)
                && self
                    .plan
                    .objects
                    .iter()
                    .any(|it| it.apply && it.turn.0 == phase && it.desired.wave >= own)
            {
                self.restart().await?;
                self.wait(until, |_| true).await?;
            }
            if objects[0].desired.hook.is_some() {
                self.task.run_hooks(objects, phase, None).await?;
                continue;
            }
            // A chart's own resources don't wait: as in Helm, its workloads may need them.
            let needs_workloads = objects[0].turn == (Phase::AfterRelease, Stage::CustomResources);
            if needs_workloads && objects.iter().any(|object| object.apply) {
                self.wait(until, |_| true).await?;
            }
            each(objects, |object| self.bring_about(object)).await?;
            self.wait(until, |it| Stage::of(&it.id) == Stage::Definitions)
                .await?;
        }
        Ok(())
    }

    /// Before anything is awaited, as the old config may be why pods are not ready.
    async fn restart(&self) -> Result<()> {
        let rolling = self.task.restart_due(&self.plan.consumers).await?;
        self.pending.borrow_mut().extend(rolling);
        Ok(())
    }

    async fn create_namespaces(&self) -> Result<()> {
        for name in &self.plan.missing_namespaces {
            // The release is stored in its namespace before any of its own objects is made.
            let is_needed_early = *name == self.component.namespace && self.plan.chart.is_some();
            let objects = self.plan.objects.iter();
            let mut objects =
                objects.filter(|it| !is_needed_early || it.turn.0 <= Phase::BeforeRelease);
            let own = ObjectId::new("", "Namespace", "", name);
            let first = objects.find(|it| it.desired.id == own || it.desired.id.namespace == *name);
            if first.is_some_and(|it| it.desired.id == own) {
                continue;
            }
            let mut namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            // Marked, so that declaring it later is no adoption. It is in no record, so nothing deletes it.
            (self.task.work.cluster.inventory.tenant).mark(&mut namespace, &self.plan.name)?;
            let created = self
                .task
                .client
                .create("/api/v1/namespaces", &namespace, Mode::Write);
            if let Some(error) = created
                .await
                .err()
                .filter(|it| !ApiError::has_code(it, 409))
            {
                return Err(error.context(format!("cannot create the namespace {name}")));
            }
        }
        Ok(())
    }

    async fn bring_about(&self, object: &ObjectPlan) -> Result<()> {
        let (desired, work) = (&object.desired, self.task.work);
        if desired.body.is_none() || !object.apply {
            self.pending.borrow_mut().extend(work.pending(object));
            return Ok(());
        }
        let Written { id, resource, live } = self.task.write(object).await?;
        let sensitive = desired.sensitive_paths(work.run.secrets);
        let mut entry = Entry {
            api_version: desired.api_version.clone(),
            origin: desired.origin,
            formerly_sensitive: object.entry.sensitive_apart_from(&sensitive),
            sensitive,
            fields: desired.fields_with(&Default::default(), &work.cluster.inventory.salt),
            ..Entry::default()
        };
        entry.note(
            &id,
            &live,
            desired.fingerprint(&work.cluster.inventory.salt),
        );
        self.record.borrow_mut().objects.remove(&desired.id);
        self.record.borrow_mut().objects.insert(id.clone(), entry);
        if id.is_job() && !live["spec"]["ttlSecondsAfterFinished"].is_null() {
            self.expiring_jobs.borrow_mut().push(id.clone());
        }
        if work.cluster.awaited(self.component, &id, &live).await != Readiness::Ready {
            let (origin, last_seen) = (desired.origin, Some(readiness::essentials(live)));
            self.pending.borrow_mut().push(Pending {
                id,
                resource,
                origin,
                last_seen,
            });
        }
        Ok(())
    }

    async fn wait(&self, until: Until<'_>, is_due: impl Fn(&Pending) -> bool) -> Result<()> {
        let (due, later): (Vec<_>, _) = self.pending.take().into_iter().partition(is_due);
        self.pending.replace(later);
        self.task.wait(until, &due).await
    }

    /// This run may have mended what kept the plan from reading them.
    async fn check_unread(&self) -> Result<()> {
        if self.plan.unread.is_empty() {
            return Ok(());
        }
        let (now, mut record) = (self.task.work.reopen().await?, self.record.borrow().clone());
        (record.objects).retain(|id, _| self.plan.unread.contains_key(id));
        let observed = Observed::read(&now, ObjectQuery::all_of(&record)).await?;
        if let Some(unknown) = cannot_read(&observed.unread(record.objects.keys())) {
            bail!(unknown);
        }
        for (id, entry) in &record.objects {
            let is_as_planned = match observed.get(id)?.present() {
                Some(live) => !entry.leftover && entry.is_as_seen(id, live),
                None => entry.leftover,
            };
            if !is_as_planned {
                let differs =
                    format!("{id} could not be read for the plan, and is not as your stack says");
                bail!(
                    Diagnostic::error(differs).help("it can be read now, so run the command again")
                );
            }
        }
        Ok(())
    }

    async fn await_external(&self) -> Result<()> {
        let work = self.task.work;
        while self.component.external.is_some() {
            work.refresh_discovery().await?;
            let found = external::find(work.cluster, &work.discovery(), self.component).await?;
            self.record.borrow_mut().version = found.as_ref().and_then(|it| it.version.clone());
            let reason = found.as_ref().and_then(|it| it.readiness.reason());
            match reason.filter(|_| self.component.wait) {
                Some(reason) if !self.task.pause(reason.to_owned()).await? => bail!("{reason}"),
                Some(_) => {}
                None => break,
            }
        }
        Ok(())
    }
}
