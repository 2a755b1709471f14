//! Which units' outputs a block uses, and the order that this gives across clusters.

use std::collections::{BTreeMap, BTreeSet};

use super::dependencies::Labels;
use super::model::{Cluster, UnitId};
use super::order::order;
use super::outputs::Interfaces;
use super::promotion::Promotion;
use crate::config::Mention;
use crate::diagnostic::{Diagnostic, Diagnostics};

pub(super) const ROOTS: [&str; 3] = ["cluster", "clusters", "component"];

/// What a mention can name in one cluster.
pub(super) struct Names<'a> {
    pub cluster: &'a str,
    pub labels: &'a Labels,
    pub interfaces: &'a Interfaces,
}

/// The names of the other clusters that it may lead into.
pub(super) fn clusters_of<'a>(
    mention: &Mention,
    declared: &'a [String],
) -> Result<Vec<&'a String>, Diagnostic> {
    match mention.steps.first() {
        _ if mention.root != "clusters" => Ok(Vec::new()),
        Some(Some(name)) => match declared.iter().find(|it| *it == name) {
            Some(name) => Ok(vec![name]),
            None => Err(
                Diagnostic::error(format!("the stack has no cluster named `{name}`"))
                    .at(&mention.span)
                    .suggest(name, declared),
            ),
        },
        _ => Ok(declared.iter().collect()),
    }
}

impl Names<'_> {
    /// The units of this cluster that a mention may lead to, where it is written in cluster `within`.
    pub(super) fn units(&self, mention: &Mention, within: &str) -> Result<Vec<UnitId>, Diagnostic> {
        let steps: Vec<_> = mention.steps.iter().map(Option::as_deref).collect();
        let platform = |rest| Ok(vec![self.checked(None, rest)?]);
        let found = match (mention.root, &steps[..]) {
            // Evaluation checks these names, so that `try` can ask for one that some platforms lack.
            ("cluster", [Some("outputs"), ..]) if within == self.cluster => platform(&[]),
            ("component", rest) if within == self.cluster => self.components(rest),
            ("clusters", [Some(other), ..]) if *other != self.cluster => Ok(Vec::new()),
            ("clusters", [_, Some("outputs"), ..]) => platform(&steps[1..]),
            ("clusters", [_, Some("component"), rest @ ..]) => self.components(rest),
            ("clusters", [_, Some(other), ..]) => {
                let error = Diagnostic::error(format!("a cluster has no attribute `{other}`"));
                Err(error.suggest(other, ["component", "outputs"]))
            }
            ("clusters", _) => Ok([platform(&[])?, self.components(&[])?].concat()),
            _ => Ok(Vec::new()),
        };
        found.map_err(|error| error.at(&mention.span))
    }

    fn components(&self, steps: &[Option<&str>]) -> Result<Vec<UnitId>, Diagnostic> {
        let mut all = self.labels.values().flatten();
        let [Some(written), rest @ ..] = steps else {
            let units = all.map(|(_, name)| self.unit(Some(name)));
            let has_outputs = |it: &UnitId| self.outputs(it).is_some_and(|it| !it.is_empty());
            return Ok(units.filter(has_outputs).collect());
        };
        let Some(instances) = self.labels.get(*written) else {
            let (_, name) = all.find(|(_, name)| name == written).ok_or_else(|| {
                let cluster = self.cluster;
                Diagnostic::error(format!("cluster `{cluster}` has no component `{written}`"))
                    .suggest(written, self.labels.keys())
            })?;
            return Ok(vec![self.checked(Some(name), rest)?]);
        };
        let mut units = Vec::new();
        for (key, name) in instances {
            match (key, rest) {
                (None, rest) => units.push(self.checked(Some(name), rest)?),
                (Some(key), [Some(wanted), ..]) if key != wanted => {}
                (Some(_), rest) => {
                    units.push(self.checked(Some(name), rest.get(1..).unwrap_or(&[]))?)
                }
            }
        }
        match (instances.first(), rest) {
            (Some((Some(key), _)), [Some("outputs"), ..]) if units.is_empty() => {
                let error =
                    Diagnostic::error(format!("`{written}` has `for_each`, so it is a map"));
                Err(error.help(format!("write `component.{written}[\"{key}\"].outputs`")))
            }
            _ => Ok(units),
        }
    }

    /// `steps` are those after the unit itself.
    fn checked(
        &self,
        component: Option<&String>,
        steps: &[Option<&str>],
    ) -> Result<UnitId, Diagnostic> {
        let unit = self.unit(component);
        match (steps, self.outputs(&unit)) {
            ([Some("outputs"), Some(name), ..], Some(names)) if !names.contains(*name) => {
                let error = Diagnostic::error(format!("{unit} has no output `{name}`"));
                Err(match names.is_empty() && component.is_some() {
                    true => error.help("declare it in the module, or in the component's `outputs`"),
                    false => error.suggest(name, names),
                })
            }
            ([Some(other), ..], _) if *other != "outputs" => {
                let error = Diagnostic::error(format!("a component has no attribute `{other}`"));
                Err(error.help(format!("for an output, write `.outputs.{other}`")))
            }
            _ => Ok(unit),
        }
    }

    fn unit(&self, component: Option<&String>) -> UnitId {
        UnitId {
            cluster: self.cluster.to_owned(),
            component: component.cloned(),
        }
    }

    fn outputs(&self, unit: &UnitId) -> Option<&BTreeSet<String>> {
        self.interfaces.get(unit)?.outputs.as_ref()
    }
}

/// Marks the modules that come before their clusters, refuses a cycle, and has each component depend on
/// those of its own cluster that it needs by way of another.
pub(super) fn link_clusters(
    clusters: &mut [Cluster],
    promotion: &Promotion,
    found: &mut Diagnostics,
) {
    let is_plain = |cluster: &Cluster| {
        cluster.references.is_empty()
            && cluster
                .all_references()
                .all(|it| it.cluster == cluster.name)
    };
    if clusters.iter().all(is_plain) {
        return;
    }
    let mut needs = BTreeMap::new();
    for cluster in clusters.iter() {
        needs.insert(cluster.unit(None), cluster.references.clone());
        for component in &cluster.components {
            let mut own = component.references.clone();
            own.extend(component.depends_on.iter().map(|it| cluster.unit(it)));
            needs.insert(cluster.unit(&component.name), own);
        }
    }
    let mut graph = needs.clone();
    for cluster in clusters.iter_mut() {
        let (platform, name) = (cluster.unit(None), cluster.name.clone());
        let before = needed_by(&platform, &needs);
        let gate = needs
            .keys()
            .filter(|it| promotion.follows(&name, &it.cluster));
        let gate: Vec<_> = gate.cloned().collect();
        graph
            .entry(platform.clone())
            .or_default()
            .extend(gate.clone());
        for component in &mut cluster.components {
            let unit = UnitId {
                component: Some(component.name.clone()),
                ..platform.clone()
            };
            component.precedes_cluster = component.module.is_some() && before.contains(&unit);
            if component.references.iter().any(|it| it.cluster != name) {
                let own = needed_by(&unit, &needs)
                    .into_iter()
                    .filter(|it| it.cluster == name);
                component
                    .depends_on
                    .extend(own.filter_map(|it| it.component.clone()));
                component.depends_on.sort();
                component.depends_on.dedup();
            }
            graph
                .entry(unit)
                .or_default()
                .extend(match component.precedes_cluster {
                    true => gate.clone(),
                    false => vec![platform.clone()],
                });
        }
    }
    let path = |unit: &UnitId| match &unit.component {
        Some(name) => format!("{}/{name}", unit.cluster),
        None => unit.cluster.clone(),
    };
    let nodes =
        (graph.iter()).map(|(unit, needs)| (path(unit), Vec::from_iter(needs.iter().map(path))));
    let Err(cycle) = order(nodes.collect(), |(name, needs)| (name, needs)) else {
        return;
    };
    // A module that could not be read seems to come after its cluster.
    if found.has_errors() {
        return;
    }
    let mut error = Diagnostic::error(cycle.to_string());
    for cluster in clusters.iter() {
        let components = cluster.components.iter();
        let places = components.map(|it| (cluster.unit(&it.name), &it.span));
        for (unit, span) in places.chain([(cluster.unit(None), &cluster.span)]) {
            let next = cycle.0.windows(2).find(|it| it[0] == path(&unit));
            if let Some([_, next]) = next {
                error = error.label(span, format!("comes after `{next}`"));
            }
        }
    }
    found.push(error.help(
        "remove one of these references; only a `terraform` component can come before its own cluster",
    ));
}

/// Directly or not.
fn needed_by<'a>(
    unit: &UnitId,
    needs: &'a BTreeMap<UnitId, BTreeSet<UnitId>>,
) -> BTreeSet<&'a UnitId> {
    let (mut all, mut pending) = (BTreeSet::new(), vec![needs.get(unit)]);
    while let Some(direct) = pending.pop() {
        let new = direct.into_iter().flatten().filter(|it| all.insert(*it));
        pending.extend(new.map(|it| needs.get(it)));
    }
    all
}
