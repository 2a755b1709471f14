//! A stack from a helmfile, as the real helmfile works that out for each environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::process::Command;

use super::checkout::{real, relative};
use super::draft::{Block, Draft};
use super::text::{self, expression};
use super::values;
use crate::diagnostic::Diagnostic;
use crate::object::workload::items;
use crate::tools::{Tool, Tools};
use crate::{config, fetch, process, yaml};

/// Carried over, or only about how helmfile goes about its work.
const KNOWN: &str = "atomic chart chartPath cleanupOnFail condition createNamespace disableValidation disableValidationOnInstall disableOpenAPIValidation \
                     historyMax inherit installed installedTemplate kubeContext labels missingFileHandler name namespace needs secrets set \
                     setString skipDeps strategicMergePatches timeout values version wait waitForJobs";

/// One file of a helmfile, in one environment.
struct State {
    folder: PathBuf,
    body: Value,
    /// The same, with the content of each values file in its place. Only if one of those is a template.
    embedded: Value,
}

struct Helmfile<'a> {
    file: &'a Path,
    tools: &'a Tools,
    /// The stack's.
    folder: PathBuf,
}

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
    join(&mut draft, &environments, &by_environment, &contexts);
    Ok(draft)
}

fn identity(state: &State, release: &Value) -> (String, String) {
    let namespace = [&state.body, release]
        .iter()
        .find_map(|it| it["namespace"].as_str().filter(|it| !it.is_empty()));
    (
        namespace.unwrap_or("default").to_owned(),
        release["name"].as_str().unwrap_or_default().to_owned(),
    )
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

impl Helmfile<'_> {
    /// helmfile tells them only for an environment that it can build, and many have no `default` one. But they
    /// are usually in a part of the file that is no template.
    async fn environments(&self) -> Result<Vec<String>> {
        let names = |parts: Vec<Value>| {
            let declared = parts
                .iter()
                .filter_map(|it| it["environments"].as_object())
                .flatten();
            Vec::from_iter(BTreeSet::from_iter(declared.map(|it| it.0.clone())))
        };
        let text = config::read_text(self.file).unwrap_or_default();
        let plain = config::Encrypted::split(&text)
            .into_iter()
            .filter_map(|it| yaml::documents(it).ok()?.pop());
        let mut found = names(plain.collect());
        if found.is_empty() {
            found = names(
                self.build("default", &[])
                    .await?
                    .into_iter()
                    .map(|it| it.1)
                    .collect(),
            );
        }
        found.extend(found.is_empty().then(|| "default".into()));
        Ok(found)
    }

    async fn states(&self, environment: &str) -> Result<Vec<State>> {
        let plain = self.build(environment, &[]).await?;
        let releases = plain.iter().flat_map(|it| items(&it.1["releases"]));
        let has_template = releases
            .flat_map(|it| items(&it["values"]))
            .any(is_template);
        let mut embedded = if has_template {
            self.build(environment, &["--embed-values"]).await?
        } else {
            Vec::new()
        }
        .into_iter();
        let states = plain.into_iter().map(|(file, body)| State {
            folder: config::folder_of(&file).into(),
            body,
            embedded: embedded.next().unwrap_or_default().1,
        });
        Ok(states.collect())
    }

    /// Each of its files, with its path.
    async fn build(&self, environment: &str, flags: &[&str]) -> Result<Vec<(PathBuf, Value)>> {
        let program = which::which("helmfile")
            .context("there is no `helmfile` on PATH; install it, as it is what reads the file")?;
        let mut command = Command::new(program);
        command
            .arg("--file")
            .arg(self.file)
            .arg("--helm-binary")
            .arg(self.tools.program(Tool::Helm).await?);
        command
            .args(["--quiet", "--environment", environment, "build"])
            .args(flags);
        let output = process::run(command, None).await?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let failed = Diagnostic::error(format!(
                "helmfile cannot build the environment `{environment}`: {}",
                said.trim()
            ));
            bail!(failed.help("name the environments to import with --environment"));
        }
        let printed = String::from_utf8(output.stdout)?;
        let mut states = Vec::new();
        for document in config::Encrypted::split(&printed) {
            let source = document
                .lines()
                .find_map(|it| it.strip_prefix('#')?.trim().strip_prefix("Source: "));
            let Some(body) = yaml::documents(document)?.pop() else {
                continue;
            };
            // Where `filepath` is absolute, the comment has the working directory before it.
            let absolute = body["filepath"]
                .as_str()
                .map(Path::new)
                .filter(|it| it.is_absolute());
            states.push((
                real(absolute.or(source.map(Path::new)).unwrap_or(self.file))?,
                body,
            ));
        }
        // helmfile reads the files of a folder all at once, and prints them in any order.
        states.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(states)
    }

    fn fill(
        &self,
        draft: &mut Draft,
        block: &mut Block,
        state: &State,
        release: &Value,
    ) -> Result<()> {
        let (namespace, name) = identity(state, release);
        let setting = |key: &str| {
            Some(&release[key])
                .filter(|it| !it.is_null())
                .unwrap_or(&state.body["helmDefaults"][key])
        };
        block.set("namespace", namespace);
        block.set("release_name", Some(name).filter(|it| *it != block.name));
        self.set_chart(block, state, release);
        let condition = release["condition"]
            .as_str()
            .map(|it| format!("/{}", it.replace('.', "/")));
        let is_met = condition
            .is_none_or(|it| state.body["renderedvalues"].pointer(&it) == Some(&json!(true)));
        block.set(
            "enabled",
            (release["installed"] == false || !is_met).then_some(false),
        );
        self.set_values(draft, block, state, release)?;
        block.set(
            "timeout",
            setting("timeout")
                .as_u64()
                .filter(|it| *it > 0)
                .map(|it| format!("{it}s")),
        );
        block.set(
            "rollback_on_failure",
            (*setting("atomic") == true).then_some(true),
        );
        for patch in items(&release["strategicMergePatches"]) {
            let file = match patch.as_str() {
                Some(file) => self.path(state, file),
                None => draft.add_file("patches", &block.name, yaml::to_string(patch)?),
            };
            block.add("patches", json!({"file": file}));
        }
        draft.leave_other_keys(&block.from, release, KNOWN);
        draft.leave_other_keys(&"the helmfile", &json!({"hooks": state.body["hooks"], "helmDefaults.args": state.body["helmDefaults"]["args"]}), "");
        Ok(())
    }

    fn path(&self, state: &State, written: &str) -> String {
        match fetch::is_url(written) {
            true => written.to_owned(),
            false => relative(
                &fetch::normalized(&state.folder.join(written)),
                &self.folder,
            ),
        }
    }

    fn set_chart(&self, block: &mut Block, state: &State, release: &Value) {
        let chart = release["chart"].as_str().unwrap_or_default();
        let (alias, name) = chart.split_once('/').unwrap_or_default();
        let repository = items(&state.body["repositories"])
            .iter()
            .find(|it| it["name"] == alias);
        let url = repository.map(|it| (it["url"].as_str().unwrap_or_default(), it["oci"] == true));
        match url {
            Some((url, true)) => block.set(
                "chart",
                format!(
                    "oci://{}/{name}",
                    url.trim_start_matches("oci://").trim_end_matches('/')
                ),
            ),
            Some((url, false)) => {
                block.set("repository", fetch::shown(url));
                block.set("chart", name);
            }
            None if chart.contains("://") => block.set("chart", chart),
            None => return block.set("chart", self.path(state, chart)),
        }
        block.set(
            "version",
            release["version"]
                .as_str()
                .filter(|it| !it.is_empty())
                .unwrap_or("*"),
        );
    }

    /// Files stay where they are. What helmfile computes is written out, in its place among them.
    fn set_values(
        &self,
        draft: &mut Draft,
        block: &mut Block,
        state: &State,
        release: &Value,
    ) -> Result<()> {
        let mut twins = items(&state.embedded["releases"]).iter();
        let embedded = twins
            .find(|it| identity(state, it) == identity(state, release))
            .map_or(&Value::Null, |it| &it["values"]);
        let is_there = |it: &&Value| {
            it.as_str().is_none_or(|it| {
                fetch::is_url(it) || it.contains('*') || state.folder.join(it).exists()
            })
        };
        let (layers, missing): (Vec<_>, Vec<_>) =
            items(&release["values"]).iter().partition(is_there);
        for file in missing {
            draft.leave(
                &block.from,
                format!("its values file {file} does not exist"),
            );
        }
        let (mut computed, mut secret, mut all) = (json!({}), Value::Null, json!({}));
        let mut flush = |draft: &mut Draft, block: &mut Block, computed: &mut Value| {
            values::merge(&mut secret, draft.add_values(block, computed.take(), &[])?);
            anyhow::Ok(())
        };
        for (index, layer) in layers
            .iter()
            .copied()
            .chain(items(&release["secrets"]))
            .enumerate()
        {
            let content = match layer.as_str() {
                Some(file) if is_template(layer) && items(embedded).len() != layers.len() => {
                    draft.leave(
                        &block.from,
                        format!("helmfile does not tell what {file} renders to by itself"),
                    );
                    continue;
                }
                Some(_) if is_template(layer) => embedded[index].clone(),
                Some(file) => {
                    flush(draft, block, &mut computed)?;
                    block.add("values_files", self.path(state, file));
                    let text = config::read_text(&state.folder.join(file))
                        .ok()
                        .filter(|_| index < layers.len());
                    values::merge(
                        &mut all,
                        text.and_then(|it| yaml::documents(&it).ok()?.pop())
                            .unwrap_or_default(),
                    );
                    continue;
                }
                None => layer.clone(),
            };
            values::merge(&mut all, content.clone());
            values::merge(&mut computed, content);
        }
        for (item, is_text) in [("set", false), ("setString", true)]
            .iter()
            .flat_map(|(key, is_text)| items(&release[key]).iter().map(move |it| (it, *is_text)))
        {
            let name = item["name"].as_str().unwrap_or_default();
            let read = |it: &Value| {
                it.as_str()
                    .filter(|_| !is_text)
                    .map_or(it.clone(), values::typed)
            };
            let value = match (
                item["file"].as_str().filter(|it| !it.is_empty()),
                items(&item["values"]),
            ) {
                (Some(file), _) => {
                    expression(format!("file({})", text::quoted(&self.path(state, file))))
                }
                (None, []) if item["value"].as_str().is_none_or(str::is_empty) => continue,
                (None, []) => read(&item["value"]),
                (None, several) => several.iter().map(read).collect(),
            };
            // `--set` changes one item of a list, where a file replaces the list.
            let list = name.split('[').next().unwrap_or_default();
            values::set(&mut all, name, value)
                .with_context(|| format!("`{name}` in its `set` is not a path"))?;
            let pointer = format!(
                "/{}",
                list.replace("\\.", "\0")
                    .replace('/', "~1")
                    .replace('.', "/")
                    .replace('\0', ".")
            );
            values::set(
                &mut computed,
                list,
                all.pointer(&pointer).cloned().unwrap_or_default(),
            );
        }
        flush(draft, block, &mut computed)?;
        block.set("values", secret);
        Ok(())
    }
}

fn is_template(layer: &Value) -> bool {
    layer.as_str().is_some_and(|it| it.ends_with(".gotmpl"))
}
