//! What the kubeadm module does through the API, against a real API server with no kubelets.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use stackctl::kubeadm::api;
use stackctl::kubeadm::drain::{Drain, Obstacles, Purpose};
use stackctl::kubernetes::{Client, Mode};

use crate::support::{Outcome, Project, Server, programs};

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const PATIENCE: Duration = Duration::from_secs(60);

async fn connect(server: &Server) -> Client {
    Client::connect(&[server.kubeconfig()], None).await.unwrap()
}

#[tokio::test]
async fn only_a_known_nodes_own_names_are_approved() {
    let (server, project) = (Server::borrow(), Project::empty());
    let (client, kubeconfig) = (connect(&server).await, server.kubeconfig());
    let long_name = format!("{}.example.com", "a".repeat(60));
    let cases = [
        ("proper", "node-1", "node-1", vec!["node-1", "192.0.2.1"]),
        (
            "proper-long",
            "node-1",
            "node-1",
            vec![&long_name, "192.0.2.1", &long_name],
        ),
        ("unknown-node", "node-3", "node-3", vec!["node-3"]),
        (
            "others-address",
            "node-1",
            "node-1",
            vec!["node-1", "192.0.2.2"],
        ),
        ("others-subject", "node-1", "node-2", vec!["node-1"]),
        ("longer-name", "node-1", "node-1", vec!["node-10"]),
        (
            "line-break",
            "node-1",
            "node-1",
            vec!["node-1\n", "kubernetes"],
        ),
        ("line-break-last", "node-1", "node-1", vec!["node-1\n"]),
        (
            "address-as-text",
            "node-1",
            "node-1",
            vec!["node-1", "192.0.2.10"],
        ),
        ("no-names", "node-1", "node-1", vec![]),
    ];
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", &kubeconfig)
            .env("PATH", programs::search_path())
            .env("HOME", project.root());
        command
    };
    for (name, requester, subject, names) in cases {
        project.write(
            "request.json",
            signing_request(name, subject, &names).to_string(),
        );
        let mut kubectl = command(&programs::program("kubectl"));
        kubectl.args([
            "create",
            "--raw",
            REQUESTS,
            "--as-group",
            "system:masters",
            "--as",
        ]);
        Outcome::of(
            kubectl
                .arg(format!("system:node:{requester}"))
                .arg("-f")
                .arg(project.path("request.json")),
        )
        .exits(0);
    }
    project.write(
        "known",
        format!("node-1 192.0.2.1 {long_name}\nnode-2 192.0.2.2\n"),
    );

    let approver =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/node/installed/approve-kubelets");
    Outcome::of(command(&approver).arg(project.path("known")))
        .exits(0)
        .says("not approving others-address");

    let mut requests = client.list(REQUESTS, "").await.unwrap();
    requests.retain(|request| {
        request.parse().unwrap()["status"]["conditions"][0]["type"] == "Approved"
    });
    assert_eq!(
        requests
            .iter()
            .map(|request| &request.name)
            .collect::<Vec<_>>(),
        ["proper", "proper-long"]
    );
}

fn signing_request(name: &str, node: &str, names: &[&str]) -> Value {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let mut parameters = rcgen::CertificateParams::new(names).unwrap();
    parameters
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("system:node:{node}"));
    parameters
        .distinguished_name
        .push(rcgen::DnType::OrganizationName, "system:nodes");
    let request = parameters
        .serialize_request(&rcgen::KeyPair::generate().unwrap())
        .unwrap();
    json!({
        "metadata": {"name": name},
        "spec": {
            "request": STANDARD.encode(request.pem().unwrap()),
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
        },
    })
}

#[tokio::test]
async fn a_drain_respects_budgets_and_pods_that_would_be_lost() {
    let server = Server::borrow();
    let client = &connect(&server).await;
    let create = async |collection, object| {
        client
            .create(collection, &object, Mode::Write)
            .await
            .unwrap()
    };
    let delete = async |path: String| client.delete(&path, json!({})).await.unwrap();
    let node = create("/api/v1/nodes", json!({"metadata": {"name": "node-1"}})).await;
    // Any owner stands for a workload here, and this one makes no new pods.
    let owner = create(
        "/api/v1/namespaces/default/configmaps",
        json!({"metadata": {"name": "owner"}}),
    )
    .await;
    let pods = [
        ("free", Some(&owner)),
        ("guarded", Some(&owner)),
        ("static", Some(&node)),
        ("unowned", None),
    ];
    for (name, owner) in pods {
        run_pod(client, name, owner).await;
    }
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"name": "guarded"}}});
    create(
        BUDGETS,
        json!({"metadata": {"name": "keep-one"}, "spec": budget}),
    )
    .await;
    let remaining = async || {
        let pods = client.list(PODS, "").await.unwrap();
        pods.into_iter()
            .map(|pod| pod.name)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let drain_for = |purpose, timeout| Drain {
        client,
        node: "node-1",
        purpose,
        timeout,
        force: false,
    };
    let drain = async |timeout| {
        drain_for(Purpose::Removal, timeout)
            .run(|_| {})
            .await
            .map(drop)
    };

    // With no other node, an upgrade leaves every pod where it is, so nothing blocks it.
    let upgrade = drain_for(Purpose::Upgrade, Duration::ZERO);
    let staying = ["default/free", "default/guarded", "default/unowned"]
        .map(String::from)
        .into();
    assert_eq!(
        upgrade.obstacles().await.unwrap(),
        Obstacles {
            staying,
            ..Obstacles::default()
        }
    );
    upgrade.run(|_| {}).await.unwrap();
    let obstacles = drain_for(Purpose::Removal, Duration::ZERO)
        .obstacles()
        .await
        .unwrap();
    assert_eq!(obstacles.budgets, ["default/keep-one"]);

    let refusal = drain(PATIENCE).await.unwrap_err().to_string();
    assert!(
        refusal.contains("no controller would start these pods again elsewhere: default/unowned"),
        "{refusal}"
    );
    assert_eq!(remaining().await, "free guarded static unowned");

    delete(format!("{PODS}/unowned")).await;
    let refusal = drain(Duration::ZERO).await.unwrap_err().to_string();
    assert!(
        refusal.contains("default/guarded: The disruption budget keep-one"),
        "{refusal}"
    );
    assert_eq!(remaining().await, "guarded static");

    delete(format!("{BUDGETS}/keep-one")).await;
    drain(PATIENCE).await.unwrap();
    assert_eq!(remaining().await, "static");
    let node = api::node(client, "node-1").await.unwrap().unwrap();
    assert!(node.is_cordoned() && node.uncordon().is_some());
    // Other tests take the server for one with no nodes.
    delete(format!("{PODS}/static")).await;
    api::delete_node(client, "node-1").await.unwrap();
}

#[tokio::test]
async fn an_upgrade_moves_pods_to_a_node_that_still_has_the_taint_of_its_cordon() {
    const CORDON: &str = "node.kubernetes.io/unschedulable";
    let server = Server::borrow();
    let client = &connect(&server).await;
    let create = async |collection, object| {
        let created = client.create(collection, &object, Mode::Write);
        created.await.unwrap()
    };
    create("/api/v1/nodes", json!({"metadata": {"name": "node-1"}})).await;
    let owner = json!({"metadata": {"name": "workload"}});
    let owner = create("/api/v1/namespaces/default/configmaps", owner).await;
    run_pod(client, "movable", Some(&owner)).await;
    // The controller manager leaves the taint alone with this effect, as if it had no leader yet.
    let upgraded = json!({
        "metadata": {"name": "upgraded"},
        "spec": {"taints": [{"key": CORDON, "effect": "NoExecute"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    create("/api/v1/nodes", upgraded).await;

    let drain = Drain {
        client,
        node: "node-1",
        purpose: Purpose::Upgrade,
        timeout: PATIENCE,
        force: false,
    };
    let is_waiting = tokio::sync::Notify::new();
    let on_waiting = |reason: &str| {
        if reason == format!("the node upgraded still has the taint {CORDON}") {
            is_waiting.notify_one();
        }
    };
    let catch_up = async {
        is_waiting.notified().await;
        let untaint = json!({"spec": {"taints": null}});
        (client.merge("/api/v1/nodes/upgraded", &untaint).await).unwrap();
        std::future::pending::<()>().await;
    };
    tokio::select! {
        drained = drain.run(on_waiting) => drop(drained.unwrap()),
        () = catch_up => {}
    }

    let left = client.get(&format!("{PODS}/movable")).await.unwrap();
    assert!(left.is_none(), "the pod was not evicted");
    for node in ["node-1", "upgraded"] {
        api::delete_node(client, node).await.unwrap();
    }
}

async fn run_pod(client: &Client, name: &str, owner: Option<&Value>) {
    let reference = |owner: &Value| {
        let metadata = &owner["metadata"];
        json!({"apiVersion": "v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true})
    };
    let pod = json!({
        "metadata": {"name": name, "labels": {"name": name}, "ownerReferences": Vec::from_iter(owner.map(reference))},
        "spec": {"nodeName": "node-1", "terminationGracePeriodSeconds": 0, "containers": [{"name": "main", "image": "none"}]},
    });
    // A pod is refused until its namespace has a service account.
    let create = async || {
        Ok(client
            .create(PODS, &pod, Mode::Write)
            .await
            .map_err(|error| error.to_string()))
    };
    api::poll(PATIENCE, |_| {}, create).await.unwrap();
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    client
        .merge(&format!("{PODS}/{name}/status"), &running)
        .await
        .unwrap();
}
