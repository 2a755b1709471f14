//! Asks the server what `decide` needs to know about each object.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::decide::Owner;
use super::desired::Desired;
use super::draft::{self, ChartOutput};
use super::kinds::Kinds;
use super::model::{Assumed, ComponentPlan, ObjectPlan, Phase};
use super::request::{Goal, Request};
use super::revisions;
use crate::applier::observe::{Live, Observed};
use crate::applier::store::inventory::Inventory;
use crate::applier::store::ownership;
use crate::applier::store::record::ReleaseId;
use crate::applier::store::releases::Releases;
use crate::helm::{Operation, Status};
use crate::kubernetes::{ApiError, Client, Mode, Reason, Resource};
use crate::object::readiness::Readiness;
use crate::object::{self, ObjectId, mask};
use crate::stack::Component;

/// Stands in for one that does not exist yet. Every cluster has it, and no LimitRange there fills in
/// values that ours could clash with.
pub(super) const NEUTRAL_NAMESPACE: &str = "kube-public";

pub(crate) struct Comparison<'a> {
    pub request: &'a Request<'a>,
    pub inventory: &'a Inventory,
    pub releases: &'a Releases,
    pub kinds: &'a Kinds,
    pub missing_namespaces: &'a BTreeSet<String>,
    /// The hooks of other people's releases. They are read only if a hook finds its name taken.
    pub foreign_hooks: OnceCell<BTreeMap<ObjectId, ReleaseId>>,
}

impl Comparison<'_> {
    pub(crate) async fn plan(
        &self,
        owner: &Owner<'_>,
        component: Option<&Component>,
        desired: Desired,
        live: Live,
    ) -> Result<ObjectPlan> {
        let (cluster, id) = (self.request.cluster_client, desired.id.clone());
        let is_unnamed = desired.hook.is_some() && object::is_unnamed_hook(&desired.parsed());
        let live = if is_unnamed { Live::Absent } else { live };
        let mut plan = match (cluster, component, live.lasting()) {
            (Some(cluster), _, Some(taken)) if desired.hook.is_some() && object::is_hook(taken) => {
                let foreign = self
                    .foreign_hooks
                    .get_or_try_init(|| self.read_foreign_hooks(&cluster.client));
                let other = foreign
                    .await?
                    .get(&id)
                    .filter(|it| Some(*it) != owner.release.as_ref());
                owner.hook(desired, &live, other)
            }
            _ if desired.hook.is_some() => owner.hook(desired, &live, None),
            (Some(cluster), Some(component), Some(present)) => owner.first_look(
                desired,
                &live,
                cluster.awaited(component, &id, present).await,
            )?,
            _ => owner.first_look(desired, &live, Readiness::Ready)?,
        };
        if let Some(cluster) = cluster.filter(|_| plan.apply) {
            let served = |version| cluster.discovery.nearest(&id.group_kind(), version);
            if served("").is_none() {
                plan.assumed = Assumed::Unseen;
            }
            let resource = served(&plan.desired.api_version)
                .filter(|it| it.api_version == plan.desired.api_version);
            match resource.filter(|_| self.missing_namespaces.contains(&id.namespace)) {
                Some(resource) => {
                    plan.rejection = fault_elsewhere(&cluster.client, resource, &plan.desired).await
                }
                None => dry_run(&cluster.client, resource, owner, &mut plan, &live).await,
            }
        }
        (plan.rejection).take_if(|error| cluster.is_some_and(|it| it.client.does_without(error)));
        if plan.apply && plan.desired.hook.is_none() {
            plan.entry.fields =
                (plan.desired).fields_with(&plan.entry.fields, &self.inventory.salt);
        }
        note_sensitive(&mut plan, live.lasting(), self.request);
        if !plan.apply {
            (plan.desired.body, plan.assumed) = (None, Assumed::Absent);
        }
        Ok(plan)
    }

    /// The hooks of the releases that a component uninstalls. They come from what Helm stored.
    pub(crate) async fn add_delete_hooks(&self, plan: &mut ComponentPlan) -> Result<()> {
        let runs_hooks =
            self.request.has_nodes && !plan.record.skips_hooks && self.inventory.sees_secrets;
        let Some(cluster) = self.request.cluster_client.filter(|_| runs_hooks) else {
            return Ok(());
        };
        for uninstall in &mut plan.pruning.uninstalls {
            let Some(latest) = revisions::latest(&uninstall.revisions) else {
                continue;
            };
            let id = &uninstall.id;
            let hooks = id
                .open(&cluster.client, latest.number())
                .await?
                .stored
                .hooks()?;
            let mut runs = draft::hook_runs(&hooks, Operation::Delete, &id.namespace, self.kinds)?;
            // It gets this status once those before the deletion have run.
            runs.retain(|it| {
                latest.status() != Status::Uninstalling || it.hook_phase() == Some(Phase::PostHooks)
            });
            let observed = Observed::read(cluster, runs.iter().map(Desired::query)).await?;
            let mut output = ChartOutput::default();
            output
                .earlier_hooks
                .extend(hooks.into_iter().map(|hook| hook.object));
            (output.earlier_hooks.iter_mut()).for_each(|it| self.kinds.settle(it, &id.namespace));
            let owner = Owner {
                name: &plan.name,
                protect: plan.protected,
                release: Some(id.clone()),
                release_stands: false,
                has_pre_hooks: false,
                output: &output,
                inventory: self.inventory,
            };
            for run in runs {
                let (live, phase) = (observed.get(&run.id)?, run.hook_phase());
                let mut hook = self.plan(&owner, None, run, live).await?;
                hook.turn.0 = phase.unwrap_or(hook.turn.0);
                uninstall.hooks.push(hook);
            }
        }
        Ok(())
    }

    async fn read_foreign_hooks(&self, client: &Client) -> Result<BTreeMap<ObjectId, ReleaseId>> {
        let mut found = BTreeMap::new();
        for (id, all) in (self.releases.0.iter()).filter(|(id, all)| !self.inventory.owns(id, all))
        {
            let Some(latest) = revisions::latest(all) else {
                continue;
            };
            for mut hook in id.open(client, latest.number()).await?.stored.hooks()? {
                self.kinds.settle(&mut hook.object, &id.namespace);
                found.insert(hook.object.id, id.clone());
            }
        }
        Ok(found)
    }
}

/// Notes where the secrets are: in the object's next entry, and in its change.
fn note_sensitive(plan: &mut ObjectPlan, live: Option<&Value>, request: &Request) {
    let (desired, entry) = (&plan.desired, &mut plan.entry);
    // From the first write on, the record must know. A value may also become sensitive with no write.
    let present = match plan.apply || !plan.is_as_applied {
        true => desired.sensitive_paths(request.secrets),
        false => desired.sensitive.clone(),
    };
    for path in &present {
        if !entry.sensitive.contains(path) {
            entry.sensitive.push(path.clone());
        }
    }
    let Some(change) = &mut plan.change else {
        return;
    };
    change.sensitive.extend(present);
    // Any tool's rollback may bring an old secret back. Only what we have written since is known to be none.
    let is_public = |path: &String| {
        !matches!(request.goal, Goal::Rollback { .. })
            && live.is_none_or(|live| entry.is_as_seen(&desired.id, live))
            && !mask::hide(&mut desired.parsed(), std::slice::from_ref(path)).is_empty()
    };
    let former = entry.formerly_sensitive.iter();
    (change.sensitive).extend(former.filter(|path| !is_public(path)).cloned());
}

/// `resource` is `None` if the server can't be asked yet.
async fn dry_run(
    client: &Client,
    resource: Option<&Resource>,
    owner: &Owner<'_>,
    plan: &mut ObjectPlan,
    live: &Live,
) {
    let (id, manager) = (plan.desired.id.clone(), plan.desired.origin.manager());
    let predecessors = plan.handover.predecessors.clone();
    let manager = (live.lasting()).map_or(manager, |it| {
        ownership::dry_run_manager(it, manager, &predecessors)
    });
    let apply = async |body: &Value| {
        Some(
            client
                .apply(&resource?.path(&id), body, manager, Mode::DryRun)
                .await,
        )
    };
    let is_tried_as_new = match live.lasting() {
        _ if plan.desired.hook.is_some() => true,
        Some(live) => {
            let body = plan
                .desired
                .as_sent(Some(live), &plan.handover.predecessors);
            let answer = apply(&body).await;
            owner.after_dry_run(plan, live, &body, answer)
        }
        None if matches!(live, Live::Absent) => {
            let answer = apply(&plan.desired.as_sent(None, &[])).await;
            (plan.change.iter_mut()).for_each(|it| it.checked = matches!(answer, Some(Ok(_))));
            plan.rejection = answer.and_then(Result::err);
            false
        }
        None => false,
    };
    if let Some(resource) = resource.filter(|_| is_tried_as_new) {
        plan.rejection = rejection_as_new(client, resource, &plan.desired).await;
        (plan.change.iter_mut()).for_each(|it| it.checked = plan.rejection.is_none());
    }
}

/// What is wrong with an object whose namespace does not exist yet, in any namespace.
async fn fault_elsewhere(
    client: &Client,
    resource: &Resource,
    desired: &Desired,
) -> Option<anyhow::Error> {
    let mut body = desired.as_sent(None, &[]);
    body["metadata"]["namespace"] = NEUTRAL_NAMESPACE.into();
    let collection = resource.collection(NEUTRAL_NAMESPACE);
    let error = client
        .create(&collection, &body, Mode::DryRun)
        .await
        .err()?;
    let reason = ApiError::reason_of(&error);
    reason
        .is_some_and(Reason::is_the_objects_fault)
        .then_some(error)
}

/// A healthy object must not be deleted for a manifest that could not be created afterwards. The
/// server validates before it finds the name taken.
pub(crate) async fn rejection_as_new(
    client: &Client,
    resource: &Resource,
    desired: &Desired,
) -> Option<anyhow::Error> {
    let (collection, body) = (
        resource.collection(&desired.id.namespace),
        desired.as_sent(None, &[]),
    );
    let error = client
        .create(&collection, &body, Mode::DryRun)
        .await
        .err()?;
    let held_by_the_old_one = [Reason::Conflict, Reason::Allocated, Reason::OverQuota].map(Some);
    (!held_by_the_old_one.contains(&ApiError::reason_of(&error))).then_some(error)
}
