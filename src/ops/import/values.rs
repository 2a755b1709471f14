//! Writes a chart's values down with no secret in the clear. No I/O.

use anyhow::Result;
use serde_json::{Map, Value};

use super::draft::{Block, Draft};
use super::text::{self, expression};
use super::vocabulary::DIGITS_OF_A_COUNT;
use crate::secrets::{SHORTEST_PIECE, guess};
use crate::stack::{is_secret_reference, merge_values};

/// The text of a secret, and the expression that gives it.
pub(super) type KnownSecret = (String, String);

pub(super) fn merge(weaker: &mut Value, stronger: Value) {
    if let Value::Object(stronger) = stronger {
        let old = weaker
            .as_object_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        *weaker = merge_values(old, stronger).into();
    }
}

/// Takes out of `values` what a stronger layer sets.
pub(super) fn yield_to(values: &mut Value, stronger: &Value) {
    let (Some(fields), Some(stronger)) = (values.as_object_mut(), stronger.as_object()) else {
        return;
    };
    let is_map = |it: &Value| it.is_object() && text::as_expression(it).is_none();
    fields.retain(|key, field| match stronger.get(key) {
        Some(other) if is_map(field) && is_map(other) => {
            yield_to(field, other);
            *field != Value::Object(Map::new())
        }
        other => other.is_none(),
    });
}

/// Sets what a path such as `a.b[0].c` names, as Helm's `--set` does.
pub(super) fn set(values: &mut Value, path: &str, value: Value) -> Option<()> {
    const LONGEST_LIST: usize = 1000;
    let mut place = values;
    for part in path.replace("\\.", "\0").split('.') {
        let mut pieces = part.split('[');
        if !place.is_object() {
            *place = Map::new().into();
        }
        place = &mut place[pieces.next()?.replace('\0', ".")];
        for index in pieces {
            let index = index
                .strip_suffix(']')?
                .parse::<usize>()
                .ok()
                .filter(|it| *it < LONGEST_LIST)?;
            let mut items = place.as_array_mut().map(std::mem::take).unwrap_or_default();
            items.resize(items.len().max(index + 1), Value::Null);
            *place = items.into();
            place = &mut place[index];
        }
    }
    *place = value;
    Some(())
}

/// What `--set` makes of a text.
pub(super) fn typed(text: &str) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        _ if text.starts_with('0') && text != "0" => text.into(),
        _ => text.parse::<i64>().map_or(text.into(), Value::from),
    }
}

impl Draft {
    /// What is public goes into a file. Gives the rest, with an expression for each secret.
    pub(super) fn add_values(
        &mut self,
        block: &mut Block,
        mut values: Value,
        known: &[KnownSecret],
    ) -> Result<Value> {
        self.hide_secrets(&mut values, &block.name, known);
        let secret = take_expressions(&mut values);
        self.add_values_file(block, &values)?;
        Ok(secret)
    }

    /// Puts an expression in the place of each secret that is known or can be guessed, and of each text from
    /// outside the vocabulary.
    pub(super) fn hide_secrets(&mut self, value: &mut Value, owner: &str, known: &[KnownSecret]) {
        let guessed = guess::likely(value);
        let place = Place {
            path: String::new(),
            words: Vec::new(),
        };
        let mut hide = |place: &Place, value: &mut Value| {
            let is_guessed = guessed.contains(&place.path);
            match value {
                Value::String(text) => {
                    if let Some(made) = self.hidden(text, is_guessed, owner, place, known) {
                        *value = expression(made);
                    }
                }
                // A shorter one is a count, such as `maxTokens`.
                Value::Number(number)
                    if number.to_string().matches(char::is_numeric).count() > DIGITS_OF_A_COUNT =>
                {
                    if let Some(made) =
                        self.hidden(&number.to_string(), is_guessed, owner, place, known)
                    {
                        *value = expression(format!("tonumber({made})"));
                    }
                }
                Value::Object(fields) => {
                    for (key, field) in std::mem::take(fields) {
                        let (key, field) = if !self.is_from_files(&key)
                            && let Some(made) = self.hidden(&key, false, owner, place, known)
                        {
                            text::with_computed_key(made, field)
                        } else {
                            (key, field)
                        };
                        fields.insert(key, field);
                    }
                }
                _ => {}
            }
        };
        place.visit(value, &mut hide);
    }

    /// The expression to write for `text`, unless it can stay as it is.
    fn hidden(
        &mut self,
        text: &str,
        is_guessed: bool,
        owner: &str,
        place: &Place,
        known: &[KnownSecret],
    ) -> Option<String> {
        let rest = (known.iter().filter(|it| holds(text, it)))
            .fold(text.to_owned(), |rest, it| rest.replace(&it.0, " "));
        let made = from_secrets(text, known);
        let is_secret = !self.is_from_files(&rest) || is_guessed && made.is_none();
        if !is_secret || is_secret_reference(text) {
            return made;
        }
        let words = Vec::from_iter(place.words.iter().filter(|it| self.is_from_files(it)));
        let last = words[words.len().saturating_sub(2)..].iter();
        let name = last.fold(owner.to_owned(), |name, word| format!("{name}_{word}"));
        Some(self.add_variable(&name, text))
    }

    fn is_from_files(&self, text: &str) -> bool {
        self.vocabulary.as_ref().is_none_or(|it| it.covers(text))
    }
}

/// Where a value is.
struct Place {
    /// As [`guess::likely`] writes it.
    path: String,
    /// What a person would call it by.
    words: Vec<String>,
}

impl Place {
    /// A map comes after what it holds.
    fn visit(&self, value: &mut Value, act: &mut impl FnMut(&Self, &mut Value)) {
        match value {
            _ if text::as_expression(value).is_some() => {}
            Value::Object(fields) => {
                let name = fields
                    .get("name")
                    .and_then(Value::as_str)
                    .map(str::to_owned);
                for (key, field) in fields {
                    let words = match &name {
                        // As in a container's `env`.
                        Some(name) if key == "value" => vec![name.clone()],
                        _ => [&self.words[..], std::slice::from_ref(key)].concat(),
                    };
                    let path = format!("{}.{key}", self.path);
                    let path = path.trim_start_matches('.').to_owned();
                    Self { path, words }.visit(field, act);
                }
                act(self, value);
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let (path, words) = (format!("{}[{index}]", self.path), self.words.clone());
                    Self { path, words }.visit(item, act);
                }
            }
            _ => act(self, value),
        }
    }
}

fn holds(text: &str, (secret, _): &KnownSecret) -> bool {
    !secret.is_empty()
        && (secret == text || secret.len() >= SHORTEST_PIECE && text.contains(secret))
}

/// An expression for a text that has one of the secrets in it.
fn from_secrets(text: &str, known: &[KnownSecret]) -> Option<String> {
    let within = known.iter().filter(|it| holds(text, it));
    let (secret, source) = within.max_by_key(|it| it.0.len())?;
    if secret == text {
        return Some(source.clone());
    }
    let inside = |piece: &str| match from_secrets(piece, known) {
        Some(made) => format!("${{{made}}}"),
        // A `$` would escape the `${` after it.
        None if piece.ends_with('$') => format!("${{{}}}", text::quoted(piece)),
        None => {
            let quoted = text::quoted(piece);
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    let pieces = Vec::from_iter(text.split(secret.as_str()).map(inside));
    Some(format!("\"{}\"", pieces.join(&format!("${{{source}}}"))))
}

/// A list goes whole, as a later layer replaces it whole.
fn take_expressions(values: &mut Value) -> Value {
    fn has_one(value: &Value) -> bool {
        let mut parts = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(Map::values));
        text::as_expression(value).is_some() || parts.any(has_one)
    }
    let mut taken = Value::Null;
    if let Some(fields) = values.as_object_mut() {
        fields.retain(|key, field| {
            if !has_one(field) {
                return true;
            }
            let is_whole = field.is_array()
                || text::as_expression(field).is_some()
                || text::is_computed_key(key);
            taken[key] = if is_whole {
                field.take()
            } else {
                take_expressions(field)
            };
            field.as_object().is_some_and(|it| !it.is_empty())
        });
    }
    taken
}
