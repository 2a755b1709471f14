//! Which variables and locals an expression names, whether or not it comes to use them.

use std::ops::Range;

use hcl::edit::Span;
use hcl::edit::expr::{Expression, ForIntro, Traversal, TraversalOperator};
use hcl::edit::template::ForTemplateExpr;
use hcl::edit::visit::{self, Visit};

pub(super) struct Reference {
    /// Such as `var.email`.
    pub name: String,
    pub range: Range<usize>,
}

/// `var.email` for a traversal that begins so.
pub(super) fn leading(traversal: &Traversal) -> Option<Reference> {
    let root = traversal.expr.as_variable()?.as_str();
    if !matches!(root, "var" | "local") {
        return None;
    }
    let operator = traversal.operators.first()?;
    let name = match operator.value() {
        TraversalOperator::GetAttr(name) => name.as_str(),
        TraversalOperator::Index(key) => key.as_str()?,
        _ => return None,
    };
    Some(Reference {
        name: format!("{root}.{name}"),
        range: traversal.expr.span()?.start..operator.span()?.end,
    })
}

pub(super) fn all(expression: &Expression) -> Vec<Reference> {
    let mut finder = Finder::default();
    finder.visit_expr(expression);
    let Finder {
        mut found,
        loop_names,
    } = finder;
    found.retain(|reference| {
        !loop_names
            .iter()
            .any(|name| reference.name.starts_with(name))
    });
    found
}

#[derive(Default)]
struct Finder {
    found: Vec<Reference>,
    /// A loop may call its item `var` or `local`. These end in a dot.
    loop_names: Vec<String>,
}

impl Finder {
    fn note_loop(&mut self, name: &str) {
        if matches!(name, "var" | "local") {
            self.loop_names.push(format!("{name}."));
        }
    }
}

impl Visit for Finder {
    fn visit_traversal(&mut self, node: &Traversal) {
        self.found.extend(leading(node));
        visit::visit_traversal(self, node);
    }

    fn visit_for_intro(&mut self, node: &ForIntro) {
        self.note_loop(node.value_var.as_str());
        visit::visit_for_intro(self, node);
    }

    fn visit_for_template_expr(&mut self, node: &ForTemplateExpr) {
        self.note_loop(node.value_var.as_str());
        // hcl-edit's own visit leaves the collection out.
        self.visit_expr(&node.collection_expr);
        visit::visit_for_template_expr(self, node);
    }
}
