//! A plan as plain data, with its secrets masked. Text, Markdown, JSON and the digest are views of it.

mod change;
pub(crate) mod digest;
mod finding;
pub(crate) mod within;

use serde::Serialize;

use crate::kubernetes::Rights;
use crate::object::diff::FieldChange;

pub use change::{Action, Planned, ResourceChange};
pub(crate) use change::{Document, ObjectChange, Restart, UNKNOWN};
pub(crate) use finding::{Check, Consent, Finding, Flag, listed};

#[derive(Default)]
pub(crate) struct Plan {
    pub clusters: Vec<ClusterPlan>,
    /// The chosen clusters that could not be planned.
    pub unplanned: Vec<String>,
    /// About the stack as a whole.
    pub warnings: Vec<String>,
}

impl Plan {
    pub(crate) fn has_work(&self) -> bool {
        self.clusters.iter().any(ClusterPlan::has_work)
    }
}

#[derive(Default)]
pub(crate) struct ClusterPlan {
    pub stack: String,
    pub name: String,
    pub platform: String,
    /// For a cluster that stackctl did not make, the kubeconfig's context and its API server.
    pub target: Option<(String, String)>,
    /// The components go first, and then the infrastructure.
    pub destroys: bool,
    /// Its objects are the load balancers and disruption budgets that are deleted before the cluster is,
    /// or the namespaces and claims that go after the components of a cluster that stays.
    pub infrastructure: UnitPlan,
    /// The addresses of the certificates and keys that `local` makes for its own use.
    pub certificates: Vec<String>,
    /// In the order in which they run.
    pub components: Vec<UnitPlan>,
    /// How many of them come before the infrastructure.
    pub components_before: usize,
    /// Why the components are planned only after the infrastructure has changed.
    pub postponed_because: Option<String>,
    /// What changes in the cluster's own record.
    pub notes: Vec<String>,
    /// Without those that a flag of this run allows.
    pub findings: Vec<Finding>,
    /// A hash of what the digest covers apart from the units.
    pub fingerprint: String,
    /// The digests of the last reviewed plan that was carried out here: this cluster's, and the whole plan's.
    pub last_reviewed: Option<(String, String)>,
    /// Those that its digest stands for.
    pub rights: Rights,
    /// The digest of the plan with exactly those, if this one was made with more.
    pub digest_with_lesser_rights: Option<String>,
}

impl ClusterPlan {
    pub(crate) fn units(&self) -> impl Iterator<Item = &UnitPlan> {
        [&self.infrastructure].into_iter().chain(&self.components)
    }

    pub(crate) fn component(&self, name: &str) -> Option<&UnitPlan> {
        (self.components.iter()).find(|it| it.component.as_deref() == Some(name))
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.notes.is_empty() || self.units().any(UnitPlan::has_work)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) enum UnitAction {
    Install,
    Update,
    Remove,
    #[default]
    Unchanged,
    /// It cannot be planned until a unit before it has been applied.
    Deferred,
}

/// What happens to a cluster's infrastructure, or to one component.
#[derive(Default)]
pub(crate) struct UnitPlan {
    pub component: Option<String>,
    pub action: UnitAction,
    pub version: Option<String>,
    pub previous_version: Option<String>,
    /// Why a removal does not happen. It then has no changes.
    pub kept_because: Option<String>,
    /// What its chart looks at may have changed by the time that its turn comes.
    pub may_render_again: bool,
    pub notes: Vec<String>,
    pub resources: Vec<ResourceChange>,
    /// In the order in which they happen.
    pub objects: Vec<ObjectChange>,
    /// How its chart's values change.
    pub values: Vec<FieldChange>,
    pub restarts: Vec<Restart>,
    /// A hash of all that decides what it does, shown or not. No secret goes into it.
    pub fingerprint: String,
}

impl UnitPlan {
    pub(crate) fn name(&self) -> &str {
        self.component.as_deref().unwrap_or_default()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.action != UnitAction::Unchanged && self.kept_because.is_none()
    }
}
