//! What Terraform files declare, as far as stackctl must know before it runs Terraform.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::own::REQUIRED;
use crate::catalog::{self, Block, Files};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};
use crate::stack::inputs::Inputs;

#[derive(Default)]
pub struct Declarations {
    pub variables: BTreeMap<String, Span>,
    pub sensitive_variables: Vec<String>,
    /// Those with no default.
    pub required_variables: Vec<String>,
    pub outputs: Vec<(String, Span)>,
    pub requires_providers: bool,
    /// The kind and the settings of a `backend` or `cloud` block. One that is not literal has its code.
    pub backend: Option<(String, Map<String, Value>)>,
    /// The `source` of each `module` block.
    pub module_sources: Vec<String>,
}

/// What a module's own files declare together. An override only changes what another declares.
pub(in crate::stack) fn declared(
    files: &Files,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Declarations {
    let mut all = Declarations::default();
    let mut files: Vec<_> = files.iter().filter(|it| !it.0.contains('/')).collect();
    files.sort_by_key(|(path, _)| path.contains("override.t"));
    for (path, source) in files {
        let one = (inputs.declarations).get(&source.text, || of_file(path, source));
        let Some(one) = found.keep(one) else {
            continue;
        };
        all.backend = one.backend.clone().or(all.backend);
        all.module_sources.extend_from_slice(&one.module_sources);
        if path.contains("override.t") {
            (all.required_variables).retain(|it| !one.variables.contains_key(it));
            continue;
        }
        all.variables.extend(one.variables.clone());
        (all.sensitive_variables).extend_from_slice(&one.sensitive_variables);
        (all.required_variables).extend_from_slice(&one.required_variables);
        all.outputs.extend_from_slice(&one.outputs);
        all.requires_providers |= one.requires_providers;
    }
    all
}

fn of_file(path: &str, source: &Arc<Source>) -> Result<Declarations, Diagnostics> {
    let mut declarations = Declarations::default();
    if path.ends_with(".tf") || path.ends_with(".tofu") {
        for block in catalog::parse_hcl(source)?.blocks {
            if ["variable", "output", "module", "terraform"].contains(&block.kind.as_str()) {
                let label = block.labels.concat();
                declarations.add(&block.kind, label, &as_json(&block), &block.span);
            }
        }
    } else if path.ends_with(".tf.json") || path.ends_with(".tofu.json") {
        let json: Value = serde_json::from_str(&source.text)
            .map_err(|error| Diagnostic::error(format!("{} is not JSON: {error}", source.name)))?;
        let span = Span::new(source, 0..0);
        for kind in ["variable", "output", "module"] {
            for (label, body) in json[kind].as_object().into_iter().flatten() {
                declarations.add(kind, label.clone(), body, &span);
            }
        }
        declarations.add("terraform", String::new(), &json["terraform"], &span);
    }
    Ok(declarations)
}

/// In the shape of Terraform's JSON syntax.
fn as_json(block: &Block) -> Value {
    let mut json = json!({});
    for key in &block.attributes {
        let expression = &key.code.expression;
        json[&key.name] = match (expression.as_bool(), expression.as_str()) {
            (Some(truth), _) => truth.into(),
            (_, text) => text.unwrap_or(key.code.text()).into(),
        };
    }
    for inner in &block.blocks {
        let labelled = |body, label: &String| json!({label: body});
        json[&inner.kind] = inner.labels.iter().rev().fold(as_json(inner), labelled);
    }
    json
}

impl Declarations {
    fn add(&mut self, kind: &str, label: String, body: &Value, span: &Span) {
        match kind {
            "variable" => {
                (self.sensitive_variables)
                    .extend((body["sensitive"] == true).then(|| label.clone()));
                (self.required_variables)
                    .extend(body.get("default").is_none().then(|| label.clone()));
                self.variables.insert(label, span.clone());
            }
            "output" => self.outputs.push((label, span.clone())),
            "module" => (self.module_sources).extend(body["source"].as_str().map(str::to_owned)),
            _ => {
                self.requires_providers |= !body[REQUIRED].is_null();
                let backend = body["backend"].as_object().and_then(|it| it.iter().next());
                let backend = backend.map(|(kind, it)| (kind.as_str(), it));
                if let Some((kind, it)) = backend.or(body.get("cloud").map(|it| ("cloud", it))) {
                    self.backend = Some((kind.into(), it.as_object().cloned().unwrap_or_default()));
                }
            }
        }
    }
}
