use serde_json::{Value, json};

pub(super) use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server};

/// With these fields merged in.
pub(super) fn with(mut object: Value, fields: Value) -> Value {
    json_patch::merge(&mut object, &fields);
    object
}

pub(super) fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    with(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
        fields,
    )
}

/// A pod's template, with further fields for its container and for itself.
pub(super) fn template(name: &str, image: &str, container: Value, pod: Value) -> Value {
    let container = with(json!({"name": "main", "image": image}), container);
    let spec = with(
        json!({"terminationGracePeriodSeconds": 0, "containers": [container]}),
        pod,
    );
    json!({"metadata": {"labels": {"app": name}}, "spec": spec})
}

/// A Deployment of one replica.
pub(super) fn workload(name: &str, image: &str, container: Value, pod: Value) -> Value {
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template(name, image, container, pod)});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub(super) fn batch(name: &str, image: &str, container: Value, pod: Value) -> Value {
    let pod = with(pod, json!({"restartPolicy": "Never"}));
    object(
        "batch/v1",
        "Job",
        name,
        json!({"spec": {"template": template(name, image, container, pod)}}),
    )
}

pub(super) fn none() -> Value {
    json!({})
}

pub(super) fn env_from(config_map: &str) -> Value {
    json!({"envFrom": [{"configMapRef": {"name": config_map}}]})
}

pub(super) fn env_of(secret: &str, key: &str) -> Value {
    json!({"env": [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}]})
}

pub(super) fn secret(name: &str, data: Value) -> Value {
    object("v1", "Secret", name, json!({"stringData": data}))
}

pub(super) fn asking(cpu: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu}}})
}

pub(super) fn quota(cpu: &str) -> Value {
    object(
        "v1",
        "ResourceQuota",
        "budget",
        json!({"spec": {"hard": {"requests.cpu": cpu}}}),
    )
}

pub(super) fn enforcing(namespace: &str, level: &str) -> Value {
    let labels = json!({"pod-security.kubernetes.io/enforce": level});
    object(
        "v1",
        "Namespace",
        namespace,
        json!({"metadata": {"labels": labels}}),
    )
}

/// What `restricted` asks of a container.
pub(super) fn confined() -> Value {
    json!({"securityContext": {
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }})
}

/// One line each: the check, the component, and the message with its help. The server's own warnings are left out.
pub(super) fn findings_in(plan: &Outcome) -> Vec<String> {
    let document = plan.json();
    let findings = document["clusters"][0]["findings"]
        .as_array()
        .unwrap_or_else(|| panic!("{}", plan.text()));
    let line = |it: &Value| {
        ["check", "component", "message", "help"]
            .map(|key| it[key].as_str().unwrap_or_default())
            .join(" ")
    };
    findings
        .iter()
        .filter(|it| it["check"] != "Notice")
        .map(line)
        .collect()
}

pub(super) fn findings(project: &Project) -> Vec<String> {
    findings_in(&project.run("cluster plan --output json"))
}

/// There is one finding for each of these, which starts with its first text and has the others.
#[track_caller]
pub(super) fn assert_finds(project: &Project, expected: &[&[&str]]) {
    let found = findings(project);
    for texts in expected {
        let is_it =
            |line: &String| line.starts_with(texts[0]) && texts.iter().all(|it| line.contains(it));
        assert!(found.iter().any(is_it), "no {texts:?} in {found:#?}");
    }
    assert_eq!(found.len(), expected.len(), "{found:#?}");
}

pub(super) fn generation(server: &Server, name: &str) -> u64 {
    server.get(&format!("deployment/{name}"))["metadata"]["generation"]
        .as_u64()
        .unwrap()
}
