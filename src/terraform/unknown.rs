//! Lets Terraform plan a module whose variables are not all known yet.
//!
//! No variable can be unknown, but a local can. So each such variable becomes a local, and the plan has
//! Terraform's own "known after apply" wherever it flows. No made-up value goes in.

use std::collections::BTreeMap;

use hcl::edit::expr::{Traversal, TraversalOperator};
use hcl::edit::structure::{Body, Structure};
use hcl::edit::visit_mut::{self, VisitMut};
use hcl::edit::{Decorated, Ident};
use hcl::expr::FuncCall;
use hcl::{Expression, ObjectKey};

use super::Files;
use crate::config::Value;

const FILE: &str = "stackctl_unknown.tf";

/// Such a module must never be applied.
pub fn with_unknown_variables(files: &mut Files, variables: &BTreeMap<String, Value>) {
    let mut unknown = variables.clone();
    unknown.retain(|_, value| value.contains_unknown());
    if unknown.is_empty() {
        return;
    }
    let mut locals = BTreeMap::new();
    for (_, text) in files
        .iter_mut()
        .filter(|it| it.0.ends_with(".tf") || it.0.ends_with(".tofu"))
    {
        let Ok(body) = text.parse::<Body>() else {
            continue;
        };
        let mut kept = Vec::new();
        for structure in body {
            let block = structure.as_block().filter(|it| it.has_ident("variable"));
            let name = block.and_then(|it| unknown.get_key_value(it.labels.first()?.as_str()));
            match block.zip(name) {
                Some((block, (name, value))) => {
                    let says = |key, word| {
                        block
                            .body
                            .get_attribute(key)
                            .is_some_and(|it| it.value.to_string().contains(word))
                    };
                    // Only a variable fills in what is `optional`, or makes a set of a list.
                    let is_converted = says("type", "optional") || says("type", "set");
                    let whole = Value::unknown().marked(value.contains_sensitive());
                    let value = if is_converted { whole } else { value.clone() };
                    let local = expression(&value.marked(says("sensitive", "true")));
                    locals.entry(local_name(name)).or_insert(local);
                }
                None => kept.push(structure),
            }
        }
        let mut body = Body::from_iter::<Vec<Structure>>(kept);
        ToLocals(&unknown).visit_body_mut(&mut body);
        *text = body.to_string();
    }
    let locals = hcl::Block::builder("locals").add_attributes(locals).build();
    files.insert(
        FILE.to_owned(),
        hcl::format::to_string(&locals).unwrap_or_default(),
    );
}

fn local_name(variable: &str) -> String {
    format!("stackctl_{variable}")
}

fn expression(value: &Value) -> Expression {
    let call = |name: &str, arguments: Vec<Expression>| {
        let call = arguments
            .into_iter()
            .fold(FuncCall::builder(name), |call, it| call.arg(it));
        Expression::from(call.build())
    };
    let plain = match (value.to_json(), value.fields(), value.items()) {
        (Some(json), ..) => call("jsondecode", vec![json.to_string().into()]),
        (_, Some(fields), _) => {
            let key = |key: &String| ObjectKey::Expression(key.as_str().into());
            Expression::Object(
                fields
                    .iter()
                    .map(|it| (key(it.0), expression(it.1)))
                    .collect(),
            )
        }
        (_, _, Some(items)) => items.iter().map(expression).collect(),
        // The time is known only in an apply, and decoding it leaves even the type open.
        _ => call("jsondecode", vec![call("timestamp", Vec::new())]),
    };
    match value.sensitive || !value.contains_unknown() && value.contains_sensitive() {
        true => call("sensitive", vec![plain]),
        false => plain,
    }
}

struct ToLocals<'a>(&'a BTreeMap<String, Value>);

impl VisitMut for ToLocals<'_> {
    /// hcl-edit's own visit leaves the collection out.
    fn visit_for_template_expr_mut(&mut self, node: &mut hcl::edit::template::ForTemplateExpr) {
        self.visit_expr_mut(&mut node.collection_expr);
        hcl::edit::visit_mut::visit_for_template_expr_mut(self, node);
    }

    fn visit_traversal_mut(&mut self, node: &mut Traversal) {
        if let hcl::edit::expr::Expression::Variable(root) = &mut node.expr
            && root.as_str() == "var"
            && let Some(TraversalOperator::GetAttr(name)) =
                node.operators.first_mut().map(Decorated::value_mut)
            && self.0.contains_key(name.as_str())
        {
            *root.value_mut() = Ident::new("local");
            *name.value_mut() = Ident::new_sanitized(local_name(name));
        }
        visit_mut::visit_traversal_mut(self, node);
    }
}
