//! Finds the fields of an object that depend on a secret, and hides them.
//!
//! A path is spelt as in [`super::diff`], and covers all that lies under it. No path holds a secret,
//! since records keep them: where a key or a name depends on one, the path is that of its parent.

use std::collections::{BTreeMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::diff::{self, FieldChange, LAST_APPLIED, with_key};
use super::{Object, ObjectId};
use crate::secrets::{MASK, Secrets};

/// Shorter text that a template made of a secret is hidden in its own field only. Elsewhere it would
/// match ordinary words.
const SHORTEST_HIDDEN_EVERYWHERE: usize = 8;
pub(crate) const HIDDEN_WHOLE: &str = "masked whole: rendering with a stand-in for each secret did not show which fields hold secrets";
/// The path of some place below an object's top, where keys follow a dot.
const ANYWHERE: &str = "_";
const SECRET_DATA: [&str; 2] = ["data", "stringData"];

/// Notes in each object where it differs from its render with stand-ins. Without that render, all
/// but the objects' identities counts as sensitive.
///
/// What differs also joins the secrets, as a server's error or a pod's log may quote it.
pub(crate) fn trace(objects: &mut [Object], stand_ins: Option<&[Object]>, secrets: &Secrets) {
    let by_id: BTreeMap<_, _> = (stand_ins.into_iter().flatten())
        .map(|object| (&object.id, object))
        .collect();
    let real: HashSet<_> = objects.iter().map(|object| object.id.clone()).collect();
    let mut renamed: Vec<_> = stand_ins.into_iter().flatten().collect();
    renamed.retain(|object| !real.contains(&object.id));
    let mut public = HashSet::new();
    for text in by_id.values().flat_map(|object| texts(&object.body)) {
        public.extend(text.lines().map(str::trim));
    }
    for object in objects {
        let counterpart = by_id.get(&object.id).copied().or_else(|| {
            let same_kind = |other: &&Object| other.id.kind == object.id.kind;
            Some(renamed.remove(renamed.iter().position(same_kind)?))
        });
        let mut paths = Vec::new();
        match counterpart {
            Some(other) => compare("", &object.body, &other.body, &mut paths),
            None => paths = content_differing(&object.body, &Value::Null),
        }
        if stand_ins.is_some() && !by_id.contains_key(&object.id) {
            let names = [
                ("name", &object.id.name),
                ("namespace", &object.id.namespace),
            ];
            for (key, name) in names
                .iter()
                .filter(|(_, name)| !name.is_empty() && !public.contains(name.as_str()))
            {
                secrets.add(name);
                paths.push(with_key("metadata", key));
            }
        }
        if counterpart.is_some() {
            for text in sensitive_texts(&object.body, &paths) {
                let decoded = STANDARD
                    .decode(&text)
                    .ok()
                    .filter(|_| object.id.is_secret());
                let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
                let lines = decoded.as_ref().unwrap_or(&text).lines().map(str::trim);
                lines
                    .filter(|line| {
                        line.len() >= SHORTEST_HIDDEN_EVERYWHERE && !public.contains(line)
                    })
                    .for_each(|line| secrets.add(line));
            }
        }
        object.sensitive.extend(paths);
        object.sensitive.sort();
        object.sensitive.dedup();
    }
}

/// A value with the mask wherever its stand-in differs from it.
pub(crate) fn without_differences(mut real: Value, stand_in: &Value) -> Value {
    let mut paths = Vec::new();
    compare(ANYWHERE, &real, stand_in, &mut paths);
    let paths: Vec<_> = paths.iter().map(|path| &path[ANYWHERE.len()..]).collect();
    hide_under(ANYWHERE, &mut real, &paths, &mut Vec::new());
    real
}

/// The paths at which an object differs from another, but for those that say which object it is.
pub(crate) fn content_differing(object: &Value, other: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    match other.is_object() {
        true => compare("", object, other, &mut paths),
        false => compare("", object, &json!({"metadata": {}}), &mut paths),
    }
    let identity = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];
    paths.retain(|path| !identity.contains(&path.as_str()));
    paths
}

fn data_paths(secret: &Value) -> impl Iterator<Item = String> {
    SECRET_DATA.into_iter().flat_map(move |part| {
        let keys = secret[part]
            .as_object()
            .into_iter()
            .flat_map(|data| data.keys());
        keys.map(move |key| with_key(part, key))
    })
}

fn compare(path: &str, real: &Value, stand_in: &Value, found: &mut Vec<String>) {
    match (real, stand_in) {
        _ if real == stand_in => {}
        (Value::Object(fields), Value::Object(others))
            if matches!(path, "" | "metadata")
                || fields.keys().all(|key| others.contains_key(key)) =>
        {
            for (key, field) in fields {
                compare(&with_key(path, key), field, &stand_in[key], found);
            }
        }
        (Value::Array(items), Value::Array(others))
            if items
                .iter()
                .map(|item| &item["name"])
                .eq(others.iter().map(|item| &item["name"])) =>
        {
            for (index, (item, other)) in items.iter().zip(others).enumerate() {
                let part = name_of(item).unwrap_or_else(|| format!("[{index}]"));
                compare(&format!("{path}{part}"), item, other, found);
            }
        }
        _ => found.push(path.to_owned()),
    }
}

fn name_of(item: &Value) -> Option<String> {
    Some(format!("[{}]", item["name"].as_str()?.escape_debug()))
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// The texts that lie at or under the paths.
pub(crate) fn sensitive_texts(object: &Value, paths: &[String]) -> Vec<String> {
    let hidden = hide(&mut object.clone(), paths);
    hidden.iter().flat_map(texts).map(str::to_owned).collect()
}

/// Puts the mask at the paths, and returns what was there.
pub(crate) fn hide(object: &mut Value, paths: &[String]) -> Vec<Value> {
    let mut hidden = Vec::new();
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    hide_under("", object, &paths, &mut hidden);
    hidden
}

/// `paths` are what is left of each, after the way to `value`. An item goes by its name and its index.
fn hide_under(start: &str, value: &mut Value, paths: &[&str], hidden: &mut Vec<Value>) {
    if paths.contains(&"") {
        hidden.push(std::mem::replace(value, MASK.into()));
        return;
    }
    let mut enter = |steps: &[String], part: &mut Value| {
        let steps = steps.iter();
        let rests =
            steps.flat_map(|step| paths.iter().filter_map(move |path| rest_after(step, path)));
        hide_under(ANYWHERE, part, &rests.collect::<Vec<_>>(), hidden);
    };
    match value {
        _ if paths.is_empty() => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                enter(&[with_key(start, key).split_off(start.len())], field);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                enter(
                    &Vec::from_iter(name_of(item).into_iter().chain([format!("[{index}]")])),
                    item,
                );
            }
        }
        _ => {}
    }
}

/// What `path` has beyond `start`, if it leads there or through there.
fn rest_after<'a>(start: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(start)?;
    (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
}

/// An object as a plan shows it: masked, and without what the server notes about it.
pub(crate) fn for_plan(
    id: &ObjectId,
    mut object: Value,
    paths: &[String],
    secrets: &Secrets,
) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
        // It salts the fingerprint of the live fields, which is part of the digest.
        metadata.remove("uid");
    }
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    let mut paths = paths.to_vec();
    let may_hold_secrets = id.is_secret() || !paths.is_empty();
    for (key, text) in object["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten()
    {
        // kubectl and other tools keep a copy of the whole object in an annotation.
        let is_copy = text.as_str().is_some_and(|text| text.starts_with('{'));
        if key == LAST_APPLIED || is_copy && may_hold_secrets {
            paths.push(with_key("metadata.annotations", key));
        }
    }
    paths.extend(data_paths(&object).filter(|_| id.is_secret()));
    hide(&mut object, &paths);
    match secrets.is_empty() {
        true => object,
        false => secrets.mask_json(&object),
    }
}

/// Whether nothing shows of a masked object's content.
pub(crate) fn is_hidden_whole(masked: &Value) -> bool {
    let fields = masked.as_object().into_iter().flatten();
    let mut content = fields
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        .peekable();
    content.peek().is_some() && content.all(|(_, part)| *part == MASK)
}

/// Masks the fields that differ between two objects, given those as [`for_plan`] has masked them. Both
/// sides are hidden if either is secret: the old value of a password is one too.
pub(crate) fn mask_fields<'a>(
    id: &ObjectId,
    fields: &[FieldChange],
    masked: impl Iterator<Item = &'a Value>,
    paths: &[String],
    secrets: &Secrets,
) -> Vec<FieldChange> {
    let mut hidden = paths.to_vec();
    hidden.extend(masked.flat_map(|object| diff::paths_of(object, MASK)));
    let mut shown: Vec<FieldChange> = Vec::new();
    for field in fields {
        let mut field = field.clone();
        field.path = secrets.mask(&field.path).into_owned();
        let covering = hidden
            .iter()
            .filter(|start| rest_after(start, &field.path).is_some());
        let outermost = covering.min_by_key(|start| start.len());
        let mut values = field.before.iter().chain(&field.after);
        let is_data = id.is_secret()
            && SECRET_DATA
                .iter()
                .any(|part| rest_after(part, &field.path).is_some());
        if outermost.is_some()
            || is_data
            || field.path.contains(LAST_APPLIED)
            || values.any(|value| secrets.mask_json(value) != *value)
        {
            for value in field.before.iter_mut().chain(&mut field.after) {
                *value = MASK.into();
            }
        }
        if let Some(outermost) = outermost.filter(|start| **start != field.path) {
            field = FieldChange {
                path: outermost.clone(),
                before: Some(MASK.into()),
                after: Some(MASK.into()),
            };
            if shown.contains(&field) {
                continue;
            }
        }
        shown.push(field);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(name: &str, spec: Value) -> Object {
        let body =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        Object::new(body).unwrap()
    }

    fn rendered(secret: &str) -> Vec<Object> {
        let spec = json!({
            "env": [{"name": "A", "value": "plain"}, {"name": "B", "value": secret.to_uppercase()}],
            "args": ["plain", &secret[..2]],
            "keyed": {secret: 1, "other": 2},
            "a.b": {"named": [{"name": secret}]},
        });
        vec![
            pod("one", spec),
            pod(&format!("x-{}", &secret[..3]), json!({"same": 1})),
        ]
    }

    #[test]
    fn only_what_differs_from_the_stand_in_is_hidden() {
        let (secrets, mut objects) = (Secrets::default(), rendered("correct-horse"));
        trace(&mut objects, Some(&rendered("zzzz")), &secrets);
        let paths = [
            "spec.args[1]",
            "spec.env[B].value",
            "spec.keyed",
            r#"spec["a.b"].named"#,
        ];
        assert_eq!(objects[0].sensitive, paths);
        assert_eq!(objects[1].sensitive, ["metadata.name"]);
        let shown = for_plan(
            &objects[0].id,
            (*objects[0].body).clone(),
            &objects[0].sensitive,
            &Secrets::default(),
        );
        let expected = json!({
            "env": [{"name": "A", "value": "plain"}, {"name": "B", "value": MASK}],
            "args": ["plain", MASK],
            "keyed": MASK,
            "a.b": {"named": MASK},
        });
        assert_eq!(shown["spec"], expected);
        assert_eq!(
            secrets.mask("CORRECT-HORSE x-cor plain"),
            "(sensitive) (sensitive) plain"
        );
    }

    #[test]
    fn without_a_stand_in_only_the_identity_shows() {
        let mut objects = rendered("correct-horse");
        trace(&mut objects, None, &Secrets::default());
        assert_eq!(objects[0].sensitive, ["spec"]);
    }

    #[test]
    fn the_old_value_of_a_secret_is_hidden_too() {
        let secrets = Secrets::default();
        secrets.add("new-password");
        let id = ObjectId::new("", "ConfigMap", "default", "one");
        let changes = diff::between(
            &json!({"a": "old-password", "b": "older", "c": "x"}),
            &json!({"a": "new-password"}),
        );
        let masked = mask_fields(&id, &changes, [].iter(), &["b".into()], &secrets);
        let shown: Vec<_> = masked
            .into_iter()
            .filter_map(|change| change.before)
            .collect();
        assert_eq!(shown, [MASK, MASK, "x"]);
    }

    #[test]
    fn a_changed_field_is_hidden_however_its_path_is_spelt() {
        let env = |value| json!([{"name": "A"}, {"name": "A"}, {"name": "B", "value": value}]);
        let before = pod(
            "one",
            json!({"env": env("old"), "keyed": {"old": 1}, "size": 1}),
        );
        let after = pod(
            "one",
            json!({"env": env("new"), "keyed": {"new": 1}, "size": 2}),
        );
        let (id, secrets) = (&before.id, &Secrets::default());
        let paths = ["spec.env[B].value", "spec.keyed"].map(String::from);
        let masked = [&before, &after].map(|it| for_plan(id, (*it.body).clone(), &paths, secrets));
        let fields = diff::between(&before.body, &after.body);
        let expected = json!([
            {"path": "spec.env[2].value", "before": MASK, "after": MASK},
            {"path": "spec.keyed", "before": MASK, "after": MASK},
            {"path": "spec.size", "before": 1, "after": 2},
        ]);
        assert_eq!(
            json!(mask_fields(id, &fields, masked.iter(), &paths, secrets)),
            expected
        );
    }
}
