//! What speaks against destroying or replacing a whole cluster.

use anyhow::Result;

use super::intent::Intent;
use super::work::ClusterWork;
use crate::applier::{self, ComponentPlan};
use crate::diagnostic::Diagnostic;
use crate::plan::{Check, Finding};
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
        work.load_balancers = applier::load_balancers(opened).await?;
        (work.load_balancers).retain(|balancer| !deleted.contains(&&balancer.id));
    }
    Ok(())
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
