//! Holds a unit that is planned again, in the middle of a run, to the plan that was reviewed.

use std::collections::HashSet;

use serde_json::Value;

use super::{Action, ObjectChange, UnitPlan, listed};
use crate::diagnostic::Diagnostic;
use crate::object::diff::FieldChange;

/// Why a unit is planned again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Since {
    /// Only time has passed, so the plan must be the same.
    Time,
    /// Something that it is made from has changed, so it may do anything but destroy more.
    Inputs,
}

pub(crate) fn within(
    reviewed: &UnitPlan,
    fresh: &UnitPlan,
    since: Since,
) -> Result<(), Diagnostic> {
    let refuse = |message: String| {
        Err(Diagnostic::error(message).help("run the command again, and its plan will show that"))
    };
    if since == Since::Time && reviewed.digest() != fresh.digest() {
        return refuse("its plan has changed during the `soak_time`".into());
    }
    // What this run has made is its own to take back.
    let named =
        changes(reviewed).filter(|(_, action, destroys)| *destroys || *action == Action::Create);
    let named: HashSet<_> = named.map(|it| it.0).collect();
    let lost = changes(fresh).filter(|(name, _, destroys)| *destroys && !named.contains(name));
    match listed(lost.map(|it| it.0)) {
        Some(lost) => refuse(format!(
            "planned again, it would delete or replace {lost}, which the plan did not show"
        )),
        None => Ok(()),
    }
}

fn changes(plan: &UnitPlan) -> impl Iterator<Item = (String, Action, bool)> {
    let resources =
        (plan.resources.iter()).map(|it| (it.address.clone(), it.action, it.action.destroys()));
    let objects = (plan.objects.iter()).map(|it| (it.object.to_string(), it.action, it.destroys));
    resources.chain(objects)
}

/// A line for each thing that `fresh` does otherwise.
pub(crate) fn differences(reviewed: &UnitPlan, fresh: &UnitPlan) -> Vec<String> {
    let mut lines = Vec::new();
    for change in &fresh.resources {
        let shown = reviewed
            .resources
            .iter()
            .find(|it| it.address == change.address);
        if shown.is_none_or(|it| (it.action, &it.details) != (change.action, &change.details)) {
            lines.push(format!("  {:?} {}", change.action, change.address));
            lines.extend(change.details.iter().map(|it| format!("      {it}")));
        }
    }
    let is_same = |one: &ObjectChange, other: &ObjectChange| {
        (&one.object, &one.hook) == (&other.object, &other.hook)
    };
    for change in &fresh.objects {
        let shown =
            (reviewed.objects.iter()).find(|it| is_same(it, change) && it.action == change.action);
        let (shown, mut fields) = (
            shown.map(ObjectChange::fields),
            change.fields().into_owned(),
        );
        if shown.as_deref() == Some(&fields) {
            continue;
        }
        fields.retain(|field| !field.is_in_schema() && !shown.iter().any(|it| it.contains(field)));
        lines.push(format!("  {:?} {}", change.action, change.object));
        for FieldChange { path, after, .. } in fields {
            lines.push(format!("      {path}: {}", after.unwrap_or(Value::Null)));
        }
    }
    for dropped in
        (reviewed.objects.iter()).filter(|old| !fresh.objects.iter().any(|it| is_same(it, old)))
    {
        if !dropped.object.is_namespace() || dropped.action != Action::Create {
            lines.push(format!(
                "  no longer: {:?} {}",
                dropped.action, dropped.object
            ));
        }
    }
    lines
}
