//! The Terraform half of a cluster: its guards, its plan, and applying that plan.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::assets::{Assets, Folder};
use super::backend::{Backend, Stored};
use super::driver::Driver;
use super::lock::Lock;
use super::{Context, InfrastructurePlan, credentials, guards};
use crate::diagnostic::Diagnostic;
use crate::stack::{Cluster, Outputs};
use crate::terraform::{self, Action, Change, Owner, Purpose, Workspace};
use crate::tools::Tool;

const STATE_ADDRESS: &str = "state";

/// Holds the lock on the `asset_dir` from the first step that needs it until it is dropped.
pub(super) struct Provisioner<'a> {
    pub cluster: &'a Cluster,
    pub context: Context<'a>,
    pub assets: Assets,
    lock: RefCell<Option<Lock>>,
    stored: RefCell<Option<Rc<Stored>>>,
}

impl<'a> Provisioner<'a> {
    pub(super) fn new(cluster: &'a Cluster, context: Context<'a>) -> Self {
        Self {
            cluster,
            context,
            assets: Assets::new(&cluster.asset_dir),
            lock: RefCell::default(),
            stored: RefCell::default(),
        }
    }

    pub(super) fn has_terraform(&self) -> bool {
        self.cluster.platform.terraform.is_some()
    }

    pub(super) async fn outputs(&self) -> Result<Outputs> {
        match self.has_terraform() {
            true => Ok(self.stored().await?.state.outputs()),
            false => Ok(Outputs::new()),
        }
    }

    pub(super) async fn lock(&self) -> Result<()> {
        if self.lock.borrow().is_none() {
            let lock = Lock::for_change(&self.assets, &self.context.reporter).await?;
            self.lock.replace(Some(lock));
            // Another run may have changed it up to now.
            self.stored.take();
        }
        Ok(())
    }

    pub(super) fn remove_assets(&self) -> Result<()> {
        self.stored.take();
        self.assets.remove()
    }

    pub(super) async fn plan(&self, driver: &dyn Driver) -> Result<InfrastructurePlan> {
        if !self.has_terraform() {
            return Ok(InfrastructurePlan::default());
        }
        let read_only = self.context.read_only;
        if !read_only {
            guards::check_backend_is_declared(self.cluster, self.context.interactive)?;
        }
        credentials::check(self.cluster)?;
        if !self.context.infrastructure_only
            && let Some(warning) = credentials::missing_login_program(self.cluster)?
        {
            self.context.reporter.warn(warning);
        }
        // Read before the lock too, so that a refusal leaves no folder behind.
        let stored = self.stored().await?;
        if !stored.state.has_resources() {
            let backend = self.backend().await?;
            backend.check_creation(self.context.cluster_names).await?;
            // A fresh clone cannot know of an earlier backend.
            if guards::is_remote(self.cluster) {
                self.context.reporter.note(format!(
                    "There is no state at {}, so this is a new cluster. If the cluster exists and you changed its backend, apply from a checkout that has applied it before, which moves the state.",
                    stored.location
                ));
            }
        }
        let mut plan = if read_only {
            self.preview(driver).await?
        } else {
            self.lock().await?;
            self.plan_in(&self.assets.path(Folder::Terraform), Purpose::Apply, driver)
                .await?
        };
        let stored = self.stored().await?;
        let lost = guards::vital_losses(&stored.state, &plan.changes);
        plan.loses_cluster = !lost.is_empty();
        if plan.loses_cluster {
            (self.backend().await?).raise(&self.cluster.when_destroying)?;
        } else if !self.context.allow_replace {
            self.refuse(guards::check_harm(self.cluster, &plan.changes))?;
        }
        if plan.loses_cluster && !read_only {
            guards::check_losses(
                self.cluster,
                &stored.state,
                &lost,
                self.context.allow_replace,
            )?;
        }
        self.refuse(guards::check_replaceable(self.cluster, &plan.changes))?;
        if let Some(destination) = &stored.destination {
            // The places may be paths, which must not make the plan differ between clones.
            let from = &stored.location;
            let note = format!("The backend has changed: state moves from {from} to {destination}");
            self.context.reporter.note(note);
            let change = Change::new(STATE_ADDRESS, Action::Update);
            plan.changes
                .push(change.detail("migrate it to the new backend"));
        }
        Ok(plan)
    }

    /// A plan is still shown, with a warning of what its apply will say.
    fn refuse(&self, checked: Result<(), Diagnostic>) -> Result<()> {
        match checked {
            Err(refusal) if self.context.read_only => {
                self.context.reporter.warn(refusal.into_warning())
            }
            checked => checked?,
        }
        Ok(())
    }

    pub(super) async fn plan_destroy(&self, driver: &dyn Driver) -> Result<InfrastructurePlan> {
        if !self.has_terraform() {
            return Ok(InfrastructurePlan::default());
        }
        credentials::check(self.cluster)?;
        if self.assets.path(Folder::Terraform).exists()
            || self.stored().await?.state.has_resources()
        {
            self.lock().await?;
        }
        let stored = self.stored().await?;
        if !stored.state.has_resources() {
            return Ok(InfrastructurePlan::default());
        }
        guards::check_unprotected(self.cluster, &stored.state, "destroying it")?;
        (self.backend().await?).raise(&self.cluster.when_destroying)?;
        self.plan_in(
            &self.assets.path(Folder::Terraform),
            Purpose::Destroy,
            driver,
        )
        .await
    }

    /// While an apply has the module's folder, a plan works in a copy.
    async fn preview(&self, driver: &dyn Driver) -> Result<InfrastructurePlan> {
        match Lock::for_preview(&self.assets, &self.context.reporter).await? {
            Some(_lock) => {
                let directory = self.assets.path(Folder::Terraform);
                self.plan_in(&directory, Purpose::Preview, driver).await
            }
            None => {
                let copy = tempfile::tempdir()?;
                self.context.reporter.note(
                    "Another run is changing this cluster, so this plan may soon be out of date",
                );
                self.plan_in(copy.path(), Purpose::Preview, driver).await
            }
        }
    }

    async fn plan_in(
        &self,
        directory: &Path,
        purpose: Purpose,
        driver: &dyn Driver,
    ) -> Result<InfrastructurePlan> {
        let stored = self.stored().await?;
        let unchanged = InfrastructurePlan {
            outputs: stored.state.outputs(),
            ..InfrastructurePlan::default()
        };
        let Some(module) = &self.cluster.platform.terraform else {
            return Ok(unchanged);
        };
        if purpose != Purpose::Destroy && driver.is_settled(&stored.state)? {
            return Ok(unchanged);
        }

        let backend = self.backend().await?;
        self.check_program(&backend, &stored)?;
        if purpose != Purpose::Preview {
            backend.prepare(&stored.location)?;
        }
        let mirrors = driver.provider_mirrors().await?;
        let mut files = terraform::assemble(module, &Owner::of(self.cluster), &stored.location)?;
        terraform::note_sensitive(&mut files, &stored.state, &self.context.secrets);
        let workspace = Workspace::write(backend.terraform, directory, files, &mirrors)?;
        let mut planned = workspace.plan(purpose).await?;
        if planned.changes.is_empty() {
            if purpose != Purpose::Destroy {
                return Ok(unchanged);
            }
            let change = Change::new(STATE_ADDRESS, Action::Update);
            (planned.changes).push(change.detail("forget the resources that are gone already"));
        }
        Ok(InfrastructurePlan {
            changes: planned.changes,
            outputs: planned.outputs,
            saved: Some(workspace),
            ..InfrastructurePlan::default()
        })
    }

    fn check_program(&self, backend: &Backend, stored: &Stored) -> Result<()> {
        if stored.state.needs_opentofu() && backend.terraform.program.name != Tool::Terraform.name()
        {
            let message = format!(
                "OpenTofu wrote the state at {}, and Terraform cannot load its providers",
                stored.location
            );
            bail!(
                Diagnostic::error(message)
                    .help("put `tofu` on PATH; it is used before `terraform`")
            );
        }
        Ok(())
    }

    pub(super) async fn apply(&self, plan: &InfrastructurePlan, driver: &dyn Driver) -> Result<()> {
        if !self.has_terraform() || self.lock.borrow().is_none() {
            return Ok(());
        }
        let (backend, stored) = (self.backend().await?, self.stored().await?);
        backend.remember(&stored.location)?;
        if !stored.state.has_resources() && !plan.destroys {
            backend.register().await?;
        }
        if let Some(workspace) = &plan.saved {
            self.stored.take();
            let title = match plan.destroys {
                true => "Destroy infrastructure",
                false => "Apply infrastructure",
            };
            workspace.apply(title, &stored.location).await?;
        }
        if plan.destroys {
            let left = self.stored().await?;
            return guards::check_emptied(self.cluster, &left.state, &left.location);
        }
        if let Some(destination) = &stored.destination {
            self.stored.take();
            backend.migrate(&stored.location, destination).await?;
        }
        driver.note_settled().await
    }

    /// The cluster's state, read once until something changes it.
    pub(super) async fn stored(&self) -> Result<Rc<Stored>> {
        if let Some(stored) = self.stored.borrow().clone() {
            return Ok(stored);
        }
        credentials::check_backend(self.cluster)?;
        let backend = self.backend().await?;
        let has_lock = self.lock.borrow().is_some();
        backend.check_saved(has_lock).await?;
        let stored = Rc::new(backend.find().await?);
        terraform::hide_sensitive_outputs(&stored.state.outputs(), &self.context.secrets);
        self.stored.replace(Some(stored.clone()));
        Ok(stored)
    }

    async fn backend(&self) -> Result<Backend<'_>> {
        Ok(Backend {
            cluster: self.cluster,
            assets: &self.assets,
            terraform: self.context.terraform().await?,
        })
    }
}
