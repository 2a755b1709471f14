//! A catalog entry, or a folder of the user's: a chart with a template of values, and manifests.
//! `group` is one that has neither.

use serde_json::Map;

use super::manifests::EXTENSIONS;
use super::{Rendered, Request, Source, helm};
use crate::catalog::{Folder, TEMPLATE_EXTENSION};
use crate::diagnostic::Diagnostics;
use crate::stack::documents;
use crate::stack::values::{self, Layer, Values};

const VALUES: &str = "values.yaml";
const VALUES_TEMPLATE: &str = "values.yaml.tera";

pub(super) fn source(folder: &Folder) -> Source {
    let has_chart = folder.component.chart.is_some();
    Source {
        has_chart,
        has_values: has_chart,
        is_a_folder: true,
        ..Source::new(render)
    }
}

/// Its plain files are read even while the templates must wait, so that they are decrypted in time.
fn render(request: &Request, found: &mut Diagnostics) -> Rendered {
    let (folder, inputs) = (&request.member.folder, request.cluster_inputs.inputs);
    let context = template_context(request);
    let mut rendered = Rendered {
        is_partial: context.is_none(),
        ..Rendered::default()
    };
    if request.chart.is_some() {
        let own = found
            .keep(own_values(request, context.as_ref()))
            .unwrap_or_default();
        rendered.release = helm::release(request, &own).filter(|_| context.is_some());
    }
    for (path, source) in &folder.files {
        if !path.starts_with("manifests/") || !EXTENSIONS.iter().any(|known| path.ends_with(known))
        {
            continue;
        }
        let objects = match (path.ends_with(TEMPLATE_EXTENSION), &context) {
            (true, Some(context)) => (folder.templates.render_yaml(path, context))
                .and_then(|documents| documents::objects(documents, source)),
            (true, None) => continue,
            (false, _) => documents::file_objects(source, inputs),
        };
        rendered.add_file(objects, source, found);
    }
    rendered
}

fn own_values(request: &Request, context: Option<&Values>) -> Result<Vec<Layer>, Diagnostics> {
    let folder = &request.member.folder;
    match (
        folder.files.get(VALUES_TEMPLATE),
        context,
        folder.files.get(VALUES),
    ) {
        (Some(source), Some(context), _) => {
            let documents = folder.templates.render_yaml(VALUES_TEMPLATE, context)?;
            Ok(values::of_documents(documents, source)?)
        }
        (None, _, Some(source)) => values::of_file(source, request.cluster_inputs.inputs),
        _ => Ok(Vec::new()),
    }
}

fn template_context(request: &Request) -> Option<Values> {
    let cluster = request
        .cluster_inputs
        .cluster_json
        .as_ref()
        .filter(|_| request.is_whole)?;
    Some(Map::from_iter([
        ("settings".to_owned(), request.settings.value().to_json()?),
        ("component".to_owned(), request.facts.to_json()?),
        ("cluster".to_owned(), cluster.clone()),
    ]))
}
