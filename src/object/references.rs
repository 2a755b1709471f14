//! The other objects that an object names, and cannot do its job without.

use std::collections::BTreeMap;

use serde_json::Value;

use super::workload::{Workload, containers, items};
use super::{ObjectId, server_side};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub target: ObjectId,
    /// A key of a ConfigMap or a Secret, or a Service's port by name or by number.
    pub part: Option<Value>,
    /// Pods start without it.
    pub is_optional: bool,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    /// A container gets it once, as it starts.
    AtStart,
    /// The kubelet keeps the container's files current.
    AsFiles,
    /// It does not reach the container.
    Never,
}

/// By the field of a pod that names them. Without these, the server refuses the pod.
pub(crate) const ADMITTED_WITH: [(&str, &str, &str); 4] = [
    ("serviceAccountName", "", "ServiceAccount"),
    ("serviceAccount", "", "ServiceAccount"),
    ("priorityClassName", "scheduling.k8s.io", "PriorityClass"),
    ("runtimeClassName", "node.k8s.io", "RuntimeClass"),
];

impl ObjectId {
    pub(crate) fn may_refer(&self) -> bool {
        self.is_workload()
            || matches!(
                (self.api_group.as_str(), self.kind.as_str()),
                ("", "PersistentVolumeClaim")
                    | ("networking.k8s.io", "Ingress")
                    | ("autoscaling", "HorizontalPodAutoscaler")
                    | ("gateway.networking.k8s.io", "HTTPRoute" | "GRPCRoute")
            )
    }
}

pub(crate) fn of(id: &ObjectId, body: &Value) -> Vec<Reference> {
    let mut found = Found {
        namespace: &id.namespace,
        all: Vec::new(),
    };
    let spec = &body["spec"];
    match (Workload::of(id, body), id.kind.as_str()) {
        _ if !id.may_refer() => {}
        (Some(workload), _) => found.of_workload(workload),
        (_, "PersistentVolumeClaim") => found.of_claim(spec),
        (_, "Ingress") => found.of_ingress(body),
        (_, "HorizontalPodAutoscaler") => {
            let target = &spec["scaleTargetRef"];
            if let Some(kind @ ("Deployment" | "StatefulSet")) = target["kind"].as_str()
                && target["apiVersion"] == "apps/v1"
            {
                found.add(("apps", kind), &target["name"], &Value::Null);
            }
        }
        _ => {
            let backends = items(&spec["rules"])
                .iter()
                .flat_map(|it| items(&it["backendRefs"]));
            for backend in backends.filter(|it| it["namespace"].is_null()) {
                if backend["kind"]
                    .as_str()
                    .is_none_or(|kind| kind == "Service")
                    && backend["group"].as_str().is_none_or(str::is_empty)
                {
                    found.add(("", "Service"), &backend["name"], &backend["port"]);
                }
            }
        }
    }
    found.all
}

/// The object that a field of [`ADMITTED_WITH`] names.
pub(crate) fn admitted_with(workload: Workload<'_>, field: &str) -> Option<ObjectId> {
    let (_, group, kind) = ADMITTED_WITH.iter().find(|it| it.0 == field)?;
    target(
        (group, kind),
        &workload.id.namespace,
        &workload.pod_spec()[field],
    )
}

/// What a ConfigMap or a Secret holds, by key.
pub(crate) fn data(id: &ObjectId, body: &Value) -> BTreeMap<String, Value> {
    let mut body = body.clone();
    server_side::tidy(id, &mut body);
    let maps = ["data", "binaryData"].map(|it| body[it].as_object().cloned());
    maps.into_iter().flatten().flatten().collect()
}

/// All that a [`Reference::part`] can name in it.
pub(crate) fn parts(id: &ObjectId, body: &Value) -> Vec<Value> {
    if id.is_config() {
        return data(id, body).into_keys().map(Value::from).collect();
    }
    let ports = items(&body["spec"]["ports"]).iter();
    let parts = ports.flat_map(|it| [&it["name"], &it["port"]]);
    parts.filter(|it| !it.is_null()).cloned().collect()
}

fn target((group, kind): (&str, &str), namespace: &str, name: &Value) -> Option<ObjectId> {
    let name = name.as_str().filter(|it| !it.is_empty())?;
    let namespace = if kind.ends_with("Class") {
        ""
    } else {
        namespace
    };
    Some(ObjectId::new(group, kind, namespace, name))
}

struct Found<'a> {
    namespace: &'a str,
    all: Vec<Reference>,
}

impl Found<'_> {
    fn add(&mut self, kind: (&str, &str), name: &Value, part: &Value) {
        self.add_read(kind, name, part, false, Reading::Never);
    }

    fn add_read(
        &mut self,
        kind: (&str, &str),
        name: &Value,
        part: &Value,
        is_optional: bool,
        reading: Reading,
    ) {
        let reference = target(kind, self.namespace, name).map(|target| Reference {
            target,
            part: Some(part.clone()).filter(|it| !it.is_null()),
            is_optional,
            reading,
        });
        self.all
            .extend(reference.filter(|it| !self.all.contains(it)));
    }

    fn of_workload(&mut self, workload: Workload<'_>) {
        let pod = workload.pod_spec();
        for (field, group, kind) in ADMITTED_WITH {
            self.add((group, kind), &pod[field], &Value::Null);
        }
        for secret in items(&pod["imagePullSecrets"]) {
            self.add(("", "Secret"), &secret["name"], &Value::Null);
        }
        for container in containers(pod) {
            for (kind, whole, single) in [
                ("ConfigMap", "configMapRef", "configMapKeyRef"),
                ("Secret", "secretRef", "secretKeyRef"),
            ] {
                let wholes = items(&container["envFrom"]).iter().map(|it| &it[whole]);
                let singles = items(&container["env"])
                    .iter()
                    .map(|it| &it["valueFrom"][single]);
                for it in wholes.chain(singles) {
                    let is_optional = it["optional"] == true;
                    self.add_read(
                        ("", kind),
                        &it["name"],
                        &it["key"],
                        is_optional,
                        Reading::AtStart,
                    );
                }
            }
        }
        let templates = items(&workload.body["spec"]["volumeClaimTemplates"]);
        templates.iter().for_each(|it| self.of_claim(&it["spec"]));
        for volume in items(&pod["volumes"]) {
            // A claim template takes the place of the volume of its name.
            if templates
                .iter()
                .all(|it| it["metadata"]["name"] != volume["name"])
            {
                self.of_volume(pod, volume);
            }
        }
    }

    fn of_volume(&mut self, pod: &Value, volume: &Value) {
        let claim = &volume["persistentVolumeClaim"]["claimName"];
        self.add(("", "PersistentVolumeClaim"), claim, &Value::Null);
        self.of_claim(&volume["ephemeral"]["volumeClaimTemplate"]["spec"]);
        let mounts = containers(pod).flat_map(|it| items(&it["volumeMounts"]));
        let mounts = Vec::from_iter(mounts.filter(|it| it["name"] == volume["name"]));
        let holders = [volume]
            .into_iter()
            .chain(items(&volume["projected"]["sources"]));
        let sources =
            holders.flat_map(|it| [("ConfigMap", &it["configMap"]), ("Secret", &it["secret"])]);
        // The kubelet passes over a volume that no container mounts.
        for (kind, source) in sources.filter(|_| !mounts.is_empty()) {
            let name = source.get("secretName").unwrap_or(&source["name"]);
            let (chosen, is_optional) = (items(&source["items"]), source["optional"] == true);
            let keys = chosen.iter().map(|it| &it["key"]);
            for key in keys.chain(chosen.is_empty().then_some(&Value::Null)) {
                self.add_read(("", kind), name, key, is_optional, Reading::AsFiles);
            }
            for key in mounts.iter().flat_map(|it| keys_copied(it, chosen)) {
                self.add_read(("", kind), name, &key, true, Reading::AtStart);
            }
        }
    }

    fn of_claim(&mut self, spec: &Value) {
        if spec["volumeName"].as_str().is_none_or(str::is_empty) {
            let class = ("storage.k8s.io", "StorageClass");
            self.add(class, &spec["storageClassName"], &Value::Null);
        }
    }

    fn of_ingress(&mut self, ingress: &Value) {
        let spec = &ingress["spec"];
        let class = ("networking.k8s.io", "IngressClass");
        self.add(class, &spec["ingressClassName"], &Value::Null);
        let paths = items(&spec["rules"])
            .iter()
            .flat_map(|it| items(&it["http"]["paths"]));
        for backend in paths
            .map(|it| &it["backend"])
            .chain([&spec["defaultBackend"]])
        {
            let (name, port) = (&backend["service"]["name"], &backend["service"]["port"]);
            // AWS's controller takes that name for an action, and looks for no Service.
            if port["name"] != "use-annotation" {
                self.add(
                    ("", "Service"),
                    name,
                    port.get("number").unwrap_or(&port["name"]),
                );
            }
        }
        let annotations = ingress["metadata"]["annotations"].as_object();
        let mut keys = annotations.into_iter().flat_map(|it| it.keys());
        if !keys.any(|it| it.contains("cert") || it.contains("acme")) {
            for tls in items(&spec["tls"]) {
                self.add(("", "Secret"), &tls["secretName"], &Value::Null);
            }
        }
    }
}

/// The keys that a mount with a `subPath` has, where `Null` is any. `chosen` are the volume's `items`.
fn keys_copied(mount: &Value, chosen: &[Value]) -> Vec<Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let steps = |value: &Value| {
        Vec::from_iter(
            text(value)
                .split('/')
                .filter(|it| !matches!(*it, "" | "."))
                .map(str::to_owned),
        )
    };
    let path = steps(&mount["subPath"]);
    let within = chosen
        .iter()
        .filter(|it| steps(&it["path"]).starts_with(&path));
    match &path[..] {
        _ if !text(&mount["subPathExpr"]).is_empty() => vec![Value::Null],
        [] => Vec::new(),
        [key, ..] if chosen.is_empty() => vec![key.as_str().into()],
        _ => within.map(|it| it["key"].clone()).collect(),
    }
}
