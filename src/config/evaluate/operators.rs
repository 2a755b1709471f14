use bigdecimal::{BigDecimal, Zero};
use hcl::edit::expr::{BinaryOp, BinaryOperator, Conditional, Expression, UnaryOp, UnaryOperator};

use super::Evaluator;
use crate::config::failure::{Gravity, Outcome};
use crate::config::{Data, Type, Value, limits, number};
use crate::diagnostic::Diagnostic;

impl Evaluator<'_> {
    pub(super) fn unary(&self, operation: &UnaryOp) -> Outcome {
        let wanted = match operation.operator.value() {
            UnaryOperator::Neg => Type::Number,
            UnaryOperator::Not => Type::Bool,
        };
        let operand = self.evaluate_as(&wanted, &operation.expr)?;
        let result = match &operand.data {
            Data::Number(number) => Value::from(-number),
            Data::Bool(truth) => Value::from(!truth),
            _ => operand.clone(),
        };
        Ok(result.marked(operand.sensitive))
    }

    pub(super) fn binary(&self, operation: &BinaryOp) -> Outcome {
        let operator = *operation.operator.value();
        let is_equality = matches!(operator, BinaryOperator::Eq | BinaryOperator::NotEq);
        let operand = |expression| match is_equality {
            true => self.evaluate(expression),
            false => self.evaluate_as(&Type::Number, expression),
        };
        if matches!(operator, BinaryOperator::And | BinaryOperator::Or) {
            return self.logical(operation, operator == BinaryOperator::Or);
        }
        let (left, right) = both(operand(&operation.lhs_expr), || {
            operand(&operation.rhs_expr)
        })?;
        let result = match (left.as_number(), right.as_number()) {
            _ if left.contains_unknown() || right.contains_unknown() => Value::unknown(),
            (Some(left), Some(right)) => {
                let result = calculate(operator, left, right)?;
                self.budget.spend(result.weight())?;
                result
            }
            _ => {
                self.budget.read(if left.weight() < right.weight() {
                    &left
                } else {
                    &right
                })?;
                ((left == right) == (operator == BinaryOperator::Eq)).into()
            }
        };
        // Whether a secret is set is no secret, or filtering out nulls would hide all beside it.
        let tests_presence = left.is_null() || right.is_null();
        Ok(result
            .marked(!tests_presence && (left.contains_sensitive() || right.contains_sensitive())))
    }

    /// Either side settles the result when it is `decisive`, whatever is wrong with the other.
    fn logical(&self, operation: &BinaryOp, decisive: bool) -> Outcome {
        let left = match self.truth(&operation.lhs_expr, decisive) {
            Ok(left) if left.as_bool() == Some(decisive) => {
                let right = self.skipped_branch(&operation.rhs_expr)?;
                right.map(|right| Type::Bool.convert(&right)).transpose()?;
                return Ok(left);
            }
            Err(failure) if failure.gravity == Gravity::Fatal => return Err(failure),
            left => left,
        };
        match (left, self.truth(&operation.rhs_expr, decisive)) {
            (Ok(left), Ok(right)) if !left.is_unknown() || right.as_bool() == Some(decisive) => {
                Ok(right.marked(left.sensitive))
            }
            (Ok(left), Ok(right)) => Ok(left.marked(right.sensitive)),
            (Ok(left), Err(failure)) if left.is_unknown() && failure.is_ordinary() => Ok(left),
            (Err(failure), Ok(right))
                if right.as_bool() == Some(decisive) && failure.is_ordinary() =>
            {
                Ok(right)
            }
            (Err(first), Err(second)) => Err(first.and(second)),
            (Err(failure), _) | (_, Err(failure)) => Err(failure),
        }
    }

    /// Beside `&&`, OpenTofu takes null for false.
    fn truth(&self, expression: &Expression, decisive: bool) -> Outcome {
        if decisive {
            return self.evaluate_as(&Type::Bool, expression);
        }
        let value = Type::Bool.convert(&self.evaluate(expression)?)?;
        Ok(if value.is_null() {
            Value::from(false).marked(value.sensitive)
        } else {
            value
        })
    }

    pub(super) fn conditional(&self, conditional: &Conditional) -> Outcome {
        let condition = self.evaluate_as(&Type::Bool, &conditional.cond_expr)?;
        let (taken, skipped) = match condition.as_bool() {
            Some(true) => (&conditional.true_expr, &conditional.false_expr),
            Some(false) => (&conditional.false_expr, &conditional.true_expr),
            None => return Ok(Value::unknown().marked(condition.sensitive)),
        };
        let result = self.evaluate(taken)?.marked(condition.sensitive);
        let Some(other) = self.skipped_branch(skipped)? else {
            return Ok(result);
        };
        self.budget.read(&result)?;
        self.budget.read(&other)?;
        let common = Type::common_to([&result, &other]).ok_or_else(|| {
            Diagnostic::error("the two results of a conditional must convert to one type")
                .label(&result.span, result.describe())
                .label(&other.span, other.describe())
        })?;
        if common == Type::of(&result) {
            return Ok(result);
        }
        self.budget.spend(result.weight())?;
        Ok(common.convert(&result)?)
    }

    /// Only its type matters, and it may well fail.
    fn skipped_branch(&self, expression: &Expression) -> Outcome<Option<Value>> {
        // A template that calls itself would never reach its end.
        if self.template_depth > 0
            && self.source.text[self.span(expression).range].contains("template")
        {
            return Ok(None);
        }
        match self.tentatively().evaluate(expression) {
            Err(failure) if failure.gravity == Gravity::Fatal => Err(failure),
            Err(_) if matches!(expression, Expression::StringTemplate(parts) if parts.len() > 1) => {
                Ok(Some(Value::from("").at(self.span(expression))))
            }
            outcome => Ok(outcome.ok()),
        }
    }
}

fn both(left: Outcome, right: impl FnOnce() -> Outcome) -> Outcome<(Value, Value)> {
    match left {
        Ok(left) => Ok((left, right()?)),
        Err(failure) if failure.gravity == Gravity::Fatal => Err(failure),
        Err(failure) => Err(right()
            .err()
            .into_iter()
            .fold(failure, |first, second| first.and(second))),
    }
}

fn calculate(operator: BinaryOperator, left: &BigDecimal, right: &BigDecimal) -> Outcome {
    let order = || number::significant(left).cmp(&number::significant(right));
    let result = match operator {
        BinaryOperator::Plus => number::bounded(left + right),
        BinaryOperator::Minus => number::bounded(left - right),
        BinaryOperator::Mul => number::bounded(left * right),
        BinaryOperator::Div if right.is_zero() => {
            return Err(Diagnostic::error("division by zero").into());
        }
        BinaryOperator::Div => number::divide(left, right),
        BinaryOperator::Mod if right.is_zero() => Some(left.clone()),
        BinaryOperator::Mod => number::bounded(left % right),
        BinaryOperator::Less => return Ok(order().is_lt().into()),
        BinaryOperator::LessEq => return Ok(order().is_le().into()),
        BinaryOperator::Greater => return Ok(order().is_gt().into()),
        BinaryOperator::GreaterEq => return Ok(order().is_ge().into()),
        BinaryOperator::NotEq => return Ok(order().is_ne().into()),
        _ => return Ok(order().is_eq().into()),
    };
    result
        .map(Value::from)
        .ok_or_else(limits::number_out_of_range)
}
