//! Who owns which field, as server-side apply notes it in `metadata.managedFields`.

use serde_json::{Map, Value, json};

use super::diff::{self, FieldChange};

pub(crate) fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
}

pub(super) fn is_from(entry: &Value, managers: &[impl AsRef<str>]) -> bool {
    entry["subresource"].is_null()
        && managers
            .iter()
            .any(|manager| entry["manager"] == manager.as_ref())
}

pub(crate) fn is_managed_by(live: &Value, managers: &[&str]) -> bool {
    entries(live).any(|entry| is_from(entry, managers))
}

/// The union of the field sets that these managers own.
pub(crate) fn owned_set(live: &Value, managers: &[impl AsRef<str>]) -> Value {
    let mut set = json!({});
    for entry in entries(live).filter(|entry| is_from(entry, managers)) {
        unite(&mut set, &entry["fieldsV1"]);
    }
    set
}

/// The part of a live object that these managers own.
pub(crate) fn owned(live: &Value, managers: &[impl AsRef<str>]) -> Value {
    match owned_set(live, managers) {
        none if none == json!({}) => none,
        set => project(live, &set),
    }
}

/// In a list, a part is an index or an item's `name`.
pub(crate) fn at<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter()
        .try_fold(object, |value, part| match (value, part.parse::<usize>()) {
            (Value::Array(items), Ok(index)) => items.get(index),
            (Value::Array(items), _) => items.iter().find(|it| it["name"] == **part),
            _ => value.get(part),
        })
}

/// `None` for null, a list and a map.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The other managers that own one of these fields, each with the time of its last write.
pub(crate) fn editors<'a>(
    live: &'a Value,
    changes: &[FieldChange],
    own: &str,
) -> Vec<(&'a str, &'a str)> {
    let has_edited = |entry: &&Value| {
        let owned = project(live, &entry["fieldsV1"]);
        let owned = diff::leaves(&owned);
        entry["manager"] != own && changes.iter().any(|it| owned.contains_key(&it.path))
    };
    let editors = entries(live).filter(has_edited);
    editors
        .filter_map(|it| Some((it["manager"].as_str()?, it["time"].as_str()?)))
        .collect()
}

/// The part of `value` that a field set covers.
pub(crate) fn project(value: &Value, set: &Value) -> Value {
    let Some(members) = set.as_object().filter(|members| !members.is_empty()) else {
        return value.clone();
    };
    match value {
        Value::Object(fields) => members
            .iter()
            .filter_map(|(member, inner)| {
                let key = member.strip_prefix("f:")?;
                Some((key, project(fields.get(key)?, inner)))
            })
            .collect(),
        Value::Array(items) => {
            let selectors: Vec<(Value, &Value)> = members
                .iter()
                .filter_map(|(member, inner)| {
                    Some((serde_json::from_str(member.get(2..)?).ok()?, inner))
                })
                .collect();
            let covered = |item| {
                let (_, inner) = selectors
                    .iter()
                    .find(|(selector, _)| selects(selector, item))?;
                Some(project(item, inner))
            };
            items.iter().filter_map(covered).collect()
        }
        scalar => scalar.clone(),
    }
}

/// A list's item is named by its key fields, or in a set by its whole value.
pub(super) fn selects(selector: &Value, item: &Value) -> bool {
    match selector {
        // A key that a manifest leaves out has its default.
        Value::Object(keys) => keys.iter().all(|(key, value)| {
            item[key] == *value || item[key].is_null() && (key != "protocol" || value == "TCP")
        }),
        whole => whole == item,
    }
}

pub(super) fn unite(set: &mut Value, other: &Value) {
    let (Some(members), Some(others)) = (set.as_object_mut(), other.as_object()) else {
        return;
    };
    for (name, inner) in others {
        let Some(existing) = members.get_mut(name) else {
            members.insert(name.clone(), inner.clone());
            continue;
        };
        // An empty set stands for the field itself, which is spelt "." once it has members.
        let is_leaf = |set: &Value| set.as_object().is_some_and(Map::is_empty);
        if is_leaf(existing) != is_leaf(inner) {
            unite(existing, &json!({".": {}}));
        }
        unite(existing, inner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deployment() -> Value {
        let container = |field: &str| json!({"f:spec": {"f:containers": {"k:{\"name\":\"web\"}": {".": {}, "f:name": {}, field: {}}}}});
        json!({
            "apiVersion": "v1",
            "metadata": {"managedFields": [
                {"manager": "old", "operation": "Update", "fieldsV1": container("f:args")},
                {"manager": "ours", "operation": "Apply", "fieldsV1": container("f:image")},
                {"manager": "old", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
            ]},
            "spec": {"replicas": 3, "containers": [{"name": "sidecar", "image": "s"}, {"name": "web", "image": "w", "args": ["a"]}]},
        })
    }

    #[test]
    fn projects_only_what_a_manager_owns() {
        let live = deployment();
        let owned = project(&live, &owned_set(&live, &["ours"]));
        assert_eq!(
            owned,
            json!({"spec": {"containers": [{"name": "web", "image": "w"}]}})
        );
    }
}
