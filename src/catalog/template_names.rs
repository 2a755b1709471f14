//! Finds the names that a template uses, because Tera takes a misspelt one in an `if` for false.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};
use tera::Tera;

use super::files::Files;
use crate::diagnostic::{Diagnostic, Span};

/// Raw text and comments match first, so that the tags inside them do not.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)\{%-? *raw *-?%\}.*?\{%-? *endraw *-?%\}|\{#.*?#\}|(\{\{.*?\}\}|\{%.*?%\})")
});

/// Strings match first, for the same reason.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) "[^"]*" | '[^']*' | (?-u) \.\w+ |
        (?<root>[A-Za-z_]\w*) (?:\.(?<field>[A-Za-z_]\w*))?
        (?<guard> \? | \s+is\s+(?:not\s+)?(?:un)?defined | \s*\|\s*default\b )?"#,
    )
});

static DEFINITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\{%-?\s*(?:set|set_global|for)\s+(\w+)(?:\s*,\s*(\w+))?"));

fn pattern(fixed: &str) -> Regex {
    Regex::new(fixed).expect("the pattern is fixed, and valid")
}

/// `root` or `root.field`.
pub(super) struct Name {
    root: String,
    field: Option<String>,
    span: Span,
    /// The template allows it to be undefined.
    is_optional: bool,
}

impl Name {
    pub(super) fn check(&self, context: &Map<String, Value>) -> Result<(), Diagnostic> {
        let undefined = |shown: &str, written: &str, known: &Map<String, Value>| {
            Diagnostic::error(format!("the template uses `{shown}`, which is not defined"))
                .at(&self.span)
                .suggest(written, known.keys())
                .help(
                    "for a value that may be left out, use `is defined` or `| default(value=...)`",
                )
        };
        match (context.get(&self.root), &self.field) {
            // Even where it is optional, as the default would silently win over the user's value.
            (None, _) if let Some(holder) = self.holder(context) => {
                let root = &self.root;
                let message = format!("the template uses `{root}`, which is not defined");
                let help = format!("write `{holder}.{root}`");
                Err(Diagnostic::error(message).at(&self.span).help(help))
            }
            _ if self.is_optional => Ok(()),
            (None, _) => Err(undefined(&self.root, &self.root, context)),
            (Some(Value::Object(fields)), Some(field)) if !fields.contains_key(field) => {
                Err(undefined(&format!("{}.{field}", self.root), field, fields))
            }
            _ => Ok(()),
        }
    }

    /// The map that has a key of this name, which the template's author will have meant.
    fn holder(&self, context: &Map<String, Value>) -> Option<&'static str> {
        let holds = |holder: &&str| {
            context
                .get(*holder)
                .and_then(|it| it.get(&self.root))
                .is_some()
        };
        ["values", "settings"].into_iter().find(holds)
    }
}

/// Leaves out the names that the template sets.
pub(super) fn used_by(path: &str, sources: &Files, tera: &Tera) -> Vec<Name> {
    let Some(template) = sources.get(path) else {
        return Vec::new();
    };
    let included = (sources.iter())
        .filter(|(other, _)| *other != path && template.text.contains(&format!("\"{other}\"")))
        .map(|(_, source)| source);
    let mut roots = tera.get_template_variables(path).unwrap_or_default();
    let mut optional = BTreeSet::new();
    let mut names = Vec::new();
    for source in [template].into_iter().chain(included) {
        for definition in DEFINITION.captures_iter(&source.text) {
            for name in definition.iter().flatten() {
                roots.remove(name.as_str());
            }
        }
        for tag in TAG.captures_iter(&source.text).filter_map(|tag| tag.get(1)) {
            for reference in REFERENCE.captures_iter(tag.as_str()) {
                let Some(root) = reference.name("root") else {
                    continue;
                };
                let field = reference.name("field");
                let name = Name {
                    root: root.as_str().to_owned(),
                    field: field.map(|field| field.as_str().to_owned()),
                    span: Span::new(
                        source,
                        tag.start() + root.start()..tag.start() + field.unwrap_or(root).end(),
                    ),
                    is_optional: false,
                };
                if reference.name("guard").is_some() {
                    optional.insert((name.root.clone(), name.field.clone()));
                }
                names.push(name);
            }
        }
    }
    names.retain(|name| roots.contains(name.root.as_str()));
    for name in &mut names {
        name.is_optional = optional.contains(&(name.root.clone(), name.field.clone()))
            || optional.contains(&(name.root.clone(), None));
    }
    names
}
