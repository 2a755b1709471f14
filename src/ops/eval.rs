use std::path::Path;
use std::sync::Arc;

use crate::config::{self, Scope, Value, VariableSources};
use crate::diagnostic::{Diagnostics, Source};
use crate::secrets::Secrets;

/// One expression's value, with the variables and locals of the stack at `config`, if there is one.
pub fn eval(
    expression: &str,
    config: &Path,
    variables: &VariableSources,
    secrets: &Secrets,
) -> Result<Value, Diagnostics> {
    let directory = if config.is_dir() {
        config
    } else {
        config::folder_of(config)
    };
    let scope = Scope::for_stack(directory, &config::stack_files(config)?, variables, secrets)?;
    let source = Arc::new(Source::new("the expression", directory, expression.trim()));
    scope.evaluate(&source, &config::parse_expression(&source)?)
}
