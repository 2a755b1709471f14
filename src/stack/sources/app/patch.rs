//! Merges a user's `patch` into an object.

use serde_json::Value;

use crate::json::merge;

/// Objects merge and `null` removes. Lists whose items all have a `name` merge by it, so that a
/// patch can reach into one container. Any other list is replaced.
pub(super) fn apply(target: &mut Value, patch: Value) {
    merge(target, &patch, merge_by_name);
}

fn merge_by_name(items: &mut Vec<Value>, changes: &[Value]) {
    let all_named =
        |items: &[Value]| !items.is_empty() && items.iter().all(|item| item["name"].is_string());
    if !all_named(items) || !all_named(changes) {
        return changes.clone_into(items);
    }
    for change in changes {
        match items.iter_mut().find(|item| item["name"] == change["name"]) {
            Some(item) => merge(item, change, merge_by_name),
            None => items.push(change.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn merges_named_items_and_replaces_other_lists() {
        let mut pod =
            json!({"gone": 1, "containers": [{"name": "a", "args": ["x"], "image": "i"}]});
        let patch = json!({"gone": null, "new": {"never": null}, "containers": [{"name": "b"}, {"name": "a", "args": ["y"]}]});
        super::apply(&mut pod, patch);
        assert_eq!(
            pod,
            json!({"new": {}, "containers": [{"name": "a", "args": ["y"], "image": "i"}, {"name": "b"}]})
        );
    }
}
