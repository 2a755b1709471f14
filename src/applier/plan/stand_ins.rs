//! A component that awaits an output is planned with made-up values, which may be all that the server
//! or a check objects to. So a finding counts only if a plan with other values has it too. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{ComponentPlan, ComponentsPlan, ObjectPlan};
use crate::plan::{Check, Finding};

impl ComponentsPlan {
    /// Whether the component has the same objects and actions in both plans, and can be planned at all.
    pub(crate) fn agrees_with(&self, witness: &Self, name: &str) -> bool {
        let mut findings = [self, witness].into_iter().flat_map(Self::findings);
        let is_invalid =
            findings.any(|it| it.component.as_deref() == Some(name) && it.check == Check::Invalid);
        let may_be_irreplaceable = self.varying(witness, name).any(|it| it.is_irreplaceable);
        let [own, other] = [self, witness].map(|plan| {
            let changes = (plan.component(name).into_iter()).flat_map(ComponentPlan::changes);
            Vec::from_iter(changes.map(|it| (&it.id, it.action)))
        });
        !is_invalid && !may_be_irreplaceable && own == other
    }

    /// Drops each verdict on made-up values that the witness lacks. Gives whether any is left.
    pub(crate) fn confirm_by(&mut self, witness: &Self) -> bool {
        let made_up = self.components.iter().filter(|it| it.has_stand_ins());
        let names: BTreeSet<_> = made_up.map(|it| it.name.clone()).collect();
        let varying = names.iter().flat_map(|it| self.varying(witness, it));
        let varying: BTreeSet<_> = varying.map(|it| it.desired.id.clone()).collect();
        let (testimony, mut is_any_left) = (witness.findings(), false);
        let mut confirm = |finding: &mut Finding| {
            let is_made_up = finding.component.iter().any(|it| names.contains(it));
            if !is_verdict(finding.check) || finding.is_error() && !is_made_up {
                return true;
            }
            let mut others = testimony.iter().map(|it| &it.diagnostic.message);
            if !others.any(|it| *it == finding.diagnostic.message) {
                return false;
            }
            is_any_left |= is_made_up;
            // The server does not always quote the value that it refuses.
            if finding.is_error() && finding.object.iter().any(|it| varying.contains(it)) {
                finding.diagnostic = finding.diagnostic.clone().into_warning().help(
                    "it was tried with a made-up value for an output, and is tried again once that is known",
                );
            }
            true
        };
        self.findings.retain_mut(&mut confirm);
        for plan in &mut self.components {
            plan.findings.retain_mut(&mut confirm);
        }
        is_any_left
    }

    /// The component's objects that depend on a made-up value.
    fn varying<'a>(
        &'a self,
        witness: &'a Self,
        name: &str,
    ) -> impl Iterator<Item = &'a ObjectPlan> {
        let [own, others] =
            [self, witness].map(|it| it.component(name).into_iter().flat_map(|it| &it.objects));
        let others = BTreeMap::from_iter(others.map(|it| (&it.desired.id, &it.desired.body)));
        own.filter(move |it| others.get(&it.desired.id) != Some(&&it.desired.body))
    }
}

/// Whether it judges what an object or a value says, and changes nothing in the plan.
fn is_verdict(check: Check) -> bool {
    matches!(
        check,
        Check::Rejected
            | Check::PodRefused
            | Check::QuotaExceeded
            | Check::MissingReference
            | Check::Unschedulable
            | Check::ImageNotFound
            | Check::UnreadValue
            | Check::NoEndpoints
    )
}
