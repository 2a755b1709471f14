//! Runs Terraform by hand, where an apply would run it.

use std::process::ExitStatus;

use anyhow::{Context as _, Result, bail};

use crate::diagnostic::Diagnostic;
use crate::infrastructure::{self, Infrastructure, Module, Reach};
use crate::run::context::Context;
use crate::stack::Cluster;

/// In the platform's module if no component is named.
pub(crate) async fn terraform<'a>(
    context: &Context<'a>,
    cluster: &'a Cluster,
    component: Option<&str>,
    arguments: &[String],
) -> Result<ExitStatus> {
    let for_change = infrastructure::Context {
        is_preview: false,
        ..context.for_infrastructure(cluster)
    };
    let Some(name) = component else {
        // It must work while the state cannot be read, to mend that.
        let recalled = context
            .recall_platform(cluster, &context.infrastructure(cluster))
            .await;
        let recalled = recalled.inspect_err(|error| {
            let message =
                format!("recorded settings have a new cluster's defaults in this run: {error:#}");
            context.reporter.warn(Diagnostic::warning(message));
        });
        let cluster = recalled.ok().flatten().unwrap_or(cluster);
        let cluster = context.with_stored_settings(cluster).await?;
        if cluster.awaits_outputs {
            bail!(
                Diagnostic::error("the cluster's settings use an output that has no value yet")
                    .help("`stackctl cluster apply` applies its module first")
            );
        }
        return Infrastructure::new(cluster, for_change)
            .run_terraform(arguments)
            .await;
    };
    context.stack.check_has_component(name)?;
    let no_module = || format!("component `{name}` does not have `source = \"terraform\"`");
    let declared = cluster
        .component(name)
        .filter(|it| it.module.is_some())
        .with_context(no_module)?;
    let known = context.stored_outputs(&declared.references).await?;
    let component = context.stack.component_with(cluster, declared, &known)?;
    if component.awaits_outputs {
        let warning =
            Diagnostic::warning("a variable that uses an output with no value is left out");
        context.reporter.warn(warning.at(&component.span));
    }
    let mut access = None;
    if !component.precedes_cluster {
        let driver = context.infrastructure(context.with_stored_settings(cluster).await?);
        if let Reach::Running(running) = driver.reach().await? {
            access = Some(running);
        }
    }
    let module =
        Module::new(cluster, component, access.as_ref(), for_change).with_context(no_module)?;
    module.run_terraform(arguments).await
}
