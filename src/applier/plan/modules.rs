//! What the records say of Terraform modules: nothing that one has made is lost sight of, or made twice.

use super::model::{ComponentPlan, UnitAction};
use super::request::Request;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::record::{Record, RecordedModule};
use crate::diagnostic::Diagnostic;
use crate::plan::{Check, listed};

/// Why the record of a module whose block is gone must stay.
pub(super) fn left_behind(request: &Request<'_>, record: &Record) -> Option<String> {
    let (module, name) = (record.module.as_ref()?, &record.component);
    let is_declared = request.declared(name).is_some_and(|it| it.module.is_some());
    if is_declared || is_renamed(request, record) {
        return None;
    }
    let resources = listed(&module.resources)?;
    Some(format!(
        "Terraform has made {resources} for it, and that stays. {}",
        remedy(name)
    ))
}

/// Whether a block has the state that this record's module had, in a backend of its own.
pub(super) fn is_renamed(request: &Request<'_>, record: &Record) -> bool {
    let place = record.module.as_ref().and_then(|it| it.place.as_ref());
    let mut backends = request
        .components
        .iter()
        .filter_map(|it| it.module.as_ref()?.backend.as_ref());
    place.is_some_and(|place| backends.any(|it| it.place == *place))
}

fn remedy(name: &str) -> String {
    format!(
        "To destroy it, restore the block and run `stackctl component delete {name}`. To keep it, run `stackctl component forget {name}`"
    )
}

/// Notes what Terraform has planned in the plans of the components that stay.
pub(super) fn note(request: &Request<'_>, inventory: &Inventory, plans: &mut [ComponentPlan]) {
    for plan in plans {
        let stored = inventory.records.get(&plan.name);
        let Some(planned) = request.modules.get(&plan.name) else {
            let is_module = plan.component.iter().any(|it| it.module.is_some());
            if let Some(left) = stored.and_then(|it| left_behind(request, it)) {
                let error = Diagnostic::error("it was a Terraform module until now").help(left);
                plan.findings.push(plan.finding(Check::Kept, error));
            }
            plan.record.module.take_if(|_| !is_module);
            continue;
        };
        let twin = made_twice(request, inventory, &plan.name, &planned.recorded);
        let twin = twin.filter(|_| planned.is_new || planned.recorded.inherits);
        plan.findings
            .extend(twin.map(|it| plan.finding(Check::MadeTwice, it)));
        plan.record.module = Some(planned.recorded.clone());
        if plan.action == UnitAction::Unchanged && planned.has_changes {
            (plan.action, plan.refreshes_record) = (UnitAction::Update, false);
        } else if plan.action == UnitAction::Install && !planned.has_changes && !planned.is_new {
            // Terraform has applied it already, by itself or before there was a cluster.
            (plan.action, plan.refreshes_record) = (UnitAction::Unchanged, true);
            plan.record.complete = true;
        } else if plan.action == UnitAction::Unchanged {
            plan.refreshes_record |= stored.is_some_and(|it| it.module != plan.record.module);
        }
        if planned.has_changes {
            plan.notes
                .retain(|it| it != super::assemble::ONLY_THE_RECORD);
        }
    }
}

/// For a module that has no state in the stack's backend.
fn made_twice(
    request: &Request<'_>,
    inventory: &Inventory,
    name: &str,
    planned: &RecordedModule,
) -> Option<Diagnostic> {
    inventory.records.values().find_map(|record| {
        let (other, made) = (&record.component, record.module.as_ref()?);
        let again = listed(made.resources.intersection(&planned.resources))?;
        if other == name {
            let lost = format!("its state is empty, but an earlier apply has made {again}");
            let error = Diagnostic::error(lost).help(match &made.place {
                Some(place) => format!("its state was in {place}; restore that, or move the state"),
                None => "apply from the checkout that has its state, and add a `backend` block to the stack there".into(),
            });
            let forget = format!("if that is gone for good, run `stackctl component forget {name}`");
            let is_as_it_was = made.inherits && planned.inherits;
            return (record.complete && !is_as_it_was).then(|| error.help(forget));
        }
        left_behind(request, record)?;
        let twice = format!("it would make {again}, which `{other}` has made already");
        let help = format!("a module's state goes by its component's name, so if you renamed `{other}`, change the name back");
        Some(Diagnostic::error(twice).help(help).help(format!("if not, settle what `{other}` has left first. {}", remedy(other))))
    })
}
