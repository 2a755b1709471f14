//! Installs a cluster's components on a control plane that is thrown away afterwards.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};

use super::earlier::{self, EarlierStack};
use crate::diagnostic::Diagnostics;
use crate::infrastructure::{self, Access};
use crate::plan::{Finding, Plan};
use crate::run::context::Context;
use crate::run::rehearsal::Rehearsed;
use crate::run::{Intent, Report};
use crate::stack::{Cluster, Stack};

pub(crate) struct Rehearsal {
    pub report: Report,
    /// What a cluster with no nodes and no cloud could not show.
    pub not_tried: Vec<String>,
    pub findings: Vec<Finding>,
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
            findings: Vec::new(),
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
        let rehearsed = Rehearsed::plan(
            self.context,
            self.intent,
            self.context.stack,
            cluster,
            access,
            self.prune,
        )
        .await?;
        rehearsal.not_tried.extend(rehearsed.not_tried());
        let stacks = self
            .from
            .iter()
            .flat_map(|it| &it.stack)
            .chain([self.context.stack]);
        let stand_ins = BTreeSet::from_iter(stacks.flat_map(Stack::stand_ins));
        (rehearsal.not_tried).extend(
            stand_ins
                .iter()
                .map(|it| format!("the real content of {it}: it got a stand-in")),
        );
        let findings = rehearsed.plan.clusters.iter().flat_map(|it| &it.findings);
        rehearsal.findings.extend(
            findings
                .filter(|it| is_change || it.needs.is_none())
                .cloned(),
        );
        let (warnings, reporter) = (
            rehearsal.findings.iter().filter(|it| !it.is_error()),
            self.context.reporter_for(cluster),
        );
        warnings.for_each(|it| reporter.warn(it.as_warning()));
        if is_change {
            (self.show)(&rehearsed.plan);
        }
        rehearsal.report = rehearsed.carry_out(is_change).await?;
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
        let mut clusters = stack
            .iter()
            .flat_map(|stack| stack.clusters.iter().map(move |it| (stack, it)));
        let Some((stack, then)) = clusters.find(|it| it.1.name == cluster.name) else {
            (rehearsal.not_tried).push(format!("an upgrade: {reference} has no such cluster"));
            return Ok(false);
        };
        let reporter = self.context.reporter_for(cluster);
        reporter.note(format!(
            "Installing the components as they are at {reference}."
        ));
        let installed = async {
            let rehearsed =
                Rehearsed::plan(self.context, self.intent, stack, then, access, false).await?;
            anyhow::Ok(rehearsed.carry_out(false).await?.errors.or_value(true)?)
        };
        Ok(installed
            .await
            .map_err(|error| earlier::at(reference, &error))?)
    }
}
