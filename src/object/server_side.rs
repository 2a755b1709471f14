//! A manifest as server-side apply must be given it, to mean what its author meant.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::diff::FieldChange;
use super::{ObjectId, builtin, fields};

/// What `kubectl get -o yaml` adds, and the server would refuse or take for a precondition.
const SERVER_METADATA: [&str; 6] = [
    "resourceVersion",
    "uid",
    "managedFields",
    "creationTimestamp",
    "generation",
    "selfLink",
];

/// By kind, the fields that the server or a controller fills in where a manifest leaves them empty.
const FILLED_IN: [(&str, &str); 12] = [
    ("APIService", "spec.caBundle"),
    (
        "CustomResourceDefinition",
        "spec.conversion.webhook.clientConfig.caBundle",
    ),
    (
        "MutatingWebhookConfiguration",
        "webhooks.clientConfig.caBundle",
    ),
    (
        "ValidatingWebhookConfiguration",
        "webhooks.clientConfig.caBundle",
    ),
    ("PersistentVolumeClaim", "spec.volumeName"),
    ("Pod", "spec.nodeName"),
    ("Service", "spec.clusterIP"),
    ("Service", "spec.clusterIPs"),
    ("Service", "spec.healthCheckNodePort"),
    ("Service", "spec.ports.nodePort"),
    ("ServiceAccount", "imagePullSecrets"),
    ("ServiceAccount", "secrets"),
];

/// With one of these annotations, a controller overwrites whatever `caBundle` there is.
const INJECTS_AUTHORITY: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// Whether the server sets this field again, whoever has owned it.
pub(crate) fn is_put_back(id: &ObjectId, path: &str) -> bool {
    id.is("", "Namespace")
        && [
            "metadata.labels[\"kubernetes.io/metadata.name\"]",
            "spec.finalizers[0]",
        ]
        .contains(&path)
}

/// Takes out what belongs to the server, and gives a Secret's values their stored name.
pub(crate) fn tidy(id: &ObjectId, body: &mut Value) {
    if let Some(Value::Object(metadata)) = body.get_mut("metadata") {
        metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    }
    if !id.is_secret() {
        return;
    }
    // The server never removes a key that was applied as `stringData`.
    let encode = |(key, text): (&String, &Value)| {
        let text = if text.is_null() { "" } else { text.as_str()? };
        Some((key.clone(), STANDARD.encode(text).into()))
    };
    let encoded: Option<Map<_, _>> = body["stringData"]
        .as_object()
        .and_then(|texts| texts.iter().map(encode).collect());
    if let (Some(encoded), Some(body)) = (encoded, body.as_object_mut())
        && let Some(data) = map_in(body, "data")
    {
        data.extend(encoded);
        body.remove("stringData");
    }
}

/// Leaves out the fields that others fill in. Sent empty, they would be ours, and drift for ever.
pub(crate) fn leave_to_controllers(id: &ObjectId, body: &mut Value) {
    if !builtin::is_group(&id.api_group) {
        return;
    }
    if id.kind == "ClusterRole" && !body["aggregationRule"].is_null() {
        remove_where(body, "rules", &|_| true);
    }
    if body["type"] == "kubernetes.io/service-account-token"
        && let Some(Value::Object(data)) = body.get_mut("data")
    {
        data.retain(|_, value| !is_placeholder(value));
    }
    let annotations = &body["metadata"]["annotations"];
    let is_injected = INJECTS_AUTHORITY
        .iter()
        .any(|key| !annotations[key].is_null());
    for (_, path) in FILLED_IN.iter().filter(|(kind, _)| *kind == id.kind) {
        let always = is_injected && path.ends_with("caBundle");
        remove_where(body, path, &|value| always || is_placeholder(value));
    }
}

/// A pod's account has two names, and the server copies either into the other. So the one that we
/// never sent would bring an old account back. `owned` is the part of the live object that is ours.
pub(crate) fn align_account_names(id: &ObjectId, body: &mut Value, owned: &Value) {
    const NAMES: [&str; 2] = ["serviceAccountName", "serviceAccount"];
    let Some(pointer) = pod_spec(id) else {
        return;
    };
    let had_one =
        (owned.pointer(pointer)).is_some_and(|spec| NAMES.iter().any(|name| !spec[name].is_null()));
    if let Some(Value::Object(spec)) = body.pointer_mut(pointer) {
        let [current, older] = NAMES.map(|name| spec.get(name).filter(|it| !is_placeholder(it)));
        if current.is_none() && (had_one || older.is_some()) {
            let account = older.cloned().unwrap_or("".into());
            spec.extend(NAMES.map(|name| (name.to_owned(), account.clone())));
        }
    }
}

/// The server keeps a Service's address families where an update leaves them out, so their default is sent.
pub(crate) fn reset_address_families(id: &ObjectId, body: &mut Value, owned: &Value) {
    let spec = &body["spec"];
    let has_no_say =
        is_headless(body) && spec["selector"].is_null() || spec["type"] == "ExternalName";
    if id.is("", "Service")
        && !owned["spec"]["ipFamilyPolicy"].is_null()
        && !has_no_say
        && let Some(Value::Object(spec)) = body.get_mut("spec")
    {
        spec.entry("ipFamilyPolicy").or_insert("SingleStack".into());
    }
}

/// AKS adds rules to each webhook's `namespaceSelector`, which the server takes as one field. Those
/// that it has added are sent too, or each apply would take them away until it comes again.
pub(crate) fn keep_enforced_selectors(body: &mut Value, live: &Value) {
    const KEYS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];
    const RULES: &str = "/namespaceSelector/matchExpressions";
    if !fields::is_managed_by(live, &["admissionsenforcer"]) {
        return;
    }
    let rules = |webhook: &Value| {
        (webhook.pointer(RULES).and_then(Value::as_array).cloned()).unwrap_or_default()
    };
    let webhooks = body.get_mut("webhooks").and_then(Value::as_array_mut);
    for webhook in webhooks.into_iter().flatten() {
        let mut present = live["webhooks"].as_array().into_iter().flatten();
        let present = present.find(|it| it["name"] == webhook["name"]);
        let (mut wanted, mut added) = (rules(webhook), present.map(rules).unwrap_or_default());
        added.retain(|it| KEYS.iter().any(|key| it["key"] == *key) && !wanted.contains(it));
        if !added.is_empty() {
            wanted.extend(added);
            json_patch::merge(
                webhook,
                &json!({"namespaceSelector": {"matchExpressions": wanted}}),
            );
        }
    }
}

/// Whether a headless Service is to get an address. The server would take the update, and give it none.
pub(crate) fn gains_an_address(id: &ObjectId, live: &Value, body: &Value) -> bool {
    id.is("", "Service")
        && is_headless(live)
        && !is_headless(body)
        && body["spec"]["type"] != "ExternalName"
}

/// A dry run does not tell if the field is another manager's too, as it then stays.
pub(crate) fn removes_an_immutable_field(
    id: &ObjectId,
    live: &Value,
    changes: &[FieldChange],
) -> bool {
    let is_frozen = live["immutable"] == true && (id.is_secret() || id.is("", "ConfigMap"));
    let mut removed = changes.iter().filter(|it| it.after.is_none());
    removed.any(|it| match it.path.split(['.', '[']).next() {
        Some("type") => id.is_secret() && live["type"] != "Opaque",
        Some("immutable" | "data" | "binaryData") => is_frozen,
        _ => false,
    })
}

fn is_headless(service: &Value) -> bool {
    service["spec"]["clusterIP"] == "None" || service["spec"]["clusterIPs"][0] == "None"
}

/// Takes out the nulls at these paths, in whichever item of a list they are. Says whether there was one.
pub(crate) fn drop_nulls(body: &mut Value, paths: &[String]) -> bool {
    fn drop_at(value: &mut Value, path: &str) -> bool {
        let mut dropped = false;
        match value {
            Value::Array(items) => {
                let rest = path.split_once(']').map_or("", |(_, rest)| rest);
                items.iter_mut().for_each(|it| dropped |= drop_at(it, rest));
            }
            Value::Object(fields) => fields.retain(|key, field| {
                let rest = path.trim_start_matches('.').strip_prefix(key.as_str());
                let goes = rest == Some("") && field.is_null();
                dropped |=
                    goes || rest.is_some_and(|it| it.starts_with(['.', '[']) && drop_at(field, it));
                !goes
            }),
            _ => {}
        }
        dropped
    }
    (paths.iter()).fold(false, |dropped, path| drop_at(body, path) | dropped)
}

/// The merge patch that makes `after` of the fields `before`.
pub(crate) fn merge_patch(before: &Value, mut after: Value) -> Value {
    if let (Some(before), Some(after)) = (before.as_object(), after.as_object_mut()) {
        for (key, old) in before {
            let new = after.remove(key).unwrap_or_default();
            after.insert(key.clone(), merge_patch(old, new));
        }
    }
    after
}

/// The JSON pointer at which a built-in kind describes its pods.
pub(crate) fn pod_spec(id: &ObjectId) -> Option<&'static str> {
    match (id.api_group.as_str(), id.kind.as_str()) {
        ("", "Pod") => Some("/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => id.makes_pods().then_some("/spec/template/spec"),
    }
}

/// The mapping under a key, made if there is none. `None` if something else is there.
pub(crate) fn map_in<'a>(
    parent: &'a mut Map<String, Value>,
    key: &str,
) -> Option<&'a mut Map<String, Value>> {
    let child = parent.entry(key).or_insert(Value::Null);
    if child.is_null() {
        *child = json!({});
    }
    child.as_object_mut()
}

/// `Cg==` is a line break in base64, which generators write for a certificate to come.
fn is_placeholder(value: &Value) -> bool {
    value.is_null() || value == "" || value == 0 || value == "Cg==" || *value == json!([])
}

/// A path goes through every item of a list.
fn remove_where(value: &mut Value, path: &str, goes: &dyn Fn(&Value) -> bool) {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => (items.iter_mut()).for_each(|it| remove_where(it, path, goes)),
        (Value::Object(fields), None) => fields.retain(|key, field| key != path || !goes(field)),
        (Value::Object(fields), Some((key, rest))) => {
            (fields.get_mut(key).into_iter()).for_each(|field| remove_where(field, rest, goes));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn left(group: &str, kind: &str, mut body: Value) -> Value {
        leave_to_controllers(&ObjectId::new(group, kind, "", "one"), &mut body);
        body
    }

    #[test]
    fn an_empty_field_is_left_out_only_where_others_fill_it_in() {
        let rbac = "rbac.authorization.k8s.io";
        let aggregated = json!({"aggregationRule": {}, "rules": []});
        assert_eq!(
            left(rbac, "ClusterRole", aggregated),
            json!({"aggregationRule": {}})
        );
        let empty = json!({"rules": []});
        assert_eq!(left(rbac, "ClusterRole", empty.clone()), empty);
        let ports = json!([{"nodePort": 0}, {"nodePort": 30080}]);
        let service = json!({"spec": {"clusterIP": "", "ports": ports}});
        assert_eq!(
            left("", "Service", service.clone()),
            json!({"spec": {"ports": [{}, {"nodePort": 30080}]}})
        );
        assert_eq!(left("example.com", "Service", service.clone()), service);
    }

    #[test]
    fn both_names_of_the_account_are_sent_when_one_alone_would_not_do() {
        let sent = |spec: Value, owned: Value| {
            let mut body = json!({"spec": spec});
            let id = ObjectId::new("", "Pod", "", "one");
            align_account_names(&id, &mut body, &json!({"spec": owned}));
            body["spec"].take()
        };
        let both = |name| json!({"serviceAccountName": name, "serviceAccount": name});
        assert_eq!(sent(json!({}), json!({})), json!({}));
        assert_eq!(
            sent(json!({}), json!({"serviceAccountName": "a"})),
            both("")
        );
        assert_eq!(sent(json!({"serviceAccount": "b"}), json!({})), both("b"));
    }
}
