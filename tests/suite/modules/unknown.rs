//! What a plan shows of a component that waits for an output, and what a second plan may do.

use super::*;
use crate::applying::fixtures::*;
use crate::support::Server;

fn configure(server: &Server, project: &Project, value: &str, template: &str) {
    project.write("app.yaml.tera", template);
    let app = manifests("app", "values = { value = component.first.outputs.value }")
        .replace("app.yaml", "app.yaml.tera");
    server.configure(
        project,
        &(echo("first", &format!("value = \"{value}\""), "") + &app),
    );
}

fn object(name: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  fixed: always\n  value: {{{{ values.value }}}}\n"
    )
}

#[test]
fn a_deletion_is_shown_though_an_output_is_unknown() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    configure(
        &server,
        &project,
        "one",
        &(object("kept") + &object("dropped")),
    );
    project.succeeds(APPLY);
    configure(&server, &project, "two", &object("kept"));
    assert_eq!(
        planned(&project),
        ["app Update ConfigMap/kept", "app Delete ConfigMap/dropped"]
    );
    project
        .succeeds("cluster plan")
        .says("data.value: \"one\" -> \"(known after apply)\"")
        .says("1 to delete")
        .never_says("data.fixed")
        .never_says("xxxx");
    let digest = project.succeeds("cluster plan --output json").json()["digest"].take();
    project.succeeds(&format!("{APPLY} --expect-plan {digest}"));
    assert_eq!(server.names("configmaps"), ["kept"]);
    assert_eq!(server.get("configmap/kept")["data"]["value"], "two");
}

#[test]
fn what_cannot_be_shown_counts_as_unknown_and_destroys_nothing() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    configure(&server, &project, "one", &object("{{ values.value }}"));
    project.succeeds(APPLY);
    configure(&server, &project, "two", &object("{{ values.value }}"));
    project
        .succeeds("cluster plan")
        .says("Component app: known after apply")
        .says("? to delete");
    project
        .fails(APPLY)
        .says("ConfigMap")
        .says("/one, which the plan did not show");
    assert_eq!(server.names("configmaps"), ["one"]);
    project.succeeds(APPLY).says("1 to delete");
    assert_eq!(server.names("configmaps"), ["two"]);
}

#[test]
fn a_stand_in_that_hides_a_deletion_does_not_get_it_past_the_guard() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let template = format!(
        "{}{{% if values.value != \"off\" %}}\n{}{{% endif %}}\n",
        object("kept"),
        object("optional")
    );
    configure(&server, &project, "up", &template);
    project.succeeds(APPLY);
    configure(&server, &project, "off", &template);
    project
        .fails(APPLY)
        .says("/optional, which the plan did not show");
    assert_eq!(server.names("configmaps"), ["kept", "optional"]);
}

#[test]
fn a_module_that_is_planned_again_destroys_nothing_unshown() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    project.write("many/main.tf", "variable \"names\" {}\nresource \"terraform_data\" \"it\" { for_each = toset(split(\",\", var.names)) }\n");
    let many = "component \"many\" {\n source = \"terraform\"\n path = \"many\"\n variables = { names = component.first.outputs.value }\n}\n";
    server.configure(&project, &(echo("first", "value = \"a,b\"", "") + many));
    project
        .succeeds(APPLY)
        .says("Component many: known after apply");
    server.configure(&project, &(echo("first", "value = \"a\"", "") + many));
    project
        .fails(APPLY)
        .says("terraform_data.it[\"b\"], which the plan did not show");
    project
        .succeeds("component terraform many -- state list")
        .says("it[\"b\"]");
    project.succeeds(APPLY);
}
