//! `stackctl component restart`: replace components' pods, and change nothing else.

use anyhow::{Context as _, Result, bail};

use crate::applier::{ClusterClient, Run, Work};
use crate::diagnostic::Diagnostic;
use crate::object::ObjectId;
use crate::run::context::Context;
use crate::stack::{Cluster, Component};

/// What is to be restarted in one cluster.
pub(crate) struct Restarting<'a> {
    pub cluster: &'a Cluster,
    /// In the order in which they are applied.
    pub components: Vec<(&'a Component, Vec<ObjectId>)>,
    client: ClusterClient,
}

/// It only reads. `None` if the cluster declares none of them.
pub(crate) async fn prepare<'a>(
    context: &Context<'_>,
    cluster: &'a Cluster,
    names: &[String],
) -> Result<Option<Restarting<'a>>> {
    let named = Vec::from_iter(
        cluster
            .components
            .iter()
            .filter(|it| names.contains(&it.name)),
    );
    if named.is_empty() {
        return Ok(None);
    }
    let (client, mut components) = (context.open_running(cluster).await?, Vec::new());
    for component in named {
        let (name, workloads) = (
            &component.name,
            Vec::from_iter(client.restartable(&component.name).cloned()),
        );
        let refusal =
            |why: &str| Diagnostic::error(format!("component `{name}` {why}")).at(&component.span);
        if client.record(name).is_none() {
            bail!(
                refusal("is not installed").help(format!("run `stackctl component apply {name}`"))
            );
        }
        if workloads.is_empty() {
            bail!(
                refusal("has no Deployment, StatefulSet or DaemonSet")
                    .help("name the components that run the pods")
            );
        }
        components.push((component, workloads));
    }
    Ok(Some(Restarting {
        cluster,
        components,
        client,
    }))
}

pub(crate) async fn restart(context: &Context<'_>, mut restarting: Restarting<'_>) -> Result<()> {
    let (cluster, reporter) = (
        restarting.cluster,
        &context.reporter_for(restarting.cluster),
    );
    let lock = restarting
        .client
        .lock(cluster, &context.lock_wait, reporter)
        .await?;
    let run = Run {
        cluster,
        helm: &context.helm,
        reporter,
        secrets: context.secrets,
        regenerate: &[],
        adopts_unseen: false,
    };
    let work = Work::new(&restarting.client, &run);
    let in_turn = async {
        for (component, _) in &restarting.components {
            let restarted = work.restart(component).await;
            restarted.with_context(|| format!("component `{}`", component.name))?;
        }
        Ok(())
    };
    let outcome = in_turn.await;
    lock.release().await;
    outcome
}
