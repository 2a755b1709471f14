//! One sequence's part of the cluster: what is in it, and what others do to it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::api::{self, Answer, Api, JSON};
use super::paths;
use super::steps::{Edit, Tool};
use super::subjects::{PASSWORD, Subject};

/// It stays empty, so that a dry run in it shows what a fresh install would give.
const FRESH: &str = "fresh";

/// The live objects, by their names in a plan, such as `Service shop/front`.
pub(super) type Snapshot = BTreeMap<String, Value>;

pub(super) struct Cluster<'a> {
    pub api: &'a Api,
    pub namespace: String,
    /// The kinds of these are read.
    pub cast: Vec<Subject>,
}

/// Makes what all sequences share.
pub(super) fn prepare(api: &Api) {
    for (name, grows) in [("growing", true), ("fixed", false)] {
        let class = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name},
            "provisioner": "kubernetes.io/no-provisioner",
            "allowVolumeExpansion": grows,
        });
        api.apply("", &class, "test").unwrap();
    }
    api.apply("", &namespace(FRESH), "test").unwrap();
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn replaced(value: &Value, from: &str, to: &str) -> Value {
    serde_json::from_str(&value.to_string().replace(from, to)).unwrap()
}

pub(super) fn password_in(login: &Value) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(login["data"]["password"].as_str()?);
    String::from_utf8(bytes.ok()?).ok()
}

impl Cluster<'_> {
    pub(super) fn open(&self) {
        let own = namespace(&self.namespace);
        self.api.apply("", &own, "test").unwrap();
    }

    /// Leaves no record for the next sequence, and no API that would slow its runs down.
    pub(super) fn close(&self) {
        for kind in ["configmaps", "secrets"] {
            let url = format!("/api/v1/namespaces/stackctl-system/{kind}");
            self.api.delete(&url).unwrap();
        }
        let _ = self.delete(Subject::Definition);
    }

    fn url(&self, subject: Subject) -> String {
        api::url(&self.namespace, &self.resolved(&subject.manifest(), None))
    }

    fn name(&self, object: &Value) -> String {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(Value::as_str);
        match api::is_namespaced(object) {
            true => format!("{} {}/{}", kind.unwrap(), self.namespace, name.unwrap()),
            false => format!("{} {}", kind.unwrap(), name.unwrap()),
        }
    }

    pub(super) fn name_of(&self, subject: Subject) -> String {
        self.name(&self.resolved(&subject.manifest(), None))
    }

    /// The manifest with this namespace, and with the password of `live`.
    fn resolved(&self, manifest: &Value, live: Option<&Value>) -> Value {
        let password = live.and_then(password_in);
        let password = password.as_deref().unwrap_or("MadeByAnotherOne");
        let manifest = replaced(manifest, "NAMESPACE", &self.namespace);
        replaced(&manifest, PASSWORD, password)
    }

    /// What the server makes of the manifest where it has never been.
    pub(super) fn fresh_install(&self, manifest: &Value, live: &Value) -> Answer {
        // A CRD has no namespace, so it moves to another API group.
        let (own, other) = (format!("{}.", self.namespace), format!("{FRESH}."));
        let mut manifest = self.resolved(manifest, Some(live));
        if !api::is_namespaced(&manifest) {
            manifest = replaced(&manifest, &own, &other);
        }
        let made = self.api.apply(FRESH, &manifest, "test&dryRun=All")?;
        Ok(replaced(&made, &other, &own))
    }

    /// Whether the live object can become the manifest without being deleted.
    pub(super) fn can_update(&self, manifest: &Value, live: &Value) -> bool {
        let mut manifest = self.resolved(manifest, Some(live));
        for path in ["metadata/resourceVersion", "spec/volumeName"] {
            if let Some(value) = paths::get(live, path) {
                paths::set(&mut manifest, path, Some(value.clone()));
            }
        }
        let url = api::url(&self.namespace, &manifest) + "?dryRun=All";
        let is_headless = |service: &Value| service["spec"]["clusterIP"] == "None";
        let updated = self.api.send("PUT", &url, Some((JSON, &manifest)));
        updated.is_ok_and(|updated| is_headless(&updated) == is_headless(&manifest))
    }

    pub(super) fn edit(&self, subject: Subject, edit: &Edit) -> Answer {
        let mut object = self.api.get(&self.url(subject))?;
        edit.make(&mut object);
        let url = self.url(subject) + "?fieldManager=kubectl-edit";
        self.api.send("PUT", &url, Some((JSON, &object)))
    }

    pub(super) fn delete(&self, subject: Subject) -> Answer {
        self.api.delete(&self.url(subject))
    }

    /// Sends what the tool would, under its field manager's name and with its marks.
    pub(super) fn apply_with(&self, tool: Tool, subject: Subject, manifest: &Value) -> Answer {
        let live = self.api.get(&self.url(subject)).ok();
        let mut manifest = self.resolved(manifest, live.as_ref());
        let (manager, is_server_side) = match tool {
            Tool::KubectlClientSide => ("kubectl-client-side-apply", false),
            Tool::KubectlServerSide => ("kubectl", true),
            Tool::Flux => ("kustomize-controller", true),
            Tool::ArgoClientSide => ("argocd-controller", false),
            Tool::ArgoServerSide => ("argocd-controller", true),
        };
        let metadata = &mut manifest["metadata"];
        match manager {
            "kustomize-controller" => {
                metadata["labels"]["kustomize.toolkit.fluxcd.io/name"] = "apps".into();
                metadata["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = "flux-system".into();
            }
            "argocd-controller" => {
                metadata["annotations"]["argocd.argoproj.io/tracking-id"] = "apps".into();
            }
            _ => {}
        }
        if is_server_side {
            return self.api.apply(&self.namespace, &manifest, manager);
        }
        manifest["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
            manifest.to_string().into();
        let (method, url, media_type) = match (live, subject) {
            (None, _) => ("POST", api::collection(&self.namespace, &manifest), JSON),
            (_, Subject::Widget) => ("PATCH", self.url(subject), "application/merge-patch+json"),
            _ => (
                "PATCH",
                self.url(subject),
                "application/strategic-merge-patch+json",
            ),
        };
        let url = format!("{url}?fieldManager={manager}");
        self.api.send(method, &url, Some((media_type, &manifest)))
    }

    /// The objects, once the controllers have drawn the consequences of the last step.
    pub(super) fn settled(&self) -> Snapshot {
        let deadline = Instant::now() + Duration::from_secs(90);
        loop {
            let snapshot = self.read();
            let mut unsettled = snapshot.values().filter(|it| !is_settled(it, &snapshot));
            let Some(object) = unsettled.next() else {
                return snapshot;
            };
            assert!(Instant::now() < deadline, "it never settled: {object:#}");
            for object in unsettled.chain([object]) {
                self.provision(object);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn read(&self) -> Snapshot {
        let mut samples = vec![namespace(&self.namespace)];
        samples.extend((self.cast.iter()).map(|it| self.resolved(&it.manifest(), None)));
        // After their StatefulSet, whose status may say that they are all there.
        if self.cast.contains(&Subject::StatefulSet) {
            samples.push(Subject::Claim.manifest());
        }
        let mut snapshot = Snapshot::new();
        for sample in samples {
            let found = match sample["kind"] == "PersistentVolumeClaim" {
                true => (self.api.get(&api::collection(&self.namespace, &sample)))
                    .map(|list| list["items"].as_array().unwrap().clone()),
                false => (self.api.get(&api::url(&self.namespace, &sample))).map(|it| vec![it]),
            };
            if let Err(error) = &found {
                let is_absent = error.contains("not found") || error.contains("could not find");
                assert!(is_absent, "{error}");
            }
            for mut object in found.unwrap_or_default() {
                // A list's items do not say what they are.
                object["apiVersion"] = sample["apiVersion"].clone();
                object["kind"] = sample["kind"].clone();
                snapshot.insert(self.name(&object), object);
            }
        }
        snapshot
    }

    /// Stands in for a storage driver. Only a bound claim can grow.
    fn provision(&self, claim: &Value) {
        if claim["kind"] != "PersistentVolumeClaim" || claim["spec"]["volumeName"].is_string() {
            return;
        }
        let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
        let volume = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": metadata["uid"]},
            "spec": {
                "capacity": spec["resources"]["requests"],
                "accessModes": spec["accessModes"],
                "storageClassName": spec["storageClassName"],
                "claimRef": {"namespace": self.namespace, "name": metadata["name"], "uid": metadata["uid"]},
                "csi": {"driver": "example.com", "volumeHandle": metadata["uid"]},
            },
        });
        self.api.apply("", &volume, "test").unwrap();
    }
}

fn is_settled(object: &Value, snapshot: &Snapshot) -> bool {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    // A Pod owns a claim only in order to take it along, so it does not count.
    let exists =
        |owner: &Value| (snapshot.values()).any(|it| it["metadata"]["uid"] == owner["uid"]);
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    metadata["deletionTimestamp"].is_null()
        && owners.all(exists)
        && match object["kind"].as_str().unwrap() {
            "PersistentVolumeClaim" => status["phase"] == "Bound",
            "StatefulSet" => {
                status["observedGeneration"] == metadata["generation"]
                    && status["replicas"] == object["spec"]["replicas"]
            }
            "Deployment" => status["observedGeneration"] == metadata["generation"],
            "CustomResourceDefinition" => status["acceptedNames"] == object["spec"]["names"],
            _ => true,
        }
}
