//! From the config and a survey to a layout, or to every reason why there can be none.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use semver::Version;

use super::suitability;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubeadm::facts::{Facts, Phase, Record};
use crate::kubeadm::layout::{Layout, Machine};
use crate::kubeadm::spec::{API_PORT, Host, Spec, without_port};
use crate::kubeadm::survey::Survey;
use crate::releases::RELEASES;

/// Without it, a provider's group named `system:masters` would be the cluster's.
const OIDC_GROUPS_PREFIX: &str = "oidc:";
/// Each node takes this much of `pod_cidr`.
const NODE_PREFIX: u8 = 24;

/// `None` if there is no controller, and so nothing to do, as Terraform has yet to make one.
pub(super) fn layout(spec: &Spec, survey: &Survey) -> Result<Option<Layout>, Diagnostics> {
    if let Some((host, _)) = survey.answers().find(|(_, facts)| facts.is_restoring) {
        let message = format!("a restore was begun on {}, and has not finished", host.name);
        let help = "run `stackctl cluster restore` again; or, if the old cluster still runs and is to stay, delete /etc/stackctl/restoring there";
        return Err(Diagnostic::error(message).help(help).into());
    }
    let machines = machines(spec, survey)?;
    check_controller_remains(spec, &machines)?;
    if !machines
        .first()
        .is_some_and(|first| first.host.is_controller())
    {
        return Ok(None);
    }
    let version = version(spec, &machines)?;
    check_skipped_keep_up(spec, survey, &machines, &version)?;
    assemble(spec, machines, version, survey.record(spec)).map(Some)
}

pub(super) fn machines(spec: &Spec, survey: &Survey) -> Result<Vec<Machine>, Diagnostics> {
    let mut refusals = check_ownership(spec, survey);
    let ours = survey
        .answers()
        .filter(|(host, facts)| suitability::foreign(spec, host, facts).is_none());
    let machines: Vec<_> = ours
        .filter_map(|(host, facts)| refusals.keep(machine(spec, survey, host, facts)))
        .collect();
    refusals.extend(check_distinct(&machines));
    refusals.extend(
        machines
            .iter()
            .filter_map(|it| suitability::for_virtual_ip(spec, it)),
    );
    refusals.or_value(machines)
}

pub(super) fn assemble(
    spec: &Spec,
    machines: Vec<Machine>,
    version: Version,
    record: Option<Record>,
) -> Result<Layout, Diagnostics> {
    let oidc_groups_prefix = oidc_groups_prefix(spec, record.as_ref());
    let (fixed, mut skipped) = record.map(|it| (it.fixed, it.hosts)).unwrap_or_default();
    skipped.retain(|host| spec.skips(&host.name));
    let Some(first) = machines.first().filter(|first| first.host.is_controller()) else {
        return Err(Diagnostic::error("the cluster has no controller").into());
    };
    let given = spec.api_endpoint.as_ref().or(fixed.get("api_endpoint"));
    let address = spec.virtual_ip.unwrap_or(first.private_address);
    let layout = Layout {
        spec: spec.clone(),
        version,
        api_endpoint: given.map_or_else(|| format!("{address}:{API_PORT}"), String::clone),
        oidc_groups_prefix,
        machines,
        skipped,
    };
    let mut refusals = Diagnostics::default();
    refusals.extend(check_fixed(&layout, &fixed));
    refusals.extend(check_endpoint(&layout));
    refusals.extend(check_room(&layout));
    refusals
        .extend((layout.machines.iter()).filter_map(|it| suitability::for_runtime(&layout, it)));
    refusals.or_value(layout)
}

/// A cluster whose role bindings name groups with no prefix keeps them working.
fn oidc_groups_prefix(spec: &Spec, record: Option<&Record>) -> String {
    let recorded = record.and_then(|it| it.oidc_groups_prefix.as_deref());
    let has_none = record.is_some() && spec.settings.oidc_issuer_url.is_some();
    let chosen = spec.settings.oidc_groups_prefix.as_deref().or(recorded);
    (chosen.unwrap_or(if has_none { "" } else { OIDC_GROUPS_PREFIX })).to_owned()
}

/// Refuses hosts that do not answer, and those of other clusters.
pub(crate) fn check_ownership(spec: &Spec, survey: &Survey) -> Diagnostics {
    let mut refusals = Diagnostics::default();
    for sighting in &survey.listed {
        refusals.extend(match &sighting.facts {
            Err(reason) => Some(suitability::unreachable(
                spec,
                survey,
                &sighting.host,
                reason,
            )),
            Ok(facts) => suitability::foreign(spec, &sighting.host, facts),
        });
    }
    // Two clusters can have the same names, but not the same root certificate.
    let mut joined = survey
        .answers()
        .filter(|(_, facts)| facts.phase == Phase::Joined && facts.identity_in(spec).is_some());
    if let Some((first, first_facts)) = joined.next() {
        let strangers = joined.filter(|(_, facts)| facts.authority != first_facts.authority);
        refusals.extend(strangers.map(|(host, _)| {
            Diagnostic::error(format!(
                "the host {host} is part of another cluster of the same name: it does not have the root certificate of {}",
                first.name
            ))
            .help("remove it from that cluster first, or reinstall it")
        }));
    }
    refusals
}

fn machine(
    spec: &Spec,
    survey: &Survey,
    host: &Host,
    facts: &Facts,
) -> Result<Machine, Diagnostic> {
    let identity = facts.identity.as_ref().filter(|identity| {
        let is_in_etcd = || {
            let members = survey
                .leader(spec)
                .map_or(&[][..], |(_, facts)| &facts.etcd_members);
            members.is_empty()
                || members
                    .iter()
                    .any(|member| member.is_at(identity.private_address))
        };
        facts.phase == Phase::Joined
            && (&identity.name, identity.role) == (&host.name, host.role)
            && (!host.is_controller() || is_in_etcd())
    });
    let shortcomings = suitability::shortcomings(spec, host, facts);
    if identity.is_none() && !shortcomings.is_empty() {
        let message = format!("the host {host} is unsuitable: {}", shortcomings.join("; "));
        return Err(Diagnostic::error(message));
    }
    let joined_at = identity.map(|identity| identity.private_address);
    Ok(Machine {
        host: host.clone(),
        facts: facts.clone(),
        private_address: suitability::private_address(spec, host, facts, joined_at)?,
        is_member: identity.is_some(),
    })
}

fn check_distinct(machines: &[Machine]) -> Vec<Diagnostic> {
    let (mut boots, mut addresses) = (BTreeMap::new(), BTreeMap::new());
    let mut refusals = Vec::new();
    for Machine {
        host,
        facts,
        private_address,
        ..
    } in machines
    {
        if let Some(other) = boots.insert(&facts.boot_id, host) {
            let message = format!("the hosts {other} and {host} are the same machine");
            refusals.push(Diagnostic::error(message).help("list each machine once"));
        } else if let Some(other) = addresses.insert(private_address, host) {
            let message = format!(
                "the hosts {other} and {host} both have the private address {private_address}"
            );
            let help = "set each one's `private_address` to an address that the others can reach";
            refusals.push(Diagnostic::error(message).help(help));
        }
    }
    refusals
}

/// Without this, replacing every controller at once would quietly start an empty cluster.
fn check_controller_remains(spec: &Spec, machines: &[Machine]) -> Result<(), Diagnostic> {
    let remains = machines
        .iter()
        .any(|machine| machine.is_member && machine.host.is_controller());
    if let Some(skipped) = spec
        .skipped
        .iter()
        .find(|host| host.is_controller() && !remains)
    {
        let message = format!(
            "the skipped controller {} may have the cluster's data, and no other controller does",
            skipped.name
        );
        return Err(Diagnostic::error(message).help(
            "take it out of `skip_hosts`: a new cluster needs all the controllers that it lists",
        ));
    }
    match machines.iter().find(|machine| machine.facts.phase == Phase::Joined) {
        Some(joined) if !remains => Err(Diagnostic::error(format!(
            "the host {} is in the cluster, but none of the cluster's controllers would stay, so etcd would be lost",
            joined.host
        ))
        .help("add the new controller in one apply, and remove the old one in the next; to start again, destroy the cluster")
        .help("if the controllers are lost, `stackctl cluster restore` brings the cluster back from a backup")),
        _ => Ok(()),
    }
}

fn version(spec: &Spec, machines: &[Machine]) -> Result<Version, Diagnostic> {
    let members = machines.iter().filter(|machine| machine.is_member);
    let running: Vec<_> = members
        .flat_map(|Machine { facts, .. }| {
            let configured = facts
                .configured
                .as_ref()
                .map(|configured| &configured.version);
            configured.into_iter().chain(&facts.api_version)
        })
        .collect();
    let Some(wanted) = written_version(spec)? else {
        return Ok(running
            .into_iter()
            .max()
            .unwrap_or(&RELEASES.new_hosts_get)
            .clone());
    };
    let (Some(&oldest), Some(&newest)) = (running.iter().min(), running.iter().max()) else {
        return Ok(wanted);
    };
    if wanted < *newest {
        let message =
            format!("the cluster runs Kubernetes {newest}, and cannot go back to {wanted}");
        return Err(Diagnostic::error(message)
            .help(format!("set `kubernetes_version` to {newest} or later")));
    }
    if wanted.minor > oldest.minor + 1 {
        let message = format!(
            "Kubernetes is upgraded one minor version at a time, so {oldest} cannot become {wanted}"
        );
        return Err(Diagnostic::error(message)
            .help(format!("apply a 1.{} version first", oldest.minor + 1)));
    }
    Ok(wanted)
}

pub(super) fn written_version(spec: &Spec) -> Result<Option<Version>, Diagnostic> {
    let parse = |written: &String| {
        Version::parse(written.trim_start_matches('v')).map_err(|_| {
            Diagnostic::error(format!("`kubernetes_version` {written:?} is not a version"))
        })
    };
    spec.settings
        .kubernetes_version
        .as_ref()
        .map(parse)
        .transpose()
}

/// kubeadm upgrades no cluster while a controller is down. A worker catches up later, but only by
/// one minor version.
fn check_skipped_keep_up(
    spec: &Spec,
    survey: &Survey,
    machines: &[Machine],
    wanted: &Version,
) -> Result<(), Diagnostic> {
    let members = machines.iter().filter(|machine| machine.is_member);
    let mut configured = members.filter_map(|machine| machine.facts.configured.as_ref());
    if configured.all(|it| it.version == *wanted) {
        return Ok(());
    }
    let is_left_behind = |host: &&Host| {
        let node = survey.nodes.get(&host.name);
        let running = node.and_then(|node| Version::parse(node.kubelet_version()).ok());
        host.is_controller() || running.is_some_and(|it| wanted.minor > it.minor + 1)
    };
    match spec.skipped.iter().find(is_left_behind) {
        Some(host) => Err(Diagnostic::error(format!(
            "the cluster cannot be upgraded to {wanted} without the {} {}",
            host.role.name(),
            host.name
        ))
        .help("bring it back, or delete its block")),
        None => Ok(()),
    }
}

fn check_fixed(layout: &Layout, fixed: &BTreeMap<String, String>) -> Vec<Diagnostic> {
    let settings = layout.fixed_settings();
    let refuse = |(name, old): (&String, &String)| {
        let wanted = settings.get(name).map_or("nothing", String::as_str);
        let message =
            format!("`{name}` cannot change from {old} to {wanted} once the cluster exists");
        let help = format!("set it to {old:?}, or make a new cluster");
        (wanted != old).then(|| Diagnostic::error(message).help(help))
    };
    fixed.iter().filter_map(refuse).collect()
}

/// A virtual address that the nodes do not use would only look like high availability.
fn check_endpoint(layout: &Layout) -> Option<Diagnostic> {
    let virtual_ip = layout.spec.virtual_ip?;
    let endpoint: Ipv4Addr = without_port(&layout.api_endpoint).parse().ok()?;
    (endpoint != virtual_ip).then(|| {
        let message =
            format!("the nodes reach the API at {endpoint}, and not at the `virtual_ip` {virtual_ip}");
        Diagnostic::error(message).help(
            "`api_endpoint` cannot change, so it must be that address or a name for it from the start",
        )
    })
}

fn check_room(layout: &Layout) -> Option<Diagnostic> {
    let range = layout.spec.settings.pod_cidr;
    let room = 1_usize << NODE_PREFIX.saturating_sub(range.prefix_len());
    let count = layout.machines.len();
    (count > room).then(|| {
        Diagnostic::error(format!(
            "`pod_cidr` {range} has room for {room} of the {count} hosts"
        ))
        .help(format!("each host takes a /{NODE_PREFIX} of it"))
    })
}
