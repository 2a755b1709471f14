//! Which of a component's recorded objects are deleted once the config no longer has them. No I/O.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde_json::Value;

use super::draft::{Draft, release_of};
use super::model::{Action, Change, ComponentPlan, Uninstall};
use crate::applier::observe::{Live, Observed};
use crate::applier::store::fingerprint;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::ownership::Holder;
use crate::applier::store::record::{Record, ReleaseId};
use crate::applier::store::releases::Releases;
use crate::object::{ObjectId, Stage, policy};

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
    /// The cluster is destroyed with whatever is left in it.
    cluster_goes: bool,
    new_owners: HashMap<&'a ObjectId, NewOwner<'a>>,
    release_owners: BTreeMap<ReleaseId, NewOwner<'a>>,
}

impl<'a> Pruner<'a> {
    pub(super) fn new(
        drafts: &'a [Draft<'_>],
        observed: &'a Observed,
        inventory: &'a Inventory,
        releases: &'a Releases,
        cluster_goes: bool,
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
            cluster_goes,
            new_owners,
            release_owners,
        }
    }

    /// Begins a plan with what becomes of the record's leftovers.
    pub(super) fn plan(&self, mut record: Record) -> Result<ComponentPlan> {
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
                    None if id.holds_data() || policy::is_kept(&live) => kept.push(id.to_string()),
                    None => pruning.deletions.push(Change {
                        sensitive: entry.sensitive.clone(),
                        ..Change::new(Action::Delete, id, Some(&live))
                    }),
                },
                _ => forgotten.push(id.clone()),
            }
        }
        pruning.keeps_data = !kept.is_empty();
        if pruning.keeps_data {
            let kept = kept.join(", ");
            notes.push(match self.cluster_goes {
                true => format!("left in the cluster until that is destroyed: {kept}"),
                false => {
                    format!("left in the cluster, for you to delete if nothing needs them: {kept}")
                }
            });
        }
        pruning.deletions.sort_by_key(|Change { id, .. }| {
            (!record.is_of_release(id), std::cmp::Reverse(Stage::of(id)))
        });
        for id in record.former_releases.iter().filter(|id| self.owns(id)) {
            match self.release_owners.get(id) {
                Some(owner) if owner.selected => {}
                Some(_) => pruning.postponed_releases.push(id.clone()),
                None => {
                    notes.push(format!("the {id} is uninstalled"));
                    let (id, revisions) = (id.clone(), self.releases.of(id).to_vec());
                    pruning.uninstalls.push(Uninstall {
                        id,
                        revisions,
                        hooks: Vec::new(),
                    });
                }
            }
        }
        forgotten
            .iter()
            .for_each(|id| drop(record.objects.remove(id)));
        Ok(ComponentPlan { record, ..plan })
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
