//! The strategic merge.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use crate::object::builtin;

const DIRECTIVE: &str = "$patch";
const KUBECTL_ONLY: [&str; 3] = [
    "$retainKeys",
    "$setElementOrder",
    "$deleteFromPrimitiveList",
];

/// A field's parent, and the field.
///
/// They must travel as one array. As two `&str` parameters, which [`Merge::value`] first gets as
/// constants and then passes to itself shifted by one, rustc 1.95.0 (LLVM 22.1.2, the pass `ipsccp`)
/// takes the parent for always empty, and an optimised build replaces every list.
type Place<'a> = [&'a str; 2];

/// What tells the items of a built-in kind's list apart. A list that has none is replaced, and one
/// with an empty set of keys holds plain values. A key after the first may be left out.
fn merge_keys(kind: &str, [parent, field]: Place) -> Option<&'static [&'static str]> {
    let in_container = ["containers", "initContainers", "ephemeralContainers"].contains(&parent);
    Some(match (parent, field) {
        ("metadata", "finalizers") => &[],
        ("metadata", "ownerReferences") => &["uid"],
        (
            "spec",
            "containers"
            | "initContainers"
            | "ephemeralContainers"
            | "volumes"
            | "imagePullSecrets",
        ) => &["name"],
        ("spec", "hostAliases") => &["ip"],
        ("spec", "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
        (_, "env") if in_container => &["name"],
        (_, "ports") if in_container => &["containerPort", "protocol"],
        (_, "volumeMounts") if in_container => &["mountPath"],
        (_, "volumeDevices") if in_container => &["devicePath"],
        ("spec", "ports") if kind == "Service" => &["port", "protocol"],
        ("spec", "podCIDRs") if kind == "Node" => &[],
        ("spec", "drivers") if kind == "CSINode" => &["name"],
        ("", "secrets") if kind == "ServiceAccount" => &["name"],
        ("", "webhooks") => &["name"],
        _ => return None,
    })
}

/// `None` if the patch deletes the object. It cannot change which object this is.
pub(super) fn apply(object: Value, patch: &Value) -> Result<Option<Value>> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let kind = object["kind"]
        .as_str()
        .filter(|_| builtin::is_group(group))
        .map(str::to_owned);
    let top = ["apiVersion", "kind"].map(|key| (key, object[key].clone()));
    let names = ["name", "namespace"].map(|key| (key, object["metadata"][key].clone()));
    let Some(mut merged) = Merge { kind }.value(object, patch, ["", ""])? else {
        return Ok(None);
    };
    for (key, value) in top {
        merged[key] = value;
    }
    if !merged["metadata"].is_object() {
        merged["metadata"] = Map::new().into();
    }
    if let Some(metadata) = merged["metadata"].as_object_mut() {
        for (key, value) in names {
            metadata.remove(key);
            metadata.extend((!value.is_null()).then(|| (key.to_owned(), value)));
        }
    }
    Ok(Some(merged))
}

#[derive(Clone, Copy, PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

fn directive(patch: &Value) -> Result<Directive> {
    Ok(match patch.get(DIRECTIVE).map(Value::as_str) {
        None | Some(Some("merge")) => Directive::Merge,
        Some(Some("replace")) => Directive::Replace,
        Some(Some("delete")) => Directive::Delete,
        Some(_) => bail!("`{DIRECTIVE}` must be \"delete\", \"replace\" or \"merge\""),
    })
}

struct Merge {
    /// `None` for a custom resource, all of whose lists are replaced.
    kind: Option<String>,
}

impl Merge {
    /// `old` is null where there is nothing yet. `None` removes the field.
    fn value(&self, old: Value, patch: &Value, place: Place) -> Result<Option<Value>> {
        let [_, field] = place;
        match patch {
            Value::Null => Ok(None),
            Value::Object(changes) => {
                let mut fields = match (directive(patch)?, old) {
                    (Directive::Delete, _) => return Ok(None),
                    (Directive::Merge, Value::Object(fields)) => fields,
                    _ => Map::new(),
                };
                for (key, change) in changes.iter().filter(|(key, _)| *key != DIRECTIVE) {
                    ensure!(
                        !KUBECTL_ONLY.iter().any(|other| key.starts_with(other)),
                        "`{key}` is not supported; use `{DIRECTIVE}` or `operations`"
                    );
                    let merged =
                        self.value(fields.remove(key).unwrap_or_default(), change, [field, key])?;
                    fields.extend(merged.map(|value| (key.clone(), value)));
                }
                Ok(Some(fields.into()))
            }
            Value::Array(changes) => self.list(old, changes, place),
            scalar => Ok(Some(scalar.clone())),
        }
    }

    /// The patch's items come first, in its order. But where items have two keys, only its new ones do.
    fn list(&self, old: Value, changes: &[Value], place: Place) -> Result<Option<Value>> {
        let [_, field] = place;
        let is_for_list = |item: &&Value| {
            item.as_object()
                .is_some_and(|item| item.keys().eq([DIRECTIVE]))
        };
        let (for_list, changes): (Vec<_>, Vec<_>) = changes.iter().partition(is_for_list);
        let mut rest = match (
            for_list
                .first()
                .map_or(Ok(Directive::Merge), |item| directive(item))?,
            old,
        ) {
            (Directive::Delete, _) => return Ok(None),
            (Directive::Merge, Value::Array(items)) => items,
            _ => Vec::new(),
        };
        let Some(keys) = self.kind.as_ref().and_then(|kind| merge_keys(kind, place)) else {
            ensure!(
                changes.iter().all(|item| item.get(DIRECTIVE).is_none()),
                "`{field}` is replaced as a whole, so its items take no `{DIRECTIVE}`; use `operations`"
            );
            return Ok(Some(changes.into_iter().cloned().collect()));
        };
        let has_second_key = |item: &Value| keys.get(1).is_some_and(|key| item.get(key).is_some());
        let keeps_places = rest
            .iter()
            .chain(changes.iter().copied())
            .any(has_second_key);
        let mut merged = Vec::new();
        for change in changes {
            let Some((key, others)) = keys.split_first() else {
                rest.retain(|item| item != change);
                merged.push(change.clone());
                continue;
            };
            let wanted = change
                .get(key)
                .with_context(|| format!("an item of `{field}` needs its `{key}`"))?;
            let agrees = |item: &Value, key: &&str| match (item.get(key), change.get(key)) {
                (Some(own), Some(wanted)) => own == wanted,
                // A port with no protocol is TCP.
                (None, Some(wanted)) => *key != "protocol" || wanted == "TCP",
                (_, None) => true,
            };
            let is_it =
                |item: &Value| item[key] == *wanted && others.iter().all(|key| agrees(item, key));
            let index = rest.iter().position(is_it).filter(|_| keeps_places);
            let matching = match index {
                Some(index) => Some(rest.remove(index)),
                // Of a name that is there twice, the last counts.
                None => rest.extract_if(.., |item| is_it(item)).last(),
            };
            let item = self.value(matching.unwrap_or_default(), change, place)?;
            match index.zip(item.clone()) {
                Some((index, item)) => rest.insert(index, item),
                None => merged.extend(item),
            }
        }
        merged.extend(rest);
        Ok(Some(merged.into()))
    }
}
