//! What an apply would change, as far as that can be told without the server's dry run.

use serde_json::{Value, json};

use super::diff::{self, FieldChange};
use super::{ObjectId, fields, resources};

/// What the server fills in within a list or a structure that is owned as a whole.
const DEFAULTS: [(&str, &str); 8] = [
    (".protocol", "TCP"),
    (".apiVersion", "v1"),
    (".apiGroup", "rbac.authorization.k8s.io"),
    (".divisor", "0"),
    (".kind", "PersistentVolumeClaim"),
    (".volumeMode", "Filesystem"),
    (".status.phase", "Pending"),
    (".scope", "*"),
];

/// The best-known fields that cannot change, by kind.
const IMMUTABLE: [(&str, &str); 6] = [
    ("Deployment DaemonSet StatefulSet", "spec.selector"),
    (
        "StatefulSet",
        "spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates",
    ),
    ("Job", "spec"),
    ("RoleBinding ClusterRoleBinding", "roleRef"),
    ("Secret", "type"),
    (
        "StorageClass",
        "provisioner parameters reclaimPolicy volumeBindingMode",
    ),
];

pub(crate) fn differences(live: &Value, body: &Value, manager: &str) -> Vec<FieldChange> {
    let owned_set = fields::owned_set(live, &[manager]);
    let [ours, sent_before] = [live, body].map(|it| fields::project(it, &owned_set));
    let (owned, sent_before) = (diff::leaves(&ours), diff::leaves(&sent_before));
    let mut changes = diff::between(live, body);
    changes.retain(
        |FieldChange {
             path,
             before,
             after,
         }| match (before, after) {
            (_, Some(after)) if *after == json!({}) => false,
            // The server stores no zero value of most fields, and still notes who has set it.
            (None, Some(after)) => {
                let zeros = [json!(""), json!(0), json!(false)];
                !after.is_null()
                    && *after != json!([])
                    && !(zeros.contains(after) && sent_before.contains_key(path))
            }
            (Some(before), Some(after)) => !is_same_quantity(path, before, after),
            (before, None) => {
                let is_default = |(end, value): &(&str, &str)| {
                    path.ends_with(end) && before.iter().all(|it| it == value)
                };
                owned.contains_key(path)
                    && !DEFAULTS.iter().any(is_default)
                    && before.iter().all(|it| !it.is_null() && *it != json!({}))
            }
        },
    );
    changes
}

fn is_same_quantity(path: &str, stored: &Value, written: &Value) -> bool {
    let is_quantity = ["resources.", "spec.hard", "spec.limits", "sizeLimit"]
        .iter()
        .any(|it| path.contains(it));
    let amounts = resources::quantity(stored).zip(resources::quantity(written));
    is_quantity
        && amounts.is_some_and(|(one, other)| {
            !resources::exceeds(one, other) && !resources::exceeds(other, one)
        })
}

pub(crate) fn needs_replacement(id: &ObjectId, live: &Value, differences: &[FieldChange]) -> bool {
    let of_kind = IMMUTABLE
        .iter()
        .filter(|it| it.0.split(' ').any(|kind| kind == id.kind));
    let sealed =
        (id.is_config() && live["immutable"] == true).then_some("data binaryData immutable");
    let mut starts = of_kind
        .map(|it| it.1)
        .chain(sealed)
        .flat_map(|it| it.split(' '));
    starts.any(|start| differences.iter().any(|it| it.path.starts_with(start)))
}
