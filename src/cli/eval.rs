use anyhow::Result;
use clap::Args;

use super::Invocation;
use crate::ops::eval::eval;

#[derive(Args)]
pub struct Arguments {
    /// Such as 'cidrsubnet(var.network, 8, 2)'
    #[arg(allow_hyphen_values = true)]
    expression: String,

    /// Print sensitive values too
    #[arg(long)]
    show_sensitive: bool,
}

pub fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let (config, variables) = (&invocation.options.config, invocation.variable_sources());
    let value = eval(
        &arguments.expression,
        config,
        &variables,
        &invocation.secrets,
    )?;
    let shown = if arguments.show_sensitive {
        value
    } else {
        value.masked()
    };
    invocation
        .ui
        .unmasked(&serde_json::to_string_pretty(&shown)?)
}
