//! Small manifests, charts and blocks. The tests' YAML is JSON, written with `json!`.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Server};

pub const APPLY: &str = "cluster apply --confirm";
pub const PRUNE: &str = "cluster apply --confirm --prune";

/// A component of the manifests in `<name>.yaml`.
pub fn manifests(name: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"manifests\"\n namespace = \"NAMESPACE\"\n files = [\"{name}.yaml\"]\n {settings}\n}}\n"
    )
}

/// A component of the chart in the folder `chart`.
pub fn release(name: &str, chart: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"helm\"\n namespace = \"NAMESPACE\"\n chart = \"./{chart}\"\n {settings}\n}}\n"
    )
}

pub fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

pub fn write_chart(project: &Project, name: &str, version: &str, template: &str) {
    project.write(
        &format!("{name}/Chart.yaml"),
        format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
    );
    project.write(&format!("{name}/templates/all.yaml"), template);
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// With no nodes, it is ready only if it has no replicas.
pub fn deployment(name: &str, replicas: Option<u32>) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example.test/app:1"}]}});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    if let Some(replicas) = replicas {
        spec["replicas"] = replicas.into();
    }
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub fn volume_claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A kind `Widget`, in an API group of this test's own.
pub struct Widgets {
    pub group: String,
}

impl Widgets {
    pub fn on(server: &Server) -> Self {
        Self {
            group: format!("{}.example.com", server.namespace),
        }
    }

    /// `fields` are the strings that its `spec` may have. The last version is the stored one.
    pub fn definition(&self, versions: &[&str], fields: &[&str]) -> Value {
        let fields: Value = fields
            .iter()
            .map(|field| (*field, json!({"type": "string"})))
            .collect();
        let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}, "status": status}});
        let version = |name: &&str| json!({"name": name, "served": true, "storage": versions.last() == Some(name), "schema": {"openAPIV3Schema": schema}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.plural()},
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": versions.iter().map(version).collect::<Value>(),
            },
        })
    }

    pub fn widget(&self, version: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Widget", "metadata": {"name": name}, "spec": spec})
    }

    pub fn plural(&self) -> String {
        format!("widgets.{}", self.group)
    }
}

/// The plan's changes, each as `component Action Kind/name`.
#[track_caller]
pub fn planned(project: &Project) -> Vec<String> {
    changes_in(&project.succeeds("cluster plan --output json"))
}

pub fn changes_in(plan: &Outcome) -> Vec<String> {
    let line = |change: &Value| {
        let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        let object = &change["object"];
        format!(
            "{} {} {}/{}",
            text(&change["component"]),
            text(&change["action"]),
            text(&object["kind"]),
            text(&object["name"])
        )
    };
    plan.json()["clusters"][0]["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[track_caller]
pub fn assert_settled(project: &Project) {
    project
        .succeeds("cluster plan --detailed-exitcode")
        .says("No changes");
}

/// The same files in another folder, with nothing that a run has left behind.
pub fn clone_of(project: &Project) -> Project {
    let clone = Project::empty();
    clone.copy_from(project.root());
    clone
}

#[track_caller]
pub fn uid(server: &Server, object: &str) -> String {
    server.get(object)["metadata"]["uid"]
        .as_str()
        .expect(object)
        .to_owned()
}

/// Each release as `name revision status`.
pub fn releases(server: &Server) -> Vec<String> {
    let listed = server.helm("list --output json").json();
    let line = |release: &Value| {
        ["name", "revision", "status"]
            .map(|key| release[key].as_str().unwrap())
            .join(" ")
    };
    listed.as_array().unwrap().iter().map(line).collect()
}

pub fn many_objects() -> String {
    let maps: Vec<_> = (0..120)
        .map(|index| config_map(&format!("map-{index}"), ""))
        .collect();
    stream(&maps)
}
