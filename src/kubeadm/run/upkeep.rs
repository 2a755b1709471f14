//! The steps that keep a member in step with the config.

use anyhow::{Context, Result};
use serde_json::json;

use super::Task;
use crate::kubeadm::extras::Extra;
use crate::kubeadm::facts::Configured;
use crate::kubeadm::node::Node;
use crate::kubeadm::script::Script;
use crate::kubeadm::{api, configuration, files};

impl Task<'_> {
    pub(super) async fn register(&self) -> Result<()> {
        let version = &self.present()?.version;
        self.script(Script::change("restart-kubelet").input("VERSION", version))
            .await?;
        self.await_node(|_| true).await
    }

    pub(super) async fn install(&self, extra: Extra) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let script = Script::change(extra.name()).input("DIGEST", extra.digest(layout, machine)?);
        self.script(script.files(&extra.files(layout, machine)?)?)
            .await
    }

    pub(super) async fn pull_images(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let script = Script::change("pull-images")
            .using("images")
            .input("VERSION", &layout.version)
            .files(&configuration::image_files(layout, machine)?)?;
        self.script(script).await
    }

    pub(super) async fn publish(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let version = self.present()?.version.clone();
        let files = configuration::files(layout, machine, &version)?;
        let out_of_date = Configured {
            version,
            settings: String::new(),
        }
        .to_note();
        self.script(
            Script::change("publish")
                .input("CONFIGURED", out_of_date)
                .files(&files)?,
        )
        .await
    }

    pub(super) async fn label(&self) -> Result<()> {
        let spec = &self.run.remote.spec;
        self.patch_node(|node| Some(node.relabel(spec, self.host)?.patch))
            .await
    }

    pub(super) async fn uncordon(&self) -> Result<()> {
        self.patch_node(Node::uncordon).await
    }

    pub(super) async fn route(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let client = self.client()?;
        let files = self.poll(async || {
            let nodes = api::nodes(&client).await?;
            let has_range = |name| nodes.get(name).and_then(Node::pod_range).is_some();
            let mut names = layout.machines.iter().map(|machine| &machine.host.name);
            if let Some(name) = names.find(|name| !has_range(*name)) {
                return Ok(Err(format!(
                    "the node {name} has no range of pod addresses yet"
                )));
            }
            Ok(Ok(
                files::bridge(layout, machine, &nodes)?.unwrap_or_default()
            ))
        });
        let files = files.await?;
        let script = Script::change("route").input("ROUTED", files::digest(&json!(files)));
        self.script(script.files(&files)?).await
    }

    pub(super) async fn await_ready(&self) -> Result<()> {
        self.await_node(Node::is_ready).await
    }

    pub(super) async fn renew_certificates(&self) -> Result<()> {
        let mut answers = self.run.survey.answers();
        // Where certificates have expired, no API is ready before most controllers have new ones.
        let was_ready =
            answers.any(|(host, facts)| host.name == self.host.name && facts.api_is_ready);
        self.script(Script::change("renew-certificates").flag("AWAIT_API", was_ready))
            .await
    }

    pub(super) fn present(&self) -> Result<&Configured> {
        let configured = self.machine()?.1.facts.configured.as_ref();
        configured
            .context("its /etc/stackctl/configured is missing; remove the host, and add it again")
    }

    async fn patch_node(
        &self,
        patch_for: impl Fn(&Node) -> Option<serde_json::Value>,
    ) -> Result<()> {
        let client = self.client()?;
        self.poll(async || api::patch_node(&client, &self.host.name, &patch_for).await)
            .await
    }

    pub(super) async fn await_node(&self, is_well: impl Fn(&Node) -> bool) -> Result<()> {
        let client = self.client()?;
        self.poll(async || {
            Ok(match api::node(&client, &self.host.name).await? {
                Some(node) if is_well(&node) => Ok(()),
                Some(node) => Err(format!(
                    "kubelet {}: {}",
                    node.kubelet_version(),
                    node.ready_message()
                )),
                None => Err("its node has not registered".to_owned()),
            })
        })
        .await
    }
}
