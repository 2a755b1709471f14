//! From kubeconfig files to a connection.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::diagnostic::Diagnostic;

/// A kubeconfig that holds one context and nothing else of the files, so no other cluster's keys.
pub fn single_context(files: &[PathBuf], context: Option<&str>) -> Result<serde_json::Value> {
    Ok(serde_json::to_value(choose(files, context)?)?)
}

fn choose(files: &[PathBuf], context: Option<&str>) -> Result<Kubeconfig> {
    let named: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    let named = named.join(", ");
    let mut merged = Kubeconfig::default();
    for file in files {
        let unreadable = || format!("cannot read the kubeconfig {}", file.display());
        std::fs::metadata(file).with_context(unreadable)?;
        // The parser's own message quotes the file, which holds keys.
        let next = Kubeconfig::read_from(file)
            .map_err(|_| anyhow!("it is not a valid kubeconfig; `kubectl config view` says where"))
            .with_context(unreadable)?;
        merged = merged.merge(next).with_context(unreadable)?;
    }
    let current = merged
        .current_context
        .as_deref()
        .filter(|name| !name.is_empty());
    let Some(context) = context.or(current).map(str::to_owned) else {
        bail!(
            "the kubeconfig {named} has no current context; set `context` in the cluster's block"
        );
    };
    let known: Vec<_> = merged.contexts.iter().map(|entry| &entry.name).collect();
    if !known.contains(&&context) {
        let missing =
            Diagnostic::error(format!("the kubeconfig {named} has no context `{context}`"));
        bail!(missing.suggest(&context, known));
    }
    merged.contexts.retain(|entry| entry.name == context);
    let chosen = merged
        .contexts
        .first()
        .and_then(|entry| entry.context.clone())
        .unwrap_or_default();
    merged.clusters.retain(|entry| entry.name == chosen.cluster);
    merged
        .auth_infos
        .retain(|entry| Some(&entry.name) == chosen.user.as_ref());
    Ok(Kubeconfig {
        api_version: Some("v1".into()),
        kind: Some("Config".into()),
        current_context: Some(context),
        ..merged
    })
}

/// The settings of one context, and its name.
pub async fn read(files: &[PathBuf], context: Option<&str>) -> Result<(kube::Config, String)> {
    let chosen = choose(files, context)?;
    let context = chosen.current_context.clone().unwrap_or_default();
    let declared_proxy = chosen
        .clusters
        .iter()
        .flat_map(|entry| &entry.cluster)
        .any(|cluster| cluster.proxy_url.is_some());
    let mut config = kube::Config::from_custom_kubeconfig(chosen, &KubeConfigOptions::default())
        .await
        .with_context(|| format!("cannot use the kubeconfig's context `{context}`"))?;
    // Like kubectl, never send loopback through the environment's proxy.
    if !declared_proxy && is_loopback(&config.cluster_url) {
        config.proxy_url = None;
    }
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    Ok((config, context))
}

pub fn open(config: &kube::Config) -> Result<kube::Client> {
    kube::Client::try_from(config.clone()).context("cannot use the kubeconfig's credentials")
}

pub fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
