//! Backups of the clusters that stackctl made with kubeadm, and restoring one.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::diagnostic::Diagnostic;
use crate::infrastructure::{self, Hosts, InfrastructurePlan};
use crate::kubeadm::Backup;
use crate::plan::ResourceChange;
use crate::process;
use crate::run::context::Context;
use crate::stack::Cluster;
use crate::tools::Tool;

const ENCRYPTED: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE"];

/// Returns the size of the file. It gets its name only once it is whole, and replaces none.
pub(crate) async fn back_up(
    context: &Context<'_>,
    cluster: &Cluster,
    file: &Path,
    recipients: &[String],
) -> Result<usize> {
    let hosts = hosts(context, cluster).await?;
    let unwritable = || format!("cannot write {}", file.display());
    if file.symlink_metadata().is_ok() {
        bail!("{} exists already; choose another name", file.display());
    }
    let folder = std::path::absolute(file)?.with_file_name("");
    let mut partial = NamedTempFile::new_in(folder).with_context(unwritable)?;
    let encrypt = async |content: &[u8]| {
        let recipients = recipients.iter().map(|it| format!("--recipient={it}"));
        let encrypted = age(context, "--encrypt", recipients, content).await;
        encrypted.context("cannot encrypt the backup")
    };
    if !recipients.is_empty() {
        // A mistyped recipient is found before any host is asked.
        encrypt(b"").await?;
    }

    let mut content = hosts.back_up().await?;
    if !recipients.is_empty() {
        content = encrypt(&content).await?;
    }
    let written = (partial.write_all(&content)).and_then(|()| partial.as_file().sync_all());
    written.with_context(unwritable)?;
    partial.persist_noclobber(file).with_context(unwritable)?;
    Ok(content.len())
}

pub(crate) struct Restoration<'a> {
    pub backup: Backup,
    hosts: Hosts<'a>,
    plan: InfrastructurePlan,
}

impl<'a> Restoration<'a> {
    pub(crate) async fn plan(
        context: &Context<'a>,
        cluster: &'a Cluster,
        file: &Path,
        identities: &[PathBuf],
    ) -> Result<Self> {
        let hosts = hosts(context, cluster).await?;
        let backup = open(context, file, identities).await;
        let backup = backup.with_context(|| format!("cannot use the backup {}", file.display()))?;
        let plan = hosts.plan_restore(&backup).await?;
        context.heed(cluster, &plan.findings)?;
        Ok(Self {
            backup,
            hosts,
            plan,
        })
    }

    pub(crate) fn changes(&self) -> &[ResourceChange] {
        &self.plan.changes
    }

    pub(crate) async fn carry_out(&self) -> Result<()> {
        self.hosts.restore(&self.plan, &self.backup).await
    }
}

async fn hosts<'a>(context: &Context<'a>, cluster: &'a Cluster) -> Result<Hosts<'a>> {
    let cluster = context.with_stored_settings(cluster).await?;
    infrastructure::hosts(cluster, context.for_infrastructure(cluster)).ok_or_else(|| {
        let name = &cluster.platform.name;
        Diagnostic::error(format!("stackctl has no backups on the platform `{name}`"))
            .at(&cluster.span)
            .help("it backs up the clusters that it makes with kubeadm, such as on bare-metal and aws")
            .into()
    })
}

async fn open(context: &Context<'_>, file: &Path, identities: &[PathBuf]) -> Result<Backup> {
    if file.is_dir() {
        return Backup::from_folder(file);
    }
    let mut content = std::fs::read(file)?;
    if ENCRYPTED.iter().any(|start| content.starts_with(start)) {
        if identities.is_empty() {
            bail!("it is encrypted; name a file with its key, with --identity");
        }
        let identities = (identities.iter()).map(|it| format!("--identity={}", it.display()));
        content = age(context, "--decrypt", identities, &content).await?;
    }
    Backup::from_archive(&content)
}

async fn age(
    context: &Context<'_>,
    verb: &str,
    keys: impl Iterator<Item = String>,
    input: &[u8],
) -> Result<Vec<u8>> {
    let mut command = Command::new(context.tools.find(Tool::Age).await?.path);
    command.arg(verb).args(keys);
    let output = process::run(command, Some(input)).await?;
    if !output.status.success() {
        // The lines after it ask for bug reports.
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{}", said.lines().next().unwrap_or("age failed"));
    }
    Ok(output.stdout)
}
