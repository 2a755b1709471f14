//! What the server makes of an object depends on others, which may come in the same apply.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Server, eventually};

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut fields, &head);
    fields
}

#[test]
fn a_token_comes_after_its_account() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |it| {
        let annotations = json!({"kubernetes.io/service-account.name": it});
        let fields = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}});
        let between = (0..60).map(|index| config_map(&format!("{it}-{index}"), ""));
        let mut objects = vec![object("v1", "Secret", it, fields)];
        objects.extend(between.chain([object("v1", "ServiceAccount", it, json!({}))]));
        objects
    });
    project.succeeds(APPLY);
    for owner in BOTH {
        eventually("the Secret has its token", || {
            let secret = server.get(&format!("secret/{owner}"));
            assert!(!secret.is_null(), "Kubernetes has deleted it");
            secret["data"]["token"].is_string()
        });
    }
}

#[test]
fn a_class_or_a_raised_quota_serves_the_objects_of_its_own_apply() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", "wait = false"));
    let quota = |most: &str| {
        let spec = json!({"spec": {"hard": {"count/configmaps": most}}});
        object("v1", "ResourceQuota", "quota", spec)
    };
    let account = object("v1", "ServiceAccount", "account", json!({}));
    let map = |name| config_map(name, "");
    // Kubernetes can miss an object that is made along with the quota, until it counts again minutes later.
    project.write("app.yaml", stream(&[account.clone(), map("one")]));
    project.succeeds(APPLY);
    eventually("the namespace has its own ConfigMap too", || {
        !server.get("configmap/kube-root-ca.crt").is_null()
    });
    project.write(
        "app.yaml",
        stream(&[quota("2"), account.clone(), map("one")]),
    );
    project.succeeds(APPLY);

    let class = object(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        &server.namespace,
        json!({"value": 5}),
    );
    let containers = json!([{"name": "main", "image": "example.test/app:1"}]);
    let spec = json!({"priorityClassName": server.namespace, "serviceAccountName": "account", "containers": containers});
    let users = [
        account,
        map("one"),
        map("two"),
        object("v1", "Pod", "pod", json!({"spec": spec})),
    ];
    project.write("app.yaml", stream(&users) + &stream(&[quota("2")]));
    eventually("the quota is used up", || {
        let plan = project.fails("cluster plan").says("no PriorityClass");
        plan.text().contains("exceeded quota")
    });
    project.write("app.yaml", stream(&users) + &stream(&[quota("3"), class]));
    project.succeeds(APPLY);
    assert_eq!(server.get("pod/pod")["spec"]["priority"], 5);
    assert_settled(&project);
}

#[test]
fn a_mistake_is_found_before_its_namespace_exists() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |it| {
        let mut workload = deployment(it, Some(0));
        workload["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] =
            "Sometimes".into();
        vec![config_map(it, ""), workload]
    });
    for command in ["cluster plan", APPLY] {
        let refused = project.fails(command).never_says("kube-public");
        assert_eq!(
            refused
                .stderr
                .matches("Unsupported value: \"Sometimes\"")
                .count(),
            2
        );
    }
    assert!(server.get("namespace/NAMESPACE").is_null());
}

#[test]
#[ignore = "long"]
fn long_a_job_that_is_deleted_or_a_hook_that_is_suspended_has_not_run() {
    let server = Server::borrow();
    let project = server.project(&both("timeout = \"40s\""));
    let endless = |name: &str| {
        let mut endless = job(name, "");
        endless["spec"]["completions"] = 1.into();
        endless["spec"]["ttlSecondsAfterFinished"] = 0.into();
        endless
    };
    project.write("plain.yaml", stream(&[endless("plain")]));
    let chart = |job| stream(&[hook(job, "pre-install", &[])]);
    write_chart(&project, "chart", "1.0.0", &chart(endless("chart")));
    let apply = project.command(APPLY).spawn().unwrap();
    eventually("both run", || server.names("jobs") == ["chart", "plain"]);
    server.kubectl("delete jobs chart plain");
    let failed = Outcome::from(apply.wait_with_output().unwrap()).exits(1);
    assert_eq!(
        failed
            .stderr
            .matches("it was deleted before it completed")
            .count(),
        2
    );
    assert_eq!(history(&server, "chart"), ["1 failed"]);

    let mut suspended = endless("chart");
    suspended["spec"]["suspend"] = true.into();
    write_chart(&project, "chart", "1.0.0", &chart(suspended));
    server.configure(&project, &release("chart", "chart", "timeout = \"2s\""));
    project.fails(APPLY).says("it is suspended");
    assert_eq!(history(&server, "chart"), ["1 failed", "2 failed"]);
}
