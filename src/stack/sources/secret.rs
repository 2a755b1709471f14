//! `source = "secret"`: one Secret. Its generated keys get their values when a plan is made.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Rendered, Request, Source};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::object::Object;
use crate::object::generated::{self, Recipe, Recipes};
use crate::stack::model::ObjectOutput;

const DEFAULT_LENGTH: usize = 32;
const LENGTHS: RangeInclusive<usize> = 8..=4096;
const EXAMPLE: &str = "write `generate = { password = { length = 32 } }`";

pub(super) const SOURCE: Source = Source::new(render);

fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    let (settings, member) = (request.settings, request.member);
    let mut rendered = Rendered::default();
    let fields = |name: &str| {
        let value = settings.values.get(name).filter(|it| !it.is_null());
        let fields = value.map_or(Ok(BTreeMap::new()), |it| {
            it.fields().cloned().ok_or_else(|| {
                let refusal =
                    format!("`{name}` must be a map whose keys are known before the apply");
                Diagnostic::error(refusal).at(settings.place(name))
            })
        });
        fields.map_err(|error| error.help(EXAMPLE))
    };
    if request.has_mistakes {
        rendered.has_untold_outputs = true;
        return rendered;
    }
    let mut given = found.keep(fields("data")).unwrap_or_default();
    given.retain(|_, value| !value.is_null());
    let mut recipes = Recipes::new();
    for (key, written) in found.keep(fields("generate")).unwrap_or_default() {
        let about = |error: Diagnostic| {
            let place = written.span.as_ref().unwrap_or(settings.place("generate"));
            error.about(format!("the generated key `{key}`")).at(place)
        };
        if given.contains_key(&key) {
            let both = Diagnostic::error("`data` has it too").help("remove one of them");
            found.push(about(both));
        }
        let recipe = found.keep(recipe(&written).map_err(about));
        recipes.extend(recipe.map(|it| (key, it)));
    }
    let name = settings.text("name").unwrap_or(&member.name);
    for key in given.keys().chain(recipes.keys()) {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
        if key.is_empty() || !key.chars().all(is_allowed) {
            let invalid = Diagnostic::error(format!("{key:?} cannot be a key of a Secret"));
            found.push(invalid.help("use letters, digits, `-`, `_` and `.`"));
        }
        let output = ObjectOutput {
            kind: "Secret".into(),
            name: name.to_owned(),
            namespace: member.namespace.clone(),
            path: vec!["data".into(), key.clone()],
            is_base64: true,
        };
        rendered.outputs.insert(key.clone(), output);
    }
    if rendered.outputs.is_empty() && !found.has_errors() {
        found.push(
            Diagnostic::error("the Secret has no key").help(format!("set `data`, or {EXAMPLE}")),
        );
    }
    given
        .values()
        .for_each(|it| note_if_written_out(it, request));
    if request.is_whole {
        let data = given
            .iter()
            .map(|(key, value)| (key, STANDARD.encode(value.as_str().unwrap_or_default())));
        let map = |name| {
            settings
                .json(name)
                .filter(|it| it.is_object())
                .unwrap_or(json!({}))
        };
        let mut body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "labels": map("labels"), "annotations": map("annotations")},
            "type": settings.text("type"),
            "data": BTreeMap::from_iter(data),
        });
        generated::note(&mut body, &recipes);
        let object = Object::new(body).map_err(|error| Diagnostic::error(error.to_string()));
        rendered.add(found.keep(object), "its settings");
    }
    rendered
}

/// Every key is a sensitive output. A user name such as `shop` must not be hidden wherever that word appears.
fn note_if_written_out(value: &Value, request: &Request) {
    let place = request.settings.place("data");
    let written = place
        .source
        .text
        .get(place.range.clone())
        .unwrap_or_default();
    if let Some(text) = value.as_str().filter(|_| !value.sensitive)
        && written.contains(&format!("{text:?}"))
    {
        request.cluster_inputs.inputs.secrets.note_as_public(text);
    }
}

fn recipe(written: &Value) -> Result<Recipe, Diagnostic> {
    const KEYS: [&str; 2] = ["length", "characters"];
    let fields =
        (written.fields()).ok_or_else(|| Diagnostic::error("expected an object").help(EXAMPLE))?;
    if let Some(key) = fields.keys().find(|it| !KEYS.contains(&it.as_str())) {
        return Err(Diagnostic::error(format!("it has no setting `{key}`")).suggest(key, KEYS));
    }
    let set = |key: &str| fields.get(key).filter(|it| !it.is_null());
    let length = set("length").map_or(Some(DEFAULT_LENGTH), |it| it.as_i64()?.try_into().ok());
    let length = length.filter(|it| LENGTHS.contains(it)).ok_or_else(|| {
        let (least, most) = LENGTHS.into_inner();
        Diagnostic::error(format!(
            "`length` must be a whole number from {least} to {most}"
        ))
    })?;
    let characters = set("characters").map(|it| {
        let distinct = BTreeSet::from_iter(it.as_str().unwrap_or_default().chars());
        match distinct.len() {
            0 | 1 => Err(Diagnostic::error(
                "`characters` must be a string of at least two different characters",
            )),
            _ => Ok(String::from_iter(distinct)),
        }
    });
    let characters = characters.transpose()?;
    Ok(Recipe { length, characters })
}
