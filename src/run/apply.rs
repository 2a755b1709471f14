//! Carries a cluster's plan out: Terraform, then the components, or for a destroy the other way round.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::context::{self, Context};
use super::planner::{self as plan, ClusterPlan, Extent, Intent};
use crate::applier::{self, ClusterClient, ComponentAction, Converged, Lock, Outcome};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::infrastructure::{Access, Reach};
use crate::interrupt;
use crate::kubernetes::Unreachable;
use crate::object::ObjectId;
use crate::stack::Outputs;

/// A new cloud endpoint takes a while to resolve and to answer.
const NEW_SERVER_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(crate) struct Report {
    pub cluster: String,
    /// One that it comes after has failed, or is not ready.
    pub not_started: bool,
    pub infrastructure_changes: usize,
    pub components: Vec<(String, Outcome)>,
    /// How to reach the cluster, if it runs.
    pub access: Option<Access>,
    pub errors: Diagnostics,
}

impl Report {
    pub(crate) fn not_started(cluster: &str, why: &anyhow::Error) -> Self {
        Self {
            not_started: true,
            ..Self::failed(cluster, why)
        }
    }

    pub(crate) fn failed(cluster: &str, error: &anyhow::Error) -> Self {
        Self {
            cluster: cluster.to_owned(),
            errors: Diagnostics::from_error(error),
            ..Self::default()
        }
    }
}

pub(crate) async fn apply(
    context: &Context<'_>,
    mut plan: ClusterPlan<'_>,
    intent: &Intent,
) -> Report {
    let mut run = Application {
        context,
        intent,
        report: Report {
            cluster: plan.cluster.name.clone(),
            ..Report::default()
        },
        lock: None,
    };
    let outcome = match intent.destroys() {
        true => run.destroy(&mut plan).await,
        false => run.converge(&mut plan).await,
    };
    run.unlock().await;
    if let Err(error) = outcome {
        run.report.errors.extend(Diagnostics::from_error(&error));
    }
    run.report
}

struct Application<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    report: Report,
    lock: Option<Lock>,
}

impl Application<'_> {
    async fn converge(&mut self, plan: &mut ClusterPlan<'_>) -> Result<()> {
        let components = plan.components.as_ref();
        if plan.has_work() || components.is_some_and(applier::ComponentsPlan::needs_lock) {
            self.lock(plan).await?;
        }
        if !plan.infrastructure_changes().is_empty() {
            let outputs = self.change_infrastructure(plan).await?;
            self.unlock().await;
            plan.running = None;
            if self.intent.extent == Extent::TerraformOnly {
                return Ok(());
            }
            let Reach::Running(access) = plan.driver.reach().await? else {
                bail!("the infrastructure is applied, but the cluster is not running");
            };
            self.report.access = Some(access.clone());
            if !self.intent.covers_components() {
                return Ok(());
            }
            plan.running = Some((access.clone(), open_new(plan, &access).await?));
            self.lock(plan).await?;
            self.plan_again(plan, &outputs).await?;
        }
        self.report.access = plan.running.as_ref().map(|(access, _)| access.clone());
        self.change_components(plan).await
    }

    async fn destroy(&mut self, plan: &mut ClusterPlan<'_>) -> Result<()> {
        if self.intent.covers_components() && plan.has_work() {
            self.lock(plan).await?;
        }
        if let Some((_, site)) = &plan.running {
            applier::remove_load_balancers(site, &plan.load_balancers, &self.run(plan)).await?;
        }
        self.change_components(plan).await?;
        if self.report.errors.has_errors() {
            return Ok(());
        }
        self.unlock().await;
        self.change_infrastructure(plan).await.map(drop)
    }

    async fn change_infrastructure(&mut self, plan: &mut ClusterPlan<'_>) -> Result<Outputs> {
        interrupt::check()?;
        let Some(planned) = plan.infrastructure.take() else {
            return Ok(Outputs::new());
        };
        let count = planned.changes.len();
        let outputs = match self.intent.extent {
            Extent::TerraformOnly => plan.driver.apply_terraform_only(planned).await?,
            _ => plan.driver.apply(planned).await?,
        };
        self.report.infrastructure_changes = count;
        Ok(outputs)
    }

    /// Now that there is a server and there are outputs. It removes only what was agreed to.
    async fn plan_again(&self, plan: &mut ClusterPlan<'_>, outputs: &Outputs) -> Result<()> {
        let agreed = plan
            .components
            .iter()
            .flat_map(applier::ComponentsPlan::removals);
        let agreed: BTreeSet<String> = agreed.map(|removal| removal.name.clone()).collect();
        let components = plan::components_with(self.context, plan.cluster, outputs)?;
        let site = plan.running.as_ref().map(|(_, site)| site);
        let mut fresh =
            plan::plan_components(self.context, plan, self.intent, site, &components).await?;
        fresh.keep_removals(|removal| {
            (!agreed.contains(&removal.name))
                .then(|| "its removal was not in the plan that you confirmed".into())
        });
        applier::objections(&fresh, self.intent.consent).or_value(())?;
        let shown: BTreeSet<_> = plan.components.iter().flat_map(losses).collect();
        if let Some(id) = losses(&fresh).find(|id| !shown.contains(id)) {
            let more = Diagnostic::error(format!(
                "now that Terraform has run, {id} would be deleted or replaced, which the plan did not show"
            ));
            bail!(more.help(
                "no component has changed yet; run the command again, and its plan will show that"
            ));
        }
        plan.components = Some(fresh);
        Ok(())
    }

    async fn change_components(&mut self, plan: &ClusterPlan<'_>) -> Result<()> {
        let (Some(components), Some((_, site))) = (&plan.components, &plan.running) else {
            return Ok(());
        };
        if let Some(deferred) = components
            .components
            .iter()
            .find(|component| component.action == ComponentAction::Deferred)
        {
            let unknown = Diagnostic::error(format!(
                "component `{}` uses an output that Terraform has not made yet",
                deferred.name
            ));
            bail!(unknown.help("`stackctl cluster apply` runs Terraform first"));
        }
        if !site.has_nodes
            && components.has_work()
            && components.has_workloads()
            && !self.intent.destroys()
        {
            plan.reporter.note(super::NO_NODES);
        }
        let run = self.run(plan);
        let Converged { outcomes, errors } = applier::converge(site, components, &run).await?;
        self.report.components = outcomes;
        self.report.errors.extend(errors);
        Ok(())
    }

    fn run<'a>(&'a self, plan: &'a ClusterPlan<'_>) -> applier::Run<'a> {
        applier::Run {
            cluster: plan.cluster,
            helm: &self.context.helm,
            reporter: &plan.reporter,
            secrets: self.context.secrets,
            consent: self.intent.consent,
            regenerate: &self.intent.regenerate,
            parallelism: self.context.parallelism,
        }
    }

    async fn lock(&mut self, plan: &mut ClusterPlan<'_>) -> Result<()> {
        if let Some((_, site)) = &mut plan.running {
            self.lock = Some(site.lock(plan.cluster, &plan.reporter).await?);
        }
        Ok(())
    }

    async fn unlock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release().await;
        }
    }
}

fn losses(plan: &applier::ComponentsPlan) -> impl Iterator<Item = &ObjectId> {
    let working = plan
        .components
        .iter()
        .filter(|component| component.has_work());
    let changes = working.flat_map(applier::ComponentPlan::changes);
    changes
        .filter(|change| change.destroys())
        .map(|change| &change.id)
}

async fn open_new(plan: &ClusterPlan<'_>, access: &Access) -> Result<ClusterClient> {
    let started = Instant::now();
    let mut step = None;
    loop {
        match context::open(plan.cluster, access).await {
            Err(error) if error.is::<Unreachable>() && started.elapsed() < NEW_SERVER_TIMEOUT => {
                step.get_or_insert_with(|| plan.reporter.step("Wait for the API server"))
                    .progress(error.to_string());
                interrupt::or_interrupted(tokio::time::sleep(Duration::from_secs(2))).await?;
            }
            opened => {
                let site = opened?;
                step.into_iter().for_each(|step| step.finish("it answers"));
                return Ok(site);
            }
        }
    }
}
