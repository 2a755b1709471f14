//! Nothing of a module's is lost, or made twice, without a word.

use serde_json::{Value, json};

use super::*;
use crate::applying::fixtures::*;
use crate::support::Server;

fn findings(project: &Project, code: i32) -> Value {
    let plan = project.run("cluster plan --output json").exits(code).json();
    let findings = plan["clusters"][0]["findings"].as_array().unwrap().iter();
    findings
        .map(|it| json!([it["check"], it["severity"], it["component"], it["needs"]]))
        .collect()
}

#[test]
fn a_replacement_needs_its_flag_and_protect_refuses_deletions_too() {
    let server = Server::borrow();
    let project = with_echo(server.project(&echo("db", "", "")));
    project.write(
        "echo/extra.tf",
        "resource \"terraform_data\" \"extra\" {}\n",
    );
    project.succeeds(APPLY);
    server.configure(&project, &echo("db", "identity = \"2\"", ""));
    assert_eq!(
        findings(&project, 0),
        json!([["Replacement", "Error", "db", "--allow-replace"]])
    );
    project
        .succeeds("cluster plan --output markdown")
        .says("would replace terraform_data.it");
    project.fails(APPLY).says("--allow-replace");
    project.succeeds(&format!("{APPLY} --allow-replace"));

    server.configure(&project, &echo("db", "identity = \"2\"", "protect = true"));
    project.succeeds(APPLY);
    project.write("echo/extra.tf", "");
    assert_eq!(
        findings(&project, 1),
        json!([["Protected", "Error", "db", null]])
    );
    for command in [
        &format!("{APPLY} --allow-replace --prune"),
        "component delete db --confirm",
        "cluster destroy --confirm",
    ] {
        project.fails(command).says("protect = true");
    }
    // What was applied counts until a run of its own has lifted it.
    server.configure(&project, &echo("db", "identity = \"2\"", ""));
    project.fails(APPLY).says("protect = true");
    project
        .succeeds("component terraform db -- state list")
        .says("terraform_data.extra");
    assert_eq!(events(&project), "+db");
}

#[test]
fn a_block_that_is_removed_or_renamed_destroys_nothing_and_makes_nothing_twice() {
    let server = Server::borrow();
    let project = with_echo(server.project(&echo("old", "", "")));
    project.succeeds(APPLY);

    server.configure(&project, &echo("new", "", ""));
    project.fails(PRUNE).says("which `old` has made already");
    server.configure(&project, "");
    project
        .succeeds(PRUNE)
        .says("terraform_data.it")
        .says("stackctl component delete old")
        .says("stackctl component forget old");
    project
        .fails("cluster destroy --confirm")
        .says("cannot be removed");
    assert_eq!(events(&project), "+old");

    server.configure(&project, &echo("old", "", ""));
    assert_settled(&project);
    clone_of(&project)
        .fails(APPLY)
        .says("its state is empty, but an earlier apply has made");
    server.configure(&project, "");
    project
        .succeeds("component forget old --confirm")
        .says("leaves behind terraform_data.it");
    assert_settled(&project);
    assert_eq!(events(&project), "");
}

#[test]
fn a_clusters_protect_covers_its_own_terraform() {
    let project =
        Project::new("cluster \"local\" {\n protect = true\n terraform_files = [\"own.tf\"]\n}\n");
    project.write("own.tf", "resource \"terraform_data\" \"own\" {}\n");
    let apply = format!("{APPLY} --infrastructure-only");
    project.succeeds(&apply);
    project.write("own.tf", "# Nothing is left.\n");
    project
        .fails(&format!("{apply} --allow-replace"))
        .says("is protected")
        .says("terraform_data.own");
}

#[test]
fn a_plan_names_the_server_and_a_protection_that_is_lifted() {
    let server = Server::borrow();
    let project = server.project("protect = true");
    let plan = project.succeeds("cluster plan --output json").json();
    let target = &plan["clusters"][0]["target"];
    let config = std::fs::read_to_string(server.kubeconfig()).unwrap();
    for part in ["context", "server"].map(|it| target[it].as_str().unwrap()) {
        assert!(config.contains(part), "{part}");
        project.succeeds("cluster plan").says(part);
        project
            .succeeds("cluster plan --output markdown")
            .says(part);
    }
    project.succeeds(APPLY);
    server.configure(&project, "");
    assert_eq!(
        findings(&project, 0),
        json!([["ProtectionLifted", "Warning", null, null]])
    );
    project.succeeds(APPLY);
}
