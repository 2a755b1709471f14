//! What a helmfile's templates may have read: its files, and the environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Map;

use super::state::{State, inherited, is_likely_secret};
use crate::object::workload::items;
use crate::ops::import::vocabulary::Vocabulary;
use crate::{config, git, interrupt};

impl State {
    /// Its own, and those that it names.
    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let environments = self.body["environments"].as_object().into_iter();
        let users = (environments.flat_map(Map::values))
            .chain(items(&self.body["releases"]))
            .chain([&self.body]);
        (users.flat_map(|it| items(&it["values"])))
            .chain(items(&self.body["bases"]))
            .filter_map(|it| Some(self.folder.join(it.as_str()?)))
            .chain([self.file.clone()])
    }

    /// Those that its templates may have read, with their values. Any may be a secret.
    pub(super) fn environment_variables(&self) -> BTreeMap<String, String> {
        let files = (self.files())
            .filter(|it| *it == self.file || it.extension().is_some_and(|it| it == "gotmpl"));
        let templates = String::from_iter(files.filter_map(|it| config::read_text(&it).ok()));
        let is_quoted = |name: &str| {
            (['"', '`'].iter()).any(|it| templates.contains(&format!("{it}{name}{it}")))
        };
        // A template may also compute the name.
        (inherited().filter(|it| is_quoted(&it.0) || is_likely_secret(it))).collect()
    }
}

/// Of what is committed, and of the helmfile's own files that have yet to be.
pub(super) async fn vocabulary(states: impl Iterator<Item = &State>) -> Result<Vocabulary> {
    let named = states.flat_map(State::files);
    let files = BTreeSet::from_iter(named.filter_map(|it| it.canonicalize().ok()));
    let mut vocabulary = Vocabulary::default();
    for file in &files {
        if !git::tracks_or_ignores(file).await {
            vocabulary.learn(&config::read_text(file).unwrap_or_default());
        }
    }
    let mut checkouts = BTreeSet::new();
    for folder in BTreeSet::from_iter(files.iter().map(|it| config::folder_of(it))) {
        checkouts.extend(git::checkout_of(folder).await);
    }
    for checkout in checkouts {
        vocabulary.learn(&git::tracked_text(&checkout).await);
    }
    interrupt::check()?;
    Ok(vocabulary)
}
