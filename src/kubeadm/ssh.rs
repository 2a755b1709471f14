//! Running scripts on hosts with the system's `ssh`, so that the user's config, agent and jump hosts apply.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::script::Script;
use super::spec::{Host, Settings};
use crate::{interrupt, process};

/// The only command that a host is ever given; the script follows on standard input. Any login
/// shell reads this the same way.
const READ_SCRIPT: &str = r#"bash -c 'IFS= read -rd "" script; [ $EUID = 0 ] || exec sudo -n -- bash -c "$script"; eval "$script"'"#;
const OPTIONS: [&str; 6] = [
    "BatchMode=yes",
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "ServerAliveCountMax=12",
    "RemoteCommand=none",
    "LogLevel=ERROR",
];
/// What `ssh` exits with when the connection fails, and not the command.
const CONNECTION_FAILED: i32 = 255;
/// sudo says this on many a healthy host, and carries on.
const SUDO_WARNING: &str = "sudo: unable to resolve host";
const LINES_IN_ERROR: usize = 25;
const HEARTBEAT: Duration = Duration::from_secs(2);

/// No retry helps with this, unlike other failures to connect.
#[derive(Debug)]
pub struct HostKeyRefused(String);

impl std::fmt::Display for HostKeyRefused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for HostKeyRefused {}

#[derive(Clone)]
pub struct Ssh {
    pub config_file: Option<PathBuf>,
    pub private_key_file: Option<PathBuf>,
}

impl Ssh {
    pub fn new(settings: &Settings) -> Result<Self> {
        let files = [
            ("ssh_config_file", &settings.ssh_config_file),
            ("ssh_private_key_file", &settings.ssh_private_key_file),
        ];
        for (setting, file) in files {
            if let Some(file) = file {
                std::fs::File::open(file)
                    .with_context(|| format!("cannot read the `{setting}` {}", file.display()))?;
            }
        }
        Ok(Self {
            config_file: settings.ssh_config_file.clone(),
            private_key_file: settings.ssh_private_key_file.clone(),
        })
    }

    /// Returns what the script prints.
    pub async fn ask(&self, host: &Host, script: Script) -> Result<String> {
        let output = self.ask_for_bytes(host, script).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    pub async fn ask_for_bytes(&self, host: &Host, script: Script) -> Result<Vec<u8>> {
        let command = self
            .command(host, &["-o", "ClearAllForwardings=yes"])
            .await?;
        let output = process::run(command, Some(&script.into_bytes()?)).await?;
        check(&output, "")?;
        Ok(output.stdout)
    }

    /// Hands on each line that the script prints. If it fails, the last ones are the error.
    pub async fn run(
        &self,
        host: &Host,
        script: Script,
        mut on_line: impl FnMut(&str),
    ) -> Result<()> {
        let command = self
            .command(host, &["-o", "ClearAllForwardings=yes"])
            .await?;
        let mut last = VecDeque::new();
        let input = script.into_bytes()?;
        let output = process::stream(command, Some(&input), process::Interrupt::Group, |line| {
            on_line(line);
            if last.len() == LINES_IN_ERROR {
                last.pop_front();
            }
            last.push_back(line.to_owned());
        });
        let output = output.await?;
        check(&output, &Vec::from(last).join("\n"))
    }

    /// Starts a script that prints `holding` and then reads lines until they stop.
    pub async fn hold(&self, host: &Host, script: Script, forward: Option<&str>) -> Result<Held> {
        // Through a shared connection, a forwarded port would outlive us.
        let mut options = vec!["-o", "ControlPath=none"];
        options.extend(match forward {
            // A tunnel is given up early, to be opened again while its clients are still trying.
            Some(forward) => vec![
                "-oExitOnForwardFailure=yes",
                "-oServerAliveCountMax=2",
                forward,
            ],
            None => vec!["-o", "ClearAllForwardings=yes"],
        });
        let mut command = self.command(host, &options).await?;
        let errors = tempfile::NamedTempFile::new()?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.reopen()?);
        // In its own group, Ctrl-C does not cut it before the work that needs it has stopped.
        command.process_group(0).kill_on_drop(true);
        process::end_with_parent(&mut command, Signal::SIGTERM);
        let mut child = command.spawn().context("cannot run ssh")?;
        let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) else {
            bail!("ssh has no pipes");
        };
        // If it has stopped reading, its status says why.
        let _ = stdin.write_all(&script.into_bytes()?).await;
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) = interrupt::or_interrupted(lines.next_line()).await?? {
            if line.ends_with("holding") {
                let heartbeat = tokio::spawn(async move {
                    while stdin.write_all(b"\n").await.is_ok() {
                        tokio::time::sleep(HEARTBEAT).await;
                    }
                });
                return Ok(Held { child, heartbeat });
            }
        }
        let output = Output {
            status: child.wait().await?,
            stdout: Vec::new(),
            stderr: std::fs::read(errors.path())?,
        };
        check(&output, "")?;
        bail!("it did not run stackctl's script")
    }

    async fn command(&self, host: &Host, options: &[&str]) -> Result<Command> {
        let checking = match self.is_strict(host).await? {
            true => "StrictHostKeyChecking=yes",
            false => "StrictHostKeyChecking=accept-new",
        };
        let mut command = self.login(host);
        // Of two values for one option, ssh takes the first.
        command.args(options);
        for option in OPTIONS.into_iter().chain([checking]) {
            command.args(["-o", option]);
        }
        command.args(["-T", "-a", "-x", "--", &host.address, READ_SCRIPT]);
        Ok(command)
    }

    /// A config that refuses unknown keys is not weakened, and one that accepts changed keys is not obeyed.
    async fn is_strict(&self, host: &Host) -> Result<bool> {
        let mut command = self.login(host);
        command.args(["-G", "--", &host.address]);
        let output =
            process::run(command, None)
                .await
                .map_err(|error| match which::which("ssh") {
                    Ok(_) => error,
                    Err(_) => anyhow!("`ssh` is not on PATH; install OpenSSH's client"),
                })?;
        check(&output, "")?;
        let config = String::from_utf8_lossy(&output.stdout);
        Ok(config
            .lines()
            .any(|line| line == "stricthostkeychecking true"))
    }

    fn login(&self, host: &Host) -> Command {
        let mut command = Command::new("ssh");
        if let Some(file) = &self.config_file {
            command.arg("-F").arg(file);
        }
        if let Some(file) = &self.private_key_file {
            command.arg("-i").arg(file);
        }
        if let Some(user) = &host.ssh_user {
            command.args(["-l", user]);
        }
        if let Some(port) = host.ssh_port {
            command.args(["-p", &port.to_string()]);
        }
        // A cloud gives a dead machine's address to the next one, which has another key.
        if let Some(id) = &host.provider_id {
            let alias = id.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            command.arg(format!("-oHostKeyAlias={alias}"));
        }
        command
    }
}

/// A script that runs on a host until this is dropped.
pub struct Held {
    child: Child,
    heartbeat: JoinHandle<()>,
}

impl Held {
    pub fn is_lost(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub async fn lost(&mut self) {
        let _ = self.child.wait().await;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.heartbeat.abort();
    }
}

fn check(output: &Output, printed: &str) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = errors
        .lines()
        .filter(|line| !line.starts_with(SUDO_WARNING));
    let errors = errors.collect::<Vec<_>>().join("\n");
    if output.status.code() == Some(CONNECTION_FAILED) && !errors.is_empty() {
        if errors.contains("REMOTE HOST IDENTIFICATION HAS CHANGED") {
            let place = errors.lines().find(|line| line.starts_with("Offending"));
            bail!(HostKeyRefused(format!(
                "its SSH host key has changed, so it may be another machine. If you reinstalled it, \
                 remove the old key with `ssh-keygen -R`. {}",
                place.unwrap_or_default()
            )));
        }
        if errors.contains("Host key verification failed") {
            bail!(HostKeyRefused(errors.replace('\n', " ")));
        }
        bail!("{errors}");
    }
    if errors.contains("sudo:") && printed.is_empty() {
        bail!("{errors}; the SSH user must be root, or have sudo with no password");
    }
    match format!("{printed}\n{errors}").trim() {
        "" => bail!("ssh ended with {}", output.status),
        said if said.contains('\n') => bail!("its output ends:\n{said}"),
        said => bail!("{said}"),
    }
}
