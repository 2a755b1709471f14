//! The names in a stack, as far as they can be told in spite of mistakes and missing values.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::cluster::Named;
use super::inputs::Inputs;
use super::outputs::OutputNames;
use super::root::Root;
use super::{LoadOptions, Purpose, members};
use crate::config;
use crate::diagnostic::Diagnostics;
use crate::secrets::Secrets;

/// The names of the chosen clusters, each with those of its components. Nothing is fetched or decrypted.
pub fn declared(options: &LoadOptions, secrets: &Secrets) -> BTreeMap<String, Vec<String>> {
    let (folder, inputs) = (
        options.folder(),
        Inputs::new(Purpose::Look, &Rc::default(), secrets),
    );
    let files = config::stack_files(&options.config).unwrap_or_default();
    let Ok(scope) = (inputs.catalog.scope).for_stack(folder, &files, &options.variables) else {
        return BTreeMap::new();
    };
    let ignored = &mut Diagnostics::default();
    let root = Root::sort(files, &scope.with_missing_unknown(), ignored);
    let instances = (root.clusters.iter()).flat_map(|block| block.instances().unwrap_or_default());
    let clusters = instances.filter_map(|instance| Named::new(instance, folder).ok());
    let chosen = clusters
        .filter(|named| options.clusters.is_empty() || options.clusters.contains(&named.name));
    let with_components = chosen.map(|named| {
        let loaded = (!options.skip_components)
            .then(|| named.load("", None, OutputNames::unknown(), &inputs, ignored));
        let components = loaded.flatten().map(|(_, cluster_scope)| {
            members::load(&cluster_scope, None, &root, &inputs, ignored).components
        });
        let names = components
            .into_iter()
            .flatten()
            .map(|component| component.name);
        (named.name, names.collect())
    });
    with_components.collect()
}
