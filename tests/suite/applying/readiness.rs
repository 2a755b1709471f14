use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Server, eventually, http};

#[test]
fn a_webhook_that_starts_late_is_retried_and_a_denial_is_not() {
    const UNANSWERED: usize = 4;
    let server = Server::borrow();
    let (calls, denials) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (counted, denied) = (calls.clone(), denials.clone());
    let webhook = http::serve_tls(move |exchange| {
        let request = serde_json::from_slice::<Value>(&exchange.body).unwrap()["request"].take();
        let allowed = request["name"] != "forbidden";
        if !allowed {
            denied.fetch_add(1, Ordering::SeqCst);
        } else if counted.fetch_add(1, Ordering::SeqCst) < UNANSWERED {
            return;
        }
        let response = json!({"uid": request["uid"], "allowed": allowed, "status": {"message": "not that name"}});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        exchange.respond(
            200,
            &[("content-type", "application/json")],
            review.to_string(),
        );
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": server.namespace},
        "webhooks": [{
            "name": "gate.example.com",
            "clientConfig": {"url": format!("https://127.0.0.1:{}/", webhook.port), "caBundle": webhook.authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
            "objectSelector": {"matchLabels": {"gate": server.namespace}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    });
    let gated = |name| {
        let mut object = config_map(name, "");
        object["metadata"]["labels"] = json!({"gate": server.namespace});
        object
    };
    server.kubectl("create namespace NAMESPACE");
    server.kubectl_with("create -f -", &stream(&[configuration]));
    let project = server.project(&manifests("plain", ""));
    project.write("plain.yaml", stream(&[gated("forbidden")]));
    eventually("the webhook is in force", || {
        project.run("cluster plan").code == Some(1)
    });

    denials.store(0, Ordering::SeqCst);
    project.fails(APPLY).says("not that name");
    assert_eq!(denials.load(Ordering::SeqCst), 1);

    project.write("plain.yaml", stream(&[gated("welcome")]));
    project.succeeds(APPLY);
    assert_eq!(calls.swap(UNANSWERED - 2, Ordering::SeqCst), UNANSWERED + 1);
    server.configure(
        &project,
        &(manifests("plain", "") + &release("chart", "chart", "")),
    );
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[gated("from-a-chart")]),
    );
    project.succeeds(APPLY);
    assert_eq!(server.names("configmaps"), ["from-a-chart", "welcome"]);
}

#[test]
fn a_chart_whose_pods_never_start_fails_with_the_reason_hooks_or_not() {
    let server = Server::borrow();
    let project = server.project(
        &(release("plain", "plain", "timeout = \"3s\"")
            + &release("hooked", "hooked", "timeout = \"3s\"")),
    );
    let mut hook = config_map("after", "");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-install"});
    write_chart(
        &project,
        "plain",
        "1.0.0",
        &stream(&[deployment("one", Some(1))]),
    );
    write_chart(
        &project,
        "hooked",
        "1.0.0",
        &stream(&[deployment("two", Some(1)), hook]),
    );
    project
        .fails(APPLY)
        .says("/one: 0 of 1 replicas")
        .says("/two: 0 of 1 replicas")
        .says("Pending");
    assert!(
        server.get("configmap/after").is_null(),
        "the hook must follow the workloads"
    );
}

#[test]
fn wait_for_watches_a_condition() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&manifests(
        "all",
        r#"wait_for = [{ kind = "Widget", condition = "Synced" }]"#,
    ));
    project.write(
        "all.yaml",
        stream(&[
            widgets.widget("v1", "one", json!({})),
            widgets.definition(&["v1"], &["size"]),
        ]),
    );
    let widget = format!("{}/one", widgets.plural());
    let requests = server.requests_during(|| {
        let mut apply = project.command(APPLY).spawn().unwrap();
        eventually("the widget exists", || server.command("kubectl", &format!("get {widget}")).output().unwrap().status.success());
        let set = |status| server.kubectl(&format!(r#"patch {widget} --type merge -p '{{"status":{{"conditions":[{{"type":"Synced","status":"{status}"}}]}}}}'"#));
        set("False");
        project.succeeds("status").says("Synced is False");
        assert!(apply.try_wait().unwrap().is_none());
        set("True");
        Outcome::from(apply.wait_with_output().unwrap()).exits(0);
    });
    let reads = requests
        .iter()
        .filter(|request| request.verb == "get" && request.path.ends_with("/widgets/one"));
    assert_eq!(reads.count(), 1, "only `status` reads it: {requests:?}");
}

#[test]
fn a_changed_job_runs_again_and_one_that_expired_does_not() {
    let server = Server::borrow();
    let project = server.project(&manifests("job", "wait = false"));
    let write_job = |image: &str| {
        let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}});
        let spec = json!({"template": pod, "ttlSecondsAfterFinished": 0});
        project.write("job.yaml", stream(&[json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec})]));
    };
    write_job("example.test/job:1");
    project.succeeds(APPLY);
    let first = uid(&server, "job/once");
    write_job("example.test/job:2");
    assert_eq!(planned(&project), ["job Replace Job/once"]);
    project.succeeds(APPLY);
    assert_ne!(uid(&server, "job/once"), first);

    server.kubectl("delete job once");
    assert_settled(&project);
    write_job("example.test/job:3");
    assert_eq!(planned(&project), ["job Create Job/once"]);
}

#[test]
fn a_claim_that_binds_on_first_use_is_not_waited_for() {
    let server = Server::borrow();
    let project = server.project(&manifests("data", "timeout = \"20s\""));
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": server.namespace},
        "provisioner": "example.com/none",
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let mut claim = volume_claim("data");
    claim["spec"]["storageClassName"] = server.namespace.as_str().into();
    project.write("data.yaml", stream(&[claim, class]));
    project.succeeds(APPLY);
    assert_eq!(server.get("pvc/data")["status"]["phase"], "Pending");
}

#[test]
fn a_failed_job_runs_again_with_the_next_apply_even_in_a_protected_chart() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", "protect = true"));
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.test/job:1"}]}});
    let spec = json!({"template": pod, "activeDeadlineSeconds": 1});
    write_chart(
        &project,
        "app",
        "1.0.0",
        &stream(&[
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": spec}),
        ]),
    );
    project.fails(APPLY).says("DeadlineExceeded");
    let first = uid(&server, "job/once");
    project.fails(APPLY).says("it failed, and runs again");
    assert_ne!(uid(&server, "job/once"), first);
}
