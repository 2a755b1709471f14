//! `for` expressions.

use std::collections::BTreeMap;

use hcl::edit::expr::{Expression, ForExpr};
use hcl::edit::{Decorated, Ident};

use super::Evaluator;
use crate::config::failure::Outcome;
use crate::config::limits::ITEM_WEIGHT;
use crate::config::{Type, Value};
use crate::diagnostic::Diagnostic;

/// What the parts of a result say about all of it.
#[derive(Default)]
pub(super) struct Marks {
    sensitive: bool,
    unknown: bool,
}

impl Marks {
    pub(super) fn note(&mut self, part: Value) -> Value {
        self.sensitive |= part.sensitive;
        self.unknown |= part.is_unknown();
        part
    }

    pub(super) fn put_on(self, result: Value) -> Value {
        if self.unknown {
            Value::unknown()
        } else {
            result
        }
        .marked(self.sensitive)
    }
}

impl Evaluator<'_> {
    /// An evaluator for each turn of a loop, with the loop's names bound.
    pub(super) fn turns(
        &self,
        key_name: Option<&Decorated<Ident>>,
        value_name: &Ident,
        collection: &Expression,
        marks: &mut Marks,
    ) -> Outcome<Vec<Self>> {
        let collection = marks.note(self.evaluate(collection)?);
        if collection.is_unknown() {
            return Ok(Vec::new());
        }
        let entries = collection.entries().ok_or_else(|| {
            Diagnostic::error(format!(
                "`for` needs a list, set or map, found {}",
                collection.describe()
            ))
            .at(&collection.span)
        })?;
        self.budget.spend(
            entries
                .iter()
                .map(|(key, _)| ITEM_WEIGHT + key.as_str().map_or(0, str::len))
                .sum(),
        )?;
        let turns = entries.into_iter().map(|(key, value)| match key_name {
            Some(key_name) => self.with(key_name, key).with(value_name, value),
            None => self.with(value_name, value),
        });
        Ok(turns.collect())
    }

    pub(super) fn for_expression(&self, expression: &ForExpr) -> Outcome {
        let intro = &expression.intro;
        let mut marks = Marks::default();
        let mut items = Vec::new();
        let mut groups: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for turn in self.turns(
            intro.key_var.as_ref(),
            &intro.value_var,
            &intro.collection_expr,
            &mut marks,
        )? {
            if let Some(filter) = &expression.cond
                && marks
                    .note(turn.evaluate_as(&Type::Bool, &filter.expr)?)
                    .as_bool()
                    != Some(true)
            {
                continue;
            }
            let Some(key) = &expression.key_expr else {
                items.push(turn.evaluate(&expression.value_expr)?);
                continue;
            };
            let key = marks.note(turn.evaluate_as(&Type::String, key)?);
            let Some(name) = key.as_str() else { continue };
            self.budget.spend(key.weight())?;
            let group = groups.entry(name.to_owned()).or_default();
            if !group.is_empty() && !expression.grouping {
                let error =
                    Diagnostic::error(format!("two items have the same key, {}", key.describe()));
                return Err(error
                    .at(&key.span)
                    .help("to group them, write `...` after the value")
                    .into());
            }
            group.push(turn.evaluate(&expression.value_expr)?);
        }
        let fields = groups
            .into_iter()
            .filter_map(|(name, mut group)| match expression.grouping {
                true => Some((name, Value::tuple(group))),
                false => Some((name, group.pop()?)),
            });
        Ok(marks.put_on(match expression.key_expr {
            Some(_) => Value::object(fields),
            None => Value::tuple(items),
        }))
    }
}
