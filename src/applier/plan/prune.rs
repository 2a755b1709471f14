//! Which of a component's recorded objects are deleted once the config no longer has them. No I/O.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde_json::Value;

use super::draft::{Draft, release_of};
use super::model::{Action, Change, ComponentPlan, Uninstall};
use super::request::Request;
use crate::applier::observe::{Live, Observed};
use crate::applier::store::fingerprint;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::ownership::Holder;
use crate::applier::store::record::{Entry, Origin, Record, ReleaseId};
use crate::applier::store::releases::Releases;
use crate::object::{ObjectId, Stage, mask, policy};

/// A declared component that wants something, and whether this run applies it.
#[derive(Clone, Copy)]
struct NewOwner<'a> {
    name: &'a str,
    selected: bool,
}

pub(super) struct Pruner<'a> {
    observed: &'a Observed,
    inventory: &'a Inventory,
    releases: &'a Releases,
    request: &'a Request<'a>,
    new_owners: HashMap<&'a ObjectId, NewOwner<'a>>,
    release_owners: BTreeMap<ReleaseId, NewOwner<'a>>,
}

impl<'a> Pruner<'a> {
    pub(super) fn new(
        drafts: &'a [Draft<'_>],
        observed: &'a Observed,
        inventory: &'a Inventory,
        releases: &'a Releases,
        request: &'a Request<'a>,
    ) -> Self {
        let (mut new_owners, mut release_owners) = (HashMap::new(), BTreeMap::new());
        for draft in drafts {
            let (name, selected) = (draft.name(), draft.selected);
            let owner = NewOwner { name, selected };
            new_owners.extend(draft.desired.iter().map(|desired| (&desired.id, owner)));
            release_owners.extend(release_of(draft.component).map(|id| (id, owner)));
        }
        Self {
            observed,
            inventory,
            releases,
            request,
            new_owners,
            release_owners,
        }
    }

    /// Begins a plan with what becomes of the record's leftovers.
    pub(super) fn plan(&self, mut record: Record) -> Result<ComponentPlan> {
        self.give_up_inherited(&mut record);
        let mut plan = ComponentPlan {
            unread: self.observed.unread(record.objects.keys()),
            ..ComponentPlan::default()
        };
        let (pruning, notes) = (&mut plan.pruning, &mut plan.notes);
        let (mut forgotten, mut kept) = (Vec::new(), Vec::new());
        for (id, entry) in record.objects.iter().filter(|(_, entry)| entry.leftover) {
            match (self.observed.get(id)?, self.new_owners.get(id)) {
                (Live::Unknown, _) => {
                    notes.push(format!("{id} is not pruned while its API is down"));
                    pruning.postponed.insert(id.clone());
                }
                (Live::Present(live), owner) if self.is_held(&record, id, &live) => match owner {
                    Some(owner) if owner.selected => {}
                    Some(owner) => {
                        notes.push(format!("{id} stays, for `{}` to take over", owner.name));
                        pruning.postponed.insert(id.clone());
                    }
                    None if self.request.deletes_data && policy::goes_with_the_data(id, &live) => {}
                    None if id.holds_data() || policy::is_kept(&live) => kept.push(id.to_string()),
                    None => pruning.deletions.push(Change {
                        sensitive: sensitive_paths(entry, &live),
                        ..Change::new(Action::Delete, id, Some(&live))
                    }),
                },
                _ => forgotten.push(id.clone()),
            }
        }
        pruning.keeps_data = !kept.is_empty();
        if pruning.keeps_data {
            let kept = kept.join(", ");
            notes.push(match self.request.destroys_cluster() {
                true => format!("left in the cluster until that is destroyed: {kept}"),
                false => {
                    format!("left in the cluster, for you to delete if nothing needs them: {kept}")
                }
            });
        }
        pruning.deletions.sort_by_key(|Change { id, .. }| {
            (!record.is_of_release(id), std::cmp::Reverse(Stage::of(id)))
        });
        // An object that stays for now is known as ours by the name of its release.
        let has_objects = pruning.postponed.iter().any(|id| record.is_of_release(id));
        for id in &record.former_releases {
            let owner = self.release_owners.get(id);
            if owner.map_or(has_objects, |it| !it.selected && self.owns(id)) {
                pruning.postponed_releases.push(id.clone());
            }
            if owner.is_none() && self.owns(id) {
                notes.push(format!("the {id} is uninstalled"));
                pruning.uninstalls.push(Uninstall {
                    id: id.clone(),
                    revisions: self.releases.of(id).to_vec(),
                    hooks: Vec::new(),
                });
            }
        }
        forgotten
            .iter()
            .for_each(|id| drop(record.objects.remove(id)));
        Ok(ComponentPlan { record, ..plan })
    }

    /// After a rename, two records list one release until the old one is removed. It is the newer one's.
    fn give_up_inherited(&self, record: &mut Record) {
        let (inventory, name) = (self.inventory, &record.component);
        let objects = &mut record.objects;
        record.former_releases.retain(|release| {
            let has_it = |it: &&Record| it.release.iter().any(|own| own.id == *release);
            let heir = inventory.records.values().filter(has_it).max_by_key(|it| {
                let is_declared = self.request.declared(&it.component).is_some();
                (is_declared, inventory.written_at.get(&it.component))
            });
            let Some(heir) = heir.filter(|it| it.component != *name) else {
                return true;
            };
            objects.retain(|id, entry| !(entry.leftover && heir.objects.contains_key(id)));
            // What only this record has is still pruned by the release's name.
            let is_left = |it: &Entry| it.leftover && it.origin == Origin::Release;
            objects.values().any(is_left) && self.release_owners.contains_key(release)
        });
    }

    fn owns(&self, release: &ReleaseId) -> bool {
        self.inventory.owns(release, self.releases.of(release))
    }

    /// Not if somebody has put a release of their own in place of ours, and this object came with it.
    fn is_held(&self, record: &Record, id: &ObjectId, live: &Value) -> bool {
        let is_same =
            (record.objects.get(id)).is_some_and(|it| it.uid == fingerprint::uid_prefix(live));
        let is_foreign = |it| {
            !self.releases.of(it).is_empty()
                && !self.owns(it)
                && !self.release_owners.contains_key(it)
        };
        let holder = record.tenant().holder_of(live);
        record.holds(id, live)
            && (is_same || !matches!(&holder, Holder::Release(it) if is_foreign(it)))
    }

    /// Whether the config asks for anything that this record has, under whatever name.
    pub(super) fn inherits_from(&self, record: &Record) -> bool {
        let mut telling = record.objects.keys().filter(|id| !id.is_namespace());
        telling.any(|id| self.new_owners.contains_key(id))
            || record
                .releases()
                .any(|it| self.release_owners.contains_key(it))
    }
}

fn sensitive_paths(entry: &Entry, live: &Value) -> Vec<String> {
    // Helm put it there, perhaps by a rollback to a time when it held a secret.
    match entry.uid.is_empty() && entry.origin == Origin::Release {
        true => mask::content_differing(live, &Value::Null),
        false => entry.sensitive_apart_from(&[]),
    }
}
