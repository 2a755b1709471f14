//! `a.b`, `a[0]` and splats.

use hcl::edit::Decorated;
use hcl::edit::expr::{Traversal, TraversalOperator};

use super::Evaluator;
use crate::config::failure::Outcome;
use crate::config::limits::ITEM_WEIGHT;
use crate::config::{Data, Type, Value, references};
use crate::diagnostic::{Diagnostic, Span};

type Steps<'a> = &'a [Decorated<TraversalOperator>];

impl Evaluator<'_> {
    pub(super) fn traversal(&self, traversal: &Traversal) -> Outcome {
        let is_bound = traversal
            .expr
            .as_variable()
            .is_some_and(|root| self.scope.bound(root).is_some());
        let reference =
            references::leading(traversal).filter(|_| !is_bound && self.template_depth == 0);
        let Some(reference) = reference else {
            return self.follow(self.evaluate(&traversal.expr)?, &traversal.operators);
        };
        let value = match self.scope.bound(&reference.name) {
            Some(being_validated) => being_validated.clone(),
            None => self.scope.definitions.value(&reference.name, &self.scope)?,
        };
        self.follow(value, &traversal.operators[1..])
    }

    fn follow(&self, mut value: Value, mut steps: Steps) -> Outcome {
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            let place = self.span(step);
            self.budget.spend(ITEM_WEIGHT / 4)?;
            value = match step.value() {
                TraversalOperator::GetAttr(_) if value.items().is_some() => {
                    let error =
                        Diagnostic::error(format!("{} has no attributes", value.describe()))
                            .at(&place);
                    return Err(error
                        .help("take one item with `[0]`, or all with `[*]`")
                        .into());
                }
                TraversalOperator::GetAttr(name) => {
                    self.index(&value, &name.as_str().into(), &place)?
                }
                TraversalOperator::Index(key) => {
                    self.index(&value, &self.evaluate(key)?, &place)?
                }
                TraversalOperator::LegacyIndex(index) => self.index(
                    &value,
                    &bigdecimal::BigDecimal::from(*index.value()).into(),
                    &place,
                )?,
                TraversalOperator::FullSplat(_) => return self.splat(&value, rest),
                TraversalOperator::AttrSplat(_) => {
                    let is_dotted = |step: &&Decorated<TraversalOperator>| {
                        matches!(
                            step.value(),
                            TraversalOperator::GetAttr(_) | TraversalOperator::LegacyIndex(_)
                        )
                    };
                    let (for_each_item, after) =
                        rest.split_at(rest.iter().take_while(is_dotted).count());
                    steps = after;
                    self.splat(&value, for_each_item)?
                }
            };
        }
        Ok(value)
    }

    fn splat(&self, value: &Value, steps: Steps) -> Outcome {
        let splats = steps
            .iter()
            .filter(|step| matches!(step.value(), TraversalOperator::FullSplat(_)));
        crate::config::limits::check_depth(splats.count())?;
        let items = match &value.data {
            Data::Unknown => return Ok(Value::unknown().marked(value.sensitive)),
            Data::Null
                if matches!(
                    Type::of(value),
                    Type::List(_) | Type::Set(_) | Type::Tuple(_)
                ) =>
            {
                return Err(Diagnostic::error("a splat can't be applied to a null list").into());
            }
            Data::Null => &[],
            _ => value.items().unwrap_or(std::slice::from_ref(value)),
        };
        self.budget.spend(items.len() * ITEM_WEIGHT)?;
        let results = items
            .iter()
            .map(|item| self.follow(item.clone().marked(value.sensitive), steps));
        let results = results.collect::<Outcome<Vec<_>>>()?;
        let result = match value.data {
            Data::List(_) | Data::Set(_) => Data::List(results.into()).into(),
            _ => Value::tuple(results),
        };
        Ok(Value::marked(result, value.sensitive))
    }

    fn index(&self, collection: &Value, key: &Value, place: &Span) -> Outcome {
        let sensitive = collection.sensitive || key.sensitive;
        let error = |message: String| Diagnostic::error(message).at(place);
        let found = match &collection.data {
            _ if key.is_null() => Err(error("an index can't be null".to_owned())),
            Data::Unknown => Ok(Value::unknown()),
            Data::Set(_) => Err(error("a set's items have no index".to_owned())
                .help("loop over it, or use `tolist`")),
            _ if key.is_unknown() && collection.count().is_some() => Ok(Value::unknown()),
            Data::List(items) | Data::Tuple(items) => {
                let index = Type::Number.convert(key)?;
                let position = index.as_i64().and_then(|index| usize::try_from(index).ok());
                position
                    .and_then(|position| items.get(position))
                    .cloned()
                    .ok_or_else(|| {
                        error(format!(
                            "{} is not an index of this {}, whose length is {}",
                            index.describe(),
                            collection.type_name(),
                            items.len()
                        ))
                    })
            }
            Data::Map(fields) | Data::Object(fields) => {
                let key = Type::String.convert(key)?;
                let name = key.as_str().unwrap_or_default();
                fields.get(name).cloned().ok_or_else(|| {
                    let missing = |name: &str| {
                        error(format!(
                            "this {} has no attribute {name}",
                            collection.type_name()
                        ))
                    };
                    match (key.sensitive, collection.sensitive || self.tentative) {
                        (true, _) => missing("of that sensitive name"),
                        (_, true) => missing(&format!("`{name:.100}`")),
                        _ => missing(&format!("`{name:.100}`"))
                            .suggest(&format!("{name:.100}"), fields.keys()),
                    }
                })
            }
            _ => Err(error(format!(
                "{} has no attributes or items",
                collection.describe()
            ))),
        };
        Ok(found?.marked(sensitive))
    }
}
