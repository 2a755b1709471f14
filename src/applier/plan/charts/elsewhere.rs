//! A release that is stored outside the namespace of its objects, as Flux does with `targetNamespace`.

use anyhow::Result;

use super::Charts;
use crate::applier::observe::{ObjectQuery, Observed};
use crate::applier::plan::draft::Draft;
use crate::applier::plan::revisions;
use crate::applier::store::ownership::Holder;
use crate::applier::store::record::{Origin, ReleaseId};
use crate::applier::store::releases::Releases;
use crate::helm::Stored;
use crate::kubernetes::ApiError;
use crate::object::{ObjectId, policy};

impl Charts<'_> {
    /// The namespace in which the release is stored instead, and its last revision there.
    pub(super) async fn stored_elsewhere(
        &self,
        id: &ReleaseId,
    ) -> Result<Option<(String, Stored)>> {
        let Some(cluster) = self.request.cluster_client else {
            return Ok(None);
        };
        let namesakes = match Releases::named(&cluster.client.for_checks(), &id.name).await {
            // Its objects still tell that it exists.
            Err(error) if ApiError::has_code(&error, 403) => return Ok(None),
            listed => listed?,
        };
        for (other, all) in namesakes.0.iter().filter(|(other, _)| *other != id) {
            let Some(last) = revisions::latest(all).filter(|it| !it.descends_from_ours()) else {
                continue;
            };
            let opened = other.open(&cluster.client, last.number()).await;
            let stored = opened.ok().map(|it| it.stored);
            let Some(stored) = stored.filter(|it| it.namespace() == Some(id.namespace.as_str()))
            else {
                continue;
            };
            let mut objects = stored.objects()?;
            (objects.iter_mut()).for_each(|it| self.served.settle(it, &id.namespace));
            let queried = objects.iter().map(|object| ObjectQuery {
                id: &object.id,
                api_version: object.api_version(),
                origin: Origin::Release,
            });
            let observed = Observed::read(cluster, queried).await?;
            // What is stored there outlives an adoption, and an uninstall after that.
            if self.is_running(id, objects.iter().map(|it| &it.id), &observed)? {
                revisions::check_free(other, all, false)?;
                return Ok(Some((other.namespace.clone(), stored)));
            }
        }
        Ok(None)
    }

    /// A release of which nothing stored can be found is still somebody's, if its objects are there.
    pub(super) fn notice_unstored(&self, draft: &mut Draft<'_>, observed: &Observed) -> Result<()> {
        let is_recorded = |id| {
            let mut records = self.inventory.records.values();
            records.any(|record| record.releases().any(|own| own == id))
        };
        if let Some(chart) = draft.chart.as_mut()
            && chart.revisions.is_empty()
            && !is_recorded(&chart.recorded.id)
        {
            let ids = draft.desired.iter().map(|it| &it.id);
            chart.adopts |= self.is_running(&chart.recorded.id, ids, observed)?;
        }
        Ok(())
    }

    /// Whether one of these objects is the release's, and not of those that an uninstall leaves behind.
    fn is_running<'a>(
        &self,
        release: &ReleaseId,
        ids: impl Iterator<Item = &'a ObjectId>,
        observed: &Observed,
    ) -> Result<bool> {
        for id in ids.filter(|id| !id.holds_data()) {
            if let Some(live) = observed.get(id)?.lasting()
                && self.inventory.tenant.holder_of(live) == Holder::Release(release.clone())
                && !policy::is_kept(live)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
