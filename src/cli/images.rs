use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::Invocation;
use crate::helm::Helm;
use crate::object::{Object, images};
use crate::ops::render::{self, Renderer};
use crate::tools::Tools;

pub(super) async fn run(invocation: &Invocation) -> Result<()> {
    let stack = invocation.load(false)?;
    let tools = Tools::new(invocation.reporter.clone());
    let renderer = Renderer {
        helm: Helm::new(&tools, &invocation.secrets),
        reporter: &invocation.reporter,
        secrets: Some(&invocation.secrets),
    };
    let context = invocation.context(&stack, &tools);
    let mut all = BTreeSet::new();
    for cluster in &stack.clusters {
        let components = render::chosen(&context, cluster, &[]).await?;
        let rendered = renderer
            .objects(cluster, &Vec::from_iter(&components))
            .await?;
        for object in rendered
            .into_iter()
            .flatten()
            .filter_map(|it| Object::new(it).ok())
        {
            all.extend(images::named_by(&object.id, &object.body));
        }
    }
    let lines = Vec::from_iter(all);
    invocation
        .ui
        .data(&json!({"images": lines}), || lines.join("\n"))
}
