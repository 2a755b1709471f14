//! YAML as kubectl reads it.

use serde_json::Value;

/// The documents of a file, without the empty ones.
pub fn documents(text: &str) -> anyhow::Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(text)?)
}

/// One document, which kubectl and Helm read back as the same value.
pub fn to_string(value: &Value) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}
