//! What a plan's steps would run into, found out before any host is changed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};

use super::api;
use super::drain::{self, Drain, Obstacles, Purpose};
use super::extras::Extra;
use super::layout::{Layout, Machine};
use super::plan::{Action, HostsPlan};
use super::remote::Remote;
use super::script::Script;
use super::spec::{API_PORT, ETCD_PORTS, Host, KUBELET_PORT};
use super::survey::Survey;
use super::volumes::Volume;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubernetes::Client;

const MOST_AT_ONCE: usize = 20;
const NAMES_IN_A_LINE: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Open,
    Refused,
    Silent,
}

/// Adds to the plan what would hold each drain up.
pub(super) async fn note_obstacles(
    plan: &mut HostsPlan,
    remote: &Remote,
    client: &Client,
) -> Result<()> {
    let operations = &remote.spec.operations;
    for step in plan.steps.clone() {
        let purpose = match &step.action {
            Action::Upgrade { .. } | Action::SwapRuntime => Purpose::Upgrade,
            Action::Remove(removal) if removal.drains => Purpose::Removal,
            _ => continue,
        };
        let drain = Drain::new(client, &step.host, purpose, operations);
        let Obstacles {
            unowned,
            budgets,
            staying,
        } = drain.obstacles().await?;
        let (host, timeout) = (&step.host, operations.drain_timeout);
        let mut lines = Vec::new();
        if !unowned.is_empty() {
            let pods = unowned.join(", ");
            lines.push(match drain.force {
                true => format!("delete these pods for good, as no controller owns them: {pods}"),
                false => format!(
                    "blocked by pods that no controller owns, and so would not come back: {pods}"
                ),
            });
            (plan.objections)
                .extend((!drain.force).then(|| drain::unowned_refusal(host, &unowned)));
        }
        for budget in budgets {
            let then = if drain.force { "deletes them" } else { "fails" };
            let text = format!(
                "the disruption budget {budget} lets none of its pods go; after {timeout} the drain {then}"
            );
            plan.warnings
                .push(Diagnostic::warning(format!("on {host}, {text}")));
            lines.push(text);
        }
        if !staying.is_empty() {
            let pods = abridged(&staying);
            lines.push(format!(
                "leave running the pods that no other node takes: {pods}"
            ));
        }
        plan.remarks.insert(step.host, lines);
    }
    Ok(())
}

/// Adds to the plan the volumes that go with each host that it removes.
pub(super) async fn note_volumes(
    plan: &mut HostsPlan,
    survey: &Survey,
    client: &Client,
) -> Result<()> {
    let removals = (plan.steps.iter()).filter(|it| matches!(it.action, Action::Remove(_)));
    let removed = Vec::from_iter(removals.map(|it| it.host.clone()));
    if removed.is_empty() {
        return Ok(());
    }
    let volumes: Vec<Volume> = api::list(client, "/api/v1/persistentvolumes").await?;
    for host in removed {
        let local = volumes
            .iter()
            .filter(|it| it.is_only_on(&host, &survey.nodes));
        let local = Vec::from_iter(local.map(Volume::to_string));
        if local.is_empty() {
            continue;
        }
        let message = format!(
            "removing {host} needs --allow-replace: the cluster loses the local volumes {}",
            abridged(&local)
        );
        let help = "move their data to another node first, and delete the claims and the volumes";
        plan.losses.push(Diagnostic::error(message).help(help));
        let lines = local.iter().map(|it| format!("lose the local volume {it}"));
        plan.remarks.entry(host).or_default().extend(lines);
    }
    Ok(())
}

/// Where a host is about to join, it and the controllers must reach each other's ports.
pub(super) async fn check_ports(remote: &Remote, layout: &Layout) -> Result<()> {
    let check = async |from: &Machine| {
        let mut targets = BTreeMap::new();
        for to in &layout.machines {
            if to.host.name != from.host.name && !(from.is_member && to.is_member) {
                let at = |port| (SocketAddrV4::new(to.private_address, port), to);
                targets.extend(ports(&from.host, &to.host).into_iter().map(at));
            }
        }
        let answers = probe(remote, &from.host, targets.keys().copied()).await?;
        let blocked = targets
            .iter()
            .filter(|(target, to)| match answers.get(target) {
                Some(Answer::Silent) => true,
                Some(Answer::Refused) => to.facts.listening.contains(&target.port()),
                Some(Answer::Open) | None => false,
            });
        let blocked: Vec<_> = blocked
            .map(|(target, to)| format!("{} at {target}", to.host.name))
            .collect();
        anyhow::Ok((!blocked.is_empty()).then(|| {
            let message = format!("{} cannot reach {}", from.host.name, abridged(&blocked));
            Diagnostic::error(message)
                .help("open these TCP ports between the hosts, or correct their `private_address`")
        }))
    };
    let checks = stream::iter(&layout.machines).map(check);
    let found: Vec<_> = checks.buffered(MOST_AT_ONCE).try_collect().await?;
    let mut refusals = Diagnostics::default();
    refusals.extend(found.into_iter().flatten());
    Ok(refusals.or_value(())?)
}

/// Before any controller announces the virtual address, nothing may answer at it.
pub(super) async fn check_virtual_ip(
    remote: &Remote,
    layout: &Layout,
    survey: &Survey,
) -> Result<()> {
    let (Some(address), Some(first)) = (layout.spec.virtual_ip, layout.machines.first()) else {
        return Ok(());
    };
    let is_announced =
        (survey.answers()).any(|(_, facts)| !facts.extra(Extra::VirtualIp).is_empty());
    if is_announced {
        return Ok(());
    }
    let answers = probe(remote, &first.host, [SocketAddrV4::new(address, API_PORT)]).await?;
    if answers.values().any(|answer| *answer != Answer::Silent) {
        let message = format!("another machine has the `virtual_ip` {address}");
        let help = "choose a free address; if that machine is one of this cluster's old controllers, switch it off";
        return Err(Diagnostic::error(message).help(help).into());
    }
    Ok(())
}

/// A controller that SSH does not reach may still serve the cluster that a restore replaces.
pub(super) async fn check_gone(
    remote: &Remote,
    layout: &Layout,
    controllers: &[Host],
) -> Result<()> {
    let is_reused = |address: &Ipv4Addr| {
        layout.spec.virtual_ip == Some(*address)
            || (layout.machines.iter()).any(|machine| machine.private_address == *address)
    };
    let mut targets = BTreeMap::new();
    for host in controllers {
        if let Some(address) = host.private_address.filter(|address| !is_reused(address)) {
            let ports = [API_PORT].into_iter().chain(ETCD_PORTS);
            targets.extend(ports.map(|port| (SocketAddrV4::new(address, port), host)));
        }
    }
    let first = layout
        .machines
        .first()
        .context("the plan has no controller")?;
    let answers = probe(remote, &first.host, targets.keys().copied()).await?;
    match (targets.iter()).find(|(target, _)| answers.get(target) == Some(&Answer::Open)) {
        Some((target, host)) => {
            Err(super::plan::still_answers(host, &format!("at {target}")).into())
        }
        None => Ok(()),
    }
}

fn ports(from: &Host, to: &Host) -> Vec<u16> {
    match (from.is_controller(), to.is_controller()) {
        (true, true) => [[API_PORT, KUBELET_PORT], ETCD_PORTS].concat(),
        (true, false) => vec![KUBELET_PORT],
        (false, true) => vec![API_PORT],
        (false, false) => Vec::new(),
    }
}

async fn probe(
    remote: &Remote,
    from: &Host,
    targets: impl IntoIterator<Item = SocketAddrV4>,
) -> Result<BTreeMap<SocketAddrV4, Answer>> {
    let targets: Vec<_> = targets.into_iter().map(|it| it.to_string()).collect();
    if targets.is_empty() {
        return Ok(BTreeMap::new());
    }
    let script = || Script::question("probe").input("TARGETS", targets.join(" "));
    let output = remote.ask(from, script).await;
    let output = output.with_context(|| format!("cannot try the network from {from}"))?;
    let answers = output.split('\0').skip(1).filter_map(|field| {
        let (target, answer) = field.split_once('=')?;
        let answer = match answer {
            "open" => Answer::Open,
            "refused" => Answer::Refused,
            _ => Answer::Silent,
        };
        Some((target.parse().ok()?, answer))
    });
    Ok(answers.collect())
}

fn abridged(names: &[String]) -> String {
    match names.split_at_checked(NAMES_IN_A_LINE) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
