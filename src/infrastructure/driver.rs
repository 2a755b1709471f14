//! What each way of providing a cluster must be able to do.

use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;

use super::{InfrastructurePlan, Reach};
use crate::diagnostic::Diagnostic;
use crate::terraform::State;

/// The part of a cluster that Terraform does not make. Terraform itself is run for every driver
/// alike, and each method says where it comes in that order.
#[async_trait(?Send)]
pub(super) trait Driver {
    /// A read that fails is an error, never `Absent`.
    async fn reach(&self) -> Result<Reach>;

    /// Starts what has only stopped, before a run that changes things looks at the cluster.
    async fn resume(&self) -> Result<()> {
        Ok(())
    }

    /// Adds its own changes to Terraform's. With `infrastructure_only` it adds none, but may warn.
    async fn plan(&self, _plan: &mut InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    async fn plan_destroy(&self, _plan: &mut InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    /// Before anything else: saves what the plan would lose.
    async fn preserve(&self, _plan: &InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    /// Before Terraform applies: moves the cluster off what Terraform is about to take away.
    async fn vacate(&self, _plan: &InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    /// After Terraform has applied: what could not be planned until then.
    async fn plan_again(&self, _plan: &InfrastructurePlan) -> Result<Option<InfrastructurePlan>> {
        Ok(None)
    }

    /// After that, with the second plan if there is one.
    async fn converge(&self, _plan: &InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    /// Before Terraform destroys.
    async fn destroy(&self, _plan: &InfrastructurePlan) -> Result<()> {
        Ok(())
    }

    /// What will go wrong if nobody acts, for `health`.
    async fn warnings(&self) -> Result<Vec<Diagnostic>> {
        Ok(Vec::new())
    }

    /// Folders that Terraform takes providers from, in place of their registry.
    async fn provider_mirrors(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Whether Terraform is known to have nothing to do, so that it need not be asked.
    fn is_settled(&self, _state: &State) -> Result<bool> {
        Ok(false)
    }

    /// Terraform has nothing left to do.
    async fn note_settled(&self) -> Result<()> {
        Ok(())
    }
}
