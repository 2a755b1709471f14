//! How a cluster's control plane and nodes are doing.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::applier::{Condition, Truth};
use crate::infrastructure::{Access, Reach};
use crate::kubeadm::node::{Node, text};
use crate::kubernetes::{ApiError, Client, Reason};
use crate::object::ObjectId;
use crate::object::readiness::{self, Readiness};
use crate::run::context::{self, Context, STOPPED};
use crate::stack::Cluster;

/// A node is unwell while any of these is true.
const PRESSURES: [&str; 4] = [
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];

#[derive(Serialize)]
pub(crate) struct Health {
    pub name: String,
    pub conditions: Vec<Condition>,
    pub nodes: Vec<NodeHealth>,
}

#[derive(Serialize)]
pub(crate) struct NodeHealth {
    pub name: String,
    pub version: String,
    pub conditions: Vec<Condition>,
}

impl Health {
    pub(crate) fn is_well(&self) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.status == Truth::True)
    }
}

pub(crate) async fn health(context: &Context<'_>, cluster: &Cluster) -> Health {
    let filled = context.with_stored_settings(cluster).await;
    let driver = context.infrastructure(filled.as_ref().map_or(cluster, |it| it));
    let unwell = |status, reason, message: String| {
        let condition = Condition::new("ControlPlaneReady", status, reason, message);
        (vec![condition], Vec::new())
    };
    let failed = |error: anyhow::Error| match ApiError::reason_of(&error) {
        Some(Reason::Forbidden) => unwell(Truth::Unknown, "Forbidden", format!("{error:#}")),
        _ => unwell(Truth::False, "Unreachable", format!("{error:#}")),
    };
    let (mut conditions, nodes) = match filled.and(driver.reach().await) {
        Ok(Reach::Absent) => {
            let message = "the cluster does not exist yet".into();
            unwell(Truth::False, "NotCreated", message)
        }
        Ok(Reach::Stopped) => unwell(Truth::False, "Stopped", STOPPED.into()),
        Ok(Reach::Running(access)) => examine(&access).await.unwrap_or_else(failed),
        Err(error) => failed(error),
    };
    // A failure to look is in the conditions already.
    for warning in driver.warnings().await.unwrap_or_default() {
        context.reporter_for(cluster).warn(warning);
    }
    let ready = match conditions
        .iter()
        .find(|condition| condition.status != Truth::True)
    {
        Some(fault) => Condition {
            name: "Ready",
            ..fault.clone()
        },
        None => Condition::new("Ready", Truth::True, "Ready", "all is well"),
    };
    conditions.insert(0, ready);
    Health {
        name: cluster.name.clone(),
        conditions,
        nodes,
    }
}

async fn examine(access: &Access) -> Result<(Vec<Condition>, Vec<NodeHealth>)> {
    let client = context::connect(access).await?;
    let place = match access.held_open {
        Some(_) => "behind the SSH tunnel".to_owned(),
        None => format!("at {}", client.server()),
    };
    let control_plane = control_plane(&client, &place).await?;
    let listed = match client.list("/api/v1/nodes", "").await {
        Err(_) if control_plane.status != Truth::True => {
            return Ok((vec![control_plane], Vec::new()));
        }
        listed => listed?,
    };
    let nodes = listed
        .iter()
        .map(|item| node(&item.parse()?))
        .collect::<Result<Vec<_>>>()?;
    let unwell = nodes.iter().filter(|node| {
        node.conditions
            .iter()
            .any(|condition| condition.status != Truth::True)
    });
    let unwell: Vec<_> = unwell.map(|node| node.name.as_str()).collect();
    let (status, reason, message) = match (nodes.len(), unwell.len()) {
        (0, _) => (
            Truth::True,
            "NoNodes",
            "there are no nodes, so no pod runs".to_owned(),
        ),
        (count, 0) => (
            Truth::True,
            "Ready",
            format!("{count} of {count} nodes are ready"),
        ),
        _ => (
            Truth::False,
            "NodesNotReady",
            format!("not ready: {}", unwell.join(", ")),
        ),
    };
    Ok((
        vec![
            control_plane,
            Condition::new("NodesReady", status, reason, message),
        ],
        nodes,
    ))
}

async fn control_plane(client: &Client, place: &str) -> Result<Condition> {
    let condition = |status, reason, message: String| {
        Condition::new("ControlPlaneReady", status, reason, message)
    };
    if let Err(error) = client.get_text("/readyz").await {
        let Some(refusal) = ApiError::of(&error).filter(|refusal| refusal.code >= 500) else {
            return Err(error);
        };
        let failing: Vec<_> = refusal
            .message
            .lines()
            .filter_map(|line| line.split_once("[-]"))
            .map(|(_, check)| check)
            .collect();
        return Ok(condition(
            Truth::False,
            "ChecksFailing",
            format!("the API server is not ready: {}", failing.join("; ")),
        ));
    }
    // Only kubeadm's control planes show themselves as pods.
    for pod in client
        .list("/api/v1/namespaces/kube-system/pods", "tier=control-plane")
        .await?
    {
        let id = ObjectId::new("", "Pod", &pod.namespace, &pod.name);
        if let Readiness::Waiting(reason) | Readiness::Failed(reason) =
            readiness::of(&id, &pod.parse()?)
        {
            return Ok(condition(
                Truth::False,
                "PodNotReady",
                format!("{id}: {reason}"),
            ));
        }
    }
    Ok(condition(
        Truth::True,
        "Ready",
        format!("the API server {place} and its etcd pass their checks"),
    ))
}

fn node(json: &serde_json::Value) -> Result<NodeHealth> {
    let live = Node::deserialize(json)?;
    let reported = || live.status.conditions.iter().flatten();
    let pressure = reported().find(|it| it.status == "True" && PRESSURES.contains(&&*it.type_));
    let unwell = |reason, message: String| Condition::new("Ready", Truth::False, reason, message);
    let mut ready = match (readiness::condition(json, "Ready"), pressure) {
        (Readiness::Waiting(why) | Readiness::Failed(why), _) => unwell("NotReady", why),
        (_, Some(found)) => unwell(
            "UnderPressure",
            format!("{}: {}", found.type_, text(&found.message)),
        ),
        _ if live.is_cordoned() => {
            Condition::new("Ready", Truth::True, "Cordoned", "it takes no new pods")
        }
        _ => Condition::new("Ready", Truth::True, "Ready", ""),
    };
    if let Some(time) = reported()
        .filter_map(|it| it.last_transition_time.as_ref())
        .max()
    {
        ready.last_transition_time = time.0.to_string();
    }
    Ok(NodeHealth {
        name: live.metadata.name,
        version: live.status.node_info.unwrap_or_default().kubelet_version,
        conditions: vec![ready],
    })
}
