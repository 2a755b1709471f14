//! All that lies under a cluster's API server: how it is planned, made, reached and destroyed.

mod assets;
mod backend;
mod backups;
mod credentials;
mod driver;
mod existing;
mod guards;
mod host_pins;
mod hosts;
mod local;
mod lock;
mod managed;
mod module;
mod provision;

use std::any::Any;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::diagnostic::Diagnostic;
use crate::fetch;
use crate::plan::{Finding, ResourceChange};
use crate::progress::Reporter;
use crate::secrets::Secrets;
use crate::stack::{Cluster, Outputs, Provides, Recorded};
use crate::terraform::{ProviderPins, Terraform, Workspace};
use crate::tools::{Tool, Tools};
pub(crate) use backups::age;
use driver::Driver;
pub(crate) use existing::kubeconfig_files;
pub(crate) use guards::check_backend_is_declared;
pub(crate) use hosts::Hosts;
pub(crate) use local::{built_in_files as local_module, throwaway};
pub(crate) use module::{Module, ModulePlan};
use provision::Provisioner;

#[derive(Clone)]
pub(crate) struct Context<'a> {
    pub tools: &'a Tools,
    pub reporter: Reporter,
    pub secrets: Secrets,
    /// All that the stack declares.
    pub cluster_names: &'a [String],
    pub lock: Option<&'a fetch::lock::Lock>,
    pub interactive: bool,
    /// Never connect to the hosts or the API.
    pub infrastructure_only: bool,
    /// The command changes nothing, so it holds no lock.
    pub is_preview: bool,
    pub lock_wait: crate::lock_wait::LockWait,
}

impl Context<'_> {
    fn pins(&self, cluster: &Cluster, component: Option<&str>) -> ProviderPins {
        (self.lock.map(|it| it.providers(&cluster.name, component))).unwrap_or_default()
    }

    async fn terraform(&self) -> Result<Terraform> {
        Ok(Terraform {
            program: self.tools.find(Tool::Terraform).await?,
            reporter: self.reporter.clone(),
            secrets: self.secrets.clone(),
        })
    }
}

#[derive(Default)]
pub(crate) struct InfrastructurePlan {
    pub changes: Vec<ResourceChange>,
    pub findings: Vec<Finding>,
    /// As they will be once the plan is applied.
    pub outputs: Outputs,
    /// It would destroy or replace the cluster, or a controller.
    pub loses_cluster: bool,
    /// Where Terraform's plan file is, if Terraform has something to do.
    saved: Option<Workspace>,
    destroys: bool,
    hosts: hosts::HostWork,
}

pub(crate) enum Reach {
    Absent,
    Stopped,
    Running(Access),
}

#[derive(Clone)]
pub(crate) struct Access {
    /// Merged in order, like KUBECONFIG.
    pub kubeconfig: Vec<PathBuf>,
    pub context: Option<String>,
    pub has_nodes: bool,
    /// The one to give to users, where `kubeconfig` works only while this command runs.
    pub lasting_kubeconfig: Option<PathBuf>,
    /// What must stay open for the kubeconfig to work, such as an SSH tunnel.
    pub held_open: Option<Arc<dyn Any + Send + Sync>>,
}

impl Access {
    /// The kubeconfig that still works once this command has ended.
    pub(crate) fn lasting_files(&self) -> Vec<PathBuf> {
        match &self.lasting_kubeconfig {
            Some(lasting) => vec![lasting.clone()],
            None => self.kubeconfig.clone(),
        }
    }

    pub(crate) fn new(kubeconfig: Vec<PathBuf>) -> Self {
        Self {
            kubeconfig,
            context: None,
            has_nodes: true,
            lasting_kubeconfig: None,
            held_open: None,
        }
    }
}

pub(crate) fn tools_for(cluster: &Cluster) -> Vec<Tool> {
    match (cluster.platform.provides, &cluster.platform.terraform) {
        (Provides::LocalControlPlane, _) => local::tools(),
        (_, Some(_)) => vec![Tool::Terraform],
        (_, None) => Vec::new(),
    }
}

/// The hosts of a cluster that kubeadm makes, for what only those can do. `None` on other platforms.
pub(crate) fn hosts<'a>(cluster: &'a Cluster, context: Context<'a>) -> Option<Hosts<'a>> {
    (cluster.platform.provides == Provides::Hosts)
        .then(|| Hosts::new(Rc::new(Provisioner::new(cluster, context))))
}

/// Terraform, and around it the driver for the platform's way of providing a cluster.
pub(crate) struct Infrastructure<'a> {
    provisioner: Rc<Provisioner<'a>>,
    driver: Box<dyn Driver + 'a>,
}

impl<'a> Infrastructure<'a> {
    pub(crate) fn new(cluster: &'a Cluster, context: Context<'a>) -> Self {
        Self::around(Provisioner::new(cluster, context))
    }

    /// The same with other settings, for which the state is not read again.
    pub(crate) fn with_settings_of(&self, cluster: &'a Cluster) -> Self {
        Self::around(self.provisioner.for_cluster(cluster))
    }

    /// What the state has of the platform's recorded settings. `None` for a new cluster.
    pub(crate) async fn recorded(&self) -> Result<Option<Recorded>> {
        let provisioner = &self.provisioner;
        if !provisioner.has_terraform() || provisioner.cluster.platform.recorded.is_empty() {
            return Ok(None);
        }
        Ok(provisioner.stored().await?.state.recorded())
    }

    fn around(provisioner: Provisioner<'a>) -> Self {
        let (cluster, provisioner) = (provisioner.cluster, Rc::new(provisioner));
        let driver: Box<dyn Driver> = match cluster.platform.provides {
            Provides::LocalControlPlane => Box::new(local::Local(provisioner.clone())),
            Provides::ExistingCluster => Box::new(existing::Existing(cluster)),
            Provides::Kubeconfig => Box::new(managed::Managed(provisioner.clone())),
            Provides::Hosts => Box::new(Hosts::new(provisioner.clone())),
        };
        Self {
            provisioner,
            driver,
        }
    }

    /// Starts the stopped processes of a `local` cluster that exists.
    pub(crate) async fn resume(&self) -> Result<()> {
        self.driver.resume().await
    }

    pub(crate) async fn plan(&self) -> Result<InfrastructurePlan> {
        let mut plan = self.provisioner.plan(&*self.driver).await?;
        self.driver.plan(&mut plan).await?;
        Ok(plan)
    }

    pub(crate) async fn plan_destroy(&self) -> Result<InfrastructurePlan> {
        let mut plan = self.provisioner.plan_destroy(&*self.driver).await?;
        plan.destroys = true;
        plan.loses_cluster = true;
        self.driver.plan_destroy(&mut plan).await?;
        Ok(plan)
    }

    /// Takes the backup that the plan has, if any. A destroy does so before its components go.
    pub(crate) async fn preserve(&self, plan: &InfrastructurePlan) -> Result<()> {
        self.driver.preserve(plan).await
    }

    /// Applies a plan from [`Self::plan`] or [`Self::plan_destroy`]. `guard` may refuse a second plan.
    pub(crate) async fn apply(
        &self,
        plan: InfrastructurePlan,
        guard: impl AsyncFnOnce(&InfrastructurePlan) -> Result<()>,
    ) -> Result<Outputs> {
        if plan.destroys {
            return self.destroy(&plan).await;
        }
        if self.provisioner.context.infrastructure_only {
            self.provisioner.apply(&plan, &*self.driver).await?;
            return self.outputs().await;
        }
        self.preserve(&plan).await?;
        self.driver.vacate(&plan).await?;
        self.provisioner.apply(&plan, &*self.driver).await?;
        let second = self.driver.plan_again(&plan).await?;
        if let Some(second) = &second {
            guard(second).await?;
        }
        self.driver
            .converge(second.as_ref().unwrap_or(&plan))
            .await?;
        self.outputs().await
    }

    /// Runs Terraform in the platform's module, on the user's terminal.
    pub(crate) async fn run_terraform(&self, arguments: &[String]) -> Result<ExitStatus> {
        self.provisioner.run(arguments, &*self.driver).await
    }

    pub(crate) async fn pin_providers(&self, kept: &ProviderPins) -> Result<ProviderPins> {
        self.provisioner.pin_providers(kept, &*self.driver).await
    }

    /// From state.
    pub(crate) async fn outputs(&self) -> Result<Outputs> {
        self.provisioner.outputs().await
    }

    /// A read that fails is an error, never `Absent`.
    pub(crate) async fn reach(&self) -> Result<Reach> {
        let (provisioner, cluster) = (&self.provisioner, self.provisioner.cluster);
        // These find their way by the cluster's settings, and must not go by a default in place of one.
        if cluster.awaits_outputs
            && matches!(
                cluster.platform.provides,
                Provides::ExistingCluster | Provides::Hosts
            )
        {
            if provisioner.has_terraform() && !provisioner.stored().await?.state.has_resources() {
                return Ok(Reach::Absent);
            }
            bail!(
                Diagnostic::error("the cluster's settings use an output that has no value yet")
                    .at(&cluster.span)
                    .help("`stackctl cluster apply` applies its module first")
            );
        }
        self.driver.reach().await
    }

    /// What will go wrong if nobody acts, such as a certificate that is about to expire.
    pub(crate) async fn warnings(&self) -> Result<Vec<Diagnostic>> {
        self.driver.warnings().await
    }

    async fn destroy(&self, plan: &InfrastructurePlan) -> Result<Outputs> {
        self.driver.destroy(plan).await?;
        self.provisioner.apply(plan, &*self.driver).await?;
        self.provisioner.remove_assets()?;
        Ok(Outputs::new())
    }
}
