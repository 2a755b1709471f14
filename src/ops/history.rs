use anyhow::{Result, bail};
use serde::Serialize;

use crate::applier::{self, ComponentHistory};
use crate::infrastructure::Reach;
use crate::run::context::{Context, STOPPED};
use crate::stack::Cluster;

#[derive(Serialize)]
pub(crate) struct ClusterHistory {
    pub name: String,
    pub components: Vec<ComponentHistory>,
}

pub(crate) async fn history(
    context: &Context<'_>,
    cluster: &Cluster,
    name: Option<&str>,
) -> Result<ClusterHistory> {
    let driver = context.infrastructure(context.with_stored_settings(cluster).await?);
    let components = match driver.reach().await? {
        Reach::Absent => Vec::new(),
        Reach::Stopped => bail!(STOPPED),
        Reach::Running(access) => {
            applier::history(&context.open(cluster, &access).await?, name).await?
        }
    };
    let name = cluster.name.clone();
    Ok(ClusterHistory { name, components })
}
