//! The one way into the cluster. An object is written or deleted only while it is what the plan saw.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::PropagationPolicy;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::work::Task;
use crate::applier::plan::check::without_secret_data;
use crate::applier::plan::compare::rejection_as_new;
use crate::applier::plan::desired::Desired;
use crate::applier::plan::model::{Action, Assumed, ObjectPlan};
use crate::applier::store::claim::Tenant;
use crate::applier::store::format::NO_VERSION;
use crate::applier::store::ownership::Holder;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Mode, Reason, Resource};
use crate::object::handover::Handover;
use crate::object::{self, ObjectId, Stage, fields, policy, server_side};
use crate::{interrupt, random};

/// How long the server may take to learn of a CRD, a namespace, an account or a quota that was just written.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// A conflict usually means that a controller has written a status, and the next try goes through.
const CONFLICTS_WITHOUT_A_PAUSE: usize = 3;

pub(super) struct Written {
    /// With its real scope, and its generated name.
    pub id: ObjectId,
    pub resource: Resource,
    pub live: Value,
}

pub(super) enum Deletion {
    Done,
    WasGone,
    /// What has happened to it since the plan.
    Spared(&'static str),
}

impl Task<'_> {
    pub(super) async fn write(&self, object: &ObjectPlan) -> Result<Written> {
        let desired = &object.desired;
        self.step.progress(format!("applying {}", desired.id));
        let resource = self.await_kind(desired).await?;
        let mut id = desired.id.clone();
        if !resource.namespaced {
            id.namespace.clear();
        }
        // Chosen here, not by the server, so that a request which is sent twice makes one object.
        if desired.hook.is_some() && object::is_unnamed_hook(&desired.parsed()) {
            id.name = format!("{:.57}{}", id.name, hex::encode(random::bytes::<3>()?));
        }
        let path = resource.path(&id);
        self.note_due(&object.consumers).await?;
        let mut live = self.make_way(object, &id, &resource).await?;
        let mut handover = object.handover.clone();
        let was_checked = object.change.as_ref().is_none_or(|change| change.checked);
        let (started, mut conflicts, mut mistyped) = (Instant::now(), 0, None);
        loop {
            let sent = self.send(desired, &id, &path, &mut live, &handover, mistyped.as_ref());
            let error = match sent.await {
                Ok(live) => return Ok(Written { id, resource, live }),
                Err(error) => error,
            };
            let Some(answer) = ApiError::of(&error) else {
                return Err(error);
            };
            let is_settling = !was_checked && started.elapsed() < SETTLING_TIME;
            let retired = answer.retired_version().map(str::to_owned);
            let may_pass = match answer.reason {
                Reason::Conflict => {
                    let now = self.client.get(&path).await?;
                    self.check_assumption(object, live.as_ref(), now.as_ref())?;
                    (live, conflicts) = (now, conflicts + 1);
                    if conflicts <= CONFLICTS_WITHOUT_A_PAUSE {
                        continue;
                    }
                    true
                }
                Reason::RetiredVersion
                    if retired
                        .iter()
                        .all(|it| !handover.retired_versions.contains(it)) =>
                {
                    handover.retired_versions.extend(retired);
                    true
                }
                // Any write to such an object clears its field sets, so ours are as the plan saw them.
                Reason::RetiredType if let Assumed::Present(seen) = &object.assumed => {
                    let ours = fields::owned(&seen.parse(), &[desired.origin.manager()]);
                    mistyped.replace(ours).is_none() || is_settling
                }
                Reason::Unanswered => true,
                Reason::Missing => is_settling,
                Reason::UnknownField | Reason::Invalid
                    if Stage::of(&id) == Stage::CustomResources =>
                {
                    is_settling
                }
                _ => is_settling && object.awaits_acceptance,
            };
            let said = without_secret_data(&error, desired);
            if !may_pass || !self.pause(format!("retrying {id}: {said}")).await? {
                bail!("the API server rejects {id}: {said}");
            }
        }
    }

    /// Deletes what the object displaces. Gives the live object that ours is then applied over.
    async fn make_way(
        &self,
        object: &ObjectPlan,
        id: &ObjectId,
        resource: &Resource,
    ) -> Result<Option<Value>> {
        let desired = &object.desired;
        let live = match (self.left_by_hooks.borrow().get(id), &object.assumed) {
            (Some(left), _) => left.clone(),
            (None, Assumed::Present(seen)) => Some(seen.parse()),
            (None, Assumed::Absent | Assumed::Unseen) => None,
        };
        let Some(old) = live
            .as_ref()
            .filter(|_| object.displaces || desired.is_made_anew())
        else {
            return Ok(live);
        };
        let mut change = object.change.iter();
        if change.any(|it| it.action == Action::Replace && !it.checked && !it.is_rerun)
            && let Some(rejection) = rejection_as_new(self.client, resource, desired).await
        {
            let said = without_secret_data(&rejection, desired);
            bail!("{id} is left as it is, since the API server rejects its replacement: {said}");
        }
        let deletion = match id.is_stateful_set() && desired.hook.is_none() {
            true => {
                self.delete_stateful_set(object, &resource.path(id), old)
                    .await?
            }
            false => self.delete(id, &resource.path(id), old).await?,
        };
        match deletion {
            Deletion::Spared(what) => Err(outdated(id, what).into()),
            Deletion::Done | Deletion::WasGone => Ok(None),
        }
    }

    /// Fails with a conflict unless the object is exactly `live`. `mistyped` are our fields of one
    /// that no longer fits its CRD.
    async fn send(
        &self,
        desired: &Desired,
        id: &ObjectId,
        path: &str,
        live: &mut Option<Value>,
        handover: &Handover,
        mistyped: Option<&Value>,
    ) -> Result<Value> {
        let manager = desired.origin.manager();
        // Server-side apply cannot even read such an object. A plain patch can.
        if let Some((current, ours)) = live.as_mut().zip(mistyped) {
            let body = desired.as_sent(Some(current), &handover.predecessors);
            let mut patch = server_side::merge_patch(ours, body);
            patch["metadata"] = preconditions(current);
            *current = self.client.merge(path, &patch).await?;
        }
        if let Some(current) = live.as_mut().filter(|_| !handover.is_empty()) {
            let mut patch = json!({"metadata": preconditions(current)});
            patch["metadata"]["managedFields"] = handover.managed_fields(current, manager);
            *current = self.client.merge(path, &patch).await?;
        }
        let mut body = desired.as_sent(live.as_ref(), &handover.predecessors);
        let expected =
            (live.as_ref()).map_or(json!({"resourceVersion": NO_VERSION}), preconditions);
        let mut patch = json!({"metadata": expected});
        patch["metadata"]["name"] = id.name.as_str().into();
        patch["metadata"]["namespace"] = json!(Some(&id.namespace).filter(|it| !it.is_empty()));
        json_patch::merge(&mut body, &patch);
        self.client.apply(path, &body, manager, Mode::Write).await
    }

    /// After a conflict: whether the plan for the object that we `expected` is also one for what is there `now`.
    fn check_assumption(
        &self,
        object: &ObjectPlan,
        expected: Option<&Value>,
        now: Option<&Value>,
    ) -> Result<()> {
        let (id, tenant) = (&object.desired.id, &self.work.cluster.inventory.tenant);
        // An earlier try of ours went through, and its answer was lost.
        let is_ours = |now: &Value| match tenant.holder_of(now) {
            Holder::Nobody => object.desired.hook.is_some() && object::is_hook(now),
            Holder::Component(_) if id.is_namespace() => true,
            holder => holder == tenant.holder_of(&object.desired.parsed()),
        };
        let may_adopt = matches!(object.assumed, Assumed::Unseen) && self.work.run.adopts_unseen;
        let happened = match (expected, now) {
            (None, Some(now)) if !is_ours(now) && !may_adopt && !id.comes_with_its_namespace() => {
                Some("created")
            }
            // Some charts delete an object in a hook, to have it made anew.
            (Some(_), None) if self.left_by_hooks.borrow().is_empty() => Some("deleted"),
            (Some(expected), Some(now)) => {
                what_happened(tenant, expected, now).filter(|it| *it == MADE_ANEW || !is_ours(now))
            }
            _ => None,
        };
        happened.map_or(Ok(()), |what| Err(outdated(id, what).into()))
    }

    pub(super) async fn delete(
        &self,
        id: &ObjectId,
        path: &str,
        expected: &Value,
    ) -> Result<Deletion> {
        self.delete_with(id, path, expected, PropagationPolicy::Background)
            .await
    }

    /// Finalizers are named at the deadline, never stripped: they stand for work that is not done.
    pub(super) async fn delete_with(
        &self,
        id: &ObjectId,
        path: &str,
        expected: &Value,
        dependents: PropagationPolicy,
    ) -> Result<Deletion> {
        self.step.progress(format!("deleting {id}"));
        let tenant = &self.work.cluster.inventory.tenant;
        let (mut outcome, mut pause) = (Deletion::WasGone, Duration::from_millis(20));
        while let Some(live) = self.client.get(path).await? {
            let metadata = &live["metadata"];
            let is_newly_kept = policy::is_kept(&live) && !policy::is_kept(expected);
            match (what_happened(tenant, expected, &live), &outcome) {
                (Some(MADE_ANEW), Deletion::Done) => break,
                (Some(what), Deletion::WasGone) => return Ok(Deletion::Spared(what)),
                (None, Deletion::WasGone) if is_newly_kept => {
                    return Ok(Deletion::Spared("marked `keep`"));
                }
                (None, Deletion::WasGone) => {
                    match self
                        .client
                        .try_delete(path, preconditions(&live), dependents.clone())
                        .await
                    {
                        Err(error)
                            if ApiError::has_code(&error, 409)
                                && Instant::now() < self.deadline => {}
                        answer => match answer.with_context(|| format!("cannot delete {id}"))? {
                            true => return Ok(Deletion::Done),
                            false => outcome = Deletion::Done,
                        },
                    }
                }
                _ => {
                    let finalizers = metadata["finalizers"].as_array().into_iter().flatten();
                    let holding =
                        match Vec::from_iter(finalizers.filter_map(Value::as_str)).join(", ") {
                            none if none.is_empty() => "it is still shutting down".into(),
                            finalizers => format!("it is held by the finalizer {finalizers}"),
                        };
                    if Instant::now() >= self.deadline {
                        let stuck = Diagnostic::error(format!(
                            "{id} is not gone at the timeout: {holding}"
                        ));
                        bail!(stuck.help("find out why its controller does not finish, then run the command again"));
                    }
                    self.step
                        .progress(format!("waiting for {id} to go: {holding}"));
                    interrupt::pause(pause).await?;
                    pause = (pause * 2).min(Duration::from_secs(1));
                }
            }
        }
        Ok(outcome)
    }
}

const MADE_ANEW: &str = "deleted and made anew";

fn what_happened(tenant: &Tenant, expected: &Value, now: &Value) -> Option<&'static str> {
    if expected["metadata"]["uid"] != now["metadata"]["uid"] {
        return Some(MADE_ANEW);
    }
    (tenant.holder_of(expected) != tenant.holder_of(now)).then_some("given another owner")
}

fn preconditions(live: &Value) -> Value {
    let metadata = &live["metadata"];
    json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]})
}

pub(super) fn outdated(subject: impl std::fmt::Display, what: &str) -> Diagnostic {
    Diagnostic::error(format!("{subject} was {what} after the plan was made, so it is left as it is"))
        .help("run the command again for a plan of what is there now; --adopt takes over objects that are not this stack's")
}
