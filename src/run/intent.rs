//! What a command asks of a run.

use anyhow::{Result, bail};

use crate::applier::{Goal, Render};
use crate::diagnostic::Diagnostic;
use crate::infrastructure;
use crate::plan::Consent;
use crate::stack::{Cluster, Component, SECRET_SOURCE, Stack, UnitId};
use crate::tools::Tool;

/// How much of a cluster a command is about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    ComponentsOnly,
    WithoutComponents,
    /// Terraform alone: no host and no API server is contacted.
    TerraformOnly,
}

#[derive(Clone)]
pub(crate) struct Intent {
    pub goal: Goal,
    pub extent: Extent,
    pub consent: Consent,
    /// The plan will not be carried out.
    pub is_preview: bool,
    pub render: Render,
    /// The components whose generated passwords get new values.
    pub regenerate: Vec<String>,
    /// A destroy also takes the stack's namespaces and claims.
    pub deletes_data: bool,
}

/// What the user has agreed to before seeing this run's plan.
#[derive(Default)]
pub(crate) struct Approval<'a> {
    /// The whole plan's, or each cluster's own. None, if any plan will do.
    pub expected_digests: &'a [String],
    /// Components that have left the config may be removed.
    pub prune: bool,
    /// Every question is answered with yes.
    pub confirmed: bool,
}

impl Intent {
    pub(crate) fn destroys(&self) -> bool {
        matches!(self.goal, Goal::Destroy)
    }

    pub(crate) fn covers_components(&self) -> bool {
        matches!(self.extent, Extent::Whole | Extent::ComponentsOnly)
    }

    /// It brings the config about, so outputs flow and a cluster waits until earlier ones are well.
    pub(super) fn goes_forwards(&self) -> bool {
        matches!(self.goal, Goal::Everything | Goal::Apply { .. })
    }

    /// It removes, so what is needed goes after what needs it.
    pub(super) fn goes_backwards(&self) -> bool {
        matches!(self.goal, Goal::Destroy | Goal::Delete(_))
    }

    /// The declared components that it is about.
    pub(super) fn components<'a>(
        &self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = &'a Component> {
        cluster
            .components
            .iter()
            .filter(move |component| match &self.goal {
                _ if !self.covers_components() => false,
                Goal::Apply {
                    names,
                    with_dependencies: true,
                } if !names.is_empty() => {
                    (names.iter()).any(|name| cluster.needs(name, &component.name))
                }
                goal => goal.selects(&component.name) != Some(false),
            })
    }

    pub(super) fn units(&self, cluster: &Cluster) -> Vec<UnitId> {
        let platform = (self.extent != Extent::ComponentsOnly).then(|| cluster.unit(None));
        let components = self.components(cluster).map(|it| cluster.unit(&it.name));
        platform.into_iter().chain(components).collect()
    }

    /// So that one question covers all that is missing.
    pub(super) fn tools(&self, cluster: &Cluster) -> Vec<Tool> {
        let has_charts = cluster.components.iter().any(|it| it.release.is_some());
        let renders = self.covers_components() && !matches!(self.goal, Goal::Rollback { .. });
        let helm = (has_charts && renders).then_some(Tool::Helm);
        let terraform = self
            .components(cluster)
            .find_map(|it| it.module.as_ref().and(Some(Tool::Terraform)));
        let own =
            (self.extent != Extent::ComponentsOnly).then(|| infrastructure::tools_for(cluster));
        own.into_iter()
            .flatten()
            .chain(helm)
            .chain(terraform)
            .collect()
    }

    /// Nobody must be left to think that a password has changed when it has not.
    pub(crate) fn check_regenerate(&self, stack: &Stack) -> Result<()> {
        let all = || stack.clusters.iter().flat_map(|it| &it.components);
        for name in &self.regenerate {
            let refusal =
                |why: &str| Diagnostic::error(format!("--regenerate names `{name}`, {why}"));
            let is_applied = match &self.goal {
                Goal::Everything | Goal::Rehearse => self.covers_components(),
                Goal::Apply { names, .. } => names.is_empty() || names.contains(name),
                Goal::Delete(_) | Goal::Rollback { .. } | Goal::Destroy => false,
            };
            if !is_applied {
                let help = format!("run `stackctl component apply {name} --regenerate {name}`");
                bail!(refusal("which this command does not apply").help(help));
            }
            let mut named = all().filter(|it| it.name == *name).peekable();
            if named.peek().is_none() {
                bail!(refusal("which is no component").suggest(name, all().map(|it| &it.name)));
            }
            if !named
                .any(|it| it.release.is_some() || it.awaits_outputs || it.source == SECRET_SOURCE)
            {
                let help = "only charts and `secret` components generate passwords";
                bail!(refusal("which has no chart").help(help));
            }
        }
        Ok(())
    }
}
