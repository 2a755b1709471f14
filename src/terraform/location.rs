//! Where one cluster's state is kept.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::catalog::resolve_path;
use crate::stack::{Backend, Cluster};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Location {
    File(PathBuf),
    S3 {
        key: String,
        /// The other settings of Terraform's backend.
        settings: Map<String, Value>,
    },
    Azurerm {
        key: String,
        settings: Map<String, Value>,
    },
    Gcs {
        /// With no `/` at either end. Terraform names the file itself.
        prefix: String,
        settings: Map<String, Value>,
    },
    /// A module's own `backend` block says where, and this describes it. Only the module can reach it.
    Own(String),
}

/// No cluster can have this name.
const INDEX: &str = ".clusters";

impl Location {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        Ok(match Self::as_written(cluster)? {
            Some(written) => written.for_cluster(&cluster.name),
            None => Self::in_asset_directory(&cluster.asset_dir),
        })
    }

    /// For a module that has no backend of its own. `directory` is its part of the `asset_dir`.
    pub fn of_component(cluster: &Cluster, name: &str, directory: &Path) -> Result<Self> {
        Ok(match Self::as_written(cluster)? {
            Some(written) => {
                (written.for_cluster(&cluster.name).for_cluster("components")).for_cluster(name)
            }
            None => Self::in_asset_directory(directory),
        })
    }

    /// Not in the root module's folder, where Terraform would take it for state to migrate.
    pub fn in_asset_directory(directory: &Path) -> Self {
        Self::File(directory.join("state/terraform.tfstate"))
    }

    /// The place that the `backend` block names, which is where lokoctl kept its state.
    pub fn as_written(cluster: &Cluster) -> Result<Option<Self>> {
        let Some(Backend {
            kind,
            settings,
            span,
            ..
        }) = &cluster.backend
        else {
            return Ok(None);
        };
        let text = |name: &str| settings.get(name).and_then(Value::as_str);
        match (kind.as_str(), text("key")) {
            ("local", _) => Ok(text("path").map(|path| Self::File(path.into()))),
            ("s3", Some(key)) => Ok(Some(Self::S3 {
                key: key.to_owned(),
                settings: s3_settings(settings),
            })),
            ("azurerm", Some(key)) => Ok(Some(Self::Azurerm {
                key: key.to_owned(),
                settings: all_but("key", settings),
            })),
            ("gcs", _) => {
                let mut settings = all_but("prefix", settings);
                // Terraform runs in another folder, so a path must be absolute.
                let key_file = text("credentials").filter(|key| !key.trim_start().starts_with('{'));
                if let Some(path) = key_file.filter(|path| !path.is_empty()) {
                    settings["credentials"] = resolve_path(path, span).to_string_lossy().into();
                }
                let prefix = text("prefix").unwrap_or_default();
                let prefix = prefix.trim_matches('/').to_owned();
                Ok(Some(Self::Gcs { prefix, settings }))
            }
            _ => bail!("the backend `{kind}` is unknown, or has no `key`"),
        }
    }

    /// The same file name, in a folder named after the cluster.
    pub fn for_cluster(&self, name: &str) -> Self {
        match self {
            Self::File(path) => Self::File(
                path.with_file_name(name)
                    .join(path.file_name().unwrap_or_default()),
            ),
            Self::S3 { key, settings } => Self::S3 {
                key: in_folder(name, key),
                settings: settings.clone(),
            },
            Self::Azurerm { key, settings } => Self::Azurerm {
                key: in_folder(name, key),
                settings: settings.clone(),
            },
            Self::Gcs { prefix, settings } => Self::Gcs {
                prefix: joined(prefix, name),
                settings: settings.clone(),
            },
            Self::Own(_) => self.clone(),
        }
    }

    /// A place whose Terraform workspaces have the names of the clusters that are beside this one.
    /// Terraform lists nothing else in a backend.
    pub(super) fn index(&self) -> Self {
        match self {
            // Our keys are laid out as this backend lays out workspaces.
            Self::S3 { key, settings } => {
                let (folder, file) = key.rsplit_once('/').unwrap_or(("", key));
                let mut settings = settings.clone();
                settings.insert("workspace_key_prefix".to_owned(), folder.into());
                let key = file.to_owned();
                Self::S3 { key, settings }
            }
            _ => self.for_cluster(INDEX),
        }
    }

    /// Whether both name one file, however each of them signs in or locks.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => {
                one == other
                    || matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
            }
            _ => self.to_string() == other.to_string(),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::File(_) => "local",
            Self::S3 { .. } => "s3",
            Self::Azurerm { .. } => "azurerm",
            Self::Gcs { .. } => "gcs",
            Self::Own(_) => "",
        }
    }

    pub(super) fn settings(&self) -> Value {
        let (name, place, settings) = match self {
            Self::File(path) => return json!({"path": path.to_string_lossy()}),
            Self::Own(_) => return json!({}),
            Self::S3 { key, settings } | Self::Azurerm { key, settings } => ("key", key, settings),
            Self::Gcs { prefix, settings } => ("prefix", prefix, settings),
        };
        let mut settings = settings.clone();
        settings.insert(name.to_owned(), place.as_str().into());
        settings.into()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings();
        let text = |name: &str| settings[name].as_str().unwrap_or_default();
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Own(place) => place.fmt(formatter),
            Self::S3 { key, .. } => write!(formatter, "s3://{}/{key}", text("bucket")),
            Self::Azurerm { key, .. } => {
                let (account, container) = (text("storage_account_name"), text("container_name"));
                write!(formatter, "azurerm://{account}/{container}/{key}")
            }
            Self::Gcs { prefix, .. } => {
                let file = joined(prefix, "default.tfstate");
                write!(formatter, "gs://{}/{file}", text("bucket"))
            }
        }
    }
}

fn joined(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

fn in_folder(name: &str, key: &str) -> String {
    let (folder, file) = key.rsplit_once('/').unwrap_or(("", key));
    format!("{}/{file}", joined(folder, name))
}

fn all_but(place: &str, written: &Map<String, Value>) -> Map<String, Value> {
    let mut settings = written.clone();
    // lokoctl took an empty string to mean that a setting was left out.
    settings.retain(|name, value| name != place && !value.is_null() && value != "");
    settings
}

fn s3_settings(written: &Map<String, Value>) -> Map<String, Value> {
    let mut settings = all_but("key", written);
    if let Some(path) = settings.remove("aws_creds_path") {
        settings.insert("shared_credentials_files".to_owned(), json!([path]));
    }
    if let Some(url) = settings.remove("endpoint") {
        settings.entry("endpoints").or_insert(json!({}))["s3"] = url;
        // Another maker's store has neither AWS's regions nor its identity services.
        for check in [
            "credentials_validation",
            "region_validation",
            "requesting_account_id",
        ] {
            settings
                .entry(format!("skip_{check}"))
                .or_insert(true.into());
        }
    }
    let has_table = settings.contains_key("dynamodb_table");
    settings
        .entry("use_lockfile")
        .or_insert((!has_table).into());
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cluster_gets_a_folder_before_the_file_name() {
        let s3 = |key: &str| Location::S3 {
            key: key.to_owned(),
            settings: Map::from_iter([("bucket".to_owned(), "acme".into())]),
        };
        for (written, expected) in [
            (s3("a/b/stack.tfstate"), "s3://acme/a/b/blue/stack.tfstate"),
            (s3("stack.tfstate"), "s3://acme/blue/stack.tfstate"),
            (Location::File("/a/x.tfstate".into()), "/a/blue/x.tfstate"),
        ] {
            assert_eq!(written.for_cluster("blue").to_string(), expected);
        }
    }

    #[test]
    fn s3_state_is_always_locked_one_way_or_the_other() {
        assert_eq!(s3_settings(&Map::new())["use_lockfile"], true);
        let table = Map::from_iter([("dynamodb_table".to_owned(), "locks".into())]);
        assert_eq!(s3_settings(&table)["use_lockfile"], false);
    }
}
