//! The steps of a sequence. They follow from its seed alone, and not from what the cluster does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fastrand::Rng;
use nix::sys::signal::Signal;
use serde_json::Value;

use super::paths;
use super::repository::{CHART, COMPONENTS, Repository};
use super::subjects::{self, Field, Subject};

pub(super) const LENGTH: usize = 25;
const EVERY_PERMISSION: [&str; 3] = ["--adopt", "--allow-replace", "--prune"];

pub(super) enum Step {
    /// The change in words, and the repository after it.
    Commit(String, Repository),
    EditByHand(Subject, Edit),
    DeleteByHand(Subject),
    /// Another tool applies the repository's manifest, or one that differs in a field.
    ApplyWith(Tool, Subject, Option<Edit>),
    /// Real Helm installs or upgrades the repository's chart, with these flags.
    Helm(&'static str),
    Run(Run),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Tool {
    KubectlClientSide,
    KubectlServerSide,
    Flux,
    ArgoClientSide,
    ArgoServerSide,
}

pub(super) struct Edit {
    path: String,
    value: Option<Value>,
}

/// One run of stackctl.
pub(super) struct Run {
    pub goal: Goal,
    pub flags: Vec<&'static str>,
    /// It gets this signal after so many writes to the API server.
    pub kill: Option<(Signal, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    ApplyAll,
    Apply(&'static str),
    Rollback(&'static str),
    Delete(&'static str),
}

impl Edit {
    fn of(field: &Field, random: &mut Rng) -> Self {
        let value = random.choice(&field.values);
        Self {
            path: field.path.clone(),
            value: value.filter(|value| !value.is_null()).cloned(),
        }
    }

    pub(super) fn make(&self, object: &mut Value) {
        paths::set(object, &self.path, self.value.clone());
    }
}

impl Run {
    pub(super) fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own.starts_with(flag))
    }

    pub(super) fn may_do_anything(&self) -> bool {
        EVERY_PERMISSION.iter().all(|flag| self.has(flag))
    }

    pub(super) fn arguments(&self) -> String {
        let command = match self.goal {
            Goal::ApplyAll => "cluster apply".into(),
            Goal::Apply(name) => format!("component apply {name}"),
            Goal::Rollback(name) => format!("component rollback {name}"),
            Goal::Delete(name) => format!("component delete {name}"),
        };
        [&[command.as_str(), "--confirm"], &self.flags[..]]
            .concat()
            .join(" ")
    }
}

pub(super) fn sequence(seed: u64) -> Vec<Step> {
    let mut author = Author::new(seed);
    let mut steps = vec![author.first_commit()];
    // Half of the stacks move in from another tool.
    let first = author.random.bool().then(|| author.other_tool()).flatten();
    steps.extend(first);
    steps.push(full_apply());
    while steps.len() < LENGTH - 1 {
        steps.extend(author.step());
    }
    steps.push(full_apply());
    steps
}

fn full_apply() -> Step {
    Step::Run(Run {
        goal: Goal::ApplyAll,
        flags: EVERY_PERMISSION.into(),
        kill: None,
    })
}

struct Author {
    random: Rng,
    /// A few fields of a few objects, so that the steps meet on the same ones.
    cast: BTreeMap<Subject, Vec<Field>>,
    repository: Repository,
    /// The repository at the last apply.
    applied: Repository,
    /// The components that have been applied in two versions, and so can go back.
    changed: BTreeSet<&'static str>,
}

impl Author {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut cast = BTreeMap::new();
        // Only one subject has a password, and a short run must meet it too.
        let mut first = (random.u8(..3) == 0).then_some(Subject::Login);
        while cast.len() < 3 {
            // A Deployment has the most kinds of fields.
            let subject = match first.take().or(random.choice(Subject::ALL)).unwrap() {
                Subject::Definition => Subject::Deployment,
                other => other,
            };
            let needed = (subject == Subject::Widget).then_some(Subject::Definition);
            for subject in needed.into_iter().chain([subject]) {
                let mut fields = random.choose_multiple(subject.fields(), 3);
                for others in [subjects::common_fields(), subjects::keep_fields()] {
                    fields.extend(random.choice(others).filter(|_| random.u8(..4) == 0));
                }
                cast.insert(subject, fields);
            }
        }
        Self {
            random,
            cast,
            repository: Repository::default(),
            applied: Repository::default(),
            changed: BTreeSet::new(),
        }
    }

    fn first_commit(&mut self) -> Step {
        let mut repository = Repository::default();
        let subjects = Vec::from_iter(self.cast.keys().copied());
        let added = subjects.into_iter().map(|it| self.add(&mut repository, it));
        let words = added.collect::<Vec<_>>().join(";\n     ");
        self.applied = repository.clone();
        self.commit(words, repository).unwrap()
    }

    /// `None` if the step that was drawn makes no sense at this point.
    fn step(&mut self) -> Option<Step> {
        match self.random.u8(..100) {
            0..30 => self.edit_field(),
            30..42 => self.rearrange(),
            42..53 => {
                let subject = self.subject();
                Some(Step::EditByHand(subject, self.edit(subject)))
            }
            53..55 => Some(Step::DeleteByHand(self.subject())),
            55..64 => self.other_tool(),
            _ => self.run(),
        }
    }

    fn subject(&mut self) -> Subject {
        *self.random.choice(self.cast.keys()).unwrap()
    }

    fn edit(&mut self, subject: Subject) -> Edit {
        let field = self.random.choice(&self.cast[&subject]).unwrap();
        Edit::of(field, &mut self.random)
    }

    fn commit(&mut self, words: String, mut next: Repository) -> Option<Step> {
        next.fit_schema();
        (next.is_valid() && next != self.repository).then(|| {
            self.repository = next.clone();
            Step::Commit(words, next)
        })
    }

    fn edit_field(&mut self) -> Option<Step> {
        let (subject, mut next) = (self.subject(), self.repository.clone());
        let edit = self.edit(subject);
        edit.make(&mut next.objects.get_mut(&subject)?.manifest);
        self.commit(format!("in the {subject:?}, {edit}"), next)
    }

    fn add(&mut self, repository: &mut Repository, subject: Subject) -> String {
        let component = match subject {
            Subject::Login => CHART,
            _ => self.random.choice(COMPONENTS).unwrap(),
        };
        let mut manifest = subject.manifest();
        let mut words = format!("add the {subject:?} to `{component}`");
        for field in &self.cast[&subject] {
            let (edit, plain) = (Edit::of(field, &mut self.random), manifest.clone());
            edit.make(&mut manifest);
            if manifest != plain {
                words += &format!(", {edit}");
            }
        }
        repository.put(subject, component, manifest);
        words
    }

    fn rearrange(&mut self) -> Option<Step> {
        let mut next = self.repository.clone();
        let missing = self.cast.keys().find(|it| !next.objects.contains_key(it));
        if let Some(&subject) = missing.filter(|_| self.random.u8(..4) > 0) {
            let words = self.add(&mut next, subject);
            return self.commit(words, next);
        }
        let subject = self.subject();
        let declared = next.objects.remove(&subject)?;
        let from = declared.component;
        let words = match self.random.u8(..8) {
            0..4 => {
                let to = self.random.choice(COMPONENTS).unwrap();
                next.put(subject, to, declared.manifest);
                format!("move the {subject:?} from `{from}` to `{to}`")
            }
            4..6 => format!("remove the {subject:?} from `{from}`"),
            6 => {
                next.objects.retain(|_, it| it.component != from);
                format!("empty `{from}`")
            }
            _ => {
                next.objects.retain(|_, it| it.component != from);
                next.components.remove(from);
                format!("remove the component `{from}`")
            }
        };
        self.commit(words, next)
    }

    fn other_tool(&mut self) -> Option<Step> {
        let subject = self.subject();
        if self.repository.objects.get(&subject)?.component == CHART && self.random.bool() {
            let flags = [
                "--server-side=false",
                "--server-side=true --force-conflicts",
            ];
            return self.random.choice(flags).map(Step::Helm);
        }
        let tool = self.random.choice([
            Tool::KubectlClientSide,
            Tool::KubectlServerSide,
            Tool::Flux,
            Tool::ArgoClientSide,
            Tool::ArgoServerSide,
        ])?;
        let edit = (self.random.u8(..3) == 0).then(|| self.edit(subject));
        Some(Step::ApplyWith(tool, subject, edit))
    }

    fn run(&mut self) -> Option<Step> {
        let declared = &self.repository.components;
        let component = *self.random.choice(declared)?;
        let goal = match self.random.u8(..36) {
            0..27 => Goal::ApplyAll,
            27..29 => Goal::Apply(component),
            29..35 => Goal::Rollback(self.random.choice(&self.changed)?),
            _ => Goal::Delete(component),
        };
        let mut offered = match goal {
            Goal::ApplyAll => vec![("--adopt", 75), ("--allow-replace", 75), ("--prune", 60)],
            Goal::Apply(_) | Goal::Rollback(_) => vec![("--adopt", 75), ("--allow-replace", 75)],
            Goal::Delete(_) => Vec::new(),
        };
        if goal == Goal::ApplyAll {
            let earlier = std::mem::replace(&mut self.applied, self.repository.clone());
            let differs = |it: &&&str| earlier.only(it).objects != self.applied.only(it).objects;
            (self.changed).extend(earlier.components.iter().filter(differs));
            self.changed.retain(|it| declared.contains(it));
            if self.repository.objects.contains_key(&Subject::Login) {
                offered.extend([("--regenerate chart", 35), ("--render-charts", 20)]);
            }
        }
        offered.retain(|(_, percent)| self.random.u8(..100) < *percent);
        let signals = [Signal::SIGKILL, Signal::SIGKILL, Signal::SIGINT];
        let kill = (self.random.choice(signals)?, self.random.usize(2..9));
        Some(Step::Run(Run {
            goal,
            flags: offered.into_iter().map(|(flag, _)| flag).collect(),
            kill: (self.random.u8(..4) == 0).then_some(kill),
        }))
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(out, "set {} to {value}", self.path),
            None => write!(out, "leave out {}", self.path),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Commit(words, _) => write!(out, "commit: {words}"),
            Self::EditByHand(subject, edit) => write!(out, "by hand: in the {subject:?}, {edit}"),
            Self::DeleteByHand(subject) => write!(out, "by hand: delete the {subject:?}"),
            Self::ApplyWith(tool, subject, edit) => {
                write!(out, "{tool:?} applies the {subject:?}")?;
                edit.iter()
                    .try_for_each(|edit| write!(out, ", but: {edit}"))
            }
            Self::Helm(flags) => write!(out, "helm upgrade --install {flags}"),
            Self::Run(run) => {
                write!(out, "stackctl {}", run.arguments())?;
                (run.kill.iter()).try_for_each(|(signal, writes)| {
                    write!(out, ", {signal} after {writes} writes")
                })
            }
        }
    }
}
