//! What in a plan needs the user's say-so, and what no say-so allows.

use super::model::{Action, Change, ComponentAction, ComponentPlan, ComponentsPlan};
use crate::diagnostic::{Diagnostic, Diagnostics};

#[derive(Clone, Copy, Default)]
pub(crate) struct Consent {
    pub adopt: bool,
    pub allow_replace: bool,
}

/// Every reason not to carry the plan out.
pub(crate) fn objections(plan: &ComponentsPlan, consent: Consent) -> Diagnostics {
    let mut objections = Diagnostics::default();
    for plan in plan.components.iter().filter(|plan| plan.has_work()) {
        let found = [
            protection(plan).filter(|_| plan.protected),
            adoption(plan).filter(|_| !consent.adopt),
            replacement(plan).filter(|_| !consent.allow_replace && !plan.protected),
            narrowing(plan).filter(|_| !consent.allow_replace && !plan.protected),
        ];
        let span = plan.component.as_ref().map(|block| &block.span);
        objections.extend(found.into_iter().flatten().map(|it| it.at(span)));
    }
    objections
}

fn protection(plan: &ComponentPlan) -> Option<Diagnostic> {
    let (loss, remedy) = if plan.action == ComponentAction::Remove {
        let remedy = "apply its block with `protect = false` first, then remove it";
        ("remove it".to_owned(), remedy)
    } else {
        let lost = plan.changes().filter(|change| change.destroys());
        let releases = plan.pruning.uninstalls.iter().map(|it| it.id.to_string());
        let name = |it: &Change| it.takes_away.clone().unwrap_or_else(|| it.id.to_string());
        let lost = listed(lost.map(name).chain(releases))?;
        let remedy = "apply `protect = false` on its own first, then make this change";
        (format!("delete {lost}"), remedy)
    };
    let name = &plan.name;
    let refusal = format!("component `{name}` has `protect = true`, and this would {loss}");
    Some(Diagnostic::error(refusal).help(remedy))
}

fn adoption(plan: &ComponentPlan) -> Option<Diagnostic> {
    let adopted = plan.chart.iter().filter(|chart| chart.adopts);
    let release = adopted.map(|chart| format!("the {}", chart.recorded.id));
    let objects = plan.changes().filter(|it| it.adopted_from.is_some());
    let existing = listed(release.chain(objects.map(|it| it.id.to_string())))?;
    let name = &plan.name;
    let foreign = format!(
        "component `{name}` declares what exists already and is not this stack's: {existing}"
    );
    Some(
        Diagnostic::error(foreign).help("pass --adopt to take it over, or give yours another name"),
    )
}

/// Adopting what stands in a hook's place says all there is to say about it.
fn replacement(plan: &ComponentPlan) -> Option<Diagnostic> {
    let replaced = plan.changes().filter(|it| {
        let is_adopted_hook = it.hook.is_some() && it.adopted_from.is_some();
        let is_immutable = it.action == Action::Replace && it.takes_away.is_none();
        is_immutable && it.destroys() && !it.id.is_job() && !is_adopted_hook
    });
    let (name, replaced) = (&plan.name, listed(replaced.map(|it| it.id.to_string()))?);
    let immutable = format!("component `{name}` changes an immutable field of {replaced}");
    Some(Diagnostic::error(immutable).help("pass --allow-replace to delete it and create it again"))
}

fn narrowing(plan: &ComponentPlan) -> Option<Diagnostic> {
    let (id, loss) = (plan.changes()).find_map(|it| Some((&it.id, it.takes_away.as_ref()?)))?;
    let narrowed = format!(
        "component `{}` changes {id}, and so takes away {loss}",
        plan.name
    );
    let remedy = match id.is_secret() {
        true => "set the live password in the chart's values",
        false => "change those resources first or in this apply",
    };
    let help = format!("{remedy}, or pass --allow-replace to accept the loss");
    Some(Diagnostic::error(narrowed).help(help))
}

fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut items: Vec<_> = items.collect();
    if items.len() > MOST_NAMED {
        let more = items.split_off(MOST_NAMED).len();
        items.push(format!("and {more} more"));
    }
    (!items.is_empty()).then(|| items.join(", "))
}
