//! The `local` platform: Terraform makes certificates, and stackctl runs a control plane with them.

mod control_plane;
mod flags;
mod ports;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, json};

use super::assets::{Assets, Folder};
use super::driver::Driver;
use super::provision::Provisioner;
use super::{Access, Context, InfrastructurePlan, Reach};
use crate::diagnostic::Diagnostic;
use crate::embedded::PLATFORMS;
use crate::files::{read_if_present, write_private};
use crate::plan::{Action, ResourceChange};
use crate::stack::{Cluster, TerraformModule};
use crate::terraform::{self, Files, Location, Owner, Purpose, State, Workspace};
use crate::tools::{Tool, Tools};
use control_plane::{Condition, ControlPlane, PROGRAMS};

const PROVIDERS: [Tool; 2] = [Tool::TlsProvider, Tool::LocalProvider];
const ADDRESS: &str = "control_plane";
const SETTLED_FILE: &str = "stackctl-settled";

pub(super) struct Local<'a>(pub Rc<Provisioner<'a>>);

#[async_trait(?Send)]
impl Driver for Local<'_> {
    async fn reach(&self) -> Result<Reach> {
        self.control_plane().reach()
    }

    async fn resume(&self) -> Result<()> {
        if self.control_plane().condition()? == Condition::Absent {
            return Ok(());
        }
        self.0.lock().await?;
        self.0.stored().await?;
        if self.control_plane().condition()? != Condition::Stopped {
            return Ok(());
        }
        // Not an error yet: an apply may mend the cause, and a destroy does not mind it.
        if let Err(error) = self.start().await {
            crate::interrupt::check()?;
            let warning = Diagnostic::warning(format!("{error:#}"));
            self.0.context.reporter.warn(warning);
        }
        Ok(())
    }

    async fn plan(&self, plan: &mut InfrastructurePlan) -> Result<()> {
        if self.0.context.infrastructure_only {
            return Ok(());
        }
        let condition = self.control_plane().condition()?;
        plan.changes.extend(change(condition, &plan.changes));
        Ok(())
    }

    async fn plan_destroy(&self, plan: &mut InfrastructurePlan) -> Result<()> {
        if self.control_plane().condition()? != Condition::Absent {
            let change = ResourceChange::new(ADDRESS, Action::Delete);
            (plan.changes).push(change.detail("stop it, and delete its data"));
        }
        Ok(())
    }

    async fn converge(&self, _: &InfrastructurePlan) -> Result<()> {
        match self.control_plane().condition()? {
            Condition::Current => Ok(()),
            _ => self.start().await,
        }
    }

    /// It cannot start again once Terraform has begun to delete its certificates, so a destroy that
    /// is cut short must find it gone.
    async fn destroy(&self, _: &InfrastructurePlan) -> Result<()> {
        self.control_plane().discard().await
    }

    async fn provider_mirrors(&self) -> Result<Vec<PathBuf>> {
        mirrors(self.0.context.tools).await
    }

    fn is_settled(&self, state: &State) -> Result<bool> {
        Settled::new(self.0.cluster, state)?.holds()
    }

    async fn note_settled(&self) -> Result<()> {
        Settled::new(self.0.cluster, &self.0.stored().await?.state)?.record()
    }
}

impl Local<'_> {
    fn control_plane(&self) -> ControlPlane {
        control_plane(self.0.cluster)
    }

    async fn start(&self) -> Result<()> {
        let context = &self.0.context;
        (self.control_plane().start(context.tools, &context.reporter)).await
    }
}

fn control_plane(cluster: &Cluster) -> ControlPlane {
    let flags = cluster.platform.settings.get("api_server_flags");
    let flags = flags.and_then(|flags| Vec::deserialize(flags).ok());
    ControlPlane {
        assets: Assets::new(&cluster.asset_dir),
        api_server_flags: flags.unwrap_or_default(),
        outlives_us: true,
    }
}

pub(super) fn tools() -> Vec<Tool> {
    [[Tool::Terraform].as_slice(), &PROVIDERS, &PROGRAMS].concat()
}

async fn mirrors(tools: &Tools) -> Result<Vec<PathBuf>> {
    tools.ensure(&PROVIDERS).await?;
    let mut mirrors = Vec::new();
    for provider in PROVIDERS {
        mirrors.push(tools.program(provider).await?);
    }
    Ok(mirrors)
}

/// What applying does to the processes, given what Terraform will do.
fn change(condition: Condition, terraform: &[ResourceChange]) -> Option<ResourceChange> {
    let new_certificates = terraform
        .iter()
        .any(|change| change.address.starts_with("tls_"));
    let update = ResourceChange::new(ADDRESS, Action::Update);
    match condition {
        Condition::Absent => Some(ResourceChange::new(ADDRESS, Action::Create)),
        Condition::Stopped => Some(update.detail("start it again, with its data")),
        Condition::Current if !new_certificates => None,
        _ => Some(update.detail("restart it if its flags or certificates differ")),
    }
}

/// Remembers that Terraform had nothing left to do.
///
/// The built-in module reads only its variables, its state, its own files and the clock. So while
/// those stay the same, a plan would only cost time.
struct Settled {
    file: PathBuf,
    /// `None` if the module holds the user's own Terraform, which may read anything.
    digest: Option<String>,
}

impl Settled {
    fn new(cluster: &Cluster, state: &State) -> Result<Self> {
        let control_plane = control_plane(cluster);
        let module = cluster.platform.terraform.as_ref();
        let is_built_in = module.map(|module| &module.files) == Some(&built_in_files());
        let today = jiff::Timestamp::now().strftime("%F").to_string();
        let files = terraform::root_module(cluster)?;
        let inputs = json!([files, state.text, control_plane.inputs(), today]);
        Ok(Self {
            file: control_plane
                .assets
                .path(Folder::Terraform)
                .join(SETTLED_FILE),
            digest: is_built_in.then(|| crate::hash::sha256(inputs.to_string())),
        })
    }

    fn holds(&self) -> Result<bool> {
        Ok(self.digest.is_some() && read_if_present(&self.file)? == self.digest)
    }

    fn record(&self) -> Result<()> {
        write_private(&self.file, self.digest.as_deref().unwrap_or_default())
    }
}

/// The platform's Terraform as it is built in, with none of the user's.
pub(crate) fn built_in_files() -> Files {
    let folder = PLATFORMS.get_dir("local/terraform").into_iter();
    let files = folder.flat_map(|folder| folder.files()).filter_map(|file| {
        let name = file.path().file_name()?.to_str()?;
        Some((name.to_owned(), file.contents_utf8()?.to_owned()))
    });
    files.collect()
}

/// A control plane that belongs to no stack. On Linux it ends with stackctl at the latest.
pub(crate) struct Throwaway(ControlPlane);

impl Throwaway {
    pub(crate) fn access(&self) -> Access {
        self.0.access()
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        self.0.stop().await
    }
}

/// `directory` must be absolute. The caller removes it after [`Throwaway::stop`].
pub(crate) async fn throwaway(directory: &Path, context: Context<'_>) -> Result<Throwaway> {
    context.tools.ensure(&tools()).await?;
    let assets = Assets::new(directory);
    assets.folder(Folder::State)?;
    let module = TerraformModule {
        templates: String::new(),
        files: built_in_files(),
        own_paths: Vec::new(),
        variables: Map::from_iter([("cluster_name".to_owned(), "rehearsal".into())]),
    };
    let location = Location::in_asset_directory(directory);
    let workspace = Workspace::write(
        context.terraform().await?,
        &assets.folder(Folder::Terraform)?,
        terraform::assemble(&module, &Owner::default(), &location)?,
        &mirrors(context.tools).await?,
    )?;
    workspace.plan(Purpose::default()).await?;
    workspace.apply("Make certificates", &location).await?;
    let control_plane = ControlPlane {
        assets,
        api_server_flags: Vec::new(),
        outlives_us: false,
    };
    control_plane
        .start(context.tools, &context.reporter)
        .await?;
    Ok(Throwaway(control_plane))
}
