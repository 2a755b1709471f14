//! The command line: clap definitions, and one thin file for each command.

mod backup;
mod catalog;
mod certificate;
mod change;
mod cluster;
mod completion;
mod component;
mod context;
mod eval;
mod fmt;
mod forget;
mod graph;
mod history;
mod images;
mod import;
mod init;
mod kubeconfig;
mod language_server;
mod list;
mod load;
mod lock;
mod migrate;
mod misplaced;
mod options;
mod outdated;
mod output;
mod permissions;
mod rehearse;
mod render;
mod restart;
mod scope;
mod status;
mod terraform;
mod tools;
mod validate;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use crate::interrupt;
use crate::progress::Reporter;
use crate::secrets::Secrets;
use crate::ui::Ui;
use options::Options;

/// Kubernetes clusters and their components, from one folder of HCL
#[derive(Parser)]
#[command(name = "stackctl", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter stack
    Init(init::Arguments),
    /// Write a stack for what Helm, Flux or Argo CD has installed, or for a helmfile
    Import(import::Arguments),
    /// Rewrite lokoctl's files in today's form, after showing the diff
    Migrate,
    /// Check the whole stack, offline
    Validate(validate::Arguments),
    /// Format the stack's files, with OpenTofu's formatter
    Fmt(fmt::Arguments),
    /// Print an expression's value as JSON
    Eval(eval::Arguments),
    /// Pin every chart, URL, git ref, Terraform provider and host key in stack.lock
    Lock(lock::Arguments),
    /// Show the clusters, charts and catalog entries that have newer versions
    Outdated,
    /// Work on clusters: their infrastructure and their components
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Work on components alone
    #[command(subcommand)]
    Component(component::Command),
    /// Show each component's conditions, live
    Status(status::Arguments),
    /// Print the outputs of the infrastructure and of the components
    Output(output::Arguments),
    /// Show the last applies that changed each component
    History(history::Arguments),
    /// Show the control plane and the nodes, and exit with 1 if they are unhealthy
    Health,
    /// Print the components' dependencies as a diagram
    Graph(graph::Arguments),
    /// Print every container image that the stack names
    Images,
    /// Print a completion script for a shell
    Completion(completion::Arguments),
    /// Give an editor diagnostics, completion and hover, over standard input and output
    LanguageServer(language_server::Arguments),
    /// Manage the programs that stackctl runs
    #[command(subcommand)]
    Tools(tools::Command),
    /// Print stackctl's version
    Version,
}

/// What every command is given.
struct Invocation {
    options: Options,
    ui: Arc<Ui>,
    reporter: Reporter,
    secrets: Secrets,
}

/// The definitions of the commands, for the manual pages.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // clap would exit with 2, which here means that changes are pending.
        Err(error) => return crate::ui::usage(&misplaced::explain(error, &Cli::command())),
    };
    let secrets = Secrets::default();
    let ui = Arc::new(Ui::new(cli.options.ui(), &secrets));
    let invocation = Invocation {
        options: cli.options,
        reporter: Reporter::new(ui.clone()),
        ui,
        secrets,
    };
    start(cli.command, &invocation).unwrap_or_else(|error| {
        invocation.ui.error(&error);
        ExitCode::FAILURE
    })
}

fn start(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        interrupt::listen()?;
        let ui = invocation.ui.clone();
        tokio::spawn(async move {
            interrupt::requested().await;
            ui.say("\nStopping, once the programs that are running have ended.");
        });
        run(command, invocation).await
    });
    // An interrupted prompt is still reading the terminal, and would never return.
    runtime.shutdown_background();
    outcome
}

async fn run(command: Command, invocation: &Invocation) -> Result<ExitCode> {
    let ui = &invocation.ui;
    match command {
        Command::Validate(arguments) => validate::run(&arguments, invocation)?,
        Command::Init(arguments) => init::run(&arguments, invocation)?,
        Command::Import(arguments) => import::run(&arguments, invocation).await?,
        Command::Migrate => migrate::run(invocation).await?,
        Command::Eval(arguments) => eval::run(&arguments, invocation).await?,
        Command::Lock(arguments) => lock::run(&arguments, invocation).await?,
        Command::Outdated => outdated::run(invocation).await?,
        Command::Cluster(command) => return cluster::run(command, invocation).await,
        Command::Component(command) => return component::run(command, invocation).await,
        Command::Status(arguments) => status::status(&arguments, invocation).await?,
        Command::Output(arguments) => output::run(&arguments, invocation).await?,
        Command::History(arguments) => history::run(&arguments, invocation).await?,
        Command::Images => images::run(invocation).await?,
        Command::Health => return status::health(invocation).await,
        Command::Graph(arguments) => graph::run(&arguments, invocation)?,
        Command::Completion(arguments) => return completion::run(&arguments, invocation),
        Command::LanguageServer(_) => return language_server::run(invocation).await,
        Command::Fmt(arguments) => return fmt::run(&arguments, invocation).await,
        Command::Tools(command) => tools::run(command, invocation).await?,
        Command::Version => {
            let version = env!("CARGO_PKG_VERSION");
            ui.data(&json!({"version": version}), || {
                format!("stackctl {version}")
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
