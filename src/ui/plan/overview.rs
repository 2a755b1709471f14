//! What a reader must not miss: the table of counts, and all that is deleted or replaced.

use super::{Detail, Line, View, verb, version};
use crate::plan::{Action, Change, Cluster, ComponentAction};
use crate::ui::{counted, escape};

pub(super) const HEADINGS: [&str; 8] = [
    "Cluster",
    "Component",
    "Action",
    "Version",
    "Create",
    "Update",
    "Replace",
    "Delete",
];

/// Past this many in a plan, a cluster's unchanged components share a row.
const MOST_UNCHANGED_ROWS: usize = 12;

pub(super) type Row = [String; HEADINGS.len()];

#[derive(Clone, Copy, Default)]
pub(super) struct Counts([usize; 4]);

impl Counts {
    pub(super) fn of_cluster(cluster: &Cluster) -> Self {
        let changes = cluster.components.iter().flat_map(|one| &one.changes);
        let objects = changes.map(counted_as);
        infrastructure_actions(cluster).chain(objects).collect()
    }

    pub(super) fn sentence(self) -> String {
        let [create, update, replace, delete] = self.0;
        format!(
            "Plan: {create} to create, {update} to update, {replace} to replace, {delete} to delete."
        )
    }

    pub(super) fn row(self, cells: [&str; 4]) -> Row {
        std::array::from_fn(|column| match cells.get(column) {
            Some(cell) => escape::line(cell).into_owned(),
            None => self.0[column - cells.len()].to_string(),
        })
    }
}

impl FromIterator<Action> for Counts {
    fn from_iter<I: IntoIterator<Item = Action>>(actions: I) -> Self {
        let mut counts = Self::default();
        for action in actions {
            counts.0[action as usize] += 1;
        }
        counts
    }
}

/// A hook that takes the place of its own last run loses nothing.
pub(super) fn counted_as(change: &Change) -> Action {
    match change.is_new() && !change.destroys {
        true => Action::Create,
        false => change.action,
    }
}

fn infrastructure_actions(cluster: &Cluster) -> impl Iterator<Item = Action> {
    let balancers = cluster.load_balancers.iter().map(|_| Action::Delete);
    let changes = cluster.infrastructure.iter();
    changes.map(|change| change.action).chain(balancers)
}

pub(super) fn totals(cluster: &Cluster) -> String {
    match cluster.has_work() {
        true => Counts::of_cluster(cluster).sentence(),
        false => "No changes.".into(),
    }
}

impl View<'_> {
    pub(super) fn rows(&self) -> Vec<Row> {
        let components = self.plan.clusters.iter().flat_map(|one| &one.components);
        let unchanged = components.filter(|one| one.action == ComponentAction::Unchanged);
        let folds = self.detail != Detail::Everything && unchanged.count() > MOST_UNCHANGED_ROWS;
        let clusters = self.plan.clusters.iter();
        let rows = clusters.flat_map(|cluster| rows_of(cluster, folds));
        rows.chain(self.unplanned_rows()).collect()
    }

    pub(super) fn unplanned_rows(&self) -> impl Iterator<Item = Row> {
        let names = self.plan.unplanned.iter();
        names.map(|name| Counts::default().row([name, "", "could not be planned", ""]))
    }

    /// Each says where it is, since the list is read apart from the rest.
    pub(super) fn losses(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for cluster in &self.plan.clusters {
            let place = match self.plan.clusters.len() {
                1 => String::new(),
                _ => format!("{}: ", cluster.name),
            };
            let mut lose = |action, what: String| match action {
                Action::Delete => lines.push(Line::new(0, action, format!("{place}{what}"))),
                Action::Replace => {
                    lines.push(Line::new(0, action, format!("{place}{what} (Replace)")));
                }
                Action::Create | Action::Update => {}
            };
            if cluster.destroys && cluster.has_work() {
                lose(Action::Delete, "all that this plan lists".into());
                continue;
            }
            for change in &cluster.infrastructure {
                lose(change.action, change.address.clone());
            }
            for component in &cluster.components {
                let name = &component.name;
                if component.action == ComponentAction::Remove && !component.changes.is_empty() {
                    let changes = component.changes.iter();
                    let deleted = changes.filter(|change| change.action == Action::Delete);
                    let objects = counted(deleted.count(), "object");
                    lose(Action::Delete, format!("component {name}, with {objects}"));
                    continue;
                }
                for change in &component.changes {
                    if let action @ (Action::Delete | Action::Replace) = counted_as(change) {
                        lose(action, format!("{}, of component {name}", change.object));
                    } else if change.destroys {
                        lose(
                            Action::Delete,
                            format!(
                                "parts of {} that are in use, of component {name}",
                                change.object
                            ),
                        );
                    }
                }
            }
        }
        lines
    }
}

fn rows_of(cluster: &Cluster, folds_unchanged: bool) -> Vec<Row> {
    let name = cluster.name.as_str();
    let mut rows = Vec::new();
    if infrastructure_actions(cluster).next().is_some() {
        let verb = if cluster.destroys { "destroy" } else { "apply" };
        let counts: Counts = infrastructure_actions(cluster).collect();
        rows.push(counts.row([name, "(infrastructure)", verb, ""]));
    }
    let mut folded = 0;
    for component in &cluster.components {
        if folds_unchanged && component.action == ComponentAction::Unchanged {
            folded += 1;
            continue;
        }
        let counts: Counts = component.changes.iter().map(counted_as).collect();
        let version = version(component).unwrap_or_default();
        rows.push(counts.row([name, &component.name, verb(component), &version]));
    }
    let rest = match folded {
        _ if cluster.postponed_because.is_some() => {
            ["(components)".into(), "known after apply".into()]
        }
        0 if !rows.is_empty() => return rows,
        0 if cluster.has_work() => ["(its record)".into(), "update".into()],
        _ => [
            format!("({})", counted(folded, "component")),
            "unchanged".into(),
        ],
    };
    rows.push(Counts::default().row([name, &rest[0], &rest[1], ""]));
    rows
}
