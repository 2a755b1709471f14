//! A component's `values_files` and `values`.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::inputs::Inputs;
use super::{documents, helmfile, sensitive};
use crate::catalog::{Body, TEMPLATE_EXTENSION};
use crate::config;
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};

const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];

pub(super) type Values = Map<String, Value>;

/// One file's document, or one `values`.
#[derive(Clone)]
pub enum Layer {
    Public(Rc<Values>),
    /// An object with sensitive or unknown parts.
    Marked(config::Value),
}

impl Layer {
    pub fn values(&self) -> Values {
        match self {
            Self::Public(values) => Values::clone(values),
            Self::Marked(value) => match value.to_json() {
                Some(Value::Object(values)) => values,
                _ => Values::new(),
            },
        }
    }

    /// Whether or not the key's value is known.
    fn sets(&self, path: &[String]) -> bool {
        let Some((first, rest)) = path.split_first() else {
            return true;
        };
        match self {
            Self::Public(values) => (values.get(first))
                .and_then(|it| rest.iter().try_fold(it, |it, key| it.get(key)))
                .is_some(),
            Self::Marked(values) => (path.iter())
                .try_fold(values, |it, key| it.fields()?.get(key))
                .is_some(),
        }
    }
}

/// What a component's block gives.
#[derive(Default)]
pub(super) struct Given {
    /// `values_files` and then `values`, weakest first.
    pub all: Vec<Layer>,
    /// Where each of those is set.
    places: Vec<Span>,
    has_errors: bool,
}

/// The values that a component's block gives, each with its place.
#[derive(Clone, Default)]
pub struct GivenValues(Vec<(Layer, Span)>);

impl std::fmt::Debug for GivenValues {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_list()
            .entries(self.0.iter().map(|it| &it.1))
            .finish()
    }
}

impl GivenValues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the key at this path is last set: at the key itself, if the text has it.
    pub fn place_of(&self, path: &[String]) -> Option<Span> {
        let (_, whole) = self.0.iter().rfind(|it| it.0.sets(path))?;
        let text = &whole.source.text;
        let end = if whole.range.is_empty() {
            text.len()
        } else {
            whole.range.end
        };
        let mut found = whole.range.start..whole.range.start;
        for key in path {
            let written = regex::Regex::new(&format!(
                r#"(?m)^[^#\n]*?\b({})["']?\s*[:=]"#,
                regex::escape(key)
            ))
            .ok();
            let Some(next) = written.and_then(|it| it.captures(&text[found.end..end])?.get(1))
            else {
                return Some(whole.clone());
            };
            found = found.end + next.start()..found.end + next.end();
        }
        Some(Span::new(&whole.source, found))
    }
}

impl Given {
    pub(super) fn placed(&self) -> GivenValues {
        GivenValues(self.all.iter().cloned().zip(self.places.clone()).collect())
    }

    /// `None` while one is unknown or wrong.
    pub(super) fn layers(&self) -> Option<&[Layer]> {
        let is_unknown = |it: &Layer| matches!(it, Layer::Marked(it) if it.contains_unknown());
        (!self.all.iter().any(is_unknown) && !self.has_errors).then_some(&self.all)
    }

    /// At any depth, and whether or not its value is known yet.
    pub(super) fn has_key(&self, key: &str) -> bool {
        fn is_in(values: &Values, key: &str) -> bool {
            let mut inner = values.values().filter_map(Value::as_object);
            values.contains_key(key) || inner.any(|it| is_in(it, key))
        }
        self.all.iter().any(|layer| match layer {
            Layer::Public(values) => is_in(values, key),
            Layer::Marked(values) => values.has_key(key),
        })
    }
}

/// `facts` are what a template sees besides `values`.
pub(super) fn read(
    body: &mut Body,
    facts: Values,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Given {
    let (mut layers, mut mistakes) = (Vec::new(), Diagnostics::default());
    // Where each layer is set.
    let (mut places, mut templates) = (Vec::new(), Vec::new());
    if let Some(patterns) = body.read_placed("values_files", &mut mistakes) {
        for file in inputs.expand(&patterns, &EXTENSIONS, &mut mistakes) {
            let source = helmfile::check_no_template(&file.name)
                .and_then(|()| inputs.source(&file.path))
                .map_err(|error| error.at(&patterns.span));
            let Some(source) = mistakes.keep(source) else {
                continue;
            };
            mistakes.extend(source.text.trim().is_empty().then(|| {
                Diagnostic::warning(format!("{} is empty, so it sets no value", source.name))
                    .at(&patterns.span)
                    .help("if that is meant, write a comment in it")
            }));
            if file.name.ends_with(TEMPLATE_EXTENSION) {
                templates.push((layers.len(), source.clone()));
                layers.push(Layer::Public(Rc::default()));
            } else {
                layers.extend(mistakes.keep(of_file(&source, inputs)).unwrap_or_default());
            }
            places.resize(layers.len(), Span::new(&source, 0..0));
        }
    }
    for entry in body.take_all("values") {
        let Some(value) = mistakes.keep(entry.evaluate()) else {
            continue;
        };
        match value.to_json() {
            Some(Value::Object(_)) if value.contains_sensitive() => {
                layers.push(Layer::Marked(value))
            }
            Some(Value::Object(values)) => layers.push(Layer::Public(values.into())),
            Some(Value::Null) => {}
            Some(_) => mistakes.push(
                (entry.expected("an object, such as `{ replicas = 3 }`", &value))
                    .help("for YAML, use `values_files = [\"values.yaml\"]` or `yamldecode(...)`"),
            ),
            None => layers.push(Layer::Marked(value)),
        }
        places.resize(layers.len(), entry.value_span().clone());
    }
    if !templates.is_empty() && !mistakes.has_errors() {
        // A template sees the secrets, and not the references to them.
        resolve_references(&mut layers, &places, inputs, &mut mistakes);
    }
    let written = layers.clone();
    for (index, source) in templates
        .into_iter()
        .filter(|_| !mistakes.has_errors())
        .collect::<Vec<_>>()
    {
        if let Some(layer) = mistakes.keep(of_template(&source, &written, &facts, inputs)) {
            layers[index] = layer;
        }
    }
    // A layer that is missing, as while its own secrets are being read, may replace a reference.
    if !mistakes.has_errors() {
        resolve_references(&mut layers, &places, inputs, &mut mistakes);
    }
    let has_errors = mistakes.has_errors();
    found.extend(mistakes);
    Given {
        all: layers,
        places,
        has_errors,
    }
}

/// It sees the values of all the layers that are no templates. It is rendered again with stand-ins for their
/// secrets, and what differs is sensitive.
fn of_template(
    source: &Arc<Source>,
    others: &[Layer],
    facts: &Values,
    inputs: &Inputs,
) -> Result<Layer, Diagnostics> {
    let templates = inputs.template(source)?;
    if others
        .iter()
        .any(|it| matches!(it, Layer::Marked(it) if it.contains_unknown()))
    {
        return Ok(Layer::Marked(config::Value::unknown()));
    }
    let render = |layers: &[Layer]| {
        let mut context = facts.clone();
        context.insert("values".into(), merged(layers).into());
        let documents = templates.render_yaml(&source.name, &context)?;
        Ok::<_, Diagnostics>(merged(&of_documents(documents, source)?))
    };
    let real = render(others)?;
    if others.iter().all(|it| matches!(it, Layer::Public(_))) {
        return Ok(Layer::Public(real.into()));
    }
    let public = render(&sensitive::with_stand_ins(others, &inputs.secrets))
        .ok()
        .map(Value::Object);
    Ok(Layer::Marked(config::marked_where_different(
        public.as_ref(),
        &real.into(),
    )))
}

fn resolve_references(
    layers: &mut [Layer],
    places: &[Span],
    inputs: &Inputs,
    found: &mut Diagnostics,
) {
    let is_plain = |it: &Layer| matches!(it, Layer::Public(it) if !helmfile::has_reference(it));
    if layers.iter().all(is_plain) {
        return;
    }
    let written = Vec::from_iter(layers.iter().map(|layer| match layer {
        Layer::Public(_) => config::Value::from_json(&layer.values().into()),
        Layer::Marked(value) => value.clone(),
    }));
    for (index, layer) in layers.iter_mut().enumerate() {
        let mut references = helmfile::References {
            inputs,
            found: Diagnostics::default(),
        };
        // A layer that is not known yet may replace nothing.
        let stronger = Vec::from_iter(written[index + 1..].iter().filter(|it| !it.is_unknown()));
        if let Some(resolved) = references.resolve(&written[index], "", &stronger) {
            *layer = Layer::Marked(resolved);
        }
        found.extend(
            references
                .found
                .into_iter()
                .map(|it| it.at(places.get(index))),
        );
    }
}

/// As in Helm, the documents of one file are merged in order.
pub(super) fn of_file(source: &Arc<Source>, inputs: &Inputs) -> Result<Vec<Layer>, Diagnostics> {
    let layers = inputs.values.get(&Arc::as_ptr(source), || {
        let (documents, encrypted) = documents::read(source, inputs)?;
        let marked = encrypted.map(|file| file.marked(&documents));
        let public = of_documents(documents, source)?;
        Ok(marked.map_or(public, |marked| {
            marked.into_iter().map(Layer::Marked).collect()
        }))
    })?;
    Ok(layers.to_vec())
}

pub(super) fn of_documents(
    documents: Vec<Value>,
    source: &Arc<Source>,
) -> Result<Vec<Layer>, Diagnostic> {
    let layer = |document| match document {
        Value::Object(values) => Ok(Layer::Public(values.into())),
        _ => Err(
            Diagnostic::error(format!("{} must hold a mapping of values", source.name))
                .at(&Span::new(source, 0..0)),
        ),
    };
    documents.into_iter().map(layer).collect()
}

/// Maps merge, and anything else replaces. A null stays, so that Helm drops the chart's default.
pub(super) fn merged<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Values {
    layers
        .into_iter()
        .map(Layer::values)
        .reduce(over)
        .unwrap_or_default()
}

pub fn over(mut weaker: Values, stronger: Values) -> Values {
    for (key, value) in stronger {
        let value = match (weaker.remove(&key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => over(old, new).into(),
            (_, value) => value,
        };
        weaker.insert(key, value);
    }
    weaker
}
