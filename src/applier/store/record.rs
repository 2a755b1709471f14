//! What the cluster remembers of one component, and the ConfigMap that holds it. Released formats
//! must stay readable: add fields with defaults, or raise `FORMAT` and convert.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::claim::Tenant;
use super::fingerprint;
use super::format::{FORMAT, content, stored};
use super::handling::Handling;
use crate::helm::Questions;
use crate::object::ObjectId;

const OBJECTS_KEY: &str = "objects.json.gz";
/// A ConfigMap holds one mebibyte.
const LARGEST: usize = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    pub stack: String,
    pub cluster: String,
    pub component: String,
    /// Shared by the components that came from one config. Another value may mean another repository.
    pub lineage: String,
    pub source: String,
    pub version: Option<String>,
    /// False from the first write of an apply until all is ready.
    pub complete: bool,
    /// Its `recorded` settings.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub settings: Map<String, Value>,
    pub protect: bool,
    pub timeout_seconds: u64,
    pub depends_on: Vec<String>,
    /// Version ranges, by component.
    pub requires: BTreeMap<String, String>,
    pub release: Option<RecordedRelease>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<RecordedModule>,
    /// Releases that it had before, until they are uninstalled.
    pub former_releases: Vec<ReleaseId>,
    /// The UID of a revision that Helm made, in a release that has none of ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted_revision: Option<String>,
    /// Its chart's delete hooks are skipped too, once its block is gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips_hooks: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<RecordedHooks>,
    #[serde(skip_serializing_if = "Handling::is_default")]
    pub handling: Handling,
    /// How many have changed it, which numbers them in its history.
    #[serde(skip_serializing_if = "is_zero")]
    pub applies: u64,
    /// The one that is running, or that was killed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<Apply>,
    /// Until the config is applied again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<u64>,
    /// The components that a `forget` has begun to let go of, with this one last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forgotten_with: Vec<String>,
    #[serde(skip)]
    pub objects: BTreeMap<ObjectId, Entry>,
}

/// Of a component that has hooks among its own objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RecordedHooks {
    /// A fingerprint of all its own objects, when the hooks last ran.
    pub inputs: String,
    /// That was for its install.
    pub is_install: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Apply {
    pub number: u64,
    pub time: String,
    pub user: Option<String>,
    /// The page of the CI run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_url: Option<String>,
    pub commit: Option<String>,
    pub dirty: bool,
    pub version: Option<String>,
    pub outcome: ApplyOutcome,
    pub rollback_to: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ApplyOutcome {
    Succeeded,
    Failed,
    #[default]
    Incomplete,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ReleaseId {
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for ReleaseId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Helm release {}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedRelease {
    pub id: ReleaseId,
    /// 0 until it is deployed.
    pub revision: u64,
    /// A fingerprint of the chart and the values.
    pub inputs: String,
    /// A fingerprint of which of the values are secrets, if any are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets: Option<String>,
    /// What its chart looked up in the cluster, apart from its own objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<RecordedLookup>,
    /// Older records lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
}

/// Enough to say what a Terraform module has left behind once its block is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RecordedModule {
    /// Where its state is, if its own `backend` block says that.
    pub place: Option<String>,
    /// Its `resource` and `module` blocks that have made something.
    pub resources: BTreeSet<String>,
    /// Its state is still the file that plain Terraform left in its folder.
    pub inherits: bool,
    /// The outputs that were made from a secret. Its state does not say, unless the module marks them.
    pub sensitive_outputs: BTreeSet<String>,
    /// Its state does not have these at all.
    pub null_outputs: BTreeSet<String>,
    /// Where secrets have gone in it.
    pub sensitive: Vec<String>,
}

impl RecordedRelease {
    pub(crate) fn pending(namespace: &str, name: &str) -> Self {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self {
            id: ReleaseId { namespace, name },
            revision: 0,
            inputs: String::new(),
            secrets: None,
            lookups: Vec::new(),
            capabilities: None,
        }
    }

    pub(crate) fn questions(&self) -> Questions {
        self.capabilities.clone().unwrap_or_default().questions
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedLookup {
    pub path: String,
    pub id: Option<ObjectId>,
    /// A fingerprint of what was found.
    pub found: String,
}

/// What a chart asks about its cluster, and a fingerprint of what it was told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Capabilities {
    pub questions: Questions,
    pub answers: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Origin {
    #[default]
    Config,
    /// A chart's `crds/`, which is no part of its release.
    ChartDefinition,
    Release,
    /// No record lists these: as in Helm, a hook outlives its release.
    Hook,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Entry {
    /// Where to look first. It is no part of the object's identity.
    pub api_version: String,
    pub origin: Origin,
    /// The start of the UID only: the rest salts `seen`.
    pub uid: String,
    /// A fingerprint of what was applied.
    pub wanted: String,
    /// A fingerprint of our fields as the server then held them.
    pub seen: String,
    /// The fields that were applied, and those that an unfinished apply may have written.
    #[serde(skip_serializing_if = "fingerprint::Paths::is_empty")]
    pub fields: fingerprint::Paths,
    /// The paths of fields that held secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
    /// Those that held secrets before the last write, and would again after a rollback.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub formerly_sensitive: Vec<String>,
    /// A Job that has run and that removes itself afterwards.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub expires: bool,
    /// It has left the component, and is not pruned yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leftover: bool,
}

impl Entry {
    /// The paths that have ever held a secret, but for these.
    pub(crate) fn sensitive_apart_from(&self, present: &[String]) -> Vec<String> {
        let all = self.sensitive.iter().chain(&self.formerly_sensitive);
        let others: BTreeSet<_> = all.filter(|path| !present.contains(path)).collect();
        others.into_iter().cloned().collect()
    }
}

impl Record {
    pub(crate) fn tenant(&self) -> Tenant {
        Tenant {
            stack: self.stack.clone(),
            cluster: self.cluster.clone(),
        }
    }

    pub(crate) fn is_of(&self, tenant: &Tenant) -> bool {
        self.cluster == tenant.cluster && self.stack == tenant.stack
    }

    pub(crate) fn releases(&self) -> impl Iterator<Item = &ReleaseId> {
        self.release
            .iter()
            .map(|release| &release.id)
            .chain(&self.former_releases)
    }

    pub(crate) fn current_objects(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.objects.iter().filter(|(_, entry)| !entry.leftover)
    }

    /// The paths at which its objects hold secrets.
    pub(crate) fn sensitive(&self) -> Vec<(ObjectId, Vec<String>)> {
        let secret = self
            .current_objects()
            .filter(|(_, it)| !it.sensitive.is_empty());
        secret
            .map(|(id, it)| (id.clone(), it.sensitive.clone()))
            .collect()
    }

    pub(crate) fn is_of_release(&self, id: &ObjectId) -> bool {
        (self.objects.get(id)).is_some_and(|entry| entry.origin == Origin::Release)
    }

    /// Apart from the note of a rollback, its handling, where the secrets are, what a module has made, and the fingerprints that only spare a run from rendering the chart.
    pub(crate) fn means_the_same_as(&self, other: &Self) -> bool {
        let mut aligned = self.clone();
        aligned.rolled_back_to = other.rolled_back_to;
        aligned.handling.clone_from(&other.handling);
        aligned.module.clone_from(&other.module);
        // A record that has none stands for the same values.
        if other.settings.is_empty() {
            aligned.settings.clear();
        }
        if let (Some(own), Some(other)) = (&mut aligned.release, other.release.clone()) {
            (own.inputs, own.capabilities) = (other.inputs, other.capabilities);
            (own.secrets, own.lookups) = (other.secrets, other.lookups);
        }
        for (id, entry) in &mut aligned.objects {
            if let Some(other) = other.objects.get(id) {
                entry.sensitive.clone_from(&other.sensitive);
            }
        }
        aligned == *other
    }

    /// The ConfigMap's name.
    pub(crate) fn name(&self) -> String {
        let plain = |character: char| {
            if character.is_ascii_alphanumeric() {
                character.to_ascii_lowercase()
            } else {
                '-'
            }
        };
        let readable: String = self.component.chars().map(plain).take(63).collect();
        format!("component-{readable}-{}", &self.hash()[..10])
    }

    pub(crate) fn hash(&self) -> String {
        fingerprint::plain(&json!([self.stack, self.cluster, self.component]))
    }

    pub(crate) fn to_config_map(&self) -> Result<Value> {
        let objects = serde_json::to_vec(&self.objects.iter().collect::<Vec<_>>())?;
        let mut zipped = Vec::new();
        GzEncoder::new(objects.as_slice(), Compression::default()).read_to_end(&mut zipped)?;
        if zipped.len() > LARGEST {
            bail!(
                "its {} objects are too many for one record; split the component",
                self.objects.len()
            );
        }
        let mut config_map = stored("ConfigMap", &self.name(), "record");
        config_map["data"] = json!({
            "format": FORMAT.to_string(),
            "record": serde_json::to_string_pretty(self)?,
        });
        config_map["binaryData"] = json!({OBJECTS_KEY: STANDARD.encode(zipped)});
        Ok(config_map)
    }

    pub(crate) fn from_config_map(config_map: &Value) -> Result<Self> {
        let record: Self = serde_json::from_str(content(config_map, "record")?)?;
        let zipped = config_map["binaryData"][OBJECTS_KEY]
            .as_str()
            .context("it has no list of objects")?;
        let mut listed = Vec::new();
        GzDecoder::new(STANDARD.decode(zipped)?.as_slice()).read_to_end(&mut listed)?;
        let objects: Vec<_> = serde_json::from_slice(&listed)?;
        Ok(Self {
            objects: objects.into_iter().collect(),
            ..record
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a release has stored must stay readable, under the name that it was stored by.
    #[test]
    fn format_one_reads() {
        let header = r#"{"stack": "acme", "cluster": "production", "component": "db", "lineage": "1", "source": "helm",
            "version": "3.4.1", "complete": true, "protect": true, "timeoutSeconds": 300, "dependsOn": ["base"],
            "requires": {"base": ">= 1"}, "formerReleases": [{"namespace": "data", "name": "old"}],
            "release": {"id": {"namespace": "data", "name": "db"}, "revision": 2, "inputs": "2"}}"#;
        let objects = r#"[[{"apiGroup": "batch", "kind": "Job", "namespace": "data", "name": "migrate"},
            {"apiVersion": "batch/v1", "origin": "Release", "uid": "3", "wanted": "4", "seen": "5",
             "sensitive": ["spec.a"], "expires": true, "leftover": true}]]"#;
        let mut zipped = Vec::new();
        GzEncoder::new(objects.as_bytes(), Compression::fast())
            .read_to_end(&mut zipped)
            .unwrap();
        let stored = json!({"data": {"format": "1", "record": header}, "binaryData": {"objects.json.gz": STANDARD.encode(zipped)}});

        let record = Record::from_config_map(&stored).unwrap();
        let parse = |text| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(json!(record), parse(header));
        assert_eq!(json!(Vec::from_iter(&record.objects)), parse(objects));
        assert_eq!(record.name(), "component-db-c502de2875");
        assert_eq!(record.tenant().label(), "37678e9ab8f0d467630badce");
    }

    #[test]
    fn five_thousand_objects_with_long_names_fit_and_read_back() {
        let noise = |seed: usize, part: u8| fingerprint::plain(&json!([seed, part]));
        let entry = |index| {
            let name: String = (0..6).map(|part| noise(index, part)).collect();
            let entry = Entry {
                api_version: "v1".into(),
                uid: noise(index, 7)[..8].into(),
                wanted: noise(index, 8),
                seen: noise(index, 9),
                ..Entry::default()
            };
            (ObjectId::new("", "ConfigMap", "default", &name), entry)
        };
        let record = Record {
            component: "big".into(),
            objects: (0..5000).map(entry).collect(),
            ..Record::default()
        };
        let config_map = record.to_config_map().unwrap();
        assert!(Record::from_config_map(&config_map).unwrap() == record);
    }
}
