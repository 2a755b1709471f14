//! The container images that an object names.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::workload::{containers, items};
use super::{ObjectId, builtin};

/// With its registry and a tag or a digest, as little else looks like that.
static IN_FULL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^[\w-]+(\.[\w-]+)+(:\d+)?(/[a-z0-9._-]+)+(:[\w.-]+|(:[\w.-]+)?@sha256:\w{64})$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Those of its pods, those that it tells an operator to run, and those in a custom resource.
pub(crate) fn named_by(id: &ObjectId, body: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    if id.is_workload() || !builtin::is_group(&id.api_group) {
        collect(&body["spec"], &mut found);
    }
    found
}

fn collect(value: &Value, found: &mut BTreeSet<String>) {
    let named = [
        &value["image"],
        &value["imageName"],
        &value["image"]["reference"],
    ];
    let named = named.into_iter().filter_map(Value::as_str);
    let passed = containers(value).flat_map(|container| {
        let variables = items(&container["env"]).iter().map(|it| &it["value"]);
        variables
            .chain(items(&container["command"]))
            .chain(items(&container["args"]))
    });
    let passed = passed.filter_map(|it| it.as_str()?.rsplit('=').next());
    let all = named.chain(passed.filter(|it| IN_FULL.is_match(it)));
    found.extend(
        all.filter(|it| !it.is_empty() && !it.contains(char::is_whitespace))
            .map(str::to_owned),
    );
    let fields = value.as_object().into_iter().flat_map(|it| it.values());
    fields.chain(items(value)).for_each(|it| collect(it, found));
}
