//! Refuses to adopt what Flux or Argo CD still reconciles. The two would undo each other's changes, and
//! the old tool could prune the objects.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::model::ComponentPlan;
use crate::applier::cluster_client::ClusterClient;
use crate::diagnostic::Diagnostic;
use crate::object::reconciler::{self, Reconciler};
use crate::plan::{Check, listed};

pub(super) async fn guard(cluster: &ClusterClient, plans: &mut [ComponentPlan]) -> Result<()> {
    let adopts = |plan: &ComponentPlan| {
        plan.chart.iter().any(|it| it.adopts) || plan.changes().any(|it| it.adopted_from.is_some())
    };
    if !plans.iter().any(adopts) {
        return Ok(());
    }
    let client = &cluster.client;
    let mut active = match cluster
        .discovery
        .reconcilers(client, &reconciler::KINDS)
        .await
    {
        Err(error) if client.does_without(&error) => return Ok(()),
        all => all?,
    };
    active.retain(Reconciler::is_active);
    for plan in plans.iter_mut().filter(|it| adopts(it)) {
        let mut managed: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for release in plan
            .chart
            .iter()
            .filter(|it| it.adopts)
            .map(|it| &it.recorded.id)
        {
            let holder = active
                .iter()
                .position(|it| it.release() == Some((&*release.namespace, release.name.clone())));
            holder.inspect(|it| {
                managed
                    .entry(*it)
                    .or_default()
                    .push(format!("the {release}"))
            });
        }
        for change in plan.changes().filter(|it| it.adopted_from.is_some()) {
            let live = change.before.as_ref().map_or(Value::Null, |it| it.parse());
            let holder = active.iter().position(|it| it.manages(&change.id, &live));
            holder.inspect(|it| managed.entry(*it).or_default().push(change.id.to_string()));
        }
        for (index, objects) in managed {
            let (holder, objects) = (&active[index], listed(objects).unwrap_or_default());
            let refusal = Diagnostic::error(format!("{holder} still manages {objects}"));
            let refusal = holder
                .steps_to_release()
                .into_iter()
                .fold(refusal, Diagnostic::help);
            plan.findings
                .push(plan.finding(Check::StillManaged, refusal));
        }
    }
    Ok(())
}
