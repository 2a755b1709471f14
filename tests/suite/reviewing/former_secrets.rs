//! A secret that the config no longer has, and that the cluster or the state still does.

use super::{PLAN_JSON, setting, write_platform};
use crate::applying::fixtures::*;
use crate::support::{Project, Server};

fn set_password(project: &Project, is_sensitive: bool) {
    let variable = format!(
        "variable \"password\" {{\n default = \"wombat-kettle\"\n sensitive = {is_sensitive}\n}}"
    );
    project.write("variables.hcl", variable);
}

#[track_caller]
fn assert_masks(project: &Project, changed: &str) {
    for command in ["cluster plan --verbose", PLAN_JSON] {
        let plan = project.succeeds(command).says(changed);
        plan.never_says("wombat").never_says("WOMBAT");
    }
}

#[test]
fn a_secret_that_terraform_had_is_masked_when_it_is_removed() {
    let (server, project) = (Server::borrow(), Project::empty());
    let terraform = r#"
        variable "token" { type = string }
        variable "size" { type = string }
        resource "terraform_data" "machine" {
          input            = upper(var.token)
          triggers_replace = var.size
        }"#;
    write_platform(
        &project,
        &server,
        &(setting("token") + &setting("size")),
        terraform,
    );
    let configure = |token: &str, size: &str| {
        let cluster = format!(
            "backend \"local\" {{}}\ncluster \"./platform\" {{\n token = {token}\n size = \"{size}\"\n}}"
        );
        project.write("stack.hcl", cluster);
    };
    configure("var.password", "small");
    for is_sensitive in [false, true] {
        set_password(&project, is_sensitive);
        project.succeeds(APPLY);
        assert_settled(&project);
    }
    project.write("variables.hcl", "");
    configure("\"public\"", "small");
    assert_masks(&project, "input: (sensitive) -> ");
    configure("\"public\"", "large");
    project
        .succeeds("cluster plan")
        .says(r#"input: (sensitive) -> "PUBLIC""#)
        .says(r#""small" -> "large""#);
}
