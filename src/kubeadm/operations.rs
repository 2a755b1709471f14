//! The settings of assets/settings/kubeadm.hcl that say how hosts are drained, and how they download.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::spec::parsed;

#[derive(Clone, Deserialize)]
pub struct Operations {
    #[serde(deserialize_with = "parsed")]
    pub drain_timeout: humantime::Duration,
    pub force_drain: bool,
    pub skip_hosts: Vec<String>,
    /// Manifests by name.
    pub static_pods: BTreeMap<String, String>,
    pub http_proxy: Option<String>,
    pub no_proxy: Vec<String>,
    /// By host, with any port.
    #[serde(rename = "registry")]
    pub registries: BTreeMap<String, Registry>,
}

#[derive(Clone, Deserialize)]
pub struct Registry {
    pub mirrors: Vec<String>,
    ca_file: Option<PathBuf>,
    /// What `ca_file` holds.
    #[serde(skip)]
    pub authority: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl Operations {
    pub fn of(settings: &Map<String, Value>) -> Result<Self> {
        let mut operations = Self::deserialize(settings)?;
        for (host, registry) in &mut operations.registries {
            let Some(file) = &registry.ca_file else {
                continue;
            };
            let subject = format!("the `ca_file` {} of the registry {host}", file.display());
            let text = std::fs::read(file).with_context(|| format!("cannot read {subject}"))?;
            let text = String::from_utf8_lossy(&text);
            ensure!(
                text.contains("-----BEGIN CERTIFICATE-----"),
                "{subject} holds no certificate in PEM; `openssl x509 -inform DER` converts one"
            );
            registry.authority = Some(text.trim_start_matches('\u{feff}').to_owned());
        }
        Ok(operations)
    }

    /// The password in `http_proxy`, which a program on a host may quote.
    pub fn proxy_password(&self) -> Option<&str> {
        let (_, address) = self.http_proxy.as_ref()?.split_once("://")?;
        Some(address.split_once('@')?.0.split_once(':')?.1)
    }
}

impl Registry {
    /// `user:password`.
    pub fn login(&self) -> Option<String> {
        let (user, password) = self.username.as_ref().zip(self.password.as_ref())?;
        Some(format!("{user}:{password}"))
    }
}
