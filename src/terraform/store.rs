//! Reading and writing state wherever it is kept, with no root module and no providers.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::module::backend_files;
use super::{Location, State, Terraform};
use crate::files::{create_private_directory, read_if_present, write_private};

impl Terraform {
    pub async fn read_state(&self, location: &Location) -> Result<State> {
        let text = match location {
            Location::File(path) => read_state_file(path)?,
            _ => {
                let text = self.ask_backend(location, &["state", "pull"], None).await;
                if text.as_ref().is_err_and(is_refused_a_first_state) {
                    return Ok(State::default());
                }
                text.with_context(|| format!("cannot read the state at {location}"))?
            }
        };
        State::parse(text, location)
    }

    pub async fn write_state(&self, location: &Location, text: &str) -> Result<()> {
        match location {
            Location::File(path) => {
                path.parent().map(create_private_directory).transpose()?;
                write_private(path, text)
            }
            _ => {
                let arguments = ["state", "push", "-force", "-"];
                let pushed = self.ask_backend(location, &arguments, Some(text)).await;
                pushed
                    .map(drop)
                    .with_context(|| format!("cannot write the state at {location}"))
            }
        }
    }

    /// The names for which `written.for_cluster(name)` may hold state.
    pub async fn list_clusters(&self, written: &Location) -> Result<Vec<String>> {
        if let Location::File(path) = written {
            return folder_names(&path.with_file_name(""));
        }
        let listing = self
            .ask_backend(&written.index(), &["workspace", "list"], None)
            .await
            .with_context(|| {
                format!("cannot list the stack's other states in the backend of {written}")
            })?;
        let names = listing.lines().map(|line| line.trim_matches(['*', ' ']));
        Ok(names
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect())
    }

    /// Has [`Self::list_clusters`] give this name, where the state itself is not enough for that.
    pub async fn add_to_index(&self, written: &Location, name: &str) -> Result<()> {
        if matches!(written, Location::Azurerm { .. } | Location::Gcs { .. }) {
            let arguments = ["workspace", "select", "-or-create", name];
            let added = self.ask_backend(&written.index(), &arguments, None).await;
            added.with_context(|| format!("cannot add the cluster to the stack's list of states in the backend of {written}"))?;
        }
        Ok(())
    }

    async fn ask_backend(
        &self,
        location: &Location,
        arguments: &[&str],
        stdin: Option<&str>,
    ) -> Result<String> {
        let folder = TempDir::new()?;
        for (name, text) in backend_files(location) {
            write_private(&folder.path().join(name), &text)?;
        }
        // `init` sets up the backend first, and then fails for want of the state's providers,
        // which are not needed here. So its error counts only if the backend is not set up.
        let initialized = self.run_init(folder.path(), &["-plugin-dir=."]).await;
        if !folder.path().join(".terraform/terraform.tfstate").exists() {
            initialized?;
        }
        self.output(folder.path(), arguments, stdin).await
    }
}

/// Where `gcs` and `azurerm` find no state, they take the lock to write an empty one. So if a read is
/// refused that lock, there is none.
fn is_refused_a_first_state(error: &anyhow::Error) -> bool {
    let said = Vec::from_iter(format!("{error:#}").split_whitespace().map(str::to_owned)).join(" ");
    let is_about_the_lock =
        said.contains(".tflock\" failed") || said.contains("failed to lock azure state");
    is_about_the_lock && said.contains("403")
}

/// Terraform empties the file before it writes it, and keeps the version before beside it.
fn read_state_file(path: &Path) -> Result<String> {
    let Some(text) = read_if_present(path)? else {
        return Ok(String::new());
    };
    let backup = path.with_added_extension("backup");
    if text.trim().is_empty() && backup.metadata().is_ok_and(|file| file.len() > 0) {
        bail!(
            "{} is empty, as a write was cut short; the state before the last change is in {}: copy that over it",
            path.display(),
            backup.display()
        );
    }
    Ok(text)
}

pub fn folder_names(parent: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(parent) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", parent.display()))?,
    };
    Ok(entries
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect())
}
