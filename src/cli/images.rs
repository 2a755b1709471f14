use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::Invocation;
use crate::object::images;

pub(super) async fn run(invocation: &Invocation) -> Result<()> {
    let objects = invocation
        .all_objects(&invocation.load(false)?, None)
        .await?;
    let named = objects
        .iter()
        .flat_map(|it| images::named_by(&it.id, &it.body));
    let lines = Vec::from_iter(BTreeSet::from_iter(named));
    invocation
        .ui
        .data(&json!({"images": lines}), || lines.join("\n"))
}
