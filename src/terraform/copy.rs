//! A copy of a user's root module for Terraform to run in, so that nothing is written into the original.
//!
//! The copy lies within folders that have the names of the original's parents, with links to what is in
//! those. So `../modules/network` and `basename(path.cwd)` mean what they meant.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::Files;
use crate::files::{create_private_directory, read_if_present, remove_if_present, write_private};

/// A link to the copy, at a path that stays the same.
const LINK: &str = "module";
const TREE: &str = "tree";
/// What was copied, with each original's size and time.
const COPIED_FILE: &str = "stackctl-copied.json";
const MOST_PARENTS: usize = 8;
/// Terraform's and stackctl's own, at any depth.
const LEFT_OUT: [&str; 4] = [".git", ".stackctl", ".terraform", ".terragrunt-cache"];
/// Terraform would take these for the state of the copy.
const STATES: [&str; 4] = [
    "errored.tfstate",
    "terraform.tfstate",
    "terraform.tfstate.backup",
    "terraform.tfstate.d",
];

/// Where the copy is, or would be.
pub fn path(base: &Path) -> PathBuf {
    base.join(LINK)
}

/// Brings the copy in `base` up to date, but for the files of `code`, and gives its folder.
pub fn update(base: &Path, original: &Path, code: &Files) -> Result<PathBuf> {
    let updated = (|| {
        let names: Vec<_> = original.iter().skip(1).collect();
        let within = Path::new(TREE).join(PathBuf::from_iter(
            &names[names.len().saturating_sub(MOST_PARENTS + 1)..],
        ));
        place(base, &within)?;
        let copy = base.join(&within);
        copy_files(original, &copy, base, code)?;
        // A module that it calls may go further up than it does itself.
        let climbs = |text: &String| {
            (1..=MOST_PARENTS)
                .take_while(|it| text.contains(&"../".repeat(*it)))
                .count()
        };
        let highest = code
            .iter()
            .map(|(path, text)| climbs(path) + climbs(text))
            .max();
        let parents = original.ancestors().zip(copy.ancestors());
        for (original, copy) in parents.take(highest.unwrap_or(0).min(within.iter().count() - 1)) {
            link_neighbours(original, copy)?;
        }
        anyhow::Ok(copy)
    })();
    updated.with_context(|| {
        format!(
            "cannot copy the module {} to {}",
            original.display(),
            base.display()
        )
    })
}

/// When the original has moved, the copy moves too: it may hold what the module has written.
fn place(base: &Path, within: &Path) -> Result<()> {
    let (link, copy, moving) = (path(base), base.join(within), base.join("moving"));
    if fs::read_link(&link).is_ok_and(|it| it == within) && copy.is_dir() {
        return Ok(());
    }
    if let Ok(old) = link.canonicalize() {
        fs::rename(old, &moving)?;
    }
    remove_if_present(&base.join(TREE))?;
    create_private_directory(&copy)?;
    if moving.exists() {
        fs::rename(&moving, &copy)?;
    }
    let _ = fs::remove_file(&link);
    Ok(symlink(within, link)?)
}

/// A file is copied again only if the original has changed, since the module may have rewritten it.
fn copy_files(original: &Path, copy: &Path, base: &Path, code: &Files) -> Result<()> {
    let list = copy.join(COPIED_FILE);
    let before = read_if_present(&list)?.unwrap_or_default();
    let before: BTreeMap<String, String> = serde_json::from_str(&before).unwrap_or_default();
    let mut after = BTreeMap::new();
    let entries = WalkDir::new(original)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    let entries = entries.filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        let is_at_top = |listed| entry.depth() == 1 && listed;
        !(LEFT_OUT.contains(&&*name)
            || is_at_top(STATES.contains(&&*name) || code.contains_key(&*name))
            || base.starts_with(entry.path()))
    });
    // A link that leads nowhere, or in a circle, is nothing to copy.
    for entry in entries.flatten().filter(|it| it.file_type().is_file()) {
        let (name, file) = (
            entry.path().strip_prefix(original)?,
            fs::metadata(entry.path())?,
        );
        let stamp = format!("{} {}.{}", file.len(), file.ctime(), file.ctime_nsec());
        let (target, name) = (copy.join(name), name.to_string_lossy().into_owned());
        if before.get(&name) != Some(&stamp) {
            target.parent().map(create_private_directory).transpose()?;
            remove_if_present(&target)?;
            fs::copy(entry.path(), &target)?;
        }
        after.insert(name, stamp);
    }
    for gone in before.keys().filter(|it| !after.contains_key(*it)) {
        remove_if_present(&copy.join(gone))?;
    }
    match before == after {
        true => Ok(()),
        false => write_private(&list, &serde_json::to_string(&after)?),
    }
}

fn link_neighbours(original: &Path, copy: &Path) -> Result<()> {
    let Some((original, copy)) = original.parent().zip(copy.parent()) else {
        return Ok(());
    };
    // A folder that cannot be listed is one that the module does not need, or Terraform says so.
    for entry in fs::read_dir(original).into_iter().flatten().flatten() {
        let link = copy.join(entry.file_name());
        if fs::read_link(&link).is_ok_and(|it| it != entry.path()) {
            fs::remove_file(&link)?;
        }
        if link.symlink_metadata().is_err() && !LEFT_OUT.iter().any(|it| link.ends_with(it)) {
            symlink(entry.path(), link)?;
        }
    }
    Ok(())
}
