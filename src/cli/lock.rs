use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::fetch::lock::{self, Pin};
use crate::tools::Tools;
use crate::{ops, ui};

#[derive(Args)]
pub(super) struct Arguments {
    /// The components; all if none is named
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Update each pin to the newest version that its range or git ref allows
    #[arg(long)]
    upgrade: bool,

    /// Pin the SSH key that this host shows now, as after a reinstall (repeatable)
    #[arg(long = "host", value_name = "NAME", conflicts_with = "names")]
    hosts: Vec<String>,
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let (options, tools) = (
        invocation.load_options(false),
        Tools::new(invocation.reporter.clone()),
    );
    let locked = ops::lock::lock(
        &options,
        &arguments.names,
        arguments.upgrade,
        &arguments.hosts,
        invocation.fetcher(&tools),
        &invocation.reporter,
    )
    .await?;
    locked
        .warnings
        .iter()
        .for_each(|warning| invocation.ui.diagnostic(warning));
    invocation.ui.data(&json!({"changes": locked.changes}), || {
        let noun = if locked.sources == 1 {
            "source"
        } else {
            "sources"
        };
        let summary = format!("{} pins {} {noun}", lock::FILE, locked.sources);
        if locked.changes.is_empty() {
            return format!("{summary}, and no pin has changed.");
        }
        let rows = locked.changes.iter().map(|change| {
            let pins = [&change.before, &change.after].map(Option::as_ref);
            // A version that was published again differs only in its content.
            let is_same_version = pins[0].map(Pin::short) == pins[1].map(Pin::short);
            let [before, after] = pins.map(|pin| match pin {
                Some(pin) if is_same_version => format!("{} ({})", pin.short(), &pin.sha256[..12]),
                Some(pin) => pin.short().to_owned(),
                None => "-".to_owned(),
            });
            [
                change.key.to_string(),
                before,
                after,
                change.clusters.join(", "),
            ]
        });
        let table = ui::table(["SOURCE", "BEFORE", "NOW", "CLUSTERS"], rows);
        format!(
            "{}\n\n{summary}. Commit it with the stack.",
            table.trim_end()
        )
    })
}
