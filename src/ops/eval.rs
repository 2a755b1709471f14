use std::sync::Arc;

use anyhow::Result;

use crate::config::{self, Scope, Value};
use crate::diagnostic::Source;
use crate::fetch::{Fetcher, Network, Store};
use crate::run::context::Context;
use crate::stack::{Cluster, LoadOptions};

/// One expression's value, with the variables and locals of the stack, if there is one.
pub(crate) async fn eval(
    expression: &str,
    options: &LoadOptions,
    fetcher: Fetcher<'_>,
) -> Result<Value> {
    let (directory, store) = (options.folder(), Store::default());
    let files = config::stack_files(&options.config)?;
    let source = source(expression, options);
    let attempt = || {
        let scope = Scope::with_vault(fetcher.secrets, &store.vault).for_stack(
            directory,
            &files,
            &options.variables,
        )?;
        scope.unread_files().or_value(())?;
        scope.evaluate(&source, &config::parse_expression(&source)?)
    };
    fetcher.supplying(&store, Network::Always, attempt).await
}

/// The same as one of the cluster's components would see it, with the outputs as they are now.
pub(crate) async fn eval_in(
    expression: &str,
    options: &LoadOptions,
    context: &Context<'_>,
    cluster: &Cluster,
) -> Result<Value> {
    let source = source(expression, options);
    let units = context.stack.references_of(cluster, &source)?;
    let known = context.stored_outputs(&units).await?;
    Ok(context.stack.evaluate(cluster, &source, &known)?)
}

fn source(expression: &str, options: &LoadOptions) -> Arc<Source> {
    Arc::new(Source::new(
        "the expression",
        options.folder(),
        expression.trim(),
    ))
}
