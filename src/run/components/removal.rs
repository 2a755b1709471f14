//! Prunes and removes components, each before those that it needs.

use std::collections::BTreeMap;

use super::Components;
use crate::applier::{ComponentPlan, Work};
use crate::diagnostic::Diagnostics;
use crate::interrupt;
use crate::plan::UnitAction;
use crate::run::modules::ModuleWork;
use crate::run::report::Outcome;
use crate::run::schedule::{Schedule, Start, Turn};
use crate::stack::{self, UnitId};

/// A module may have a state and no record.
#[derive(Clone, Copy)]
struct Leaving<'w, 'a> {
    name: &'w String,
    depends_on: &'w [String],
    plan: Option<&'w ComponentPlan>,
    module: Option<&'w ModuleWork<'a>>,
}

impl<'a> Components<'_, 'a> {
    /// Those that are due together go in one wave, as an operator must outlive all that it finalizes.
    pub(super) async fn remove_all(&self, engine: Option<&Work<'_>>) {
        let installed = self.installed.take();
        let plans = self
            .work
            .components
            .iter()
            .filter(|_| engine.is_some())
            .flat_map(|it| &it.components);
        let plans = plans.map(|first| {
            installed
                .get(&first.name)
                .and_then(|it| it.1.as_ref())
                .unwrap_or(first)
        });
        let mut leaving = Vec::from_iter(plans.filter(|it| it.has_work()).map(|plan| Leaving {
            name: &plan.name,
            depends_on: &plan.depends_on,
            plan: Some(plan),
            module: None,
        }));
        for module in self.leaving_modules(false) {
            match leaving.iter_mut().find(|it| it.name == module.name) {
                Some(planned) => planned.module = module.module,
                None => leaving.push(module),
            }
        }
        let (cluster, goes_backwards) = (self.work.cluster, self.runner.intent.goes_backwards());
        let own = Schedule::new([]);
        let schedule = if goes_backwards {
            &self.runner.schedule
        } else {
            &own
        };
        for component in cluster
            .components
            .iter()
            .filter(|it| goes_backwards && !it.precedes_cluster)
        {
            if leaving.iter().all(|it| *it.name != component.name) {
                schedule.finish(&cluster.unit(&component.name), true);
            }
        }
        // Only the record of a module that precedes the cluster goes here.
        let precedes = |name: &str| {
            cluster
                .component(name)
                .is_some_and(|it| it.precedes_cluster)
        };
        let (records, others): (Vec<_>, Vec<_>) = leaving
            .into_iter()
            .partition(|it| goes_backwards && precedes(it.name));
        let mut waiting = self.turns(schedule, others);
        let prune = async |wave: Vec<Leaving<'_, 'a>>| {
            let plans = wave.iter().filter_map(|it| it.plan);
            let wave = Vec::from_iter(plans.map(|plan| {
                (
                    plan,
                    installed.get(&plan.name).map_or(&plan.record, |it| &it.0),
                )
            }));
            let Some(engine) = engine.filter(|_| !self.has_failed()) else {
                return;
            };
            for ((plan, _), result) in wave.iter().zip(engine.prune(&wave).await) {
                match result {
                    Some(Err(error)) => {
                        let mut errors = Diagnostics::default();
                        errors.extend(
                            Diagnostics::from_error(&error)
                                .into_iter()
                                .map(|it| plan.blame(it)),
                        );
                        self.add_errors(errors);
                        self.note(&plan.name, Outcome::Failed);
                    }
                    Some(Ok(())) if plan.action == UnitAction::Remove && !precedes(&plan.name) => {
                        self.note(&plan.name, Outcome::Removed)
                    }
                    _ => {}
                }
            }
        };
        while !waiting.is_empty() && !self.has_failed() {
            let due = schedule.next_due(&mut waiting, usize::MAX).await;
            let wave = Vec::from_iter(due.iter().map(|it| it.0.work));
            self.runner
                .context
                .each(due, async |(turn, start)| {
                    self.destroy(turn.work, start).await
                })
                .await;
            prune(wave.clone()).await;
            (wave.iter())
                .for_each(|it| schedule.finish(&cluster.unit(it.name), !self.has_failed()));
        }
        prune(records).await;
    }

    pub(in crate::run) async fn destroy_preceding_modules(&self) {
        let schedule = &self.runner.schedule;
        let turns = self.turns(schedule, self.leaving_modules(true));
        let turn = async |leaving, start| self.destroy(leaving, start).await;
        schedule
            .run(turns, self.runner.context.parallelism, turn)
            .await;
    }

    async fn destroy(&self, leaving: Leaving<'_, 'a>, start: Start) -> bool {
        let Some(module) = leaving.module.filter(|_| start.is_ok()) else {
            return self.may_start(start);
        };
        let destroyed = Box::pin(self.destroy_module(module)).await;
        self.settle(module.component(), destroyed, interrupt::check())
    }

    fn leaving_modules(&self, precede: bool) -> Vec<Leaving<'_, 'a>> {
        let modules = self
            .work
            .modules
            .iter()
            .filter(|_| self.runner.intent.goes_backwards());
        let modules = modules.filter(|it| it.1.component().precedes_cluster == precede);
        Vec::from_iter(modules.map(|(name, module)| Leaving {
            name,
            depends_on: &module.component().depends_on,
            plan: None,
            module: Some(module),
        }))
    }

    fn turns<'w>(
        &self,
        schedule: &Schedule,
        leaving: Vec<Leaving<'w, 'a>>,
    ) -> Vec<Turn<Leaving<'w, 'a>>> {
        let cluster = self.work.cluster;
        let mut dependants: BTreeMap<_, Vec<UnitId>> = BTreeMap::new();
        // Records written by different runs can disagree about the order. Any order is then as good.
        for one in stack::order(leaving.clone(), |it| (it.name, it.depends_on)).unwrap_or_default()
        {
            (one.depends_on.iter()).for_each(|it| {
                dependants
                    .entry(it)
                    .or_default()
                    .push(cluster.unit(one.name))
            });
        }
        let turn = |work: Leaving<'w, 'a>| {
            let (unit, mut needs) = (
                cluster.unit(work.name),
                dependants.remove(work.name).unwrap_or_default(),
            );
            let users = self.runner.users.get(&unit).into_iter().flatten();
            needs.extend(users.filter(|it| it.cluster != cluster.name).cloned());
            schedule.add(unit.clone());
            Turn { unit, needs, work }
        };
        leaving.into_iter().map(turn).collect()
    }
}
