//! What each component must wait for: what its block says, what its folder needs, and what its objects use.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use hcl::edit::Span as _;
use hcl::edit::expr::{Expression, TraversalOperator};

use super::component::Draft;
use super::conflicts::Scopes;
use super::model::{Component, Requirement};
use super::order::{order, reaches};
use crate::catalog::{Entry, Placed, for_each_text};
use crate::config::Value;
use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::version;

/// The enabled instances of each `component` block, with their `for_each` keys.
pub(super) type Labels = BTreeMap<String, Vec<(Option<String>, String)>>;

/// The names in a list such as `[component.a, "b"]`. `root` is bound to `known` in it.
pub(super) fn references(
    mut entry: Entry,
    root: &str,
    known: &Value,
    found: &mut Diagnostics,
) -> Vec<Placed<String>> {
    let is_known = |name: &Placed<String>| {
        known
            .fields()
            .is_some_and(|all| all.contains_key(&name.value))
    };
    // The caller explains an unknown name better than a failed evaluation would.
    let plain = plain_references(&entry, root);
    if !plain.iter().all(is_known) {
        return plain;
    }
    entry.bind(root, known);
    let Some(value) = found
        .keep(entry.evaluate_known())
        .filter(|value| !value.is_null())
    else {
        return Vec::new();
    };
    let is_reference = |item: &Value| {
        item.as_str().is_some()
            || item.is_null()
            || item.fields().is_some()
            || item.items().is_some()
    };
    if !value
        .items()
        .is_some_and(|items| items.iter().all(is_reference))
    {
        found.push(entry.expected(&format!("a list, such as `[{root}.name]`"), &value));
        return Vec::new();
    }
    let mut names = Vec::new();
    for_each_text(&value, &mut |name| {
        names.push(Placed {
            value: name.to_owned(),
            span: entry.value_span().clone(),
        });
    });
    names
}

fn plain_references(entry: &Entry, root: &str) -> Vec<Placed<String>> {
    let Some(code) = entry.code() else {
        return Vec::new();
    };
    let items = code.expression.as_array().into_iter().flatten();
    let names = items
        .filter_map(Expression::as_traversal)
        .filter_map(|traversal| {
            let TraversalOperator::GetAttr(name) = traversal.operators.first()?.value() else {
                return None;
            };
            (traversal.expr.as_variable()?.as_str() == root).then(|| Placed {
                value: name.as_str().to_owned(),
                span: Span::new(
                    &code.span.source,
                    traversal.span().unwrap_or(code.span.range.clone()),
                ),
            })
        });
    names.collect()
}

/// Fills in `depends_on`, and checks `requires`.
pub(super) fn link(drafts: &mut [Draft], cluster: &str, labels: &Labels, found: &mut Diagnostics) {
    let mut graph = Graph::new(drafts, labels);
    let known = graph.references();
    let mut requirements = Vec::new();
    for (index, draft) in drafts.iter().enumerate() {
        let own = draft
            .component
            .references
            .iter()
            .filter(|it| it.cluster == cluster);
        graph.edges[index].extend(own.filter_map(|it| it.component.clone()));
        graph.add_written(index, draft, &known, found);
        requirements.push(graph.add_requirements(index, draft, found));
        graph.add_folder_needs(index, draft, found);
    }
    graph.add_definitions();
    graph.add_where_no_cycle_follows();
    let edges = graph.edges;
    for ((draft, mut depends_on), requires) in drafts.iter_mut().zip(edges).zip(requirements) {
        depends_on.sort();
        depends_on.dedup();
        draft.component.depends_on = depends_on;
        draft.component.requires = requires;
    }
}

pub(super) fn sort(drafts: Vec<Draft>, found: &mut Diagnostics) -> Vec<Component> {
    let sorted = order(drafts.iter().enumerate().collect(), |(_, draft)| {
        (&draft.component.name, &draft.component.depends_on)
    });
    match sorted {
        Ok(sorted) => {
            let indices: Vec<_> = sorted.into_iter().map(|(index, _)| index).collect();
            let mut components: Vec<_> = drafts
                .into_iter()
                .map(|draft| Some(draft.component))
                .collect();
            (indices
                .into_iter()
                .filter_map(|index| components[index].take()))
            .collect()
        }
        Err(cycle) => {
            let named = |name: &String| {
                drafts
                    .iter()
                    .map(|draft| &draft.component)
                    .find(|other| other.name == *name)
            };
            let mut error = Diagnostic::error(cycle.to_string());
            let mut remedy = "remove one of these dependencies";
            let path: Vec<_> = cycle.0.iter().filter_map(named).collect();
            for (component, next) in path.iter().zip(path.iter().skip(1)) {
                let mut defined = next
                    .objects
                    .iter()
                    .filter_map(|object| object.defined_kind());
                let used = defined.find(|(kind, _)| {
                    component
                        .objects
                        .iter()
                        .any(|object| object.id.group_kind() == *kind)
                });
                let reason = match used.filter(|_| component.name != next.name) {
                    Some((kind, _)) => {
                        remedy = "move the CRDs to a component of their own, or remove one of these dependencies";
                        format!("uses {kind}, which `{}` defines", next.name)
                    }
                    None => format!("depends on `{}`", next.name),
                };
                error = error.label(&component.span, reason);
            }
            found.push(error.help(remedy));
            Vec::new()
        }
    }
}

struct Graph<'a> {
    drafts: &'a [Draft],
    labels: &'a Labels,
    index_of: HashMap<&'a str, usize>,
    /// Names, in the order of `drafts`.
    edges: Vec<Vec<String>>,
}

impl<'a> Graph<'a> {
    fn new(drafts: &'a [Draft], labels: &'a Labels) -> Self {
        let names = drafts.iter().map(|draft| draft.component.name.as_str());
        Self {
            drafts,
            labels,
            index_of: names.zip(0..).collect(),
            edges: vec![Vec::new(); drafts.len()],
        }
    }

    /// `component`, in which a block with `for_each` is a map of its instances.
    fn references(&self) -> Value {
        let mut known = BTreeMap::new();
        for (label, instances) in self.labels {
            let keyed = instances
                .iter()
                .filter_map(|(key, name)| Some((key.clone()?, name.as_str().into())));
            known.insert(label.clone(), Value::object(keyed));
        }
        for (_, name) in self.labels.values().flatten() {
            known.insert(name.clone(), name.as_str().into());
        }
        Value::object(known)
    }

    /// The instances that a label or an instance's name stands for.
    fn instances(&self, name: &str, span: &Span) -> Result<Vec<String>, Diagnostic> {
        if let Some(instances) = self.labels.get(name) {
            return Ok(instances.iter().map(|(_, name)| name.clone()).collect());
        }
        let mut all = self.labels.values().flatten();
        if self.index_of.contains_key(name) || all.any(|(_, instance)| instance == name) {
            return Ok(vec![name.to_owned()]);
        }
        Err(
            Diagnostic::error(format!("this cluster has no component `{name}`"))
                .at(span)
                .suggest(name, self.labels.keys()),
        )
    }

    fn add_written(&mut self, index: usize, draft: &Draft, known: &Value, found: &mut Diagnostics) {
        let Some(entry) = draft.depends_on.clone() else {
            return;
        };
        for Placed { value, span } in references(entry, "component", known, found) {
            let instances = found.keep(self.instances(&value, &span));
            self.edges[index].extend(instances.unwrap_or_default());
        }
    }

    /// One requirement for each instance that the block's label stands for.
    fn add_requirements(
        &mut self,
        index: usize,
        draft: &Draft,
        found: &mut Diagnostics,
    ) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        let name = &draft.component.name;
        for written in &draft.component.requires {
            let Some(instances) = found.keep(self.instances(&written.component, &written.span))
            else {
                continue;
            };
            if instances.is_empty() {
                found.push(
                    Diagnostic::error(format!(
                        "`{name}` requires `{}`, which is not enabled",
                        written.component
                    ))
                    .at(&written.span)
                    .help("enable it, or use `depends_on`, which passes over a disabled component"),
                );
            }
            for component in instances {
                let required = self
                    .index_of
                    .get(component.as_str())
                    .map(|index| &self.drafts[*index]);
                if let Some(required) = required.filter(|required| !required.has_errors) {
                    found.keep(check_version(name, written, &required.component));
                }
                self.edges[index].push(component.clone());
                requirements.push(Requirement {
                    component,
                    ..written.clone()
                });
            }
        }
        requirements
    }

    /// The components that a catalog name in a folder stands for.
    fn providers(&self, name: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let drafts = self.drafts.iter();
        let providers =
            drafts.filter(move |draft| draft.folder.name == name || draft.component.name == name);
        providers.map(|draft| draft.component.name.as_str())
    }

    fn add_folder_needs(&mut self, index: usize, draft: &'a Draft, found: &mut Diagnostics) {
        let name = &draft.component.name;
        for needed in &draft.needs {
            let providers: Vec<_> = self
                .providers(needed)
                .filter(|provider| provider != name)
                .collect();
            let has_errors = self
                .labels
                .get(needed)
                .is_some_and(|instances| !instances.is_empty());
            if providers.is_empty() && !has_errors {
                found.push(
                    Diagnostic::error(format!(
                        "with these settings, `{name}` needs the component `{needed}`"
                    ))
                    .at(&draft.component.span)
                    .help(format!("add `component \"{needed}\" {{}}` to the cluster"))
                    .help("if something else installs it, give that block `source = \"external\"`"),
                );
            }
            self.edges[index].extend(providers.into_iter().map(str::to_owned));
        }
        for (label, follows) in &draft.brings {
            for (_, brought) in self.labels.get(label).into_iter().flatten() {
                match self.index_of.get(brought.as_str()) {
                    Some(brought) if *follows => self.edges[*brought].push(name.clone()),
                    _ => self.edges[index].push(brought.clone()),
                }
            }
        }
    }

    /// A custom resource comes after the component whose manifests define its kind.
    fn add_definitions(&mut self) {
        let components = || self.drafts.iter().map(|draft| &draft.component);
        let definers: HashMap<_, _> = components()
            .flat_map(|component| {
                let kinds = component
                    .objects
                    .iter()
                    .filter_map(|object| object.defined_kind());
                kinds.map(|(kind, _)| (kind, &component.name))
            })
            .collect();
        if definers.is_empty() {
            return;
        }
        for (component, edges) in components().zip(&mut self.edges) {
            let used: BTreeSet<_> = (component.objects.iter())
                .filter_map(|object| definers.get(&object.id.group_kind()).copied())
                .filter(|definer| **definer != component.name)
                .collect();
            edges.extend(used.into_iter().cloned());
        }
    }

    /// The orders that help but are not essential: namespaces, foundations, and a folder's `after`.
    fn add_where_no_cycle_follows(&mut self) {
        let drafts = self.drafts;
        let scopes = Scopes::of(drafts.iter().flat_map(|draft| &draft.component.objects));
        let mut declarers = HashMap::new();
        for component in drafts.iter().map(|draft| &draft.component) {
            let namespaces = component
                .objects
                .iter()
                .filter(|object| object.id.is_namespace());
            declarers.extend(
                namespaces.map(|object| (object.id.name.as_str(), component.name.as_str())),
            );
        }
        for (index, draft) in drafts.iter().enumerate().filter(|_| !declarers.is_empty()) {
            let component = &draft.component;
            let mut namespaces: BTreeSet<_> = (component.objects.iter())
                .map(|object| scopes.settled(object, &component.namespace).namespace)
                .collect();
            if draft.release_name.is_some() || component.awaits_outputs {
                namespaces.insert(component.namespace.clone());
            }
            for declarer in namespaces
                .iter()
                .filter_map(|namespace| declarers.get(namespace.as_str()))
            {
                self.add_unless_cycle(index, declarer);
            }
        }
        let is_foundation = |draft: &Draft| draft.folder.component.foundation;
        for foundation in drafts.iter().filter(|draft| is_foundation(draft)) {
            for (index, _) in drafts
                .iter()
                .enumerate()
                .filter(|(_, draft)| !is_foundation(draft))
            {
                self.add_unless_cycle(index, &foundation.component.name);
            }
        }
        for (index, draft) in drafts.iter().enumerate() {
            for name in &draft.after {
                for provider in self.providers(name) {
                    self.add_unless_cycle(index, provider);
                }
            }
        }
    }

    fn add_unless_cycle(&mut self, index: usize, dependency: &str) {
        // A module has no objects, and may have to come before the cluster.
        if self.drafts[index].component.module.is_some() {
            return;
        }
        let depends_on = |name: &str| {
            self.index_of
                .get(name)
                .map_or(&[][..], |index| &self.edges[*index])
        };
        if !reaches(dependency, &self.drafts[index].component.name, depends_on) {
            self.edges[index].push(dependency.to_owned());
        }
    }
}

fn check_version(
    dependant: &str,
    requirement: &Requirement,
    required: &Component,
) -> Result<(), Diagnostic> {
    let Some(range) = &requirement.version else {
        return Ok(());
    };
    let name = &required.name;
    let wanted = format!("`{dependant}` requires `{name}` {range}");
    let is_exact = |text: &str| text.matches('.').count() >= 2 && version::parse(text).is_ok();
    let is_external = required.external.is_some() || required.source == "external";
    let error = match &required.version {
        // Only the cluster can tell.
        version if is_external && !version.as_deref().is_some_and(is_exact) => return Ok(()),
        None => Diagnostic::error(format!("{wanted}, which has no version"))
            .help(format!("set `version` on `{name}`, or leave the range out")),
        Some(version) => match version::satisfies(version, range) {
            Ok(true) => return Ok(()),
            Ok(false) => Diagnostic::error(format!("{wanted}, but its version is {version}")).help(
                format!("choose a version of `{name}` in that range, or change the range"),
            ),
            Err(error) => Diagnostic::error(format!("{wanted}, but {error}"))
                .help(format!("set an exact `version` on `{name}`")),
        },
    };
    Err(error
        .at(&requirement.span)
        .label(&required.span, "the required component"))
}
