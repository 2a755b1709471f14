//! The flags that say what a plan or an apply covers, and what it may do.

use clap::Args;

use crate::applier::{Goal, Render};
use crate::plan::Consent;
use crate::run::{Extent, Intent};

#[derive(Args, Default)]
pub(super) struct Permissions {
    /// Take over objects and Helm releases that exist already
    #[arg(long)]
    adopt: bool,

    /// Delete and create again what cannot be changed in place
    #[arg(long)]
    allow_replace: bool,

    /// With --confirm, also remove the components that have left the config
    #[arg(long)]
    pub prune: bool,

    /// Render unchanged charts too, as `helm upgrade` would
    #[arg(long)]
    render_charts: bool,

    /// Give the passwords that this component generates new values (repeatable)
    #[arg(long, value_name = "COMPONENT")]
    regenerate: Vec<String>,
}

#[derive(Args)]
pub(super) struct Layers {
    /// Leave the components alone
    #[arg(long)]
    skip_components: bool,

    /// Run Terraform only, and connect to no host and no API server
    #[arg(long)]
    infrastructure_only: bool,
}

#[derive(Args)]
pub(super) struct Selection {
    /// The components; all if none is named
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Include the components that they depend on
    #[arg(long)]
    with_dependencies: bool,
}

#[derive(Args)]
pub(super) struct Planning {
    /// Exit with 2 if changes are pending
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Show one line per object, without its fields
    #[arg(long, conflicts_with = "verbose")]
    pub summary: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

#[derive(Args, Default)]
pub(super) struct Applying {
    /// Apply only if the plan has this digest: the whole plan's, or each cluster's (repeatable)
    #[arg(long, value_name = "DIGEST", value_parser = crate::plan::digest::parse)]
    pub expect_plan: Vec<String>,
    /// Show one line per object, without its fields
    #[arg(long, conflicts_with = "verbose")]
    pub summary: bool,
    #[command(flatten)]
    pub permissions: Permissions,
}

/// What a command is to bring about, and in how much of the cluster.
pub(super) struct Scope {
    goal: Goal,
    extent: Extent,
    deletes_data: bool,
}

impl Layers {
    pub(super) fn toward(&self, goal: Goal) -> Scope {
        let extent = match (self.infrastructure_only, self.skip_components) {
            (true, _) => Extent::TerraformOnly,
            (_, true) => Extent::WithoutComponents,
            _ => Extent::Whole,
        };
        Scope {
            extent,
            ..Scope::components(goal)
        }
    }
}

impl Selection {
    pub(super) fn scope(self) -> Scope {
        let goal = Goal::Apply {
            names: self.names.into_iter().collect(),
            with_dependencies: self.with_dependencies,
        };
        Scope::components(goal)
    }
}

impl Scope {
    pub(super) fn components(goal: Goal) -> Self {
        Self {
            goal,
            extent: Extent::ComponentsOnly,
            deletes_data: false,
        }
    }

    pub(super) fn deleting_data(self, deletes_data: bool) -> Self {
        Self {
            deletes_data,
            ..self
        }
    }

    pub(super) fn intent(self, permissions: &Permissions, is_preview: bool) -> Intent {
        Intent {
            goal: self.goal,
            extent: self.extent,
            deletes_data: self.deletes_data,
            consent: Consent {
                adopt: permissions.adopt,
                allow_replace: permissions.allow_replace,
            },
            is_preview,
            regenerate: permissions.regenerate.clone(),
            render: match permissions.render_charts {
                true => Render::All,
                false => Render::Changed,
            },
        }
    }
}
