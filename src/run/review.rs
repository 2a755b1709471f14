//! Plans by somebody who may not dry-run, or may not read Secrets.
//!
//! Such a plan's digest is that of a plan with exactly the lesser rights. An administrator's apply can
//! make that plan too, by asking for no more. It then holds its own plan to it.

use anyhow::Result;

use super::Run;
use super::context::Context;
use super::intent::Intent;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubernetes::Rights;
use crate::plan::within::{Since, within};
use crate::plan::{Check, Plan, UnitPlan};

/// A plan that is only shown.
pub(super) struct Preview {
    pub plan: Plan,
    pub failures: Vec<super::Report>,
    /// Those of [`Run::fingerprints`].
    pub fingerprints: Vec<Option<String>>,
}

impl Preview {
    /// With whatever rights the user has.
    pub(super) async fn make(context: &Context<'_>, intent: &Intent) -> Result<Self> {
        let mut preview = Self::keeping_to(Rights::Full, context, intent).await?;
        let (log, least) = (&context.rights, context.rights.least());
        let has_some_secrets =
            least == Rights::NoSecrets && log.has_had_more_than(Rights::NoSecrets);
        let has_some_dry_runs = least != Rights::Full && log.has_had_more_than(Rights::ReadOnly);
        (preview.plan.clusters.iter_mut()).for_each(|it| it.rights = least);
        if has_some_secrets {
            preview = Self::keeping_to(least, context, intent).await?;
        } else if has_some_dry_runs {
            let lesser = Self::keeping_to(least, context, intent).await?.plan;
            for (own, lesser) in preview.plan.clusters.iter_mut().zip(&lesser.clusters) {
                own.digest_with_lesser_rights = Some(lesser.digest());
            }
        }
        for cluster in preview
            .plan
            .clusters
            .iter_mut()
            .filter(|it| it.rights != Rights::Full)
        {
            let changes = cluster.components.iter().flat_map(|it| &it.objects);
            if changes.into_iter().any(|it| !it.checked) {
                let unchecked = Diagnostic::warning("you may not dry-run all that this plan changes, so the server has not checked all of it")
                    .help("the apply checks it before it changes anything; `stackctl cluster permissions --for plan` prints a role that can");
                cluster.findings.push(Check::Unchecked.finds(unchecked));
            }
        }
        Ok(preview)
    }

    pub(super) async fn keeping_to(
        rights: Rights,
        context: &Context<'_>,
        intent: &Intent,
    ) -> Result<Self> {
        let intent = Intent {
            is_preview: true,
            ..intent.clone()
        };
        context.rights.keep_to(Some(rights));
        let run = Run::plan(context, &intent).await?;
        Ok(Self {
            plan: run.describe(rights),
            fingerprints: run.fingerprints(),
            failures: run.failures,
        })
    }

    /// Lets `plan` go by this one's digest for the clusters that were reviewed by it, unless it destroys more.
    pub(super) fn vouch_for(
        &self,
        plan: &mut Plan,
        is_reviewed: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let (mut errors, nothing) = (Diagnostics::default(), UnitPlan::default());
        for cluster in plan.clusters.iter_mut().filter(|it| is_reviewed(&it.name)) {
            let Some(reviewed) = self.plan.clusters.iter().find(|it| it.name == cluster.name)
            else {
                continue;
            };
            for unit in cluster.units() {
                let shown = reviewed.units().find(|it| it.component == unit.component);
                if let Err(mut more) = within(shown.unwrap_or(&nothing), unit, Since::Inputs) {
                    more.help.clear();
                    errors.push(
                        more.about("the plan that was reviewed was made with fewer rights")
                            .help("review a plan that the server has checked, and pass its digest"),
                    );
                }
            }
            cluster.rights = reviewed.rights;
            cluster.digest_with_lesser_rights = Some(reviewed.digest());
        }
        Ok(errors.or_value(())?)
    }
}
