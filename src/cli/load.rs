use anyhow::Result;
use clap::Args;

use super::{Invocation, Options};
use crate::config::VariableSources;
use crate::fetch::Fetcher;
use crate::ops;
use crate::stack::{LoadOptions, Purpose, Stack};
use crate::tools::Tools;

impl Options {
    pub(super) fn loading(&self, skip_components: bool) -> LoadOptions {
        LoadOptions {
            config: self.config.clone(),
            variables: VariableSources {
                files: self.variable_files.clone(),
                assignments: self.assignments.clone(),
                ..Default::default()
            },
            clusters: self.clusters.clone(),
            skip_components,
        }
    }
}

#[derive(Args, Default)]
pub(super) struct Live {
    /// Work on this stack in the cluster that KUBECONFIG names, and read no file
    #[arg(long, value_name = "STACK")]
    live: Option<String>,
}

impl Invocation {
    /// For the commands of whoever is on call.
    pub(super) async fn load_to_look(&self, from: &Live) -> Result<Stack> {
        match &from.live {
            Some(name) => ops::live::stack(name, &self.options.clusters, &self.secrets).await,
            None => self.load_to(Purpose::Look, false),
        }
    }

    pub(super) fn load_options(&self, skip_components: bool) -> LoadOptions {
        self.options.loading(skip_components)
    }

    pub(super) fn fetcher<'a>(&'a self, tools: &'a Tools) -> Fetcher<'a> {
        let secrets = &self.secrets;
        Fetcher { tools, secrets }
    }

    /// Loads the clusters that `--cluster` names, or else all, and prints the warnings.
    pub(super) fn load(&self, skip_components: bool) -> Result<Stack> {
        self.load_to(Purpose::Change, skip_components)
    }

    pub(super) fn load_to(&self, purpose: Purpose, skip_components: bool) -> Result<Stack> {
        self.load_with(&self.load_options(skip_components), purpose)
    }

    pub(super) fn load_with(&self, options: &LoadOptions, purpose: Purpose) -> Result<Stack> {
        let tools = Tools::new(self.reporter.clone());
        let loading = ops::load::load(options, purpose, self.fetcher(&tools));
        // A command does nothing else until it has its stack.
        let stack =
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(loading))?;
        for warning in stack.warnings.iter() {
            self.ui.diagnostic(warning);
        }
        Ok(stack)
    }
}
