//! The turn of a component that has objects.

use anyhow::{Result, bail};

use super::Components;
use crate::applier::{ComponentPlan, Work};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::interrupt;
use crate::plan::UnitAction;
use crate::plan::within::Since;
use crate::run::describe;
use crate::run::report::Outcome;
use crate::stack::Component;

impl Components<'_, '_> {
    /// With `is_needed`, one that changes builds on it.
    pub(super) async fn install_objects(
        &self,
        engine: &Work<'_>,
        first: &ComponentPlan,
        component: &Component,
        is_needed: bool,
    ) -> Result<()> {
        let name = &first.name;
        let second = self.plan_again(engine, first, component).await?;
        let plan = second.as_ref().unwrap_or(first);
        let component = plan.component.as_ref().unwrap_or(component);
        if !plan.has_work() {
            if is_needed {
                engine.await_ready(plan, component).await?;
            }
            if self.is_used(name) {
                self.publish(name, engine.await_outputs(component).await?);
            }
            self.note(name, Outcome::Unchanged);
            self.installed
                .borrow_mut()
                .extend(second.map(|it| (name.clone(), (it.record.clone(), Some(it)))));
            return Ok(());
        }
        interrupt::check()?;
        let needs_outputs = self.is_used(name) || component.wait && engine.cluster.has_nodes;
        let (record, outputs) = match engine.install(plan, component, needs_outputs).await {
            Err(error)
                if component.rollback_on_failure
                    && plan.action == UnitAction::Update
                    && engine.may_go_on().await.is_ok() =>
            {
                bail!(self.roll_back(engine, component, &error).await);
            }
            installed => installed?,
        };
        self.publish(name, outputs);
        self.note_installed(plan.action, name, record, second);
        Ok(())
    }

    /// `None` if the first plan stands.
    async fn plan_again(
        &self,
        engine: &Work<'_>,
        first: &ComponentPlan,
        component: &Component,
    ) -> Result<Option<ComponentPlan>> {
        let (name, changed) = (&first.name, self.with_new_inputs(component)?);
        let why = match &changed {
            Some(changed) if changed.awaits_outputs => bail!("it uses an output that has no value"),
            Some(_) => format!("`{name}` is planned again, now that its inputs are known"),
            None if !first.has_work() => return Ok(None),
            None => format!(
                "The chart of `{name}` is rendered again, because what it looks up in the cluster has changed"
            ),
        };
        let Some(mut fresh) = Box::pin(engine.plan_again(first, changed)).await? else {
            return Ok(None);
        };
        let (findings, second) = (fresh.findings(), fresh.components.pop());
        if let Some(second) = &second {
            let unit = describe::component(second, self.work, self.run.secrets);
            self.guard
                .admit(&unit, &findings, Since::Inputs, Some(why))
                .await?;
        }
        Ok(second)
    }

    /// Gives `failure` back, with what came of the rollback.
    async fn roll_back(
        &self,
        engine: &Work<'_>,
        component: &Component,
        failure: &anyhow::Error,
    ) -> Diagnostics {
        let mut all = Diagnostics::from_error(failure);
        match Box::pin(self.try_rollback(engine, component)).await {
            Ok(number) => all.extend(
                number.map(|it| Diagnostic::warning(format!("it went back to apply {it}"))),
            ),
            Err(error) => {
                let found = Diagnostics::from_error(&error).into_iter();
                all.extend(found.map(|it| it.about("its rollback failed too")));
            }
        }
        all
    }

    /// `None` if the update failed before its first write.
    async fn try_rollback(&self, engine: &Work<'_>, component: &Component) -> Result<Option<u64>> {
        let Some((now, whole)) = engine.plan_rollback(component).await? else {
            return Ok(None);
        };
        let Some((plan, then)) = whole
            .components
            .first()
            .and_then(|it| Some((it, it.component.as_ref()?)))
        else {
            return Ok(None);
        };
        let (findings, reporter) = (whole.findings(), self.run.reporter);
        self.guard.consent.judge(&findings)?;
        reporter.note(format!(
            "The update of `{}` failed, so it is rolled back.",
            component.name
        ));
        (findings.iter().filter(|it| !it.is_error())).for_each(|it| reporter.warn(it.as_warning()));
        let engine = Work::new(&now, &self.run);
        let (record, _) = engine.install(plan, then, false).await?;
        (engine.prune(&[(plan, &record)]).await.into_iter().flatten()).collect::<Result<()>>()?;
        Ok(plan.record.rolled_back_to)
    }
}
