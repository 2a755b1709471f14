//! Merging JSON, and writing it so that a YAML parser reads it back unchanged, as Helm and the API
//! server need.

use std::fmt::Write;

use serde_json::Value;

/// A JSON merge patch: objects merge and `null` removes. Where a list meets a list, `lists` decides.
pub(crate) fn merge(target: &mut Value, patch: &Value, lists: fn(&mut Vec<Value>, &[Value])) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    merge(fields.entry(key).or_insert(Value::Null), change, lists);
                }
            }
        }
        (Value::Array(items), Value::Array(changes)) => lists(items, changes),
        (target, patch) => json_patch::merge(target, patch),
    }
}

/// One line of JSON, with the characters escaped that YAML refuses or takes for line breaks.
pub(crate) fn as_yaml(value: &Value) -> String {
    let json = value.to_string();
    let troublesome = |character| {
        matches!(
            character,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(troublesome) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if troublesome(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
