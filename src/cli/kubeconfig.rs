use anyhow::Result;

use super::Invocation;
use super::context::only_cluster;
use crate::ops::kubeconfig::kubeconfig;
use crate::stack::Purpose;
use crate::tools::Tools;
use crate::ui::Format;
use crate::yaml;

pub(super) async fn run(invocation: &Invocation) -> Result<()> {
    let stack = invocation.load_to(Purpose::Look, true)?;
    let cluster = only_cluster(&stack)?;
    let tools = Tools::new(invocation.reporter.clone());
    let config = kubeconfig(&invocation.context(&stack, &tools), cluster).await?;
    invocation.ui.unmasked(&match invocation.options.output {
        Format::Json => format!("{config:#}"),
        Format::Text | Format::Markdown => yaml::to_string(&config)?,
    })
}
