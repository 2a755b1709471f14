//! Tera templates in which a value can never become structure, and a misspelt name is an error.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};
use tera::{Context, ErrorKind, Tera};

use super::cache::Cache;
use super::files::Files;
use super::template_names::{self, Name};
use super::{template_limits, template_text};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};

pub const EXTENSION: &str = ".tera";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Yaml,
    Terraform,
}

pub struct Templates {
    tera: Arc<Tera>,
    sources: Files,
    /// What each template, with those that it includes, needs from its context.
    names: BTreeMap<String, Vec<Name>>,
    /// Parsing takes far longer than rendering, and most clusters render the same skeleton.
    skeletons: Cache<String, Vec<Value>, Diagnostic>,
    /// Once one has passed a limit, other clusters do not wait for the same refusal.
    past_limit: OnceCell<Diagnostic>,
}

impl Templates {
    /// Compiles those of `files` that are templates.
    pub fn compile(files: &Files, dialect: Dialect) -> Result<Self, Diagnostic> {
        let mut sources = files.clone();
        sources.retain(|path, _| path.ends_with(EXTENSION));
        let mut tera = Tera::new();
        template_text::configure(&mut tera, dialect);
        tera.add_raw_templates(sources.iter().map(|(path, file)| (path, &file.text)))
            .map_err(|error| explain(&error, &sources, None))?;
        let names = (sources.keys())
            .map(|path| (path.clone(), template_names::used_by(path, &sources, &tera)))
            .collect();
        Ok(Self {
            tera: Arc::new(tera),
            sources,
            names,
            skeletons: Cache::default(),
            past_limit: OnceCell::new(),
        })
    }

    pub fn render(&self, path: &str, context: &Map<String, Value>) -> Result<String, Diagnostics> {
        let mut found = Diagnostics::default();
        let names = self.names.get(path).into_iter().flatten();
        found.extend(names.filter_map(|name| name.check(context).err()));
        found.or_value(())?;
        if let Some(refusal) = self.past_limit.get() {
            return Err(refusal.clone().into());
        }
        let source = self.sources.get(path);
        let explained = |error| explain(&error, &self.sources, source);
        let context = Context::from_serialize(context).map_err(explained)?;
        let (tera, name) = (self.tera.clone(), path.to_owned());
        let rendered = template_limits::bounded(move || tera.render(&name, &context));
        let rendered = rendered.map_err(|limit| {
            let refusal = Diagnostic::error(format!("cannot render this template: {limit}"))
                .at(source.map(|source| Span::new(source, 0..0)).as_ref())
                .help(
                    "look for nested loops over large collections, or a value that keeps doubling",
                );
            self.past_limit.get_or_init(|| refusal).clone()
        })?;
        Ok(rendered.map_err(explained)?)
    }

    /// The documents of a YAML template.
    pub fn render_yaml(
        &self,
        path: &str,
        context: &Map<String, Value>,
    ) -> Result<Vec<Value>, Diagnostics> {
        let (skeleton, strings) = template_text::skeleton(&self.render(path, context)?);
        let documents = self.skeletons.get(&skeleton, || {
            crate::yaml::written_documents(&skeleton).map_err(|error| {
                let name = self.sources.get(path).map_or(path, |source| &source.name);
                Diagnostic::error(format!("{name} does not render to valid YAML: {error:#}"))
                    .help("the line is counted in the rendered text")
            })
        })?;
        let filled = documents
            .iter()
            .map(|document| template_text::fill(document, &strings));
        Ok(filled.collect())
    }
}

fn explain(error: &tera::Error, sources: &Files, rendering: Option<&Arc<Source>>) -> Diagnostic {
    match error.kind() {
        ErrorKind::SyntaxError(report) | ErrorKind::RenderingError(report) => {
            let source = sources.get(report.filename()).or(rendering);
            let span = source.map(|source| Span::new(source, report.span().range.clone()));
            Diagnostic::error(format!("template error: {}", report.message())).at(span.as_ref())
        }
        ErrorKind::Io(_) => {
            Diagnostic::error("this template prints a value into Terraform as text")
                .at(rendering.map(|source| Span::new(source, 0..0)).as_ref())
                .help("declare a Terraform `variable` with the setting's name, and use that")
        }
        _ => Diagnostic::error(format!("template error: {error}"))
            .at(rendering.map(|source| Span::new(source, 0..0)).as_ref()),
    }
}
