//! Makes the best of a plan by somebody who may not read Secrets. Helm's releases are Secrets, and so is
//! the salt of the records' fingerprints. So everything is compared with the live objects. No I/O.

use super::draft::Draft;
use super::model::{Action, Change, ChartWork, ComponentPlan, ObjectPlan};
use crate::applier::store::record::{Origin, Record};
use crate::diagnostic::Diagnostic;
use crate::plan::{Check, listed};
use crate::stack::SECRET_SOURCE;

/// Takes back what only seems to change, in a plan that has its objects.
pub(super) fn settle(plan: &mut ComponentPlan, draft: &mut Draft<'_>) {
    let can_vary = draft.chart.as_ref().is_some_and(|it| it.can_vary);
    for object in plan.objects.iter_mut() {
        let id = &object.desired.id;
        let stored = draft.previous.and_then(|it| it.objects.get(id));
        let is_unread = plan.unread.contains_key(id);
        match stored.filter(|it| !it.leftover && object.desired.hook.is_none()) {
            Some(stored) if is_unread || is_as_it_was(object, can_vary) => {
                (object.change, object.apply, object.entry) = (None, false, stored.clone());
            }
            _ if id.is_secret() => {
                let notes = object.change.iter_mut().map(|it| &mut it.notes);
                notes.for_each(|it| *it = vec!["it may exist already".into()]);
            }
            _ => {}
        }
    }
    name_what_is_unseen(plan, draft.chart.is_some());
    if let Some(stored) = draft.previous {
        let_release_stand(plan, draft, stored);
        let mut others = plan.objects.iter().filter(|it| !it.desired.is_own_hook());
        if stored.complete
            && others.all(|it| it.change.is_none())
            && !plan.pruning.deletes_something()
        {
            plan.objects.retain(|it| !it.desired.is_own_hook());
            draft.hooks.clone_from(&stored.hooks);
        }
    }
}

fn is_as_it_was(object: &ObjectPlan, can_vary: bool) -> bool {
    object
        .change
        .as_ref()
        .is_none_or(|change| match change.action {
            Action::Create => object.entry.expires,
            // The chart has drawn other passwords than the live ones.
            Action::Update if can_vary && change.adopted_from.is_none() => {
                let mut paths = change.differences.iter().map(|it| &it.path);
                paths.all(|it| it.contains("annotations") && it.contains("checksum"))
            }
            _ => false,
        })
}

fn let_release_stand(plan: &mut ComponentPlan, draft: &mut Draft<'_>, stored: &Record) {
    let (Some(chart), Some(release)) = (&mut draft.chart, &stored.release) else {
        return;
    };
    let mut of_release = plan
        .objects
        .iter()
        .filter(|it| it.desired.origin == Origin::Release);
    let mut leftovers = plan.record.objects.values().filter(|it| it.leftover);
    if matches!(chart.work, ChartWork::Revise(..))
        && (&chart.recorded.id, &chart.version) == (&release.id, &stored.version)
        && stored.complete
        && of_release.all(|it| it.change.is_none())
        && leftovers.all(|it| it.origin != Origin::Release)
    {
        (chart.work, chart.recorded) = (ChartWork::Stands, release.clone());
        chart.findings.clear();
        plan.objects
            .retain(|it| it.desired.hook.is_none() || it.desired.is_own_hook());
        plan.record.release = Some(release.clone());
        plan.record
            .adopted_revision
            .clone_from(&stored.adopted_revision);
    }
}

/// For a component that is removed too. A Secret that has left it is taken to exist.
pub(super) fn name_what_is_unseen(plan: &mut ComponentPlan, has_release: bool) {
    let secrets = plan.unread.extract_if(.., |id, _| id.is_secret());
    let mut unseen = Vec::new();
    for id in Vec::from_iter(secrets.map(|it| it.0)) {
        if !plan.pruning.postponed.remove(&id) {
            unseen.push(id.to_string());
            continue;
        }
        plan.notes.retain(|it| !it.starts_with(&format!("{id} ")));
        if plan.record.source != SECRET_SOURCE {
            let deletion = Change::new(Action::Delete, &id, None);
            plan.pruning.deletions.push(Change {
                checked: false,
                ..deletion
            });
        }
    }
    unseen.extend(has_release.then(|| "its Helm release".to_owned()));
    if let Some(unseen) = listed(unseen) {
        let warning = format!(
            "you may not read Secrets, so this plan does not show what changes in {unseen}"
        );
        let finding = plan.finding(Check::Unreadable, Diagnostic::warning(warning));
        plan.findings.push(finding);
    }
}
