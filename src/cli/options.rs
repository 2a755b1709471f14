use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::ui::{self, Format};

/// The flags that every command takes.
#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub(super) struct Options {
    /// The stack's folder, or one file
    #[arg(
        long,
        global = true,
        alias = "lokocfg",
        value_name = "PATH",
        default_value = "."
    )]
    pub config: PathBuf,

    /// Work on this cluster (repeatable)
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    pub clusters: Vec<String>,

    /// Work on every cluster
    #[arg(long, global = true, conflicts_with = "clusters")]
    pub all_clusters: bool,

    /// Set a variable (repeatable)
    #[arg(long = "var", global = true, value_name = "NAME=VALUE")]
    pub assignments: Vec<String>,

    /// Read variables from a file (repeatable)
    #[arg(
        long = "var-file",
        global = true,
        alias = "lokocfg-vars",
        value_name = "PATH"
    )]
    pub variable_files: Vec<PathBuf>,

    /// Answer yes to every question
    #[arg(long, global = true)]
    pub confirm: bool,

    /// How to print results; markdown is for plans
    #[arg(
        long,
        short,
        global = true,
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub output: Format,

    /// How many clusters, and how many components in each, to work on at once
    #[arg(long, global = true, value_name = "N", default_value = "10")]
    pub parallelism: NonZeroUsize,

    /// How long to wait for another run's lock
    #[arg(long, global = true, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    pub lock_timeout: Duration,

    /// Show more detail
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Options {
    pub(super) fn ui(&self) -> ui::Options {
        ui::Options {
            format: self.output,
            verbose: self.verbose,
            confirmed: self.confirm,
        }
    }
}
