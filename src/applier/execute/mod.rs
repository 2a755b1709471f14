//! Carries out the steps of a plan. The runner says when each is due.

mod delete;
mod explain;
mod history;
mod hooks;
mod install;
mod obstacles;
mod pods;
mod release;
mod remains;
mod replan;
mod restart;
mod stateful_set;
mod wait;
mod work;
mod write;

use anyhow::{Result, ensure};

use super::plan::model::{Action, ComponentPlan, ComponentsPlan};
use super::store::record::{Record, RecordedModule};
use super::store::{self, inventory};
use crate::stack::{Component, Outputs};
pub(crate) use obstacles::{Obstacle, obstacles, remove_obstacles};
pub(crate) use remains::remains;
use wait::Until;
pub(crate) use work::{Run, Work};

impl Work<'_> {
    /// Before the first component.
    pub(crate) async fn begin(&self, plan: &ComponentsPlan) -> Result<()> {
        let (inventory, client) = (&self.cluster.inventory, &self.cluster.client);
        if plan.claim.is_some() && plan.has_work() {
            inventory.store_claim(client, plan.claim.clone()).await?;
        }
        for plan in plan.components.iter().filter(|plan| plan.refreshes_record) {
            let record = plan.pruning.applied_to(plan.record.clone());
            let stored = inventory.records.get(&plan.name);
            if stored.is_some_and(|stored| stored.sensitive() != record.sensitive()) {
                store::history::note_sensitive(client, &record).await?;
            }
            inventory::store(client, &record).await?;
        }
        Ok(())
    }

    /// After the last.
    pub(crate) async fn end(&self, plan: &ComponentsPlan, has_succeeded: bool) -> Result<()> {
        let cluster = self.cluster;
        if plan.claim.is_none() && has_succeeded {
            cluster.inventory.store_claim(&cluster.client, None).await?;
        }
        cluster
            .new_warnings()
            .for_each(|it| self.run.reporter.warn(it));
        Ok(())
    }

    /// For an unchanged component that a changed one builds on.
    pub(crate) async fn await_ready(
        &self,
        plan: &ComponentPlan,
        component: &Component,
    ) -> Result<()> {
        let pending = Vec::from_iter(plan.objects.iter().filter_map(|it| self.pending(it)));
        if !pending.is_empty() {
            let task = self.task(&plan.name, component.timeout);
            task.wait(Until::Ready(component), &pending).await?;
            task.step.finish("ready");
        }
        Ok(())
    }

    pub(crate) async fn await_outputs(&self, component: &Component) -> Result<Outputs> {
        let outputs = super::outputs::live(
            self.cluster,
            &self.discovery(),
            component,
            None,
            self.run.secrets,
        )
        .await?;
        if outputs.values().all(|it| it.value.is_some()) {
            return Ok(outputs);
        }
        let task = self.task(&component.name, component.timeout);
        let outputs = task.await_outputs(component, None).await?;
        task.step.finish("has its outputs");
        Ok(outputs)
    }

    /// All but its pruning. Gives the record that it stored, and its outputs.
    pub(crate) async fn install(
        &self,
        plan: &ComponentPlan,
        component: &Component,
        needs_outputs: bool,
    ) -> Result<(Record, Outputs)> {
        ensure!(
            !component.awaits_outputs,
            "it uses an output that has no value"
        );
        let task = self.task(&plan.name, component.timeout);
        let installed = install::install(&task, plan, component, needs_outputs).await?;
        task.step.finish(tally(plan, task.restarted.get()));
        Ok(installed)
    }

    /// Keeps a module's record and its history true, around the `terraform` run that changes it.
    pub(crate) async fn record_module(
        &self,
        plan: &ComponentPlan,
        component: &Component,
        planned: RecordedModule,
        is_change: bool,
        terraform: impl Future<Output = Result<RecordedModule>>,
    ) -> Result<Record> {
        let mut record = Record {
            complete: false,
            module: Some(planned),
            ..plan.record.clone()
        };
        self.begin_apply(plan, component, is_change, &mut record)
            .await?;
        inventory::store(&self.cluster.client, &record).await?;
        let outcome = terraform.await.map(|made| record.module = Some(made));
        record.complete = outcome.is_ok();
        self.end_apply(component, &mut record, None).await;
        let stored = inventory::store(&self.cluster.client, &record).await;
        outcome.and(stored).map(|()| record)
    }
}

fn tally(plan: &ComponentPlan, restarted: usize) -> String {
    let applied = plan.objects.iter().flat_map(|object| &object.change);
    let words: Vec<_> = (plan.namespaces.iter().chain(applied))
        .map(|change| match change.action {
            _ if change.hook.is_some() => "run as hooks",
            Action::Create => "created",
            Action::Update => "updated",
            Action::Replace | Action::Delete => "replaced",
        })
        .chain(std::iter::repeat_n("restarted", restarted))
        .collect();
    let parts = [
        "created",
        "updated",
        "replaced",
        "restarted",
        "run as hooks",
    ]
    .into_iter()
    .filter_map(|word| {
        let count = words.iter().filter(|it| **it == word).count();
        (count > 0).then(|| format!("{count} {word}"))
    });
    let parts = Vec::from_iter(parts).join(", ");
    if parts.is_empty() {
        "done".into()
    } else {
        parts
    }
}
