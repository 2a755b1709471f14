//! What a plan is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::applier::cluster_client::ClusterClient;
use crate::applier::store::history::State;
use crate::applier::store::record::RecordedModule;
use crate::helm::{Fetched, Helm};
use crate::secrets::Secrets;
use crate::stack::{Cluster, Component, Provides};

#[derive(Clone)]
pub(crate) enum Goal {
    /// Every component, and the removal of those that have left the config.
    Everything,
    /// These components alone, or all if none is named.
    Apply {
        names: BTreeSet<String>,
        with_dependencies: bool,
    },
    Delete(BTreeSet<String>),
    /// Take one component back to this apply, or else to the last good one before the present.
    Rollback {
        name: String,
        to: Option<u64>,
    },
    /// Remove every component, and give the cluster up.
    Destroy,
    /// Install all that can be tried with no outputs and none of what others install.
    Rehearse,
}

impl Goal {
    /// Whether a declared component is applied. `None` if it goes, and so wants nothing.
    pub(crate) fn selects(&self, name: &str) -> Option<bool> {
        match self {
            Self::Everything | Self::Rehearse => Some(true),
            Self::Apply { names, .. } => Some(names.is_empty() || names.contains(name)),
            Self::Delete(names) => (!names.contains(name)).then_some(false),
            Self::Rollback { name: own, .. } => Some(own == name),
            Self::Destroy => None,
        }
    }
}

/// Which charts are rendered.
#[derive(Clone)]
pub(crate) enum Render {
    Changed,
    /// The unchanged ones too, so that `lookup` looks again.
    All,
    /// The one that was planned before in this run, with the fingerprint of its inputs.
    Again(Rc<Fetched>, String),
    /// None: it is taken from Helm's history.
    Stored(Rc<Target>),
}

/// The apply that a rollback goes back to.
pub(crate) struct Target {
    pub number: u64,
    pub state: State,
}

pub(crate) struct PlannedModule {
    pub recorded: RecordedModule,
    pub has_changes: bool,
    /// Those changes may make objects, rights or nodes that no plan shows.
    pub may_change_cluster: bool,
    /// Its state has never held anything.
    pub is_new: bool,
}

pub(crate) struct Request<'a> {
    pub cluster: &'a Cluster,
    pub components: &'a [Component],
    pub goal: &'a Goal,
    /// `None` while the cluster does not exist.
    pub cluster_client: Option<&'a ClusterClient>,
    pub has_nodes: bool,
    pub render: Render,
    /// It is all that the run will do to the cluster's objects, so the checks can tell what comes of it.
    pub is_whole: bool,
    /// The components whose generated passwords get new values.
    pub regenerate: &'a [String],
    /// A destroy goes on to delete the namespaces and the claims.
    pub deletes_data: bool,
    /// What Terraform has planned for the components that are modules.
    pub modules: &'a BTreeMap<String, PlannedModule>,
    pub helm: &'a Helm<'a>,
    pub secrets: &'a Secrets,
}

impl Request<'_> {
    pub(super) fn declared(&self, name: &str) -> Option<&Component> {
        self.components.iter().find(|it| it.name == name)
    }

    pub(super) fn regenerates(&self, component: &str) -> bool {
        self.regenerate.iter().any(|name| name == component)
    }

    pub(super) fn destroys_cluster(&self) -> bool {
        matches!(self.goal, Goal::Destroy)
            && self.cluster.platform.provides != Provides::ExistingCluster
    }

    pub(super) fn unavailable_groups(&self) -> impl Iterator<Item = &String> {
        (self.cluster_client.iter()).flat_map(|cluster| cluster.discovery.unavailable_groups())
    }
}
