//! The fields in which two versions of an object differ. Values are compared first, then masked.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::ObjectId;
use crate::secrets::{MASK, Secrets};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What identifies an object, and what the server keeps about it.
const NOT_CONTENT: &[&str] = &[
    "apiVersion",
    "kind",
    "status",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.managedFields",
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FieldChange {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

/// Each scalar by its path. The items of a list go by name where they have one, so that an
/// inserted item does not show as a change to all that follow it.
pub fn leaves(object: &Value) -> BTreeMap<String, &Value> {
    let mut found = BTreeMap::new();
    collect(String::new(), object, true, &mut found);
    found
}

pub fn between(before: &Value, after: &Value) -> Vec<FieldChange> {
    let compare = |by_name| {
        let (mut old, mut new) = (BTreeMap::new(), BTreeMap::new());
        collect(String::new(), before, by_name, &mut old);
        collect(String::new(), after, by_name, &mut new);
        let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = paths
            .into_iter()
            .filter(|path| old.get(*path) != new.get(*path));
        let change = |path: &String| FieldChange {
            path: path.clone(),
            before: old.get(path).copied().cloned(),
            after: new.get(path).copied().cloned(),
        };
        changed.map(change).collect::<Vec<_>>()
    };
    let changes = compare(true);
    // Only the order of named items is left to differ.
    if changes.is_empty() {
        compare(false)
    } else {
        changes
    }
}

/// The paths at which an object holds a secret, to be masked even after the secret has changed.
pub fn sensitive_paths(object: &Value, secrets: &Secrets) -> Vec<String> {
    let sensitive = leaves(object)
        .into_iter()
        .filter(|(_, value)| secrets.mask_json(value) != **value);
    sensitive
        .map(|(path, _)| secrets.mask(&path).into_owned())
        .collect()
}

impl FieldChange {
    /// Hides both sides if either is secret: the old value of a password is one too.
    pub fn mask(&mut self, id: &ObjectId, secrets: &Secrets, once_sensitive: &[String]) {
        self.path = secrets.mask(&self.path).into_owned();
        let holds_secret = |value: &Value| secrets.mask_json(value) != *value;
        let top_level = self.path.split(['.', '[']).next().unwrap_or_default();
        let hidden = (id.is_secret() && matches!(top_level, "data" | "stringData"))
            || self.path.contains(LAST_APPLIED)
            || once_sensitive.contains(&self.path)
            || self.before.iter().chain(&self.after).any(holds_secret);
        if hidden {
            for value in self.before.iter_mut().chain(&mut self.after) {
                *value = MASK.into();
            }
        }
    }
}

fn collect<'a>(
    path: String,
    value: &'a Value,
    by_name: bool,
    found: &mut BTreeMap<String, &'a Value>,
) {
    if NOT_CONTENT.contains(&path.as_str()) {
        return;
    }
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, field) in fields {
                collect(with_key(&path, key), field, by_name, found);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let names: BTreeSet<_> = items
                .iter()
                .filter_map(|item| item["name"].as_str())
                .collect();
            let all_named = by_name && names.len() == items.len();
            for (index, item) in items.iter().enumerate() {
                let part = match item["name"].as_str() {
                    Some(name) if all_named => format!("{path}[{}]", name.escape_debug()),
                    _ => format!("{path}[{index}]"),
                };
                collect(part, item, by_name, found);
            }
        }
        Value::Null => {}
        _ => {
            found.insert(path, value);
        }
    }
}

fn with_key(path: &str, key: &str) -> String {
    let plain = |character: char| character.is_alphanumeric() || matches!(character, '-' | '_');
    if key.is_empty() || !key.chars().all(plain) {
        format!("{path}[{}]", Value::from(key))
    } else if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(before: Value, after: Value) -> Vec<String> {
        between(&before, &after)
            .into_iter()
            .map(|change| change.path)
            .collect()
    }

    #[test]
    fn an_inserted_item_is_the_only_change() {
        let before = json!({"env": [{"name": "B", "value": "1"}], "status": {"a": 1}});
        let after =
            json!({"env": [{"name": "A"}, {"name": "B", "value": "1"}], "data": {"a.b": ""}});
        assert_eq!(paths(before, after), ["data[\"a.b\"]", "env[A].name"]);
    }

    #[test]
    fn a_new_order_is_a_change() {
        let (first, second) = (json!({"name": "a"}), json!({"name": "b"}));
        let changed = paths(
            json!({"init": [first, second]}),
            json!({"init": [second, first]}),
        );
        assert_eq!(changed, ["init[0].name", "init[1].name"]);
    }

    #[test]
    fn the_old_value_of_a_secret_is_hidden_too() {
        let secrets = Secrets::default();
        secrets.add("new-password");
        let id = ObjectId::new("", "ConfigMap", "default", "one");
        let mut changes = between(
            &json!({"a": "old-password", "b": "older", "c": "x"}),
            &json!({"a": "new-password"}),
        );
        changes
            .iter_mut()
            .for_each(|change| change.mask(&id, &secrets, &["b".into()]));
        let shown: Vec<_> = changes
            .into_iter()
            .filter_map(|change| change.before)
            .collect();
        assert_eq!(shown, [MASK, MASK, "x"]);
    }
}
