//! Keeps Helm's history of a release as Helm itself would. No revision's manifest is ever edited.

use anyhow::{Result, bail};

use super::work::Task;
use super::write::outdated;
use crate::applier::plan::model::{ChartPlan, Phase, Uninstall};
use crate::applier::plan::revisions::{self, MOST_REVISIONS};
use crate::applier::store::record::ReleaseId;
use crate::applier::store::releases::{Opened, Revision};
use crate::helm::{Operation, Status, Stored};
use crate::kubernetes::ApiError;

const CHANGED: &str = "changed by Helm";

impl Task<'_> {
    /// A first revision needs no check: making it fails if somebody else has.
    pub(super) async fn check_release(&self, id: &ReleaseId, planned: &[Revision]) -> Result<()> {
        let latest = |all: &[Revision]| all.last().map(|it| (it.uid.clone(), it.status()));
        if !planned.is_empty() && latest(&id.revisions(self.client).await?) != latest(planned) {
            bail!(outdated(format!("the {id}"), CHANGED));
        }
        Ok(())
    }

    /// A pending revision keeps Helm away, so it comes before the first change.
    pub(super) async fn begin_revision(
        &self,
        chart: &ChartPlan,
        operation: Operation,
        mut next: Stored,
    ) -> Result<Opened> {
        let (id, latest) = (&chart.recorded.id, chart.revisions.last());
        if let Some(abandoned) = latest.filter(|it| it.status().is_unfinished()) {
            let status = match abandoned.status() {
                Status::Uninstalling => Status::Uninstalled,
                _ => Status::Failed,
            };
            let why = "The stackctl run that started this did not finish";
            let mut opened = id.open(self.client, abandoned.number()).await?;
            opened.set_status(self.client, status, Some(why)).await?;
        }
        let surplus = (chart.revisions.len() + 1).saturating_sub(MOST_REVISIONS);
        let needed = match surplus {
            0 => Vec::new(),
            _ => self.work.revisions_to_keep(id).await?,
        };
        next.start(operation, self.client.now());
        let opened = match id.create(self.client, next, latest).await {
            Err(error) if ApiError::has_code(&error, 409) => {
                bail!(outdated(format!("the {id}"), CHANGED))
            }
            created => created.map_err(|error| error.context(format!("cannot store the {id}")))?,
        };
        for old in chart
            .revisions
            .iter()
            .filter(|it| !it.is_deployed() && operation != Operation::Rollback(it.number()))
            .filter(|it| !needed.contains(&it.uid))
            .take(surplus)
        {
            id.delete(self.client, old).await?;
        }
        Ok(opened)
    }

    /// Gives `outcome` back.
    pub(super) async fn end_revision(
        &self,
        chart: &ChartPlan,
        operation: Operation,
        mut opened: Opened,
        outcome: Result<()>,
    ) -> Result<()> {
        let id = &chart.recorded.id;
        if let Err(error) = outcome {
            let said = format!("{error:#}");
            let said = self
                .work
                .run
                .secrets
                .mask(said.lines().next().unwrap_or_default());
            let why = operation.describe_failure(&id.name, &said);
            // If this fails too, the next run marks it. The first error is the one to report.
            let client = self.client.uninterruptible();
            let _ = opened.set_status(&client, Status::Failed, Some(&why)).await;
            return Err(error);
        }
        for old in chart.revisions.iter().filter(|it| it.is_deployed()) {
            let mut old = id.open(self.client, old.number()).await?;
            old.set_status(self.client, Status::Superseded, None)
                .await?;
        }
        let description = operation.describe_success();
        (opened.set_status(self.client, Status::Deployed, Some(&description))).await
    }

    /// Before its objects are deleted. `None` if only its history is left.
    pub(super) async fn begin_uninstall(&self, uninstall: &Uninstall) -> Result<Option<Opened>> {
        let Uninstall {
            id,
            revisions,
            hooks,
        } = uninstall;
        let Some(latest) = revisions::latest(revisions) else {
            return Ok(None);
        };
        self.step.progress(format!("uninstalling the {id}"));
        let mut opened = id.open(self.client, latest.number()).await?;
        self.run_hooks(hooks, Phase::PreHooks, Some(&mut opened.stored))
            .await?;
        opened.mark_as_started_by_us();
        let description = Some("Deletion in progress (or silently failed)");
        (opened.set_status(self.client, Status::Uninstalling, description)).await?;
        Ok(Some(opened))
    }

    /// The latest revision goes last, so that a run which is cut short leaves the release as ours.
    pub(super) async fn end_uninstall(
        &self,
        uninstall: &Uninstall,
        opened: Option<Opened>,
    ) -> Result<()> {
        if let Some(mut opened) = opened {
            (self.run_hooks(&uninstall.hooks, Phase::PostHooks, Some(&mut opened.stored))).await?;
        }
        for revision in &uninstall.revisions {
            uninstall.id.delete(self.client, revision).await?;
        }
        Ok(())
    }
}
