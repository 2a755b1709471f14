//! Paths of fields, such as `spec/ports/name=http/port`. A part is a key, an index, or the name of
//! a list's item. As in a JSON pointer, `~1` stands for a slash.

use std::collections::BTreeSet;

use serde_json::{Value, json};

fn position(items: &[Value], part: &str) -> Option<usize> {
    match part.strip_prefix("name=") {
        Some(name) => items.iter().position(|item| item["name"] == name),
        None => part.parse().ok().filter(|index| *index < items.len()),
    }
}

pub(super) fn get<'a>(object: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('/').try_fold(object, |value, part| match value {
        Value::Array(items) => items.get(position(items, part)?),
        _ => value.get(part.replace("~1", "/")),
    })
}

/// `None` removes the field, and whatever that leaves empty.
pub(super) fn set(object: &mut Value, path: &str, new: Option<Value>) {
    let (part, rest) = path.split_once('/').unwrap_or((path, ""));
    let descend = |child: &mut Value| {
        match rest {
            "" => *child = new.unwrap_or_default(),
            _ => set(child, rest, new),
        }
        child.is_null() || !rest.is_empty() && [json!({}), json!([])].contains(child)
    };
    if part.starts_with("name=") && object.is_null() {
        *object = json!([]);
    }
    if let Value::Array(items) = object {
        let index = position(items, part).unwrap_or_else(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        if descend(&mut items[index]) {
            items.remove(index);
        }
    } else {
        let key = part.replace("~1", "/");
        if descend(&mut object[&key]) {
            object.as_object_mut().unwrap().remove(&key);
        }
    }
}

/// The fields that a manifest sets, as the live object has them. A list of unnamed items is one.
pub(super) fn set_by(manifest: &Value) -> BTreeSet<String> {
    fn leaves(value: &Value, path: &str) -> Vec<String> {
        let below: Vec<(String, &Value)> = match value {
            Value::Object(fields) => (fields.iter())
                .map(|(key, field)| (key.replace('/', "~1"), field))
                .collect(),
            Value::Array(items) => (items.iter())
                .filter_map(|item| Some((format!("name={}", item["name"].as_str()?), item)))
                .collect(),
            _ => Vec::new(),
        };
        if below.is_empty() {
            return vec![path.to_owned()];
        }
        let each = |(part, child)| leaves(child, &format!("{path}/{part}"));
        below.into_iter().flat_map(each).collect()
    }
    let paths = leaves(manifest, "").into_iter();
    paths
        .map(|path| path[1..].replace("stringData/", "data/"))
        .collect()
}
