//! `stackctl component forget`: stop managing components, and delete nothing of the user's.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::applier::{ClusterClient, Contents};
use crate::diagnostic::Diagnostic;
use crate::run::context::Context;
use crate::stack::Cluster;

/// What is to be forgotten in one cluster.
pub(crate) struct Forgetting<'a> {
    pub cluster: &'a Cluster,
    pub components: Vec<(String, Contents)>,
    client: ClusterClient,
}

/// It only reads.
pub(crate) async fn prepare<'a>(
    context: &Context<'_>,
    cluster: &'a Cluster,
    names: &[String],
) -> Result<Forgetting<'a>> {
    let client = context.open_running(cluster).await?;
    let components = names
        .iter()
        .filter_map(|name| Some((name.clone(), client.contents(name)?)));
    Ok(Forgetting {
        cluster,
        components: components.collect(),
        client,
    })
}

/// Refuses a name that none of the clusters knows. One that only some know is no mistake: an
/// earlier run may have been cut short between them.
pub(crate) fn check_names(prepared: &[Forgetting<'_>], names: &[String]) -> Result<(), Diagnostic> {
    let known: BTreeSet<_> = prepared
        .iter()
        .flat_map(|it| it.client.forgettable())
        .collect();
    let declared = prepared.iter().flat_map(|it| &it.cluster.components);
    let has_work = prepared.iter().any(|it| !it.components.is_empty());
    for name in names.iter().filter(|name| !known.contains(name)) {
        if !has_work || declared.clone().all(|it| it.name != *name) {
            let unknown = Diagnostic::error(format!("no component `{name}` is installed"));
            return Err(unknown.suggest(name, known.iter().copied()));
        }
    }
    Ok(())
}

pub(crate) async fn forget(
    context: &Context<'_>,
    mut forgetting: Forgetting<'_>,
    names: &[String],
) -> Result<()> {
    let reporter = context.reporter_for(forgetting.cluster);
    let lock = forgetting
        .client
        .lock(forgetting.cluster, &context.lock_wait, &reporter)
        .await?;
    let outcome = forgetting.client.forget(names, &reporter).await;
    lock.release().await;
    outcome
}
