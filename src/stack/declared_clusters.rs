//! Which clusters a stack declares, and in what order, before any of them is read whole.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::cluster::Named;
use super::inputs::Inputs;
use super::load::LoadOptions;
use super::promotion::Promotion;
use super::purpose::Purpose;
use super::root::Root;
use crate::catalog::{Content, Instance, Nested, declared_twice, shown_path};
use crate::config::{Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};

pub(super) fn in_order(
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

pub(super) fn declared_clusters(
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
    if !unnamed.has_errors() && purpose != Purpose::Earlier {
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

pub(super) fn check_root_components(root: &Root, declared: &[Named], found: &mut Diagnostics) {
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
