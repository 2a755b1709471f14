//! A stack from a helmfile: a cluster for each environment, and a block for each release.

mod release;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::checkout::real;
use super::draft::{Block, Draft};
use super::text::{self, expression};
use crate::object::workload::items;
use crate::tools::Tools;
use state::{Helmfile, State, identity};

pub(super) async fn draft(
    file: &Path,
    environments: &[String],
    folder: &Path,
    tools: &Tools,
) -> Result<Draft> {
    let helmfile = Helmfile {
        file,
        tools,
        folder: real(folder)?,
    };
    let environments = match environments {
        [] => helmfile.environments().await?,
        named => named.to_vec(),
    };
    let (mut draft, mut names) = (Draft::default(), BTreeMap::new());
    let (mut by_environment, mut contexts) = (Vec::new(), Vec::new());
    for environment in &environments {
        let states = helmfile.states(environment).await?;
        let releases = Vec::from_iter(states.iter().flat_map(|state| {
            items(&state.body["releases"])
                .iter()
                .map(move |it| (state, it))
        }));
        let context = |(state, release): &(&State, &Value)| {
            let places = [
                release,
                &state.body["environments"][environment],
                &state.body,
                &state.body["helmDefaults"],
            ];
            places.iter().find_map(|it| {
                it["kubeContext"]
                    .as_str()
                    .filter(|it| !it.is_empty())
                    .map(str::to_owned)
            })
        };
        let own = releases.first().and_then(context);
        for (state, release) in &releases {
            let (namespace, name) = identity(state, release);
            let wishes = [name.clone(), format!("{namespace}-{name}")];
            // A release that has another namespace in each environment is still one component.
            let is_alone = releases.iter().filter(|it| it.1["name"] == name).count() == 1;
            let key = (name, Some(namespace).filter(|_| !is_alone));
            names
                .entry(key)
                .or_insert_with(|| draft.take_name(&wishes.each_ref().map(String::as_str)));
        }
        let name_of = |namespace: &str, name: &str| {
            [None, Some(namespace.to_owned())]
                .into_iter()
                .find_map(|it| names.get(&(name.to_owned(), it)))
                .cloned()
        };
        let mut blocks = Vec::new();
        for (state, release) in &releases {
            let (namespace, name) = identity(state, release);
            let from = format!("the release {namespace}/{name}");
            if context(&(state, release)) != own {
                draft.leave(
                    from,
                    format!("in the environment {environment}, it has a `kubeContext` of its own"),
                );
                continue;
            }
            let mut block =
                Block::new(name_of(&namespace, &name).unwrap_or_default(), from, "helm");
            helmfile
                .fill(&mut draft, &mut block, state, release)
                .with_context(|| block.from.clone())?;
            for need in items(&release["needs"]).iter().filter_map(Value::as_str) {
                let mut parts = need.rsplit('/');
                let (name, other) = (parts.next().unwrap_or_default(), parts.next());
                block
                    .depends_on
                    .extend(name_of(other.unwrap_or(&namespace), name));
            }
            blocks.push(block);
        }
        by_environment.push(blocks);
        contexts.push(json!(own));
    }
    if environments.len() > 1 && contexts.iter().any(Value::is_null) {
        let remedy = "no `kubeContext` says which cluster each is in; set each one's `context`, and `shared = true` if they are in the same";
        draft.leave("the environments", remedy);
    }
    join(&mut draft, &environments, &by_environment, &contexts);
    Ok(draft)
}

/// One block for each release. A setting that differs between the environments goes by the cluster's name.
fn join(draft: &mut Draft, environments: &[String], blocks: &[Vec<Block>], contexts: &[Value]) {
    let clusters = Vec::from_iter(environments.iter().map(|it| {
        it.to_lowercase()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "-")
    }));
    let by_cluster = |values: Vec<(&String, Value)>, name: &str| match values
        .iter()
        .all(|it| it.1 == values[0].1)
    {
        true => values.into_iter().next().map(|it| it.1).unwrap_or_default(),
        false => expression(format!(
            "{}[{name}]",
            text::on_one_line(&values.into_iter().collect())
        )),
    };
    match &clusters[..] {
        [only] => draft
            .settings
            .extend((only != "default").then(|| ("cluster_name", json!(only)))),
        all => draft.settings.extend([
            (
                "for_each",
                expression(format!("toset({})", text::on_one_line(&json!(all)))),
            ),
            ("cluster_name", expression("each.key")),
        ]),
    }
    let context = by_cluster(
        clusters.iter().zip(contexts.iter().cloned()).collect(),
        "each.key",
    );
    draft
        .settings
        .extend((!context.is_null()).then_some(("context", context)));
    for first in blocks.iter().flatten() {
        if draft.block(&first.name).is_some() {
            continue;
        }
        let twins = Vec::from_iter(
            clusters
                .iter()
                .zip(blocks)
                .map(|(cluster, all)| (cluster, all.iter().find(|it| it.name == first.name))),
        );
        let mut block = Block {
            settings: Vec::new(),
            ..first.clone()
        };
        for (key, _) in twins.iter().flat_map(|it| it.1).flat_map(|it| &it.settings) {
            if block.get(key).is_null() && *key != "enabled" {
                let values = twins
                    .iter()
                    .filter_map(|(cluster, it)| Some((*cluster, it.as_ref()?.get(key).clone())));
                block.set(key, by_cluster(values.collect(), "cluster.name"));
            }
        }
        let enabled = twins.iter().map(|(cluster, it)| {
            (
                *cluster,
                json!(it.is_some_and(|it| *it.get("enabled") != false)),
            )
        });
        block.set(
            "enabled",
            Some(by_cluster(enabled.collect(), "cluster.name")).filter(|it| *it != true),
        );
        block.depends_on.extend(
            twins
                .iter()
                .flat_map(|it| it.1)
                .flat_map(|it| it.depends_on.clone()),
        );
        draft.blocks.push(block);
    }
}
