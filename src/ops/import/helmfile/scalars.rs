//! The scalars that helmfile and Helm read differently. No I/O.
//!
//! Helm gets a rendered values file as it is, and takes `off` for false and a date for a text. helmfile prints
//! that file after reading `off` as a text and the date as a time, unless it is told to use its older parser.
//! That parser also reads the helmfile itself, so its result is trusted for these scalars alone.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::yaml;

pub(super) const OLDER_PARSER: (&str, &str) = ("HELMFILE_GO_YAML_V3", "false");

static TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\d{4}-\d\d-\d\dT\S+$").expect("the pattern is valid"));

fn may_be_boolean(text: &str) -> bool {
    // Both parsers agree on `true` and `false`.
    (yaml::keyword(text).and_then(|it| it.as_bool()))
        .is_some_and(|it| !text.eq_ignore_ascii_case(&it.to_string()))
}

pub(super) fn has_doubtful(printed: &Value) -> bool {
    match printed {
        Value::String(text) => may_be_boolean(text) || TIME.is_match(text),
        Value::Array(items) => items.iter().any(has_doubtful),
        Value::Object(fields) => fields.values().any(has_doubtful),
        _ => false,
    }
}

pub(super) fn read_as_helm_does(printed: &mut Value, by_older_parser: &Value) {
    match (&mut *printed, by_older_parser) {
        (Value::String(text), Value::Bool(it)) if may_be_boolean(text) => *printed = (*it).into(),
        (Value::String(text), Value::String(it)) if TIME.is_match(text) => text.clone_from(it),
        (Value::Array(items), Value::Array(twins)) => {
            for (item, twin) in items.iter_mut().zip(twins) {
                read_as_helm_does(item, twin);
            }
        }
        (Value::Object(fields), twins) => {
            for (key, field) in fields {
                read_as_helm_does(field, &twins[key]);
            }
        }
        _ => {}
    }
}
