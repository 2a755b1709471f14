use anyhow::{Result, bail};

use super::Invocation;
use crate::diagnostic::Diagnostic;
use crate::helm::Helm;
use crate::run::context::Context;
use crate::stack::{Cluster, Stack};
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
        }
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
