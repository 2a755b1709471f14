//! Users' `terraform_files`: their providers, and the values of their variables.

use std::process::Command;

use serde_json::json;

use super::moto::offline_settings;
use super::{APPLY, PLAN, read_json, with_machines};
use crate::support::{Outcome, programs};

const PINNED: &str = r#"
terraform {
  required_version = ">= 1.10"
  required_providers {
    tls = { source = "hashicorp/tls", version = "4.3.0" }
  }
}"#;

fn config(variables: &str) -> String {
    let settings = format!("terraform_files = [\"own\"]\nterraform_variables = {variables}");
    format!("backend \"local\" {{}}\ncluster \"./machines\" {{\n{settings}\n}}")
}

#[test]
fn own_files_add_providers_and_the_platforms_pins_hold() {
    let hcl = "terraform {\nrequired_providers {\nlocal = { source = \"hashicorp/local\" }\ntls = { source = \"hashicorp/tls\", version = \"1.0.0\" }\n}\n}";
    let json =
        json!({"terraform": {"required_providers": {"local": {"source": "hashicorp/local"}}}});
    for (name, text) in [
        ("versions.tf", hcl.to_owned()),
        ("versions.tf.json", json.to_string()),
    ] {
        let project = with_machines(&config("null"));
        project.write("machines/terraform/versions.tf", PINNED);
        project.write(&format!("own/{name}"), text);
        project.succeeds("cluster render --out out");
        offline_settings(&project, ("tls", "4.3.0"));
        let mut init = Command::new(programs::program("tofu"));
        init.args(["init", "-no-color", "-backend=false"])
            .current_dir(project.path("out/default/terraform"))
            .env(
                "TF_CLI_CONFIG_FILE",
                offline_settings(&project, ("local", "2.9.0")),
            );
        (Outcome::of(&mut init).exits(0))
            .says("hashicorp/tls versions matching \"4.3.0\"")
            .says("Installed hashicorp/local");
    }
}

#[test]
fn own_variables_get_their_values_and_secret_ones_are_never_printed() {
    let values = |generation: u8| {
        config(&format!(
            "{{ token = var.token, password = \"plain-in-the-stack-{generation}\", literal = \"${{\"$\"}}{{own}}\" }}"
        ))
    };
    let project = with_machines(&values(1));
    project.write("variables.hcl", "variable \"token\" { sensitive = true }");
    project.write("stack.vars", "token = \"marked-in-the-stack\"");
    project.write(
        "own/main.tf",
        r#"
        variable "token" {}
        variable "password" { sensitive = true }
        variable "literal" {}
        resource "terraform_data" "own" { input = [var.token, nonsensitive(var.password), var.literal] }
        output "own" { value = terraform_data.own.output }"#,
    );
    project.succeeds(APPLY).never_says("in-the-stack");
    let state = read_json(&project, ".stackctl/default/state/terraform.tfstate");
    let given = json!(["marked-in-the-stack", "plain-in-the-stack-1", "${own}"]);
    assert_eq!(state["outputs"]["own"]["value"], given);

    project.write("stack.hcl", values(2));
    project.write("stack.vars", "token = \"another-marked-in-the-stack\"");
    (project.succeeds(PLAN).says("terraform_data.own")).never_says("in-the-stack");
    project.succeeds("cluster render --out out");
    assert!(
        !project
            .read("out/default/terraform/terraform.tfvars.json")
            .contains("in-the-stack")
    );
}

#[test]
fn a_value_for_no_variable_is_refused() {
    for (variables, message) in [
        ("{ zome = 1 }", "did you mean `zone`?"),
        (
            "{ generation = 1 }",
            "written in the `cluster` block itself",
        ),
        ("[\"zone\"]", "must be an object"),
        (
            "{ zone = cluster.outputs.values }",
            "cannot use `cluster.outputs`",
        ),
    ] {
        let project = with_machines(&config(variables));
        project.write("own/main.tf", "variable \"zone\" {}");
        project.fails("validate").says(message).says("stack.hcl:");
    }
}

#[test]
fn a_variable_that_the_platform_has_too_is_refused() {
    let json = json!({"variable": {"generation": {}}}).to_string();
    for (name, text) in [
        ("main.tf", "variable \"generation\" {}"),
        ("main.tf.json", &json),
    ] {
        let project = with_machines(&config("null"));
        project.write(&format!("own/{name}"), text);
        (project.fails("validate"))
            .says("the platform has a variable `generation` already")
            .says("rename yours")
            .says(&format!("own/{name}:1"));
    }
}
