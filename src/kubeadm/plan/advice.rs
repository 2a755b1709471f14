//! What is amiss on hosts that can be used all the same.

use std::collections::BTreeMap;

use jiff::Timestamp;
use semver::Version;

use crate::diagnostic::Diagnostic;
use crate::kubeadm::layout::{Layout, Machine};
use crate::kubeadm::runtime;
use crate::kubeadm::spec::UPDATE_OPERATOR;
use crate::releases::{RELEASES, has_passed};

/// A clock is read at the end of an SSH session, which a busy machine takes some seconds to close.
const NOTABLE_SECONDS: i64 = 10;
const HARMFUL_SECONDS: i64 = 60;

/// What gets no more patches, or is not known to work.
pub(super) fn ageing(layout: &Layout, now: Timestamp) -> Vec<Diagnostic> {
    let kubernetes = &layout.version;
    let end = RELEASES.of(kubernetes).map(|it| it.end_of_support(None));
    let ended = end.filter(|it| has_passed(it, now)).map(|end| {
        Diagnostic::warning(format!("Kubernetes 1.{} has had no security fixes since {end}", kubernetes.minor))
            .help("raise `kubernetes_version`, one minor version at a time; `stackctl outdated` shows the next")
    });
    let mut hosts: BTreeMap<Version, Vec<&str>> = BTreeMap::new();
    for machine in &layout.machines {
        if let Some(version) = runtime::containerd_afterwards(layout, machine) {
            hosts.entry(version).or_default().push(&machine.host.name);
        }
    }
    let of_containerd = |(version, hosts): (Version, Vec<&str>)| {
        let fault = match RELEASES.end_of_containerd(&version) {
            _ if !RELEASES.is_tested(kubernetes, &version) => {
                format!(
                    "is not among those that its makers test with Kubernetes 1.{}",
                    kubernetes.minor
                )
            }
            Some(end) if has_passed(end, now) => format!("has had no security fixes since {end}"),
            _ => return None,
        };
        let pinned = &RELEASES.runtime(kubernetes)?.containerd;
        let warning = Diagnostic::warning(format!(
            "containerd {version} on {} {fault}",
            hosts.join(", ")
        ));
        Some(warning.help(format!(
            "set `containerd_version = \"{pinned}\"` to swap it now; left out, it is swapped with the next upgrade. Flatcar updates its own"
        )))
    };
    let of_runtimes = hosts.into_iter().filter_map(of_containerd);
    ended.into_iter().chain(of_runtimes).collect()
}

pub(super) fn reboots(layout: &Layout) -> Option<Diagnostic> {
    let mut machines = layout.machines.iter();
    let first =
        machines.find(|it| it.facts.system == "flatcar" && !layout.spec.has_update_operator)?;
    let message = format!("nothing reboots {} into Flatcar's updates", first.host.name);
    Some(Diagnostic::warning(message).help(format!("add `component \"{UPDATE_OPERATOR}\" {{}}`")))
}

pub(super) fn groups(layout: &Layout) -> Option<Diagnostic> {
    let settings = &layout.spec.settings;
    let is_meant = settings.oidc_groups_prefix.is_some() || settings.oidc_issuer_url.is_none();
    (layout.oidc_groups_prefix.is_empty() && !is_meant).then(|| {
        Diagnostic::warning("OIDC groups have no prefix here, so one named `system:masters` would administer the cluster")
            .help("bind your roles to `oidc:GROUP` too, and then set `oidc_groups_prefix = \"oidc:\"`")
    })
}

/// An error only where a host is about to join: certificates and tokens are checked against the clock.
pub(super) fn clocks(layout: &Layout) -> Result<Option<Diagnostic>, Diagnostic> {
    let offset = |machine: &&Machine| machine.facts.seconds_ahead;
    let machines = layout.machines.iter();
    let (Some(behind), Some(ahead)) = (
        machines.clone().min_by_key(offset),
        machines.max_by_key(offset),
    ) else {
        return Ok(None);
    };
    let seconds = offset(&ahead) - offset(&behind);
    let finding = Diagnostic::error(format!(
        "the clock of {} is {seconds} seconds ahead of that of {}",
        ahead.host.name, behind.host.name
    ))
    .help("run an NTP client, such as systemd-timesyncd, on every host");
    if seconds >= HARMFUL_SECONDS && layout.machines.iter().any(|machine| !machine.is_member) {
        return Err(finding);
    }
    Ok((seconds >= NOTABLE_SECONDS).then(|| finding.into_warning()))
}
