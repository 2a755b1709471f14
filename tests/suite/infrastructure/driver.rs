//! How Terraform is run, through a platform folder of a user's own.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;

use super::{APPLY, DESTROY, PLAN, assert_settled, changes, read_json, script, with_machines};
use crate::support::{Outcome, Project, eventually, http, programs};

const STATE: &str = ".stackctl/default/state/terraform.tfstate";
/// Terraform runs it in the root module's folder, three levels below the project.
const PAUSE: &str = r#"on_create = "cd ../../..; touch paused; until [ -e resume ] || [ ! -e paused ]; do sleep 0.05; done""#;

fn config(settings: &str) -> String {
    format!("backend \"local\" {{}}\ncluster \"./machines\" {{\n{settings}\n}}\n")
}

/// With a `tofu` that logs its subcommand to `calls`, and holds `pause_at` until it is interrupted.
fn watched(project: &Project, arguments: &str, pause_at: &str) -> Command {
    let body = r#"
echo "$1" >> "$PROJECT/calls"
[ "$1" = "$PAUSE_AT" ] || exec "$REAL_TOFU" "$@"
trap 'echo signal >> "$PROJECT/calls"; signalled=yes' INT TERM
touch "$PROJECT/paused"
while [ -z "$signalled" ]; do sleep 0.05; done
sleep 0.2
echo ended >> "$PROJECT/calls""#;
    if !project.path("bin/tofu").exists() {
        script(project, "tofu", body);
    }
    project.write("calls", "");
    let mut command = project.command(arguments);
    command
        .env(
            "PATH",
            format!("{}:/usr/bin:/bin", project.path("bin").display()),
        )
        .env("STACKCTL_CACHE_DIR", project.path("cache"))
        .env("PROJECT", project.root())
        .env("PAUSE_AT", pause_at)
        .env("REAL_TOFU", programs::program("tofu"));
    command
}

fn start_and_pause(project: &Project, command: &mut Command) -> Child {
    let _ = std::fs::remove_file(project.path("paused"));
    let mut child = command.process_group(0).spawn().unwrap();
    eventually("Terraform pauses", || {
        assert!(child.try_wait().unwrap().is_none(), "it ended instead");
        project.path("paused").exists()
    });
    child
}

/// To the whole group, as a terminal does.
fn signal_and_wait(child: Child, signal: Signal) -> Outcome {
    killpg(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn any_string_reaches_terraform_unchanged() {
    let pieces = [
        "123456789",
        "007",
        "no",
        "1e5",
        "null",
        "${x}",
        "$${",
        "%{ if }",
        "\"",
        "'",
        "\\",
        "\\n",
        "\n",
        "\r\n",
        "\t",
        " ",
        "{{ x }}",
        "{%",
        "#",
        "//",
        "/*",
        "<<EOT",
        "é",
        "日本",
        "😀",
        "\u{2028}",
        "\u{7f}",
        "\u{1}",
        "$(true)",
        "`",
        "=",
    ];
    let mut random = fastrand::Rng::with_seed(4);
    let mut text = || -> String {
        let count = random.usize(0..6);
        (0..count).map(|_| random.choice(pieces).unwrap()).collect()
    };
    let mut values: BTreeMap<_, _> = (0..300).map(|_| (text(), text())).collect();
    values.extend(pieces.map(|piece| (piece.to_owned(), piece.to_owned())));

    let project = with_machines(&config(r#"values = jsondecode(file("values.json"))"#));
    project.write("values.json", json!(values).to_string());
    project.succeeds(APPLY);
    let state = read_json(&project, STATE);
    assert_eq!(state["outputs"]["values"]["value"], json!(values));
}

#[test]
fn runs_only_the_commands_that_are_needed() {
    let project = with_machines(&config(""));
    let calls = |arguments| {
        Outcome::of(&mut watched(&project, arguments, "")).exits(0);
        project.read("calls").replace('\n', " ")
    };
    assert_eq!(calls(APPLY), "version init plan show apply ");
    assert_eq!(calls(APPLY), "plan ");
    project.write("stack.hcl", config(r#"values = { a = "b" }"#));
    assert_eq!(calls(APPLY), "plan show apply ");
    project.write("machines/terraform/more.tf", "locals {}\n");
    assert_eq!(calls(APPLY), "init plan ");
    std::fs::remove_file(project.path("machines/terraform/more.tf")).unwrap();
    assert_eq!(calls(PLAN), "init plan ");
    assert!(!project.path(".stackctl/default/terraform/more.tf").exists());
}

#[test]
fn ctrl_c_reaches_the_child_once_and_no_later_step_starts() {
    let project = with_machines(&config(""));
    for step in ["init", "plan", "apply"] {
        let child = start_and_pause(&project, &mut watched(&project, APPLY, step));
        signal_and_wait(child, Signal::SIGINT)
            .exits(1)
            .says("interrupted");
        let calls = project.read("calls");
        assert!(
            calls.ends_with(&format!("{step}\nsignal\nended\n")),
            "{calls}"
        );
    }
    project.succeeds(APPLY);
}

#[test]
fn an_apply_that_is_interrupted_or_killed_keeps_what_it_made() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let project = with_machines(&config(PAUSE));
        let child = start_and_pause(&project, &mut project.command(APPLY));
        signal_and_wait(child, signal);
        project.write("resume", "");
        project.succeeds(APPLY).never_says("terraform_data.network");
        assert_settled(&project);
    }
}

/// Waits for the process whose id is in the file `pid`. Nobody may be left to reap it.
fn await_the_end(project: &Project) {
    let status = format!("/proc/{}/status", project.read("pid").trim());
    eventually("Terraform ends", || {
        std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
    });
}

#[test]
fn a_kill_reaches_terraform_as_one_interrupt_and_its_state_is_whole() {
    let project = with_machines(&config(PAUSE));
    let logged = r#"[ "$1" = apply ] || exec "$REAL_TOFU" "$@"
echo $$ > "$PROJECT/pid"
exec "$REAL_TOFU" "$@" > "$PROJECT/said" 2>&1"#;
    script(&project, "tofu", logged);
    // How often a signal would be repeated depends on the order in which our threads end.
    for _ in 0..10 {
        let apply = format!("{APPLY} --allow-replace");
        let child = start_and_pause(&project, &mut watched(&project, &apply, ""));
        signal_and_wait(child, Signal::SIGKILL);
        await_the_end(&project);
        let said = project.read("said");
        assert!(
            said.contains("Interrupt received") && !said.contains("Two interrupts"),
            "{said}"
        );
        assert_eq!(
            read_json(&project, STATE)["resources"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
    }
}

#[test]
fn a_kill_that_follows_an_interrupt_sends_no_second_signal() {
    let project = with_machines(&config(""));
    let slow_to_stop = r#"[ "$1" = apply ] || exec "$REAL_TOFU" "$@"
cd "$PROJECT"
trap 'echo signal >> calls' INT TERM
echo $$ > pid
touch paused
until [ -e resume ] || [ ! -e paused ]; do sleep 0.05; done"#;
    script(&project, "tofu", slow_to_stop);
    let child = start_and_pause(&project, &mut watched(&project, APPLY, ""));
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
    eventually("Terraform is told", || !project.read("calls").is_empty());
    signal_and_wait(child, Signal::SIGKILL);
    project.write("resume", "");
    await_the_end(&project);
    assert_eq!(project.read("calls"), "signal\n");
}

#[test]
fn a_second_apply_names_the_first_and_a_plan_leaves_it_alone() {
    let project = with_machines(&config(PAUSE));
    let first = start_and_pause(&project, &mut project.command(APPLY));
    project.write("stack.hcl", config("worker_pool \"late\" {}"));
    let variables = ".stackctl/default/terraform/terraform.tfvars.json";
    let before = project.read(variables);

    for command in [APPLY, DESTROY] {
        project
            .fails(&format!("{command} --lock-timeout 1s"))
            .says(&format!("process {}", first.id()))
            .never_says("made again");
    }
    let planned = changes(&project.succeeds(PLAN));
    assert!(planned.contains(&r#"Create terraform_data.pool["late"]"#.to_owned()));
    assert_eq!(project.read(variables), before);

    project.write("resume", "");
    Outcome::from(first.wait_with_output().unwrap()).exits(0);
}

#[test]
fn plans_and_errors_hide_secrets() {
    let stack = |settings| {
        let variable = "variable \"password\" {\ntype = string\nsensitive = true\n}\n";
        variable.to_owned() + &config(settings)
    };
    let project = with_machines(&stack(r#"values = { password = var.password }"#));
    let run = |command: &str, password: &str| {
        let mut command = project.command(&format!("{command} --verbose"));
        let outcome = Outcome::of(command.env("STACKCTL_VAR_password", password));
        outcome.never_says("hunter2")
    };
    run(APPLY, "first-hunter2").exits(0);
    // The earlier value is no longer in any variable, so only its place tells that it is secret.
    run(PLAN, "second-hunter2").exits(0).says("input.password");

    let failing = "generation = 2\non_create = \"echo ${var.password}; exit 3\"";
    project.write("stack.hcl", stack(failing));
    run(&format!("{APPLY} --allow-replace"), "first-hunter2")
        .exits(1)
        .says("exit status 3")
        .says("main.tf:");
}

#[test]
fn a_destroy_that_fails_halfway_can_be_finished() {
    let project = with_machines(&config(r#"on_destroy = "test -e ../../../may-go""#));
    project.succeeds(APPLY);
    project.fails(DESTROY).says("exit status 1");
    project.write("may-go", "");
    project.succeeds(DESTROY);
    assert!(!project.path(".stackctl/default").exists());
}

#[test]
fn a_dead_cluster_is_destroyed_only_with_skip_components() {
    let never_answers = http::serve_tls(|_| {});
    let project = with_machines(&config(
        r#"kubeconfig = file("kubeconfig")
        component "httpbin" {}"#,
    ));
    project
        .write("kubeconfig", never_answers.kubeconfig(json!({})))
        .succeeds(APPLY);
    project
        .fails("cluster destroy --confirm")
        .says("cannot reach the API server")
        .says("--skip-components");
    assert_settled(&project);
    project.succeeds("cluster destroy --confirm --skip-components");
    assert!(!project.path(".stackctl/default").exists());
}

#[test]
fn an_asset_dir_may_hold_the_users_files() {
    let project = with_machines(&config(r#"asset_dir = "mine""#));
    project.write("mine/notes.txt", "");
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        Outcome::of(command.args(arguments).current_dir(project.root()))
            .exits(0)
            .stdout
    };
    git(&["init", "--quiet"]);
    let before = git(&["status", "--porcelain", "-uall", "--ignored"]);
    project.succeeds(APPLY);
    assert!(project.path("mine/state/terraform.tfstate").exists());
    assert_eq!(git(&["status", "--porcelain", "-uall"]), before);
    project.succeeds(DESTROY);
    assert_eq!(
        git(&["status", "--porcelain", "-uall", "--ignored"]),
        before
    );
}

#[test]
fn terraform_alone_warns_that_it_takes_a_host_away_undrained() {
    let project = Project::new(&config(""));
    project.write(
        "machines/platform.hcl",
        "provides = \"hosts\"\ninclude = [\"kubeadm\"]\n",
    );
    let terraform = |generation: u8| {
        let host =
            r#"name = "a", role = "worker", address = "192.0.2.1", resource = "terraform_data.a""#;
        let text = format!(
            "resource \"terraform_data\" \"a\" {{ triggers_replace = {generation} }}\n\
             output \"hosts\" {{ value = [{{ {host} }}] }}\n"
        );
        project.write("machines/terraform/main.tf", text);
    };
    terraform(1);
    project.succeeds(APPLY).never_says("drained");
    terraform(2);
    project.succeeds(PLAN).says("without being drained");
}
