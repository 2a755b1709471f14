//! The one scheduler: a unit has its turn when those that it needs have had theirs.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;

use crate::stack::UnitId;

/// Whether each unit of a run has succeeded, once that is known. Nobody waits for any other unit.
pub(super) struct Schedule(watch::Sender<BTreeMap<UnitId, Option<bool>>>);

pub(super) struct Turn<T> {
    pub unit: UnitId,
    pub needs: Vec<UnitId>,
    pub work: T,
}

/// Names a needed unit that has failed.
pub(super) type Start = Result<(), UnitId>;

pub(super) fn blocked_by(failed: &UnitId) -> anyhow::Error {
    anyhow::anyhow!("it comes after {failed}, which did not succeed")
}

impl Schedule {
    pub(super) fn new(units: impl IntoIterator<Item = UnitId>) -> Self {
        let pending = units.into_iter().map(|unit| (unit, None));
        Self(watch::Sender::new(pending.collect()))
    }

    pub(super) fn add(&self, unit: UnitId) {
        (self.0).send_modify(|all| _ = all.entry(unit).or_default());
    }

    pub(super) fn has(&self, unit: &UnitId) -> bool {
        self.0.borrow().contains_key(unit)
    }

    /// The first outcome stands.
    pub(super) fn finish(&self, unit: &UnitId, has_succeeded: bool) {
        (self.0).send_modify(|all| _ = all.get_mut(unit).map(|it| it.get_or_insert(has_succeeded)));
    }

    /// So that nobody waits for what a cluster has not got to.
    pub(super) fn finish_cluster(&self, name: &str, has_succeeded: bool) {
        self.0.send_modify(|all| {
            let own = all.iter_mut().filter(|(unit, _)| unit.cluster == name);
            own.for_each(|(_, outcome)| _ = outcome.get_or_insert(has_succeeded));
        });
    }

    pub(super) async fn after(&self, needs: &[UnitId]) -> Start {
        self.until(|| self.start(needs)).await
    }

    /// Gives each its turn, at most `limit` at once, the first in the list first. `work` says whether it
    /// has succeeded.
    pub(super) async fn run<T>(
        &self,
        mut waiting: Vec<Turn<T>>,
        limit: usize,
        work: impl AsyncFn(T, Start) -> bool,
    ) {
        let (work, mut running) = (&work, FuturesUnordered::new());
        while !waiting.is_empty() || !running.is_empty() {
            let room = limit - running.len();
            tokio::select! {
                biased;
                due = self.next_due(&mut waiting, room), if room > 0 => {
                    running.extend(due.into_iter().map(|(turn, start)| {
                        Box::pin(async move { self.finish(&turn.unit, work(turn.work, start).await) })
                    }));
                }
                Some(()) = running.next() => {}
            }
        }
    }

    /// Takes the turns that are due, as soon as there is one. It is for the caller to finish them.
    pub(super) async fn next_due<T>(
        &self,
        waiting: &mut Vec<Turn<T>>,
        most: usize,
    ) -> Vec<(Turn<T>, Start)> {
        self.until(|| {
            let due = waiting.iter().enumerate();
            let due = due.filter_map(|(index, turn)| Some((index, self.start(&turn.needs)?)));
            let due: Vec<_> = due.take(most).collect();
            let taken = due.into_iter().enumerate();
            let taken = taken.map(|(gone, (index, start))| (waiting.remove(index - gone), start));
            Some(taken.collect::<Vec<_>>()).filter(|it| !it.is_empty())
        })
        .await
    }

    async fn until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = found() {
                return found;
            }
            // It cannot fail while `self` has the sender.
            _ = changes.changed().await;
        }
    }

    fn start(&self, needs: &[UnitId]) -> Option<Start> {
        let all = self.0.borrow();
        let with = |outcome| needs.iter().find(|it| all.get(it) == Some(&outcome));
        match with(Some(false)) {
            Some(failed) => Some(Err(failed.clone())),
            None => with(None).is_none().then_some(Ok(())),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn unit(name: char) -> UnitId {
        UnitId {
            cluster: "one".into(),
            component: Some(name.into()),
        }
    }

    #[tokio::test]
    async fn turns_keep_their_order_and_a_failure_reaches_only_what_needs_it() {
        let graph = [
            ('a', ""),
            ('b', "a"),
            ('c', "z"),
            ('d', "b"),
            ('e', "d"),
            ('f', "ac"),
        ];
        let turns = graph.map(|(name, needs)| Turn {
            unit: unit(name),
            needs: needs.chars().map(unit).collect(),
            work: name,
        });
        let schedule = Schedule::new(graph.map(|it| unit(it.0)));
        let started = RefCell::new(String::new());
        let work = async |name, start: Start| {
            started.borrow_mut().extend(start.is_ok().then_some(name));
            tokio::task::yield_now().await;
            start.is_ok() && name != 'b'
        };
        schedule.run(turns.into(), 1, work).await;
        assert_eq!(*started.borrow(), "abcf");
        assert_eq!(
            schedule.after(&[unit('f'), unit('e')]).await,
            Err(unit('e'))
        );
    }
}
