//! Finds the programs that stackctl runs, and installs those that are missing.

mod download;
mod package;
mod pins;
mod probe;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tokio::sync::Mutex;

use crate::progress::Reporter;
pub use download::http_client;
pub(crate) use download::receive;
pub use package::Package;
use pins::Pins;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    /// OpenTofu, or HashiCorp's Terraform if only that is on PATH.
    Terraform,
    Helm,
    Kustomize,
    Sops,
    Kubectl,
    Age,
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    TlsProvider,
    LocalProvider,
}

impl Tool {
    pub const ALL: [Self; 11] = [
        Self::Terraform,
        Self::Helm,
        Self::Kustomize,
        Self::Sops,
        Self::Kubectl,
        Self::Age,
        Self::Etcd,
        Self::KubeApiserver,
        Self::KubeControllerManager,
        Self::TlsProvider,
        Self::LocalProvider,
    ];

    /// The program that is installed for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Terraform => "tofu",
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Sops => "sops",
            Self::Kubectl => "kubectl",
            Self::Age => "age",
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::TlsProvider => "terraform-provider-tls",
            Self::LocalProvider => "terraform-provider-local",
        }
    }

    fn names_on_path(self) -> Vec<&'static str> {
        match self {
            Self::Terraform => vec![self.name(), "terraform"],
            _ => vec![self.name()],
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Found {
    pub name: &'static str,
    pub version: String,
    /// The program; for a provider, a folder that Terraform can use as a filesystem mirror.
    pub path: PathBuf,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Source {
    Path,
    Cache,
}

pub struct Tools {
    reporter: Reporter,
    /// Locked across an install, so that work running side by side asks once.
    found: Mutex<BTreeMap<Tool, Found>>,
}

impl Tools {
    pub fn new(reporter: Reporter) -> Self {
        Self {
            reporter,
            found: Mutex::default(),
        }
    }

    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// Asks one question for all that are missing.
    pub async fn ensure(&self, tools: &[Tool]) -> Result<()> {
        let mut known = self.found.lock().await;
        let mut wanted: BTreeSet<Tool> = tools.iter().copied().collect();
        wanted.retain(|tool| !known.contains_key(tool));
        if wanted.is_empty() {
            return Ok(());
        }
        let pins = Pins::load()?;
        let cache = cache_directory()?;
        let mut missing = BTreeSet::new();
        let mut located = Vec::new();
        for tool in wanted {
            if let Some(found) = self.on_path(tool, &pins).await? {
                located.push((tool, found));
                continue;
            }
            let pin = pins.of(tool.name())?;
            if !pin.package.is_installed(&cache) {
                missing.insert(pin.package.clone());
            }
            let folder = pin.package.folder(&cache);
            let found = Found {
                name: tool.name(),
                version: pin.package.version.clone(),
                path: match pin.accepts {
                    Some(_) => folder.join("bin").join(tool.name()),
                    None => folder.join("plugins"),
                },
                source: Source::Cache,
            };
            located.push((tool, found));
        }
        self.ask_and_install(&missing).await?;
        known.extend(located);
        Ok(())
    }

    pub async fn find(&self, tool: Tool) -> Result<Found> {
        self.ensure(&[tool]).await?;
        let found = self.found.lock().await.get(&tool).cloned();
        found.with_context(|| format!("{} was not found", tool.name()))
    }

    /// Like [`Self::find`], but it installs nothing.
    pub async fn find_installed(&self, tool: Tool) -> Result<Found> {
        let pins = Pins::load()?;
        let is_cached = pins
            .of(tool.name())?
            .package
            .is_installed(&cache_directory()?);
        if !is_cached && self.on_path(tool, &pins).await?.is_none() {
            bail!(
                "{} is not installed; run `stackctl tools install`",
                tool.name()
            );
        }
        self.find(tool).await
    }

    pub async fn program(&self, tool: Tool) -> Result<PathBuf> {
        Ok(self.find(tool).await?.path)
    }

    /// From here on, a control plane is of this minor version, whatever is on PATH.
    pub async fn use_kubernetes(&self, minor: &str) -> Result<()> {
        let mut package = pinned_package(Tool::KubeApiserver.name())?;
        if !package.version.starts_with(&format!("{minor}.")) {
            package.version = minor.to_owned();
        }
        if !package.is_installed(&cache_directory()?)
            && !(self
                .reporter
                .confirm(format!("Install {package} from conda-forge?")))
            .await?
        {
            bail!("cancelled; {package} was not installed");
        }
        let folder = self.install(&package).await?;
        for tool in [Tool::KubeApiserver, Tool::KubeControllerManager] {
            let found = Found {
                name: tool.name(),
                version: package.version.clone(),
                path: folder.join("bin").join(tool.name()),
                source: Source::Cache,
            };
            self.found.lock().await.insert(tool, found);
        }
        Ok(())
    }

    /// Installs without asking, and returns the package's folder.
    pub async fn install(&self, package: &Package) -> Result<PathBuf> {
        let cache = cache_directory()?;
        if !package.is_installed(&cache) {
            let step = self.reporter.step(format!("Install {package}"));
            package.install(&cache, &step).await?;
            step.finish("installed");
        }
        Ok(package.folder(&cache))
    }

    async fn ask_and_install(&self, packages: &BTreeSet<Package>) -> Result<()> {
        if packages.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = packages.iter().map(Package::to_string).collect();
        let names = names.join(", ");
        let cache = cache_directory()?;
        let notice = package::installer_notice(&cache);
        let question = format!(
            "Install {names} from conda-forge into {}{notice}?",
            cache.display()
        );
        let missing = format!("missing tools: {names}; run `stackctl tools install --confirm`");
        let agreed = self.reporter.confirm(question).await;
        if !agreed.with_context(|| missing.clone())? {
            bail!(missing);
        }
        for package in packages {
            self.install(package).await?;
        }
        Ok(())
    }

    async fn on_path(&self, tool: Tool, pins: &Pins) -> Result<Option<Found>> {
        let cache = cache_directory()?;
        for name in tool.names_on_path() {
            let pin = pins.of(name)?;
            let Some(accepts) = &pin.accepts else {
                continue;
            };
            for path in which::which_all(name).into_iter().flatten() {
                let path = std::path::absolute(path)?;
                match probe::version(&path, &pin.version_arguments, &cache).await? {
                    Some(version) if accepts.matches(&version) => {
                        return Ok(Some(Found {
                            name,
                            version: version.to_string(),
                            path,
                            source: Source::Path,
                        }));
                    }
                    _ => self.reporter.debug(format!(
                        "{} is not used: stackctl needs {name} {accepts}",
                        path.display()
                    )),
                }
            }
        }
        Ok(None)
    }
}

/// The package that assets/tools.hcl pins for a program.
pub fn pinned_package(program: &str) -> Result<Package> {
    Ok(Pins::load()?.of(program)?.package.clone())
}

/// Absolute. It may not exist yet.
pub fn cache_directory() -> Result<PathBuf> {
    match std::env::var_os("STACKCTL_CACHE_DIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => dirs::cache_dir()
            .map(|folder| folder.join("stackctl"))
            .context("this user has no cache folder; set STACKCTL_CACHE_DIR"),
    }
}
