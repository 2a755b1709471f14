//! A kubeconfig for one cluster.

use anyhow::{Result, bail};

use crate::diagnostic::Diagnostic;
use crate::infrastructure::Reach;
use crate::kubernetes;
use crate::run::context::{Context, STOPPED};
use crate::stack::Cluster;

pub(crate) async fn kubeconfig(
    context: &Context<'_>,
    cluster: &Cluster,
) -> Result<serde_json::Value> {
    let driver = context.infrastructure(context.with_stored_settings(cluster).await?);
    match driver.reach().await? {
        Reach::Running(access) => {
            kubernetes::single_context(&access.lasting_files(), access.context.as_deref())
        }
        Reach::Stopped => bail!(STOPPED),
        Reach::Absent => {
            let absent =
                Diagnostic::error(format!("the cluster `{}` does not exist yet", cluster.name));
            bail!(absent.help("`stackctl cluster apply` creates it"))
        }
    }
}
