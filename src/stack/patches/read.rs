//! From the setting to checked patches.

use serde_json::{Map, Value};

use super::target::{self, Target};
use super::{Edit, Patch, Patches, operations};
use crate::catalog::{Entry, Placed};
use crate::config;
use crate::diagnostic::{Diagnostic, Diagnostics};

const EXAMPLE: &str = "write `patches = [{ target = { kind = \"Deployment\" }, merge = { spec = { replicas = 3 } } }]`";
const KEYS: [&str; 4] = ["target", "merge", "operations", "file"];
const TARGET_KEYS: [&str; 5] = ["api_group", "kind", "name", "namespace", "label_selector"];
const OPERATION_KEYS: [&str; 4] = ["op", "path", "value", "from"];

/// The user's patches and then the folder's, so that messages number the user's as they are written.
pub(crate) fn with_folders(
    users: Option<Placed<config::Value>>,
    folders: Option<Entry>,
    found: &mut Diagnostics,
) -> Option<Placed<config::Value>> {
    let folders = folders.and_then(|entry| {
        let (value, span) = (found.keep(entry.evaluate())?, entry.value_span().clone());
        (value.items().is_none_or(|it| !it.is_empty())).then_some(Placed { value, span })
    });
    match (users.filter(|it| !it.value.is_null()), folders) {
        (Some(users), Some(folders)) => match (users.value.items(), folders.value.items()) {
            (Some(first), Some(second)) => Some(Placed {
                value: config::Value::tuple(first.iter().chain(second).cloned())
                    .marked(users.value.sensitive),
                span: users.span,
            }),
            (None, _) => Some(users),
            (_, None) => Some(folders),
        },
        (users, folders) => users.or(folders),
    }
}

/// `setting` is from [`super::with_files`]. Patches that are not known yet are left out.
pub(crate) fn read(setting: &Placed<config::Value>) -> Result<Patches, Diagnostics> {
    let Placed { value, span } = setting;
    if value.is_null() || value.is_unknown() {
        return Ok(Patches::default());
    }
    let items = value.items().ok_or_else(|| {
        Diagnostic::error("`patches` must be a list")
            .at(span)
            .help(EXAMPLE)
    })?;
    let (mut patches, mut found) = (Vec::new(), Diagnostics::default());
    for (number, item) in (1..).zip(items) {
        let Some(written) = item.to_json() else {
            continue;
        };
        let span = item.span.as_ref().unwrap_or(span);
        let parts =
            parts(&written).map_err(|error| error.about(format!("patch {number}")).at(span));
        let parts = found.keep(parts).into_iter().flatten();
        patches.extend(parts.map(|(target, edit)| Patch {
            number,
            target,
            edit,
            written: written.clone(),
            span: span.clone(),
            has_matched: false.into(),
        }));
    }
    found.or_value(Patches {
        list: patches,
        ..Patches::default()
    })
}

fn parts(written: &Value) -> Result<Vec<(Target, Edit)>, Diagnostic> {
    if written.get("patch").or(written.get("path")).is_some() {
        return Err(
            Diagnostic::error("a patch's content goes in `merge` or `operations`")
                .help("for one that is YAML already, write `file = \"patch.yaml\"`"),
        );
    }
    fields(written, "a patch", &KEYS)?;
    let edits = match (&written["merge"], &written["operations"], &written["file"]) {
        (merge @ Value::Object(_), Value::Null, Value::Null) => vec![Edit::Merge(merge.clone())],
        (Value::Null, Value::Array(list), Value::Null) if !list.is_empty() => {
            vec![checked_operations(list)?]
        }
        (Value::Null, Value::Null, Value::Array(documents)) => documents
            .iter()
            .map(of_document)
            .collect::<Result<_, _>>()?,
        _ => {
            return Err(Diagnostic::error(
                "it needs either `merge`, an object, or `operations`, a list, or `file`, a path",
            )
            .help(EXAMPLE));
        }
    };
    if edits.len() > 1 && !written["target"].is_null() {
        return Err(
            Diagnostic::error("its file has several patches, so it takes no `target`")
                .help("give each of them a `kind` and a `metadata.name`, or a file of its own"),
        );
    }
    let with_target = |edit: Edit| {
        let target = match (&written["target"], &edit) {
            (Value::Null, Edit::Merge(merge) | Edit::SpeltMerge(merge, _)) => named_by(merge)?,
            (Value::Null, Edit::Operations(_)) => named_by(&Value::Null)?,
            (target, _) => written_target(target)?,
        };
        Ok((target, edit))
    };
    edits.into_iter().map(with_target).collect()
}

fn of_document(pair: &Value) -> Result<Edit, Diagnostic> {
    match &pair[0] {
        merge @ Value::Object(_) => Ok(Edit::SpeltMerge(merge.clone(), pair[1].clone())),
        Value::Array(list) if !list.is_empty() => checked_operations(list),
        _ => Err(Diagnostic::error(
            "its file must hold a part of an object, or a list of operations",
        )),
    }
}

fn checked_operations(list: &[Value]) -> Result<Edit, Diagnostic> {
    for operation in list {
        fields(operation, "an operation", &OPERATION_KEYS)?;
        operations::parse(operation).map_err(|error| {
            Diagnostic::error(format!("this is not an RFC 6902 operation: {error}"))
                .help("write `{ op = \"replace\", path = \"/spec/replicas\", value = 3 }`")
        })?;
    }
    Ok(Edit::Operations(list.to_vec()))
}

fn fields<'a>(
    value: &'a Value,
    what: &str,
    known: &[&str],
) -> Result<&'a Map<String, Value>, Diagnostic> {
    let fields = (value.as_object())
        .ok_or_else(|| Diagnostic::error(format!("{what} must be an object")).help(EXAMPLE))?;
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(Diagnostic::error(format!("{what} has no `{key}`")).suggest(key, known)),
        None => Ok(fields),
    }
}

fn written_target(written: &Value) -> Result<Target, Diagnostic> {
    let fields = fields(written, "a target", &TARGET_KEYS)?;
    if let Some((key, _)) = fields
        .iter()
        .find(|(_, value)| !value.is_string() && !value.is_null())
    {
        return Err(Diagnostic::error(format!(
            "the target's `{key}` must be a string"
        )));
    }
    let invalid = |error: anyhow::Error| Diagnostic::error(error.to_string());
    let pattern = |key: &str| {
        written[key]
            .as_str()
            .map(target::pattern)
            .transpose()
            .map_err(invalid)
    };
    Ok(Target {
        api_group: pattern("api_group")?,
        kind: pattern("kind")?,
        name: pattern("name")?,
        namespace: pattern("namespace")?,
        labels: target::label_selector(written["label_selector"].as_str().unwrap_or_default())
            .map_err(invalid)?,
    })
}

/// With no target, a merge is for the object that it names itself.
fn named_by(merge: &Value) -> Result<Target, Diagnostic> {
    let exactly = |text: Option<&str>| target::pattern(&regex::escape(text?)).ok();
    let group = merge["apiVersion"]
        .as_str()
        .map(|version| version.rsplit_once('/').map_or("", |(group, _)| group));
    let target = Target {
        api_group: exactly(group),
        kind: exactly(merge["kind"].as_str()),
        name: exactly(merge["metadata"]["name"].as_str()),
        namespace: exactly(merge["metadata"]["namespace"].as_str()),
        labels: Vec::new(),
    };
    match target.kind.is_some() && target.name.is_some() {
        true => Ok(target),
        false => Err(Diagnostic::error(
            "it needs a `target`, or a `merge` with `kind` and `metadata.name`",
        )
        .help(EXAMPLE)),
    }
}
