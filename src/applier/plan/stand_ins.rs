//! A component that awaits an output is planned with made-up values, which may be all that the server
//! or a check objects to. So a finding counts only if a plan with other values has it too. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::check::RIGHTS_REMEDY;
use super::model::{ComponentPlan, ComponentsPlan, ObjectPlan, blamed};
use crate::diagnostic::{Diagnostic, Diagnostics, Severity};
use crate::object::builtin;
use crate::plan::{Check, Finding};
use crate::stack::{Component, StandIns};

/// What keeps both plans from showing a component, as warnings. A value that it checks may be the cause.
pub(crate) fn common_errors(plans: [&Result<ComponentsPlan>; 2]) -> Vec<Finding> {
    let [own, others] = plans.map(|plan| match plan {
        Ok(plan) => Vec::from_iter(
            plan.invalid_with_stand_ins()
                .map(|it| it.diagnostic.clone()),
        ),
        Err(error) => Vec::from_iter(Diagnostics::from_error(error)),
    });
    let is_common = |own: &Diagnostic| others.iter().any(|it| it.message == own.message);
    let help = "it was tried with made-up values for the outputs that are not known yet; unless they are the cause, it will fail in its turn";
    (own.into_iter().filter(is_common))
        .map(|it| it.into_warning().help(help).into())
        .collect()
}

/// The components because of which there is no plan.
pub(crate) fn unrendered(plan: &Result<ComponentsPlan>, all: &[Component]) -> Vec<String> {
    let errors = plan
        .as_ref()
        .err()
        .into_iter()
        .flat_map(Diagnostics::from_error);
    let errors = errors.filter(|it| it.severity == Severity::Error);
    Vec::from_iter(errors.filter_map(|it| Some(blamed(&it, all)?.name.clone())))
}

impl ComponentsPlan {
    /// Whether it has the component's objects, with made-up values.
    pub(crate) fn shows(&self, name: &str) -> bool {
        let mut errors = self.invalid_with_stand_ins();
        self.component(name)
            .is_some_and(ComponentPlan::has_stand_ins)
            && !errors.any(|it| it.component.as_deref() == Some(name))
    }

    fn invalid_with_stand_ins(&self) -> impl Iterator<Item = &Finding> {
        let of_components = self.components.iter().flat_map(|it| &it.findings);
        (self.findings.iter().chain(of_components)).filter(|it| {
            let mut plan = it.component.iter().flat_map(|it| self.component(it));
            it.check == Check::Invalid && plan.any(ComponentPlan::has_stand_ins)
        })
    }

    /// Whether the same happens to the component's objects in both plans.
    pub(crate) fn agrees_with(&self, witness: &Self, name: &str) -> bool {
        let [own, other] = [self, witness].map(|plan| {
            let changes = (plan.component(name).into_iter()).flat_map(ComponentPlan::changes);
            Vec::from_iter(changes.map(|it| (&it.id, it.action)))
        });
        own == other && !self.varying(witness, name).any(|it| it.is_irreplaceable)
    }

    /// Drops each verdict on made-up values that the witness lacks.
    pub(crate) fn confirm_by(&mut self, witness: &Self, stand_ins: StandIns) {
        let made_up = self.components.iter().filter(|it| it.has_stand_ins());
        let (judged, unjudged): (BTreeSet<_>, BTreeSet<_>) =
            (made_up.map(|it| it.name.clone())).partition(|it| witness.shows(it));
        let varying = judged.iter().flat_map(|it| self.varying(witness, it));
        let varying: BTreeSet<_> = varying.map(|it| it.desired.id.clone()).collect();
        let testimony = witness.findings();
        // A template that does not quote a text makes a number of it, and the server looks no further.
        let unfit = (testimony.iter())
            .filter(|it| it.check == Check::Rejected && matches!(stand_ins, StandIns::Numbers));
        let unfit = BTreeSet::from_iter(unfit.flat_map(|it| &it.object));
        let mut confirm = |finding: &mut Finding| {
            let is_of =
                |names: &BTreeSet<String>| finding.component.iter().any(|it| names.contains(it));
            if !is_verdict(finding.check)
                || is_of(&unjudged)
                || finding.object.iter().any(|it| unfit.contains(it))
                || finding.is_error() && !is_of(&judged)
            {
                return true;
            }
            let mut others = testimony.iter().map(|it| &it.diagnostic.message);
            if !others.any(|it| *it == finding.diagnostic.message) {
                return false;
            }
            let holds_an_output = finding.object.iter().any(|it| varying.contains(it));
            let is_doubtful =
                holds_an_output && !quotes_its_cause(finding) || may_be_derived(finding);
            if finding.is_error() && is_doubtful {
                finding.diagnostic = finding.diagnostic.clone().into_warning().help(
                    "it may depend on an output that is not known yet; unless that is the cause, it will fail in its turn",
                );
            }
            true
        };
        self.findings.retain_mut(&mut confirm);
        for plan in &mut self.components {
            plan.findings.retain_mut(&mut confirm);
        }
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
    check == Check::Rejected || check.is_ignorable() && check != Check::StillInUse
}

/// A template that picks a part out of any made-up value gets zero or nothing. And a field may be
/// refused for not matching one that is made up.
fn may_be_derived(refusal: &Finding) -> bool {
    const WORDS: [&str; 4] = [
        "value: 0:",
        "value: \"\"",
        "Required value",
        "does not match template",
    ];
    WORDS
        .iter()
        .any(|it| refusal.diagnostic.message.contains(it))
}

/// A refusal that quotes the same value, field, standard or right in every plan is not about a made-up one. That of a
/// CRD's rule quotes only the value's type.
fn quotes_its_cause(refusal: &Finding) -> bool {
    let says = |words| refusal.diagnostic.message.contains(words);
    let is_built_in = refusal
        .object
        .iter()
        .any(|it| builtin::is_group(&it.api_group));
    says("Unsupported value: ")
        || says("not declared in schema")
        || says("violates PodSecurity")
        || says("the Pod Security level")
        || refusal.diagnostic.help.iter().any(|it| it == RIGHTS_REMEDY)
        || is_built_in && says("Invalid value: ")
}
