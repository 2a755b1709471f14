//! The stack as an earlier commit has it.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use super::load;
use crate::config::{VARS_FILES, VariableSources};
use crate::diagnostic::Diagnostics;
use crate::fetch::Fetcher;
use crate::git::Export;
use crate::stack::{LoadOptions, Purpose, Stack};

pub(crate) struct EarlierStack {
    pub reference: String,
    /// `None` if that commit has none.
    pub stack: Option<Stack>,
    /// Its local charts are read from here when they are rendered.
    _files: TempDir,
}

/// `options` are those with which the working tree was loaded.
pub(crate) async fn load(
    reference: &str,
    options: &LoadOptions,
    fetcher: Fetcher<'_>,
) -> Result<EarlierStack> {
    let files = tempfile::Builder::new()
        .prefix("stackctl-commit-")
        .tempdir()?;
    let folder = Path::new(".").join(options.folder());
    let export = Export::new(&folder, reference, &std::path::absolute(files.path())?).await?;
    let mut stack = None;
    if let Some(config) = export.counterpart(&options.config) {
        let beside = VARS_FILES.iter().map(|name| folder.join(name));
        let untracked = beside.filter(|it| it.exists() && export.counterpart(it).is_none());
        let given =
            (options.variables.files.iter()).map(|it| export.counterpart(it).unwrap_or(it.clone()));
        let options = LoadOptions {
            config,
            variables: VariableSources {
                files: untracked.chain(given).collect(),
                allows_undeclared: true,
                ..options.variables.clone()
            },
            clusters: options.clusters.clone(),
            skip_components: false,
        };
        let loaded = load::load(&options, Purpose::Earlier, fetcher).await;
        stack = Some(loaded.map_err(|error| at(reference, &error))?);
    }
    Ok(EarlierStack {
        reference: reference.to_owned(),
        stack,
        _files: files,
    })
}

/// Says that these errors are not the working tree's.
pub(crate) fn at(reference: &str, error: &anyhow::Error) -> Diagnostics {
    let mut all = Diagnostics::default();
    let found = Diagnostics::from_error(error).into_iter();
    all.extend(found.map(|it| it.about(format!("at {reference}"))));
    all
}
