//! What must go before a cluster does. Left behind, a load balancer keeps costing money and stops its
//! network from being destroyed, and a disruption budget stops a cloud that drains the nodes.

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
const BUDGETS: (&str, &str) = ("policy", "PodDisruptionBudget");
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

pub(crate) struct Obstacle {
    pub id: ObjectId,
    path: String,
    seen: Manifest,
}

impl Obstacle {
    pub(super) fn new(id: ObjectId, path: String, live: &Value) -> Self {
        let seen = Manifest::of(live);
        Self { id, path, seen }
    }
}

pub(crate) async fn obstacles(
    cluster: &ClusterClient,
    with_budgets: bool,
) -> Result<Vec<Obstacle>> {
    let mut found = Vec::new();
    for (group, kind) in KINDS.into_iter().chain(with_budgets.then_some(BUDGETS)) {
        let (api_group, kind) = (group.to_owned(), kind.to_owned());
        let kind = GroupKind { api_group, kind };
        let Served::Yes([resource, ..]) = cluster.discovery.served(&kind) else {
            continue;
        };
        for object in cluster.client.list(&resource.collection(""), "").await? {
            let id = ObjectId::new(group, &kind.kind, &object.namespace, &object.name);
            let live = object.parse()?;
            // The cloud would only make its own again.
            let is_budget = group == BUDGETS.0 && object.namespace != "kube-system";
            let path = resource.path(&id);
            found.extend(
                (is_budget || has_load_balancer(&live)).then(|| Obstacle::new(id, path, &live)),
            );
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

pub(crate) async fn remove_obstacles(
    cluster: &ClusterClient,
    obstacles: &[Obstacle],
    run: &Run<'_>,
) -> Result<()> {
    if obstacles.is_empty() {
        return Ok(());
    }
    let work = Work::new(cluster, run);
    let title = match obstacles.iter().any(|it| it.id.kind == BUDGETS.1) {
        _ if obstacles
            .iter()
            .all(|it| it.id.holds_data() || it.id.is_secret()) =>
        {
            "Delete the stack's data"
        }
        true => "Remove load balancers and disruption budgets",
        false => "Remove load balancers",
    };
    let task = work.task(title, TIMEOUT);
    let remove = async |Obstacle { id, path, seen }: &Obstacle| match task
        .delete(id, path, &seen.parse())
        .await?
    {
        Deletion::Spared(what) => Err(outdated(id, what).into()),
        Deletion::Done | Deletion::WasGone => Ok(()),
    };
    each(obstacles, remove).await?;
    task.step.finish("removed");
    Ok(())
}
