use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::scope::{Applying, Planning, Scope, Selection};
use super::{Invocation, catalog, change, forget, list, render, restart, terraform};
use crate::applier::Goal;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show what `component apply` would change
    Plan {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        planning: Planning,
    },
    /// Install or update components, and leave the infrastructure alone
    Apply {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        applying: Applying,
    },
    /// Take a component back to an earlier apply
    Rollback {
        #[arg(value_name = "NAME")]
        name: String,
        /// The apply's number in `stackctl history`; by default the last successful one before the current one
        #[arg(long, value_name = "N")]
        to: Option<u64>,
        #[command(flatten)]
        live: super::load::Live,
        #[command(flatten)]
        applying: Applying,
    },
    /// Replace components' pods, and wait until the new ones are ready
    Restart {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
    /// Remove installed components, whether the config still has them or not
    Delete {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
    /// Stop managing components, and leave their objects and releases as they are
    Forget {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
    /// Run Terraform on a module, initialised and with its variables
    Terraform {
        #[arg(value_name = "NAME")]
        name: String,
        #[command(flatten)]
        arguments: terraform::Arguments,
    },
    /// Show what can be installed, or one entry with its settings
    Catalog(catalog::Arguments),
    /// List the configured components, in the order in which they are applied
    List,
    /// Print components' Kubernetes objects
    RenderManifest(render::ComponentArguments),
}

pub(super) async fn run(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    match command {
        Command::Catalog(arguments) => catalog::run(&arguments, invocation)?,
        Command::Plan {
            selection,
            planning,
        } => return change::plan(selection.scope(), &planning, invocation).await,
        Command::Apply {
            selection,
            applying,
        } => return change::apply(selection.scope(), &applying, invocation).await,
        Command::Rollback {
            name,
            to,
            live,
            applying,
        } => {
            let intent =
                Scope::components(Goal::Rollback { name, to }).intent(&applying.permissions, false);
            let stack = invocation.load_to_look(&live).await?;
            return change::carry_out(&intent, &stack, &applying, invocation).await;
        }
        Command::Delete { names } => {
            let scope = Scope::components(Goal::Delete(names.into_iter().collect()));
            return change::apply(scope, &Applying::default(), invocation).await;
        }
        Command::Restart { names } => restart::run(&names, invocation).await?,
        Command::Forget { names } => forget::run(names, invocation).await?,
        Command::Terraform { name, arguments } => {
            return terraform::run(Some(&name), &arguments, invocation).await;
        }
        Command::List => list::components(invocation)?,
        Command::RenderManifest(arguments) => render::components(&arguments, invocation).await?,
    }
    Ok(ExitCode::SUCCESS)
}
