//! The cluster as it will be: the live objects that matter, with a plan laid over them. No I/O.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::applier::plan::desired::Manifest;
use crate::applier::plan::model::{Action, Change, ComponentPlan, ObjectPlan, Phase};
use crate::applier::store::record::Origin;
use crate::object::workload::{Workload, items};
use crate::object::{ObjectId, builtin};

#[derive(Default)]
pub(super) struct Forecast {
    objects: BTreeMap<ObjectId, Course>,
    /// Each kind of which we know all, with the namespace. An empty one means everywhere.
    listed: BTreeSet<(String, String)>,
    /// Those that the server said it does not have.
    absent: BTreeSet<ObjectId>,
    pub new_namespaces: BTreeSet<String>,
    /// The workloads whose pods are replaced for their config's sake.
    pub restarted: BTreeSet<ObjectId>,
}

/// One object, now and after the run.
#[derive(Default)]
pub(super) struct Course {
    before: Option<Version>,
    /// `None` unless the plan writes it.
    written: Option<Version>,
    pub planned: Option<Planned>,
}

/// Parsed only if a check looks at it.
struct Version(Manifest, OnceCell<Value>);

pub(super) struct Planned {
    pub component: String,
    pub action: Action,
    pub phase: Phase,
    pub is_hook: bool,
    /// Its pods get another template.
    pub rolls: bool,
    /// Its manifest is as it was last applied, so the plan only repairs it.
    pub is_repair: bool,
    pub is_rejected: bool,
    pub has_stand_ins: bool,
    pub sensitive: Vec<String>,
}

impl Version {
    fn new(manifest: &Manifest) -> Self {
        Self(manifest.clone(), OnceCell::new())
    }

    fn value(&self) -> &Value {
        self.1.get_or_init(|| self.0.parse())
    }
}

impl Course {
    pub(super) fn before(&self) -> Option<&Value> {
        self.before.as_ref().map(Version::value)
    }

    /// While pods start. What is pruned is still there by then.
    pub(super) fn meanwhile(&self) -> Option<&Value> {
        self.written
            .as_ref()
            .or(self.before.as_ref())
            .map(Version::value)
    }

    pub(super) fn after(&self) -> Option<&Value> {
        self.meanwhile().filter(|_| !self.is_deleted())
    }

    pub(super) fn exists(&self) -> bool {
        self.before.is_some()
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.is(|it| it.action == Action::Delete)
    }

    pub(super) fn is_written(&self) -> bool {
        self.written.is_some()
    }

    pub(super) fn is(&self, test: impl Fn(&Planned) -> bool) -> bool {
        self.planned.as_ref().is_some_and(test)
    }
}

impl Forecast {
    pub(super) fn of(plans: &[&mut ComponentPlan], new_namespaces: &BTreeSet<String>) -> Self {
        let mut forecast = Self {
            new_namespaces: new_namespaces.clone(),
            ..Self::default()
        };
        for plan in plans {
            for change in &plan.pruning.deletions {
                forecast.lay(plan, None, change);
            }
        }
        for plan in plans {
            for object in &plan.objects {
                (object.change.iter()).for_each(|it| forecast.lay(plan, Some(object), it));
            }
        }
        forecast
    }

    fn lay(&mut self, plan: &ComponentPlan, object: Option<&ObjectPlan>, change: &Change) {
        let phase = object.map(|it| match it.desired.origin {
            Origin::Release => Phase::Release,
            _ => it.desired.hook_phase().unwrap_or(Phase::BeforeRelease),
        });
        let mut paths = change.differences.iter().map(|it| &it.path);
        let planned = Planned {
            component: plan.name.clone(),
            action: change.action,
            phase: phase.unwrap_or(Phase::AfterRelease),
            is_hook: change.hook.is_some(),
            rolls: matches!(change.action, Action::Create | Action::Replace)
                || paths.any(|it| {
                    it.starts_with("spec.template.") || it.starts_with("spec.jobTemplate.")
                }),
            is_repair: object.is_some_and(|it| it.is_as_applied),
            is_rejected: object.is_some_and(|it| it.rejection.is_some()),
            has_stand_ins: plan.has_stand_ins(),
            sensitive: change.sensitive.clone(),
        };
        let before = (change.before.as_ref()).filter(|_| change.action != Action::Create);
        let course = Course {
            before: before.map(Version::new),
            written: change.after.as_ref().map(Version::new),
            planned: Some(planned),
        };
        // A hook that runs at two events is there from the first.
        if !self.get(&change.id).is_some_and(Course::is_written) {
            self.objects.insert(change.id.clone(), course);
        }
    }

    pub(super) fn add_live(&mut self, id: ObjectId, live: &Manifest) {
        self.objects.entry(id).or_insert_with(|| Course {
            before: Some(Version::new(live)),
            ..Course::default()
        });
    }

    pub(super) fn note_listed(&mut self, kind: &str, namespace: &str) {
        self.listed.insert((kind.to_owned(), namespace.to_owned()));
    }

    pub(super) fn note_absent(&mut self, id: ObjectId) {
        self.absent.insert(id);
    }

    /// Calls its deletion off.
    pub(super) fn keep(&mut self, id: &ObjectId) {
        (self.objects.get_mut(id).into_iter()).for_each(|it| it.planned = None);
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&Course> {
        self.objects.get(id)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&ObjectId, &Course)> + Clone {
        self.objects.iter()
    }

    pub(super) fn changed(&self) -> impl Iterator<Item = (&ObjectId, &Course, &Planned)> + Clone {
        (self.all()).filter_map(|(id, it)| Some((id, it, it.planned.as_ref()?)))
    }

    /// Of a kind of the core group, or with `(group, kind)` of another.
    pub(super) fn of_kind<'a>(
        &'a self,
        (group, kind): (&str, &str),
        namespace: &str,
    ) -> impl Iterator<Item = (&'a ObjectId, &'a Course)> + Clone + use<'a> {
        let bound = |name| ObjectId::new(group, kind, namespace, name);
        self.objects.range(bound("")..bound("\u{10ffff}"))
    }

    pub(super) fn knows_all(&self, kind: &str, namespace: &str) -> bool {
        self.new_namespaces.contains(namespace)
            || [namespace, ""]
                .iter()
                .any(|it| self.listed.contains(&(kind.to_owned(), (*it).to_owned())))
    }

    /// Whether it is certain that it neither exists nor is written by the plan.
    pub(super) fn lacks(&self, id: &ObjectId) -> bool {
        self.get(id).is_none()
            && !id.comes_with_its_namespace()
            && (self.absent.contains(id) || self.knows_all(&id.kind, &id.namespace))
    }

    /// Those that run or will, without the pods and Jobs that another of them stands for.
    pub(super) fn workloads(&self) -> impl Iterator<Item = (Workload<'_>, &Course)> + Clone {
        let is_covered = |owner: &Value| {
            [
                "ReplicaSet",
                "StatefulSet",
                "DaemonSet",
                "Job",
                "CronJob",
                "Node",
            ]
            .contains(&owner["kind"].as_str().unwrap_or_default())
        };
        self.all()
            .filter(|it| it.0.is_workload())
            .filter_map(move |(id, course)| {
                let workload = Workload::of(id, course.after()?)?;
                let mut owners = items(&workload.body["metadata"]["ownerReferences"]).iter();
                (!workload.is_finished() && !owners.any(is_covered)).then_some((workload, course))
            })
    }

    /// Whether this run makes it start pods.
    pub(super) fn starts_pods(&self, workload: Workload<'_>, course: &Course) -> bool {
        let grows = || {
            let old = course.before().and_then(|it| Workload::of(workload.id, it));
            old.is_some_and(|it| it.replicas() < workload.replicas())
        };
        self.restarted.contains(workload.id)
            || course.is(|it| !it.is_rejected && (it.rolls || grows()))
    }

    pub(super) fn pods<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
        let pods = self.of_kind(("", "Pod"), namespace);
        let pods = pods.filter_map(|(id, it)| Workload::of(id, it.before()?));
        pods.filter(|it| !it.is_finished()).map(|it| it.body)
    }

    /// Those that have said what they can hold.
    pub(super) fn nodes(&self) -> impl Iterator<Item = &Value> + Clone {
        let nodes = self
            .of_kind(("", "Node"), "")
            .filter_map(|(_, it)| it.after());
        nodes.filter(|it| it["status"]["allocatable"].is_object())
    }

    pub(super) fn namespace(&self, name: &str) -> Option<&Course> {
        self.get(&ObjectId::new("", "Namespace", "", name))
    }

    /// The namespace's LimitRanges or ResourceQuotas, as they are while pods start.
    pub(super) fn rules(&self, kind: &str, namespace: &str) -> Vec<&Value> {
        (self
            .of_kind(("", kind), namespace)
            .filter_map(|(_, it)| it.meanwhile()))
        .collect()
    }

    /// An operator may answer such a change with anything.
    pub(super) fn changes_custom_resources(&self) -> bool {
        self.changed()
            .any(|(id, ..)| !builtin::is_group(&id.api_group))
    }
}
