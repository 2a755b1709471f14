//! Promotion, history, rollback, and rehearsals of a change, against real control planes.

mod history;
mod promotion;
mod rehearsal;
mod rollback;
mod rollback_targets;

use std::process::Command;

use crate::support::{Outcome, Project};

fn git(project: &Project, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
        .args(arguments.split(' '))
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(project.root());
    Outcome::of(&mut git).exits(0).stdout.trim().to_owned()
}

/// Gives the commit's id.
fn commit(project: &Project) -> String {
    for step in [
        "init --quiet",
        "add --all",
        "commit --quiet --message change",
    ] {
        git(project, step);
    }
    git(project, "rev-parse HEAD")
}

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
