//! What a reader must not miss: the table of counts, what restarts, and all that is deleted or replaced.

use super::{Detail, Line, View, at_most, verb, version};
use crate::kubernetes::Rights;
use crate::plan::{Action, ClusterPlan, ObjectChange, Restart, UnitAction, UnitPlan};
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
const MOST_RESTARTS: usize = 12;

pub(super) type Row = [String; HEADINGS.len()];

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    by_action: [usize; 4],
    /// Something that it covers cannot be planned yet.
    is_partial: bool,
}

impl Counts {
    const UNKNOWN: Self = Self {
        by_action: [0; 4],
        is_partial: true,
    };

    pub(super) fn of_cluster(cluster: &ClusterPlan) -> Self {
        let mut counts = Self::of(cluster.units());
        counts.is_partial |= cluster.postponed_because.is_some();
        counts
    }

    fn of<'a>(units: impl IntoIterator<Item = &'a UnitPlan>) -> Self {
        let mut counts = Self::default();
        for unit in units {
            let resources = unit.resources.iter().map(|it| it.action);
            for action in resources.chain(unit.objects.iter().map(counted_as)) {
                counts.by_action[action as usize] += 1;
            }
            counts.is_partial |= unit.action == UnitAction::Deferred;
        }
        counts
    }

    fn cells(self) -> [String; 4] {
        self.by_action.map(|count| match (count, self.is_partial) {
            (count, false) => count.to_string(),
            (0, true) => "?".into(),
            (count, true) => format!("{count}+?"),
        })
    }

    pub(super) fn sentence(self) -> String {
        let [create, update, replace, delete] = self.cells();
        format!(
            "Plan: {create} to create, {update} to update, {replace} to replace, {delete} to delete."
        )
    }

    pub(super) fn row(self, cells: [&str; 4]) -> Row {
        let counts = self.cells();
        std::array::from_fn(|column| match cells.get(column) {
            Some(cell) => escape::line(cell).into_owned(),
            None => counts[column - cells.len()].clone(),
        })
    }
}

/// A hook that takes the place of its own last run loses nothing.
pub(super) fn counted_as(change: &ObjectChange) -> Action {
    match change.is_new() && !change.destroys {
        true => Action::Create,
        false => change.action,
    }
}

pub(super) fn totals(cluster: &ClusterPlan) -> String {
    match cluster.has_work() {
        true => Counts::of_cluster(cluster).sentence(),
        false if cluster.rights == Rights::NoSecrets => {
            "No changes, apart from any in Secrets and Helm releases.".into()
        }
        false => "No changes.".into(),
    }
}

impl View<'_> {
    pub(super) fn rows(&self) -> Vec<Row> {
        let components = self.plan.clusters.iter().flat_map(|one| &one.components);
        let unchanged = components.filter(|one| one.action == UnitAction::Unchanged);
        let folds = self.detail != Detail::Everything && unchanged.count() > MOST_UNCHANGED_ROWS;
        let clusters = self.plan.clusters.iter();
        let rows = clusters.flat_map(|cluster| rows_of(cluster, folds));
        rows.chain(self.unplanned_rows()).collect()
    }

    pub(super) fn unplanned_rows(&self) -> impl Iterator<Item = Row> {
        let names = self.plan.unplanned.iter();
        names.map(|name| Counts::UNKNOWN.row([name, "", "could not be planned", ""]))
    }

    /// Those that go down come first, and are all listed.
    pub(super) fn restarts(&self) -> Vec<Line> {
        let (mut down, mut others) = (Vec::new(), Vec::new());
        for cluster in &self.plan.clusters {
            let place = self.place_of(cluster);
            for Restart {
                object,
                config,
                downtime,
            } in cluster.components.iter().flat_map(|it| &it.restarts)
            {
                let cause = config
                    .as_ref()
                    .map(|it| format!(", for {it}"))
                    .unwrap_or_default();
                match downtime {
                    Some(why) => down.push(Line::new(
                        0,
                        Action::Update,
                        format!("{place}{object}{cause} (goes down meanwhile: {why})"),
                    )),
                    None => others.push(Line::new(
                        0,
                        Action::Update,
                        format!("{place}{object}{cause}"),
                    )),
                }
            }
        }
        let most = if self.detail == Detail::Everything {
            usize::MAX
        } else {
            MOST_RESTARTS
        };
        [down, at_most(most, others, "workloads")].concat()
    }

    fn place_of(&self, cluster: &ClusterPlan) -> String {
        match self.plan.clusters.len() {
            1 => String::new(),
            _ => format!("{}: ", cluster.name),
        }
    }

    /// Each says where it is, since the list is read apart from the rest.
    pub(super) fn losses(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for cluster in &self.plan.clusters {
            let place = self.place_of(cluster);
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
            for change in &cluster.infrastructure.resources {
                lose(change.action, change.address.clone());
            }
            for component in &cluster.components {
                let name = component.name();
                for change in &component.resources {
                    lose(
                        change.action,
                        format!("{}, of component {name}", change.address),
                    );
                }
                if component.action == UnitAction::Remove && !component.objects.is_empty() {
                    let changes = component.objects.iter();
                    let deleted = changes.filter(|change| change.action == Action::Delete);
                    let objects = counted(deleted.count(), "object");
                    lose(Action::Delete, format!("component {name}, with {objects}"));
                    continue;
                }
                for change in &component.objects {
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

fn rows_of(cluster: &ClusterPlan, folds_unchanged: bool) -> Vec<Row> {
    let name = cluster.name.as_str();
    let mut rows = Vec::new();
    let own = &cluster.infrastructure;
    let part = if cluster.target.is_some() {
        "(data)"
    } else {
        "(infrastructure)"
    };
    let action = match own.action {
        UnitAction::Deferred => verb(own),
        _ if cluster.destroys => "destroy",
        _ => "apply",
    };
    let mut own = (own.has_work()).then(|| Counts::of([own]).row([name, part, action, ""]));
    let mut folded = 0;
    for (index, component) in cluster.components.iter().enumerate() {
        rows.extend(own.take_if(|_| index == cluster.components_before));
        if folds_unchanged && component.action == UnitAction::Unchanged {
            folded += 1;
            continue;
        }
        let counts = Counts::of([component]);
        let version = version(component).unwrap_or_default();
        rows.push(counts.row([name, component.name(), verb(component), &version]));
    }
    rows.extend(own);
    let rest = match folded {
        _ if cluster.postponed_because.is_some() => {
            rows.push(Counts::UNKNOWN.row([name, "(components)", "known after apply", ""]));
            return rows;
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
