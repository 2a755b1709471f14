//! What becomes of the PersistentVolumeClaims that a plan's objects have made, and that no record lists.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::desired::Manifest;
use super::model::{Action, Change, ComponentPlan};
use crate::kubernetes::{ApiError, Client, Listed, Mode, Resource};
use crate::object::stateful_set::{self, SIZE, is_owned_by};
use crate::object::{ObjectId, builtin, diff};

pub(super) async fn foresee(client: &Client, plans: &mut [ComponentPlan]) -> Result<()> {
    let mut claims = Claims {
        client,
        by_namespace: HashMap::new(),
    };
    for plan in plans {
        for object in &mut plan.objects {
            if let Some(change) = &mut object.change {
                object.claim_changes = claims.changed_by(change).await?;
            }
        }
        for change in &mut plan.pruning.deletions {
            (plan.pruning.claim_changes).extend(claims.changed_by(change).await?);
        }
    }
    Ok(())
}

/// Asks for the size that `after` has, unless the claim has been made anew.
pub(crate) async fn resize(
    client: &Client,
    id: &ObjectId,
    after: &Value,
    mode: Mode,
) -> Result<Value> {
    let resources = json!({"requests": {"storage": after.pointer(SIZE)}});
    let patch =
        json!({"metadata": {"uid": after["metadata"]["uid"]}, "spec": {"resources": resources}});
    client.merge_in(mode, &resource().path(id), &patch).await
}

fn resource() -> Resource {
    Resource {
        api_version: "v1".into(),
        plural: "persistentvolumeclaims".into(),
        namespaced: true,
    }
}

struct Claims<'a> {
    client: &'a Client,
    /// `None` where they may not be listed.
    by_namespace: HashMap<String, Option<Vec<(ObjectId, Value)>>>,
}

impl Claims<'_> {
    async fn changed_by(&mut self, change: &mut Change) -> Result<Vec<Change>> {
        let is_set = change.id.is_stateful_set();
        let may_own = is_set || change.destroys() && !builtin::is_group(&change.id.api_group);
        let Some(before) = (change.before.as_ref().filter(|_| may_own)).map(Manifest::parse) else {
            return Ok(Vec::new());
        };
        let after = change
            .after
            .as_ref()
            .map(Manifest::parse)
            .unwrap_or_default();
        let is_replaced_set = is_set && change.action == Action::Replace;
        if is_replaced_set {
            change
                .notes
                .push(match stateful_set::keeps_pods(&before, &after) {
                    true => "its pods and its claims are kept".into(),
                    false => "its pods are made anew, and its claims are kept".into(),
                });
        }
        if !change.destroys() && !stateful_set::deletes_when_scaled(&after) {
            return Ok(Vec::new());
        }
        let client = self.client;
        let Some(claims) = self.of(&change.id.namespace).await? else {
            let unseen = "you may not list PersistentVolumeClaims, so this plan cannot show what becomes of its own";
            change.notes.extend(is_set.then(|| unseen.to_owned()));
            return Ok(Vec::new());
        };
        let cascades =
            matches!(change.action, Action::Delete | Action::Replace) && !is_replaced_set;
        let mut changes = Vec::new();
        for (id, claim) in claims {
            let cause = match &change.id {
                owner if cascades && is_owned_by(claim, &before) => {
                    Some(format!("Kubernetes deletes it with {owner}, its owner"))
                }
                set if stateful_set::scales_away(&before, &after, &id.name) => Some(format!(
                    "Kubernetes deletes it with its pod, as {set} has `whenScaled: Delete`"
                )),
                _ => None,
            };
            if let Some(cause) = cause {
                changes.push(Change {
                    notes: vec![cause],
                    ..Change::new(Action::Delete, id, Some(claim))
                });
            } else if is_replaced_set {
                match growth(client, id, claim, [&before, &after]).await? {
                    Ok(grown) => changes.extend(grown),
                    Err(why_not) => change.notes.push(why_not),
                }
            }
        }
        Ok(changes)
    }

    async fn of(&mut self, namespace: &str) -> Result<Option<&Vec<(ObjectId, Value)>>> {
        let slot = match self.by_namespace.entry(namespace.to_owned()) {
            Entry::Occupied(known) => return Ok(known.into_mut().as_ref()),
            Entry::Vacant(slot) => slot,
        };
        let open = |it: &Listed| {
            let id = ObjectId::new("", "PersistentVolumeClaim", &it.namespace, &it.name);
            let mut claim = it.parse()?;
            (claim["apiVersion"], claim["kind"]) = ("v1".into(), id.kind.as_str().into());
            anyhow::Ok((id, claim))
        };
        let claims = match self
            .client
            .list(&resource().collection(namespace), "")
            .await
        {
            Err(error) if ApiError::has_code(&error, 403) => None,
            listed => {
                let listed = listed.context("cannot read persistentvolumeclaims")?;
                Some(listed.iter().map(open).collect::<Result<_>>()?)
            }
        };
        Ok(slot.insert(claims).as_ref())
    }
}

/// The claim at its template's new size, or why it stays as it is. The server knows what its class allows.
async fn growth(
    client: &Client,
    id: &ObjectId,
    claim: &Value,
    sets: [&Value; 2],
) -> Result<Result<Option<Change>, String>> {
    let [old, new] = sets.map(|set| stateful_set::template_of(set, &id.name)?.0.pointer(SIZE));
    let mut wanted = claim.clone();
    match new.filter(|_| new != old).zip(wanted.pointer_mut(SIZE)) {
        Some((new, size)) => size.clone_from(new),
        None => return Ok(Ok(None)),
    }
    let after = match resize(client, id, &wanted, Mode::DryRun).await {
        Err(refusal) if ApiError::of(&refusal).is_some() => {
            let size = claim
                .pointer(SIZE)
                .and_then(Value::as_str)
                .unwrap_or_default();
            let why = refusal.to_string();
            let why = why.lines().next().unwrap_or_default();
            return Ok(Err(format!("{id} stays at {size}: {why}")));
        }
        answer => answer?,
    };
    let differences = diff::between(claim, &after);
    Ok(Ok((!differences.is_empty()).then(|| Change {
        after: Some(Manifest::of(&after)),
        differences,
        ..Change::new(Action::Update, id, Some(claim))
    })))
}
