use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::Invocation;
use crate::diagnostic::Diagnostic;
use crate::ops::forget::{self, Forgetting};
use crate::stack::Purpose;
use crate::tools::Tools;

pub(super) async fn run(mut names: Vec<String>, invocation: &Invocation) -> Result<()> {
    names.sort();
    names.dedup();
    let stack = invocation.load_to(Purpose::Look, false)?;
    invocation.require_chosen_clusters(&stack)?;
    let (ui, tools) = (&invocation.ui, Tools::new(invocation.reporter.clone()));
    ui.require_an_answer()?;
    let context = invocation.context(&stack, &tools);
    let mut prepared = Vec::new();
    for cluster in &stack.clusters {
        let forgetting = forget::prepare(&context, cluster, &names).await;
        prepared.push(forgetting.with_context(|| format!("cluster `{}`", cluster.name))?);
    }
    forget::check_names(&prepared, &names)?;
    prepared
        .iter()
        .flat_map(describe)
        .for_each(|line| ui.say(&line));
    if !invocation
        .reporter
        .confirm("Stop managing these components?")
        .await?
    {
        bail!("cancelled; nothing was changed");
    }
    for forgetting in prepared {
        let cluster = forgetting.cluster;
        let forgotten = forget::forget(&context, forgetting, &names).await;
        forgotten.with_context(|| format!("cluster `{}`", cluster.name))?;
    }
    let declared = stack
        .clusters
        .iter()
        .flat_map(|cluster| &cluster.components)
        .map(|it| it.name.as_str());
    let declared: BTreeSet<_> = declared
        .filter(|name| names.iter().any(|it| it == name))
        .collect();
    if !declared.is_empty() {
        let warning = Diagnostic::warning(format!(
            "the config still has `{}`",
            Vec::from_iter(declared).join("`, `")
        ));
        ui.diagnostic(
            &warning.help(
                "remove each one's `component` block; until then, an apply refuses its objects without --adopt, and takes a module up again",
            ),
        );
    }
    let clusters = stack
        .clusters
        .iter()
        .map(|cluster| json!({"name": cluster.name, "forgotten": names}));
    ui.data(&json!({"clusters": clusters.collect::<Vec<_>>()}), || {
        format!(
            "stackctl no longer manages `{}`. Nothing was deleted.",
            names.join("`, `")
        )
    })
}

fn describe(forgetting: &Forgetting) -> impl Iterator<Item = String> {
    forgetting.components.iter().map(|(name, contents)| {
        let cluster = &forgetting.cluster.name;
        if let Some(resources) = &contents.resources {
            return format!("In cluster `{cluster}`, `{name}` leaves behind {resources}, and its Terraform state.");
        }
        let noun = if contents.objects == 1 {
            "object"
        } else {
            "objects"
        };
        let releases: String = contents
            .releases
            .iter()
            .map(|release| format!(", and the {release}"))
            .collect();
        format!(
            "In cluster `{cluster}`, `{name}` leaves behind {} {noun}{releases}.",
            contents.objects
        )
    })
}
