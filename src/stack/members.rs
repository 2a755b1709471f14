//! Which components a cluster has: its own, its sets', and those that folders bring along.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use super::cluster::{ClusterScope, older_name};
use super::component::{self, ClusterInputs, Draft};
use super::dependencies::{self, Labels};
use super::inputs::Inputs;
use super::model::{Cluster, Component, UnitId};
use super::outputs::{Interface, Interfaces};
use super::purpose::Part;
use super::root::Root;
use super::stand_ins::StandIns;
use super::{conflicts, names, references};
use crate::catalog::{Entry, Folder, Kind, Nested, Placed, Subcomponent, declared_twice};
use crate::config::{Mention, Scope, Value};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::interrupt;

/// An enabled instance of a `component` block.
pub struct Member {
    pub name: String,
    pub key: Option<String>,
    pub block: Nested,
    pub source: String,
    pub folder: Rc<Folder>,
    pub namespace: String,
}

/// A `component` block, and what it stands for.
struct Declaration {
    label: String,
    block: Nested,
    members: Vec<Member>,
    /// By `for_each` key, with those that have errors.
    names: Vec<(Option<String>, String)>,
    /// Not reported until it is certain that no folder completes the block.
    found: Diagnostics,
}

/// For a load that follows the first, once outputs are known.
#[derive(Clone, Copy)]
pub(super) struct Reload<'a> {
    pub first: &'a Cluster,
    /// The one component that is wanted.
    pub only: Option<&'a str>,
    pub stand_ins: Option<StandIns>,
}

#[derive(Default)]
pub(super) struct Members {
    pub components: Vec<Component>,
    pub labels: Labels,
    pub interfaces: Interfaces,
    /// By component, where it uses `clusters`.
    pub mentions: Vec<(String, Mention)>,
}

pub(super) fn load(
    cluster_scope: &ClusterScope,
    reload: Option<Reload>,
    root: &Root,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Members {
    inputs.enter_cluster(&cluster_scope.name);
    let mut mistakes = Diagnostics::default();
    let members = load_all(cluster_scope, reload, root, inputs, &mut mistakes);
    found.extend(inputs.purpose.tolerate(Part::Declaration, mistakes));
    members
}

fn load_all(
    cluster_scope: &ClusterScope,
    reload: Option<Reload>,
    root: &Root,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Members {
    let outputs = cluster_scope.outputs();
    let mut facts = cluster_scope.facts.clone();
    facts.push(("settings".into(), cluster_scope.settings.value()));
    let cluster = |facts: &[(String, Value)]| {
        let outputs = ("outputs".to_owned(), outputs.clone());
        Value::object(facts.iter().cloned().chain([outputs]))
    };
    let bindings = [
        ("cluster", cluster(&facts)),
        ("settings", cluster_scope.settings.value()),
    ];
    let from_platform = subcomponents(&cluster_scope.platform, &bindings, found);
    let from_platform = from_platform.into_iter().map(|it| it.block).collect();
    let written = written_blocks(cluster_scope, root, inputs, found);
    let mut pending: Vec<_> = (overlay(from_platform, written).into_iter())
        .filter_map(|block| found.keep(Declaration::new(block, inputs)))
        .collect();

    // A block that overrides what another component brings is read after that component.
    let members = || pending.iter().flat_map(|declaration| &declaration.members);
    let overriding: HashSet<_> = members()
        .flat_map(|member| &member.folder.brings)
        .map(|it| it.block.labels.concat())
        .collect();
    facts.push(("components".into(), by_source(members())));
    pending.sort_by_key(|declaration| overriding.contains(&declaration.label));
    let cluster_inputs = ClusterInputs {
        cluster: cluster(&facts),
        cluster_json: Value::object(facts.clone()).to_json(),
        facts: Value::object(facts),
        inputs,
        awaits_settings: cluster_scope.awaits_outputs,
        stand_ins: reload.and_then(|it| it.stand_ins),
        recorded: inputs.recollection(&cluster_scope.name).components,
    };
    let only = reload.and_then(|it| it.only);
    let (mut drafts, labels) = build_all(pending.into(), only, &cluster_inputs, found);
    if let Err(interrupted) = interrupt::check() {
        found.push(Diagnostic::error(interrupted.to_string()));
        return Members::default();
    }
    let mut members = Members {
        interfaces: interfaces(cluster_scope, &drafts, &labels),
        labels,
        ..Members::default()
    };
    match reload {
        None => members.note_references(&cluster_scope.name, &mut drafts, found),
        Some(reload) => {
            drafts.retain(|it| only.is_none_or(|name| name == it.component.name));
            keep_place(&mut drafts, reload.first, found);
        }
    }
    members.components = match only {
        Some(_) => drafts.into_iter().map(|it| it.component).collect(),
        None => {
            conflicts::check(&drafts, found);
            dependencies::link(&mut drafts, &cluster_scope.name, &members.labels, found);
            dependencies::sort(drafts, found)
        }
    };
    members
}

fn interfaces(cluster_scope: &ClusterScope, drafts: &[Draft], labels: &Labels) -> Interfaces {
    let unit = |component: Option<&String>| UnitId {
        cluster: cluster_scope.name.clone(),
        component: component.cloned(),
    };
    let mut all = Interfaces::new();
    all.entry(unit(None)).or_default().outputs = cluster_scope.output_names.clone();
    for (label, instances) in labels {
        all.extend(instances.iter().map(|(key, name)| {
            let instance = key.clone().map(|key| (label.clone(), key));
            let outputs = None;
            (unit(Some(name)), Interface { instance, outputs })
        }));
    }
    for draft in drafts {
        let interface = all.entry(unit(Some(&draft.component.name)));
        interface.or_default().outputs = draft.output_names.clone();
    }
    all
}

impl Members {
    /// Within the cluster. The other clusters may not be loaded yet.
    fn note_references(&mut self, cluster: &str, drafts: &mut [Draft], found: &mut Diagnostics) {
        let names = references::Names {
            cluster,
            labels: &self.labels,
            interfaces: &self.interfaces,
        };
        for draft in drafts {
            let component = &mut draft.component;
            for mention in std::mem::take(&mut draft.mentions) {
                let units = found.keep(names.units(&mention, cluster));
                let is_vague = mention.steps.first().is_none_or(Option::is_none);
                let is_itself = |it: &UnitId| it.component.as_ref() == Some(&component.name);
                let units = units
                    .into_iter()
                    .flatten()
                    .filter(|it| !(is_vague && is_itself(it)));
                component.references.extend(units.collect::<Vec<_>>());
                if mention.root == "clusters" {
                    self.mentions.push((component.name.clone(), mention));
                }
            }
            // A folder may use the platform's outputs too.
            if component.awaits_outputs && component.module.is_none() {
                component.references.insert(UnitId {
                    cluster: cluster.to_owned(),
                    component: None,
                });
            }
        }
    }
}

/// Gives each component the place in the graph that the first load found for it.
fn keep_place(drafts: &mut [Draft], first: &Cluster, found: &mut Diagnostics) {
    let first: HashMap<_, _> = first.components.iter().map(|it| (&it.name, it)).collect();
    for component in drafts.iter_mut().map(|it| &mut it.component) {
        let Some(first) = first.get(&component.name) else {
            let late = format!(
                "whether there is a component `{}` depends on an output",
                component.name
            );
            found.push(
                Diagnostic::error(late)
                    .at(&component.span)
                    .help("use a variable or a local in the setting that turns it on"),
            );
            continue;
        };
        component.references.clone_from(&first.references);
        component.precedes_cluster = first.precedes_cluster;
        component.depends_on.clone_from(&first.depends_on);
    }
}

fn build_all(
    mut pending: VecDeque<Declaration>,
    only: Option<&str>,
    cluster_inputs: &ClusterInputs,
    found: &mut Diagnostics,
) -> (Vec<Draft>, Labels) {
    let mut drafts = Vec::new();
    let mut labels = Labels::new();
    let mut places = HashMap::new();
    while let Some(declaration) = pending.pop_front() {
        found.extend(declaration.found);
        labels.insert(declaration.label, declaration.names);
        for member in declaration.members {
            if interrupt::check().is_err() {
                return (drafts, labels);
            }
            if let Some(first) = places.insert(member.name.clone(), member.block.span.clone()) {
                let what = format!("the component `{}`", member.name);
                found.push(declared_twice(&what, &first, &member.block.span));
                continue;
            }
            if only.is_some_and(|name| name != member.name) && member.folder.brings.is_empty() {
                continue;
            }
            let (mut draft, bindings) = Draft::build(&member, cluster_inputs, found);
            for Subcomponent {
                mut block,
                after_parent,
            } in subcomponents(&member.folder, &bindings, found)
            {
                let label = block.labels.concat();
                draft.brings.push((label.clone(), after_parent));
                if labels.contains_key(&label) {
                    continue;
                }
                let own = pending.iter().position(|other| other.label == label);
                if let Some(own) = own.and_then(|position| pending.remove(position)) {
                    block = overridden(&block, own.block);
                }
                if let Some(declaration) =
                    found.keep(Declaration::new(block, cluster_inputs.inputs))
                {
                    pending.push_front(declaration);
                }
            }
            drafts.push(draft);
        }
    }
    (drafts, labels)
}

impl Declaration {
    fn new(block: Nested, inputs: &Inputs) -> Result<Self, Diagnostic> {
        let label = block.label()?.to_owned();
        let mut found = Diagnostics::default();
        let mut members = Vec::new();
        let mut names = Vec::new();
        for instance in found.keep(block.instances()).unwrap_or_default() {
            let name = instance.name(&label);
            let block = instance.block;
            let enabled = block.peek_placed::<bool>("enabled", &mut found);
            if enabled.is_some_and(|enabled| !enabled.value) {
                // An unknown source is left alone: a component that is gone may stay in a config, turned off.
                let source = source(&block, &mut Diagnostics::default());
                if let Ok(folder) =
                    inputs
                        .catalog
                        .find(Kind::Component, &source.value, Some(&source.span))
                {
                    component::check_keys(&block, &folder, &mut found);
                }
                continue;
            }
            names.push((instance.key.clone(), name.clone()));
            found.keep(names::check("a component", &name, &block.span));
            inputs.enter_component(&name, &block);
            let mut mistakes = Diagnostics::default();
            let source = source(&block, &mut mistakes);
            let folder = (mistakes.or_value(()))
                .and_then(|()| inputs.folder(Kind::Component, &source.value, &source.span));
            let Some((folder, source_name)) = found.keep(folder) else {
                continue;
            };
            found.extend(older_name(&source.value, &folder, &source.span));
            let namespace = block.peek_placed::<String>("namespace", &mut found);
            if let Some(Placed { value, span }) = &namespace {
                found.keep(names::check("a namespace", value, span));
            }
            members.push(Member {
                name,
                key: instance.key,
                block,
                source: source_name,
                namespace: (namespace.map(|namespace| namespace.value))
                    .or_else(|| folder.component.namespace.clone())
                    .unwrap_or_else(|| "default".into()),
                folder,
            });
        }
        Ok(Self {
            label,
            block,
            members,
            names,
            found,
        })
    }
}

fn source(block: &Nested, found: &mut Diagnostics) -> Placed<String> {
    block
        .peek_placed("source", found)
        .unwrap_or_else(|| Placed {
            value: block.labels.concat(),
            span: block.span.clone(),
        })
}

/// `cluster.components`. Of several with one source, the first counts.
fn by_source<'a>(members: impl Iterator<Item = &'a Member>) -> Value {
    let mut by_source = BTreeMap::new();
    for member in members {
        by_source
            .entry(member.folder.name.clone())
            .or_insert_with(|| {
                Value::object([
                    ("name".to_owned(), member.name.as_str().into()),
                    ("namespace".to_owned(), member.namespace.as_str().into()),
                ])
            });
    }
    Value::object(by_source)
}

/// The enabled `component` blocks of a folder. One whose `enabled` is unknown is left out.
fn subcomponents(
    folder: &Folder,
    bindings: &[(&str, Value)],
    found: &mut Diagnostics,
) -> Vec<Subcomponent> {
    let mut blocks = folder.brings.clone();
    blocks.retain_mut(|Subcomponent { block, .. }| {
        for (name, value) in bindings {
            block.bind(name, value);
        }
        match block
            .peek("enabled")
            .filter(|_| block.peek("for_each").is_none())
        {
            Some(enabled) => {
                (found.keep(enabled.evaluate())).is_some_and(|on| on.as_bool() == Some(true))
            }
            None => true,
        }
    });
    blocks
}

/// The cluster's own blocks, over those of the sets that it includes.
fn written_blocks(
    cluster_scope: &ClusterScope,
    root: &Root,
    inputs: &Inputs,
    found: &mut Diagnostics,
) -> Vec<Nested> {
    let (block, scope) = cluster_scope.block();
    let mut includer = Includer {
        root,
        scope,
        seen: HashSet::new(),
        found,
    };
    let mut body = block.open(includer.found);
    let mut own = body.take_blocks("component");
    own.extend(root.components.iter().map(|block| includer.bound(block)));
    let blocks = includer.over_included(body.take("include"), own);
    inputs.included_sets.borrow_mut().extend(includer.seen);
    blocks
}

struct Includer<'a> {
    root: &'a Root,
    /// That of the cluster's block.
    scope: Option<Scope>,
    /// A set counts once, however it is reached.
    seen: HashSet<String>,
    found: &'a mut Diagnostics,
}

impl Includer<'_> {
    fn bound(&self, block: &Nested) -> Nested {
        let mut block = block.clone();
        if let Some(scope) = &self.scope {
            block.evaluate_in(scope);
        }
        block
    }

    fn over_included(&mut self, include: Option<Entry>, own: Vec<Nested>) -> Vec<Nested> {
        let sets = &self.root.sets;
        let mut included = Vec::new();
        if let Some(include) = include {
            let names = sets.keys().map(|name| (name.clone(), name.as_str().into()));
            let names = Value::object(names);
            let chosen = dependencies::references(include, "component_set", &names, self.found);
            for Placed { value: name, span } in chosen {
                let Some(set) = sets.get(&name) else {
                    let error = Diagnostic::error(format!("there is no component_set `{name}`"));
                    self.found.push(error.at(&span).suggest(&name, sets.keys()));
                    continue;
                };
                if self.seen.insert(name) {
                    let mut body = self.bound(set).open(self.found);
                    let (inner, blocks) = (body.take("include"), body.take_blocks("component"));
                    body.finish("a `component_set`", self.found);
                    included.extend(self.over_included(inner, blocks));
                }
            }
        }
        overlay(self.without_repeats(included), self.without_repeats(own))
    }

    fn without_repeats(&mut self, mut blocks: Vec<Nested>) -> Vec<Nested> {
        let mut places = HashMap::new();
        blocks.retain(|block| {
            let label = block.labels.concat();
            let Some(first) = places.insert(label.clone(), block.span.clone()) else {
                return true;
            };
            let error = declared_twice(&format!("the component `{label}`"), &first, &block.span);
            self.found.push(error);
            false
        });
        blocks
    }
}

fn overlay(weaker: Vec<Nested>, stronger: Vec<Nested>) -> Vec<Nested> {
    crate::catalog::overlay(weaker, stronger, overridden)
}

/// A block with another source has other settings, so it inherits none.
fn overridden(weaker: &Nested, stronger: Nested) -> Nested {
    let mut unreported = Diagnostics::default();
    let own_source = stronger.peek_placed::<String>("source", &mut unreported);
    match own_source {
        Some(own) if own.value != source(weaker, &mut unreported).value => stronger,
        _ => stronger.inheriting(weaker),
    }
}
