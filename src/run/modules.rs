//! A component that is a Terraform module, as a unit of a run.

use anyhow::{Context as _, Result};

use super::context::Context;
use super::intent::Intent;
use crate::applier::{ClusterClient, PlannedModule, RecordedModule};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::infrastructure::{Access, Module, ModulePlan};
use crate::plan::{Action, Check, Finding, Flag, listed};
use crate::stack::{Cluster, Component, Output};

pub(super) struct ModuleWork<'a> {
    pub module: Module<'a>,
    pub plan: ModulePlan,
    /// By the config, or by its last apply.
    is_protected: bool,
}

impl<'a> ModuleWork<'a> {
    pub(super) async fn plan(
        context: &'a Context<'a>,
        intent: &Intent,
        cluster: &'a Cluster,
        component: Component,
        running: Option<&(Access, ClusterClient)>,
    ) -> Result<Self> {
        let record = running.and_then(|(_, opened)| opened.record(&component.name));
        let is_protected = component.protect || record.is_some_and(|it| it.protect);
        let remembered = record
            .and_then(|it| it.module.as_ref())
            .map_or(&[][..], |it| &it.sensitive);
        let module = Module::new(
            cluster,
            component,
            running.map(|it| &it.0),
            context.for_engines(cluster, intent),
        );
        let module = module.context("it is no Terraform module")?;
        let plan = module.plan(intent.goes_backwards(), remembered).await?;
        Ok(Self {
            module,
            plan,
            is_protected,
        })
    }

    pub(super) fn component(&self) -> &Component {
        &self.module.component
    }

    pub(super) fn name(&self) -> &str {
        &self.component().name
    }

    pub(super) fn has_work(&self) -> bool {
        !self.plan.changes.is_empty() || self.plan.failure.is_some()
    }

    /// Whether its plan is one for this, and can be applied.
    pub(super) fn stands_for(&self, now: &Component) -> bool {
        let inputs = |component: &Component| {
            let module = component.module.as_ref()?;
            let variables = module.variables.values().map(|it| it.to_json());
            Some((
                variables.collect::<Option<Vec<_>>>()?,
                module.backend.as_ref().map(|it| it.config.clone()),
            ))
        };
        self.plan.failure.is_none()
            && !self.plan.inherits
            && inputs(now).is_some()
            && inputs(now) == inputs(self.component())
    }

    pub(super) fn recorded(&self, plan: &ModulePlan) -> RecordedModule {
        let backend = self
            .component()
            .module
            .as_ref()
            .and_then(|it| it.backend.as_ref());
        let outputs = |counts: fn(&Output) -> bool| {
            (plan
                .outputs
                .iter()
                .filter(|it| counts(it.1))
                .map(|it| it.0.clone()))
            .collect()
        };
        RecordedModule {
            sensitive_outputs: outputs(|it| it.sensitive),
            null_outputs: outputs(|it| it.value == Some(serde_json::Value::Null)),
            place: backend.map(|it| it.place.clone()),
            resources: plan.resources.clone(),
            inherits: plan.inherits,
            sensitive: plan.sensitive.clone(),
        }
    }

    pub(super) fn for_the_record(&self) -> PlannedModule {
        PlannedModule {
            recorded: self.recorded(&self.plan),
            has_changes: self.has_work(),
            may_change_cluster: self.has_work() && self.may_change_cluster(),
            is_new: self.plan.is_new,
        }
    }

    fn may_change_cluster(&self) -> bool {
        /// In the types of the resources that write to Kubernetes, or that are a managed cluster's parts.
        const WORDS: [&str; 9] = [
            "kube",
            "k8s",
            "helm",
            "kustomiz",
            "flux",
            "argo",
            "rancher",
            "eks_",
            "container_",
        ];
        let planned = self.plan.changes.iter().flat_map(|it| &it.planned);
        let mut types = planned.flat_map(|it| &it.resource_type);
        let mut code = (self.component().module.iter()).flat_map(|it| it.code.values());
        self.plan.failure.is_some()
            || types.any(|kind| WORDS.iter().any(|it| kind.contains(it)))
            || code.any(|it| it.contains("provisioner"))
    }

    /// With `may_plan_later`, Terraform's failure to plan it now is no fault.
    pub(super) fn findings(&self, may_plan_later: bool) -> Vec<Finding> {
        let (component, name) = (self.component(), self.name());
        let addresses = |counts: fn(Action) -> bool| {
            let resources = self.plan.changes.iter().filter(|it| {
                it.planned
                    .as_ref()
                    .is_some_and(|it| it.resource_type.is_some())
            });
            listed(
                resources
                    .filter(|it| counts(it.action))
                    .map(|it| &it.address),
            )
        };
        let mut findings = Vec::new();
        if let Some(lost) = addresses(Action::destroys).filter(|_| self.is_protected) {
            let error = Diagnostic::error(format!(
                "component `{name}` has `protect = true`, and this would delete {lost}"
            ));
            let help = "apply `protect = false` on its own first, then make this change";
            findings.push(Check::Protected.finds(error.at(&component.span).help(help)));
        } else if let Some(replaced) = addresses(|it| it == Action::Replace) {
            let error = Diagnostic::error(format!("component `{name}` would replace {replaced}"));
            let help = "pass --allow-replace to destroy it and create it again";
            findings.push(
                Check::Replacement
                    .finds(error.at(&component.span).help(help))
                    .unless(Flag::AllowReplace),
            );
        }
        if let Some(failure) = self.plan.failure.as_ref().filter(|_| !may_plan_later) {
            findings.extend(blame(failure, component).into_iter().map(Finding::from));
        }
        findings
            .into_iter()
            .map(|it| it.in_component(name))
            .collect()
    }
}

/// An error that has a place names its component already.
pub(super) fn blame(error: &anyhow::Error, component: &Component) -> Diagnostics {
    let mut errors = Diagnostics::default();
    errors.extend(Diagnostics::from_error(error).into_iter().map(|it| {
        match it.labels.is_empty() {
            true => it
                .about(format!("component `{}`", component.name))
                .at(&component.span),
            false => it,
        }
    }));
    errors
}
