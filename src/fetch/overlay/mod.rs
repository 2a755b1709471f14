//! Overlays, built by the real kustomize. It gets a private copy of exactly the files that the
//! overlay names, decrypted and with remote bases at their pins. So it fetches nothing itself, and
//! the hash of those files says whether an earlier build still holds.

mod copy;
mod gather;
mod stand_in;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use super::cache::{self, FilesHash};
use crate::diagnostic::Diagnostic;
use crate::process;
use crate::tools::Found;
use copy::PrivateCopy;
use stand_in::{Decrypted, Swap};

pub use gather::normalized;

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub struct Overlay {
    /// What messages call it.
    pub name: String,
    /// Whether it takes anything that a cluster may have pinned in its own way.
    pub has_remotes: bool,
    /// Whether a file that could not be decrypted hides even which objects it holds.
    pub is_opaque: bool,
    /// Of its files as they are stored, so with ciphertext in place of each secret.
    pub stored_digest: String,
    pub(super) digest: String,
    root: PathBuf,
    /// By absolute path.
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// Those of them that hold secrets.
    decrypted: BTreeMap<PathBuf, Decrypted>,
    /// The same overlay with a stand-in for each secret, if it has any.
    pub stand_in: Option<Rc<Overlay>>,
}

/// What Flux can add to an overlay's own kustomization.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Additions {
    pub namespace: Option<String>,
    /// From the overlay's folder.
    pub components: Vec<String>,
}

pub fn is_kustomization(file: &Path) -> bool {
    NAMES.iter().any(|name| file.ends_with(name))
}

impl Overlay {
    /// Once all its files are there.
    fn completed(mut self) -> Self {
        let mut hash = FilesHash::default();
        hash.add(&self.root, &[]);
        for (path, content) in &self.files {
            hash.add(path, content);
        }
        self.digest = hash.finish();
        self.stand_in = (!self.decrypted.is_empty()).then(|| self.with_stand_ins().into());
        self
    }

    fn with_stand_ins(&self) -> Self {
        let mut swap = Swap::new(self.files.values().map(Vec::as_slice));
        let files = self.files.iter().map(|(path, content)| {
            let swapped = (self.decrypted.get(path)).map(|it| swap.file(it, content).into_bytes());
            (path.clone(), swapped.unwrap_or_else(|| content.clone()))
        });
        let overlay = Self {
            name: self.name.clone(),
            stored_digest: String::new(),
            digest: String::new(),
            root: self.root.clone(),
            files: files.collect(),
            decrypted: BTreeMap::new(),
            stand_in: None,
            ..*self
        };
        overlay.completed()
    }

    pub(super) async fn build(&self, kustomize: &Found) -> Result<String, Diagnostic> {
        // One file for each overlay, so that the cache does not grow with every edit.
        let memory = cache::path("overlays")
            .ok()
            .filter(|_| self.decrypted.is_empty());
        let memory =
            memory.map(|all| all.join(cache::sha256(self.root.as_os_str().as_encoded_bytes())));
        let heading = |yaml: &str| {
            format!(
                "# {} {} {}",
                kustomize.version,
                self.digest,
                cache::sha256(yaml)
            )
        };
        let earlier = memory
            .as_ref()
            .and_then(|path| fs::read_to_string(path).ok());
        if let Some((first, yaml)) = earlier.as_deref().and_then(|text| text.split_once('\n'))
            && first == heading(yaml)
        {
            return Ok(yaml.to_owned());
        }
        let yaml = (self.run(&kustomize.path).await)
            .map_err(|error| Diagnostic::error(format!("{error:#}")))?;
        if let Some(path) = memory {
            // A read-only cache only means building again next time.
            let _ = cache::write(&path, format!("{}\n{yaml}", heading(&yaml)).as_bytes());
        }
        Ok(yaml)
    }

    async fn run(&self, kustomize: &Path) -> Result<String> {
        let mut copy = PrivateCopy::new()?;
        for (path, content) in &self.files {
            copy.write(path, content, self.decrypted.contains_key(path))?;
        }
        let mut command = Command::new(kustomize);
        // As in Flux, a file may lie outside the overlay's own folder.
        command
            .args(["build", "--load-restrictor=LoadRestrictionsNone"])
            .arg(copy.place_of(&self.root));
        command.env("GIT_ALLOW_PROTOCOL", "none").env("GOGC", "400");
        let output = process::run(command, None).await?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let error = said
                .split_once("Error: ")
                .map_or(&*said, |(_, error)| error);
            let here = copy.place_of(&std::env::current_dir()?).join("");
            let error = error
                .replace(&*here.to_string_lossy(), "")
                .replace(&*copy.top.to_string_lossy(), "");
            bail!("kustomize: {}", error.trim());
        }
        String::from_utf8(output.stdout).context("kustomize's output is not UTF-8")
    }
}
