//! Takes a component whose update has failed back to its last good apply.

use anyhow::Result;

use super::work::Work;
use crate::applier::plan::guards;
use crate::applier::plan::request::{Goal, Render};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::stack::Component;

impl Work<'_> {
    /// Gives `failure` back, with what came of the rollback.
    pub(super) async fn roll_back(
        &self,
        component: &Component,
        failure: &anyhow::Error,
    ) -> Diagnostics {
        let mut all = Diagnostics::from_error(failure);
        match Box::pin(self.try_rollback(component)).await {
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
    async fn try_rollback(&self, component: &Component) -> Result<Option<u64>> {
        let (run, now) = (self.run, self.reopen().await?);
        if now
            .inventory
            .records
            .get(&component.name)
            .is_none_or(|it| it.complete)
        {
            return Ok(None);
        }
        let name = component.name.clone();
        let goal = Goal::Rollback { name, to: None };
        let plan = self
            .plan_alone(&now, component, &goal, Render::Changed)
            .await?;
        guards::objections(&plan, run.consent).or_value(())?;
        run.reporter.note(format!(
            "The update of `{}` failed, so it is rolled back.",
            component.name
        ));
        (plan.warnings.iter()).for_each(|it| run.reporter.warn(it.clone()));
        super::converge(&now, &plan, run)
            .await?
            .errors
            .or_value(())?;
        Ok(plan
            .components
            .first()
            .and_then(|it| it.record.rolled_back_to))
    }
}
