//! The objects that a sequence is about, and the fields of each that its steps change.

use serde_json::{Value, json};

use crate::applying::fixtures::{config_map, deployment, volume_claim};

/// In a manifest, it stands for the password that the chart generates.
pub(super) const PASSWORD: &str = "PASSWORD";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    ConfigMap,
    Secret,
    /// A Secret with a generated password, so only a chart can have it.
    Login,
    Deployment,
    Service,
    Claim,
    StatefulSet,
    Definition,
    Widget,
}

#[derive(Clone)]
pub(super) struct Field {
    pub path: String,
    /// `Null` among them means that it may be left out.
    pub values: Vec<Value>,
}

impl Subject {
    pub(super) const ALL: [Self; 9] = [
        Self::ConfigMap,
        Self::Secret,
        Self::Login,
        Self::Deployment,
        Self::Service,
        Self::Claim,
        Self::StatefulSet,
        Self::Definition,
        Self::Widget,
    ];

    /// `NAMESPACE` in it stands for the sequence's.
    pub(super) fn manifest(self) -> Value {
        let object = |version: &str, kind: &str, name: &str, key: &str, content: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, key: content});
        match self {
            Self::ConfigMap => config_map("settings", "1"),
            Self::Secret => object("v1", "Secret", "keys", "data", json!({"first": "YQ=="})),
            Self::Login => {
                let data = json!({"password": PASSWORD, "url": format!("db://app:{PASSWORD}@db")});
                object("v1", "Secret", "login", "stringData", data)
            }
            Self::Deployment => {
                let mut web = deployment("web", None);
                // It makes no ReplicaSets and no Pods, which would only cost time.
                web["spec"]["paused"] = true.into();
                web["spec"]["template"]["metadata"]["labels"]["track"] = "stable".into();
                web
            }
            Self::Service => {
                let spec = json!({"ports": [{"name": "http", "port": 80}]});
                object("v1", "Service", "front", "spec", spec)
            }
            Self::Claim => {
                let mut claim = volume_claim("uploads");
                claim["spec"]["storageClassName"] = "growing".into();
                claim
            }
            Self::StatefulSet => {
                let mut spec = deployment("db", Some(1))["spec"].take();
                let claim = Self::Claim.manifest()["spec"].take();
                spec["serviceName"] = "db".into();
                // With no nodes, no Pod gets ready for the next to follow.
                spec["podManagementPolicy"] = "Parallel".into();
                spec["volumeClaimTemplates"] =
                    json!([{"metadata": {"name": "data"}, "spec": claim}]);
                object("apps/v1", "StatefulSet", "db", "spec", spec)
            }
            Self::Definition => {
                let own = json!({"type": "object", "properties": {"note": {"type": "string"}}});
                let schema = json!({"type": "object", "properties": {"spec": own}});
                let spec = json!({
                    "group": "NAMESPACE.example.com",
                    "scope": "Namespaced",
                    "names": {"kind": "Widget", "plural": "widgets"},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
                });
                let (version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
                object(version, kind, "widgets.NAMESPACE.example.com", "spec", spec)
            }
            Self::Widget => {
                let spec = json!({"note": "a"});
                object("NAMESPACE.example.com/v1", "Widget", "gadget", "spec", spec)
            }
        }
    }

    /// Those that are listed twice are chosen more often.
    pub(super) fn fields(self) -> Vec<Field> {
        let own = match self {
            Self::ConfigMap => json!([
                ["data/value", "1", "2"],
                ["data/mode", null, "a", "b"],
                ["binaryData/blob", null, "YQ=="],
                ["immutable", null, true],
            ]),
            Self::Secret => json!([
                ["data/second", null, "YQ==", "Yg=="],
                ["stringData/third", null, "a", "b"],
                ["type", null, "example.com/keys"],
            ]),
            Self::Login => json!([["stringData/user", null, "a", "b"]]),
            Self::Deployment => deployment_fields(),
            Self::Service => json!([
                ["spec/clusterIP", null, "None"],
                ["spec/ports/name=http", {"name": "http", "port": 80}, {"name": "http", "port": 81}, {"name": "http", "port": 80, "targetPort": 8080}],
                ["spec/ports/name=metrics", null, {"name": "metrics", "port": 9090}],
                ["spec/selector/app", null, "web", "db"],
                ["spec/sessionAffinity", null, "ClientIP"],
            ]),
            Self::Claim => json!([
                ["spec/resources/requests/storage", "1Gi", "2Gi"],
                ["spec/storageClassName", "growing", "fixed"],
            ]),
            Self::StatefulSet => json!([
                ["spec/volumeClaimTemplates/0/spec/resources/requests/storage", "1Gi", "2Gi"],
                ["spec/persistentVolumeClaimRetentionPolicy", null, {"whenDeleted": "Delete"}, {"whenDeleted": "Delete", "whenScaled": "Delete"}],
                ["spec/persistentVolumeClaimRetentionPolicy", {"whenDeleted": "Delete"}, {"whenScaled": "Delete"}],
                ["spec/serviceName", "db", "peers"],
                ["spec/replicas", 0, 1, 2],
            ]),
            Self::Definition => json!([["spec/names/shortNames", null, ["wd"]]]),
            Self::Widget => json!([
                ["spec/size", null, "small", "large", ["small"]],
                ["spec/note", "a", "b"],
            ]),
        };
        own.as_array().unwrap().iter().map(field).collect()
    }
}

/// The fields that objects of every kind have.
pub(super) fn common_fields() -> Vec<Field> {
    let rows = [
        json!(["metadata/labels/tier", null, "a", "b"]),
        json!(["metadata/annotations/example.com~1team", null, "a", "b"]),
    ];
    rows.iter().map(field).collect()
}

/// The annotations with which Helm, Flux and Argo CD are told never to delete an object.
pub(super) fn keep_fields() -> Vec<Field> {
    let rows = [
        json!([
            "metadata/annotations/helm.sh~1resource-policy",
            null,
            "keep"
        ]),
        json!([
            "metadata/annotations/kustomize.toolkit.fluxcd.io~1prune",
            null,
            "disabled"
        ]),
        json!([
            "metadata/annotations/argocd.argoproj.io~1sync-options",
            null,
            "Prune=false"
        ]),
    ];
    rows.iter().map(field).collect()
}

pub(super) fn is_never_pruned(object: &Value) -> bool {
    let kinds = [
        "Namespace",
        "CustomResourceDefinition",
        "PersistentVolumeClaim",
    ];
    let is_set = |field: &Field| super::paths::get(object, &field.path).is_some();
    kinds.iter().any(|kind| object["kind"] == *kind) || keep_fields().iter().any(is_set)
}

fn deployment_fields() -> Value {
    let secret = json!({"secretKeyRef": {"name": "keys", "key": "first"}});
    json!([
        ["CONTAINER/name", "main", "app"],
        ["CONTAINER/image", "example.test/app:1", "example.test/app:2"],
        ["CONTAINER/env/name=DEBUG", null, {"name": "DEBUG", "value": "1"}, {"name": "DEBUG", "valueFrom": secret}],
        ["CONTAINER/env/name=LEVEL", null, {"name": "LEVEL", "value": "1"}, {"name": "LEVEL", "value": "2"}],
        ["CONTAINER/ports/name=http", null, {"name": "http", "containerPort": 80}, {"name": "http", "containerPort": 81}],
        ["CONTAINER/securityContext", null, {"privileged": true}, {"runAsUser": 1000}],
        ["CONTAINER/readinessProbe", null, {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}],
        ["CONTAINER/args", null, ["a"], ["a", "b"]],
        ["POD/containers/name=proxy", null, {"name": "proxy", "image": "example.test/proxy:1"}],
        ["POD/volumes/name=cache", null, {"name": "cache", "emptyDir": {}}, {"name": "cache", "configMap": {"name": "settings"}}],
        ["POD/serviceAccountName", null, "a", "b"],
        ["spec/replicas", null, 0, 2],
        ["spec/strategy", null, {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 2}}],
        ["spec/selector/matchLabels/track", null, "stable"],
    ])
}

/// A row is a path, and then its values.
fn field(row: &Value) -> Field {
    let (path, values) = row.as_array().unwrap().split_first().unwrap();
    let path = path.as_str().unwrap();
    Field {
        path: (path.replace("CONTAINER", "POD/containers/0")).replace("POD", "spec/template/spec"),
        values: values.to_vec(),
    }
}
