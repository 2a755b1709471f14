//! The manifests of a chart that was not rendered, for when its objects may have drifted.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Charts;
use crate::applier::observe::{Live, Observed};
use crate::applier::plan::draft::{self, Draft};
use crate::applier::plan::kinds::Kinds;
use crate::applier::store::record::{Origin, RecordedRelease};
use crate::helm::Rendering;

impl Charts<'_> {
    /// Gives the objects of an unchanged chart their manifests back, if some may have drifted. The
    /// release's come from Helm's store, so that a random value is the one that was installed.
    pub(crate) async fn restore_manifests(
        &self,
        draft: &mut Draft<'_>,
        observed: &Observed,
        kinds: &Kinds,
    ) -> Result<()> {
        self.notice_unstored(draft, observed)?;
        let component = draft.component;
        let chart = draft
            .chart
            .as_mut()
            .filter(|it| it.stands() && draft.output.objects.is_none());
        let (Some(plan), Some(cluster), Some(record), Some(release)) = (
            chart,
            self.request.cluster_client,
            draft.previous,
            &component.release,
        ) else {
            return Ok(());
        };
        let mut suspect = BTreeSet::new();
        for (id, entry) in record
            .current_objects()
            .filter(|(_, it)| it.origin != Origin::Config)
        {
            let is_as_recorded = match observed.get(id)? {
                _ if id.is_job() && !record.complete => false,
                Live::Present(live) => entry.is_as_seen(id, &live),
                Live::Absent => entry.expires,
                Live::Unknown => true,
            };
            suspect.extend((!is_as_recorded).then_some(entry.origin));
        }
        for origin in suspect {
            let objects = if origin == Origin::Release {
                let RecordedRelease { id, revision, .. } = &plan.recorded;
                let stored = id.open(&cluster.client, *revision).await?.stored;
                let mut objects = stored.objects()?;
                // Helm, or an older stackctl, wrote this revision.
                if release.stand_in.is_some() && !stored.is_traced() {
                    let (chart, namespace) =
                        (&self.fetch(release, plan).await?, &component.namespace);
                    let rendering = Rendering {
                        release,
                        namespace,
                        chart,
                    };
                    let (_, view) = self.open(rendering, plan.apis.clone()).await?;
                    let follows = (!stored.was_install()).then(|| stored.revision() - 1);
                    let traced = self
                        .request
                        .helm
                        .render_traced(rendering, follows, &view)
                        .await?;
                    traced.mark(&mut objects);
                }
                objects
            } else {
                let (chart, namespace) = (&self.fetch(release, plan).await?, &component.namespace);
                let rendering = Rendering {
                    release,
                    namespace,
                    chart,
                };
                self.open(rendering, plan.apis.clone()).await?.0.definitions
            };
            for object in objects {
                let (recalled, _) =
                    draft::prepare(object, origin, component, kinds, &self.inventory.tenant)?;
                if let Some(desired) = draft.desired.iter_mut().find(|it| it.id == recalled.id) {
                    *desired = recalled;
                }
            }
        }
        Ok(())
    }
}
