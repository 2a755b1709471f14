//! The Pod Security Standards, for a level that a namespace does not have yet. Otherwise the server is
//! asked. It has the controls that manifests commonly break, so it errs towards admitting.

use serde_json::Value;

use super::workload::{containers, items};

pub(crate) const LABEL: &str = "pod-security.kubernetes.io/enforce";
const BASELINE_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const RESTRICTED_VOLUMES: &str = "name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// Earlier versions of the standards lack some of the controls.
const SETTLED_SINCE: u32 = 25;

/// The level that a namespace enforces, unless it pins an old version of it.
pub(crate) fn level(namespace: &Value) -> Option<&str> {
    let labels = &namespace["metadata"]["labels"];
    let minor = (labels[format!("{LABEL}-version")].as_str())
        .and_then(|it| it.strip_prefix("v1.")?.parse::<u32>().ok());
    labels[LABEL]
        .as_str()
        .filter(|_| minor.is_none_or(|it| it >= SETTLED_SINCE))
}

/// What the pod does that the level forbids.
pub(crate) fn violations(level: &str, pod: &Value) -> Vec<&'static str> {
    let mut controls = Vec::new();
    if level == "baseline" || level == "restricted" {
        controls.extend(baseline(pod));
    }
    if level == "restricted" && pod["os"]["name"] != "windows" {
        controls.extend(restricted(pod));
    }
    controls
        .into_iter()
        .filter(|it| it.0)
        .map(|it| it.1)
        .collect()
}

fn contexts(pod: &Value) -> impl Iterator<Item = &Value> {
    containers(pod).map(|it| &it["securityContext"])
}

fn adds_other_than(pod: &Value, allowed: &str) -> bool {
    let mut added = contexts(pod).flat_map(|it| items(&it["capabilities"]["add"]));
    added.any(|it| allowed.split_whitespace().all(|name| it != name))
}

fn baseline(pod: &Value) -> [(bool, &'static str); 6] {
    let mut ports = containers(pod).flat_map(|it| items(&it["ports"]));
    let mut all = contexts(pod).chain([&pod["securityContext"]]);
    [
        (
            ["hostNetwork", "hostPID", "hostIPC"]
                .iter()
                .any(|it| pod[it] == true),
            "it shares a namespace of the host",
        ),
        (
            contexts(pod).any(|it| it["privileged"] == true),
            "it is privileged",
        ),
        (
            adds_other_than(pod, BASELINE_CAPABILITIES),
            "it adds capabilities",
        ),
        (
            items(&pod["volumes"])
                .iter()
                .any(|it| it["hostPath"].is_object()),
            "it has a hostPath volume",
        ),
        (
            ports.any(|it| it["hostPort"].as_u64() > Some(0)),
            "it has a hostPort",
        ),
        (
            all.any(|it| it["seccompProfile"]["type"] == "Unconfined"),
            "its seccompProfile is Unconfined",
        ),
    ]
}

fn restricted(pod: &Value) -> [(bool, &'static str); 6] {
    let any_has = |pointer: &str, is_wrong: fn(&Value) -> bool| {
        contexts(pod).any(|own| {
            let mut set = [own, &pod["securityContext"]]
                .into_iter()
                .filter_map(|it| it.pointer(pointer));
            is_wrong(set.find(|it| !it.is_null()).unwrap_or(&Value::Null))
        })
    };
    let may_be_root =
        any_has("/runAsNonRoot", |it| it != true) || any_has("/runAsUser", |it| it == 0);
    let volumes = items(&pod["volumes"]).iter().filter_map(Value::as_object);
    let mut sources = volumes.flatten().filter(|(_, it)| !it.is_null());
    let drops_all = |it: &Value| items(&it["capabilities"]["drop"]).contains(&"ALL".into());
    [
        (
            sources.any(|(key, _)| RESTRICTED_VOLUMES.split(' ').all(|it| it != key)),
            "it has a restricted type of volume",
        ),
        (
            contexts(pod).any(|it| it["allowPrivilegeEscalation"] != false),
            "allowPrivilegeEscalation is not false",
        ),
        (
            may_be_root && pod["hostUsers"] != false,
            "it may run as root",
        ),
        (
            any_has("/seccompProfile/type", Value::is_null),
            "it has no seccompProfile",
        ),
        (
            !contexts(pod).all(drops_all),
            "it does not drop ALL capabilities",
        ),
        (
            adds_other_than(pod, "NET_BIND_SERVICE"),
            "it adds a capability other than NET_BIND_SERVICE",
        ),
    ]
}
