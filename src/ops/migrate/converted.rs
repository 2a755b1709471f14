//! The text of what a `legacy` rule makes of an old value. It keeps the user's expressions, so
//! that variables stay variables and no secret is copied into the config.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hcl::edit::expr::{Expression, ObjectKey};
use hcl::edit::structure::{Block, Structure};
use hcl::edit::visit::{self, Visit};

use super::text::{Text, enclosed, finish, holds_heredoc, range};
use crate::catalog::{Code, LegacyRule, Schema};
use crate::config::{self, Scope, Value};
use crate::diagnostic::Source;

/// What the user wrote under one old name.
pub(super) enum Old<'a> {
    Setting(&'a Expression),
    Blocks(Vec<Contents<'a>>),
    /// Blocks from which the rules with longer paths have taken their keys.
    Remainders(Vec<Contents<'a>>),
}

/// A block, and what of it counts.
pub(super) type Contents<'a> = (&'a Block, Vec<&'a Structure>);

pub(super) struct Converter<'a> {
    pub text: &'a Text,
    pub source: &'a Arc<Source>,
    /// What the user's expressions see.
    pub scope: &'a Scope,
    /// What a rule's expressions see.
    pub functions: &'a Scope,
}

/// Encloses the text of an expression in a string, so that it passes through a rule untouched.
const MARK: char = '\u{e000}';
const LONGEST_LINE: usize = 80;

impl Converter<'_> {
    pub(super) fn evaluate(&self, code: &Code, old: &Old, rule: &LegacyRule) -> Option<Value> {
        let old = old.value(rule.repeated, &|expression| {
            self.scope.evaluate(self.source, expression).ok()
        })?;
        code.evaluate(&self.functions.with("old", old)).ok()
    }

    pub(super) fn is_constant(&self, old: &Old) -> bool {
        old.value(false, &|expression| self.constant(expression))
            .is_some()
    }

    /// Today's settings or blocks.
    pub(super) fn lines(
        &self,
        rule: &LegacyRule,
        old: &Old,
        schema: &Schema,
    ) -> Option<Vec<String>> {
        let Some(code) = rule
            .sets
            .as_ref()
            .or(rule.value.as_ref())
            .filter(|code| code.text() != "old")
        else {
            return Some(vec![format!(
                "{} = {}",
                rule.target(),
                self.as_written(old, rule)?
            )]);
        };
        let by_name = |value: Value| match rule.sets {
            Some(_) => value.fields().cloned(),
            None => Some([(rule.target().to_owned(), value)].into()),
        };
        let expected = by_name(self.evaluate(code, old, rule)?)?;
        let with_marks = old.value(rule.repeated, &|expression| {
            self.constant(expression)
                .or_else(|| Some(self.marked(expression)))
        })?;
        let passed_through = code
            .evaluate(&self.functions.with("old", with_marks))
            .ok()
            .and_then(by_name);
        // A rule that chooses by the value has made its choice, and must still follow the variable.
        let must_keep_expression = matches!(old, Old::Setting(_)) && !self.is_constant(old);
        let mut lines = Vec::new();
        for (name, expected) in expected.iter().filter(|(_, value)| !value.is_null()) {
            let simple = passed_through
                .as_ref()
                .and_then(|values| values.get(name))
                .filter(|value| {
                    let keeps_expression =
                        serde_json::to_string(value).is_ok_and(|text| text.contains(MARK));
                    (keeps_expression || !must_keep_expression)
                        && spelled(value).is_some_and(|text| self.gives(&text, expected))
                });
            match (simple, schema.block(name)) {
                (Some(instances), Some(_)) => lines.extend(as_blocks(name, instances)?),
                (Some(value), None) => lines.push(format!("{name} = {}", spelled(value)?)),
                (None, None) => lines.push(format!(
                    "{name} = {}",
                    self.substituted(code, name, old, rule)?
                )),
                (None, Some(_)) => return None,
            }
        }
        Some(lines)
    }

    /// The value of plain data with no names, functions, heredocs or comments in it.
    fn constant(&self, expression: &Expression) -> Option<Value> {
        let is_plain = |node: &Expression| {
            !matches!(
                node,
                Expression::Variable(_) | Expression::FuncCall(_) | Expression::HeredocTemplate(_)
            )
        };
        let text = self.text.cut(expression);
        let may_hold_comment =
            !expression.is_str() && ["#", "//", "/*"].iter().any(|start| text.contains(start));
        let is_constant = find(expression, &|node| !is_plain(node)).is_empty() && !may_hold_comment;
        is_constant.then(|| self.functions.evaluate(self.source, expression).ok())?
    }

    fn marked(&self, expression: &Expression) -> Value {
        format!("{MARK}{}{MARK}", self.text.cut(expression)).into()
    }

    fn as_written(&self, old: &Old, rule: &LegacyRule) -> Option<String> {
        spelled(&old.value(rule.repeated, &|expression| Some(self.marked(expression)))?)
    }

    fn gives(&self, text: &str, expected: &Value) -> bool {
        let source = Arc::new(Source::new("", &self.source.directory, finish(text)));
        let value = config::parse_expression(&source)
            .ok()
            .and_then(|parsed| self.scope.evaluate(&source, &parsed).ok());
        value.is_some_and(|value| value.to_json() == expected.to_json())
    }

    /// The rule's own expression, with the user's in place of `old`.
    fn substituted(&self, code: &Code, name: &str, old: &Old, rule: &LegacyRule) -> Option<String> {
        let is_named = |key: &ObjectKey| key.as_ident().is_some_and(|key| key.as_str() == name);
        let expression = match rule.sets {
            Some(_) => code
                .expression
                .as_object()?
                .iter()
                .find(|(key, _)| is_named(key))?
                .1
                .expr(),
            None => &code.expression,
        };
        let written = match (self.as_written(old, rule)?, old) {
            (written, _) if holds_heredoc(&written) => format!("({written}\n)"),
            (
                written,
                Old::Setting(
                    Expression::BinaryOp(_) | Expression::UnaryOp(_) | Expression::Conditional(_),
                ),
            ) => format!("({written})"),
            (written, _) => written,
        };
        let whole = range(expression);
        let mut text = code.span.source.text[whole.clone()].to_owned();
        for place in find(expression, &|node| {
            node.as_variable()
                .is_some_and(|name| name.as_str() == "old")
        })
        .iter()
        .rev()
        {
            text.replace_range(place.start - whole.start..place.end - whole.start, &written);
        }
        Some(text.replace("\n  ", "\n"))
    }
}

type Leaf<'a> = &'a dyn Fn(&Expression) -> Option<Value>;

impl Old<'_> {
    /// What a rule sees as `old`, given what to take each of the user's expressions for.
    fn value(&self, repeated: bool, leaf: Leaf) -> Option<Value> {
        match self {
            Self::Setting(expression) => leaf(expression),
            Self::Blocks(blocks) | Self::Remainders(blocks) => blocks_value(blocks, repeated, leaf),
        }
    }
}

fn blocks_value(blocks: &[Contents], repeated: bool, leaf: Leaf) -> Option<Value> {
    let mut values: Vec<_> = blocks
        .iter()
        .map(|(_, contents)| body_value(contents, leaf))
        .collect::<Option<_>>()?;
    let labels: Option<Vec<_>> = blocks
        .iter()
        .map(|(block, _)| Some(block.labels.first()?.as_str()))
        .collect();
    match labels {
        Some(labels) if !repeated => Some(Value::object(labels.into_iter().zip(values))),
        _ if values.len() == 1 && !repeated => values.pop(),
        _ => Some(Value::tuple(values)),
    }
}

fn body_value(contents: &[&Structure], leaf: Leaf) -> Option<Value> {
    let mut fields = BTreeMap::new();
    let mut by_kind: BTreeMap<_, Vec<Contents>> = BTreeMap::new();
    for structure in contents {
        match structure {
            Structure::Attribute(attribute) => {
                _ = fields.insert(attribute.key.as_str(), leaf(&attribute.value)?)
            }
            Structure::Block(block) if block.has_ident("dynamic") => return None,
            Structure::Block(block) => by_kind
                .entry(block.ident.as_str())
                .or_default()
                .push((block, block.body.iter().collect())),
        }
    }
    for (kind, blocks) in by_kind {
        fields.insert(kind, blocks_value(&blocks, false, leaf)?);
    }
    Some(Value::object(fields))
}

/// Where the parts of an expression that pass a test are, from left to right.
fn find(expression: &Expression, test: &dyn Fn(&Expression) -> bool) -> Vec<Range<usize>> {
    struct Finder<'a>(&'a dyn Fn(&Expression) -> bool, Vec<Range<usize>>);
    impl Visit for Finder<'_> {
        /// hcl-edit's own visit leaves the collection out.
        fn visit_for_template_expr(&mut self, node: &hcl::edit::template::ForTemplateExpr) {
            self.visit_expr(&node.collection_expr);
            hcl::edit::visit::visit_for_template_expr(self, node);
        }

        fn visit_expr(&mut self, node: &Expression) {
            if self.0(node) {
                self.1.push(range(node));
            }
            visit::visit_expr(self, node);
        }
    }
    let mut finder = Finder(test, Vec::new());
    finder.visit_expr(expression);
    finder.1.sort_by_key(|place| place.start);
    finder.1
}

fn as_blocks(kind: &str, instances: &Value) -> Option<Vec<String>> {
    let blocks = instances.fields()?.iter().map(|(label, settings)| {
        Some(format!(
            "{kind} {} {}",
            quoted(label),
            enclosed('{', &assignments(settings)?, '}')
        ))
    });
    blocks.collect()
}

fn assignments(object: &Value) -> Option<Vec<String>> {
    let fields = object.fields()?.iter().map(|(key, field)| {
        let is_bare = hcl::edit::Ident::try_new(key.as_str()).is_ok()
            && !["for", "null"].contains(&key.as_str());
        let key = if is_bare {
            key.clone()
        } else {
            Some(quoted(key)).filter(|_| !key.contains(MARK))?
        };
        Some(format!("{key} = {}", spelled(field)?))
    });
    fields.collect()
}

/// A value as HCL. `None` if an expression has landed in a key, so the rule must have looked into it.
fn spelled(value: &Value) -> Option<String> {
    let fits =
        |line: &String| line.len() <= LONGEST_LINE && !line.contains('\n') && !holds_heredoc(line);
    if let Some(items) = value.items() {
        let items: Vec<_> = items.iter().map(spelled).collect::<Option<_>>()?;
        let lines: Vec<_> = items.iter().map(|item| format!("{item},")).collect();
        return Some(format!("[{}]", items.join(", ")))
            .filter(fits)
            .or_else(|| Some(enclosed('[', &lines, ']')));
    }
    if let Some(lines) = assignments(value) {
        let one_line = Some(format!("{{ {} }}", lines.join(", ")))
            .filter(|line| fits(line) && !lines.is_empty());
        return one_line.or_else(|| Some(enclosed('{', &lines, '}')));
    }
    let Some(text) = value.as_str() else {
        return value
            .to_text()
            .map(Into::into)
            .or_else(|| value.is_null().then(|| "null".to_owned()));
    };
    let pieces: Vec<_> = text.split(MARK).collect();
    if let ["", expression, ""] = pieces.as_slice() {
        return Some((*expression).to_owned());
    }
    let template =
        pieces
            .iter()
            .enumerate()
            .map(|(index, piece)| match (index % 2, quoted(piece)) {
                (0, literal) => literal[1..literal.len() - 1].to_owned(),
                _ => format!("${{{piece}}}"),
            });
    Some(format!("\"{}\"", template.collect::<String>()))
}

fn quoted(text: &str) -> String {
    hcl::Expression::from(text).to_string()
}
