//! Renders a chart again when this run has brought something that it looks at.

use anyhow::{Result, bail};
use serde_json::Value;

use super::work::Work;
use crate::applier::cluster_client::ClusterClient;
use crate::applier::plan::guards;
use crate::applier::plan::kinds::Kinds;
use crate::applier::plan::model::{Action, Change, ChartPlan, ChartWork, ComponentPlan};
use crate::applier::plan::request::{Goal, Render};
use crate::diagnostic::Diagnostic;
use crate::helm::Lookup;
use crate::object::diff::FieldChange;
use crate::stack::Component;

impl Work<'_> {
    /// `None` if the first plan stands.
    pub(super) async fn plan_again(
        &self,
        first: &ComponentPlan,
        component: &Component,
    ) -> Result<Option<ComponentPlan>> {
        let Some(chart) = first.chart.as_ref().filter(|_| first.may_render_again) else {
            return Ok(None);
        };
        let (run, now) = (self.run, self.reopen().await?);
        if !sees_a_change(chart, &now).await? {
            return Ok(None);
        }
        let component = Component {
            depends_on: first.depends_on.clone(),
            ..component.clone()
        };
        let goal = Goal::Apply {
            names: Default::default(),
            with_dependencies: false,
        };
        let render = match chart.fetched.clone().filter(|_| !chart.stands()) {
            Some(fetched) => Render::Again(fetched, chart.recorded.inputs.clone()),
            None => Render::Changed,
        };
        let mut fresh = self.plan_alone(&now, &component, &goal, render).await?;
        guards::objections(&fresh, run.consent).or_value(())?;
        for second in &mut fresh.components {
            if (second.chart.iter()).any(|it| it.recorded.inputs != chart.recorded.inputs) {
                bail!("its chart has changed since the plan was made; run the command again");
            }
            keep_what_others_take(first, second);
            run.reporter.note(self.difference(first, second));
            let is_shown =
                |it: &&Change| first.changes().any(|old| old.id == it.id && old.destroys());
            let mut destroyed = second.changes().filter(|it| it.destroys());
            if let Some(Change { id, .. }) = destroyed.find(|it| !is_shown(it)) {
                let more = format!(
                    "its chart was rendered again during the apply, and now destroys {id}, which the plan did not show"
                );
                bail!(
                    Diagnostic::error(more)
                        .help("run the command again, and its plan will show that")
                );
            }
        }
        Ok(fresh.components.pop())
    }

    fn difference(&self, first: &ComponentPlan, second: &ComponentPlan) -> String {
        let is_same = |one: &Change, other: &Change| (&one.id, one.hook) == (&other.id, other.hook);
        let mut lines = String::new();
        for change in second.changes() {
            let planned = first
                .changes()
                .find(|it| is_same(it, change) && it.action == change.action);
            let mut fields = change.fields(self.run.secrets);
            let shown = planned.map(|it| it.fields(self.run.secrets));
            if shown.as_ref() == Some(&fields) {
                continue;
            }
            fields.retain(|field| !shown.iter().flatten().any(|it| it == field));
            lines += &format!("\n  {:?} {}", change.action, change.id);
            for FieldChange { path, after, .. } in fields {
                lines += &format!("\n      {path}: {}", after.unwrap_or(Value::Null));
            }
        }
        for dropped in first
            .changes()
            .filter(|old| !second.changes().any(|it| is_same(it, old)))
        {
            if !dropped.id.is_namespace() || dropped.action != Action::Create {
                lines += &format!("\n  no longer: {:?} {}", dropped.action, dropped.id);
            }
        }
        let found = if lines.is_empty() {
            "Its plan is the same."
        } else {
            "Unlike in the plan:"
        };
        format!(
            "The chart of `{}` is rendered again, because what it looks up in the cluster has changed. {found}{lines}",
            first.name
        )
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
    new.uninstalls
        .retain(|it| old.uninstalls.iter().any(|old| old.id == it.id));
    new.postponed.extend(old.postponed.iter().cloned());
    new.postponed_releases.clone_from(&old.postponed_releases);
    second.record.lineage.clone_from(&first.record.lineage);
}
