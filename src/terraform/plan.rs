//! A saved plan, read from `show -json`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Files;
use super::state::{OWNER_OUTPUT, RECORDED_OUTPUT, SENSITIVE_OUTPUT};
use super::taint::Taint;
use crate::config::Type;
use crate::diagnostic::excerpt;
use crate::plan::{Action, Planned, ResourceChange, UNKNOWN};
use crate::secrets::{MASK, Secrets};
use crate::stack::{Output, Outputs};

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<ResourceChange>,
    pub outputs: Outputs,
}

#[derive(Deserialize)]
struct Shown {
    #[serde(default)]
    resource_changes: Vec<ShownResource>,
    #[serde(default)]
    output_changes: BTreeMap<String, Difference>,
}

#[derive(Deserialize)]
struct ShownResource {
    address: String,
    previous_address: Option<String>,
    #[serde(rename = "type")]
    resource_type: Option<String>,
    change: Difference,
}

/// The marks mirror the shape of the values, with `true` where a part is unknown or sensitive.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Difference {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    after_sensitive: Value,
    replace_paths: Vec<Vec<Value>>,
    importing: Option<Value>,
    /// Marks for the parts of `before` that may be secrets which the config no longer has.
    #[serde(skip)]
    formerly_sensitive: Value,
}

impl Plan {
    pub fn parse(json: &str, module: &Files, secrets: &Secrets) -> Result<Self> {
        // The parser's own message could quote a secret.
        let mut shown: Shown = serde_json::from_str(json)
            .map_err(|_| anyhow!("Terraform's plan is not in the JSON form that stackctl knows"))?;
        let mut outputs = Outputs::new();
        for (name, output) in &shown.output_changes {
            let is_ours =
                [OWNER_OUTPUT, SENSITIVE_OUTPUT, RECORDED_OUTPUT].contains(&name.as_str());
            if !is_ours && output.action() != Some(Action::Delete) {
                let value = (!has_mark(&output.after_unknown)).then(|| output.after.clone());
                let sensitive = has_mark(&output.after_sensitive);
                let expected = match output.before {
                    _ if value.is_some() => None,
                    Value::String(_) => Some(Type::String),
                    Value::Number(_) => Some(Type::Number),
                    Value::Bool(_) => Some(Type::Bool),
                    _ => None,
                };
                outputs.insert(
                    name.clone(),
                    Output {
                        value,
                        sensitive,
                        expected,
                    },
                );
            }
        }
        super::hide_sensitive_outputs(&outputs, secrets);

        // An older state gets this output with its next change, and not as a change of its own.
        (shown.output_changes)
            .retain(|name, it| name != SENSITIVE_OUTPUT || it.action() == Some(Action::Update));
        // With nothing to record, it is null.
        (shown.output_changes).retain(|name, it| name != RECORDED_OUTPUT || it.before != it.after);
        let taint = Taint::of(module, secrets);
        shown.mark(&taint, secrets);
        shown.mark_former(&taint);
        let resources = shown.resource_changes.iter();
        let mut changes: Vec<_> = resources.filter_map(|one| one.describe(secrets)).collect();
        // Beside resources, outputs are noise. Alone, they are why there is something to apply.
        if changes.is_empty() {
            let outputs = shown.output_changes.iter();
            changes.extend(
                outputs.filter_map(|(name, output)| {
                    output.describe(&format!("output.{name}"), secrets)
                }),
            );
        }
        changes.sort_by(|one, other| one.address.cmp(&other.address));
        Ok(Self { changes, outputs })
    }
}

impl Shown {
    /// Adds to Terraform's own marks.
    fn mark(&mut self, taint: &Taint, secrets: &Secrets) {
        for (name, output) in &mut self.output_changes {
            if !has_mark(&output.after_sensitive) && taint.covers(&["output", name]) {
                output.after_sensitive = taint.marks(&output.after, secrets);
            }
        }
        for ShownResource {
            address, change, ..
        } in &mut self.resource_changes
        {
            let [kind, name] = block_of(address);
            for key in keys(&[&change.before, &change.after]) {
                if change.after_sensitive != true && taint.covers(&[kind, name, &key]) {
                    if !change.after_sensitive.is_object() {
                        change.after_sensitive = json!({});
                    }
                    change.after_sensitive[&key] = match has_mark(&change.after_sensitive[&key]) {
                        true => true.into(),
                        false => taint.marks(&change.after[&key], secrets),
                    };
                }
            }
        }
    }

    fn mark_former(&mut self, taint: &Taint) {
        let (ever, has_lost) = (taint.ever(), taint.has_lost_a_secret());
        let was_secret = |name: &[&str]| ever.covers(name) && (has_lost || !taint.covers(name));
        for (name, output) in &mut self.output_changes {
            output.formerly_sensitive = was_secret(&["output", name]).into();
        }
        for resource in &mut self.resource_changes {
            let [kind, name] = block_of(&resource.address);
            let former = resource.previous_address.as_deref().map(block_of);
            let change = &mut resource.change;
            for key in keys(&[&change.before]) {
                let mut blocks = former.into_iter().chain([[kind, name]]);
                if !blocks.any(|[kind, name]| was_secret(&[kind, name, &key])) {
                    continue;
                }
                change.formerly_sensitive[&key] = true.into();
                if change.before[&key] == change.after[&key]
                    && !taint.is_argument(&[kind, name, &key])
                    && let Some(marks) = change.after_sensitive.as_object_mut()
                {
                    marks.insert(key, true.into());
                }
            }
        }
    }
}

/// The labels of a resource, or `module` and its name.
fn block_of(address: &str) -> [&str; 2] {
    let mut parts = address.split(['.', '[']);
    [(); 2].map(|()| parts.next().unwrap_or(""))
}

impl ShownResource {
    fn describe(&self, secrets: &Secrets) -> Option<ResourceChange> {
        let mut change = self.change.describe(&self.address, secrets);
        for planned in change.iter_mut().flat_map(|change| &mut change.planned) {
            planned.resource_type.clone_from(&self.resource_type);
            planned.fingerprint +=
                &json!([self.previous_address, self.change.importing]).to_string();
        }
        let note = match &self.previous_address {
            Some(previous) => format!("moved from {}", secrets.mask(previous)),
            None if self.change.importing.is_some() => "imported".to_owned(),
            None if self.change.actions == ["forget"] => "no longer managed".to_owned(),
            None => return change,
        };
        let unchanged = || ResourceChange::new(secrets.mask(&self.address), Action::Update);
        Some(change.unwrap_or_else(unchanged).detail(note))
    }
}

impl Difference {
    fn action(&self) -> Option<Action> {
        let does = |name: &str| self.actions.iter().any(|action| action == name);
        match (does("create"), does("delete")) {
            (true, true) => Some(Action::Replace),
            (true, false) => Some(Action::Create),
            (false, true) => Some(Action::Delete),
            (false, false) => does("update").then_some(Action::Update),
        }
    }

    fn describe(&self, address: &str, secrets: &Secrets) -> Option<ResourceChange> {
        let mut change = ResourceChange::new(secrets.mask(address), self.action()?);
        let mut differences = Vec::new();
        if matches!(change.action, Action::Update | Action::Replace) {
            self.compare(&mut Vec::new(), secrets, &mut change.details);
            self.compare(&mut Vec::new(), &Secrets::default(), &mut differences);
        }
        let after = hidden(&self.after, &self.after_sensitive);
        let after_unknown = pruned(&self.after_unknown, &self.after_sensitive);
        change.planned = Some(Planned {
            resource_type: None,
            fingerprint: json!([self.actions, after, after_unknown, differences]).to_string(),
            after: secrets.mask_json(&after),
            after_unknown,
        });
        Some(change)
    }

    fn compare(&self, path: &mut Vec<Value>, secrets: &Secrets, lines: &mut Vec<String>) {
        let (before, after) = (at(&self.before, path), at(&self.after, path));
        let unknown = at(&self.after_unknown, path);
        let forces = self.replace_paths.contains(path);
        // A replacement makes every computed attribute unknown, which tells the reader nothing.
        let is_noise = *unknown == true && !forces && self.action() == Some(Action::Replace);
        if is_noise || (before == after && !has_mark(unknown)) {
            return;
        }
        let marks = [&self.before_sensitive, &self.after_sensitive];
        let sensitive = marks.iter().any(|marks| *at(marks, path) == true);
        let parts = parts(&[before, after, unknown]);
        if !(sensitive || *unknown == true || parts.is_empty()) {
            if forces {
                lines.push(format!("{} forces replacement", name(path, secrets)));
            }
            for part in parts {
                path.push(part);
                self.compare(path, secrets, lines);
                path.pop();
            }
            return;
        }
        let hidden = marks.iter().any(|marks| has_mark(at(marks, path)));
        let show = |value: &Value| secrets.mask_json(value).to_string();
        let was_secret =
            (0..=path.len()).any(|end| *at(&self.formerly_sensitive, &path[..end]) == true);
        // What a secret replaces was a secret too, though no variable holds it any more.
        let difference = if *unknown == true {
            UNKNOWN.to_owned()
        } else if hidden {
            format!("{MASK} -> {MASK}")
        } else if was_secret && !before.is_null() || secrets.mask_json(after) != *after {
            format!("{MASK} -> {}", excerpt::abridged(show(after)))
        } else {
            excerpt::where_they_differ(&show(before), &show(after)).join(" -> ")
        };
        let reason = if forces { " (forces replacement)" } else { "" };
        lines.push(format!("{}: {difference}{reason}", name(path, secrets)));
    }
}

fn at<'a>(root: &'a Value, path: &[Value]) -> &'a Value {
    path.iter().fold(root, |value, part| match part {
        Value::String(key) => &value[key],
        index => &value[index.as_u64().unwrap_or_default() as usize],
    })
}

/// The keys and indexes that any of the values has.
fn parts(values: &[&Value]) -> Vec<Value> {
    let lists = values.iter().filter_map(|value| value.as_array());
    let length = lists.map(Vec::len).max().unwrap_or_default();
    let keys = keys(values).into_iter().map(Value::from);
    keys.chain((0..length).map(Value::from)).collect()
}

fn keys(values: &[&Value]) -> BTreeSet<String> {
    let objects = values.iter().filter_map(|value| value.as_object());
    objects.flat_map(|fields| fields.keys().cloned()).collect()
}

fn hidden(value: &Value, marks: &Value) -> Value {
    match value {
        Value::Null => Value::Null,
        _ if *marks == true => MASK.into(),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| hidden(item, &marks[index]))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, field)| (key, hidden(field, &marks[key])))
            .collect(),
        other => other.clone(),
    }
}

/// The marks of what is unknown, without the keys within a sensitive value.
fn pruned(unknown: &Value, sensitive: &Value) -> Value {
    match unknown {
        _ if *sensitive == true => has_mark(unknown).into(),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(index, item)| pruned(item, &sensitive[index]))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, field)| (key, pruned(field, &sensitive[key])))
            .collect(),
        mark => mark.clone(),
    }
}

fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(fields) => fields.values().any(has_mark),
        mark => *mark == true,
    }
}

fn name(path: &[Value], secrets: &Secrets) -> String {
    let parts = path.iter().map(|part| match part {
        Value::String(key) => format!(".{}", secrets.mask(key).escape_debug()),
        index => format!("[{index}]"),
    });
    match parts.collect::<String>().trim_start_matches('.') {
        "" => "value".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(shown: Value) -> Plan {
        let secrets = Secrets::default();
        secrets.add("hunter2");
        Plan::parse(&shown.to_string(), &Files::new(), &secrets).unwrap()
    }

    #[test]
    fn details_show_what_differs_and_hide_what_is_secret() {
        let plan = plan(json!({"resource_changes": [
            {"address": "a.same", "change": {"actions": ["no-op"]}},
            {"address": "a.b", "change": {
                "actions": ["delete", "create"],
                "before": {"id": "1", "size": 1, "keys": {"old": "x"}, "tags": [{"note": "a"}]},
                "after": {"size": 2, "keys": {"new": "y"}, "tags": [{"note": "is hunter2"}]},
                "after_unknown": {"id": true},
                "after_sensitive": {"keys": true},
                "replace_paths": [["size"]],
            }},
        ]}));
        let expected = ResourceChange::new("a.b", Action::Replace)
            .detail("keys: (sensitive) -> (sensitive)")
            .detail("size: 1 -> 2 (forces replacement)")
            .detail(r#"tags[0].note: (sensitive) -> "is (sensitive)""#);
        let [change] = plan.changes.try_into().unwrap();
        let after = json!({"size": 2, "keys": MASK, "tags": [{"note": "is (sensitive)"}]});
        assert_eq!(change.planned.as_ref().unwrap().after, after);
        assert_eq!(
            ResourceChange {
                planned: None,
                ..change
            },
            expected
        );
    }

    #[test]
    fn an_output_with_an_unknown_part_is_unknown() {
        let plan = plan(json!({"output_changes": {
            "hosts": {"actions": ["create"], "after": [{}], "after_unknown": [{"address": true}]},
            "region": {"actions": ["no-op"], "after": "north", "after_unknown": false},
        }}));
        assert_eq!(plan.outputs["hosts"].value, None);
        assert_eq!(plan.outputs["region"].value, Some("north".into()));
        let [change] = plan.changes.try_into().unwrap();
        assert_eq!(
            (&*change.address, change.action),
            ("output.hosts", Action::Create)
        );
    }
}
