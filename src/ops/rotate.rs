//! Renews the certificates of clusters that stackctl made with kubeadm.

use anyhow::Result;

use super::context::Context;
use crate::bootstrap::Expiry;
use crate::infrastructure::{self, Infrastructure};
use crate::stack::Cluster;

pub struct Rotation<'a> {
    pub cluster: &'a Cluster,
    driver: Infrastructure<'a>,
    plan: infrastructure::Plan,
}

impl<'a> Rotation<'a> {
    pub async fn plan(context: &Context<'a>, cluster: &'a Cluster) -> Result<Self> {
        let driver = Infrastructure::new(cluster, context.for_infrastructure(cluster));
        let plan = driver.plan_rotation().await?;
        Ok(Self {
            cluster,
            driver,
            plan,
        })
    }

    /// Returns each controller's first certificate to expire from now on.
    pub async fn carry_out(&self) -> Result<Vec<Expiry>> {
        self.driver.rotate_certificates(&self.plan).await?;
        let mut expiries = self.driver.certificate_expiries().await?;
        expiries.retain(|expiry| !expiry.is_authority);
        Ok(expiries)
    }
}
