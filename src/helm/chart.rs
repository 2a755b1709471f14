//! Where a chart is on disk, and what its content is. Downloads are kept in the user's cache.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use walkdir::WalkDir;

use super::{Helm, run};
use crate::stack::Chart;
use crate::{kubernetes, tools};

/// They differ from one clone to the next, and are no part of a chart.
const NOT_CHART_CONTENT: &[&str] = &[".git", ".DS_Store", ".stackctl"];

pub struct Fetched {
    pub path: PathBuf,
    pub digest: String,
}

/// Text that changes whenever the chart does, where that can be had without a download.
pub fn identity(chart: &Chart) -> Result<Option<String>> {
    match chart {
        Chart::Local(path) => digest(path).map(Some),
        Chart::Remote {
            repository,
            reference,
            version,
        } => {
            let exact = version.as_ref().is_some_and(|version| {
                semver::Version::parse(version.trim_start_matches('v')).is_ok()
            });
            let pinned = exact || reference.contains("@sha256:");
            let repository = repository.as_deref().map(|url| split_login(url).0);
            Ok(pinned.then(|| json!([repository, split_login(reference).0, version]).to_string()))
        }
    }
}

impl Helm<'_> {
    pub async fn fetch(&self, chart: &Chart) -> Result<Fetched> {
        let (repository, reference, version) = match chart {
            Chart::Local(path) => {
                let digest = digest(path)?;
                return Ok(Fetched {
                    path: path.clone(),
                    digest,
                });
            }
            Chart::Remote {
                repository,
                reference,
                version,
            } => (repository.as_deref(), reference, version.as_deref()),
        };
        let cache = tools::cache_directory()?.join("charts");
        let pin = identity(chart)?;
        let folder = cache.join(
            pin.as_ref()
                .map_or("unpinned".into(), |pin| hex::encode(Sha256::digest(pin))),
        );
        if let Some(cached) = pin.and_then(|_| intact_archive(&folder)) {
            return Ok(cached);
        }
        fs::create_dir_all(&folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        let scratch = super::private_folder(&cache)?;
        let archive = self
            .pull(repository, reference, version, scratch.path())
            .await
            .with_context(|| format!("cannot download the chart {}", split_login(reference).0))?;
        let digest = digest(&archive)?;
        let path = folder.join(format!("{digest}.tgz"));
        fs::rename(archive, &path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Fetched { path, digest })
    }

    async fn pull(
        &self,
        repository: Option<&str>,
        reference: &str,
        version: Option<&str>,
        scratch: &Path,
    ) -> Result<PathBuf> {
        let login = repository
            .map(split_login)
            .and_then(|(url, login)| Some((url, login?)));
        let private = scratch.join("repositories.yaml");
        let helm = async || -> Result<Command> {
            let mut command = self.command(None).await?;
            // Or a folder that happens to have the chart's name would be taken for it.
            command.current_dir(scratch);
            if login.is_some() {
                command
                    .env("HELM_REPOSITORY_CONFIG", &private)
                    .env("HELM_REPOSITORY_CACHE", scratch);
            }
            Ok(command)
        };
        let source = match (&login, repository) {
            // A password must not be in a process's arguments.
            (Some((url, (username, password))), _) => {
                let entry = json!({"name": "private", "url": url, "username": username, "password": password});
                fs::write(&private, json!({"repositories": [entry]}).to_string())?;
                let mut update = helm().await?;
                update.args(["repo", "update"]);
                run(update, None).await?;
                vec![format!("private/{reference}")]
            }
            (None, Some(url)) => vec![format!("--repo={url}"), "--".into(), reference.into()],
            (None, None) => vec!["--".into(), reference.into()],
        };
        let pull = async |plain_http: bool| {
            let mut command = helm().await?;
            command
                .arg("pull")
                .args(version.map(|version| format!("--version={version}")))
                .args(plain_http.then_some("--plain-http"))
                .args(&source);
            run(command, None).await
        };
        // As with container images, only a registry on this machine may go without TLS.
        let on_loopback = reference
            .parse()
            .is_ok_and(|url| kubernetes::is_loopback(&url));
        match pull(false).await {
            Err(error) if on_loopback && error.to_string().contains("HTTP response to HTTPS") => {
                pull(true).await?
            }
            pulled => pulled?,
        };
        archives(scratch)
            .next()
            .ok_or_else(|| anyhow!("helm wrote no archive"))
    }
}

/// A URL without its user name and password, and those.
fn split_login(address: &str) -> (String, Option<(String, String)>) {
    let Some(mut url) = Url::parse(address)
        .ok()
        .filter(|url| url.password().is_some())
    else {
        return (address.to_owned(), None);
    };
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    let login = (
        decode(url.username()),
        decode(url.password().unwrap_or_default()),
    );
    // These fail only for a URL with no host, which has no password either.
    let _ = (url.set_username(""), url.set_password(None));
    (url.into(), Some(login))
}

fn archives(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "tgz"))
}

/// A cached archive is named after its digest, so a damaged one is downloaded again.
fn intact_archive(folder: &Path) -> Option<Fetched> {
    archives(folder).find_map(|path| {
        let digest = digest(&path).ok()?;
        (path.file_stem()? == digest.as_str()).then_some(Fetched { path, digest })
    })
}

fn digest(chart: &Path) -> Result<String> {
    let mut hash = Sha256::new();
    let files = WalkDir::new(chart)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    for entry in files.filter_entry(|entry| {
        !NOT_CHART_CONTENT
            .iter()
            .any(|name| entry.file_name() == *name)
    }) {
        let entry = entry.with_context(|| format!("cannot read the chart {}", chart.display()))?;
        if entry.file_type().is_file() {
            let content = fs::read(entry.path())
                .with_context(|| format!("cannot read {}", entry.path().display()))?;
            let name = entry.path().strip_prefix(chart)?;
            hash.update(format!("{}\0{}\0", name.display(), content.len()));
            hash.update(content);
        }
    }
    Ok(hex::encode(hash.finalize()))
}
