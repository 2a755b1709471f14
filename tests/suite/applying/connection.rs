//! A connection that throttles, loses answers and drops watches, and a credential that expires.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use stackctl::kubeadm::api::Token;
use stackctl::kubernetes::{ApiError, Client};

use super::fixtures::*;
use crate::support::http::{self, Exchange, Listener};
use crate::support::{Outcome, Project, Server, programs};

/// Stands between stackctl and a real server. `kubectl proxy` holds the real credentials.
struct Proxy {
    kubectl: Child,
    listener: Listener,
}

impl Proxy {
    /// `meddle` answers a request itself, or calls its second argument to pass it on.
    fn start(
        server: &Server,
        meddle: impl Fn(&mut Exchange, &dyn Fn(&mut Exchange)) + Send + Sync + 'static,
    ) -> Self {
        let socket = server.home().path(&format!("{}.sock", server.namespace));
        let mut command = server.command("kubectl", "proxy --unix-socket");
        let mut kubectl = command
            .arg(&socket)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        BufReader::new(kubectl.stdout.as_mut().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let listener = http::serve_tls(move |exchange| {
            meddle(exchange, &|exchange| forward(exchange, &socket))
        });
        Self { kubectl, listener }
    }

    fn project(&self, server: &Server, user: serde_json::Value, components: &str) -> Project {
        let project = Project::empty();
        project.write("kubeconfig", self.listener.kubeconfig(user));
        let components = components.replace("NAMESPACE", &server.namespace);
        project.write(
            "stack.hcl",
            format!("cluster \"self-managed\" {{\n kubeconfig = \"kubeconfig\"\n{components}}}"),
        );
        project
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.kubectl.kill().unwrap();
        self.kubectl.wait().unwrap();
    }
}

fn forward(exchange: &mut Exchange, socket: &Path) {
    let kept = exchange
        .headers
        .iter()
        .filter(|(name, _)| !["host", "connection", "authorization"].contains(&name.as_str()));
    let headers: String = kept
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let head = format!(
        "{} {} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{headers}\r\n",
        exchange.method, exchange.path
    );
    if let Ok(mut upstream) = UnixStream::connect(socket) {
        upstream
            .write_all(&[head.as_bytes(), &exchange.body].concat())
            .unwrap();
        let _ = std::io::copy(&mut upstream, exchange.connection);
    }
}

/// The server does the work, and the client never hears of it.
fn lose_the_answer(exchange: &Exchange, pass_on: &dyn Fn(&mut Exchange)) {
    pass_on(&mut Exchange {
        method: exchange.method.clone(),
        path: exchange.path.clone(),
        headers: exchange.headers.clone(),
        body: exchange.body.clone(),
        connection: &mut std::io::sink(),
    });
}

#[test]
#[ignore = "long"]
fn long_throttling_lost_answers_and_dropped_watches_are_outlasted_with_few_requests_in_flight() {
    let server = Server::borrow();
    let counters: Arc<[AtomicUsize; 4]> = Arc::default();
    let shared = counters.clone();
    let proxy = Proxy::start(&server, move |exchange, pass_on| {
        let [requests, in_flight, most_in_flight, watches] = &*shared;
        if exchange.path.contains("watch=true") {
            watches.fetch_add(1, SeqCst);
            return;
        }
        most_in_flight.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        in_flight.fetch_sub(1, SeqCst);
        match requests.fetch_add(1, SeqCst) {
            number if number % 40 == 2 => {
                exchange.respond(429, &[("retry-after", "1")], "slow down")
            }
            number if number % 25 == 24 => lose_the_answer(exchange, pass_on),
            _ => pass_on(exchange),
        }
    });
    let project = proxy.project(
        &server,
        json!({}),
        &(manifests("a", "") + &manifests("b", "") + &manifests("c", "")),
    );
    // A new Deployment with no replicas is ready at once, so only the second apply has to watch.
    for seconds in [0, 1] {
        for name in ["a", "b", "c"] {
            let mut workload = deployment(name, Some(0));
            workload["spec"]["minReadySeconds"] = seconds.into();
            project.write(
                &format!("{name}.yaml"),
                many_objects().replace("map-", name) + &stream(&[workload]),
            );
        }
        project.succeeds(APPLY);
    }
    assert_eq!(server.names("configmaps").len(), 360);
    let [_, _, most_in_flight, watches] = counters.each_ref().map(|counter| counter.load(SeqCst));
    // The lock's renewal is the one request that does not queue.
    assert!(
        (2..=25).contains(&most_in_flight) && watches > 0,
        "{most_in_flight} in flight, {watches} watches"
    );
}

#[test]
fn a_lost_first_answer_is_asked_for_again_but_a_server_that_never_answers_is_given_up() {
    let server = Server::borrow();
    let answers_to_lose = Arc::new(AtomicUsize::new(2));
    let lost_by_path: Arc<Mutex<BTreeMap<String, usize>>> = Arc::default();
    let (to_lose, lost) = (answers_to_lose.clone(), lost_by_path.clone());
    let proxy = Proxy::start(&server, move |exchange, pass_on| {
        match to_lose.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => {
                *lost
                    .lock()
                    .unwrap()
                    .entry(exchange.path.clone())
                    .or_default() += 1
            }
            Err(_) => pass_on(exchange),
        }
    });
    let project = proxy.project(&server, json!({}), &manifests("a", ""));
    project.write("a.yaml", stream(&[config_map("kept", "")]));
    project.succeeds(APPLY);
    assert_eq!(server.names("configmaps").len(), 1);

    lost_by_path.lock().unwrap().clear();
    answers_to_lose.store(usize::MAX, SeqCst);
    project.fails(APPLY).says("cannot reach the API server");
    let tries = lost_by_path.lock().unwrap();
    assert_eq!(tries.values().max(), Some(&3), "{tries:?}");
}

/// Every request has to be sent twice, and the server acts on both.
fn proxy_that_loses_each_answer_once(server: &Server) -> Proxy {
    let unanswered: Mutex<BTreeSet<(String, String)>> = Mutex::default();
    Proxy::start(server, move |exchange, pass_on| {
        let request = (exchange.method.clone(), exchange.path.clone());
        let is_retry = {
            let mut unanswered = unanswered.lock().unwrap();
            unanswered.remove(&request) || !unanswered.insert(request)
        };
        match is_retry {
            true => pass_on(exchange),
            false => lose_the_answer(exchange, pass_on),
        }
    })
}

#[tokio::test]
async fn a_write_that_is_sent_twice_conflicts_only_with_somebody_elses() {
    let server = Server::borrow();
    let proxy = proxy_that_loses_each_answer_once(&server);
    let project = proxy.project(&server, json!({}), "");
    let client = Client::connect(&[project.path("kubeconfig")], None)
        .await
        .unwrap();

    server.kubectl(&format!("create namespace {}", server.namespace));
    server.kubectl("create configmap shared");
    let path = format!("/api/v1/namespaces/{}/configmaps/shared", server.namespace);
    let mut edited = server.get("configmap/shared");
    edited["data"] = json!({"by": "one"});
    client.replace(&path, &edited).await.unwrap();
    edited["data"] = json!({"by": "another"});
    let stale = client.replace(&path, &edited).await.unwrap_err();
    assert!(ApiError::has_code(&stale, 409), "{stale:#}");
    assert_eq!(server.get("configmap/shared")["data"]["by"], "one");

    let token = Token::create(&client).await.unwrap();
    let listed = || {
        let mut kubeadm = programs::kubeadm();
        kubeadm.args(["token", "list", "--kubeconfig"]);
        Outcome::of(kubeadm.arg(server.kubeconfig())).exits(0)
    };
    let text = token.text();
    listed()
        .says(&text)
        .says("authentication,signing")
        .says("system:bootstrappers:kubeadm:default-node-token");
    token.revoke(&client).await.unwrap();
    listed().never_says(&text);
}

#[test]
#[ignore = "long"]
fn long_losing_the_answer_to_every_request_once_changes_no_outcome() {
    let server = Server::borrow();
    let proxy = proxy_that_loses_each_answer_once(&server);
    let project = proxy.project(&server, json!({}), &both(""));
    let mut unnamed = job("", "");
    unnamed["metadata"] = json!({"generateName": "hook-"});
    let hooks = stream(&[hook(unnamed, "pre-install,pre-upgrade", &[])]);
    project.write("chart/templates/hook.yaml", hooks);
    for names in [["first", "kept"], ["kept", "second"]] {
        let names = |owner: &str| names.map(|name| format!("{owner}-{name}"));
        publish_both(&project, |owner| {
            names(owner).map(|it| config_map(&it, "")).into()
        });
        project.succeeds(APPLY);
        assert_eq!(
            server.names("configmaps"),
            [names("chart"), names("plain")].concat()
        );
    }
    assert_eq!(history(&server, "chart"), ["1 superseded", "2 deployed"]);
    assert_eq!(server.names("jobs").len(), 2);
    project.succeeds("component delete plain chart --confirm");
    assert!(server.names("configmaps,secrets").is_empty());
}

#[test]
fn a_chart_that_asks_for_the_kubernetes_version_follows_it() {
    let server = Server::borrow();
    let minor = Arc::new(AtomicUsize::new(33));
    let reported = minor.clone();
    let proxy = Proxy::start(&server, move |exchange, pass_on| {
        let minor = reported.load(SeqCst).to_string();
        let version = json!({"major": "1", "minor": minor, "gitVersion": format!("v1.{minor}.0")});
        match exchange.path.as_str() {
            "/version" => exchange.respond(200, &[], version.to_string()),
            _ => pass_on(exchange),
        }
    });
    let project = proxy.project(&server, json!({}), &release("app", "app", ""));
    let is_new = "{{ semverCompare `>= 1.35` .Capabilities.KubeVersion.Version }}";
    let objects = [
        config_map("asks", is_new),
        config_map("random", "{{ randAlpha 9 }}"),
    ];
    write_chart(&project, "app", "1.0.0", &stream(&objects));
    project.succeeds(APPLY);
    minor.store(34, SeqCst);
    assert_settled(&project);
    minor.store(35, SeqCst);
    project.succeeds(APPLY).says(r#""false" -> "true""#);
}

#[test]
fn the_kubeconfigs_that_kubectl_takes_work() {
    let server = Server::borrow();
    let proxy = Proxy::start(&server, |exchange, pass_on| {
        match exchange.header("authorization") {
            "Bearer from-the-file" => pass_on(exchange),
            _ => exchange.respond(401, &[], "who?"),
        }
    });
    let project = server.project("");
    project.write("stack.hcl", "cluster \"self-managed\" {}");
    let user = json!({"tokenFile": "token", "token": "older", "client-certificate": "", "username": "", "exec": null});
    let mut second: serde_json::Value =
        serde_json::from_str(&proxy.listener.kubeconfig(user)).unwrap();
    let (start, end) = proxy.listener.authority.split_at(64);
    let cluster =
        json!({"certificate-authority-data": format!("{start}\n{end}\n"), "proxy-url": ""});
    json_patch::merge(&mut second["clusters"][0]["cluster"], &cluster);
    let wide: Vec<_> = format!("\u{feff}{second}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    project
        .write("empty", "")
        .write(
            "first",
            "current-context: \"\"\nclusters: null\npreferences: {}\nkind: Config\napiVersion: v1",
        )
        .write("elsewhere/second", wide)
        .write("elsewhere/token", "from-the-file\n");
    let mut kubectl = server.command("kubectl", "get namespaces");
    for command in [
        kubectl.current_dir(project.root()),
        &mut project.command("cluster plan"),
    ] {
        Outcome::of(command.env("KUBECONFIG", "empty:missing:first:elsewhere/second")).exits(0);
    }
}

#[test]
fn clusters_log_in_at_the_same_time() {
    let server = Server::borrow();
    let proxy = Proxy::start(&server, |exchange, pass_on| pass_on(exchange));
    let project = Project::new(
        "cluster \"self-managed\" {\n for_each = toset([\"a\", \"b\", \"c\"])\n cluster_name = each.key\n kubeconfig = each.key\n shared = true\n}",
    );
    // No login ends until all have begun.
    let script = r#"touch "$0.begun"
        for _ in $(seq 300); do [ "$(ls *.begun | wc -l)" = 3 ] && break; sleep 0.1; done
        [ "$(ls *.begun | wc -l)" = 3 ] || exit 1
        echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t"}}'"#;
    for name in ["a", "b", "c"] {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script, name], "interactiveMode": "Never"});
        project.write(name, proxy.listener.kubeconfig(json!({"exec": exec})));
    }
    project.succeeds("cluster plan");
}

#[test]
fn a_credential_that_expires_during_the_run_is_fetched_again() {
    let server = Server::borrow();
    let issuer = Arc::new(Project::empty());
    issuer.write("token", "token-0");
    let (requests, shared) = (Mutex::new(0), issuer.clone());
    let proxy = Proxy::start(&server, move |exchange, pass_on| {
        let current = {
            let mut requests = requests.lock().unwrap();
            *requests += 1;
            if *requests == 60 {
                shared.write("token", "token-1");
            }
            shared.read("token")
        };
        match exchange.header("authorization") == format!("Bearer {current}") {
            true => pass_on(exchange),
            false => exchange.respond(401, &[], "expired"),
        }
    });
    let script = r#"printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' "$(cat "$0")""#;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script, issuer.path("token")], "interactiveMode": "Never"});
    let project = proxy.project(&server, json!({"exec": exec}), &manifests("a", ""));
    project.write("a.yaml", many_objects());
    project.succeeds(APPLY);
    assert_eq!(issuer.read("token"), "token-1");
    assert_eq!(server.names("configmaps").len(), 120);
}

/// The server takes up a CRD's schema a moment after the write. Here the moment lasts until a resource is refused.
#[test]
fn a_resource_waits_for_the_schema_that_its_crd_has_just_been_given() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let held = Mutex::new(None);
    let proxy = Proxy::start(&server, move |exchange, pass_on| {
        let widens = exchange.method == "PATCH"
            && !exchange.path.contains("dryRun")
            && String::from_utf8_lossy(&exchange.body).contains("huge");
        if widens && exchange.path.contains("customresourcedefinitions") {
            let write = (exchange.path.clone(), exchange.body.clone());
            held.lock()
                .unwrap()
                .replace((write, exchange.headers.clone()));
            exchange.path += "&dryRun=All";
            return pass_on(exchange);
        }
        pass_on(exchange);
        if let Some(((path, body), headers)) = held.lock().unwrap().take_if(|_| widens) {
            let (method, connection) = ("PATCH".into(), &mut std::io::sink());
            pass_on(&mut Exchange {
                method,
                path,
                headers,
                body,
                connection,
            });
        }
    });
    let project = proxy.project(&server, json!({}), &manifests("app", ""));
    for sizes in [&["small"][..], &["huge", "small"]] {
        let mut definition = widgets.definition(&["v1"], &["size"]);
        let schema = &mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"]["size"]["enum"] = json!(sizes);
        let widget = widgets.widget("v1", "one", json!({"size": sizes[0]}));
        project.write("app.yaml", stream(&[definition, widget]));
        project.succeeds(APPLY);
    }
    let live = server.get(&format!("{}/one", widgets.plural()));
    assert_eq!(live["spec"]["size"], "huge");
}
