//! Renews the certificates of clusters that stackctl made with kubeadm.

use anyhow::{Result, bail};

use crate::diagnostic::Diagnostic;
use crate::infrastructure::{self, Hosts, InfrastructurePlan};
use crate::kubeadm::Expiry;
use crate::run::context::Context;
use crate::stack::Cluster;

pub(crate) struct Rotation<'a> {
    pub cluster: &'a Cluster,
    hosts: Hosts<'a>,
    plan: InfrastructurePlan,
}

impl<'a> Rotation<'a> {
    pub(crate) async fn plan(context: &Context<'a>, cluster: &'a Cluster) -> Result<Self> {
        let cluster = context.with_stored_settings(cluster).await?;
        let Some(hosts) = infrastructure::hosts(cluster, context.for_infrastructure(cluster))
        else {
            let message = format!(
                "stackctl does not rotate certificates on the platform `{}`",
                cluster.platform.name
            );
            let help = "it rotates those of the clusters that it makes with kubeadm, such as on bare-metal and aws";
            bail!(Diagnostic::error(message).at(&cluster.span).help(help));
        };
        let plan = hosts.plan_rotation().await?;
        context.heed(cluster, &plan.findings)?;
        Ok(Self {
            cluster,
            hosts,
            plan,
        })
    }

    /// Returns each controller's first certificate to expire from now on.
    pub(crate) async fn carry_out(&self) -> Result<Vec<Expiry>> {
        self.hosts.rotate_certificates(&self.plan).await?;
        let mut expiries = self.hosts.certificate_expiries().await?;
        expiries.retain(|expiry| !expiry.is_authority);
        Ok(expiries)
    }
}
