//! Outputs as they are now, read from Terraform's state and from live objects.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, bail};

use super::context::{self, Context, STOPPED};
use crate::infrastructure::{Module, Reach};
use crate::stack::{Cluster, Component, KnownOutputs, Outputs, UnitId};

impl<'a> Context<'a> {
    /// An output of what has not been applied yet is missing.
    pub(crate) async fn stored_outputs<'u>(
        &self,
        units: impl IntoIterator<Item = &'u UnitId>,
    ) -> Result<KnownOutputs> {
        let units = BTreeSet::from_iter(units);
        let read = self.each(units, async |unit| {
            let outputs = Box::pin(self.read_outputs(unit)).await;
            let outputs = outputs.with_context(|| format!("cannot read the outputs of {unit}"))?;
            Ok((unit.clone(), outputs))
        });
        read.await.into_iter().collect()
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
        // Its drivers borrow it, and last for as long as the command does.
        Ok(Box::leak(Box::new(
            self.stack.cluster_with(cluster, known)?,
        )))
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
        let missing = BTreeSet::from_iter(units.into_iter().filter(|it| !known.contains_key(it)));
        for read in self
            .each(missing, async |unit| self.stored_outputs([unit]).await)
            .await
        {
            match read {
                Ok(outputs) => known.extend(outputs),
                Err(error) => self.reporter.debug(format!("{error:#}")),
            }
        }
        crate::interrupt::check()
    }

    async fn read_outputs(&self, unit: &UnitId) -> Result<Outputs> {
        let Some(cluster) = self.stack.cluster(&unit.cluster) else {
            return Ok(Outputs::new());
        };
        let Some(name) = &unit.component else {
            return self.infrastructure(cluster).outputs().await;
        };
        let Some(component) = cluster.component(name) else {
            return Ok(Outputs::new());
        };
        let lies_in_own_backend = component.module.iter().any(|it| it.backend.is_some());
        let component = match component.module.is_none() || lies_in_own_backend {
            true => {
                let known = self.stored_outputs(&component.references).await?;
                self.stack.component_with(cluster, component, &known)?
            }
            false => component.clone(),
        };
        if let Some(module) = Module::new(
            cluster,
            component.clone(),
            None,
            self.for_infrastructure(cluster),
        ) {
            return module.outputs().await;
        }
        let cluster = self.with_stored_settings(cluster).await?;
        match self.infrastructure(cluster).reach().await? {
            Reach::Absent => Ok(Outputs::new()),
            Reach::Stopped => bail!(STOPPED),
            Reach::Running(access) => {
                let opened = context::open(cluster, &access).await?;
                opened.outputs(&component, self.secrets).await
            }
        }
    }
}
