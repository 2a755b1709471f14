//! Has Helm download a chart, with the user's own repositories and registry logins. A credential in
//! the address goes through a private file, since any process can read another's arguments.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;

use super::{RemoteChart, archives};
use crate::fetch::download::download;
use crate::fetch::{Fetcher, address};
use crate::process;
use crate::progress::Step;
use crate::tools::Tool;

/// One that the user has added with `helm repo add`.
#[derive(Deserialize)]
pub struct Repository {
    pub name: String,
    pub url: String,
}

struct Pull<'a> {
    fetcher: &'a Fetcher<'a>,
    chart: &'a RemoteChart,
    scratch: &'a Path,
    environment: Vec<(&'static str, PathBuf)>,
}

impl Fetcher<'_> {
    /// Leaves the archive in `scratch`.
    pub(super) async fn pull(
        &self,
        chart: &RemoteChart,
        scratch: &Path,
        step: &Step,
    ) -> Result<PathBuf> {
        let mut pull = Pull {
            fetcher: self,
            chart,
            scratch,
            environment: Vec::new(),
        };
        let place = chart.address();
        let holds_secret = address::split_login(place).1.is_some()
            || place.contains('?')
            || self.secrets.appear_in(place);
        match (&chart.repository, place.strip_prefix('@')) {
            (_, Some(name)) => pull.by_name(name).await?,
            (Some(url), _) if holds_secret => pull.privately(url).await?,
            (Some(url), _) => pull.by_address(url).await?,
            (None, _) if place.starts_with("oci://") => pull.by_reference().await?,
            (None, _) if holds_secret => {
                fs::write(scratch.join("chart.tgz"), download(place, step).await?)?
            }
            (None, _) => pull.run(&["--", place]).await?,
        }
        archives(scratch).next().context("helm wrote no archive")
    }

    /// Each with the charts in Helm's copy of its index, which may be missing.
    pub async fn known_charts(&self) -> Result<Vec<(Repository, Vec<String>)>> {
        let repositories = self.known_repositories().await?;
        let mut search = self.helm().await?;
        search.args(["search", "repo", "--devel", "--output=json"]);
        let printed = output(search).await.unwrap_or_default();
        let found: Vec<serde_json::Value> = serde_json::from_str(&printed).unwrap_or_default();
        let with_charts = |repository: Repository| {
            let names = found
                .iter()
                .filter_map(|chart| chart["name"].as_str()?.split_once('/'));
            let own = names.filter(|(name, _)| *name == repository.name);
            let charts = own.map(|(_, chart)| chart.to_owned()).collect();
            (repository, charts)
        };
        Ok(repositories.into_iter().map(with_charts).collect())
    }

    pub(super) async fn known_repositories(&self) -> Result<Vec<Repository>> {
        let mut list = self.helm().await?;
        list.args(["repo", "list", "--output=json"]);
        serde_json::from_str(&output(list).await?)
            .context("cannot read Helm's list of repositories")
    }

    async fn helm(&self) -> Result<Command> {
        let mut command = Command::new(self.tools.program(Tool::Helm).await?);
        command
            .env("KUBECONFIG", "/dev/null")
            .env_remove("HELM_DEBUG")
            .kill_on_drop(true);
        Ok(command)
    }
}

impl Pull<'_> {
    async fn by_address(&mut self, url: &str) -> Result<()> {
        let Err(error) = self
            .run(&[&format!("--repo={url}"), "--", &self.chart.reference])
            .await
        else {
            return Ok(());
        };
        // With `--repo`, Helm does not use the login that `helm repo add` stored for the address.
        let known = self.fetcher.known_repositories().await.unwrap_or_default();
        let is_it =
            |known: &&Repository| known.url.trim_end_matches('/') == url.trim_end_matches('/');
        match known.iter().find(is_it) {
            Some(repository) => self.by_name(&repository.name).await,
            None => Err(error),
        }
    }

    async fn privately(&mut self, address: &str) -> Result<()> {
        let (url, login) = address::split_login(address);
        let entry = match login {
            Some(address::Login {
                username,
                password: Some(password),
            }) => {
                json!({"name": "private", "url": url, "username": username, "password": password})
            }
            _ => json!({"name": "private", "url": address}),
        };
        self.configure("HELM_REPOSITORY_CONFIG", &json!({"repositories": [entry]}))?;
        self.by_name("private").await
    }

    async fn by_name(&mut self, repository: &str) -> Result<()> {
        self.environment
            .push(("HELM_REPOSITORY_CACHE", self.scratch.into()));
        let mut update = self.helm().await?;
        update.args(["repo", "update", "--", repository]);
        output(update).await?;
        self.run(&["--", &format!("{repository}/{}", self.chart.reference)])
            .await
    }

    async fn by_reference(&mut self) -> Result<()> {
        let (reference, login) = address::split_login(&self.chart.reference);
        if let Some(login) = login {
            let registry = match reference.split('/').nth(2).unwrap_or_default() {
                // Helm looks for Docker Hub's login where Docker stores it.
                "docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/",
                host => host,
            };
            let pair = format!("{}:{}", login.username, login.password.unwrap_or_default());
            let logins = json!({"auths": {registry: {"auth": STANDARD.encode(pair)}}});
            self.configure("HELM_REGISTRY_CONFIG", &logins)?;
        }
        // As with container images, only a registry on this machine may go without TLS.
        let lacks_tls =
            |error: &anyhow::Error| error.to_string().contains("HTTP response to HTTPS");
        let pulled = match self.run(&["--", &reference]).await {
            Err(error) if address::is_loopback(&reference) && lacks_tls(&error) => {
                self.run(&["--plain-http", "--", &reference]).await
            }
            pulled => pulled,
        };
        pulled.map_err(|error| match error.to_string().contains("unable to locate any tags") {
            true => anyhow!("{error}; a range finds only tags such as 1.2.3, so for v1.2.3 write that whole `version`"),
            false => error,
        })
    }

    fn configure(&mut self, variable: &'static str, content: &serde_json::Value) -> Result<()> {
        let path = self.scratch.join("config.json");
        fs::write(&path, content.to_string())?;
        self.environment.push((variable, path));
        Ok(())
    }

    async fn run(&self, source: &[&str]) -> Result<()> {
        let mut command = self.helm().await?;
        let version = self.chart.version.iter();
        command
            .arg("pull")
            .args(version.map(|version| format!("--version={version}")))
            .args(source);
        output(command).await.map(drop)
    }

    async fn helm(&self) -> Result<Command> {
        let mut command = self.fetcher.helm().await?;
        // Elsewhere, a folder that happens to have the chart's name would be taken for it.
        command
            .current_dir(self.scratch)
            .envs(self.environment.clone());
        Ok(command)
    }
}

async fn output(command: Command) -> Result<String> {
    let output = process::run(command, None).await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(printed.into_owned());
    }
    // `helm repo update` gives its reason on standard output.
    let reason = printed.lines().find_map(|line| line.strip_prefix('\t'));
    let errors = String::from_utf8_lossy(&output.stderr);
    let error = errors
        .split_once("Error: ")
        .map_or(&*errors, |(_, error)| error);
    match reason.unwrap_or(error).trim() {
        "" => bail!("helm ended with {}", output.status),
        message => bail!("helm: {}", address::without_credentials(message)),
    }
}
