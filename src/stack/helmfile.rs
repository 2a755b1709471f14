//! What helmfile works out before Helm sees the values.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::inputs::Inputs;
use crate::config::{self, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};

/// An operator in the cluster looks up the references in this kind.
const RESOLVED_IN_CLUSTER: &str = "ValsSecret";

/// Within a longer text, a `+` ends it.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:secret)?ref\+([a-z][a-z0-9_]*://[^+\n ]*[^+\n ",])\+?"#)
        .expect("the pattern is valid")
});

pub(super) fn check_no_template(name: &str) -> Result<(), Diagnostic> {
    let file = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    if !file.contains(".gotmpl") {
        return Ok(());
    }
    Err(
        Diagnostic::error(format!("{name} is a Go template, which stackctl does not render"))
            .help("write it as a `.tera` template, or compute it in `values`, as in `values = { environment = cluster.name }`"),
    )
}

pub fn is_secret_reference(text: &str) -> bool {
    REFERENCE.is_match(text)
}

pub(super) fn has_reference(values: &Map<String, Json>) -> bool {
    fn is_in(value: &Json) -> bool {
        match value {
            Json::String(text) => REFERENCE.is_match(text),
            Json::Object(fields) => has_reference(fields),
            Json::Array(items) => items.iter().any(is_in),
            _ => false,
        }
    }
    values.values().any(is_in)
}

/// Puts its secret in the place of each `ref+vault://...`, and of the like for other stores.
pub(super) struct References<'a> {
    pub inputs: &'a Inputs,
    pub found: Diagnostics,
}

impl References<'_> {
    /// `None` if there is none. `stronger` is what later layers have at this path: what they replace is not read.
    pub(super) fn resolve(
        &mut self,
        value: &Value,
        path: &str,
        stronger: &[&Value],
    ) -> Option<Value> {
        let resolved = match (value.fields(), value.items()) {
            (Some(fields), _) if stronger.iter().all(|it| it.fields().is_some()) => {
                self.in_fields(fields, path, stronger)?
            }
            _ if !stronger.is_empty() => return None,
            (_, Some(items)) => {
                let each = items.iter().enumerate();
                let each =
                    each.map(|(index, it)| self.resolve(it, &format!("{path}[{index}]"), &[]));
                Value::tuple(with_replacements(items.iter(), each.collect())?)
            }
            _ => self.in_text(value.as_str()?, path)?,
        };
        Some(resolved.marked(value.sensitive).at(value.span.clone()))
    }

    fn in_fields(
        &mut self,
        fields: &BTreeMap<String, Value>,
        path: &str,
        stronger: &[&Value],
    ) -> Option<Value> {
        if fields.get("kind").and_then(Value::as_str) == Some(RESOLVED_IN_CLUSTER) {
            return None;
        }
        let each = fields.iter().map(|(key, field)| {
            let stronger = Vec::from_iter(stronger.iter().filter_map(|it| it.fields()?.get(key)));
            self.resolve(field, &format!("{path}.{key}"), &stronger)
        });
        let values = with_replacements(fields.values(), each.collect())?;
        Some(Value::object(fields.keys().zip(values)))
    }

    fn in_text(&mut self, text: &str, path: &str) -> Option<Value> {
        let resolved = REFERENCE.replace_all(text, |reference: &regex::Captures| {
            let read = config::read_secret(&reference[1], &self.inputs.store.vault);
            let about = |error: Diagnostic| error.about(format!("the value `{}`", &path[1..]));
            let secret = self.found.keep(read.map_err(about)).unwrap_or_default();
            self.inputs.secrets.add(&secret);
            secret
        });
        (resolved != text).then(|| Value::from(&*resolved).marked(true))
    }
}

/// `None` if nothing is replaced.
fn with_replacements<'a>(
    parts: impl Iterator<Item = &'a Value>,
    replacements: Vec<Option<Value>>,
) -> Option<Vec<Value>> {
    replacements.iter().flatten().next()?;
    let both = parts.zip(replacements);
    Some(
        both.map(|(old, new)| new.unwrap_or_else(|| old.clone()))
            .collect(),
    )
}
