//! Where a module's state is, and what a module is given.

use std::process::Command;

use super::*;
use crate::applying::fixtures::*;
use crate::support::{Outcome, Server, programs};

const PLAIN: &str = "variable \"value\" { default = \"by hand\" }\nresource \"terraform_data\" \"it\" { input = var.value }\noutput \"id\" { value = terraform_data.it.id }\n";

fn module(name: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"terraform\"\n path = \"{name}\"\n {settings}\n}}\n"
    )
}

#[test]
fn a_module_that_plain_terraform_applied_has_an_empty_plan() {
    let server = Server::borrow();
    let project = server.project("");
    project.write("backend.hcl", BACKEND);
    project.succeeds(APPLY);
    let tofu = |folder: &str, arguments: &str| {
        let mut command = Command::new(programs::program("tofu"));
        Outcome::of(
            command
                .args(arguments.split(' '))
                .current_dir(project.path(folder)),
        )
        .exits(0)
        .stdout
    };
    let backend = "terraform {\n backend \"local\" { path = \"../kept.tfstate\" }\n}\n";
    project.write("own/backend.tf", backend);
    let ids = ["own", "bare"].map(|name| {
        project.write(&format!("{name}/main.tf"), PLAIN);
        tofu(name, "init");
        tofu(name, "apply -auto-approve");
        (name, tofu(name, "output -raw id"))
    });
    let left_by_terraform = project.read("bare/terraform.tfstate");
    server.configure(&project, &(module("own", "") + &module("bare", "")));
    assert_settled(&project);
    project.succeeds(APPLY);
    project.succeeds("status").says("2 of 2");

    let changed = "variables = { value = \"from the stack\" }";
    server.configure(
        &project,
        &(module("own", changed) + &module("bare", changed)),
    );
    project.succeeds(APPLY);
    for (name, id) in ids {
        assert_eq!(output(&project, &format!("{name} id")), id);
    }
    assert_settled(&project);
    assert!(project.read("kept.tfstate").contains("from the stack"));
    assert_eq!(project.read("bare/terraform.tfstate"), left_by_terraform);

    // Under another name, only the module with a backend of its own still has its state.
    let renamed = |name: &str| module(name, changed).replacen(name, "renamed", 1);
    server.configure(&project, &(module("own", changed) + &renamed("bare")));
    project.fails(APPLY).says("which `bare` has made already");
    server.configure(&project, &(renamed("own") + &module("bare", changed)));
    project.succeeds(APPLY);
    project
        .succeeds("cluster plan --detailed-exitcode")
        .never_says("warning");

    project.succeeds("cluster destroy --confirm");
    assert_eq!(tofu("own", "state list"), "");
    project.succeeds("cluster plan").says("2 to create");
}

#[test]
fn a_module_reaches_its_own_cluster_and_the_files_around_it() {
    let server = Server::borrow();
    let project =
        server.project(&module("seed", "").replace("path = \"seed\"", "path = \"roots/seed\""));
    server.kubectl("create namespace NAMESPACE");
    let create = format!(
        "kubectl create configmap seeded --namespace {} --from-literal text=${{module.common.text}}",
        server.namespace
    );
    project
        .write("common/main.tf", "output \"text\" { value = trimspace(file(\"${path.module}/text\")) }\n")
        .write("common/text", "hello\n")
        .write("roots/seed/main.tf", format!("module \"common\" {{ source = \"../../common\" }}\nresource \"terraform_data\" \"it\" {{\n provisioner \"local-exec\" {{ command = \"{create}\" }}\n}}\n"));
    project.fails(APPLY).says("needs a `backend` block");
    project.write("backend.hcl", BACKEND).succeeds(APPLY);
    assert_eq!(server.get("configmap/seeded")["data"]["text"], "hello");
    project
        .run("component terraform seed -- state show absent.it")
        .exits(1);
}

#[test]
fn a_module_from_git_runs_with_terraform_too() {
    let (server, repository) = (Server::borrow(), with_echo(Project::empty()));
    for arguments in [
        "init --initial-branch main",
        "add .",
        "commit --message module",
    ] {
        crate::support::git(&repository, arguments);
    }
    let address =
        format!("git::file://{}//echo?ref=main", repository.root().display()).replace(' ', "%20");
    let blocks = echo("first", "value = \"far\"", "")
        + &echo("last", "value = component.first.outputs.value", "");
    let project = server.project(&blocks.replace("./echo", &address));
    project.write("backend.hcl", BACKEND);
    let terraform = programs::package("terraform", "1.15.5").join("bin");
    let path = format!("{}:/usr/bin:/bin", terraform.display());
    let run = |arguments: &str| Outcome::of(project.command(arguments).env("PATH", &path)).exits(0);
    run(APPLY).says("1.15.5");
    run("cluster plan --detailed-exitcode");
    assert_eq!(run("output last value").stdout.trim_end(), "far");
    run("cluster destroy --confirm");
    assert_eq!(events(&project), "+first +last -last -first");
}

#[test]
#[ignore = "long"]
fn long_a_destroy_that_skips_the_components_keeps_their_state() {
    let project = with_echo(Project::new(&format!(
        "cluster \"local\" {{\n{}}}",
        echo("db", "value = \"x\"", "")
    )));
    project.succeeds(APPLY);
    project.succeeds("cluster destroy --confirm --skip-components");
    assert_eq!(output(&project, "db value"), "x");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "+db -db");
}
