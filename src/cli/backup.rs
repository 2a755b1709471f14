use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use super::Invocation;
use super::context::only_cluster;
use crate::kubeadm::Backup;
use crate::ops::backup::{self, Restoration};
use crate::tools::Tools;

#[derive(Args)]
pub(super) struct BackupArguments {
    /// The file to make; it holds the cluster's keys
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Encrypt it to this age or SSH public key, and not to `backup_recipients` (repeatable)
    #[arg(long = "recipient", value_name = "KEY")]
    recipients: Vec<String>,

    /// Write the cluster's keys and Secrets in the clear
    #[arg(long, conflicts_with = "recipients")]
    unencrypted: bool,
}

#[derive(Args)]
pub(super) struct RestoreArguments {
    /// What `cluster backup` made, or a snapshot from a controller's /var/backups/stackctl
    #[arg(value_name = "FILE")]
    file: PathBuf,

    /// A file with the private key of an encrypted backup (repeatable)
    #[arg(long = "identity", value_name = "FILE")]
    identities: Vec<PathBuf>,
}

pub(super) async fn back_up(arguments: &BackupArguments, invocation: &Invocation) -> Result<()> {
    let stack = invocation.load(true)?;
    let (cluster, tools) = (
        only_cluster(&stack)?,
        Tools::new(invocation.reporter.clone()),
    );
    let context = invocation.context(&stack, &tools);
    let (out, recipients) = (&arguments.out, &arguments.recipients);
    let size = backup::back_up(&context, cluster, out, recipients, arguments.unencrypted).await?;

    let (name, file) = (&cluster.name, out.display().to_string());
    let is_encrypted = !arguments.unencrypted;
    let document =
        json!({"name": name, "file": file, "sizeBytes": size, "encrypted": is_encrypted});
    invocation.ui.data(&document, || {
        let care = match is_encrypted {
            true => "It is encrypted.",
            false => "It holds the cluster's keys and Secrets, so keep it private.",
        };
        format!(
            "Cluster {name} is backed up in {file} ({}). {care}",
            HumanBytes(size as u64)
        )
    })
}

pub(super) async fn restore(arguments: &RestoreArguments, invocation: &Invocation) -> Result<()> {
    let stack = invocation.load(true)?;
    let (cluster, tools) = (
        only_cluster(&stack)?,
        Tools::new(invocation.reporter.clone()),
    );
    invocation.ui.require_an_answer()?;
    let context = invocation.context(&stack, &tools);
    let RestoreArguments { file, identities } = arguments;
    let restoration = Restoration::plan(&context, cluster, file, identities).await?;

    let (name, backup) = (&cluster.name, &restoration.backup);
    let mut plan = format!("\nCluster {name} goes back to {}\n", origin(backup));
    for change in restoration.changes() {
        plan += &format!("  {}\n", change.address);
        plan.extend(change.details.iter().map(|line| format!("      {line}\n")));
    }
    invocation.ui.say(&plan);
    let question =
        format!("Restore {name}? All that has changed in it since the backup is undone.");
    if !invocation.reporter.confirm(question).await? {
        bail!("cancelled; nothing was changed");
    }
    let restored = restoration.carry_out().await;
    restored.context("the restore has not finished, and can be run again")?;

    let time = backup.time.map(|time| time.to_string());
    let document =
        json!({"name": name, "backupTime": time, "infrastructure": restoration.changes()});
    invocation.ui.data(&document, || {
        format!("Cluster {name} is restored. `stackctl cluster apply` brings it up to the config.")
    })
}

fn origin(backup: &Backup) -> String {
    match (backup.time, &backup.source) {
        (Some(time), Some(source)) => format!("the backup of {time}, from {}", source.name),
        _ => "a backup that does not say when it was taken".to_owned(),
    }
}
