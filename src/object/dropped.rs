//! The live fields that a stack has set and no longer sets, where server-side apply would leave them:
//! it removes a field only if nobody else has set it too.

use serde_json::{Value, json};

use super::ObjectId;
use super::fields::{entries, is_from, selects, unite};
use super::handover::StaleField;

/// What tells a list's items apart in a path, where there is no field set to say so.
const ITEM_KEYS: [&str; 5] = ["mountPath", "containerPort", "port", "ip", "name"];

/// The path of each field that a manifest sets. An edit takes a field out of its manager's set, so
/// only these tell later that it was ours.
pub(crate) fn paths(id: &ObjectId, body: &Value) -> Vec<String> {
    fn collect(path: &str, value: &Value, found: &mut Vec<String>) {
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(key, field)| Some((field_path(path, key), field)));
        let items = value.as_array().into_iter().flatten();
        let items = items.map(|item| Some((item_path(path, item)?, item)));
        for (path, child) in fields.chain(items).flatten() {
            if !child.is_null() {
                collect(&path, child, found);
                found.push(path);
            }
        }
    }
    let mut found = Vec::new();
    match id.is_definition() {
        // Its schema runs to thousands of fields, and is replaced as a whole.
        true => collect("/metadata", &body["metadata"], &mut found),
        false => collect("", body, &mut found),
    }
    found
}

fn field_path(parent: &str, key: &str) -> String {
    format!("{parent}/{key}")
}

fn item_path(list: &str, item: &Value) -> Option<String> {
    let key = ITEM_KEYS.iter().find_map(|key| item.get(key))?;
    Some(format!("{list}[{key}]"))
}

/// What the stack has done to an object before.
pub(crate) struct Past<'a> {
    pub id: &'a ObjectId,
    /// Those by which it applies.
    pub managers: &'a [&'a str],
    /// Whether it has set the field at one of [`paths`].
    pub has_set: &'a dyn Fn(&str) -> bool,
}

/// `ignored` are the paths of `ignore_fields`, which are left to others.
pub(crate) fn find(
    live: &Value,
    body: &Value,
    ignored: &[Vec<String>],
    past: &Past<'_>,
) -> Vec<StaleField> {
    let [mut ours, mut theirs, mut scaled] = [(); 3].map(|()| json!({}));
    for entry in entries(live) {
        let by_hand = (entry["manager"].as_str()).is_some_and(|it| it.starts_with("kubectl"));
        let set = match is_from(entry, past.managers) && entry["operation"] == "Apply" {
            true => &mut ours,
            false if entry["subresource"] == "scale" && !by_hand => &mut scaled,
            false => &mut theirs,
        };
        unite(set, &entry["fieldsV1"]);
    }
    let top = Node {
        field: StaleField::default(),
        path: String::new(),
        live,
        wanted: body,
        ours: &ours,
        theirs: &theirs,
        scaled: &scaled,
        ignored: ignored.iter().map(Vec::as_slice).collect(),
        is_indivisible: false,
    };
    let mut found = Vec::new();
    top.visit(past, &mut found);
    found
}

/// One field of the live object, with the same place in the manifest and in the field sets.
struct Node<'a> {
    field: StaleField,
    path: String,
    live: &'a Value,
    wanted: &'a Value,
    ours: &'a Value,
    theirs: &'a Value,
    /// An autoscaler's. Taking `replicas` out of a manifest is how one is given its way.
    scaled: &'a Value,
    ignored: Vec<&'a [String]>,
    /// What others have put into it means nothing without our part.
    is_indivisible: bool,
}

impl<'a> Node<'a> {
    fn visit(&self, past: &Past<'_>, found: &mut Vec<StaleField>) {
        if self.is_ignored() || ["/status", "/metadata/finalizers"].contains(&self.path.as_str()) {
            return;
        }
        if self.wanted.is_null() && self.was_ours(past) {
            found.extend((!self.is_ours_alone()).then(|| self.field.clone()));
            return;
        }
        let children = self.children();
        for child in &children {
            match self.is_edited_item(child, &children, past) {
                true => found.push(child.field.clone().succeeded()),
                false => child.visit(past, found),
            }
        }
    }

    fn is_ignored(&self) -> bool {
        self.ignored.iter().any(|rest| rest.is_empty())
    }

    fn is_ours_alone(&self) -> bool {
        !self.ours.is_null() && self.theirs.is_null()
    }

    fn was_ours(&self, past: &Past<'_>) -> bool {
        let children = match self.is_indivisible {
            true => Vec::new(),
            false => self.children(),
        };
        match children.is_empty() {
            _ if self.is_ignored() => false,
            true => self.scaled.is_null() && (!self.ours.is_null() || (past.has_set)(&self.path)),
            false => children.iter().all(|child| child.was_ours(past)),
        }
    }

    /// An edit of an item's key, such as a port's number, makes it another item, and not ours.
    fn is_edited_item(&self, item: &Self, items: &[Self], past: &Past<'_>) -> bool {
        let (is_named, theirs) = (!item.live["name"].is_null(), item.live);
        let is_edit_of = |ours: &Value| {
            let is_namesake = ours.is_object() && ours["name"] == theirs["name"];
            let is_missing = items.iter().all(|other| other.wanted != ours);
            let was_set = item_path(&self.path, ours).is_some_and(|path| (past.has_set)(&path));
            // The server would refuse these pairs of ports.
            let clashes = self.path.ends_with("/ports") && is_namesake && is_named
                || self.path == "/spec/ports"
                    && past.id.is("", "Service")
                    && (!is_named
                        || ours["name"].is_null()
                        || ours["nodePort"].is_number() && ours["nodePort"] == theirs["nodePort"]);
            clashes || is_namesake && is_missing && (is_named || was_set)
        };
        item.wanted.is_null()
            && !item.is_ignored()
            && !item.is_ours_alone()
            && (self.wanted.as_array().into_iter().flatten()).any(is_edit_of)
    }

    /// None for a value that is owned only as a whole.
    fn children(&self) -> Vec<Self> {
        let sets = [self.ours, self.theirs].map(Value::as_object);
        let members = || sets.into_iter().flatten().flat_map(|set| set.keys());
        if sets.iter().any(Option::is_some) && members().next().is_none() {
            return Vec::new();
        }
        let fields = self.live.as_object().into_iter().flatten();
        let fields = fields.map(|(key, live)| Self {
            path: field_path(&self.path, key),
            wanted: &self.wanted[key],
            is_indivisible: key.ends_with("Probe"),
            ..self.child(format!("f:{key}"), live, &|part| part == key)
        });
        let selectors: Vec<(&String, Value)> = (members().filter(|_| self.live.is_array()))
            .filter_map(|member| Some((member, serde_json::from_str(member.get(2..)?).ok()?)))
            .collect();
        let items = self.live.as_array().into_iter().flatten().enumerate();
        let items = items.filter_map(|(index, live)| {
            let (member, selector) = selectors.iter().find(|(_, it)| selects(it, live))?;
            let mut wanted = self.wanted.as_array().into_iter().flatten();
            let is_meant = |part: &str| live["name"] == part || part == index.to_string();
            Some(Self {
                path: item_path(&self.path, live).unwrap_or_else(|| field_path(&self.path, member)),
                wanted: (wanted.find(|it| selects(selector, it))).unwrap_or(&Value::Null),
                is_indivisible: true,
                ..self.child((*member).clone(), live, &is_meant)
            })
        });
        fields.chain(items).collect()
    }

    fn child(&self, member: String, live: &'a Value, is_meant: &dyn Fn(&str) -> bool) -> Self {
        let ignored = self.ignored.iter().filter_map(|path| path.split_first());
        let ignored = ignored.filter(|(part, _)| *part == "*" || is_meant(part));
        Self {
            path: String::new(),
            live,
            wanted: &Value::Null,
            ours: &self.ours[&member],
            theirs: &self.theirs[&member],
            scaled: &self.scaled[&member],
            ignored: ignored.map(|(_, rest)| rest).collect(),
            is_indivisible: false,
            field: self.field.child(member),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::handover::Handover;
    use super::*;

    /// What is left of `spec`, which we set as `before`, once we apply an empty one.
    fn left(before: Value, spec: Value, sets: &[(&str, Value)], ignored: &[&str]) -> Value {
        let entry = |(manager, set): &(&str, Value)| {
            let subresource = manager.ends_with("scaler").then_some("scale");
            json!({"manager": manager, "operation": "Apply", "subresource": subresource, "fieldsV1": {"f:spec": set}})
        };
        let managed: Value = sets.iter().map(entry).collect();
        let live = json!({"metadata": {"managedFields": managed}, "spec": spec});
        let id = &ObjectId::new("", "", "", "");
        let set = paths(id, &json!({"spec": before}));
        let past = Past {
            id,
            managers: &["ours"],
            has_set: &|path| set.iter().any(|it| it == path),
        };
        let split = |path: &&str| path.split('.').map(String::from).collect();
        let ignored: Vec<_> = ignored.iter().map(split).collect();
        let handover = Handover {
            stale: find(&live, &json!({"spec": {}}), &ignored, &past),
            ..Handover::default()
        };
        handover.applied_to(live)["spec"].take()
    }

    #[test]
    fn of_a_map_only_our_keys_go_and_the_map_with_its_last() {
        let sets = [("editor", json!({"f:map": {".": {}, "f:a": {}, "f:b": {}}}))];
        let live = json!({"map": {"a": 2, "b": 2}});
        assert_eq!(
            left(json!({"map": {"a": 1}}), live.clone(), &sets, &[]),
            json!({"map": {"b": 2}})
        );
        assert_eq!(left(live.clone(), live, &sets, &[]), json!({}));
    }

    #[test]
    fn an_autoscalers_replicas_and_an_ignored_field_stay() {
        let (live, set) = (json!({"replicas": 5}), json!({"f:replicas": {}}));
        let after = |other, ignored| {
            let sets = [("ours", set.clone()), (other, set.clone())];
            left(live.clone(), live.clone(), &sets, ignored)
        };
        assert_eq!(after("editor", &[]), json!({}));
        assert_eq!(after("editor", &["spec.replicas"]), live);
        assert_eq!(after("autoscaler", &[]), live);
    }
}
