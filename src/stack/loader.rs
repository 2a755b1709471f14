//! Loads the chosen clusters and those that they refer to, with no output known.

use std::collections::BTreeMap;

use super::cluster::{ClusterScope, Named};
use super::dependencies::Labels;
use super::inputs::Inputs;
use super::load::LoadOptions;
use super::members::{self, Members};
use super::model::{Backend, Cluster};
use super::order::order;
use super::outputs::{Interfaces, OutputNames};
use super::promotion::Promotion;
use super::references::{self, Names};
use super::root::Root;
use super::terraform::identities;
use crate::config::Mention;
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput};

/// All that is needed to read a cluster, for the first time or again.
pub(super) struct Loader {
    pub stack_name: String,
    pub backend: Option<Backend>,
    pub root: Root,
    pub inputs: Inputs,
    pub declared: Vec<Named>,
    pub skips_components: bool,
    pub interfaces: Interfaces,
    /// By cluster.
    pub labels: BTreeMap<String, Labels>,
}

struct Loaded {
    cluster: Cluster,
    members: Members,
    /// Each with its component, unless it is in the cluster's own settings.
    mentions: Vec<(Option<String>, Mention)>,
}

impl Loader {
    /// The chosen clusters, and the others that had to be read.
    pub(super) fn load(
        &mut self,
        options: &LoadOptions,
        promotion: &Promotion,
        found: &mut Diagnostics,
    ) -> (Vec<Cluster>, Vec<Cluster>) {
        let names: Vec<_> = self.declared.iter().map(|it| it.name.clone()).collect();
        let is_chosen =
            |name: &String| options.clusters.is_empty() || options.clusters.contains(name);
        let chosen = self.declared.iter().filter(|it| is_chosen(&it.name));
        let platforms = chosen.filter_map(|it| self.platform(it, OutputNames::unknown(), found));
        let platforms: Vec<_> = platforms.collect();
        // What the clusters' own settings use is part of their infrastructure.
        let needs_modules = platforms.iter().any(|(_, it)| !it.mentions.is_empty());
        let mut loaded = Vec::new();
        for (cluster, cluster_scope) in platforms {
            loaded.push(match self.skips_components {
                true => self.without_components(cluster, cluster_scope, needs_modules, found),
                false => self.with_components(cluster, cluster_scope, found),
            });
        }
        let count = loaded.len();
        self.add_referenced(&mut loaded, &names, &is_chosen, found);
        for it in &mut loaded {
            self.interfaces
                .extend(std::mem::take(&mut it.members.interfaces));
            let labels = std::mem::take(&mut it.members.labels);
            self.labels.insert(it.cluster.name.clone(), labels);
        }
        let mut clusters = self.link(loaded, count, found);
        references::link_clusters(&mut clusters, promotion, found);
        check_states_apart(&clusters, found);
        for cluster in &mut clusters {
            if cluster
                .all_references()
                .any(|it| it.cluster != cluster.name)
            {
                let sorted = order(cluster.components.clone(), |it| (&it.name, &it.depends_on));
                cluster.components = sorted.unwrap_or_default();
            }
        }
        let referenced = clusters.split_off(count);
        (clusters, referenced)
    }

    /// One of the chosen clusters, with none of its links to others.
    pub(super) fn load_again(&self, first: &Cluster, found: &mut Diagnostics) -> Option<Cluster> {
        let named = self.declared.iter().find(|it| it.name == first.name)?;
        let (cluster, scope) = self.platform(named, OutputNames::unknown(), found)?;
        let loaded = match self.skips_components {
            true => self.without_components(cluster, scope, !first.components.is_empty(), found),
            false => self.with_components(cluster, scope, found),
        };
        Some(Cluster {
            components: loaded.members.components,
            ..loaded.cluster
        })
    }

    pub(super) fn platform(
        &self,
        named: &Named,
        names: OutputNames,
        found: &mut Diagnostics,
    ) -> Option<(Cluster, ClusterScope)> {
        named.load(
            &self.stack_name,
            self.backend.as_ref(),
            names,
            &self.inputs,
            found,
        )
    }

    fn with_components(
        &self,
        mut cluster: Cluster,
        cluster_scope: ClusterScope,
        found: &mut Diagnostics,
    ) -> Loaded {
        found.extend(cluster_scope.check_locals(&self.inputs));
        let members = members::load(&cluster_scope, None, &self.root, &self.inputs, found);
        identities::grant(&mut cluster, &members.components, false, found);
        Loaded::new(cluster, cluster_scope, members)
    }

    /// The components are read all the same if the infrastructure depends on them, but their mistakes pass.
    fn without_components(
        &self,
        mut cluster: Cluster,
        cluster_scope: ClusterScope,
        needs_modules: bool,
        found: &mut Diagnostics,
    ) -> Loaded {
        // Without them, Terraform would delete their identities.
        let has_identities = identities::are_granted_by(&cluster);
        if !has_identities && !needs_modules {
            return Loaded::new(cluster, cluster_scope, Members::default());
        }
        let mut skipped = Diagnostics::default();
        let mut members =
            members::load(&cluster_scope, None, &self.root, &self.inputs, &mut skipped);
        identities::grant(
            &mut cluster,
            &members.components,
            skipped.has_errors(),
            found,
        );
        // What must be fetched or decrypted first may be the very one that matters.
        found.extend(skipped.into_iter().filter_map(|problem| match problem.lacks? {
            MissingInput::Decrypting(_) | MissingInput::Fetching(_) => Some(problem),
            MissingInput::Download | MissingInput::LockEntry if has_identities => {
                let help = "if a component of it has a cloud identity, Terraform would delete that";
                Some(problem.into_warning().help(help))
            }
            _ => None,
        }));
        if !needs_modules {
            members = Members::default();
        }
        Loaded::new(cluster, cluster_scope, members)
    }

    /// A cluster that was not chosen may lack its secrets. Only its outputs are read, and where its states are.
    fn add_referenced(
        &self,
        loaded: &mut Vec<Loaded>,
        names: &[String],
        is_chosen: &dyn Fn(&String) -> bool,
        found: &mut Diagnostics,
    ) {
        let mut others: Vec<_> = self
            .declared
            .iter()
            .filter(|it| !is_chosen(&it.name))
            .collect();
        let add = |named: &Named, loaded: &mut Vec<Loaded>, found: &mut Diagnostics| {
            let Some((cluster, cluster_scope)) =
                self.platform(named, OutputNames::unknown(), found)
            else {
                return;
            };
            let mut passed = Diagnostics::default();
            let members =
                members::load(&cluster_scope, None, &self.root, &self.inputs, &mut passed);
            found.extend(
                (passed.into_iter())
                    .filter(|it| matches!(it.lacks, Some(MissingInput::Fetching(_)))),
            );
            loaded.push(Loaded::new(cluster, cluster_scope, members));
        };
        let mut next = 0;
        while let Some(it) = loaded.get(next) {
            let wanted = (it.mentions.iter())
                .flat_map(|it| found.keep(references::clusters_of(&it.1, names)));
            let wanted: Vec<_> = wanted.flatten().collect();
            for named in others.extract_if(.., |it| wanted.contains(&&it.name)) {
                add(named, loaded, found);
            }
            next += 1;
        }
        let components = loaded.iter().flat_map(|it| &it.members.components);
        let mut modules = components.filter_map(|it| it.module.as_ref());
        if modules.any(|it| it.backend.is_some() || it.earlier_state.is_some()) {
            for named in others {
                add(named, loaded, &mut Diagnostics::default());
            }
        }
    }

    /// Follows each mention, now that all the clusters that it can name are there.
    fn link(
        &self,
        mut loaded: Vec<Loaded>,
        chosen: usize,
        found: &mut Diagnostics,
    ) -> Vec<Cluster> {
        for (index, one) in loaded.iter_mut().enumerate() {
            let within = one.cluster.name.clone();
            for (component, mention) in std::mem::take(&mut one.mentions) {
                let units = self.labels.iter().filter_map(|(cluster, labels)| {
                    let names = Names {
                        cluster,
                        labels,
                        interfaces: &self.interfaces,
                    };
                    let units = names.units(&mention, &within);
                    match index < chosen {
                        true => found.keep(units),
                        false => units.ok(),
                    }
                });
                let units: Vec<_> = units.flatten().collect();
                let Loaded {
                    cluster, members, ..
                } = one;
                let mut components = members.components.iter_mut();
                match components.find(|it| Some(&it.name) == component.as_ref()) {
                    // Those of its own cluster are there already.
                    Some(it) => {
                        (it.references).extend(units.into_iter().filter(|it| it.cluster != within))
                    }
                    None if component.is_none() => cluster.references.extend(units),
                    None => {}
                }
            }
        }
        let whole = |it: Loaded| Cluster {
            components: it.members.components,
            ..it.cluster
        };
        loaded.into_iter().map(whole).collect()
    }
}

impl Loaded {
    fn new(cluster: Cluster, cluster_scope: ClusterScope, mut members: Members) -> Self {
        let own = cluster_scope.mentions.into_iter().map(|it| (None, it));
        let of_components = members
            .mentions
            .drain(..)
            .map(|(name, it)| (Some(name), it));
        let mentions = own.chain(of_components).collect();
        let platform = members.interfaces.entry(cluster.unit(None));
        platform.or_default().outputs = cluster_scope.output_names;
        Self {
            cluster,
            members,
            mentions,
        }
    }
}

/// Each of two units with one state would destroy what the other has made.
fn check_states_apart(clusters: &[Cluster], found: &mut Diagnostics) {
    let mut places = BTreeMap::new();
    for cluster in clusters {
        for component in &cluster.components {
            let Some(module) = &component.module else {
                continue;
            };
            let (place, help) = match (&module.backend, &module.earlier_state) {
                (Some(backend), _) => (
                    backend.place.clone(),
                    "give each its own with `backend_config`, such as a `key` that has `cluster.name` in it",
                ),
                (_, Some(file)) => (
                    crate::catalog::shown_path(file),
                    "apply one of them first, which copies that state to the stack's backend, and then remove the file",
                ),
                _ => continue,
            };
            let unit = cluster.unit(&component.name);
            if let Some((first, span)) =
                places.insert(place.clone(), (unit.clone(), &component.span))
            {
                let shared =
                    Diagnostic::error(format!("{first} and {unit} share one state, in {place}"));
                let other = Some(span).filter(|it| **it != component.span);
                found.push(shared.at(&component.span).at(other).help(help));
            }
        }
    }
}
