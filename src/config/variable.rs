//! A `variable` block.

use std::sync::Arc;

use hcl::edit::expr::Expression;
use hcl::edit::structure::{Block, Body};

use super::evaluate::Evaluator;
use super::failure::{Outcome, gather};
use super::variable_sources::{ENVIRONMENT_PREFIX, GivenValues, without_text};
use super::vault::{STAND_IN, Vault};
use super::{Scope, Type, Value, span_of, syntax};
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput, Source, Span};

pub(super) struct Variable {
    pub name: String,
    pub span: Span,
    description: Option<String>,
    /// Converted, but not yet validated. `None` if nothing gives it a value.
    value: Option<Result<Value, Diagnostics>>,
    validations: Vec<Validation>,
    is_sensitive: bool,
    value_type: Type,
}

struct Validation {
    condition: Expression,
    error_message: Expression,
}

const SETTINGS: [&str; 5] = ["type", "default", "description", "sensitive", "nullable"];

impl Variable {
    pub(super) fn read(
        source: &Arc<Source>,
        block: &Block,
        given: &GivenValues,
        scope: &Scope,
    ) -> Result<Self, Diagnostics> {
        let body = &block.body;
        // The default may be on any line that a message would show.
        let may_be_sensitive = body
            .get_attribute("sensitive")
            .is_some_and(|mark| mark.value.as_bool() != Some(false));
        let source = &match may_be_sensitive && body.has_attribute("default") {
            true => syntax::confidential(source),
            false => source.clone(),
        };
        let (name, span) = name_of(source, block)?;
        let mut diagnostics = unknown_keys(source, body, &SETTINGS, &["validation"]);
        let validations = body.get_blocks("validation");
        let validations = validations
            .filter_map(|block| diagnostics.keep(Validation::read(source, block)))
            .collect();
        let declared_type = body
            .get_attribute("type")
            .and_then(|written| diagnostics.keep(Type::parse(source, &written.value)));
        let value_type = declared_type.clone().unwrap_or(Type::Any);
        let mut setting = |key: &str, wanted: &Type, sensitive: bool| {
            let value = scope.evaluate(source, &body.get_attribute(key)?.value);
            let value = value.map_err(|found| {
                if sensitive {
                    without_text(&name, &found)
                } else {
                    found
                }
            });
            let value = diagnostics.keep(value)?.marked(sensitive);
            scope.keep_secret(&value);
            diagnostics.keep(wanted.convert(&value))
        };
        let mut flag = |key| setting(key, &Type::Bool, false)?.as_bool();
        let sensitive = flag("sensitive").unwrap_or(false);
        let nullable = flag("nullable").unwrap_or(true);
        let description = setting("description", &Type::String, false)
            .and_then(|text| text.as_str().map(str::to_owned));
        let default = setting("default", &value_type, sensitive);

        let value = given
            .value(&name, declared_type.as_ref(), scope)
            .map(|value| {
                let value = value?.marked(sensitive);
                scope.keep_secret(&value);
                let value = value_type.convert(&value).map_err(|mut error| {
                    error.message =
                        format!("invalid value for variable `{name}`: {}", error.message);
                    error.label(&span, "declared here")
                })?;
                scope.keep_secret(&value);
                Ok(value)
            });
        let is_allowed =
            |value: &Result<Value, _>| nullable || !value.as_ref().is_ok_and(Value::is_null);
        let value = value.into_iter().chain(default.map(Ok)).find(is_allowed);
        diagnostics.or_value(Self {
            name,
            span,
            description,
            value,
            validations,
            is_sensitive: sensitive,
            value_type,
        })
    }

    pub(super) fn is_missing(&self) -> bool {
        self.value.is_none()
    }

    /// For a secret that has no value, in a run that can do with a made-up one.
    pub(super) fn stand_in(&self, vault: &Vault) -> Option<Value> {
        // It may be in a file that could not be decrypted.
        let may_be_secret = self.is_sensitive || !vault.stood_in_for().is_empty();
        let candidates: [Value; 5] = [
            STAND_IN.into(),
            1.into(),
            false.into(),
            Value::tuple([]),
            Value::object(None::<(String, Value)>),
        ];
        let mut fitting = candidates.iter().flat_map(|it| self.value_type.convert(it));
        let value = fitting
            .next()
            .filter(|_| self.is_missing() && may_be_secret)?;
        let subject = format!("the variable `{}`", self.name);
        (vault.stands_in_for(&subject, &self.missing())).then(|| value.marked(self.is_sensitive))
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.validations
            .iter()
            .flat_map(|rule| [&rule.condition, &rule.error_message])
    }

    pub(super) fn value(&self, evaluator: &Evaluator) -> Outcome {
        let value = self.value.clone().ok_or_else(|| self.missing())?;
        let value = value.map_err(super::failure::Failure::unavailable)?;
        let evaluator = evaluator.with(&format!("var.{}", self.name), value.clone());
        gather(
            self.validations
                .iter()
                .map(|rule| self.validate(rule, &value, &evaluator)),
        )?;
        Ok(value)
    }

    fn validate(&self, rule: &Validation, value: &Value, evaluator: &Evaluator) -> Outcome<()> {
        if evaluator
            .evaluate_as(&Type::Bool, &rule.condition)?
            .as_bool()
            != Some(false)
        {
            return Ok(());
        }
        let message = evaluator.evaluate_as(&Type::String, &rule.error_message)?;
        let shown = message.as_str().filter(|_| !message.sensitive);
        let shown = shown
            .unwrap_or("its error_message is not shown, because it includes a sensitive value");
        Err(Diagnostic::error(format!(
            "invalid value for variable `{}`: {}",
            self.name,
            shown.trim()
        ))
        .label(&evaluator.span(&rule.condition), "this is false")
        .label(&value.span, "the value is from here")
        .into())
    }

    fn missing(&self) -> Diagnostic {
        let name = &self.name;
        Diagnostic::error(format!("variable `{name}` has no value"))
            .label(&self.span, self.description.clone().unwrap_or_default())
            .help(format!(
                "set it in stack.vars, with `--var {name}=...`, or as {ENVIRONMENT_PREFIX}{name}"
            ))
            .lacking(MissingInput::Variable)
    }
}

impl Validation {
    fn read(source: &Arc<Source>, block: &Block) -> Result<Self, Diagnostics> {
        let mut diagnostics =
            unknown_keys(source, &block.body, &["condition", "error_message"], &[]);
        let mut required = |key: &str| {
            let missing = Diagnostic::error(format!("this validation lacks `{key}`"))
                .at(&span_of(source, &block.ident));
            diagnostics.keep(
                block
                    .body
                    .get_attribute(key)
                    .map(|setting| setting.value.clone())
                    .ok_or(missing),
            )
        };
        match (required("condition"), required("error_message")) {
            (Some(condition), Some(error_message)) => diagnostics.or_value(Self {
                condition,
                error_message,
            }),
            _ => Err(diagnostics),
        }
    }
}

fn name_of(source: &Arc<Source>, block: &Block) -> Result<(String, Span), Diagnostic> {
    match block.labels.as_slice() {
        [label] if hcl::edit::Ident::try_new(label.as_str()).is_ok() => {
            Ok((label.as_str().to_owned(), span_of(source, label)))
        }
        _ => Err(
            Diagnostic::error("a variable needs one name, of letters, digits, `_` and `-`")
                .at(&span_of(source, &block.ident))
                .help("write `variable \"name\" { ... }`"),
        ),
    }
}

fn unknown_keys(
    source: &Arc<Source>,
    body: &Body,
    settings: &[&str],
    blocks: &[&str],
) -> Diagnostics {
    let written_settings = body
        .attributes()
        .map(|setting| ("setting", &setting.key, settings));
    let written_blocks = body.blocks().map(|block| ("block", &block.ident, blocks));
    let mut diagnostics = Diagnostics::default();
    for (kind, key, known) in written_settings.chain(written_blocks) {
        if !known.contains(&key.as_str()) {
            let error = Diagnostic::error(format!("unknown {kind} `{}`", key.as_str()));
            diagnostics.push(error.at(&span_of(source, key)).suggest(key.as_str(), known));
        }
    }
    diagnostics
}
