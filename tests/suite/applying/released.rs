//! What earlier releases stored opens whole. `released/make` made each fixture with that release.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Project, Server, programs};

pub(crate) fn fixture(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join("tests/suite/applying/released")
        .join(path)
}

/// A cluster as the release of that commit left it, and its stack. Discard the server afterwards.
fn restore(commit: &str) -> (Server, Project) {
    let mut server = Server::borrow();
    server.namespace = "released".into();
    let namespaces = ["stackctl-system", "released"]
        .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    server.kubectl_with("apply -f -", &stream(&namespaces));
    let objects = std::fs::read(fixture(commit).join("cluster.json")).unwrap();
    for object in serde_json::from_slice::<Vec<Value>>(&objects).unwrap() {
        put_into_etcd(&server, object);
    }
    let project = Project::empty();
    project.copy_from(&fixture(commit).join("stack"));
    project.write("kubeconfig", std::fs::read(server.kubeconfig()).unwrap());
    (server, project)
}

/// The API would give it a new UID, and records and history know objects by theirs.
fn put_into_etcd(server: &Server, mut object: Value) {
    json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": null}}));
    let metadata = |key: &str| object["metadata"][key].as_str().unwrap();
    let folder = match object["kind"].as_str().unwrap() {
        "CustomResourceDefinition" => "apiextensions.k8s.io/customresourcedefinitions".into(),
        "Service" => format!("services/specs/{}", metadata("namespace")),
        kind => format!("{}s/{}", kind.to_lowercase(), metadata("namespace")),
    };
    let home = server.home();
    let record = home.read(".stackctl/default/control-plane/control-plane.json");
    let port = &serde_json::from_str::<Value>(&record).unwrap()["ports"]["etcdClient"];
    let mut etcdctl = Command::new(programs::program("etcd").with_file_name("etcdctl"));
    etcdctl
        .current_dir(home.path(".stackctl/default/terraform/pki"))
        .args([
            "--cacert=etcd-authority.crt",
            "--cert=etcd.crt",
            "--key=etcd.key",
        ])
        .arg(format!("--endpoints=https://127.0.0.1:{port}"))
        .args(["put", &format!("/registry/{folder}/{}", metadata("name"))])
        .arg(object.to_string());
    Outcome::of(&mut etcdctl).exits(0);
}

/// Its plan is empty, and an apply changes none of the components' objects and releases.
#[track_caller]
fn assert_untouched(server: &Server, run: impl Fn(&str) -> Outcome, components: &str) {
    run(&format!("component plan {components} --detailed-exitcode")).exits(0);
    let requests = server.requests_during(|| {
        run(&format!("component apply {components} --confirm"))
            .exits(0)
            .says("No changes");
    });
    let mut writes = requests.iter().filter(|it| it.writes());
    let outside = writes.find(|it| !it.path.contains("/stackctl-system/"));
    assert!(outside.is_none(), "{outside:?}");
}

#[test]
#[ignore = "long"]
fn long_the_second_releases_records_give_an_empty_plan_and_its_history_can_be_gone_back_to() {
    const ALL: [&str; 5] = ["plain", "overlay", "app", "numbers", "password"];
    let (server, project) = restore("0af134d");
    let key = Outcome::of(&mut Command::new(
        programs::program("age").with_file_name("age-keygen"),
    ))
    .stdout;
    let recipient = key.split_whitespace().find(|it| it.starts_with("age1"));
    let mut sops = Command::new(programs::program("sops"));
    sops.args([
        "encrypt",
        "--in-place",
        "--encrypted-regex",
        "^stringData$",
        "--age",
        recipient.unwrap(),
    ]);
    Outcome::of(sops.arg(project.path("overlay/secret.yaml"))).exits(0);
    project.write("key", &key);
    let run = |arguments: &str| {
        let mut command = project.command(arguments);
        Outcome::of(command.env("SOPS_AGE_KEY_FILE", project.path("key"))).never_says("not-a-real")
    };
    let rounds = || {
        let names = ALL.join(" ");
        server.kubectl(&format!(
            "get configmaps {names} -o jsonpath={{..data.round}}"
        ))
    };

    run("cluster plan --detailed-exitcode").exits(0);
    assert_untouched(&server, run, "");
    run("component plan numbers --render-charts --detailed-exitcode").exits(0);

    // That release drew new passwords for each revision, and did not note which they are.
    run("component rollback password --confirm")
        .exits(1)
        .says("takes away the generated password in `generated`, `url`");
    run("component rollback password --confirm --allow-replace").exits(0);
    for name in ALL.iter().filter(|it| **it != "password") {
        run(&format!("component rollback {name} --confirm")).exits(0);
    }
    assert_eq!(rounds(), "1 1 1 1 1");
    run("component rollback numbers --to 2 --confirm").exits(0);
    assert_eq!(rounds(), "1 1 1 2 1");

    run("cluster apply --confirm --var round=3").exits(0);
    assert_eq!(rounds(), "3 3 3 3 3");
    run("cluster plan --detailed-exitcode --var round=3").exits(0);

    run("cluster destroy --confirm").exits(0);
    assert_eq!(
        server.names("configmaps,secrets,services,deployments"),
        [""; 0]
    );
    server.discard();
}

#[test]
fn the_second_releases_terraform_state_gives_an_empty_plan() {
    let project = Project::empty();
    project.copy_from(&fixture("0af134d/provisioned"));
    project.succeeds("cluster apply --confirm --infrastructure-only");
    let state = std::fs::read(fixture("0af134d/state.json")).unwrap();
    project
        .write(".stackctl/default/state/terraform.tfstate", state)
        .succeeds("cluster plan --infrastructure-only --detailed-exitcode");
}

#[test]
#[ignore = "long"]
fn long_the_first_releases_records_give_an_empty_plan_and_can_be_finished_upgraded_and_removed() {
    const SETTLED: &str = "plain ignoring asking";
    let (server, project) = restore("5d7a93a");
    let random = || server.get("secret/ignoring")["data"]["random"].take();
    let password = random();

    assert_untouched(&server, |arguments| project.run(arguments), SETTLED);
    project.write("charts/ignoring/notes.txt", "edited");
    project.succeeds(&format!("component plan {SETTLED} --detailed-exitcode"));
    assert_eq!(
        (history(&server, "ignoring"), random()),
        (vec!["1 deployed".to_owned()], password)
    );

    // The release was upgrading this one, and had taken `dropped` out of the old revision, when it died.
    assert_eq!(
        history(&server, "killed"),
        ["1 deployed", "2 pending-upgrade"]
    );
    project.succeeds("cluster apply --confirm --var step=finished");
    assert_eq!(
        history(&server, "killed"),
        ["1 superseded", "2 failed", "3 deployed"]
    );
    assert!(
        server.get("configmap/dropped").is_null()
            && server.get("configmap/killed-hook").is_object()
    );

    assert_eq!(helm_runs(&project, "cluster plan --var step=finished"), 0);

    let kinds = Widgets {
        group: "asked.example.com".into(),
    };
    server.kubectl_with(
        "create -f -",
        &stream(&[kinds.definition(&["v1"], &["size"])]),
    );
    server.kubectl(&format!(
        "wait --for condition=Established crd/{}",
        kinds.plural()
    ));
    let upgrade = "--var step=finished --var round=2";
    project.succeeds(&format!("{APPLY} {upgrade}"));
    project.succeeds(&format!("cluster plan --detailed-exitcode {upgrade}"));
    assert_eq!(server.get("configmap/asking")["data"]["hasWidgets"], "true");
    assert_eq!(server.get("configmap/plain")["data"]["round"], "2");
    assert!(server.get("secret/ignoring")["data"]["first"].is_null());
    assert!(
        server.get("deployment/ignoring")["spec"]["template"]["spec"]["serviceAccountName"]
            .is_null()
    );

    for name in SETTLED.split(' ') {
        project.succeeds(&format!("component rollback {name} --confirm {upgrade}"));
    }
    assert_eq!(server.get("configmap/plain")["data"]["round"], "1");
    assert!(server.get("secret/ignoring")["data"]["first"].is_string());
    assert_eq!(
        history(&server, "ignoring")[1..],
        ["2 superseded", "3 deployed"]
    );

    project.succeeds("cluster destroy --confirm");
    assert_eq!(
        server.names("configmaps,secrets,deployments"),
        ["killed-hook"]
    );
    server.discard();
}
