//! A Terraform root module that is a component. Its state is kept and guarded as a platform's is.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use serde_json::{Map, json};

use super::assets::{Assets, Folder};
use super::backend::{Backend, Stored, state_change};
use super::lock::{Lock, PreviewFolder};
use super::{Access, Context, credentials, guards};
use crate::files::{read_if_present, write_private};
use crate::kubernetes;
use crate::plan::ResourceChange;
use crate::secrets::MASK;
use crate::stack::{self, Cluster, Component, Output, Outputs};
use crate::terraform::{
    self, Files, LOCK_FILE, Location, ProviderPins, Purpose, State, VARIABLES_FILE, Workspace,
};

/// Terraform reads it by itself, and last, since `~` sorts after every letter.
const OWN_VARIABLES_FILE: &str = "~stackctl.auto.tfvars.json";

/// Holds the lock on its part of the `asset_dir` while it has a plan to apply.
pub(crate) struct Module<'a> {
    cluster: &'a Cluster,
    pub component: Component,
    source: stack::Module,
    context: Context<'a>,
    assets: Assets,
    /// How to reach the cluster, if that runs.
    access: Option<Access>,
    lock: RefCell<Option<Lock>>,
}

#[derive(Default)]
pub(crate) struct ModulePlan {
    pub changes: Vec<ResourceChange>,
    /// As they will be once the plan is applied.
    pub outputs: Outputs,
    /// The blocks that have made something, or are about to.
    pub resources: BTreeSet<String>,
    /// Where secrets have gone, in this run or before.
    pub sensitive: Vec<String>,
    /// Its state has never held anything.
    pub is_new: bool,
    /// Its state is still the file that plain Terraform left in its folder.
    pub inherits: bool,
    /// Why Terraform could not plan it, though nothing is wrong with its code.
    pub failure: Option<anyhow::Error>,
    saved: Option<(Workspace, Stored)>,
    destroys: bool,
}

impl<'a> Module<'a> {
    /// `None` if the component is no module.
    pub(crate) fn new(
        cluster: &'a Cluster,
        component: Component,
        access: Option<&Access>,
        context: Context<'a>,
    ) -> Option<Self> {
        Some(Self {
            cluster,
            source: component.module.clone()?,
            assets: Assets::new(&cluster.asset_dir).of_component(&component.name),
            access: access.cloned(),
            component,
            context,
            lock: RefCell::default(),
        })
    }

    /// From its state. One that is not there is unknown.
    pub(crate) async fn outputs(&self) -> Result<Outputs> {
        let state = match &self.source.backend {
            Some(_) => {
                let folder = self.preview_folder().await?;
                self.open(&folder.path, None, &[]).await?.1.state
            }
            None => self.find().await?.0.state,
        };
        // The state was made with some value for each variable, which may have been a secret.
        let mut outputs = state.outputs();
        terraform::mark_derived(&mut outputs, &self.code_with(true), &self.context.secrets);
        Ok(outputs)
    }

    /// `remembered` is the [`ModulePlan::sensitive`] of its last apply.
    pub(crate) async fn plan(&self, destroys: bool, remembered: &[String]) -> Result<ModulePlan> {
        if !self.context.is_preview && !destroys && self.source.backend.is_none() {
            guards::check_backend_is_declared(self.cluster, self.context.interactive)?;
        }
        let is_preview = self.context.is_preview || self.component.awaits_outputs;
        let purpose = Purpose {
            is_preview,
            destroys,
        };
        if is_preview {
            let folder = self.preview_folder().await?;
            let plan = self.plan_in(&folder.path, purpose, remembered).await?;
            return Ok(ModulePlan {
                saved: None,
                ..plan
            });
        }
        self.lock().await?;
        let plan = self
            .plan_in(&self.assets.path(Folder::Terraform), purpose, remembered)
            .await?;
        if plan.saved.is_none() {
            self.lock.take();
        }
        Ok(plan)
    }

    async fn plan_in(
        &self,
        base: &Path,
        purpose: Purpose,
        remembered: &[String],
    ) -> Result<ModulePlan> {
        let (stored, inherits) = match self.source.backend {
            Some(_) => (None, false),
            None => self
                .find()
                .await
                .map(|(stored, inherits)| (Some(stored), inherits))?,
        };
        let (workspace, stored) = self.open(base, stored, remembered).await?;
        let mut plan = ModulePlan {
            outputs: self.applied_outputs(&stored.state),
            resources: stored.state.root_addresses().collect(),
            sensitive: terraform::note_sensitive(
                &mut self.code(),
                remembered,
                &self.context.secrets,
            ),
            is_new: stored.state.is_blank(),
            inherits,
            destroys: purpose.destroys,
            ..ModulePlan::default()
        };
        if purpose.destroys && !stored.state.has_resources() {
            return Ok(plan);
        }
        match workspace.plan(purpose).await {
            Ok(planned) if planned.changes.is_empty() => {}
            Ok(planned) => {
                (plan.changes, plan.outputs) = (planned.changes, self.marked(planned.outputs))
            }
            Err(error) => {
                crate::interrupt::check()?;
                workspace.validate().await?;
                (plan.failure, plan.outputs) = (Some(error), Outputs::new());
            }
        }
        if purpose.destroys && plan.changes.is_empty() && plan.failure.is_none() {
            plan.changes
                .push(state_change("forget the resources that are gone already"));
        }
        if !purpose.destroys {
            plan.changes
                .extend(stored.move_change(&self.context.reporter));
            if !plan.changes.is_empty() || plan.failure.is_some() {
                plan.resources
                    .extend(terraform::declared_addresses(&self.source.code));
            }
        }
        plan.saved = (!plan.changes.is_empty() && !inherits).then_some((workspace, stored));
        Ok(plan)
    }

    /// Gives the plan that would follow.
    pub(crate) async fn apply(&self, plan: &ModulePlan) -> Result<ModulePlan> {
        let Some((workspace, stored)) = &plan.saved else {
            bail!("it has no plan to apply");
        };
        let (backend, name) = (self.backend().await?, &self.component.name);
        let is_ours = self.source.backend.is_none();
        if is_ours {
            backend.remember(&stored.location)?;
        }
        let verb = if plan.destroys { "Destroy" } else { "Apply" };
        workspace
            .apply(&format!("{verb} {name}"), &stored.location)
            .await?;
        let state = match is_ours {
            true => backend.terraform.read_state(&stored.location).await?,
            false => workspace.read_state(&stored.location).await?,
        };
        if plan.destroys {
            guards::check_emptied(self.cluster, &state, &stored.location)?;
        } else if let Some(destination) = &stored.destination {
            backend.migrate(&stored.location, destination).await?;
        }
        self.lock.take();
        Ok(ModulePlan {
            outputs: self.applied_outputs(&state),
            resources: state.root_addresses().collect(),
            sensitive: plan.sensitive.clone(),
            ..ModulePlan::default()
        })
    }

    /// None, if the module has a lock file of its own.
    pub(crate) async fn pin_providers(&self, kept: &ProviderPins) -> Result<ProviderPins> {
        if self.source.folder.join(LOCK_FILE).exists() {
            return Ok(ProviderPins::new());
        }
        let folder = self.preview_folder().await?;
        let workspace = self
            .write(&folder.path, self.files(None).await?, &[])
            .await?;
        workspace.pin_providers(kept).await
    }

    /// Gives its plan up, so that another can be made.
    pub(crate) fn unlock(&self) {
        self.lock.take();
    }

    /// Once nothing is left in its state.
    pub(crate) async fn remove_assets(&self) -> Result<()> {
        self.lock().await?;
        self.assets.remove()?;
        self.lock.take();
        Assets::new(&self.cluster.asset_dir).remove_if_empty()
    }

    /// Runs Terraform in its copy, on the user's terminal.
    pub(crate) async fn run_terraform(&self, arguments: &[String]) -> Result<ExitStatus> {
        self.lock().await?;
        let mut location = None;
        if self.source.backend.is_none() {
            self.take_over_state().await?;
            location = Some(self.backend().await?.find().await?.location);
        }
        let files = self.files(location.as_ref()).await?;
        let workspace = self
            .write(&self.assets.path(Folder::Terraform), files, &[])
            .await?;
        workspace.run(arguments).await
    }

    /// Copies the state that plain Terraform left in the module's folder to the stack's backend.
    pub(crate) async fn take_over_state(&self) -> Result<()> {
        self.lock().await?;
        let backend = self.backend().await?;
        let stored = backend.find().await?;
        if let Some(path) = self
            .source
            .earlier_state
            .as_ref()
            .filter(|_| stored.state.is_blank())
        {
            let earlier = backend
                .terraform
                .read_state(&Location::File(path.clone()))
                .await?;
            backend.prepare(&stored.location)?;
            backend
                .terraform
                .write_state(&stored.location, &earlier.text)
                .await?;
            backend.remember(&stored.location)?;
        }
        Ok(())
    }

    /// Its state in the stack's backend, or else the one that it inherits.
    async fn find(&self) -> Result<(Stored, bool)> {
        credentials::check_backend(self.cluster)?;
        let (backend, has_lock) = (self.backend().await?, self.lock.borrow().is_some());
        backend.check_saved(has_lock).await?;
        let mut stored = backend.find().await?;
        let inherited = self
            .source
            .earlier_state
            .clone()
            .filter(|_| stored.state.is_blank());
        if let Some(path) = &inherited {
            stored.location = Location::File(path.clone());
            stored.state = backend.terraform.read_state(&stored.location).await?;
        }
        Ok((stored, inherited.is_some()))
    }

    /// `stored` is `None` if the module has its own backend.
    async fn open(
        &self,
        base: &Path,
        stored: Option<Stored>,
        remembered: &[String],
    ) -> Result<(Workspace, Stored)> {
        let mut location = stored.as_ref().map(|it| match self.context.is_preview {
            true => it.location_for_a_preview(base),
            false => it.location.clone(),
        });
        // Even a plan would put a lock file beside the user's.
        if let Some(inherited) = stored.as_ref().filter(|it| matches!(&it.location, Location::File(path) if Some(path) == self.source.earlier_state.as_ref())) {
            let copy = base.join("inherited.tfstate");
            write_private(&copy, &inherited.state.text)?;
            location = Some(Location::File(copy));
        }
        let mut files = self.files(location.as_ref()).await?;
        terraform::with_unknown_variables(&mut files, &self.source.variables);
        let workspace = self.write(base, files, remembered).await?;
        if let Some(stored) = stored {
            return Ok((workspace, stored));
        }
        let own = self.source.backend.iter().map(|it| it.place.as_str());
        let (location, backend) = (Location::Own(own.collect()), self.backend().await?);
        let state = workspace.read_state(&location).await?;
        if let Some(rescue) = backend.rescue_copy() {
            let (program, has_lock) =
                (backend.terraform.program.name, self.lock.borrow().is_some());
            rescue.check_saved(Some(&state), &location, program, has_lock)?;
        }
        let destination = None;
        Ok((
            workspace,
            Stored {
                state,
                location,
                destination,
            },
        ))
    }

    /// What is written into the copy.
    async fn files(&self, location: Option<&Location>) -> Result<Files> {
        let mut files = self.source.code.clone();
        files.retain(|path, _| !path.contains('/'));
        if let Some(location) = location {
            if self.lock.borrow().is_some() {
                self.backend().await?.prepare(location)?;
            }
            files.extend(terraform::backend_files(location));
        }
        let config = self
            .source
            .backend
            .iter()
            .filter(|it| !it.config.is_empty());
        files.extend(config.map(|it| terraform::backend_settings(&json!(it.config))));
        let known = self
            .source
            .variables
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), it.to_json()?)));
        files.insert(
            OWN_VARIABLES_FILE.into(),
            format!("{:#}\n", json!(Map::from_iter(known))),
        );
        Ok(files)
    }

    async fn write(&self, base: &Path, files: Files, remembered: &[String]) -> Result<Workspace> {
        let copy = terraform::copy::update(base, &self.source.folder, &self.source.code)?;
        let mut code = self.code();
        terraform::note_sensitive(&mut code, remembered, &self.context.secrets);
        code.extend(
            read_if_present(&self.source.folder.join(LOCK_FILE))?
                .map(|it| (LOCK_FILE.to_owned(), it)),
        );
        // With no cluster yet it gets an empty one, and so cannot reach the user's present context.
        let kubeconfig = (!self.component.precedes_cluster).then(|| base.join("kubeconfig"));
        if let Some(path) = &kubeconfig {
            let config = match &self.access {
                Some(access) => {
                    kubernetes::single_context(&access.kubeconfig, access.context.as_deref())?
                }
                None => json!({"apiVersion": "v1", "kind": "Config"}),
            };
            write_private(path, &config.to_string())?;
        }
        let workspace = Workspace::write(self.context.terraform().await?, &copy, files, &[])?;
        let (name, mut pins) = (&self.component.name, ProviderPins::new());
        if !code.contains_key(LOCK_FILE) {
            pins = self.context.pins(self.cluster, Some(name));
        }
        Ok(workspace
            .of_component(name, code, kubeconfig)
            .with_pins(pins))
    }

    /// With its variables, for telling where secrets go. One that this run lacks may be a secret.
    fn code(&self) -> Files {
        self.code_with(!self.component.awaits_outputs)
    }

    fn code_with(&self, unknown_is_secret: bool) -> Files {
        let variables = self.source.variables.iter().map(|(name, value)| {
            let is_secret = value.contains_sensitive() || unknown_is_secret;
            (
                name.clone(),
                value.to_json().unwrap_or(is_secret.then_some(MASK).into()),
            )
        });
        let mut code = self.source.code.clone();
        code.insert(
            VARIABLES_FILE.into(),
            json!(Map::from_iter(variables)).to_string(),
        );
        code
    }

    /// Terraform stores no output that is null.
    fn applied_outputs(&self, state: &State) -> Outputs {
        let mut outputs = state.outputs();
        for name in &self.source.output_names {
            outputs.entry(name.clone()).or_insert(Output::NULL);
        }
        self.marked(outputs)
    }

    fn marked(&self, mut outputs: Outputs) -> Outputs {
        terraform::mark_derived(&mut outputs, &self.code(), &self.context.secrets);
        outputs
    }

    async fn lock(&self) -> Result<()> {
        if self.lock.borrow().is_none() {
            Assets::new(&self.cluster.asset_dir).create()?;
            let lock = Lock::for_change(
                &self.assets,
                &self.context.lock_wait,
                &self.context.reporter,
            )
            .await?;
            self.lock.replace(Some(lock));
        }
        Ok(())
    }

    async fn preview_folder(&self) -> Result<PreviewFolder> {
        Assets::new(&self.cluster.asset_dir).create()?;
        PreviewFolder::take(&self.assets, &self.context.reporter).await
    }

    async fn backend(&self) -> Result<Backend<'_>> {
        Ok(Backend {
            cluster: self.cluster,
            component: Some(&self.component.name),
            assets: &self.assets,
            terraform: self.context.terraform().await?,
        })
    }
}
