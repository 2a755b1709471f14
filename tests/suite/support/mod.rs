mod api;
mod git;
pub(crate) mod http;
pub(crate) mod programs;
mod project;
pub(crate) mod property;
mod server;

use std::time::{Duration, Instant};

pub(crate) use git::{commit, git};
pub(crate) use project::{Outcome, Project};
pub(crate) use server::Server;

/// Waits for something that another process brings about.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
