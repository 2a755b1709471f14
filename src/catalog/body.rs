//! The inside of a block, from which readers take the keys that they know. What is left is a mistake.

use std::collections::HashMap;
use std::rc::Rc;

use super::entry::{Content, Entry, Placed, Simple};
use super::syntax::{Block, Code};
use crate::config::{Mention, Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};

#[derive(Clone)]
pub struct Body {
    pub span: Span,
    /// Of several with one name, the last overrides the others.
    pub entries: Vec<Entry>,
    pub blocks: Vec<Nested>,
    known_keys: Vec<String>,
    known_blocks: Vec<String>,
}

/// A block that is not opened yet.
#[derive(Clone)]
pub struct Nested {
    pub kind: String,
    pub labels: Vec<String>,
    pub span: Span,
    /// The block itself comes last, after those that it overrides.
    pub(super) layers: Vec<(Rc<Block>, Scope)>,
    /// How many times the loops around it repeat it.
    pub(super) copies: usize,
}

impl Nested {
    pub fn new(block: &Rc<Block>, scope: &Scope) -> Self {
        Self {
            kind: block.kind.clone(),
            labels: block.labels.clone(),
            span: block.span.clone(),
            layers: vec![(block.clone(), scope.clone())],
            copies: 1,
        }
    }

    pub fn label(&self) -> Result<&str, Diagnostic> {
        match self.labels.as_slice() {
            [label] => Ok(label),
            _ => Err(
                Diagnostic::error(format!("a `{}` block takes one label", self.kind))
                    .at(&self.span)
                    .help(format!("write `{} \"name\" {{ ... }}`", self.kind)),
            ),
        }
    }

    /// Lets all expressions inside see one more name.
    pub fn bind(&mut self, name: &str, value: &Value) {
        for (_, scope) in &mut self.layers {
            *scope = scope.with(name, value.clone());
        }
    }

    /// Lets all expressions inside see what `scope` has, in place of what they saw.
    pub fn evaluate_in(&mut self, scope: &Scope) {
        (self.layers.iter_mut()).for_each(|layer| layer.1 = scope.clone());
    }

    /// What its own expressions see, once its `locals` blocks are added to that.
    pub fn declare_locals(&mut self, found: &mut Diagnostics) -> Option<Scope> {
        let (block, scope) = self.layers.last_mut()?;
        let blocks = || block.blocks.iter().filter(|it| it.kind == "locals");
        for odd in blocks().filter(|it| !it.labels.is_empty() || !it.blocks.is_empty()) {
            let error = Diagnostic::error("`locals` takes no label, and holds no blocks");
            found.push(error.at(&odd.span).help("write `locals { name = ... }`"));
        }
        if blocks().next().is_some() {
            let locals = blocks().flat_map(|it| &it.attributes);
            let locals = locals.map(|it| (it.name.as_str(), &it.span, &it.code.expression));
            *scope = scope.with_locals(locals, found);
        }
        Some(scope.clone())
    }

    /// Where its expressions, at any depth, reach into `roots`. `skipped` are keys and blocks at its top.
    pub fn mentions(&self, roots: &[&'static str], skipped: &[&str]) -> Vec<Mention> {
        let mut mentions = Vec::new();
        for (top, scope) in &self.layers {
            // A folder's blocks have other things under these names.
            let is_later = |root: &&str| scope.bound(root).is_some_and(Value::contains_unknown);
            let roots: Vec<_> = roots.iter().copied().filter(is_later).collect();
            let mut pending = vec![(top, skipped)];
            while let Some((block, skipped)) = pending.pop() {
                let keys = block.attributes.iter();
                for code in keys
                    .filter(|it| !skipped.contains(&&*it.name))
                    .map(|it| &it.code)
                {
                    mentions.extend(scope.mentions(&code.span.source, &code.expression, &roots));
                }
                let kind = |it: &Block| match it.kind.as_str() {
                    "dynamic" => it.labels.concat(),
                    kind => kind.to_owned(),
                };
                let inner = (block.blocks.iter()).filter(|it| !skipped.contains(&&*kind(it)));
                pending.extend(inner.map(|it| (it, &[][..])));
            }
        }
        mentions
    }

    /// Takes from `weaker` whatever this block does not set.
    pub fn inheriting(mut self, weaker: &Nested) -> Self {
        self.layers.splice(0..0, weaker.layers.iter().cloned());
        self
    }

    pub(super) fn without(mut self, key: &str) -> Self {
        for (block, _) in &mut self.layers {
            Rc::make_mut(block)
                .attributes
                .retain(|attribute| attribute.name != key);
        }
        self
    }

    /// One key, without looking at the rest.
    pub fn peek(&self, name: &str) -> Option<Entry> {
        self.layers.iter().rev().find_map(|(block, scope)| {
            let attribute = block.attributes.iter().find(|key| key.name == name)?;
            Some(Entry {
                name: attribute.name.clone(),
                span: attribute.span.clone(),
                content: Content::Written(attribute.code.clone(), scope.clone()),
            })
        })
    }

    pub fn peek_placed<T: Simple>(&self, name: &str, found: &mut Diagnostics) -> Option<Placed<T>> {
        found.keep(self.peek(name)?.read())?
    }

    pub fn open(&self, found: &mut Diagnostics) -> Body {
        let mut body = Body::new(&self.span);
        for (block, scope) in &self.layers {
            body.entries
                .extend(block.attributes.iter().map(|attribute| Entry {
                    name: attribute.name.clone(),
                    span: attribute.span.clone(),
                    content: Content::Written(attribute.code.clone(), scope.clone()),
                }));
            let mut blocks = Vec::new();
            for block in &block.blocks {
                let nested = Nested {
                    copies: self.copies,
                    ..Nested::new(block, scope)
                };
                match block.kind.as_str() {
                    "dynamic" => blocks.extend(nested.expand_dynamic(found)),
                    _ => blocks.push(nested),
                }
            }
            body.blocks = overlay(body.blocks, blocks, |weaker, own| own.inheriting(weaker));
        }
        body
    }
}

/// Both lists of blocks, in which `merge` makes one of each two with the same kind and labels.
pub fn overlay(
    mut weaker: Vec<Nested>,
    stronger: Vec<Nested>,
    merge: impl Fn(&Nested, Nested) -> Nested,
) -> Vec<Nested> {
    if weaker.is_empty() {
        return stronger;
    }
    let identity = |block: &Nested| (block.kind.clone(), block.labels.clone());
    let mut positions: HashMap<_, _> = (weaker.iter().enumerate())
        .filter(|(_, block)| !block.labels.is_empty())
        .map(|(position, block)| (identity(block), position))
        .collect();
    for block in stronger {
        match positions.remove(&identity(&block)) {
            Some(position) => weaker[position] = merge(&weaker[position], block),
            None => weaker.push(block),
        }
    }
    weaker
}

impl Body {
    pub fn new(span: &Span) -> Self {
        Self {
            span: span.clone(),
            entries: Vec::new(),
            blocks: Vec::new(),
            known_keys: Vec::new(),
            known_blocks: Vec::new(),
        }
    }

    /// Every entry of this name, weakest first.
    pub fn take_all(&mut self, name: &str) -> Vec<Entry> {
        self.known_keys.push(name.to_owned());
        let named = self.entries.extract_if(.., |entry| entry.name == name);
        named.collect()
    }

    pub fn take(&mut self, name: &str) -> Option<Entry> {
        self.take_all(name).pop()
    }

    pub fn take_code(&mut self, name: &str) -> Option<Rc<Code>> {
        self.take(name)?.code()
    }

    pub fn take_blocks(&mut self, kind: &str) -> Vec<Nested> {
        self.known_blocks.push(kind.to_owned());
        let named = self.blocks.extract_if(.., |block| block.kind == kind);
        named.collect()
    }

    /// `None` if the key is left out, null or wrong.
    pub fn read_placed<T: Simple>(
        &mut self,
        name: &str,
        found: &mut Diagnostics,
    ) -> Option<Placed<T>> {
        found.keep(self.take(name)?.read())?
    }

    pub fn read<T: Simple>(&mut self, name: &str, found: &mut Diagnostics) -> Option<T> {
        Some(self.read_placed(name, found)?.value)
    }

    pub fn require<T: Simple>(&mut self, name: &str, found: &mut Diagnostics) -> Option<T> {
        if !self.entries.iter().any(|entry| entry.name == name) {
            found.push(Diagnostic::error(format!("`{name}` is missing")).at(&self.span));
        }
        self.read(name, found)
    }

    /// Whether a key that nothing has taken looks like a misspelling of `name`.
    pub fn holds_misspelt(&self, name: &str) -> bool {
        let keys = self.entries.iter().map(|entry| &entry.name);
        keys.chain(self.blocks.iter().map(|block| &block.kind))
            .any(|written| is_near(written, name))
    }

    /// Refuses all that was not taken. `subject` names the block in messages.
    pub fn finish(self, subject: &str, found: &mut Diagnostics) {
        let known = || self.known_keys.iter().chain(&self.known_blocks);
        for Entry { name, span, .. } in &self.entries {
            found.push(if self.known_blocks.contains(name) {
                Diagnostic::error(format!("`{name}` is a block, not a setting"))
                    .at(span)
                    .help(format!("write `{name} \"name\" {{ ... }}`"))
            } else {
                Diagnostic::error(format!("{subject} has no setting `{name}`"))
                    .label(span, "unknown setting")
                    .suggest(name, known())
            });
        }
        for Nested { kind, span, .. } in &self.blocks {
            found.push(if self.known_keys.contains(kind) {
                Diagnostic::error(format!("`{kind}` is a setting, not a block"))
                    .at(span)
                    .help(format!("write `{kind} = ...`"))
            } else {
                Diagnostic::error(format!("{subject} has no block `{kind}`"))
                    .label(span, "unknown block")
                    .suggest(kind, known())
            });
        }
    }
}

/// Whether `written` is likely to be a slip for `name`.
pub fn is_near(written: &str, name: &str) -> bool {
    strsim::osa_distance(written, name) <= (written.len() / 3).clamp(1, 2)
}

pub fn declared_twice(what: &str, first: &Span, second: &Span) -> Diagnostic {
    let error = Diagnostic::error(format!("{what} is declared twice"));
    if first == second {
        return error
            .label(first, "repeated by a loop")
            .help("make the name depend on the loop's key");
    }
    error
        .label(second, "declared again here")
        .label(first, "first declared here")
        .help("rename or remove one of them")
}
