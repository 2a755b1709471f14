//! The blocks at the top of a stack's files.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::model::Backend;
use super::{inputs::Inputs, names};
use crate::catalog::{Block, Nested, Placed, declared_twice};
use crate::config::{File, Scope};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::version;

const BACKENDS: [&str; 4] = ["azurerm", "gcs", "local", "s3"];
const KINDS: [&str; 6] = [
    "backend",
    "cluster",
    "component_set",
    "locals",
    "stack",
    "variable",
];

#[derive(Default)]
pub(super) struct Root {
    pub stack: Option<Nested>,
    pub backend: Option<Nested>,
    pub clusters: Vec<Nested>,
    pub sets: BTreeMap<String, Nested>,
    /// Where lokoctl had them.
    pub components: Vec<Nested>,
}

impl Root {
    pub(super) fn sort(files: Vec<File>, scope: &Scope, found: &mut Diagnostics) -> Self {
        let mut root = Self::default();
        for file in files.into_iter().map(Block::from_file) {
            for attribute in &file.attributes {
                found.push(
                    Diagnostic::error(format!("`{}` is outside any block", attribute.name))
                        .at(&attribute.span)
                        .help("a setting goes in a `cluster` block, and a variable's value in stack.vars"),
                );
            }
            for block in &file.blocks {
                found.keep(root.add(block, scope));
            }
        }
        root
    }

    fn add(&mut self, block: &Rc<Block>, scope: &Scope) -> Result<(), Diagnostic> {
        let nested = Nested::new(block, scope);
        let earlier = match block.kind.as_str() {
            "stack" => self.stack.replace(nested),
            "backend" => self.backend.replace(nested),
            "component_set" => self.sets.insert(nested.label()?.to_owned(), nested),
            "cluster" => {
                self.clusters.push(nested);
                None
            }
            "component" => {
                self.components.push(nested);
                None
            }
            "variable" | "locals" => None,
            kind => {
                return Err(Diagnostic::error(format!("a stack has no `{kind}` block"))
                    .label(&block.span, "unknown block")
                    .suggest(kind, KINDS));
            }
        };
        earlier.map_or(Ok(()), |first| {
            let what = format!("this `{}` block", block.kind);
            Err(declared_twice(&what, &first.span, &block.span))
        })
    }

    /// Refuses a stack that was written for another version, whose other errors would mislead.
    pub(super) fn check_required_version(&self) -> Result<(), Diagnostics> {
        let mut found = Diagnostics::default();
        let Some(block) = &self.stack else {
            return Ok(());
        };
        let Some(Placed { value, span }) =
            block.peek_placed::<String>("required_version", &mut found)
        else {
            return found.or_value(());
        };
        let running = env!("CARGO_PKG_VERSION");
        let error = match version::satisfies(running, &value) {
            Ok(true) => return Ok(()),
            Ok(false) => Diagnostic::error(format!(
                "this stack requires stackctl {value}, and this is {running}"
            ))
            .help("install a version in that range, or change `required_version`"),
            Err(error) => Diagnostic::error(error.to_string()),
        };
        Err(error.at(&span).into())
    }

    pub(super) fn stack_name(&self, found: &mut Diagnostics) -> String {
        let name = self.stack.as_ref().and_then(|block| {
            if !block.labels.is_empty() {
                found.push(
                    Diagnostic::error("the `stack` block takes no label")
                        .at(&block.span)
                        .help("write `stack { name = \"...\" }`"),
                );
            }
            let mut body = block.open(found);
            body.take("required_version");
            let name = body.read_placed::<String>("name", found);
            body.finish("the `stack` block", found);
            name
        });
        name.map_or("default".into(), |name| {
            found.keep(names::check("a stack", &name.value, &name.span));
            name.value
        })
    }

    pub(super) fn backend(&self, inputs: &Inputs, found: &mut Diagnostics) -> Option<Backend> {
        let block = self.backend.as_ref()?;
        let kind = found.keep(block.label())?;
        if !BACKENDS.contains(&kind) {
            found.push(
                Diagnostic::error(format!("there is no backend `{kind}`"))
                    .at(&block.span)
                    .suggest(kind, BACKENDS),
            );
            return None;
        }
        let scope = &inputs.catalog.scope;
        let schema = found.keep(inputs.catalog.shared_schema(&format!("backend-{kind}")))?;
        let mut body = block.open(found);
        schema.translate(&mut body, scope, found);
        let subject = format!("the `{kind}` backend");
        let settings = inputs.reader(scope, &subject).read(&schema, body, found);
        Some(Backend {
            kind: kind.to_owned(),
            settings: (settings.places.keys())
                .filter_map(|name| Some((name.clone(), settings.json(name)?)))
                .collect(),
            span: block.span.clone(),
        })
    }
}
