//! Turns what the engines have planned into the plan as data.

use serde_json::{Value, json};

use super::context::Context;
use super::intent::Intent;
use super::modules::ModuleWork;
use super::values;
use super::work::ClusterWork;
use crate::applier::{self, ComponentPlan};
use crate::diagnostic::Diagnostics;
use crate::infrastructure;
use crate::kubernetes;
use crate::object::diff::LAST_APPLIED;
use crate::object::mask;
use crate::plan::{
    Action, ClusterPlan, Document, ObjectChange, ResourceChange, UNKNOWN, UnitAction, UnitPlan,
    digest,
};
use crate::secrets::Secrets;
use crate::stack::{Cluster, Component, Provides};
use crate::terraform;

pub(super) fn cluster(
    context: &Context<'_>,
    work: &ClusterWork<'_>,
    intent: &Intent,
) -> ClusterPlan {
    let (cluster, secrets) = (work.cluster, context.secrets);
    let of_components = work.components.as_ref();
    let planned = of_components.into_iter().flat_map(|it| &it.components);
    let mut components = Vec::from_iter(planned.map(|it| component(it, work, secrets)));
    for module in work.modules.values() {
        match components.iter_mut().find(|it| it.name() == module.name()) {
            Some(unit) => add_module(unit, module, cluster, secrets),
            None if module.has_work() => {
                components.push(lone_module(module, cluster, intent, secrets))
            }
            None => {}
        }
    }
    let precedes = |unit: &UnitPlan| {
        cluster
            .component(unit.name())
            .is_some_and(|it| it.precedes_cluster)
    };
    components.sort_by_cached_key(|it| precedes(it) == intent.destroys());
    let mut findings = work.findings(intent);
    findings.retain(|it| !intent.consent.allows(it));
    for text in findings.iter_mut().flat_map(|it| it.diagnostic.texts_mut()) {
        *text = secrets.mask(text).into_owned();
    }
    // The config stands for what the plan could not compare.
    let is_unseen =
        work.postponed_because.is_some() || work.client().is_some_and(|it| !it.sees_secrets());
    let unseen = is_unseen
        .then(|| Vec::from_iter(cluster.components.iter().map(Component::whole_fingerprint)));
    let claim = of_components.map(|it| it.claim());
    ClusterPlan {
        stack: cluster.stack_name.clone(),
        name: cluster.name.clone(),
        platform: cluster.platform.name.clone(),
        target: target(work),
        destroys: intent.destroys(),
        infrastructure: infrastructure(context, work),
        certificates: certificates(cluster, work.infrastructure_changes()),
        components_before: components
            .iter()
            .filter(|it| precedes(it) != intent.destroys())
            .count(),
        components,
        postponed_because: (work.postponed_because.as_ref())
            .map(|it| secrets.mask(it).into_owned()),
        notes: of_components
            .map(|it| it.claim_notes.clone())
            .unwrap_or_default(),
        findings,
        fingerprint: digest::hash(&json!([intent.destroys(), unseen, claim])),
        last_reviewed: work.client().and_then(|it| it.last_reviewed()),
        ..ClusterPlan::default()
    }
}

fn target(work: &ClusterWork<'_>) -> Option<(String, String)> {
    let is_others = work.cluster.platform.provides == Provides::ExistingCluster;
    let (access, opened) = work.running.as_ref().filter(|_| is_others)?;
    let config = kubernetes::single_context(&access.kubeconfig, access.context.as_deref()).ok()?;
    Some((
        config["current-context"].as_str()?.to_owned(),
        opened.client.server(),
    ))
}

pub(super) fn infrastructure(context: &Context<'_>, work: &ClusterWork<'_>) -> UnitPlan {
    let (cluster, changes) = (work.cluster, work.infrastructure_changes());
    let action = match changes.is_empty() && work.obstacles.is_empty() && work.remains.is_empty() {
        _ if work.defers_infrastructure => UnitAction::Deferred,
        true => return UnitPlan::default(),
        false => UnitAction::Update,
    };
    // At other times a plan and its apply may well reach the backend with other credentials.
    let moves_state = changes.iter().any(|change| change.address == "state");
    let backend = cluster.backend.as_ref().filter(|_| moves_state);
    let backend = backend.map(|it| context.secrets.mask_json(&json!([it.kind, it.settings])));
    let obstacles = Vec::from_iter(work.obstacles.iter().chain(&work.remains).map(|it| &it.id));
    let covered = json!([
        context.stack.platform_fingerprint(cluster, &work.inputs),
        backend,
        obstacles
    ]);
    UnitPlan {
        action,
        resources: resources(cluster, changes),
        objects: Vec::from_iter(
            obstacles
                .iter()
                .map(|id| ObjectChange::new(Action::Delete, id)),
        ),
        fingerprint: portable_hash(cluster, &covered.to_string()),
        ..UnitPlan::default()
    }
}

pub(super) fn resources(cluster: &Cluster, changes: &[ResourceChange]) -> Vec<ResourceChange> {
    let mut changes = changes.to_vec();
    for values in changes.iter_mut().flat_map(|it| &mut it.planned) {
        values.fingerprint = portable_hash(cluster, &values.fingerprint);
    }
    changes
}

pub(super) fn component(
    planned: &ComponentPlan,
    work: &ClusterWork<'_>,
    secrets: &Secrets,
) -> UnitPlan {
    let objects = |plan: &ComponentPlan| {
        Vec::from_iter(
            plan.changes()
                .filter(|_| planned.kept_because.is_none())
                .map(|it| change(it, secrets)),
        )
    };
    let skipped = Vec::from_iter(planned.skipped_hooks.iter().cloned()).join(", ");
    let skipped = (!skipped.is_empty()
        && work.cluster.platform.provides == Provides::LocalControlPlane)
        .then(|| format!("with no nodes, its hooks are skipped: {skipped}"));
    let mut unit = UnitPlan {
        component: Some(planned.name.clone()),
        action: planned.action,
        version: planned.version.clone(),
        previous_version: planned.previous_version.clone(),
        kept_because: planned.kept_because.clone(),
        may_render_again: planned.may_render_again,
        notes: planned.notes.iter().cloned().chain(skipped).collect(),
        resources: Vec::new(),
        objects: objects(planned),
        values: Vec::new(),
        restarts: planned.restarts.clone(),
        fingerprint: planned.fingerprint.clone(),
    };
    unit.values = values::masked(planned, &unit.objects, secrets);
    let other = work
        .with_other_stand_ins
        .as_ref()
        .filter(|_| planned.has_stand_ins());
    if let Some(other) = other.and_then(|it| it.component(&planned.name)) {
        (unit.objects.iter_mut().zip(objects(other)))
            .for_each(|(own, other)| own.mark_unknown(&other));
        let others = other.chart.iter().flat_map(|it| &it.value_changes);
        let own = planned.chart.iter().flat_map(|it| &it.value_changes);
        for (shown, _) in unit
            .values
            .iter_mut()
            .zip(own)
            .filter(|it| others.clone().all(|other| other != it.1))
        {
            shown.after = Some(UNKNOWN.into());
        }
    }
    unit
}

fn add_module(unit: &mut UnitPlan, module: &ModuleWork<'_>, cluster: &Cluster, secrets: &Secrets) {
    unit.resources = resources(cluster, &module.plan.changes);
    if let Some(failure) = &module.plan.failure {
        unit.action = UnitAction::Deferred;
        let said = Diagnostics::from_error(failure);
        let why = said
            .iter()
            .filter_map(|it| it.message.lines().next())
            .take(1);
        (unit.notes)
            .extend(why.map(|it| format!("Terraform cannot plan it yet: {}", secrets.mask(it))));
    }
}

/// One that the plan of the cluster's objects and records does not have.
pub(super) fn lone_module(
    module: &ModuleWork<'_>,
    cluster: &Cluster,
    intent: &Intent,
    secrets: &Secrets,
) -> UnitPlan {
    let mut unit = UnitPlan {
        component: Some(module.name().to_owned()),
        action: match module.plan.is_new {
            _ if intent.goes_backwards() => UnitAction::Remove,
            true => UnitAction::Install,
            false => UnitAction::Update,
        },
        fingerprint: digest::hash(&module.component().fingerprint()),
        ..UnitPlan::default()
    };
    add_module(&mut unit, module, cluster, secrets);
    unit
}

pub(crate) fn change(planned: &applier::Change, secrets: &Secrets) -> ObjectChange {
    // Of an object that is no longer rendered, only the record knows that.
    if planned.sensitive.iter().any(|path| path == "metadata.name") {
        secrets.add(&planned.id.name);
    }
    let mut change = ObjectChange {
        action: planned.action,
        object: planned.id.clone(),
        changed_fields: Vec::new(),
        before: None,
        after: None,
        checked: planned.checked,
        adopted_from: planned.adopted_from.clone(),
        hook: planned.hook.map(str::to_owned),
        destroys: planned.destroys(),
        notes: planned.notes.clone(),
    };
    // A first plan may hold thousands of these, so they are not parsed.
    if let Some(text) = planned.after.as_ref().map(applier::Manifest::text)
        && planned.action == Action::Create
        && planned.sensitive.is_empty()
        && !planned.id.is_secret()
        && !text.contains(LAST_APPLIED)
    {
        change.after = Some(Document::from_text(text));
        return change;
    }
    let (objects, fields) = planned.masked(secrets);
    if objects[1].as_ref().is_some_and(mask::is_hidden_whole) {
        change.notes.push(mask::HIDDEN_WHOLE.into());
    }
    [change.before, change.after] = objects.map(|it| it.as_ref().map(Document::new));
    change.changed_fields = fields;
    change
}

/// The changes to the resources that the `local` platform itself declares.
fn certificates(cluster: &Cluster, changes: &[ResourceChange]) -> Vec<String> {
    if cluster.platform.provides != Provides::LocalControlPlane || changes.is_empty() {
        return Vec::new();
    }
    let own = terraform::declared_addresses(&infrastructure::local_module());
    let addresses = changes.iter().map(|change| change.address.clone());
    let is_own = |address: &String| own.iter().any(|own| address.split('[').next() == Some(own));
    addresses.filter(is_own).collect()
}

/// The paths that settings hold are absolute, and must not make one clone differ from another.
fn portable_hash(cluster: &Cluster, text: &str) -> String {
    let folder = std::path::absolute(&cluster.span.source.directory).unwrap_or_default();
    let folder: std::path::PathBuf = folder.components().collect();
    let quoted = json!(format!("{}/", folder.display())).to_string();
    digest::hash(&Value::String(text.replace(quoted.trim_matches('"'), "./")))
}
