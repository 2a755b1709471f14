//! Charts as real Helm releases: fetching, rendering, installing, and the releases that Helm stores.

mod chart;
pub mod post_render;
mod render;
pub mod storage;
mod values;

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::process;
use crate::secrets::Secrets;
use crate::stack::Release;
use crate::tools::{Tool, Tools};
pub use chart::{Fetched, identity};
use post_render::KeptFields;
pub use render::{Against, Capabilities, Rendered};
use storage::Stored;

const HISTORY_LIMIT: &str = "10";

/// They would point Helm at another cluster or store than the one that was planned.
const OVERRIDING_VARIABLES: &[&str] = &["HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE", "HELM_DEBUG"];

/// The cluster that Helm is to work on.
#[derive(Clone)]
pub struct Target {
    pub kubeconfig: Vec<PathBuf>,
    pub context: String,
}

pub struct Upgrade<'a> {
    pub release: &'a Release,
    pub namespace: &'a str,
    pub chart: &'a Path,
    /// The revision that this makes.
    pub revision: u64,
    pub hooks: bool,
    /// Have Helm wait for the workloads, so that hooks follow them.
    pub wait: bool,
    pub take_ownership: bool,
    pub kept_fields: Vec<KeptFields>,
    pub timeout: Duration,
}

pub struct Helm<'a> {
    tools: &'a Tools,
    secrets: &'a Secrets,
    /// Bounds the processes that only compute.
    renderers: Semaphore,
}

impl<'a> Helm<'a> {
    pub fn new(tools: &'a Tools, secrets: &'a Secrets) -> Self {
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        Self {
            tools,
            secrets,
            renderers: Semaphore::new(cores + 1),
        }
    }

    /// Installs or upgrades, and returns what Helm stored.
    pub async fn upgrade(&self, target: &Target, upgrade: &Upgrade<'_>) -> Result<Stored> {
        let mut command = self.command(Some(target)).await?;
        command
            .args(["upgrade", "--install", &upgrade.release.name])
            .arg(upgrade.chart)
            .args(["--namespace", upgrade.namespace, "--reset-values"])
            .args(["--server-side=true", "--force-conflicts", "--skip-crds"])
            // The server checks every field itself, and its schemas are megabytes to download.
            .arg("--disable-openapi-validation")
            .args(["--history-max", HISTORY_LIMIT, "--output", "json"])
            .arg(format!(
                "--labels={}={}",
                storage::STARTED_BY_US,
                upgrade.revision
            ))
            .arg(timeout_flag(upgrade.timeout))
            .args((!upgrade.hooks).then_some("--no-hooks"))
            .args(
                upgrade
                    .wait
                    .then_some(["--wait", "--wait-for-jobs"])
                    .into_iter()
                    .flatten(),
            )
            .args(upgrade.take_ownership.then_some("--take-ownership"));
        let _plugin = post_render::attach(&mut command, &upgrade.kept_fields, upgrade.namespace)?;
        let values = values::pass(upgrade.release, self.secrets, &mut command);
        let printed = run(command, Some(&values)).await?;
        Ok(Stored::new(
            serde_json::from_str(&printed).context("Helm's answer is not JSON")?,
        ))
    }

    pub async fn uninstall(
        &self,
        target: &Target,
        name: &str,
        namespace: &str,
        hooks: bool,
        timeout: Duration,
    ) -> Result<()> {
        let mut command = self.command(Some(target)).await?;
        command
            .args(["uninstall", name, "--namespace", namespace])
            .arg(timeout_flag(timeout))
            .args((!hooks).then_some("--no-hooks"));
        run(command, None).await.map(drop)
    }

    async fn command(&self, target: Option<&Target>) -> Result<Command> {
        let mut command = Command::new(self.tools.program(Tool::Helm).await?);
        for (name, _) in std::env::vars_os() {
            if OVERRIDING_VARIABLES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        // Dropping the work, as a run does when it loses the lock, must stop Helm's writes too.
        command.kill_on_drop(true);
        // Helm lives for a second or two, and would spend much of that collecting garbage.
        command.envs([
            ("GOGC", "400"),
            ("HELM_QPS", "200"),
            ("HELM_BURST_LIMIT", "400"),
        ]);
        match target {
            Some(target) => {
                if let [only] = target.kubeconfig.as_slice() {
                    command.arg("--kubeconfig").arg(only);
                } else {
                    command.env("KUBECONFIG", std::env::join_paths(&target.kubeconfig)?);
                }
                command.arg(format!("--kube-context={}", target.context));
            }
            None => {
                command.env("KUBECONFIG", "/dev/null");
            }
        }
        Ok(command)
    }
}

/// A temporary folder that only this user can open.
fn private_folder(parent: &Path) -> Result<TempDir> {
    let folder = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    folder.with_context(|| format!("cannot make a folder in {}", parent.display()))
}

fn timeout_flag(timeout: Duration) -> OsString {
    format!("--timeout={}s", timeout.as_secs().max(1)).into()
}

async fn run(command: Command, input: Option<&str>) -> Result<String> {
    let output = process::run(command, input.map(str::as_bytes)).await?;
    if !output.status.success() {
        let printed = String::from_utf8_lossy(&output.stderr);
        let message = printed
            .split_once("Error: ")
            .map_or(&*printed, |(_, error)| error);
        // That flag is Helm's, and would mislead our users.
        let message = message.replace("Use --debug flag to render out invalid YAML", "");
        match message.trim() {
            "" => bail!("helm ended with {}", output.status),
            message => bail!("helm: {message}"),
        }
    }
    String::from_utf8(output.stdout).context("Helm's output is not UTF-8")
}
