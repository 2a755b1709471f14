//! Server-side apply removes only the fields that its own manager applied. To be rid of another
//! field, we first note it as ours.

use serde_json::{Value, json};

use super::diff::{self, FieldChange};
use super::fields::{entries, is_from, owned_set, selects, unite};

/// How validation says that a field can't stand beside another.
const EXCLUDES: [&str; 4] = [
    "may not be specified when",
    "may not be used when",
    "only allowed for",
    "mutually exclusive",
];
/// How it says that only one of several fields may be set. It may name any of them.
const ONE_OF: [&str; 2] = ["more than 1", "more than one"];

/// The fields of a live object that are to become ours before we apply it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Handover {
    /// All that these managers set.
    pub predecessors: Vec<String>,
    pub stale: Vec<StaleField>,
    /// The server can no longer convert what is noted under these API versions.
    pub retired_versions: Vec<String>,
}

/// One field that must go, and that is not ours.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StaleField {
    /// Its path as a field set spells it.
    members: Vec<String>,
    /// An item of ours takes its place.
    is_succeeded: bool,
}

impl Handover {
    pub(crate) fn is_empty(&self) -> bool {
        self.predecessors.is_empty() && self.stale.is_empty() && self.retired_versions.is_empty()
    }

    /// The `managedFields` in which `manager` has applied all of it, so that its next apply removes
    /// the fields that it leaves out.
    pub(crate) fn managed_fields(&self, live: &Value, manager: &str) -> Value {
        let merged = [&self.predecessors[..], &[manager.to_owned()]].concat();
        let mut ours = owned_set(live, &merged);
        let mut others: Vec<_> = entries(live).cloned().collect();
        others.retain(|entry| !is_from(entry, &merged));
        for StaleField { members, .. } in &self.stale {
            let nest = |inner, member: &String| json!({member: inner});
            unite(&mut ours, &members.iter().rfold(json!({}), nest));
            (others.iter_mut()).for_each(|entry| disown(&mut entry["fieldsV1"], members));
        }
        for entry in &mut others {
            if self
                .retired_versions
                .iter()
                .any(|it| entry["apiVersion"] == **it)
            {
                entry["apiVersion"] = live["apiVersion"].clone();
            }
        }
        others.push(json!({
            "manager": manager,
            "operation": "Apply",
            "apiVersion": live["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": ours,
        }));
        others.into()
    }

    /// The object without the stale fields.
    pub(crate) fn applied_to(&self, mut object: Value) -> Value {
        (self.stale.iter()).for_each(|field| remove(&mut object, &field.members));
        object
    }

    /// The live fields that go with nothing in their place.
    pub(crate) fn removals(&self, live: &Value) -> Vec<FieldChange> {
        let mut left = live.clone();
        for field in self.stale.iter().filter(|field| !field.is_succeeded) {
            remove(&mut left, &field.members);
        }
        let mut removals = diff::between(live, &left);
        removals.retain(|it| it.after.is_none());
        removals
    }
}

impl StaleField {
    pub(super) fn child(&self, member: String) -> Self {
        Self {
            members: [&self.members[..], &[member]].concat(),
            is_succeeded: false,
        }
    }

    fn field(&self, key: &str) -> Self {
        self.child(format!("f:{key}"))
    }

    pub(super) fn succeeded(mut self) -> Self {
        self.is_succeeded = true;
        self
    }
}

/// Those by which Flux or Argo CD could still prune an object that is adopted, whoever has set them.
pub(crate) fn tracking_marks(live: &Value, body: &Value) -> Vec<StaleField> {
    let has = |object: &Value, (map, key): &(&str, &str)| !object["metadata"][map][key].is_null();
    let left = super::reconciler::TRACKING_MARKS
        .iter()
        .filter(|it| has(live, it) && !has(body, it));
    left.map(|(map, key)| {
        StaleField::default()
            .field("metadata")
            .field(map)
            .field(key)
    })
    .collect()
}

fn remove(value: &mut Value, members: &[String]) {
    let Some((first, rest)) = members.split_first() else {
        return;
    };
    let name = first.get(2..).unwrap_or_default();
    match value {
        Value::Object(fields) if rest.is_empty() => drop(fields.remove(name)),
        Value::Object(fields) => (fields.get_mut(name).into_iter()).for_each(|it| remove(it, rest)),
        Value::Array(items) => {
            let selector = serde_json::from_str(name).unwrap_or_default();
            items.retain(|item| !rest.is_empty() || !selects(&selector, item));
            let chosen = items.iter_mut().filter(|item| selects(&selector, item));
            chosen.for_each(|item| remove(item, rest));
        }
        _ => {}
    }
}

/// The keys that `managers` applied as `stringData`, and that `body` no longer has. The server
/// stores them under `data`, where nobody owns them.
pub(crate) fn stale_secret_keys(
    live: &Value,
    body: &Value,
    managers: &[String],
) -> Vec<StaleField> {
    let owned = owned_set(live, managers);
    let members = owned["f:stringData"].as_object().into_iter().flatten();
    let keys = members.filter_map(|(member, _)| member.strip_prefix("f:"));
    keys.filter(|key| body["data"][key].is_null() && !live["data"][key].is_null())
        .map(|key| StaleField::default().field("data").field(key))
        .collect()
}

/// The live fields that `body` does not set and that cause the server's `complaint` about `field`,
/// such as `spec.strategy.rollingUpdate`: a default that nobody set, or the rival of one of ours.
pub(crate) fn blockers(
    live: &Value,
    body: &Value,
    field: &str,
    complaint: &str,
) -> Vec<StaleField> {
    let says = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
    let mut all_owned = json!({});
    entries(live).for_each(|entry| unite(&mut all_owned, &entry["fieldsV1"]));
    let (mut theirs, mut ours, mut owned) = (live, body, &all_owned);
    let mut path = StaleField::default();
    let mut parts = field.split(['.', '[']).peekable();
    while let Some(part) = parts.next() {
        if let Some(index) = part.strip_suffix(']') {
            ours = &ours[index.parse().unwrap_or(usize::MAX)];
            let Some((member, position)) = same_item(theirs, ours, owned) else {
                break;
            };
            (theirs, owned) = (&theirs[position], &owned[member]);
            path = path.child(member.clone());
            continue;
        }
        let member = format!("f:{part}");
        if ours[part].is_null() {
            let gives_way = owned[&member].is_null() || says(&EXCLUDES) || says(&ONE_OF);
            return Vec::from_iter(
                (gives_way && !theirs[part].is_null()).then(|| path.field(part)),
            );
        }
        if parts.peek().is_none() {
            let is_rival = |key: &str, value: &Value| match part {
                "valueFrom" if says(&EXCLUDES) => key == "value",
                _ => says(&ONE_OF) && value.is_object(),
            };
            let siblings = theirs.as_object().into_iter().flatten();
            let rivals =
                siblings.filter(|(key, value)| ours[key].is_null() && is_rival(key, value));
            return rivals.map(|(key, _)| path.field(key)).collect();
        }
        (theirs, ours, owned) = (&theirs[part], &ours[part], &owned[&member]);
        path = path.field(part);
    }
    Vec::new()
}

/// The member of a list's field set that names `item`, and where the live list has that item.
fn same_item<'a>(live: &Value, item: &Value, set: &'a Value) -> Option<(&'a String, usize)> {
    set.as_object()?.keys().find_map(|member| {
        let selector: Value = serde_json::from_str(member.strip_prefix("k:")?).ok()?;
        let position = (live.as_array()?.iter()).position(|it| selects(&selector, it))?;
        (item.is_object() && selects(&selector, item)).then_some((member, position))
    })
}

/// A member that is left empty goes too, or it would stand for the whole field.
fn disown(set: &mut Value, members: &[String]) {
    let (Some(set), Some((first, rest))) = (set.as_object_mut(), members.split_first()) else {
        return;
    };
    let is_gone = set.get_mut(first).is_some_and(|inner| {
        let had_members = *inner != json!({});
        disown(inner, rest);
        rest.is_empty() || had_members && *inner == json!({})
    });
    if is_gone {
        set.remove(first);
    }
}

#[cfg(test)]
mod tests {
    use super::super::fields::{is_managed_by, project};
    use super::*;

    fn live() -> Value {
        let web =
            |fields: Value| json!({"f:spec": {"f:containers": {"k:{\"name\":\"web\"}": fields}}});
        json!({
            "apiVersion": "v1",
            "metadata": {"managedFields": [
                {"manager": "old", "fieldsV1": web(json!({"f:name": {}, "f:args": {}}))},
                {"manager": "editor", "fieldsV1": web(json!({"f:probe": {"f:httpGet": {}, "f:period": {}}}))},
                {"manager": "old", "subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
            ]},
            "spec": {"replicas": 3, "rollingUpdate": {"surge": 1}, "containers": [
                {"name": "sidecar"},
                {"name": "web", "args": ["a"], "probe": {"httpGet": {"port": 1}, "period": 5}},
            ]},
        })
    }

    fn stale(field: &str, complaint: &str) -> Handover {
        let body = json!({"spec": {"containers": [{"name": "web", "probe": {"tcpSocket": {}}}]}});
        Handover {
            stale: blockers(&live(), &body, field, complaint),
            ..Handover::default()
        }
    }

    #[test]
    fn a_predecessor_keeps_only_its_subresources() {
        let handover = Handover {
            predecessors: vec!["old".into()],
            ..Handover::default()
        };
        let mut live = live();
        live["metadata"]["managedFields"] = handover.managed_fields(&live, "ours");
        assert_eq!(
            project(&live, &owned_set(&live, &["ours"])),
            json!({"spec": {"containers": [{"name": "web", "args": ["a"]}]}})
        );
        assert_eq!(live["metadata"]["managedFields"][1]["subresource"], "scale");
        assert!(!is_managed_by(&live, &["old"]));
    }

    #[test]
    fn a_default_gives_way_and_a_field_that_somebody_set_does_not() {
        let after = stale("spec.rollingUpdate", "wrong").applied_to(live());
        assert!(after["spec"]["rollingUpdate"].is_null());
        assert!(stale("spec.replicas", "wrong").is_empty());
    }

    #[test]
    fn the_rival_of_one_of_our_fields_gives_way_whoever_set_it() {
        let handover = stale("spec.containers[0].probe.tcpSocket", "more than 1 handler");
        let mut live = live();
        assert_eq!(
            handover.applied_to(live.clone())["spec"]["containers"][1]["probe"],
            json!({"period": 5})
        );
        live["metadata"]["managedFields"] = handover.managed_fields(&live, "ours");
        let probe = |manager| {
            project(&live, &owned_set(&live, &[manager]))["spec"]["containers"][0]["probe"].take()
        };
        assert_eq!(probe("ours"), json!({"httpGet": {"port": 1}}));
        assert_eq!(probe("editor"), json!({"period": 5}));
    }
}
