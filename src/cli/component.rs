use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::{Invocation, catalog, list, render};

#[derive(Subcommand)]
pub enum Command {
    /// Show what can be installed, or one entry with its settings
    Catalog(catalog::Arguments),
    /// List the configured components, in the order in which they are applied
    List,
    /// Print components' Kubernetes objects
    RenderManifest(render::ComponentArguments),
}

pub async fn run(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    match command {
        Command::Catalog(arguments) => catalog::run(&arguments, invocation)?,
        Command::List => list::components(invocation)?,
        Command::RenderManifest(arguments) => render::components(&arguments, invocation).await?,
    }
    Ok(ExitCode::SUCCESS)
}
