//! Gives the generated keys of `secret` components their values: those that they have, or else new ones.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::model::{ComponentPlan, blame};
use super::request::{Goal, Request};
use crate::applier::cluster_client::ClusterClient;
use crate::applier::store::history;
use crate::applier::store::keys::Keys;
use crate::applier::store::record::Record;
use crate::diagnostic::Diagnostic;
use crate::object::generated::{self, Recipes};
use crate::object::{ObjectId, diff, marks};
use crate::random;
use crate::stack::{Component, SECRET_SOURCE};

/// A run plans a component several times, and each of those plans must draw the same values.
static SEED: LazyLock<Option<[u8; 32]>> = LazyLock::new(|| random::bytes().ok());

#[derive(Default)]
pub(super) struct Filled {
    /// `None` if those of the request will do.
    pub components: Option<Vec<Component>>,
    /// By component.
    notes: BTreeMap<String, Vec<String>>,
}

pub(super) async fn fill(request: &Request<'_>) -> Result<Filled> {
    let is_due =
        |it: &Component| it.source == SECRET_SOURCE && request.goal.selects(&it.name).is_some();
    if !request.components.iter().any(is_due) {
        return Ok(Filled::default());
    }
    let mut components = request.components.to_vec();
    let due = components.iter_mut().filter(|it| is_due(it));
    let notes = try_join_all(
        due.map(async |it| anyhow::Ok((it.name.clone(), fill_one(request, it).await?))),
    );
    Ok(Filled {
        notes: notes.await?.into_iter().collect(),
        components: Some(components),
    })
}

/// Gives what the plan should say of it.
async fn fill_one(request: &Request<'_>, component: &mut Component) -> Result<Vec<String>> {
    let Some(mut secret) = component.objects.first().cloned() else {
        return Ok(Vec::new());
    };
    secret.settle_namespace(true, &component.namespace);
    let mut recipes = generated::recipes(&secret.body).unwrap_or_default();
    let (mut earlier, mut notes) = (Value::Null, Vec::new());
    if let Some(cluster) = request.cluster_client {
        (earlier, notes) = earlier_self(request, cluster, component, &secret.id, &recipes).await?;
    }
    if matches!(request.goal, Goal::Rollback { .. }) {
        for (key, recipe) in generated::recipes(&earlier).unwrap_or_default() {
            recipes.entry(key).or_insert(recipe);
        }
    }
    let (id, regenerates) = (secret.id.clone(), request.regenerates(&component.name));
    if regenerates && recipes.is_empty() {
        let needless = Diagnostic::error("--regenerate names it, but it generates no key");
        bail!(blame(needless, &component.name, Some(component)));
    }
    let seed = SEED.context("the system gives no random bytes")?;
    let body = secret.body_mut();
    generated::note(body, &recipes);
    for (key, recipe) in &recipes {
        let kept = earlier["data"][key].as_str().or(body["data"][key].as_str());
        notes.extend(
            (kept.is_some() && regenerates).then(|| format!("the key `{key}` is generated anew")),
        );
        let value = match kept.filter(|_| !regenerates) {
            Some(kept) => STANDARD.decode(kept)?,
            None => {
                let place = json!([request.cluster.name, id, key]).to_string();
                recipe.value(&[&seed, place.as_bytes()].concat()).into()
            }
        };
        request.secrets.add(&String::from_utf8_lossy(&value));
        body["data"][key] = STANDARD.encode(value).into();
    }
    let paths = diff::leaves(&json!({"data": body["data"]}))
        .into_keys()
        .collect::<Vec<_>>();
    secret.sensitive.extend(paths);
    secret.sensitive.sort();
    secret.sensitive.dedup();
    component.objects = vec![secret];
    Ok(notes)
}

/// The Secret that has its values so far: the live one, the one that it had under another name, or the
/// copy in its history.
async fn earlier_self(
    request: &Request<'_>,
    cluster: &ClusterClient,
    component: &Component,
    id: &ObjectId,
    recipes: &Recipes,
) -> Result<(Value, Vec<String>)> {
    let own = cluster.inventory.records.get(&component.name);
    let own = own.filter(|it| it.source == SECRET_SOURCE);
    if let Some(mut live) = read(cluster, id).await? {
        let made = generated::recipes(&live).unwrap_or_default();
        let lacks_one = made.keys().any(|key| live["data"][key].is_null());
        match own.filter(|_| !made.is_empty()) {
            // It has moved away from here before, so this one may be out of date.
            Some(record)
                if record.complete
                    && record.objects.get(id).is_none_or(|it| it.leftover)
                    && is_marked_for(&live, component) => {}
            Some(record) if lacks_one => {
                let (copy, notes) = last_applied(cluster, record).await?;
                for key in made.keys() {
                    if live["data"][key].is_null() {
                        live["data"][key] = copy["data"][key].clone();
                    }
                }
                return Ok((live, notes));
            }
            _ => return Ok((live, Vec::new())),
        }
    }
    let has_left = |it: &&Record| {
        it.source == SECRET_SOURCE && request.cluster.component(&it.component).is_none()
    };
    let others = cluster.inventory.records.values().filter(has_left);
    let mut candidates = Vec::new();
    for record in others
        .filter(|_| own.is_none_or(|it| !it.complete))
        .chain(own)
    {
        let is_own = record.component == component.name;
        for old in record
            .objects
            .keys()
            .filter(|it| *it != id && (is_own || it.namespace == id.namespace))
        {
            let (live, notes) = match read(cluster, old).await? {
                Some(live) => (
                    live,
                    vec![format!(
                        "it keeps the generated values of {old}, which stays"
                    )],
                ),
                None if !is_own && cluster.inventory.sees_secrets => {
                    last_applied(cluster, record).await?
                }
                None => continue,
            };
            let had = generated::recipes(&live).unwrap_or_default();
            if recipes.keys().any(|key| had.contains_key(key)) && !is_declared(request, old) {
                candidates.push((old, (live, notes)));
            }
        }
    }
    if let [(one, _), (other, _), ..] = &candidates[..] {
        let unclear = Diagnostic::error(format!("it may be a new name for {one} or for {other}"))
            .help("rename one `secret` component in each apply, or keep its Secret's name with `name`");
        bail!(blame(unclear, &component.name, Some(component)));
    }
    if let Some((_, found)) = candidates.pop() {
        return Ok(found);
    }
    match own.filter(|_| !recipes.is_empty() && cluster.inventory.sees_secrets) {
        Some(record) => last_applied(cluster, record).await,
        None => Ok(Default::default()),
    }
}

fn is_marked_for(live: &Value, component: &Component) -> bool {
    let mark = live["metadata"]["annotations"][marks::COMPONENT_ANNOTATION].as_str();
    mark.is_some_and(|it| it.ends_with(&format!("/{}", component.name)))
}

/// Another component keeps it, by `name`.
fn is_declared(request: &Request<'_>, id: &ObjectId) -> bool {
    let mut outputs = request
        .cluster
        .components
        .iter()
        .flat_map(|it| it.outputs.values());
    outputs.any(|it| it.is_base64 && (&it.namespace, &it.name) == (&id.namespace, &id.name))
}

async fn last_applied(cluster: &ClusterClient, record: &Record) -> Result<(Value, Vec<String>)> {
    let entries = history::read(&cluster.client, record).await?;
    let Some((entry, state)) = entries
        .iter()
        .rev()
        .find_map(|it| Some((it, it.state.as_ref()?)))
    else {
        return Ok(Default::default());
    };
    let keys = Keys::new(&cluster.client, &cluster.inventory.tenant);
    Ok(
        match entry.objects(state, &keys).await.map(|mut it| it.pop()) {
            Ok(Some(copy)) => (
                copy,
                vec!["its generated values come back from its history".into()],
            ),
            _ => (
                Value::Null,
                vec!["its generated values are lost, so it gets new ones".into()],
            ),
        },
    )
}

/// Whoever may not read it is told so elsewhere, and cannot apply.
async fn read(cluster: &ClusterClient, id: &ObjectId) -> Result<Option<Value>> {
    let path = format!("/api/v1/namespaces/{}/secrets/{}", id.namespace, id.name);
    let read = cluster.client.get_if_allowed(&path).await;
    read.with_context(|| format!("cannot read {id}"))
}

impl Filled {
    /// Adds its notes, and marks each change that would lose a generated value.
    pub(super) fn mark(&self, request: &Request<'_>, plan: &mut ComponentPlan) {
        (plan.notes).extend(self.notes.get(&plan.name).into_iter().flatten().cloned());
        let changes = plan.objects.iter_mut().flat_map(|it| &mut it.change);
        for change in changes.filter(|it| it.id.is_secret() && !request.regenerates(&plan.name)) {
            let before = change
                .before
                .as_ref()
                .map(|it| it.parse())
                .unwrap_or_default();
            let mut lost = generated::recipes(&before).unwrap_or_default();
            lost.retain(|key, _| {
                let value = json!({"data": {key: before["data"][key]}});
                let paths = diff::leaves(&value);
                (change.differences.iter())
                    .any(|it| it.before.is_some() && paths.contains_key(&it.path))
            });
            if !lost.is_empty() {
                let keys = Vec::from_iter(lost.into_keys()).join("`, `");
                change
                    .notes
                    .push(format!("the generated value of `{keys}` is lost"));
                change.takes_away = Some(format!("the generated value of `{keys}`"));
            }
        }
    }
}
