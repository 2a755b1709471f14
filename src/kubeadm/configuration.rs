//! kubeadm's configuration files. No I/O.

use anyhow::{Context, Result};
use semver::Version;
use serde_json::{Value, json};

use super::files::digest;
use super::layout::{Layout, Machine};
use super::node;
use super::script::Files;
use super::spec::{API_PORT, without_port};
use crate::json::{as_yaml, merge};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const PATCHES: &str = "/etc/stackctl/patches";
/// The default is under /usr, which Flatcar mounts read-only.
const VOLUME_PLUGINS: &str = "/var/lib/kubelet/volumeplugins";

/// How a joining node and the cluster know each other.
pub struct Invitation {
    pub token: String,
    pub authority_hash: String,
}

/// All that `kubeadm init`, `upgrade` and `certs renew` read on this machine.
pub fn files(layout: &Layout, machine: &Machine, version: &Version) -> Result<Files> {
    let mut files = Files::new();
    let upgrade = upgrade_configuration(layout, version);
    files.insert("/etc/stackctl/upgrade.yaml".into(), as_yaml(&upgrade));
    if machine.host.is_controller() {
        let documents = [
            init_configuration(layout, machine),
            cluster_configuration(layout, version)?,
            kubelet_configuration(layout),
            proxy_configuration(layout),
        ];
        files.insert("/etc/stackctl/kubeadm.yaml".into(), stream(&documents));
        files.extend(pod_patches(layout));
    }
    Ok(files)
}

/// What `kubeadm config images` reads, on a controller or a worker.
pub fn image_files(layout: &Layout, machine: &Machine) -> Result<Files> {
    let documents = [
        init_configuration(layout, machine),
        cluster_configuration(layout, &layout.version)?,
    ];
    Ok([("/etc/stackctl/images.yaml".into(), stream(&documents))].into())
}

pub fn etcd_directory(layout: &Layout) -> Result<String> {
    let cluster = cluster_configuration(layout, &layout.version)?;
    let patched = cluster["etcd"]["local"]["dataDir"].as_str();
    Ok(patched.unwrap_or("/var/lib/etcd").to_owned())
}

/// A file that starts with a brace would be read as one JSON document.
fn stream(documents: &[Value]) -> String {
    let texts = documents.iter().map(|it| format!("---\n{}\n", as_yaml(it)));
    texts.collect()
}

pub fn join_files(layout: &Layout, machine: &Machine, invitation: &Invitation) -> Result<Files> {
    let mut document = json!({
        "discovery": {"bootstrapToken": {
            "apiServerEndpoint": layout.api_endpoint,
            "token": invitation.token,
            "caCertHashes": [invitation.authority_hash],
        }},
        "nodeRegistration": registration(layout, machine),
        "patches": {"directory": PATCHES},
        "timeouts": timeouts(),
    });
    if machine.host.is_controller() {
        document["controlPlane"] = json!({"localAPIEndpoint": local_endpoint(machine)});
    }
    let document = patched(layout, API_VERSION, "JoinConfiguration", document);
    let mut files = files(layout, machine, &layout.version)?;
    files.insert("/etc/stackctl/join.yaml".into(), as_yaml(&document));
    Ok(files)
}

/// Covers what an upgrade to the same version would change on this machine.
pub fn settings_digest(layout: &Layout, machine: &Machine) -> Result<String> {
    let mut parts = vec![kubelet_configuration(layout)];
    if machine.host.is_controller() {
        parts.push(cluster_configuration(layout, &Version::new(0, 0, 0))?);
        parts.push(proxy_configuration(layout));
        parts.push(json!(pod_patches(layout)));
    }
    Ok(digest(&json!(parts)))
}

pub fn wants_serving_certificates(layout: &Layout) -> bool {
    kubelet_configuration(layout)["serverTLSBootstrap"] == true
}

fn init_configuration(layout: &Layout, machine: &Machine) -> Value {
    let document = json!({
        // kubeadm insists on making one. Each run makes its own for the hosts that it joins.
        "bootstrapTokens": [{"ttl": "5m"}],
        "localAPIEndpoint": local_endpoint(machine),
        "nodeRegistration": registration(layout, machine),
        "patches": {"directory": PATCHES},
        "timeouts": timeouts(),
    });
    patched(layout, API_VERSION, "InitConfiguration", document)
}

fn cluster_configuration(layout: &Layout, version: &Version) -> Result<Value> {
    let (spec, settings) = (&layout.spec, &layout.spec.settings);
    let lifetime = humantime::parse_duration(&settings.certificate_lifetime)
        .context("`certificate_lifetime` is not a duration")?;
    let mut api_arguments = vec![argument(
        "encryption-provider-config",
        "/etc/kubernetes/pki/encryption.yaml",
    )];
    if let Some(issuer) = &settings.oidc_issuer_url {
        api_arguments.extend([
            argument("oidc-issuer-url", issuer),
            argument("oidc-client-id", &settings.oidc_client_id),
            argument("oidc-username-claim", &settings.oidc_username_claim),
            argument("oidc-groups-claim", &settings.oidc_groups_claim),
        ]);
        let prefix = Some(&layout.oidc_groups_prefix).filter(|it| !it.is_empty());
        api_arguments.extend(prefix.map(|it| argument("oidc-groups-prefix", it)));
    }
    let mut document = json!({
        "clusterName": spec.cluster,
        "kubernetesVersion": format!("v{version}"),
        "controlPlaneEndpoint": layout.api_endpoint,
        "certificateValidityPeriod": format!("{}s", lifetime.as_secs()),
        "networking": {
            "podSubnet": settings.pod_cidr.to_string(),
            "serviceSubnet": settings.service_cidr.to_string(),
            "dnsDomain": settings.cluster_domain,
        },
        "apiServer": {"extraArgs": api_arguments},
        "controllerManager": {"extraArgs": [argument("flex-volume-plugin-dir", VOLUME_PLUGINS)]},
    });
    if let Some(repository) = &settings.image_repository {
        document["imageRepository"] = json!(repository);
    }
    let mut document = patched(layout, API_VERSION, "ClusterConfiguration", document);

    // Added after the patch, which would replace them: the tunnel needs the loopback address.
    let public_name = spec.public_api_endpoint.as_deref().map(without_port);
    let mut names: Vec<_> = ["127.0.0.1"]
        .into_iter()
        .chain(public_name)
        .map(Value::from)
        .collect();
    names.extend(spec.virtual_ip.map(|address| json!(address)));
    let patched_names = document
        .pointer("/apiServer/certSANs")
        .and_then(Value::as_array);
    names.extend(patched_names.into_iter().flatten().cloned());
    json_patch::merge(&mut document, &json!({"apiServer": {"certSANs": names}}));
    Ok(document)
}

fn kubelet_configuration(layout: &Layout) -> Value {
    let document = json!({
        "cgroupDriver": "systemd",
        "serverTLSBootstrap": true,
        "volumePluginDir": VOLUME_PLUGINS,
    });
    patched(
        layout,
        "kubelet.config.k8s.io/v1beta1",
        "KubeletConfiguration",
        document,
    )
}

fn proxy_configuration(layout: &Layout) -> Value {
    let api_version = "kubeproxy.config.k8s.io/v1alpha1";
    patched(layout, api_version, "KubeProxyConfiguration", json!({}))
}

fn upgrade_configuration(layout: &Layout, version: &Version) -> Value {
    let document = json!({
        "apply": {"kubernetesVersion": format!("v{version}"), "patches": {"directory": PATCHES}},
        "node": {"patches": {"directory": PATCHES}},
        "timeouts": timeouts(),
    });
    patched(layout, API_VERSION, "UpgradeConfiguration", document)
}

/// The patches whose targets are pods, not kinds.
fn pod_patches(layout: &Layout) -> Files {
    let patches = layout.spec.settings.kubeadm_patches.iter();
    patches
        .filter(|(target, _)| !target.ends_with("Configuration"))
        .map(|(target, patch)| (format!("{PATCHES}/{target}+strategic.json"), as_yaml(patch)))
        .collect()
}

fn registration(layout: &Layout, machine: &Machine) -> Value {
    let mut arguments = vec![argument("node-ip", &machine.private_address.to_string())];
    if layout.spec.has_cloud_provider {
        arguments.push(argument("cloud-provider", "external"));
    }
    if let Some(id) = &machine.host.provider_id {
        arguments.push(argument("provider-id", id));
    }
    json!({
        "name": machine.host.name,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "kubeletExtraArgs": arguments,
        // Set from the start, or pods could land before they are.
        "taints": node::taints(&layout.spec, &machine.host),
    })
}

fn local_endpoint(machine: &Machine) -> Value {
    json!({"advertiseAddress": machine.private_address, "bindPort": API_PORT})
}

/// Longer than kubeadm's own, for slow hosts and for load balancers that take time to see a new target.
fn timeouts() -> Value {
    json!({
        "controlPlaneComponentHealthCheck": "10m",
        "discovery": "10m",
        "etcdAPICall": "8m",
        "kubeletHealthCheck": "8m",
        "kubernetesAPICall": "5m",
        "tlsBootstrap": "10m",
        "upgradeManifests": "10m",
    })
}

fn argument(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn patched(layout: &Layout, api_version: &str, kind: &str, mut document: Value) -> Value {
    if let Some(patch) = layout.spec.settings.kubeadm_patches.get(kind) {
        merge(&mut document, patch, replace_by_name);
    }
    let identity = json!({"apiVersion": api_version, "kind": kind});
    json_patch::merge(&mut document, &identity);
    document
}

/// A named item replaces only the one of its name: a user who adds one argument must not drop the
/// one that encrypts secrets. Any other list is replaced whole.
fn replace_by_name(items: &mut Vec<Value>, changes: &[Value]) {
    let all_named = items
        .iter()
        .chain(changes)
        .all(|it| it.get("name").is_some());
    items.retain(|item| all_named && changes.iter().all(|it| it["name"] != item["name"]));
    items.extend_from_slice(changes);
}
