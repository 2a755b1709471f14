//! An object that makes pods, or is one.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::{ObjectId, server_side};

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(crate) struct Workload<'a> {
    pub id: &'a ObjectId,
    pub body: &'a Value,
    /// The `metadata` and `spec` of its pods.
    pub template: &'a Value,
}

impl ObjectId {
    pub(crate) fn is_workload(&self) -> bool {
        self.makes_pods() || self.is("batch", "CronJob")
    }

    /// Its controller replaces its pods when their template changes.
    pub(crate) fn rolls_its_pods(&self) -> bool {
        self.api_group == "apps" && self.makes_pods() && self.kind != "ReplicaSet"
    }

    pub(crate) fn is_config(&self) -> bool {
        self.is_secret() || self.is("", "ConfigMap")
    }
}

impl<'a> Workload<'a> {
    pub(crate) fn of(id: &'a ObjectId, body: &'a Value) -> Option<Self> {
        let spec = server_side::pod_spec(id).filter(|_| id.is_workload())?;
        let template = body.pointer(spec.strip_suffix("/spec")?)?;
        Some(Self { id, body, template })
    }

    pub(crate) fn pod_spec(&self) -> &'a Value {
        &self.template["spec"]
    }

    /// How many pods of its template it wants at once. For a DaemonSet, that is as far as it has reported.
    pub(crate) fn replicas(&self) -> u64 {
        let spec = &self.body["spec"];
        let of_job = |job: &Value| {
            let most = job["completions"].as_u64().unwrap_or(u64::MAX);
            job["parallelism"].as_u64().unwrap_or(1).min(most)
        };
        match self.id.kind.as_str() {
            _ if spec["suspend"] == true || spec["paused"] == true => 0,
            "Job" => of_job(spec),
            "CronJob" => of_job(&spec["jobTemplate"]["spec"]),
            "DaemonSet" => (self.body["status"]["desiredNumberScheduled"].as_u64()).unwrap_or(1),
            _ => spec["replicas"].as_u64().unwrap_or(1),
        }
    }

    /// It will never start a pod again.
    pub(crate) fn is_finished(&self) -> bool {
        let status = &self.body["status"];
        let has_ended = |it: &Value| {
            (it["type"] == "Complete" || it["type"] == "Failed") && it["status"] == "True"
        };
        !self.body["metadata"]["deletionTimestamp"].is_null()
            || matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
            || self.id.is_job() && items(&status["conditions"]).iter().any(has_ended)
    }

    pub(crate) fn selects(&self, pod: &Value) -> bool {
        match self.id.kind.as_str() {
            "Pod" => pod["metadata"]["name"] == self.id.name,
            _ => selector(&self.body["spec"]["selector"])
                .is_some_and(|it| !it.selects_all() && it.matches(&labels(pod))),
        }
    }

    /// Whether a new template reaches its pods with nobody's help.
    pub(crate) fn rolls_by_itself(&self) -> bool {
        let spec = &self.body["spec"];
        self.id.rolls_its_pods()
            && spec["paused"] != true
            && spec["updateStrategy"]["type"] != "OnDelete"
    }

    /// How many pods a rollout may take away before it has added one. `None` if it never adds first.
    pub(crate) fn most_unavailable(&self) -> Option<u64> {
        let strategy = &self.body["spec"]["strategy"];
        if self.id.kind != "Deployment" || strategy["type"] == "Recreate" {
            return None;
        }
        let share = |key: &str| match &strategy["rollingUpdate"][key] {
            Value::Number(count) => count.as_f64().unwrap_or_default(),
            other => {
                let percent = other.as_str().and_then(|it| it.strip_suffix('%'));
                percent.and_then(|it| it.parse().ok()).unwrap_or(25.0) * self.replicas() as f64
                    / 100.0
            }
        };
        let unavailable = share("maxUnavailable").floor() as u64;
        Some(unavailable.max(u64::from(share("maxSurge") == 0.0)))
    }

    /// Why none of its pods serves for a while, when they are replaced.
    pub(crate) fn downtime(&self) -> Option<&'static str> {
        match (
            self.id.kind.as_str(),
            self.most_unavailable(),
            self.replicas(),
        ) {
            ("Deployment", None, 1) => Some("it has one replica, and the strategy `Recreate`"),
            ("Deployment", None, _) => Some("it has the strategy `Recreate`"),
            ("Deployment", Some(unavailable), replicas) if unavailable >= replicas => {
                Some("its strategy lets every replica be unavailable")
            }
            ("StatefulSet", _, 1) => Some("it has one replica"),
            _ => None,
        }
    }
}

/// None, if it is no list.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Init containers first.
pub(crate) fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> + Clone {
    (items(&pod_spec["initContainers"]).iter()).chain(items(&pod_spec["containers"]))
}

pub(crate) fn images(pod_spec: &Value) -> impl Iterator<Item = &str> {
    containers(pod_spec).filter_map(|it| it["image"].as_str())
}

pub(crate) fn labels(object: &Value) -> Labels {
    texts(&object["metadata"]["labels"])
}

pub(crate) fn texts(map: &Value) -> Labels {
    let fields = map.as_object().into_iter().flatten();
    let pairs = fields.filter_map(|(key, it)| Some((key.clone(), it.as_str()?.to_owned())));
    pairs.collect()
}

/// Of `matchLabels` and `matchExpressions`.
pub(crate) fn selector(written: &Value) -> Option<Selector> {
    LabelSelector::deserialize(written).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn knows_which_rollouts_leave_no_pod_serving() {
        let rolling = |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        for (kind, replicas, strategy, is_down) in [
            ("Deployment", 1, json!(null), false),
            ("Deployment", 3, json!({"type": "Recreate"}), true),
            ("Deployment", 1, rolling(json!(0), json!(1)), true),
            ("Deployment", 1, rolling(json!(0), json!("25%")), true),
            ("Deployment", 2, rolling(json!(0), json!(1)), false),
            ("Deployment", 4, rolling(json!(1), json!("100%")), true),
            ("StatefulSet", 1, json!(null), true),
            ("StatefulSet", 2, json!(null), false),
            ("DaemonSet", 1, json!(null), false),
        ] {
            let id = ObjectId::new("apps", kind, "shop", "web");
            let body =
                json!({"spec": {"replicas": replicas, "strategy": strategy, "template": {}}});
            let downtime = Workload::of(&id, &body).unwrap().downtime();
            assert_eq!(downtime.is_some(), is_down, "{kind} {body}");
        }
    }
}
