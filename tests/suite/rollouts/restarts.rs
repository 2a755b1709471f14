//! Changed config reaches the pods, and no pod restarts without a reason.

use serde_json::{Value, json};

use super::fixtures::*;
use super::nodes::{Nodes, STARTED_WITH};
use crate::support::{Project, Server, eventually};

const IMAGE: &str = "example.test/app:1";

fn settings(value: &str, spare: &str) -> Value {
    with(
        config_map("settings", value),
        json!({"data": {"spare": spare}}),
    )
}

fn mounting(name: &str, image: &str, mount: Value) -> Value {
    let container =
        json!({"volumeMounts": [with(json!({"name": "files", "mountPath": "/etc/app"}), mount)]});
    workload(
        name,
        image,
        container,
        json!({"volumes": [{"name": "files", "configMap": {"name": "settings"}}]}),
    )
}

/// What its pods found in the ConfigMap `settings` as they started.
fn seen_by(server: &Server, name: &str) -> Vec<String> {
    let pods = server.get(&format!("pods --selector app={name}"));
    let seen = pods["items"].as_array().unwrap().iter().map(|pod| {
        let seen: Value = serde_json::from_str(
            pod["metadata"]["annotations"][STARTED_WITH]
                .as_str()
                .unwrap_or("{}"),
        )
        .unwrap();
        seen["settings"]["value"]
            .as_str()
            .unwrap_or("nothing")
            .to_owned()
    });
    seen.collect()
}

fn restarts(project: &Project) -> Vec<String> {
    let plan = project.succeeds("cluster plan --output json").json();
    let all = plan["clusters"][0]["restarts"].as_array().unwrap().iter();
    let mut names = Vec::from_iter(all.map(|it| it["object"]["name"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[test]
fn only_the_pods_that_could_not_see_a_change_restart() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let policy = |name: &str, policy: &str| {
        manifests(name, &format!("restart_on_config_change = \"{policy}\""))
    };
    let blocks = [
        release("chart", "chart", ""),
        manifests("config", ""),
        policy("always", "Always"),
        policy("never", "Never"),
    ];
    let (project, image) = (server.project(&blocks.concat()), &nodes.image("1"));
    let key = json!({"env": [{"name": "VALUE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "value"}}}]});
    let of_chart = [
        workload("whole", image, env_from("settings"), none()),
        workload("key", image, key, none()),
        mounting("file", image, json!({"subPath": "./value"})),
        mounting("folder", image, none()),
    ];
    write_chart(&project, "chart", "1.0.0", &stream(&of_chart));
    project.write("always.yaml", stream(&[mounting("always", image, none())]));
    project.write(
        "never.yaml",
        stream(&[workload("never", image, env_from("settings"), none())]),
    );
    let publish = |object: Value| {
        project.write("config.yaml", stream(&[object]));
    };
    publish(settings("first", "a"));
    project.succeeds(APPLY).never_says("estart");

    publish(with(
        settings("first", "a"),
        json!({"metadata": {"labels": {"team": "a"}}}),
    ));
    assert_eq!(restarts(&project), [""; 0]);
    publish(settings("first", "b"));
    assert_eq!(restarts(&project), ["always", "whole"]);
    publish(settings("second", "a"));
    assert_eq!(restarts(&project), ["always", "file", "key", "whole"]);
    project.succeeds(APPLY).says("3 restarted");
    for name in ["always", "file", "key", "whole", "folder", "never"] {
        let expected = if ["folder", "never"].contains(&name) {
            "first"
        } else {
            "second"
        };
        assert_eq!(seen_by(&server, name), [expected], "{name}");
    }
    assert_settled(&project);
    assert_eq!(history(&server, "chart"), ["1 deployed"]);

    publish(settings("third", "a"));
    project.succeeds("component apply config --confirm");
    assert_eq!(seen_by(&server, "key"), ["third"]);
    project.succeeds("component rollback config --confirm");
    assert_eq!(seen_by(&server, "key"), ["second"]);

    project
        .succeeds("component restart never --confirm")
        .says("1 restarted");
    assert_eq!(seen_by(&server, "never"), ["second"]);
    project
        .fails("component restart config --confirm")
        .says("has no Deployment");
    project
        .fails("component restart nevr --confirm")
        .says("did you mean `never`?");
}

#[test]
fn a_workload_that_changes_too_rolls_once_and_after_its_config() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&(manifests("app", "") + &manifests("config", "")));
    for (tag, value) in [("1", "first"), ("2", "second")] {
        project.write(
            "app.yaml",
            stream(&[workload(
                "web",
                &nodes.image(tag),
                env_from("settings"),
                none(),
            )]),
        );
        let slow = workload("slow", &nodes.image(tag), none(), none());
        project.write("config.yaml", stream(&[settings(value, ""), slow]));
        project.succeeds(APPLY);
    }
    assert_eq!(seen_by(&server, "web"), ["second"]);
    assert_eq!(
        server
            .kubectl("get replicasets --selector app=web --output name")
            .lines()
            .count(),
        2
    );
}

#[test]
fn config_that_comes_after_its_workload_or_that_goes_is_seen_too() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server
        .project(&(manifests("app", "") + &manifests("config", "depends_on = [component.app]")));
    let optional = json!({"envFrom": [{"configMapRef": {"name": "settings", "optional": true}}]});
    project.write(
        "app.yaml",
        stream(&[workload("web", &nodes.image("1"), optional, none())]),
    );
    project.write(
        "config.yaml",
        stream(&[settings("first", ""), config_map("other", "")]),
    );
    project.succeeds(APPLY);
    assert_eq!(seen_by(&server, "web"), ["first"]);
    project.write("config.yaml", stream(&[config_map("other", "")]));
    assert_finds(&project, &[]);
    project.succeeds(APPLY);
    assert_eq!(seen_by(&server, "web"), ["nothing"]);
    assert_settled(&project);
}

#[test]
fn a_run_that_is_killed_after_the_config_leaves_the_restart_to_the_next() {
    let server = Server::borrow();
    let gate = manifests("gate", "depends_on = [component.config]");
    let project = server.project(
        &(manifests("config", "")
            + &gate
            + &manifests("web", &format!("{AFTER_GATE} wait = false"))),
    );
    project.write(
        "web.yaml",
        stream(&[workload("web", IMAGE, env_of("login", "word"), none())]),
    );
    let publish = |word: &str, replicas| {
        project.write(
            "config.yaml",
            stream(&[secret("login", json!({"word": word}))]),
        );
        project.write("gate.yaml", stream(&[deployment("gate", Some(replicas))]));
    };
    publish("first", 0);
    project.succeeds(APPLY);
    publish("second", 1);
    let mut apply = project.command(APPLY).spawn().unwrap();
    eventually("the run is at the gate", || {
        server.get("deployment/gate")["spec"]["replicas"] == 1
    });
    apply.kill().unwrap();
    apply.wait().unwrap();
    assert_eq!(generation(&server, "web"), 1);

    publish("second", 0);
    assert_eq!(restarts(&clone_of(&project)), ["web"]);
    project.succeeds(APPLY);
    let annotations =
        server.get("deployment/web")["spec"]["template"]["metadata"]["annotations"].take();
    assert_eq!(
        Vec::from_iter(annotations.as_object().unwrap().keys()),
        ["stackctl/restarted-at"]
    );
    assert_settled(&project);
    assert!(
        !server
            .kubectl("get secrets --namespace stackctl-system --output yaml")
            .contains("stackctl/restart-")
    );

    // A later apply leaves the mark of the restart, and so the pods.
    project.write(
        "web.yaml",
        stream(&[with(
            workload("web", IMAGE, env_of("login", "word"), none()),
            json!({"spec": {"replicas": 2}}),
        )]),
    );
    assert_eq!(restarts(&project), [""; 0]);
    project.succeeds(APPLY);
    assert_eq!(
        server.get("deployment/web")["spec"]["template"]["metadata"]["annotations"],
        annotations
    );
}

#[test]
fn an_app_restarts_for_its_own_files_and_its_pods_tell_nothing_of_its_secret() {
    let server = Server::borrow();
    let app = |text: &str, settings: &str| {
        format!(
            r#"component "web" {{
              source    = "app"
              namespace = "NAMESPACE"
              wait      = false
              {settings}
              container "main" {{
                image = "{IMAGE}"
                mount "login" {{ path = "/login" }}
              }}
              secret "login" {{ data = {{ word = "{text}" }} }}
            }}"#
        )
    };
    let project = server.project(&app("first", ""));
    project.succeeds(APPLY);
    assert!(server.get("deployment/web")["spec"]["template"]["metadata"]["annotations"].is_null());
    server.configure(&project, &app("second", ""));
    assert_eq!(restarts(&project), ["web"]);
    server.configure(
        &project,
        &app("second", "restart_on_config_change = \"IfNeeded\""),
    );
    assert_eq!(restarts(&project), [""; 0]);
    server.configure(
        &project,
        &app(
            "second",
            "restart_on_config_change = \"Often\"\nignore_checks = [\"Unscheduleable\"]",
        ),
    );
    project
        .fails("validate")
        .says("\"IfNeeded\", \"Always\" or \"Never\"")
        .says("did you mean `Unschedulable`?");
}

#[test]
fn the_checksums_of_an_earlier_release_stay_until_the_pods_change_anyway() {
    let server = Server::borrow();
    let project = server.project(&manifests("web", "wait = false"));
    let web = |image, replicas| {
        with(
            workload("web", image, none(), none()),
            json!({"spec": {"replicas": replicas}}),
        )
    };
    let checksum = json!({"spec": {"template": {"metadata": {"annotations": {"stackctl/secret-checksum": "0123456789abcdef"}}}}});
    project.write("web.yaml", stream(&[with(web(IMAGE, 1), checksum)]));
    project.succeeds(APPLY);
    project.write("web.yaml", stream(&[web(IMAGE, 1)]));
    assert_settled(&project);
    project.write("web.yaml", stream(&[web(IMAGE, 2)]));
    project
        .succeeds(APPLY)
        .never_says("checksum")
        .never_says("Restarted");
    project.write("web.yaml", stream(&[web("example.test/app:2", 2)]));
    project.succeeds(APPLY);
    assert!(server.get("deployment/web")["spec"]["template"]["metadata"]["annotations"].is_null());
}

#[test]
fn every_view_says_which_workloads_go_down() {
    let server = Server::borrow();
    let project = server.project(&manifests("all", "wait = false"));
    let publish = |image| {
        let single = with(
            workload("single", image, none(), none()),
            json!({"spec": {"strategy": {"type": "Recreate"}}}),
        );
        project.write(
            "all.yaml",
            stream(&[workload("rolling", image, none(), none()), single]),
        );
    };
    publish(IMAGE);
    project.succeeds(APPLY);
    publish("example.test/app:2");
    for format in ["text", "markdown"] {
        let plan = project
            .succeeds(&format!("cluster plan --output {format}"))
            .says("Restarted");
        plan.says("/single (goes down meanwhile: it has one replica, and the strategy `Recreate`)")
            .never_says("/rolling (goes");
    }
    let plan = project.succeeds("cluster plan --output json").json();
    let downtimes = Vec::from_iter(
        plan["clusters"][0]["restarts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["downtime"].is_string()),
    );
    assert_eq!(downtimes, [false, true]);
}

#[test]
fn pods_that_could_not_come_back_are_not_stopped_for_their_config() {
    let server = Server::borrow();
    let project = server.project(&manifests("all", "wait = false"));
    let single = with(
        workload("single", IMAGE, env_of("login", "word"), none()),
        json!({"spec": {"strategy": {"type": "Recreate"}}}),
    );
    project.write(
        "all.yaml",
        stream(&[single.clone(), secret("login", json!({"word": "a"}))]),
    );
    project.succeeds(APPLY);
    project.write(
        "all.yaml",
        stream(&[single, secret("login", json!({"other": "a"}))]),
    );
    project.succeeds(APPLY).says("this plan takes away");
    assert_eq!(generation(&server, "single"), 1);
}
