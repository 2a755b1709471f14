//! What kubectl takes a scalar for: YAML 1.1, in which `no` is false and `0644` is octal.

use base64::Engine;
use serde_json::Value;

use super::tree::{Content, Error, Node};

/// How a scalar with no quotes is read.
#[derive(Clone, Copy)]
pub enum Scalars {
    Kubectl,
    /// In a strategic merge patch: the same, but only `true` and `false` are booleans.
    Kustomize,
    /// All but null, as it is spelt.
    Text,
}

pub(super) fn to_json(node: &Node, scalars: Scalars) -> Result<Value, Error> {
    let text = match &node.content {
        Content::Sequence(items) => return items.iter().map(|it| to_json(it, scalars)).collect(),
        Content::Mapping(_) => {
            let entries = node.entries()?.into_iter();
            return entries
                .map(|(key, value)| Ok((to_key(key, scalars)?, to_json(value, scalars)?)))
                .collect();
        }
        Content::Plain(text) if node.tag.is_none() => {
            let meant = resolve(text, node)?;
            let is_text = match scalars {
                Scalars::Kubectl => false,
                Scalars::Kustomize => {
                    (meant.as_bool()).is_some_and(|it| !text.eq_ignore_ascii_case(&it.to_string()))
                }
                Scalars::Text => !meant.is_null(),
            };
            return Ok(if is_text { text.as_str().into() } else { meant });
        }
        Content::Plain(text) | Content::Quoted(text) => text,
    };
    let fits: fn(&Value) -> bool = match node.tag.as_deref() {
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        Some("null") => Value::is_null,
        Some("binary") => {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace('\n', ""));
            let bytes = bytes.map_err(|_| node.error("this is not base64, as its tag says"))?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.as_str().into()),
    };
    Some(resolve(text, node)?)
        .filter(fits)
        .ok_or_else(|| node.error("this value is not of the type that its tag says"))
}

fn to_key(node: &Node, scalars: Scalars) -> Result<String, Error> {
    match to_json(node, scalars)? {
        Value::String(text) => Ok(text),
        scalar @ (Value::Bool(_) | Value::Number(_)) => Ok(scalar.to_string()),
        Value::Null => Err(node.error("a key can't be null; quote it")),
        _ => Err(node.error("a key can't be a list or a mapping; if this is a template's `{{`, render the file or quote the value")),
    }
}

/// The words that YAML 1.1 takes for a bool or for null.
pub fn keyword(text: &str) -> Option<Value> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false.into())
        }
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        _ => None,
    }
}

/// Whether it would be a number, a bool or null without them.
pub fn needs_quotes(text: &str) -> bool {
    keyword(text).or_else(|| number(text)).is_some()
}

pub fn is_not_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn resolve(text: &str, node: &Node) -> Result<Value, Error> {
    if is_not_finite(text) {
        return Err(node.error("Kubernetes has no infinite or undefined numbers; quote it"));
    }
    Ok(keyword(text)
        .or_else(|| number(text))
        .unwrap_or_else(|| text.into()))
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first))
        || text.starts_with("._")
    {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'));
    let integer = magnitude.and_then(|magnitude| match text.starts_with('-') {
        true => 0_i64.checked_sub_unsigned(magnitude).map(Value::from),
        false => Some(magnitude.into()),
    });
    integer.or_else(|| {
        let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
        // kubectl sends `1.0` as an integer.
        Some(
            float
                .to_string()
                .parse::<i64>()
                .map_or(float.into(), Value::from),
        )
    })
}
