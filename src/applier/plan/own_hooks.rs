//! The hooks among a component's own objects. They run when its objects have changed, as a chart's run
//! with each new revision. No I/O.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::desired::{Desired, HookRun};
use super::draft::{self, Draft};
use super::kinds::Kinds;
use super::model::{Change, ChartWork, ComponentPlan, Phase};
use crate::applier::store::inventory::Inventory;
use crate::applier::store::record::{Origin, RecordedHooks};
use crate::helm::{DeletePolicy, Operation};
use crate::object::{Object, hook, marks};

impl Draft<'_> {
    /// Adds the runs that are due to `desired`.
    pub(super) fn add_own_hooks(
        &mut self,
        hooks: Vec<Object>,
        rules: &draft::HookRules<'_>,
        kinds: &Kinds,
    ) -> Result<()> {
        if hooks.is_empty() {
            return Ok(());
        }
        let mut prepared = Vec::new();
        for object in hooks {
            let (desired, _) = draft::prepare(
                object.clone(),
                Origin::Hook,
                self.component,
                kinds,
                &rules.inventory.tenant,
            )?;
            self.left_alone.insert(desired.id.clone(), None);
            self.output.earlier_hooks.push(Object {
                id: desired.id.clone(),
                ..object
            });
            prepared.push(desired);
        }
        let (recorded, is_due) = self.recorded_hooks(&prepared, rules.inventory);
        let [pre, post] = match (rules.is_rollback, recorded.is_install) {
            (true, _) => Operation::Rollback(0).events(),
            (_, true) => Operation::Install.events(),
            _ => Operation::Upgrade.events(),
        };
        self.hooks = Some(recorded);
        let moments = [
            (Phase::OwnPreHooks, ["PreSync", pre]),
            (Phase::AfterRelease, ["Sync"; 2]),
            (Phase::OwnPostHooks, ["PostSync", post]),
        ];
        for desired in prepared.into_iter().filter(|_| is_due) {
            let body = desired.parsed();
            let own = hook::events(&body);
            let runs_at = |event: &&str| own.iter().any(|it| it.eq_ignore_ascii_case(event));
            for (phase, events) in moments {
                let Some(event) = events.into_iter().find(runs_at) else {
                    continue;
                };
                if !rules.runs_hooks {
                    self.skipped_hooks.insert(event.to_owned());
                    continue;
                }
                let mut delete_policies =
                    Vec::<DeletePolicy>::deserialize(json!(hook::delete_policies(&body)))?;
                delete_policies.extend(
                    delete_policies
                        .is_empty()
                        .then_some(DeletePolicy::BeforeHookCreation),
                );
                let run = HookRun {
                    event,
                    phase,
                    index: None,
                    delete_policies,
                };
                self.desired.push(Desired {
                    hook: Some(run.into()),
                    ..desired.clone()
                });
            }
        }
        Ok(())
    }

    /// What the record will have, and whether the hooks are due.
    fn recorded_hooks(&self, hooks: &[Desired], inventory: &Inventory) -> (RecordedHooks, bool) {
        let bodies = Vec::from_iter(self.component.objects.iter().map(|it| &it.body));
        let inputs = inventory.salt.fingerprint(&json!(bodies).to_string());
        let Some(record) = self.previous else {
            return (
                RecordedHooks {
                    inputs,
                    is_install: true,
                },
                true,
            );
        };
        let is_as_run = match &record.hooks {
            Some(stored) => stored.inputs == inputs,
            // An earlier release applied them as ordinary objects.
            None => {
                let own = self.desired.iter().filter(|it| it.origin == Origin::Config);
                let is_as_applied = |it: &Desired| {
                    record.objects.get(&it.id).map(|it| it.wanted.clone())
                        == it.fingerprint(&inventory.salt)
                };
                own.chain(hooks).all(is_as_applied)
            }
        };
        let is_revised = self
            .chart
            .iter()
            .any(|it| matches!(it.work, ChartWork::Revise(..)));
        let is_due = !is_as_run || !record.complete || is_revised;
        let was_install = record.hooks.as_ref().is_some_and(|it| it.is_install);
        let is_install = was_install && !(is_due && record.complete);
        (RecordedHooks { inputs, is_install }, is_due)
    }
}

/// What is adopted just as it runs has been deployed already, and its hooks have run.
pub(super) fn skip_for_adoption(plan: &mut ComponentPlan, draft: &mut Draft<'_>) {
    let is_only_marked = |change: &Change| {
        change.adopted_from.is_some() && change.differences.iter().all(marks::is_mark)
    };
    let others = Vec::from_iter(plan.objects.iter().filter(|it| !it.desired.is_own_hook()));
    let is_as_it_runs = !others.is_empty()
        && others
            .iter()
            .all(|it| it.change.as_ref().is_some_and(is_only_marked));
    if let Some(hooks) = draft
        .hooks
        .as_mut()
        .filter(|_| draft.previous.is_none() && is_as_it_runs)
    {
        hooks.is_install = false;
        plan.objects.retain(|it| !it.desired.is_own_hook());
    }
}
