use serde_json::json;

use super::fixtures::*;
use crate::support::Server;

#[test]
fn hand_edits_and_deletions_show_in_a_fresh_clone_and_are_repaired() {
    let server = Server::borrow();
    let project = server.project(
        &(manifests("plain", "wait = false") + &release("chart", "chart", "wait = false")),
    );
    let objects = |prefix: &str| {
        let maps = ["edited", "deleted", "emptied", "extended"]
            .map(|name| config_map(&format!("{prefix}-{name}"), "ours"));
        stream(&maps) + &stream(&[deployment(prefix, None)])
    };
    project.write("plain.yaml", objects("plain"));
    write_chart(&project, "chart", "1.0.0", &objects("chart"));
    project.succeeds(APPLY);

    for prefix in ["plain", "chart"] {
        server.kubectl(&format!(
            r#"patch configmap {prefix}-extended -p '{{"data":{{"theirs":"1"}}}}'"#
        ));
        server.kubectl(&format!("scale deployment {prefix} --replicas 3"));
    }
    assert_settled(&project);
    for prefix in ["plain", "chart"] {
        server.kubectl(&format!(
            r#"patch configmap {prefix}-edited -p '{{"data":{{"value":"theirs"}}}}'"#
        ));
        server.kubectl(&format!(
            r#"patch configmap {prefix}-emptied -p '{{"data":null}}'"#
        ));
        server.kubectl(&format!("delete configmap {prefix}-deleted"));
    }
    let clone = clone_of(&project);
    let mut changes = planned(&clone);
    changes.sort();
    let expected = |prefix: &str| {
        [
            ("Create", "deleted"),
            ("Update", "edited"),
            ("Update", "emptied"),
        ]
        .map(|(action, name)| format!("{prefix} {action} ConfigMap/{prefix}-{name}"))
    };
    assert_eq!(changes, [expected("chart"), expected("plain")].concat());
    clone
        .succeeds(APPLY)
        .says(r#"data.value: "theirs" -> "ours""#);

    assert_settled(&project);
    for prefix in ["plain", "chart"] {
        assert_eq!(
            server.get(&format!("configmap/{prefix}-emptied"))["data"],
            json!({"value": "ours"})
        );
        assert_eq!(
            server.get(&format!("configmap/{prefix}-extended"))["data"]["theirs"],
            "1"
        );
        assert_eq!(
            server.get(&format!("deployment/{prefix}"))["spec"]["replicas"],
            3
        );
    }
}

#[test]
fn an_edit_made_under_our_own_managers_name_is_drift_too() {
    let server = Server::borrow();
    let project = server.project(&manifests("plain", ""));
    project.write("plain.yaml", stream(&[config_map("one", "ours")]));
    project.succeeds(APPLY);
    let mut edited = config_map("one", "theirs");
    let live = server.get("configmap/one");
    for key in ["labels", "annotations"] {
        edited["metadata"][key] = live["metadata"][key].clone();
    }
    server.kubectl_with(
        "apply --server-side --field-manager stackctl -f -",
        &stream(&[edited]),
    );
    assert_eq!(planned(&project), ["plain Update ConfigMap/one"]);

    server.kubectl_with(
        "replace -f -",
        &stream(&[config_map("one", "replaced, marks and all")]),
    );
    project.succeeds(APPLY);
    assert_eq!(server.get("configmap/one")["data"]["value"], "ours");
}

#[test]
fn ignored_fields_are_set_once_and_survive_updates() {
    let server = Server::borrow();
    let settings = "wait = false\n ignore_fields = [\"spec.replicas\"]";
    let project =
        server.project(&(manifests("plain", settings) + &release("chart", "chart", settings)));
    let publish = |image: &str| {
        let workload = |name| stream(&[deployment(name, Some(2))]).replace("app:1", image);
        project.write("plain.yaml", workload("plain"));
        write_chart(&project, "chart", "1.0.0", &workload("chart"));
        project.succeeds(APPLY).never_says("spec.replicas: 5");
    };
    publish("app:1");
    assert_eq!(server.get("deployment/chart")["spec"]["replicas"], 2);
    server.kubectl("scale deployment plain chart --replicas 5");
    assert_settled(&project);
    publish("app:2");
    for name in ["plain", "chart"] {
        let spec = server.get(&format!("deployment/{name}"))["spec"].take();
        assert_eq!(
            (
                &spec["replicas"],
                &spec["template"]["spec"]["containers"][0]["image"]
            ),
            (&json!(5), &json!("example.test/app:2"))
        );
    }
    assert_settled(&project);

    server.configure(
        &project,
        &(manifests("plain", "wait = false") + &release("chart", "chart", "wait = false")),
    );
    assert_eq!(
        planned(&project),
        [
            "plain Update Deployment/plain",
            "chart Update Deployment/chart"
        ]
    );
}

#[test]
#[ignore = "long"]
fn long_a_run_with_nothing_to_do_writes_nothing_starts_no_helm_and_asks_little() {
    let server = Server::borrow();
    let project = server.project("");
    let mut counts = Vec::new();
    for size in [2, 6] {
        let blocks = (0..size)
            .map(|index| manifests(&format!("m{index}"), ""))
            .chain([release("chart", "chart", "")]);
        server.configure(&project, &blocks.collect::<String>());
        let objects = |prefix: &str| {
            (0..5 * size)
                .flat_map(|index| {
                    [
                        config_map(&format!("{prefix}-{index}"), ""),
                        deployment(&format!("{prefix}-{index}"), Some(0)),
                    ]
                })
                .collect::<Vec<_>>()
        };
        for name in (0..size).map(|index| format!("m{index}")) {
            project.write(&format!("{name}.yaml"), stream(&objects(&name)));
        }
        write_chart(&project, "chart", "1.0.0", &stream(&objects("chart")));
        project.succeeds(APPLY);

        let requests =
            server.requests_during(|| drop(clone_of(&project).succeeds(APPLY).says("No changes")));
        assert!(
            requests
                .iter()
                .all(|request| request.agent.starts_with("stackctl")
                    && ["get", "list"].contains(&request.verb.as_str())),
            "{requests:?}"
        );
        counts.push(requests.len());
    }
    // Discovery (2), records, salt, lock, releases, and a list for each kind of ours and of Helm's.
    assert_eq!(counts, [10, 10]);

    project.write(
        "m0.yaml",
        project
            .read("m0.yaml")
            .replacen(r#""value":"""#, r#""value":"new""#, 1),
    );
    let requests = server.requests_during(|| drop(project.succeeds(APPLY)));
    let written: Vec<_> = requests
        .iter()
        .filter(|request| request.verb == "patch" && !request.path.contains("stackctl-system"))
        .collect();
    assert_eq!(written.len(), 2, "one dry run and one write: {written:?}");
}

#[test]
fn a_retired_api_version_changes_no_identity() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(
        &(manifests("kinds", "") + &manifests("plain", "") + &release("chart", "chart", "")),
    );
    let publish = |definition, version| {
        project.write("kinds.yaml", stream(&[definition]));
        project.write(
            "plain.yaml",
            stream(&[widgets.widget(version, "plain", json!({"size": "s"}))]),
        );
        write_chart(
            &project,
            "chart",
            "1.0.0",
            &stream(&[widgets.widget(version, "chart", json!({"size": "s"}))]),
        );
    };
    let uids = || {
        ["plain", "chart"].map(|name| uid(&server, &format!("widgets.v1.{}/{name}", widgets.group)))
    };
    publish(widgets.definition(&["v1beta1", "v1"], &["size"]), "v1beta1");
    project.succeeds(APPLY);
    let before = uids();

    let mut retired = widgets.definition(&["v1beta1", "v1"], &["size"]);
    retired["spec"]["versions"][0]["served"] = false.into();
    publish(retired.clone(), "v1beta1");
    project
        .fails(APPLY)
        .says("which the cluster does not serve");
    publish(retired, "v1");
    project.succeeds("component apply kinds --confirm");
    assert!(
        !planned(&project)
            .iter()
            .any(|change| !change.contains("Update"))
    );
    project.succeeds(APPLY);
    assert_eq!(uids(), before);
    assert_settled(&project);
}

#[test]
fn objects_of_an_api_that_is_down_fail_the_run_and_hold_no_other_component_up() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&(manifests("widgets", "") + &manifests("other", "")));
    let definition = widgets.definition(&["v1"], &["size"]);
    let widget = |name| widgets.widget("v1", name, json!({}));
    project.write(
        "widgets.yaml",
        stream(&[definition.clone(), widget("stays"), widget("goes")]),
    );
    project.write("other.yaml", stream(&[config_map("other", "1")]));
    project.succeeds(APPLY);

    let service = format!("apiservice v1.{}", widgets.group);
    let broken = r#"{"metadata":{"labels":null},"spec":{"insecureSkipTLSVerify":true,"service":{"namespace":"default","name":"nobody"}}}"#;
    server.kubectl(&format!("patch {service} --type merge -p '{broken}'"));
    crate::support::eventually("the API is down", || {
        project.succeeds("status").stdout.contains("ApiUnavailable")
    });
    project.write("widgets.yaml", stream(&[definition, widget("stays")]));
    project.write("other.yaml", stream(&[config_map("other", "2")]));
    let plan = project.fails("cluster plan --output json");
    assert_eq!(changes_in(&plan), ["other Update ConfigMap/other"]);
    project.fails(APPLY).says("is down");
    assert_eq!(server.get("configmap/other")["data"]["value"], "2");

    // Its record must outlast a removal that cannot be finished.
    let without = clone_of(&project);
    server.configure(&without, &manifests("other", ""));
    without
        .fails(PRUNE)
        .says("cannot be deleted while its API is down");

    // The server then registers the CRD's own API again.
    server.kubectl(&format!("delete {service}"));
    crate::support::eventually("the API is back", || {
        let plan = project.run("cluster plan --output json");
        plan.code == Some(0) && changes_in(&plan) == ["widgets Delete Widget/goes"]
    });
}
