//! A setting that is left out keeps its value when its default changes.

use serde_json::json;

use super::{APPLY, DESTROY, assert_settled, read_json, with_machines};
use crate::applying::fixtures;
use crate::support::{Project, Server};

fn size(default: &str, more: &str) -> String {
    format!(
        "\nsetting \"size\" {{\ntype = string\ndescription = \"A size.\"\ndefault = \"{default}\"\n{more}\n}}\n"
    )
}

/// As successive releases of a folder have it.
const RECORDED: &str = "recorded = true\nunrecorded_default = \"tiny\"";

#[test]
fn a_cluster_keeps_the_default_that_it_was_made_with() {
    let config = |settings: &str| {
        format!("backend \"local\" {{}}\ncluster \"./machines\" {{\n{settings}\n}}")
    };
    let project = with_machines(&config(""));
    let platform = project.read("machines/platform.hcl");
    let terraform = "variable \"size\" {}\nresource \"terraform_data\" \"disk\" { triggers_replace = var.size }\noutput \"size\" { value = var.size }";
    project.write("machines/terraform/size.tf", terraform);
    let release = |default, more| {
        project.write(
            "machines/platform.hcl",
            platform.clone() + &size(default, more),
        )
    };
    let applied = || {
        project.succeeds(APPLY);
        let state = read_json(&project, ".stackctl/default/state/terraform.tfstate");
        state["outputs"]["size"]["value"].clone()
    };

    release("tiny", "");
    assert_eq!(applied(), "tiny");
    release("small", RECORDED);
    assert_eq!(applied(), "tiny");
    project.succeeds(DESTROY);
    assert_eq!(applied(), "small");
    release("medium", RECORDED);
    assert_settled(&project);

    project.write("stack.hcl", config("size = \"large\""));
    assert_eq!(applied(), "large");
    project.write("stack.hcl", config(""));
    assert_settled(&project);
}

#[test]
fn a_component_keeps_the_default_that_it_was_installed_with() {
    let server = Server::borrow();
    let block = |name| {
        format!("component \"{name}\" {{\nsource = \"./disk\"\nnamespace = \"NAMESPACE\"\n}}\n")
    };
    let project = server.project(&block("first"));
    let template = fixtures::config_map("{{ component.name }}", "{{ settings.size }}");
    project.write("disk/manifests/size.yaml.tera", template.to_string());
    let mut blocks = String::new();
    for (name, folder) in [
        ("first", size("tiny", "")),
        ("second", size("small", RECORDED)),
        ("third", size("medium", RECORDED)),
    ] {
        blocks += &block(name);
        server.configure(&project, &blocks);
        project.write("disk/component.hcl", folder);
        project.succeeds(fixtures::APPLY);
        project.succeeds("cluster plan --detailed-exitcode");
    }
    project.succeeds("component apply first second --confirm");
    let sizes = ["first", "second", "third"]
        .map(|it| server.get(&format!("configmap/{it}"))["data"]["value"].clone());
    assert_eq!(sizes, [json!("tiny"), json!("small"), json!("medium")]);
}

#[test]
fn a_rollback_restores_what_was_recorded_and_what_cannot_be_recalled_is_asked_for() {
    let server = Server::borrow();
    let project = Project::empty();
    let template = fixtures::config_map("disk", "{{ settings.size }}");
    project.write("disk/manifests/size.yaml.tera", template.to_string());
    project.write("disk/component.hcl", size("small", RECORDED));
    let configure = |setting: &str| {
        let block = format!(
            "component \"disk\" {{\nsource = \"./disk\"\nnamespace = \"NAMESPACE\"\n{setting}\n}}"
        );
        server.configure(&project, &block);
        &project
    };
    for value in ["good", "bad"] {
        configure(&format!("size = \"{value}\"")).succeeds(fixtures::APPLY);
    }
    configure("").succeeds("component rollback disk --confirm");
    project.succeeds("cluster plan --detailed-exitcode");
    assert_eq!(server.get("configmap/disk")["data"]["value"], "good");

    project.write(
        "disk/component.hcl",
        size("1", "recorded = true").replace("string", "number"),
    );
    (project.fails("cluster plan")).says("`size` is left out, and was last applied with \"good\"");

    project.write("disk/component.hcl", size("small", RECORDED));
    configure("size = sensitive(\"hunter2-hunter2\")").succeeds(fixtures::APPLY);
    project.succeeds("cluster plan --detailed-exitcode");
    assert!(
        !server
            .kubectl("get configmaps -n stackctl-system -o yaml")
            .contains("hunter2")
    );
    (configure("").fails("cluster plan")).says("last applied with a sensitive value");
}

#[test]
fn a_secret_or_a_path_cannot_be_declared_as_recorded() {
    let project =
        Project::new("cluster \"self-managed\" {\ncomponent \"disk\" { source = \"./disk\" }\n}");
    for key in ["sensitive", "path"] {
        project.write(
            "disk/component.hcl",
            size("small", &format!("recorded = true\n{key} = true")),
        );
        project
            .fails("validate")
            .says("a `recorded` setting")
            .says("component.hcl:");
    }
}
