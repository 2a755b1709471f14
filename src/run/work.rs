//! What the engines have planned for one cluster, with all that carrying it out needs.

use std::collections::BTreeMap;

use super::context::Context;
use super::intent::{Extent, Intent};
use super::modules::ModuleWork;
use crate::applier::{ClusterClient, ComponentPlan, ComponentsPlan, Goal, Obstacle};
use crate::diagnostic::Diagnostic;
use crate::infrastructure::{self, Access, Infrastructure, InfrastructurePlan};
use crate::plan::{Action, Check, Finding, ResourceChange};
use crate::progress::Reporter;
use crate::stack::{Cluster, KnownOutputs};

pub(super) struct ClusterWork<'a> {
    /// With its settings filled in from `inputs`.
    pub cluster: &'a Cluster,
    pub reporter: Reporter,
    /// The outputs that it was planned with.
    pub inputs: KnownOutputs,
    pub driver: Infrastructure<'a>,
    pub running: Option<(Access, ClusterClient)>,
    /// `None` if the command leaves the infrastructure alone, or it is deferred.
    pub infrastructure: Option<InfrastructurePlan>,
    /// The cluster's settings wait for an output that this run makes.
    pub defers_infrastructure: bool,
    /// Other people's, which go before the cluster does.
    pub obstacles: Vec<Obstacle>,
    /// What `--delete-data` takes once the components are gone.
    pub remains: Vec<Obstacle>,
    pub modules: BTreeMap<String, ModuleWork<'a>>,
    /// The objects and the records. `None` if the command leaves them alone, or cannot see them yet.
    pub components: Option<ComponentsPlan>,
    /// The same, if some have stand-ins. Where the two differ, a field is unknown.
    pub with_other_stand_ins: Option<ComponentsPlan>,
    /// Why the components are planned only after the infrastructure has changed.
    pub postponed_because: Option<String>,
    /// Those of no engine.
    pub findings: Vec<Finding>,
}

impl Context<'_> {
    pub(super) fn for_engines<'a>(
        &'a self,
        cluster: &Cluster,
        intent: &Intent,
    ) -> infrastructure::Context<'a> {
        infrastructure::Context {
            infrastructure_only: intent.extent == Extent::TerraformOnly,
            is_preview: intent.is_preview,
            lock_wait: self.lock_wait.clone(),
            ..self.for_infrastructure(cluster)
        }
    }
}

impl<'a> ClusterWork<'a> {
    pub(super) fn new(context: &'a Context<'a>, cluster: &'a Cluster, intent: &Intent) -> Self {
        Self {
            cluster,
            reporter: context.reporter_for(cluster),
            inputs: KnownOutputs::new(),
            driver: Infrastructure::new(cluster, context.for_engines(cluster, intent)),
            running: None,
            infrastructure: None,
            defers_infrastructure: false,
            obstacles: Vec::new(),
            remains: Vec::new(),
            modules: BTreeMap::new(),
            components: None,
            with_other_stand_ins: None,
            postponed_because: None,
            findings: Vec::new(),
        }
    }

    pub(super) fn client(&self) -> Option<&ClusterClient> {
        self.running.as_ref().map(|(_, client)| client)
    }

    pub(super) fn infrastructure_changes(&self) -> &[ResourceChange] {
        (self.infrastructure.as_ref()).map_or(&[], |plan| &plan.changes)
    }

    pub(super) fn changes_infrastructure(&self) -> bool {
        self.defers_infrastructure || !self.infrastructure_changes().is_empty()
    }

    pub(super) fn has_work(&self) -> bool {
        self.changes_infrastructure()
            || !self.obstacles.is_empty()
            || !self.remains.is_empty()
            || self.modules.values().any(ModuleWork::has_work)
            || self.components.iter().any(ComponentsPlan::has_work)
    }

    pub(super) fn findings(&self, intent: &Intent) -> Vec<Finding> {
        let mut findings = self.findings.clone();
        findings.extend(
            self.infrastructure
                .iter()
                .flat_map(|it| it.findings.clone()),
        );
        findings.extend(self.components.iter().flat_map(ComponentsPlan::findings));
        // The nodes that it lacks may be what Terraform or kubeadm is about to add.
        findings.retain(|it| it.check != Check::Unschedulable || !self.changes_infrastructure());
        let planned = self.components.iter().flat_map(|it| &it.components);
        findings.extend(planned.filter_map(|it| self.kept(it, intent)));
        findings.extend(self.unenforced_policies());
        for module in self.modules.values() {
            let may_plan_later = intent.goes_forwards() && self.prepares_for(module);
            let new = module.findings(may_plan_later);
            let is_said = |new: &Finding| {
                (findings.iter()).any(|it| (it.check, &it.component) == (new.check, &new.component))
            };
            findings.extend(Vec::from_iter(new.into_iter().filter(|it| !is_said(it))));
        }
        findings
    }

    fn unenforced_policies(&self) -> impl Iterator<Item = Finding> {
        let is_open = self.cluster.platform.capabilities.network_policy == Some(false);
        let planned = self.components.iter().flat_map(|it| &it.components);
        planned.filter(move |_| is_open).filter_map(|plan| {
            let mut written = plan.changes().filter(|it| it.action != Action::Delete);
            let id = &written
                .find(|it| it.id.is("networking.k8s.io", "NetworkPolicy"))?
                .id;
            let warning = Diagnostic::warning(format!(
                "{id} has no effect: this cluster's pod network enforces no NetworkPolicy"
            ))
            .at(plan.component.as_ref().map(|it| &it.span))
            .help("choose a `network` that does, or on eks set `network_policy = true`");
            Some(
                Check::NotEnforced
                    .finds(warning)
                    .in_component(&plan.name)
                    .of_object(id),
            )
        })
    }

    fn kept(&self, plan: &ComponentPlan, intent: &Intent) -> Option<Finding> {
        let (name, reason) = (&plan.name, plan.kept_because.as_ref()?);
        let fate = if plan.is_empty {
            "renders nothing"
        } else {
            "has left the config"
        };
        let diagnostic = match intent.goal {
            Goal::Destroy | Goal::Delete(_) => {
                Diagnostic::error(format!("component `{name}` cannot be removed: {reason}"))
            }
            Goal::Rehearse | Goal::Rollback { .. } => return None,
            Goal::Everything | Goal::Apply { .. } => Diagnostic::warning(format!(
                "component `{name}` {fate}, and is kept in cluster `{}`",
                self.cluster.name
            ))
            .help(reason),
        };
        Some(Check::Kept.finds(diagnostic).in_component(name))
    }

    /// Whether this run first changes something that the module may need, such as its provider's server.
    fn prepares_for(&self, module: &ModuleWork<'_>) -> bool {
        let (component, cluster) = (module.component(), self.cluster);
        let planned = self.components.iter().flat_map(|it| &it.components);
        let mut changed = planned.filter(|it| it.has_work() && it.name != component.name);
        component.awaits_outputs
            || component
                .references
                .iter()
                .any(|it| it.cluster != cluster.name)
            || !component.precedes_cluster
                && (self.running.is_none() || self.changes_infrastructure())
            || changed.any(|it| cluster.needs(&component.name, &it.name))
    }
}
