//! The language: expressions, variables, files, limits, `init` and `migrate`.

mod files;
mod opentofu;
mod properties;
mod starting;
mod variables;
mod yaml;

use std::path::Path;
use std::sync::Arc;

use stackctl::config::{self, Scope, Value};
use stackctl::diagnostic::{Diagnostics, Source};
use stackctl::secrets::Secrets;

fn evaluate_in(scope: &Scope, directory: &Path, expression: &str) -> Result<Value, Diagnostics> {
    let source = Arc::new(Source::new("test", directory, expression));
    scope.evaluate(&source, &config::parse_expression(&source)?)
}

fn no_names() -> Scope {
    Scope::new(&Secrets::default())
}
