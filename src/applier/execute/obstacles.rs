//! Left behind, a load balancer keeps costing money and stops its network from being destroyed.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::work::{Run, Work, each};
use super::write::{Deletion, outdated};
use crate::applier::cluster_client::ClusterClient;
use crate::applier::plan::desired::Manifest;
use crate::kubernetes::Served;
use crate::object::{GroupKind, ObjectId};

const TIMEOUT: Duration = Duration::from_secs(600);
const KINDS: [(&str, &str); 3] = [
    ("", "Service"),
    ("networking.k8s.io", "Ingress"),
    ("gateway.networking.k8s.io", "Gateway"),
];
/// What AWS's and GKE's controllers put on an Ingress or a Gateway that they have made a load balancer for.
const FINALIZERS: [&str; 5] = [
    "ingress.k8s.aws/",
    "group.ingress.k8s.aws/",
    "gateway.k8s.aws/",
    "networking.gke.io/ingress-finalizer",
    "gateway.finalizer.networking.gke.io",
];

/// An object for which the cloud has made a load balancer that Terraform knows nothing of.
pub(crate) struct Balancer {
    pub id: ObjectId,
    path: String,
    seen: Manifest,
}

pub(crate) async fn load_balancers(cluster: &ClusterClient) -> Result<Vec<Balancer>> {
    let mut found = Vec::new();
    for (group, kind) in KINDS {
        let (api_group, kind) = (group.to_owned(), kind.to_owned());
        let kind = GroupKind { api_group, kind };
        let Served::Yes([resource, ..]) = cluster.discovery.served(&kind) else {
            continue;
        };
        for object in cluster.client.list(&resource.collection(""), "").await? {
            let id = ObjectId::new(group, &kind.kind, &object.namespace, &object.name);
            let live = object.parse()?;
            found.extend(has_load_balancer(&live).then(|| Balancer {
                path: resource.path(&id),
                id,
                seen: Manifest::of(&live),
            }));
        }
    }
    Ok(found)
}

fn has_load_balancer(live: &Value) -> bool {
    let finalizers = live["metadata"]["finalizers"]
        .as_array()
        .into_iter()
        .flatten();
    let mut finalizers = finalizers.filter_map(Value::as_str);
    live["spec"]["type"] == "LoadBalancer"
        || finalizers.any(|name| FINALIZERS.iter().any(|start| name.starts_with(start)))
}

pub(crate) async fn remove_load_balancers(
    cluster: &ClusterClient,
    balancers: &[Balancer],
    run: &Run<'_>,
) -> Result<()> {
    if balancers.is_empty() {
        return Ok(());
    }
    let work = Work::new(cluster, run);
    let task = work.task("Remove load balancers", TIMEOUT);
    let remove = async |Balancer { id, path, seen }: &Balancer| match task
        .delete(id, path, &seen.parse())
        .await?
    {
        Deletion::Spared(what) => Err(outdated(id, what).into()),
        Deletion::Done | Deletion::WasGone => Ok(()),
    };
    each(balancers, remove).await?;
    task.step.finish("removed");
    Ok(())
}
