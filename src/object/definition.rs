//! What a change to a CustomResourceDefinition takes away from its resources.

use std::collections::BTreeSet;

use serde_json::Value;

/// A version that a CRD serves now, with its schema before and after a change.
pub(crate) struct VersionChange<'a> {
    pub name: &'a str,
    before: &'a Value,
    /// `None` if it is no longer served.
    after: Option<&'a Value>,
}

/// The versions that go, or whose schema keeps less than it did.
pub(crate) fn narrowed<'a>(live: &'a Value, next: &'a Value) -> Vec<VersionChange<'a>> {
    let served = |definition: &'a Value| {
        let versions = definition["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten();
        (versions.filter(|it| it["served"] != false))
            .filter_map(|it| Some((it["name"].as_str()?, &it["schema"]["openAPIV3Schema"])))
    };
    let changes = served(live).map(|(name, before)| VersionChange {
        name,
        before,
        after: served(next).find(|it| it.0 == name).map(|it| it.1),
    });
    let narrows =
        |it: &VersionChange<'_>| it.after.is_none_or(|after| keeps_less(it.before, after));
    changes.filter(narrows).collect()
}

impl VersionChange<'_> {
    pub(crate) fn is_retired(&self) -> bool {
        self.after.is_none()
    }

    /// The fields that the server would prune from a resource. Its status and the defaults that the
    /// server filled in are nobody's work.
    pub(crate) fn lost_fields(&self, resource: &Value) -> BTreeSet<String> {
        let mut lost = BTreeSet::new();
        let fields = resource.as_object().into_iter().flatten();
        let is_content = |key: &str| !["apiVersion", "kind", "metadata", "status"].contains(&key);
        for (key, value) in fields.filter(|(key, _)| is_content(key)) {
            if let Some(after) = self.after {
                prune(key.clone(), key, value, [self.before, after], &mut lost);
            }
        }
        lost
    }
}

/// `schemas` are those of the field's parent.
fn prune(
    path: String,
    key: &str,
    value: &Value,
    schemas: [&Value; 2],
    lost: &mut BTreeSet<String>,
) {
    let before = of_field(schemas[0], key).unwrap_or(&Value::Null);
    match of_field(schemas[1], key) {
        Some(after) => prune_within(&path, value, [before, after], lost),
        None if keeps_unknown(schemas[1], key) || before["default"] == *value => {}
        None => drop(lost.insert(path)),
    }
}

fn prune_within(path: &str, value: &Value, schemas: [&Value; 2], lost: &mut BTreeSet<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        prune(format!("{path}.{key}"), key, field, schemas, lost);
    }
    let items = value.as_array().filter(|_| !keeps_unknown(schemas[1], ""));
    for item in items.into_iter().flatten() {
        prune_within(
            &format!("{path}[]"),
            item,
            schemas.map(|it| &it["items"]),
            lost,
        );
    }
}

fn of_field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let of_any = schema
        .get("additionalProperties")
        .filter(|it| it.is_object());
    schema["properties"].get(key).or(of_any)
}

fn keeps_unknown(schema: &Value, key: &str) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
        || schema["additionalProperties"] == true
        || schema["x-kubernetes-embedded-resource"] == true
            && ["apiVersion", "kind", "metadata"].contains(&key)
}

fn keeps_less(before: &Value, after: &Value) -> bool {
    let loses = |key: &str, schema: &Value| match of_field(after, key) {
        Some(after) => keeps_less(schema, after),
        None => !keeps_unknown(after, key),
    };
    let mut named = before["properties"].as_object().into_iter().flatten();
    before != after
        && (keeps_unknown(before, "") && !keeps_unknown(after, "")
            || named.any(|(key, schema)| loses(key, schema))
            || of_field(before, "").is_some_and(|any| loses("", any))
            || keeps_less(&before["items"], &after["items"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lost(before: Value, after: Value, spec: Value) -> Option<Vec<String>> {
        let definition = |spec| {
            let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
            json!({"spec": {"versions": [{"name": "v1", "schema": schema}]}})
        };
        let (before, after) = (definition(before), definition(after));
        let change = narrowed(&before, &after).pop()?;
        Some(Vec::from_iter(change.lost_fields(&json!({"spec": spec}))))
    }

    #[test]
    fn a_field_is_lost_unless_it_is_a_default_or_unknown_fields_are_kept() {
        let list = |fields| json!({"properties": {"rules": {"items": {"properties": fields}}}});
        let wide = list(json!({"a": {}, "b": {}, "c": {"default": 1}}));
        let (narrow, spec) = (
            list(json!({"a": {}})),
            json!({"rules": [{"a": 1, "b": 1, "c": 1}]}),
        );
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        assert_eq!(
            lost(wide.clone(), narrow.clone(), spec.clone()).unwrap(),
            ["spec.rules[].b"]
        );
        assert_eq!(lost(narrow.clone(), wide.clone(), spec.clone()), None);
        assert_eq!(lost(wide, open.clone(), spec), None);
        assert_eq!(lost(open, narrow, json!({"x": 1})).unwrap(), ["spec.x"]);
    }
}
