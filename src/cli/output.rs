use anyhow::{Result, bail};
use clap::Args;
use serde_json::{Value, json};

use super::Invocation;
use super::context::only_cluster;
use crate::diagnostic::Diagnostic;
use crate::ops::output::outputs;
use crate::secrets::MASK;
use crate::stack::{KnownOutputs, Output, Purpose};
use crate::tools::Tools;
use crate::ui::Format;

#[derive(Args)]
pub(super) struct Arguments {
    /// Only this component's outputs
    #[arg(value_name = "COMPONENT")]
    component: Option<String>,
    /// Only this output, as a bare value
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Print sensitive values too
    #[arg(long)]
    show_sensitive: bool,
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let stack = invocation.load_to(Purpose::Look, false)?;
    let tools = Tools::new(invocation.reporter.clone());
    let context = invocation.context(&stack, &tools);
    let (component, is_json) = (
        arguments.component.as_ref(),
        invocation.options.output == Format::Json,
    );
    let shown = |output: &Output| match output.value.clone().unwrap_or_default() {
        value if arguments.show_sensitive => value,
        _ if output.sensitive => MASK.into(),
        value => invocation.secrets.mask_json(&value),
    };
    if let Some(name) = &arguments.name {
        let known = outputs(&context, only_cluster(&stack)?, component).await?;
        let output = find(&known, name)?;
        // A script must not take the mask for the value.
        if output.value.as_ref() != Some(&shown(output)) {
            bail!(
                Diagnostic::error(format!("the output `{name}` is sensitive"))
                    .help("--show-sensitive prints it")
            );
        }
        return invocation.ui.unmasked(&match shown(output) {
            Value::String(text) if !is_json => text,
            value => format!("{value:#}"),
        });
    }
    let (mut clusters, mut lines) = (Vec::new(), Vec::new());
    for cluster in &stack.clusters {
        let mut listed = Vec::new();
        for (unit, outputs) in outputs(&context, cluster, component).await? {
            let owner = match (&unit.component, stack.clusters.len()) {
                (Some(name), 1) => format!("component.{name}"),
                (None, 1) => "cluster".into(),
                (Some(name), _) => format!("clusters.{}.component.{name}", cluster.name),
                (None, _) => format!("clusters.{}", cluster.name),
            };
            for (name, output) in &outputs {
                let value = shown(output);
                lines.push(format!("{owner}.outputs.{name} = {value}"));
                listed.push(json!({"component": unit.component, "name": name, "value": value, "sensitive": output.sensitive}));
            }
        }
        clusters.push(json!({"name": cluster.name, "outputs": listed}));
    }
    if lines.is_empty() && !is_json {
        invocation.ui.say("There are no outputs yet.");
        return Ok(());
    }
    invocation.ui.unmasked(&match is_json {
        true => format!("{:#}", json!({"clusters": clusters})),
        false => lines.join("\n"),
    })
}

fn find<'a>(known: &'a KnownOutputs, name: &str) -> Result<&'a Output, Diagnostic> {
    let all = || known.values().flatten();
    all()
        .find_map(|(own, output)| (own == name).then_some(output))
        .ok_or_else(|| {
            let missing = Diagnostic::error(format!("it has no output `{name}` with a value"));
            missing.suggest(name, all().map(|it| it.0))
        })
}
