use anyhow::{Result, bail};

use super::Invocation;
use crate::diagnostic::Diagnostic;
use crate::helm::Helm;
use crate::lock_wait::LockWait;
use crate::object::Object;
use crate::ops::render::{self, Renderer};
use crate::run::context::Context;
use crate::stack::{Cluster, Stack, StandIns};
use crate::tools::Tools;

impl Invocation {
    pub(super) fn context<'a>(&'a self, stack: &'a Stack, tools: &'a Tools) -> Context<'a> {
        Context {
            stack,
            tools,
            helm: Helm::new(tools, &self.secrets),
            reporter: &self.reporter,
            secrets: &self.secrets,
            interactive: self.ui.can_ask(),
            parallelism: self.options.parallelism.get(),
            lock_wait: LockWait::up_to(self.options.lock_timeout),
            rights: Default::default(),
        }
    }

    /// All that the chosen clusters' components render, masked. With `stand_ins`, so do those that await outputs.
    pub(super) async fn all_objects(
        &self,
        stack: &Stack,
        stand_ins: Option<StandIns>,
    ) -> Result<Vec<Object>> {
        let tools = Tools::new(self.reporter.clone());
        let renderer = Renderer {
            helm: Helm::new(&tools, &self.secrets),
            reporter: &self.reporter,
            secrets: Some(&self.secrets),
        };
        let (context, mut all) = (self.context(stack, &tools), Vec::new());
        for cluster in &stack.clusters {
            let mut components = render::chosen(&context, cluster, &[]).await?;
            if stand_ins.is_some() && components.iter().any(|it| it.is_deferred()) {
                let shown = stack.components_with(cluster, &Default::default(), stand_ins);
                let pairs = components.iter_mut().zip(shown.unwrap_or_default());
                pairs
                    .filter(|it| it.0.is_deferred() && it.0.name == it.1.name)
                    .for_each(|(own, shown)| *own = shown);
            }
            let rendered = renderer
                .objects(cluster, &Vec::from_iter(&components))
                .await?;
            all.extend(rendered.into_iter().flatten().flat_map(Object::new));
        }
        Ok(all)
    }

    /// Among several clusters, a command that changes something never guesses.
    pub(super) fn require_chosen_clusters(&self, stack: &Stack) -> Result<()> {
        if stack.cluster_names.len() > 1
            && self.options.clusters.is_empty()
            && !self.options.all_clusters
        {
            let several = Diagnostic::error(format!(
                "the stack has several clusters: {}",
                stack.cluster_names.join(", ")
            ));
            bail!(several.help("choose with --cluster NAME, or pass --all-clusters"));
        }
        Ok(())
    }
}

/// For a command that works on one cluster.
pub(super) fn only_cluster(stack: &Stack) -> Result<&Cluster> {
    let [cluster] = stack.clusters.as_slice() else {
        let several = Diagnostic::error(format!(
            "the stack has several clusters: {}",
            stack.cluster_names.join(", ")
        ));
        bail!(several.help("choose one with --cluster NAME"));
    };
    Ok(cluster)
}
