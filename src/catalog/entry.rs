//! One `key = value`, and the simple types that it can be read as.

use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::syntax::Code;
use crate::config::{Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Span};

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    /// The key.
    pub span: Span,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Written(Rc<Code>, Scope),
    /// What a `legacy` rule made of an older spelling.
    Converted(Value),
}

/// A value, and where it was written.
#[derive(Clone, Debug)]
pub struct Placed<T> {
    pub value: T,
    pub span: Span,
}

impl Entry {
    pub fn code(&self) -> Option<Rc<Code>> {
        match &self.content {
            Content::Written(code, _) => Some(code.clone()),
            Content::Converted(_) => None,
        }
    }

    pub fn value_span(&self) -> &Span {
        match &self.content {
            Content::Written(code, _) => &code.span,
            Content::Converted(_) => &self.span,
        }
    }

    /// Lets the expression see one more name.
    pub fn bind(&mut self, name: &str, value: &Value) {
        if let Content::Written(_, scope) = &mut self.content {
            *scope = scope.with(name, value.clone());
        }
    }

    pub fn evaluate(&self) -> Result<Value, Diagnostics> {
        match &self.content {
            Content::Written(code, scope) => code.evaluate(scope),
            Content::Converted(value) => Ok(value.clone()),
        }
    }

    /// For a key that decides what there is to plan, and so cannot wait for Terraform.
    pub fn evaluate_known(&self) -> Result<Value, Diagnostics> {
        let value = self.evaluate()?;
        if value.contains_unknown() {
            return Err(self.needed_early().into());
        }
        Ok(value)
    }

    /// `None` if it is null.
    pub fn read<T: Simple>(&self) -> Result<Option<Placed<T>>, Diagnostics> {
        let value = self.evaluate_known()?;
        if value.is_null() {
            return Ok(None);
        }
        Ok(Some(Placed {
            value: T::from_value(&value).ok_or_else(|| self.expected(T::DESCRIPTION, &value))?,
            span: self.value_span().clone(),
        }))
    }

    pub fn needed_early(&self) -> Diagnostic {
        Diagnostic::error(format!(
            "`{}` must be known before anything is applied",
            self.name
        ))
        .label(self.value_span(), "this uses an output")
        .help("use a variable or a local here")
    }

    pub fn expected(&self, expected: &str, found: &Value) -> Diagnostic {
        Diagnostic::error(format!("`{}` must be {expected}", self.name))
            .label(self.value_span(), format!("found {}", found.describe()))
    }
}

/// A type that an entry can be read as, with Terraform's conversions.
pub trait Simple: Sized {
    const DESCRIPTION: &'static str;
    fn from_value(value: &Value) -> Option<Self>;
}

impl Simple for String {
    const DESCRIPTION: &'static str = "a string";

    fn from_value(value: &Value) -> Option<Self> {
        value.to_text().map(Into::into)
    }
}

impl Simple for bool {
    const DESCRIPTION: &'static str = "`true` or `false`";

    fn from_value(value: &Value) -> Option<Self> {
        String::from_value(value)?.parse().ok()
    }
}

impl Simple for i64 {
    const DESCRIPTION: &'static str = "a whole number";

    fn from_value(value: &Value) -> Option<Self> {
        value.as_i64()
    }
}

impl Simple for Vec<String> {
    const DESCRIPTION: &'static str = "a list of strings, such as `[\"a\", \"b\"]`";

    fn from_value(value: &Value) -> Option<Self> {
        value.items()?.iter().map(String::from_value).collect()
    }
}

/// A path as written in the file of `span`, made absolute without touching the disk.
pub fn resolve_path(written: &str, span: &Span) -> PathBuf {
    let in_home = Path::new(written).strip_prefix("~").ok();
    let joined = match in_home.zip(dirs::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => span.source.directory.join(written),
    };
    let mut path = PathBuf::new();
    for part in std::path::absolute(&joined).unwrap_or(joined).components() {
        // The parent of a link is not the folder that holds the link.
        if part == Component::ParentDir && path.file_name().is_some() && !path.is_symlink() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path
}
