//! What came of a run, for each cluster.

use serde::Serialize;

use crate::diagnostic::Diagnostics;
use crate::infrastructure::Access;
use crate::stack::Stack;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Outcome {
    Installed,
    Updated,
    Unchanged,
    Removed,
    /// It has left the config, and is still in the cluster.
    Kept,
    Failed,
    /// Not started, because something before it failed.
    Skipped,
}

#[derive(Default)]
pub(crate) struct Report {
    pub cluster: String,
    /// One that it comes after has failed, or is not ready.
    pub not_started: bool,
    pub infrastructure_changes: usize,
    pub components: Vec<(String, Outcome)>,
    /// How to reach the cluster, if it runs.
    pub access: Option<Access>,
    pub errors: Diagnostics,
}

impl Report {
    pub(super) fn has_changed_something(&self) -> bool {
        let is_untouched =
            |it: &Outcome| matches!(it, Outcome::Unchanged | Outcome::Kept | Outcome::Skipped);
        self.infrastructure_changes > 0 || !self.components.iter().all(|it| is_untouched(&it.1))
    }

    pub(crate) fn not_started(cluster: &str, why: &anyhow::Error) -> Self {
        Self {
            not_started: true,
            ..Self::failed(cluster, why)
        }
    }

    pub(crate) fn failed(cluster: &str, error: &anyhow::Error) -> Self {
        Self {
            cluster: cluster.to_owned(),
            errors: Diagnostics::from_error(error),
            ..Self::default()
        }
    }
}

/// Among several clusters, each error says which it is about.
pub(crate) fn errors_of<'a>(
    reports: impl IntoIterator<Item = &'a Report>,
    stack: &Stack,
) -> Diagnostics {
    let mut errors = Diagnostics::default();
    for report in reports {
        let found = report.errors.iter().cloned();
        errors.extend(found.map(|error| match stack.clusters.len() {
            1 => error,
            _ => error.about(format!("cluster `{}`", report.cluster)),
        }));
    }
    errors
}
