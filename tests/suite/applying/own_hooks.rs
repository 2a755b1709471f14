//! Hooks and waves among a component's own objects, and `wait_for` on a field.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Project, Server, eventually};

fn argo(mut object: Value, annotations: &[(&str, &str)]) -> Value {
    for (key, value) in annotations {
        object["metadata"]["annotations"][format!("argocd.argoproj.io/{key}")] = (*value).into();
    }
    object
}

/// The last part of the path of each ConfigMap and Job that an apply writes, in order.
fn written_by(server: &Server, project: &Project) -> Vec<String> {
    let requests = server.requests_during(|| drop(project.succeeds(APPLY)));
    let own = requests.iter().filter(|it| {
        it.writes()
            && it.verb != "delete"
            && !it.path.contains("/secrets")
            && it
                .path
                .contains(&format!("/namespaces/{}/", server.namespace))
    });
    own.map(|it| {
        it.path
            .split('?')
            .next()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
            .to_owned()
    })
    .collect()
}

#[test]
fn hooks_run_around_each_change_in_the_order_of_their_waves_and_at_no_other_time() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let publish = |value: &str| {
        project.write(
            "app.yaml",
            stream(&[
                argo(
                    job("after", ""),
                    &[
                        ("hook", "PostSync"),
                        ("hook-delete-policy", "HookSucceeded"),
                    ],
                ),
                argo(config_map("a-late", value), &[("sync-wave", "2")]),
                argo(job("between", ""), &[("hook", "Sync"), ("sync-wave", "1")]),
                config_map("b-early", value),
                argo(job("migrate", ""), &[("hook", "Presync")]),
                hook(job("seed", ""), "pre-install", &[("weight", "-1")]),
                hook(job("upgrade", ""), "pre-upgrade", &[("weight", "-1")]),
            ]),
        );
    };
    let around = |first| [first, "migrate", "b-early", "between", "a-late", "after"];
    publish("one");
    assert_eq!(written_by(&server, &project), around("seed"));
    assert_eq!(server.names("jobs"), ["between", "migrate", "seed"]);
    assert_settled(&project);

    server.kubectl("delete configmap a-late");
    assert_eq!(written_by(&server, &project), ["a-late"]);
    publish("two");
    assert_eq!(written_by(&server, &project), around("upgrade"));
    assert_settled(&project);
}

#[test]
fn a_failed_hook_keeps_the_change_back_and_runs_again_under_a_new_name() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let publish = |value: &str, mut job: Value| {
        job["metadata"] = json!({"generateName": "migrate-"});
        project.write(
            "app.yaml",
            stream(&[config_map("app", value), argo(job, &[("hook", "PreSync")])]),
        );
    };
    let value = || server.get("configmap/app")["data"]["value"].clone();
    publish("one", job("", ""));
    project.succeeds(APPLY);
    publish("two", failing_job(""));
    for _ in 0..2 {
        project.fails(APPLY).says("migrate-");
        assert_eq!(value(), "one");
    }
    publish("two", job("", ""));
    project.succeeds(APPLY);
    assert_eq!(value(), "two");
    assert_eq!(server.names("jobs").len(), 4);
    assert_settled(&project);
}

#[test]
fn a_wave_waits_until_a_field_of_the_one_before_has_its_value() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let waiting = |path: &str| {
        manifests(
            "app",
            &format!(
                "wait_for = [{{ kind = \"Widget\", path = \"{path}\", value = [\"Good\", \"Fair\"] }}]"
            ),
        )
    };
    let project = server.project(&waiting("metadata.annotations.health"));
    project.write(
        "app.yaml",
        stream(&[
            widgets.definition(&["v1"], &["size"]),
            widgets.widget("v1", "store", json!({})),
            argo(config_map("user", ""), &[("sync-wave", "1")]),
        ]),
    );
    project
        .fails("validate")
        .says("does not watch `metadata.annotations.health`");
    server.configure(&project, &waiting("status.disk.health"));
    let mut apply = project.command(APPLY).spawn().unwrap();
    let report = |health: &str| {
        let patch = json!({"status": {"disk": {"health": health}}});
        let mut command = server.command(
            "kubectl",
            &format!(
                "patch {} store --type merge --patch '{patch}'",
                widgets.plural()
            ),
        );
        command.output().unwrap().status.success()
    };
    eventually("the widget exists", || report("Bad"));
    assert!(server.get("configmap/user").is_null() && apply.try_wait().unwrap().is_none());
    assert!(report("Fair"));
    crate::support::Outcome::from(apply.wait_with_output().unwrap()).exits(0);
    assert_eq!(server.names("configmaps"), ["user"]);
}
