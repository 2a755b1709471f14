//! From config to rendered objects and Terraform.

mod applications;
mod clusters;
mod dependencies;
mod folders;
mod mistakes;
mod own_folders;
mod properties;
mod reserved_names;
mod safe_defaults;
mod sources;

use serde_json::Value;
use stackctl::fetch::Fetcher;
use stackctl::stack::Purpose;

use crate::support::{Project, programs};

/// A stack of one cluster with these components.
fn stack(components: &str) -> Project {
    Project::new(&format!("cluster \"self-managed\" {{\n{components}\n}}\n"))
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Every object that `component render-manifest ARGUMENTS` prints, read back from its YAML.
fn objects(project: &Project, arguments: &str) -> Vec<Value> {
    let outcome = project.succeeds(&format!("component render-manifest {arguments}"));
    stackctl::yaml::documents(&outcome.stdout).unwrap()
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
    (objects.iter().find(is_it)).unwrap_or_else(|| panic!("no {kind} {name} in {objects:#?}"))
}

/// The first cluster's components in order, each as `name` or `name<-dependency,dependency`.
fn order(project: &Project, arguments: &str) -> Vec<String> {
    let listed = project
        .succeeds(&format!("component list -o json {arguments}"))
        .json();
    let described = items(&listed["clusters"][0]["components"]).map(|component| {
        let name = component["name"].as_str().unwrap();
        let needs: Vec<_> = items(&component["dependsOn"])
            .filter_map(Value::as_str)
            .collect();
        format!("{name}<-{}", needs.join(","))
            .trim_end_matches("<-")
            .to_owned()
    });
    described.collect()
}

pub(crate) fn load(project: &Project) -> stackctl::stack::Stack {
    load_with(project, &Default::default())
}

fn load_with(project: &Project, secrets: &stackctl::secrets::Secrets) -> stackctl::stack::Stack {
    let options = stackctl::stack::LoadOptions {
        config: project.root().to_owned(),
        variables: Default::default(),
        clusters: Vec::new(),
        skip_components: false,
    };
    let tools = &stackctl::tools::Tools::new(programs::silent_reporter());
    let loading = stackctl::ops::load::load(&options, Purpose::Change, Fetcher { tools, secrets });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    (runtime.unwrap().block_on(loading)).unwrap_or_else(|errors| panic!("{errors}"))
}

fn write_chart(project: &Project, folder: &str, version: &str) {
    let definition = format!("apiVersion: v2\nname: sample\nversion: {version}\n");
    project
        .write(&format!("{folder}/Chart.yaml"), definition)
        .write(
            &format!("{folder}/templates/values.yaml"),
            config_map("{{ .Release.Name }}") + "data:\n  values: {{ toJson .Values | toJson }}\n",
        );
}
