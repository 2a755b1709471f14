//! The names that a folder of the user's cannot give to its settings.

use super::{stack, write_chart};
use crate::support::Project;

/// Declares each key that the loader takes in `config`, where `|` is, in the folder's `definition`.
fn assert_all_reserved(project: &Project, config: &str, definition: &str) {
    project.write("stack.hcl", config.replace('|', "qqqqqqqq = 1"));
    let refusal = project.fails("validate").text();
    let (_, listed) = refusal.split_once("expected one of: ").unwrap();
    let keys: Vec<_> = listed.lines().next().unwrap().split(", ").collect();
    assert!(keys.len() > 10, "{refusal}");

    project.write("stack.hcl", config.replace('|', ""));
    let plain = project.read(definition);
    for key in keys {
        for kind in ["setting", "block"] {
            project.write(definition, format!("{plain}\n{kind} \"{key}\" {{}}"));
            (project.fails("validate"))
                .says(&format!("`{key}` is reserved"))
                .says(&format!("give this {kind} another name"))
                .says(&format!("{definition}:2"));
        }
    }
}

#[test]
fn a_platform_cannot_redefine_a_key_of_clusters() {
    let project = Project::empty();
    project
        .write("own/platform.hcl", "provides = \"kubeconfig\"")
        .write("own/terraform/main.tf", "");
    assert_all_reserved(&project, "cluster \"./own\" {\n|\n}", "own/platform.hcl");
}

#[test]
fn a_component_cannot_redefine_a_key_of_components() {
    let project = stack("component \"a\" {\nsource = \"./own\"\n|\n}");
    project.write("own/component.hcl", "chart { path = \"chart\" }");
    write_chart(&project, "own/chart", "1.0.0");
    assert_all_reserved(&project, &project.read("stack.hcl"), "own/component.hcl");
}

#[test]
fn a_component_with_no_chart_may_use_the_names_of_a_charts_keys() {
    let project = stack("component \"a\" {\nsource = \"./own\"\nrepository = \"ours\"\n}");
    project
        .write("own/component.hcl", "setting \"repository\" {}")
        .write(
            "own/manifests/a.yaml.tera",
            super::config_map("{{ settings.repository }}"),
        );
    (project.succeeds("component render-manifest")).says("name: ours");
}

#[test]
fn shared_settings_that_do_not_exist_are_refused() {
    let project = Project::new("cluster \"./own\" { drain_timeout = \"1m\" }");
    let including = |names: &str| format!("provides = \"hosts\"\ninclude = [{names}]");
    project.write(
        "own/platform.hcl",
        including("\"kubeadm\", \"kubeadm-operations\""),
    );
    (project.fails("validate").says("`kubeadm-operations`")).says("take it out of `include`");
    project.write("own/platform.hcl", including("\"kubeadm\""));
    project.succeeds("validate");
}
