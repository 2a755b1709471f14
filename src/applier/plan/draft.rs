//! One declared component on its way to a plan, and the objects that it asks for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde_json::Value;

use super::desired::{Desired, HookRun, Manifest};
use super::kinds::Kinds;
use super::model::{ChartPlan, ChartWork, Phase, blame};
use crate::applier::store::claim::Tenant;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::ownership;
use crate::applier::store::record::{Entry, Origin, Record, RecordedHooks, ReleaseId};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::helm::{Hook, Operation};
use crate::object::{Object, ObjectId, hook, policy, repeated_keys, server_side};
use crate::stack::{Component, Hooks};

pub(super) struct Draft<'a> {
    pub component: &'a Component,
    pub selected: bool,
    pub previous: Option<&'a Record>,
    pub depends_on: Vec<String>,
    pub chart: Option<ChartPlan>,
    pub output: ChartOutput,
    pub desired: Vec<Desired>,
    /// What it has and neither applies nor prunes, each with the reason if there is one to give.
    pub left_alone: BTreeMap<ObjectId, Option<String>>,
    /// What its record will have of its own hooks.
    pub hooks: Option<RecordedHooks>,
    /// The events of those that are due, and do not run as the cluster has no nodes.
    pub skipped_hooks: BTreeSet<String>,
}

/// What decides which hooks run.
pub(super) struct HookRules<'a> {
    pub inventory: &'a Inventory,
    pub runs_hooks: bool,
    pub is_rollback: bool,
}

#[derive(Default)]
pub(crate) struct ChartOutput {
    /// `None` where the record stands for them.
    pub objects: Option<Vec<(Object, Origin)>>,
    /// Those of a new revision.
    pub hooks: Vec<Hook>,
    /// What Helm takes the release to hold now, and the hooks that it has had.
    pub installed: Vec<Object>,
    pub earlier_hooks: Vec<Object>,
    /// The record stands for its `crds/`, which Helm does not store.
    pub keeps_definitions: bool,
}

impl Draft<'_> {
    pub(super) fn name(&self) -> &str {
        &self.component.name
    }

    pub(super) fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        self.blame(Diagnostic::error(message.to_string()))
    }

    pub(super) fn blame(&self, diagnostic: Diagnostic) -> Diagnostic {
        blame(diagnostic, self.name(), Some(self.component))
    }

    /// From the config and from its chart, until they are gathered.
    pub(super) fn written(&self) -> impl Iterator<Item = &Object> {
        let rendered = self.output.objects.iter().flatten();
        (self.component.objects.iter())
            .chain(rendered.map(|(object, _)| object))
            .chain(self.output.hooks.iter().map(|hook| &hook.object))
    }

    /// Of all its objects, before and after they are gathered.
    pub(super) fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        (self.written().map(|object| &object.id))
            .chain(self.carried().map(|(id, _)| id))
            .chain(self.desired.iter().map(|desired| &desired.id))
    }

    /// The objects for which the record stands.
    fn carried(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        let of_chart = self.chart.is_some() && self.output.objects.is_none();
        let recorded = self.previous.into_iter().flat_map(Record::current_objects);
        recorded.filter(move |(_, entry)| {
            self.component.is_deferred()
                || of_chart && entry.origin != Origin::Config
                || self.output.keeps_definitions && entry.origin == Origin::ChartDefinition
        })
    }

    /// Values can rename the service account that a cloud identity is for. Its pods would start, and
    /// then be refused by the cloud.
    fn unused_identity(&self) -> Option<Diagnostic> {
        let identity = self.component.identity.as_ref()?.fields()?;
        let name = identity.get("name")?.as_str()?;
        let accounts = self.output.objects.iter().flatten().filter_map(|(it, _)| {
            let pod = it.body.pointer("/spec/template/spec")?;
            pod["serviceAccountName"].as_str()
        });
        let accounts: Vec<_> = accounts.collect();
        let used = accounts.first().filter(|_| !accounts.contains(&name))?;
        let unused = format!(
            "its cloud identity is for the service account `{name}`, and its pods run as `{used}`"
        );
        Some(self.error(unused).help(format!(
            "undo the renaming in its values, or set `cloud_identity = false` and write a block `service_account \"{used}\"`"
        )))
    }

    /// Works out `desired`.
    pub(super) fn gather(
        &mut self,
        kinds: &Kinds,
        rules: &HookRules<'_>,
        problems: &mut Diagnostics,
    ) {
        let (component, tenant, mut own_hooks) =
            (self.component, &rules.inventory.tenant, Vec::new());
        let configured = (component.objects.iter()).map(|object| (object.clone(), Origin::Config));
        problems.extend(self.unused_identity());
        let rendered = self.output.objects.as_mut().map(std::mem::take);
        for (mut object, origin) in configured.chain(rendered.into_iter().flatten()) {
            let mark =
                policy::exclusion(&object.body).or_else(|| policy::other_event(&object.body));
            if let Some(mark) = mark.filter(|_| origin == Origin::Config) {
                kinds.settle(&mut object, &component.namespace);
                let reason = format!("{} is not applied, as it has `{mark}`", object.id);
                self.left_alone.insert(object.id, Some(reason));
                continue;
            }
            if origin == Origin::Config && !hook::events(&object.body).is_empty() {
                own_hooks.push(object);
                continue;
            }
            match prepare(object, origin, component, kinds, tenant) {
                Ok((desired, warnings)) => {
                    let about = |text| Diagnostic::warning(format!("{}: {text}", desired.id));
                    let warnings = warnings.into_iter().filter(|_| self.selected);
                    problems.extend(warnings.map(|text| self.blame(about(text))));
                    self.desired.push(desired);
                }
                Err(error) => problems.push(self.error(format!("{error:#}"))),
            }
        }
        let carried = self.carried().map(|(id, entry)| Desired {
            id: id.clone(),
            api_version: entry.api_version.clone(),
            origin: entry.origin,
            body: None,
            ignored: Vec::new(),
            hook: None,
            sensitive: Vec::new(),
            is_kept: false,
            is_only_created: false,
            wave: 0,
        });
        self.desired.extend(carried.collect::<Vec<_>>());
        // An object that has become a hook leaves the release, and its live self lacks the mark.
        for hook in self
            .output
            .hooks
            .iter()
            .filter(|it| policy::is_kept(&it.object.body))
        {
            let mut object = hook.object.clone();
            kinds.settle(&mut object, &component.namespace);
            self.left_alone.insert(object.id, None);
        }
        let stored = self
            .output
            .installed
            .iter_mut()
            .chain(&mut self.output.earlier_hooks);
        stored.for_each(|object| kinds.settle(object, &component.namespace));
        if let Err(error) = self.add_own_hooks(own_hooks, rules, kinds) {
            problems.push(self.error(format!("{error:#}")));
        }
        if let Some(ChartWork::Revise(operation, _)) = self.chart.as_ref().map(|it| &it.work)
            && rules.runs_hooks
            && !skips_hooks(component)
        {
            match hook_runs(&self.output.hooks, *operation, &component.namespace, kinds) {
                Ok(hooks) => self.desired.extend(hooks),
                Err(error) => problems.push(self.error(format!("{error:#}"))),
            }
        }
    }
}

pub(super) fn release_of(component: &Component) -> Option<ReleaseId> {
    component.release.as_ref().map(|release| ReleaseId {
        namespace: component.namespace.clone(),
        name: release.name.clone(),
    })
}

pub(super) fn skips_hooks(component: &Component) -> bool {
    (component.release.as_ref()).is_some_and(|release| release.hooks == Hooks::Skip)
}

pub(super) fn ignored_paths(component: &Component, id: &ObjectId) -> Vec<Vec<String>> {
    let matching = (component.ignore_fields.iter()).filter(|field| field.objects.matches(id));
    matching.map(|field| field.path.clone()).collect()
}

/// Also gives what there is to warn of.
pub(super) fn prepare(
    mut object: Object,
    origin: Origin,
    component: &Component,
    kinds: &Kinds,
    tenant: &Tenant,
) -> Result<(Desired, Vec<String>)> {
    kinds.settle(&mut object, &component.namespace);
    let id = object.id.clone();
    let warnings = repeated_keys::resolve(&mut object).with_context(|| id.to_string())?;
    let marked = match release_of(component).filter(|_| origin == Origin::Release) {
        Some(release) => ownership::mark_for_release(object.body_mut(), &release),
        None => {
            server_side::tidy(&id, object.body_mut());
            tenant.mark(object.body_mut(), &component.name)
        }
    };
    marked.with_context(|| id.to_string())?;
    let mut desired = unmarked(object, origin);
    desired.ignored = ignored_paths(component, &id);
    Ok((desired, warnings))
}

/// The hooks that an operation runs, in order. As in Helm, they carry no marks.
pub(super) fn hook_runs(
    hooks: &[Hook],
    operation: Operation,
    namespace: &str,
    kinds: &Kinds,
) -> Result<Vec<Desired>> {
    let mut runs = Vec::new();
    for (event, phase) in operation
        .events()
        .into_iter()
        .zip([Phase::PreHooks, Phase::PostHooks])
    {
        for hook in hooks
            .iter()
            .filter(|it| it.events.iter().any(|it| it == event))
        {
            let mut object = hook.object.clone();
            kinds.settle(&mut object, namespace);
            repeated_keys::resolve(&mut object).with_context(|| hook.object.id.to_string())?;
            let mut desired = unmarked(object, Origin::Hook);
            desired.hook = Some(Box::new(HookRun {
                event,
                phase,
                index: Some(hook.index),
                delete_policies: hook.delete_policies.clone(),
            }));
            // Helm has put them in order.
            runs.push(Desired { wave: 0, ..desired });
        }
    }
    Ok(runs)
}

fn unmarked(object: Object, origin: Origin) -> Desired {
    let mut sensitive = object.sensitive.clone();
    // A Secret's `stringData` is sent as `data`.
    let as_data = |path: &String| Some(format!("data{}", path.strip_prefix("stringData")?));
    sensitive.extend(object.sensitive.iter().filter_map(as_data));
    Desired {
        sensitive,
        is_kept: policy::is_kept(&object.body),
        wave: hook::wave(&object.body),
        is_only_created: policy::is_only_created(&object.body),
        api_version: object.api_version().to_owned(),
        body: Some(Manifest::of(&object.body)),
        id: object.id,
        origin,
        ignored: Vec::new(),
        hook: None,
    }
}

/// Leaves each object to one draft. Two that want one are an error, unless both are charts that carry
/// the same CRD: then it stays with the one that has it, or goes to the first.
pub(super) fn assign(drafts: &mut [Draft<'_>], problems: &mut Diagnostics) {
    let all = drafts.iter().enumerate();
    let all = all.flat_map(|(index, draft)| draft.desired.iter().map(move |it| (index, it)));
    let (hooks, objects): (Vec<_>, Vec<_>) = all.partition(|(_, it)| it.hook.is_some());
    let mut owners: HashMap<&ObjectId, (usize, &Desired)> = HashMap::new();
    // For each object that is wanted more than once: the draft that gets it.
    let mut repeated = BTreeMap::new();
    for (index, desired) in objects.into_iter().chain(hooks) {
        let (draft, id) = (&drafts[index], &desired.id);
        let Some(&(other, first)) = owners.get(id) else {
            owners.extend(desired.hook.is_none().then_some((id, (index, desired))));
            continue;
        };
        if [desired.origin, first.origin] == [Origin::ChartDefinition; 2] {
            let has_it = draft.previous.is_some_and(|it| it.objects.contains_key(id));
            let owner = repeated.entry(id.clone()).or_insert(Some(other));
            *owner = if has_it { Some(index) } else { *owner };
        } else if other != index {
            let first = drafts[other].component;
            let message = format!(
                "components `{}` and `{}` both render {id}",
                first.name,
                draft.name()
            );
            let both = Diagnostic::error(message).label(&draft.component.span, "here");
            let help = "an object belongs to one component: rename it, or take it out of one";
            problems.push(both.label(&first.span, "and here").help(help));
        } else if desired.hook.is_none() {
            repeated.insert(id.clone(), Some(index));
            if desired.body != first.body {
                problems.push(draft.error(format!("it renders {id} twice, and the two differ")));
            }
        }
    }
    for (index, draft) in drafts.iter_mut().enumerate() {
        draft.desired.retain(|it| match repeated.get_mut(&it.id) {
            Some(owner) if it.hook.is_none() => owner.take_if(|owner| *owner == index).is_some(),
            _ => true,
        });
    }
}

impl ChartOutput {
    /// What Helm last applied under this identity.
    pub(crate) fn installed_body(&self, id: &ObjectId) -> Option<&Value> {
        let found = self.installed.iter().rfind(|object| object.id == *id);
        found.map(|object| &*object.body)
    }
}
