//! Secrets in messages, and many secrets at once.

use std::io::{BufRead, BufReader, Read, Write};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server};

const VARIABLE: &str = "variable \"password\" { sensitive = true }";

fn run(project: &Project, arguments: &str, password: &str) -> Outcome {
    Outcome::of(
        project
            .command(arguments)
            .env("STACKCTL_VAR_password", password),
    )
}

#[test]
fn a_secret_is_masked_however_the_server_escapes_it() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    let patch =
        "patches = [{ target = {}, merge = { metadata = { labels = { a = var.password } } } }]";
    let project = server.project(&manifests("web", patch));
    project
        .write("variables.hcl", VARIABLE)
        .write("web.yaml", stream(&[config_map("web", "")]));
    for odd in ['\u{a0}', '\u{7}', '\u{200b}', '\u{e0001}'] {
        run(&project, "cluster plan", &format!("wombat{odd}kettle"))
            .exits(1)
            .says("Invalid value")
            .never_says("wombat");
    }
}

#[test]
fn a_path_that_is_computed_from_a_secret_is_masked() {
    for (source, settings) in [
        ("manifests", r#"files = ["./${upper(var.password)}.yaml"]"#),
        (
            "manifests",
            r#"files = ["./${substr(var.password, 0, 6)}.yaml"]"#,
        ),
        ("manifests", r#"files = ["${upper(var.password)}/*.yaml"]"#),
        (
            "manifests",
            r#"files = ["http://files.test/${upper(var.password)}/a?b"]"#,
        ),
        (
            "manifests",
            r#"files = ["git::./none/${upper(var.password)}//a?ref=b"]"#,
        ),
        ("kustomize", r#"path = "a/../${upper(var.password)}/""#),
        ("helm", r#"chart = "./${upper(var.password)}""#),
    ] {
        let project = Project::new(&format!(
            "{VARIABLE}\ncluster \"self-managed\" {{\n component \"a\" {{\n source = \"{source}\"\n {settings}\n}}\n}}"
        ));
        run(&project, "component render-manifest", "wombat-kettle")
            .exits(1)
            .says("(sensitive)")
            .never_says("WOMBAT")
            .never_says("wombat");
    }
}

const APPS: &str = r#"
variable "password" { sensitive = true }
variable "apps" {}
cluster "self-managed" {
  component "web" {
    for_each = [for number in range(var.apps) : "n${number}"]
    source   = "app"
    container "web" { image = "example.test/web:1" }
    secret "login" { data = { token = "${each.key}-${var.password}" } }
  }
}"#;

#[test]
fn a_load_of_many_apps_with_secrets_stops_at_ctrl_c() {
    let project = Project::new(APPS);
    let pipe = project.path("pipe.vars");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut command = project.command("validate --var password=wombat --var-file pipe.vars");
    let mut child = command.spawn().unwrap();
    // It opens once the load has begun, and the load waits for it.
    let mut variables = std::fs::File::options().write(true).open(pipe).unwrap();
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    let (mut errors, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !said.contains("Stopping") {
        assert_ne!(errors.read_line(&mut said).unwrap(), 0, "{said}");
    }
    variables.write_all(b"apps = 20\n").unwrap();
    drop(variables);
    errors.read_to_string(&mut said).unwrap();
    assert!(!child.wait().unwrap().success(), "{said}");
    assert!(said.contains("interrupted"), "{said}");
    project.succeeds("validate --var password=wombat --var apps=20");
}
