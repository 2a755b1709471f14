//! Loads a whole stack.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::cluster::{Blueprint, Named};
use super::inputs::Inputs;
use super::members;
use super::model::{Cluster, Component, Outputs};
use super::promotion::Promotion;
use super::purpose::{Part, Purpose};
use super::root::Root;
use super::terraform::identities;
use crate::catalog::{Content, Instance, Nested, declared_twice, shown_path};
use crate::config::{self, Scope, Value, VariableSources};
use crate::diagnostic::{Diagnostic, Diagnostics, Lack};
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
    root: Root,
    inputs: Inputs,
    blueprints: HashMap<String, Blueprint>,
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

    /// For the digest of a plan that changes the cluster's infrastructure.
    pub fn platform_outline(&self, cluster: &Cluster) -> Option<serde_json::Value> {
        let blueprint = self.blueprints.get(&cluster.name)?;
        Some(super::fingerprint::platform_outline(
            cluster,
            blueprint,
            &self.inputs.secrets,
        ))
    }

    /// The cluster's components, evaluated and rendered again with Terraform's outputs.
    pub fn components_with(
        &self,
        cluster: &Cluster,
        outputs: &Outputs,
    ) -> Result<Vec<Component>, Diagnostics> {
        let blueprint = self.blueprints.get(&cluster.name);
        let Some(blueprint) = blueprint.filter(|_| cluster.awaits_outputs()) else {
            return Ok(cluster.components.clone());
        };
        let mut found = Diagnostics::default();
        let components = members::load(blueprint, outputs, &self.root, &self.inputs, &mut found);
        let mut explained = Diagnostics::default();
        explained.extend(found.into_iter().map(|problem| match problem.lacks {
            Some(Lack::Decrypting(_) | Lack::Fetching(_)) => problem.help(
                "files are fetched and decrypted before Terraform runs, so a path or address cannot depend on `cluster.outputs`",
            ),
            _ => problem,
        }));
        explained.or_value(components)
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

    let mut clusters = Vec::new();
    let mut blueprints = HashMap::new();
    let chosen =
        |named: &&Named| options.clusters.is_empty() || options.clusters.contains(&named.name);
    for named in declared.iter().filter(chosen) {
        let Some((mut cluster, blueprint)) =
            named.load(&name, backend.as_ref(), &inputs, &mut found)
        else {
            continue;
        };
        let components =
            |found: &mut _| members::load(&blueprint, &Outputs::new(), &root, &inputs, found);
        if !options.skip_components {
            let components = components(&mut found);
            identities::grant(&mut cluster, &components, false, &mut found);
            cluster.components = components;
        } else if identities::are_granted_by(&cluster) {
            // Without them, Terraform would delete their identities.
            let mut skipped = Diagnostics::default();
            let components = components(&mut skipped);
            identities::grant(&mut cluster, &components, skipped.has_errors(), &mut found);
            // What must be fetched or decrypted first may be the very one that asks for an identity.
            found.extend(
                skipped
                    .into_iter()
                    .filter_map(|problem| {
                        match problem.lacks? {
                Lack::Decrypting(_) | Lack::Fetching(_) => Some(problem),
                Lack::Download | Lack::LockEntry => Some(problem.into_warning().help(
                    "if a component of it has a cloud identity, Terraform would delete that",
                )),
                Lack::Variable | Lack::Key | Lack::Program => None,
            }
                    }),
            );
        }
        blueprints.insert(cluster.name.clone(), blueprint);
        clusters.push(cluster);
    }
    if options.clusters.is_empty()
        && !options.skip_components
        && found.iter().all(|it| it.lacks.is_none())
        && !found.has_errors()
    {
        warn_of_unused_sets(&root, &inputs, &mut found);
    }
    let mut warnings = Diagnostics::default();
    warnings.extend(purpose.tolerate(Part::Cluster, found));
    if warnings.has_errors() {
        return Err(warnings);
    }
    Ok(Stack {
        name,
        clusters,
        cluster_names: declared.into_iter().map(|named| named.name).collect(),
        promotion,
        warnings,
        remotes: store.take_uses(),
        root,
        inputs,
        blueprints,
    })
}

fn in_order(
    mut declared: Vec<Named>,
    options: &LoadOptions,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> (Promotion, Vec<Named>) {
    let mut edges = Vec::new();
    for named in &declared {
        // A cluster that was not chosen may lack its variables.
        let is_chosen = options.clusters.is_empty() || options.clusters.contains(&named.name);
        let errors = if is_chosen {
            &mut *found
        } else {
            &mut Diagnostics::default()
        };
        edges.push((named.name.clone(), named.after(inputs, errors)));
    }
    let (promotion, names) = Promotion::new(edges, found);
    declared.sort_by_cached_key(|named| names.iter().position(|name| *name == named.name));
    (promotion, declared)
}

fn declared_clusters(
    root: &Root,
    scope: &Scope,
    options: &LoadOptions,
    purpose: Purpose,
    directory: &Path,
    found: &mut Diagnostics,
) -> Vec<Named> {
    if root.clusters.is_empty() && !found.has_errors() {
        let example = match root.components.is_empty() {
            true => {
                "add one, such as `cluster \"local\" {}`, or run `stackctl init --platform local`"
            }
            false => {
                "for a cluster that exists, put the components in `cluster \"self-managed\" { ... }`"
            }
        };
        let message = format!("{} has no `cluster` block", shown_path(&options.config));
        found.push(Diagnostic::error(message).help(example));
    }
    let mut unnamed = Diagnostics::default();
    let mut declared: Vec<Named> = Vec::new();
    for block in &root.clusters {
        let instances = block
            .instances()
            .or_else(|errors| instances_for_chosen(block, scope, options, directory).ok_or(errors));
        for instance in unnamed.keep(instances).unwrap_or_default() {
            declared.extend(unnamed.keep(Named::new(instance, directory)));
        }
    }
    let missing: Vec<_> = (options.clusters.iter())
        .filter(|chosen| !declared.iter().any(|named| named.name == **chosen))
        .collect();
    if !unnamed.has_errors() && purpose != Purpose::Recall {
        for name in &missing {
            found.push(
                Diagnostic::error(format!("the stack has no cluster named `{name}`"))
                    .suggest(name, declared.iter().map(|named| &named.name)),
            );
        }
    }
    // A cluster that was not chosen may lack its variables.
    if options.clusters.is_empty() || !missing.is_empty() {
        found.extend(unnamed);
    }
    check_clusters_apart(&declared, found);
    declared
}

/// One `for_each` may hold the secrets of all its clusters. It works without those of the clusters
/// that were not chosen.
fn instances_for_chosen(
    block: &Nested,
    scope: &Scope,
    options: &LoadOptions,
    directory: &Path,
) -> Option<Vec<Instance>> {
    let mut for_each = block
        .peek("for_each")
        .filter(|_| !options.clusters.is_empty())?;
    for_each.content = Content::Written(for_each.code()?, scope.with_missing_unknown());
    let instances = block.instances_for(&for_each).ok()?;
    let is_chosen = |instance: &Instance| {
        Named::new(instance.clone(), directory)
            .is_ok_and(|named| options.clusters.contains(&named.name))
    };
    let mut incomplete = (instances.iter())
        .filter(|instance| instance.each.as_ref().is_some_and(Value::contains_unknown));
    (!incomplete.any(is_chosen)).then_some(instances)
}

fn check_clusters_apart(declared: &[Named], found: &mut Diagnostics) {
    let mut by_name = HashMap::new();
    let mut by_folder = BTreeMap::new();
    for named in declared {
        if let Some(first) = by_name.insert(&named.name, named) {
            let what = format!("the cluster `{}`", named.name);
            let error = declared_twice(&what, &first.name_span, &named.name_span);
            found.push(error.help("each cluster needs a `cluster_name` of its own"));
        } else if let Ok(folder) = &named.asset_dir {
            let ancestors = folder.value.ancestors();
            let outer = ancestors
                .filter_map(|ancestor| by_folder.get(ancestor))
                .next();
            let inner = (by_folder.range(folder.value.as_path()..).next())
                .filter(|(other, _): &(&&Path, _)| other.starts_with(&folder.value))
                .map(|(_, other)| other);
            if let Some((other, other_span)) = outer.or(inner) {
                let mut error = Diagnostic::error(format!(
                    "the clusters `{other}` and `{}` share the `asset_dir` {}",
                    named.name,
                    shown_path(&folder.value)
                ))
                .at(&folder.span);
                if *other_span != &folder.span {
                    error = error.label(*other_span, format!("`{other}` keeps its state here"));
                }
                found.push(error.help("give each its own folder, or leave `asset_dir` out"));
            }
            by_folder.insert(folder.value.as_path(), (&named.name, &folder.span));
        }
    }
}

fn check_root_components(root: &Root, declared: &[Named], found: &mut Diagnostics) {
    let (Some(first), Some(cluster)) = (root.components.first(), declared.first()) else {
        return;
    };
    let nested_form = format!(
        "nest components in their cluster:\ncluster \"{}\" {{\n  component \"{}\" {{ ... }}\n}}",
        cluster.instance.block.labels.concat(),
        first.labels.concat(),
    );
    let diagnostic =
        match declared.len() {
            1 => Diagnostic::warning("a component at the root is lokoctl's form")
                .help(nested_form)
                .help("`stackctl migrate` moves them"),
            _ => Diagnostic::error(
                "a component at the root belongs to no cluster, as there are several",
            )
            .help(nested_form)
            .help("to share components, put them in a `component_set` that each cluster includes"),
        };
    let label = match root.components.len() {
        1 => String::new(),
        count => format!("the first of {count}"),
    };
    found.push(diagnostic.label(&first.span, label));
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
