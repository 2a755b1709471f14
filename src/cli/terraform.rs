use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Invocation;
use super::context::only_cluster;
use crate::ops::terraform::terraform;
use crate::tools::Tools;

#[derive(Args)]
pub(super) struct Arguments {
    /// Terraform's arguments, such as `state list`
    #[arg(last = true, required = true, value_name = "ARGS")]
    arguments: Vec<String>,
}

pub(super) async fn run(
    component: Option<&str>,
    arguments: &Arguments,
    invocation: &Invocation,
) -> Result<ExitCode> {
    let stack = invocation.load(component.is_none())?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let status = terraform(
        &context,
        only_cluster(&stack)?,
        component,
        &arguments.arguments,
    )
    .await?;
    let code = status.code().and_then(|it| u8::try_from(it).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}
