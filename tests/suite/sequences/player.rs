//! Plays one sequence against the real binary, and has both properties judge each run.

use std::collections::{BTreeMap, BTreeSet};

use super::api::{Answer, Api};
use super::cluster::{Cluster, Snapshot};
use super::history::{self, History};
use super::losses::{self, Loss};
use super::repository::{CHART, Repository};
use super::runs::{self, Observed};
use super::steps::{Goal, Run, Step};
use crate::support::{Outcome, Project, Server};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Property {
    HistoryDoesNotMatter,
    NothingUnnamedGoes,
}

pub(super) struct Failure {
    pub property: Property,
    /// The steps so far in words, what is wrong, and what the last run printed.
    pub story: String,
    pub steps: usize,
}

/// How often each kind of thing really happened.
pub(super) type Tally = BTreeMap<&'static str, usize>;

pub(super) fn play(
    server: &Server,
    api: &Api,
    namespace: String,
    steps: &[Step],
    tally: &mut Tally,
) -> Vec<Failure> {
    let mut cast = BTreeSet::new();
    for step in steps {
        if let Step::Commit(_, repository) = step {
            cast.extend(repository.objects.keys().copied());
        }
    }
    let cluster = Cluster {
        api,
        namespace,
        cast: cast.into_iter().collect(),
    };
    cluster.open();
    let mut player = Player {
        server,
        project: Project::empty(),
        repository: Repository::default(),
        live: cluster.settled(),
        cluster,
        history: History::default(),
        intents: BTreeMap::new(),
        told: Vec::new(),
        failures: Vec::new(),
        tally,
    };
    for step in steps {
        player
            .told
            .push(format!("{:3}. {step}", player.told.len() + 1));
        player.take(step);
    }
    player.cluster.close();
    player.failures
}

struct Player<'a> {
    server: &'a Server,
    project: Project,
    cluster: Cluster<'a>,
    repository: Repository,
    live: Snapshot,
    history: History,
    /// What the run at each step set out to install, for the rollbacks to it.
    intents: BTreeMap<usize, Repository>,
    /// A line for each step so far.
    told: Vec<String>,
    failures: Vec<Failure>,
    tally: &'a mut Tally,
}

impl Player<'_> {
    fn take(&mut self, step: &Step) {
        let cluster = &self.cluster;
        match step {
            Step::Commit(_, repository) => {
                repository.write(self.server, &self.project, &cluster.namespace);
                self.repository = repository.clone();
            }
            Step::EditByHand(subject, edit) => {
                self.note_others("edits by hand", cluster.edit(*subject, edit));
            }
            Step::DeleteByHand(subject) => {
                self.note_others("deletions by hand", cluster.delete(*subject));
            }
            Step::ApplyWith(tool, subject, edit) => {
                let mut manifest = self.repository.objects[subject].manifest.clone();
                edit.iter().for_each(|edit| edit.make(&mut manifest));
                let answer = cluster.apply_with(*tool, *subject, &manifest);
                self.note_others("applies by other tools", answer);
            }
            Step::Helm(flags) => {
                let arguments = format!(
                    "upgrade --install {CHART} ./{CHART} --take-ownership --namespace {} {flags}",
                    cluster.namespace
                );
                let mut helm = self.server.command("helm", &arguments);
                let outcome = Outcome::of(helm.current_dir(self.project.root()));
                let answer = (outcome.code == Some(0)).then(Default::default);
                self.note_others("applies by Helm", answer.ok_or(outcome.stderr));
            }
            Step::Run(run) => self.run(run),
        }
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn remark(&mut self, words: &str) {
        let first = words.lines().next().unwrap_or_default();
        *self.told.last_mut().unwrap() += &format!(" [{first:.160}]");
    }

    fn note_others(&mut self, what: &'static str, answer: Answer) {
        match answer {
            Ok(_) => self.count(what),
            Err(error) => self.remark(&format!("refused: {error}")),
        }
        let before = std::mem::replace(&mut self.live, self.cluster.settled());
        self.history.note_others(&self.cluster, &before, &self.live);
    }

    fn run(&mut self, run: &Run) {
        let number = self.told.len();
        let listed = match run.goal {
            Goal::Rollback(name) => {
                Some(self.project.run(&format!("history {name} --output json")))
            }
            _ => None,
        };
        let (outcome, is_killed) = runs::execute(self.server, &self.project, run, number);
        let intent = match run.goal {
            Goal::ApplyAll => self.repository.clone(),
            Goal::Apply(name) => self.repository.only(name),
            Goal::Rollback(name) => {
                let target = listed.and_then(|listed| runs::rollback_target(&outcome, &listed));
                (target.iter()).for_each(|step| self.remark(&format!("to step {step}")));
                target.map_or_else(Repository::default, |step| self.intents[&step].only(name))
            }
            Goal::Delete(_) => Repository::default(),
        };
        let (before, after) = (std::mem::take(&mut self.live), self.cluster.settled());
        let seen = Observed {
            run,
            intent: &intent,
            outcome: &outcome,
            before: &before,
            after: &after,
        };
        self.count_run(&seen, is_killed);
        self.fail(
            Property::NothingUnnamedGoes,
            &losses::judge(&seen),
            &outcome,
        );

        let mut faults = self.history.judge(&self.cluster, &seen);
        let mut obstacles = Vec::new();
        if run.goal == Goal::ApplyAll && seen.has_succeeded() {
            let plan = self
                .project
                .run("cluster plan --detailed-exitcode --output json");
            if !history::is_empty(&plan, &seen) {
                let plan = self.project.run("cluster plan").text();
                faults.push(format!("the next plan is not empty:\n{plan}"));
            }
        } else if run.goal == Goal::ApplyAll && !is_killed {
            obstacles = history::obstacles(&self.cluster, &seen);
            if obstacles.is_empty() && run.may_do_anything() {
                faults.push("it failed with every flag, where a fresh install succeeds".into());
            }
        }
        self.fail(Property::HistoryDoesNotMatter, &faults, &outcome);

        self.live = after;
        self.intents.insert(number, intent);
        // As the error advises, so that the rest of the sequence is not refused as well.
        for subject in obstacles {
            self.remark(&format!("then the {subject:?} is deleted by hand"));
            self.note_others("deletions by hand", self.cluster.delete(subject));
        }
    }

    fn count_run(&mut self, seen: &Observed, is_killed: bool) {
        let is_apply = matches!(seen.run.goal, Goal::ApplyAll | Goal::Apply(_));
        if is_killed {
            self.remark("cut short");
            self.count("kills");
        } else if !seen.has_succeeded() {
            let mut lines = seen.outcome.stderr.lines();
            self.remark(
                lines
                    .find(|line| line.starts_with("error"))
                    .unwrap_or("failed"),
            );
            self.count(if is_apply {
                "failed applies"
            } else {
                "other failed runs"
            });
        } else if is_apply {
            self.count("applies");
        } else if matches!(seen.run.goal, Goal::Rollback(_)) {
            self.count("rollbacks");
        }
        for (_, loss) in losses::losses(seen) {
            self.count(match loss {
                Loss::Deleted => "deletions",
                Loss::Replaced => "replacements",
                Loss::NewPassword => "new passwords",
            });
        }
    }

    /// Only a property's first failure is kept, since the later ones may follow from it.
    fn fail(&mut self, property: Property, faults: &[String], outcome: &Outcome) {
        if faults.is_empty() || self.failures.iter().any(|it| it.property == property) {
            return;
        }
        let (steps, faults) = (self.told.join("\n"), faults.join("\n"));
        self.failures.push(Failure {
            property,
            story: format!(
                "{steps}\n\n{faults}\n\nThe last run printed:\n{}",
                outcome.text()
            ),
            steps: self.told.len(),
        });
    }
}
