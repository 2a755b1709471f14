//! The views of a plan: text, Markdown and JSON.

mod fields;
mod highlights;
mod infrastructure;
mod json;
mod markdown;
mod objects;
mod overview;
mod text;

use super::escape;
use crate::plan::{Action, ClusterPlan, Plan, UnitAction, UnitPlan};
pub(crate) use json::{change_json, finding_json};
use objects::Room;
pub(crate) use text::changes_text;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// One line an object.
    Summary,
    /// What a reviewer needs.
    Normal,
    Everything,
}

pub(crate) struct View<'a> {
    pub plan: &'a Plan,
    pub detail: Detail,
}

/// One line of a plan. `action` colours it, and is its sign.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Line {
    depth: usize,
    action: Option<Action>,
    text: String,
}

impl Line {
    fn new(depth: usize, action: impl Into<Option<Action>>, text: impl ToString) -> Self {
        Self {
            depth,
            action: action.into(),
            text: escape::line(&text.to_string()).into_owned(),
        }
    }

    fn note(text: impl std::fmt::Display) -> Self {
        Self::new(0, None, format!("# {text}"))
    }
}

/// The infrastructure of a cluster, or one of its components.
#[derive(PartialEq)]
struct Section {
    title: String,
    lines: Vec<Line>,
}

impl Section {
    fn new(title: impl AsRef<str>, lines: impl IntoIterator<Item = Line>) -> Self {
        Self {
            title: escape::line(title.as_ref()).into_owned(),
            lines: lines.into_iter().collect(),
        }
    }
}

impl View<'_> {
    /// The sections of each cluster. One that reads the same as in an earlier cluster says so.
    fn sections(&self) -> Vec<(&ClusterPlan, Vec<Section>)> {
        const SHORTEST_REFERRED_TO: usize = 4;
        let mut all: Vec<(&ClusterPlan, Vec<Section>)> = Vec::new();
        for cluster in &self.plan.clusters {
            let mut sections = self.sections_of(cluster);
            for section in &mut sections {
                if self.detail == Detail::Normal
                    && section.lines.len() >= SHORTEST_REFERRED_TO
                    && let Some((first, _)) = all.iter().find(|(_, its)| its.contains(section))
                {
                    section.lines = vec![Line::note(format!(
                        "the same changes as in cluster {}",
                        first.name
                    ))];
                }
            }
            all.push((cluster, sections));
        }
        all
    }

    fn sections_of(&self, cluster: &ClusterPlan) -> Vec<Section> {
        let (mut sections, own) = (Vec::new(), &cluster.infrastructure);
        let deletions = |title: &str| {
            let lines = own
                .objects
                .iter()
                .map(|it| Line::new(0, Action::Delete, &it.object));
            (!own.objects.is_empty()).then(|| Section::new(title, lines))
        };
        let goes_on = cluster.target.is_some();
        sections.extend(deletions("To remove first, as Terraform cannot").filter(|_| !goes_on));
        let room = Room::in_plan_of(cluster);
        let of_component = |component: &UnitPlan| {
            let notes = match &component.kept_because {
                Some(reason) => std::slice::from_ref(reason),
                None => &component.notes,
            };
            let resources = infrastructure::lines(&component.resources, &[], self.detail);
            let objects = objects::lines(&component.objects, self.detail, room);
            let lines = notes
                .iter()
                .map(Line::note)
                .chain(fields::of_values(&component.values, self.detail))
                .chain(resources)
                .chain(objects);
            (component.action != UnitAction::Unchanged)
                .then(|| Section::new(title(component), lines))
        };
        let (before, after) = cluster.components.split_at(cluster.components_before);
        sections.extend(before.iter().filter_map(of_component));
        if own.action == UnitAction::Deferred {
            let why = Line::note("the cluster's settings use an output that has no value yet");
            sections.push(Section::new("Infrastructure: known after apply", [why]));
        } else if !own.resources.is_empty() {
            let lines = infrastructure::lines(&own.resources, &cluster.certificates, self.detail);
            sections.push(Section::new("Infrastructure", lines));
        }
        sections.extend(after.iter().filter_map(of_component));
        sections.extend(
            deletions("Data: each namespace goes with all that it holds").filter(|_| goes_on),
        );
        if let Some(reason) = &cluster.postponed_because {
            let title = "Components are planned after these changes";
            sections.push(Section::new(title, [Line::note(reason)]));
        }
        if !cluster.notes.is_empty() {
            let notes = cluster.notes.iter().map(Line::note);
            sections.push(Section::new("The stack's claim on the cluster", notes));
        }
        sections
    }
}

/// Which cluster it is, where a first apply could take any for the right one.
fn target(cluster: &ClusterPlan) -> Option<String> {
    let (context, server) = cluster.target.as_ref()?;
    Some(escape::line(&format!("context {context}, at {server}")).into_owned())
}

fn title(component: &UnitPlan) -> String {
    let (name, verb) = (component.name(), verb(component));
    match version(component) {
        Some(version) => format!("Component {name} {version}: {verb}"),
        None => format!("Component {name}: {verb}"),
    }
}

fn verb(component: &UnitPlan) -> &'static str {
    match component.action {
        _ if component.kept_because.is_some() => "kept",
        UnitAction::Install => "install",
        UnitAction::Update => "update",
        UnitAction::Unchanged => "unchanged",
        UnitAction::Remove => "remove",
        UnitAction::Deferred => "known after apply",
    }
}

fn version(component: &UnitPlan) -> Option<String> {
    match (&component.previous_version, component.version.as_ref()?) {
        (Some(old), new) if old != new => Some(format!("{old} -> {new}")),
        (_, version) => Some(version.clone()),
    }
}

/// Keeps the first `most`, and says how many more there are.
fn at_most(most: usize, mut lines: Vec<Line>, noun: &str) -> Vec<Line> {
    // The line that says so would take the place of one.
    if lines.len().saturating_sub(most) > 1 {
        let (more, depth) = (lines.len() - most, lines[0].depth);
        lines.truncate(most);
        lines.push(Line::new(depth, None, format!("... {more} more {noun}")));
    }
    lines
}
