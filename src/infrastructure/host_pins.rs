//! What `stackctl lock` pins for a cluster of hosts: their keys, and the programs that they download.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use serde::Deserialize;

use super::Hosts;
use crate::diagnostic::Diagnostic;
use crate::fetch;
use crate::fetch::lock::{Kind, Lock, Pin};
use crate::kubeadm::spec::Settings;
use crate::kubeadm::ssh::Ssh;
use crate::kubeadm::{Spec, programs};

/// An sshd, such as a jump host's, drops connections when more than ten have not logged in.
const MOST_AT_ONCE: usize = 8;

impl Hosts<'_> {
    /// A pin moves only for the hosts that `renewed` names, and those are returned. What cannot be
    /// reached keeps its pin, with a warning, so that charts can be pinned from anywhere.
    pub(crate) async fn pin(
        &self,
        before: &Lock,
        after: &mut Lock,
        renewed: &[String],
    ) -> Result<Vec<String>> {
        let (cluster, reporter) = (self.provisioner.cluster, &self.provisioner.context.reporter);
        let [mut keys, mut checksums] =
            [Kind::HostKey, Kind::Program].map(|it| before.all_of(it, &cluster.name));
        let mut found = Vec::new();
        let outputs = self.provisioner.outputs().await;
        match outputs.and_then(|it| Spec::of(cluster, &it)) {
            Ok(Some(spec)) => {
                self.pin_keys(&spec, &mut keys, renewed).await?;
                let hosts = spec.hosts.into_iter().chain(spec.skipped);
                let names = hosts.filter(|it| it.host_key.is_none()).map(|it| it.name);
                found.extend(names.filter(|it| renewed.contains(it)));
            }
            Ok(None) => {}
            Err(error) => reporter.warn(unpinned("the hosts' keys", &error)),
        }
        if let Ok(settings) = Settings::deserialize(&cluster.platform.settings) {
            self.pin_programs(&settings, &mut checksums).await;
        }
        after.set_all(Kind::HostKey, &cluster.name, keys);
        after.set_all(Kind::Program, &cluster.name, checksums);
        crate::interrupt::check().map(|()| found)
    }

    async fn pin_keys(
        &self,
        spec: &Spec,
        pins: &mut BTreeMap<String, Pin>,
        renewed: &[String],
    ) -> Result<()> {
        let mut listed = Vec::from_iter(spec.hosts.iter().chain(&spec.skipped));
        listed.retain(|it| it.host_key.is_none());
        pins.retain(|name, _| listed.iter().any(|it| it.machine_name() == *name));
        listed.retain(|it| {
            renewed.contains(&it.name)
                || !pins.contains_key(&it.machine_name()) && !spec.skips(&it.name)
        });
        if listed.is_empty() {
            return Ok(());
        }
        let (ssh, reporter) = (Ssh::new(spec)?, &self.provisioner.context.reporter);
        let scans = stream::iter(&listed).map(|host| ssh.scan(host));
        let keys: Vec<_> = scans.buffered(MOST_AT_ONCE).collect().await;
        for (host, key) in listed.iter().zip(keys) {
            match key {
                Ok(key) => drop(pins.insert(host.machine_name(), Pin::of_host_key(key))),
                Err(error) if renewed.contains(&host.name) => {
                    return Err(error.context(format!("cannot read the key of {host}")));
                }
                Err(error) => reporter.warn(unpinned(&format!("the key of {host}"), &error)),
            }
        }
        Ok(())
    }

    async fn pin_programs(&self, settings: &Settings, pins: &mut BTreeMap<String, Pin>) {
        let reporter = &self.provisioner.context.reporter;
        let mut missing = programs::to_lock(settings);
        missing.retain(|it| !pins.contains_key(&it.path));
        if missing.is_empty() {
            return;
        }
        let step = reporter.step("Read the checksums of the hosts' programs");
        for download in missing {
            let read = async {
                let text = fetch::download(&download.checksum_url(settings), &step).await?;
                let text = String::from_utf8(text)?.to_lowercase();
                let checksum = text
                    .split_whitespace()
                    .next()
                    .context("its checksum file is empty")?;
                ensure!(
                    hex::decode(checksum).is_ok_and(|it| it.len() == 32),
                    "its checksum file holds no SHA-256"
                );
                Ok(checksum.to_owned())
            };
            match read.await {
                Ok(checksum) => drop(pins.insert(download.path, Pin::of_program(checksum))),
                Err(error) => reporter.warn(unpinned(&download.path, &error)),
            }
        }
        step.finish("read");
    }
}

fn unpinned(what: &str, error: &anyhow::Error) -> Diagnostic {
    Diagnostic::warning(format!("cannot pin {what}: {error:#}"))
}
