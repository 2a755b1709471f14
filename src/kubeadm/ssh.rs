//! Running scripts on hosts with the system's `ssh`, so that the user's config, agent and jump hosts apply.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::script::Script;
use super::spec::{Host, Spec};
use crate::files::write_private;
use crate::hash::sha256;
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
const KEY_CHANGED: &str = "REMOTE HOST IDENTIFICATION HAS CHANGED";
/// What a file of our own calls the one host that it knows.
const ALIAS: &str = "pinned";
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
    is_attended: bool,
    /// It has a known-hosts file for each pinned key.
    pins: Arc<TempDir>,
}

impl Ssh {
    pub fn new(spec: &Spec) -> Result<Self> {
        let settings = &spec.settings;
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
            is_attended: spec.is_attended,
            pins: Arc::new(TempDir::new().context("cannot make a temporary folder; check TMPDIR")?),
        })
    }

    /// The key that the host shows, unless the user's known hosts have another. It does not log in.
    pub async fn scan(&self, host: &Host) -> Result<String> {
        let knock = async |options: &[String]| {
            let mut command = Command::new("ssh");
            command.args(options);
            self.login(host, &mut command);
            let quiet = [
                "PreferredAuthentications=none",
                "ControlPath=none",
                "ClearAllForwardings=yes",
                "HashKnownHosts=no",
            ];
            command.args(OPTIONS.iter().chain(&quiet).map(|it| format!("-o{it}")));
            command.args(["-T", "-a", "-x", "--", &host.address, "true"]);
            run(command, None).await
        };
        let known = knock(&["-oStrictHostKeyChecking=yes".into()]).await?;
        if String::from_utf8_lossy(&known.stderr).contains(KEY_CHANGED) {
            check(&known, "", false)?;
        }
        let file = tempfile::NamedTempFile::new_in(self.pins.path())?;
        let output = knock(&knowing_only(file.path(), "accept-new")).await?;
        let line = std::fs::read_to_string(file.path())?;
        match line.trim().split_once(' ') {
            Some((_, key)) => Ok(key.to_owned()),
            None => check(&output, "", false).and_then(|()| bail!("it showed no key")),
        }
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
        let output = run(command, Some(&script.into_bytes()?)).await?;
        check(&output, "", host.host_key.is_some())?;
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
        check(
            &output,
            &Vec::from(last).join("\n"),
            host.host_key.is_some(),
        )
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
        check(&output, "", host.host_key.is_some())?;
        bail!("it did not run stackctl's script")
    }

    async fn command(&self, host: &Host, options: &[&str]) -> Result<Command> {
        let mut command = Command::new("ssh");
        // Of two values for one option, ssh takes the first.
        command.args(self.key_options(host).await?);
        self.login(host, &mut command);
        command.args(options);
        for option in OPTIONS {
            command.args(["-o", option]);
        }
        command.args(["-T", "-a", "-x", "--", &host.address, READ_SCRIPT]);
        Ok(command)
    }

    /// With no pin the user's known hosts decide. A config that accepts changed keys is not obeyed.
    async fn key_options(&self, host: &Host) -> Result<Vec<String>> {
        if let Some(key) = &host.host_key {
            let file = self.pins.path().join(sha256(key));
            if !file.exists() {
                write_private(&file, &format!("{ALIAS} {}\n", key.replace('\n', " ")))?;
            }
            return Ok(knowing_only(&file, "yes"));
        }
        let mut command = Command::new("ssh");
        self.login(host, &mut command);
        command.args(["-G", "--", &host.address]);
        let output = run(command, None).await?;
        check(&output, "", false)?;
        let config = String::from_utf8_lossy(&output.stdout);
        let chosen = (config.lines()).find_map(|it| it.strip_prefix("stricthostkeychecking "));
        let checking = match (chosen, self.is_attended) {
            (Some("true"), _) => "yes",
            (Some("accept-new"), _) | (_, true) => "accept-new",
            _ => "yes",
        };
        Ok(vec![format!("-oStrictHostKeyChecking={checking}")])
    }

    fn login(&self, host: &Host, command: &mut Command) {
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
    }
}

/// The options under which this file alone says which key is the host's.
fn knowing_only(file: &Path, checking: &str) -> Vec<String> {
    let file = file.to_string_lossy().replace('%', "%%");
    let options = [
        &format!("UserKnownHostsFile=\"{file}\""),
        &format!("HostKeyAlias={ALIAS}"),
        &format!("StrictHostKeyChecking={checking}"),
        "GlobalKnownHostsFile=/dev/null",
        "CheckHostIP=no",
        "UpdateHostKeys=no",
        "VerifyHostKeyDNS=no",
    ];
    options.map(|it| format!("-o{it}")).into()
}

async fn run(command: Command, input: Option<&[u8]>) -> Result<Output> {
    (process::run(command, input).await).map_err(|error| match which::which("ssh") {
        Ok(_) => error,
        Err(_) => anyhow!("`ssh` is not on PATH; install OpenSSH's client"),
    })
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

fn check(output: &Output, printed: &str, is_pinned: bool) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let errors = errors
        .lines()
        .filter(|line| !line.starts_with(SUDO_WARNING));
    let errors = errors.collect::<Vec<_>>().join("\n");
    if output.status.code() == Some(CONNECTION_FAILED) && !errors.is_empty() {
        // A jump host's key is not ours to pin.
        if is_pinned && errors.contains(&format!(" for {ALIAS} ")) {
            bail!(HostKeyRefused(
                "its SSH host key is not the pinned one, so it may be another machine. If you reinstalled it, \
                 pin the new key with `stackctl lock --host NAME`, or change its `host_key`".into()
            ));
        }
        if errors.contains(KEY_CHANGED) {
            let place = errors.lines().find(|line| line.starts_with("Offending"));
            bail!(HostKeyRefused(format!(
                "its SSH host key has changed, so it may be another machine. If you reinstalled it, \
                 remove the old key with `ssh-keygen -R`. {}",
                place.unwrap_or_default()
            )));
        }
        if errors.contains("Host key verification failed") {
            bail!(HostKeyRefused(format!(
                "its SSH host key is not known; `stackctl lock` pins it. ssh says: {}",
                errors.replace(['\r', '\n'], " ")
            )));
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
