//! RFC 6902 operations, with the liberties that kustomize takes.

use anyhow::{Context, Result, anyhow, ensure};
use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::{Map, Value};

/// Each `copy` can double an object. These are more than Kubernetes stores.
const HEAVIEST: usize = 8 << 20;
const DEEPEST: usize = 128;
/// What a value counts for, apart from its text.
const VALUE_WEIGHT: usize = 32;

pub(super) fn parse(operation: &Value) -> Result<PatchOperation> {
    Ok(serde_json::from_value(operation.clone())?)
}

pub(super) fn apply(mut object: Value, operations: &[Value]) -> Result<Value> {
    // An annotation can be added even where there are none.
    let had_annotations = object["metadata"]["annotations"].is_object();
    if let Some(metadata) = object["metadata"]
        .as_object_mut()
        .filter(|_| !had_annotations)
    {
        metadata.insert("annotations".into(), Map::new().into());
    }
    for written in operations {
        let [name, path] = ["op", "path"].map(|key| written[key].as_str().unwrap_or_default());
        let operation = parse(&in_standard_form(written, &object))?;
        let outcome =
            json_patch::patch_unsafe(&mut object, &[operation]).map_err(|error| match error.kind {
                PatchErrorKind::InvalidPointer if name == "add" => {
                    anyhow!("the object has no place to add it to")
                }
                PatchErrorKind::InvalidPointer => anyhow!("the object has no such field"),
                other => anyhow!("{other}"),
            });
        let outcome = outcome.and_then(|()| match name {
            "copy" | "move" => weigh(&object, 0, &mut 0),
            _ => Ok(()),
        });
        outcome.with_context(|| format!("`{name}` of {path}"))?;
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, value| {
            key != "annotations" || !value.as_object().is_some_and(Map::is_empty)
        });
    }
    Ok(object)
}

/// Adds to `weight`, and stops at a limit.
fn weigh(value: &Value, depth: usize, weight: &mut usize) -> Result<()> {
    *weight += VALUE_WEIGHT + value.as_str().map_or(0, str::len);
    ensure!(
        *weight <= HEAVIEST && depth <= DEEPEST,
        "the object grows larger or deeper than Kubernetes can store; copy less of it"
    );
    match value {
        Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
            *weight += key.len();
            weigh(field, depth + 1, weight)
        }),
        Value::Array(items) => (items.iter()).try_for_each(|item| weigh(item, depth + 1, weight)),
        _ => Ok(()),
    }
}

/// A negative index counts from a list's end, and `replace` sets a key that a map lacks.
fn in_standard_form(written: &Value, object: &Value) -> Value {
    let mut operation = written.clone();
    let steps: Vec<_> = written["path"]
        .as_str()
        .unwrap_or_default()
        .split('/')
        .skip(1)
        .collect();
    let mut path = String::new();
    for (number, step) in (1..).zip(&steps) {
        let (parent, is_last) = (object.pointer(&path), number == steps.len());
        let from_end = step
            .strip_prefix('-')
            .and_then(|digits| digits.parse::<usize>().ok());
        let index = parent
            .and_then(Value::as_array)
            .zip(from_end)
            .and_then(|(items, back)| {
                (items.len() + usize::from(is_last && written["op"] == "add")).checked_sub(back)
            });
        if is_last && written["op"] == "replace" && parent.is_some_and(Value::is_object) {
            operation["op"] = "add".into();
        }
        path = format!(
            "{path}/{}",
            index.map_or(step.to_string(), |index| index.to_string())
        );
    }
    operation["path"] = path.into();
    operation
}
