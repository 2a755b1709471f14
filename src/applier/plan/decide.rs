//! What to do about one desired object, given the live one and what the server answers. No I/O.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::checksums;
use super::desired::{Desired, Manifest};
use super::draft::ChartOutput;
use super::model::{Action, Assumed, Change, ObjectPlan, Phase};
use crate::applier::observe::Live;
use crate::applier::store::fingerprint::{self, Salt};
use crate::applier::store::inventory::Inventory;
use crate::applier::store::ownership::{self, Holder};
use crate::applier::store::record::{Entry, Origin, ReleaseId};
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Reason};
use crate::object::diff::{self, FieldChange};
use crate::object::dropped::{self, Past};
use crate::object::readiness::Readiness;
use crate::object::{self, Stage, estimate, fields, handover, marks, policy, server_side};

const IS_IMMUTABLE: &str = "a field that cannot change has changed";

/// The component that the objects are for.
pub(crate) struct Owner<'a> {
    pub name: &'a str,
    pub protect: bool,
    pub release: Option<ReleaseId>,
    /// Its release gets no new revision.
    pub release_stands: bool,
    /// Hooks run before its release's objects are applied, and may delete some.
    pub has_pre_hooks: bool,
    pub output: &'a ChartOutput,
    pub inventory: &'a Inventory,
}

impl ObjectPlan {
    fn new(desired: Desired, recorded: Option<&Entry>) -> Self {
        Self {
            turn: (Phase::BeforeRelease, Stage::of(&desired.id)),
            entry: Entry {
                api_version: desired.api_version.clone(),
                origin: desired.origin,
                ..recorded.cloned().unwrap_or_default()
            },
            desired,
            is_as_applied: false,
            change: None,
            apply: false,
            assumed: Assumed::Absent,
            displaces: false,
            handover: Default::default(),
            readiness: Readiness::Ready,
            rejection: None,
            awaits_acceptance: false,
            is_irreplaceable: false,
            left_because: None,
            claim_changes: Vec::new(),
            live_fingerprint: None,
            consumers: Vec::new(),
        }
    }

    /// Unchecked, until the server has been asked.
    fn propose(&mut self, action: Action, live: Option<&Value>) -> &mut Change {
        let mut change = Change::new(action, &self.desired.id, live);
        (change.after, change.checked) = (self.desired.body.clone(), false);
        change.hook = self.desired.hook.as_ref().map(|hook| hook.event);
        self.assumed = change
            .before
            .clone()
            .map_or(Assumed::Absent, Assumed::Present);
        self.apply = true;
        self.change.insert(change)
    }

    /// Calls its change off, and notes the live object as what its manifest asks for.
    pub(super) fn leave_as_it_is(&mut self, salt: &Salt) {
        if let Some(live) = self.change.take().and_then(|change| change.before) {
            let wanted = self.desired.fingerprint(salt);
            self.entry.note(&self.desired.id, &live.parse(), wanted);
        }
        (self.apply, self.displaces, self.is_irreplaceable) = Default::default();
        (self.rejection, self.desired.body) = (None, None);
    }

    fn create(&mut self, live: &Live) {
        let note = match live {
            Live::Present(_) => Some("created once the old one, which is being deleted, is gone"),
            Live::Unknown => Some("its API is down, so it may exist"),
            Live::Absent if self.entry.uid.is_empty() || self.desired.id.is_job() => None,
            Live::Absent => Some("it was deleted outside stackctl"),
        };
        self.displaces = live.present().is_some();
        let change = self.propose(Action::Create, live.present());
        change.notes.extend(note.map(str::to_owned));
    }
}

impl Owner<'_> {
    /// All that can be told without a dry run. An `Update` is only a suspicion yet.
    pub(crate) fn first_look(
        &self,
        mut desired: Desired,
        live: &Live,
        readiness: Readiness,
    ) -> Result<ObjectPlan> {
        let record = self.inventory.records.get(self.name);
        let recorded = record
            .and_then(|it| it.objects.get(&desired.id))
            .filter(|it| !it.leftover);
        if let Some(live) = live.lasting() {
            checksums::carry_over(&mut desired, live, recorded, &self.inventory.salt);
        }
        let hash = desired.fingerprint(&self.inventory.salt);
        let is_revised = desired.origin == Origin::Release && !self.release_stands;
        let mut plan = ObjectPlan::new(desired, recorded);
        plan.is_as_applied = recorded.is_some_and(|it| hash.is_none_or(|hash| hash == it.wanted));
        let (id, manager) = (plan.desired.id.clone(), plan.desired.origin.manager());
        let Some(live) = live.lasting() else {
            let has_run = plan.entry.expires && !is_revised;
            let stays = plan.is_as_applied && (has_run || matches!(live, Live::Unknown));
            if !stays && plan.desired.body.is_some() {
                plan.create(live);
            }
            return Ok(plan);
        };
        let has_failed = matches!(readiness, Readiness::Failed(_));
        let reruns = id.is_job() && has_failed && !record.is_some_and(|it| it.complete);
        plan.readiness = readiness;
        if plan.desired.is_only_created {
            return Ok(plan);
        }
        if let Some(mark) = policy::exclusion(live)
            && plan.desired.origin == Origin::Config
            && policy::exclusion(&fields::owned(live, &ownership::MANAGERS)).is_none()
        {
            let reason = format!("{id} is not applied, as somebody has given it `{mark}`");
            plan.left_because = Some(reason);
            return Ok(plan);
        }
        // A new revision tells Helm that server-side apply owns its fields, so that must be true.
        let is_due = is_revised
            && (self.has_pre_hooks || !ownership::predecessors(live, manager, false).is_empty());
        let is_untouched = || plan.is_as_applied && plan.entry.is_as_seen(&id, live);
        if plan.desired.body.is_none() || !reruns && !is_due && is_untouched() {
            plan.live_fingerprint = Some(plan.entry.seen.clone());
            return Ok(plan);
        }
        let (origin, is_as_applied) = (plan.desired.origin, plan.is_as_applied);
        let change = plan.propose(Action::Update, Some(live));
        self.settle_ownership(origin, live, change)?;
        if reruns {
            (change.action, change.is_rerun) = (Action::Replace, is_as_applied);
            change.notes.push("it failed, and runs again".into());
        }
        let mut managers = ownership::predecessors(live, manager, change.adopted_from.is_some());
        plan.handover.predecessors.clone_from(&managers);
        if self.is_standing(origin) {
            // Nothing is written for Helm's sake, but what we set while it was a manifest must go.
            let is_ours = |it: &String| it != manager && ownership::MANAGERS.contains(&it.as_str());
            (plan.handover.predecessors).retain(|it| origin == Origin::Release && is_ours(it));
        }
        managers.push(manager.to_owned());
        plan.live_fingerprint = Some(fingerprint::of_live(&id, live, &managers));
        let body = plan
            .desired
            .as_sent(Some(live), &plan.handover.predecessors);
        plan.handover.stale = handover::stale_secret_keys(live, &body, &managers);
        let earlier = (self.inventory.record_of(&id, live)).and_then(|it| it.objects.get(&id));
        let past = Past {
            id: &id,
            managers: &ownership::MANAGERS,
            has_set: &|path| {
                earlier.is_some_and(|it| it.fields.contains(path, &self.inventory.salt))
            },
        };
        let ignored = plan.desired.ignored_as_stored();
        if plan.change.iter().any(|it| it.adopted_from.is_some()) {
            (plan.handover.stale).extend(handover::tracking_marks(live, &body));
        }
        (plan.handover.stale).extend(dropped::find(live, &body, &ignored, &past));
        Ok(plan)
    }

    /// Takes in the answer to the dry run of `body`, which is `None` if its kind is not served. Says
    /// whether the answer proves nothing, so that the manifest must be tried as a new object.
    pub(crate) fn after_dry_run(
        &self,
        plan: &mut ObjectPlan,
        live: &Value,
        body: &Value,
        answer: Option<Result<Value>>,
    ) -> bool {
        let Some(mut change) = plan.change.take() else {
            return false;
        };
        let (id, origin) = (&plan.desired.id, plan.desired.origin);
        let mut dropped = dropped_fields(plan, live, body, self.output.installed_body(id));
        let (mut replaces, mut is_inconclusive) = (None, false);
        let is_address_ours = (plan.desired.ignored.iter()).all(|it| *it != ["spec", "clusterIP"]);
        let gains_an_address = is_address_ours && server_side::gains_an_address(id, live, body);
        match answer.filter(|_| !gains_an_address) {
            Some(Ok(after)) => {
                let after = plan.handover.applied_to(after);
                if !dropped.is_empty() {
                    // These are the defaults within a list that we apply as a whole.
                    let ours = fields::owned(&after, &[origin.manager()]);
                    let kept = diff::leaves(&ours);
                    dropped.retain(|it| !kept.contains_key(&it.path));
                }
                replaces =
                    (id.is_job() && live["spec"] != after["spec"]).then_some(why_replaced(id));
                change.differences = diff::between(live, &after);
                (change.after, change.checked) = (Some(Manifest::of(&after)), true);
            }
            unanswered => {
                plan.rejection = unanswered.and_then(Result::err);
                let error = plan.rejection.as_ref().and_then(ApiError::of);
                is_inconclusive = match error.map(|error| (error.reason, error)) {
                    Some((Reason::Immutable, _)) => {
                        replaces = Some(why_replaced(id));
                        true
                    }
                    None if gains_an_address => {
                        replaces = Some("a headless Service cannot be given an address");
                        true
                    }
                    Some((Reason::RetiredVersion | Reason::RetiredType, _)) => true,
                    // A dry run keeps the fields that are not ours yet, and they may be at fault.
                    Some((Reason::Invalid, error)) => {
                        let complaints = error.fields.iter().zip(&error.causes);
                        let blockers: Vec<_> = complaints
                            .map(|(field, cause)| handover::blockers(live, body, field, cause))
                            .collect();
                        let keeps_others = !dropped.is_empty() || !plan.handover.stale.is_empty();
                        plan.handover.stale.extend(blockers.concat());
                        keeps_others || !blockers.is_empty() && !blockers.contains(&Vec::new())
                    }
                    _ => false,
                };
                change.differences = estimate::differences(live, body, origin.manager());
                add_missing(&mut change.differences, plan.handover.removals(live));
                if error.is_some_and(|it| it.reason == Reason::Forbidden) {
                    replaces = estimate::needs_replacement(id, live, &change.differences)
                        .then_some(why_replaced(id));
                }
            }
        }
        add_missing(&mut change.differences, dropped);
        if change.adopted_from.is_some() {
            let count = change.differences.len();
            change
                .differences
                .retain(|it| !marks::is_removed_tracking_mark(it));
            let note = "the old tool's tracking marks are taken off";
            change
                .notes
                .extend((change.differences.len() < count).then(|| note.into()));
        }
        if replaces.is_none()
            && server_side::removes_an_immutable_field(id, live, &change.differences)
        {
            (replaces, is_inconclusive) = (Some(IS_IMMUTABLE), true);
        }
        if let Some(reason) = replaces.filter(|_| change.action != Action::Replace) {
            change.action = Action::Replace;
            change.notes.push(reason.into());
        }
        plan.is_irreplaceable = replaces.is_some() && (id.holds_data() || policy::is_kept(live));
        plan.displaces = change.action == Action::Replace;
        // Taking up a release as it is writes nothing, so its CRDs go without our marks.
        let holder = self.inventory.tenant.holder_of(live);
        let is_unmarked = origin == Origin::ChartDefinition && holder == Holder::Nobody;
        if self.is_standing(origin) && is_unmarked && change.differences.iter().all(marks::is_mark)
        {
            (change.differences, change.adopted_from) = Default::default();
        }
        if plan.is_as_applied
            && !plan.displaces
            && !change.differences.is_empty()
            && !plan.entry.is_as_seen(id, live)
        {
            let editors = fields::editors(live, &change.differences, origin.manager());
            let by = editors
                .iter()
                .map(|(manager, time)| format!(", by {manager} at {time}"));
            change.notes.push(format!(
                "it was edited outside stackctl{}",
                String::from_iter(by)
            ));
        }
        let shows =
            plan.displaces || !change.differences.is_empty() || change.adopted_from.is_some();
        let is_quiet = self.is_standing(origin)
            || plan.is_as_applied && !(self.has_pre_hooks && origin == Origin::Release);
        plan.apply = shows || !is_quiet || !plan.handover.is_empty();
        if !plan.apply && !plan.is_as_applied {
            let salt = &self.inventory.salt;
            plan.entry.note(id, live, plan.desired.fingerprint(salt));
            plan.entry.fields = plan.desired.fields_with(&Default::default(), salt);
        }
        plan.change = shows.then_some(change);
        is_inconclusive && !plan.is_irreplaceable
    }

    /// `other` is a release of somebody else's that has a hook of this name.
    pub(crate) fn hook(
        &self,
        desired: Desired,
        live: &Live,
        other: Option<&ReleaseId>,
    ) -> ObjectPlan {
        let mut plan = ObjectPlan::new(desired, None);
        let Some(live) = live.lasting() else {
            plan.create(live);
            return plan;
        };
        plan.desired.is_kept |= policy::is_kept(live);
        let (id, holder) = (&plan.desired.id, self.inventory.tenant.holder_of(live));
        let is_earlier = self.output.earlier_hooks.iter().any(|it| it.id == *id);
        let is_ours = self
            .inventory
            .record_of(id, live)
            .is_some_and(|it| it.component == self.name)
            || matches!(&holder, Holder::Release(it) if Some(it) == self.release.as_ref())
            || id.is_namespace() && matches!(holder, Holder::Component(_));
        // Hooks carry no marks, so one that an uninstall left is known only as some release's hook.
        let is_left = holder == Holder::Nobody && object::is_hook(live);
        let is_own_hook = is_ours && is_earlier || is_left && (is_earlier || other.is_none());
        plan.displaces = plan.desired.is_made_anew() || !is_own_hook && !plan.desired.is_spared();
        let change = plan.propose(
            if plan.displaces {
                Action::Replace
            } else {
                Action::Update
            },
            Some(live),
        );
        change.is_rerun = is_own_hook;
        if !is_own_hook && !is_ours {
            change.adopted_from = Some(
                other
                    .cloned()
                    .map_or(holder, Holder::Release)
                    .describe(live),
            );
        }
        plan
    }

    fn is_standing(&self, origin: Origin) -> bool {
        self.release_stands && origin != Origin::Config
    }

    /// Notes on the change whose the live object is, and the paths at which it held secrets.
    fn settle_ownership(&self, origin: Origin, live: &Value, change: &mut Change) -> Result<()> {
        let id = &change.id;
        if let Some(other) = self
            .inventory
            .find_foreign(|it| it.objects.contains_key(id) && it.holds(id, live))
        {
            let (name, tenant) = (&other.component, other.tenant());
            let taken =
                Diagnostic::error(format!("{id} belongs to component `{name}` of {tenant}"));
            bail!(taken.help(
                "an object has one owner: rename it, or remove it from the other stack first"
            ));
        }
        let record = self.inventory.record_of(id, live);
        let entry = record.and_then(|record| record.objects.get(id));
        change.sensitive = entry.map(|it| it.sensitive.clone()).unwrap_or_default();
        let was_hook =
            object::is_hook(live) && self.output.earlier_hooks.iter().any(|it| it.id == *id);
        match (record, self.inventory.tenant.holder_of(live)) {
            (Some(record), _) if record.component != self.name && entry.is_some() => {
                let from = &record.component;
                if record.protect && !self.protect {
                    let guarded =
                        format!("{id} would move here from `{from}`, which has `protect = true`");
                    bail!(Diagnostic::error(guarded).help("set `protect = true` here too"));
                }
                change.notes.push(format!("it moves here from `{from}`"));
            }
            // What a removed component left behind, such as its CRDs, is still ours.
            (Some(_), _) | (None, Holder::Component(_)) => {}
            // Adopting the release covers its objects.
            (None, Holder::Release(it))
                if origin == Origin::Release && Some(&it) == self.release.as_ref() => {}
            (None, Holder::Nobody) if was_hook => {}
            (None, holder) => change.adopted_from = Some(holder.describe(live)),
        }
        Ok(())
    }
}

fn why_replaced(id: &object::ObjectId) -> &'static str {
    match id.is_job() {
        true => "a changed Job runs again",
        false => IS_IMMUTABLE,
    }
}

/// The fields that a predecessor set and that we do not. A dry run leaves them, as they are not ours yet.
fn dropped_fields(
    plan: &ObjectPlan,
    live: &Value,
    body: &Value,
    installed: Option<&Value>,
) -> Vec<FieldChange> {
    let predecessors = &plan.handover.predecessors;
    if predecessors.is_empty() {
        return Vec::new();
    }
    // A client-side apply also owns the defaults that the server filled in, and those come back.
    let last_applied = live["metadata"]["annotations"][diff::LAST_APPLIED].as_str();
    let written = last_applied.and_then(|text| serde_json::from_str(text).ok());
    let mut theirs = (written
        .filter(Value::is_object)
        .or_else(|| installed.cloned()))
    .unwrap_or_else(|| fields::owned(live, predecessors));
    server_side::tidy(&plan.desired.id, &mut theirs);
    let (present, mut dropped) = (diff::leaves(live), diff::between(&theirs, body));
    dropped.retain(|it| {
        let is_container = it.before == Some(json!({}));
        it.after.is_none() && !is_container && !marks::is_mark(it) && present.contains_key(&it.path)
    });
    dropped.retain(|it| !server_side::is_put_back(&plan.desired.id, &it.path));
    dropped
}

fn add_missing(fields: &mut Vec<FieldChange>, more: impl IntoIterator<Item = FieldChange>) {
    for field in more {
        if fields.iter().all(|known| known.path != field.path) {
            fields.push(field);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::desired::HookRun;
    use super::*;
    use crate::applier::store::claim::Tenant;
    use crate::applier::store::record::Record;
    use crate::helm::DeletePolicy;
    use crate::object::ObjectId;

    fn inventory() -> Inventory {
        let (stack, cluster) = ("acme".into(), "test".into());
        Inventory::empty(Tenant { stack, cluster }).unwrap()
    }

    fn owner<'a>(inventory: &'a Inventory, output: &'a ChartOutput) -> Owner<'a> {
        let (name, protect, release) = ("app", false, None);
        let (release_stands, has_pre_hooks) = (false, false);
        Owner {
            name,
            protect,
            release,
            release_stands,
            has_pre_hooks,
            output,
            inventory,
        }
    }

    fn desired(kind: &str) -> Desired {
        Desired {
            id: ObjectId::new("", kind, "default", "one"),
            api_version: "v1".into(),
            origin: Origin::Config,
            body: Some(Manifest::of(&json!({"spec": {"type": "Recreate"}}))),
            ignored: Vec::new(),
            hook: None,
            sensitive: Vec::new(),
            is_kept: false,
            is_only_created: false,
            wave: 0,
        }
    }

    #[test]
    fn an_object_needs_no_dry_run_while_both_its_fingerprints_match() {
        let (mut inventory, output) = (inventory(), ChartOutput::default());
        let managed =
            json!([{"manager": "stackctl", "operation": "Apply", "fieldsV1": {"f:spec": {}}}]);
        let mut live = json!({"metadata": {"uid": "1", "managedFields": managed}, "spec": 1});
        let look = |inventory: &Inventory, live: Live| {
            let plan =
                owner(inventory, &output).first_look(desired("Service"), &live, Readiness::Ready);
            (plan.unwrap().change).map(|it| (it.action, it.adopted_from.is_some()))
        };
        assert_eq!(
            look(&inventory, Live::Present(live.clone())),
            Some((Action::Update, true))
        );

        let (it, mut record) = (
            desired("Service"),
            Record {
                component: "app".into(),
                ..Record::default()
            },
        );
        let entry = record.objects.entry(it.id.clone()).or_default();
        entry.note(&it.id, &live, it.fingerprint(&inventory.salt));
        inventory.records.insert("app".into(), record);
        assert_eq!(look(&inventory, Live::Present(live.clone())), None);
        assert_eq!(look(&inventory, Live::Unknown), None);
        assert_eq!(
            look(&inventory, Live::Absent),
            Some((Action::Create, false))
        );
        live["spec"] = 2.into();
        assert_eq!(
            look(&inventory, Live::Present(live)),
            Some((Action::Update, false))
        );
    }

    #[test]
    fn a_rejection_is_a_replacement_a_default_in_the_way_or_a_mistake() {
        let (inventory, output) = (inventory(), ChartOutput::default());
        let (owner, live) = (
            owner(&inventory, &output),
            json!({"spec": {"rollingUpdate": 1}}),
        );
        let decide = |field: &str, message: &str| {
            let status = json!({"details": {"causes": [{"field": field, "message": message}]}});
            let error = ApiError::new(422, status.to_string().as_bytes());
            let present = Live::Present(live.clone());
            let mut plan = owner
                .first_look(desired("Service"), &present, Readiness::Ready)
                .unwrap();
            let body = plan.desired.parsed();
            let is_inconclusive =
                owner.after_dry_run(&mut plan, &live, &body, Some(Err(error.into())));
            (
                plan.change.unwrap().action,
                is_inconclusive,
                plan.handover.stale.len(),
            )
        };
        assert_eq!(
            decide("spec.type", "field is immutable"),
            (Action::Replace, true, 0)
        );
        assert_eq!(
            decide("spec.rollingUpdate", "Forbidden"),
            (Action::Update, true, 1)
        );
        assert_eq!(
            decide("spec.type", "Unsupported value"),
            (Action::Update, false, 0)
        );
    }

    #[test]
    fn a_hook_replaces_without_consent_only_what_is_a_hook_of_ours() {
        let (inventory, output) = (inventory(), ChartOutput::default());
        let decide = |kind, annotations: Value, other| {
            let (event, delete_policies) = ("pre-install", vec![DeletePolicy::BeforeHookCreation]);
            let hook = Some(Box::new(HookRun {
                event,
                phase: Phase::PreHooks,
                index: Some(0),
                delete_policies,
            }));
            let live = Live::Present(json!({"metadata": {"annotations": annotations}}));
            let plan = owner(&inventory, &output).hook(
                Desired {
                    hook,
                    ..desired(kind)
                },
                &live,
                other,
            );
            plan.change
                .map(|it| (it.destroys(), it.adopted_from.is_some(), plan.displaces))
        };
        let (left, theirs) = (json!({"helm.sh/hook": "pre-install"}), ReleaseId::default());
        assert_eq!(
            decide("Secret", left.clone(), None),
            Some((false, false, true))
        );
        assert_eq!(
            decide("Secret", left.clone(), Some(&theirs)),
            Some((true, true, true))
        );
        assert_eq!(decide("Secret", json!({}), None), Some((true, true, true)));
        assert_eq!(
            decide("PersistentVolumeClaim", left, None),
            Some((false, false, false))
        );
    }
}
