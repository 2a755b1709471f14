use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::{Invocation, list, render};

#[derive(Subcommand)]
pub enum Command {
    /// List the stack's clusters
    List,
    /// Write each cluster's Terraform and manifests into a folder
    Render(render::ClusterArguments),
}

pub async fn run(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    match command {
        Command::List => list::clusters(invocation)?,
        Command::Render(arguments) => render::clusters(&arguments, invocation).await?,
    }
    Ok(ExitCode::SUCCESS)
}
