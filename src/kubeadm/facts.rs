//! What a host says about itself, and the notes that stackctl leaves on it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::extras::Extra;
use super::spec::{Host, Role, Spec};

/// Written to a host before anything else is done to it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Identity {
    pub stack: String,
    pub cluster: String,
    pub name: String,
    pub role: Role,
    pub private_address: Ipv4Addr,
}

impl Identity {
    pub fn is_of(&self, spec: &Spec) -> bool {
        self.stack == spec.stack && self.cluster == spec.cluster
    }
}

/// Kept on every controller.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Record {
    /// The settings that cannot change, by name.
    pub fixed: BTreeMap<String, String>,
    pub protect: bool,
    pub hosts: Vec<Host>,
    /// `None` in a cluster that was made when groups had no prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oidc_groups_prefix: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// stackctl has not run kubeadm here.
    #[default]
    Outside,
    /// kubeadm began to join or to reset it, and did not finish.
    Joining,
    Joined,
}

/// What a node was last brought to.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Configured {
    pub version: Version,
    /// A digest of its kubeadm settings.
    pub settings: String,
}

impl Configured {
    pub fn to_note(&self) -> String {
        json!({"version": self.version.to_string(), "settings": self.settings}).to_string()
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct EtcdMember {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
}

impl EtcdMember {
    /// By address, as a member that never started has no name.
    pub fn is_at(&self, address: Ipv4Addr) -> bool {
        let start = format!("https://{address}:");
        self.peer_urls.iter().any(|url| url.starts_with(&start))
    }
}

/// Not `Debug`: it holds a controller's admin key.
#[derive(Clone, Default)]
pub struct Facts {
    pub system: String,
    pub architecture: String,
    pub processors: u32,
    pub memory_kilobytes: u64,
    /// Tells machines apart, which the machine id of cloned disks does not.
    pub boot_id: String,
    pub has_systemd: bool,
    pub addresses: Vec<Ipv4Addr>,
    /// Each address with its subnet, and the name of its interface.
    pub interfaces: Vec<(String, Ipv4Net)>,
    /// How far its clock is ahead of this machine's.
    pub seconds_ahead: i64,
    pub containerd: Option<Version>,
    /// The name of the runtime that stackctl has given it. Empty if it has none of ours.
    pub runtime: String,
    pub has_cni_plugins: bool,
    /// What it has found wrong with itself.
    pub shortcomings: Vec<String>,
    /// The digests of its extras, by name.
    pub extras: BTreeMap<String, String>,
    /// A restore has begun to replace the cluster, and has not started it yet.
    pub is_restoring: bool,
    /// When its newest daily snapshot was taken.
    pub last_snapshot: Option<Timestamp>,
    pub default_address: Option<Ipv4Addr>,
    pub listening: Vec<u16>,
    /// Paths that some Kubernetes installation made.
    pub traces: Vec<String>,
    /// The versions whose programs are all installed.
    pub programs: Vec<Version>,
    pub identity: Option<Identity>,
    pub phase: Phase,
    /// A digest of its last preparation.
    pub prepared: String,
    pub configured: Option<Configured>,
    /// A digest of its bridge network's files.
    pub routed: String,
    /// The cluster's root certificate, as PEM.
    pub authority: String,
    pub has_serving_certificate: bool,
    pub record: Option<Record>,
    /// What the API server's manifest says, which runs ahead of `configured` during an upgrade.
    pub api_version: Option<Version>,
    pub kubeconfig: String,
    /// PEM by file name.
    pub certificates: BTreeMap<String, String>,
    pub api_is_ready: bool,
    pub etcd_is_healthy: bool,
    pub etcd_members: Vec<EtcdMember>,
}

impl Facts {
    /// Reads what facts.sh prints. Whatever a login script printed before it is skipped.
    pub fn parse(output: &str) -> Result<Self> {
        let fields = output.split('\0').skip(1);
        let fields: BTreeMap<_, _> = fields.filter_map(|field| field.split_once('=')).collect();
        if !fields.contains_key("end") {
            bail!("it did not run stackctl's script; check that the user has a login shell");
        }
        let text = |name: &str| fields.get(name).copied().unwrap_or_default();
        let certificates = fields.iter().filter_map(|(name, pem)| {
            Some((
                name.strip_prefix("certificate ")?.to_owned(),
                (*pem).to_owned(),
            ))
        });
        let record: Option<Record> = note(&fields, "cluster.json")?;
        for host in record.iter().flat_map(|record| &record.hosts) {
            host.check_names()
                .context("/etc/stackctl/cluster.json is damaged")?;
        }
        let extras = fields.iter().filter_map(|(name, digest)| {
            Some((
                name.strip_suffix(".digest")?.to_owned(),
                (*digest).to_owned(),
            ))
        });
        let interfaces = text("interfaces").split_whitespace().filter_map(|word| {
            let (name, network) = word.rsplit_once('=')?;
            Some((name.to_owned(), network.parse().ok()?))
        });
        let clock: Option<i64> = text("clock").parse().ok();
        // Debian adds `~ds1` and its own revision.
        let containerd = text("containerd").split(['~', '-', '+']).next();
        Ok(Self {
            interfaces: interfaces.collect(),
            seconds_ahead: clock.map_or(0, |clock| clock - Timestamp::now().as_second()),
            containerd: containerd.and_then(|version| version.parse().ok()),
            runtime: text("container-runtime").to_owned(),
            has_cni_plugins: fields.contains_key("cni_plugins"),
            shortcomings: text("shortcomings").lines().map(str::to_owned).collect(),
            extras: extras.collect(),
            is_restoring: fields.contains_key("restoring"),
            last_snapshot: text("last_snapshot")
                .trim_end_matches(".tar.gz")
                .parse()
                .ok(),
            system: text("system").to_owned(),
            architecture: text("architecture").to_owned(),
            processors: text("processors").parse().unwrap_or_default(),
            memory_kilobytes: text("memory_kilobytes").parse().unwrap_or_default(),
            boot_id: text("boot_id").to_owned(),
            has_systemd: fields.contains_key("systemd"),
            addresses: words(text("addresses")),
            default_address: text("default_address").parse().ok(),
            listening: words(text("listening")),
            traces: words(text("traces")),
            programs: words(text("programs")),
            identity: note(&fields, "identity.json")?,
            phase: match text("phase") {
                "joined" => Phase::Joined,
                "joining" => Phase::Joining,
                _ => Phase::Outside,
            },
            prepared: text("prepared").to_owned(),
            configured: note(&fields, "configured")?,
            routed: text("routed").to_owned(),
            authority: text("authority").to_owned(),
            has_serving_certificate: fields.contains_key("serving_certificate"),
            record,
            api_version: text("api_version").parse().ok(),
            kubeconfig: text("kubeconfig").to_owned(),
            certificates: certificates.collect(),
            api_is_ready: fields.contains_key("api_ready"),
            etcd_is_healthy: fields.contains_key("etcd_healthy"),
            etcd_members: etcd_members(text("etcd_members")),
        })
    }

    /// As the Kubernetes release site names it, if it is supported.
    pub fn release_architecture(&self) -> Option<&'static str> {
        match self.architecture.as_str() {
            "x86_64" => Some("amd64"),
            "aarch64" => Some("arm64"),
            _ => None,
        }
    }

    /// The digest of the files that it has for this, which is empty if it has none.
    pub fn extra(&self, extra: Extra) -> &str {
        self.extras.get(extra.name()).map_or("", String::as_str)
    }

    /// Its identity, if that is in this cluster.
    pub fn identity_in(&self, spec: &Spec) -> Option<&Identity> {
        self.identity
            .as_ref()
            .filter(|identity| identity.is_of(spec))
    }

    pub fn is_joined_controller_of(&self, spec: &Spec) -> bool {
        let role = self.identity_in(spec).map(|identity| identity.role);
        self.phase == Phase::Joined && role == Some(Role::Controller)
    }
}

fn words<T: FromStr>(text: &str) -> Vec<T> {
    text.split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect()
}

fn note<T: for<'de> Deserialize<'de>>(
    fields: &BTreeMap<&str, &str>,
    name: &str,
) -> Result<Option<T>> {
    let parsed = fields.get(name).map(|text| serde_json::from_str(text));
    parsed
        .transpose()
        .with_context(|| format!("/etc/stackctl/{name} is damaged"))
}

/// Empty if etcd did not answer.
fn etcd_members(answer: &str) -> Vec<EtcdMember> {
    #[derive(Deserialize)]
    struct Answer {
        members: Vec<EtcdMember>,
    }
    serde_json::from_str(answer).map_or_else(|_| Vec::new(), |answer: Answer| answer.members)
}
