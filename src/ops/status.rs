//! How a cluster's components are doing.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use crate::applier::{self, ComponentStatus, Condition, LockHolder, Truth};
use crate::infrastructure::Reach;
use crate::run::context::{Context, STOPPED};
use crate::stack::Cluster;

#[derive(Serialize)]
pub(crate) struct ClusterStatus {
    pub name: String,
    pub conditions: Vec<Condition>,
    pub components: Vec<ComponentStatus>,
    /// The run that is changing it.
    pub lock: Option<LockHolder>,
}

pub(crate) async fn status(context: &Context<'_>, cluster: &Cluster) -> Result<ClusterStatus> {
    let driver = context.infrastructure(context.with_stored_settings(cluster).await?);
    let mut lock = None;
    let (ready, components) = match driver.reach().await? {
        Reach::Absent => {
            let absent = Condition::new(
                "Ready",
                Truth::False,
                "NotCreated",
                "the cluster does not exist yet",
            );
            (absent, applier::status(None, &cluster.components).await?)
        }
        Reach::Stopped => {
            let stopped = Condition::new("Ready", Truth::False, "Stopped", STOPPED);
            let mut components = applier::status(None, &cluster.components).await?;
            for component in &mut components {
                component.conditions = vec![Condition::new(
                    "Ready",
                    Truth::Unknown,
                    "ClusterStopped",
                    "the cluster is stopped",
                )];
            }
            (stopped, components)
        }
        Reach::Running(access) => {
            let opened = context.open(cluster, &access).await?;
            let declared = context.components_as_stored(cluster).await?;
            let components = applier::status(Some(&opened), &declared).await?;
            lock = opened.lock_holder(cluster).await?;
            (summary(&components), components)
        }
    };
    Ok(ClusterStatus {
        name: cluster.name.clone(),
        conditions: vec![ready],
        components,
        lock,
    })
}

fn summary(components: &[ComponentStatus]) -> Condition {
    let worst = components
        .iter()
        .map(|component| component.ready().status)
        .min()
        .unwrap_or(Truth::True);
    let ready = components
        .iter()
        .filter(|component| component.ready().status == Truth::True)
        .count();
    let reason = if worst == Truth::True {
        "Ready"
    } else {
        "ComponentsNotReady"
    };
    let has_no_nodes = components.iter().any(|it| it.ready().lacks_only_nodes());
    let why = if has_no_nodes {
        "; the cluster has no nodes, so no pod runs"
    } else {
        ""
    };
    let mut summary = Condition::new(
        "Ready",
        worst,
        reason,
        format!("{ready} of {} components are ready{why}", components.len()),
    );
    if let Some(time) = components
        .iter()
        .map(|component| &component.ready().last_transition_time)
        .max()
    {
        summary.last_transition_time.clone_from(time);
    }
    summary
}

impl ClusterStatus {
    /// Hides the components that another needs.
    pub(crate) fn keep_top_level(&mut self) {
        let needed: BTreeSet<_> = self
            .components
            .iter()
            .flat_map(|component| component.depends_on.clone())
            .collect();
        self.components
            .retain(|component| !needed.contains(&component.name));
    }

    /// Keeps one component and all that it needs, however far down.
    pub(crate) fn keep_dependencies_of(&mut self, name: &str) {
        let mut kept = BTreeSet::new();
        let mut pending = vec![name.to_owned()];
        while let Some(next) = pending.pop() {
            let found = self
                .components
                .iter()
                .find(|component| component.name == next);
            if let Some(found) = found.filter(|_| kept.insert(next)) {
                pending.extend(found.depends_on.iter().cloned());
            }
        }
        self.components
            .retain(|component| kept.contains(&component.name));
    }
}
