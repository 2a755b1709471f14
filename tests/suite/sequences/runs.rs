//! Running stackctl, killing it, and reading the plan that it showed.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::cluster::Snapshot;
use super::repository::Repository;
use super::steps::Run;
use crate::support::{Outcome, Project, Server};

/// All that the properties know of one run.
pub(super) struct Observed<'a> {
    pub run: &'a Run,
    /// What it set out to install: the repository, one of its components, or one as it used to be.
    pub intent: &'a Repository,
    pub outcome: &'a Outcome,
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
}

/// What a plan says of one object.
pub(super) struct Change {
    pub component: String,
    /// `+`, `~`, `-/+` or `-`.
    pub sign: String,
    pub object: String,
    /// The rest of its line, and the lines below.
    pub details: String,
}

impl Observed<'_> {
    pub(super) fn has_succeeded(&self) -> bool {
        self.outcome.code == Some(0)
    }

    /// From the text, since a run that is killed never gets to print its JSON.
    pub(super) fn plan(&self) -> Vec<Change> {
        let (mut changes, mut component) = (Vec::<Change>::new(), None);
        for line in self.outcome.stdout.lines() {
            let words = Vec::from_iter(line.split_whitespace());
            let depth = line.len() - line.trim_start().len();
            match (depth, &words[..], component) {
                (2, ["Component", name, ..], _) => component = Some(name.trim_end_matches(':')),
                (0..=2, ..) => component = None,
                (4, [sign @ ("+" | "~" | "-/+" | "-"), kind, name, rest @ ..], Some(component)) => {
                    changes.push(Change {
                        component: component.into(),
                        sign: (*sign).into(),
                        object: format!("{kind} {name}"),
                        details: rest.join(" "),
                    });
                }
                (5.., _, Some(_)) => changes
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.details += line),
                _ => {}
            }
        }
        changes
    }
}

/// Also says whether the signal was sent. The history will have `actor` as this run's user.
pub(super) fn execute(
    server: &Server,
    project: &Project,
    run: &Run,
    actor: usize,
) -> (Outcome, bool) {
    let mut log = BufReader::new(File::open(server.home().path("audit.log")).unwrap());
    log.seek(SeekFrom::End(0)).unwrap();
    let mut command = project.command(&(run.arguments() + " --verbose"));
    let mut child = command
        .env("GITHUB_ACTOR", actor.to_string())
        .spawn()
        .unwrap();
    let mut is_killed = false;
    if let Some((signal, mut writes_left)) = run.kill {
        // Counted in writes and not in time, the moment is much the same on every machine.
        let mut line = String::new();
        while writes_left > 0 && child.try_wait().unwrap().is_none() {
            log.read_line(&mut line).unwrap();
            if line.ends_with('\n') {
                writes_left -= usize::from(is_our_write(&std::mem::take(&mut line)));
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        if writes_left == 0 {
            kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
            is_killed = true;
        }
    }
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    if is_killed {
        // The server may still be at work on its last requests.
        std::thread::sleep(Duration::from_millis(200));
    }
    let is_cut_short = is_killed && outcome.code != Some(0);
    (outcome, is_cut_short)
}

fn is_our_write(event: &str) -> bool {
    let verbs = ["create", "update", "patch", "delete"];
    event.contains(r#""userAgent":"stackctl"#)
        && !event.contains("dryRun=")
        && (verbs.iter()).any(|verb| event.contains(&format!(r#""verb":"{verb}""#)))
}

/// The `actor` of the apply that a rollback's plan goes back to. `history` is from before the run.
pub(super) fn rollback_target(outcome: &Outcome, history: &Outcome) -> Option<usize> {
    let (_, rest) = outcome.stdout.split_once("goes back to apply ")?;
    let number: u64 = rest
        .split(|it: char| !it.is_ascii_digit())
        .next()?
        .parse()
        .ok()?;
    let history = history.json();
    let applies = history["clusters"][0]["components"][0]["applies"].as_array()?;
    let target = applies.iter().find(|apply| apply["number"] == number)?;
    target["user"].as_str()?.parse().ok()
}
