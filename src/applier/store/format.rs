//! What all of stackctl's own objects have in common.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::kubernetes::{Client, Mode};

pub(crate) const MANAGER: &str = "stackctl";
pub(crate) const FORMAT: u32 = 1;
pub(crate) const NAMESPACE: &str = "stackctl-system";
/// No object has it, so an apply that expects it can only create.
pub(crate) const NO_VERSION: &str = "1";
/// On everything that is stored in that namespace. Its value says what the thing is.
pub(crate) const STORED_LABEL: &str = "stackctl/stored";

pub(crate) fn collection(plural: &str) -> String {
    format!("/api/v1/namespaces/{NAMESPACE}/{plural}")
}

pub(crate) fn path(plural: &str, name: &str) -> String {
    format!("{}/{name}", collection(plural))
}

/// The head of an object that stackctl stores for itself.
pub(crate) fn stored(kind: &str, name: &str, role: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": {"app.kubernetes.io/managed-by": "stackctl", STORED_LABEL: role},
        },
    })
}

pub(crate) fn check(format: &str) -> Result<()> {
    let format: u32 = format.parse().ok().context("it states no format")?;
    if format > FORMAT {
        bail!(
            "a newer stackctl wrote it in format {format}, and this one knows format {FORMAT}; upgrade stackctl"
        );
    }
    Ok(())
}

/// One key of a stored ConfigMap, once its format is known to be ours.
pub(crate) fn content<'a>(config_map: &'a Value, key: &str) -> Result<&'a str> {
    let data = &config_map["data"];
    check(data["format"].as_str().unwrap_or_default())?;
    data[key]
        .as_str()
        .with_context(|| format!("it has no `{key}`"))
}

pub(crate) async fn write(client: &Client, plural: &str, object: &Value) -> Result<()> {
    let path = path(
        plural,
        object["metadata"]["name"].as_str().unwrap_or_default(),
    );
    let written = client.apply(&path, object, MANAGER, Mode::Write).await;
    written.map(drop)
}
