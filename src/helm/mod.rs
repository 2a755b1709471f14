//! Helm fetches charts and renders them. It never writes to a cluster.

pub mod chance;
mod chart;
mod content;
mod misprints;
mod numbers;
mod patching;
mod reads;
mod release;
mod render;
mod sensitive;
mod unread;
mod values;
mod view;

use anyhow::{Context, Result, bail};
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::process;
use crate::secrets::Secrets;
use crate::tools::{Tool, Tools};
pub use chart::{Fetched, identity};
pub use content::{Content, Questions};
pub use patching::patched;
pub use release::{DeletePolicy, Hook, Operation, Status, Stored};
pub use render::Rendering;
pub(crate) use unread::{UnreadKey, unread_keys};
pub use view::{Lookup, View};

/// They would point Helm at a cluster or a store.
const OVERRIDING_VARIABLES: &[&str] = &["HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE", "HELM_DEBUG"];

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

    async fn command(&self) -> Result<Command> {
        let mut command = Command::new(self.tools.program(Tool::Helm).await?);
        for (name, _) in std::env::vars_os() {
            if OVERRIDING_VARIABLES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.env("KUBECONFIG", "/dev/null").kill_on_drop(true);
        // Helm lives for a moment, and would spend much of that collecting garbage.
        command.env("GOGC", "400");
        Ok(command)
    }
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
