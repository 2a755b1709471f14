//! Whether a machine may be used, and at which address.

use std::net::Ipv4Addr;

use crate::diagnostic::Diagnostic;
use crate::kubeadm::facts::{Facts, Phase};
use crate::kubeadm::layout::{Layout, Machine};
use crate::kubeadm::spec::{API_PORT, Host, KUBELET_PORT, Spec};
use crate::kubeadm::survey::Survey;
use crate::kubeadm::{runtime, systems};
use crate::releases::RELEASES;

const CONTROLLER_PORTS: [u16; 6] = [KUBELET_PORT, API_PORT, 2379, 2380, 10257, 10259];
const WORKER_PORTS: [u16; 1] = [KUBELET_PORT];
/// kubeadm's own minimums for a controller.
const LEAST_PROCESSORS: u32 = 2;
const LEAST_MEGABYTES: u64 = 1700;

/// The advice depends on what the other hosts show of the cluster.
pub(super) fn unreachable(spec: &Spec, survey: &Survey, host: &Host, reason: &str) -> Diagnostic {
    let error = Diagnostic::error(format!("cannot use the host {host}: {reason}"));
    let has_members = (survey.answers())
        .any(|(_, facts)| facts.phase == Phase::Joined && facts.identity_in(spec).is_some());
    let skip = format!(
        "to go on without it for now, set `skip_hosts = [\"{}\"]`",
        host.name
    );
    let error = match (survey.leader(spec), has_members) {
        (None, false) => error.help("check that it runs, and its address and SSH login"),
        (None, true) if host.is_controller() => error.help(
            "start it; if it is lost, list a fresh host in its place and run `stackctl cluster restore`",
        ),
        _ if host.resource.is_some() => error.help(skip),
        _ => error
            .help(skip)
            .help("if it is gone for good, delete its block, and it is removed from the cluster"),
    };
    match host.resource {
        Some(_) => {
            error.help("if Terraform must change something first, apply with --infrastructure-only")
        }
        None => error,
    }
}

/// Why the controller cannot hold the virtual address, if so.
pub(super) fn for_virtual_ip(spec: &Spec, machine: &Machine) -> Option<Diagnostic> {
    let host = &machine.host;
    let address = spec.virtual_ip.filter(|_| host.is_controller())?;
    let (_, subnet) = machine.interface()?;
    let cause = if machine.facts.system == "flatcar" {
        "Flatcar has no keepalived; give kube-vip in `static_pods` instead".to_owned()
    } else if address == machine.private_address {
        "that is its own address".to_owned()
    } else if !subnet.contains(&address)
        || [subnet.network(), subnet.broadcast()].contains(&address)
    {
        format!(
            "that is not a usable address in its subnet {}",
            subnet.trunc()
        )
    } else {
        return None;
    };
    let message = format!("the controller {host} cannot hold the `virtual_ip` {address}: {cause}");
    Some(Diagnostic::error(message))
}

/// Why its kubelet would not start, if so.
pub(super) fn for_runtime(layout: &Layout, machine: &Machine) -> Option<Diagnostic> {
    let (kubernetes, host) = (&layout.version, &machine.host);
    let containerd = runtime::containerd_afterwards(layout, machine)?;
    (!RELEASES.can_start(kubernetes, &containerd)).then(|| {
        Diagnostic::error(format!("Kubernetes {kubernetes} cannot start with containerd {containerd}, which the host {host} keeps"))
            .help("leave `containerd_version` out, or upgrade the host's own containerd to version 2 first")
    })
}

/// Why the machine is not this cluster's to change, if so.
pub(super) fn foreign(spec: &Spec, host: &Host, facts: &Facts) -> Option<Diagnostic> {
    if let Some(other) = facts
        .identity
        .as_ref()
        .filter(|identity| !identity.is_of(spec))
    {
        let message = format!(
            "the host {host} is part of another cluster: `{}` of stack `{}`",
            other.cluster, other.stack
        );
        return Some(Diagnostic::error(message).help(
            "remove it from that cluster first; if you renamed this cluster or its stack, restore the name",
        ));
    }
    (facts.phase == Phase::Outside && !facts.traces.is_empty()).then(|| {
        Diagnostic::error(format!(
            "the host {host} is part of another cluster, or was: it has {}",
            facts.traces.join(", ")
        ))
        .help("stackctl cannot take over an existing Kubernetes installation; reset the machine, and remove its kubelet")
    })
}

/// What keeps a machine from joining.
pub(super) fn shortcomings(spec: &Spec, host: &Host, facts: &Facts) -> Vec<String> {
    let mut found = facts.shortcomings.clone();
    if systems::find(&facts.system).is_none() {
        let known = systems::ids().join(", ");
        found.push(format!(
            "it runs {:?}, which is none of {known}",
            facts.system
        ));
    }
    if runtime::keeps_its_own(&spec.settings, facts) && facts.containerd.is_none() {
        found.push("it has no containerd of its own to keep".to_owned());
    }
    if !facts.has_systemd {
        found.push("it does not run systemd".to_owned());
    }
    if facts.release_architecture().is_none() {
        found.push(format!(
            "its processor is {}, not x86_64 or aarch64",
            facts.architecture
        ));
    }
    let megabytes = facts.memory_kilobytes / 1024;
    if host.is_controller() && facts.processors < LEAST_PROCESSORS && !is_waived(spec, "NumCPU") {
        found.push(format!(
            "a controller needs {LEAST_PROCESSORS} processors, and it has {}",
            facts.processors
        ));
    }
    if host.is_controller() && megabytes < LEAST_MEGABYTES && !is_waived(spec, "Mem") {
        found.push(format!(
            "a controller needs {LEAST_MEGABYTES} MiB of memory, and it has {megabytes}"
        ));
    }
    // In any other phase they are ours, and are freed before it joins.
    if facts.phase == Phase::Outside {
        let ports: &[u16] = if host.is_controller() {
            &CONTROLLER_PORTS
        } else {
            &WORKER_PORTS
        };
        let taken = ports.iter().filter(|port| facts.listening.contains(port));
        found.extend(taken.map(|port| format!("something listens on port {port}")));
    }
    found
}

fn is_waived(spec: &Spec, check: &str) -> bool {
    let patch = spec.settings.kubeadm_patches.get("InitConfiguration");
    let ignored =
        patch.and_then(|patch| patch["nodeRegistration"]["ignorePreflightErrors"].as_array());
    let mut ignored = ignored
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_str());
    ignored.any(|name| name.eq_ignore_ascii_case(check) || name == "all")
}

/// `joined_at` is the address that a member has in the cluster.
pub(super) fn private_address(
    spec: &Spec,
    host: &Host,
    facts: &Facts,
    joined_at: Option<Ipv4Addr>,
) -> Result<Ipv4Addr, Diagnostic> {
    let refuse =
        |cause: String, help| Diagnostic::error(format!("the host {host} {cause}")).help(help);
    let own = host
        .address
        .parse()
        .ok()
        .filter(|address| facts.addresses.contains(address));
    let Some(address) = host
        .private_address
        .or(joined_at)
        .or(own)
        .or(facts.default_address)
    else {
        let cause = "has no IPv4 default route to take its address from".to_owned();
        return Err(refuse(cause, "set its `private_address`"));
    };
    if let Some(old) = joined_at.filter(|old| *old != address) {
        return Err(refuse(
            format!("joined with the private address {old}, which cannot become {address}"),
            "remove the host from the cluster, then add it again",
        ));
    }
    if !facts.addresses.contains(&address) {
        let present: Vec<_> = facts.addresses.iter().map(Ipv4Addr::to_string).collect();
        return Err(refuse(
            format!(
                "does not have the private address {address}, but [{}]",
                present.join(", ")
            ),
            "a node's address must be on one of its interfaces, and must not change",
        ));
    }
    let settings = &spec.settings;
    for (name, network) in [
        ("pod_cidr", settings.pod_cidr),
        ("service_cidr", settings.service_cidr),
    ] {
        if network.contains(&address) {
            let cause = format!("has the address {address}, which is inside `{name}` {network}");
            return Err(refuse(
                cause,
                "choose a range that the hosts' network does not use",
            ));
        }
    }
    Ok(address)
}
