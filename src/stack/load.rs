//! Loads a whole stack.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::declared_clusters::{check_root_components, declared_clusters, in_order};
use super::inputs::Inputs;
use super::loader::Loader;
use super::model::Cluster;
use super::promotion::Promotion;
use super::purpose::{Part, Purpose};
use super::root::Root;
use crate::config::{self, VariableSources};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::{Store, Use};
use crate::secrets::Secrets;

pub struct LoadOptions {
    pub config: PathBuf,
    pub variables: VariableSources,
    /// Empty for all.
    pub clusters: Vec<String>,
    pub skip_components: bool,
}

impl LoadOptions {
    pub fn folder(&self) -> &Path {
        match self.config.is_dir() {
            true => &self.config,
            false => config::folder_of(&self.config),
        }
    }
}

pub struct Stack {
    pub name: String,
    /// Those that were chosen, each after those that it follows.
    pub clusters: Vec<Cluster>,
    /// All that are declared.
    pub cluster_names: Vec<String>,
    pub promotion: Promotion,
    pub warnings: Diagnostics,
    /// Each mention of something that is fetched.
    pub remotes: Vec<Rc<Use>>,
    /// Those that were not chosen, and that a chosen one refers to. They may lack components.
    pub referenced: Vec<Cluster>,
    pub(super) loader: Loader,
}

impl Stack {
    /// Whether it was loaded without a key, a variable or a download that some part needs.
    pub fn has_skipped_parts(&self) -> bool {
        self.warnings.iter().any(|warning| warning.lacks.is_some())
    }

    /// Refuses a name that none of the chosen clusters' components has.
    pub fn check_has_component(&self, name: &str) -> Result<(), Diagnostic> {
        let components = self.clusters.iter().flat_map(|cluster| &cluster.components);
        let declared: BTreeSet<_> = components
            .map(|component| component.name.as_str())
            .collect();
        if declared.contains(name) {
            return Ok(());
        }
        Err(
            Diagnostic::error(format!("the config has no component `{name}`"))
                .suggest(name, declared),
        )
    }

    /// The files, secrets and variables that it has made-up values for.
    pub fn stand_ins(&self) -> BTreeSet<String> {
        self.loader.inputs.store.vault.stood_in_for()
    }

    pub fn lock(&self) -> Option<&crate::fetch::lock::Lock> {
        self.loader.inputs.store.lock()
    }

    /// Chosen, or referred to by one that is.
    pub fn cluster(&self, name: &str) -> Option<&Cluster> {
        let mut all = self.clusters.iter().chain(&self.referenced);
        all.find(|it| it.name == name)
    }
}

/// Like [`load_files`], for a stack that needs nothing fetched.
pub fn load(options: &LoadOptions, secrets: &Secrets) -> Result<Stack, Diagnostics> {
    load_files(
        config::stack_files(&options.config)?,
        options,
        Purpose::Change,
        &Rc::default(),
        secrets,
    )
}

/// Reads, checks and renders a stack. On failure, the warnings come with the errors, among which
/// is all that `store` has yet to get.
pub fn load_files(
    files: Vec<config::File>,
    options: &LoadOptions,
    purpose: Purpose,
    store: &Rc<Store>,
    secrets: &Secrets,
) -> Result<Stack, Diagnostics> {
    let directory = match files.first() {
        Some(file) => file.source.directory.clone(),
        None => options.config.clone(),
    };
    let inputs = Inputs::new(purpose, store, secrets);
    let scope = inputs
        .catalog
        .scope
        .for_stack(&directory, &files, &options.variables)?;
    // Those of an earlier attempt.
    store.take_uses();
    let mut found = Diagnostics::default();
    let root = Root::sort(files, &scope, &mut found);
    root.check_required_version()?;
    if options.clusters.is_empty() {
        found.extend(purpose.tolerate(Part::Definitions, scope.check_all()));
    }
    found.extend(purpose.tolerate(Part::VarFile, scope.unread_files()));
    let name = root.stack_name(&mut found);
    let backend = root.backend(&inputs, &mut found);
    let declared = declared_clusters(&root, &scope, options, purpose, &directory, &mut found);
    let (promotion, declared) = in_order(declared, options, &inputs, &mut found);
    check_root_components(&root, &declared, &mut found);

    let cluster_names = declared.iter().map(|named| named.name.clone()).collect();
    let mut loader = Loader {
        stack_name: name.clone(),
        backend,
        root,
        inputs,
        declared,
        skips_components: options.skip_components,
        interfaces: Default::default(),
        labels: Default::default(),
    };
    let (clusters, referenced) = loader.load(options, &promotion, &mut found);
    if options.clusters.is_empty()
        && !options.skip_components
        && found.iter().all(|it| it.lacks.is_none())
        && !found.has_errors()
    {
        warn_of_unused_sets(&loader.root, &loader.inputs, &mut found);
    }
    let mut warnings = Diagnostics::default();
    warnings.extend(purpose.tolerate(Part::Cluster, found));
    if warnings.has_errors() {
        return Err(warnings);
    }
    Ok(Stack {
        name,
        clusters,
        cluster_names,
        promotion,
        warnings,
        remotes: store.take_uses(),
        referenced,
        loader,
    })
}

fn warn_of_unused_sets(root: &Root, inputs: &Inputs, found: &mut Diagnostics) {
    let included = inputs.included_sets.borrow();
    for (name, set) in root
        .sets
        .iter()
        .filter(|(name, _)| !included.contains(*name))
    {
        found.push(
            Diagnostic::warning(format!(
                "no cluster includes `{name}`, so it is not checked"
            ))
            .at(&set.span)
            .help(format!(
                "add `include = [component_set.{name}]` to a cluster"
            )),
        );
    }
}
