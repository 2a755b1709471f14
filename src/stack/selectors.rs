//! `wait_for` and `ignore_fields`, which both pick objects and say something about them.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json};

use super::model::{IgnoredField, Selector, Until, WaitFor};
use crate::catalog::{Entry, is_near};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::object::{Object, builtin, fields, readiness};

/// The objects that a selector picks from.
#[derive(Clone, Copy)]
pub(super) enum Among<'a> {
    Objects(&'a [Object]),
    /// A chart's, which only Helm can tell.
    Unknown,
    /// They will be known once the component is rendered.
    NotRendered,
}

pub(super) fn wait_for(entry: &Entry, among: Among) -> Result<Vec<WaitFor>, Diagnostics> {
    let form = Form {
        entry,
        keys: &["condition", "path", "value"],
        takes_strings: false,
        example: "wait_for = [{ kind = \"Certificate\", condition = \"Ready\" }, { kind = \"Backup\", path = \"status.phase\", value = \"Done\" }]",
    };
    let mut waits = Vec::new();
    for (objects, item) in form.read(among)? {
        let (until, named) = until(&form, &item)?;
        let selectors = match (&objects.kind, &objects.name, among) {
            (None, None, Among::NotRendered) => Vec::new(),
            (None, None, _) => custom_kinds(among)
                .ok_or_else(|| form.error(format!("say which kind of object has the {named}")))?,
            _ => vec![objects],
        };
        waits.extend(selectors.into_iter().map(|objects| WaitFor {
            objects,
            until: until.clone(),
        }));
    }
    Ok(waits)
}

/// Also gives what a message calls it.
fn until(form: &Form, item: &Json) -> Result<(Until, String), Diagnostic> {
    if item["path"].is_null() && item["value"].is_null() {
        let condition = form.text(item, "condition")?;
        if condition.is_empty() || condition.contains(['=', ' ']) {
            return Err(form.error(format!("`{condition}` is not the type of a condition")));
        }
        return Ok((
            Until::Condition(condition.into()),
            format!("condition `{condition}`"),
        ));
    }
    if !item["condition"].is_null() {
        return Err(
            form.error("an item has either a `condition`, or a `path` and a `value`".into())
        );
    }
    let written = form.text(item, "path")?;
    let path = parse_path(written).filter(|it| !it.contains(&"*".into()));
    let path =
        path.ok_or_else(|| form.error(format!("`{written}` is not the path of one field")))?;
    if !readiness::is_watched(&path) {
        return Err(form.error(format!(
            "stackctl does not watch `{written}`; wait for a field of `status`"
        )));
    }
    let values = item["value"]
        .as_array()
        .map_or(std::slice::from_ref(&item["value"]), Vec::as_slice);
    let values = values
        .iter()
        .map(fields::scalar_text)
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty());
    let values = values.ok_or_else(|| {
        form.error("a `path` needs a `value`, or a list of those that will do".into())
    })?;
    Ok((Until::Field(path, values), format!("field `{written}`")))
}

/// What a condition with neither a kind nor a name is meant for.
fn custom_kinds(among: Among) -> Option<Vec<Selector>> {
    let Among::Objects(objects) = among else {
        return None;
    };
    let ids = objects.iter().map(|object| &object.id);
    let custom = ids.filter(|id| !builtin::is_group(&id.api_group));
    let kinds: BTreeSet<_> = custom.map(|id| &id.kind).collect();
    let selectors = kinds.iter().map(|kind| Selector {
        kind: Some((*kind).clone()),
        name: None,
    });
    (!kinds.is_empty()).then(|| selectors.collect())
}

pub(super) fn ignore_fields(entry: &Entry, among: Among) -> Result<Vec<IgnoredField>, Diagnostics> {
    let form = Form {
        entry,
        keys: &["path"],
        takes_strings: true,
        example: "ignore_fields = [\"spec.replicas\", { kind = \"Secret\", name = \"x\", path = \"data\" }]",
    };
    let fields = form.read(among)?.into_iter().map(|(objects, item)| {
        let text = form.text(&item, "path")?;
        let path = parse_path(text)
            .ok_or_else(|| {
            form.error(format!("`{text}` is not a field's path")).help(
                "join the fields with dots; `[web]`, `[0]` and `[*]` pick from a list, and `[\"a.b/c\"]` is a key with dots",
            )
        })?;
        let parts: Vec<_> = path.iter().map(String::as_str).collect();
        if let ["apiVersion" | "kind" | "metadata" | "*"] | ["metadata", "name" | "namespace"] =
            parts[..]
        {
            return Err(form.error(format!(
                "`{text}` identifies the object, so it cannot be ignored"
            )));
        }
        Ok(IgnoredField { objects, path })
    });
    Ok(fields.collect::<Result<_, _>>()?)
}

/// A path may name a field that only others set, so only what looks like a slip draws a warning.
pub(super) fn misspelt_field(
    field: &IgnoredField,
    among: Among,
    entry: &Entry,
) -> Option<Diagnostic> {
    let Among::Objects(objects) = among else {
        return None;
    };
    let chosen = objects
        .iter()
        .filter(|object| field.objects.matches(&object.id));
    let mut values: Vec<_> = chosen.map(|object| &*object.body).collect();
    for part in &field.path {
        let inner: Vec<_> = values
            .iter()
            .flat_map(|value| match value {
                Json::Array(items) => items.iter().collect(),
                _ => Vec::from_iter(value.get(part)),
            })
            .collect();
        if inner.is_empty() {
            let mut keys = values
                .iter()
                .filter_map(|value| value.as_object())
                .flat_map(Map::keys);
            let near = keys.find(|key| part != "*" && is_near(part, key))?;
            let message =
                format!("`ignore_fields` names `{part}`, which the component does not set");
            return Some(
                Diagnostic::warning(message)
                    .at(entry.value_span())
                    .help(format!("did you mean `{near}`?")),
            );
        }
        values = inner;
    }
    None
}

/// `spec.containers[web].image` or `metadata.labels["a.b/c"]`. A JSON pointer or a JSONPath is
/// refused, since it would be read as keys that no object has.
pub(super) fn parse_path(text: &str) -> Option<Vec<String>> {
    if text.starts_with(['/', '$', '.']) {
        return None;
    }
    let mut parts = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (part, after) = match rest.strip_prefix('[') {
            Some(bracketed) => {
                let (inside, after) = bracketed.split_once(']')?;
                match inside.strip_prefix('"') {
                    Some(quoted) => (quoted.strip_suffix('"')?, after),
                    None if inside.contains(['=', '\'', '"']) => return None,
                    None => (inside, after),
                }
            }
            None => {
                let dotted = rest.strip_prefix('.').unwrap_or(rest);
                dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()))
            }
        };
        parts.push(part.to_owned());
        rest = after;
    }
    (!parts.is_empty() && !parts.iter().any(String::is_empty)).then_some(parts)
}

/// A list of objects, each with `kind`, `name` and more keys.
struct Form<'a> {
    entry: &'a Entry,
    keys: &'a [&'a str],
    /// Whether the text of the first of those alone may stand for an item.
    takes_strings: bool,
    example: &'a str,
}

impl Form<'_> {
    fn error(&self, message: String) -> Diagnostic {
        Diagnostic::error(format!("in `{}`: {message}", self.entry.name))
            .at(self.entry.value_span())
            .help(format!("for example: {}", self.example))
    }

    fn read(&self, among: Among) -> Result<Vec<(Selector, Json)>, Diagnostics> {
        let json = self.entry.evaluate_known()?.to_json().unwrap_or_default();
        let items = match &json {
            Json::Null => Vec::new(),
            Json::Array(list) => {
                (list.iter().map(|item| self.item(item))).collect::<Result<_, _>>()?
            }
            _ => return Err(self.error("expected a list".into()).into()),
        };
        if let Among::Objects(objects) = among {
            for (selector, _) in &items {
                self.check_matches(selector, objects)?;
            }
        }
        Ok(items)
    }

    fn text<'j>(&self, item: &'j Json, key: &str) -> Result<&'j str, Diagnostic> {
        match &item[key] {
            Json::String(text) => Ok(text),
            Json::Null => Err(self.error(format!("each item needs a `{key}`"))),
            _ => Err(self.error(format!("`{key}` must be a string"))),
        }
    }

    fn item(&self, item: &Json) -> Result<(Selector, Json), Diagnostic> {
        let fields = match item {
            Json::Object(fields) => fields,
            Json::String(text) if self.takes_strings => {
                return Ok((Selector::default(), serde_json::json!({self.keys[0]: text})));
            }
            _ => return Err(self.error(format!("each item needs a `{}`", self.keys[0]))),
        };
        let keys = [&["kind", "name"], self.keys].concat();
        if let Some(key) = fields.keys().find(|key| !keys.contains(&key.as_str())) {
            return Err(self
                .error(format!("there is no key `{key}`"))
                .suggest(key, keys));
        }
        let text = |key: &str| {
            (!item[key].is_null())
                .then(|| self.text(item, key).map(str::to_owned))
                .transpose()
        };
        let (kind, name) = (text("kind")?, text("name")?);
        // Among a chart's objects, nothing else would notice that it matches none.
        if let Some(kind) = kind.as_ref().filter(|kind| kind.contains('/')) {
            return Err(self.error(format!("`{kind}` is not a kind; the name goes in `name`")));
        }
        Ok((Selector { kind, name }, item.clone()))
    }

    fn check_matches(&self, selector: &Selector, objects: &[Object]) -> Result<(), Diagnostic> {
        let ids = || objects.iter().map(|object| &object.id);
        let error = match (&selector.kind, &selector.name) {
            _ if ids().any(|id| selector.matches(id)) => return Ok(()),
            (Some(kind), _) if !ids().any(|id| id.kind == *kind) => self
                .error(format!("the component has no {kind}"))
                .suggest(kind, ids().map(|id| &id.kind)),
            (kind, Some(name)) => self
                .error(format!(
                    "the component has no {} named `{name}`",
                    kind.as_deref().unwrap_or("object")
                ))
                .suggest(name, ids().map(|id| &id.name)),
            _ => self.error("the component has no objects".into()),
        };
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use super::parse_path;

    #[test]
    fn reads_dots_and_brackets() {
        for (text, parts) in [
            ("spec.replicas", "spec|replicas"),
            ("metadata.labels[\"a.b/c\"]", "metadata|labels|a.b/c"),
            ("webhooks[*].clientConfig", "webhooks|*|clientConfig"),
            ("containers[web].ports[0]", "containers|web|ports|0"),
        ] {
            assert_eq!(parse_path(text).unwrap().join("|"), parts);
        }
        for text in [
            "",
            ".",
            "a..b",
            "a[",
            "a[]",
            "/a/b",
            "$.a",
            "a[name=b]",
            "a['b']",
        ] {
            assert_eq!(parse_path(text), None, "{text}");
        }
    }
}
