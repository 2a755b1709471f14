//! A Node object: what it says, and the patches that keep its labels and taints in step. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::{NodeCondition, NodeSpec, NodeStatus, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::spec::{Host, Spec};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const POOL_LABEL: &str = "stackctl/pool";
/// The keys that stackctl set, so that it removes only those.
const MANAGED_ANNOTATION: &str = "stackctl/managed";
/// Tells stackctl's cordon from a user's, which it leaves.
const CORDON_ANNOTATION: &str = "stackctl/cordoned";
/// kubeadm sets it on controllers, and MetalLB then announces no address from them.
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// The controller manager sets and removes these, some time after the node's state has changed.
const STATE_TAINTS: [&str; 3] = [
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

/// Unlike in `ObjectMeta`, what is absent is empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<String>,
}

impl std::fmt::Display for Metadata {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Default, Deserialize, PartialEq, Serialize)]
struct Managed {
    labels: BTreeSet<String>,
    taints: BTreeSet<String>,
}

/// A merge patch, and what it does in words.
pub struct Relabelling {
    pub patch: Value,
    pub differences: Vec<String>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|it| it.status == "True")
    }

    pub fn is_cordoned(&self) -> bool {
        self.spec.unschedulable == Some(true)
    }

    /// Whether its kubelet reports, ready or not.
    pub fn is_alive(&self) -> bool {
        (self.ready_condition()).is_some_and(|ready| ready.status != "Unknown")
    }

    /// A taint that says it is cordoned or not ready, though it is neither any more.
    pub fn outdated_taint(&self) -> Option<&str> {
        let mut keys = self
            .spec
            .taints
            .iter()
            .flatten()
            .map(|taint| taint.key.as_str());
        keys.find(|key| STATE_TAINTS.contains(key))
            .filter(|_| self.is_ready() && !self.is_cordoned())
    }

    pub fn ready_message(&self) -> &str {
        (self.ready_condition()).map_or("it has not reported yet", |it| text(&it.message))
    }

    pub fn kubelet_version(&self) -> &str {
        (self.status.node_info.as_ref()).map_or("", |it| it.kubelet_version.trim_start_matches('v'))
    }

    pub fn pod_range(&self) -> Option<Ipv4Net> {
        text(&self.spec.pod_cidr).parse().ok()
    }

    pub fn internal_address(&self) -> Option<Ipv4Addr> {
        (self.status.addresses.iter().flatten())
            .filter(|address| address.type_ == "InternalIP")
            .find_map(|address| address.address.parse().ok())
    }

    pub fn cordon(&self) -> Option<Value> {
        (!self.is_cordoned()).then(|| cordon_patch(json!(true), json!("true")))
    }

    pub fn uncordon(&self) -> Option<Value> {
        self.annotation(CORDON_ANNOTATION)
            .map(|_| cordon_patch(Value::Null, Value::Null))
    }

    pub fn relabel(&self, spec: &Spec, host: &Host) -> Option<Relabelling> {
        let managed = self
            .annotation(MANAGED_ANNOTATION)
            .map(serde_json::from_str::<Managed>);
        let before = managed.and_then(Result::ok).unwrap_or_default();
        let (labels, taints) = (labels(host), taints(spec, host));
        let after = Managed {
            labels: labels.keys().cloned().collect(),
            taints: taints.iter().map(|taint| taint.key.clone()).collect(),
        };

        let mut differences = Vec::new();
        let mut label_patch = Map::new();
        let mut keys: BTreeSet<_> = before.labels.union(&after.labels).cloned().collect();
        if host.is_controller() && !spec.has_worker_pool {
            keys.insert(NO_LOAD_BALANCERS.to_owned());
        }
        for key in &keys {
            let wanted = labels.get(key).map(String::as_str);
            if self.metadata.labels.get(key).map(String::as_str) != wanted {
                label_patch.insert(key.clone(), json!(wanted));
                differences.push(match wanted {
                    Some(value) => format!("set the label {key}={value}"),
                    None => format!("remove the label {key}"),
                });
            }
        }

        let is_ours =
            |taint: &Taint| before.taints.contains(&taint.key) || after.taints.contains(&taint.key);
        let all = self.spec.taints.iter().flatten().cloned();
        let (ours, others): (Vec<_>, Vec<_>) = all.partition(is_ours);
        let spell = |taints: &[Taint]| taints.iter().map(spelling).collect::<BTreeSet<_>>();
        let (present, wanted) = (spell(&ours), spell(&taints));
        differences.extend(
            present
                .difference(&wanted)
                .map(|taint| format!("remove the taint {taint}")),
        );
        differences.extend(
            wanted
                .difference(&present)
                .map(|taint| format!("set the taint {taint}")),
        );

        if differences.is_empty() && before == after {
            return None;
        }
        if differences.is_empty() {
            differences.push("note which labels and taints are stackctl's".to_owned());
        }
        let mut patch = json!({"metadata": {
            "labels": label_patch,
            "annotations": {MANAGED_ANNOTATION: json!(after).to_string()},
        }});
        if present != wanted {
            // The list is replaced whole, so it must be the one that was read.
            patch["metadata"]["resourceVersion"] = json!(self.metadata.resource_version);
            patch["spec"] = json!({"taints": ([others, taints].concat())});
        }
        Some(Relabelling { patch, differences })
    }

    fn ready_condition(&self) -> Option<&NodeCondition> {
        (self.status.conditions.iter().flatten()).find(|it| it.type_ == "Ready")
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.get(name).map(String::as_str)
    }
}

fn labels(host: &Host) -> BTreeMap<String, String> {
    let mut labels = host.labels.clone();
    if host.is_controller() {
        labels.insert(CONTROL_PLANE.to_owned(), String::new());
    } else if let Some(pool) = &host.pool {
        labels.insert(POOL_LABEL.to_owned(), pool.clone());
    }
    labels
}

pub fn taints(spec: &Spec, host: &Host) -> Vec<Taint> {
    let mut taints = host.taints.clone();
    if host.is_controller() && spec.has_worker_pool {
        taints.insert(CONTROL_PLANE.to_owned(), ":NoSchedule".to_owned());
    }
    let taint = |(key, written): (&String, &String)| {
        let (value, effect) = written.rsplit_once(':').unwrap_or(("", written));
        Taint {
            key: key.clone(),
            value: Some(value.to_owned()),
            effect: effect.to_owned(),
            time_added: None,
        }
    };
    taints.iter().map(taint).collect()
}

fn cordon_patch(unschedulable: Value, annotation: Value) -> Value {
    json!({
        "metadata": {"annotations": {CORDON_ANNOTATION: annotation}},
        "spec": {"unschedulable": unschedulable},
    })
}

fn spelling(taint: &Taint) -> String {
    format!("{}={}:{}", taint.key, text(&taint.value), taint.effect)
}

/// To the API, an absent string is an empty one.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}
