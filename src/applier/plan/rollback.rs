//! A rollback is planned like any apply, of the component as its history has it.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::draft::ChartOutput;
use super::model::{ChartPlan, ChartWork, ComponentPlan, ComponentsPlan, ObjectPlan, UnitAction};
use super::request::{Request, Target};
use super::{charts, check, in_force, revisions};
use crate::applier::store::fingerprint::Salt;
use crate::applier::store::history::{self, State};
use crate::applier::store::inventory::Inventory;
use crate::applier::store::keys::Keys;
use crate::applier::store::record::{ApplyOutcome, Origin, Record};
use crate::applier::store::{fingerprint, retention};
use crate::diagnostic::Diagnostic;
use crate::helm::Operation;
use crate::kubernetes::{ApiError, Reason};
use crate::object::{Object, ObjectId, mask};
use crate::secrets::Secrets;
use crate::stack::Component;

/// The component with its objects of that time. What says how to apply them, such as `protect` and
/// `timeout`, is as the config has it now.
pub(super) async fn from_history(
    request: &Request<'_>,
    name: &str,
    to: Option<u64>,
) -> Result<(Component, Rc<Target>)> {
    let installed = request
        .cluster_client
        .and_then(|it| Some((it, it.inventory.records.get(name)?)));
    let (Some((cluster, record)), Some(now)) = (installed, request.declared(name)) else {
        bail!("component `{name}` is not installed, so there is nothing to go back to");
    };
    if record.module.is_some() {
        let refusal = Diagnostic::error(format!(
            "component `{name}` is a Terraform module, which cannot be rolled back"
        ));
        bail!(refusal.help("revert the change in git, and apply that"));
    }
    let entries = history::read(&cluster.client, record).await?;
    let refuse = |message: String| {
        Diagnostic::error(message).help(format!("`stackctl history {name}` lists its applies"))
    };
    let default = || unpruned(record, &cluster.inventory).or(retention::default_target(&entries));
    let Some(number) = to.or_else(default) else {
        bail!(refuse(format!(
            "component `{name}` has no earlier state to go back to"
        )));
    };
    let cannot = |why: &str| {
        refuse(format!(
            "component `{name}` cannot go back to apply {number}: {why}"
        ))
    };
    let Some(entry) = entries.iter().find(|it| it.apply.number == number) else {
        bail!(match (1..=record.applies).contains(&number) {
            true => cannot("it is not among the last ten"),
            false => cannot(&format!(
                "there is no such apply; its latest is {}",
                record.applies
            )),
        });
    };
    let state = match (&entry.state, entry.apply.outcome) {
        (Some(state), _) => state.clone(),
        (None, ApplyOutcome::Succeeded) => {
            bail!(cannot(entry.lacks.as_deref().unwrap_or_default()))
        }
        (None, _) => bail!(cannot("that apply did not succeed")),
    };
    let mut release = None;
    if let Some(then) = &state.release {
        let revisions = then.id.revisions(&cluster.client).await?;
        if revisions
            .iter()
            .all(|it| Some(&it.uid) != state.revision_uid.as_ref())
        {
            bail!(cannot(&format!(
                "the {} no longer has revision {}",
                then.id, then.revision
            )));
        }
        // The block may have been loaded without its chart, or without its secrets.
        let is_recorded = record
            .release
            .as_ref()
            .is_some_and(|it| it.id.name == then.id.name);
        let recorded = is_recorded.then(|| record.as_release(&then.id));
        release = now
            .release
            .clone()
            .or(recorded)
            .filter(|it| it.name == then.id.name);
        if release.is_none() {
            bail!(cannot(&format!(
                "its block no longer names the {}",
                then.id
            )));
        }
    }
    let keys = Keys::new(&cluster.client, &cluster.inventory.tenant);
    let objects = entry.objects(&state, &keys).await;
    let objects =
        objects.with_context(|| format!("cannot read apply {number} of component `{name}`"))?;
    let mut objects: Vec<_> = objects
        .into_iter()
        .map(Object::new)
        .collect::<Result<_>>()?;
    note_secrets(&mut objects, &state, request.secrets);
    let mut ignore_fields = record.handling.ignore_fields.clone();
    ignore_fields.retain(|it| !now.ignore_fields.contains(it));
    ignore_fields.extend_from_slice(&now.ignore_fields);
    let component = Component {
        source: state.source.clone(),
        namespace: state.namespace.clone(),
        version: entry.apply.version.clone(),
        version_is_explicit: true,
        recorded: state.settings.clone(),
        depends_on: record.depends_on.clone(),
        objects,
        release,
        ignore_fields,
        awaits_outputs: false,
        has_stand_ins: false,
        rollback_on_failure: false,
        ..now.clone()
    };
    Ok((component, Rc::new(Target { number, state })))
}

/// The target of a rollback that was cut short as it pruned. The history has it as done by then.
fn unpruned(record: &Record, inventory: &Inventory) -> Option<u64> {
    let mut leftovers = record.objects.iter().filter(|(_, it)| it.leftover);
    let is_unpruned = !record.former_releases.is_empty()
        || leftovers.any(|(id, _)| !is_others(id, &record.component, inventory));
    record.rolled_back_to.filter(|_| is_unpruned)
}

/// What a failed apply took over from another component is still in that one's record.
fn is_others(id: &ObjectId, component: &str, inventory: &Inventory) -> bool {
    let mut records = inventory.records.values();
    records.any(|it| it.component != component && it.objects.contains_key(id))
}

/// Takes the place of a render: the next revision is a copy of the one that the apply left.
pub(super) async fn restore(
    request: &Request<'_>,
    target: &Target,
    plan: &mut ChartPlan,
) -> Result<ChartOutput> {
    let stored = request.cluster_client.zip(target.state.release.as_ref());
    let (cluster, then) = stored.context("that apply had no Helm release")?;
    let (id, client) = (&then.id, &cluster.client);
    revisions::check_free(id, &plan.revisions, !plan.adopts)?;
    let mut next = id.open(client, then.revision).await?.stored;
    plan.new_passwords = charts::keep_passwords(request, &id.namespace, &mut next).await?;
    let (mut output, previous) = in_force::read(client, plan).await?;
    output.keeps_definitions = true;
    let mut objects = next.objects()?;
    note_secrets(&mut objects, &target.state, request.secrets);
    output.objects = Some(
        objects
            .into_iter()
            .map(|it| (it, Origin::Release))
            .collect(),
    );
    (plan.recorded, plan.version) = (then.clone(), next.chart_version());
    let latest = plan.revisions.last().cloned().unwrap_or_default();
    plan.recorded.revision = latest.number();
    if latest.is_deployed() && previous.as_ref().is_some_and(|it| it.is_copy_of(&next)) {
        return Ok(output);
    }
    plan.recorded.revision += 1;
    next.number(plan.recorded.revision, previous.as_ref());
    output.hooks = next.hooks()?;
    // Unless the revision notes it, nothing says where a hook had its secrets.
    let had_secrets = then.secrets.is_some() || !target.state.sensitive.is_empty();
    if !next.is_traced() && (had_secrets || !request.secrets.is_empty()) {
        for hook in &mut output.hooks {
            hook.object.sensitive = mask::content_differing(&hook.object.body, &json!(null));
        }
    }
    plan.work = ChartWork::Revise(Operation::Rollback(then.revision), next);
    Ok(output)
}

/// The config may no longer have the secrets of that time, so they are known by where they were.
fn note_secrets(objects: &mut [Object], state: &State, secrets: &Secrets) {
    if state.sensitive.is_empty() {
        return;
    }
    let mut masked = objects.to_vec();
    for object in &mut masked {
        let own = object.id.clone();
        // Its namespace may be left to the default, or be needless.
        let is_same = |id: &ObjectId| id.kind == own.kind && id.name == own.name;
        for (_, paths) in state.sensitive.iter().filter(|(id, _)| is_same(id)) {
            mask::hide(object.body_mut(), paths);
        }
    }
    mask::trace(objects, Some(&masked), secrets);
}

/// A claim cannot shrink, and that must not keep the rest of its component from going back.
pub(super) fn leave_what_cannot_go_back(object: &mut ObjectPlan, salt: &Salt) {
    let (id, rejection) = (&object.desired.id, object.rejection.as_ref());
    let is_refused = (rejection.and_then(ApiError::reason_of))
        .is_some_and(|reason| reason != Reason::Unanswered);
    let exists = object.live_fingerprint.is_some();
    if !(object.is_irreplaceable || id.holds_data() && exists && is_refused) {
        return;
    }
    let why = rejection.map_or("it cannot be changed in place".into(), |error| {
        check::without_secret_data(error, &object.desired)
    });
    object.left_because = Some(format!("{id} stays as it is, and cannot go back: {why}"));
    object.leave_as_it_is(salt);
    // It is not what its manifest asks for, so every later plan must compare it.
    (object.entry.wanted, object.entry.seen) = Default::default();
}

pub(super) fn mark(plan: &mut ComponentsPlan, target: &Target, inventory: &Inventory) {
    let Target { number, state } = target;
    for plan in &mut plan.components {
        plan.fingerprint =
            fingerprint::plain(&json!([plan.fingerprint, number, state.fingerprint]));
        plan.record.rolled_back_to = Some(*number);
        plan.refreshes_record = false;
        plan.notes
            .insert(0, format!("it goes back to apply {number}"));
        let taken = plan
            .pruning
            .deletions
            .extract_if(.., |it| is_others(&it.id, &plan.name, inventory));
        plan.pruning.postponed.extend(taken.map(|it| it.id));
    }
}

/// Tells what an ordinary update has to do with rollbacks.
pub(super) fn remark(plan: &mut ComponentPlan, inventory: &Inventory) {
    if plan.action != UnitAction::Update {
        return;
    }
    if let Some(number) = inventory
        .records
        .get(&plan.name)
        .and_then(|it| it.rolled_back_to)
    {
        plan.notes
            .insert(0, format!("it was last rolled back, to apply {number}; this undoes that only for the changes listed here"));
    }
    if plan
        .component
        .as_ref()
        .is_some_and(|it| it.rollback_on_failure)
    {
        plan.notes
            .push("if this fails, it goes back to its last good apply".into());
    }
}
