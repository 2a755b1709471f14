//! The turn of a component that is a Terraform module.

use anyhow::{Result, ensure};

use super::Components;
use crate::applier::{ComponentPlan, RecordedModule, Work};
use crate::interrupt;
use crate::plan::within::Since;
use crate::run::describe;
use crate::run::modules::ModuleWork;
use crate::run::report::Outcome;
use crate::run::schedule::{Start, Turn};
use crate::stack::Component;

impl<'a> Components<'_, 'a> {
    /// Those that the cluster's settings need. They get their records once there is a cluster to hold them.
    pub(in crate::run) async fn apply_preceding_modules(&self) {
        let (cluster, intent) = (self.work.cluster, self.runner.intent);
        let chosen = intent
            .components(cluster)
            .filter(|it| it.precedes_cluster && intent.goes_forwards() && self.has_work);
        let turns = chosen.map(|work| Turn {
            unit: cluster.unit(&work.name),
            needs: self.needs(&work.depends_on, work),
            work,
        });
        let apply = async |component: &Component| {
            let second = self.plan_module_again(component).await?;
            if let Some(module) = second.as_ref().or(self.work.modules.get(&component.name)) {
                self.run_terraform(module).await?;
            }
            Ok(())
        };
        let turn = async |component: &Component, start: Start| {
            self.may_start(start)
                && self.settle(
                    component,
                    Box::pin(apply(component)).await,
                    interrupt::check(),
                )
        };
        (self.runner.schedule)
            .run(turns.collect(), self.runner.context.parallelism, turn)
            .await;
    }

    pub(super) async fn install_module(
        &self,
        engine: &Work<'_>,
        plan: &ComponentPlan,
        component: &Component,
    ) -> Result<()> {
        let name = &plan.name;
        let second = match component.precedes_cluster {
            true => None,
            false => self.plan_module_again(component).await?,
        };
        let Some(module) = second.as_ref().or(self.work.modules.get(name)) else {
            return Ok(());
        };
        if !plan.has_work() && !module.has_work() {
            self.publish(name, module.plan.outputs.clone());
            return Ok(());
        }
        let mut planned = module.recorded(&module.plan);
        // Until the apply has succeeded, the state may still have the old values.
        let before = engine
            .cluster
            .record(name)
            .and_then(|it| it.module.as_ref());
        (planned.sensitive_outputs)
            .extend(before.iter().flat_map(|it| it.sensitive_outputs.clone()));
        let terraform = async {
            match component.precedes_cluster {
                true => Ok(module.recorded(&module.plan)),
                false => self.run_terraform(module).await,
            }
        };
        let record = engine
            .record_module(
                plan,
                module.component(),
                planned,
                module.has_work(),
                terraform,
            )
            .await?;
        self.note_installed(plan.action, name, record, None);
        Ok(())
    }

    pub(super) async fn destroy_module(&self, first: &ModuleWork<'a>) -> Result<()> {
        let second = self.plan_module_again(first.component()).await?;
        let module = second.as_ref().unwrap_or(first);
        self.run_terraform(module).await?;
        // An emptied state must go on hiding the one that plain Terraform left.
        if module
            .component()
            .module
            .iter()
            .all(|it| it.earlier_state.is_none())
        {
            module.module.remove_assets().await?;
        }
        Ok(())
    }

    /// `None` if the first plan stands.
    async fn plan_module_again(&self, component: &Component) -> Result<Option<ModuleWork<'a>>> {
        let (runner, work, name) = (self.runner, self.work, &component.name);
        let now = self.with_present_inputs(work.cluster.component(name).unwrap_or(component))?;
        let first = work.modules.get(name);
        let has_nothing_to_destroy =
            runner.intent.goes_backwards() && first.is_some_and(|it| !it.has_work());
        if has_nothing_to_destroy
            || first.is_some_and(|it| it.stands_for(&now)) && !self.has_new_infrastructure
        {
            return Ok(None);
        }
        ensure!(!now.awaits_outputs, "it uses an output that has no value");
        if let Some(first) = first {
            if first.plan.inherits {
                first.module.take_over_state().await?;
            }
            first.module.unlock();
        }
        let second = ModuleWork::plan(
            runner.context,
            runner.intent,
            work.cluster,
            now,
            work.running.as_ref(),
        )
        .await?;
        let unit = describe::lone_module(&second, work.cluster, runner.intent, self.run.secrets);
        let why = format!("`{name}` is planned again, now that its inputs are known");
        self.guard
            .admit(&unit, &second.findings(false), Since::Inputs, Some(why))
            .await?;
        Ok(Some(second))
    }

    async fn run_terraform(&self, module: &ModuleWork<'a>) -> Result<RecordedModule> {
        let name = &module.component().name;
        if !module.has_work() {
            self.publish(name, module.plan.outputs.clone());
            return Ok(module.recorded(&module.plan));
        }
        interrupt::check()?;
        let after = module.module.apply(&module.plan).await?;
        let recorded = module.recorded(&after);
        self.note(
            name,
            match module.plan.is_new {
                _ if self.runner.intent.goes_backwards() => Outcome::Removed,
                true => Outcome::Installed,
                false => Outcome::Updated,
            },
        );
        if self.runner.intent.goes_forwards() {
            self.publish(name, after.outputs);
        }
        Ok(recorded)
    }
}
