//! What can be said of an expression whose value is sensitive, or not known yet.
//!
//! `"https://${var.token}@${local.host}"` has no value that a digest may hold. Its public form is its syntax,
//! with the value of each part that is known and not secret. So it changes with `local.host`, and
//! neither with the token nor with a comment.

use std::collections::BTreeMap;
use std::sync::Arc;

use hcl::edit::expr::Expression;
use hcl::edit::visit_mut::{self, VisitMut};
use serde_json::{Value as Json, json};

use super::evaluate::Evaluator;
use super::limits::Budget;
use super::{Scope, Value, references};
use crate::diagnostic::Source;
use crate::secrets::{MASK, Secrets};

impl Scope {
    pub fn public_form(
        &self,
        source: &Arc<Source>,
        expression: &Expression,
        secrets: &Secrets,
    ) -> Json {
        let mut locals = BTreeMap::new();
        let mut pending = Vec::new();
        let own = Outliner::run(self, source, expression, secrets, &mut pending);
        while let Some(name) = pending.pop() {
            if let Some((source, expression)) = self.definitions.local(&name)
                && !locals.contains_key(&name)
            {
                let scope = self.without_bindings();
                locals.insert(
                    name,
                    Outliner::run(&scope, source, expression, secrets, &mut pending),
                );
            }
        }
        json!([own, locals])
    }
}

struct Outliner<'a> {
    scope: &'a Scope,
    source: &'a Arc<Source>,
    secrets: &'a Secrets,
    /// The locals that it names and whose values are not public.
    locals: &'a mut Vec<String>,
    /// The public parts of other names' values, and the templates that it reads.
    beside: Vec<Json>,
}

impl Outliner<'_> {
    fn run(
        scope: &Scope,
        source: &Arc<Source>,
        expression: &Expression,
        secrets: &Secrets,
        locals: &mut Vec<String>,
    ) -> Json {
        let mut outliner = Outliner {
            scope,
            source,
            secrets,
            locals,
            beside: Vec::new(),
        };
        let mut expression = expression.clone();
        outliner.visit_expr_mut(&mut expression);
        json!([
            format!("{:?}", hcl::Expression::from(expression)),
            outliner.beside
        ])
    }

    /// It fails where a loop's variable is used.
    fn value_of(&self, expression: &Expression) -> Option<Value> {
        let budget = Budget::default();
        Evaluator::new(self.scope.clone(), self.source, &budget)
            .evaluate(expression)
            .ok()
    }
}

/// A value may be secret without its mark, if the setting that takes it is.
pub fn public_part(value: &Value, secrets: &Secrets) -> Json {
    match (value.fields(), value.items()) {
        _ if value.sensitive || value.as_str().is_some_and(|text| secrets.contains(text)) => {
            MASK.into()
        }
        (Some(fields), _) => fields
            .iter()
            .map(|(key, field)| (key, public_part(field, secrets)))
            .collect(),
        (_, Some(items)) => items
            .iter()
            .map(|item| public_part(item, secrets))
            .collect(),
        _ => value.to_json().unwrap_or_default(),
    }
}

impl VisitMut for Outliner<'_> {
    /// hcl-edit's own visit leaves the collection out.
    fn visit_for_template_expr_mut(&mut self, node: &mut hcl::edit::template::ForTemplateExpr) {
        self.visit_expr_mut(&mut node.collection_expr);
        hcl::edit::visit_mut::visit_for_template_expr_mut(self, node);
    }

    fn visit_expr_mut(&mut self, node: &mut Expression) {
        let value = self.value_of(node);
        let public = value
            .as_ref()
            .map_or(Json::Null, |value| public_part(value, self.secrets));
        if value.is_some_and(|value| !value.contains_sensitive() && !value.contains_unknown()) {
            *node = public.to_string().into();
            return;
        }
        match node {
            Expression::Variable(_) => self.beside.push(public),
            Expression::Traversal(traversal) if traversal.expr.as_variable().is_some() => {
                self.beside.push(public);
                self.locals
                    .extend(references::leading(traversal).map(|reference| reference.name));
                for operator in &mut traversal.operators {
                    self.visit_traversal_operator_mut(operator);
                }
            }
            Expression::FuncCall(call) if call.name.name.as_str() == "sensitive" => {
                *node = MASK.into()
            }
            Expression::FuncCall(call) if call.name.name.as_str() == "templatefile" => {
                let path = call.args.iter().next().and_then(|path| self.value_of(path));
                let path = path
                    .as_ref()
                    .and_then(Value::as_str)
                    .map(|path| self.source.directory.join(path));
                let text = path
                    .filter(|path| path.is_file())
                    .and_then(|path| std::fs::read_to_string(path).ok());
                self.beside.push(text.into());
                visit_mut::visit_expr_mut(self, node);
            }
            _ => visit_mut::visit_expr_mut(self, node),
        }
    }
}
