//! Past applies as a table.

use super::table;
use crate::applier::PastApply;
use crate::ops::history::ClusterHistory;

pub(crate) fn text(cluster: &ClusterHistory) -> String {
    let applies = cluster
        .components
        .iter()
        .flat_map(|it| it.applies.iter().map(|past| (&it.name, past)));
    let mut applies = Vec::from_iter(applies);
    applies.sort_by_key(|(_, past)| past.started);
    let rows = Vec::from_iter(applies.into_iter().map(|(name, past)| row(name, past)));
    if rows.is_empty() {
        return format!("Cluster {}: no apply is on record.", cluster.name);
    }
    let headings = [
        "COMPONENT",
        "APPLY",
        "TIME",
        "USER",
        "COMMIT",
        "VERSION",
        "OUTCOME",
    ];
    format!("Cluster {}\n{}", cluster.name, table(headings, rows))
}

fn row(component: &str, PastApply { apply, note, .. }: &PastApply) -> [String; 7] {
    let dirty = if apply.dirty { " (dirty)" } else { "" };
    let commit = apply.commit.as_ref().map(|it| format!("{it:.12}{dirty}"));
    let [user, commit, version] =
        [apply.user.clone(), commit, apply.version.clone()].map(|it| it.unwrap_or("-".into()));
    let rollback = apply
        .rollback_to
        .map(|to| format!(", as a rollback to {to}"));
    let note = note.as_ref().map(|note| format!("; {note}"));
    let outcome = format!(
        "{:?}{}{}",
        apply.outcome,
        rollback.unwrap_or_default(),
        note.unwrap_or_default()
    );
    [
        component.into(),
        apply.number.to_string(),
        apply.time.clone(),
        user,
        commit,
        version,
        outcome,
    ]
}
