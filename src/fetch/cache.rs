//! Folders of the user's cache. Names in it are hashes, so they give no address away.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub(super) use crate::hash::sha256;
use crate::{files, tools};

/// A hash of files, by their names and their content.
#[derive(Default)]
pub(super) struct FilesHash(Sha256);

impl FilesHash {
    pub(super) fn add(&mut self, name: &Path, content: &[u8]) {
        let Self(hash) = self;
        hash.update(format!("{}\0{}\0", name.display(), content.len()));
        hash.update(content);
    }

    pub(super) fn finish(self) -> String {
        hex::encode(self.0.finalize())
    }
}

/// It may not exist yet.
pub(super) fn path(inner: &str) -> Result<PathBuf> {
    Ok(tools::cache_directory()?.join(inner))
}

/// Where to put something together, before it is renamed to its place in the cache.
pub(super) fn scratch() -> Result<TempDir> {
    let parent = path("partial")?;
    files::create_private_directory(&parent)
        .context("cannot write to the cache; set STACKCTL_CACHE_DIR to another folder")?;
    files::private_folder(&parent)
}

/// Moves a file or a folder that is whole to its place.
pub(super) fn keep(made: &Path, place: &Path) -> Result<()> {
    files::create_private_directory(place.parent().unwrap_or(place))?;
    std::fs::rename(made, place).with_context(|| format!("cannot write {}", place.display()))
}

pub(super) fn write(place: &Path, content: &[u8]) -> Result<()> {
    let scratch = scratch()?;
    let made = scratch.path().join("file");
    std::fs::write(&made, content).with_context(|| format!("cannot write {}", made.display()))?;
    keep(&made, place)
}
