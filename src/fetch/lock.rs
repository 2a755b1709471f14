//! `stack.lock`: what each chart, URL, git ref, Terraform provider, host's key and host's program came to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::git;
use crate::diagnostic::Diagnostic;
use crate::{config, yaml};

pub(crate) const FILE: &str = "stack.lock";
const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Chart,
    File,
    Git,
    Provider,
    /// Its address is the host's login.
    HostKey,
    /// One that hosts download. Its address is its path in a mirror.
    Program,
}

/// What the config asks for. It holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    pub address: String,
    /// A chart's version or range, or a git ref.
    pub requested: Option<String>,
    /// The module that a provider is for. With none, it is for the cluster's platform.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pin {
    /// A chart's version, a commit, or a host's public key.
    #[serde(alias = "key")]
    pub version: Option<String>,
    /// Of the content alone, so that it is the same from every mirror.
    #[serde(default)]
    pub sha256: String,
    /// A provider's, as Terraform writes them. Its `sha256` is that of these, and is not stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<String>,
}

/// A cluster has its own pins, so that one can be upgraded before the next.
#[derive(Clone, Default, PartialEq)]
pub struct Lock(BTreeMap<Key, BTreeMap<String, Pin>>);

#[derive(Deserialize)]
struct Entry {
    #[serde(flatten)]
    key: Key,
    #[serde(flatten)]
    pin: Pin,
    clusters: Vec<String>,
}

/// A pin that was added, moved or removed.
#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub key: Key,
    pub before: Option<Pin>,
    pub after: Option<Pin>,
    pub clusters: Vec<String>,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(component) = &self.component {
            return write!(formatter, "{} in {component}", self.address);
        }
        match (self.kind, &self.requested) {
            (Kind::Git, Some(reference)) => write!(formatter, "{} at {reference}", self.address),
            (_, Some(version)) => write!(formatter, "{} {version}", self.address),
            (_, None) => formatter.write_str(&self.address),
        }
    }
}

impl Pin {
    pub fn of_provider(version: Option<String>, hashes: Vec<String>) -> Self {
        Self {
            version,
            sha256: crate::hash::sha256(hashes.concat()),
            hashes,
        }
    }

    pub fn of_host_key(key: String) -> Self {
        Self {
            sha256: crate::hash::sha256(&key),
            version: Some(key),
            hashes: Vec::new(),
        }
    }

    pub fn of_program(sha256: String) -> Self {
        Self {
            version: None,
            sha256,
            hashes: Vec::new(),
        }
    }

    /// The version, or else enough of the commit or the hash to tell it from others.
    pub fn short(&self) -> &str {
        match self.version.as_deref().unwrap_or(&self.sha256) {
            hash if git::is_commit(hash) => &hash[..12],
            version => version,
        }
    }

    pub fn check(&self, found: &str) -> Result<()> {
        ensure!(
            found == self.sha256,
            "its content is not what {FILE} pins: the SHA-256 is {found}, not {}; if you trust the change, run `stackctl lock --upgrade`",
            self.sha256
        );
        Ok(())
    }
}

impl Lock {
    /// `None` if the stack has no lock file.
    pub fn read(folder: &Path) -> Result<Option<Self>, Diagnostic> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        Self::parse(&config::read_text(&path)?).map(Some).map_err(|error| {
            Diagnostic::error(format!("cannot read {}: {error}", path.display()))
                .help("restore the file from git (in a merge conflict, take either side), and run `stackctl lock`")
        })
    }

    fn parse(text: &str) -> Result<Self> {
        ensure!(!text.contains("\n<<<<<<<"), "it has a merge conflict");
        let mut document = yaml::documents(text)?
            .pop()
            .ok_or_else(|| anyhow!("it is empty"))?;
        let format = document["format"]
            .as_u64()
            .ok_or_else(|| anyhow!("it has no `format`"))?;
        ensure!(format <= FORMAT, "a newer stackctl wrote it");
        let entries: Option<Vec<Entry>> = serde_json::from_value(document["sources"].take())?;
        let mut lock = Self::default();
        for Entry {
            key,
            mut pin,
            clusters,
        } in entries.unwrap_or_default()
        {
            if key.kind == Kind::Provider {
                ensure!(
                    pin.version.is_some() && !pin.hashes.is_empty(),
                    "{key} lacks its `version` or its `hashes`"
                );
                pin = Pin::of_provider(pin.version, pin.hashes);
            }
            if key.kind == Kind::HostKey {
                let public_key = pin.version.ok_or_else(|| anyhow!("{key} lacks its `key`"));
                pin = Pin::of_host_key(public_key?);
            }
            // Both become paths and arguments.
            ensure!(
                pin.sha256.len() == 64 && git::is_commit(&pin.sha256),
                "the `sha256` of {key} is not 64 hexadecimal digits"
            );
            let has_commit = pin.version.as_deref().is_some_and(git::is_commit);
            ensure!(
                has_commit || key.kind != Kind::Git,
                "the `version` of {key} is not a commit"
            );
            for cluster in clusters {
                lock.set(key.clone(), cluster, pin.clone());
            }
        }
        Ok(lock)
    }

    /// Sorted, with a blank line between entries, so that branches merge well.
    pub fn text(&self) -> String {
        let mut text = format!(
            "# Written by `stackctl lock`. Commit it with the stack.\nformat: {FORMAT}\nsources:\n"
        );
        for (key, pins) in &self.0 {
            for (pin, clusters) in grouped(pins.iter().map(|(cluster, pin)| (pin, cluster))) {
                let _ = write!(text, "\n  - kind: {:?}\n", key.kind);
                let fields = [
                    ("address", json!(key.address)),
                    ("requested", json!(key.requested)),
                    ("component", json!(key.component)),
                    match key.kind {
                        Kind::HostKey => ("key", json!(pin.version)),
                        _ => ("version", json!(pin.version)),
                    },
                    match key.kind {
                        Kind::HostKey => ("sha256", json!(null)),
                        Kind::Provider => ("hashes", json!(pin.hashes)),
                        _ => ("sha256", json!(pin.sha256)),
                    },
                    ("clusters", json!(clusters)),
                ];
                for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    let _ = writeln!(text, "    {name}: {}", crate::json::as_yaml(value));
                }
            }
        }
        text
    }

    /// A cluster that the file does not list yet gets the pin that all others agree on.
    pub fn pin(&self, key: &Key, cluster: &str) -> Option<&Pin> {
        let pins = self.0.get(key)?;
        let first = pins.values().next();
        (pins.get(cluster)).or_else(|| first.filter(|first| pins.values().all(|pin| pin == *first)))
    }

    /// Those of a module or, with no component, of the platform. By address.
    pub fn providers(&self, cluster: &str, component: Option<&str>) -> BTreeMap<String, Pin> {
        let keys = (self.0.keys())
            .filter(|it| it.kind == Kind::Provider && it.component.as_deref() == component);
        let is_listed = keys.clone().any(|it| self.0[it].contains_key(cluster));
        let keys = keys.filter(|it| !is_listed || self.0[it].contains_key(cluster));
        (keys.filter_map(|key| Some((key.address.clone(), self.pin(key, cluster)?.clone()))))
            .collect()
    }

    pub fn set_providers(
        &mut self,
        cluster: &str,
        component: Option<&str>,
        providers: BTreeMap<String, Pin>,
    ) {
        self.replace(Kind::Provider, cluster, component, providers);
    }

    fn replace(
        &mut self,
        kind: Kind,
        cluster: &str,
        component: Option<&str>,
        all: BTreeMap<String, Pin>,
    ) {
        self.0.retain(|key, pins| {
            if key.kind == kind && key.component.as_deref() == component {
                pins.remove(cluster);
            }
            !pins.is_empty()
        });
        for (address, pin) in all {
            let key = Key {
                kind,
                address,
                requested: None,
                component: component.map(str::to_owned),
            };
            self.set(key, cluster.to_owned(), pin);
        }
    }

    /// The cluster's own pins of a kind, by address.
    pub fn all_of(&self, kind: Kind, cluster: &str) -> BTreeMap<String, Pin> {
        let of_kind = self.0.iter().filter(|(key, _)| key.kind == kind);
        let own = of_kind.filter_map(|(key, pins)| Some((&key.address, pins.get(cluster)?)));
        own.map(|(address, pin)| (address.clone(), pin.clone()))
            .collect()
    }

    pub fn set_all(&mut self, kind: Kind, cluster: &str, all: BTreeMap<String, Pin>) {
        self.replace(kind, cluster, None, all);
    }

    pub fn sources(&self) -> usize {
        self.0.len()
    }

    pub fn set(&mut self, key: Key, cluster: String, pin: Pin) {
        self.0.entry(key).or_default().insert(cluster, pin);
    }

    pub fn retain_clusters(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.0.retain(|_, pins| {
            pins.retain(|cluster, _| is_kept(cluster));
            !pins.is_empty()
        });
    }

    pub fn changes_since(&self, older: &Self) -> Vec<Change> {
        let locks = [older, self];
        let places: BTreeSet<_> = (locks.iter().flat_map(|lock| &lock.0))
            .flat_map(|(key, pins)| pins.keys().map(move |cluster| (key, cluster)))
            .collect();
        let moved = places.into_iter().filter_map(|(key, cluster)| {
            let [before, after] = locks.map(|lock| lock.0.get(key)?.get(cluster));
            (before != after).then_some(((key, before, after), cluster))
        });
        let change =
            |((key, before, after), clusters): ((&Key, Option<&Pin>, Option<&Pin>), _)| Change {
                key: key.clone(),
                before: before.cloned(),
                after: after.cloned(),
                clusters,
            };
        grouped(moved).into_iter().map(change).collect()
    }
}

fn grouped<'a, T: Ord>(items: impl Iterator<Item = (T, &'a String)>) -> BTreeMap<T, Vec<String>> {
    let mut groups = BTreeMap::<T, Vec<String>>::new();
    for (item, cluster) in items {
        groups.entry(item).or_default().push(cluster.clone());
    }
    groups
}
