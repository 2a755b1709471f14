//! Puts an import's files into the stack's folder, over nothing but what a killed import has left.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use super::{Files, STACK_FILE};
use crate::diagnostic::Diagnostic;
use crate::files::{remove_if_present, write_shared};

/// The stack's file comes last, and whole, so that it marks the import as done.
pub(super) fn write(folder: &Path, files: &Files, stack: &str) -> Result<()> {
    let contents: BTreeMap<_, _> = (files.iter())
        .map(|(path, content)| (folder.join(path), content))
        .collect();
    // Each values file, and each chart's folder.
    let places = files.iter().map(|(path, _)| path.iter().take(2).collect());
    let places: BTreeSet<PathBuf> = places.chain([STACK_FILE.into()]).collect();
    for place in places.iter().map(|place| folder.join(place)) {
        let is_ours = |entry: walkdir::DirEntry| match contents.get(entry.path()) {
            Some(whole) => {
                entry.file_type().is_file()
                    && fs::read(entry.path()).is_ok_and(|begun| whole.starts_with(&begun))
            }
            None => {
                entry.file_type().is_dir() && contents.keys().any(|it| it.starts_with(entry.path()))
            }
        };
        let mut entries = WalkDir::new(&place).follow_root_links(false).into_iter();
        if place.symlink_metadata().is_ok() && !entries.all(|it| it.is_ok_and(is_ours)) {
            bail!(taken(&place));
        }
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for (path, content) in contents {
        remove_if_present(&path)?;
        write_new(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    write_shared(&folder.join(STACK_FILE), stack)
}

pub(super) fn taken(path: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} exists, so nothing was written", path.display()))
        .help("import into a new folder with `--config FOLDER`, and copy what you need from there")
}

/// In place: a temporary file that a kill left beside it would look like the user's.
fn write_new(path: &Path, content: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = OpenOptions::new();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    file.write_all(content)
}
