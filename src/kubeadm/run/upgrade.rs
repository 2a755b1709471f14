//! The steps that restart a member: with new settings, a new runtime or a new Kubernetes.

use anyhow::Result;

use super::Task;
use crate::kubeadm::drain::{Purpose, Workload};
use crate::kubeadm::node::Node;
use crate::kubeadm::runtime::Runtime;
use crate::kubeadm::script::Script;
use crate::kubeadm::{api, configuration};

impl Task<'_> {
    /// A new runtime comes first, as the new kubeadm may refuse the old one.
    pub(super) async fn upgrade(&self, leads: bool) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let moved = match Runtime::wanted(layout, machine) {
            Some(runtime) => {
                let moved = self.vacate().await?;
                self.set_up_runtime(Some(runtime)).await?;
                self.run_kubeadm(leads).await?;
                moved
            }
            None => {
                self.run_kubeadm(leads).await?;
                self.vacate().await?
            }
        };
        self.return_to_work(Some(moved)).await?;
        self.note_configured().await
    }

    pub(super) async fn swap_runtime(&self) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let moved = self.vacate().await?;
        self.set_up_runtime(Runtime::wanted(layout, machine))
            .await?;
        self.return_to_work(Some(moved)).await
    }

    pub(super) async fn reconfigure(&self) -> Result<()> {
        self.run_kubeadm(false).await?;
        self.return_to_work(None).await?;
        self.note_configured().await
    }

    async fn run_kubeadm(&self, leads: bool) -> Result<()> {
        let (layout, machine) = self.machine()?;
        let settings_changed =
            self.present()?.settings != configuration::settings_digest(layout, machine)?;
        let script = (self.at_version("upgrade")?)
            .flag("LEADS", leads)
            .flag("SETTINGS_CHANGED", settings_changed)
            .files(&configuration::files(layout, machine, &layout.version)?)?;
        self.script(script).await
    }

    /// The pods of a dead node never finish stopping, so that is not drained.
    async fn vacate(&self) -> Result<Vec<Workload>> {
        let client = self.client()?;
        match api::node(&client, &self.host.name).await? {
            Some(node) if node.is_alive() => {
                let drain = self.drain(&client, Purpose::Upgrade);
                drain.run(self.show("draining")).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// `moved` is `None` if the host was not drained.
    async fn return_to_work(&self, moved: Option<Vec<Workload>>) -> Result<()> {
        let client = self.client()?;
        let has_network = self.run.survey.nodes.values().any(Node::is_ready);
        self.progress.progress("restarting the kubelet");
        self.script(self.at_version("restart-kubelet")?).await?;
        if moved.is_some() && self.host.is_controller() {
            self.poll(async || api::control_plane_runs(&client, &self.host.name).await)
                .await?;
        }
        let version = self.run.layout()?.version.to_string();
        self.await_node(|node| {
            node.kubelet_version() == version && (node.is_ready() || !has_network)
        })
        .await?;
        self.uncordon().await?;
        // Only now, as a pod may fit nowhere but here.
        (self.drain(&client, Purpose::Upgrade))
            .await_replacements(moved.unwrap_or_default(), self.show("back at work"))
            .await
    }

    /// Only once its node is well, so that a later run does not pass a failure.
    async fn note_configured(&self) -> Result<()> {
        let script = self.at_version("finish-upgrade")?;
        (self.script(script.input("CONFIGURED", self.configured()?))).await
    }

    fn at_version(&self, script: &'static str) -> Result<Script> {
        Ok(Script::change(script).input("VERSION", &self.run.layout()?.version))
    }
}
