//! Two simulated nodes with the real scheduler. Their kubelet starts a pod only if it has the pod's
//! config, and the registry has its images for the node.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stackctl::kubernetes::{Client, Mode};

use crate::sources::fixtures::Registry;
use crate::support::{Server, eventually, programs};

/// On a running pod: the data of the ConfigMaps and Secrets that it started with, by name.
pub(super) const STARTED_WITH: &str = "started-with";
const NODES: [&str; 2] = ["near", "far"];

pub(super) struct Nodes<'a> {
    server: &'a Server,
    registry: Registry,
    scheduler: Child,
    kubelet: Option<JoinHandle<()>>,
    is_stopped: Arc<AtomicBool>,
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(work)
}

fn http() -> reqwest::Client {
    stackctl::tools::http_client().no_proxy().build().unwrap()
}

impl<'a> Nodes<'a> {
    /// The registry has `app:1` and `app:2`, and `app:arm` for another architecture. Node `far` has a taint.
    pub(super) fn start(server: &'a Server) -> Self {
        let scheduler =
            Command::new(programs::folder_of("kube-apiserver").join("bin/kube-scheduler"))
                .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"])
                .arg(server.kubeconfig())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (kubeconfig, prefix, stop) = (
            server.kubeconfig(),
            server.namespace.clone(),
            is_stopped.clone(),
        );
        let kubelet = std::thread::spawn(move || {
            block_on(async {
                let client = Client::connect(&[kubeconfig], None).await.unwrap();
                for name in NODES {
                    client
                        .create("/api/v1/nodes", &node(name), Mode::Write)
                        .await
                        .unwrap();
                }
                let kubelet = Kubelet {
                    client,
                    http: http(),
                    prefix,
                };
                while !stop.load(Ordering::SeqCst) {
                    // An object may go between a read and a write, and the next round sees that.
                    let _ = kubelet.round().await;
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            })
        });
        let nodes = Self {
            server,
            registry: Registry::start(),
            scheduler,
            kubelet: Some(kubelet),
            is_stopped,
        };
        for (tag, architecture) in [("1", "amd64"), ("2", "amd64"), ("arm", "arm64")] {
            block_on(nodes.publish(tag, architecture));
        }
        eventually("the nodes are there", || {
            server.names("nodes").len() == NODES.len()
        });
        nodes
    }

    pub(super) fn image(&self, tag: &str) -> String {
        format!("{}/app:{tag}", self.registry.host)
    }

    async fn publish(&self, tag: &str, architecture: &str) {
        let (root, http) = (format!("http://{}/v2/app", self.registry.host), http());
        let config = json!({"architecture": architecture, "os": "linux"}).to_string();
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&config)));
        let described = json!({"mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": config.len()});
        let manifest = json!({"schemaVersion": 2, "config": described, "layers": []});
        for request in [
            http.post(format!("{root}/blobs/uploads/?digest={digest}"))
                .body(config),
            (http
                .put(format!("{root}/manifests/{tag}"))
                .body(manifest.to_string()))
            .header("content-type", "application/vnd.oci.image.manifest.v1+json"),
        ] {
            request.send().await.unwrap().error_for_status().unwrap();
        }
    }
}

impl Drop for Nodes<'_> {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        let _ = (
            self.kubelet.take().map(JoinHandle::join),
            self.scheduler.kill(),
            self.scheduler.wait(),
        );
        let _ = self
            .server
            .command("kubectl", "delete nodes near far")
            .output();
    }
}

fn node(name: &str) -> Value {
    let room = json!({"cpu": "4", "memory": "8Gi", "pods": "5000"});
    let taints = Vec::from_iter(
        (name == "far")
            .then(|| json!({"key": "dedicated", "value": "batch", "effect": "NoSchedule"})),
    );
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "zone": name}},
        "spec": {"taints": taints},
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "nodeInfo": {"architecture": "amd64"},
        },
    })
}

struct Kubelet {
    client: Client,
    http: reqwest::Client,
    /// Of this test's namespaces.
    prefix: String,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Kubelet {
    async fn round(&self) -> Result<()> {
        for name in NODES {
            let now = format!("{:.6}", jiff::Timestamp::now());
            let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": {"renewTime": now}});
            let path =
                format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}");
            self.client
                .apply(&path, &lease, "kubelet", Mode::Write)
                .await?;
        }
        for name in self
            .client
            .list_metadata("/api/v1/namespaces", "")
            .await?
            .into_iter()
            .map(|it| it.name)
        {
            if name == self.prefix || name.starts_with(&format!("{}-", self.prefix)) {
                for pod in self
                    .client
                    .list(&format!("/api/v1/namespaces/{name}/pods"), "")
                    .await?
                {
                    self.run(&name, &pod.name, &pod.parse()?).await?;
                }
            }
        }
        Ok(())
    }

    async fn run(&self, namespace: &str, name: &str, pod: &Value) -> Result<()> {
        if pod["spec"]["nodeName"].is_null() || pod["status"]["phase"] != "Pending" {
            return Ok(());
        }
        let (path, container) = (
            format!("/api/v1/namespaces/{namespace}/pods/{name}"),
            &pod["spec"]["containers"][0],
        );
        let state = match (
            self.pull(container).await,
            self.config(namespace, pod).await?,
        ) {
            (Err(message), _) => {
                json!({"waiting": {"reason": "ImagePullBackOff", "message": message}})
            }
            (_, Err(message)) => {
                json!({"waiting": {"reason": "CreateContainerConfigError", "message": message}})
            }
            (Ok(()), Ok(seen)) => {
                let noted = json!({"metadata": {"annotations": {STARTED_WITH: seen.to_string()}}});
                self.client.merge(&path, &noted).await?;
                match pod["spec"]["restartPolicy"] == "Always" {
                    true => json!({"running": {}}),
                    false => json!({"terminated": {"exitCode": 0}}),
                }
            }
        };
        if pod["status"]["containerStatuses"][0]["state"] == state {
            return Ok(());
        }
        let (phase, is_ready) = match () {
            () if state["running"].is_object() => ("Running", true),
            () if state["terminated"].is_object() => ("Succeeded", false),
            () => ("Pending", false),
        };
        let status = json!({"status": {
            "phase": phase,
            "podIP": "10.99.0.1",
            "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now())}],
            "containerStatuses": [{"name": container["name"], "image": container["image"], "imageID": "", "ready": is_ready, "restartCount": 0, "state": state}],
        }});
        self.client
            .merge(&format!("{path}/status"), &status)
            .await
            .map(drop)
    }

    async fn pull(&self, container: &Value) -> Result<(), String> {
        let image = container["image"].as_str().unwrap();
        let (host, tag) = image
            .split_once("/app:")
            .filter(|it| it.0.starts_with("127.0.0.1:"))
            .ok_or("no route to host")?;
        let get = async |path: String| {
            let answer = self
                .http
                .get(format!("http://{host}/v2/app/{path}"))
                .send()
                .await
                .ok()?;
            serde_json::from_slice::<Value>(&answer.error_for_status().ok()?.bytes().await.ok()?)
                .ok()
        };
        let manifest = get(format!("manifests/{tag}"))
            .await
            .ok_or(format!("{image}: not found"))?;
        let config = get(format!(
            "blobs/{}",
            manifest["config"]["digest"].as_str().unwrap()
        ))
        .await;
        let is_native = config.is_some_and(|it| it["architecture"] == "amd64");
        is_native
            .then_some(())
            .ok_or("no match for platform in manifest".into())
    }

    async fn config(&self, namespace: &str, pod: &Value) -> Result<Result<Value, String>> {
        let (container, mut seen) = (&pod["spec"]["containers"][0], json!({}));
        let sources =
            list(&container["envFrom"]).chain(list(&container["env"]).map(|it| &it["valueFrom"]));
        let mounted = list(&pod["spec"]["volumes"]).filter(|volume| {
            list(&container["volumeMounts"]).any(|it| it["name"] == volume["name"])
        });
        for (field, source) in sources
            .chain(mounted)
            .filter_map(Value::as_object)
            .flatten()
        {
            let plural = match field.as_str() {
                "configMap" | "configMapRef" | "configMapKeyRef" => "configmaps",
                "secret" | "secretRef" | "secretKeyRef" => "secrets",
                _ => continue,
            };
            let name = source["name"]
                .as_str()
                .or(source["secretName"].as_str())
                .unwrap();
            let found = self
                .client
                .get(&format!("/api/v1/namespaces/{namespace}/{plural}/{name}"))
                .await?;
            match found.filter(|it| {
                source["key"]
                    .as_str()
                    .is_none_or(|key| !it["data"][key].is_null())
            }) {
                Some(found) => seen[name] = found["data"].clone(),
                None if source["optional"] == true => {}
                None => return Ok(Err(format!("{name} lacks what the pod needs"))),
            }
        }
        Ok(Ok(seen))
    }
}
