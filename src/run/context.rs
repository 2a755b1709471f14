//! What the operations on a running cluster share.

use anyhow::{Result, bail};
use tokio::sync::Semaphore;

use crate::applier::{ClusterClient, SharedReads};
use crate::diagnostic::Diagnostic;
use crate::helm::Helm;
use crate::infrastructure::{self, Access, Infrastructure, Reach};
use crate::kubernetes::{ApiError, Client, RightsLog};
use crate::lock_wait::LockWait;
use crate::plan::{Consent, Finding};
use crate::progress::Reporter;
use crate::secrets::Secrets;
use crate::stack::{Cluster, Stack};
use crate::tools::Tools;

pub(crate) const STOPPED: &str =
    "the control plane is stopped; `stackctl cluster apply` starts it again";

pub(crate) struct Context<'a> {
    pub stack: &'a Stack,
    pub tools: &'a Tools,
    pub helm: Helm<'a>,
    pub reporter: &'a Reporter,
    pub secrets: &'a Secrets,
    pub interactive: bool,
    pub parallelism: usize,
    pub lock_wait: LockWait,
    pub rights: RightsLog,
}

impl<'a> Context<'a> {
    pub(crate) fn reporter_for(&self, cluster: &Cluster) -> Reporter {
        match self.stack.clusters.len() {
            1 => self.reporter.clone(),
            _ => self.reporter.within(&cluster.name),
        }
    }

    /// For a command that only reads.
    pub(crate) fn for_infrastructure(&self, cluster: &Cluster) -> infrastructure::Context<'a> {
        infrastructure::Context {
            tools: self.tools,
            reporter: self.reporter_for(cluster),
            secrets: self.secrets.clone(),
            cluster_names: &self.stack.cluster_names,
            lock: self.stack.lock(),
            interactive: self.interactive,
            infrastructure_only: false,
            is_preview: true,
            lock_wait: LockWait::default(),
        }
    }

    /// `cluster` must have its settings filled in: see [`Self::with_stored_settings`].
    pub(crate) fn infrastructure(&self, cluster: &'a Cluster) -> Infrastructure<'a> {
        Infrastructure::new(cluster, self.for_infrastructure(cluster))
    }

    pub(crate) async fn open(&self, cluster: &Cluster, access: &Access) -> Result<ClusterClient> {
        self.open_sharing(cluster, access, &SharedReads::default())
            .await
    }

    pub(super) async fn open_sharing(
        &self,
        cluster: &Cluster,
        access: &Access,
        reads: &SharedReads,
    ) -> Result<ClusterClient> {
        let client = connect(access).await?.logging_rights_in(&self.rights);
        let opened = ClusterClient::open_sharing(cluster, client, access.has_nodes, reads).await;
        opened.map_err(|error| with_login_help(error, cluster))
    }

    /// For a command that has no use for a cluster that does not run.
    pub(crate) async fn open_running(&self, cluster: &Cluster) -> Result<ClusterClient> {
        let driver = self.infrastructure(self.with_stored_settings(cluster).await?);
        match driver.reach().await? {
            Reach::Running(access) => self.open(cluster, &access).await,
            Reach::Stopped => bail!(STOPPED),
            Reach::Absent => bail!("it does not exist yet, so nothing is installed"),
        }
    }

    /// For a command that takes no flag to allow anything.
    pub(crate) fn heed(&self, cluster: &Cluster, findings: &[Finding]) -> Result<()> {
        let warnings = findings.iter().filter(|it| !it.is_error());
        warnings.for_each(|it| self.reporter_for(cluster).warn(it.as_warning()));
        Ok(Consent::default().judge(findings)?)
    }

    pub(crate) fn slots(&self) -> Semaphore {
        Semaphore::new(self.parallelism.min(Semaphore::MAX_PERMITS))
    }

    /// Does the work for each item, as many at once as `--parallelism` allows, and keeps their order.
    pub(crate) async fn each<T, F: Future>(
        &self,
        items: impl IntoIterator<Item = T>,
        mut work: impl FnMut(T) -> F,
    ) -> Vec<F::Output> {
        let slots = &self.slots();
        let limited = items.into_iter().map(|item| {
            let work = work(item);
            async move {
                let _slot = slots.acquire().await;
                Box::pin(work).await
            }
        });
        futures::future::join_all(limited).await
    }
}

pub(crate) async fn connect(access: &Access) -> Result<Client> {
    Client::connect(&access.kubeconfig, access.context.as_deref()).await
}

/// The platform knows which of its settings lets people in.
fn with_login_help(error: anyhow::Error, cluster: &Cluster) -> anyhow::Error {
    match &cluster.platform.capabilities.login_help {
        Some(help) if ApiError::has_code(&error, 401) || ApiError::has_code(&error, 403) => {
            let message = format!("cluster `{}` does not let you in: {error:#}", cluster.name);
            Diagnostic::error(message)
                .at(&cluster.span)
                .help(help)
                .into()
        }
        _ => error,
    }
}
