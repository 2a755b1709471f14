//! `status`, `history` and `component rollback`, with a broken checkout or with none.

use serde_json::json;

use super::*;
use crate::applying::fixtures::*;
use crate::support::eventually;

const VARIABLE: &str = "variable \"token\" {\n sensitive = true\n}\n";

#[test]
fn whoever_is_on_call_needs_no_secret_no_other_file_and_no_checkout() {
    let (server, project) = (Server::borrow(), Project::empty());
    let settings = "values = { token = var.token }\n ignore_fields = [\"spec.minReadySeconds\"]\n depends_on = [component.zone]";
    let api = "component \"api\" {\n source = \"external\"\n api = \"batch\"\n}\n";
    configure(
        &project,
        &server,
        &(release("app", "chart", settings) + &manifests("zone", "") + api),
    );
    project
        .write("variables.hcl", VARIABLE)
        .write("zone.yaml", stream(&[config_map("zone", "")]));
    for (version, token) in [
        ("1.0.0", "first-hunter2"),
        ("2.0.0", "second-hunter2"),
        ("3.0.0", "third-hunter2"),
    ] {
        let mut workload = deployment("app", Some(0));
        workload["spec"]["minReadySeconds"] = 1.into();
        let objects = [
            workload,
            config_map("token", "{{ .Values.token }}"),
            config_map("version", version),
        ];
        write_chart(&project, "chart", version, &stream(&objects));
        as_administrator(&server, &project, &format!("{APPLY} --var token={token}")).exits(0);
    }
    server.kubectl(&format!(
        "patch deployment app --patch '{}'",
        json!({"spec": {"minReadySeconds": 7}})
    ));
    std::fs::remove_file(project.path("zone.yaml")).unwrap();
    std::fs::remove_dir_all(project.path("chart")).unwrap();

    let nowhere = Project::empty();
    for (folder, flag, to, token) in [
        (&project, "", 2, "second"),
        (&nowhere, "--live default", 1, "first"),
    ] {
        let run = |command: &str| {
            as_administrator(&server, folder, &format!("{command} {flag}"))
                .exits(0)
                .never_says("hunter2")
        };
        run("status")
            .says("3 of 3 components are ready")
            .says("others have installed it");
        let history = run("history").stdout;
        assert!(
            history.find("\nzone").unwrap() < history.find("\napp").unwrap(),
            "{history}"
        );
        run("history app --show 2")
            .says("compared with apply 1")
            .says("\"1.0.0\" -> \"2.0.0\"")
            .says("ConfigMap");
        run(&format!(
            "component rollback app --to {to} --confirm --verbose"
        ));
        assert_eq!(
            server.get("configmap/token")["data"]["value"],
            format!("{token}-hunter2")
        );
        assert_eq!(server.get("deployment/app")["spec"]["minReadySeconds"], 7);
    }
    as_administrator(&server, &nowhere, "status --live defualt")
        .exits(1)
        .says("did you mean `default`");
    let viewer = Account::new(&server, "viewer").bound_to("view");
    viewer
        .run(&nowhere, "status --live default")
        .exits(0)
        .says("3 of 3");
}

#[test]
fn the_holder_of_the_lock_is_named_and_a_second_run_waits_for_it() {
    let server = Server::borrow();
    let project = server.project(&manifests("gate", ""));
    project.write("gate.yaml", stream(&[deployment("gate", Some(1))]));
    let run = [
        ("GITHUB_ACTOR", "octocat"),
        ("GITHUB_SERVER_URL", "https://example.com"),
        ("GITHUB_REPOSITORY", "acme/shop"),
        ("GITHUB_RUN_ID", "7"),
    ];
    let first = project.command(APPLY).envs(run).spawn().unwrap();
    eventually("the run is at the gate", || {
        !server.get("deployment/gate").is_null()
    });
    let url = "https://example.com/acme/shop/actions/runs/7";
    for command in ["status", "cluster plan"] {
        project
            .succeeds(command)
            .says("ocked by octocat (process")
            .says(url);
    }

    let other = clone_of(&project);
    other.write(
        "gate.yaml",
        stream(&[deployment("gate", Some(0)), config_map("second", "")]),
    );
    let log = std::fs::File::create(other.path("log")).unwrap();
    let second = other.command(APPLY).stderr(log).spawn().unwrap();
    eventually("the second run waits", || {
        other.read("log").contains("Waiting up to 2m")
    });
    assert!(server.get("configmap/second").is_null());
    server.kubectl("scale deployment gate --replicas 0");
    for run in [first, second] {
        Outcome::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_settled(&other);
    let history = project.succeeds("history -o json").json();
    let apply = &history["clusters"][0]["components"][0]["applies"][0];
    assert_eq!(
        (&apply["user"], &apply["runUrl"]),
        (&json!("octocat"), &json!(url))
    );
}
