use anyhow::Result;
use clap::Args;

use super::Invocation;
use super::context::only_cluster;
use crate::ops::eval::{eval, eval_in};
use crate::stack::Purpose;
use crate::tools::Tools;

#[derive(Args)]
pub(super) struct Arguments {
    /// Such as 'cidrsubnet(var.network, 8, 2)'
    #[arg(allow_hyphen_values = true)]
    expression: String,

    /// Print sensitive values too
    #[arg(long)]
    show_sensitive: bool,
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let (options, tools) = (
        invocation.load_options(false),
        Tools::new(invocation.reporter.clone()),
    );
    let value = match options.clusters.is_empty() {
        true => eval(&arguments.expression, &options, invocation.fetcher(&tools)).await?,
        false => {
            let stack = invocation.load_to(Purpose::Look, false)?;
            let context = invocation.context(&stack, &tools);
            eval_in(
                &arguments.expression,
                &options,
                &context,
                only_cluster(&stack)?,
            )
            .await?
        }
    };
    let shown = if arguments.show_sensitive {
        value
    } else {
        value.masked()
    };
    invocation
        .ui
        .unmasked(&serde_json::to_string_pretty(&shown)?)
}
