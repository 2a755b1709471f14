//! Small manifests, charts and blocks. The tests' YAML is JSON, written with `json!`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Server, eventually, programs};

pub(crate) const APPLY: &str = "cluster apply --confirm";
pub(crate) const PRUNE: &str = "cluster apply --confirm --prune";

/// A component of the manifests in `<name>.yaml`.
pub(crate) fn manifests(name: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"manifests\"\n namespace = \"NAMESPACE\"\n files = [\"{name}.yaml\"]\n {settings}\n}}\n"
    )
}

/// A component of the chart in the folder `chart`.
pub(crate) fn release(name: &str, chart: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"helm\"\n namespace = \"NAMESPACE\"\n chart = \"./{chart}\"\n {settings}\n}}\n"
    )
}

pub(crate) fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

pub(crate) fn write_chart(project: &Project, name: &str, version: &str, template: &str) {
    project.write(
        &format!("{name}/Chart.yaml"),
        format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
    );
    project.write(&format!("{name}/templates/all.yaml"), template);
}

pub(crate) fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": value}})
}

/// With no nodes, it is ready only if it has no replicas.
pub(crate) fn deployment(name: &str, replicas: Option<u32>) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example.test/app:1"}]}});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    if let Some(replicas) = replicas {
        spec["replicas"] = replicas.into();
    }
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn volume_claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A kind `Widget`, in an API group of this test's own.
pub(crate) struct Widgets {
    pub group: String,
}

impl Widgets {
    pub(crate) fn on(server: &Server) -> Self {
        Self {
            group: format!("{}.example.com", server.namespace),
        }
    }

    /// `fields` are the strings that its `spec` may have. The last version is the stored one.
    pub(crate) fn definition(&self, versions: &[&str], fields: &[&str]) -> Value {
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

    pub(crate) fn widget(&self, version: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": format!("{}/{version}", self.group), "kind": "Widget", "metadata": {"name": name}, "spec": spec})
    }

    pub(crate) fn plural(&self) -> String {
        format!("widgets.{}", self.group)
    }
}

/// The plan's changes, each as `component Action Kind/name`.
#[track_caller]
pub(crate) fn planned(project: &Project) -> Vec<String> {
    changes_in(&project.succeeds("cluster plan --output json"))
}

/// The same, of a plan that no flag would let an apply carry out.
#[track_caller]
pub(crate) fn refused(project: &Project) -> Vec<String> {
    changes_in(&project.fails("cluster plan --output json"))
}

pub(crate) fn changes_in(plan: &Outcome) -> Vec<String> {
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
pub(crate) fn assert_settled(project: &Project) {
    project
        .succeeds("cluster plan --detailed-exitcode")
        .says("No changes");
}

/// The same files in another folder, with nothing that a run has left behind.
pub(crate) fn clone_of(project: &Project) -> Project {
    let clone = Project::empty();
    clone.copy_from(project.root());
    clone
}

#[track_caller]
pub(crate) fn uid(server: &Server, object: &str) -> String {
    server.get(object)["metadata"]["uid"]
        .as_str()
        .expect(object)
        .to_owned()
}

/// Each release as `name revision status`.
pub(crate) fn releases(server: &Server) -> Vec<String> {
    let listed = server.helm("list --output json").json();
    let line = |release: &Value| {
        ["name", "revision", "status"]
            .map(|key| release[key].as_str().unwrap())
            .join(" ")
    };
    listed.as_array().unwrap().iter().map(line).collect()
}

pub(crate) fn many_objects() -> String {
    let maps: Vec<_> = (0..120)
        .map(|index| config_map(&format!("map-{index}"), ""))
        .collect();
    stream(&maps)
}

/// `annotations` are further ones of Helm's, without `helm.sh/hook-`.
pub(crate) fn hook(mut object: Value, events: &str, annotations: &[(&str, &str)]) -> Value {
    object["metadata"]["annotations"] = json!({"helm.sh/hook": events});
    for (name, value) in annotations {
        object["metadata"]["annotations"][format!("helm.sh/hook-{name}")] = (*value).into();
    }
    object
}

/// It needs no pod to complete, so it does that with no nodes too.
pub(crate) fn job(name: &str, argument: &str) -> Value {
    let container = json!({"name": "main", "image": "example.test/job:1", "args": [argument]});
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"completions": 0, "template": pod}})
}

pub(crate) fn failing_job(name: &str) -> Value {
    let mut job = job(name, "");
    job["spec"]["completions"] = 1.into();
    job["spec"]["activeDeadlineSeconds"] = 1.into();
    job
}

/// Gives the same objects to a component of manifests, `plain`, and to one of a chart, `chart`.
/// `objects` gets the component's name, to keep the two sets apart.
pub(crate) fn publish_both(project: &Project, objects: impl Fn(&str) -> Vec<Value>) {
    project.write("plain.yaml", stream(&objects("plain")));
    write_chart(project, "chart", "1.0.0", &stream(&objects("chart")));
}

pub(crate) const BOTH: [&str; 2] = ["plain", "chart"];

pub(crate) fn both(settings: &str) -> String {
    manifests("plain", settings) + &release("chart", "chart", settings)
}

/// Real Helm, in the project's folder.
pub(crate) fn helm_in(server: &Server, project: &Project, arguments: &str) -> Outcome {
    Outcome::of(
        server
            .command("helm", arguments)
            .current_dir(project.root()),
    )
}

/// Each revision as `number status`.
pub(crate) fn history(server: &Server, release: &str) -> Vec<String> {
    let listed = server
        .helm(&format!("history {release} --output json"))
        .json();
    let line = |it: &Value| format!("{} {}", it["revision"], it["status"].as_str().unwrap());
    listed.as_array().unwrap().iter().map(line).collect()
}

pub(crate) const AFTER_GATE: &str = "depends_on = [component.gate]\n";

/// Runs `meddle` after the plan is made, and before any component with [`AFTER_GATE`] begins or
/// anything is pruned. The project must have `manifests("gate", "")`.
pub(crate) fn apply_with_pause(
    server: &Server,
    project: &Project,
    command: &str,
    meddle: impl FnOnce(),
) -> Outcome {
    project.write("gate.yaml", stream(&[deployment("gate", Some(1))]));
    let mut apply = project.command(command).spawn().unwrap();
    eventually("the run is at the gate", || {
        server.get("deployment/gate")["spec"]["replicas"] == 1
            || apply.try_wait().unwrap().is_some()
    });
    meddle();
    server.kubectl("scale deployment gate --replicas 0");
    project.write("gate.yaml", stream(&[deployment("gate", Some(0))]));
    apply.wait_with_output().unwrap().into()
}

/// The command, with a `helm` first on PATH that runs `script` and then the real one.
pub(crate) fn with_helm_wrapper(project: &Project, script: &str, arguments: &str) -> Command {
    let helm = programs::program("helm");
    project.write(
        "bin/helm",
        format!("#!/bin/sh\n{script}\nexec {helm:?} \"$@\"\n"),
    );
    std::fs::set_permissions(project.path("bin/helm"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = project.command(arguments);
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        programs::search_path().display()
    );
    command.env("PATH", path);
    command
}

/// How many charts the command renders.
#[track_caller]
pub(crate) fn helm_runs(project: &Project, arguments: &str) -> usize {
    project.write("helm.log", "");
    let script = format!("echo \"$@\" >> {:?}", project.path("helm.log"));
    Outcome::of(&mut with_helm_wrapper(project, &script, arguments)).exits(0);
    project.read("helm.log").matches("--values").count()
}
