//! etcd, kube-apiserver and kube-controller-manager as processes on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::process::Command;

use super::flags::{self, Ports, loopback_url};
use super::ports;
use crate::files::{read_if_present, remove_if_present, write_private};
use crate::hash::sha256;
use crate::infrastructure::assets::{Assets, Folder};
use crate::infrastructure::{Access, Reach};
use crate::process::{self, daemon::Daemon};
use crate::progress::{Reporter, Step};
use crate::tools::{Tool, Tools, http_client};
use crate::{interrupt, yaml};

pub(super) const PROGRAMS: [Tool; 3] =
    [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager];

/// Raised when a release lays the folder out in a way that earlier ones cannot open.
const LAYOUT: u32 = 1;
const RECORD_FILE: &str = "control-plane.json";
/// Marks etcd's data as worthless: until the API server has been ready once, and during a destroy.
const FIRST_START_FILE: &str = "etcd.unfinished";
const START_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const PORT_ATTEMPTS: usize = 5;
const LOG_LINES_SHOWN: usize = 5;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    layout: u32,
    ports: Ports,
    /// Used for as long as they exist, since another version may not read this one's data.
    programs: BTreeMap<String, PathBuf>,
    /// A digest of the certificates and flags, set once the processes are ready.
    started_with: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Absent,
    Stopped,
    /// Running with other certificates or flags than it should have.
    Outdated,
    Current,
}

pub(super) struct ControlPlane {
    pub assets: Assets,
    pub api_server_flags: Vec<String>,
    pub outlives_us: bool,
}

impl ControlPlane {
    pub(super) fn condition(&self) -> Result<Condition> {
        let Some(record) = self.record()? else {
            return Ok(Condition::Absent);
        };
        for tool in PROGRAMS {
            if !self.daemon(tool).is_running()? {
                return Ok(Condition::Stopped);
            }
        }
        Ok(match record.started_with {
            None => Condition::Stopped,
            Some(digest) if digest == self.inputs() => Condition::Current,
            Some(_) => Condition::Outdated,
        })
    }

    pub(super) fn reach(&self) -> Result<Reach> {
        match (self.condition()?, self.record()?) {
            (Condition::Absent, _) | (_, None) => Ok(Reach::Absent),
            (Condition::Stopped, _) => Ok(Reach::Stopped),
            (_, Some(record)) => {
                if !self.assets.kubeconfig().exists() {
                    self.write_kubeconfig(record.ports)?;
                }
                Ok(Reach::Running(self.access()))
            }
        }
    }

    pub(super) fn access(&self) -> Access {
        Access {
            has_nodes: false,
            ..Access::new(vec![self.assets.kubeconfig()])
        }
    }

    /// Starts it, first ending whatever is left of an earlier start. Its data stays.
    pub(super) async fn start(&self, tools: &Tools, reporter: &Reporter) -> Result<()> {
        let earlier = self.record()?;
        let mut programs = BTreeMap::new();
        for tool in PROGRAMS {
            let used = earlier.as_ref().and_then(|it| it.programs.get(tool.name()));
            let program = match used.filter(|program| program.exists()) {
                Some(program) => program.clone(),
                None => tools.program(tool).await?,
            };
            programs.insert(tool.name().to_owned(), program);
        }
        let step = reporter.step("Start the control plane");
        self.assets.folder(Folder::ControlPlane)?;
        self.stop().await?;
        let mut record = Record {
            layout: LAYOUT,
            ports: ports::choose(earlier.map(|record| record.ports))?,
            programs,
            started_with: None,
        };
        for attempt in 1.. {
            self.save(&record)?;
            let Err(error) = self.launch(&record, &step).await else {
                break;
            };
            self.stop().await?;
            // Another program can take a port between our test and the process's own `bind`.
            if attempt == PORT_ATTEMPTS || !error.to_string().contains("address already in use") {
                return Err(error);
            }
            record.ports = ports::choose(None)?;
        }
        self.write_kubeconfig(record.ports)?;
        record.started_with = Some(self.inputs());
        self.save(&record)?;
        step.finish(loopback_url(record.ports.api_server));
        Ok(())
    }

    /// etcd syncs each write before it answers, so killing it loses nothing.
    pub(super) async fn stop(&self) -> Result<()> {
        for tool in PROGRAMS.into_iter().rev() {
            self.daemon(tool).kill().await?;
        }
        Ok(())
    }

    /// Stops it, and makes it absent. A later start deletes its data and begins anew.
    pub(super) async fn discard(&self) -> Result<()> {
        self.stop().await?;
        if self.record_file().exists() {
            let folder = self.assets.folder(Folder::ControlPlane)?;
            write_private(&folder.join(FIRST_START_FILE), "")?;
        }
        remove_if_present(&self.record_file())
    }

    async fn launch(&self, record: &Record, step: &Step) -> Result<()> {
        let ports = record.ports;
        let client = self.client()?;
        let answers = async |path: &str| {
            let url = loopback_url(ports.api_server) + path;
            let response = client.get(url).send().await;
            response.is_ok_and(|response| response.status().is_success())
        };
        let etcd_listens = async || {
            let address = (Ipv4Addr::LOCALHOST, ports.etcd_client);
            TcpStream::connect(address).await.is_ok()
        };

        // An etcd that was killed as it made its data never serves from it, and nothing is in it yet.
        let folder = self.assets.path(Folder::ControlPlane);
        let (data, first_start) = (folder.join(flags::ETCD_DATA), folder.join(FIRST_START_FILE));
        if first_start.exists() || !data.exists() {
            write_private(&first_start, "")?;
            remove_if_present(&data)?;
        }
        self.spawn(Tool::Etcd, record, flags::etcd(ports), step)?;
        self.wait(Tool::Etcd, etcd_listens).await?;
        let api_server = flags::api_server(ports, &self.api_server_flags);
        self.spawn(Tool::KubeApiserver, record, api_server, step)?;
        self.wait(Tool::KubeApiserver, async || answers("/readyz").await)
            .await?;
        remove_if_present(&first_start)?;
        let manager = flags::controller_manager(ports);
        self.spawn(Tool::KubeControllerManager, record, manager, step)?;
        // The controller manager makes this account, and no Pod is admitted without it.
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        self.wait(Tool::KubeControllerManager, async || answers(account).await)
            .await
    }

    fn spawn(&self, tool: Tool, record: &Record, flags: Vec<String>, step: &Step) -> Result<()> {
        step.progress(tool.name());
        let program = record.programs.get(tool.name()).context("no program")?;
        let mut command = Command::new(program);
        // etcd reads ETCD_* as flags, and none of the three should keep the user's credentials.
        command
            .args(flags)
            .env_clear()
            .envs(["PATH", "HOME"].map(|name| (name, std::env::var_os(name).unwrap_or_default())))
            .current_dir(self.assets.path(Folder::ControlPlane));
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        if !self.outlives_us {
            process::end_with_parent(&mut command, Signal::SIGKILL);
        }
        self.daemon(tool).start(command)
    }

    /// Fails as soon as `tool`, or a program that was started before it, has ended.
    async fn wait(&self, tool: Tool, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let ready = interrupt::or_interrupted(is_ready()).await?;
            for started in PROGRAMS.into_iter().filter(|started| *started <= tool) {
                if !self.daemon(started).is_running()? {
                    bail!("{} has ended. {}", started.name(), self.end_of_log(started));
                }
            }
            if ready {
                return Ok(());
            }
            if Instant::now() > deadline {
                bail!(
                    "{} is not ready in time. {}",
                    tool.name(),
                    self.end_of_log(tool)
                );
            }
            interrupt::pause(POLL_INTERVAL).await?;
        }
    }

    fn end_of_log(&self, tool: Tool) -> String {
        let daemon = self.daemon(tool);
        let log = fs::read(daemon.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let end = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
        format!("The end of {}:\n{}", daemon.log().display(), end.join("\n"))
    }

    fn client(&self) -> Result<reqwest::Client> {
        let identity = self.read_pki("admin.crt")? + &self.read_pki("admin.key")?;
        let authority = self.read_pki("kubernetes-authority.crt")?;
        Ok(http_client()
            .no_proxy()
            .timeout(Duration::from_secs(5))
            .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?])
            .identity(reqwest::Identity::from_pem(identity.as_bytes())?)
            .build()?)
    }

    /// The port is ours and not Terraform's, so that it can change without a new plan.
    fn write_kubeconfig(&self, ports: Ports) -> Result<()> {
        let mut documents = yaml::documents(&self.read_pki("admin.kubeconfig")?)?;
        let kubeconfig = documents.first_mut().context("admin.kubeconfig is empty")?;
        let server = kubeconfig.pointer_mut("/clusters/0/cluster/server");
        *server.context("admin.kubeconfig names no server")? =
            loopback_url(ports.api_server).into();
        self.assets
            .write_kubeconfig(&yaml::to_string(kubeconfig)?)?;
        Ok(())
    }

    fn read_pki(&self, name: &str) -> Result<String> {
        let path = self.pki_folder().join(name);
        read_if_present(&path)?.with_context(|| {
            format!(
                "{} is missing; `stackctl cluster apply` restores it",
                path.display()
            )
        })
    }

    fn pki_folder(&self) -> PathBuf {
        self.assets.path(Folder::Terraform).join("pki")
    }

    /// A digest of all that the processes read when they start.
    pub(super) fn inputs(&self) -> String {
        let entries = fs::read_dir(self.pki_folder()).into_iter().flatten();
        let files: BTreeMap<_, _> = entries
            .flatten()
            .map(|entry| {
                let name = entry.file_name().to_string_lossy().into_owned();
                (name, fs::read_to_string(entry.path()).ok())
            })
            .collect();
        let inputs = json!([files, self.api_server_flags]);
        sha256(inputs.to_string())
    }

    fn daemon(&self, tool: Tool) -> Daemon {
        Daemon::new(&self.assets.path(Folder::ControlPlane), tool.name())
    }

    fn record_file(&self) -> PathBuf {
        self.assets.path(Folder::ControlPlane).join(RECORD_FILE)
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = self.record_file();
        let Some(text) = read_if_present(&path)? else {
            return Ok(None);
        };
        let record: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        if record["layout"].as_u64() > Some(LAYOUT.into()) {
            bail!(
                "a newer stackctl wrote {}; upgrade to use this cluster",
                path.display()
            );
        }
        serde_json::from_value(record)
            .map(Some)
            .with_context(|| format!("{} is damaged; delete it and apply", path.display()))
    }

    fn save(&self, record: &Record) -> Result<()> {
        write_private(&self.record_file(), &serde_json::to_string_pretty(record)?)
    }
}
