//! Installing conda-forge packages into the cache, each into a folder of its own.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio::process::Command;

use super::download;
use super::pins::{PackageBuild, Pins};
use crate::progress::Step;
use crate::{interrupt, process};

const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// Written last, so a folder without it is the remains of a run that was cut short.
const COMPLETE: &str = ".stackctl-complete";

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    #[serde(rename = "package")]
    pub name: String,
    pub version: String,
}

impl fmt::Display for Package {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name, self.version)
    }
}

impl Package {
    pub fn folder(&self, cache: &Path) -> PathBuf {
        let name = format!("{}-{}", self.name, self.version);
        cache.join("packages").join(name)
    }

    pub fn is_installed(&self, cache: &Path) -> bool {
        self.folder(cache).join(COMPLETE).exists()
    }

    pub async fn install(&self, cache: &Path, step: &Step) -> Result<()> {
        let _lock = lock(cache, step).await?;
        if self.is_installed(cache) {
            return Ok(());
        }
        let folder = self.folder(cache);
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        let wanted = format!("{}={}", self.name, self.version);
        let builds = Pins::load()?.builds.remove(&format!("{OS}-{ARCH}"));
        let pinned = builds.and_then(|mut it| it.remove(&wanted));
        let mut command = installer(cache, step).await?;
        command
            .args(["create", "--yes", "--quiet", "--override-channels"])
            .args(["--channel", "conda-forge", "--prefix"])
            .arg(&folder)
            .arg(match &pinned {
                Some(pinned) => format!("{wanted}={}", pinned.build),
                None => wanted,
            });
        let output = process::run(command, None).await?;
        if !output.status.success() {
            bail!(
                "cannot install {self} from conda-forge; check the network, or put the program on PATH\n{}{}",
                String::from_utf8_lossy(&output.stdout),
                String::from_utf8_lossy(&output.stderr).trim_end()
            );
        }
        pinned.map(|it| self.verify(&folder, &it)).transpose()?;
        fs::write(folder.join(COMPLETE), "")
            .with_context(|| format!("{self} was not installed into {}", folder.display()))
    }

    /// The installer has held the download to the checksum in the channel's index, and noted that.
    fn verify(&self, folder: &Path, pinned: &PackageBuild) -> Result<()> {
        let note = format!(
            "conda-meta/{}-{}-{}.json",
            self.name, self.version, pinned.build
        );
        let note = fs::read(folder.join(note))
            .with_context(|| format!("{self} was not installed into {}", folder.display()))?;
        let note: serde_json::Value = serde_json::from_slice(&note)?;
        if note["sha256"] != *pinned.sha256 {
            bail!(
                "{self} has the SHA-256 {}, not {}, so it is not used; check your conda mirror, or put the program on PATH",
                note["sha256"],
                pinned.sha256
            );
        }
        Ok(())
    }
}

/// One lock for all packages, since they share the installer's own downloads.
async fn lock(cache: &Path, step: &Step) -> Result<File> {
    let unusable = || {
        let cache = cache.display();
        format!("cannot write to the cache {cache}; set STACKCTL_CACHE_DIR to another folder")
    };
    fs::create_dir_all(cache.join("packages")).with_context(unusable)?;
    let file = File::create(cache.join("install.lock")).with_context(unusable)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => step.progress("waiting for another install"),
            Err(TryLockError::Error(cause)) => return Err(cause).with_context(unusable),
        }
        interrupt::pause(Duration::from_millis(500)).await?;
    }
}

/// What the user also agrees to with an install, if no installer is at hand.
pub(super) fn installer_notice(cache: &Path) -> &'static str {
    let is_at_hand = installer_on_path().is_some() || cache.join("micromamba").exists();
    match env::var_os("STACKCTL_MICROMAMBA_URL") {
        _ if is_at_hand => "",
        Some(_) => ", after downloading the installer micromamba from your mirror",
        None => ", after downloading the installer micromamba from GitHub",
    }
}

fn installer_on_path() -> Option<PathBuf> {
    INSTALLERS.iter().find_map(|name| which::which(name).ok())
}

async fn installer(cache: &Path, step: &Step) -> Result<Command> {
    if let Some(program) = installer_on_path() {
        return Ok(Command::new(program));
    }
    let program = cache.join("micromamba");
    if !program.exists() {
        let pin = Pins::load()?.micromamba;
        let build = pin.build.get(&format!("{OS}-{ARCH}")).with_context(|| {
            format!(
                "no micromamba is pinned for {OS} on {ARCH}; install micromamba, mamba or conda"
            )
        })?;
        let release = env::var("STACKCTL_MICROMAMBA_URL").unwrap_or(pin.release);
        let url = format!("{}/{}", release.trim_end_matches('/'), build.file);
        step.progress("downloading micromamba");
        interrupt::or_interrupted(download::program(&url, &build.sha256, &program))
            .await?
            .context("cannot fetch micromamba; install micromamba, mamba or conda yourself, or name a mirror in STACKCTL_MICROMAMBA_URL")?;
    }
    let mut command = Command::new(program);
    command.env("MAMBA_ROOT_PREFIX", cache.join("mamba"));
    Ok(command)
}
