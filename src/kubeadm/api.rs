//! What making and keeping a cluster asks of the Kubernetes API.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::node::{Node, text};
use super::pod::Pod;
use crate::interrupt;
use crate::kubernetes::{ApiError, Client, Mode, Unreachable};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces";
const NODES: &str = "/api/v1/nodes";
const TOKENS: &str = "/api/v1/namespaces/kube-system/secrets";
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The outcome of one try: the result, or what is still missing.
pub type Attempt<T> = Result<Result<T, String>>;

/// The time ran out. It says what was still missing.
#[derive(Debug)]
pub struct GaveUp(String);

impl std::fmt::Display for GaveUp {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for GaveUp {}

#[derive(Deserialize)]
struct List<T> {
    /// A kubelet with no pods gives `null`.
    items: Option<Vec<T>>,
}

/// Tries until it succeeds, fails or runs out of time. The API may be away meanwhile.
pub async fn poll<T>(
    timeout: Duration,
    mut on_waiting: impl FnMut(&str),
    mut attempt: impl AsyncFnMut() -> Attempt<T>,
) -> Result<T> {
    let started = Instant::now();
    loop {
        let outcome = match attempt().await {
            Err(error) if error.is::<Unreachable>() => Err(error.to_string()),
            outcome => outcome?,
        };
        match outcome {
            Ok(done) => return Ok(done),
            Err(missing) if started.elapsed() >= timeout => {
                let timeout = humantime::format_duration(timeout);
                bail!(GaveUp(format!("gave up after {timeout}: {missing}")))
            }
            Err(missing) => on_waiting(&missing),
        }
        interrupt::pause(POLL_INTERVAL).await?;
    }
}

pub async fn list<T: DeserializeOwned>(client: &Client, path: &str) -> Result<Vec<T>> {
    let list: List<T> = serde_json::from_str(&client.get_text(path).await?)?;
    Ok(list.items.unwrap_or_default())
}

pub async fn nodes(client: &Client) -> Result<BTreeMap<String, Node>> {
    let nodes = list::<Node>(client, NODES).await?.into_iter();
    Ok(nodes
        .map(|node| (node.metadata.name.clone(), node))
        .collect())
}

pub async fn node(client: &Client, name: &str) -> Result<Option<Node>> {
    let found = client.get(&format!("{NODES}/{name}")).await?;
    Ok(found.map(serde_json::from_value).transpose()?)
}

pub async fn delete_node(client: &Client, name: &str) -> Result<()> {
    client.delete(&format!("{NODES}/{name}"), json!({})).await?;
    Ok(())
}

/// One try at the patch that `patch_for` gives, if any.
pub async fn patch_node(
    client: &Client,
    name: &str,
    patch_for: impl Fn(&Node) -> Option<Value>,
) -> Attempt<()> {
    let Some(node) = node(client, name).await? else {
        return Ok(Err("its node has not registered".to_owned()));
    };
    let Some(patch) = patch_for(&node) else {
        return Ok(Ok(()));
    };
    match client.merge(&format!("{NODES}/{name}"), &patch).await {
        Err(error) if ApiError::has_code(&error, 409) => {
            Ok(Err("its node keeps changing".to_owned()))
        }
        patched => patched.map(|_| Ok(())),
    }
}

/// A kubelet of a new version may replace the control plane's pods some seconds after it starts.
/// Until then the old ones look well to everybody else, so this asks the kubelet itself.
pub async fn control_plane_runs(client: &Client, name: &str) -> Attempt<()> {
    let path = format!("{NODES}/{name}/proxy/pods");
    Ok(match list(&client.impatient(), &path).await {
        Ok(pods) => control_plane_is_ready(&pods),
        Err(error) => Err(format!("{error:#}")),
    })
}

fn control_plane_is_ready(kubelets_pods: &[Pod]) -> Result<(), String> {
    let is_static = |pod: &&Pod| {
        let source = pod.metadata.annotations.get("kubernetes.io/config.source");
        let tier = pod.metadata.labels.get("tier");
        source.is_some_and(|it| it == "file") && tier.is_some_and(|it| it == "control-plane")
    };
    let pods: Vec<_> = kubelets_pods.iter().filter(is_static).collect();
    if pods.is_empty() {
        return Err("the kubelet has not read its manifests yet".to_owned());
    }
    match pods.into_iter().find(|pod| !pod.is_ready()) {
        Some(pod) => Err(format!("pod {} is not ready", pod.metadata)),
        None => Ok(()),
    }
}

/// After a restart, the controller manager and the scheduler are ready long before they lead, and
/// until then nothing replaces a pod. Where leaders are not elected there is no lease to wait for.
pub async fn await_leaders(
    client: &Client,
    timeout: Duration,
    mut on_waiting: impl FnMut(&str),
) -> Result<()> {
    let mut leases = Vec::new();
    for name in ["kube-controller-manager", "kube-scheduler"] {
        let path = format!("{LEASES}/kube-system/leases/{name}");
        let before = lease(client, &path).await?;
        leases.extend(before.renew_time.is_some().then_some((name, path, before)));
    }
    for (name, path, before) in leases {
        let missing = format!("{name} has no leader");
        let attempt = async || renewal(client, &path, &before, &missing).await;
        poll(timeout, &mut on_waiting, attempt).await?;
    }
    Ok(())
}

pub async fn await_heartbeat(
    client: &Client,
    node: &str,
    timeout: Duration,
    on_waiting: impl FnMut(&str),
) -> Result<()> {
    let path = format!("{LEASES}/kube-node-lease/leases/{node}");
    let before = lease(client, &path).await?;
    let missing = "its kubelet has not reached the API";
    let attempt = async || renewal(client, &path, &before, missing).await;
    poll(timeout, on_waiting, attempt).await
}

async fn lease(client: &Client, path: &str) -> Result<LeaseSpec> {
    let live = client.get(path).await?.unwrap_or_default();
    Ok(Option::deserialize(&live["spec"])?.unwrap_or_default())
}

/// A lease names its holder for a while after that has died, and clocks differ. A change is proof.
async fn renewal(client: &Client, path: &str, before: &LeaseSpec, missing: &str) -> Attempt<()> {
    let now = lease(client, path).await?;
    let is_renewed = !text(&now.holder_identity).is_empty() && now.renew_time != before.renew_time;
    Ok(is_renewed.then_some(()).ok_or_else(|| missing.to_owned()))
}

/// A bootstrap token, which lets one host join.
pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    pub async fn create(client: &Client) -> Result<Self> {
        let mut random = [0; 11];
        getrandom::fill(&mut random).map_err(|cause| anyhow!("cannot make a token: {cause}"))?;
        let (id, secret) = random.split_at(3);
        let token = Self {
            id: hex::encode(id),
            secret: hex::encode(secret),
        };
        let expiry = client.now() + TOKEN_LIFETIME;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": token.secret_name()},
            "data": {
                "token-id": STANDARD.encode(&token.id),
                "token-secret": STANDARD.encode(&token.secret),
                "expiration": STANDARD.encode(expiry.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()),
                "usage-bootstrap-authentication": STANDARD.encode("true"),
                "usage-bootstrap-signing": STANDARD.encode("true"),
                "auth-extra-groups": STANDARD.encode("system:bootstrappers:kubeadm:default-node-token"),
            },
        });
        let created = client.create(TOKENS, &secret, Mode::Write).await;
        client
            .forgive_own_conflict(created, &token.path(), &secret)
            .await?;
        Ok(token)
    }

    pub fn text(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    pub async fn revoke(self, client: &Client) -> Result<()> {
        client.delete(&self.path(), json!({})).await?;
        Ok(())
    }

    fn path(&self) -> String {
        format!("{TOKENS}/{}", self.secret_name())
    }

    fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_control_plane_is_ready_only_once_the_kubelet_runs_each_of_its_pods() {
        let pod = |name: &str, source: &str, status: &Value| {
            let annotations = json!({"kubernetes.io/config.source": source});
            let metadata = json!({"namespace": "kube-system", "name": name, "labels": {"tier": "control-plane"}, "annotations": annotations});
            Pod::deserialize(json!({"metadata": metadata, "status": status})).unwrap()
        };
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let pending = json!({"phase": "Pending"});
        let verdict = control_plane_is_ready;

        assert!(verdict(&[pod("other", "api", &ready)]).is_err());
        assert_eq!(
            verdict(&[pod("api", "file", &ready), pod("etcd", "file", &pending)]),
            Err("pod kube-system/etcd is not ready".into())
        );
        assert_eq!(
            verdict(&[pod("etcd", "file", &ready), pod("other", "api", &pending)]),
            Ok(())
        );
    }
}
