//! What stackctl reads from a state file.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Location;
use crate::embedded::PLATFORMS;
use crate::stack::{Cluster, Output, Outputs, Platform, Recorded};

pub(super) const OWNER_OUTPUT: &str = "stackctl";
/// Also the name of the variable that sets it.
pub(super) const SENSITIVE_OUTPUT: &str = "stackctl_sensitive";
/// Likewise.
pub(super) const RECORDED_OUTPUT: &str = "stackctl_recorded";
const MOVED_OUTPUT: &str = "stackctl_moved_to";

/// Whose state this is. It is kept as an output.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Owner {
    pub stack: String,
    pub cluster: String,
    /// Its name; or `./NAME` for a user's folder that is named like a built-in platform.
    pub platform: String,
    pub shared: bool,
    pub protect: bool,
}

impl Owner {
    pub fn of(cluster: &Cluster) -> Self {
        let Platform {
            name, is_built_in, ..
        } = &cluster.platform;
        let is_namesake = !is_built_in && PLATFORMS.get_dir(name).is_some();
        Self {
            stack: cluster.stack_name.clone(),
            cluster: cluster.name.clone(),
            platform: if is_namesake {
                format!("./{name}")
            } else {
                name.clone()
            },
            shared: cluster.shared,
            protect: cluster.protect,
        }
    }
}

/// The default is the state of a place that holds none.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct State {
    #[serde(skip)]
    pub text: String,
    serial: u64,
    lineage: String,
    terraform_version: String,
    outputs: BTreeMap<String, StoredOutput>,
    resources: Vec<Resource>,
    /// Where Terraform before 0.12 kept resources.
    modules: Vec<Value>,
    /// All that OpenTofu writes when it encrypts state.
    encrypted_data: Option<String>,
}

#[derive(Deserialize)]
struct StoredOutput {
    value: Value,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Resource {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    provider: String,
    instances: Vec<Value>,
}

impl State {
    pub fn parse(text: String, location: &Location) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        // The parser's own message could quote a secret.
        let state: Self = serde_json::from_str(&text).map_err(|error| {
            anyhow!(
                "{location} is not Terraform state (line {}); restore it from a backup",
                error.line()
            )
        })?;
        if state.encrypted_data.is_some() || !state.modules.is_empty() {
            anyhow::bail!(
                "{location} holds encrypted or very old state, which stackctl did not write; choose another place for the backend"
            );
        }
        Ok(Self { text, ..state })
    }

    pub fn has_resources(&self) -> bool {
        self.managed().next().is_some()
    }

    /// Whether nothing has ever been made here. Some backends store an empty state when they are first read.
    pub fn is_blank(&self) -> bool {
        !self.has_resources() && self.outputs.is_empty() && self.serial <= 1
    }

    /// The root module's `resource` and `module` blocks that have made something.
    pub fn root_addresses(&self) -> impl Iterator<Item = String> {
        self.managed().map(|resource| match &resource.module {
            Some(path) => {
                let name = path.split(['.', '[']).nth(1).unwrap_or_default();
                format!("module.{name}")
            }
            None => format!("{}.{}", resource.r#type, resource.name),
        })
    }

    /// Terraform replaces a resource whose creation it did not see finish.
    pub fn has_tainted_resources(&self) -> bool {
        let mut instances = self.managed().flat_map(|resource| &resource.instances);
        instances.any(|instance| instance["status"] == "tainted")
    }

    /// Terraform cannot install the providers that such state names.
    pub fn needs_opentofu(&self) -> bool {
        let mut providers = self.resources.iter().map(|resource| &resource.provider);
        providers.any(|provider| provider.contains("registry.opentofu.org/"))
    }

    pub fn owner(&self) -> Option<Owner> {
        Owner::deserialize(&self.outputs.get(OWNER_OUTPUT)?.value).ok()
    }

    /// What has been given a secret. An older state does not say.
    pub fn sensitive_names(&self) -> Vec<String> {
        let stored = self.outputs.get(SENSITIVE_OUTPUT);
        (stored.and_then(|it| Vec::deserialize(&it.value).ok())).unwrap_or_default()
    }

    /// `None` unless it has a cluster. An older state has no settings.
    pub fn recorded(&self) -> Option<Recorded> {
        self.owner().filter(|_| self.has_resources())?;
        let stored = self.outputs.get(RECORDED_OUTPUT);
        let settings = stored.and_then(|it| serde_json::from_str(it.value.as_str()?).ok());
        Some(Recorded {
            settings: settings.unwrap_or_default(),
            outputs: self.outputs().into_keys().collect(),
        })
    }

    pub fn outputs(&self) -> Outputs {
        self.outputs
            .iter()
            .filter(|(name, _)| {
                ![
                    OWNER_OUTPUT,
                    SENSITIVE_OUTPUT,
                    RECORDED_OUTPUT,
                    MOVED_OUTPUT,
                ]
                .contains(&name.as_str())
            })
            .map(|(name, stored)| {
                let output = Output {
                    value: Some(stored.value.clone()),
                    sensitive: stored.sensitive,
                    expected: None,
                };
                (name.clone(), output)
            })
            .collect()
    }

    /// Whether this is a copy of `earlier`, or grew out of one.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.has_resources_of(earlier)
            || (self.lineage == earlier.lineage && self.serial > earlier.serial)
    }

    pub fn has_resources_of(&self, other: &Self) -> bool {
        self.resources == other.resources
    }

    pub fn moved_to(&self) -> Option<&str> {
        self.outputs.get(MOVED_OUTPUT)?.value.as_str()
    }

    /// What takes this state's place once it has moved, so that nobody works from a stale copy.
    pub fn forwarding_note(&self, destination: &Location) -> String {
        json!({
            "version": 4,
            "terraform_version": self.terraform_version,
            "serial": self.serial.saturating_add(1),
            "lineage": self.lineage,
            "outputs": {MOVED_OUTPUT: {"type": "string", "value": destination.to_string()}},
            "resources": [],
        })
        .to_string()
    }

    fn managed(&self) -> impl Iterator<Item = &Resource> {
        let resources = self.resources.iter();
        resources.filter(|resource| resource.mode != "data")
    }
}
