//! What a restore does to each host, and every reason why it must not start.

use anyhow::Result;
use semver::Version;

use super::{HostsPlan, resolve, sequence};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kubeadm::backup::Backup;
use crate::kubeadm::facts::{Facts, Phase, Record};
use crate::kubeadm::layout::Machine;
use crate::kubeadm::spec::{Host, Role, Spec, without_port};
use crate::kubeadm::survey::Survey;

impl HostsPlan {
    /// The first controller starts the cluster from the backup, and the others join it anew.
    /// Workers that the backup knows keep their pods.
    pub fn restore(spec: &Spec, survey: &Survey, backup: &Backup) -> Result<Self> {
        check_origin(spec, survey, backup)?;
        resolve::check_ownership(spec, survey).or_value(())?;
        check_no_rival(spec, survey).or_value(())?;
        if survey.answers().any(|(_, facts)| facts.api_is_ready) {
            super::check_unprotected(spec, survey, "restoring it while it runs")?;
        }

        let mut hosts = survey.all_recorded(spec, backup.record.as_ref());
        let live = survey
            .answers()
            .find_map(|(_, facts)| facts.record.as_ref());
        let known = backup.record.as_ref().or(live);
        let fixed = known.map(|it| it.fixed.clone());
        let (after, standing_down) = after_standing_down(survey, backup);
        let mut machines = resolve::machines(spec, &after)?;
        let endpoint = fixed.as_ref().and_then(|fixed| fixed.get("api_endpoint"));
        if spec.virtual_ip.is_none() {
            lead_from_endpoint(&mut machines, endpoint, &hosts)?;
        }
        let version = version(spec, &machines, backup)?;
        let record = Record {
            fixed: fixed.unwrap_or_default(),
            protect: false,
            hosts: hosts.clone(),
            oidc_groups_prefix: known.and_then(|it| it.oidc_groups_prefix.clone()),
        };
        let layout = resolve::assemble(spec, machines, version, Some(record))?;

        let listed = layout.record().hosts;
        hosts.retain(|host| listed.iter().all(|it| it.name != host.name));
        let (lost, dropped): (Vec<_>, Vec<_>) = hosts.into_iter().partition(Host::is_controller);
        let mut plan = Self {
            steps: sequence::restoration(&layout, &after, &standing_down)?,
            // They stay on record, so that the next apply removes them as it would any other.
            subjects: (dropped.into_iter().map(|host| (host.name.clone(), host))).collect(),
            ..Self::default()
        };
        plan.warnings.extend(lost.iter().map(|host| {
            Diagnostic::warning(format!("the controller {host} is left out")).help(
                "it has the old data and the cluster's keys, so reinstall it before it runs again",
            )
        }));
        plan.take_layout(layout)?;
        Ok(plan)
    }
}

pub(crate) fn still_answers(controller: &Host, how: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "the controller {} still answers {how}, and would not be restored",
        controller.name
    ))
    .help("two clusters would claim the same workers; list it as a controller, or switch it off")
}

fn check_origin(spec: &Spec, survey: &Survey, backup: &Backup) -> Result<(), Diagnostic> {
    if let Some(source) = backup.source.as_ref().filter(|source| !source.is_of(spec)) {
        return Err(Diagnostic::error(format!(
            "the backup is of another cluster: `{}` of stack `{}`, not `{}` of stack `{}`",
            source.cluster, source.stack, spec.cluster, spec.stack
        )));
    }
    let differs = |facts: &Facts| {
        facts.identity_in(spec).is_some()
            && !["", backup.authority.trim()].contains(&facts.authority.trim())
    };
    match survey.answers().find(|(_, facts)| differs(facts)) {
        Some((host, _)) => Err(Diagnostic::error(format!(
            "the backup is of another cluster: it does not have the root certificate of {host}"
        ))
        .help("if the hosts were made into a new cluster since, destroy that one first")),
        None => Ok(()),
    }
}

fn check_no_rival(spec: &Spec, survey: &Survey) -> Diagnostics {
    let mut refusals = Diagnostics::default();
    let restored: Vec<_> = (survey.answers())
        .filter(|(host, _)| host.is_controller())
        .map(|(_, facts)| &facts.boot_id)
        .collect();
    for sighting in survey.listed.iter().chain(&survey.unlisted) {
        let is_rival = sighting.facts.as_ref().is_ok_and(|facts| {
            let role = facts.identity_in(spec).map(|identity| identity.role);
            role == Some(Role::Controller)
                && facts.phase != Phase::Outside
                && !restored.contains(&&facts.boot_id)
        });
        refusals.extend(is_rival.then(|| still_answers(&sighting.host, "over SSH")));
    }
    let skipped = spec.skipped.iter().filter(|host| host.is_controller());
    refusals.extend(skipped.map(|host| {
        let message = format!("a restore cannot skip the controller {}", host.name);
        Diagnostic::error(message).help("if it is lost, delete its block")
    }));
    refusals
}

/// The survey as it will be once the old cluster is gone, and the hosts that must leave that one.
/// A worker that joined after the backup is among them: its range of pod addresses is not in it.
fn after_standing_down(survey: &Survey, backup: &Backup) -> (Survey, Vec<String>) {
    let mut after = Survey {
        listed: survey.listed.clone(),
        ..Survey::default()
    };
    let mut standing_down = Vec::new();
    for sighting in &mut after.listed {
        let (host, Ok(facts)) = (&mut sighting.host, &mut sighting.facts) else {
            continue;
        };
        let Some(identity) = &facts.identity else {
            continue;
        };
        let is_known = backup.record.as_ref().is_none_or(|record| {
            let mut known = record.hosts.iter();
            known.any(|it| {
                it.name == host.name && it.private_address == Some(identity.private_address)
            })
        });
        let stays = facts.phase == Phase::Joined
            && (&identity.name, identity.role) == (&host.name, Role::Worker)
            && !host.is_controller()
            && is_known;
        if !stays && facts.phase != Phase::Outside {
            let kept = Some(identity.private_address).filter(|it| facts.addresses.contains(it));
            host.private_address = host.private_address.or(kept);
            facts.phase = Phase::Joining;
            standing_down.push(host.name.clone());
        }
    }
    (after, standing_down)
}

/// Where the nodes reach the API at one controller's own address, that one must start the cluster.
fn lead_from_endpoint(
    machines: &mut [Machine],
    endpoint: Option<&String>,
    recorded: &[Host],
) -> Result<(), Diagnostic> {
    let Some(address) = endpoint.and_then(|it| without_port(it).parse().ok()) else {
        return Ok(());
    };
    let has_it = |it: &Machine| it.host.is_controller() && it.private_address == address;
    if let Some(index) = machines.iter().position(has_it) {
        machines[..=index].rotate_right(1);
    } else if recorded
        .iter()
        .any(|it| it.private_address == Some(address))
    {
        let message =
            format!("the cluster's API is at {address}, and no controller has that address");
        return Err(Diagnostic::error(message).help(
            "the workers reach the API only at that address; give it to a controller, or make it the `virtual_ip`",
        ));
    }
    Ok(())
}

/// An API server reads what the minor version before it stored, and serves no newer kubelet.
fn version(spec: &Spec, machines: &[Machine], backup: &Backup) -> Result<Version, Diagnostic> {
    let workers = machines.iter().filter(|machine| machine.is_member);
    let running = workers.filter_map(|machine| Some(&machine.facts.configured.as_ref()?.version));
    let least = running.chain(&backup.version).max();
    let Some(wanted) = resolve::written_version(spec)?.or(least.cloned()) else {
        return Err(
            Diagnostic::error("the backup does not say which Kubernetes version made it")
                .help("set `kubernetes_version` to that version"),
        );
    };
    let refuse = |cause: String, version: &Version| {
        Diagnostic::error(format!(
            "the cluster cannot be restored as Kubernetes {wanted}: {cause}"
        ))
        .help(format!(
            "set `kubernetes_version` to {version}, or take a newer backup"
        ))
    };
    match (least, &backup.version) {
        (Some(least), _) if wanted < *least => {
            Err(refuse(format!("the backup or a worker has {least}"), least))
        }
        (_, Some(saved)) if wanted.minor > saved.minor + 1 => {
            Err(refuse(format!("the backup is of {saved}"), saved))
        }
        _ => Ok(wanted),
    }
}
