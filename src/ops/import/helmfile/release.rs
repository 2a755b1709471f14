//! The settings of a block, from one release of a helmfile.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::state::{Helmfile, State, identity, is_template};
use crate::object::workload::items;
use crate::ops::import::checkout::relative;
use crate::ops::import::draft::{Block, Draft};
use crate::ops::import::text::{self, expression};
use crate::ops::import::values::{self, KnownSecret};
use crate::{config, fetch, yaml};

/// Carried over, or only about how helmfile goes about its work.
const KNOWN: &str = "atomic chart chartPath cleanupOnFail condition createNamespace disableValidation disableValidationOnInstall disableOpenAPIValidation \
                     historyMax inherit installed installedTemplate kubeContext labels missingFileHandler name namespace needs secrets set \
                     setString skipDeps strategicMergePatches timeout values version wait waitForJobs";

/// helmfile puts an `@` before the path in a repository, where Terraform and stackctl put `//`.
fn git_address(written: &str) -> String {
    let (address, query) = written.split_at(written.find('?').unwrap_or(written.len()));
    // One before the repository's own path ends a user name.
    let has_path = |it: &str| it.rsplit("://").next().is_some_and(|it| it.contains('/'));
    match address.rsplit_once('@').filter(|it| has_path(it.0)) {
        Some((repository, path)) => {
            format!("{repository}//{}{query}", path.trim_start_matches('/'))
        }
        None => written.to_owned(),
    }
}

/// An address can have a token as its login, in its path or in its query.
fn hide_addresses(draft: &mut Draft, block: &mut Block, known: &[KnownSecret]) {
    for (key, setting) in &mut block.settings {
        let texts = match setting {
            Value::Array(items) => items.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        let is_address = |it: &str| it.contains("://") || fetch::is_git(it);
        for address in (texts.iter_mut()).filter(|it| it.as_str().is_some_and(is_address)) {
            draft.hide_secrets(address, &format!("{}_{key}", block.name), known);
        }
    }
}

impl Helmfile<'_> {
    pub(super) fn fill(
        &self,
        draft: &mut Draft,
        block: &mut Block,
        state: &State,
        release: &Value,
        known: &[KnownSecret],
    ) -> Result<()> {
        let (namespace, name) = identity(state, release);
        let setting = |key: &str| {
            Some(&release[key])
                .filter(|it| !it.is_null())
                .unwrap_or(&state.body["helmDefaults"][key])
        };
        block.set("namespace", namespace);
        block.set("release_name", Some(name).filter(|it| *it != block.name));
        self.set_chart(draft, block, state, release);
        let condition = release["condition"]
            .as_str()
            .map(|it| format!("/{}", it.replace('.', "/")));
        let is_met = condition
            .is_none_or(|it| state.body["renderedvalues"].pointer(&it) == Some(&json!(true)));
        block.set(
            "enabled",
            (release["installed"] == false || !is_met).then_some(false),
        );
        self.set_values(draft, block, state, release, known)?;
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
        block.set("wait", (*setting("wait") == false).then_some(false));
        for patch in items(&release["strategicMergePatches"]) {
            self.add_patch(draft, block, state, patch, known)?;
        }
        hide_addresses(draft, block, known);
        draft.leave_other_keys(&block.from, release, KNOWN);
        draft.leave_other_keys(&"the helmfile", &json!({"hooks": state.body["hooks"], "helmDefaults.args": state.body["helmDefaults"]["args"]}), "");
        Ok(())
    }

    fn add_patch(
        &self,
        draft: &mut Draft,
        block: &mut Block,
        state: &State,
        patch: &Value,
        known: &[KnownSecret],
    ) -> Result<()> {
        let made = match patch.as_str() {
            Some(file) if is_template(patch) => {
                let remedy =
                    format!("its patch {file} is a template; add that to `patches` by hand");
                draft.leave(&block.from, remedy);
                return Ok(());
            }
            Some(file) => json!({"file": self.path(state, file)}),
            None => {
                let mut hidden = patch.clone();
                draft.hide_secrets(&mut hidden, &block.name, known);
                match hidden == *patch {
                    true => {
                        json!({"file": draft.add_file("patches", &block.name, yaml::to_string(patch)?)})
                    }
                    false => json!({"merge": hidden}),
                }
            }
        };
        block.add("patches", made);
        Ok(())
    }

    fn path(&self, state: &State, written: &str) -> String {
        match fetch::is_url(written) {
            _ if fetch::is_git(written) => git_address(written),
            true => written.to_owned(),
            false => relative(
                &fetch::normalized(&state.folder.join(written)),
                &self.folder,
            ),
        }
    }

    fn set_chart(&self, draft: &mut Draft, block: &mut Block, state: &State, release: &Value) {
        let chart = release["chart"].as_str().unwrap_or_default();
        let (alias, name) = chart.split_once('/').unwrap_or_default();
        let repository = items(&state.body["repositories"])
            .iter()
            .find(|it| it["name"] == alias);
        let url = repository.map(|it| (it["url"].as_str().unwrap_or_default(), it["oci"] == true));
        let is_set = |it: &Value| it.as_str().is_some_and(|it| !it.is_empty());
        let has_login = repository.is_some_and(|it| is_set(&it["password"]))
            || url.is_some_and(|(url, is_oci)| !is_oci && fetch::shown(url) != url);
        if has_login {
            let remedy =
                "its login is left out; store it with `helm repo add` or `helm registry login`";
            draft.leave(format!("the repository {alias}"), remedy);
        }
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
            None if chart.contains("://") && !fetch::is_git(chart) => block.set("chart", chart),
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
        known: &[KnownSecret],
    ) -> Result<()> {
        let mut twins = items(&state.embedded["releases"]).iter();
        let embedded = twins
            .find(|it| identity(state, it) == identity(state, release))
            .map_or(&Value::Null, |it| &it["values"]);
        let is_there = |it: &&Value| {
            it.as_str().is_none_or(|it| {
                fetch::is_url(it)
                    || fetch::is_git(it)
                    || it.contains('*')
                    || state.folder.join(it).exists()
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
        // `values` counts after all files, so it must lose what a later layer sets.
        let mut flush =
            |draft: &mut Draft, block: &mut Block, computed: &mut Value, next: &Value| {
                values::yield_to(&mut secret, computed);
                values::merge(
                    &mut secret,
                    draft.add_values(block, computed.take(), known)?,
                );
                values::yield_to(&mut secret, next);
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
                    let text = config::read_text(&state.folder.join(file)).ok();
                    let content = text.and_then(|it| yaml::documents(&it).ok()?.pop());
                    let content = content.unwrap_or_default();
                    flush(draft, block, &mut computed, &content)?;
                    block.add("values_files", self.path(state, file));
                    // Those of `secrets` are encrypted.
                    if index < layers.len() {
                        values::merge(&mut all, content);
                    }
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
        flush(draft, block, &mut computed, &Value::Null)?;
        block.set("values", Some(secret).filter(|it| *it != json!({})));
        Ok(())
    }
}

#[test]
fn only_the_at_sign_before_a_path_in_the_repository_is_replaced() {
    for (theirs, ours) in [
        (
            "https://host/a.git@charts/b?ref=v1",
            "https://host/a.git//charts/b?ref=v1",
        ),
        ("ssh://git@host/a@/b", "ssh://git@host/a//b"),
        (
            "git@host:team/a.git@b?ref=a@b",
            "git@host:team/a.git//b?ref=a@b",
        ),
        ("ssh://git@host/a.git?ref=v1", "ssh://git@host/a.git?ref=v1"),
        ("git@host:team/a.git", "git@host:team/a.git"),
    ] {
        assert_eq!(
            git_address(&format!("git::{theirs}")),
            format!("git::{ours}")
        );
    }
}
