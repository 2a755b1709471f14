//! What helmfile works out before Helm sees the values. Here it would be deployed as it is written.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::catalog::TEMPLATE_EXTENSION;
use crate::diagnostic::Diagnostic;

/// An operator in the cluster looks up the references in this kind.
const RESOLVED_IN_CLUSTER: &str = "ValsSecret";

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:secret)?ref\+[a-z][a-z0-9_]*://").expect("the pattern is valid")
});

pub(super) fn check_no_template(name: &str) -> Result<(), Diagnostic> {
    let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    if !file.contains(".gotmpl") && !file.ends_with(TEMPLATE_EXTENSION) {
        return Ok(());
    }
    Err(
        Diagnostic::error(format!("{name} is a template, and `values_files` are not rendered"))
            .help("keep what is fixed in a .yaml file, and compute the rest in `values`, as in `values = { environment = cluster.name }`"),
    )
}

/// Refuses the first `ref+vault://...`, or the like for another store.
pub(super) fn check_no_reference(values: &Map<String, Value>) -> Result<(), Diagnostic> {
    let Some((path, scheme)) = reference_among(values) else {
        return Ok(());
    };
    Err(Diagnostic::error(format!(
        "the value `{}` is a reference to a secret ({scheme}), which stackctl does not look up",
        &path[1..]
    ))
    .help("set it from a sensitive variable, or in a file that SOPS has encrypted"))
}

fn reference_among(fields: &Map<String, Value>) -> Option<(String, &str)> {
    if fields
        .get("kind")
        .is_some_and(|it| it == RESOLVED_IN_CLUSTER)
    {
        return None;
    }
    fields.iter().find_map(|(key, field)| {
        reference_in(field).map(|(rest, scheme)| (format!(".{key}{rest}"), scheme))
    })
}

fn reference_in(value: &Value) -> Option<(String, &str)> {
    match value {
        Value::String(text) => Some((String::new(), REFERENCE.find(text)?.as_str())),
        Value::Object(fields) => reference_among(fields),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            reference_in(item).map(|(rest, scheme)| (format!("[{index}]{rest}"), scheme))
        }),
        _ => None,
    }
}
