//! Holds every plan that is made in the middle of a run to the one that was reviewed.

use anyhow::{Result, bail};

use crate::plan::within::{Since, differences, within};
use crate::plan::{ClusterPlan, Consent, Finding, UnitPlan};
use crate::progress::Reporter;

pub(super) struct Guard<'a> {
    pub reviewed: Option<&'a ClusterPlan>,
    pub consent: Consent,
    /// Somebody is there to review more.
    pub may_ask: bool,
    pub reporter: Reporter,
}

impl Guard<'_> {
    /// With `why`, the user is told how it differs.
    pub(super) async fn admit(
        &self,
        fresh: &UnitPlan,
        findings: &[Finding],
        since: Since,
        why: Option<String>,
    ) -> Result<()> {
        let nothing = UnitPlan::default();
        let reviewed = self
            .reviewed
            .iter()
            .flat_map(|it| it.units())
            .find(|it| it.component == fresh.component);
        let reviewed = reviewed.unwrap_or(&nothing);
        let verdict = within(reviewed, fresh, since);
        let will_ask = verdict.is_err() && self.may_ask;
        let subject = fresh
            .component
            .as_ref()
            .map_or("The infrastructure".into(), |it| format!("`{it}`"));
        if let Some(why) = why.or(will_ask.then(|| format!("{subject} is planned again"))) {
            let lines = differences(reviewed, fresh);
            if !lines.is_empty() {
                (self.reporter).note(format!("{why}. Unlike in the plan:\n{}", lines.join("\n")));
            }
        }
        self.consent.judge(findings)?;
        let Err(diagnostic) = verdict else {
            return Ok(());
        };
        if will_ask
            && (self
                .reporter
                .confirm(format!("{subject}: {}. Go on?", diagnostic.message)))
            .await?
        {
            return Ok(());
        }
        bail!(diagnostic)
    }

    /// For a second plan of a whole cluster, or of all its components.
    pub(super) async fn admit_all<'p>(
        &self,
        fresh: impl Iterator<Item = &'p UnitPlan>,
        findings: &[Finding],
        since: Since,
    ) -> Result<()> {
        self.consent.judge(findings)?;
        for unit in fresh {
            let admitted = self.admit(unit, &[], since, None).await;
            match &unit.component {
                Some(name) => {
                    admitted.map_err(|error| error.context(format!("component `{name}`")))?
                }
                None => admitted?,
            }
        }
        Ok(())
    }
}
