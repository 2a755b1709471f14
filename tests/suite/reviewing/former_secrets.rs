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

/// ConfigMaps with the password in upper case if there is one, from a template and from a chart.
fn both_sources(server: &Server, project: &Project, password: &str) {
    let map = |name: &str, field: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {name} }}\ndata:\n  plain: readable\n  {field}\n"
        )
    };
    let tera = "{% if values.password %}login: {{ values.password | upper }}{% endif %}";
    let go = "{{ if .Values.password }}login: {{ .Values.password | upper }}{{ end }}";
    project.write("plain.yaml.tera", map("plain", tera));
    let whole = format!(
        "{{{{ if .Values.password }}}}\n{}{{{{ end }}}}",
        map("whole", go)
    );
    write_chart(
        project,
        "chart",
        "1.0.0",
        &format!("{}---\n{whole}", map("chart", go)),
    );
    let values = format!("values = {{ password = {password} }}");
    let plain = manifests("plain", &values).replace(".yaml", ".yaml.tera");
    server.configure(project, &(plain + &release("chart", "chart", &values)));
}

#[test]
fn a_value_that_became_sensitive_after_it_was_applied_is_masked_when_it_is_removed() {
    let (server, project) = (Server::borrow(), Project::empty());
    both_sources(&server, &project, "var.password");
    set_password(&project, false);
    project.succeeds(APPLY);
    set_password(&project, true);
    assert_settled(&project);
    project.succeeds(APPLY);
    let requests = server.requests_during(|| drop(project.succeeds(APPLY)));
    assert!(!requests.iter().any(|request| request.writes()));

    project.write("variables.hcl", "");
    both_sources(&server, &project, "\"\"");
    assert_masks(&project, "data.login");
    project.succeeds(APPLY).never_says("WOMBAT");
    for name in ["plain", "chart"] {
        let rollback = format!("component rollback {name} --confirm --verbose");
        project
            .succeeds(&rollback)
            .says("data.login")
            .never_says("WOMBAT");
    }
}

#[test]
fn a_secret_that_a_rollback_by_helm_brings_back_is_masked() {
    let (server, project) = (Server::borrow(), Project::empty());
    both_sources(&server, &project, "var.password");
    set_password(&project, true);
    project.succeeds(APPLY);
    project.write("variables.hcl", "");
    both_sources(&server, &project, "\"public\"");
    project.succeeds(APPLY);
    both_sources(&server, &project, "\"open\"");
    project.succeeds(APPLY).says("PUBLIC").says("OPEN");
    both_sources(&server, &project, "\"\"");
    project.succeeds(APPLY);

    server.helm("rollback chart 1").exits(0);
    assert_eq!(
        server.get("configmap/whole")["data"]["login"],
        "WOMBAT-KETTLE"
    );
    assert_masks(&project, "data.login");
}
