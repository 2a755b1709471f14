//! The settings that Flux, Argo CD and helmfile have in common, as a block has them. No I/O.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::draft::{Block, Draft};
use super::text::expression;
use crate::fetch::Additions;
use crate::object::Object;
use crate::object::workload::items;

/// A resource that only tells Flux or Argo CD what to do.
pub(super) fn only_steers(object: &Object) -> bool {
    let id = &object.id;
    id.api_group.ends_with(".toolkit.fluxcd.io")
        || id.api_group == "argoproj.io"
            && ["Application", "ApplicationSet", "AppProject"].contains(&&*id.kind)
}

/// What a Kustomization or an Application adds to its overlay.
pub(super) fn additions(namespace: &Value, components: &Value) -> Additions {
    let components = items(components).iter().filter_map(Value::as_str);
    Additions {
        namespace: namespace.as_str().map(str::to_owned),
        components: components.map(str::to_owned).collect(),
    }
}

pub(super) fn set_overlay(block: &mut Block, path: &str, additions: Additions) {
    block.set("path", path);
    block.set(
        "kustomize_components",
        Some(additions.components).filter(|it| !it.is_empty()),
    );
    block.set("target_namespace", additions.namespace);
}

/// Whether a target of kustomize's, whose parts are patterns, may pick the object.
fn may_pick(target: &Value, object: &Object) -> bool {
    let parts = [
        ("group", &object.id.api_group),
        ("kind", &object.id.kind),
        ("name", &object.id.name),
    ];
    parts.iter().all(|(key, text)| {
        let pattern = target[key]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(|it| Regex::new(&format!("^(?:{it})$")));
        pattern.is_none_or(|it| it.is_ok_and(|it| it.is_match(text)))
    })
}

impl Draft {
    /// Adds the patch that leaves those out, if the block has any.
    pub(super) fn leave_steering_out(&mut self, block: &mut Block, objects: &[Object]) {
        for is_fluxs in [true, false] {
            if objects
                .iter()
                .any(|it| only_steers(it) && (it.id.api_group != "argoproj.io") == is_fluxs)
            {
                let (tool, target) = match is_fluxs {
                    true => ("flux", json!({"api_group": ".+[.]toolkit[.]fluxcd[.]io"})),
                    false => (
                        "argo",
                        json!({"api_group": "argoproj.io", "kind": "Application|ApplicationSet|AppProject"}),
                    ),
                };
                let name = format!("without_{tool}");
                block.add("patches", expression(format!("local.{name}")));
                self.locals.insert(
                    name,
                    json!({"target": target, "merge": {"$patch": "delete"}}),
                );
            }
        }
    }

    /// `objects` are those that the block keeps, if they are known. A patch that picks none is an error here.
    pub(super) fn add_patches(
        &mut self,
        block: &mut Block,
        patches: &Value,
        objects: Option<&[&Object]>,
    ) {
        for patch in items(patches) {
            let text = patch["patch"].as_str().unwrap_or_default();
            let own = crate::yaml::documents(text)
                .ok()
                .and_then(|mut it| it.pop())
                .unwrap_or_default();
            let named = json!({"kind": own["kind"], "name": own["metadata"]["name"]});
            let target = Some(&patch["target"]).filter(|it| it.is_object());
            if objects
                .is_some_and(|all| !all.iter().any(|it| may_pick(target.unwrap_or(&named), it)))
            {
                continue;
            }
            if text.is_empty() || text.contains("${") {
                self.leave(&block.from, "one of its patches has a variable, or is in a file; add that to `patches` by hand");
                continue;
            }
            let mut hidden = own.clone();
            self.hide_secrets(&mut hidden, &block.name, &[]);
            let (mut made, target) = match hidden == own {
                true => (
                    json!({"file": self.add_file("patches", &block.name, format!("{}\n", text.trim_end()))}),
                    target,
                ),
                false => (written_in_place(hidden), target.or(Some(&named))),
            };
            if let Some(target) = target {
                self.leave_other_keys(
                    &format!("a patch of {}", block.from),
                    target,
                    "group version kind name namespace labelSelector",
                );
                let keys = [
                    ("group", "api_group"),
                    ("kind", "kind"),
                    ("name", "name"),
                    ("namespace", "namespace"),
                    ("labelSelector", "label_selector"),
                ];
                let set = keys
                    .iter()
                    .filter(|it| target[it.0].as_str().is_some_and(|it| !it.is_empty()));
                made["target"] = set
                    .map(|(theirs, ours)| (*ours, target[theirs].clone()))
                    .collect();
            }
            block.add("patches", made);
        }
    }

    /// `pointers` are JSON pointers into the objects that `target` picks.
    pub(super) fn ignore(
        &mut self,
        block: &mut Block,
        target: &Value,
        pointers: &Value,
        objects: Option<&[&Object]>,
    ) {
        if objects.is_some_and(|all| !all.iter().any(|it| may_pick(target, it))) {
            return;
        }
        for pointer in items(pointers).iter().filter_map(Value::as_str) {
            let parts = pointer
                .split('/')
                .skip(1)
                .map(|it| it.replace("~1", "/").replace("~0", "~"));
            let path = String::from_iter(parts.map(|part| match part {
                _ if part.parse::<usize>().is_ok() => format!("[{part}]"),
                _ if part.contains(['.', '/']) => format!("[\"{part}\"]"),
                _ => format!(".{part}"),
            }));
            let chosen = ["kind", "name"]
                .into_iter()
                .filter_map(|key| Some((key, target[key].as_str().filter(|it| !it.is_empty())?)));
            if path.is_empty() || chosen.clone().any(|it| it.1.contains(['*', '|', '('])) {
                self.leave(&block.from, format!("it ignores `{pointer}` by a pattern, or whole objects; write `ignore_fields` by hand"));
                continue;
            }
            block.add(
                "ignore_fields",
                chosen
                    .chain([("path", path.trim_start_matches('.'))])
                    .collect::<Value>(),
            );
        }
    }
}

/// A patch with expressions in it. Its target is named beside it.
fn written_in_place(mut patch: Value) -> Value {
    let Some(fields) = patch.as_object_mut() else {
        return json!({"operations": patch});
    };
    fields.retain(|key, _| !["apiVersion", "kind"].contains(&key.as_str()));
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|key, _| !["name", "namespace"].contains(&key.as_str()));
    }
    json!({"merge": patch})
}

/// Labels and annotations for all of a block's objects.
pub(super) fn add_metadata(block: &mut Block, metadata: &Value) {
    if metadata.as_object().is_some_and(|it| !it.is_empty()) {
        block.add(
            "patches",
            json!({"target": {}, "merge": {"metadata": metadata}}),
        );
    }
}

/// The item of `wait_for` for one of Flux's `healthCheckExprs`, if its CEL has one of the usual forms.
pub(super) fn wait_for(check: &Value) -> Option<Value> {
    static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^status\.conditions\.\w+\(\w+, *\w+\.type == '(\w+)'(\)\.\w+\(\w+,| &&) *\w+\.status == 'True'\)$").expect("the pattern is valid")
    });
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([\w.]+) +(?:== *('[^']*')|in *\[((?: *'[^']*' *,?)+)\])$")
            .expect("the pattern is valid")
    });
    let current = check["current"].as_str()?.trim().replace('"', "'");
    if let Some(found) = CONDITION.captures(&current) {
        return Some(json!({"kind": check["kind"], "condition": found[1]}));
    }
    let found = FIELD.captures(&current)?;
    let values = Vec::from_iter(
        found
            .get(2)
            .or(found.get(3))?
            .as_str()
            .split('\'')
            .skip(1)
            .step_by(2),
    );
    let value = if let [one] = values[..] {
        json!(one)
    } else {
        json!(values)
    };
    Some(json!({"kind": check["kind"], "path": found[1], "value": value}))
}
