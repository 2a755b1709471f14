//! What a place in a document is part of.

use std::ops::Range;

use super::documents::Document;
use super::syntax_tree::{Attribute, Block, Body};
use super::tokens::Kind;

pub(super) struct Cursor<'a> {
    pub document: &'a Document,
    pub offset: usize,
    /// The blocks around it, outermost first.
    pub blocks: Vec<&'a Block>,
    /// The innermost one's, or the file's.
    pub body: &'a Body,
    pub spot: Spot<'a>,
    /// The name that it touches, or what its string holds. Empty where there is neither.
    pub word: Range<usize>,
    pub is_in_quotes: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Spot<'a> {
    /// Where a setting's key or a block's kind goes. `is_alone` if nothing follows it yet.
    Key {
        is_alone: bool,
    },
    Label(&'a Block),
    Value(&'a Attribute),
    /// A comment, or the text of a heredoc.
    Prose,
}

/// A cursor stands between characters, so it touches both ends of a range.
fn touches(range: &Range<usize>, offset: usize) -> bool {
    (range.start..=range.end).contains(&offset)
}

impl<'a> Cursor<'a> {
    pub(super) fn new(document: &'a Document, offset: usize) -> Self {
        let (mut blocks, mut body) = (Vec::new(), &document.tree.body);
        let is_around =
            |block: &&Block| block.inside.as_ref().is_some_and(|it| touches(it, offset));
        while let Some(block) = body.blocks.iter().find(is_around) {
            blocks.push(block);
            body = &block.body;
        }
        let mut cursor = Self {
            document,
            offset,
            blocks,
            body,
            spot: spot(body, offset),
            word: offset..offset,
            is_in_quotes: false,
        };
        cursor.find_word();
        cursor
    }

    pub(super) fn word(&self) -> &'a str {
        &self.document.text[self.word.clone()]
    }

    fn find_word(&mut self) {
        let (text, offset) = (&self.document.text, self.offset);
        // The innermost of nested tokens comes first.
        let token = self
            .document
            .tree
            .tokens
            .iter()
            .find(|token| match token.kind {
                Kind::Word | Kind::Interpolation => touches(&token.range, offset),
                Kind::Comment | Kind::Text { is_closed: false } => {
                    touches(&token.range, offset) && offset > token.range.start
                }
                Kind::Text { is_closed: true } => {
                    token.range.start < offset && offset < token.range.end
                }
                _ => false,
            });
        match token.map(|token| (token.kind, token.range.clone())) {
            Some((Kind::Word, range)) => self.word = range,
            Some((Kind::Text { is_closed }, range)) if text[range.clone()].starts_with('"') => {
                self.is_in_quotes = true;
                self.word = range.start + 1..if is_closed { range.end - 1 } else { offset };
            }
            Some((Kind::Text { .. } | Kind::Comment, _)) => self.spot = Spot::Prose,
            _ => {}
        }
    }
}

fn spot(body: &Body, offset: usize) -> Spot<'_> {
    for attribute in &body.attributes {
        if touches(&attribute.value, offset) {
            return Spot::Value(attribute);
        }
        if touches(&(attribute.key.range.start..attribute.value.start), offset) {
            return Spot::Key { is_alone: false };
        }
    }
    match body
        .blocks
        .iter()
        .find(|block| touches(&block.header, offset))
    {
        Some(block) if offset > block.kind.range.end => Spot::Label(block),
        Some(block) => Spot::Key {
            is_alone: block.labels.is_empty() && block.inside.is_none(),
        },
        None => Spot::Key { is_alone: true },
    }
}
