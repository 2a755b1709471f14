//! One cluster's components, on a control plane that stands in for it.

use anyhow::Result;

use super::context::Context;
use super::objects::Batch;
use super::runner::Runner;
use super::work::ClusterWork;
use super::{Approval, Intent, Outcome, Report, apply, describe};
use crate::applier::{self, ComponentsPlan, Goal};
use crate::infrastructure::Access;
use crate::plan::{Consent, Plan};
use crate::stack::{Cluster, KnownOutputs, SECRET_SOURCE, Stack};

/// What a new control plane makes by itself, such as the `default` namespace, is nobody's.
const FIRST_INSTALL: Consent = Consent {
    adopt: true,
    allow_replace: true,
};

pub(crate) struct Rehearsed<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    work: ClusterWork<'a>,
    pub plan: Plan,
}

impl<'a> Rehearsed<'a> {
    pub(crate) async fn plan(
        context: &'a Context<'a>,
        intent: &'a Intent,
        stack: &Stack,
        cluster: &'a Cluster,
        access: &Access,
        prune: bool,
    ) -> Result<Self> {
        let mut work = ClusterWork::new(context, cluster, intent);
        work.running = Some((access.clone(), context.open(cluster, access).await?));
        let batch = |is_whole| Batch {
            context,
            intent,
            work: &work,
            is_whole,
        };
        let step = work.reporter.step("Plan components");
        // A `secret` component has its outputs on any cluster.
        let mut known = KnownOutputs::new();
        let secrets = cluster
            .components
            .iter()
            .filter(|it| it.source == SECRET_SOURCE && !it.uses_outputs());
        let (secrets, all) = (
            Vec::from_iter(secrets.cloned()),
            Goal::Apply {
                names: Default::default(),
                with_dependencies: false,
            },
        );
        if !secrets.is_empty() {
            for plan in batch(false).of(&secrets, &all).await?.components {
                let outputs =
                    applier::planned_outputs(work.client(), &plan, context.secrets).await?;
                known.insert(cluster.unit(&plan.name), outputs);
            }
        }
        let declared = match known.is_empty() {
            true => cluster.components.clone(),
            false => stack.components_with(cluster, &known, None)?,
        };
        let mut components = batch(true).of(&declared, &intent.goal).await?;
        step.finish("");
        components.keep_removals(|_| (!prune).then(|| "add --prune to remove it".into()));
        work.components = Some(components);
        let plan = Plan {
            clusters: vec![describe::cluster(context, &work, intent)],
            ..Plan::default()
        };
        Ok(Self {
            context,
            intent,
            work,
            plan,
        })
    }

    /// What a cluster with no nodes and no cloud cannot show.
    pub(crate) fn not_tried(&self) -> Vec<String> {
        self.work.components.iter().flat_map(not_tried).collect()
    }

    /// Only a change needs the flags that a real apply would.
    pub(crate) async fn carry_out(self, is_change: bool) -> Result<Report> {
        let approval = Approval {
            confirmed: true,
            ..Approval::default()
        };
        let mut runner = Runner::new(
            self.context,
            self.intent,
            &approval,
            &self.plan,
            vec![self.work.cluster],
        );
        if !is_change {
            runner.consent = FIRST_INSTALL;
        }
        runner
            .consent
            .judge(self.plan.clusters.iter().flat_map(|it| &it.findings))?;
        let mut report = apply::apply(&runner, self.work, true).await;
        report.components.retain(|it| it.1 != Outcome::Kept);
        Ok(Report {
            access: None,
            ..report
        })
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
