//! Cutting, indenting and pasting a file's text.

use std::ops::Range;

use hcl::edit::Span;
use hcl::edit::expr::Expression;
use hcl::edit::structure::Block;
use hcl::edit::visit::{self, Visit};

use crate::config::File;

/// Stands for a line break inside a heredoc, where indenting would change the value.
const KEPT_BREAK: &str = "\0";

/// A range, and the text that takes its place.
pub(super) type Edit = (Range<usize>, String);

/// A file's text, in which each heredoc is one line until [`finish`] is called.
pub(super) struct Text(String);

impl Text {
    pub(super) fn of(file: &File) -> Self {
        let mut text = Self(file.source.text.clone());
        text.visit_body(&file.body);
        text
    }

    pub(super) fn whole(&self) -> &str {
        &self.0
    }

    /// The white space that starts the line which holds `offset`.
    pub(super) fn margin(&self, offset: usize) -> &str {
        let line = &self.0[self.line_start(offset)..offset];
        &line[..line.len() - line.trim_start().len()]
    }

    pub(super) fn line_start(&self, offset: usize) -> usize {
        self.0[..offset]
            .rfind('\n')
            .map_or(0, |newline| newline + 1)
    }

    /// Past the line's break.
    pub(super) fn line_end(&self, offset: usize) -> usize {
        self.0[offset..]
            .find('\n')
            .map_or(self.0.len(), |newline| offset + newline + 1)
    }

    /// As if it were written at the left edge.
    pub(super) fn cut(&self, node: &impl Span) -> String {
        self.at_left_edge(&self.0[range(node)], range(node).start)
    }

    pub(super) fn at_left_edge(&self, piece: &str, start: usize) -> String {
        piece.replace(&format!("\n{}", self.margin(start)), "\n")
    }

    /// Puts text that is written at the left edge in a node's place. Empty text takes the line too.
    pub(super) fn replacement(&self, node: &impl Span, new: &str) -> Edit {
        let Range { start, end } = range(node);
        let line = self.line_start(start)..self.line_end(end);
        if new.is_empty() && self.0[line.clone()].trim() == &self.0[start..end] {
            return (line, String::new());
        }
        (
            start..end,
            indented(new, self.margin(start)).trim_start().to_owned(),
        )
    }

    /// What is between the braces.
    pub(super) fn inside(&self, block: &Block) -> Range<usize> {
        let header_end = block.labels.last().map_or(range(&block.ident), range).end;
        let brace = header_end + self.0[header_end..].find('{').unwrap_or(0);
        brace + 1..range(block).end - 1
    }

    /// The edits must lie within `whole`, and not overlap.
    pub(super) fn edited(&self, whole: Range<usize>, mut edits: Vec<Edit>) -> String {
        edits.sort_by_key(|(range, _)| range.start);
        let (mut text, mut copied) = (String::new(), whole.start);
        for (range, new) in edits {
            text += &self.0[copied..range.start.max(copied)];
            text += &new;
            copied = range.end.max(copied);
        }
        text + &self.0[copied..whole.end]
    }
}

impl Visit for Text {
    /// hcl-edit's own visit leaves the collection out.
    fn visit_for_template_expr(&mut self, node: &hcl::edit::template::ForTemplateExpr) {
        self.visit_expr(&node.collection_expr);
        hcl::edit::visit::visit_for_template_expr(self, node);
    }

    fn visit_expr(&mut self, node: &Expression) {
        if node.is_heredoc_template() {
            let on_one_line = self.0[range(node)].replace('\n', KEPT_BREAK);
            self.0.replace_range(range(node), &on_one_line);
        }
        visit::visit_expr(self, node);
    }
}

pub(super) fn finish(text: &str) -> String {
    text.replace(KEPT_BREAK, "\n")
}

pub(super) fn holds_heredoc(text: &str) -> bool {
    text.contains(KEPT_BREAK)
}

pub(super) fn range(node: &impl Span) -> Range<usize> {
    node.span().unwrap_or_default()
}

pub(super) fn indented(text: &str, margin: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines
        .map(|line| {
            if line == "\n" {
                line.to_owned()
            } else {
                format!("{margin}{line}")
            }
        })
        .collect()
}

/// `{ ... }` or `[ ... ]`, with one item on each line.
pub(super) fn enclosed(open: char, items: &[String], close: char) -> String {
    match items {
        [] => format!("{open}{close}"),
        _ => format!("{open}\n{}\n{close}", indented(&items.join("\n"), "  ")),
    }
}
