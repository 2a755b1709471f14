//! Outputs as they are now, read from Terraform's state and from live objects.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, Result, bail};
use tokio::sync::OnceCell;

use super::context::{Context, STOPPED};
use super::recorded::lasting;
use super::schedule::{Schedule, Start, Turn};
use crate::applier::ClusterClient;
use crate::diagnostic::Diagnostics;
use crate::infrastructure::{Access, Module, Reach};
use crate::stack::{Cluster, Component, KnownOutputs, Output, Outputs, UnitId};

/// The access may hold a tunnel open for the client.
type Running = Option<(Access, ClusterClient)>;

impl<'a> Context<'a> {
    /// An output of what has not been applied yet is missing.
    pub(crate) async fn stored_outputs<'u>(
        &self,
        units: impl IntoIterator<Item = &'u UnitId>,
    ) -> Result<KnownOutputs> {
        let read = self.read_all(units.into_iter().collect()).await;
        (read.into_iter().map(|(unit, outputs)| {
            let outputs = outputs.with_context(|| format!("cannot read the outputs of {unit}"))?;
            Ok((unit, outputs))
        }))
        .collect()
    }

    /// The cluster with those of its own settings filled in that use outputs.
    pub(crate) async fn with_stored_settings(&self, cluster: &'a Cluster) -> Result<&'a Cluster> {
        self.with_settings(cluster, &self.stored_outputs(&cluster.references).await?)
    }

    pub(super) fn with_settings(
        &self,
        cluster: &'a Cluster,
        known: &KnownOutputs,
    ) -> Result<&'a Cluster> {
        if cluster.references.is_empty() {
            return Ok(cluster);
        }
        Ok(lasting(self.stack.cluster_with(cluster, known)?))
    }

    /// One whose inputs cannot be read still awaits them, so a broken neighbour hides nothing else.
    pub(crate) async fn components_as_stored(&self, cluster: &Cluster) -> Result<Vec<Component>> {
        let mut known = KnownOutputs::new();
        self.add_readable(&mut known, cluster.all_references())
            .await?;
        Ok(self.stack.components_with(cluster, &known, None)?)
    }

    pub(super) async fn add_readable<'u>(
        &self,
        known: &mut KnownOutputs,
        units: impl IntoIterator<Item = &'u UnitId>,
    ) -> Result<()> {
        let missing = units.into_iter().filter(|it| !known.contains_key(it));
        for (unit, read) in self.read_all(missing.collect()).await {
            match read {
                Ok(outputs) => drop(known.insert(unit, outputs)),
                Err(error) => self.reporter.debug(format!("{unit}: {error:#}")),
            }
        }
        crate::interrupt::check()
    }

    /// A unit's inputs are read before it: they say where its objects are, and what in it is a secret.
    async fn read_all(&self, wanted: BTreeSet<&UnitId>) -> Vec<(UnitId, Result<Outputs>)> {
        let (mut inputs, mut pending) = (BTreeMap::new(), Vec::from_iter(wanted.iter().copied()));
        while let Some(unit) = pending.pop() {
            inputs.entry(unit).or_insert_with(|| {
                let own = self.inputs_of(unit);
                pending.extend(&own);
                own
            });
        }
        let turns = inputs.iter().map(|(unit, needs)| Turn {
            unit: UnitId::clone(unit),
            needs: needs.iter().copied().cloned().collect(),
            work: *unit,
        });
        let (known, all) = (RefCell::new(KnownOutputs::new()), RefCell::new(Vec::new()));
        let opened: BTreeMap<_, _> =
            (inputs.keys().map(|it| (&it.cluster, OnceCell::new()))).collect();
        let read = async |unit: &UnitId, _: Start| {
            let given = inputs[unit]
                .iter()
                .filter_map(|it| Some((UnitId::clone(it), known.borrow().get(it)?.clone())));
            let outputs =
                Box::pin(self.read_outputs(unit, &given.collect(), &opened[&unit.cluster])).await;
            (known.borrow_mut()).extend(outputs.iter().map(|it| (unit.clone(), it.clone())));
            (all.borrow_mut()).extend(wanted.contains(unit).then(|| (unit.clone(), outputs)));
            true
        };
        let schedule = Schedule::new(inputs.keys().copied().cloned());
        schedule.run(turns.collect(), self.parallelism, read).await;
        all.into_inner()
    }

    fn inputs_of(&self, unit: &UnitId) -> Vec<&'a UnitId> {
        let cluster = self
            .stack
            .cluster(&unit.cluster)
            .zip(unit.component.as_ref());
        let Some((cluster, component)) =
            cluster.and_then(|(it, name)| Some((it, it.component(name)?)))
        else {
            return Vec::new();
        };
        let to_reach_it = cluster
            .references
            .iter()
            .filter(|_| !component.precedes_cluster);
        component.references.iter().chain(to_reach_it).collect()
    }

    async fn read_outputs(
        &self,
        unit: &UnitId,
        inputs: &KnownOutputs,
        opened: &OnceCell<Result<Running, Diagnostics>>,
    ) -> Result<Outputs> {
        let Some(cluster) = self.stack.cluster(&unit.cluster) else {
            return Ok(Outputs::new());
        };
        let Some(name) = &unit.component else {
            return self.infrastructure(cluster).outputs().await;
        };
        let Some(declared) = cluster.component(name) else {
            return Ok(Outputs::new());
        };
        // A cluster that was not chosen may lack the secrets that the rest of the block needs.
        let component = (self.stack.component_with(cluster, declared, inputs))
            .unwrap_or_else(|_| declared.clone());
        let open = async || {
            (self.open_stored(cluster, inputs).await).map_err(|it| Diagnostics::from_error(&it))
        };
        let Some(module) = Module::new(
            cluster,
            component.clone(),
            None,
            self.for_infrastructure(cluster),
        ) else {
            return match opened.get_or_init(open).await {
                Ok(Some((_, opened))) => opened.outputs(&component, self.secrets).await,
                Ok(None) => Ok(Outputs::new()),
                Err(errors) => bail!(errors.clone()),
            };
        };
        let mut outputs = module.outputs().await?;
        // The state is enough for a cluster that was not chosen, which this run may have no way to reach.
        let is_chosen = self.stack.clusters.iter().any(|it| it.name == cluster.name);
        if is_chosen
            && !declared.precedes_cluster
            && let Ok(Some((_, opened))) = opened.get_or_init(open).await
            && let Some(recorded) = opened.record(name).and_then(|it| it.module.as_ref())
        {
            for name in &recorded.null_outputs {
                outputs.entry(name.clone()).or_insert(Output::NULL);
            }
            for (name, output) in &mut outputs {
                output.sensitive |= recorded.sensitive_outputs.contains(name);
            }
        }
        Ok(outputs)
    }

    async fn open_stored(&self, cluster: &'a Cluster, inputs: &KnownOutputs) -> Result<Running> {
        let cluster = self.with_settings(cluster, inputs)?;
        match self.infrastructure(cluster).reach().await? {
            Reach::Absent => Ok(None),
            Reach::Stopped => bail!(STOPPED),
            Reach::Running(access) => {
                let opened = self.open(cluster, &access).await?;
                Ok(Some((access, opened)))
            }
        }
    }
}
