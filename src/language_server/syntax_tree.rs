//! The blocks and settings of a text that need not parse. HCL's parser stops at the first mistake,
//! and a file in an editor nearly always has one.

use std::ops::Range;

use super::tokens::{self, Kind, Reading, Token};

/// As deep as the parser goes.
const DEEPEST: usize = 64;

pub(super) struct SyntaxTree {
    pub body: Body,
    pub tokens: Vec<Token>,
}

#[derive(Default)]
pub(super) struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

/// A key, a block's kind, or a label without its quotes.
pub(super) struct Name {
    pub text: String,
    pub range: Range<usize>,
}

pub(super) struct Attribute {
    pub key: Name,
    /// All that follows the `=`.
    pub value: Range<usize>,
    /// The value, if it is one quoted string with nothing to evaluate.
    pub literal: Option<String>,
}

/// Also a word alone on its line, which may yet become a block or a setting.
pub(super) struct Block {
    pub kind: Name,
    pub labels: Vec<Name>,
    /// From the kind up to the brace, or to the end of the line.
    pub header: Range<usize>,
    /// What is between the braces. `None` until the first is written.
    pub inside: Option<Range<usize>>,
    pub body: Body,
}

impl SyntaxTree {
    pub(super) fn of(text: &str) -> Self {
        match Self::read(text, Reading::Strict) {
            (tree, true) => tree,
            _ => Self::read(text, Reading::ByLayout).0,
        }
    }

    fn read(text: &str, reading: Reading) -> (Self, bool) {
        let (tokens, is_balanced) = tokens::read(text, reading);
        let is_structure = |token: &&Token| !token.is_in_text && token.kind != Kind::Comment;
        let mut reader = Reader {
            text,
            tokens: tokens.iter().filter(is_structure).collect(),
            next: 0,
            reading,
            is_balanced,
        };
        let (body, _) = reader.body(None, 0);
        let is_balanced = reader.is_balanced;
        (Self { body, tokens }, is_balanced)
    }
}

impl Body {
    pub(super) fn attribute(&self, key: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|it| it.key.text == key)
    }

    pub(super) fn literal(&self, key: &str) -> Option<&str> {
        self.attribute(key)?.literal.as_deref()
    }

    pub(super) fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        let is_wanted = move |block: &&Block| block.kind.text == kind && block.inside.is_some();
        self.blocks.iter().filter(is_wanted)
    }
}

impl Block {
    pub(super) fn label(&self) -> &str {
        self.labels.first().map_or("", |label| &label.text)
    }
}

struct Reader<'a> {
    text: &'a str,
    tokens: Vec<&'a Token>,
    next: usize,
    reading: Reading,
    is_balanced: bool,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<&'a Token> {
        self.tokens.get(self.next).copied()
    }

    fn take_if(&mut self, wanted: impl Fn(Kind) -> bool) -> Option<&'a Token> {
        let token = self.peek().filter(|token| wanted(token.kind))?;
        self.next += 1;
        Some(token)
    }

    fn offset(&self) -> usize {
        (self.peek()).map_or(self.text.len(), |token| token.range.start)
    }

    /// Of the token with this index, if it starts a line and the layout counts.
    fn indentation(&self, index: usize) -> Option<usize> {
        let start = self.tokens.get(index)?.range.start;
        let line_start = match index.checked_sub(1).map(|before| self.tokens[before]) {
            None => 0,
            Some(before) if before.kind == Kind::Newline => before.range.end,
            Some(_) => return None,
        };
        (self.reading == Reading::ByLayout).then_some(start - line_start)
    }

    /// Whether the layout puts this token outside what began at the indentation `outer`.
    fn is_outside(&self, index: usize, outer: usize) -> bool {
        self.indentation(index)
            .is_some_and(|own| match self.tokens[index].kind {
                Kind::Newline => false,
                Kind::Close(_) => own < outer,
                _ => own <= outer,
            })
    }

    /// Reads up to the brace of a block whose header has the indentation `outer`, and gives the end.
    fn body(&mut self, outer: Option<usize>, depth: usize) -> (Body, usize) {
        let mut body = Body::default();
        while let Some(token) = self.peek() {
            let own = self.indentation(self.next);
            if outer.is_some_and(|outer| self.is_outside(self.next, outer)) {
                return (body, self.tokens[self.next - 1].range.start);
            }
            let indentation = own.or(outer).unwrap_or_default();
            self.next += 1;
            match token.kind {
                Kind::Newline => {}
                Kind::Close('{') if outer.is_some() && own <= outer => {
                    return (body, token.range.start);
                }
                Kind::Close(_) => self.is_balanced = false,
                Kind::Word if self.take_if(|kind| kind == Kind::Equals).is_some() => {
                    body.attributes.push(self.attribute(token, indentation));
                }
                Kind::Word if depth < DEEPEST => {
                    body.blocks.push(self.block(token, indentation, depth))
                }
                _ => {
                    self.next -= 1;
                    self.skip_value(indentation);
                }
            }
        }
        self.is_balanced &= outer.is_none();
        (body, self.text.len())
    }

    fn attribute(&mut self, key: &Token, indentation: usize) -> Attribute {
        let first = self.next;
        self.skip_value(indentation);
        let literal = match self.tokens[first..self.next] {
            [only] if self.text[only.range.clone()].starts_with('"') => Some(self.name(only).text),
            _ => None,
        };
        Attribute {
            key: self.name(key),
            value: self.tokens[first - 1].range.end..self.offset(),
            literal: literal.filter(|text| !text.contains("${") && !text.contains("%{")),
        }
    }

    fn block(&mut self, kind: &Token, indentation: usize, depth: usize) -> Block {
        let mut labels = Vec::new();
        while let Some(label) = self.take_if(|kind| matches!(kind, Kind::Word | Kind::Text { .. }))
        {
            labels.push(self.name(label));
        }
        let header = kind.range.start..self.offset();
        let (body, inside) = match self.take_if(|kind| kind == Kind::Open('{')) {
            Some(brace) => {
                let (body, end) = self.body(Some(indentation), depth + 1);
                (body, Some(brace.range.end..end))
            }
            None => {
                self.skip_value(indentation);
                // With its brace lost, what it holds must not count as its parent's.
                let holds_next_line = |own: usize| own > indentation && !labels.is_empty();
                if self.indentation(self.next + 1).is_some_and(holds_next_line) {
                    self.body(Some(indentation), depth + 1);
                }
                (Body::default(), None)
            }
        };
        Block {
            kind: self.name(kind),
            labels,
            header,
            inside,
            body,
        }
    }

    /// Goes to the end of the statement.
    fn skip_value(&mut self, indentation: usize) {
        let mut open = Vec::new();
        while let Some(token) = self.peek() {
            match token.kind {
                Kind::Newline if open.is_empty() || self.is_outside(self.next + 1, indentation) => {
                    break;
                }
                Kind::Open(bracket) => open.push(bracket),
                Kind::Close(bracket) if open.last() == Some(&bracket) => _ = open.pop(),
                Kind::Close('{') if open.is_empty() => break,
                Kind::Close(_) => self.is_balanced = false,
                _ => {}
            }
            self.next += 1;
        }
        self.is_balanced &= open.is_empty();
    }

    fn name(&self, token: &Token) -> Name {
        let mut range = token.range.clone();
        if let Kind::Text { is_closed } = token.kind
            && self.text[range.clone()].starts_with('"')
        {
            range = range.start + 1..range.end - usize::from(is_closed);
        }
        Name {
            text: self.text[range.clone()].to_owned(),
            range,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(body: &Body) -> String {
        let keys = body.attributes.iter().map(|it| it.key.text.clone());
        let blocks = body.blocks.iter().map(|block| match block.inside {
            Some(_) => format!("{}({})", block.kind.text, shape(&block.body)),
            None => format!("{}?", block.kind.text),
        });
        keys.chain(blocks).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_is_unfinished_ends_where_the_layout_says() {
        let cases = [
            ("b {\n    x = 1\n  }", "b(x)"),
            ("b {\n    x = 1", "b(x)"),
            ("b {", "b()"),
            ("b { x = \"open }", "b(x)"),
            ("b {\n    x = [1,\n    y = 2\n  }", "b(x y)"),
            ("b {\n    x = {\n      k = 1\n    y = 2\n  }", "b(x y)"),
            ("b {\n    x = \"${var.\n    y = 2\n  }", "b(x y)"),
            ("b {\n    x = <<END\n    y = 2\n  }", "b(x y)"),
            ("b {\n    x = <<END\n}\" ${a}\nEND\n  }", "b(x)"),
            ("b {\n    x = \"${\n1}\" # }\n  }", "b(x)"),
            ("b {\n    x = 1\n    }\n  }", "b(x)"),
            ("b \"open {\n    x = 1\n  }", "b?"),
            ("b", "b?"),
        ];
        for (middle, expected) in cases {
            let text = format!("a {{\n  {middle}\n  c {{}}\n}}\nd {{}}\n");
            let tree = SyntaxTree::of(&text);
            assert_eq!(
                shape(&tree.body),
                format!("a({expected} c()) d()"),
                "{text}"
            );
        }
    }
}
