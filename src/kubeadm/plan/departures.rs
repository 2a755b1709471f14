//! Which hosts leave the cluster, and how.

use super::step::Removal;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubeadm::facts::{EtcdMember, Facts, Phase};
use crate::kubeadm::layout::{Layout, Machine};
use crate::kubeadm::node::Node;
use crate::kubeadm::spec::{Host, Spec};
use crate::kubeadm::survey::Survey;

#[derive(Clone)]
pub(super) struct Departure {
    /// As the cluster knows it, with the login that reaches it now.
    pub host: Host,
    /// `None` if the machine is lost.
    pub facts: Option<Facts>,
    pub removal: Removal,
    /// A host that joins needs its name, its address or its machine.
    pub is_in_the_way: bool,
}

pub(super) fn find(
    layout: &Layout,
    survey: &Survey,
    etcd: &[EtcdMember],
) -> Result<Vec<Departure>, Diagnostics> {
    let spec = &layout.spec;
    let recorded = survey
        .record(spec)
        .map_or_else(Vec::new, |record| record.hosts);
    let mut refusals = Diagnostics::default();
    for Machine { host, .. } in layout.machines.iter().filter(|machine| !machine.is_member) {
        if survey.nodes.contains_key(&host.name)
            && recorded.iter().all(|known| known.name != host.name)
        {
            let message = format!(
                "the cluster has a node named {} that stackctl did not join",
                host.name
            );
            refusals.push(
                Diagnostic::error(message).help("give the host another name, or delete that node"),
            );
        }
    }
    let stays = |host: &Host| {
        spec.skips(&host.name)
            || layout
                .machine(&host.name)
                .is_some_and(|machine| machine.is_member)
    };
    let leaving = recorded.into_iter().filter(|host| !stays(host));
    let departures = leaving
        .filter_map(|host| {
            refusals
                .keep(departure(layout, survey, etcd, host))
                .flatten()
        })
        .collect();
    refusals.or_value(departures)
}

fn departure(
    layout: &Layout,
    survey: &Survey,
    etcd: &[EtcdMember],
    recorded: Host,
) -> Result<Option<Departure>, Diagnostic> {
    let node = survey.nodes.get(&recorded.name);
    let at = recorded
        .private_address
        .filter(|_| recorded.is_controller());
    let etcd_member = etcd
        .iter()
        .find(|member| at.is_some_and(|address| member.is_at(address)));
    let (host, found) = whereabouts(&layout.spec, survey, recorded);

    // A host that got nowhere last time simply tries again.
    let tries_again = layout.machine(&host.name).is_some_and(|machine| {
        machine.host.has_login_of(&host)
            && machine.host.role == host.role
            && machine.facts.phase != Phase::Joined
    });
    if tries_again && node.is_none() && etcd_member.is_none() {
        return Ok(None);
    }
    let is_alive = node.is_some_and(Node::is_alive);
    if let (Err(reason), true) = (&found, is_alive) {
        return Err(Diagnostic::error(format!(
            "the node {} still runs, but its host cannot be reset: {reason}",
            host.name
        ))
        .help("restore SSH access to the host; or switch it off, and wait a minute until its node is NotReady"));
    }
    let is_in_the_way = layout.machines.iter().any(|machine| {
        machine.host.name == host.name
            || machine.host.has_login_of(&host)
            || Some(machine.private_address) == host.private_address
    });
    Ok(Some(Departure {
        removal: Removal {
            // The pods of a dead node never finish stopping. They go with the node.
            drains: is_alive,
            etcd_member: etcd_member.map(|member| member.id.clone()),
            lost_because: found.as_ref().err().cloned(),
        },
        facts: found.ok().cloned(),
        is_in_the_way,
        host,
    }))
}

/// Finds the machine that says it is this host. No other is ever reset in its place.
pub(super) fn whereabouts<'a>(
    spec: &Spec,
    survey: &'a Survey,
    mut recorded: Host,
) -> (Host, Result<&'a Facts, String>) {
    let mut reason = "the machine at its address is no longer that host".to_owned();
    for sighting in survey.listed.iter().chain(&survey.unlisted) {
        match &sighting.facts {
            Ok(facts)
                if facts
                    .identity_in(spec)
                    .is_some_and(|it| it.name == recorded.name) =>
            {
                let login = sighting.host.clone();
                recorded.address = login.address;
                recorded.ssh_port = login.ssh_port;
                recorded.ssh_user = login.ssh_user;
                recorded.provider_id = login.provider_id;
                recorded.host_key = login.host_key;
                return (recorded, Ok(facts));
            }
            Err(failure) if sighting.host.has_login_of(&recorded) => reason.clone_from(failure),
            _ => {}
        }
    }
    (recorded, Err(reason))
}
