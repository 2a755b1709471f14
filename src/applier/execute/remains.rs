//! What a destroy leaves in a cluster that goes on, unless it is told to take it: namespaces, claims,
//! and the Secrets of `secret` components.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::obstacles::Obstacle;
use crate::applier::cluster_client::ClusterClient;
use crate::applier::observe::{ObjectQuery, Observed};
use crate::applier::store::format::NAMESPACE;
use crate::applier::store::releases::Releases;
use crate::diagnostic::Diagnostic;
use crate::object::{ObjectId, builtin, policy};

const CLAIM: &str = "PersistentVolumeClaim";

/// Also gives a warning for each namespace that must stay.
pub(crate) async fn remains(cluster: &ClusterClient) -> Result<(Vec<Obstacle>, Vec<Diagnostic>)> {
    let (inventory, client) = (&cluster.inventory, &cluster.client);
    let may_remain = |id: &ObjectId| id.is_namespace() || id.is("", CLAIM) || id.is_secret();
    let recorded = || {
        inventory
            .records
            .values()
            .flat_map(ObjectQuery::all_of)
            .filter(|it| may_remain(it.id))
    };
    let (observed, mut found) = (Observed::read(cluster, recorded()).await?, BTreeMap::new());
    for id in recorded().map(|it| it.id) {
        let live = observed.get(id)?.present().cloned();
        let is_ours = |live: &Value| inventory.record_of(id, live).is_some();
        found.extend(
            live.filter(|it| is_ours(it) && policy::goes_with_the_data(id, it))
                .map(|it| (id.clone(), it)),
        );
    }
    // No record has those that were made for a component's `namespace`.
    for listed in client
        .list("/api/v1/namespaces", &inventory.tenant.selector())
        .await?
    {
        found.insert(
            ObjectId::new("", "Namespace", "", &listed.name),
            listed.parse()?,
        );
    }
    let namespaces = found.keys().filter(|it| it.is_namespace());
    let mut warnings = Vec::new();
    for name in BTreeSet::from_iter(namespaces.map(|it| it.name.clone())) {
        if let Some(other) = other_user(cluster, &name).await? {
            found.remove(&ObjectId::new("", "Namespace", "", &name));
            warnings.push(Diagnostic::warning(format!(
                "the namespace {name} stays, as {other} uses it too"
            )));
            continue;
        }
        let claims = format!("/api/v1/namespaces/{name}/persistentvolumeclaims");
        for listed in client.list(&claims, "").await? {
            found.insert(
                ObjectId::new("", CLAIM, &name, &listed.name),
                listed.parse()?,
            );
        }
    }
    let remains = found.into_iter().filter_map(|(id, live)| {
        let path = cluster.discovery.nearest(&id.group_kind(), "v1")?.path(&id);
        Some(Obstacle::new(id, path, &live))
    });
    Ok((remains.collect(), warnings))
}

async fn other_user(cluster: &ClusterClient, namespace: &String) -> Result<Option<String>> {
    let inventory = &cluster.inventory;
    if builtin::NAMESPACES.contains(&namespace.as_str()) || namespace == NAMESPACE {
        return Ok(Some("the cluster itself".into()));
    }
    if let Some(record) =
        inventory.find_foreign(|it| it.objects.keys().any(|id| id.namespace == *namespace))
    {
        return Ok(Some(record.tenant().to_string()));
    }
    let mut releases = Releases::read(&cluster.client, [namespace])
        .await?
        .0
        .into_iter();
    let foreign = releases.find(|(id, revisions)| !inventory.owns(id, revisions));
    Ok(foreign.map(|(id, _)| format!("the {id}")))
}
