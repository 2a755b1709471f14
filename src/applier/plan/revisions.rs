//! What a release's history says about its next revision. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::applier::store::record::ReleaseId;
use crate::applier::store::releases::Revision;
use crate::diagnostic::Diagnostic;
use crate::helm::{Operation, Status, Stored};
use crate::object::{Object, ObjectId, diff, ignore};

/// As many as Helm keeps.
pub(crate) const MOST_REVISIONS: usize = 10;

/// `None` if the release is not installed.
pub(crate) fn latest(revisions: &[Revision]) -> Option<&Revision> {
    (revisions.last()).filter(|latest| latest.status() != Status::Uninstalled)
}

/// Those whose objects may be in the cluster: the latest that succeeded, and all since.
pub(super) fn in_force(revisions: &[Revision]) -> &[Revision] {
    let installed = revisions
        .rsplit(|it| it.status() == Status::Uninstalled)
        .next();
    let installed = installed.unwrap_or_default();
    &installed[installed
        .iter()
        .rposition(Revision::is_deployed)
        .unwrap_or(0)..]
}

/// It is an install until one has succeeded.
pub(super) fn operation(revisions: &[Revision]) -> Operation {
    let mut statuses = revisions.iter().rev().map(Revision::status);
    let telling = statuses.find_map(|status| match status {
        Status::Deployed | Status::Superseded => Some(Operation::Upgrade),
        Status::Uninstalled | Status::Uninstalling => Some(Operation::Install),
        _ => None,
    });
    telling.unwrap_or(Operation::Install)
}

/// A revision that is not finished is Helm's lock. One of ours is a dead run's, as we hold the cluster's.
pub(super) fn check_free(id: &ReleaseId, revisions: &[Revision], is_ours: bool) -> Result<()> {
    let stuck = latest(revisions).filter(|it| !(is_ours && it.is_started_by_us()));
    let Some(status) = stuck.map(Revision::status).filter(|it| it.is_unfinished()) else {
        return Ok(());
    };
    let verb = match status {
        Status::PendingInstall | Status::Uninstalling => "uninstall",
        _ => "rollback",
    };
    let left = Diagnostic::error(format!(
        "the {id} is {status}, and stackctl did not start that Helm operation"
    ));
    let ReleaseId { name, namespace } = id;
    bail!(left.help(format!(
        "if nobody is working on it, run `helm {verb} {name} --namespace {namespace}`"
    )))
}

/// Whether a stored revision holds what its chart renders now. What differs between the two
/// `renders`, such as a password that the chart makes up, does not count.
pub(super) fn is_rendered_as(
    stored: &Stored,
    renders: [&Stored; 2],
    ignored: impl Fn(&ObjectId) -> Vec<Vec<String>>,
) -> Result<bool> {
    let (stored, one, other) = (
        contents(stored)?,
        contents(renders[0])?,
        contents(renders[1])?,
    );
    let in_one_only = (one.keys().chain(other.keys()))
        .filter(|key| one.contains_key(*key) != other.contains_key(*key));
    let unstable_kinds: BTreeSet<_> = in_one_only.map(|(id, _)| &id.kind).collect();
    let is_same = |key| match (stored.get(key), one.get(key), other.get(key)) {
        (Some(stored), Some(one), Some(other)) => {
            let unstable = diff::between(&one.body, &other.body);
            let mut rendered = one.clone();
            for path in ignored(&one.id) {
                ignore::keep_live(rendered.body_mut(), &stored.body, &path);
            }
            let differences = diff::between(&stored.body, &rendered.body).into_iter();
            let mut differences = differences.filter(|field| !is_empty_metadata(field));
            stored.api_version() == one.api_version()
                && differences.all(|field| unstable.iter().any(|it| it.path == field.path))
        }
        (None, Some(_), Some(_)) => false,
        (Some(stored), None, None) => unstable_kinds.contains(&stored.id.kind),
        _ => true,
    };
    Ok(stored.keys().chain(one.keys()).all(is_same))
}

/// A post-renderer drops `annotations: {}`, and so does the server.
fn is_empty_metadata(field: &diff::FieldChange) -> bool {
    let mut values = field.before.iter().chain(&field.after);
    (field.path.ends_with("metadata.annotations") || field.path.ends_with("metadata.labels"))
        && values.all(|value| value.as_object().is_some_and(|it| it.is_empty()))
}

/// By identity, and by whether it is a hook. Tests are no part of an apply.
fn contents(release: &Stored) -> Result<BTreeMap<(ObjectId, bool), Object>> {
    let hooks = release
        .hooks()?
        .into_iter()
        .filter(|it| it.events != ["test"]);
    let objects = release.objects()?.into_iter().map(|object| (object, false));
    let all = objects.chain(hooks.map(|hook| (hook.object, true)));
    Ok(all
        .map(|(it, is_hook)| ((it.id.clone(), is_hook), it))
        .collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn history(statuses: &str) -> Vec<Revision> {
        let revision = |(index, status): (usize, &str)| {
            let labels = json!({"version": (index + 1).to_string(), "status": status});
            serde_json::from_value(json!({"labels": labels})).unwrap()
        };
        statuses
            .split_whitespace()
            .enumerate()
            .map(revision)
            .collect()
    }

    #[test]
    fn it_is_an_install_until_one_has_succeeded() {
        for (statuses, expected, numbers) in [
            ("", Operation::Install, &[][..]),
            ("failed pending-install", Operation::Install, &[1, 2]),
            ("superseded deployed failed", Operation::Upgrade, &[2, 3]),
            ("superseded pending-upgrade", Operation::Upgrade, &[1, 2]),
            ("superseded uninstalled failed", Operation::Install, &[3]),
        ] {
            let revisions = history(statuses);
            let found: Vec<_> = in_force(&revisions).iter().map(Revision::number).collect();
            assert_eq!((operation(&revisions), &found[..]), (expected, numbers));
        }
    }

    #[test]
    fn only_what_a_chart_renders_alike_twice_counts() {
        let release = |password: &str, size: &str| -> Stored {
            let data = json!({"password": password, "size": size});
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}, "data": data});
            serde_json::from_value(json!({"manifest": object.to_string()})).unwrap()
        };
        let renders = [&release("b", "s"), &release("c", "s")];
        let is_same = |stored| is_rendered_as(&stored, renders, |_| Vec::new()).unwrap();
        assert!(is_same(release("a", "s")));
        assert!(!is_same(release("a", "xl")));
        assert!(!is_same(serde_json::from_value(json!({})).unwrap()));
    }
}
