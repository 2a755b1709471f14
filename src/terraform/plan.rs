//! A saved plan, read from `show -json`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::OWNER_OUTPUT;
use crate::secrets::{MASK, Secrets};
use crate::stack::{Output, Outputs};

const UNKNOWN: &str = "(known after apply)";
const LONGEST_VALUE: usize = 100;

pub use crate::action::Action;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    pub address: String,
    pub action: Action,
    /// What differs, a line each, with secrets masked.
    pub details: Vec<String>,
}

impl Change {
    pub fn new(address: impl Into<String>, action: Action) -> Self {
        Self {
            address: address.into(),
            action,
            details: Vec::new(),
        }
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.details.push(detail.into());
        self
    }
}

pub struct Plan {
    pub changes: Vec<Change>,
    pub outputs: Outputs,
}

#[derive(Deserialize)]
struct Shown {
    #[serde(default)]
    resource_changes: Vec<ResourceChange>,
    #[serde(default)]
    output_changes: BTreeMap<String, Difference>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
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
}

impl Plan {
    pub fn parse(json: &str, secrets: &Secrets) -> Result<Self> {
        // The parser's own message could quote a secret.
        let shown: Shown = serde_json::from_str(json)
            .map_err(|_| anyhow!("Terraform's plan is not in the JSON form that stackctl knows"))?;
        let mut outputs = Outputs::new();
        for (name, output) in &shown.output_changes {
            if name != OWNER_OUTPUT && output.action() != Some(Action::Delete) {
                let value = (!has_mark(&output.after_unknown)).then(|| output.after.clone());
                let sensitive = has_mark(&output.after_sensitive);
                outputs.insert(name.clone(), Output { value, sensitive });
            }
        }
        super::hide_sensitive_outputs(&outputs, secrets);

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

impl ResourceChange {
    fn describe(&self, secrets: &Secrets) -> Option<Change> {
        let change = self.change.describe(&self.address, secrets);
        let note = match &self.previous_address {
            Some(previous) => format!("moved from {}", secrets.mask(previous)),
            None if self.change.importing.is_some() => "imported".to_owned(),
            None if self.change.actions == ["forget"] => "no longer managed".to_owned(),
            None => return change,
        };
        let unchanged = || Change::new(secrets.mask(&self.address), Action::Update);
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

    fn describe(&self, address: &str, secrets: &Secrets) -> Option<Change> {
        let mut change = Change::new(secrets.mask(address), self.action()?);
        if matches!(change.action, Action::Update | Action::Replace) {
            self.compare(&mut Vec::new(), secrets, &mut change.details);
        }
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
        let show = |value: &Value| abridge(&secrets.mask_json(value).to_string());
        // What a secret replaces was a secret too, though no variable holds it any more.
        let difference = if *unknown == true {
            UNKNOWN.to_owned()
        } else if hidden {
            format!("{MASK} -> {MASK}")
        } else if secrets.mask_json(after) != *after {
            format!("{MASK} -> {}", show(after))
        } else {
            format!("{} -> {}", show(before), show(after))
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
    let objects = values.iter().filter_map(|value| value.as_object());
    let keys: BTreeSet<_> = objects.flat_map(|fields| fields.keys()).collect();
    let lists = values.iter().filter_map(|value| value.as_array());
    let length = lists.map(Vec::len).max().unwrap_or_default();
    let keys = keys.into_iter().map(|key| Value::from(key.as_str()));
    keys.chain((0..length).map(Value::from)).collect()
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

fn abridge(text: &str) -> String {
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn plan(shown: Value) -> Plan {
        let secrets = Secrets::default();
        secrets.add("hunter2");
        Plan::parse(&shown.to_string(), &secrets).unwrap()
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
        let expected = Change::new("a.b", Action::Replace)
            .detail("keys: (sensitive) -> (sensitive)")
            .detail("size: 1 -> 2 (forces replacement)")
            .detail(r#"tags[0].note: (sensitive) -> "is (sensitive)""#);
        assert_eq!(plan.changes, [expected]);
    }

    #[test]
    fn an_output_with_an_unknown_part_is_unknown() {
        let plan = plan(json!({"output_changes": {
            "hosts": {"actions": ["create"], "after": [{}], "after_unknown": [{"address": true}]},
            "region": {"actions": ["no-op"], "after": "north", "after_unknown": false},
        }}));
        assert_eq!(plan.outputs["hosts"].value, None);
        assert_eq!(plan.outputs["region"].value, Some("north".into()));
        assert_eq!(plan.changes, [Change::new("output.hosts", Action::Create)]);
    }
}
