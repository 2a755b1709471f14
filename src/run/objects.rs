//! Plans the objects of a cluster's components, in one batch. What awaits an output gets stand-ins.

use std::collections::BTreeSet;

use anyhow::Result;

use super::context::Context;
use super::intent::Intent;
use super::work::ClusterWork;
use crate::applier::{self, ComponentsPlan, Goal};
use crate::stack::{Component, KnownOutputs, Provides, StandIns};

pub(super) struct Batch<'a> {
    pub context: &'a Context<'a>,
    pub intent: &'a Intent,
    pub work: &'a ClusterWork<'a>,
    /// As in [`applier::Request`].
    pub is_whole: bool,
}

impl Batch<'_> {
    /// Gives the plan, and the same with other stand-ins if it has any.
    pub(super) async fn plan(
        &self,
        known: &KnownOutputs,
    ) -> Result<(ComponentsPlan, Option<ComponentsPlan>)> {
        let step = self.work.reporter.step("Plan components");
        let (goal, cluster) = (&self.intent.goal, self.work.cluster);
        let uses_outputs = cluster.components.iter().any(Component::uses_outputs);
        let planned = match goal {
            _ if !uses_outputs => (self.of(&cluster.components, goal).await?, None),
            Goal::Destroy => (self.of(&cluster.components, goal).await?, None),
            _ => self.with_stand_ins(known).await?,
        };
        step.finish("");
        Ok(planned)
    }

    /// A component is deferred if it cannot be rendered with the stand-ins, or if they decide what objects it has.
    async fn with_stand_ins(
        &self,
        known: &KnownOutputs,
    ) -> Result<(ComponentsPlan, Option<ComponentsPlan>)> {
        let (goal, cluster) = (&self.intent.goal, self.work.cluster);
        let read = |stand_ins| {
            self.context
                .stack
                .components_with(cluster, known, stand_ins)
        };
        let plain = read(None)?;
        let awaits = self.intent.goes_forwards() && plain.iter().any(Component::is_deferred);
        if awaits
            && let (Ok(first), Ok(second)) =
                (read(Some(StandIns::First)), read(Some(StandIns::Second)))
        {
            let both = first
                .iter()
                .zip(&second)
                .filter(|it| it.0.has_stand_ins && it.1.has_stand_ins);
            let mut shown: BTreeSet<_> = both.map(|it| it.0.name.as_str()).collect();
            while !shown.is_empty() {
                let among_plain = |filled: &[Component]| {
                    let chosen = filled.iter().zip(&plain).map(|(filled, plain)| {
                        match shown.contains(&*plain.name) {
                            true => filled,
                            false => plain,
                        }
                    });
                    Vec::from_iter(chosen.cloned())
                };
                let [one, other] = [&first, &second].map(|it| among_plain(it));
                let Ok((mut one, other)) =
                    futures::try_join!(self.of(&one, goal), self.of(&other, goal))
                else {
                    break;
                };
                if !shown.iter().all(|name| one.agrees_with(&other, name)) {
                    shown.retain(|name| one.agrees_with(&other, name));
                    continue;
                }
                if one.confirm_by(&other)
                    && let Ok(third) = read(Some(StandIns::Numbers))
                    && let Ok(third) = self.of(&among_plain(&third), goal).await
                    && shown.iter().all(|name| one.agrees_with(&third, name))
                {
                    one.confirm_by(&third);
                }
                return Ok((one, Some(other)));
            }
        }
        Ok((self.of(&plain, goal).await?, None))
    }

    pub(super) async fn of(&self, components: &[Component], goal: &Goal) -> Result<ComponentsPlan> {
        let (work, opened) = (self.work, self.work.client());
        let modules = work
            .modules
            .iter()
            .map(|(name, it)| (name.clone(), it.for_the_record()));
        let request = applier::Request {
            cluster: work.cluster,
            components,
            goal,
            cluster_client: opened,
            render: self.intent.render.clone(),
            is_whole: self.is_whole,
            regenerate: &self.intent.regenerate,
            deletes_data: self.intent.deletes_data,
            modules: &modules.collect(),
            has_nodes: opened.map_or(
                work.cluster.platform.provides != Provides::LocalControlPlane,
                |it| it.has_nodes,
            ),
            helm: &self.context.helm,
            secrets: self.context.secrets,
        };
        Box::pin(applier::plan(&request)).await
    }
}
