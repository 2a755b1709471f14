//! Reads what a cluster has stored of its recorded settings, and loads it again with those.

use std::collections::BTreeMap;

use anyhow::Result;

use super::context::Context;
use crate::applier::ClusterClient;
use crate::infrastructure::Infrastructure;
use crate::releases::RELEASES;
use crate::stack::{Cluster, Provides, Recorded};

impl<'a> Context<'a> {
    /// `first` is the cluster as it was first loaded. `None` if that is right as it is.
    pub(crate) async fn recall_platform(
        &self,
        first: &Cluster,
        driver: &Infrastructure<'_>,
    ) -> Result<Option<&'a Cluster>> {
        let stored = driver.recorded().await?;
        let Some(stored) = stored.filter(|it| it.settings != first.platform.recorded) else {
            return Ok(None);
        };
        Ok(Some(lasting(
            self.stack.recall(first, |it| it.platform = Some(stored))?,
        )))
    }

    /// Likewise, for its components' records and the version that its hosts run.
    pub(super) async fn recall_components(
        &self,
        first: &Cluster,
        opened: &ClusterClient,
    ) -> Result<Option<&'a Cluster>> {
        let components = BTreeMap::from_iter(first.components.iter().filter_map(|component| {
            let record = opened.record(&component.name)?;
            let differs =
                record.source == component.source && record.settings != component.recorded;
            let settings = differs.then(|| record.settings.clone())?;
            Some((
                component.name.clone(),
                Recorded {
                    settings,
                    ..Recorded::default()
                },
            ))
        }));
        let (platform, mut running) = (&first.platform, None);
        let written = platform.settings.get("kubernetes_version");
        if platform.provides == Provides::Hosts && written.is_some_and(|it| it.is_null()) {
            running =
                Some(opened.kubernetes_version().await?).filter(|it| *it != RELEASES.new_hosts_get);
        }
        if components.is_empty() && running.is_none() {
            return Ok(None);
        }
        Ok(Some(lasting(self.stack.recall(first, |it| {
            it.components = components;
            it.kubernetes_version = running.map(|it| it.to_string());
        })?)))
    }
}

/// Its drivers borrow it, and last for as long as the command does.
pub(super) fn lasting<'a>(cluster: Cluster) -> &'a Cluster {
    Box::leak(Box::new(cluster))
}
