//! A component's patches, written into the release itself, so that `helm get` and `helm rollback`
//! see what was applied.

use anyhow::Result;
use serde_json::{Value, json};

use super::Stored;
use super::release::{by_source, parse};
use crate::object::{self, Object};
use crate::stack::Patches;
use crate::yaml;

impl Stored {
    /// What no patch changes keeps its text. A patch may also make a hook of an object, or the reverse.
    pub(super) fn patch(&mut self, patches: &Patches, namespace: &str) -> Result<()> {
        if patches.is_empty() {
            return Ok(());
        }
        let (mut manifest, mut hooks) = (String::new(), Vec::new());
        let sections = by_source(self.field("manifest").as_str().unwrap_or_default());
        let sections = sections
            .filter(|(_, text)| !text.is_empty())
            .map(|(path, text)| (path, text, None));
        let stored_hooks = self
            .field("hooks")
            .as_array()
            .into_iter()
            .flatten()
            .map(|hook| {
                let [path, text] =
                    ["path", "manifest"].map(|key| hook[key].as_str().unwrap_or_default());
                (path, text, Some(hook))
            });
        for (path, text, hook) in sections.chain(stored_hooks) {
            let before = parse(path, text)?;
            let after = patched(before.clone(), patches, namespace)?;
            let mut add = |text: &str| manifest += &format!("---\n# Source: {path}\n{text}");
            match hook {
                Some(hook) if after == before => hooks.push(hook.clone()),
                None if after == before => add(text),
                _ => {
                    for object in after {
                        let text = yaml::to_string(&object.body)?;
                        match object::is_hook(&object.body) {
                            true => hooks.push(hook_entry(&object, path, &text)),
                            false => add(&text),
                        }
                    }
                }
            }
        }
        self.0.insert("manifest".into(), manifest.into());
        self.0.insert("hooks".into(), hooks.into());
        Ok(())
    }
}

pub fn patched(objects: Vec<Object>, patches: &Patches, namespace: &str) -> Result<Vec<Object>> {
    let objects = objects
        .into_iter()
        .filter_map(|object| patches.apply(object, namespace).transpose());
    Ok(objects.collect::<Result<_, _>>()?)
}

/// Helm stores what a hook's annotations say beside its manifest.
fn hook_entry(object: &Object, path: &str, text: &str) -> Value {
    let metadata = &object.body["metadata"];
    let annotation =
        |suffix: &str| metadata["annotations"][format!("helm.sh/hook{suffix}")].as_str();
    let list = |suffix: &str| {
        let words = annotation(suffix)?.split(',');
        Some(
            words
                .map(|word| word.trim().to_lowercase().replace("test-success", "test"))
                .collect::<Vec<_>>(),
        )
    };
    let mut entry = json!({
        "name": metadata["name"],
        "kind": object.id.kind,
        "path": path,
        "manifest": text,
        "events": list(""),
        "last_run": {"phase": ""},
        "weight": annotation("-weight").and_then(|weight| weight.parse::<i64>().ok()),
        "delete_policies": list("-delete-policy"),
        "output_log_policies": list("-output-log-policy"),
    });
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    entry
}
