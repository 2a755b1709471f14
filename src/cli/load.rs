use anyhow::Result;

use super::Invocation;
use crate::config::VariableSources;
use crate::stack::{self, LoadOptions, Stack};

impl Invocation {
    pub fn variable_sources(&self) -> VariableSources {
        VariableSources {
            files: self.options.variable_files.clone(),
            assignments: self.options.assignments.clone(),
        }
    }

    /// Loads the clusters that `--cluster` names, or else all, and prints the warnings.
    pub fn load(&self, skip_components: bool) -> Result<Stack> {
        let options = LoadOptions {
            config: self.options.config.clone(),
            variables: self.variable_sources(),
            clusters: self.options.clusters.clone(),
            skip_components,
        };
        let stack = stack::load(&options, &self.secrets)?;
        for warning in stack.warnings.iter() {
            self.ui.diagnostic(warning);
        }
        Ok(stack)
    }
}
