//! Promotion, history, rollback, and rehearsals of a change, against real control planes.

mod history;
mod promotion;
mod rehearsal;
mod rollback;
mod rollback_targets;

use crate::support::{Project, commit, git};

/// Each apply as `number outcome`, and a rollback with `to N`.
#[track_caller]
fn applies(project: &Project, component: &str) -> Vec<String> {
    let history = project
        .succeeds(&format!("history {component} --output json"))
        .json();
    let listed = history["clusters"][0]["components"][0]["applies"]
        .as_array()
        .unwrap();
    let line = |apply: &serde_json::Value| {
        let to = apply["rollbackTo"].as_u64().map(|to| format!(" to {to}"));
        format!(
            "{} {}{}",
            apply["number"],
            apply["outcome"].as_str().unwrap(),
            to.unwrap_or_default()
        )
    };
    listed.iter().map(line).collect()
}
