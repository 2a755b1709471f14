//! The copy of the state that is left when Terraform cannot save to its backend.
//!
//! Terraform writes it beside the root module. If the disk is too full for that too, it prints the
//! state, and we find it a place.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Location, State};
use crate::diagnostic::Diagnostic;
use crate::files::remove_if_present;

const FILE: &str = "errored.tfstate";
const SPARE_PREFIX: &str = "stackctl-errored-";

pub struct RescueCopy {
    module: PathBuf,
    /// In the module's folder, or on another disk with a link from there.
    path: PathBuf,
}

impl RescueCopy {
    pub fn find(module: &Path) -> Option<Self> {
        let named = module.join(FILE);
        named.symlink_metadata().ok()?;
        Some(Self {
            module: module.to_owned(),
            path: fs::read_link(&named).unwrap_or(named),
        })
    }

    pub(super) fn keep(module: &Path, state: &str) -> Result<Self> {
        // Memory comes last, as it does not outlive a reboot.
        let folders = [
            Some(module.to_owned()),
            dirs::home_dir(),
            Some(std::env::temp_dir()),
            Some("/dev/shm".into()),
        ];
        let named = module.join(FILE);
        // What Terraform got to write of it only takes up room.
        let _ = fs::write(&named, "");
        let mut path = (folders.into_iter().flatten())
            .find_map(|folder| write_new(&folder, state).ok())
            .context("Terraform could not save its state, and no disk has room for a copy")?;
        if fs::rename(&path, &named).is_ok() {
            path = named;
        } else {
            // Should the link fail too, the empty file still stops the next run.
            let link = named.with_extension("link");
            let _ = symlink(&path, &link).and_then(|()| fs::rename(&link, &named));
        }
        let module = module.to_owned();
        Ok(Self { module, path })
    }

    /// Refuses unless the backend has been given this copy since. A run that holds the lock then removes it.
    pub fn check_saved(
        &self,
        saved: Option<&State>,
        location: &Location,
        program: &str,
        has_lock: bool,
    ) -> Result<()> {
        match saved.is_some_and(|it| self.is_saved_as(it)) {
            true if has_lock => self.discard(),
            true => Ok(()),
            false => Err(self.refusal(location, program).into()),
        }
    }

    fn is_saved_as(&self, saved: &State) -> bool {
        let text = fs::read_to_string(&self.path).unwrap_or_default();
        let is_whole = !text.trim().is_empty();
        let copy = State::parse(text, &Location::File(self.path.clone()));
        is_whole && copy.is_ok_and(|copy| copy.has_resources_of(saved))
    }

    fn discard(&self) -> Result<()> {
        remove_if_present(&self.path)?;
        remove_if_present(&self.module.join(FILE))
    }

    pub fn refusal(&self, location: &Location, program: &str) -> Diagnostic {
        let quoted = |path: &Path| {
            let text = path.to_string_lossy();
            shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
        };
        let copy = quoted(&self.path);
        let command = match location {
            Location::File(path) => format!("cp {copy} {}", quoted(path)),
            _ => format!(
                "{program} -chdir={} state push {copy}",
                quoted(&self.module)
            ),
        };
        Diagnostic::error(format!(
            "Terraform could not save its state at {location}; the only record of its last changes is {}",
            self.path.display()
        ))
        .help(format!("keep that file, fix the cause, and save it with: {command}"))
        .help(format!(
            "nothing is planned until then; to go on without those changes, delete {}",
            self.module.join(FILE).display()
        ))
    }
}

fn write_new(folder: &Path, state: &str) -> Result<PathBuf> {
    let mut file = tempfile::Builder::new()
        .prefix(SPARE_PREFIX)
        .suffix(".tfstate")
        .tempfile_in(folder)?;
    file.write_all(state.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path().keep()?)
}
