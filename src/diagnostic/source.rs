use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A text that diagnostics can point into.
pub struct Source {
    /// What messages call it: a path as the user would type it, or a description.
    pub name: String,
    /// What the relative paths in it are relative to.
    pub directory: PathBuf,
    pub text: String,
    /// Messages give its line numbers but never its text, which may hold secrets.
    pub confidential: bool,
}

impl Source {
    pub fn new(name: impl Into<String>, directory: &Path, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            directory: directory.to_owned(),
            text: text.into(),
            confidential: false,
        }
    }
}

/// A range of bytes in a source.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Span {
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(range.start);
        let end = source.text.ceil_char_boundary(range.end).max(start);
        Self {
            source: source.clone(),
            range: start..end,
        }
    }

    /// Line and column of the start, both from 1.
    pub fn position(&self) -> (usize, usize) {
        let before = &self.source.text[..self.range.start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (
            before.matches('\n').count() + 1,
            before[line_start..].chars().count() + 1,
        )
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range == other.range && self.source.name == other.source.name
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.position();
        write!(formatter, "{}:{line}:{column}", self.source.name)
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
