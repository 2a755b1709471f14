//! lokoctl's spellings, turned into today's by a folder's `legacy` rules.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::body::{Body, Nested};
use super::check::holds;
use super::entry::{Content, Entry};
use super::schema::Schema;
use super::syntax::Code;
use crate::config::{Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};

/// One `legacy` block, as in docs/reference/folders.md.
///
/// The most specific path wins, and of rules with one path the first that applies. A rule that has the
/// name of a current setting and no `when` applies only to a block, or to a value of the wrong type.
/// In `old`, a block is an object, and labelled blocks are a map by label.
pub struct LegacyRule {
    /// A key, or a dotted path through old blocks.
    pub path: String,
    /// If it names a `block`, that block's own rules apply to the old blocks' contents.
    pub renamed_to: Option<String>,
    /// `null` leaves the setting unset. For a `block`, a map of objects by label.
    pub value: Option<Rc<Code>>,
    pub sets: Option<Rc<Code>>,
    pub ignored: Option<String>,
    pub error: Option<String>,
    pub warning: Option<String>,
    pub when: Option<Rc<Code>>,
    pub repeated: bool,
}

impl LegacyRule {
    pub(super) fn parse(path: String, body: &mut Body, found: &mut Diagnostics) -> Option<Self> {
        Some(Self {
            path,
            renamed_to: body.read("renamed_to", found),
            value: body.take_code("value"),
            sets: body.take_code("sets"),
            ignored: body.read("ignored", found),
            error: body.read("error", found),
            warning: body.read("warning", found),
            when: body.take_code("when"),
            repeated: body.read("repeated", found).unwrap_or_default(),
        })
    }

    /// Today's name for it.
    pub fn target(&self) -> &str {
        self.renamed_to.as_deref().unwrap_or(&self.path)
    }
}

/// What the user wrote under one old name.
enum Old {
    Entry(Entry),
    Blocks(Vec<Nested>),
    /// Blocks from which the rules with longer paths have taken their keys.
    Remainders(Vec<Body>),
}

impl Schema {
    /// Replaces the older spellings in `body` by today's, with a warning for each.
    pub fn translate(&self, body: &mut Body, scope: &Scope, found: &mut Diagnostics) {
        if self.legacy.is_empty() {
            return;
        }
        let mut translator = Translator {
            schema: self,
            scope,
            found,
            today: Body::new(&body.span),
        };
        translator.visit("", body);
        let Body {
            entries, blocks, ..
        } = translator.today;
        body.blocks.extend(blocks);
        for entry in entries {
            match body.entries.iter().find(|other| other.name == entry.name) {
                Some(other) => found.push(
                    Diagnostic::error(format!("`{}` is set twice", entry.name))
                        .label(&entry.span, "by this older spelling")
                        .label(&other.span, "and here")
                        .help("remove the older spelling"),
                ),
                None => body.entries.push(entry),
            }
        }
    }
}

struct Translator<'a> {
    schema: &'a Schema,
    scope: &'a Scope,
    found: &'a mut Diagnostics,
    today: Body,
}

impl Translator<'_> {
    /// Takes out of `body` whatever a rule applies to. `prefix` is empty, or ends with a dot.
    fn visit(&mut self, prefix: &str, body: &mut Body) {
        let entries = body.entries.iter().rev();
        let mut seen = BTreeSet::new();
        let strongest: Vec<_> =
            (entries.filter(|entry| seen.insert(&entry.name)).cloned()).collect();
        for entry in strongest.into_iter().rev() {
            let (name, span) = (entry.name.clone(), entry.span.clone());
            if self.apply(&format!("{prefix}{name}"), &span, Old::Entry(entry)) {
                body.entries.retain(|entry| entry.name != name);
            }
        }
        let kinds: BTreeSet<_> = body.blocks.iter().map(|block| block.kind.clone()).collect();
        for kind in kinds {
            let blocks = body.blocks.iter().filter(|block| block.kind == kind);
            if self.visit_blocks(&format!("{prefix}{kind}"), blocks.cloned().collect()) {
                body.blocks.retain(|block| block.kind != kind);
            }
        }
    }

    fn visit_blocks(&mut self, path: &str, blocks: Vec<Nested>) -> bool {
        let Some(span) = blocks.first().map(|block| block.span.clone()) else {
            return false;
        };
        let prefix = format!("{path}.");
        let inner_keys: BTreeSet<_> = (self.schema.legacy.iter())
            .filter_map(|rule| rule.path.strip_prefix(&prefix)?.split('.').next())
            .collect();
        if inner_keys.is_empty() || blocks.iter().any(|block| !block.labels.is_empty()) {
            return self.apply(path, &span, Old::Blocks(blocks));
        }
        let is_empty = |body: &Body| body.entries.is_empty() && body.blocks.is_empty();
        let mut remainders = Vec::new();
        for block in blocks {
            let mut body = block.open(self.found);
            let was_empty = is_empty(&body);
            self.visit(&prefix, &mut body);
            if was_empty || !is_empty(&body) {
                remainders.push(body);
            }
        }
        if remainders.is_empty() || self.apply(path, &span, Old::Remainders(remainders.clone())) {
            return true;
        }
        for body in remainders {
            if is_empty(&body) {
                self.found.push(no_meaning(path, "it is empty", &body.span));
            }
            let keys = body.entries.iter().map(|entry| (&entry.name, &entry.span));
            for (key, span) in
                keys.chain(body.blocks.iter().map(|block| (&block.kind, &block.span)))
            {
                self.found.push(
                    Diagnostic::error(format!("lokoctl's `{path}` block has no setting `{key}`"))
                        .label(span, "unknown setting")
                        .suggest(key, &inner_keys),
                );
            }
        }
        true
    }

    /// Whether a rule took it.
    fn apply(&mut self, path: &str, span: &Span, old: Old) -> bool {
        let schema = self.schema;
        for rule in schema.legacy.iter().filter(|rule| rule.path == path) {
            let applies = match &rule.when {
                None => Ok(!self.is_todays_form(path, &old)),
                Some(when) => (self.scope_with(&old, rule))
                    .and_then(|scope| holds(when, &scope))
                    .map(|answer| answer == Some(true)),
            };
            let outcome = match applies {
                Ok(false) => continue,
                Ok(true) => self.rewrite(rule, span, old),
                Err(errors) => Err(errors),
            };
            if let Err(errors) = outcome {
                // The user's own line says more than the rule's expression that failed on it.
                self.found.extend(errors.into_iter().map(|error| {
                    match error
                        .labels
                        .iter()
                        .any(|label| label.span.source.name == span.source.name)
                    {
                        true => error,
                        false => error.label(span, format!("while converting lokoctl's `{path}`")),
                    }
                }));
            }
            return true;
        }
        false
    }

    fn is_todays_form(&self, path: &str, old: &Old) -> bool {
        match old {
            Old::Entry(entry) => self.schema.setting(path).is_some_and(|setting| {
                match (entry.evaluate(), &setting.value_type) {
                    (Ok(value), Some(wanted)) => wanted.convert(&value).is_ok(),
                    _ => true,
                }
            }),
            Old::Blocks(blocks) => {
                self.schema.block(path).is_some()
                    && blocks.iter().all(|block| !block.labels.is_empty())
            }
            Old::Remainders(_) => false,
        }
    }

    fn rewrite(&mut self, rule: &LegacyRule, span: &Span, old: Old) -> Result<(), Diagnostics> {
        let path = &rule.path;
        if let Some(reason) = &rule.error {
            let error = Diagnostic::error(format!("lokoctl's `{path}` is not supported: {reason}"));
            return Err(error.at(span).into());
        }
        if let Some(reason) = &rule.ignored {
            self.found.push(no_meaning(path, reason, span));
            return Ok(());
        }
        let target = rule.target().to_owned();
        let is_plain_rename = rule.value.is_none() && rule.sets.is_none();
        let mut names = vec![target.clone()];
        match old {
            Old::Entry(entry) if is_plain_rename => self.today.entries.push(Entry {
                name: target,
                ..entry
            }),
            Old::Blocks(blocks) if is_plain_rename && self.schema.block(&target).is_some() => {
                for mut block in blocks {
                    block.kind.clone_from(&target);
                    self.today.blocks.push(block);
                }
            }
            old => {
                let values = self.converted(rule, &old)?;
                names = values.keys().cloned().collect();
                (self.today.entries).extend(values.into_iter().map(|(name, value)| Entry {
                    name,
                    span: span.clone(),
                    content: Content::Converted(value),
                }));
            }
        }
        let mut warning = self.warning(path, &names).at(span);
        warning.help.extend(rule.warning.clone());
        self.found.push(warning);
        Ok(())
    }

    fn converted(
        &mut self,
        rule: &LegacyRule,
        old: &Old,
    ) -> Result<BTreeMap<String, Value>, Diagnostics> {
        let mut values = match (&rule.sets, &rule.value) {
            (Some(sets), _) => {
                let values = sets.evaluate(&self.scope_with(old, rule)?)?;
                values.fields().cloned().unwrap_or_default()
            }
            (None, Some(value)) => {
                let value = value.evaluate(&self.scope_with(old, rule)?)?;
                [(rule.target().to_owned(), value)].into()
            }
            (None, None) => [(rule.target().to_owned(), old.value(rule.repeated)?)].into(),
        };
        values.retain(|_, value| !value.is_null());
        Ok(values)
    }

    fn warning(&self, path: &str, names: &[String]) -> Diagnostic {
        let forms: Vec<_> = (names.iter())
            .map(|name| match self.schema.setting(name) {
                Some(setting) if name == path => match &setting.value_type {
                    Some(wanted) => format!("`{name} = <{wanted}>`"),
                    None => format!("`{name} = ...`"),
                },
                _ => format!("`{name}`"),
            })
            .collect();
        Diagnostic::warning(match forms.is_empty() {
            true => format!("lokoctl's `{path}` has no effect with this value"),
            false => format!("lokoctl's `{path}` is now {}", forms.join(" and ")),
        })
        .help("`stackctl migrate` rewrites it")
    }

    fn scope_with(&self, old: &Old, rule: &LegacyRule) -> Result<Scope, Diagnostics> {
        Ok(self.scope.with("old", old.value(rule.repeated)?))
    }
}

fn no_meaning(path: &str, reason: &str, span: &Span) -> Diagnostic {
    Diagnostic::warning(format!("lokoctl's `{path}` has no effect: {reason}"))
        .at(span)
        .help("remove it, or run `stackctl migrate`")
}

impl Old {
    fn value(&self, repeated: bool) -> Result<Value, Diagnostics> {
        let mut found = Diagnostics::default();
        let value = match self {
            Self::Entry(entry) => entry.evaluate()?,
            Self::Blocks(blocks) => {
                blocks_value(&blocks.iter().collect::<Vec<_>>(), repeated, &mut found)
            }
            Self::Remainders(bodies) => {
                let values = bodies.iter().map(|body| body_value(body, &mut found));
                one_or_all(values.collect(), repeated)
            }
        };
        found.or_value(value)
    }
}

fn blocks_value(blocks: &[&Nested], repeated: bool, found: &mut Diagnostics) -> Value {
    let values: Vec<_> = (blocks.iter())
        .map(|block| body_value(&block.open(found), found))
        .collect();
    let labels: Option<Vec<_>> = (blocks.iter())
        .map(|block| block.labels.first().cloned())
        .collect();
    match labels {
        Some(labels) if !repeated => Value::object(labels.into_iter().zip(values)),
        _ => one_or_all(values, repeated),
    }
}

fn one_or_all(values: Vec<Value>, repeated: bool) -> Value {
    match values.as_slice() {
        [only] if !repeated => only.clone(),
        _ => Value::tuple(values),
    }
}

fn body_value(body: &Body, found: &mut Diagnostics) -> Value {
    let mut fields = BTreeMap::new();
    for entry in &body.entries {
        let value = found.keep(entry.evaluate());
        fields.insert(entry.name.clone(), value.unwrap_or_else(Value::unknown));
    }
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for block in &body.blocks {
        by_kind.entry(&block.kind).or_default().push(block);
    }
    for (kind, blocks) in by_kind {
        fields.insert(kind.clone(), blocks_value(&blocks, false, found));
    }
    Value::object(fields)
}
