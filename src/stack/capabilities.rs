//! What a platform declares that it has. assets/settings/capabilities.hcl describes each.

use serde::Deserialize;
use serde_json::Map;

use super::inputs::Inputs;
use crate::catalog::{Body, Folder, Settings};
use crate::config::{Scope, Value};
use crate::diagnostic::{Diagnostics, Span};

/// Those that stackctl itself acts on. The others are for components.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub cloud: Option<String>,
    pub cloud_controller: bool,
    pub network_policy: Option<bool>,
    pub growing_pools: Vec<std::collections::BTreeMap<String, String>>,
    pub drains_when_destroyed: bool,
    pub volumes_lost_in: Option<String>,
    pub cluster_resources: Vec<String>,
    pub pool_resource: String,
    pub encryption_key_resource: String,
    pub login_program: Option<String>,
    pub login_help: Option<String>,
    pub replacement_help: Option<String>,
    pub identity_agent: Option<String>,
    /// The resources that the platform itself has named in these, and where.
    #[serde(skip)]
    pub named_resources: Vec<(String, Span)>,
}

/// All of them, and the known ones of those that stackctl acts on. `scope` has `cluster`.
pub(super) fn read(
    folder: &Folder,
    settings: &Settings,
    scope: &Scope,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> (Value, Capabilities) {
    let Some(schema) = found.keep(inputs.catalog.shared_schema("capabilities")) else {
        return (Value::unknown(), Capabilities::default());
    };
    let body = match folder.platform.capabilities.clone() {
        Some(mut block) => {
            block.evaluate_in(&scope.with("settings", settings.value()));
            block.open(found)
        }
        None => Body::new(&settings.span),
    };
    let scope = scope.with("platform", settings.value());
    let all = (inputs.reader(&scope, "`capabilities`")).read(&schema, body, found);
    let known = (all.values.iter()).filter_map(|(name, it)| Some((name.clone(), it.to_json()?)));
    let mut known = Capabilities::deserialize(Map::from_iter(known)).unwrap_or_default();
    for (key, resources) in [
        ("cluster_resources", known.cluster_resources.clone()),
        ("pool_resource", vec![known.pool_resource.clone()]),
        (
            "encryption_key_resource",
            vec![known.encryption_key_resource.clone()],
        ),
    ] {
        let place = all.places.get(key);
        let named = resources
            .into_iter()
            .filter_map(|it| Some((it, place?.clone())));
        known.named_resources.extend(named);
    }
    (all.value(), known)
}
