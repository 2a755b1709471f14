//! How templates print text.
//!
//! In YAML, a string is printed as a stand-in of letters and digits, which is plain wherever it
//! lands. The string takes its place again once the YAML is parsed.

use std::collections::HashMap;
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use tera::{Error, Kwargs, State, Tera, TeraResult, Value};

use super::template::{Dialect, EXTENSION};
use crate::hash::sha256;

const OPENING: &str = "stackctlText";
const CLOSING: char = 'X';

pub(super) fn configure(tera: &mut Tera, dialect: Dialect) {
    tera.autoescape_on([EXTENSION]);
    tera.set_escape_fn(match dialect {
        Dialect::Yaml => |text, output| output.write_all(stand_in(text).as_bytes()),
        Dialect::Terraform => write_identifier,
    });
    // The others are the names that users of Tera 1, Jinja and Helm reach for.
    for name in [
        "json",
        "json_encode",
        "tojson",
        "to_json",
        "yaml",
        "to_yaml",
    ] {
        tera.register_filter(name, move |value: &Value, _: Kwargs, _: &State| {
            json(value, dialect)
        });
    }
    tera.register_filter("base64", |text: &str, _: Kwargs, _: &State| {
        STANDARD.encode(restored(text))
    });
    tera.register_filter("sha256", |text: &str, _: Kwargs, _: &State| {
        sha256(restored(text))
    });
    if dialect == Dialect::Yaml {
        tera.register_filter("indent", indent);
    }
}

fn stand_in(text: &str) -> String {
    format!("{OPENING}{}{CLOSING}", hex::encode(text))
}

fn write_identifier(text: &str, output: &mut dyn Write) -> io::Result<()> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    match text.bytes().all(is_plain) {
        true => output.write_all(text.as_bytes()),
        false => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn json(value: &Value, dialect: Dialect) -> TeraResult<Value> {
    if value.is_undefined() {
        return Err(Error::message("this value is not defined"));
    }
    let encoded = crate::json::as_yaml(&serde_json::to_value(value).map_err(Error::message)?);
    let encoded = match dialect {
        Dialect::Terraform => encoded.replace("${", "$${").replace("%{", "%%{"),
        // Safe text is the template's own, and its stand-ins are real.
        Dialect::Yaml if value.is_safe() => encoded,
        Dialect::Yaml => encoded.replace(OPENING, &stand_in(OPENING)),
    };
    Ok(Value::safe_string(&encoded))
}

/// A stand-in is one line, so indenting the text behind it would change that text.
fn indent(value: &Value, arguments: Kwargs, _: &State) -> TeraResult<Value> {
    const WIDEST: usize = 1000;
    let Some(text) = value.as_str().filter(|_| value.is_safe()) else {
        return Ok(value.clone());
    };
    let width = arguments.get::<usize>("width")?.unwrap_or(4);
    let line_break = format!("\n{}", " ".repeat(width.min(WIDEST)));
    Ok(Value::safe_string(&text.replace('\n', &line_break)))
}

/// The text with its stand-ins numbered, and the strings that the numbers stand for. Two renders
/// that differ only in their strings have the same skeleton.
pub(super) fn skeleton(text: &str) -> (String, Vec<String>) {
    let mut numbers = HashMap::new();
    let mut strings = Vec::new();
    let skeleton = replace_stand_ins(text, |digits| {
        let string = decoded(digits)?;
        let number = *numbers.entry(digits).or_insert_with(|| {
            strings.push(string);
            strings.len() - 1
        });
        Some(format!("{OPENING}{number}{CLOSING}"))
    });
    (skeleton, strings)
}

/// Puts the strings into a parsed skeleton, in keys too.
pub(super) fn fill(skeleton: &Json, strings: &[String]) -> Json {
    let filled = |text: &str| {
        replace_stand_ins(text, |number| {
            strings.get(number.parse::<usize>().ok()?).cloned()
        })
    };
    match skeleton {
        Json::String(text) => filled(text).into(),
        Json::Array(items) => items.iter().map(|item| fill(item, strings)).collect(),
        Json::Object(fields) => (fields.iter())
            .map(|(key, field)| (filled(key), fill(field, strings)))
            .collect(),
        other => other.clone(),
    }
}

fn restored(text: &str) -> String {
    replace_stand_ins(text, decoded)
}

fn decoded(digits: &str) -> Option<String> {
    String::from_utf8(hex::decode(digits).ok()?).ok()
}

fn replace_stand_ins<'a>(
    text: &'a str,
    mut replacement: impl FnMut(&'a str) -> Option<String>,
) -> String {
    if !text.contains(OPENING) {
        return text.to_owned();
    }
    let mut pieces = text.split(OPENING);
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let replaced = (piece.split_once(CLOSING))
            .and_then(|(digits, rest)| Some((replacement(digits)?, rest)));
        match replaced {
            Some((new, rest)) => whole.extend([new.as_str(), rest]),
            None => whole.extend([OPENING, piece]),
        }
    }
    whole
}
