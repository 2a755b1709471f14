//! The Terraform half of a cluster: its guards, its plan, and applying that plan.

use std::cell::RefCell;
use std::path::Path;
use std::process::ExitStatus;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::assets::{Assets, Folder};
use super::backend::{Backend, Stored, state_change};
use super::driver::Driver;
use super::lock::{Lock, PreviewFolder};
use super::{Context, InfrastructurePlan, credentials, guards};
use crate::diagnostic::Diagnostic;
use crate::plan::{Consent, Finding};
use crate::stack::{Cluster, Outputs};
use crate::stack::{Provides, TerraformModule};
use crate::terraform::{self, ProviderPins, Purpose, Workspace};
use crate::tools::Tool;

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

    pub(super) fn for_cluster(&self, cluster: &'a Cluster) -> Self {
        Self {
            stored: self.stored.clone(),
            ..Self::new(cluster, self.context.clone())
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
            let lock = Lock::for_change(
                &self.assets,
                &self.context.lock_wait,
                &self.context.reporter,
            )
            .await?;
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
        let is_preview = self.context.is_preview;
        if !is_preview {
            guards::check_backend_is_declared(self.cluster, self.context.interactive)?;
        }
        credentials::check(self.cluster)?;
        let login = credentials::missing_login_program(self.cluster)?;
        let login = login.filter(|_| !self.context.infrastructure_only);
        let mut findings = Vec::from_iter(login.map(Finding::from));
        // Read before the lock too, so that a refusal leaves no folder behind.
        let stored = self.stored().await?;
        if !stored.state.has_resources() {
            findings.extend(
                self.cluster
                    .when_creating
                    .iter()
                    .cloned()
                    .map(Finding::from),
            );
            // Terraform need not be asked about settings that are wrong.
            Consent::default().judge(&findings)?;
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
        let mut plan = self.plan_module(false, driver).await?;
        let stored = self.stored().await?;
        let lost = guards::vital_losses(self.cluster, &stored.state, &plan.changes);
        plan.loses_cluster = !lost.is_empty();
        let on_loss = self
            .cluster
            .when_destroying
            .iter()
            .filter(|_| plan.loses_cluster);
        findings.extend(on_loss.cloned().map(Finding::from));
        findings.extend(guards::findings(
            self.cluster,
            &stored.state,
            &plan.changes,
            &lost,
        ));
        (plan.changes).extend(stored.move_change(&self.context.reporter));
        Ok(InfrastructurePlan { findings, ..plan })
    }

    pub(super) async fn plan_destroy(&self, driver: &dyn Driver) -> Result<InfrastructurePlan> {
        if !self.has_terraform() {
            return Ok(InfrastructurePlan::default());
        }
        credentials::check(self.cluster)?;
        let exists = self.assets.path(Folder::Terraform).exists();
        if (exists || self.stored().await?.state.has_resources()) && !self.context.is_preview {
            self.lock().await?;
        }
        let stored = self.stored().await?;
        if !stored.state.has_resources() {
            return Ok(InfrastructurePlan::default());
        }
        self.check_settings_known()?;
        let mut plan = self.plan_module(true, driver).await?;
        plan.findings.extend(guards::protection(
            self.cluster,
            &stored.state,
            "destroying it",
        ));
        (plan.findings).extend(
            self.cluster
                .when_destroying
                .iter()
                .cloned()
                .map(Finding::from),
        );
        Ok(plan)
    }

    fn check_settings_known(&self) -> Result<()> {
        if self.cluster.awaits_outputs {
            let unknown = Diagnostic::error(
                "Terraform needs the cluster's settings, and one uses an output that has no value",
            );
            bail!(
                unknown
                    .at(&self.cluster.span)
                    .help("apply the component that has that output, or write the value itself")
            );
        }
        Ok(())
    }

    pub(super) async fn run(
        &self,
        arguments: &[String],
        driver: &dyn Driver,
    ) -> Result<ExitStatus> {
        if !self.has_terraform() {
            bail!(
                "the platform `{}` has no Terraform",
                self.cluster.platform.name
            );
        }
        self.check_settings_known()?;
        self.lock().await?;
        // It must work while a rescue copy waits to be pushed.
        let stored = self.backend().await?.find().await?;
        let folder = self.assets.path(Folder::Terraform);
        self.write(&folder, &stored, driver)
            .await?
            .run(arguments)
            .await
    }

    /// It reads no state, and so needs no credentials.
    pub(super) async fn pin_providers(
        &self,
        kept: &ProviderPins,
        driver: &dyn Driver,
    ) -> Result<ProviderPins> {
        let (platform, has_own) = (&self.cluster.platform, |it: &TerraformModule| {
            !it.own_paths.is_empty()
        });
        let brings_all = platform.provides == Provides::LocalControlPlane && platform.is_built_in;
        if !platform
            .terraform
            .iter()
            .any(|it| !brings_all || has_own(it))
        {
            return Ok(ProviderPins::new());
        }
        let folder = PreviewFolder::take(&self.assets, &self.context.reporter).await?;
        let (files, mirrors) = (
            terraform::root_module(self.cluster)?,
            driver.provider_mirrors().await?,
        );
        let workspace = Workspace::write(
            self.context.terraform().await?,
            &folder.path,
            files,
            &mirrors,
        )?;
        workspace.pin_providers(kept).await
    }

    async fn plan_module(&self, destroys: bool, driver: &dyn Driver) -> Result<InfrastructurePlan> {
        let is_preview = self.context.is_preview;
        let purpose = Purpose {
            is_preview,
            destroys,
        };
        if !is_preview {
            self.lock().await?;
            return self
                .plan_in(&self.assets.path(Folder::Terraform), purpose, driver)
                .await;
        }
        let folder = PreviewFolder::take(&self.assets, &self.context.reporter).await?;
        self.plan_in(&folder.path, purpose, driver).await
    }

    async fn write(
        &self,
        directory: &Path,
        stored: &Stored,
        driver: &dyn Driver,
    ) -> Result<Workspace> {
        let backend = self.backend().await?;
        self.check_program(&backend, stored)?;
        if !self.context.is_preview {
            backend.prepare(&stored.location)?;
        }
        let mirrors = driver.provider_mirrors().await?;
        let location = match self.context.is_preview {
            true => stored.location_for_a_preview(directory),
            false => stored.location.clone(),
        };
        let mut files = terraform::of_cluster(self.cluster, &location)?;
        terraform::note_sensitive(
            &mut files,
            &stored.state.sensitive_names(),
            &self.context.secrets,
        );
        let workspace = Workspace::write(backend.terraform, directory, files, &mirrors)?;
        Ok(workspace.with_pins(self.context.pins(self.cluster, None)))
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
        if !purpose.destroys && driver.is_settled(&stored.state)? {
            return Ok(unchanged);
        }
        let workspace = self.write(directory, &stored, driver).await?;
        let mut planned = workspace.plan(purpose).await?;
        if planned.changes.is_empty() {
            if !purpose.destroys {
                return Ok(unchanged);
            }
            (planned.changes).push(state_change("forget the resources that are gone already"));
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
            component: None,
            assets: &self.assets,
            terraform: self.context.terraform().await?,
        })
    }
}
