//! The functions that expressions can call.

mod call;
mod collections;
mod conversions;
mod dates;
mod encodings;
mod files;
mod format;
mod hashes;
mod lists;
mod networks;
mod numbers;
mod patterns;
mod strings;
mod yaml_decode;
mod yaml_encode;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::Value;
use super::evaluate::Evaluator;
use super::failure::{Failure, Outcome};
use super::limits::{self, ITEM_WEIGHT};
use crate::diagnostic::Diagnostic;
use crate::secrets::SHORTEST_PIECE;
use call::Call;

const GROUPS: &[&[Function]] = &[
    collections::FUNCTIONS,
    conversions::FUNCTIONS,
    dates::FUNCTIONS,
    encodings::FUNCTIONS,
    files::FUNCTIONS,
    format::FUNCTIONS,
    hashes::FUNCTIONS,
    lists::FUNCTIONS,
    networks::FUNCTIONS,
    numbers::FUNCTIONS,
    patterns::FUNCTIONS,
    strings::FUNCTIONS,
    yaml_decode::FUNCTIONS,
    yaml_encode::FUNCTIONS,
];

const CHANGING: &str =
    "its result changes on every call, so each plan would differ; pass the value in as a variable";
const LEFT_OUT: [(&str, &str); 7] = [
    ("timestamp", CHANGING),
    ("plantimestamp", CHANGING),
    ("uuid", CHANGING),
    ("bcrypt", CHANGING),
    (
        "rsadecrypt",
        "decrypt it beforehand, and pass the result in as a sensitive variable",
    ),
    ("list", "write a list as [a, b]"),
    ("map", "write a map as { key = value }"),
];

pub(super) struct Function {
    /// As the docs show it. A parameter that ends in `?` is optional, and one in `...` repeats.
    signature: &'static str,
    reads: Reads,
    run: fn(&Call) -> Outcome,
}

/// How deeply a function looks at its arguments. An unknown value within that depth makes the
/// result unknown, and a sensitive one makes it sensitive.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Everything,
    /// It moves the arguments' parts about without looking at them, so they keep their own marks.
    Structure,
    /// It sees to the marks itself.
    Marks,
}

const fn function(signature: &'static str, run: fn(&Call) -> Outcome) -> Function {
    Function {
        signature,
        reads: Reads::Everything,
        run,
    }
}

static BY_NAME: LazyLock<BTreeMap<&str, (&Function, RangeInclusive<usize>)>> =
    LazyLock::new(|| {
        let functions = GROUPS.iter().copied().flatten();
        functions
            .map(|function| (function.name(), (function, function.arity())))
            .collect()
    });

/// Such as `substr(text, offset, length)`, in the order of their names.
pub fn signatures() -> impl Iterator<Item = &'static str> {
    BY_NAME.values().map(|(function, _)| function.signature)
}

pub(super) fn find(name: &str) -> Result<&'static Function, Diagnostic> {
    BY_NAME
        .get(name)
        .map(|(function, _)| *function)
        .ok_or_else(
            || match LEFT_OUT.iter().find(|(left_out, _)| *left_out == name) {
                Some((_, reason)) => {
                    Diagnostic::error(format!("stackctl has no function `{name}`")).help(*reason)
                }
                None => Diagnostic::error(format!("unknown function `{name}`"))
                    .suggest(name, BY_NAME.keys().chain(&["try", "can"])),
            },
        )
}

impl Function {
    const fn reading(self, reads: Reads) -> Self {
        Self { reads, ..self }
    }

    fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    fn arity(&self) -> RangeInclusive<usize> {
        let parameters = self.signature.split(',').count();
        let required = parameters - self.signature.matches('?').count();
        match self.signature.contains("...") {
            true => required - 1..=usize::MAX,
            false => required..=parameters,
        }
    }

    pub(super) fn call(&self, evaluator: &Evaluator, arguments: &[Value]) -> Outcome {
        if !BY_NAME[self.name()].1.contains(&arguments.len()) {
            let error = Diagnostic::error(format!(
                "wrong number of arguments for `{}`: found {}",
                self.name(),
                arguments.len()
            ));
            return Err(error
                .help(format!("call it as `{}`", self.signature))
                .into());
        }
        let any = |test: fn(&Value) -> bool| arguments.iter().any(test);
        let (unknown, sensitive) = match self.reads {
            Reads::Everything => (any(Value::contains_unknown), any(Value::contains_sensitive)),
            Reads::Structure => (any(Value::is_unknown), any(|argument| argument.sensitive)),
            Reads::Marks => (false, false),
        };
        if unknown {
            return Ok(Value::unknown().marked(any(Value::contains_sensitive)));
        }
        limits::check_weight(arguments.iter().map(Value::weight).sum::<usize>() / 2)?;
        if self.reads == Reads::Everything {
            arguments
                .iter()
                .try_for_each(|argument| evaluator.budget.read(argument))?;
        }
        let result = (self.run)(&Call {
            evaluator,
            arguments,
        })
        .map_err(|failure| {
            self.explain(failure, sensitive || any(|argument| argument.sensitive))
        })?;
        evaluator.budget.spend(match self.reads {
            Reads::Everything => result.weight(),
            _ => result.count().unwrap_or(0) * ITEM_WEIGHT / 2,
        })?;
        let result = result.marked(sensitive);
        // It may become part of a path or an address, which messages quote in other forms than the whole.
        let is_telling = |text: &str| text.len() >= SHORTEST_PIECE && !text.contains('\n');
        if result.as_str().is_some_and(is_telling) {
            evaluator.scope.keep_secret(&result);
        }
        Ok(result)
    }

    fn explain(&self, mut failure: Failure, has_sensitive_argument: bool) -> Failure {
        for mut error in std::mem::take(&mut failure.diagnostics) {
            if error.lacks.is_some() {
                failure.diagnostics.push(error);
                continue;
            }
            // A library's message may quote any part of its input. Those of conversions and limits don't.
            let is_discreet =
                error.message.starts_with("expected ") || error.message.contains(": the limit");
            if has_sensitive_argument && !is_discreet {
                error.message =
                    "the reason is not shown, because an argument is sensitive".to_owned();
                error.help.clear();
            }
            if !error.message.starts_with("cannot compute ") {
                error.message = format!("cannot compute `{}`: {}", self.signature, error.message);
            }
            failure.diagnostics.push(error);
        }
        failure
    }
}
