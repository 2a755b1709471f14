//! A project as a git repository.

use std::process::Command;

use super::{Outcome, Project};

pub(crate) fn git(project: &Project, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
        .args(arguments.split(' '))
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(project.root());
    Outcome::of(&mut git).exits(0).stdout.trim().to_owned()
}

/// Gives the commit's id.
pub(crate) fn commit(project: &Project) -> String {
    for step in [
        "init --quiet",
        "add --all",
        "commit --quiet --message change",
    ] {
        git(project, step);
    }
    git(project, "rev-parse HEAD")
}
