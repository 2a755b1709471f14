//! What no engine's plan can see, and what would stop a run half-way.

use futures::future::join_all;

use super::work::ClusterWork;
use crate::applier;
use crate::diagnostic::Diagnostic;

/// Refuses blocks that lead to one cluster. Once either has claimed it, the claim does that.
pub(super) async fn refuse_twins(all: &mut [ClusterWork<'_>]) {
    if all.len() < 2 || all.iter().all(|it| it.cluster.shared) {
        return;
    }
    let identities = join_all(all.iter().map(async |work| {
        work.components.as_ref()?.claim.as_ref()?;
        let identity = work.client()?.identity_if_unclaimed().await?;
        Some((identity, work.cluster))
    }))
    .await;
    for (work, own) in all.iter_mut().zip(&identities) {
        let Some((identity, own)) = own else {
            continue;
        };
        let twin = identities.iter().flatten().find(|(theirs, other)| {
            theirs == identity && other.name != own.name && !(other.shared && own.shared)
        });
        work.findings.extend(twin.map(|(_, other)| {
            let message = format!("`{}` and `{}` are the same cluster", own.name, other.name);
            let remedy =
                "give each its own `context` or `kubeconfig`, or set `shared = true` in both";
            (Diagnostic::error(message).at(&own.span).help(remedy)).into()
        }));
    }
}

/// Only for an apply, since whoever plans need not have the rights.
pub(super) async fn refuse_missing_rights(all: &mut [ClusterWork<'_>]) {
    join_all(all.iter_mut().map(async |work| {
        let mut modules = work.modules.values();
        let may_gain_rights = work.changes_infrastructure()
            || modules.any(|it| it.for_the_record().may_change_cluster);
        if let Some((opened, plan)) = work.client().zip(work.components.as_ref())
            && !may_gain_rights
        {
            let missing = applier::missing_rights(opened, plan).await;
            work.findings.extend(missing);
        }
    }))
    .await;
}
