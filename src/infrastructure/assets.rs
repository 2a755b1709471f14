//! A cluster's `asset_dir`. It may also hold the user's files, so ours stay in marked folders.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::files::{create_private_directory, read_if_present, remove_if_present, write_private};

const MARK_FILE: &str = ".gitignore";
const COMPONENTS: &str = "components";
const FOLDER_MARK: &str = "# stackctl owns this folder, and deletes it with the cluster.\n*\n";
const ROOT_MARK: &str = "# Written by stackctl, since this folder holds keys.\n*\n";

#[derive(Clone, Copy)]
pub(super) enum Folder {
    /// The kubeconfig.
    Auth,
    ControlPlane,
    State,
    /// The root module, and the lock of the whole `asset_dir`.
    Terraform,
}

impl Folder {
    /// In the order of removal: the lock goes last.
    const ALL: [Self; 4] = [Self::Auth, Self::ControlPlane, Self::State, Self::Terraform];

    fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::ControlPlane => "control-plane",
            Self::State => "state",
            Self::Terraform => "terraform",
        }
    }
}

#[derive(Clone)]
pub(super) struct Assets {
    root: PathBuf,
}

impl Assets {
    pub(super) fn new(root: &Path) -> Self {
        let root = root.to_owned();
        Self { root }
    }

    /// A module's part of it, which has the same folders as the whole.
    pub(super) fn of_component(&self, name: &str) -> Self {
        Self::new(&self.root.join(COMPONENTS).join(name))
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Where the folder is, or would be.
    pub(super) fn path(&self, folder: Folder) -> PathBuf {
        self.root.join(folder.name())
    }

    /// Makes the folder if need be. One that holds somebody else's files is refused.
    pub(super) fn folder(&self, folder: Folder) -> Result<PathBuf> {
        let path = self.path(folder);
        if self.owns(folder)? {
            return Ok(path);
        }
        self.check_free(folder)?;
        self.create()?;
        create_private_directory(&path)?;
        mark(&path, FOLDER_MARK)?;
        Ok(path)
    }

    pub(super) fn create(&self) -> Result<()> {
        fs::create_dir_all(&self.root)
            .with_context(|| format!("cannot create the asset_dir {}", self.root.display()))?;
        // Among the user's own files, a catch-all would hide those from git as well.
        if entries(&self.root)?.is_empty() {
            mark(&self.root, ROOT_MARK)?;
        }
        Ok(())
    }

    pub(super) fn check_free(&self, folder: Folder) -> Result<()> {
        let path = self.path(folder);
        let found = entries(&path)?;
        // An empty mark is one that a run was killed while writing.
        let is_unfinished = |entry: &PathBuf| {
            entry.ends_with(MARK_FILE) && entry.metadata().is_ok_and(|file| file.len() == 0)
        };
        if found.iter().all(is_unfinished) || self.owns(folder)? {
            return Ok(());
        }
        bail!(
            "{} holds files that stackctl did not write; move them away, or set another asset_dir",
            path.display()
        )
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.path(Folder::Auth).join("kubeconfig")
    }

    pub(super) fn write_kubeconfig(&self, text: &str) -> Result<PathBuf> {
        self.folder(Folder::Auth)?;
        write_private(&self.kubeconfig(), text)?;
        Ok(self.kubeconfig())
    }

    /// Removes our folders, and the `asset_dir` itself if we made it and nothing else is there.
    pub(super) fn remove(&self) -> Result<()> {
        for folder in Folder::ALL {
            if self.owns(folder)? {
                remove_marked(&self.path(folder))?;
            }
        }
        self.remove_if_empty()
    }

    pub(super) fn remove_if_empty(&self) -> Result<()> {
        let _ = fs::remove_dir(self.root.join(COMPONENTS));
        if has_mark(&self.root, ROOT_MARK)? && entries(&self.root)?.len() == 1 {
            remove_marked(&self.root)?;
        }
        Ok(())
    }

    fn owns(&self, folder: Folder) -> Result<bool> {
        has_mark(&self.path(folder), FOLDER_MARK)
    }
}

/// Written in place: a temporary file beside it would look foreign to a run that starts now.
fn mark(folder: &Path, text: &str) -> Result<()> {
    let path = folder.join(MARK_FILE);
    let mut options = fs::OpenOptions::new();
    let file = options.write(true).create(true).truncate(false).open(&path);
    file.and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn has_mark(folder: &Path, text: &str) -> Result<bool> {
    Ok(folder.is_dir() && read_if_present(&folder.join(MARK_FILE))?.as_deref() == Some(text))
}

/// The mark goes last, so that a removal that is cut short can be finished.
fn remove_marked(folder: &Path) -> Result<()> {
    for entry in entries(folder)? {
        if !entry.ends_with(MARK_FILE) {
            remove_if_present(&entry)?;
        }
    }
    remove_if_present(&folder.join(MARK_FILE))?;
    // A link or a mount point was put there by the user, and stays.
    let _ = fs::remove_dir(folder);
    Ok(())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot list {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_the_users_is_neither_used_nor_removed() {
        let root = tempfile::tempdir().unwrap();
        let theirs = root.path().join("terraform/main.tf");
        fs::create_dir(theirs.parent().unwrap()).unwrap();
        fs::write(&theirs, "mine").unwrap();
        let assets = Assets::new(root.path());

        let refusal = assets.folder(Folder::Terraform).unwrap_err().to_string();
        assert!(refusal.contains("did not write"), "{refusal}");
        assets.write_kubeconfig("key").unwrap();
        assets.remove().unwrap();

        assert_eq!(entries(root.path()).unwrap(), [theirs.parent().unwrap()]);
        assert_eq!(fs::read_to_string(theirs).unwrap(), "mine");
    }
}
