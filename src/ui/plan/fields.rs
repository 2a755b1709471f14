//! The lines for an object's fields.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{Detail, Line, at_most, highlights};
use crate::diagnostic::excerpt::{abridged, where_they_differ};
use crate::object::diff::FieldChange;
use crate::plan::{Action, Document, ObjectChange};

const DEPTH: usize = 2;
/// Of the difference between two texts.
const MOST_TEXT_LINES: usize = 40;
const MOST_VALUE_LINES: usize = 20;
const MOST_SCHEMA_FIELDS: usize = 3;

/// One thing that changes in an object. Other objects may have the same.
pub(super) type Difference = Vec<Line>;

pub(super) fn in_full(fields: &[FieldChange]) -> Vec<Line> {
    let lines = fields.iter().flat_map(|field| difference(field, true));
    lines.collect()
}

pub(super) fn of_values(values: &[FieldChange], detail: Detail) -> Vec<Line> {
    let lines = match detail {
        Detail::Summary => Vec::new(),
        Detail::Normal => at_most(
            MOST_VALUE_LINES,
            values.iter().flat_map(|it| difference(it, false)).collect(),
            "lines",
        ),
        Detail::Everything => in_full(values),
    };
    let heading = (!lines.is_empty()).then(|| Line::new(0, None, "values"));
    heading.into_iter().chain(lines).collect()
}

/// A new object's own content, without its labels, annotations and schema.
pub(super) fn of_new(change: &ObjectChange, most: usize) -> Vec<Line> {
    let fields = change.fields();
    let mut content: Vec<_> = fields
        .iter()
        .filter(|field| !field.is_in_schema())
        .collect();
    let is_metadata = |field: &FieldChange| field.path.starts_with("metadata.");
    match most {
        ..=3 => content.retain(|field| !is_metadata(field)),
        _ => content.sort_by_key(|field| is_metadata(field)),
    }
    let lines = content
        .into_iter()
        .flat_map(|field| difference(field, false));
    at_most(most, lines.collect(), "fields")
}

/// What changes in an object that exists, the weightiest first.
pub(super) fn differences(change: &ObjectChange) -> Vec<Difference> {
    let mut fields: Vec<_> = change.changed_fields.iter().collect();
    let schema: Vec<_> = fields
        .extract_if(.., |field| field.is_in_schema())
        .collect();
    let mut differences = rule_differences(change);
    if !differences.is_empty() {
        fields.retain(|field| !field.path.starts_with("rules"));
    }
    fields.sort_by_key(|field| match field.path.rsplit('.').next() {
        Some("image") => 0,
        Some("replicas") => 1,
        _ if field.path.contains("metadata.") => 3,
        _ => 2,
    });
    for run in fields.chunk_by(|one, next| list_of(one).is_some() && list_of(one) == list_of(next))
    {
        differences.extend(list_difference(run).unwrap_or_else(|| {
            let told = run
                .iter()
                .filter(|field| !only_repeats_its_path(field, &fields));
            told.map(|field| difference(field, false)).collect()
        }));
    }
    match schema.len() {
        ..=MOST_SCHEMA_FIELDS => {
            differences.extend(schema.iter().map(|field| difference(field, false)))
        }
        _ => differences.push(schema_difference(&schema)),
    }
    differences
}

/// As `env[PORT].name: "PORT"` does beside `env[PORT].value`.
fn only_repeats_its_path(field: &FieldChange, all: &[&FieldChange]) -> bool {
    let name = field.after.as_ref().or(field.before.as_ref());
    let Some((item, name)) = field
        .path
        .strip_suffix("name")
        .zip(name.and_then(Value::as_str))
    else {
        return false;
    };
    item.ends_with(&format!("[{name}]."))
        && all
            .iter()
            .any(|other| other.path.starts_with(item) && other.path != field.path)
}

/// The path of the list, if the field is an item of one.
fn list_of(field: &FieldChange) -> Option<&str> {
    let (list, index) = field.path.strip_suffix(']')?.rsplit_once('[')?;
    index.parse::<usize>().is_ok().then_some(list)
}

/// An inserted argument shifts all that follow it, and is the only change worth reading.
fn list_difference(items: &[&FieldChange]) -> Option<Vec<Difference>> {
    let list = list_of(items.first()?).filter(|_| items.len() > 1)?;
    let mut items = items.to_vec();
    items.sort_by_key(|item| (item.path.len(), &item.path));
    let before: Vec<_> = items
        .iter()
        .flat_map(|item| &item.before)
        .map(Value::to_string)
        .collect();
    let after: Vec<_> = items
        .iter()
        .flat_map(|item| &item.after)
        .map(Value::to_string)
        .collect();
    // Masked items look alike, so a change among them would pass for none.
    let is_masked = before
        .iter()
        .chain(&after)
        .any(|item| item.contains(crate::secrets::MASK));
    (!is_masked).then(|| item_differences(list, &before, &after))
}

/// The same for a role's rules, which have no names.
fn rule_differences(change: &ObjectChange) -> Vec<Difference> {
    let rules =
        |document: &Option<Document>| Some(highlights::role_rules(&document.as_ref()?.parse()));
    let is_role = change.object.api_group == highlights::RBAC_GROUP;
    let mut changed = change.changed_fields.iter();
    if is_role
        && changed.any(|field| field.path.starts_with("rules"))
        && let Some((before, after)) = rules(&change.before).zip(rules(&change.after))
    {
        return item_differences("rules", &before, &after);
    }
    Vec::new()
}

fn item_differences(list: &str, before: &[String], after: &[String]) -> Vec<Difference> {
    let operations = similar::capture_diff_slices(similar::Algorithm::Myers, before, after);
    let mut differences = Vec::new();
    for (tag, old, new) in operations.iter().map(similar::DiffOp::as_tag_tuple) {
        if tag != similar::DiffTag::Equal {
            let removed = before[old].iter().map(|item| (Action::Delete, item));
            let added = after[new].iter().map(|item| (Action::Create, item));
            let lines = removed
                .chain(added)
                .map(|(action, item)| Line::new(DEPTH, action, format!("{list}[]: {item}")));
            differences.push(lines.collect());
        }
    }
    differences
}

/// A property that leaves a schema is named, since the server then drops it from the resources.
fn schema_difference(fields: &[&FieldChange]) -> Difference {
    let property = |field: &&FieldChange| {
        let (_, path) = field
            .path
            .strip_suffix(".type")?
            .split_once("openAPIV3Schema")?;
        Some(
            path.replace(".properties", "")
                .trim_start_matches('.')
                .to_owned(),
        )
    };
    let added = fields
        .iter()
        .filter(|field| field.before.is_none())
        .filter_map(property);
    let removed = fields
        .iter()
        .filter(|field| field.after.is_none())
        .filter_map(property);
    let removed: BTreeSet<_> = removed.collect();
    let summary = format!(
        "its schema changes in {} places; properties: {} added, {} removed",
        fields.len(),
        added.count(),
        removed.len()
    );
    let outermost = removed.iter().filter(|path| {
        !path
            .match_indices('.')
            .any(|(end, _)| removed.contains(&path[..end]))
    });
    let named = outermost.map(|path| Line::new(DEPTH + 2, Action::Delete, path));
    let mut lines = vec![Line::new(DEPTH, Action::Update, summary)];
    lines.extend(at_most(MOST_SCHEMA_FIELDS, named.collect(), "properties"));
    lines
}

fn difference(field: &FieldChange, in_full: bool) -> Difference {
    let path = &field.path;
    let text = |value: &Option<Value>| {
        value.as_ref().map_or(Some(String::new()), |value| {
            value.as_str().map(str::to_owned)
        })
    };
    let action = match (&field.before, &field.after) {
        (None, _) => Action::Create,
        (_, None) => Action::Delete,
        _ => Action::Update,
    };
    if let Some((old, new)) = text(&field.before).zip(text(&field.after))
        && (in_full || action == Action::Update)
        && (old.contains('\n') || new.contains('\n'))
    {
        let most = if in_full { usize::MAX } else { MOST_TEXT_LINES };
        let mut lines = vec![Line::new(DEPTH, action, format!("{path}:"))];
        lines.extend(at_most(most, text_difference(&old, &new), "lines"));
        return lines;
    }
    let values: Vec<_> = field
        .before
        .iter()
        .chain(&field.after)
        .map(Value::to_string)
        .collect();
    let shown = match values.as_slice() {
        _ if in_full => values.join(" -> "),
        [old, new] => where_they_differ(old, new).join(" -> "),
        _ => abridged(values.concat()),
    };
    vec![Line::new(DEPTH, action, format!("{path}: {shown}"))]
}

fn text_difference(old: &str, new: &str) -> Vec<Line> {
    let difference = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old, new);
    let mut lines = Vec::new();
    for (index, hunk) in difference.grouped_ops(2).iter().enumerate() {
        if index > 0 {
            lines.push(Line::new(DEPTH + 3, None, "..."));
        }
        for line in hunk
            .iter()
            .flat_map(|operation| difference.iter_changes(operation))
        {
            let text = line.value().trim_end_matches('\n');
            lines.push(match line.tag() {
                ChangeTag::Equal => Line::new(DEPTH + 3, None, text),
                ChangeTag::Delete => Line::new(DEPTH + 2, Action::Delete, text),
                ChangeTag::Insert => Line::new(DEPTH + 2, Action::Create, text),
            });
        }
    }
    lines
}
