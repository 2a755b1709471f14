use serde_json::json;

use super::applies;
use crate::applying::fixtures::*;
use crate::support::{Outcome, Server, eventually};

pub(super) fn values(server: &Server) -> String {
    server.kubectl("get configmaps plain chart -o jsonpath={..data.value}")
}

#[test]
#[ignore = "long"]
fn long_every_source_goes_back_with_no_old_files_and_later_plans_say_that_they_would_undo_it() {
    let server = Server::borrow();
    let project = server.project("");
    project.write(
        "variables.hcl",
        "variable \"password\" { sensitive = true }",
    );
    let publish = |round: u8| {
        let app = format!(
            "component \"web\" {{\n source = \"app\"\n namespace = \"NAMESPACE\"\n wait = false\n container \"main\" {{\n image = \"example.test/web:{round}\"\n env = {{ PASSWORD = upper(var.password) }}\n}}\n}}\n"
        );
        let overlay = "component \"overlay\" {\n source = \"kustomize\"\n namespace = \"NAMESPACE\"\n path = \"overlay\"\n}\n";
        let chart = release("chart", "chart", "values = { password = var.password }");
        server.configure(
            &project,
            &(manifests("plain", "") + &chart + overlay + &app),
        );
        project.write("stack.vars", format!("password = \"hidden-{round}-word\""));
        let objects = |it: &str| {
            vec![
                config_map(it, &round.to_string()),
                config_map(&format!("{it}-only-{round}"), ""),
            ]
        };
        publish_both(&project, objects);
        project
            .write("overlay/kustomization.yaml", "resources: [all.yaml]")
            .write("overlay/all.yaml", stream(&objects("overlay")));
        let secret = "{{ .Values.password | upper }}";
        let hooks = [
            hook(
                config_map("went-back", &format!("{round} {secret}")),
                "pre-rollback",
                &[],
            ),
            config_map("login", secret),
        ];
        project.write("chart/templates/more.yaml", stream(&hooks));
    };
    publish(1);
    project.succeeds(APPLY);
    project
        .fails("component rollback plain --confirm")
        .says("no earlier state");
    publish(2);
    project.succeeds(APPLY);

    project.fails("component rollback plain").says("--confirm");
    for name in ["plain", "chart", "overlay", "web"] {
        let shown = project.succeeds(&format!("component rollback {name} --confirm --verbose"));
        assert!(
            !shown
                .says("goes back to apply 1")
                .text()
                .to_lowercase()
                .contains("-word")
        );
        assert_eq!(
            applies(&project, name),
            ["1 Succeeded", "2 Succeeded", "3 Succeeded to 1"]
        );
    }
    assert_eq!(values(&server), "1 1");
    let first = [
        "chart",
        "chart-only-1",
        "login",
        "overlay",
        "overlay-only-1",
        "plain",
        "plain-only-1",
        "went-back",
    ];
    assert_eq!(server.names("configmaps"), first);
    assert_eq!(
        server.get("configmap/went-back")["data"]["value"],
        "1 HIDDEN-1-WORD"
    );
    assert!(server.get("deployment/web").to_string().contains("web:1"));
    server.helm("history chart").says("Rollback to 1");
    assert_eq!(
        history(&server, "chart"),
        ["1 superseded", "2 superseded", "3 deployed"]
    );

    let plan = project.succeeds("cluster plan");
    assert_eq!(plan.stdout.matches("undoes").count(), 4, "{}", plan.stdout);
    assert!(!plan.text().to_lowercase().contains("-word"));
    publish(1);
    assert_settled(&project);
    project.succeeds("component rollback chart --to 2 --confirm");
    assert_eq!(values(&server), "1 2");
}

#[test]
fn a_rollback_is_under_the_same_guards_as_an_apply() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let publish = |value| {
        publish_both(&project, |owner| {
            let mut frozen = config_map(owner, value);
            frozen["immutable"] = true.into();
            vec![frozen, config_map(&format!("{owner}-{value}"), "")]
        });
    };
    publish("1");
    project.succeeds(APPLY);
    publish("2");
    project.succeeds("cluster apply --confirm --allow-replace");
    for owner in BOTH {
        server.kubectl(&format!("create configmap {owner}-1"));
        let rollback = format!("component rollback {owner} --confirm");
        project
            .fails(&rollback)
            .says("--allow-replace")
            .says("--adopt");
        server.configure(&project, &both("protect = true"));
        project
            .fails(&format!("{rollback} --allow-replace --adopt"))
            .says("protect = true");
        server.configure(&project, &both(""));
        project.succeeds(&format!("{rollback} --allow-replace --adopt"));
    }
    assert_eq!(values(&server), "1 1");

    server.helm("uninstall chart");
    project.succeeds("cluster apply --confirm --allow-replace");
    project
        .fails("component rollback chart --to 1 --confirm")
        .says("no longer has revision 1");
}

#[test]
fn a_rollback_that_is_killed_midway_is_finished_by_the_same_command() {
    let server = Server::borrow();
    let project = server.project(&both("wait = false"));
    for (value, replicas) in [("1", 1), ("2", 0)] {
        publish_both(&project, |it| {
            vec![
                config_map(it, value),
                config_map(&format!("{it}-{value}"), ""),
                deployment(it, Some(replicas)),
            ]
        });
        project.succeeds(APPLY);
    }
    for owner in BOTH {
        let rollback = format!("component rollback {owner} --confirm");
        server.configure(&project, &both(""));
        let mut run = project.command(&rollback).spawn().unwrap();
        eventually("the rollback waits for a pod", || {
            server.get(&format!("deployment/{owner}"))["spec"]["replicas"] == 1
        });
        run.kill().unwrap();
        assert_eq!(run.wait().unwrap().code(), None, "the kill came too late");
        assert_eq!(applies(&project, owner)[2], "3 Incomplete to 1");
        assert!(server.get(&format!("configmap/{owner}-2")).is_object());
        server.configure(&project, &both("wait = false"));
        project.succeeds(&rollback);
        assert_eq!(
            applies(&project, owner)[2..],
            ["3 Incomplete to 1", "4 Succeeded to 1"]
        );
    }
    assert_eq!(
        server.names("configmaps"),
        ["chart", "chart-1", "plain", "plain-1"]
    );
    assert_eq!(history(&server, "chart")[2..], ["3 failed", "4 deployed"]);
}

#[test]
fn a_failed_update_goes_back_by_itself_if_asked_and_the_run_still_fails() {
    let server = Server::borrow();
    let settings = "rollback_on_failure = true";
    let project =
        server.project(&(both(settings) + &manifests("later", "depends_on = [component.plain]")));
    let publish = |value: &str, fails: bool| {
        publish_both(&project, |owner| {
            let failing = fails.then(|| failing_job(owner));
            [config_map(owner, value)]
                .into_iter()
                .chain(failing)
                .collect()
        });
        project.write("later.yaml", stream(&[config_map("later", value)]));
    };
    publish("0", true);
    project.fails(APPLY).never_says("went back");
    publish("1", false);
    project.succeeds(APPLY);

    publish("2", true);
    project.succeeds("cluster plan").says("if this fails");
    let failed = Outcome::of(&mut project.command(&format!("{APPLY} --output json")));
    let result = failed
        .exits(1)
        .says("DeadlineExceeded")
        .says("went back to apply 2")
        .json();
    let outcomes = result["results"][0]["outcomes"].as_array().unwrap().iter();
    assert_eq!(
        json!(Vec::from_iter(outcomes.map(|it| &it["outcome"]))),
        json!(["Failed", "Failed", "Skipped"])
    );
    assert_eq!(values(&server), "1 1");
    assert!(server.names("jobs").is_empty());
    for owner in BOTH {
        assert_eq!(
            applies(&project, owner)[2..],
            ["3 Failed", "4 Succeeded to 2"]
        );
    }
    assert_eq!(releases(&server), ["chart 4 deployed"]);
}
