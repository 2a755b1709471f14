//! `source = "manifests"`: Kubernetes objects from YAML files and templates.

use std::path::Path;
use std::sync::Arc;

use super::{Rendered, Request, Source};
use crate::catalog::{Placed, Simple, TEMPLATE_EXTENSION, shown_path};
use crate::diagnostic::{self, Diagnostic, Diagnostics};
use crate::fetch;
use crate::object::Object;
use crate::stack::documents;
use crate::stack::inputs::Inputs;
use crate::stack::values::{self, Values};

pub(super) const EXTENSIONS: [&str; 4] = [".yaml", ".yml", ".json", TEMPLATE_EXTENSION];

pub(super) const SOURCE: Source = Source {
    has_values: true,
    ..Source::new(render)
};

/// While `values` is unknown, the files are still checked.
fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    let (settings, inputs) = (request.settings, request.cluster_inputs.inputs);
    let mut rendered = Rendered::default();
    let Some(value) = settings.values.get("files").and_then(Vec::from_value) else {
        return rendered;
    };
    let span = settings.place("files").clone();
    let patterns = Placed { value, span };
    let values = request.values.map(values::merged);
    let has_values = values.as_ref().is_some_and(|values| !values.is_empty());
    let context = values.map(|values| template_context(values, request));
    let files = inputs.expand(&patterns, &EXTENSIONS, found);
    if let Some(file) = files
        .iter()
        .find(|file| is_for_kustomize(&file.path, inputs))
    {
        let folder = shown_path(file.path.parent().unwrap_or(&file.path));
        found.push(
            Diagnostic::error(format!(
                "{folder} has a kustomization, which `manifests` does not build"
            ))
            .at(&patterns.span)
            .help("use `source = \"kustomize\"`, with `path` set to that folder"),
        );
        return rendered;
    }
    let has_template = files
        .iter()
        .any(|file| file.name.ends_with(TEMPLATE_EXTENSION));
    if has_values && !has_template && !found.has_errors() {
        found.push(
            Diagnostic::error("`values` has no use, as none of these files is a template")
                .at(&patterns.span)
                .help("a file is rendered with `values` if its name ends in `.tera`"),
        );
    }
    for file in files {
        let source = inputs
            .source(&file.path)
            .map_err(|error| error.at(&patterns.span));
        let Some(source) = found.keep(source) else {
            continue;
        };
        let objects = match file.name.ends_with(TEMPLATE_EXTENSION) {
            true => template_objects(&source, context.as_ref(), inputs),
            false => documents::file_objects(&source, inputs),
        };
        rendered.add_file(objects, &source, found);
    }
    rendered
}

/// Flux's own resource of that kind is often kept in a file of that name.
fn is_for_kustomize(file: &Path, inputs: &Inputs) -> bool {
    let holds_other_objects = |source: Arc<diagnostic::Source>| {
        let objects = documents::file_objects(&source, inputs).unwrap_or_default();
        objects
            .iter()
            .any(|object| object.id.api_group != "kustomize.config.k8s.io")
    };
    fetch::is_kustomization(file) && !inputs.source(file).is_ok_and(holds_other_objects)
}

fn template_context(values: Values, request: &Request) -> Values {
    let mut context = request.cluster_inputs.template_facts(request.member);
    context.insert("values".into(), values.into());
    context
}

fn template_objects(
    source: &Arc<diagnostic::Source>,
    context: Option<&Values>,
    inputs: &Inputs,
) -> Result<Vec<Object>, Diagnostics> {
    let templates = inputs.template(source)?;
    match context {
        Some(context) => documents::objects(templates.render_yaml(&source.name, context)?, source),
        None => Ok(Vec::new()),
    }
}
