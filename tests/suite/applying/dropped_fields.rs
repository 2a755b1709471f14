//! A field that the stack has set and no longer sets goes, whoever else has touched it.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::Server;

const CONTAINERS: &str = "/spec/template/spec/containers";
const ADOPT: &str = "cluster apply --confirm --adopt";

fn with_container(name: &str, fields: Value) -> Value {
    let mut object = deployment(name, Some(0));
    json_patch::merge(&mut object.pointer_mut(CONTAINERS).unwrap()[0], &fields);
    object
}

fn service(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn assert_both(server: &Server, kind: &str, pointer: &str, expected: Value) {
    for owner in BOTH {
        let live = server.get(&format!("{kind}/{owner}"));
        let found = live.pointer(pointer).unwrap_or(&Value::Null);
        assert_eq!(found, &expected, "{kind}/{owner} at {pointer}");
    }
}

#[test]
fn what_another_tool_applied_ends_as_a_fresh_install_would() {
    for (manager, tool) in [
        ("kustomize-controller", "Flux"),
        ("argocd-controller", "Argo CD"),
        ("home-made", "home-made"),
    ] {
        let server = Server::borrow();
        server.kubectl("create namespace NAMESPACE");
        let privileged =
            |it: &str| with_container(it, json!({"securityContext": {"privileged": true}}));
        server.kubectl_with(
            &format!("apply --server-side --field-manager {manager} -f -"),
            &stream(&BOTH.map(privileged)),
        );
        let project = server.project(&both(""));
        publish_both(&project, |it| vec![privileged(it)]);
        project
            .succeeds(ADOPT)
            .says(&format!("adopted from {tool}"));

        publish_both(&project, |it| vec![with_container(it, json!({}))]);
        project.succeeds(APPLY).says("privileged");
        assert_both(
            &server,
            "deployment",
            &format!("{CONTAINERS}/0/securityContext"),
            Value::Null,
        );
        publish_both(&project, |it| {
            vec![with_container(it, json!({"name": "renamed"}))]
        });
        project.succeeds(APPLY);
        assert_both(
            &server,
            "deployment",
            &format!("{CONTAINERS}/0/name"),
            "renamed".into(),
        );
        assert_both(
            &server,
            "deployment",
            &format!("{CONTAINERS}/1"),
            Value::Null,
        );
        assert_settled(&project);
    }
}

#[test]
fn an_edit_that_was_committed_goes_with_its_line_and_one_that_was_not_stays() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let publish = |fields: Value| {
        publish_both(&project, |it| vec![with_container(it, fields.clone())]);
        project.succeeds(APPLY)
    };
    publish(json!({}));
    server.kubectl("set env deployment plain chart DEBUG=1 THEIRS=1");
    let probe = json!({"httpGet": {"port": 80}});
    let edit =
        json!([{"op": "add", "path": format!("{CONTAINERS}/0/livenessProbe"), "value": probe}]);
    server.kubectl(&format!(
        "patch deployment plain chart --type json -p '{edit}'"
    ));
    publish(json!({"env": [{"name": "DEBUG", "value": "1"}], "livenessProbe": probe}));

    publish(json!({})).says("DEBUG");
    let theirs = json!([{"name": "THEIRS", "value": "1"}]);
    assert_both(
        &server,
        "deployment",
        &format!("{CONTAINERS}/0/env"),
        theirs,
    );
    assert_both(
        &server,
        "deployment",
        &format!("{CONTAINERS}/0/livenessProbe"),
        Value::Null,
    );
    assert_settled(&project);
}

#[test]
fn a_field_that_was_edited_to_another_value_goes_too_but_an_autoscalers_replicas_stay() {
    let server = Server::borrow();
    let project = server.project(&both("wait = false"));
    let publish = |data: Value, replicas| {
        publish_both(&project, |it| {
            let mut map = config_map(it, "");
            map["data"] = data.clone();
            vec![map, deployment(it, replicas)]
        });
        project.succeeds(APPLY);
    };
    publish(json!({"a": "1", "b": "1"}), Some(0));
    server.kubectl(r#"patch configmap plain chart -p '{"data":{"b":"2","c":"2"}}'"#);
    server.kubectl(r#"patch deployment plain chart --subresource scale --field-manager kube-controller-manager --type merge -p '{"spec":{"replicas":3}}'"#);
    publish(json!({"a": "1"}), None);
    assert_both(&server, "configmap", "/data", json!({"a": "1", "c": "2"}));
    assert_both(&server, "deployment", "/spec/replicas", 3.into());
    assert_settled(&project);
}

#[test]
fn what_the_server_would_keep_of_a_service_goes() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let publish = |mut spec: Value| {
        (spec["ports"], spec["selector"]) = (json!([{"port": 80}]), json!({"app": "a"}));
        publish_both(&project, |it| vec![service(it, spec.clone())]);
    };
    publish(json!({"clusterIP": "None", "ipFamilyPolicy": "PreferDualStack"}));
    project.succeeds(APPLY);
    publish(json!({"clusterIP": "None"}));
    project.succeeds(APPLY);
    assert_both(
        &server,
        "service",
        "/spec/ipFamilyPolicy",
        "SingleStack".into(),
    );

    publish(json!({}));
    assert_eq!(
        planned(&project),
        ["plain Replace Service/plain", "chart Replace Service/chart"]
    );
    project.fails(APPLY).says("--allow-replace");
    project.succeeds("cluster apply --confirm --allow-replace");
    for owner in BOTH {
        assert_ne!(
            server.get(&format!("service/{owner}"))["spec"]["clusterIP"],
            "None"
        );
    }
    assert_settled(&project);
}

#[test]
fn an_edit_of_an_items_key_is_drift() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    for port in [json!({"name": "http", "port": 80}), json!({"port": 80})] {
        publish_both(&project, |it| {
            let ports =
                json!({"ports": [{"name": "http", "containerPort": 80}, {"containerPort": 90}]});
            vec![
                service(it, json!({"ports": [port]})),
                with_container(it, ports),
            ]
        });
        project.succeeds(APPLY);
        let edit = |kind: &str, path: String, number: u16| {
            let edit = json!([{"op": "replace", "path": path, "value": number}]);
            server.kubectl(&format!("patch {kind} plain chart --type json -p '{edit}'"));
        };
        let ports = format!("{CONTAINERS}/0/ports");
        edit("service", "/spec/ports/0/port".into(), 81);
        edit("deployment", format!("{ports}/0/containerPort"), 81);
        edit("deployment", format!("{ports}/1/containerPort"), 91);
        project.succeeds(APPLY).says("81 -> 80");
        assert_both(&server, "service", "/spec/ports/0/port", 80.into());
        assert_both(&server, "service", "/spec/ports/1", Value::Null);
        let expected = json!([{"name": "http", "containerPort": 80, "protocol": "TCP"}, {"containerPort": 90, "protocol": "TCP"}]);
        assert_both(&server, "deployment", &ports, expected);
        assert_settled(&project);
    }
    let edit = json!({"spec": {"ports": [{"name": "named", "port": 81}]}});
    server.kubectl(&format!(
        "patch service plain chart --type merge -p '{edit}'"
    ));
    project.succeeds(APPLY);
    let expected = json!([{"port": 80, "targetPort": 80, "protocol": "TCP"}]);
    assert_both(&server, "service", "/spec/ports", expected);
}

#[test]
fn an_object_that_moves_between_a_chart_and_manifests_ends_as_a_fresh_install_would() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let objects = |name: &str, is_first: bool| {
        let (port, immutable) = if is_first {
            (81, json!(true))
        } else {
            (80, Value::Null)
        };
        let mut frozen = config_map(name, "same");
        json_patch::merge(&mut frozen, &json!({"immutable": immutable}));
        let mut typed = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
        json_patch::merge(
            &mut typed,
            &json!({"type": is_first.then_some("example.com/keys")}),
        );
        vec![
            service(name, json!({"ports": [{"name": "http", "port": port}]})),
            frozen,
            typed,
        ]
    };
    publish_both(&project, |it| objects(it, true));
    project.succeeds(APPLY);

    publish_both(&project, |it| {
        objects(if it == "plain" { "chart" } else { "plain" }, false)
    });
    project.fails(APPLY).says("--allow-replace");
    project.succeeds(&format!("{APPLY} --allow-replace"));
    assert_both(&server, "service", "/spec/ports/0/port", json!(80));
    assert_both(&server, "service", "/spec/ports/1", Value::Null);
    assert_both(&server, "configmap", "/immutable", Value::Null);
    assert_both(&server, "secret", "/type", json!("Opaque"));
    assert_settled(&project);
}

#[test]
fn an_immutable_field_that_another_tool_has_set_too_is_removed_by_a_replacement() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let mut frozen = config_map("app", "same");
    frozen["immutable"] = true.into();
    project
        .write("app.yaml", stream(&[frozen.clone()]))
        .succeeds(APPLY);
    server.kubectl_with(
        "apply --server-side --field-manager other -f -",
        &frozen.to_string(),
    );
    project.write("app.yaml", stream(&[config_map("app", "same")]));
    project.fails(APPLY).says("--allow-replace");
    project.succeeds(&format!("{APPLY} --allow-replace"));
    assert!(server.get("configmap/app")["immutable"].is_null());
}
