//! HCL blocks that remember their file, and that many clusters can share.

use std::rc::Rc;
use std::sync::Arc;

use hcl::edit::Span as _;
use hcl::edit::expr::Expression;
use hcl::edit::structure::{self, Structure};

use crate::config::{File, Scope, Value};
use crate::diagnostic::{Diagnostics, Source, Span};

/// An expression that is not evaluated yet.
pub struct Code {
    pub expression: Expression,
    pub span: Span,
}

impl Code {
    pub fn evaluate(&self, scope: &Scope) -> Result<Value, Diagnostics> {
        scope.evaluate(&self.span.source, &self.expression)
    }

    pub fn text(&self) -> &str {
        &self.span.source.text[self.span.range.clone()]
    }

    /// Whether it certainly refers to nothing.
    pub fn is_literal(&self) -> bool {
        match &self.expression {
            Expression::Null(_)
            | Expression::Bool(_)
            | Expression::Number(_)
            | Expression::String(_) => true,
            Expression::Array(items) => items.is_empty(),
            Expression::Object(fields) => fields.is_empty(),
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Attribute {
    pub name: String,
    pub span: Span,
    pub code: Rc<Code>,
}

#[derive(Clone)]
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    /// The kind and the labels.
    pub span: Span,
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Rc<Block>>,
}

impl Block {
    /// A whole file, as a block with no kind.
    pub fn from_file(file: File) -> Self {
        Self::from_body(file.body, Span::new(&file.source, 0..0))
    }

    fn from_body(body: structure::Body, span: Span) -> Self {
        let source = span.source.clone();
        let mut block = Self {
            kind: String::new(),
            labels: Vec::new(),
            span,
            attributes: Vec::new(),
            blocks: Vec::new(),
        };
        for structure in body {
            match structure {
                Structure::Attribute(attribute) => block.attributes.push(Attribute {
                    name: attribute.key.as_str().to_owned(),
                    span: Span::new(&source, attribute.key.span().unwrap_or_default()),
                    code: Rc::new(Code {
                        span: Span::new(&source, attribute.value.span().unwrap_or_default()),
                        expression: attribute.value,
                    }),
                }),
                Structure::Block(nested) => {
                    block
                        .blocks
                        .push(Rc::new(Self::from_block(nested, &source)));
                }
            }
        }
        block
    }

    fn from_block(block: structure::Block, source: &Arc<Source>) -> Self {
        let mut header = block.ident.span().unwrap_or_default();
        if let Some(label) = block.labels.last().and_then(|label| label.span()) {
            header.end = label.end;
        }
        Self {
            kind: block.ident.as_str().to_owned(),
            labels: (block.labels.iter())
                .map(|label| label.as_str().to_owned())
                .collect(),
            ..Self::from_body(block.body, Span::new(source, header))
        }
    }
}
