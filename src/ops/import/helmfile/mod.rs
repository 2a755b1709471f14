//! A stack from a helmfile: a cluster for each environment, and a block for each release.

mod environments;
mod inputs;
mod release;
mod scalars;
mod state;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::checkout::real;
use super::draft::{Block, Draft};
use crate::object::workload::items;
use crate::tools::Tools;
use environments::Environment;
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
    let mut built = Vec::new();
    for environment in &environments {
        built.push(helmfile.states(environment).await?);
    }
    let mut vocabulary = inputs::vocabulary(built.iter().flatten()).await?;
    // The name of `default` is in no file.
    vocabulary.learn(&environments.join(" "));
    let vocabulary = Rc::new(vocabulary);
    let (mut draft, mut names) = (Draft::default(), BTreeMap::new());
    let mut drafted = Vec::new();
    for (environment, states) in environments.iter().zip(&built) {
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
        let mut part = Draft::default();
        part.vocabulary = Some(vocabulary.clone());
        let inputs = states.iter().flat_map(State::environment_variables);
        let known = Vec::from_iter(inputs.map(|(name, text)| {
            let variable = part.add_variable(&name, &text);
            (text, variable)
        }));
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
                .fill(&mut part, &mut block, state, release, &known)
                .with_context(|| block.from.clone())?;
            for need in items(&release["needs"]).iter().filter_map(Value::as_str) {
                let mut parts = need.rsplit('/');
                let (name, other) = (parts.next().unwrap_or_default(), parts.next());
                block
                    .depends_on
                    .extend(name_of(other.unwrap_or(&namespace), name));
            }
            part.blocks.push(block);
        }
        drafted.push(Environment::new(environment, own, part));
    }
    environments::join(&mut draft, drafted);
    Ok(draft)
}
