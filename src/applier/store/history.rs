//! The last applies that changed a component, one Secret each, and what it takes to go back to them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::claim::Tenant;
use super::format::{self, FORMAT, STORED_LABEL};

use super::keys::Keys;
use super::record::{Apply, Record, RecordedRelease};
use super::retention;
use crate::kubernetes::Client;
use crate::object::ObjectId;

const TENANT_LABEL: &str = "stackctl/tenant";
const RECORD_LABEL: &str = "stackctl/record";
/// Lists the namespaces whose keys an entry needs, so that it need not be opened to find out.
const KEYS_ANNOTATION: &str = "stackctl/keys";
/// A Secret holds one mebibyte.
const LARGEST: usize = 900_000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Entry {
    pub apply: Apply,
    /// Only an apply that succeeded has one.
    pub state: Option<State>,
    /// Why it succeeded, and still has no state.
    pub lacks: Option<String>,
    /// The objects that the component applies itself, encrypted.
    #[serde(skip)]
    sealed: Vec<u8>,
}

/// What a component was after an apply. A chart's objects are in Helm's own history.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct State {
    /// Of the release's revision number, and of the objects that the component applies itself.
    pub fingerprint: String,
    /// Of those objects alone. Older entries lack it.
    pub objects_fingerprint: Option<String>,
    pub source: String,
    pub namespace: String,
    pub release: Option<RecordedRelease>,
    /// Of that revision's Secret. A release that is installed anew has the same numbers again.
    pub revision_uid: Option<String>,
    /// The paths of the fields that held secrets.
    pub sensitive: Vec<(ObjectId, Vec<String>)>,
    pub key_namespaces: BTreeSet<String>,
    /// Its `recorded` settings.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub settings: serde_json::Map<String, serde_json::Value>,
}

impl Entry {
    pub(crate) fn new(apply: Apply) -> Self {
        Self {
            apply,
            ..Self::default()
        }
    }

    pub(crate) async fn keep(
        &mut self,
        state: State,
        objects: &str,
        keys: &Keys<'_>,
    ) -> Result<()> {
        if !state.key_namespaces.is_empty() {
            let mut zipped = Vec::new();
            GzEncoder::new(objects.as_bytes(), Compression::default()).read_to_end(&mut zipped)?;
            ensure!(
                zipped.len() <= LARGEST,
                "its objects are more than 900 kB, compressed"
            );
            self.sealed = keys.seal(&state.key_namespaces, zipped).await?;
        }
        self.state = Some(state);
        Ok(())
    }

    pub(crate) async fn objects(&self, state: &State, keys: &Keys<'_>) -> Result<Vec<Value>> {
        if state.key_namespaces.is_empty() {
            return Ok(Vec::new());
        }
        let zipped = keys.open(&state.key_namespaces, &self.sealed).await?;
        let json = std::io::read_to_string(GzDecoder::new(zipped.as_slice()))?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Drops the entries that are no longer kept.
    pub(crate) async fn store(&self, client: &Client, record: &Record) -> Result<()> {
        let number = self.apply.number;
        let mut secret = format::stored("Secret", &name(record, number), "history");
        secret["metadata"]["labels"][TENANT_LABEL] = record.tenant().label().into();
        secret["metadata"]["labels"][RECORD_LABEL] = record.hash().into();
        let namespaces = self.state.iter().flat_map(|it| &it.key_namespaces).cloned();
        secret["metadata"]["annotations"] =
            json!({KEYS_ANNOTATION: Vec::from_iter(namespaces).join(" ")});
        secret["data"] = json!({
            "format": STANDARD.encode(FORMAT.to_string()),
            "entry": STANDARD.encode(serde_json::to_vec(self)?),
            "objects": STANDARD.encode(&self.sealed),
        });
        format::write(client, "secrets", &secret).await?;
        if number > retention::MOST_RECENT {
            let all = read_all(client, record).await?;
            for old in retention::surplus(&all) {
                let old = format::path("secrets", &name(record, old));
                client.delete(&old, json!({})).await?;
            }
        }
        Ok(())
    }

    fn from_secret(secret: &Value) -> Result<Self> {
        let bytes = |key: &str| STANDARD.decode(secret["data"][key].as_str().unwrap_or_default());
        format::check(&String::from_utf8_lossy(&bytes("format")?))?;
        let entry = serde_json::from_slice(&bytes("entry")?)?;
        Ok(Self {
            sealed: bytes("objects")?,
            ..entry
        })
    }
}

/// Oldest first. An apply that is running, or that was killed, is the last.
pub(crate) async fn read(client: &Client, record: &Record) -> Result<Vec<Entry>> {
    let mut entries = read_all(client, record).await?;
    let surplus = retention::surplus(&entries);
    entries.retain(|it| !surplus.contains(&it.apply.number));
    // A value may have been applied before it was marked as sensitive.
    let states = entries.iter().flat_map(|it| &it.state);
    let sensitive: BTreeSet<_> = states.flat_map(|it| it.sensitive.clone()).collect();
    for state in entries.iter_mut().flat_map(|it| &mut it.state) {
        state.sensitive = sensitive.iter().cloned().collect();
    }
    Ok(entries)
}

/// For when the record has learnt of secrets with no apply, which would have noted them.
pub(crate) async fn note_sensitive(client: &Client, record: &Record) -> Result<()> {
    let mut entries = read_all(client, record).await?;
    if let Some(entry) = entries.iter_mut().rfind(|it| it.state.is_some()) {
        (entry.state.iter_mut()).for_each(|state| state.sensitive.extend(record.sensitive()));
        entry.store(client, record).await?;
    }
    Ok(())
}

async fn read_all(client: &Client, record: &Record) -> Result<Vec<Entry>> {
    let selector = format!("{STORED_LABEL}=history,{RECORD_LABEL}={}", record.hash());
    let mut entries = BTreeMap::new();
    for secret in client
        .list(&format::collection("secrets"), &selector)
        .await?
    {
        let entry = Entry::from_secret(&secret.parse()?);
        let entry = entry.with_context(|| {
            format!("cannot use the Secret {}/{}", secret.namespace, secret.name)
        })?;
        entries.insert(entry.apply.number, entry);
    }
    entries.extend(
        record
            .unfinished
            .iter()
            .map(|it| (it.number, Entry::new(it.clone()))),
    );
    Ok(entries
        .into_values()
        .filter(|it| it.apply.number <= record.applies)
        .collect())
}

/// Deletes a component's history, and the keys that no other of the tenant's needs.
pub(crate) async fn remove(client: &Client, record: &Record) -> Result<()> {
    if record.applies == 0 {
        return Ok(());
    }
    let (tenant, own) = (record.tenant(), record.hash());
    let held = key_holders(client, &tenant, &format!("{RECORD_LABEL}={own}")).await?;
    for (name, _) in &held {
        client
            .delete(&format::path("secrets", name), json!({}))
            .await?;
    }
    let mut unused: BTreeSet<_> = held.iter().flat_map(|(_, keys)| keys).collect();
    if !unused.is_empty() {
        let others = key_holders(client, &tenant, RECORD_LABEL).await?;
        unused.retain(|namespace| others.iter().all(|(_, keys)| !keys.contains(namespace)));
    }
    for namespace in unused {
        // A key is worthless now, so one that we may not delete is no reason to fail.
        let _ = Keys::new(client, &tenant).delete(namespace).await;
    }
    Ok(())
}

async fn key_holders(
    client: &Client,
    tenant: &Tenant,
    selector: &str,
) -> Result<Vec<(String, Vec<String>)>> {
    let selector = format!("{TENANT_LABEL}={},{selector}", tenant.label());
    let listed = client
        .list_metadata(&format::collection("secrets"), &selector)
        .await?;
    let holders = listed.into_iter().map(|secret| {
        let keys = secret.parse()?["metadata"]["annotations"][KEYS_ANNOTATION].clone();
        let keys = keys.as_str().unwrap_or_default().split_whitespace();
        Ok((secret.name, keys.map(str::to_owned).collect()))
    });
    holders.collect()
}

fn name(record: &Record, number: u64) -> String {
    format!(
        "history-{}-{number}",
        record.name().trim_start_matches("component-")
    )
}
