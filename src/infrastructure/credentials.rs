//! Says that credentials are missing, before a provider is downloaded only to say so itself.

use std::collections::BTreeMap;
use std::env;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::diagnostic::{Diagnostic, Span};
use crate::embedded::ASSETS;
use crate::stack::Cluster;

#[derive(Deserialize)]
struct Known {
    provider: BTreeMap<String, Sources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sources {
    /// The kind of backend that signs in the same way.
    backend: String,
    cloud: String,
    settings: Vec<String>,
    /// Relative to the home folder.
    files: Vec<String>,
    /// `NAME`, or `NAME=value`.
    variables: Vec<String>,
    help: String,
}

/// Only for built-in platforms: a user's own may give its provider credentials in any way.
pub(super) fn check(cluster: &Cluster) -> Result<()> {
    let platform = &cluster.platform;
    let module = platform.terraform.as_ref().filter(|_| platform.is_built_in);
    let versions = module.and_then(|module| {
        let lifted = module.files.get(crate::stack::PROVIDERS_FILE);
        lifted.or(module.files.get("versions.tf"))
    });
    for (provider, sources) in known()?.provider {
        if versions.is_some_and(|text| text.contains(&format!("\"{provider}\""))) {
            sources.require(&platform.settings, &cluster.span)?;
        }
    }
    Ok(())
}

pub(super) fn check_backend(cluster: &Cluster) -> Result<()> {
    let Some(backend) = &cluster.backend else {
        return Ok(());
    };
    known()?
        .provider
        .values()
        .filter(|sources| sources.backend == backend.kind)
        .try_for_each(|sources| sources.require(&backend.settings, &backend.span))
}

/// Otherwise the user would learn of it only once the cluster has been made.
pub(super) fn missing_login_program(cluster: &Cluster) -> Result<Option<Diagnostic>> {
    let program = cluster.platform.capabilities.login_program.as_ref();
    Ok(program
        .filter(|name| which::which(name).is_err())
        .map(|name| {
            let message =
                format!("`{name}` is not on PATH, and this cluster's kubeconfig runs it to log in");
            Diagnostic::warning(message)
                .at(&cluster.span)
                .help("install it before components are applied")
        }))
}

fn known() -> Result<Known> {
    let file = ASSETS.get_file("credentials.hcl");
    let text = file.context("credentials.hcl is not embedded")?.contents();
    Ok(hcl::from_slice(text)?)
}

impl Sources {
    fn require(&self, settings: &Map<String, Value>, span: &Span) -> Result<()> {
        let is_set = |name: &String| settings.get(name).is_some_and(|value| !value.is_null());
        let exists = |file: &String| dirs::home_dir().is_some_and(|home| home.join(file).exists());
        let is_exported = |variable: &String| match variable.split_once('=') {
            Some((name, value)) => env::var(name).is_ok_and(|found| found == value),
            None => env::var_os(variable).is_some_and(|found| !found.is_empty()),
        };
        if self.settings.iter().any(is_set)
            || self.files.iter().any(exists)
            || self.variables.iter().any(is_exported)
        {
            return Ok(());
        }
        let message = format!("no {} credentials were found", self.cloud);
        bail!(Diagnostic::error(message).at(span).help(&self.help))
    }
}
