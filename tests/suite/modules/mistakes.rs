//! What `validate` finds, with no Terraform and no cluster.

use super::*;

#[test]
fn each_mistake_is_named_with_its_place() {
    let one = |variables: &str, settings: &str| echo("one", variables, settings);
    let both = |first: &str, second: &str| one(first, "") + &echo("two", second, "");
    for (blocks, expected) in [
        (one("valeu = 1", ""), "the module has no variable `valeu`"),
        (
            one("", "").replace("name = \"one\",", ""),
            "the module's variable `name` has no value",
        ),
        (one("", "").replace("./echo", "./absent"), "absent"),
        (one("", "namespace = \"x\""), "namespace"),
        (
            one("", "backend_config = { key = \"x\" }"),
            "the module has no `backend` block",
        ),
        (
            both("", "value = component.one.outputs.valeu"),
            "has no output `valeu`",
        ),
        (
            both(
                "",
                "value = \"%{ for it in component.one.outputs.valeus }${it}%{ endfor }\"",
            ),
            "has no output `valeus`",
        ),
        (
            both("", "value = component.one.value"),
            "write `.outputs.value`",
        ),
        (
            both("", "value = component.on.outputs.value"),
            "has no component `on`",
        ),
        (
            both("", "value = clusters.hub.outputs.value"),
            "no cluster named `hub`",
        ),
        (
            both(
                "value = component.two.outputs.value",
                "value = component.one.outputs.value",
            ),
            "one -> two -> one",
        ),
        (both("", "").replace("./echo", "./own"), "state"),
    ] {
        let project = with_echo(Project::new(&format!(
            "cluster \"self-managed\" {{\n{blocks}}}"
        )));
        project.write(
            "own/main.tf",
            format!("{ECHO}terraform {{\n backend \"local\" {{}}\n}}\n"),
        );
        project.fails("validate").says(expected).says("stack.hcl:");
    }
}

#[test]
fn a_cycle_through_two_clusters_shows_its_path() {
    let cluster = |own: &str, other: &str| {
        let module = echo(
            "it",
            &format!("value = clusters.{other}.component.it.outputs.value"),
            "",
        );
        format!("cluster \"local\" {{\n cluster_name = \"{own}\"\n{module}}}\n")
    };
    let project = with_echo(Project::new(&(cluster("a", "b") + &cluster("b", "a"))));
    project.fails("validate").says("a/it -> b/it -> a/it");
}

#[test]
fn a_clusters_locals_are_its_own() {
    let project = Project::new(
        "locals { zone = \"example.com\" }\ncluster \"local\" {\n for_each = toset([\"a\", \"b\"])\n cluster_name = each.key\n locals { domain = \"${cluster.name}.${local.zone}\" }\n}\n",
    );
    project
        .succeeds("eval local.domain --cluster b")
        .says("\"b.example.com\"");
    project.fails("eval local.domain").says("domain");
}

#[test]
fn a_module_is_read_as_people_leave_its_folder() {
    let project = with_echo(Project::new(&format!(
        "cluster \"self-managed\" {{\n{}}}",
        echo("one", "", "")
    )));
    std::os::unix::fs::symlink("somebody@desk.123", project.path("echo/.#main.tf")).unwrap();
    project.succeeds("validate");
    project
        .write("echo/.terraform/environment", "production")
        .fails("validate")
        .says("the workspace `production`");
    project
        .write("echo/main.tf", format!("{ECHO}resource {{"))
        .fails("validate")
        .says("main.tf:")
        .never_says("has no variable");
}
