//! What was applied to a cluster, when, and by whom, and what each apply changed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::cluster_client::ClusterClient;
use super::plan::desired::Manifest;
use super::plan::kinds::Kinds;
use super::plan::model::{Action, Change};
use super::store::history::{self, Entry, State};
use super::store::keys::Keys;
use super::store::record::Apply;
use crate::diagnostic::Diagnostic;
use crate::object::{Object, ObjectId, diff, server_side};

#[derive(Serialize)]
pub(crate) struct ComponentHistory {
    pub name: String,
    /// Oldest first.
    pub applies: Vec<PastApply>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PastApply {
    #[serde(flatten)]
    pub apply: Apply,
    /// Why it can't be gone back to, although it succeeded.
    pub note: Option<String>,
    /// More exact than its `time`.
    #[serde(skip)]
    pub started: Timestamp,
}

/// Of every installed component, or of the one with this name.
pub(crate) async fn history(
    cluster: &ClusterClient,
    name: Option<&str>,
) -> Result<Vec<ComponentHistory>> {
    let records = cluster.inventory.records.values();
    let chosen = records.filter(|record| name.is_none_or(|name| name == record.component));
    let past = |Entry {
                    mut apply, lacks, ..
                }: Entry| {
        let started = apply.time.parse::<Timestamp>();
        apply.time = started.as_ref().map_or(apply.time, |it| format!("{it:.0}"));
        PastApply {
            apply,
            note: lacks,
            started: started.unwrap_or_default(),
        }
    };
    let read = chosen.map(async |record| {
        let entries = history::read(&cluster.client, record).await?;
        Ok(ComponentHistory {
            name: record.component.clone(),
            applies: entries.into_iter().map(past).collect(),
        })
    });
    try_join_all(read).await
}

/// How the component's objects differ from those of the last good apply before this one, and that one's number.
pub(crate) async fn changes(
    cluster: &ClusterClient,
    name: &str,
    number: u64,
) -> Result<(Option<u64>, Vec<Change>)> {
    let record = cluster
        .record(name)
        .with_context(|| format!("component `{name}` is not installed"))?;
    let entries = history::read(&cluster.client, record).await?;
    let cannot = |why: &str| {
        let refusal = format!("cannot show apply {number} of component `{name}`: {why}");
        Diagnostic::error(refusal).help(format!("`stackctl history {name}` lists its applies"))
    };
    if record.module.is_some() {
        bail!(cannot(
            "it is a Terraform module, whose resources no history keeps"
        ));
    }
    let mut kept = entries
        .iter()
        .rev()
        .skip_while(|it| it.apply.number != number);
    let entry = kept
        .next()
        .ok_or_else(|| cannot("it is not in the history"))?;
    let why_none = entry.lacks.as_deref().unwrap_or("it did not succeed");
    let state = entry.state.as_ref().ok_or_else(|| cannot(why_none))?;
    let earlier = kept.find_map(|it| Some((it, it.state.as_ref()?)));
    let has_all_before =
        entries.iter().filter(|it| it.apply.number < number).count() as u64 + 1 == number;
    let before = match earlier {
        Some((entry, state)) => objects(cluster, entry, state).await?,
        None if has_all_before => BTreeMap::new(),
        None => bail!(cannot("the history no longer has the apply before it")),
    };
    let after = objects(cluster, entry, state).await?;
    let ids = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changes = ids
        .into_iter()
        .filter_map(|id| change(id, [before.get(id), after.get(id)], state));
    Ok((earlier.map(|it| it.0.apply.number), changes.collect()))
}

fn change(id: &ObjectId, objects: [Option<&Object>; 2], state: &State) -> Option<Change> {
    let [before, after] = objects.map(|it| it.map(|it| Value::clone(&it.body)));
    let (action, differences) = match (&before, &after) {
        (Some(before), Some(after)) => {
            let differences = Some(diff::between(before, after)).filter(|it| !it.is_empty())?;
            (Action::Update, differences)
        }
        (None, _) => (Action::Create, Vec::new()),
        (_, None) => (Action::Delete, Vec::new()),
    };
    let noted = state
        .sensitive
        .iter()
        .filter(|it| (&it.0.kind, &it.0.name) == (&id.kind, &id.name));
    let traced = objects.into_iter().flatten().map(|it| &it.sensitive);
    Some(Change {
        after: after.as_ref().map(Manifest::of),
        sensitive: noted
            .map(|it| &it.1)
            .chain(traced)
            .flatten()
            .cloned()
            .collect(),
        differences,
        ..Change::new(action, id, before.as_ref())
    })
}

async fn objects(
    cluster: &ClusterClient,
    entry: &Entry,
    state: &State,
) -> Result<BTreeMap<ObjectId, Object>> {
    let unreadable = || format!("cannot read apply {}", entry.apply.number);
    let keys = Keys::new(&cluster.client, &cluster.inventory.tenant);
    let own = entry.objects(state, &keys).await.with_context(unreadable)?;
    let mut all: Vec<_> = own.into_iter().map(Object::new).collect::<Result<_>>()?;
    if let Some(release) = &state.release {
        let opened = release.id.open(&cluster.client, release.revision).await;
        let opened = opened.with_context(unreadable)?;
        if opened.uid() != state.revision_uid {
            bail!(
                "{}: the {} has been installed anew since",
                unreadable(),
                release.id
            );
        }
        all.extend(opened.stored.objects()?);
    }
    let kinds = Kinds::new(Some(&cluster.discovery));
    let settled = all.into_iter().map(|mut object| {
        kinds.settle(&mut object, &state.namespace);
        let id = object.id.clone();
        server_side::tidy(&id, object.body_mut());
        (id, object)
    });
    Ok(settled.collect())
}
