//! Where server-side apply alone would not do what a manifest means.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Server, eventually};

const POD: &str = "/spec/template/spec";
const CONTAINER: &str = "/spec/template/spec/containers/0";

/// A Deployment with `fields` merged in at `pointer`.
fn workload(name: &str, pointer: &str, fields: Value) -> Value {
    let mut object = deployment(name, Some(0));
    json_patch::merge(object.pointer_mut(pointer).unwrap(), &fields);
    object
}

#[track_caller]
fn assert_live(server: &Server, kind: &str, pointer: &str, expected: Value) {
    for owner in BOTH {
        let live = server.get(&format!("{kind}/{owner}"));
        assert_eq!(
            live.pointer(pointer).unwrap_or(&Value::Null),
            &expected,
            "{owner}"
        );
    }
}

#[test]
fn a_field_that_a_controller_fills_in_is_no_drift() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |owner| {
        let (name, selector) = (
            format!("{}-{owner}", server.namespace),
            json!({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}),
        );
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "aggregationRule": {"clusterRoleSelectors": [selector]}, "rules": []});
        let webhook = json!({"name": "a.example.com", "clientConfig": {"url": "https://127.0.0.1:1", "caBundle": ""}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        let webhooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": name}, "webhooks": [webhook]});
        let spec =
            json!({"type": "NodePort", "clusterIP": "", "ports": [{"port": 80, "nodePort": 0}]});
        vec![
            role,
            webhooks,
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": owner}, "spec": spec}),
        ]
    });
    project.succeeds(APPLY);
    for owner in BOTH {
        eventually("the role has rules", || {
            server.get(&format!("clusterrole/NAMESPACE-{owner}"))["rules"][0].is_object()
        });
        let inject =
            r#"[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "eA=="}]"#;
        server.kubectl(&format!(
            "patch validatingwebhookconfiguration NAMESPACE-{owner} --type json -p '{inject}'"
        ));
    }
    assert_settled(&project);
}

#[test]
fn a_default_that_nobody_set_gives_way() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let publish = |spec: Value, set: Value, volume: Value| {
        publish_both(&project, |owner| {
            let mut web = workload(owner, "/spec", spec.clone());
            web["spec"]["template"]["spec"]["volumes"] = json!([volume]);
            let mut stateful = workload(owner, "/spec", set.clone());
            stateful["kind"] = "StatefulSet".into();
            vec![web, stateful]
        });
    };
    publish(json!({}), json!({}), json!({"name": "files"}));
    project.succeeds(APPLY);
    let before = uid(&server, "deployment/chart");
    let (recreate, on_delete) = (json!({"type": "Recreate"}), json!({"type": "OnDelete"}));
    let volume = json!({"name": "files", "configMap": {"name": "one", "defaultMode": 420}});
    publish(
        json!({"strategy": recreate}),
        json!({"updateStrategy": on_delete}),
        volume.clone(),
    );
    project
        .succeeds(APPLY)
        .says("rollingUpdate")
        .never_says("not yet checked");
    assert_live(&server, "deployment", "/spec/strategy", recreate.clone());
    assert_live(&server, "deployment", &format!("{POD}/volumes/0"), volume);
    assert_live(&server, "statefulset", "/spec/updateStrategy", on_delete);
    assert_eq!(uid(&server, "deployment/chart"), before);
    assert_settled(&project);

    server.kubectl(
        r#"patch deployment plain chart -p '{"spec":{"strategy":{"type":"RollingUpdate"}}}'"#,
    );
    project.succeeds(APPLY);
    assert_live(&server, "deployment", "/spec/strategy", recreate);
}

#[test]
fn a_field_with_two_names_goes_under_both() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let publish = |values: Value, pod: Value| {
        publish_both(&project, |owner| {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": owner}, "stringData": values});
            vec![secret, workload(owner, POD, pod.clone())]
        });
    };
    let account = |expected: Value| {
        for name in ["serviceAccountName", "serviceAccount"] {
            assert_live(
                &server,
                "deployment",
                &format!("{POD}/{name}"),
                expected.clone(),
            );
        }
    };
    // Helm itself applies `stringData` under that name.
    publish(
        json!({"a": "1", "b": "2", "c": "3"}),
        json!({"serviceAccountName": "first"}),
    );
    helm_in(
        &server,
        &project,
        "install chart ./chart --create-namespace",
    )
    .exits(0);
    project.succeeds("cluster apply --confirm --adopt");

    publish(
        json!({"a": "1", "b": "2"}),
        json!({"serviceAccount": "second"}),
    );
    assert_eq!(project.succeeds(APPLY).says("data.c").code, Some(0));
    assert_live(
        &server,
        "secret",
        "/data",
        json!({"a": "MQ==", "b": "Mg=="}),
    );
    account("second".into());
    publish(json!({"a": "1"}), json!({"serviceAccountName": "third"}));
    project.succeeds(APPLY);
    publish(json!({"a": "1"}), json!({}));
    project.succeeds(APPLY).says("serviceAccountName");
    assert_live(&server, "secret", "/data", json!({"a": "MQ=="}));
    account(Value::Null);
    assert_settled(&project);
}

#[test]
fn a_field_that_excludes_ours_is_dropped_on_adoption_and_on_repair() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let with = |owner: &str, probe: Value, variable: Value| {
        workload(
            owner,
            CONTAINER,
            json!({"livenessProbe": probe, "env": [variable]}),
        )
    };
    let (http, tcp) = (
        json!({"httpGet": {"port": 80}}),
        json!({"tcpSocket": {"port": 80}}),
    );
    let referring =
        json!({"name": "A", "valueFrom": {"configMapKeyRef": {"name": "one", "key": "a"}}});
    server.kubectl("create namespace NAMESPACE");
    server.kubectl_with(
        "apply -f -",
        &stream(&BOTH.map(|it| with(it, http.clone(), json!({"name": "A", "value": "1"})))),
    );
    publish_both(&project, |owner| {
        vec![with(owner, tcp.clone(), referring.clone())]
    });
    for arguments in ["cluster apply --confirm --adopt", APPLY] {
        project.succeeds(arguments).says("httpGet");
        assert_live(
            &server,
            "deployment",
            &format!("{CONTAINER}/livenessProbe/httpGet"),
            Value::Null,
        );
        assert_live(
            &server,
            "deployment",
            &format!("{CONTAINER}/env/0"),
            referring.clone(),
        );
        assert_settled(&project);
        let edit =
            json!([{"op": "replace", "path": format!("{CONTAINER}/livenessProbe"), "value": http}]);
        server.kubectl(&format!(
            "patch deployment plain chart --type json -p '{edit}'"
        ));
    }
}

#[test]
fn of_two_variables_with_one_name_the_last_wins_unless_the_first_is_used() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    let variables = |pairs: &[[&str; 2]]| {
        pairs
            .iter()
            .map(|[name, value]| json!({"name": name, "value": value}))
            .collect::<Value>()
    };
    let publish = |between| {
        let env = variables(&[["A", "1"], ["B", between], ["A", "2"]]);
        publish_both(&project, |owner| {
            vec![workload(owner, CONTAINER, json!({"env": env}))]
        });
    };
    publish("$(A)");
    let refused = project.fails(APPLY);
    assert_eq!(
        refused.stderr.matches("`$(A)` uses the first").count(),
        2,
        "{}",
        refused.text()
    );
    assert!(server.get("namespace/NAMESPACE").is_null());
    publish("b");
    let applied = project.succeeds(APPLY);
    assert_eq!(
        applied.stderr.matches("the last one counts").count(),
        2,
        "{}",
        applied.text()
    );
    assert_live(
        &server,
        "deployment",
        &format!("{CONTAINER}/env"),
        variables(&[["B", "b"], ["A", "2"]]),
    );
    assert_settled(&project);
}

#[test]
fn a_resource_moves_on_from_a_version_that_its_crd_has_dropped() {
    for crd_goes_first in [false, true] {
        let server = Server::borrow();
        let widgets = Widgets::on(&server);
        let project = server.project(&(manifests("kinds", "") + &both("")));
        let publish = |versions: &[&str], size| {
            project.write(
                "kinds.yaml",
                stream(&[widgets.definition(versions, &["size"])]),
            );
            publish_both(&project, |owner| {
                vec![widgets.widget(versions[0], owner, json!({"size": size}))]
            });
        };
        publish(&["v1beta1", "v1"], "s");
        project.succeeds(APPLY);
        publish(&["v1"], "xl");
        if crd_goes_first {
            project.succeeds("component apply kinds --confirm");
        }
        project.succeeds(APPLY);
        assert_live(
            &server,
            &format!("widgets.v1.{}", widgets.group),
            "/spec/size",
            "xl".into(),
        );
        assert_settled(&project);
    }
}

#[test]
fn a_condition_of_an_older_generation_is_waited_out_and_a_stalled_rollout_is_not() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let mut definition = widgets.definition(&["v1"], &["size"]);
    definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let project = server.project(&(manifests("kinds", "") + &both("")));
    project.write("kinds.yaml", stream(&[definition]));
    let publish = |size| {
        publish_both(&project, |it| {
            vec![widgets.widget("v1", it, json!({"size": size}))]
        })
    };
    let report = |generation: u8| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]}});
        server.kubectl(&format!(
            "patch {} plain chart --subresource status --type merge -p '{status}'",
            widgets.plural()
        ));
    };
    publish("s");
    project.succeeds(APPLY);
    report(1);
    publish("xl");
    let mut apply = project.command(APPLY).spawn().unwrap();
    eventually("both wait", || {
        project
            .succeeds("status")
            .stdout
            .matches("for an older version")
            .count()
            == 2
    });
    assert!(apply.try_wait().unwrap().is_none());
    report(2);
    Outcome::from(apply.wait_with_output().unwrap()).exits(0);

    publish_both(&project, |it| {
        vec![workload(
            it,
            "/spec",
            json!({"replicas": 1, "progressDeadlineSeconds": 1}),
        )]
    });
    let failed = project.fails(APPLY).never_says("not ready after");
    assert_eq!(
        failed
            .stderr
            .matches("failed: Progressing is False: ProgressDeadlineExceeded")
            .count(),
        2
    );
}

#[test]
fn the_servers_warnings_are_given_once_each() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |it| {
        vec![json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": it}})]
    });
    let applied = project.succeeds(APPLY);
    assert_eq!(
        applied.stderr.matches("Endpoints is deprecated").count(),
        1,
        "{}",
        applied.text()
    );
}

#[test]
fn the_selectors_that_aks_adds_to_a_webhook_are_no_drift() {
    let server = Server::borrow();
    let name = &server.namespace;
    let hook = |keys: &[&str], timeout: u8| {
        let rules = Vec::from_iter(
            keys.iter()
                .map(|key| json!({"key": key, "operator": "DoesNotExist"})),
        );
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": name},
            "webhooks": [{
                "name": "check.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": timeout,
                "clientConfig": {"url": "https://127.0.0.1:1"}, "namespaceSelector": {"matchExpressions": rules},
            }],
        })
    };
    let project = server.project(&manifests("hook", ""));
    project
        .write("hook.yaml", hook(&["ours"], 5).to_string())
        .succeeds(APPLY);
    let enforced = ["ours", "control-plane", "kubernetes.azure.com/managedby"];
    let selector = |it: &Value| it["webhooks"][0]["namespaceSelector"].clone();
    let patch = json!([{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": selector(&hook(&enforced, 5))}]);
    let object = format!("validatingwebhookconfiguration/{name}");
    server.kubectl(&format!(
        "patch {object} --field-manager admissionsenforcer --type json -p '{patch}'"
    ));
    project.succeeds("cluster plan --detailed-exitcode");

    project
        .write("hook.yaml", hook(&["ours"], 7).to_string())
        .succeeds(APPLY);
    assert_eq!(
        selector(&server.get(&object)),
        selector(&hook(&enforced, 7))
    );
    project.succeeds("cluster plan --detailed-exitcode");
}
