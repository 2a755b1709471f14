use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::scope::{Applying, Layers, Planning};
use super::{
    Invocation, backup, certificate, change, kubeconfig, list, permissions, rehearse, render,
    terraform,
};
use crate::applier::Goal;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show what an apply would change, in the infrastructure and in the components
    Plan {
        #[command(flatten)]
        layers: Layers,
        /// Show what `cluster destroy` would do
        #[arg(long)]
        destroy: bool,
        /// Show what `cluster destroy --delete-data` would do
        #[arg(long, requires = "destroy", conflicts_with_all = ["skip_components", "infrastructure_only"])]
        delete_data: bool,
        #[command(flatten)]
        planning: Planning,
    },
    /// Show the plan, ask, and carry it out
    Apply {
        #[command(flatten)]
        layers: Layers,
        #[command(flatten)]
        applying: Applying,
    },
    /// Remove the components, then the infrastructure
    Destroy {
        #[command(flatten)]
        layers: Layers,
        /// In a cluster that stays, also delete the stack's namespaces, volume claims and generated Secrets
        #[arg(long, conflicts_with_all = ["skip_components", "infrastructure_only"])]
        delete_data: bool,
        #[command(flatten)]
        applying: Applying,
    },
    /// Install the components on a throwaway control plane, to see whether it accepts them
    Rehearse(rehearse::Arguments),
    /// Print the cluster's kubeconfig
    Kubeconfig,
    /// Save etcd and the keys of a cluster that kubeadm made, in a file
    Backup(backup::BackupArguments),
    /// Show what a restore would do, ask, and bring the cluster back from a backup
    Restore(backup::RestoreArguments),
    /// Look after the certificates of a cluster that kubeadm made
    #[command(subcommand)]
    Certificate(certificate::Command),
    /// Run Terraform on the cluster's infrastructure, initialised and with its variables
    Terraform(terraform::Arguments),
    /// List the stack's clusters
    List {
        /// List the stacks that the cluster in KUBECONFIG has instead
        #[arg(long)]
        live: bool,
    },
    /// Print the objects that give a service account the least rights to plan, or to apply
    Permissions(permissions::Arguments),
    /// Write each cluster's Terraform and manifests into a folder
    Render(render::ClusterArguments),
}

pub(super) async fn run(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    match command {
        Command::Plan {
            layers,
            destroy,
            delete_data,
            planning,
        } => {
            let goal = if destroy {
                Goal::Destroy
            } else {
                Goal::Everything
            };
            return change::plan(
                layers.toward(goal).deleting_data(delete_data),
                &planning,
                invocation,
            )
            .await;
        }
        Command::Apply { layers, applying } => {
            return change::apply(layers.toward(Goal::Everything), &applying, invocation).await;
        }
        Command::Destroy {
            layers,
            delete_data,
            applying,
        } => {
            return change::apply(
                layers.toward(Goal::Destroy).deleting_data(delete_data),
                &applying,
                invocation,
            )
            .await;
        }
        Command::Rehearse(arguments) => return rehearse::run(&arguments, invocation).await,
        Command::Kubeconfig => kubeconfig::run(invocation).await?,
        Command::Backup(arguments) => backup::back_up(&arguments, invocation).await?,
        Command::Restore(arguments) => backup::restore(&arguments, invocation).await?,
        Command::Certificate(command) => certificate::run(command, invocation).await?,
        Command::Terraform(arguments) => return terraform::run(None, &arguments, invocation).await,
        Command::List { live: false } => list::clusters(invocation)?,
        Command::List { live: true } => list::stacks(invocation).await?,
        Command::Permissions(arguments) => permissions::run(&arguments, invocation).await?,
        Command::Render(arguments) => render::clusters(&arguments, invocation).await?,
    }
    Ok(ExitCode::SUCCESS)
}
