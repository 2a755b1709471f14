//! The objects that give a service account the least rights for planning or for applying a stack. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::applier::STORE_NAMESPACE;
use crate::object::{GroupKind, Object, builtin};

const RBAC: &str = "rbac.authorization.k8s.io";
/// No admission policy applies to it, so a right to dry-run there would be a right to write.
const ADMISSION: &str = "admissionregistration.k8s.io";

const READ: &[&str] = &["get", "list"];
const DRY_RUN: &[&str] = &["create", "patch"];
const WRITE: &[&str] = &["watch", "create", "patch", "update", "delete"];

/// What a plan reads whatever the stack has: Helm's releases, and all that the checks look at.
const SURROUNDINGS: &[(&str, &str)] = &[
    (
        "",
        "configmaps limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods resourcequotas secrets serviceaccounts services",
    ),
    (ADMISSION, "validatingadmissionpolicybindings"),
    ("apps", "daemonsets deployments replicasets statefulsets"),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    ("networking.k8s.io", "ingressclasses ingresses"),
    ("node.k8s.io", "runtimeclasses"),
    ("scheduling.k8s.io", "priorityclasses"),
    ("storage.k8s.io", "storageclasses"),
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Job {
    Plan,
    Apply,
}

#[derive(Clone)]
pub(crate) struct Account {
    pub namespace: String,
    pub name: String,
}

/// The verbs on each API group and resource.
#[derive(Default)]
struct Rules(BTreeMap<(String, String), BTreeSet<&'static str>>);

impl Rules {
    fn allow(&mut self, verbs: &[&'static str], group: &str, resources: &str) {
        for resource in resources.split_whitespace() {
            let allowed = self.0.entry((group.to_owned(), resource.to_owned()));
            allowed.or_default().extend(verbs);
        }
    }

    fn to_json(&self) -> Value {
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((group, resource), verbs) in &self.0 {
            alike.entry((group, verbs)).or_default().push(resource);
        }
        let rules = alike.into_iter();
        rules.map(|((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs})).collect()
    }
}

/// In the order in which they must be made. `objects` are all that the stack renders.
pub(crate) fn objects(job: Job, account: &Account, objects: &[Object]) -> Vec<Value> {
    let word = if job == Job::Plan { "plan" } else { "apply" };
    let name = format!("stackctl-{word}.{}.{}", account.namespace, account.name);
    let object = |api_version: &str, kind: &str, mut fields: Value| {
        let head = json!({"apiVersion": format!("{api_version}/v1"), "kind": kind, "metadata": {"name": name}});
        json_patch::merge(&mut fields, &head);
        fields
    };
    let mut all = Vec::new();
    if job == Job::Plan {
        let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
        all.push(object(
            ADMISSION,
            "ValidatingAdmissionPolicy",
            only_dry_runs(account),
        ));
        all.push(object(
            ADMISSION,
            "ValidatingAdmissionPolicyBinding",
            binding,
        ));
    }
    let binding = |kind: &str| {
        let subject =
            json!({"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name});
        json!({"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject]})
    };
    all.push(object(
        RBAC,
        "ClusterRole",
        json!({"rules": everywhere(job, objects).to_json()}),
    ));
    all.push(object(RBAC, "ClusterRoleBinding", binding("ClusterRole")));
    let mut own = Rules::default();
    own.allow(&["get"], "coordination.k8s.io", "leases");
    if job == Job::Apply {
        own.allow(
            &["create", "update", "delete"],
            "coordination.k8s.io",
            "leases",
        );
        own.allow(&["create", "patch", "delete"], "", "configmaps");
    }
    all.push(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": STORE_NAMESPACE}}),
    );
    for (kind, mut fields) in [
        ("Role", json!({"rules": own.to_json()})),
        ("RoleBinding", binding("Role")),
    ] {
        fields["metadata"]["namespace"] = STORE_NAMESPACE.into();
        all.push(object(RBAC, kind, fields));
    }
    all
}

fn only_dry_runs(account: &Account) -> Value {
    let user = json!(format!(
        "system:serviceaccount:{}:{}",
        account.namespace, account.name
    ));
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
    json!({"spec": {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [everything]},
        "matchConditions": [{"name": "planner", "expression": format!("request.userInfo.username == {user}")}],
        "validations": [{"expression": "request.dryRun", "message": "this account may only plan"}],
    }})
}

fn everywhere(job: Job, objects: &[Object]) -> Rules {
    let mut rules = Rules::default();
    (SURROUNDINGS.iter()).for_each(|(group, resources)| rules.allow(READ, group, resources));
    rules.allow(&["create"], "", "pods");
    for (group, resource) in resources(objects) {
        rules.allow(READ, &group, &resource);
        match job {
            Job::Plan if group == ADMISSION => {}
            Job::Plan => rules.allow(DRY_RUN, &group, &resource),
            Job::Apply => rules.allow(WRITE, &group, &resource),
        }
        // Even the dry run of a role needs either these, or all that the role grants.
        match (group.as_str(), resource.as_str()) {
            (RBAC, "roles" | "clusterroles") => rules.allow(&["escalate"], RBAC, &resource),
            (RBAC, _) => rules.allow(&["bind"], RBAC, "roles clusterroles"),
            _ => {}
        }
    }
    if job == Job::Apply {
        rules.allow(&["create", "patch", "update", "delete"], "", "secrets");
        rules.allow(&["create", "delete"], "", "namespaces");
        rules.allow(&["patch", "delete"], "", "persistentvolumeclaims");
        rules.allow(&["watch"], "", "pods");
        rules.allow(&["get"], "", "pods/log");
        rules.allow(&["list"], "", "events");
    }
    rules
}

/// Those of the objects, and those that their CRDs define, which a plan reads when a CRD changes.
fn resources(objects: &[Object]) -> BTreeSet<(String, String)> {
    let defined = objects.iter().filter_map(|it| {
        let plural = it.body["spec"]["names"]["plural"].as_str()?;
        Some((it.defined_kind()?.0, plural.to_owned()))
    });
    let defined = BTreeMap::from_iter(defined);
    let kinds = objects
        .iter()
        .map(|it| it.id.group_kind())
        .chain(defined.keys().cloned());
    let resource = |kind: GroupKind| {
        let plural = match defined.get(&kind) {
            Some(plural) => plural.clone(),
            None if builtin::is_group(&kind.api_group) => built_in_plural(&kind.kind),
            // Only the CRD says, and somebody else installs that.
            None => "*".into(),
        };
        (kind.api_group, plural)
    };
    kinds.map(resource).collect()
}

fn built_in_plural(kind: &str) -> String {
    match kind.to_lowercase() {
        name if name == "endpoints" => name,
        name if name.ends_with('s') => name + "es",
        name if name.ends_with('y') => format!("{}ies", name.trim_end_matches('y')),
        name => name + "s",
    }
}
