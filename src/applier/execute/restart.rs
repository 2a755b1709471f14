//! Replaces a workload's pods: so that they see their config's change, or because the user asks.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::wait::{Pending, Until};
use super::work::{Task, Work, each};
use crate::applier::cluster_client::ClusterClient;
use crate::applier::plan::model::Consumer;
use crate::applier::store::due_restart::DueRestart;
use crate::applier::store::record::Origin;
use crate::kubernetes::Resource;
use crate::object::ObjectId;
use crate::object::readiness;
use crate::stack::Component;

const RESTARTED_AT: &str = "stackctl/restarted-at";
/// Not the one that applies, which would take the annotation away again.
const MANAGER: &str = "stackctl-restart";

impl ClusterClient {
    /// The component's workloads that can be restarted.
    pub(crate) fn restartable(&self, component: &str) -> impl Iterator<Item = &ObjectId> {
        let objects = self
            .record(component)
            .into_iter()
            .flat_map(|it| it.current_objects());
        objects.map(|it| it.0).filter(|it| it.rolls_its_pods())
    }
}

impl Work<'_> {
    pub(crate) async fn restart(&self, component: &Component) -> Result<()> {
        let (task, mut pending) = (self.task(&component.name, component.timeout), Vec::new());
        let record = self
            .cluster
            .record(&component.name)
            .context("it is not installed")?;
        for id in self.cluster.restartable(&component.name) {
            let live = task.client.get(&resource_of(id).path(id)).await?;
            let live = live.filter(|it| record.holds(id, it));
            let live = live.with_context(|| {
                format!("{id} is gone, or somebody else's; apply the component first")
            })?;
            pending.push(task.roll(id, record.objects[id].origin, &live).await?);
        }
        task.wait(Until::Ready(component), &pending).await?;
        task.step.finish(format!("{} restarted", pending.len()));
        Ok(())
    }
}

impl Task<'_> {
    /// Comes before their config is changed, so that a run which is killed leaves the restarts to the next.
    pub(super) async fn note_due(&self, consumers: &[Consumer]) -> Result<()> {
        let inventory = &self.work.cluster.inventory;
        each(
            consumers,
            async |Consumer {
                       workload,
                       config,
                       changed_by,
                       ..
                   }| {
                let Some(live) = self
                    .client
                    .get(&resource_of(workload).path(workload))
                    .await?
                else {
                    return Ok(());
                };
                let due = DueRestart::new(workload, &live, config, changed_by, &inventory.salt);
                inventory
                    .note_restart(self.client, workload, Some(&due))
                    .await?;
                self.work
                    .due_restarts
                    .borrow_mut()
                    .insert(workload.clone(), due);
                Ok(())
            },
        )
        .await
    }

    /// Restarts those that are due and have not rolled since. Gives the ones to wait for.
    pub(super) async fn restart_due(&self, consumers: &[Consumer]) -> Result<Vec<Pending>> {
        let (inventory, mut pending) = (&self.work.cluster.inventory, Vec::new());
        for Consumer {
            workload,
            component,
            origin,
            ..
        } in consumers
        {
            let Some(due) = self.work.due_restarts.borrow_mut().remove(workload) else {
                continue;
            };
            let live = self
                .client
                .get(&resource_of(workload).path(workload))
                .await?;
            if let Some(live) = live.filter(|it| due.still_holds(it, &inventory.salt)) {
                let rolled = self.roll(workload, *origin, &live).await?;
                self.restarted.set(self.restarted.get() + 1);
                let owner = self.work.run.cluster.component(component);
                pending.extend(owner.is_some_and(|it| it.wait).then_some(rolled));
            }
            inventory.note_restart(self.client, workload, None).await?;
        }
        Ok(pending)
    }

    async fn roll(&self, id: &ObjectId, origin: Origin, live: &Value) -> Result<Pending> {
        self.step.progress(format!("restarting {id}"));
        let annotations = json!({RESTARTED_AT: self.client.now().to_string()});
        let patch = json!({
            "metadata": {"uid": live["metadata"]["uid"]},
            "spec": {"template": {"metadata": {"annotations": annotations}}},
        });
        let resource = resource_of(id);
        let path = format!("{}?fieldManager={MANAGER}", resource.path(id));
        let rolled = self.client.merge(&path, &patch).await;
        let last_seen = Some(readiness::essentials(
            rolled.with_context(|| format!("cannot restart {id}"))?,
        ));
        Ok(Pending {
            id: id.clone(),
            resource,
            origin,
            last_seen,
        })
    }
}

fn resource_of(workload: &ObjectId) -> Resource {
    Resource {
        api_version: "apps/v1".into(),
        plural: format!("{}s", workload.kind.to_lowercase()),
        namespaced: true,
    }
}
