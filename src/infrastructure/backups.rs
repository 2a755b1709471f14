//! Writing the backups of a cluster of hosts: on request, and before a plan loses its etcd.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::{Hosts, InfrastructurePlan};
use crate::diagnostic::Diagnostic;
use crate::plan::{Action, Check, ResourceChange};
use crate::process;
use crate::tools::{Tool, Tools};

impl Hosts<'_> {
    pub(crate) fn backup_recipients(&self) -> Vec<String> {
        let written = self
            .provisioner
            .cluster
            .platform
            .settings
            .get("backup_recipients");
        (written.and_then(|it| Vec::deserialize(it).ok())).unwrap_or_default()
    }

    /// Returns the size of the file. It gets its name only once it is whole, and replaces none.
    pub(crate) async fn save_backup(&self, file: &Path, recipients: &[String]) -> Result<usize> {
        let unwritable = || format!("cannot write {}", file.display());
        if file.symlink_metadata().is_ok() {
            bail!("{} exists already; choose another name", file.display());
        }
        let folder = std::path::absolute(file)?.with_file_name("");
        let mut partial = NamedTempFile::new_in(folder).with_context(unwritable)?;
        let encrypt = async |content: &[u8]| {
            let recipients = recipients.iter().map(|it| format!("--recipient={it}"));
            let encrypted = age(
                self.provisioner.context.tools,
                "--encrypt",
                recipients,
                content,
            )
            .await;
            encrypted.context("cannot encrypt the backup")
        };
        if !recipients.is_empty() {
            // A mistyped recipient is found before any host is asked.
            encrypt(b"").await?;
        }

        let mut content = self.back_up().await?;
        if !recipients.is_empty() {
            content = encrypt(&content).await?;
        }
        let written = (partial.write_all(&content)).and_then(|()| partial.as_file().sync_all());
        written.with_context(unwritable)?;
        partial.persist_noclobber(file).with_context(unwritable)?;
        Ok(content.len())
    }

    /// Adds a backup to a plan that loses etcd, or else says why there is none.
    pub(super) async fn plan_last_backup(&self, plan: &mut InfrastructurePlan) {
        let why_not = match self.backup_recipients().is_empty() {
            true => "the cluster has no `backup_recipients` to encrypt one to".to_owned(),
            false => match self.connect().await {
                Ok(None) => return,
                Ok(Some(connection)) if connection.can_be_backed_up => {
                    let detail =
                        "first save etcd and the cluster's keys in the asset_dir, encrypted";
                    (plan.changes)
                        .push(ResourceChange::new("backup", Action::Create).detail(detail));
                    plan.hosts.backs_up = true;
                    return;
                }
                Ok(Some(_)) => "etcd is healthy on no controller".to_owned(),
                Err(error) => format!("{error:#}"),
            },
        };
        let warning = Diagnostic::warning(format!(
            "this loses etcd, and takes no backup first: {why_not}"
        ));
        plan.findings.push(Check::Hosts.finds(warning));
    }

    pub(super) async fn take_last_backup(&self) -> Result<()> {
        let assets = &self.provisioner.assets;
        assets.create()?;
        let name = Timestamp::now().strftime("backup-%Y%m%dT%H%M%SZ.tar.gz.age");
        let file = assets.root().join(name.to_string());
        let saved = self.save_backup(&file, &self.backup_recipients()).await;
        saved.context("the backup failed, so the cluster is left as it is")?;
        (self.provisioner.context.reporter)
            .note(format!("The cluster is backed up in {}.", file.display()));
        Ok(())
    }
}

pub(crate) async fn age(
    tools: &Tools,
    verb: &str,
    keys: impl Iterator<Item = String>,
    input: &[u8],
) -> Result<Vec<u8>> {
    let mut command = Command::new(tools.find(Tool::Age).await?.path);
    command.arg(verb).args(keys);
    let output = process::run(command, Some(input)).await?;
    if !output.status.success() {
        // The lines after it ask for bug reports.
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{}", said.lines().next().unwrap_or("age failed"));
    }
    Ok(output.stdout)
}
