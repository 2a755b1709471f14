//! Backups of the clusters that stackctl made with kubeadm, and restoring one.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use crate::diagnostic::Diagnostic;
use crate::infrastructure::{self, Hosts, InfrastructurePlan};
use crate::kubeadm::Backup;
use crate::plan::ResourceChange;
use crate::run::context::Context;
use crate::stack::Cluster;

const ENCRYPTED: [&[u8]; 2] = [b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE"];

/// Returns the size of the file. `recipients` replace the cluster's own.
pub(crate) async fn back_up(
    context: &Context<'_>,
    cluster: &Cluster,
    file: &Path,
    recipients: &[String],
    unencrypted: bool,
) -> Result<usize> {
    let hosts = hosts(context, cluster).await?;
    let recipients = match recipients.is_empty() && !unencrypted {
        true => hosts.backup_recipients(),
        false => recipients.to_vec(),
    };
    if recipients.is_empty() && !unencrypted {
        let error = Diagnostic::error("a backup holds the cluster's keys and all its Secrets");
        bail!(
            error.help(
                "encrypt it with `backup_recipients` or --recipient KEY, or pass --unencrypted"
            )
        );
    }
    hosts.save_backup(file, &recipients).await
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
        content = infrastructure::age(context.tools, "--decrypt", identities, &content).await?;
    }
    Backup::from_archive(&content)
}
