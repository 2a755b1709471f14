//! The root module of a cluster, as text.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde_json::{Value, json};

use super::state::{OWNER_OUTPUT, RECORDED_OUTPUT};
use super::{Location, Owner};
use crate::embedded::ASSETS;
use crate::stack::{Cluster, TerraformModule};

/// Unlike `.tf.json`, this file is literal, so users' text cannot become an expression.
pub const VARIABLES_FILE: &str = "terraform.tfvars.json";
pub(super) const BACKEND_SETTINGS_FILE: &str = "stackctl.tfbackend.json";
const BACKEND_FILE: &str = "stackctl_backend.tf.json";
const OWNER_FILE: &str = "stackctl.tf";

/// Text by path within the module.
pub type Files = BTreeMap<String, String>;

/// Empty for a platform that has no Terraform.
pub fn root_module(cluster: &Cluster) -> Result<Files> {
    match &cluster.platform.terraform {
        Some(_) => of_cluster(cluster, &Location::of(cluster)?),
        None => Ok(Files::new()),
    }
}

pub fn of_cluster(cluster: &Cluster, location: &Location) -> Result<Files> {
    let platform = &cluster.platform;
    let mut module = platform.terraform.clone().unwrap_or_default();
    if !platform.recorded.is_empty() {
        let recorded = json!(platform.recorded).to_string();
        (module.variables).insert(RECORDED_OUTPUT.to_owned(), recorded.into());
    }
    assemble(&module, &Owner::of(cluster), location)
}

pub fn assemble(module: &TerraformModule, owner: &Owner, location: &Location) -> Result<Files> {
    let mut variables = module.variables.clone();
    variables.insert(OWNER_OUTPUT.to_owned(), serde_json::to_value(owner)?);
    let owner_module = ASSETS
        .get_file("terraform-root/stackctl.tf")
        .and_then(|file| file.contents_utf8())
        .context("stackctl.tf is not embedded")?;

    let mut files = backend_files(location);
    files.insert(OWNER_FILE.to_owned(), owner_module.to_owned());
    files.insert(
        VARIABLES_FILE.to_owned(),
        format!("{:#}\n", json!(variables)),
    );
    for (path, text) in &module.files {
        if files.insert(path.clone(), text.clone()).is_some() {
            bail!("stackctl writes a Terraform file named {path} itself; rename yours");
        }
    }
    Ok(files)
}

pub fn backend_files(location: &Location) -> Files {
    let block = json!({"terraform": {"backend": {location.kind(): {}}}});
    let block = (BACKEND_FILE.to_owned(), format!("{block:#}\n"));
    Files::from([block, backend_settings(&location.settings())])
}

/// The file that `init` is given for the backend.
pub fn backend_settings(settings: &Value) -> (String, String) {
    (BACKEND_SETTINGS_FILE.to_owned(), format!("{settings:#}\n"))
}

/// The addresses of the root module's own `resource` and `module` blocks.
pub fn declared_addresses(files: &Files) -> Vec<String> {
    static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*(?:resource\s+"([\w-]+)"|module)\s+"([\w-]+)""#)
            .expect("the pattern is fixed")
    });
    files
        .iter()
        .filter(|(path, _)| {
            (path.ends_with(".tf") || path.ends_with(".tofu")) && !path.contains('/')
        })
        .flat_map(|(_, text)| BLOCK.captures_iter(text))
        .map(|block| {
            let kind = block.get(1).map_or("module", |kind| kind.as_str());
            format!("{kind}.{}", &block[2])
        })
        .collect()
}
