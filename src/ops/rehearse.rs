//! Installs a cluster's components on a control plane that is thrown away afterwards.

use anyhow::{Context as _, Result};

use super::earlier::{self, EarlierStack};
use crate::applier::{self, ComponentsPlan, Consent, Outcome};
use crate::diagnostic::Diagnostics;
use crate::infrastructure::{self, Access};
use crate::plan::Plan;
use crate::run::apply::Report;
use crate::run::context::{self, Context};
use crate::run::describe;
use crate::run::planner::{self as plan, ClusterPlan, Intent};
use crate::stack::Cluster;

/// What a new control plane makes by itself, such as the `default` namespace, is nobody's.
const FIRST_INSTALL: Consent = Consent {
    adopt: true,
    allow_replace: true,
};

pub(crate) struct Rehearsal {
    pub report: Report,
    /// What a cluster with no nodes and no cloud could not show.
    pub not_tried: Vec<String>,
}

pub(crate) struct Stage<'a> {
    pub context: &'a Context<'a>,
    pub intent: &'a Intent,
    pub prune: bool,
    /// What is installed first.
    pub from: Option<&'a EarlierStack>,
    /// Is given the plan of the change from there.
    pub show: &'a dyn Fn(&Plan),
}

impl Stage<'_> {
    pub(crate) async fn rehearse(&self, cluster: &Cluster) -> Rehearsal {
        let mut rehearsal = Rehearsal {
            report: Report {
                cluster: cluster.name.clone(),
                ..Report::default()
            },
            not_tried: Vec::new(),
        };
        if let Err(error) = self.on_throwaway(cluster, &mut rehearsal).await {
            (rehearsal.report.errors).extend(Diagnostics::from_error(&error));
        }
        rehearsal
    }

    async fn on_throwaway(&self, cluster: &Cluster, rehearsal: &mut Rehearsal) -> Result<()> {
        let folder = tempfile::Builder::new()
            .prefix("stackctl-rehearsal-")
            .tempdir();
        let folder = folder.context("cannot make a temporary folder; check TMPDIR")?;
        let directory = std::path::absolute(folder.path())?;
        let control_plane =
            infrastructure::throwaway(&directory, self.context.for_infrastructure(cluster)).await?;
        let tried = self
            .try_out(cluster, &control_plane.access(), rehearsal)
            .await;
        tried.and(control_plane.stop().await)
    }

    async fn try_out(
        &self,
        cluster: &Cluster,
        access: &Access,
        rehearsal: &mut Rehearsal,
    ) -> Result<()> {
        let is_change = self.install_earlier(cluster, access, rehearsal).await?;
        let mut plan = self.plan(cluster, access).await?;
        if let Some(components) = &mut plan.components {
            components.keep_removals(|_| (!self.prune).then(|| "add --prune to remove it".into()));
            rehearsal.not_tried.extend(not_tried(components));
        }
        let consent = if is_change {
            self.intent.consent
        } else {
            FIRST_INSTALL
        };
        if is_change {
            (self.show)(&Plan {
                clusters: vec![describe::cluster(self.context, &plan, self.intent)],
                ..Plan::default()
            });
            plan.objections(consent).or_value(())?;
        }
        let converged = self.converge(plan, consent).await?;
        let outcomes = converged.outcomes.into_iter();
        rehearsal.report.components = outcomes.filter(|it| it.1 != Outcome::Kept).collect();
        rehearsal.report.errors = converged.errors;
        Ok(())
    }

    /// Says whether there was anything to install.
    async fn install_earlier(
        &self,
        cluster: &Cluster,
        access: &Access,
        rehearsal: &mut Rehearsal,
    ) -> Result<bool> {
        let Some(EarlierStack {
            reference, stack, ..
        }) = self.from
        else {
            return Ok(false);
        };
        let mut clusters = stack.iter().flat_map(|stack| &stack.clusters);
        let Some(then) = clusters.find(|it| it.name == cluster.name) else {
            (rehearsal.not_tried).push(format!("an upgrade: {reference} has no such cluster"));
            return Ok(false);
        };
        let reporter = self.context.reporter_for(cluster);
        reporter.note(format!(
            "Installing the components as they are at {reference}."
        ));
        let installed = async {
            let converged = self
                .converge(self.plan(then, access).await?, FIRST_INSTALL)
                .await?;
            anyhow::Ok(converged.errors.or_value(true)?)
        };
        Ok(installed
            .await
            .map_err(|error| earlier::at(reference, &error))?)
    }

    async fn plan<'b>(&'b self, cluster: &'b Cluster, access: &Access) -> Result<ClusterPlan<'b>> {
        let (context, intent) = (self.context, self.intent);
        let (mut plan, site) = (
            ClusterPlan::empty(context, cluster, intent),
            context::open(cluster, access).await?,
        );
        let components =
            plan::plan_components(context, &plan, intent, Some(&site), &cluster.components);
        plan.components = Some(components.await?);
        plan.running = Some((access.clone(), site));
        Ok(plan)
    }

    async fn converge(
        &self,
        plan: ClusterPlan<'_>,
        consent: Consent,
    ) -> Result<applier::Converged> {
        let (Some(components), Some((_, mut site))) = (plan.components, plan.running) else {
            return Ok(applier::Converged::default());
        };
        let lock = site.lock(plan.cluster, &plan.reporter).await?;
        let run = applier::Run {
            cluster: plan.cluster,
            regenerate: &self.intent.regenerate,
            helm: &self.context.helm,
            reporter: &plan.reporter,
            secrets: self.context.secrets,
            consent,
            parallelism: self.context.parallelism,
        };
        let converged = applier::converge(&site, &components, &run).await;
        lock.release().await;
        converged
    }
}

fn not_tried(plan: &ComponentsPlan) -> Vec<String> {
    let mut all = Vec::new();
    if plan.has_workloads() {
        all.push("pods, and the webhooks that they serve: there are no nodes".into());
    }
    for component in &plan.components {
        let name = &component.name;
        if !component.skipped_hooks.is_empty() {
            let events = Vec::from_iter(component.skipped_hooks.iter().cloned()).join(", ");
            all.push(format!("the hooks of `{name}`: {events}"));
        }
        all.extend((component.kept_because.iter()).map(|why| format!("`{name}`: {why}")));
    }
    all
}
