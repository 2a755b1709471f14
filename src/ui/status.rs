//! Conditions as tables.

use std::collections::BTreeSet;

use super::{escape, table};
use crate::applier::{ComponentStatus, Condition};
use crate::ops::health::Health;
use crate::ops::status::ClusterStatus;

/// With `root`, the rows are the tree of what that component needs.
pub(crate) fn status(cluster: &ClusterStatus, root: Option<&str>) -> String {
    let mut rows = Vec::new();
    match root {
        Some(root) => tree(
            &cluster.components,
            root,
            ("", ""),
            &mut BTreeSet::new(),
            &mut rows,
        ),
        None => rows.extend(
            cluster
                .components
                .iter()
                .map(|component| (component.name.clone(), component)),
        ),
    }
    let rows = rows.into_iter().map(|(name, component)| {
        let [ready, reason, message] = cells(component.ready());
        [
            name,
            component.version.clone().unwrap_or("-".into()),
            ready,
            reason,
            message,
        ]
    });
    let summary = cluster
        .conditions
        .first()
        .map_or("", |ready| &ready.message);
    let lock = cluster
        .lock
        .as_ref()
        .map(|it| format!("Locked by {}\n", escape::line(&it.to_string())));
    format!(
        "Cluster {}: {summary}\n{}{}",
        cluster.name,
        lock.unwrap_or_default(),
        table(["COMPONENT", "VERSION", "READY", "REASON", "MESSAGE"], rows)
    )
}

/// A component that several need is unfolded once.
fn tree<'a>(
    all: &'a [ComponentStatus],
    name: &str,
    (branch, indent): (&str, &str),
    unfolded: &mut BTreeSet<&'a str>,
    rows: &mut Vec<(String, &'a ComponentStatus)>,
) {
    let Some(component) = all.iter().find(|component| component.name == name) else {
        return;
    };
    rows.push((format!("{branch}{name}"), component));
    if !unfolded.insert(&component.name) {
        return;
    }
    for (index, needed) in component.depends_on.iter().enumerate() {
        let (twig, below) = if index + 1 == component.depends_on.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        tree(
            all,
            needed,
            (&format!("{indent}{twig}"), &format!("{indent}{below}")),
            unfolded,
            rows,
        );
    }
}

pub(crate) fn health(cluster: &Health) -> String {
    let conditions = cluster.conditions.iter().map(|condition| {
        let [status, reason, message] = cells(condition);
        [condition.name.to_owned(), status, reason, message]
    });
    let mut text = format!(
        "Cluster {}\n{}",
        cluster.name,
        table(["CONDITION", "STATUS", "REASON", "MESSAGE"], conditions)
    );
    if !cluster.nodes.is_empty() {
        let nodes = cluster.nodes.iter().flat_map(|node| {
            let row = |[ready, reason, message]: [String; 3]| {
                [
                    node.name.clone(),
                    node.version.clone(),
                    ready,
                    reason,
                    message,
                ]
            };
            node.conditions.iter().map(cells).map(row)
        });
        text += &format!(
            "\n{}",
            table(["NODE", "VERSION", "READY", "REASON", "MESSAGE"], nodes)
        );
    }
    text
}

fn cells(condition: &Condition) -> [String; 3] {
    [
        format!("{:?}", condition.status),
        condition.reason.to_owned(),
        condition.message.replace(char::is_control, " "),
    ]
}
