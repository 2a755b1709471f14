//! What keeps a workload's pods from running, in their own words.

use serde_json::Value;

use super::ObjectId;
use super::workload::{Workload, items};

/// Every container waits with one of these for a while.
const ORDINARY: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub(crate) struct Trouble<'a> {
    pub pod: &'a Value,
    /// Such as `ImagePullBackOff`.
    pub reason: &'a str,
    message: &'a str,
}

impl Trouble<'_> {
    /// Only another template would help. A missing Secret may come, a node may join, and a crash may pass.
    pub(crate) fn is_lasting(&self) -> bool {
        let says = |words: &[&str]| words.iter().any(|it| self.message.contains(it));
        match self.reason {
            "InvalidImageName" | "ErrImageNeverPull" => true,
            "ErrImagePull" | "ImagePullBackOff" => {
                says(&[": not found", "manifest unknown", "no match for platform"])
            }
            "CreateContainerConfigError" => says(&["runAsNonRoot", "non-root policy"]),
            _ => false,
        }
    }
}

impl std::fmt::Display for Trouble<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self.pod["metadata"]["name"].as_str().unwrap_or_default();
        let separator = if self.message.is_empty() { "" } else { ": " };
        write!(
            formatter,
            "pod {name}: {}{separator}{}",
            self.reason, self.message
        )
    }
}

/// That of the newest of its pods that has any.
pub(crate) fn of<'a>(
    id: &ObjectId,
    live: &Value,
    pods: impl Iterator<Item = &'a Value>,
) -> Option<Trouble<'a>> {
    let workload = Workload {
        id,
        body: live,
        template: &Value::Null,
    };
    let own =
        pods.filter(|it| it["metadata"]["deletionTimestamp"].is_null() && workload.selects(it));
    own.filter_map(of_pod)
        .max_by_key(|it| it.pod["metadata"]["creationTimestamp"].as_str())
}

fn of_pod(pod: &Value) -> Option<Trouble<'_>> {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]));
    let unscheduled = items(&status["conditions"])
        .iter()
        .filter(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    containers
        .map(|it| &it["state"]["waiting"])
        .chain(unscheduled)
        .find_map(|state| {
            let reason = state["reason"]
                .as_str()
                .filter(|it| !ORDINARY.contains(it))?;
            Some(Trouble {
                pod,
                reason,
                message: state["message"].as_str().unwrap_or_default(),
            })
        })
}

/// The pod with only what [`of`] and [`is_current`] read.
pub(crate) fn essentials(mut pod: Value) -> Value {
    let unused =
        serde_json::json!({"spec": null, "metadata": {"managedFields": null, "annotations": null}});
    json_patch::merge(&mut pod, &unused);
    pod
}

/// Whether the pod is made from the workload's present template, and not one that this is to replace.
/// `owner` is the pod's ReplicaSet, if it has one.
pub(crate) fn is_current(id: &ObjectId, live: &Value, pod: &Value, owner: &Value) -> bool {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    let (own, labels) = (&live["metadata"], &pod["metadata"]["labels"]);
    let is_seen = live["status"]["observedGeneration"] == own["generation"];
    let (has, wanted) = match id.kind.as_str() {
        "Deployment" => (
            &owner["metadata"]["annotations"][REVISION],
            &own["annotations"][REVISION],
        ),
        "StatefulSet" => (
            &labels["controller-revision-hash"],
            &live["status"]["updateRevision"],
        ),
        "DaemonSet" => (
            &labels["pod-template-generation"],
            &own["annotations"]["deprecated.daemonset.template.generation"],
        ),
        "Pod" => return pod["metadata"]["uid"] == own["uid"],
        _ => return super::stateful_set::is_owned_by(pod, live),
    };
    is_seen && !has.is_null() && has == wanted
}
