use std::path::Path;
use std::sync::Arc;

use hcl::edit::expr::Expression;

use super::definitions::Definitions;
use super::evaluate::Evaluator;
use super::limits::Budget;
use super::{Data, File, Value, VariableSources, Vault};
use crate::diagnostic::{Diagnostics, Source, Span};
use crate::secrets::Secrets;

/// The names that an expression can use. Cloning is cheap.
#[derive(Clone)]
pub struct Scope {
    pub(super) definitions: Arc<Definitions>,
    secrets: Secrets,
    pub(super) vault: Vault,
    innermost: Option<Arc<Binding>>,
}

struct Binding {
    name: String,
    value: Value,
    outer: Option<Arc<Binding>>,
}

impl Scope {
    /// Functions only.
    pub fn new(secrets: &Secrets) -> Self {
        Self {
            definitions: Arc::default(),
            secrets: secrets.clone(),
            vault: Vault::default(),
            innermost: None,
        }
    }

    /// Functions only, of which `sops_decrypt_file` reads from `vault`.
    pub fn with_vault(secrets: &Secrets, vault: &Vault) -> Self {
        Self {
            vault: vault.clone(),
            ..Self::new(secrets)
        }
    }

    /// With the variables and locals of these files. Each is evaluated when first used.
    pub fn for_stack(
        &self,
        directory: &Path,
        files: &[File],
        sources: &VariableSources,
    ) -> Result<Self, Diagnostics> {
        let empty = self.without_names();
        let definitions = Arc::new(Definitions::read(directory, files, sources, &empty)?);
        Ok(Self {
            definitions,
            ..empty
        })
    }

    /// The same names, but a variable that has no value is unknown, where it would be an error.
    pub fn with_missing_unknown(&self) -> Self {
        Self {
            definitions: Arc::new(self.definitions.with_missing_unknown()),
            ..self.clone()
        }
    }

    /// With more locals, each with the place of its name. They see the names that are bound here.
    pub fn with_locals<'a>(
        &self,
        locals: impl IntoIterator<Item = (&'a str, &'a Span, &'a Expression)>,
        found: &mut Diagnostics,
    ) -> Self {
        Self {
            definitions: Arc::new(Definitions::within(self, locals, found)),
            ..self.clone()
        }
    }

    /// Whether it comes from [`Self::with_locals`].
    pub fn has_own_locals(&self) -> bool {
        self.definitions.outer.is_some()
    }

    pub fn with(&self, name: impl Into<String>, value: Value) -> Self {
        let outer = self.innermost.clone();
        Self {
            definitions: self.definitions.clone(),
            secrets: self.secrets.clone(),
            vault: self.vault.clone(),
            innermost: Some(Arc::new(Binding {
                name: name.into(),
                value,
                outer,
            })),
        }
    }

    /// The sensitive strings in the result join the secrets that are never printed.
    pub fn evaluate(
        &self,
        source: &Arc<Source>,
        expression: &Expression,
    ) -> Result<Value, Diagnostics> {
        self.definitions
            .check_references(self, source, expression)?;
        let value =
            Evaluator::new(self.clone(), source, &Budget::default()).evaluate(expression)?;
        self.keep_secret(&value);
        Ok(value)
    }

    /// What is wrong with any variable or local, used or not.
    pub fn check_all(&self) -> Diagnostics {
        self.definitions.check_all(self)
    }

    /// Why var files that may set any variable could not be read.
    pub fn unread_files(&self) -> Diagnostics {
        self.definitions.unread_files.clone()
    }

    /// What `with` bound to this name.
    pub fn bound(&self, name: &str) -> Option<&Value> {
        self.bindings()
            .find(|binding| binding.name == name)
            .map(|binding| &binding.value)
    }

    pub(super) fn bound_names(&self) -> impl Iterator<Item = &str> {
        self.bindings().map(|binding| binding.name.as_str())
    }

    /// What its locals see.
    pub(super) fn without_bindings(&self) -> Self {
        Self {
            innermost: (self.definitions.outer.as_ref()).and_then(|it| it.innermost.clone()),
            ..self.clone()
        }
    }

    pub(super) fn without_names(&self) -> Self {
        Self::with_vault(&self.secrets, &self.vault)
    }

    pub(super) fn keep_secret(&self, value: &Value) {
        self.keep_parts_secret(value, false);
    }

    fn keep_parts_secret(&self, value: &Value, inside_sensitive: bool) {
        /// Hiding a shorter number, or such a part of a larger secret, would hide unrelated text.
        const SHORTEST: usize = 4;
        let sensitive = inside_sensitive || value.sensitive;
        match (&value.data, value.to_text().filter(|_| sensitive)) {
            (Data::String(_), Some(text)) if value.sensitive => self.secrets.add(&text),
            (Data::String(_) | Data::Number(_), Some(text)) if text.len() >= SHORTEST => {
                self.secrets.add(&text)
            }
            _ if sensitive || value.contains_sensitive() => {
                value
                    .parts()
                    .for_each(|part| self.keep_parts_secret(part, sensitive));
            }
            _ => {}
        }
    }

    fn bindings(&self) -> impl Iterator<Item = &Binding> {
        std::iter::successors(self.innermost.as_deref(), |binding| {
            binding.outer.as_deref()
        })
    }
}
