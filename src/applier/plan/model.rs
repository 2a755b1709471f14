//! A plan for a cluster's components: what is shown, and what carrying it out needs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::charts::NewPasswords;
use super::desired::{Desired, Manifest};
use crate::applier::store::claim::Claim;
use crate::applier::store::record::{Entry, Origin, Record, RecordedRelease, ReleaseId};
use crate::applier::store::releases::Revision;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::helm::{Fetched, Lookup, Operation, Stored};
use crate::kubernetes::Api;
use crate::object::diff::FieldChange;
use crate::object::handover::Handover;
use crate::object::readiness::Readiness;
use crate::object::{ObjectId, Stage, mask};
pub(crate) use crate::plan::{Action, UnitAction};
use crate::plan::{Check, Finding, Restart};
use crate::secrets::Secrets;
use crate::stack::Component;

/// What happens to one object.
pub(crate) struct Change {
    pub action: Action,
    pub id: ObjectId,
    /// The live object. Not masked.
    pub before: Option<Manifest>,
    /// The server's answer to the dry run of an update, or else the manifest. Not masked.
    pub after: Option<Manifest>,
    /// The paths that hold a secret, or that did when the object was last applied.
    pub sensitive: Vec<String>,
    /// For a hook, the event that runs it, such as `pre-upgrade`.
    pub hook: Option<&'static str>,
    /// Whether the server has accepted it in a dry run.
    pub checked: bool,
    /// It exists and is somebody else's, whom this names.
    pub adopted_from: Option<String>,
    pub notes: Vec<String>,
    /// Of an object that exists. Not masked.
    pub(crate) differences: Vec<FieldChange>,
    /// It replaces only what is there to be run again: the release's own hook, or a failed Job.
    pub(crate) is_rerun: bool,
    /// What an update of a CRD takes away from its resources, or the password that a Secret loses.
    pub(crate) takes_away: Option<String>,
}

impl Change {
    pub(crate) fn new(action: Action, id: &ObjectId, before: Option<&Value>) -> Self {
        Self {
            action,
            id: id.clone(),
            before: before.map(Manifest::of),
            after: None,
            sensitive: Vec::new(),
            hook: None,
            checked: true,
            adopted_from: None,
            notes: Vec::new(),
            differences: Vec::new(),
            is_rerun: false,
            takes_away: None,
        }
    }

    /// The object before and after, and the fields in which they differ, all masked.
    pub(crate) fn masked(&self, secrets: &Secrets) -> ([Option<Value>; 2], Vec<FieldChange>) {
        let (id, paths) = (&self.id, &self.sensitive);
        // No record says where the last run of a hook had its secrets.
        let before = self
            .before
            .as_ref()
            .filter(|_| self.hook.is_none() && self.action != Action::Create);
        let objects = [before, self.after.as_ref()]
            .map(|it| Some(mask::for_plan(id, it?.parse(), paths, secrets)));
        let traced = objects
            .iter()
            .flatten()
            .filter(|_| !paths.is_empty() && !self.differences.is_empty());
        let fields = mask::mask_fields(id, &self.differences, traced, paths, secrets);
        (objects, fields)
    }

    /// Whether something is lost that would not be made again anyway.
    pub(crate) fn destroys(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Replace) && !self.is_rerun
            || self.takes_away.is_some()
    }
}

/// The parts of a component's apply, in order. Its own manifests stand around its chart's release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    OwnPreHooks,
    BeforeRelease,
    PreHooks,
    Release,
    PostHooks,
    AfterRelease,
    OwnPostHooks,
}

/// What the plan took an object to be. It is written only while that holds.
#[derive(Clone)]
pub(crate) enum Assumed {
    Absent,
    Present(Manifest),
    /// Its kind was not served, so the plan could not look.
    Unseen,
}

pub(crate) struct ObjectPlan {
    pub desired: Desired,
    pub turn: (Phase, Stage),
    /// What the record holds for it before it is applied.
    pub entry: Entry,
    /// The manifest is the one that the record has a fingerprint of.
    pub is_as_applied: bool,
    pub change: Option<Change>,
    /// It may need applying with no change to show, so that the server notes who owns what.
    pub apply: bool,
    pub assumed: Assumed,
    /// The object that is there must be gone before this one is made.
    pub displaces: bool,
    pub handover: Handover,
    pub readiness: Readiness,
    /// What the server said against the dry run, until it is checked.
    pub rejection: Option<anyhow::Error>,
    /// The server rejects it for now, and what this run does first is to put that right.
    pub awaits_acceptance: bool,
    /// It cannot be changed in place, and must not be deleted.
    pub is_irreplaceable: bool,
    /// What to warn of, if it is left as it is though its manifest may differ.
    pub left_because: Option<String>,
    /// What this does to the PersistentVolumeClaims that it has made.
    pub claim_changes: Vec<Change>,
    /// A fingerprint of the live fields that we own or take over.
    pub live_fingerprint: Option<String>,
    /// The workloads that would miss this change.
    pub consumers: Vec<Consumer>,
}

/// A workload whose pods cannot see a change to its ConfigMap or Secret.
#[derive(Clone)]
pub(crate) struct Consumer {
    pub workload: ObjectId,
    /// The workload's.
    pub component: String,
    pub origin: Origin,
    pub config: ObjectId,
    /// The config's component.
    pub changed_by: String,
    /// Otherwise a change of its own is to replace its pods in time.
    pub is_certain: bool,
}

/// What happens to a component's Helm release.
pub(crate) struct ChartPlan {
    /// What the record holds once this is done.
    pub recorded: RecordedRelease,
    pub version: Option<String>,
    /// As the plan saw them.
    pub revisions: Vec<Revision>,
    /// The release exists, and stackctl did not make it.
    pub adopts: bool,
    pub work: ChartWork,
    /// `None` if the record made it needless to look at the chart.
    pub fetched: Option<Rc<Fetched>>,
    /// What it was shown of the cluster.
    pub apis: Vec<Api>,
    pub lookups: Vec<Lookup>,
    /// Two renders of it may differ.
    pub can_vary: bool,
    /// From the last revision's values. Not masked.
    pub value_changes: Vec<FieldChange>,
    /// Nothing says that the last revision's values were all public.
    pub may_have_had_secrets: bool,
    pub findings: Vec<Finding>,
    pub new_passwords: NewPasswords,
    /// The namespace that has its revisions so far, if that is not its own.
    pub stored_in: Option<String>,
}

pub(crate) enum ChartWork {
    /// The latest revision has this chart and these values.
    Stands,
    Revise(Operation, Stored),
    /// Why it could not be rendered. The record stands for it.
    Unrendered(Diagnostics),
}

impl ChartPlan {
    pub(crate) fn stands(&self) -> bool {
        matches!(self.work, ChartWork::Stands)
    }
}

/// What is deleted after all else has succeeded.
#[derive(Default)]
pub(crate) struct Pruning {
    pub deletions: Vec<Change>,
    /// The PersistentVolumeClaims that Kubernetes deletes along with those.
    pub claim_changes: Vec<Change>,
    pub uninstalls: Vec<Uninstall>,
    /// Leftovers that stay in the record: their API is down, or their new component is not applied.
    pub postponed: BTreeSet<ObjectId>,
    pub postponed_releases: Vec<ReleaseId>,
    /// It leaves something behind that is never pruned.
    pub keeps_data: bool,
    /// They restart once what they had as optional config is gone.
    pub consumers: Vec<Consumer>,
}

pub(crate) struct Uninstall {
    pub id: ReleaseId,
    pub revisions: Vec<Revision>,
    pub hooks: Vec<ObjectPlan>,
}

impl Pruning {
    /// A renamed component leaves nothing behind.
    pub(crate) fn deletes_something(&self) -> bool {
        !self.deletions.is_empty() || !self.uninstalls.is_empty()
    }

    /// The record as it stands once this is done.
    pub(crate) fn applied_to(&self, mut record: Record) -> Record {
        (record.objects).retain(|id, entry| !entry.leftover || self.postponed.contains(id));
        record.former_releases.clone_from(&self.postponed_releases);
        record
    }
}

#[derive(Default)]
pub(crate) struct ComponentPlan {
    pub name: String,
    pub action: UnitAction,
    pub depends_on: Vec<String>,
    /// The components that must first change its workloads' config, in this run alone.
    pub follows: BTreeSet<String>,
    /// All whose pods are replaced in its turn.
    pub(crate) restarts: Vec<Restart>,
    /// Those that it restarts for their config's sake. They may be another component's.
    pub(crate) consumers: Vec<Consumer>,
    pub version: Option<String>,
    pub previous_version: Option<String>,
    pub notes: Vec<String>,
    /// Why it is left as it is: a removal that will not happen, or what a rehearsal cannot try.
    pub kept_because: Option<String>,
    /// It is still declared, and has no object left.
    pub is_empty: bool,
    /// The objects whose state is unknown, each with the reason.
    pub(crate) unread: BTreeMap<ObjectId, String>,
    pub protected: bool,
    /// What its chart looks at may have changed by the time that its turn comes.
    pub may_render_again: bool,
    /// The events of the hooks that do not run, as the cluster has no nodes.
    pub skipped_hooks: BTreeSet<String>,
    /// `None` for one that has left the config.
    pub(crate) component: Option<Component>,
    /// With its hooks, in the order in which they are applied.
    pub(crate) objects: Vec<ObjectPlan>,
    /// Namespaces that it lives in and that nothing declares.
    pub(crate) namespaces: Vec<Change>,
    /// Namespaces to make if they are still missing when its turn comes.
    pub(crate) missing_namespaces: BTreeSet<String>,
    pub(crate) chart: Option<ChartPlan>,
    pub(crate) pruning: Pruning,
    /// As it is written before the first change: old and new objects together.
    pub(crate) record: Record,
    /// Nothing changes, but its record can now note what spares the next run a render.
    pub(crate) refreshes_record: bool,
    pub(crate) findings: Vec<Finding>,
    /// Covers the inputs and the live fields that this plan rests on.
    pub fingerprint: String,
}

impl ComponentPlan {
    /// In the order in which they happen.
    pub(crate) fn changes(&self) -> impl Iterator<Item = &Change> {
        let delete_hooks = |phase| {
            let hooks = self.pruning.uninstalls.iter().flat_map(|it| &it.hooks);
            hooks
                .filter(move |hook| hook.turn.0 == phase)
                .flat_map(|hook| &hook.change)
        };
        (self.namespaces.iter())
            .chain(
                self.objects
                    .iter()
                    .flat_map(|it| it.change.iter().chain(&it.claim_changes)),
            )
            .chain(delete_hooks(Phase::PreHooks))
            .chain(&self.pruning.deletions)
            .chain(&self.pruning.claim_changes)
            .chain(delete_hooks(Phase::PostHooks))
    }

    pub(crate) fn has_work(&self) -> bool {
        self.action != UnitAction::Unchanged && self.kept_because.is_none()
    }

    /// The components whose turn comes before its own.
    pub(crate) fn needs(&self) -> Vec<String> {
        self.depends_on
            .iter()
            .chain(&self.follows)
            .cloned()
            .collect()
    }

    pub(crate) fn has_stand_ins(&self) -> bool {
        self.component.as_ref().is_some_and(|it| it.has_stand_ins)
    }

    /// A file is emptied by accident as easily as a block goes missing.
    fn needs_a_yes(&self) -> bool {
        let is_removed = self.action == UnitAction::Remove;
        self.has_work()
            && (is_removed && self.protected
                || (is_removed || self.is_empty) && self.pruning.deletes_something())
    }

    /// With the component's name and place.
    pub(crate) fn finding(&self, check: Check, diagnostic: Diagnostic) -> Finding {
        check.finds(self.blame(diagnostic)).in_component(&self.name)
    }

    pub(crate) fn blame(&self, diagnostic: Diagnostic) -> Diagnostic {
        blame(diagnostic, &self.name, self.component.as_ref())
    }
}

pub(crate) fn cannot_read(unread: &BTreeMap<ObjectId, String>) -> Option<Diagnostic> {
    let (id, why) = unread.first_key_value()?;
    let more = match unread.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let unknown = Diagnostic::error(format!("cannot read {id}{more}: {why}"));
    Some(unknown.help("what cannot be read may have drifted; mend the API or the webhook, or get the right to read it, and run the command again"))
}

pub(crate) fn blame(diagnostic: Diagnostic, name: &str, block: Option<&Component>) -> Diagnostic {
    let about = diagnostic.about(format!("component `{name}`"));
    about.at(block.map(|block| &block.span))
}

/// The component at whose block it is.
pub(crate) fn blamed<'a>(problem: &Diagnostic, all: &'a [Component]) -> Option<&'a Component> {
    let place = problem.labels.first().map(|it| &it.span);
    let mut blocks = all.iter().filter(|it| Some(&it.span) == place);
    // The copies of a block with `for_each` share their place.
    let named = (blocks.clone()).find(|it| problem.message.contains(&format!("`{}`", it.name)));
    named.or(blocks.next())
}

pub(crate) struct ComponentsPlan {
    /// In the order in which they run, removals last.
    pub components: Vec<ComponentPlan>,
    /// Those that are about no component that it has.
    pub(crate) findings: Vec<Finding>,
    /// What changes in the cluster's own record.
    pub claim_notes: Vec<String>,
    /// `None` gives the cluster up.
    pub(crate) claim: Option<Claim>,
}

impl ComponentsPlan {
    pub(crate) fn has_work(&self) -> bool {
        !self.claim_notes.is_empty() || self.components.iter().any(ComponentPlan::has_work)
    }

    /// Whether carrying it out writes anything, if only to a record.
    pub(crate) fn needs_lock(&self) -> bool {
        self.has_work() || self.components.iter().any(|plan| plan.refreshes_record)
    }

    pub(crate) fn component(&self, name: &str) -> Option<&ComponentPlan> {
        self.components.iter().find(|it| it.name == name)
    }

    /// For the digest.
    pub(crate) fn claim(&self) -> Value {
        serde_json::json!(self.claim)
    }

    /// The components that have left the config or render nothing, and whose removal needs a yes.
    pub(crate) fn removals(&self) -> impl Iterator<Item = &ComponentPlan> {
        self.components.iter().filter(|plan| plan.needs_a_yes())
    }

    /// Calls off each of those removals for which there is a reason.
    pub(crate) fn keep_removals(&mut self, reason: impl Fn(&ComponentPlan) -> Option<String>) {
        for plan in self.components.iter_mut().filter(|plan| plan.needs_a_yes()) {
            plan.kept_because = reason(plan);
        }
    }

    /// Whether it has anything that only a cluster with nodes would run.
    pub(crate) fn has_workloads(&self) -> bool {
        let mut records = self.components.iter().map(|plan| &plan.record);
        records.any(|it| it.release.is_some() || it.objects.keys().any(ObjectId::makes_pods))
    }
}
