//! What speaks against destroying or replacing a whole cluster.

use anyhow::Result;

use super::intent::Intent;
use super::work::ClusterWork;
use crate::applier::{self, ComponentPlan};
use crate::diagnostic::Diagnostic;
use crate::plan::{Check, Finding, Flag};
use crate::stack::{Cluster, Provides};

/// What the config has to say against a destroy.
pub(super) fn declared(cluster: &Cluster) -> Option<Finding> {
    let component = cluster.components.iter().find(|it| it.protect);
    protected(cluster, cluster.protect, component.map(|it| &it.name))
}

/// What the cluster itself has to say, if the plan of its infrastructure would lose it.
pub(super) async fn check_loss(work: &mut ClusterWork<'_>, intent: &Intent) -> Result<()> {
    let loses_cluster = work
        .infrastructure
        .as_ref()
        .is_some_and(|it| it.loses_cluster);
    if loses_cluster {
        let lost = lost_volumes(work).await?;
        work.findings.extend(lost);
    }
    let Some((_, opened)) = work.running.as_ref().filter(|_| loses_cluster) else {
        return Ok(());
    };
    let takes_components = work.cluster.platform.provides != Provides::ExistingCluster;
    let component = opened
        .protected_components()
        .next()
        .filter(|_| takes_components);
    if work.findings.iter().all(|it| it.check != Check::Protected) {
        (work.findings).extend(protected(work.cluster, opened.is_protected(), component));
    }
    if !intent.destroys() || !takes_components {
        return Ok(());
    }
    work.findings.extend(opened.other_tenants().map(|tenant| {
        Finding::from(Diagnostic::warning(format!(
            "this also destroys what {tenant} keeps in the cluster"
        )))
    }));
    if let (Some(components), Some(_)) = (&work.components, &work.cluster.platform.terraform) {
        let changes = components
            .components
            .iter()
            .flat_map(ComponentPlan::changes);
        let deleted: Vec<_> = changes.map(|change| &change.id).collect();
        let drains = work.cluster.platform.capabilities.drains_when_destroyed;
        work.obstacles = applier::obstacles(opened, drains).await?;
        (work.obstacles).retain(|it| !deleted.contains(&&it.id));
    }
    Ok(())
}

/// Some clouds delete the claims' disks with the cluster, whatever their reclaim policy.
async fn lost_volumes(work: &ClusterWork<'_>) -> Result<Option<Finding>> {
    let cluster = work.cluster;
    let Some(place) = &cluster.platform.capabilities.volumes_lost_in else {
        return Ok(None);
    };
    let mut lost = Vec::new();
    match work.client() {
        None => lost.push("any that it has, which cannot be listed without its API".to_owned()),
        Some(opened) => {
            for volume in opened.client.list("/api/v1/persistentvolumes", "").await? {
                let spec = &volume.parse()?["spec"];
                let claim =
                    ["namespace", "name"].map(|it| spec["claimRef"][it].as_str().unwrap_or("-"));
                let is_lost = spec
                    .to_string()
                    .to_lowercase()
                    .contains(&place.to_lowercase());
                lost.extend(
                    is_lost.then(|| format!("{} (claim {})", volume.name, claim.join("/"))),
                );
            }
        }
    }
    Ok((!lost.is_empty()).then(|| {
        let message = format!("the cloud deletes the volumes in {place} with the cluster, so this needs --allow-replace: {}", lost.join(", "));
        let error = Diagnostic::error(message).at(&cluster.span).help("first move or copy those that you need");
        Check::Replacement.finds(error).unless(Flag::AllowReplace)
    }))
}

fn protected(cluster: &Cluster, is_protected: bool, component: Option<&String>) -> Option<Finding> {
    let what = match is_protected {
        true => "the cluster".to_owned(),
        false => format!("component `{}`", component?),
    };
    let error = Diagnostic::error(format!(
        "{what} has `protect = true`, and this would destroy it"
    ));
    let help = "no flag overrides that: apply `protect = false` first";
    Some(Check::Protected.finds(error.at(&cluster.span).help(help)))
}
