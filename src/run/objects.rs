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
        let read = |stand_ins| (self.context.stack).components_with(cluster, known, stand_ins);
        let plain = read(None)?;
        let awaits = self.intent.goes_forwards() && plain.iter().any(Component::is_deferred);
        let filled = [StandIns::First, StandIns::Second, StandIns::Numbers].map(|it| {
            let filled = awaits.then(|| read(Some(it)).ok()).flatten();
            Vec::from_iter(filled.into_iter().flatten().filter(|it| it.has_stand_ins))
        });
        let [first, second, _] = (filled.each_ref())
            .map(|all| BTreeSet::from_iter(all.iter().map(|it| it.name.as_str())));
        let (mut shown, mut obstacles) = (&first & &second, Vec::new());
        // Those that take no number get words in that set too, so that the others keep their witness.
        let mut wordy = Vec::new();
        while !shown.is_empty() {
            let [first, second, numbers] = &filled;
            let numbers = numbers.iter().filter(|it| !wordy.contains(&it.name));
            let numbers = numbers.chain(first.iter().filter(|it| wordy.contains(&it.name)));
            let sets = [
                filled_in(&plain, first, &shown),
                filled_in(&plain, second, &shown),
                filled_in(&plain, numbers, &shown),
            ];
            let [one, other, numbers] = sets.each_ref().map(|it| self.of(it, goal));
            let (one, other, numbers) = futures::join!(one, other, numbers);
            let unfit = applier::unrendered(&numbers, &plain);
            if one.is_ok() && unfit.iter().any(|it| !wordy.contains(it)) {
                wordy.extend(unfit);
                continue;
            }
            obstacles.extend(applier::common_errors([&one, &other]));
            let count = shown.len();
            let unrendered = [&one, &other].map(|it| applier::unrendered(it, &plain));
            let (Ok(mut one), Ok(other)) = (one, other) else {
                shown.retain(|name| unrendered.iter().flatten().all(|it| it != name));
                match shown.len() < count {
                    true => continue,
                    false => break,
                }
            };
            shown.retain(|name| {
                // Where numbers do not fit at all, they prove nothing.
                let numbers = numbers.iter().filter(|it| it.shows(name));
                one.shows(name)
                    && other.shows(name)
                    && numbers.chain([&other]).all(|it| one.agrees_with(it, name))
            });
            if shown.len() == count {
                (numbers.iter()).for_each(|it| one.confirm_by(it, StandIns::Numbers));
                one.confirm_by(&other, StandIns::Second);
                one.findings.extend(obstacles);
                return Ok((one, Some(other)));
            }
        }
        let mut plan = self.of(&plain, goal).await?;
        plan.findings.extend(obstacles);
        Ok((plan, None))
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

/// All of `plain`, with those that are `shown` as `filled` has them.
fn filled_in<'a>(
    plain: &'a [Component],
    filled: impl IntoIterator<Item = &'a Component>,
    shown: &BTreeSet<&str>,
) -> Vec<Component> {
    let filled = Vec::from_iter(filled.into_iter().filter(|it| shown.contains(&*it.name)));
    let chosen = |plain: &'a Component| {
        let twin = filled.iter().find(|it| it.name == plain.name);
        twin.copied().unwrap_or(plain).clone()
    };
    plain.iter().map(chosen).collect()
}
