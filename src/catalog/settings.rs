//! Reads what a user wrote against a folder's schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::body::{Body, declared_twice};
use super::entry::{Content, Entry, resolve_path};
use super::schema::{BlockSchema, Schema, Setting};
use crate::config::{Data, Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::secrets::Secrets;

/// The checked settings of one block. One that is wrong is unknown, so that it causes no more errors.
#[derive(Clone)]
pub struct Settings {
    pub span: Span,
    /// With defaults, derived values, and the nested blocks as maps by label.
    pub values: BTreeMap<String, Value>,
    /// Where the user set each of those that are not defaults.
    pub places: BTreeMap<String, Span>,
    /// By kind, with their names, in the order written.
    pub blocks: BTreeMap<String, Vec<(String, Settings)>>,
    /// The failures of checks that count only when the cluster is made, or destroyed.
    pub when_creating: Vec<Diagnostic>,
    pub when_destroying: Vec<Diagnostic>,
}

/// What a cluster or a component that exists has stored of its `recorded` settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recorded {
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// The names of a cluster's outputs, which tell what an earlier release made it with.
    pub outputs: Vec<String>,
}

/// What is recorded in place of a sensitive value.
fn secret_marker() -> serde_json::Value {
    serde_json::json!({"$sensitive": true})
}

impl Settings {
    /// What is to be stored.
    pub fn to_record(&self, schema: &Schema) -> serde_json::Map<String, serde_json::Value> {
        let recorded = schema.settings.iter().filter(|it| it.is_recorded);
        let stored = recorded.filter_map(|Setting { name, .. }| {
            let value = match self.values.get(name)? {
                value if value.contains_sensitive() => secret_marker(),
                value => value.to_json()?,
            };
            Some((name.clone(), value))
        });
        stored.collect()
    }

    pub fn value(&self) -> Value {
        Data::Object(Arc::new(self.values.clone())).into()
    }

    pub fn place(&self, name: &str) -> &Span {
        self.places.get(name).unwrap_or(&self.span)
    }

    /// `None` if it is null or unknown.
    pub fn json(&self, name: &str) -> Option<serde_json::Value> {
        let json = self.values.get(name)?.to_json()?;
        Some(json).filter(|json| !json.is_null())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.values.get(name).and_then(Value::as_bool) == Some(true)
    }

    pub fn blocks(&self, kind: &str) -> &[(String, Settings)] {
        self.blocks.get(kind).map_or(&[], Vec::as_slice)
    }
}

/// What stays the same throughout one block.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// What the folder's own expressions see.
    pub scope: &'a Scope,
    pub secrets: &'a Secrets,
    /// Names the block in messages.
    pub subject: &'a str,
    /// `None` for what does not exist, or has not been looked at.
    pub recorded: Option<&'a Recorded>,
}

impl Reader<'_> {
    /// Reads all that is left of `body`, whose older spellings must be translated already.
    pub fn read(self, schema: &Schema, body: Body, found: &mut Diagnostics) -> Settings {
        self.read_as("settings", schema, body, found)
    }

    /// `own_name` is what the schema's expressions call the settings that are being read.
    fn read_as(
        self,
        own_name: &str,
        schema: &Schema,
        mut body: Body,
        found: &mut Diagnostics,
    ) -> Settings {
        let mut settings = Settings {
            span: body.span.clone(),
            values: BTreeMap::new(),
            places: BTreeMap::new(),
            blocks: BTreeMap::new(),
            when_creating: Vec::new(),
            when_destroying: Vec::new(),
        };
        let scope_with = |settings: &Settings| {
            let written = settings.places.keys().map(|it| it.as_str().into());
            (self.scope.with(own_name, settings.value())).with("written", Value::tuple(written))
        };
        let entries: Vec<_> = (schema.settings.iter())
            .map(|setting| body.take(&setting.name))
            .collect();
        for (setting, entry) in schema.settings.iter().zip(entries) {
            let value = match (self.written(setting, entry, found), &setting.default) {
                (Some((value, span)), _) => {
                    settings.places.insert(setting.name.clone(), span);
                    Some(value)
                }
                (None, Some(default)) => {
                    let value = match self.as_recorded(setting, &body.span) {
                        Some(recorded) => recorded,
                        None if default.is_literal() => default.evaluate(self.scope),
                        None => default.evaluate(&scope_with(&settings)),
                    };
                    (found.keep(value))
                        .and_then(|value| found.keep(self.convert(setting, value, &default.span)))
                }
                (None, None) => {
                    if !body.holds_misspelt(&setting.name) {
                        found.push(self.missing(setting, &body.span));
                    }
                    None
                }
            };
            let value = value.unwrap_or_else(Value::unknown);
            settings.values.insert(setting.name.clone(), value);
        }
        if !schema.blocks.is_empty() {
            let scope = scope_with(&settings);
            let reader = Reader {
                scope: &scope,
                ..self
            };
            for block in &schema.blocks {
                reader.read_blocks(block, &mut body, &mut settings, found);
            }
        }
        body.finish(self.subject, found);
        for (name, code) in &schema.derived {
            let value = found.keep(code.evaluate(&scope_with(&settings)));
            (settings.values).insert(name.clone(), value.unwrap_or_else(Value::unknown));
        }
        if !schema.checks.is_empty() {
            let scope = scope_with(&settings);
            for check in &schema.checks {
                found.extend(check.run(&mut settings, &scope));
            }
        }
        settings
    }

    fn as_recorded(self, setting: &Setting, block: &Span) -> Option<Result<Value, Diagnostics>> {
        let (recorded, name) = (
            self.recorded.filter(|_| setting.is_recorded)?,
            &setting.name,
        );
        if let Some(stored) = recorded.settings.get(name) {
            let fault = match self.convert(setting, Value::from_json(stored), block) {
                _ if *stored == secret_marker() => {
                    "a sensitive value, which is not recorded".into()
                }
                Ok(value) => return Some(Ok(value)),
                Err(_) => format!("{stored}, which it no longer takes"),
            };
            let error = Diagnostic::error(format!(
                "`{name}` is left out, and was last applied with {fault}"
            ));
            return Some(Err(error
                .at(block)
                .help(format!("write `{name}` in this block"))
                .into()));
        }
        let outputs = Value::tuple(recorded.outputs.iter().map(|it| it.as_str().into()));
        let default = setting.unrecorded_default.as_ref()?;
        Some(default.evaluate(&self.scope.with("stored_outputs", outputs)))
    }

    /// `None` if the user left the setting out or made it null.
    fn written(
        self,
        setting: &Setting,
        entry: Option<Entry>,
        found: &mut Diagnostics,
    ) -> Option<(Value, Span)> {
        let entry = entry?;
        let span = entry.value_span();
        let value = match found.keep(entry.evaluate()) {
            Some(value) if value.is_null() => return None,
            Some(value) => found.keep(self.convert(setting, value, span).and_then(|value| {
                let checked = setting.constraints.check(&setting.name, &value);
                checked.map(|()| value).map_err(|error| error.at(span))
            })),
            None => None,
        };
        Some((value.unwrap_or_else(Value::unknown), span.clone()))
    }

    fn convert(
        self,
        setting: &Setting,
        mut value: Value,
        span: &Span,
    ) -> Result<Value, Diagnostic> {
        if setting.sensitive && !value.is_null() {
            value.sensitive = true;
            for_each_text(&value, &mut |text| self.secrets.add(text));
        }
        if let Some(wanted) = &setting.value_type {
            value = wanted.convert(&value).map_err(|error| Diagnostic {
                help: error.help,
                ..Diagnostic::error(format!("`{}` must be of type {wanted}", setting.name))
                    .label(span, error.message)
            })?;
        }
        Ok(match setting.path {
            true => with_absolute_paths(&value, span),
            false => value,
        })
    }

    fn missing(self, setting: &Setting, span: &Span) -> Diagnostic {
        let name = &setting.name;
        let wanted = setting.type_text();
        Diagnostic::error(format!("{} needs the setting `{name}`", self.subject))
            .at(span)
            .help(format!("add `{name} = <{wanted}>`. {}", setting.description).trim_end())
    }

    fn read_blocks(
        self,
        schema: &BlockSchema,
        body: &mut Body,
        settings: &mut Settings,
        found: &mut Diagnostics,
    ) {
        let kind = &schema.name;
        let mut mistakes = Diagnostics::default();
        let mut values = BTreeMap::new();
        let mut places = BTreeMap::new();
        let mut blocks = Vec::new();
        for (name, mut nested) in named_bodies(kind, body, &mut mistakes) {
            let label = Value::from(name.as_str());
            let checked = schema.labels.check(kind, &label);
            found.keep(checked.map_err(|error| Diagnostic {
                message: format!("the label of {}", error.message),
                ..error.at(&nested.span)
            }));
            if let Some(first) = places.insert(name.clone(), nested.span.clone()) {
                let what = format!("{kind} `{name}`");
                found.push(declared_twice(&what, &first, &nested.span));
            }
            schema.schema.translate(&mut nested, self.scope, found);
            let reader = Reader {
                scope: &self.scope.with("label", label),
                subject: &format!("`{kind}`"),
                ..self
            };
            let mut block = reader.read_as("self", &schema.schema, nested, found);
            if schema.ordered {
                let index = i64::try_from(blocks.len()).unwrap_or(i64::MAX);
                block.values.insert("index".into(), index.into());
            }
            settings.when_creating.append(&mut block.when_creating);
            settings.when_destroying.append(&mut block.when_destroying);
            values.insert(name.clone(), block.value());
            blocks.push((name, block));
        }
        let too_few = i64::try_from(blocks.len()).is_ok_and(|count| count < schema.minimum);
        if too_few && !mistakes.has_errors() && !body.holds_misspelt(kind) {
            let (subject, minimum) = (self.subject, schema.minimum);
            mistakes.push(
                Diagnostic::error(format!("{subject} needs at least {minimum} `{kind}` block"))
                    .at(&body.span)
                    .help(format!("add `{kind} \"name\" {{ ... }}`")),
            );
        }
        if let Some((_, first)) = blocks.first() {
            settings.places.insert(kind.clone(), first.span.clone());
        }
        let value = match too_few || mistakes.has_errors() {
            true => Value::unknown(),
            false => Value::object(values),
        };
        found.extend(mistakes);
        settings.values.insert(kind.clone(), value);
        settings.blocks.insert(kind.clone(), blocks);
    }
}

/// The instances of the blocks of one kind, and those that a `legacy` rule gave as a map by label.
fn named_bodies(kind: &str, body: &mut Body, found: &mut Diagnostics) -> Vec<(String, Body)> {
    let mut bodies = Vec::new();
    for block in body.take_blocks(kind) {
        let Some(label) = found.keep(block.label()) else {
            continue;
        };
        for instance in found.keep(block.instances()).unwrap_or_default() {
            let mut body = instance.block.open(found);
            body.take("for_each");
            bodies.push((instance.name(label), body));
        }
    }
    let is_converted = |entry: &mut Entry| entry.name == kind && entry.code().is_none();
    for entry in body.entries.extract_if(.., is_converted) {
        let by_label = found.keep(entry.evaluate_known());
        for (label, fields) in by_label.iter().filter_map(Value::fields).flatten() {
            let mut body = Body::new(&entry.span);
            let fields = fields.fields().into_iter().flatten();
            body.entries.extend(fields.map(|(name, value)| Entry {
                name: name.clone(),
                span: entry.span.clone(),
                content: Content::Converted(value.clone()),
            }));
            bodies.push((label.clone(), body));
        }
    }
    bodies
}

pub fn for_each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value.as_str() {
        Some(text) => visit(text),
        None => value.parts().for_each(|part| for_each_text(part, visit)),
    }
}

fn with_absolute_paths(value: &Value, span: &Span) -> Value {
    let resolved = match &value.data {
        Data::String(path) if !path.is_empty() => {
            resolve_path(path, span).to_string_lossy().as_ref().into()
        }
        Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
            Value::tuple(items.iter().map(|item| with_absolute_paths(item, span)))
        }
        Data::Map(fields) => Value::object(
            (fields.iter()).map(|(key, field)| (key, with_absolute_paths(field, span))),
        ),
        _ => return value.clone(),
    };
    resolved.marked(value.sensitive)
}
