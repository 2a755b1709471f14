//! What must happen to each host: a pure function of the config and a survey.

mod advice;
mod departures;
mod quorum;
mod resolve;
mod restore;
mod sequence;
mod step;
mod suitability;

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

pub(crate) use resolve::check_ownership;
pub(crate) use restore::still_answers;
pub(crate) use step::Removal;
pub use step::{Action, Step};

use super::facts::Facts;
use super::layout::Layout;
use super::programs;
use super::runtime::Runtime;
use super::spec::{Host, Spec};
use super::survey::Survey;
use crate::diagnostic::Diagnostic;
use crate::releases::RELEASES;

#[derive(Clone, Default)]
pub struct HostsPlan {
    /// In order.
    pub steps: Vec<Step>,
    pub warnings: Vec<Diagnostic>,
    /// Why it may be shown, but not carried out.
    pub objections: Vec<Diagnostic>,
    /// The data that it loses, which needs the user's consent.
    pub losses: Vec<Diagnostic>,
    /// What each host's drain would run into, a line each.
    pub remarks: BTreeMap<String, Vec<String>>,
    /// `None` unless the plan builds or changes a cluster.
    pub layout: Option<Layout>,
    /// The hosts that are removed, reset or have their certificates renewed, by name.
    pub subjects: BTreeMap<String, Host>,
}

impl HostsPlan {
    /// Makes the hosts match the config.
    pub fn converge(spec: &Spec, survey: &Survey) -> Result<Self> {
        let Some(layout) = resolve::layout(spec, survey)? else {
            return Ok(Self::default());
        };
        let etcd = survey
            .leader(spec)
            .map_or(&[][..], |(_, facts)| &facts.etcd_members);
        let departures = departures::find(&layout, survey, etcd)?;
        let mut plan = Self::default();
        if survey.api_is_down {
            let half_joined = survey.half_joined(spec);
            let mut first = departures.clone();
            first.retain(|departure| half_joined.contains(&departure.host.name));
            plan.steps = sequence::removals(&layout, survey, etcd, &first)?;
            let message = format!(
                "no API server is ready, so this plan only takes out {}, which did not finish joining",
                half_joined.join(", ")
            );
            (plan.warnings).push(Diagnostic::warning(message).help("apply again for the rest"));
        } else {
            plan.steps = sequence::steps(&layout, survey, etcd, &departures)?;
        }
        let leaving = departures.into_iter().map(|departure| departure.host);
        plan.subjects = leaving.map(|host| (host.name.clone(), host)).collect();
        plan.take_layout(layout)?;
        if let Some(name) = plan.removed_controllers().next() {
            check_unprotected(spec, survey, &format!("removing the controller {name}"))?;
        }
        Ok(plan)
    }

    /// Resets every host of the cluster. It needs no API.
    pub fn destroy(spec: &Spec, survey: &Survey) -> Result<Self> {
        check_unprotected(spec, survey, "destroying it")?;
        let mut plan = Self::default();
        // A listed host that is somebody else's is left alone, but one that is silent may be ours.
        let silent = survey
            .listed
            .iter()
            .filter(|sighting| match &sighting.facts {
                Ok(facts) => facts.identity_in(spec).is_some(),
                Err(_) => true,
            });
        let ours = Survey {
            listed: silent.cloned().collect(),
            ..Survey::default()
        };
        resolve::check_ownership(spec, &ours).or_value(())?;
        let foreign = survey
            .answers()
            .filter_map(|(host, facts)| suitability::foreign(spec, host, facts));
        plan.warnings.extend(
            foreign
                .map(|found| Diagnostic::warning(format!("{}; it is left alone", found.message))),
        );

        let mut hosts: Vec<_> = ours
            .answers()
            .map(|(host, facts)| as_joined(host, facts))
            .collect();
        for recorded in survey.hosts_to_look_for(spec) {
            match departures::whereabouts(spec, survey, recorded) {
                (host, Ok(_)) => hosts.push(host),
                (host, Err(reason)) => plan.warnings.push(Diagnostic::warning(format!(
                    "the host {host} is no longer listed, and is not reset: {reason}"
                ))),
            }
        }
        // The listed controllers go last, as a run that continues finds the others through them.
        hosts.sort_by_key(|host| {
            (
                host.is_controller(),
                spec.hosts.iter().any(|it| it.has_login_of(host)),
            )
        });
        hosts
            .into_iter()
            .for_each(|host| plan.add(host, Action::Reset));
        Ok(plan)
    }

    /// Renews each controller's certificates. It needs no API.
    pub fn rotate(spec: &Spec, survey: &Survey) -> Result<Self> {
        let mut controllers = survey.clone();
        controllers
            .listed
            .retain(|sighting| sighting.host.is_controller());
        resolve::check_ownership(spec, &controllers).or_value(())?;
        let mut plan = Self::default();
        for (host, _) in controllers.controllers(spec) {
            plan.add(host.clone(), Action::RenewCertificates);
        }
        Ok(plan)
    }

    pub fn removals(mut self) -> Self {
        self.steps
            .retain(|step| matches!(step.action, Action::Remove(_) | Action::ReleaseVirtualIp));
        self
    }

    /// What a step does, a line each.
    pub fn describe(&self, step: &Step) -> Vec<String> {
        let layout = self.layout.as_ref();
        let version = layout.map_or(&RELEASES.new_hosts_get, |it| &it.version);
        let mut lines = step.action.describe(version);
        if let Some((layout, machine)) = layout.and_then(|it| Some((it, it.machine(&step.host)?))) {
            let verb = match step.action {
                Action::Prepare {
                    installs_programs: true,
                } if machine.is_member => {
                    lines.retain(|_| programs::lacks_kubernetes(layout, machine));
                    Some("download")
                }
                Action::Prepare {
                    installs_programs: true,
                } => Some("install"),
                Action::Upgrade { .. } | Action::SwapRuntime => {
                    Some("swap its container runtime for")
                }
                _ => None,
            };
            let runtime = Runtime::wanted(layout, machine);
            lines.extend(verb.zip(runtime).map(|(verb, it)| format!("{verb} {it}")));
        }
        if matches!(
            step.action,
            Action::Upgrade { .. } | Action::SwapRuntime | Action::Remove(_)
        ) {
            lines.extend(self.remarks.get(&step.host).into_iter().flatten().cloned());
        }
        if matches!(&step.action, Action::Remove(it) if it.lost_because.is_none())
            && self
                .subjects
                .get(&step.host)
                .is_some_and(Host::is_controller)
        {
            lines.push("delete its snapshots of etcd, which hold the cluster's keys".into());
        }
        lines
    }

    pub fn renews_certificates_of(&self, host: &str) -> bool {
        (self.steps.iter()).any(|it| it.host == host && it.action.renews_certificates())
    }

    pub fn removed_controllers(&self) -> impl Iterator<Item = &str> {
        self.steps
            .iter()
            .filter_map(|step| match &step.action {
                Action::Remove(_) => self
                    .subjects
                    .get(&step.host)
                    .filter(|host| host.is_controller()),
                _ => None,
            })
            .map(|host| host.name.as_str())
    }

    fn take_layout(&mut self, layout: Layout) -> Result<()> {
        self.warnings.extend(advice::clocks(&layout)?);
        (self.warnings).extend(advice::ageing(&layout, Timestamp::now()));
        self.warnings.extend(advice::reboots(&layout));
        self.warnings.extend(advice::groups(&layout));
        self.layout = Some(layout);
        Ok(())
    }

    fn add(&mut self, host: Host, action: Action) {
        self.steps.push(Step {
            host: host.name.clone(),
            action,
        });
        self.subjects.insert(host.name.clone(), host);
    }
}

fn check_unprotected(spec: &Spec, survey: &Survey, doing: &str) -> Result<(), Diagnostic> {
    if spec.protect || survey.record(spec).is_some_and(|record| record.protect) {
        let message = format!(
            "cluster `{}` is protected, so {doing} is refused",
            spec.cluster
        );
        return Err(Diagnostic::error(message)
            .help("set `protect = false` and apply that change alone first"));
    }
    Ok(())
}

/// The role that counts is the one that it has, not the one that the config gives it now.
fn as_joined(host: &Host, facts: &Facts) -> Host {
    let mut host = host.clone();
    host.role = facts
        .identity
        .as_ref()
        .map_or(host.role, |identity| identity.role);
    host
}
