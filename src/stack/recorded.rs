//! Recorded defaults: a setting that is left out keeps the value that it was last applied with.
//!
//! A stack is first loaded as if nothing existed. A cluster is loaded again if it has stored others.

use std::collections::{BTreeMap, BTreeSet};

use super::load::Stack;
use super::model::{Cluster, Component};
use super::purpose::Part;
use crate::catalog::Recorded;
use crate::diagnostic::{Diagnostic, Diagnostics};

/// What is known of a cluster that exists.
#[derive(Clone, Default)]
pub struct Recollection {
    pub platform: Option<Recorded>,
    pub components: BTreeMap<String, Recorded>,
    /// The version that its hosts run, if the config names none.
    pub kubernetes_version: Option<String>,
}

impl Stack {
    /// Adds to what is known of a cluster, for all that is evaluated from here on. Gives `first`, the
    /// cluster as it was first loaded, with those values.
    pub fn recall(
        &self,
        first: &Cluster,
        add: impl FnOnce(&mut Recollection),
    ) -> Result<Cluster, Diagnostics> {
        let inputs = &self.loader.inputs;
        add(inputs
            .recollections
            .borrow_mut()
            .entry(first.name.clone())
            .or_default());
        let (mut all, mut found) = (Diagnostics::default(), Diagnostics::default());
        let again = self.loader.load_again(first, &mut all);
        found.extend(inputs.purpose.tolerate(Part::Cluster, all));
        let again = found.or_value(again)?;
        let names =
            |it: &Cluster| BTreeSet::from_iter(it.components.iter().map(|it| it.name.clone()));
        let Some(again) = again.filter(|it| names(it) == names(first)) else {
            let error =
                Diagnostic::error("a `recorded` setting decides which components this cluster has");
            return Err(error.at(&first.span).help("write that setting out").into());
        };
        // Each keeps its place in the graph, which reaches other clusters too.
        let components = first.components.iter().filter_map(|old| {
            Some(Component {
                references: old.references.clone(),
                depends_on: old.depends_on.clone(),
                precedes_cluster: old.precedes_cluster,
                ..again.component(&old.name)?.clone()
            })
        });
        Ok(Cluster {
            components: components.collect(),
            references: first.references.clone(),
            ..again.clone()
        })
    }
}
