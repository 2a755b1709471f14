//! Reads parts of a loaded stack again, with the outputs that are known by now.

use std::sync::Arc;

use super::cluster::ClusterScope;
use super::load::Stack;
use super::members::{self, Reload};
use super::model::{Cluster, Component, KnownOutputs, UnitId};
use super::outputs::OutputNames;
use super::references::{self, Names};
use super::stand_ins::StandIns;
use super::terraform::identities;
use crate::config::{self, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput, Source};

impl Stack {
    /// The cluster with its own settings filled in. Its components stay as they were.
    pub fn cluster_with(
        &self,
        cluster: &Cluster,
        known: &KnownOutputs,
    ) -> Result<Cluster, Diagnostics> {
        // Its own outputs, and those of what follows it, must not change what Terraform is given.
        let mut given = known.clone();
        given.retain(|unit, _| cluster.references.contains(unit));
        let (mut filled, _) = self.reread(cluster, cluster.all_references(), &given)?;
        let mut found = Diagnostics::default();
        if identities::are_granted_by(&filled) {
            let components = self.components_with(cluster, &given, None);
            let have_errors = components.is_err();
            let components = components.unwrap_or_else(|_| cluster.components.clone());
            identities::grant(&mut filled, &components, have_errors, &mut found);
        }
        found.or_value(Cluster {
            components: cluster.components.clone(),
            references: cluster.references.clone(),
            ..filled
        })
    }

    /// With `stand_ins`, a component that still waits for an output is rendered with those if it can be.
    pub fn components_with(
        &self,
        cluster: &Cluster,
        known: &KnownOutputs,
        stand_ins: Option<StandIns>,
    ) -> Result<Vec<Component>, Diagnostics> {
        if !cluster.components.iter().any(Component::uses_outputs) {
            return Ok(cluster.components.clone());
        }
        let reload = Reload {
            first: cluster,
            only: None,
            stand_ins,
        };
        self.members(reload, cluster.all_references(), known)
    }

    pub fn component_with(
        &self,
        cluster: &Cluster,
        component: &Component,
        known: &KnownOutputs,
    ) -> Result<Component, Diagnostics> {
        if !component.uses_outputs() {
            return Ok(component.clone());
        }
        let reload = Reload {
            first: cluster,
            only: Some(&component.name),
            stand_ins: None,
        };
        let found = self.members(reload, cluster.all_references(), known)?.pop();
        Ok(Component {
            requires: component.requires.clone(),
            ..found.unwrap_or_else(|| component.clone())
        })
    }

    /// For the digest of a plan that changes the cluster's infrastructure.
    pub fn platform_fingerprint(
        &self,
        cluster: &Cluster,
        known: &KnownOutputs,
    ) -> Option<serde_json::Value> {
        let (_, cluster_scope) = self.reread(cluster, &cluster.references, known).ok()?;
        let secrets = &self.loader.inputs.secrets;
        Some(super::fingerprint::platform_fingerprint(
            cluster,
            &cluster_scope,
            secrets,
        ))
    }

    /// The units whose outputs an expression uses, if it were written in one of the cluster's components.
    pub fn references_of(
        &self,
        cluster: &Cluster,
        source: &Arc<Source>,
    ) -> Result<Vec<UnitId>, Diagnostics> {
        let cluster_scope = self.read(cluster, OutputNames::unknown())?.1;
        let (expression, mut units) = (config::parse_expression(source)?, Vec::new());
        let scope = cluster_scope.block().1.into_iter();
        for mention in scope.flat_map(|it| it.mentions(source, &expression, &references::ROOTS)) {
            references::clusters_of(&mention, &self.cluster_names)?;
            for (name, labels) in &self.loader.labels {
                let names = Names {
                    cluster: name,
                    labels,
                    interfaces: &self.loader.interfaces,
                };
                units.extend(names.units(&mention, &cluster.name)?);
            }
        }
        Ok(units)
    }

    /// The value of such an expression.
    pub fn evaluate(
        &self,
        cluster: &Cluster,
        source: &Arc<Source>,
        known: &KnownOutputs,
    ) -> Result<Value, Diagnostics> {
        let units = self.references_of(cluster, source)?;
        let (_, cluster_scope) =
            self.reread(cluster, units.iter().chain(&cluster.references), known)?;
        let scope = cluster_scope
            .block()
            .1
            .unwrap_or_else(|| self.loader.inputs.catalog.scope.clone());
        scope.evaluate(source, &config::parse_expression(source)?)
    }

    fn members<'a>(
        &self,
        reload: Reload,
        units: impl IntoIterator<Item = &'a UnitId>,
        known: &KnownOutputs,
    ) -> Result<Vec<Component>, Diagnostics> {
        let (_, cluster_scope) = self.reread(reload.first, units, known)?;
        let (loader, mut found) = (&self.loader, Diagnostics::default());
        let members = members::load(
            &cluster_scope,
            Some(reload),
            &loader.root,
            &loader.inputs,
            &mut found,
        );
        let mut explained = Diagnostics::default();
        explained.extend(found.into_iter().map(|problem| match problem.lacks {
            Some(MissingInput::Decrypting(_) | MissingInput::Fetching(_)) => problem.help(
                "files are fetched and decrypted before anything is applied, so a path or address cannot depend on an output",
            ),
            _ => problem,
        }));
        explained.or_value(members.components)
    }

    fn reread<'a>(
        &self,
        cluster: &Cluster,
        units: impl IntoIterator<Item = &'a UnitId>,
        known: &KnownOutputs,
    ) -> Result<(Cluster, ClusterScope), Diagnostics> {
        let (interfaces, secrets) = (&self.loader.interfaces, &self.loader.inputs.secrets);
        self.read(
            cluster,
            OutputNames::of(&cluster.name, units, interfaces, known, secrets),
        )
    }

    fn read(
        &self,
        cluster: &Cluster,
        names: OutputNames,
    ) -> Result<(Cluster, ClusterScope), Diagnostics> {
        let mut found = Diagnostics::default();
        let named = self
            .loader
            .declared
            .iter()
            .find(|it| it.name == cluster.name);
        let read = named.and_then(|it| self.loader.platform(it, names, &mut found));
        let gone =
            || Diagnostic::error(format!("the stack has no cluster named `{}`", cluster.name));
        Ok(found.or_value(read)?.ok_or_else(gone)?)
    }
}
