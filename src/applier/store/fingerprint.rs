//! Short hashes that tell whether something changed. None lets its reader guess at a secret.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::hash::sha256;
use crate::object::{ObjectId, fields};

/// Only for values that hold no secret, or that hold their own salt.
pub(crate) fn plain(value: &Value) -> String {
    sha256(value.to_string())[..24].to_owned()
}

/// The cluster's own random salt, kept in a Secret.
#[derive(Clone)]
pub(crate) struct Salt(pub Vec<u8>);

impl Salt {
    pub(crate) fn random() -> anyhow::Result<Self> {
        Ok(Self(crate::random::bytes::<32>()?.into()))
    }

    pub(crate) fn fingerprint(&self, text: &str) -> String {
        sha256([&self.0, text.as_bytes()].concat())[..24].to_owned()
    }
}

/// A set of fields, as the start of each path's fingerprint. A key may be a secret too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Paths(String);

impl Paths {
    const DIGITS: usize = 8;

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn contains(&self, path: &str, salt: &Salt) -> bool {
        let queried = salt.fingerprint(path);
        self.each().any(|it| queried.starts_with(it))
    }

    /// Sorted, so that like objects compress well.
    pub(crate) fn with(&self, paths: &[String], salt: &Salt) -> Self {
        let new: Vec<_> = paths.iter().map(|path| salt.fingerprint(path)).collect();
        let new = new.iter().map(|it| &it[..Self::DIGITS]);
        Self(
            BTreeSet::from_iter(self.each().chain(new))
                .into_iter()
                .collect(),
        )
    }

    fn each(&self) -> impl Iterator<Item = &str> {
        let starts = (0..self.0.len()).step_by(Self::DIGITS);
        starts.filter_map(|start| self.0.get(start..start + Self::DIGITS))
    }
}

/// Covers which fields these managers own and what they hold, and nothing that others write. A
/// hand edit changes one or the other. The UID is the salt.
pub(crate) fn of_live(id: &ObjectId, live: &Value, managers: &[impl AsRef<str>]) -> String {
    let set = fields::owned_set(live, managers);
    let owned = (set != json!({})).then(|| fields::project(live, &set));
    // A chart's `stringData` is owned under that name, and stored under `data`.
    let data = id.is_secret().then(|| &live["data"]);
    plain(&Value::Array(vec![
        live["metadata"]["uid"].clone(),
        set,
        owned.into(),
        json!(data),
    ]))
}

pub(crate) fn uid_prefix(live: &Value) -> String {
    live["metadata"]["uid"]
        .as_str()
        .unwrap_or_default()
        .chars()
        .take(8)
        .collect()
}
