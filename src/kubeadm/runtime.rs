//! Which container runtime each host is to get. No I/O.

use std::fmt;

use semver::Version;

use super::facts::Facts;
use super::layout::{Layout, Machine};
use super::spec::Settings;
use super::systems;
use crate::releases::RELEASES;

/// The value of `containerd_version` that leaves each host the one that it has.
const INSTALLED: &str = "installed";

pub struct Runtime {
    /// With runc's version. `None` on a host that keeps its own, and lacks only the plugins.
    pub containerd: Option<(Version, Version)>,
    pub cni_plugins: Version,
}

impl Runtime {
    /// `None` if the host stays as it is. A member's changes only in an upgrade, or if the config
    /// names another, so a newer stackctl drains nothing.
    pub fn wanted(layout: &Layout, machine: &Machine) -> Option<Self> {
        let (settings, facts) = (&layout.spec.settings, &machine.facts);
        let pinned = RELEASES.runtime(&layout.version)?;
        let mut runtime = Self {
            containerd: None,
            cni_plugins: pinned.cni_plugins.clone(),
        };
        if keeps_its_own(settings, facts) {
            return (!machine.is_member && !facts.has_cni_plugins).then_some(runtime);
        }
        let written = written_version(settings);
        let is_upgrade = (facts.configured.iter()).any(|it| it.version != layout.version);
        let is_due = match &written {
            Some(version) => is_upgrade || !facts.runtime.starts_with(&name_of(version)),
            None => is_upgrade && facts.containerd.as_ref() <= Some(&pinned.containerd),
        };
        let containerd = written.unwrap_or_else(|| pinned.containerd.clone());
        runtime.containerd = Some((containerd, pinned.runc.clone()));
        (!machine.is_member || is_due && facts.runtime != runtime.name()).then_some(runtime)
    }

    /// That of its folder on a host, and the host's note.
    pub fn name(&self) -> String {
        let containerd = self.containerd.as_ref();
        let start = containerd.map(|(it, runc)| format!("{}runc-{runc}_", name_of(it)));
        format!("{}cni-{}", start.unwrap_or_default(), self.cni_plugins)
    }
}

impl fmt::Display for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((containerd, runc)) = &self.containerd {
            write!(formatter, "containerd {containerd}, runc {runc} and ")?;
        }
        write!(formatter, "the CNI plugins {}", self.cni_plugins)
    }
}

fn name_of(containerd: &Version) -> String {
    format!("containerd-{containerd}_")
}

pub(super) fn written_version(settings: &Settings) -> Option<Version> {
    settings.containerd_version.as_ref()?.parse().ok()
}

pub(super) fn keeps_its_own(settings: &Settings, facts: &Facts) -> bool {
    settings.containerd_version.as_deref() == Some(INSTALLED)
        || systems::find(&facts.system).is_some_and(|it| it.has_runtime)
}

/// The version that the host runs once the plan is carried out.
pub(super) fn containerd_afterwards(layout: &Layout, machine: &Machine) -> Option<Version> {
    let new = Runtime::wanted(layout, machine).and_then(|it| it.containerd);
    (new.map(|(version, _)| version)).or_else(|| machine.facts.containerd.clone())
}
