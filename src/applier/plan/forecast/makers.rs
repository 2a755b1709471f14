//! Whether something that no manifest shows may yet be made: by a hook, an operator or Terraform. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::model::{Course, Forecast};
use crate::object::workload::{Workload, containers, items};
use crate::object::{ObjectId, builtin, marks};
use crate::stack;

pub(super) struct Makers<'a> {
    pub forecast: &'a Forecast,
    /// By planned component.
    pub depends_on: BTreeMap<&'a str, &'a [String]>,
    /// The components that the run waits for until they are ready.
    pub awaited: BTreeSet<&'a str>,
    /// The run applies a module that may change the cluster, or a component whose objects are not known yet.
    pub is_open: bool,
}

impl Makers<'_> {
    /// Whether one component is the other, or comes after it.
    pub(super) fn follows(&self, later: &str, earlier: &str) -> bool {
        stack::reaches(later, earlier, |it| {
            self.depends_on.get(it).copied().unwrap_or_default()
        })
    }

    /// `target`, or a `part` that it lacks, for the sake of `user`.
    pub(super) fn may_make(
        &self,
        user: &ObjectId,
        target: &ObjectId,
        part: Option<&Value>,
    ) -> bool {
        let component = self.forecast.get(user).and_then(|it| it.planned.as_ref());
        // Any operator may bring a class. What is in a namespace comes from the user's own, or from one that it needs.
        let is_near = |maker: &str| {
            target.namespace.is_empty()
                || component.is_some_and(|it| self.follows(&it.component, maker))
        };
        let verbs: &[&str] = if part.is_some() {
            &["patch", "update"]
        } else {
            &["create"]
        };
        let mut written = self.forecast.changed().filter(|it| it.1.is_written());
        self.is_open
            || part.is_some_and(|it| self.is_filled_in(target, it))
            || written.any(|(id, course, planned)| {
                let body = course.after().unwrap_or(&Value::Null);
                is_near(&planned.component) && grants(id, body, verbs, &target.kind)
                    || id != user && id != target && asks_for(id, body, target)
            })
    }

    /// Whether the run installs something that may label, taint or add nodes.
    pub(super) fn may_change_nodes(&self) -> bool {
        let new = self.forecast.changed().filter(|it| !it.1.exists());
        let mut new = new.filter_map(|(id, course, _)| Some((id, course.after()?)));
        self.is_open || new.any(|(id, body)| grants(id, body, &["patch", "update"], "Node"))
    }

    /// A Secret that is written empty, as a token's is, or whose annotations ask for the key.
    fn is_filled_in(&self, target: &ObjectId, key: &Value) -> bool {
        let written = self
            .forecast
            .get(target)
            .filter(|it| it.is_written() && target.is_config());
        written.and_then(Course::after).is_some_and(|body| {
            let is_empty = ["data", "stringData", "binaryData"]
                .iter()
                .all(|it| body[it].is_null());
            let mut words = annotations(body).flat_map(|it| it.split(','));
            is_empty && !written.is_some_and(Course::exists) || words.any(|it| key == it.trim())
        })
    }
}

fn grants(id: &ObjectId, role: &Value, verbs: &[&str], kind: &str) -> bool {
    let plural = format!(
        "{}{}s",
        kind.to_lowercase(),
        if kind.ends_with('s') { "e" } else { "" }
    );
    let names = |list: &Value, wanted: &str| items(list).iter().any(|it| it == wanted || it == "*");
    // A binding to a role that exists already, such as `edit`, may grant anything.
    let is_broad = ["admin", "cluster-admin", "edit"]
        .map(Value::from)
        .contains(&role["roleRef"]["name"]);
    id.api_group == "rbac.authorization.k8s.io"
        && (is_broad
            || items(&role["rules"]).iter().any(|rule| {
                names(&rule["resources"], &plural)
                    && verbs.iter().any(|it| names(&rule["verbs"], it))
            }))
}

/// Whether an object names the target in a way that could bring it about.
fn asks_for(id: &ObjectId, body: &Value, target: &ObjectId) -> bool {
    let name = target.name.as_str();
    if !builtin::is_group(&id.api_group) && !id.may_refer() {
        // Operators name what they make after their resource, or after its kind.
        let is_beside = [&id.namespace, &target.namespace]
            .iter()
            .any(|it| it.is_empty())
            || id.namespace == target.namespace;
        return is_beside
            && (name.contains(&id.name)
                || name.contains(&id.kind.to_lowercase())
                || has_text(&body["spec"], name));
    }
    let job = Workload::of(id, body).filter(|_| !id.rolls_its_pods());
    let mut words = job
        .into_iter()
        .flat_map(|it| containers(it.pod_spec()))
        .flat_map(|container| {
            let variables = items(&container["env"]).iter().map(|it| &it["value"]);
            variables
                .chain(items(&container["command"]))
                .chain(items(&container["args"]))
        });
    let is_in_name = |it: char| it.is_alphanumeric() || it == '-' || it == '.';
    annotations(body).any(|it| it == name)
        || words.any(|it| {
            it.as_str()
                .is_some_and(|it| it.split(|it| !is_in_name(it)).any(|it| it == name))
        })
}

/// Their values, without our own marks.
fn annotations(body: &Value) -> impl Iterator<Item = &str> {
    let all = body["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    all.filter(|(key, _)| !marks::MARKS.contains(&key.as_str()))
        .filter_map(|(_, it)| it.as_str())
}

fn has_text(value: &Value, text: &str) -> bool {
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    value == text || fields.chain(items(value)).any(|it| has_text(it, text))
}
