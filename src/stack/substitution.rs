//! `substitute`: `${NAME}` in objects, by the rules of Flux's `postBuild`.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobBuilder;
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;
use crate::object::{Object, mask};
use crate::yaml;

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";
/// The longer ones come first.
const OPERATORS: [&str; 18] = [
    ":=", ":-", ":?", ":+", "##", "%%", "//", "/#", "/%", "^^", ",,", "=", ":", "#", "%", "/", "^",
    ",",
];
/// Where Kubernetes takes only strings, so that Flux would fail on a value that looks like a number.
const TEXT_MAPS: [&str; 6] = [
    "data",
    "stringData",
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
];
const DEEPEST: usize = 32;

#[derive(Default)]
pub struct Substitution {
    variables: BTreeMap<String, String>,
    /// All that the objects have named so far.
    pub used: BTreeSet<String>,
    /// Those of them that have neither a value nor a default. They count as empty.
    pub unset: BTreeSet<String>,
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit()) && name.chars().all(is_of_a_name)
}

fn is_of_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

impl Substitution {
    /// As in Flux, a value loses its line breaks.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name, value.replace('\n', "")));
        Self {
            variables: variables.collect(),
            ..Self::default()
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.variables.keys()
    }

    pub fn apply(&mut self, object: &Object) -> Result<Object, Diagnostic> {
        let metadata = &object.body["metadata"];
        if ["labels", "annotations"]
            .iter()
            .any(|it| metadata[it][SWITCH] == "disabled")
        {
            return Ok(object.clone());
        }
        let body = self.in_value(&object.body, false)?;
        let mut made = Object::new(body).map_err(|error| Diagnostic::error(error.to_string()))?;
        if !object.sensitive.is_empty() {
            let mut public = Value::clone(&object.body);
            mask::hide(&mut public, &object.sensitive);
            made.sensitive = mask::content_differing(&made.body, &self.in_value(&public, false)?);
        }
        Ok(made)
    }

    fn in_value(&mut self, value: &Value, is_text: bool) -> Result<Value, Diagnostic> {
        Ok(match value {
            Value::String(written) if written.contains('$') => {
                let text = self.in_text(written)?;
                match is_plain_scalar(written) && text != *written {
                    true => as_yaml_reads_it(text, is_text),
                    false => text.into(),
                }
            }
            Value::Array(items) => items
                .iter()
                .map(|it| self.in_value(it, false))
                .collect::<Result<_, _>>()?,
            Value::Object(fields) => {
                let mut made = Map::new();
                for (key, field) in fields {
                    let holds_text = field.is_object() && TEXT_MAPS.contains(&key.as_str());
                    let field = self.in_value(field, holds_text || is_text && field.is_string())?;
                    made.insert(self.in_text(key)?, field);
                }
                made.into()
            }
            other => other.clone(),
        })
    }

    pub fn in_text(&mut self, mut text: &str) -> Result<String, Diagnostic> {
        self.expand(&mut text, &[], 0).ok_or_else(|| {
            Diagnostic::error("it has a `${` that starts no substitution")
                .help(format!("write `$${{` for the text itself, or give the object the annotation `{SWITCH}: disabled`"))
        })
    }

    /// Up to the first of `ends`, which it leaves in `rest`.
    fn expand(&mut self, rest: &mut &str, ends: &[char], depth: usize) -> Option<String> {
        let mut made = String::new();
        while let Some(next) = rest.chars().next().filter(|it| !ends.contains(it)) {
            let is_escape = rest.starts_with("$$")
                || ends.contains(&'/') && (rest.starts_with("\\/") || rest.starts_with("\\\\"));
            if is_escape {
                made += &rest[1..2];
                *rest = &rest[2..];
            } else if let Some(inside) = rest.strip_prefix("${") {
                *rest = inside;
                made += &self.parameter(rest, (depth < DEEPEST).then_some(depth + 1)?)?;
            } else {
                made.push(next);
                *rest = &rest[next.len_utf8()..];
            }
        }
        Some(made)
    }

    /// From after its `${` to after its `}`.
    fn parameter(&mut self, rest: &mut &str, depth: usize) -> Option<String> {
        let take =
            |rest: &mut &str, start: &str| rest.strip_prefix(start).map(|it| *rest = it).is_some();
        let is_length = take(rest, "#");
        let (name, after) = rest.split_at(rest.find(|it| !is_of_a_name(it)).filter(|it| *it > 0)?);
        *rest = after;
        let operator = OPERATORS
            .into_iter()
            .find(|it| take(rest, it))
            .unwrap_or_default();
        let separator = match operator {
            ":" => ':',
            "/" | "//" | "/#" | "/%" => '/',
            _ => '}',
        };
        let first = self.expand(rest, &['}', separator], depth)?;
        let second = match separator != '}' && take(rest, &separator.to_string()) {
            true => self.expand(rest, &['}'], depth)?,
            false => String::new(),
        };
        if !take(rest, "}") || operator.is_empty() && !first.is_empty() {
            return None;
        }
        self.used.insert(name.to_owned());
        let has_default = matches!(operator, "=" | ":=" | ":-" | ":?" | ":+");
        let value = self.variables.get(name).cloned();
        self.unset
            .extend((value.is_none() && !has_default).then(|| name.to_owned()));
        let value = value.unwrap_or_default();
        Some(match has_default {
            _ if is_length => value.len().to_string(),
            true if value.is_empty() => first,
            _ => operate(operator, &value, &first, &second).unwrap_or(value),
        })
    }
}

/// `None` leaves the value as it is.
fn operate(operator: &str, value: &str, first: &str, second: &str) -> Option<String> {
    let (initial, others) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let cuts = Vec::from_iter(
        (0..=value.len())
            .filter(|it| value.is_char_boundary(*it))
            .map(|it| value.split_at(it)),
    );
    let pattern = || {
        Some(
            GlobBuilder::new(first)
                .literal_separator(false)
                .build()
                .ok()?
                .compile_matcher(),
        )
    };
    Some(match operator {
        "^^" => value.to_uppercase(),
        ",," => value.to_lowercase(),
        "^" => initial.to_uppercase() + others,
        "," => initial.to_lowercase() + others,
        "/" => value.replacen(first, second, 1),
        "//" => value.replace(first, second),
        "/#" => format!("{second}{}", value.strip_prefix(first)?),
        "/%" => format!("{}{second}", value.strip_suffix(first)?),
        "#" | "##" | "%" | "%%" => {
            let (pattern, trims_start) = (pattern()?, operator.starts_with('#'));
            let parts = cuts.into_iter().map(|(start, end)| {
                if trims_start {
                    (start, end)
                } else {
                    (end, start)
                }
            });
            let left = parts
                .filter(|it| !it.0.is_empty() && pattern.is_match(it.0))
                .map(|it| it.1);
            match operator.len() {
                1 => left.max_by_key(|it| it.len())?.to_owned(),
                _ => left.min_by_key(|it| it.len())?.to_owned(),
            }
        }
        ":" => {
            let offset: isize = first.parse().ok()?;
            let start =
                usize::try_from(offset).unwrap_or(value.len().saturating_add_signed(offset));
            let length = if second.is_empty() {
                usize::MAX
            } else {
                second.parse().ok()?
            };
            String::from_utf8_lossy(&Vec::from_iter(value.bytes().skip(start).take(length)))
                .into_owned()
        }
        _ => return None,
    })
}

/// Flux substitutes in the YAML that kustomize prints, where such a text has no quotes.
fn is_plain_scalar(text: &str) -> bool {
    let has_indicator = text.starts_with(|it| "#,[]{}&*!|>'\"%@` ".contains(it))
        || ["- ", "? ", "---"].iter().any(|it| text.starts_with(it));
    !has_indicator
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(char::is_control)
}

/// A text stays as it is where Flux would fail on it, or would cut it short at a `#`.
fn as_yaml_reads_it(text: String, is_text: bool) -> Value {
    let read = yaml::documents(&format!("value: {text}"))
        .ok()
        .and_then(|mut it| Some(it.pop()?["value"].take()));
    let is_quoted = text.starts_with(['"', '\'']);
    match read {
        Some(unquoted @ Value::String(_)) if is_quoted => unquoted,
        Some(typed)
            if !typed.is_string()
                && !is_text
                && !text.contains('#')
                && !text.starts_with(['&', '!', '|', '>']) =>
        {
            typed
        }
        _ => text.into(),
    }
}
