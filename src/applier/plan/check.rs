//! Sorts what would stop an object from being applied into mistakes, and things that an earlier
//! part of the same plan may yet put right. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::desired::{Desired, Manifest};
use super::kinds::Kinds;
use super::model::{ChartWork, ComponentPlan, ObjectPlan, UnitAction};
use super::request::PlannedModule;
use crate::diagnostic::Diagnostic;
use crate::helm::Lookup;
use crate::kubernetes::{ApiError, Reason};
use crate::object::mask;
use crate::object::{ObjectId, Stage, builtin};
use crate::plan::{self, Finding};
use crate::secrets::Secrets;

pub(crate) const RIGHTS_REMEDY: &str = "`stackctl cluster permissions --for apply` prints a role with the rights that this stack needs";

pub(crate) fn may_grant_rights(changed: &ObjectId) -> bool {
    changed.is_namespace()
        || changed.kind.ends_with("Role")
        || changed.kind.ends_with("RoleBinding")
}

pub(crate) struct Check<'a> {
    pub kinds: &'a Kinds,
    pub has_nodes: bool,
    pub rehearses: bool,
    /// Namespaces that do not exist, and that no component makes.
    pub unprovided_namespaces: BTreeSet<String>,
    /// API groups that cannot be judged now: down, or promised by an `external` component.
    pub open_groups: BTreeSet<String>,
    pub modules: &'a BTreeMap<String, PlannedModule>,
}

impl Check<'_> {
    /// The plans are in the order in which they run.
    pub(crate) fn run(&self, plans: &mut [ComponentPlan]) {
        let changes = plans.iter().flat_map(ComponentPlan::changes);
        let changed: BTreeSet<ObjectId> = changes.map(|change| change.id.clone()).collect();
        let may_gain_rights = self.modules.values().any(|it| it.may_change_cluster)
            || changed.iter().any(may_grant_rights);
        let (mut changing, mut starting, mut untried) = <_>::default();
        for plan in plans {
            let follows =
                |names: &BTreeSet<String>| plan.depends_on.iter().any(|it| names.contains(it));
            let [follows_change, follows_start, follows_untried] =
                [&changing, &starting, &untried].map(follows);
            if self.rehearses {
                plan.kept_because = self.obstacle_to_rehearsal(plan, follows_untried);
                untried.extend(
                    (follows_untried || plan.kept_because.is_some()).then(|| plan.name.clone()),
                );
                if plan.kept_because.is_some() {
                    continue;
                }
            }
            let unrendered = announce_second_render(plan, follows_change, follows_start, &changed);
            let mut mistakes = Vec::from_iter(unrendered.into_iter().map(|it| (it, None)));
            let has_stand_ins = plan.has_stand_ins();
            let starts = self.has_nodes && plan.changes().any(|change| change.id.makes_pods());
            let is_unknown = plan.action == UnitAction::Deferred
                || self
                    .modules
                    .get(&plan.name)
                    .is_some_and(|it| it.may_change_cluster)
                || plan
                    .chart
                    .as_ref()
                    .is_some_and(|it| matches!(it.work, ChartWork::Unrendered(_)));
            // A program that starts may make CRDs and namespaces that no manifest shows.
            let may_come = follows_start
                || is_unknown
                || starts && plan.chart.as_ref().is_some_and(|it| !it.stands());
            let changing_objects = plan.objects.iter().filter(|it| it.change.is_some());
            let earlier: Vec<_> = (changing_objects.filter(|it| it.turn.1 < Stage::Main))
                .map(|it| (it.turn, it.desired.id.clone()))
                .collect();
            let delete_hooks = plan
                .pruning
                .uninstalls
                .iter_mut()
                .flat_map(|it| &mut it.hooks);
            for object in plan.objects.iter_mut().chain(delete_hooks) {
                let definition = self.kinds.definition_of(&object.desired.id);
                let redefined = definition.is_some_and(|id| changed.contains(&id));
                let Desired { id, body, .. } = &object.desired;
                let text = body.as_ref().map_or("", Manifest::text);
                let is_governed = object.rejection.is_some()
                    && (earlier.iter())
                        .any(|(turn, it)| *turn < object.turn && it.governs(id, text));
                let is_excused = |reason: Reason| {
                    let may_pass = follows_change
                        || is_governed
                        || matches!(reason, Reason::Unanswered | Reason::Missing);
                    let stays_forbidden = reason == Reason::Forbidden && !may_gain_rights;
                    redefined || may_pass && !reason.is_the_objects_fault() && !stays_forbidden
                };
                // The note on an excused one might quote a made-up value.
                (object.rejection)
                    .take_if(|it| has_stand_ins && ApiError::reason_of(it).is_some_and(is_excused));
                if object.apply || redefined {
                    let mistake = self.mistake(object, may_come, is_excused);
                    mistakes.extend(mistake.map(|it| (it, Some(object.desired.id.clone()))));
                }
            }
            for (mistake, object) in mistakes {
                let check = object
                    .as_ref()
                    .map_or(plan::Check::Invalid, |_| plan::Check::Rejected);
                plan.findings.push(Finding {
                    object,
                    ..plan.finding(check, mistake)
                });
            }
            let changes = follows_change || is_unknown || plan.changes().next().is_some();
            changing.extend(changes.then(|| plan.name.clone()));
            starting.extend((may_come || starts).then(|| plan.name.clone()));
        }
    }

    fn obstacle_to_rehearsal(&self, plan: &ComponentPlan, follows_untried: bool) -> Option<String> {
        let component = plan.component.as_ref()?;
        if component.module.is_some() {
            return Some("it is a Terraform module, and a rehearsal does not run Terraform".into());
        }
        if component.awaits_outputs {
            return Some("it uses outputs, and a rehearsal has none".into());
        }
        if component.external.is_some() {
            return Some("it is `external`, so stackctl does not install it".into());
        }
        let unserved = plan.objects.iter().map(|it| &it.desired).find(|it| {
            !builtin::is_group(&it.id.api_group)
                && (follows_untried || self.open_groups.contains(&it.id.api_group))
                && self.kinds.objection(&it.id, &it.api_version).is_some()
        });
        let kind = unserved?.id.group_kind();
        Some(format!(
            "the kind {kind} comes from something that was not tried"
        ))
    }

    fn mistake(
        &self,
        object: &mut ObjectPlan,
        may_come: bool,
        is_excused: impl Fn(Reason) -> bool,
    ) -> Option<Diagnostic> {
        let (id, namespace) = (&object.desired.id, &object.desired.id.namespace);
        if object.is_irreplaceable {
            return Some(irreplaceable(object));
        }
        let mut note = |text| object.change.as_mut().map(|it| it.notes.push(text));
        if let Some(objection) = self.kinds.objection(id, &object.desired.api_version) {
            if builtin::is_group(&id.api_group)
                || !may_come && !self.open_groups.contains(&id.api_group)
            {
                return Some(objection);
            }
            note("the cluster does not serve this kind yet".into());
        }
        if self.unprovided_namespaces.contains(namespace) && !may_come {
            let homeless =
                format!("{id} is in a namespace that does not exist, and that nothing creates");
            return Some(Diagnostic::error(homeless).help(format!(
                "set `namespace = \"{namespace}\"` on the component, or add a Namespace to its manifests"
            )));
        }
        let rejection = object.rejection.take()?;
        let (reason, said) = (
            ApiError::reason_of(&rejection),
            without_secret_data(&rejection, &object.desired),
        );
        if reason.is_some_and(is_excused) {
            note(format!("for now the server says: {said}"));
            object.awaits_acceptance = true;
            return None;
        }
        let rejected = Diagnostic::error(format!("the API server rejects {id}: {said}"));
        let help = "pruning comes last, so if something that you are removing is in the way, remove it in an apply of its own";
        Some(match reason {
            Some(Reason::Allocated | Reason::OverQuota) => rejected.help(help),
            Some(Reason::Forbidden) => rejected.help(RIGHTS_REMEDY),
            _ => rejected,
        })
    }
}

fn irreplaceable(object: &ObjectPlan) -> Diagnostic {
    let id = &object.desired.id;
    let fields = object
        .rejection
        .iter()
        .filter_map(ApiError::of)
        .flat_map(|it| &it.fields);
    let fields: BTreeSet<_> = fields.map(|it| format!(" `{it}`")).collect();
    let loss = match id.is_definition() {
        true => "which deletes every resource of its kind",
        false => "once what it holds is safe",
    };
    let namespace = match id.namespace.as_str() {
        "" => String::new(),
        namespace => format!(" --namespace {namespace}"),
    };
    let refusal = format!(
        "{id} changes an immutable field{}, and no flag replaces what is never pruned",
        String::from_iter(fields)
    );
    Diagnostic::error(refusal).help(format!(
        "undo the change, or give it another name, or delete it by hand, {loss}, and apply again: kubectl delete {} {}{namespace}",
        id.group_kind().to_string().to_lowercase(),
        id.name,
    ))
}

/// Notes if what runs first may change what the plan's chart sees. Gives the errors of a chart that
/// could not be rendered, unless it looked for something that is about to come.
fn announce_second_render(
    plan: &mut ComponentPlan,
    follows_change: bool,
    follows_start: bool,
    changed: &BTreeSet<ObjectId>,
) -> Vec<Diagnostic> {
    let Some(chart) = &plan.chart else {
        return Vec::new();
    };
    let is_own = |id: &ObjectId| plan.objects.iter().any(|it| it.desired.id == *id);
    let may_change = |lookup: &Lookup| match &lookup.id {
        Some(id) if is_own(id) => false,
        // What a pod may make later is no reason to touch a chart that is unchanged.
        Some(id) if chart.stands() => follows_change && changed.iter().any(|it| finds(id, it)),
        None if chart.stands() => false,
        Some(id) if id.name.is_empty() => follows_change,
        Some(id) => follows_start || follows_change && changed.contains(id),
        None => follows_start,
    };
    if let ChartWork::Unrendered(errors) = &chart.work {
        let is_coming = |it: &Lookup| {
            it.id
                .as_ref()
                .map_or(follows_start, |id| changed.contains(id))
        };
        if !follows_change
            || !chart
                .lookups
                .iter()
                .any(|it| it.found.is_none() && is_coming(it))
        {
            return errors.iter().cloned().collect();
        }
        plan.notes.push("its chart needs something that this apply installs first, so its objects are known only then".into());
    } else if chart.lookups.iter().any(may_change)
        || follows_start && !chart.stands() && chart.recorded.questions().asks_about_apis()
    {
        plan.notes.push(
            "its chart is rendered again if the components before it change what it looks up in the cluster"
                .into(),
        );
    } else {
        return Vec::new();
    }
    plan.may_render_again = true;
    if plan.action == UnitAction::Unchanged {
        (plan.action, plan.refreshes_record) = (UnitAction::Update, false);
    }
    Vec::new()
}

/// Whether a lookup of `queried` can find that object. A list has no name, and may have no namespace.
fn finds(queried: &ObjectId, id: &ObjectId) -> bool {
    let fits = |queried: &str, part: &str| queried.is_empty() || queried == part;
    queried.group_kind() == id.group_kind()
        && fits(&queried.namespace, &id.namespace)
        && fits(&queried.name, &id.name)
}

/// A server's complaint may quote a Secret's data, or any value that depends on a secret.
pub(crate) fn without_secret_data(error: &anyhow::Error, desired: &Desired) -> String {
    let data = Secrets::default();
    let body = if desired.id.is_secret() {
        desired.parsed()
    } else {
        Default::default()
    };
    let maps = [&body["data"], &body["stringData"]].map(|it| it.as_object());
    for value in maps.into_iter().flatten().flat_map(|it| it.values()) {
        let text = (value.as_str()).map_or_else(|| value.to_string(), str::to_owned);
        let decoded = STANDARD.decode(&text).unwrap_or_default();
        let spellings = [String::from_utf8(decoded).unwrap_or_default(), text];
        (spellings.iter().filter(|it| it.len() > 3)).for_each(|text| data.add(text));
    }
    if !desired.sensitive.is_empty() {
        let texts = mask::sensitive_texts(&desired.parsed(), &desired.sensitive);
        texts.iter().for_each(|text| data.add(text));
    }
    data.mask(&format!("{error:#}")).into_owned()
}
