//! Gives each of a cluster's components its turn. All are installed before any is pruned.

mod module;
mod objects;
mod removal;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::guard::Guard;
use super::modules::blame;
use super::report::{Outcome, Report};
use super::runner::Runner;
use super::schedule::{Start, Turn, blocked_by};
use super::work::ClusterWork;
use crate::applier::{ComponentPlan, Record, Run, Work};
use crate::diagnostic::Diagnostics;
use crate::interrupt;
use crate::plan::UnitAction;
use crate::stack::{Component, Outputs, UnitId};

pub(super) struct Components<'r, 'a> {
    runner: &'r Runner<'a>,
    work: &'r ClusterWork<'a>,
    report: &'r RefCell<Report>,
    guard: Guard<'a>,
    pub run: Run<'r>,
    /// With none, this run holds no lock.
    has_work: bool,
    /// The modules were planned with the cluster as it was before.
    has_new_infrastructure: bool,
    /// By an interrupt, or by the loss of the lock.
    is_stopped: Cell<bool>,
    /// The record that each install has stored, and its second plan if it had one.
    installed: RefCell<BTreeMap<String, (Record, Option<ComponentPlan>)>>,
}

impl<'r, 'a> Components<'r, 'a> {
    pub(super) fn new(
        runner: &'r Runner<'a>,
        work: &'r ClusterWork<'a>,
        report: &'r RefCell<Report>,
        has_work: bool,
        has_new_infrastructure: bool,
    ) -> Self {
        Self {
            runner,
            work,
            report,
            guard: runner.guard(work.cluster),
            run: Run {
                cluster: work.cluster,
                helm: &runner.context.helm,
                reporter: &work.reporter,
                secrets: runner.context.secrets,
                regenerate: &runner.intent.regenerate,
                adopts_unseen: runner.consent.adopt,
            },
            has_work,
            has_new_infrastructure,
            is_stopped: Cell::default(),
            installed: RefCell::default(),
        }
    }

    pub(super) async fn converge(&self) -> Result<()> {
        let Some((plan, opened)) = self.work.components.as_ref().zip(self.work.client()) else {
            self.remove_all(None).await;
            return Ok(());
        };
        let engine = Work::new(opened, &self.run);
        engine.begin(plan).await?;
        if self.has_work {
            self.install_all(&engine, &plan.components).await;
        }
        self.remove_all(Some(&engine)).await;
        engine.end(plan, !self.has_failed()).await
    }

    async fn install_all(&self, engine: &Work<'_>, plans: &[ComponentPlan]) {
        let (cluster, schedule) = (self.work.cluster, &self.runner.schedule);
        let staying = plans.iter().filter(|it| it.action != UnitAction::Remove);
        let staying = Vec::from_iter(staying.filter_map(|it| Some((it, it.component.as_ref()?))));
        // An unchanged component matters only if one that changes builds on it.
        let mut needed = BTreeSet::new();
        for (plan, _) in staying.iter().rev() {
            let mut users = self
                .runner
                .users
                .get(&cluster.unit(&plan.name))
                .into_iter()
                .flatten();
            if users.any(|it| it.cluster != cluster.name) {
                needed.insert(&plan.name);
            }
            if plan.has_work() || needed.contains(&plan.name) {
                needed.extend(&plan.depends_on);
            }
        }
        let turns = staying.iter().map(|&(plan, component)| {
            schedule.add(cluster.unit(&plan.name));
            Turn {
                unit: cluster.unit(&plan.name),
                needs: self.needs(&plan.needs(), component),
                work: (plan, component),
            }
        });
        let turns = Vec::from_iter(turns);
        // A rollback, or `component apply NAME`, plans no other.
        let planned: BTreeSet<_> = plans.iter().map(|it| &it.name).collect();
        for unplanned in cluster
            .components
            .iter()
            .filter(|it| !planned.contains(&it.name))
        {
            schedule.finish(&cluster.unit(&unplanned.name), true);
        }
        let turn = async |(plan, component): (&ComponentPlan, &Component), start: Start| {
            if !self.may_start(start) {
                return false;
            }
            let outcome = match &component.module {
                _ if plan.kept_because.is_some() => Ok(()),
                Some(_) => Box::pin(self.install_module(engine, plan, component)).await,
                None => {
                    Box::pin(self.install_objects(
                        engine,
                        plan,
                        component,
                        needed.contains(&plan.name),
                    ))
                    .await
                }
            };
            let stop = match &outcome {
                Ok(()) => Ok(()),
                Err(_) => engine.may_go_on().await,
            };
            self.settle(component, outcome, stop)
        };
        schedule
            .run(turns, self.runner.context.parallelism, turn)
            .await;
    }

    fn needs(&self, depends_on: &[String], component: &Component) -> Vec<UnitId> {
        let own = depends_on.iter().map(|it| self.work.cluster.unit(it));
        let used = component
            .references
            .iter()
            .filter(|_| self.runner.intent.goes_forwards());
        own.chain(used.cloned()).collect()
    }

    /// What fails in this cluster is in its report already.
    fn may_start(&self, start: Start) -> bool {
        if let Err(failed) = &start
            && failed.cluster != self.work.cluster.name
        {
            self.add_errors(Diagnostics::from_error(&blocked_by(failed)));
        }
        start.is_ok() && !self.is_stopped.get()
    }

    /// Says whether it has succeeded. An error in `stop` is why nothing more can be done.
    fn settle(&self, component: &Component, outcome: Result<()>, stop: Result<()>) -> bool {
        let Err(error) = outcome else {
            return true;
        };
        self.is_stopped.set(self.is_stopped.get() || stop.is_err());
        self.add_errors(match stop {
            Ok(()) => blame(&error, component),
            Err(stopped) => Diagnostics::from_error(&stopped),
        });
        self.note(&component.name, Outcome::Failed);
        false
    }

    /// The component with the outputs that this run has made, if those are not what it was planned with.
    fn with_new_inputs(&self, planned: &Component) -> Result<Option<Component>> {
        let (cluster, inputs) = (self.work.cluster, &self.work.inputs);
        let is_stale =
            planned.awaits_outputs || self.runner.have_changed(inputs, &planned.references);
        let declared = cluster
            .component(&planned.name)
            .filter(|_| is_stale && self.runner.intent.goes_forwards());
        declared.map(|it| self.with_present_inputs(it)).transpose()
    }

    fn with_present_inputs(&self, declared: &Component) -> Result<Component> {
        let applied = self.runner.applied.borrow();
        let known = declared
            .references
            .iter()
            .chain(&self.work.cluster.references)
            .filter_map(|unit| {
                let outputs = applied.get(unit).or(self.work.inputs.get(unit))?;
                Some((unit.clone(), outputs.clone()))
            });
        let component = (self.runner.context.stack).component_with(
            self.work.cluster,
            declared,
            &known.collect(),
        )?;
        interrupt::check()?;
        Ok(component)
    }

    fn is_used(&self, name: &String) -> bool {
        self.runner.intent.goes_forwards()
            && self
                .runner
                .users
                .contains_key(&self.work.cluster.unit(name))
    }

    fn publish(&self, name: &String, outputs: Outputs) {
        (self.runner.applied.borrow_mut()).insert(self.work.cluster.unit(name), outputs);
    }

    fn note(&self, name: &str, outcome: Outcome) {
        let outcomes = &mut self.report.borrow_mut().components;
        match outcomes.iter_mut().find(|it| it.0 == name) {
            Some((_, noted)) => *noted = outcome,
            None => outcomes.push((name.to_owned(), outcome)),
        }
    }

    fn note_installed(
        &self,
        action: UnitAction,
        name: &str,
        record: Record,
        second: Option<ComponentPlan>,
    ) {
        let outcome = match action {
            UnitAction::Install => Outcome::Installed,
            _ => Outcome::Updated,
        };
        self.note(name, outcome);
        (self.installed.borrow_mut()).insert(name.to_owned(), (record, second));
    }

    fn add_errors(&self, errors: Diagnostics) {
        self.report.borrow_mut().errors.extend(errors);
    }

    fn has_failed(&self) -> bool {
        self.report.borrow().errors.has_errors()
    }
}
