//! Makes a text that the loader can read out of one that it cannot, so that one unfinished line
//! does not hide the mistakes in all the others.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::Path;

use super::documents::Document;
use super::syntax_tree::{Attribute, Block, Body};
use super::tokens::Kind;
use crate::config::File;
use crate::diagnostic::Source;

/// Evaluating this fails, so the loader takes the setting for wrong and blames nothing else for
/// it. The complaint lies in no piece of the original, so it is never shown.
const FAILING: &str = "unwritten";

/// The keys without whose values the loader cannot look inside a block.
const DECIDING_KEYS: [&str; 2] = ["for_each", "cluster_name"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mending {
    /// Leaves out what does not parse.
    Syntax,
    /// Also makes one block of each cluster and component whose number or name takes a variable,
    /// and leaves out all that depends on which instance it is.
    Instances,
}

/// A text made of pieces of another.
pub(super) struct Mended {
    pub text: String,
    /// Where each starts in `text`, and where it is from.
    pieces: Vec<(usize, Range<usize>)>,
}

impl Mended {
    pub(super) fn unchanged(document: &Document) -> Self {
        Self {
            text: document.text.clone(),
            pieces: vec![(0, 0..document.text.len())],
        }
    }

    pub(super) fn of(document: &Document, mending: Mending, parses: bool) -> Self {
        let mut writer = Writer {
            document,
            mending,
            parses,
            mended: Self {
                text: String::new(),
                pieces: Vec::new(),
            },
        };
        writer.body(&document.tree.body, None);
        writer.mended
    }

    /// `None` for a place in what was made up.
    pub(super) fn original(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let later = self
            .pieces
            .partition_point(|(start, _)| *start <= range.start);
        let (start, piece) = self.pieces.get(later.checked_sub(1)?)?;
        let moved = |offset: usize| piece.start + offset - start;
        (moved(range.start) <= piece.end)
            .then(|| moved(range.start)..moved(range.end).min(piece.end))
    }
}

/// Whether [`Mending::Instances`] would let the loader see more of it.
pub(super) fn has_undecided_blocks(document: &Document, body: &Body) -> bool {
    body.blocks.iter().any(|block| {
        let mut attributes = block.body.attributes.iter();
        attributes.any(|attribute| is_undecided(document, block, attribute))
            || has_undecided_blocks(document, &block.body)
    })
}

fn is_undecided(document: &Document, block: &Block, attribute: &Attribute) -> bool {
    ["cluster", "component"].contains(&block.kind.text.as_str())
        && DECIDING_KEYS.contains(&attribute.key.text.as_str())
        && mentions(document, attribute, &["var", "local", "each", "cluster"])
}

fn mentions(document: &Document, attribute: &Attribute, roots: &[&str]) -> bool {
    let tokens = &document.tree.tokens;
    // Tokens are in the order of their ends.
    let first = tokens.partition_point(|token| token.range.end <= attribute.value.start);
    let within =
        (tokens[first..].iter()).take_while(|token| token.range.end <= attribute.value.end);
    let mut words = within.filter(|token| token.kind == Kind::Word);
    words.any(|word| {
        let root = document.text[word.range.clone()].split_once('.');
        root.is_some_and(|(root, _)| roots.contains(&root))
    })
}

struct Writer<'a> {
    document: &'a Document,
    mending: Mending,
    /// The whole document does, so its parts need no trying.
    parses: bool,
    mended: Mended,
}

impl Writer<'_> {
    fn body(&mut self, body: &Body, owner: Option<&Block>) {
        let mut keys = HashSet::new();
        for attribute in &body.attributes {
            if keys.insert(&attribute.key.text) {
                self.attribute(attribute, owner);
            }
        }
        for block in &body.blocks {
            if block.inside.is_some() && self.would_parse(&block.header, " {}") {
                self.copy(block.header.clone(), " {\n");
                self.body(&block.body, Some(block));
                self.mended.text += "}\n";
            }
        }
    }

    fn attribute(&mut self, attribute: &Attribute, owner: Option<&Block>) {
        let (document, key) = (self.document, &attribute.key);
        let whole = key.range.start..attribute.value.end;
        let by_instance = self.mending == Mending::Instances;
        if by_instance && owner.is_some_and(|block| is_undecided(document, block, attribute)) {
            if let Some(block) =
                owner.filter(|block| block.kind.text == "cluster" && key.text == "cluster_name")
            {
                let place = (&document.path, block.header.start);
                let unique = BuildHasherDefault::<DefaultHasher>::new().hash_one(place);
                self.mended.text += &format!("cluster_name = \"{unique}\"\n");
            }
        } else if self.would_parse(&whole, "")
            && !(by_instance && mentions(document, attribute, &["each", "cluster", "component"]))
        {
            self.copy(whole, "\n");
        // One wrong key of a variable would keep the loader from reading anything else.
        } else if owner.is_some_and(|block| block.kind.text != "variable")
            && self.would_parse(&key.range, " = 0")
        {
            self.copy(key.range.clone(), &format!(" = {FAILING}\n"));
        }
    }

    fn would_parse(&self, range: &Range<usize>, ending: &str) -> bool {
        let text = || format!("{}{ending}\n", &self.document.text[range.clone()]);
        self.parses || File::parse(Source::new("", Path::new("."), text())).is_ok()
    }

    fn copy(&mut self, range: Range<usize>, ending: &str) {
        let Mended { text, pieces } = &mut self.mended;
        pieces.push((text.len(), range.clone()));
        *text += &self.document.text[range];
        *text += ending;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: &str = r#"# é
variable "a" { type = map(string) }
cluster "local" {
  for_each = { for k, v in var.a : k => "${v}%{ if true }😀%{ endif }" } /* } */
  component "b" {
    values = {
      text = <<-END
        ${each.key} "
      END
    }
  }
}
"#;

    #[test]
    fn whatever_is_typed_or_deleted_the_mended_text_parses() {
        let mut random = fastrand::Rng::with_seed(7);
        let slips = [
            "", "\"", "{", "}", "[", ")", "${", "<<", "\n", "=", "/*", "#", "é", "\\", " a.",
        ];
        for _ in 0..1000 {
            let mut text = STACK.to_owned();
            for _ in 0..random.usize(1..4) {
                let start = text.floor_char_boundary(random.usize(..=text.len()));
                let end = text.floor_char_boundary(start + random.usize(..12));
                text.replace_range(start..end, slips[random.usize(..slips.len())]);
            }
            let document = Document::opened("file:///stack.hcl".into(), 1, &text).unwrap();
            for mending in [Mending::Syntax, Mending::Instances] {
                let mended = Mended::of(&document, mending, false);
                let parsed = File::parse(Source::new("", Path::new("."), &mended.text));
                assert!(parsed.is_ok(), "{text}\nbecame\n{}", mended.text);
                for (start, piece) in &mended.pieces {
                    let copy = *start..start + piece.len();
                    assert_eq!(
                        mended.text[copy.clone()],
                        document.text[mended.original(&copy).unwrap()]
                    );
                }
            }
        }
    }
}
