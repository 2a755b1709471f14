//! `{ file = "patch.yaml" }`: a patch that is written for kustomize.

use serde_json::Value as Json;

use crate::catalog::{Placed, resolve_path};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::stack::documents;
use crate::stack::inputs::{Inputs, no_such_path};
use crate::yaml::{self, Scalars};

/// The setting, with each `file` replaced by a pair for each of its documents: what it means, and
/// how its scalars are spelt. That way the secrets of an encrypted file are marked like any others.
pub(crate) fn with_files(
    setting: Placed<Value>,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Placed<Value> {
    let Placed { value, span } = setting;
    let names_file = |item: &Value| item.fields().is_some_and(|it| it.contains_key("file"));
    let Some(items) = value.items().filter(|items| items.iter().any(names_file)) else {
        return Placed { value, span };
    };
    let mut with_file = |(number, item): (usize, &Value)| {
        let Some(mut fields) = item.fields().cloned() else {
            return Some(item.clone());
        };
        if let Some(file) = (fields.get_mut("file")).filter(|it| !it.is_null() && !it.is_unknown())
        {
            let place = item.span.as_ref().unwrap_or(&span);
            let content = content(file, &span, inputs);
            *file =
                found.keep(content.map_err(|it| it.about(format!("patch {number}")).at(place)))?;
        }
        Some(
            Value::object(fields)
                .marked(item.sensitive)
                .at(item.span.clone()),
        )
    };
    let items: Vec<_> = (1..)
        .zip(items)
        .map(|item| with_file(item).unwrap_or_else(Value::unknown))
        .collect();
    Placed {
        value: Value::tuple(items).marked(value.sensitive),
        span,
    }
}

fn content(file: &Value, span: &Span, inputs: &Inputs) -> Result<Value, Diagnostic> {
    let written = (file.as_str())
        .ok_or_else(|| Diagnostic::error("`file` must be a path, such as \"patch.yaml\""))?;
    let path = resolve_path(written, span);
    if !path.is_file() {
        return Err(no_such_path("file", &path));
    }
    let source = inputs.source(&path)?;
    let (documents, encrypted) = documents::read(&source, inputs)?;
    if documents.is_empty() {
        let empty = Diagnostic::error(format!("{} holds no patch", source.name));
        return Err(empty.help("restore the file, or remove the patch"));
    }
    let decrypted = encrypted
        .as_ref()
        .map(|it| inputs.store.vault.text(it))
        .transpose()?;
    let read = |scalars| {
        let documents = yaml::documents_with(decrypted.as_deref().unwrap_or(&source.text), scalars)
            .map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", source.name)))?;
        Ok::<_, Diagnostic>(match &encrypted {
            Some(file) => file.marked(&documents),
            None => documents.iter().map(Value::from_json).collect(),
        })
    };
    // kustomize reads a list of operations as kubectl would.
    let meant = match documents.iter().all(Json::is_array) {
        true => read(Scalars::Kubectl)?,
        false => read(Scalars::Kustomize)?,
    };
    let pairs = meant.into_iter().zip(read(Scalars::Text)?);
    Ok(Value::tuple(
        pairs.map(|(meant, spelt)| Value::tuple([meant, spelt])),
    ))
}

/// kustomize keeps the quotes of the field that it patches, so `value: 1.10` over `value: "1.9"` is
/// text. So is every label and annotation.
pub(super) fn with_quotes_of(object: &Json, merge: &Json, spelt: &Json) -> Json {
    let mut merge = merge.clone();
    requote(&mut merge, spelt, object);
    for pointer in ["/metadata/labels", "/metadata/annotations"] {
        if let Some((map, texts)) = merge.pointer_mut(pointer).zip(spelt.pointer(pointer)) {
            map.clone_from(texts);
        }
    }
    merge
}

fn requote(merge: &mut Json, spelt: &Json, old: &Json) {
    match merge {
        Json::Object(fields) => {
            (fields.iter_mut()).for_each(|(key, field)| requote(field, &spelt[key], &old[key]));
        }
        Json::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let mut olds = old.as_array().into_iter().flatten();
                if let Some(old) =
                    olds.find(|it| it["name"].is_string() && it["name"] == item["name"])
                {
                    requote(item, &spelt[index], old);
                }
            }
        }
        Json::Number(_) | Json::Bool(_) if old.as_str().is_some_and(yaml::needs_quotes) => {
            merge.clone_from(spelt);
        }
        _ => {}
    }
}
