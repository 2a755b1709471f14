//! Asks the real helmfile what its files come to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::process::Command;

use super::scalars;
use crate::diagnostic::Diagnostic;
use crate::object::workload::items;
use crate::ops::import::checkout::real;
use crate::secrets::{SHORTEST_PIECE, Secrets, guess};
use crate::tools::{Tool, Tools};
use crate::{config, fetch, process, yaml};

/// One file of a helmfile, in one environment.
pub(super) struct State {
    pub file: PathBuf,
    pub folder: PathBuf,
    pub body: Value,
    /// The same, with the content of each values file in its place. Only if one of those is a template.
    pub embedded: Value,
}

pub(super) struct Helmfile<'a> {
    pub file: &'a Path,
    pub tools: &'a Tools,
    /// The stack's.
    pub folder: PathBuf,
}

impl Helmfile<'_> {
    /// helmfile tells them only for an environment that it can build, and many have no `default` one. But they
    /// are usually in a part of the file that is no template.
    pub(super) async fn environments(&self) -> Result<Vec<String>> {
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
                self.build("default", &[], None)
                    .await?
                    .into_iter()
                    .map(|it| it.1)
                    .collect(),
            );
        }
        found.extend(found.is_empty().then(|| "default".into()));
        Ok(found)
    }

    pub(super) async fn states(&self, environment: &str) -> Result<Vec<State>> {
        let plain = self.build(environment, &[], None).await?;
        let releases = plain.iter().flat_map(|it| items(&it.1["releases"]));
        let has_template = releases
            .flat_map(|it| items(&it["values"]))
            .any(is_template);
        let mut embedded = if has_template {
            self.embedded(environment).await?
        } else {
            Vec::new()
        }
        .into_iter();
        let states = plain.into_iter().map(|(file, body)| State {
            folder: config::folder_of(&file).into(),
            file,
            body,
            embedded: embedded.next().unwrap_or_default(),
        });
        Ok(states.collect())
    }

    async fn embedded(&self, environment: &str) -> Result<Vec<Value>> {
        let build = |variable| self.build(environment, &["--embed-values"], variable);
        let mut bodies = Vec::from_iter(build(None).await?.into_iter().map(|it| it.1));
        if (bodies.iter()).any(|it| scalars::has_doubtful(&it["releases"])) {
            let twins = build(Some(scalars::OLDER_PARSER)).await?;
            for (body, (_, twin)) in bodies.iter_mut().zip(&twins) {
                scalars::read_as_helm_does(body, twin);
            }
        }
        Ok(bodies)
    }

    /// Each of its files, with its path.
    async fn build(
        &self,
        environment: &str,
        flags: &[&str],
        variable: Option<(&str, &str)>,
    ) -> Result<Vec<(PathBuf, Value)>> {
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
            .args(flags)
            .envs(variable);
        let output = process::run(command, None).await?;
        if !output.status.success() {
            let said = fetch::without_credentials(&String::from_utf8_lossy(&output.stderr));
            let secrets = Secrets::default();
            (inherited().filter(is_likely_secret)).for_each(|it| secrets.add(&it.1));
            let failed = Diagnostic::error(format!(
                "helmfile cannot build the environment `{environment}`: {}",
                secrets.mask(said.trim())
            ));
            bail!(failed.help("run `helmfile build` until it works, or leave this environment out by naming the others with --environment"));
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
}

/// The variables that helmfile inherits, with their values.
pub(super) fn inherited() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| {
        Some((name.into_string().ok()?, value.to_str()?.trim().to_owned()))
    })
}

pub(super) fn is_likely_secret((name, value): &(String, String)) -> bool {
    guess::is_suspect(name, value)
        && !["PWD", "OLDPWD"].contains(&&**name)
        && value.len() >= SHORTEST_PIECE
}

/// A release's namespace and name.
pub(super) fn identity(state: &State, release: &Value) -> (String, String) {
    let namespace = [&state.body, release]
        .iter()
        .find_map(|it| it["namespace"].as_str().filter(|it| !it.is_empty()));
    (
        namespace.unwrap_or("default").to_owned(),
        release["name"].as_str().unwrap_or_default().to_owned(),
    )
}

pub(super) fn is_template(layer: &Value) -> bool {
    layer.as_str().is_some_and(|it| it.ends_with(".gotmpl"))
}
