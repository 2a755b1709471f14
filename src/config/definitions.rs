//! A stack's variables and locals, each evaluated once, when first needed.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hcl::edit::expr::Expression;
use hcl::edit::structure::Block;

use super::evaluate::Evaluator;
use super::failure::{Failure, Gravity, Outcome};
use super::limits::Budget;
use super::variable::Variable;
use super::{File, Scope, Value, VariableSources, references, span_of};
use crate::diagnostic::{Diagnostic, Diagnostics, Source, Span};

#[derive(Default)]
pub(super) struct Definitions {
    /// By full name, such as `local.domain`.
    by_name: BTreeMap<String, Definition>,
    /// One for all, since all their values stay in memory.
    budget: Budget,
    missing_is_unknown: bool,
    pub unread_files: Diagnostics,
    /// For a cluster's own locals: the stack's definitions, and the names that the locals see besides.
    pub outer: Option<Scope>,
}

struct Definition {
    span: Span,
    kind: Arc<Kind>,
    outcome: OnceLock<Outcome>,
}

enum Kind {
    Local(Expression),
    Variable(Variable),
}

impl Definitions {
    pub(super) fn read(
        directory: &Path,
        files: &[File],
        sources: &VariableSources,
        scope: &Scope,
    ) -> Result<Self, Diagnostics> {
        let mut diagnostics = Diagnostics::default();
        let mut definitions = Self::default();
        let names = files
            .iter()
            .flat_map(|file| file.body.get_blocks("variable"));
        let names = names
            .filter_map(|block| Some(block.labels.first()?.as_str()))
            .collect();
        let given = sources.read(directory, &names, scope, &mut diagnostics);
        definitions.unread_files = given.unread_files.clone();
        for file in files {
            for block in file.body.get_blocks("variable") {
                if let Some(variable) =
                    diagnostics.keep(Variable::read(&file.source, block, &given, scope))
                {
                    let (name, span) = (format!("var.{}", variable.name), variable.span.clone());
                    diagnostics.keep(definitions.add(name, span, Kind::Variable(variable)));
                }
            }
            for block in file.body.get_blocks("locals") {
                definitions.add_locals(&file.source, block, &mut diagnostics);
            }
        }
        diagnostics.or_value(definitions)
    }

    /// More locals, which see all that `outer` has.
    pub(super) fn within<'a>(
        outer: &Scope,
        locals: impl IntoIterator<Item = (&'a str, &'a Span, &'a Expression)>,
        found: &mut Diagnostics,
    ) -> Self {
        let mut definitions = Self {
            outer: Some(outer.clone()),
            ..Self::default()
        };
        for (name, span, expression) in locals {
            let kind = Kind::Local(expression.clone());
            found.keep(definitions.add(format!("local.{name}"), span.clone(), kind));
        }
        definitions
    }

    /// These, and then those around them.
    fn levels(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| Some(&it.outer.as_ref()?.definitions))
    }

    fn find(&self, name: &str) -> Option<&Definition> {
        self.levels().find_map(|it| it.by_name.get(name))
    }

    pub(super) fn with_missing_unknown(&self) -> Self {
        let afresh = |(name, old): (&String, &Definition)| {
            (
                name.clone(),
                Definition::new(old.span.clone(), old.kind.clone()),
            )
        };
        Self {
            by_name: self.by_name.iter().map(afresh).collect(),
            budget: Budget::default(),
            missing_is_unknown: true,
            unread_files: self.unread_files.clone(),
            outer: self.outer.clone(),
        }
    }

    fn add_locals(&mut self, source: &Arc<Source>, block: &Block, diagnostics: &mut Diagnostics) {
        if let Some(label) = block.labels.first() {
            diagnostics
                .push(Diagnostic::error("`locals` takes no label").at(&span_of(source, label)));
        }
        for nested in block.body.blocks() {
            let error =
                Diagnostic::error("`locals` holds no blocks").at(&span_of(source, &nested.ident));
            diagnostics.push(error.help(format!("write `{} = {{ ... }}`", nested.ident.as_str())));
        }
        for local in block.body.attributes() {
            let name = format!("local.{}", local.key.as_str());
            diagnostics.keep(self.add(
                name,
                span_of(source, &local.key),
                Kind::Local(local.value.clone()),
            ));
        }
    }

    fn add(&mut self, name: String, span: Span, kind: Kind) -> Result<(), Diagnostic> {
        if let Some(first) = self.find(&name) {
            return Err(Diagnostic::error(format!("`{name}` is declared twice"))
                .at(&span)
                .label(&first.span, "first declared here")
                .help("rename or remove one of them"));
        }
        self.by_name
            .insert(name, Definition::new(span, kind.into()));
        Ok(())
    }

    /// A misspelt name is a mistake even inside `try`, or in a branch that is not taken.
    pub(super) fn check_references(
        &self,
        scope: &Scope,
        source: &Arc<Source>,
        expression: &Expression,
    ) -> Result<(), Diagnostics> {
        let mut diagnostics = Diagnostics::default();
        for reference in references::all(expression) {
            let root = reference.name.split('.').next().unwrap_or_default();
            if self.find(&reference.name).is_none() && scope.bound(root).is_none() {
                diagnostics.push(
                    self.undeclared(&reference.name)
                        .at(&Span::new(source, reference.range)),
                );
            }
        }
        diagnostics.or_value(())
    }

    fn undeclared(&self, name: &str) -> Diagnostic {
        const MOST_COMPARED: usize = 2000;
        let (root, short_name) = name.split_once('.').unwrap_or_default();
        let siblings = (self.levels().flat_map(|it| it.by_name.keys()))
            .filter_map(|known| known.strip_prefix(root)?.strip_prefix('.'));
        let declaration = match root {
            "var" => format!("variable \"{short_name}\" {{}}"),
            _ => format!("locals {{ {short_name} = ... }}"),
        };
        Diagnostic::error(format!("`{name}` is not declared"))
            .suggest(short_name, siblings.take(MOST_COMPARED))
            .help(format!("to declare it, add `{declaration}`"))
    }

    pub(super) fn local(&self, name: &str) -> Option<(&Arc<Source>, &Expression)> {
        let definition = self.find(name)?;
        match &*definition.kind {
            Kind::Local(expression) => Some((&definition.span.source, expression)),
            Kind::Variable(_) => None,
        }
    }

    pub(super) fn check_all(&self, scope: &Scope) -> Diagnostics {
        let mut diagnostics = Diagnostics::default();
        for name in self.by_name.keys() {
            diagnostics.keep(self.value(name, scope));
        }
        diagnostics
    }

    pub(super) fn value(&self, name: &str, scope: &Scope) -> Outcome {
        let definition = match (self.by_name.get(name), &self.outer) {
            (Some(definition), _) => definition,
            (None, Some(outer)) => return outer.definitions.value(name, outer),
            (None, None) => return Err(Failure::fatal(self.undeclared(name))),
        };
        if definition.outcome.get().is_none() {
            self.evaluate_needs(name, definition, scope);
        }
        self.settle(definition, scope).clone()
    }

    /// Evaluates what a definition needs, deepest first. It keeps its own stack, because a chain of
    /// locals may be longer than the thread's would allow.
    fn evaluate_needs(&self, name: &str, definition: &Definition, scope: &Scope) {
        let mut path = vec![(name, definition, definition.needs(name))];
        let mut entered = HashSet::from([name]);
        while let Some((_, current, needs)) = path.last_mut() {
            let Some(need) = needs.pop() else {
                self.settle(current, scope);
                path.pop();
                continue;
            };
            match self.by_name.get_key_value(&need) {
                Some((name, next)) if next.outcome.get().is_none() && entered.insert(name) => {
                    path.push((name, next, next.needs(name)));
                }
                Some((name, next)) if next.outcome.get().is_none() => {
                    let cycle: Vec<_> = path.iter().skip_while(|(step, ..)| step != name).collect();
                    let failure =
                        cycle_failure(cycle.iter().map(|(step, ..)| *step).collect(), &next.span);
                    for (_, member, _) in cycle {
                        member.outcome.get_or_init(|| Err(failure.clone()));
                    }
                }
                _ => {}
            }
        }
    }

    fn settle<'a>(&self, definition: &'a Definition, scope: &Scope) -> &'a Outcome {
        definition.outcome.get_or_init(|| {
            let scope = scope.without_bindings();
            let source = &definition.span.source;
            for expression in definition.expressions() {
                self.check_references(&scope, source, expression)
                    .map_err(Failure::fatal)?;
            }
            let evaluator = Evaluator::new(scope, source, &self.budget);
            let outcome = match &*definition.kind {
                Kind::Local(expression) => evaluator.evaluate(expression),
                Kind::Variable(variable) if self.missing_is_unknown && variable.is_missing() => {
                    Ok(Value::unknown())
                }
                Kind::Variable(variable)
                    if variable.is_missing() && !self.unread_files.is_empty() =>
                {
                    Err(Failure::unavailable(self.unread_files.clone()))
                }
                Kind::Variable(variable) if variable.is_missing() => {
                    let stand_in = variable.stand_in(&evaluator.scope.vault);
                    stand_in.map_or_else(|| variable.value(&evaluator), Ok)
                }
                Kind::Variable(variable) => variable.value(&evaluator),
            };
            outcome.map_err(|failure| Failure {
                gravity: failure.gravity.max(Gravity::Unavailable),
                ..failure
            })
        })
    }
}

impl Definition {
    fn new(span: Span, kind: Arc<Kind>) -> Self {
        Self {
            span,
            kind,
            outcome: OnceLock::new(),
        }
    }

    fn expressions(&self) -> Vec<&Expression> {
        match &*self.kind {
            Kind::Local(expression) => vec![expression],
            Kind::Variable(variable) => variable.expressions().collect(),
        }
    }

    fn needs(&self, own_name: &str) -> Vec<String> {
        let names = self
            .expressions()
            .into_iter()
            .flat_map(references::all)
            .map(|reference| reference.name);
        // A validation is about its own variable.
        names
            .filter(|name| name != own_name || matches!(*self.kind, Kind::Local(_)))
            .collect()
    }
}

fn cycle_failure(mut names: Vec<&str>, start: &Span) -> Failure {
    const MOST_SHOWN: usize = 30;
    names.extend(names.first().copied());
    if names.len() > MOST_SHOWN {
        names.splice(MOST_SHOWN / 2..names.len() - MOST_SHOWN / 2, ["..."]);
    }
    let error = Diagnostic::error(format!("these values form a cycle: {}", names.join(" -> ")));
    Failure::fatal(error.at(start).help("remove one of these references"))
}
