//! Whether a live object has done what its manifest asks: an object in, a verdict out.

use serde_json::Value;

use super::{ObjectId, builtin};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    Waiting(String),
    /// Waiting longer would not help.
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

impl Readiness {
    /// Why it is not ready.
    pub(crate) fn reason(&self) -> Option<&str> {
        match self {
            Ready => None,
            Waiting(reason) | Failed(reason) => Some(reason),
        }
    }
}

pub(crate) fn of(id: &ObjectId, live: &Value) -> Readiness {
    let (spec, status) = (&live["spec"], &live["status"]);
    if !live["metadata"]["deletionTimestamp"].is_null() && !id.is_job() {
        return Waiting("it is being deleted".into());
    }
    // It has never had a pod and wants none, so its controller has nothing to report.
    if id.makes_pods() && spec["replicas"] == 0 && live["metadata"]["generation"] == 1 {
        return Ready;
    }
    // A status that speaks of an older generation says nothing about this one.
    let reports_generation = id.api_group == "apps" && id.makes_pods();
    let observed = status["observedGeneration"]
        .as_i64()
        .or(reports_generation.then_some(0));
    if observed.is_some_and(|observed| observed < count(&live["metadata"]["generation"])) {
        return Waiting("its controller has not seen this version yet".into());
    }
    match (id.api_group.as_str(), id.kind.as_str()) {
        ("apps", "Deployment") => deployment(spec, status),
        ("apps", "StatefulSet") => stateful_set(spec, status),
        ("apps", "DaemonSet") => daemon_set(spec, status),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => reached(
            &status["availableReplicas"],
            replicas(spec),
            "replicas are available",
        )
        .or_else(|| surplus(spec, status))
        .unwrap_or(Ready),
        ("batch", "Job") => job(live),
        ("", "Pod") => pod(live),
        ("", "PersistentVolumeClaim") => match status["phase"].as_str() {
            Some("Bound") => Ready,
            Some("Lost") => Failed("its volume is lost".into()),
            _ => Waiting("it is not bound to a volume".into()),
        },
        ("", "Service")
            if spec["type"] == "LoadBalancer" && status["loadBalancer"]["ingress"][0].is_null() =>
        {
            Waiting("its load balancer has no address".into())
        }
        ("apiextensions.k8s.io", _) => match find_condition(status, "NamesAccepted", "False") {
            Some(refused) => Failed(describe(refused)),
            None => condition(live, "Established"),
        },
        ("apiregistration.k8s.io", _) => condition(live, "Available"),
        (group, _) if builtin::is_group(group) => Ready,
        _ => custom_resource(live),
    }
}

/// Ready once the condition of this type is `True` for the object's present generation.
pub(crate) fn condition(live: &Value, condition_type: &str) -> Readiness {
    let Some(found) = conditions(&live["status"]).find(|found| found["type"] == condition_type)
    else {
        return Waiting(format!("it has no {condition_type} condition yet"));
    };
    if is_outdated(found, live) {
        Waiting(format!(
            "its {condition_type} condition is for an older version"
        ))
    } else if found["status"] == "True" {
        Ready
    } else {
        Waiting(describe(found))
    }
}

pub(crate) fn field(live: &Value, path: &[String], values: &[String]) -> Readiness {
    let (name, wanted) = (path.join("."), values.join(" or "));
    match super::fields::at(live, path).and_then(super::fields::scalar_text) {
        Some(value) if values.contains(&value) => Ready,
        // Any other field may hold a secret.
        Some(value) if path[0] == "status" => {
            Waiting(format!("its `{name}` is {value}, not {wanted}"))
        }
        _ => Waiting(format!("its `{name}` is not {wanted} yet")),
    }
}

/// For a hook, which counts once it has run to its end, or for most kinds once it exists.
pub(crate) fn finished(id: &ObjectId, live: &Value) -> Readiness {
    let is_pod = id.is("", "Pod");
    if !is_pod && !id.is_job() && !id.is_definition() {
        return Ready;
    }
    match of(id, live) {
        Ready if is_pod && live["status"]["phase"] != "Succeeded" => {
            Waiting("it has not finished".into())
        }
        Ready if id.is_job() && !is_complete(live) => Waiting("it is suspended".into()),
        verdict => verdict,
    }
}

/// Whether it can become ready only where pods run.
pub(crate) fn needs_nodes(id: &ObjectId, live: &Value) -> bool {
    (id.makes_pods() && live["spec"]["replicas"] != 0)
        || id.is("", "PersistentVolumeClaim")
        || (id.is("", "Service") && live["spec"]["type"] == "LoadBalancer")
        || (id.is("apiregistration.k8s.io", "APIService") && !live["spec"]["service"].is_null())
}

/// Large parts that no verdict reads, each as its parent and the keys there.
const BULKY: [(&str, &[&str]); 3] = [
    ("", &["data", "binaryData"]),
    ("/metadata", &["managedFields", "annotations"]),
    ("/spec", &["template", "versions"]),
];

/// Whether [`essentials`] keeps this field.
pub(crate) fn is_watched(path: &[String]) -> bool {
    let pointer = format!("/{}/", path.join("/"));
    let holds_it = |(parent, keys): &(&str, &[&str])| {
        keys.iter()
            .any(|key| pointer.starts_with(&format!("{parent}/{key}/")))
    };
    !BULKY.iter().any(holds_it)
}

/// What a watch keeps of an object.
pub(crate) fn essentials(mut live: Value) -> Value {
    for (parent, keys) in BULKY {
        if let Some(Value::Object(fields)) = live.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    }
    live
}

fn deployment(spec: &Value, status: &Value) -> Readiness {
    let wanted = replicas(spec);
    if spec["paused"] == true {
        return Ready;
    }
    if let Some(failure) = find_condition(status, "ReplicaFailure", "True") {
        return Waiting(describe(failure));
    }
    if let Some(stalled) = find_condition(status, "Progressing", "False")
        .filter(|found| found["reason"] == "ProgressDeadlineExceeded")
    {
        return Failed(describe(stalled));
    }
    let old = count(&status["replicas"]) - count(&status["updatedReplicas"]);
    reached(&status["updatedReplicas"], wanted, "replicas are updated")
        .or_else(|| {
            reached(
                &status["availableReplicas"],
                wanted,
                "replicas are available",
            )
        })
        .or_else(|| (old > 0).then(|| Waiting(format!("{old} old replicas are still running"))))
        .or_else(|| surplus(spec, status))
        .unwrap_or(Ready)
}

fn stateful_set(spec: &Value, status: &Value) -> Readiness {
    let strategy = &spec["updateStrategy"];
    let to_update = match strategy["type"].as_str() {
        Some("OnDelete") => 0,
        _ => replicas(spec) - count(&strategy["rollingUpdate"]["partition"]),
    };
    reached(
        &status["readyReplicas"],
        replicas(spec),
        "replicas are ready",
    )
    .or_else(|| {
        reached(
            &status["updatedReplicas"],
            to_update,
            "replicas are updated",
        )
    })
    .or_else(|| surplus(spec, status))
    .unwrap_or(Ready)
}

/// A workload that scales down is done once the pods that it no longer wants are gone.
fn surplus(spec: &Value, status: &Value) -> Option<Readiness> {
    let extra = count(&status["replicas"]) - replicas(spec);
    (extra > 0).then(|| Waiting(format!("{extra} surplus replicas are still running")))
}

fn daemon_set(spec: &Value, status: &Value) -> Readiness {
    let nodes = count(&status["desiredNumberScheduled"]);
    let to_update = if spec["updateStrategy"]["type"] == "OnDelete" {
        0
    } else {
        nodes
    };
    reached(
        &status["updatedNumberScheduled"],
        to_update,
        "pods are updated",
    )
    .or_else(|| reached(&status["numberAvailable"], nodes, "pods are available"))
    .unwrap_or(Ready)
}

fn job(live: &Value) -> Readiness {
    let status = &live["status"];
    if let Some(failure) = find_condition(status, "Failed", "True") {
        Failed(describe(failure))
    } else if is_complete(live) {
        Ready
    } else if !live["metadata"]["deletionTimestamp"].is_null() {
        Failed("it was deleted before it completed".into())
    } else if live["spec"]["suspend"] == true {
        Ready
    } else {
        Waiting("it has not completed".into())
    }
}

fn is_complete(job: &Value) -> bool {
    find_condition(&job["status"], "Complete", "True").is_some()
}

fn pod(live: &Value) -> Readiness {
    let status = &live["status"];
    let containers = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| status[list].as_array().into_iter().flatten());
    let stuck = containers
        .map(|container| &container["state"]["waiting"])
        .find(|waiting| waiting.is_object());
    let unscheduled = find_condition(status, "PodScheduled", "False");
    match (status["phase"].as_str(), stuck.or(unscheduled)) {
        (Some("Succeeded"), _) => Ready,
        (Some("Failed"), _) => Failed(format!("it failed{}", explanation(status))),
        (_, Some(cause)) => Waiting(format!("it cannot start{}", explanation(cause))),
        _ if live["spec"]["nodeName"].is_null() => Waiting("it is Pending, on no node".into()),
        _ => condition(live, "Ready"),
    }
}

/// One with no status looks ready, which is what `wait_for` is for.
fn custom_resource(live: &Value) -> Readiness {
    let status = &live["status"];
    let stalled = find_condition(status, "Stalled", "True");
    if let Some(stalled) = stalled.filter(|found| !is_outdated(found, live)) {
        return Failed(describe(stalled));
    }
    match stalled.or(find_condition(status, "Reconciling", "True")) {
        Some(unfinished) => Waiting(describe(unfinished)),
        None if conditions(status).any(|found| found["type"] == "Ready") => {
            condition(live, "Ready")
        }
        None => Ready,
    }
}

fn is_outdated(condition: &Value, live: &Value) -> bool {
    let observed = condition["observedGeneration"].as_i64();
    observed.is_some_and(|observed| observed < count(&live["metadata"]["generation"]))
}

fn reached(have: &Value, wanted: i64, what: &str) -> Option<Readiness> {
    (count(have) < wanted).then(|| Waiting(format!("{} of {wanted} {what}", count(have))))
}

fn count(number: &Value) -> i64 {
    number.as_i64().unwrap_or(0)
}

fn replicas(spec: &Value) -> i64 {
    spec["replicas"].as_i64().unwrap_or(1)
}

fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    status["conditions"].as_array().into_iter().flatten()
}

fn find_condition<'a>(status: &'a Value, condition_type: &str, state: &str) -> Option<&'a Value> {
    conditions(status).find(|found| found["type"] == condition_type && found["status"] == state)
}

fn describe(condition: &Value) -> String {
    let text = |key: &str| condition[key].as_str().unwrap_or("Unknown").to_owned();
    format!(
        "{} is {}{}",
        text("type"),
        text("status"),
        explanation(condition)
    )
}

fn explanation(state: &Value) -> String {
    let parts = ["reason", "message"]
        .into_iter()
        .filter_map(|key| state[key].as_str());
    parts
        .filter(|part| !part.is_empty())
        .flat_map(|part| [": ", part])
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(group: &str, kind: &str, spec: Value, status: Value) -> Readiness {
        let live = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        of(&ObjectId::new(group, kind, "default", "one"), &live)
    }

    #[test]
    fn a_rollout_is_ready_only_when_the_new_generation_has_replaced_the_old() {
        let rollout = |observed, total, updated, available| {
            let status = json!({"observedGeneration": observed, "replicas": total, "updatedReplicas": updated, "availableReplicas": available});
            verdict("apps", "Deployment", json!({"replicas": 2}), status)
        };
        assert_eq!(rollout(2, 2, 2, 2), Ready);
        assert_eq!(
            rollout(1, 2, 2, 2),
            Waiting("its controller has not seen this version yet".into())
        );
        assert_eq!(
            rollout(2, 3, 1, 2),
            Waiting("1 of 2 replicas are updated".into())
        );
        assert_eq!(
            rollout(2, 3, 2, 2),
            Waiting("1 old replicas are still running".into())
        );
        assert_eq!(
            rollout(2, 2, 2, 1),
            Waiting("1 of 2 replicas are available".into())
        );
    }

    #[test]
    fn a_workload_with_no_replicas_is_awaited_only_if_it_may_have_had_some() {
        let at = |generation| {
            let live = json!({"metadata": {"generation": generation}, "spec": {"replicas": 0}});
            of(
                &ObjectId::new("apps", "Deployment", "default", "one"),
                &live,
            )
        };
        assert_eq!(at(1), Ready);
        assert_eq!(
            at(2),
            Waiting("its controller has not seen this version yet".into())
        );
    }

    #[test]
    fn a_partition_limits_what_a_stateful_set_must_update() {
        let status = json!({"observedGeneration": 2, "readyReplicas": 3, "updatedReplicas": 1});
        let spec = |partition| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
        assert_eq!(
            verdict("apps", "StatefulSet", spec(2), status.clone()),
            Ready
        );
        assert_eq!(
            verdict("apps", "StatefulSet", spec(0), status),
            Waiting("1 of 3 replicas are updated".into())
        );
    }

    #[test]
    fn a_stalled_rollout_has_failed_and_one_that_scales_down_is_awaited() {
        let stalled = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        let status = json!({"observedGeneration": 2, "conditions": stalled});
        assert_eq!(
            verdict("apps", "Deployment", json!({}), status),
            Failed("Progressing is False: ProgressDeadlineExceeded".into())
        );
        let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3, "availableReplicas": 3});
        for kind in ["Deployment", "StatefulSet", "ReplicaSet"] {
            assert_eq!(
                verdict("apps", kind, json!({"replicas": 1}), status.clone()),
                Waiting("2 surplus replicas are still running".into())
            );
        }
    }

    #[test]
    fn a_condition_of_an_older_generation_settles_nothing() {
        let widget = |name, generation| {
            let condition =
                json!({"type": name, "status": "True", "observedGeneration": generation});
            verdict(
                "example.com",
                "Widget",
                json!({}),
                json!({"conditions": [condition]}),
            )
        };
        assert_eq!(widget("Ready", 2), Ready);
        assert!(matches!(widget("Ready", 1), Waiting(_)));
        assert!(matches!(widget("Stalled", 2), Failed(_)));
        assert!(matches!(widget("Stalled", 1), Waiting(_)));
    }

    #[test]
    fn a_job_must_complete() {
        let job = |conditions| {
            verdict(
                "batch",
                "Job",
                json!({}),
                json!({"active": 1, "conditions": conditions}),
            )
        };
        assert_eq!(job(json!([])), Waiting("it has not completed".into()));
        assert_eq!(job(json!([{"type": "Complete", "status": "True"}])), Ready);
        let failed =
            json!([{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}]);
        assert_eq!(
            job(failed),
            Failed("Failed is True: BackoffLimitExceeded".into())
        );
    }

    #[test]
    fn a_pod_names_why_it_cannot_start() {
        let status =
            json!({"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]});
        assert_eq!(
            verdict("", "Pod", json!({}), status),
            Waiting("it cannot start: ImagePullBackOff".into())
        );
    }

    #[test]
    fn a_custom_resource_is_ready_unless_it_says_otherwise() {
        let widget = |status| verdict("example.com", "Widget", json!({}), status);
        assert_eq!(widget(Value::Null), Ready);
        let unready =
            json!({"conditions": [{"type": "Ready", "status": "False", "message": "no disk"}]});
        assert_eq!(widget(unready), Waiting("Ready is False: no disk".into()));
    }
}
