//! Carries a plan out: components in dependency order, independent ones at once, and pruning last.

mod delete;
mod explain;
mod history;
mod hooks;
mod install;
mod load_balancers;
mod release;
mod replan;
mod rollback;
mod stateful_set;
mod wait;
mod work;
mod write;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::Serialize;

use super::cluster_client::ClusterClient;
use super::plan::model::{Action, ComponentAction, ComponentPlan, ComponentsPlan};
use super::store::inventory;
use super::store::record::Record;
use crate::diagnostic::Diagnostics;
use crate::interrupt;
use crate::stack::Component;
pub(crate) use load_balancers::{Balancer, load_balancers, remove_load_balancers};
use wait::Until;
pub(crate) use work::Run;
use work::Work;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Outcome {
    Installed,
    Updated,
    Unchanged,
    Removed,
    /// It has left the config, and is still in the cluster.
    Kept,
    Failed,
    /// Not started, because something before it failed.
    Skipped,
}

#[derive(Default)]
pub(crate) struct Converged {
    pub outcomes: Vec<(String, Outcome)>,
    pub errors: Diagnostics,
}

/// The record that an install stored, and its second plan if it had one.
type Installed = (Record, Option<ComponentPlan>);

/// `cluster` must hold the lock.
pub(crate) async fn converge(
    cluster: &ClusterClient,
    plan: &ComponentsPlan,
    run: &Run<'_>,
) -> Result<Converged> {
    let (work, client) = (Work::new(cluster, run), &cluster.client);
    if plan.claim.is_some() && plan.has_work() {
        cluster
            .inventory
            .store_claim(client, plan.claim.clone())
            .await?;
    }
    for plan in plan.components.iter().filter(|plan| plan.refreshes_record) {
        let record = plan.pruning.applied_to(plan.record.clone());
        let stored = cluster.inventory.records.get(&plan.name);
        if stored.is_some_and(|stored| stored.sensitive() != record.sensitive()) {
            crate::applier::store::history::note_sensitive(client, &record).await?;
        }
        inventory::store(client, &record).await?;
    }
    let before = |plan: &ComponentPlan| match plan.has_work() {
        _ if plan.kept_because.is_some() => (plan.name.clone(), Outcome::Kept),
        true => (plan.name.clone(), Outcome::Skipped),
        false => (plan.name.clone(), Outcome::Unchanged),
    };
    let mut converged = Converged {
        outcomes: plan.components.iter().map(before).collect(),
        errors: Diagnostics::default(),
    };
    let installed = converged.install_all(&work, &plan.components).await;
    converged
        .prune_all(&work, &plan.components, &installed)
        .await;
    if plan.claim.is_none() && !converged.errors.has_errors() {
        cluster.inventory.store_claim(client, None).await?;
    }
    cluster.new_warnings().for_each(|it| run.reporter.warn(it));
    Ok(converged)
}

impl Converged {
    async fn install_all<'a>(
        &mut self,
        work: &Work<'_>,
        plans: &'a [ComponentPlan],
    ) -> BTreeMap<&'a str, Installed> {
        // An unchanged component matters only if one that changes builds on it.
        let (mut unfinished, mut waiting) = (BTreeSet::new(), Vec::new());
        for plan in plans
            .iter()
            .rev()
            .filter(|it| it.action != ComponentAction::Remove)
        {
            if plan.has_work() || unfinished.contains(&plan.name) {
                unfinished.extend(plan.depends_on.iter().chain([&plan.name]));
                waiting.extend(plan.component.as_ref().map(|component| (plan, component)));
            }
        }
        unfinished.retain(|name| waiting.iter().any(|(plan, _)| plan.name == **name));
        let (mut running, mut installed) = (FuturesUnordered::new(), BTreeMap::new());
        loop {
            while running.len() < work.run.parallelism
                && let Some(next) = (waiting.iter()).rposition(|(plan, _)| {
                    !plan.depends_on.iter().any(|it| unfinished.contains(it))
                })
            {
                let (plan, component) = waiting.remove(next);
                running.push(async move { (plan, bring_about(work, plan, component).await) });
            }
            match running.next().await {
                None => return installed,
                Some((plan, Ok(done))) => {
                    unfinished.remove(&plan.name);
                    installed.extend(done.map(|done| (plan.name.as_str(), done)));
                    match plan.action {
                        ComponentAction::Install => self.note(plan, Outcome::Installed),
                        ComponentAction::Unchanged => {}
                        _ => self.note(plan, Outcome::Updated),
                    }
                }
                Some((plan, Err(error))) => match work.may_go_on().await {
                    Ok(()) => self.fail(plan, &error),
                    Err(stopped) => {
                        waiting.clear();
                        self.errors.extend(Diagnostics::from_error(&stopped));
                        self.note(plan, Outcome::Failed);
                    }
                },
            }
        }
    }

    async fn prune_all(
        &mut self,
        work: &Work<'_>,
        plans: &[ComponentPlan],
        installed: &BTreeMap<&str, Installed>,
    ) {
        let working = plans.iter().filter(|plan| plan.has_work());
        let mut left: Vec<_> = working
            .map(|plan| match installed.get(plan.name.as_str()) {
                Some((record, second)) => (second.as_ref().unwrap_or(plan), record),
                None => (plan, &plan.record),
            })
            .collect();
        while !left.is_empty() && !self.errors.has_errors() {
            let needed: BTreeSet<_> = left.iter().flat_map(|it| &it.0.depends_on).collect();
            let (mut later, mut now): (Vec<_>, Vec<_>) =
                left.iter().partition(|it| needed.contains(&it.0.name));
            if now.is_empty() {
                std::mem::swap(&mut now, &mut later);
            }
            for ((plan, _), result) in now.iter().zip(delete::prune(work, &now).await) {
                match result {
                    Some(Err(error)) => self.fail(plan, &error),
                    Some(Ok(())) if plan.action == ComponentAction::Remove => {
                        self.note(plan, Outcome::Removed)
                    }
                    _ => {}
                }
            }
            left = later;
        }
    }

    fn note(&mut self, plan: &ComponentPlan, outcome: Outcome) {
        let own = self.outcomes.iter_mut().find(|it| it.0 == plan.name);
        if let Some((_, noted)) = own.filter(|_| plan.kept_because.is_none()) {
            *noted = outcome;
        }
    }

    fn fail(&mut self, plan: &ComponentPlan, error: &anyhow::Error) {
        let found = Diagnostics::from_error(error).into_iter();
        // Those of a second plan name the component already.
        (self.errors).extend(found.map(|it| {
            if it.labels.is_empty() {
                plan.blame(it)
            } else {
                it
            }
        }));
        self.note(plan, Outcome::Failed);
    }
}

async fn bring_about(
    work: &Work<'_>,
    first: &ComponentPlan,
    component: &Component,
) -> Result<Option<Installed>> {
    if !first.has_work() {
        let pending: Vec<_> = first
            .objects
            .iter()
            .filter_map(|it| work.pending(it))
            .collect();
        if !pending.is_empty() {
            let task = work.task(&first.name, component.timeout);
            task.wait(Until::Ready(component), &pending).await?;
            task.step.finish("ready");
        }
        return Ok(None);
    }
    interrupt::check()?;
    let task = work.task(&first.name, component.timeout);
    let second = Box::pin(work.plan_again(first, component)).await?;
    let plan = second.as_ref().unwrap_or(first);
    let record = match install::install(&task, plan, component).await {
        Err(error)
            if component.rollback_on_failure
                && plan.action == ComponentAction::Update
                && work.may_go_on().await.is_ok() =>
        {
            drop(task);
            return Err(work.roll_back(component, &error).await.into());
        }
        installed => installed?,
    };
    task.step.finish(tally(plan));
    Ok(Some((record, second)))
}

fn tally(plan: &ComponentPlan) -> String {
    let applied = plan.objects.iter().flat_map(|object| &object.change);
    let words: Vec<_> = (plan.namespaces.iter().chain(applied))
        .map(|change| match change.action {
            _ if change.hook.is_some() => "run as hooks",
            Action::Create => "created",
            Action::Update => "updated",
            Action::Replace | Action::Delete => "replaced",
        })
        .collect();
    let parts = ["created", "updated", "replaced", "run as hooks"]
        .into_iter()
        .filter_map(|word| {
            let count = words.iter().filter(|it| **it == word).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
    let parts = Vec::from_iter(parts).join(", ");
    if parts.is_empty() {
        "done".into()
    } else {
        parts
    }
}
