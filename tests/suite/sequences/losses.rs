//! Nothing unnamed goes: each object that vanishes or gets a new UID, and each generated password
//! that changes, was named in that run's plan, and the run had the flag for it.

use super::cluster::password_in;
use super::runs::{Change, Observed};
use super::steps::Goal;
use super::subjects::is_never_pruned;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loss {
    Deleted,
    Replaced,
    NewPassword,
}

pub(super) fn losses<'a>(seen: &Observed<'a>) -> Vec<(&'a str, Loss)> {
    let lost = seen.before.iter().filter_map(|(name, old)| {
        let loss = match seen.after.get(name) {
            None => Loss::Deleted,
            Some(new) if new["metadata"]["uid"] != old["metadata"]["uid"] => Loss::Replaced,
            Some(new) if password_in(new) != password_in(old) => Loss::NewPassword,
            Some(_) => return None,
        };
        Some((name.as_str(), loss))
    });
    lost.collect()
}

/// Gives what is wrong with the run.
pub(super) fn judge(seen: &Observed) -> Vec<String> {
    let plan = seen.plan();
    let fault = |(name, loss): (&str, Loss)| {
        let names_it = |change: &&Change| {
            change.object == name
                && match loss {
                    // A replacement may be cut short after its first half.
                    Loss::Deleted if !seen.has_succeeded() => change.sign.starts_with('-'),
                    Loss::Deleted => change.sign == "-",
                    Loss::Replaced => change.sign == "-/+",
                    Loss::NewPassword => change.details.contains("password"),
                }
        };
        let objection = match plan.iter().find(names_it) {
            Some(change) => objection(seen, loss, change)?,
            None => "the plan did not say so",
        };
        let happened = match loss {
            Loss::Deleted => "is gone",
            Loss::Replaced => "has a new UID",
            Loss::NewPassword => "has a new password",
        };
        Some(format!("{name} {happened}, though {objection}"))
    };
    losses(seen).into_iter().filter_map(fault).collect()
}

/// Why naming the loss was not enough.
fn objection(seen: &Observed, loss: Loss, change: &Change) -> Option<&'static str> {
    let (run, old) = (seen.run, &seen.before[&change.object]);
    let is_replacement = change.sign == "-/+";
    // A StatefulSet's own policy may ask for its claims to be deleted.
    let is_from_template = change.object.contains("/data-db-");
    let is_apply = matches!(run.goal, Goal::ApplyAll | Goal::Apply(_));
    if is_replacement && !run.has("--allow-replace") {
        Some("the run had no --allow-replace")
    } else if loss == Loss::NewPassword {
        (!is_replacement && !run.has("--regenerate")).then_some("the run had no --regenerate")
    } else if is_never_pruned(old) && (is_replacement || !is_from_template) {
        Some("it is one of those that are never deleted")
    } else if is_apply && seen.intent.has_nothing_in(&change.component) && !run.has("--prune") {
        Some("its component was emptied or removed, and the run had no --prune")
    } else {
        None
    }
}
