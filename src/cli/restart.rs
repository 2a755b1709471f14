use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::Invocation;
use crate::ops::restart::{self, Restarting};
use crate::stack::Purpose;
use crate::tools::Tools;

pub(super) async fn run(names: &[String], invocation: &Invocation) -> Result<()> {
    let stack = invocation.load_to(Purpose::Look, false)?;
    invocation.require_chosen_clusters(&stack)?;
    for name in names {
        stack.check_has_component(name)?;
    }
    let (ui, tools) = (&invocation.ui, Tools::new(invocation.reporter.clone()));
    ui.require_an_answer()?;
    let context = invocation.context(&stack, &tools);
    let mut prepared = Vec::new();
    for cluster in &stack.clusters {
        let restarting = restart::prepare(&context, cluster, names).await;
        prepared.extend(restarting.with_context(|| format!("cluster `{}`", cluster.name))?);
    }
    for Restarting {
        cluster,
        components,
        ..
    } in &prepared
    {
        for (component, workloads) in components {
            let workloads = Vec::from_iter(workloads.iter().map(ToString::to_string)).join(", ");
            ui.say(&format!(
                "In cluster `{}`, `{}` restarts {workloads}.",
                cluster.name, component.name
            ));
        }
    }
    if !invocation.reporter.confirm("Restart these pods?").await? {
        bail!("cancelled; nothing was changed");
    }
    let as_json = |it: &Restarting| {
        let workloads = it.components.iter().flat_map(|it| &it.1);
        json!({"name": it.cluster.name, "restarted": Vec::from_iter(workloads)})
    };
    let clusters: Value = prepared.iter().map(as_json).collect();
    for restarting in prepared {
        let name = &restarting.cluster.name;
        let restarted = restart::restart(&context, restarting).await;
        restarted.with_context(|| format!("cluster `{name}`"))?;
    }
    ui.data(&json!({"clusters": clusters}), || {
        format!("Restarted `{}`.", names.join("`, `"))
    })
}
