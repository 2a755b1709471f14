//! One revision of a release, in the format in which Helm stores it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::object::diff::{self, FieldChange};
use crate::object::{self, Object};
use crate::stack::Release;

/// Our own field in a release, which Helm passes over: by object, the paths that depend on a secret.
/// With it, a repair and the hooks of an uninstall are masked without the config.
const SENSITIVE: &str = "stackctl_sensitive";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Helm refuses to touch a release while it is in one of these states.
    pub fn is_unfinished(self) -> bool {
        matches!(
            self,
            Self::PendingInstall
                | Self::PendingUpgrade
                | Self::PendingRollback
                | Self::Uninstalling
        )
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What is done to a release. Each has its `pre-` and `post-` hooks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Install,
    Upgrade,
    /// To this revision.
    Rollback(u64),
    Delete,
}

impl Operation {
    pub fn events(self) -> [&'static str; 2] {
        match self {
            Self::Install => ["pre-install", "post-install"],
            Self::Upgrade => ["pre-upgrade", "post-upgrade"],
            Self::Rollback(_) => ["pre-rollback", "post-rollback"],
            Self::Delete => ["pre-delete", "post-delete"],
        }
    }

    /// As `helm history` words it.
    pub fn describe_success(self) -> String {
        match self {
            Self::Rollback(revision) => format!("Rollback to {revision}"),
            _ => format!("{self:?} complete"),
        }
    }

    pub fn describe_failure(self, release: &str, cause: &str) -> String {
        match self {
            Self::Install => format!("Release {release:?} failed: {cause}"),
            Self::Rollback(_) => format!("Rollback {release:?} failed: {cause}"),
            _ => format!("{self:?} {release:?} failed: {cause}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeletePolicy {
    BeforeHookCreation,
    HookSucceeded,
    HookFailed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone)]
pub struct Hook {
    /// Its place among the release's hooks.
    pub index: usize,
    pub events: Vec<String>,
    pub delete_policies: Vec<DeletePolicy>,
    pub object: Object,
}

/// It is kept as JSON, so that fields which a newer Helm adds survive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored(pub(super) Map<String, Value>);

impl Stored {
    /// Helm gzips the release and encodes it in base64, and the Secret encodes that again.
    pub fn decode(data: &str) -> Result<Self> {
        let zipped = STANDARD.decode(STANDARD.decode(data)?)?;
        let mut json = Vec::new();
        GzDecoder::new(zipped.as_slice()).read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn encode(&self) -> Result<String> {
        let (json, mut zipped) = (serde_json::to_vec(&self.0)?, Vec::new());
        GzEncoder::new(json.as_slice(), Compression::default()).read_to_end(&mut zipped)?;
        Ok(STANDARD.encode(STANDARD.encode(zipped)))
    }

    pub fn revision(&self) -> u64 {
        self.field("version").as_u64().unwrap_or_default()
    }

    /// That of its objects, wherever it is stored.
    pub fn namespace(&self) -> Option<&str> {
        self.field("namespace").as_str().filter(|it| !it.is_empty())
    }

    pub fn status(&self) -> Status {
        Status::deserialize(&self.field("info")["status"]).unwrap_or(Status::Unknown)
    }

    pub fn chart_version(&self) -> Option<String> {
        let version = self.field("chart")["metadata"]["version"].as_str();
        version.map(str::to_owned)
    }

    pub fn description(&self) -> &str {
        self.field("info")["description"]
            .as_str()
            .unwrap_or_default()
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.field("manifest") == other.field("manifest") && self.has_chart_and_values_of(other)
    }

    /// Whether its templates saw `.Release.IsInstall`.
    pub fn was_install(&self) -> bool {
        self.revision() == 1 || self.field("info")["description"] == "Install complete"
    }

    /// All but the hooks and `crds/`.
    pub fn objects(&self) -> Result<Vec<Object>> {
        let sections = by_source(self.field("manifest").as_str().unwrap_or_default());
        let parsed = sections.map(|(source, text)| parse(source, text));
        let mut objects = parsed.collect::<Result<Vec<_>>>()?.concat();
        self.mark(&mut objects);
        Ok(objects)
    }

    pub(super) fn objects_and_hooks(&self) -> Result<Vec<Object>> {
        let hooks = self.hooks()?.into_iter().map(|hook| hook.object);
        Ok(self.objects()?.into_iter().chain(hooks).collect())
    }

    pub(super) fn note_sensitive(&mut self, objects: &[Object]) {
        let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for object in objects.iter().filter(|object| !object.sensitive.is_empty()) {
            paths
                .entry(object.id.to_string())
                .or_default()
                .extend(&object.sensitive);
        }
        self.0.insert(SENSITIVE.into(), json!(paths));
    }

    /// Where `next` has other values. Its own sensitive ones are masked, and the earlier ones are not.
    pub fn value_changes(&self, next: &Release) -> Vec<FieldChange> {
        let (values, public) = (Value::Object(next.values.clone()), next.public_values());
        let [old, new, public] = [self.field("config"), &values, &public].map(diff::all_leaves);
        // A map that is sensitive as a whole is one leaf.
        let hidden = public
            .iter()
            .filter(|(path, _)| !new.contains_key(*path))
            .map(|it| it.0);
        let dropped = old.keys().filter(|path| {
            !new.contains_key(*path) && !hidden.clone().any(|it| path.starts_with(it))
        });
        let paths = public
            .keys()
            .chain(dropped)
            .filter(|path| !path.is_empty() && old.get(*path) != new.get(*path));
        let change = |path: &String| FieldChange {
            path: path.clone(),
            before: old.get(path).copied().cloned(),
            after: public.get(path).copied().cloned(),
        };
        paths.map(change).collect()
    }

    /// Whether it notes which fields depend on a secret.
    pub fn is_traced(&self) -> bool {
        self.0.contains_key(SENSITIVE)
    }

    /// Adds to each object the sensitive paths that it has in this release.
    pub fn mark(&self, objects: &mut [Object]) {
        for object in objects.iter_mut().filter(|_| self.is_traced()) {
            let paths = Vec::<String>::deserialize(&self.field(SENSITIVE)[object.id.to_string()]);
            object.sensitive.extend(paths.unwrap_or_default());
        }
    }

    /// In the order in which those of one event run: by weight, then by name.
    pub fn hooks(&self) -> Result<Vec<Hook>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Entry {
            name: String,
            path: String,
            manifest: String,
            weight: i64,
            events: Vec<String>,
            delete_policies: Vec<DeletePolicy>,
        }
        let entries = Option::<Vec<Entry>>::deserialize(self.field("hooks"))?;
        let mut entries: Vec<_> = entries.into_iter().flatten().enumerate().collect();
        entries.sort_by_key(|(_, entry)| (entry.weight, entry.name.clone()));
        let mut hooks = Vec::new();
        for (index, mut entry) in entries {
            if entry.delete_policies.is_empty() {
                entry.delete_policies.push(DeletePolicy::BeforeHookCreation);
            }
            let mut objects = parse(&entry.path, &entry.manifest)?;
            self.mark(&mut objects);
            hooks.extend(objects.into_iter().map(|object| Hook {
                index,
                events: entry.events.clone(),
                delete_policies: entry.delete_policies.clone(),
                object,
            }));
        }
        Ok(hooks)
    }

    /// Subcharts aside, which Helm does not store.
    pub fn has_chart_and_values_of(&self, other: &Self) -> bool {
        self.chart_and_values() == other.chart_and_values()
    }

    fn chart_and_values(&self) -> impl PartialEq {
        let chart = self.field("chart");
        let files = ["templates", "files"].map(|list| {
            let files = chart[list].as_array().into_iter().flatten();
            let by_name = files.map(|file| (file["name"].as_str(), &file["data"]));
            by_name.collect::<BTreeMap<_, _>>()
        });
        let values = [&chart["values"], self.field("config")];
        (
            ["name", "version", "appVersion"].map(|key| &chart["metadata"][key]),
            files,
            values.map(|values| values.as_object().filter(|values| !values.is_empty())),
        )
    }

    /// Makes a dry run's release the revision of this number, which follows `previous`.
    pub fn number(&mut self, revision: u64, previous: Option<&Self>) {
        self.0.insert("version".into(), revision.into());
        self.0.insert("apply_method".into(), "ssa".into());
        let first = previous.map(|previous| previous.field("info")["first_deployed"].clone());
        self.set_info("first_deployed", first.into());
    }

    pub fn start(&mut self, operation: Operation, now: Timestamp) {
        let (status, description) = match operation {
            Operation::Install => (Status::PendingInstall, "Initial install underway"),
            Operation::Rollback(_) => (Status::PendingRollback, "Rolling back"),
            Operation::Upgrade | Operation::Delete => (Status::PendingUpgrade, "Preparing upgrade"),
        };
        self.set_status(status, Some(description));
        if self.field("info")["first_deployed"].is_null() {
            self.set_info("first_deployed", now.to_string().into());
        }
        self.set_info("last_deployed", now.to_string().into());
    }

    /// Without a description, the one that it has stays.
    pub fn set_status(&mut self, status: Status, description: Option<&str>) {
        self.set_info("status", json!(status));
        if let Some(description) = description {
            self.set_info("description", description.into());
        }
    }

    pub fn note_hook_run(&mut self, index: usize, times: [Timestamp; 2], succeeded: bool) {
        let hook = self.0.get_mut("hooks").and_then(|all| all.get_mut(index));
        if let Some(Value::Object(hook)) = hook {
            let [started, completed] = times.map(|time| time.to_string());
            let phase = if succeeded { "Succeeded" } else { "Failed" };
            let run = json!({"started_at": started, "completed_at": completed, "phase": phase});
            hook.insert("last_run".into(), run);
            let policies = hook.entry("delete_policies");
            policies.or_insert(json!([DeletePolicy::BeforeHookCreation]));
        }
    }

    pub(super) fn field(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    fn set_info(&mut self, name: &str, value: Value) {
        if let Some(Value::Object(info)) = self.0.get_mut("info") {
            info.insert(name.into(), value);
        }
    }
}

/// Helm heads each file's output with its path in the chart.
pub(super) fn by_source(printed: &str) -> impl Iterator<Item = (&str, &str)> {
    const HEAD: &str = "---\n# Source: ";
    let heads = printed.match_indices(HEAD).map(|(start, _)| start);
    let heads = heads.filter(|start| *start == 0 || printed[..*start].ends_with('\n'));
    let starts: Vec<_> = [0]
        .into_iter()
        .chain(heads)
        .chain([printed.len()])
        .collect();
    (1..starts.len()).map(move |end| {
        let section = &printed[starts[end - 1]..starts[end]];
        let headed = section.strip_prefix(HEAD);
        (headed.and_then(|rest| rest.split_once('\n'))).unwrap_or(("manifest", section))
    })
}

pub(super) fn parse(source: &str, text: &str) -> Result<Vec<Object>> {
    object::parse(text).with_context(|| format!("the chart's {source}"))
}
