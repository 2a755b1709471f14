use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Invocation;
use crate::catalog::Format;
use crate::ops::permissions::{self, Account, Job};
use crate::stack::{Purpose, StandIns};
use crate::yaml;

#[derive(Args)]
pub(super) struct Arguments {
    /// What the account is to do
    #[arg(long = "for", value_name = "JOB")]
    job: Job,
    /// The account that gets the rights
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Account,
}

fn account(text: &str) -> Result<Account, &'static str> {
    let is_valid = |name: &str| name.split('.').all(|it| Format::Name.accepts(it));
    match text.split_once('/') {
        Some((namespace, name)) if Format::Name.accepts(namespace) && is_valid(name) => {
            Ok(Account {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            })
        }
        _ => Err("expected a namespace and a name, such as ci/planner"),
    }
}

pub(super) async fn run(arguments: &Arguments, invocation: &Invocation) -> Result<()> {
    let stack = invocation.load_to(Purpose::Rehearse, false)?;
    let rendered = invocation
        .all_objects(&stack, Some(StandIns::First))
        .await?;
    let objects = permissions::objects(arguments.job, &arguments.service_account, &rendered);
    let documents: Vec<_> = objects.iter().map(yaml::to_string).collect::<Result<_>>()?;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    invocation.ui.data(&list, || documents.join("---\n"))
}
