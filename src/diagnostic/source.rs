use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A text that diagnostics can point into.
pub struct Source {
    /// What messages call it: a path as the user would type it, or a description.
    pub name: String,
    /// What the relative paths in it are relative to.
    pub directory: PathBuf,
    pub text: String,
    /// Messages give its line numbers but never its text, which may hold secrets.
    pub confidential: bool,
    /// Kept, since every rendered object asks for its line.
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, directory: &Path, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            directory: directory.to_owned(),
            text: text.into(),
            confidential: false,
            line_starts: OnceLock::new(),
        }
    }

    pub fn confidential_if(self, confidential: bool) -> Self {
        Self {
            confidential,
            ..self
        }
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(later).collect()
        })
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
        let starts = self.source.line_starts();
        let line = starts.partition_point(|start| *start <= self.range.start);
        let before = &self.source.text[starts[line - 1]..self.range.start];
        (line, before.chars().count() + 1)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newline_ends_its_own_line_and_columns_count_characters() {
        let source = Arc::new(Source::new("file", Path::new("."), "é=\n\nb\n"));
        let positions = [0, 2, 3, 4, 5, 7].map(|at| Span::new(&source, at..at).position());
        assert_eq!(positions, [(1, 1), (1, 2), (1, 3), (2, 1), (3, 1), (4, 1)]);
    }
}
