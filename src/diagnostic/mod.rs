//! Errors and warnings that name a place, a cause and a remedy.

pub(crate) mod excerpt;
mod render;
mod source;

use std::fmt;

use serde::Serialize;

pub use source::{Source, Span};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The first is the place at fault; the others give context.
    pub labels: Vec<Label>,
    pub help: Vec<String>,
    /// Set when the config may well be right. Some commands can do without what is lacking.
    pub lacks: Option<MissingInput>,
}

/// What a run does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MissingInput {
    Variable,
    Key,
    Download,
    Program,
    LockEntry,
    /// The fetch stage has yet to decrypt the file, or to read the secret, with this number.
    Decrypting(usize),
    /// The fetch stage has yet to download or build the thing with this number.
    Fetching(usize),
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            message: message.into(),
            labels: Vec::new(),
            help: Vec::new(),
            lacks: None,
        }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(message)
        }
    }

    pub fn into_warning(self) -> Self {
        Self {
            severity: Severity::Warning,
            ..self
        }
    }

    /// Says what it is about, before its message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub fn at<'a>(self, span: impl Into<Option<&'a Span>>) -> Self {
        self.label(span, "")
    }

    pub fn label<'a>(mut self, span: impl Into<Option<&'a Span>>, text: impl Into<String>) -> Self {
        if let Some(span) = span.into() {
            self.labels.push(Label {
                span: span.clone(),
                text: text.into(),
            });
        }
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    pub fn lacking(mut self, lack: MissingInput) -> Self {
        self.lacks = Some(lack);
        self
    }

    /// All that it says in words.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let labels = self.labels.iter_mut().map(|label| &mut label.text);
        labels.chain(&mut self.help).chain([&mut self.message])
    }

    /// Adds the known name that is closest to a misspelt one, or else lists the known names.
    pub fn suggest(self, written: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        const MOST_LISTED: usize = 40;
        let known: Vec<_> = known.into_iter().collect();
        let mut known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
        known.sort_unstable();
        known.dedup();
        let closest = known
            .iter()
            .map(|name| (strsim::osa_distance(written, name), name))
            .filter(|(distance, _)| *distance <= (written.len() / 3).max(1))
            .min();
        match closest {
            Some((_, name)) => self.help(format!("did you mean `{name}`?")),
            None if known.is_empty() || known.len() > MOST_LISTED => self,
            None => self.help(format!("expected one of: {}", known.join(", "))),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

/// Independent findings, so that one run reports them all.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// Past this many of one severity, more help nobody, and finding repeats would be slow.
    const MOST: usize = 200;

    /// The diagnostics that an error carries, or one that says what it says.
    pub fn from_error(error: &anyhow::Error) -> Self {
        let mut context = Vec::new();
        for cause in error.chain() {
            let carried = match (
                cause.downcast_ref::<Self>(),
                cause.downcast_ref::<Diagnostic>(),
            ) {
                (Some(many), _) => many.clone(),
                (_, Some(one)) => one.clone().into(),
                _ => {
                    context.push(cause.to_string());
                    continue;
                }
            };
            let in_context = |mut diagnostic: Diagnostic| {
                diagnostic.message = [&context[..], &[diagnostic.message]].concat().join(": ");
                diagnostic
            };
            return Self(carried.into_iter().map(in_context).collect());
        }
        Diagnostic::error(context.join(": ")).into()
    }

    /// A block that is evaluated many times reports its mistake once.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        let alike = self.iter().filter(|d| d.severity == diagnostic.severity);
        if alike.count() < Self::MOST && !self.0.contains(&diagnostic) {
            self.0.push(diagnostic);
        }
    }

    /// Returns the value, or notes why there is none.
    pub fn keep<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|found| self.extend(found.into())).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(|d| d.severity == Severity::Error)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.0.iter()
    }

    /// `Ok` unless an error was noted.
    pub fn or_value<T>(self, value: T) -> Result<T, Diagnostics> {
        if self.has_errors() {
            Err(self)
        } else {
            Ok(value)
        }
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, found: I) {
        found.into_iter().for_each(|d| self.push(d));
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rendered: Vec<_> = self.iter().map(ToString::to_string).collect();
        formatter.write_str(&rendered.join("\n\n"))
    }
}

impl std::error::Error for Diagnostics {}
