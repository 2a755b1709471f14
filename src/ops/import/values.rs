//! Writes a chart's values down with no secret in the clear. No I/O.

use anyhow::Result;
use serde_json::{Map, Value};

use super::draft::{Block, Draft};
use super::text::{self, expression};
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

    /// Puts an expression in the place of each secret that is known, or that can be guessed.
    pub(super) fn hide_secrets(&mut self, value: &mut Value, owner: &str, known: &[KnownSecret]) {
        let guessed = guess::likely(value);
        self.hide(
            value,
            "",
            &|path| guessed.iter().any(|it| it == path),
            owner,
            known,
        );
    }

    fn hide(
        &mut self,
        value: &mut Value,
        path: &str,
        is_guessed: &dyn Fn(&str) -> bool,
        owner: &str,
        known: &[KnownSecret],
    ) {
        match value {
            _ if text::as_expression(value).is_some() => {}
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
                let inner = format!("{path}.{key}");
                self.hide(
                    field,
                    inner.trim_start_matches('.'),
                    is_guessed,
                    owner,
                    known,
                );
            }),
            Value::Array(items) => (items.iter_mut().enumerate()).for_each(|(index, item)| {
                self.hide(item, &format!("{path}[{index}]"), is_guessed, owner, known)
            }),
            Value::String(text) => {
                if let Some(made) = from_secrets(text, known) {
                    *value = expression(made);
                } else if is_guessed(path) && !is_secret_reference(text) {
                    *value = expression(self.add_variable(&variable_name(owner, path), text));
                }
            }
            // A smaller one is a count, such as `maxTokens`.
            Value::Number(number) if is_guessed(path) && number.as_u64() > Some(9999) => {
                let variable = self.add_variable(&variable_name(owner, path), &number.to_string());
                *value = expression(format!("tonumber({variable})"));
            }
            _ => {}
        }
    }
}

fn variable_name(owner: &str, path: &str) -> String {
    let words = Vec::from_iter(
        path.split(['.', '[', ']'])
            .filter(|it| it.starts_with(char::is_alphabetic)),
    );
    [&[owner], &words[words.len().saturating_sub(2)..]]
        .concat()
        .join("_")
}

/// An expression for a text that has one of the secrets in it.
fn from_secrets(text: &str, known: &[KnownSecret]) -> Option<String> {
    let is_in = |it: &&KnownSecret| {
        !it.0.is_empty() && (it.0 == text || it.0.len() >= SHORTEST_PIECE && text.contains(&it.0))
    };
    let (secret, source) = known.iter().filter(is_in).max_by_key(|it| it.0.len())?;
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
            let is_whole = field.is_array() || text::as_expression(field).is_some();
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
