//! From a kubeconfig to a connection.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{AuthInfo, KubeConfigOptions};

use super::kubeconfig;
use crate::tls;

/// The settings of one context.
pub(super) async fn read(files: &[PathBuf], context: Option<&str>) -> Result<kube::Config> {
    let chosen = kubeconfig::single_context(files, context)?;
    let unusable = format!(
        "cannot use the kubeconfig's context `{}`",
        chosen["current-context"].as_str().unwrap_or_default()
    );
    let declares_proxy = !chosen["clusters"][0]["cluster"]["proxy-url"].is_null();
    // The parser's own message may quote a key.
    let chosen = serde_json::from_value(chosen)
        .map_err(|_| anyhow!("{unusable}: {}", kubeconfig::INVALID))?;
    let mut config = kube::Config::from_custom_kubeconfig(chosen, &KubeConfigOptions::default())
        .await
        .context(unusable)?;
    // Like kubectl, never send loopback through the environment's proxy.
    if !declares_proxy && is_loopback(&config.cluster_url) {
        config.proxy_url = None;
    }
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(10));
    Ok(config)
}

/// Fetches the credentials. A plugin may take minutes over that, so it runs off the runtime.
pub(super) async fn open(config: &kube::Config) -> Result<kube::Client> {
    let mut config = config.clone();
    let opened = tokio::task::spawn_blocking(move || {
        // kube would send the file's final line break, and would let `token` win over the file.
        if let Some(file) = config.auth_info.token_file.take() {
            let token = std::fs::read_to_string(&file)
                .with_context(|| format!("cannot read the token file {file}"))?;
            config.auth_info.token = Some(token.trim().into());
        }
        load_certificate(&mut config.auth_info)?;
        tls::set_up();
        anyhow::Ok(kube::Client::try_from(config)?)
    });
    let opened = crate::interrupt::or_interrupted(opened).await??;
    opened.context("cannot use the kubeconfig's credentials")
}

/// Puts the client's certificate and key into `user`, having checked that they are a pair.
fn load_certificate(user: &mut AuthInfo) -> Result<()> {
    let settings = serde_json::to_value(&*user)?;
    let load = |name: &str| match (
        settings[format!("{name}-data")].as_str(),
        settings[name].as_str(),
    ) {
        (Some(data), _) => STANDARD
            .decode(data)
            .map(Some)
            .map_err(|_| anyhow!("`{name}-data` is not base64")),
        (None, Some(file)) => std::fs::read(file)
            .map(Some)
            .with_context(|| format!("cannot read the {name} {file}")),
        (None, None) => Ok(None),
    };
    let (Some(certificate), Some(mut key)) = (load("client-certificate")?, load("client-key")?)
    else {
        return Ok(());
    };
    // kube joins the two as they are.
    key.push(b'\n');
    ensure!(
        tls::is_pair(&certificate, &key) != Some(false),
        "the client key is not the key of the client certificate; check the context's user"
    );
    user.client_certificate_data = Some(STANDARD.encode(certificate));
    user.client_key_data = Some(STANDARD.encode(key).into());
    Ok(())
}

pub fn is_loopback(url: &http::Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
