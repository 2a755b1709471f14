//! Finds a platform's or a module's state, and moves it when the `backend` block has changed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::assets::{Assets, Folder};
use super::guards;
use crate::diagnostic::Diagnostic;
use crate::files::{create_private_directory, read_if_present, remove_if_present, write_private};
use crate::plan::{Action, ResourceChange};
use crate::progress::Reporter;
use crate::stack::Cluster;
use crate::terraform::{self, Location, RescueCopy, State, Terraform, folder_names};

/// Where this `asset_dir` last saw the state.
const LAST_LOCATION_FILE: &str = "stackctl-state-location.json";

pub(super) struct Stored {
    pub state: State,
    /// Where the state is now, and where Terraform must work on it.
    pub location: Location,
    /// Where the config wants it, if that is elsewhere.
    pub destination: Option<Location>,
}

impl Stored {
    /// `gcs` and `azurerm` cannot plan from no state without writing one, so an empty file stands in.
    pub(super) fn location_for_a_preview(&self, folder: &Path) -> Location {
        match self.location {
            Location::Gcs { .. } | Location::Azurerm { .. } if self.state.text.is_empty() => {
                Location::File(folder.join("none.tfstate"))
            }
            _ => self.location.clone(),
        }
    }

    /// The line of the plan that says that it moves.
    pub(super) fn move_change(&self, reporter: &Reporter) -> Option<ResourceChange> {
        let (from, to) = (&self.location, self.destination.as_ref()?);
        // The places may be paths, which must not make the plan differ between clones.
        reporter.note(format!(
            "The backend has changed: state moves from {from} to {to}"
        ));
        Some(state_change("migrate it to the new backend"))
    }
}

pub(super) fn state_change(detail: &str) -> ResourceChange {
    ResourceChange::new("state", Action::Update).detail(detail)
}

pub(super) struct Backend<'a> {
    pub cluster: &'a Cluster,
    /// `None` for the platform.
    pub component: Option<&'a str>,
    pub assets: &'a Assets,
    pub terraform: Terraform,
}

impl Backend<'_> {
    pub(super) async fn find(&self) -> Result<Stored> {
        let wanted = match self.component {
            Some(name) => Location::of_component(self.cluster, name, self.assets.root())?,
            None => Location::of(self.cluster)?,
        };
        let last = self.last_location()?;
        let mut stored = Stored {
            state: self.terraform.read_state(&wanted).await?,
            location: wanted,
            destination: None,
        };
        if !last.is_same_place(&stored.location) {
            let earlier = self.terraform.read_state(&last).await.with_context(|| {
                format!(
                    "the backend has changed, and the earlier one cannot be read; if it is gone for good, delete {}",
                    self.last_location_file().display()
                )
            })?;
            stored = self.choose(stored, earlier, last)?;
        }
        guards::check_not_moved(self.cluster, &stored.state, &stored.location)?;
        if self.component.is_none() {
            guards::check_ownership(self.cluster, &stored.state, &stored.location)?;
            guards::check_platform(self.cluster, &stored.state)?;
        }
        Ok(stored)
    }

    /// Refuses while Terraform's last changes are only in a rescue copy. Once the backend has them,
    /// a run that holds the lock removes the copy.
    pub(super) async fn check_saved(&self, has_lock: bool) -> Result<()> {
        let Some(rescue) = self.rescue_copy() else {
            return Ok(());
        };
        let location = self.last_location()?;
        let saved = self.terraform.read_state(&location).await.ok();
        rescue.check_saved(
            saved.as_ref(),
            &location,
            self.terraform.program.name,
            has_lock,
        )
    }

    pub(super) fn rescue_copy(&self) -> Option<RescueCopy> {
        let folder = self.assets.path(Folder::Terraform);
        RescueCopy::find(
            &self
                .component
                .map_or(folder.clone(), |_| terraform::copy::path(&folder)),
        )
    }

    fn choose(&self, wanted: Stored, earlier: State, last: Location) -> Result<Stored> {
        let moved_elsewhere = earlier
            .moved_to()
            .is_some_and(|place| place != wanted.location.to_string());
        match (earlier.has_resources(), wanted.state.has_resources()) {
            (true, true) if !wanted.state.continues(&earlier) => bail!(
                Diagnostic::error(format!(
                    "the backend has changed, but {last} and {} hold different state",
                    wanted.location
                ))
                .at(&self.cluster.span)
                .help(format!(
                    "restore the backend, or choose an empty place; to use the new backend's state as it is, delete {} and any state in the asset_dir",
                    self.last_location_file().display()
                ))
            ),
            (has_earlier, false) if has_earlier || moved_elsewhere => Ok(Stored {
                state: earlier,
                location: last,
                destination: Some(wanted.location),
            }),
            _ => Ok(wanted),
        }
    }

    /// An empty place may mean that the cluster exists, under another tool or another name.
    pub(super) async fn check_creation(&self, declared: &[String]) -> Result<()> {
        let written = Location::as_written(self.cluster)?;
        let lokoctl = Location::File(
            self.assets
                .path(Folder::Terraform)
                .join("terraform.tfstate"),
        );
        for location in written.iter().chain([&lokoctl]) {
            if self.terraform.read_state(location).await?.has_resources() {
                bail!(guards::foreign_state(self.cluster, location));
            }
        }
        if !guards::is_remote(self.cluster) {
            return Ok(());
        }
        for location in self.neighbours(written.as_ref(), declared).await? {
            let state = match (self.terraform.read_state(&location).await, &location) {
                (Ok(state), _) => state,
                // A folder beside ours may be anybody's, and hold anything.
                (Err(_), Location::File(_)) => continue,
                (Err(error), _) => return Err(error),
            };
            if guards::is_undeclared_cluster(self.cluster, &state, declared) {
                let name = state.owner().unwrap_or_default().cluster;
                bail!(guards::renamed_cluster(self.cluster, &name, &location));
            }
        }
        Ok(())
    }

    /// Comes before the first state is written, so that a rename of the cluster will find it.
    pub(super) async fn register(&self) -> Result<()> {
        match Location::as_written(self.cluster)?.filter(|_| self.component.is_none()) {
            Some(written) => (self.terraform.add_to_index(&written, &self.cluster.name)).await,
            None => Ok(()),
        }
    }

    async fn neighbours(
        &self,
        written: Option<&Location>,
        declared: &[String],
    ) -> Result<Vec<Location>> {
        let asset_dir = &self.cluster.asset_dir;
        let mut locations: Vec<_> = folder_names(&asset_dir.with_file_name(""))?
            .iter()
            .map(|name| Location::in_asset_directory(&asset_dir.with_file_name(name)))
            .collect();
        if let Some(written) = written {
            let names = self.terraform.list_clusters(written).await?;
            let undeclared = names.iter().filter(|name| !declared.contains(name));
            locations.extend(undeclared.map(|name| written.for_cluster(name)));
        }
        Ok(locations)
    }

    /// Makes the folder that Terraform will write a state file into.
    pub(super) fn prepare(&self, location: &Location) -> Result<()> {
        let Location::File(path) = location else {
            return Ok(());
        };
        if path.starts_with(self.assets.path(Folder::State)) {
            return self.assets.folder(Folder::State).map(drop);
        }
        path.parent().map(create_private_directory).transpose()?;
        Ok(())
    }

    pub(super) fn remember(&self, location: &Location) -> Result<()> {
        self.assets.folder(Folder::Terraform)?;
        let file = self.last_location_file();
        // A path into the asset_dir would lead a copy of that folder back to the original.
        if location.is_same_place(&Location::in_asset_directory(self.assets.root())) {
            return remove_if_present(&file);
        }
        write_private(&file, &serde_json::to_string(location)?)
    }

    /// The old copy is retired only once the new one has been read back.
    pub(super) async fn migrate(&self, from: &Location, to: &Location) -> Result<()> {
        let step = self.terraform.reporter.step(format!("Move state to {to}"));
        let state = self.terraform.read_state(from).await?;
        if self.terraform.read_state(to).await?.has_resources() {
            bail!("state has appeared at {to} since the plan; plan again");
        }
        self.prepare(to)?;
        self.register().await?;
        self.terraform.write_state(to, &state.text).await?;
        if !self.terraform.read_state(to).await?.continues(&state) {
            bail!("{to} does not hold what was written to it; the state is still at {from}");
        }
        let note = state.forwarding_note(to);
        self.terraform.write_state(from, &note).await?;
        self.remember(to)?;
        step.finish("moved");
        Ok(())
    }

    fn last_location(&self) -> Result<Location> {
        let file = self.last_location_file();
        match read_if_present(&file)? {
            Some(text) => serde_json::from_str(&text)
                .with_context(|| format!("{} is damaged; delete it", file.display())),
            None => Ok(Location::in_asset_directory(self.assets.root())),
        }
    }

    fn last_location_file(&self) -> PathBuf {
        self.assets.path(Folder::Terraform).join(LAST_LOCATION_FILE)
    }
}
