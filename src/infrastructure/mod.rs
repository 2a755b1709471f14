//! All that lies under a cluster's API server: how it is planned, made, reached and destroyed.

mod assets;
mod backend;
mod credentials;
mod existing;
mod guards;
mod hosts;
mod local;
mod lock;
mod provision;

use std::any::Any;
use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::bootstrap::{Connection, Goal};
use crate::diagnostic::Diagnostic;
use crate::progress::Reporter;
use crate::secrets::Secrets;
use crate::stack::{Cluster, Outputs, Provides};
pub use crate::terraform::{Action, Change};
use crate::terraform::{Terraform, Workspace};
use crate::tools::{Tool, Tools};
use assets::Assets;
use backend::Stored;
use local::Condition;
pub use local::{Throwaway, throwaway};
use lock::Lock;

#[derive(Clone)]
pub struct Context<'a> {
    pub tools: &'a Tools,
    pub reporter: Reporter,
    pub secrets: Secrets,
    /// All that the stack declares.
    pub cluster_names: &'a [String],
    pub allow_replace: bool,
    pub interactive: bool,
    /// Never connect to the hosts or the API.
    pub infrastructure_only: bool,
    /// The command changes nothing, so it holds no lock and is not refused for what it would do.
    pub read_only: bool,
}

impl Context<'_> {
    async fn terraform(&self) -> Result<Terraform> {
        Ok(Terraform {
            program: self.tools.find(Tool::Terraform).await?,
            reporter: self.reporter.clone(),
            secrets: self.secrets.clone(),
        })
    }
}

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// As they will be once the plan is applied.
    pub outputs: Outputs,
    /// It would destroy or replace the cluster, or a controller.
    pub loses_cluster: bool,
    /// Where Terraform's plan file is, if Terraform has something to do.
    saved: Option<Workspace>,
    destroys: bool,
    hosts: hosts::HostPlan,
}

pub enum Reach {
    Absent,
    Stopped,
    Running(Access),
}

#[derive(Clone)]
pub struct Access {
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
    pub fn lasting_files(&self) -> Vec<PathBuf> {
        match &self.lasting_kubeconfig {
            Some(lasting) => vec![lasting.clone()],
            None => self.kubeconfig.clone(),
        }
    }

    pub fn new(kubeconfig: Vec<PathBuf>) -> Self {
        Self {
            kubeconfig,
            context: None,
            has_nodes: true,
            lasting_kubeconfig: None,
            held_open: None,
        }
    }
}

pub fn tools_for(cluster: &Cluster) -> Vec<Tool> {
    match (cluster.platform.provides, &cluster.platform.terraform) {
        (Provides::LocalControlPlane, _) => local::tools(),
        (_, Some(_)) => vec![Tool::Terraform],
        (_, None) => Vec::new(),
    }
}

/// Holds the lock on the `asset_dir` from the first step that needs it until it is dropped.
pub struct Infrastructure<'a> {
    cluster: &'a Cluster,
    context: Context<'a>,
    assets: Assets,
    lock: RefCell<Option<Lock>>,
    stored: RefCell<Option<Rc<Stored>>>,
    /// `None` until the controllers have been looked at.
    connection: RefCell<Option<Option<Connection>>>,
}

impl<'a> Infrastructure<'a> {
    pub fn new(cluster: &'a Cluster, context: Context<'a>) -> Self {
        Self {
            cluster,
            context,
            assets: Assets::new(&cluster.asset_dir),
            lock: RefCell::default(),
            stored: RefCell::default(),
            connection: RefCell::default(),
        }
    }

    /// Starts the stopped processes of a `local` cluster that exists.
    pub async fn resume(&self) -> Result<()> {
        let control_plane = local::control_plane(self.cluster);
        if !self.is_local() || control_plane.condition()? == Condition::Absent {
            return Ok(());
        }
        self.lock().await?;
        self.stored().await?;
        if control_plane.condition()? != Condition::Stopped {
            return Ok(());
        }
        let Context {
            tools, reporter, ..
        } = &self.context;
        // Not an error yet: an apply may mend the cause, and a destroy does not mind it.
        if let Err(error) = control_plane.start(tools, reporter).await {
            crate::interrupt::check()?;
            reporter.warn(Diagnostic::warning(format!("{error:#}")));
        }
        Ok(())
    }

    pub async fn plan(&self) -> Result<Plan> {
        let mut plan = match self.has_terraform() {
            true => self.plan_terraform().await?,
            false => Plan::default(),
        };
        if self.context.infrastructure_only {
            return Ok(plan);
        }
        match self.cluster.platform.provides {
            Provides::LocalControlPlane => {
                let condition = local::control_plane(self.cluster).condition()?;
                plan.changes.extend(local::change(condition, &plan.changes));
            }
            Provides::Hosts => self.plan_hosts(&mut plan).await?,
            Provides::Kubeconfig | Provides::ExistingCluster => {}
        }
        Ok(plan)
    }

    pub async fn plan_destroy(&self) -> Result<Plan> {
        let mut plan = match self.has_terraform() {
            true => self.plan_terraform_destroy().await?,
            false => Plan::default(),
        };
        plan.destroys = true;
        plan.loses_cluster = true;
        match self.cluster.platform.provides {
            Provides::LocalControlPlane => {
                if local::control_plane(self.cluster).condition()? != Condition::Absent {
                    let change = Change::new(local::ADDRESS, Action::Delete);
                    plan.changes
                        .push(change.detail("stop it, and delete its data"));
                }
            }
            Provides::Hosts => self.plan_hosts_destroy(&mut plan).await?,
            Provides::Kubeconfig | Provides::ExistingCluster => {}
        }
        Ok(plan)
    }

    /// Applies a plan from [`Self::plan`] or [`Self::plan_destroy`].
    pub async fn apply(&self, plan: Plan) -> Result<Outputs> {
        if plan.destroys {
            return self.destroy(&plan).await;
        }
        self.vacate_hosts(&plan).await?;
        self.apply_terraform(&plan).await?;
        match self.cluster.platform.provides {
            Provides::LocalControlPlane => {
                let control_plane = local::control_plane(self.cluster);
                if control_plane.condition()? != Condition::Current {
                    let context = &self.context;
                    control_plane
                        .start(context.tools, &context.reporter)
                        .await?;
                }
            }
            Provides::Hosts => self.converge_hosts(&plan).await?,
            Provides::Kubeconfig | Provides::ExistingCluster => {}
        }
        self.outputs().await
    }

    /// Never connects to the hosts or the API.
    pub async fn apply_terraform_only(&self, plan: Plan) -> Result<Outputs> {
        if plan.destroys {
            return self.destroy(&plan).await;
        }
        self.apply_terraform(&plan).await?;
        self.outputs().await
    }

    /// From state.
    pub async fn outputs(&self) -> Result<Outputs> {
        match self.has_terraform() {
            true => Ok(self.stored().await?.state.outputs()),
            false => Ok(Outputs::new()),
        }
    }

    /// A read that fails is an error, never `Absent`.
    pub async fn reach(&self) -> Result<Reach> {
        match self.cluster.platform.provides {
            Provides::LocalControlPlane => local::control_plane(self.cluster).reach(),
            Provides::ExistingCluster => Ok(Reach::Running(existing::access(self.cluster)?)),
            Provides::Kubeconfig => self.reach_by_output().await,
            Provides::Hosts => self.reach_hosts().await,
        }
    }

    async fn reach_by_output(&self) -> Result<Reach> {
        let output = self.outputs().await?.remove("kubeconfig");
        match output.and_then(|output| output.value) {
            None => Ok(Reach::Absent),
            Some(Value::String(text)) => {
                let path = self.assets.write_kubeconfig(&text)?;
                Ok(Reach::Running(Access::new(vec![path])))
            }
            Some(_) => bail!("the platform's Terraform output `kubeconfig` must be text"),
        }
    }

    async fn destroy(&self, plan: &Plan) -> Result<Outputs> {
        if self.is_local() {
            local::control_plane(self.cluster).stop().await?;
        }
        self.apply_existing(plan, Goal::Destroy).await?;
        self.apply_terraform(plan).await?;
        self.assets.remove()?;
        self.stored.take();
        Ok(Outputs::new())
    }

    async fn lock(&self) -> Result<()> {
        if self.lock.borrow().is_none() {
            let lock = Lock::for_change(&self.assets, &self.context.reporter).await?;
            self.lock.replace(Some(lock));
            // Another run may have changed it up to now.
            self.stored.take();
        }
        Ok(())
    }

    fn is_local(&self) -> bool {
        self.cluster.platform.provides == Provides::LocalControlPlane
    }

    fn has_terraform(&self) -> bool {
        self.cluster.platform.terraform.is_some()
    }
}
