//! What the config asks for: the hosts, and the settings of assets/settings/kubeadm.hcl.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::operations::Operations;
use crate::fetch::lock::{Kind, Lock};
use crate::stack::{Cluster, Outputs};

pub(crate) const UPDATE_OPERATOR: &str = "flatcar-linux-update-operator";
pub(crate) const API_PORT: u16 = 6443;
pub(crate) const KUBELET_PORT: u16 = 10250;
pub(crate) const ETCD_PORTS: [u16; 2] = [2379, 2380];

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Controller,
    Worker,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "controller",
            Self::Worker => "worker",
        }
    }
}

/// What is serialized is kept on the controllers, to reach the host once the config drops it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Host {
    pub name: String,
    pub role: Role,
    pub address: String,
    pub private_address: Option<Ipv4Addr>,
    pub ssh_user: Option<String>,
    pub ssh_port: Option<u16>,
    /// Its SSH host key, as `TYPE BASE64`. No other is accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    /// The cloud's name for the machine.
    pub provider_id: Option<String>,
    /// Further names and addresses that its kubelet may serve under.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub other_names: Vec<String>,
    #[serde(skip_serializing)]
    pub pool: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing)]
    pub labels: BTreeMap<String, String>,
    /// `value:Effect` by key.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing)]
    pub taints: BTreeMap<String, String>,
    /// Its address in Terraform.
    #[serde(skip_serializing)]
    pub resource: Option<String>,
    /// The public keys that may log in. `None` leaves that to the host.
    #[serde(skip_serializing)]
    pub authorized_keys: Option<Vec<String>>,
    /// Those that it was made with.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing)]
    pub first_authorized_keys: Vec<String>,
}

fn null_as_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) fn parsed<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    String::deserialize(deserializer)?
        .parse()
        .map_err(serde::de::Error::custom)
}

impl Host {
    pub fn is_controller(&self) -> bool {
        self.role == Role::Controller
    }

    pub fn has_login_of(&self, other: &Self) -> bool {
        self.address == other.address && self.ssh_port == other.ssh_port
    }

    /// What its key is pinned by. A cloud gives a dead machine's address to the next one.
    pub fn machine_name(&self) -> String {
        let login = || format!("{}:{}", self.address, self.ssh_port.unwrap_or(22));
        self.provider_id.clone().unwrap_or_else(login)
    }

    /// These go into API paths, lines of files and, through `%h`, the user's `ProxyCommand`.
    pub fn check_names(&self) -> Result<()> {
        let names = [&self.name, &self.address].into_iter();
        for name in names.chain(&self.ssh_user).chain(&self.other_names) {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:@".contains(c);
            if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
                bail!(
                    "the host {:?} has {name:?} as a name, address or user",
                    self.name
                );
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.ssh_port {
            Some(port) if port != 22 => {
                write!(formatter, "{} ({} port {port})", self.name, self.address)
            }
            _ => write!(formatter, "{} ({})", self.name, self.address),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    pub kubernetes_version: Option<String>,
    pub containerd_version: Option<String>,
    pub network: String,
    pub network_mtu: Option<u16>,
    #[serde(deserialize_with = "parsed")]
    pub pod_cidr: Ipv4Net,
    #[serde(deserialize_with = "parsed")]
    pub service_cidr: Ipv4Net,
    pub cluster_domain: String,
    pub oidc_issuer_url: Option<String>,
    pub oidc_client_id: String,
    pub oidc_username_claim: String,
    pub oidc_groups_claim: String,
    pub oidc_groups_prefix: Option<String>,
    pub certificate_lifetime: String,
    pub image_repository: Option<String>,
    pub release_url: Option<String>,
    pub release_folder: Option<PathBuf>,
    pub kubeadm_patches: BTreeMap<String, Value>,
    pub ssh_config_file: Option<PathBuf>,
    pub ssh_private_key_file: Option<PathBuf>,
}

impl Settings {
    pub fn has_bridge(&self) -> bool {
        self.network == "bridge"
    }
}

/// Not `Debug`: it holds passwords.
#[derive(Clone)]
pub struct Spec {
    pub stack: String,
    pub cluster: String,
    pub protect: bool,
    pub settings: Settings,
    pub operations: Operations,
    /// Controllers first, then by name.
    pub hosts: Vec<Host>,
    /// Those that `skip_hosts` names. They are not in `hosts`.
    pub skipped: Vec<Host>,
    pub virtual_ip: Option<Ipv4Addr>,
    /// `host:port`, as the nodes reach the API.
    pub api_endpoint: Option<String>,
    /// `host:port`, where users reach it differently.
    pub public_api_endpoint: Option<String>,
    pub has_cloud_provider: bool,
    /// An emptied pool still counts, or scaling it to nothing would flood the controllers.
    pub has_worker_pool: bool,
    /// The checksums that `stack.lock` has for programs, by their path in a mirror.
    pub locked_programs: BTreeMap<String, String>,
    /// The keys that it has, by [`Host::machine_name`].
    pub locked_keys: BTreeMap<String, String>,
    /// Somebody is at a terminal, so a host that nothing knows is trusted as `ssh` would trust it.
    pub is_attended: bool,
    /// A component reboots Flatcar hosts into their updates.
    pub has_update_operator: bool,
}

impl Spec {
    /// `None` while Terraform has not made the hosts.
    pub fn of(cluster: &Cluster, outputs: &Outputs) -> Result<Option<Self>> {
        let platform = &cluster.platform;
        let given = |name: &str| {
            let value = match platform.terraform {
                Some(_) => outputs.get(name)?.value.as_ref(),
                None => platform.settings.get(name),
            };
            value.filter(|value| !value.is_null())
        };
        let endpoint = |name| given(name).and_then(Value::as_str).map(with_port);
        let Some(hosts) = given("hosts") else {
            return Ok(None);
        };
        let api_endpoint = endpoint("api_endpoint");
        if outputs
            .get("api_endpoint")
            .is_some_and(|output| output.value.is_none())
        {
            return Ok(None);
        }
        let hosts = read_hosts(hosts)
            .with_context(|| format!("the platform `{}` gives bad `hosts`", platform.name))?;
        let settings = serde_json::from_value(Value::Object(platform.settings.clone()))
            .with_context(|| {
                let name = &platform.name;
                format!(
                    "the platform `{name}` provides hosts, so it needs `include = [\"kubeadm\"]`"
                )
            })?;
        let pools = platform
            .settings
            .get("worker_pool")
            .and_then(Value::as_object);
        let has_worker_pool =
            pools.is_some_and(|pools| !pools.is_empty()) || !hosts.iter().all(Host::is_controller);
        let operations = Operations::of(&platform.settings)?;
        let (skipped, hosts): (Vec<_>, Vec<_>) =
            (hosts.into_iter()).partition(|host| operations.skip_hosts.contains(&host.name));
        if skipped.iter().any(Host::is_controller) && !hosts.iter().any(Host::is_controller) {
            bail!(
                "`skip_hosts` names every controller, and the cluster cannot be reached without one"
            );
        }
        let virtual_ip = platform.settings.get("kubeadm_virtual_ip");
        Ok(Some(Self {
            operations,
            skipped,
            virtual_ip: virtual_ip.and_then(|address| address.as_str()?.parse().ok()),
            stack: cluster.stack_name.clone(),
            cluster: cluster.name.clone(),
            protect: cluster.protect,
            settings,
            api_endpoint,
            public_api_endpoint: endpoint("public_api_endpoint"),
            has_cloud_provider: platform.capabilities.cloud_controller
                || given("cloud_provider").is_some(),
            locked_programs: BTreeMap::new(),
            locked_keys: BTreeMap::new(),
            is_attended: false,
            has_update_operator: cluster
                .components
                .iter()
                .any(|it| it.source == UPDATE_OPERATOR || it.name == UPDATE_OPERATOR),
            has_worker_pool,
            hosts,
        }))
    }

    pub(crate) fn with_lock(mut self, lock: &Lock) -> Self {
        let programs = lock.all_of(Kind::Program, &self.cluster).into_iter();
        self.locked_programs = programs.map(|(path, pin)| (path, pin.sha256)).collect();
        let keys = lock.all_of(Kind::HostKey, &self.cluster).into_iter();
        self.locked_keys = (keys.filter_map(|(name, pin)| Some((name, pin.version?)))).collect();
        for host in &mut self.hosts {
            let locked = self.locked_keys.get(&host.machine_name());
            host.host_key = host.host_key.take().or(locked.cloned());
        }
        self
    }

    pub fn skips(&self, name: &str) -> bool {
        self.skipped.iter().any(|host| host.name == name)
    }
}

fn read_hosts(listed: &Value) -> Result<Vec<Host>> {
    let mut hosts = Vec::<Host>::deserialize(listed)?;
    let mut names = BTreeSet::new();
    for host in &mut hosts {
        // Terraform gives an empty text for an address that a machine does not have.
        host.other_names.retain(|name| !name.is_empty());
        host.check_names()?;
        if let Some(key) = &mut host.host_key {
            // Without its comment.
            *key = Vec::from_iter(key.split_whitespace().take(2)).join(" ");
        }
        if !names.insert(host.name.clone()) {
            bail!("two hosts are named {}", host.name);
        }
    }
    hosts.sort_by(|one, other| (one.role, &one.name).cmp(&(other.role, &other.name)));
    Ok(hosts)
}

fn with_port(endpoint: &str) -> String {
    match endpoint.contains(':') {
        true => endpoint.to_owned(),
        false => format!("{endpoint}:{API_PORT}"),
    }
}

pub(crate) fn without_port(endpoint: &str) -> &str {
    endpoint.rsplit_once(':').map_or(endpoint, |(host, _)| host)
}
