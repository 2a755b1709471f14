//! Plans one component again, in the middle of a run.

use anyhow::{Result, bail};
use serde_json::Value;

use super::work::Work;
use crate::applier::cluster_client::ClusterClient;
use crate::applier::plan::kinds::Kinds;
use crate::applier::plan::model::{
    ChartPlan, ChartWork, ComponentPlan, ComponentsPlan, Consumer, UnitAction,
};
use crate::applier::plan::request::{Goal, Render};
use crate::helm::Lookup;
use crate::stack::Component;

impl Work<'_> {
    /// With `component` if its inputs have changed, or else if this run has changed something that its
    /// chart looks at. `None` if the first plan stands.
    pub(crate) async fn plan_again(
        &self,
        first: &ComponentPlan,
        component: Option<Component>,
    ) -> Result<Option<ComponentsPlan>> {
        let chart = first
            .chart
            .as_ref()
            .filter(|_| first.may_render_again && component.is_none());
        let Some(component) = component.or_else(|| chart.and(first.component.clone())) else {
            return Ok(None);
        };
        let now = self.reopen().await?;
        if let Some(chart) = chart
            && !sees_a_change(chart, &now).await?
        {
            return Ok(None);
        }
        let component = Component {
            depends_on: first.depends_on.clone(),
            ..component
        };
        let goal = Goal::Apply {
            names: Default::default(),
            with_dependencies: false,
        };
        let render = match chart
            .filter(|it| !it.stands())
            .and_then(|it| Some((it, it.fetched.clone()?)))
        {
            Some((chart, fetched)) => Render::Again(fetched, chart.recorded.inputs.clone()),
            None => Render::Changed,
        };
        let mut fresh = self.plan_alone(&now, &component, &goal, render).await?;
        for second in &mut fresh.components {
            let files =
                |plan: &ComponentPlan| Some(plan.chart.as_ref()?.fetched.as_ref()?.digest.clone());
            let inputs = second.chart.iter().zip(chart);
            if files(first)
                .zip(files(second))
                .is_some_and(|it| it.0 != it.1)
                || inputs
                    .into_iter()
                    .any(|it| it.0.recorded.inputs != it.1.recorded.inputs)
            {
                bail!("its chart has changed since the plan was made; run the command again");
            }
            keep_what_others_take(first, second);
        }
        Ok(Some(fresh))
    }

    /// After its update has failed: the cluster as it is now, and the way back to the last good apply.
    /// `None` if the update failed before its first write.
    pub(crate) async fn plan_rollback(
        &self,
        component: &Component,
    ) -> Result<Option<(ClusterClient, ComponentsPlan)>> {
        let (now, name) = (self.reopen().await?, component.name.clone());
        if now
            .inventory
            .records
            .get(&name)
            .is_none_or(|it| it.complete)
        {
            return Ok(None);
        }
        let goal = Goal::Rollback { name, to: None };
        let plan = self
            .plan_alone(&now, component, &goal, Render::Changed)
            .await?;
        Ok(Some((now, plan)))
    }
}

async fn sees_a_change(chart: &ChartPlan, now: &ClusterClient) -> Result<bool> {
    let apis = [chart.apis.clone(), Kinds::new(Some(&now.discovery)).apis()].concat();
    let answers = |apis| chart.recorded.questions().answers(&Value::Null, apis);
    let mut has_changed =
        matches!(chart.work, ChartWork::Unrendered(_)) || answers(&apis) != answers(&chart.apis);
    for Lookup { path, found, .. } in &chart.lookups {
        has_changed = has_changed || Lookup::read(&now.client, path).await? != *found;
    }
    Ok(has_changed)
}

/// The second plan saw one component alone, and so not what moves from it to others.
fn keep_what_others_take(first: &ComponentPlan, second: &mut ComponentPlan) {
    let (old, new) = (&first.pruning, &mut second.pruning);
    let planned = first.objects.iter().map(|object| &object.desired.id);
    let planned = planned.chain(old.deletions.iter().map(|change| &change.id));
    new.deletions
        .retain(|it| planned.clone().any(|id| *id == it.id));
    let is_planned = |id: &_| old.uninstalls.iter().any(|it| it.id == *id);
    (new.uninstalls).retain(|it| first.action == UnitAction::Deferred || is_planned(&it.id));
    new.postponed.extend(old.postponed.iter().cloned());
    new.postponed_releases.clone_from(&old.postponed_releases);
    // A workload's own component restarts it, if the first plan has put that after this one.
    let of_first = first.objects.iter().flat_map(|it| &it.consumers);
    let has = |all: &[Consumer], one: &Consumer| all.iter().any(|it| it.workload == one.workload);
    let handed_on = Vec::from_iter(of_first.filter(|it| !has(&first.consumers, it)).cloned());
    second.consumers.retain(|it| !has(&handed_on, it));
    second.record.lineage.clone_from(&first.record.lineage);
}
