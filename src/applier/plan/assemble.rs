//! Puts a component's plan together: its order, its next record, and what there is to say about it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::draft::{self, Draft};
use super::kinds::Kinds;
use super::model::{
    ChartPlan, ChartWork, ComponentPlan, ObjectPlan, Phase, UnitAction, cannot_read,
};
use super::{own_hooks, revisions};
use crate::applier::external::Found;
use crate::applier::store::claim::Tenant;
use crate::applier::store::fingerprint;
use crate::applier::store::handling::Handling;
use crate::applier::store::record::{Entry, Origin, Record, RecordedRelease};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::helm::Operation;
use crate::object::Stage;
use crate::object::readiness::Readiness;
use crate::plan::Check;
use crate::stack::Chart;
use crate::version;

pub(super) const ONLY_THE_RECORD: &str =
    "no object changes; only stackctl's record of the component does";

/// The stored record, with all that the draft no longer wants marked as left over.
pub(super) fn previous_record(draft: &Draft<'_>, tenant: &Tenant) -> Record {
    let mut record = draft.previous.cloned().unwrap_or_default();
    (record.stack, record.cluster) = (tenant.stack.clone(), tenant.cluster.clone());
    record.component = draft.name().to_owned();
    record.rolled_back_to = None;
    // What Helm put into the release is pruned like our own.
    for object in &draft.output.installed {
        record.objects.entry(object.id.clone()).or_insert(Entry {
            api_version: object.api_version().to_owned(),
            origin: Origin::Release,
            ..Entry::default()
        });
    }
    if !draft.component.is_deferred() {
        let next = draft.chart.as_ref().map(|chart| match chart.stands() {
            true => chart.recorded.clone(),
            false => {
                RecordedRelease::pending(&chart.recorded.id.namespace, &chart.recorded.id.name)
            }
        });
        let former = std::mem::replace(&mut record.release, next);
        record.former_releases.extend(former.map(|it| it.id));
        let current = record.release.as_ref().map(|release| &release.id);
        record.former_releases.retain(|it| Some(it) != current);
    }
    if let Some(latest) = draft.chart.as_ref().and_then(|it| it.revisions.last()) {
        record.adopted_revision = (!latest.descends_from_ours()).then(|| latest.uid.clone());
    }
    let lasting = draft.desired.iter().filter(|it| it.hook.is_none());
    let desired: BTreeSet<_> = lasting.map(|it| &it.id).collect();
    (record.objects).retain(|id, _| !draft.left_alone.contains_key(id));
    (record.objects.iter_mut()).for_each(|(id, entry)| entry.leftover = !desired.contains(id));
    record
}

pub(super) fn name(plan: &mut ComponentPlan, draft: &Draft<'_>) {
    draft.name().clone_into(&mut plan.name);
    plan.depends_on.clone_from(&draft.depends_on);
    plan.component = Some(draft.component.clone());
}

/// Completes a plan that has its record, its objects and its pruning.
pub(super) fn complete(
    mut plan: ComponentPlan,
    mut draft: Draft<'_>,
    external: Option<Found>,
    kinds: &Kinds,
    problems: &mut Diagnostics,
) -> ComponentPlan {
    let (component, previous) = (draft.component, draft.previous);
    own_hooks::skip_for_adoption(&mut plan, &mut draft);
    put_in_order(&mut plan.objects, kinds);
    let record = &mut plan.record;
    let lasting = plan.objects.iter().filter(|it| it.desired.hook.is_none());
    (record.objects).extend(lasting.map(|it| (it.desired.id.clone(), it.entry.clone())));
    record.source.clone_from(&component.source);
    record.version = match (&draft.chart, &external) {
        (Some(chart), _) => chart.version.clone(),
        (_, Some(found)) => found.version.clone(),
        _ => (component.version.clone()).filter(|_| component.external.is_none()),
    };
    record.protect = component.protect;
    record.hooks.clone_from(&draft.hooks);
    record.handling = Handling::of(component);
    record.settings.clone_from(&component.recorded);
    record.skips_hooks = draft::skips_hooks(component);
    record.timeout_seconds = component.timeout.as_secs();
    record.depends_on.clone_from(&draft.depends_on);
    let ranges = (component.requires.iter())
        .filter_map(|it| Some((it.component.clone(), it.version.clone()?)));
    record.requires = ranges.collect();
    problems.extend(downgrade(&draft, record));
    problems.extend(skipped_minor(&draft, record));
    plan.findings.extend(plan.objects.iter().filter_map(|it| {
        let warning = draft.blame(Diagnostic::warning(it.left_because.as_ref()?));
        Some(
            Check::NotApplied
                .finds(warning)
                .in_component(&component.name)
                .of_object(&it.desired.id),
        )
    }));
    plan.findings
        .extend(draft.chart.iter().flat_map(|it| it.findings.clone()));
    problems.extend(check_size(record).err().map(|error| draft.error(error)));

    let is_due = plan.objects.iter().any(|object| object.apply)
        || !plan.consumers.is_empty()
        || component.has_stand_ins
        || !plan.unread.is_empty()
        || draft
            .chart
            .as_ref()
            .is_some_and(|it| !it.stands() || it.adopts)
        || external.is_some_and(|found| found.readiness != Readiness::Ready);
    let next = plan.pruning.applied_to(record.clone());
    plan.action = match previous {
        _ if component.is_deferred() => UnitAction::Deferred,
        None => UnitAction::Install,
        Some(stored)
            if is_due
                || !stored.complete
                || plan.pruning.deletes_something()
                || !next.means_the_same_as(stored) =>
        {
            UnitAction::Update
        }
        Some(_) => UnitAction::Unchanged,
    };
    plan.notes.splice(0..0, remarks(&draft, &plan.record));
    (plan.notes).extend(cannot_read(&plan.unread).map(|it| it.message));
    plan.is_empty = draft.left_alone.values().all(Option::is_none)
        && (plan.objects.iter())
            .all(|it| matches!(it.desired.origin, Origin::ChartDefinition | Origin::Hook));
    if plan.is_empty && plan.pruning.deletes_something() {
        plan.notes
            .push("it renders no object, so with --confirm this needs --prune".into());
    }
    if plan.action == UnitAction::Update && plan.notes.is_empty() && plan.changes().next().is_none()
    {
        plan.notes.push(ONLY_THE_RECORD.into());
    }
    if plan.action == UnitAction::Unchanged {
        plan.refreshes_record = previous != Some(&next);
        plan.findings.extend(plan.objects.iter().find_map(|object| {
            let (name, id, reason) = (
                &component.name,
                &object.desired.id,
                object.readiness.reason()?,
            );
            let warning = Diagnostic::warning(format!(
                "component `{name}` is unchanged, but {id} is not ready: {reason}"
            ));
            Some(
                Check::NotReady
                    .finds(warning)
                    .in_component(name)
                    .of_object(id),
            )
        }));
    }
    if previous.is_some_and(|it| it.protect) && !component.protect {
        let lifted = draft.blame(Diagnostic::warning(
            "it loses `protect`, so a later apply can destroy what it has",
        ));
        plan.findings.push(
            Check::ProtectionLifted
                .finds(lifted)
                .in_component(&component.name),
        );
    }
    let is_run = |index| {
        plan.objects
            .iter()
            .flat_map(|it| &it.desired.hook)
            .any(|it| it.index == Some(index))
    };
    if !plan.record.skips_hooks && !draft.output.hooks.iter().any(|hook| is_run(hook.index)) {
        let events = draft.output.hooks.iter().flat_map(|hook| &hook.events);
        plan.skipped_hooks = events.filter(|event| *event != "test").cloned().collect();
    }
    plan.skipped_hooks.extend(draft.skipped_hooks);
    ComponentPlan {
        version: plan.record.version.clone(),
        previous_version: previous.and_then(|stored| stored.version.clone()),
        protected: component.protect || previous.is_some_and(|stored| stored.protect),
        chart: draft.chart,
        ..plan
    }
}

fn put_in_order(objects: &mut [ObjectPlan], kinds: &Kinds) {
    let ids = objects.iter().map(|object| &object.desired.id);
    let definitions: Vec<_> = ids.filter(|id| id.is_definition()).cloned().collect();
    // With no release in between, waves alone order the component's own objects.
    let has_waves = objects
        .iter()
        .any(|it| it.desired.wave != 0 || it.desired.hook_phase() == Some(Phase::AfterRelease))
        && objects
            .iter()
            .all(|it| it.desired.origin != Origin::Release);
    for object in objects.iter_mut() {
        let id = &object.desired.id;
        let is_others_kind = kinds.has(id) && !definitions.iter().any(|it| it.defines_group_of(id));
        // This one's workloads may need what such a resource makes, such as a certificate.
        let stage = match Stage::of(id) {
            Stage::CustomResources if is_others_kind => Stage::Main,
            stage => stage,
        };
        object.turn = match object.desired.hook_phase() {
            Some(phase) => (phase, Stage::Main),
            None if object.desired.origin == Origin::Release => (Phase::Release, stage),
            None if stage < Stage::Interceptors && !has_waves => (Phase::BeforeRelease, stage),
            None => (Phase::AfterRelease, stage),
        };
    }
    objects.sort_by_key(|it| {
        let among_hooks = it
            .desired
            .is_own_hook()
            .then(|| (Stage::of(&it.desired.id), it.desired.id.name.clone()));
        (it.turn.0, it.desired.wave, it.turn.1, among_hooks)
    });
}

/// Compressing a record takes time, so only one that could be too large is tried.
fn check_size(record: &Record) -> Result<()> {
    const LARGEST_ENTRY: usize = 500;
    const ALWAYS_FITS: usize = 1_000_000;
    let sizes = (record.objects.values()).map(|it| LARGEST_ENTRY + it.fields.size());
    if sizes.sum::<usize>() <= ALWAYS_FITS {
        return Ok(());
    }
    let mut filled = record.clone();
    for (index, entry) in filled.objects.values_mut().enumerate() {
        let noise = |part: u8| fingerprint::plain(&serde_json::json!([index, part]));
        (entry.wanted, entry.seen, entry.uid) = (noise(0), noise(1), noise(2));
    }
    filled.to_config_map().map(drop)
}

/// An older stackctl, with older pins, must not roll a cluster back.
fn downgrade(draft: &Draft<'_>, next: &Record) -> Option<Diagnostic> {
    let stored = draft.previous.filter(|it| it.source == next.source)?;
    let component = draft.component;
    let is_own_copy =
        (component.release.as_ref()).is_some_and(|it| matches!(it.chart, Chart::Local(_)));
    let is_pinned_by_folder = !component.version_is_explicit
        && component.version.is_some()
        && !is_own_copy
        && component.external.is_none();
    let (installed, pinned) = (stored.version.as_deref()?, next.version.as_deref()?);
    let is_older = version::parse(pinned).ok()? < version::parse(installed).ok()?;
    (is_older && is_pinned_by_folder).then(|| {
        draft
            .error(format!("version {installed} is installed, and the catalog has the older {pinned}"))
            .help(format!("upgrade stackctl, or set `version = \"{installed}\"` to stay, or `version = \"{pinned}\"` to downgrade"))
    })
}

fn skipped_minor(draft: &Draft<'_>, next: &Record) -> Option<Diagnostic> {
    let stored = (draft.previous)
        .filter(|it| it.source == next.source && draft.component.upgrades_by_minor)?;
    let (installed, wanted) = (stored.version.as_deref()?, next.version.as_deref()?);
    let (from, to) = (
        version::parse(installed).ok()?,
        version::parse(wanted).ok()?,
    );
    (from.major == to.major && to.minor > from.minor + 1).then(|| {
        let step = format!("{}.{}", from.major, from.minor + 1);
        draft
            .error(format!(
                "it is upgraded one minor version at a time, so {installed} cannot become {wanted}"
            ))
            .help(format!(
                "apply it with a `version` of {step} first, such as \"~{step}.0\""
            ))
    })
}

fn remarks(draft: &Draft<'_>, next: &Record) -> Vec<String> {
    let mut remarks = Vec::from_iter(draft.chart.as_ref().and_then(remark_on_release));
    remarks.extend(draft.left_alone.values().flatten().cloned());
    if draft.component.is_deferred() {
        remarks.push(
            "it uses an output that has no value yet, and its objects are known only then".into(),
        );
    }
    if draft
        .chart
        .as_ref()
        .is_some_and(|it| it.revisions.is_empty())
        && !next.former_releases.is_empty()
    {
        remarks.push("this is a reinstall: set `release_name` and `namespace` as they were to keep the release".into());
    }
    if draft.previous.is_some_and(|it| it.protect != next.protect) {
        remarks.push(format!("`protect` becomes {}", next.protect));
    }
    if draft.previous.is_some_and(|stored| !stored.complete) {
        remarks.push("its last apply did not finish".into());
    }
    remarks
}

fn remark_on_release(chart: &ChartPlan) -> Option<String> {
    let fate = match (&chart.work, revisions::latest(&chart.revisions)) {
        (ChartWork::Stands, _) if chart.adopts => {
            "is adopted as it is, with no new revision".into()
        }
        (ChartWork::Stands | ChartWork::Unrendered(_), _) => return None,
        (ChartWork::Revise(Operation::Rollback(to), _), _) => {
            format!("is rolled back to revision {to}")
        }
        _ if chart.adopts => match &chart.stored_in {
            Some(other) => format!("is adopted; its earlier revisions stay in namespace {other}"),
            None => "is adopted".into(),
        },
        (_, None) => "is installed".into(),
        (_, Some(it)) if it.is_deployed() => format!("is upgraded from revision {}", it.number()),
        (ChartWork::Revise(Operation::Install, _), Some(it)) => {
            format!("is {}, and is installed again", it.status())
        }
        (_, Some(it)) => format!("is {}, and is upgraded", it.status()),
    };
    Some(format!("the {} {fate}", chart.recorded.id))
}
