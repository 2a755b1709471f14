//! What in a plan needs the user's say-so, and what no say-so allows.

use super::model::{Action, Change, ComponentPlan, ComponentsPlan, UnitAction, cannot_read};
use crate::diagnostic::Diagnostic;
use crate::plan::{Check, Finding, Flag, listed};

impl ComponentsPlan {
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let of_components = self.components.iter().flat_map(ComponentPlan::findings);
        self.findings.iter().cloned().chain(of_components).collect()
    }
}

impl ComponentPlan {
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        findings.extend(cannot_read(&self.unread).map(|it| self.finding(Check::Unreadable, it)));
        if !self.has_work() {
            return findings;
        }
        let (adopt, replace) = (Some(Flag::Adopt), Some(Flag::AllowReplace));
        let guards = [
            (
                Check::Protected,
                None,
                protection(self).filter(|_| self.protected),
            ),
            (Check::Adoption, adopt, adoption(self)),
            (
                Check::Replacement,
                replace,
                replacement(self).filter(|_| !self.protected),
            ),
            (
                Check::Replacement,
                replace,
                narrowing(self).filter(|_| !self.protected),
            ),
        ];
        findings.extend(guards.into_iter().filter_map(|(check, needs, found)| {
            let (objects, error) = found?;
            Some(Finding {
                check,
                component: Some(self.name.clone()),
                object: objects.first().map(|it| it.id.clone()),
                needs,
                diagnostic: error.at(self.component.as_ref().map(|block| &block.span)),
            })
        }));
        findings
    }
}

/// The changes at fault, and what to say.
type Found<'a> = Option<(Vec<&'a Change>, Diagnostic)>;

fn protection(plan: &ComponentPlan) -> Found<'_> {
    let lost: Vec<_> = plan.changes().filter(|change| change.destroys()).collect();
    let (loss, remedy) = if plan.action == UnitAction::Remove {
        let remedy = "apply its block with `protect = false` first, then remove it";
        ("remove it".to_owned(), remedy)
    } else {
        let releases = plan.pruning.uninstalls.iter().map(|it| it.id.to_string());
        let name = |it: &&Change| it.takes_away.clone().unwrap_or_else(|| it.id.to_string());
        let lost = listed(lost.iter().map(name).chain(releases))?;
        let remedy = "apply `protect = false` on its own first, then make this change";
        (format!("delete {lost}"), remedy)
    };
    let name = &plan.name;
    let refusal = format!("component `{name}` has `protect = true`, and this would {loss}");
    Some((lost, Diagnostic::error(refusal).help(remedy)))
}

fn adoption(plan: &ComponentPlan) -> Found<'_> {
    let adopted = plan.chart.iter().filter(|chart| chart.adopts);
    let release = adopted.map(|chart| format!("the {}", chart.recorded.id));
    let objects: Vec<_> = plan
        .changes()
        .filter(|it| it.adopted_from.is_some())
        .collect();
    let existing = listed(release.chain(objects.iter().map(|it| it.id.to_string())))?;
    let name = &plan.name;
    let foreign = format!(
        "component `{name}` declares what exists already and is not this stack's: {existing}"
    );
    let help = "pass --adopt to take it over, or give yours another name";
    Some((objects, Diagnostic::error(foreign).help(help)))
}

/// Adopting what stands in a hook's place says all there is to say about it.
fn replacement(plan: &ComponentPlan) -> Found<'_> {
    let replaced = Vec::from_iter(plan.changes().filter(|it| {
        let is_adopted_hook = it.hook.is_some() && it.adopted_from.is_some();
        let is_immutable = it.action == Action::Replace && it.takes_away.is_none();
        is_immutable && it.destroys() && !it.id.is_job() && !is_adopted_hook
    }));
    let (name, names) = (&plan.name, listed(replaced.iter().map(|it| &it.id))?);
    let immutable = format!("component `{name}` changes an immutable field of {names}");
    let help = "pass --allow-replace to delete it and create it again";
    Some((replaced, Diagnostic::error(immutable).help(help)))
}

fn narrowing(plan: &ComponentPlan) -> Found<'_> {
    let (change, loss) = (plan.changes()).find_map(|it| Some((it, it.takes_away.as_ref()?)))?;
    let (name, id) = (&plan.name, &change.id);
    let verb = if change.action == Action::Delete {
        "deletes"
    } else {
        "changes"
    };
    let narrowed = format!("component `{name}` {verb} {id}, and so takes away {loss}");
    let remedy = match id.is_secret() {
        true if plan.chart.is_none() => "keep the key in `generate`",
        true => "set the live password in the chart's values",
        false => "change those resources first or in this apply",
    };
    let help = format!("{remedy}, or pass --allow-replace to accept the loss");
    Some((vec![change], Diagnostic::error(narrowed).help(help)))
}
