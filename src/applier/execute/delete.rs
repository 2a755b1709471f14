//! Deletes what has left the config: dependants first, and only what is still ours.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;

use super::wait::Until;
use super::work::{Task, Work, each};
use super::write::{Deletion, outdated};
use crate::applier::plan::model::{Change, ComponentPlan, UnitAction};
use crate::applier::store::inventory;
use crate::applier::store::record::Record;
use crate::applier::store::releases::Opened;
use crate::object::Stage;

/// A round ends, for all components that are leaving together, before the next begins: an operator
/// must outlive whatever holds its finalizers. The order is that of an install, backwards.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Round {
    OwnFinalized,
    PreHooks,
    ReleaseFinalized,
    Release(std::cmp::Reverse<Stage>),
    PostHooks,
    Own(std::cmp::Reverse<Stage>),
}

struct Leaving<'a> {
    plan: &'a ComponentPlan,
    record: &'a Record,
    task: Task<'a>,
    deletions: Vec<(Round, &'a Change)>,
    uninstalling: RefCell<Vec<Option<Opened>>>,
    deleted: Cell<usize>,
}

impl Work<'_> {
    /// Prunes components that do not need each other. Gives each one's outcome, or `None` for one that
    /// another's failure cut short.
    pub(crate) async fn prune(
        &self,
        wave: &[(&ComponentPlan, &Record)],
    ) -> Vec<Option<Result<()>>> {
        prune(self, wave).await
    }
}

async fn prune<'a>(
    work: &'a Work<'a>,
    wave: &[(&'a ComponentPlan, &'a Record)],
) -> Vec<Option<Result<()>>> {
    let begin = |(plan, record): &(&'a ComponentPlan, &'a Record)| {
        let is_removed = plan.action == UnitAction::Remove;
        let title = format!(
            "{} {}",
            if is_removed { "Remove" } else { "Prune" },
            plan.name
        );
        (is_removed && record.module.is_none() || plan.pruning.deletes_something()).then(|| {
            Leaving {
                plan,
                record,
                task: work.task(&title, Duration::from_secs(record.timeout_seconds)),
                deletions: (plan.pruning.deletions.iter())
                    .map(|it| (round_of(it, record), it))
                    .collect(),
                uninstalling: RefCell::default(),
                deleted: Cell::default(),
            }
        })
    };
    let leaving: Vec<_> = wave.iter().map(begin).collect();
    let mut rounds = vec![Round::OwnFinalized, Round::PreHooks, Round::PostHooks];
    rounds.extend(
        leaving
            .iter()
            .flatten()
            .flat_map(|it| &it.deletions)
            .map(|it| it.0),
    );
    rounds.sort();
    rounds.dedup();
    for round in rounds {
        let results = leaving
            .iter()
            .map(async |it| it.as_ref()?.play(round).await.err());
        let errors = join_all(results).await;
        if errors.iter().any(Option::is_some) {
            return errors.into_iter().map(|error| error.map(Err)).collect();
        }
    }
    let closed = wave
        .iter()
        .zip(leaving)
        .map(async |((plan, record), leaving)| {
            if let Some(leaving) = &leaving {
                leaving.restart().await?;
            }
            close_record(work, plan, record).await?;
            (leaving.into_iter())
                .for_each(|it| it.task.step.finish(format!("{} deleted", it.deleted.get())));
            Ok(())
        });
    join_all(closed).await.into_iter().map(Some).collect()
}

fn round_of(change: &Change, record: &Record) -> Round {
    let (stage, live) = (
        Stage::of(&change.id),
        change.before.as_ref().map(|it| it.parse()),
    );
    let has_finalizers = live.is_some_and(|it| !it["metadata"]["finalizers"][0].is_null());
    match (
        record.is_of_release(&change.id),
        stage == Stage::CustomResources || has_finalizers,
    ) {
        (false, true) => Round::OwnFinalized,
        (true, true) => Round::ReleaseFinalized,
        (true, false) => Round::Release(std::cmp::Reverse(stage)),
        (false, false) => Round::Own(std::cmp::Reverse(stage)),
    }
}

impl Leaving<'_> {
    async fn play(&self, round: Round) -> Result<()> {
        let (task, pruning) = (&self.task, &self.plan.pruning);
        let is_removed = self.plan.action == UnitAction::Remove && pruning.deletes_something();
        for uninstall in &pruning.uninstalls {
            match round {
                Round::OwnFinalized => {
                    task.check_release(&uninstall.id, &uninstall.revisions)
                        .await?
                }
                Round::PreHooks => {
                    let opened = task.begin_uninstall(uninstall).await?;
                    self.uninstalling.borrow_mut().push(opened);
                }
                Round::PostHooks => {
                    let opened = self.uninstalling.borrow_mut().remove(0);
                    task.end_uninstall(uninstall, opened).await?;
                }
                _ => {}
            }
        }
        // So that a half-removed component is not taken for an installed one.
        if round == Round::OwnFinalized && is_removed {
            let record = Record {
                complete: false,
                ..self.record.clone()
            };
            inventory::store(task.client, &record).await?;
        }
        if round == Round::OwnFinalized {
            task.note_due(&pruning.consumers).await?;
        }
        let due = self.deletions.iter().filter(|(due, _)| *due == round);
        each(due, |(_, change)| self.delete(change)).await
    }

    async fn restart(&self) -> Result<()> {
        for consumer in &self.plan.pruning.consumers {
            let rolling = self
                .task
                .restart_due(std::slice::from_ref(consumer))
                .await?;
            if let Some(owner) = self.task.work.run.cluster.component(&consumer.component) {
                self.task.wait(Until::Ready(owner), &rolling).await?;
            }
        }
        Ok(())
    }

    async fn delete(&self, Change { id, before, .. }: &Change) -> Result<()> {
        let (work, discovery) = (self.task.work, self.task.work.discovery());
        let version = self.record.objects.get(id).map_or("", |it| &it.api_version);
        let (Some(resource), Some(before)) = (discovery.nearest(&id.group_kind(), version), before)
        else {
            return Ok(());
        };
        match self
            .task
            .delete(id, &resource.path(id), &before.parse())
            .await?
        {
            Deletion::Done => self.deleted.set(self.deleted.get() + 1),
            Deletion::WasGone => {}
            Deletion::Spared(what) => {
                let spared = crate::diagnostic::Diagnostic::warning(outdated(id, what).message);
                work.run.reporter.warn(self.plan.blame(spared));
            }
        }
        Ok(())
    }
}

async fn close_record(work: &Work<'_>, plan: &ComponentPlan, stored: &Record) -> Result<()> {
    let (client, record) = (
        &work.cluster.client,
        plan.pruning.applied_to(stored.clone()),
    );
    let is_removed = plan.action == UnitAction::Remove;
    if let Some(id) = plan.unread.keys().next().filter(|_| is_removed) {
        bail!(
            "{id} cannot be deleted while its API is down; run the command again once it is back"
        );
    }
    if is_removed && record.objects.is_empty() && record.former_releases.is_empty() {
        inventory::remove(client, &record).await?;
    } else if record != *stored {
        inventory::store(client, &record).await?;
    }
    Ok(())
}
