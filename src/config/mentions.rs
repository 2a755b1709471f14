//! Where an expression reaches into a name whose value comes later, such as `component.db.outputs.host`.

use std::collections::HashSet;
use std::sync::Arc;

use hcl::edit::expr::{Conditional, Expression, ForExpr, Traversal, TraversalOperator};
use hcl::edit::template::ForDirective;
use hcl::edit::visit::{self, Visit};

use super::evaluate::Evaluator;
use super::limits::Budget;
use super::{Scope, Value, references, span_of};
use crate::diagnostic::{Source, Span};

#[derive(Clone, Debug)]
pub struct Mention {
    pub root: &'static str,
    /// The keys after the root. One that cannot be told yet is `None`.
    pub steps: Vec<Option<String>>,
    pub span: Span,
}

impl Scope {
    /// Those of `roots`, in the expression and in the locals that it uses. A branch that is known not to
    /// be taken does not count.
    pub fn mentions(
        &self,
        source: &Arc<Source>,
        expression: &Expression,
        roots: &[&'static str],
    ) -> Vec<Mention> {
        let (mut found, mut locals, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut search = |scope: &Scope, source, expression, locals: &mut _| {
            let mut finder = Finder {
                scope,
                source,
                roots: roots.to_vec(),
                found: &mut found,
                locals,
            };
            finder.visit_expr(expression);
        };
        search(self, source, expression, &mut locals);
        // The stack's own locals see none of the roots.
        while let Some(name) = Vec::<String>::pop(&mut locals).filter(|_| self.has_own_locals()) {
            if let Some((source, local)) = self.definitions.local(&name)
                && seen.insert(name)
            {
                search(&self.without_bindings(), source, local, &mut locals);
            }
        }
        found
    }
}

struct Finder<'a> {
    scope: &'a Scope,
    source: &'a Arc<Source>,
    /// Without those that a loop has taken for its own variables.
    roots: Vec<&'static str>,
    found: &'a mut Vec<Mention>,
    locals: &'a mut Vec<String>,
}

impl Finder<'_> {
    /// It fails where a loop's variable is used.
    fn value_of(&self, expression: &Expression) -> Option<Value> {
        let budget = Budget::default();
        let evaluator = Evaluator::new(self.scope.clone(), self.source, &budget);
        evaluator.evaluate(expression).ok()
    }

    fn note(&mut self, root: &Expression, steps: &[&TraversalOperator], span: Span) {
        let name = root.as_variable().map(|name| name.as_str());
        let Some(root) = self.roots.iter().find(|it| Some(**it) == name) else {
            return;
        };
        let key = |step: &&TraversalOperator| match step {
            TraversalOperator::GetAttr(name) => Some(name.as_str().to_owned()),
            TraversalOperator::Index(key) => Some(self.value_of(key)?.to_text()?.into_owned()),
            _ => None,
        };
        let steps = steps.iter().map(key).collect();
        self.found.push(Mention { root, steps, span });
    }

    fn in_loop(&mut self, variables: [Option<&str>; 2], visit: impl FnOnce(&mut Self)) {
        let outer = self.roots.clone();
        self.roots.retain(|root| !variables.contains(&Some(root)));
        visit(self);
        self.roots = outer;
    }
}

impl Visit for Finder<'_> {
    fn visit_expr(&mut self, node: &Expression) {
        if node.is_variable() {
            self.note(node, &[], span_of(self.source, node));
        }
        visit::visit_expr(self, node);
    }

    fn visit_traversal(&mut self, node: &Traversal) {
        if !node.expr.is_variable() {
            return visit::visit_traversal(self, node);
        }
        let steps: Vec<_> = node.operators.iter().map(|it| it.value()).collect();
        self.note(&node.expr, &steps, span_of(self.source, node));
        (self.locals).extend(references::leading(node).map(|it| it.name));
        (steps.iter()).for_each(|step| self.visit_traversal_operator(step));
    }

    fn visit_conditional(&mut self, node: &Conditional) {
        self.visit_expr(&node.cond_expr);
        let taken = self.value_of(&node.cond_expr).and_then(|it| it.as_bool());
        for (branch, when) in [(&node.true_expr, true), (&node.false_expr, false)] {
            if taken != Some(!when) {
                self.visit_expr(branch);
            }
        }
    }

    fn visit_for_expr(&mut self, node: &ForExpr) {
        let intro = &node.intro;
        self.visit_expr(&intro.collection_expr);
        let variables = [intro.key_var.as_ref(), Some(&intro.value_var)];
        self.in_loop(variables.map(|it| Some(it?.as_str())), |finder| {
            visit::visit_for_expr(finder, node)
        });
    }

    fn visit_for_directive(&mut self, node: &ForDirective) {
        let intro = &node.for_expr;
        self.visit_expr(&intro.collection_expr);
        let variables = [intro.key_var.as_ref(), Some(&intro.value_var)];
        self.in_loop(variables.map(|it| Some(it?.as_str())), |finder| {
            visit::visit_for_directive(finder, node)
        });
    }
}
