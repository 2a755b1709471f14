//! HCL, laid out as a person would write it and as `stackctl fmt` leaves it.

use serde_json::{Value, json};

/// No manifest has it as a key.
const EXPRESSION: &str = "\0";
const INDEXED: &str = "\0[]";
const COMPUTED_KEY: &str = "\0()";
const WIDEST: usize = 110;

/// Stands for an expression, within a value.
pub(super) fn expression(text: impl Into<String>) -> Value {
    json!({EXPRESSION: text.into()})
}

/// Stands for `map[index]`, which can be broken into lines as the map is.
pub(super) fn indexed(map: Value, index: &str) -> Value {
    json!({INDEXED: [map, index]})
}

/// Stands for `(key) = value`, as an entry of a map.
pub(super) fn with_computed_key(key: String, value: Value) -> (String, Value) {
    let place = format!("{COMPUTED_KEY}{key}");
    (place, json!({"key": expression(key), "value": value}))
}

pub(super) fn is_computed_key(key: &str) -> bool {
    key.starts_with(COMPUTED_KEY)
}

fn as_indexed(value: &Value) -> Option<(&Value, &str)> {
    Some((&value[INDEXED][0], value[INDEXED][1].as_str()?))
}

pub(super) fn as_expression(value: &Value) -> Option<&str> {
    value[EXPRESSION].as_str()
}

/// The text of each expression in a value.
pub(super) fn expressions_in(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(expressions_in).collect(),
        Value::Object(fields) => (fields.iter_mut())
            .flat_map(|(key, field)| match field {
                Value::String(text) => Vec::from_iter((key == EXPRESSION).then_some(text)),
                other => expressions_in(other),
            })
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn quoted(text: &str) -> String {
    hcl::Expression::from(text).to_string()
}

/// `.name`, or `["a.b"]`.
pub(super) fn step(name: &str) -> String {
    match is_bare(name) {
        true => format!(".{name}"),
        false => format!("[{}]", quoted(name)),
    }
}

fn is_bare(name: &str) -> bool {
    name.is_ascii()
        && hcl::Identifier::new(name).is_ok()
        && !["for", "null", "true", "false"].contains(&name)
}

/// With `head` before the brace, and `parts` apart by empty lines. `depth` is the block's own.
pub(super) fn block(head: &str, depth: usize, parts: &[String]) -> String {
    let parts = Vec::from_iter(parts.iter().filter(|it| !it.is_empty()).cloned());
    let indent = "  ".repeat(depth);
    format!("{indent}{head} {{\n{}{indent}}}\n", parts.join("\n"))
}

/// One on each line. Those of a single line that follow each other have their `=` in one column.
pub(super) fn attributes<'a>(
    depth: usize,
    all: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> String {
    let lines = Vec::from_iter(
        all.into_iter()
            .map(entry)
            .map(|(key, value)| (key, written(value, depth))),
    );
    let (indent, mut text) = ("  ".repeat(depth), String::new());
    for run in lines.chunk_by(|one, other| !one.1.contains('\n') && !other.1.contains('\n')) {
        let width = run.iter().map(|it| it.0.chars().count()).max().unwrap_or(0);
        text.extend(
            run.iter()
                .map(|(key, value)| format!("{indent}{key:width$} = {value}\n")),
        );
    }
    text
}

/// With its key as it is written.
fn entry<'a>((key, value): (&str, &'a Value)) -> (String, &'a Value) {
    match key {
        _ if is_computed_key(key) => (format!("({})", on_one_line(&value["key"])), &value["value"]),
        _ if is_bare(key) => (key.to_owned(), value),
        _ => (quoted(key), value),
    }
}

pub(super) fn on_one_line(value: &Value) -> String {
    match value {
        _ if let Some(text) = as_expression(value) => text.to_owned(),
        _ if let Some((map, index)) = as_indexed(value) => format!("{}[{index}]", on_one_line(map)),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!(
            "[{}]",
            Vec::from_iter(items.iter().map(on_one_line)).join(", ")
        ),
        Value::Object(fields) if !fields.is_empty() => {
            let fields = fields
                .iter()
                .map(|(key, it)| entry((key, it)))
                .map(|(key, it)| format!("{key} = {}", on_one_line(it)));
            format!("{{ {} }}", Vec::from_iter(fields).join(", "))
        }
        other => other.to_string(),
    }
}

fn written(value: &Value, depth: usize) -> String {
    let (line, indent) = (on_one_line(value), "  ".repeat(depth));
    match value {
        _ if line.len() + indent.len() <= WIDEST || as_expression(value).is_some() => line,
        _ if let Some((map, index)) = as_indexed(value) => {
            format!("{}[{index}]", written(map, depth))
        }
        Value::Array(items) => {
            let items = items
                .iter()
                .map(|it| format!("{indent}  {},\n", written(it, depth + 1)));
            format!("[\n{}{indent}]", String::from_iter(items))
        }
        Value::Object(fields) => {
            let fields = attributes(depth + 1, fields.iter().map(|(key, it)| (key.as_str(), it)));
            format!("{{\n{fields}{indent}}}")
        }
        _ => line,
    }
}
