//! The order of the steps that bring hosts to a layout.

use anyhow::{Result, bail};
use jiff::Timestamp;
use semver::Version;
use serde_json::json;

use super::departures::Departure;
use super::quorum::Quorum;
use super::step::{Action, Step};
use crate::diagnostic::Diagnostic;
use crate::kubeadm::extras::Extra;
use crate::kubeadm::facts::EtcdMember;
use crate::kubeadm::layout::{Layout, Machine};
use crate::kubeadm::node::Node;
use crate::kubeadm::runtime::Runtime;
use crate::kubeadm::spec::{Role, without_port};
use crate::kubeadm::survey::Survey;
use crate::kubeadm::{Expiry, configuration, files};

pub(super) fn steps(
    layout: &Layout,
    survey: &Survey,
    etcd: &[EtcdMember],
    departures: &[Departure],
) -> Result<Vec<Step>> {
    let mut sequence = Sequence::new(layout, survey, etcd, departures);
    // Most hosts leave last, so that their pods have the new ones to move to. But a dead etcd
    // member blocks every other change to etcd, and an upgrade would wait for a host that it skips.
    let is_upgrade = layout
        .members()
        .any(|machine| sequence.behind(machine).is_some());
    let (early, late): (Vec<_>, Vec<_>) = departures
        .iter()
        .partition(|departure| is_upgrade || departure.is_in_the_way || !departure.removal.drains);

    sequence.release_virtual_ip();
    sequence.remove(&early)?;
    sequence.prepare()?;
    sequence.install_on_members()?;
    sequence.register();
    sequence.pull_images();
    sequence.snapshot();
    sequence.publish()?;
    sequence.update(Role::Controller)?;
    sequence.join(&Action::Initialize)?;
    sequence.label();
    sequence.route(!early.is_empty())?;
    sequence.admit();
    sequence.update(Role::Worker)?;
    sequence.remove(&late)?;
    if !late.is_empty() && layout.spec.settings.has_bridge() {
        sequence.add_for(|_| true, &Action::Route);
    }
    sequence.renew_certificates()?;
    // Last, as the key that this run logs in with may be one that goes.
    for machine in &layout.machines {
        sequence.install(machine, Extra::AuthorizedKeys)?;
    }
    sequence.record();
    Ok(sequence.steps)
}

/// Only the removals, for when no API server is ready and nothing else can be planned.
pub(super) fn removals(
    layout: &Layout,
    survey: &Survey,
    etcd: &[EtcdMember],
    departures: &[Departure],
) -> Result<Vec<Step>> {
    let mut sequence = Sequence::new(layout, survey, etcd, departures);
    sequence.remove(&departures.iter().collect::<Vec<_>>())?;
    Ok(sequence.steps)
}

/// All that can fail for want of a program, an image or a sound snapshot comes before the old
/// cluster is stopped.
pub(super) fn restoration(
    layout: &Layout,
    survey: &Survey,
    standing_down: &[String],
) -> Result<Vec<Step>> {
    let mut sequence = Sequence::new(layout, survey, &[], &[]);
    sequence.prepare()?;
    if let Some(first) = layout.machines.first() {
        sequence.add(first, Action::StageBackup);
    }
    sequence.add_for(
        |it| standing_down.contains(&it.host.name),
        &Action::StandDown,
    );
    // One that runs keepalived already must know of the others before they start theirs.
    for machine in layout.machines.iter().skip(1) {
        if !machine.facts.extra(Extra::VirtualIp).is_empty() {
            sequence.install(machine, Extra::VirtualIp)?;
        }
    }
    sequence.join(&Action::Restore)?;
    sequence.add_for(|machine| machine.is_member, &Action::Reconnect);
    sequence.label();
    sequence.route(true)?;
    sequence.admit();
    Ok(sequence.steps)
}

struct Sequence<'a> {
    layout: &'a Layout,
    survey: &'a Survey,
    departures: &'a [Departure],
    quorum: Quorum,
    steps: Vec<Step>,
}

impl<'a> Sequence<'a> {
    fn new(
        layout: &'a Layout,
        survey: &'a Survey,
        etcd: &[EtcdMember],
        departures: &'a [Departure],
    ) -> Self {
        Self {
            layout,
            survey,
            departures,
            quorum: Quorum::new(etcd, survey),
            steps: Vec::new(),
        }
    }

    /// First of all: once the others no longer count it as a peer, it would claim the address too.
    fn release_virtual_ip(&mut self) {
        for Departure { host, facts, .. } in self.departures {
            if facts
                .as_ref()
                .is_some_and(|it| !it.extra(Extra::VirtualIp).is_empty())
            {
                self.steps.push(Step {
                    host: host.name.clone(),
                    action: Action::ReleaseVirtualIp,
                });
            }
        }
    }

    fn remove(&mut self, departures: &[&Departure]) -> Result<()> {
        let mut departures = departures.to_vec();
        departures.sort_by_key(|it| it.facts.as_ref().is_some_and(|facts| facts.etcd_is_healthy));
        for Departure { host, removal, .. } in departures {
            let endpoint = without_port(&self.layout.api_endpoint);
            let address = host.private_address.map(|address| address.to_string());
            if host.is_controller()
                && (host.address == endpoint || address.as_deref() == Some(endpoint))
            {
                let message = format!(
                    "removing {} is refused, as its address is the cluster's `api_endpoint`",
                    host.name
                );
                bail!(
                    Diagnostic::error(message)
                        .help("all nodes reach the API there, and that cannot change")
                );
            }
            if let Some(id) = &removal.etcd_member {
                self.quorum.remove(&host.name, id)?;
            }
            self.steps.push(Step {
                host: host.name.clone(),
                action: Action::Remove(removal.clone()),
            });
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        for machine in &self.layout.machines {
            let facts = &machine.facts;
            let runtime = Runtime::wanted(self.layout, machine);
            let installs_programs = self.is_reset(machine)
                || !facts.programs.contains(&self.layout.version)
                || runtime.is_some_and(|it| it.name() != facts.runtime);
            if installs_programs
                || facts.prepared != files::preparation_digest(self.layout, machine)?
            {
                self.add(machine, Action::Prepare { installs_programs });
            }
        }
        Ok(())
    }

    fn install_on_members(&mut self) -> Result<()> {
        for extra in Extra::OF_CONTROLLERS {
            for machine in self.layout.members() {
                self.install(machine, extra)?;
            }
        }
        Ok(())
    }

    fn install(&mut self, machine: &Machine, extra: Extra) -> Result<()> {
        let present = match self.is_reset(machine) {
            true => "",
            false => machine.facts.extra(extra),
        };
        let action = Action::Install(extra);
        let is_planned = |step: &Step| step.host == machine.host.name && step.action == action;
        if present != extra.digest(self.layout, machine)? && !self.steps.iter().any(is_planned) {
            self.add(machine, action);
        }
        Ok(())
    }

    fn pull_images(&mut self) {
        for machine in self.layout.members() {
            if self.behind(machine).is_some() {
                self.add(machine, Action::PullImages);
            }
        }
    }

    fn register(&mut self) {
        let nodes = &self.survey.nodes;
        self.add_for(
            |machine| machine.is_member && !nodes.contains_key(&machine.host.name),
            &Action::Register,
        );
    }

    fn snapshot(&mut self) {
        let mut controllers = self.layout.member_controllers();
        if controllers.any(|machine| self.behind(machine).is_some())
            && let Some(machine) = self
                .layout
                .member_controllers()
                .max_by_key(|it| it.facts.etcd_is_healthy)
        {
            self.add(machine, Action::Snapshot);
        }
    }

    /// Through the newest controller, as the settings that it stores include its version.
    fn publish(&mut self) -> Result<()> {
        let mut is_needed = false;
        for machine in self.layout.members() {
            is_needed |= self.has_old_settings(machine)?;
        }
        let controllers = self.layout.member_controllers();
        if is_needed && let Some(machine) = controllers.max_by_key(|it| configured_version(it)) {
            self.add(machine, Action::Publish);
        }
        Ok(())
    }

    fn update(&mut self, role: Role) -> Result<()> {
        let mut leads = role == Role::Controller
            && self
                .layout
                .member_controllers()
                .all(|machine| self.behind(machine).is_some());
        for machine in self
            .layout
            .members()
            .filter(|machine| machine.host.role == role)
        {
            let mut actions = Vec::new();
            if let Some(from) = self.behind(machine).cloned() {
                let leads = std::mem::take(&mut leads);
                actions.push(Action::Upgrade { from, leads });
            } else {
                actions.extend(Runtime::wanted(self.layout, machine).map(|_| Action::SwapRuntime));
                actions.extend(
                    self.has_old_settings(machine)?
                        .then_some(Action::Reconfigure),
                );
            }
            for action in actions {
                if role == Role::Controller {
                    self.quorum.restart(&machine.host.name)?;
                }
                self.add(machine, action);
            }
        }
        Ok(())
    }

    fn renew_certificates(&mut self) -> Result<()> {
        let lifetime = humantime::parse_duration(&self.layout.spec.settings.certificate_lifetime)?;
        for machine in self.layout.member_controllers() {
            let name = &machine.host.name;
            let is_renewed = |it: &Step| it.host == *name && it.action.renews_certificates();
            let mut expiries = Expiry::earliest(name, &machine.facts).into_iter();
            if expiries.any(|it| it.is_due(lifetime, Timestamp::now()))
                && !self.steps.iter().any(is_renewed)
            {
                self.add(machine, Action::RenewCertificates);
            }
        }
        Ok(())
    }

    /// `start` is how the first controller begins, if there is no cluster to join.
    fn join(&mut self, start: &Action) -> Result<()> {
        let mut exists = self.layout.member_controllers().next().is_some();
        for machine in self.layout.machines.iter().filter(|it| !it.is_member) {
            if machine.host.is_controller() {
                self.quorum.add(&machine.host.name)?;
            }
            self.install(machine, Extra::StaticPods)?;
            // kubeadm reaches the API at the virtual address, so the first must have it from the start.
            if !exists {
                self.install(machine, Extra::VirtualIp)?;
            }
            self.add(machine, if exists { Action::Join } else { start.clone() });
            self.install(machine, Extra::VirtualIp)?;
            self.install(machine, Extra::DailySnapshots)?;
            exists = true;
        }
        Ok(())
    }

    fn label(&mut self) {
        for machine in &self.layout.machines {
            let blank = Node::default();
            let node = self.node(machine).unwrap_or(&blank);
            if let Some(relabelling) = node.relabel(&self.layout.spec, &machine.host) {
                self.add(
                    machine,
                    Action::Label {
                        differences: relabelling.differences,
                    },
                );
            }
        }
        for machine in self.layout.members() {
            let is_cordoned = self
                .node(machine)
                .is_some_and(|node| node.uncordon().is_some());
            // An upgrade lifts the cordon itself, once it has succeeded.
            if is_cordoned && self.behind(machine).is_none() {
                self.add(machine, Action::Uncordon);
            }
        }
    }

    fn route(&mut self, some_left: bool) -> Result<()> {
        let layout = self.layout;
        if !layout.spec.settings.has_bridge() {
            return Ok(());
        }
        let nodes_change = some_left
            || layout
                .machines
                .iter()
                .any(|machine| self.node(machine).is_none());
        for machine in &layout.machines {
            let wanted = files::bridge(layout, machine, &self.survey.nodes)?;
            if nodes_change
                || wanted.is_none_or(|files| files::digest(&json!(files)) != machine.facts.routed)
            {
                self.add(machine, Action::Route);
            }
        }
        Ok(())
    }

    fn admit(&mut self) {
        let spec = &self.layout.spec;
        // With a cloud provider, a kubelet may ask only once the cloud controller, a component, has run.
        if configuration::wants_serving_certificates(self.layout) && !spec.has_cloud_provider {
            self.add_for(
                |machine| !machine.is_member || !machine.facts.has_serving_certificate,
                &Action::Certify,
            );
        }
        // A network from the catalog is installed after this plan, so new nodes are Ready only then.
        let has_network = match spec.settings.network.as_str() {
            "bridge" => true,
            "none" => false,
            _ => self.survey.nodes.values().any(Node::is_ready),
        };
        if has_network {
            self.add_for(
                |machine| {
                    !machine.is_member
                        || (spec.settings.has_bridge() && machine.facts.routed.is_empty())
                },
                &Action::AwaitReady,
            );
        }
    }

    /// A run that changes anything writes the list anyway.
    fn record(&mut self) {
        let wanted = json!(self.layout.record());
        if self.steps.is_empty() {
            let is_stale = |machine: &Machine| {
                machine.host.is_controller() && json!(machine.facts.record) != wanted
            };
            self.add_for(is_stale, &Action::Record);
        }
    }

    /// Whether it leaves under one name or role, before it joins under another.
    fn is_reset(&self, machine: &Machine) -> bool {
        let mut leaving = self.departures.iter().filter_map(|it| it.facts.as_ref());
        leaving.any(|leaving| leaving.boot_id == machine.facts.boot_id)
    }

    /// The version of a member that has yet to be upgraded.
    fn behind(&self, machine: &'a Machine) -> Option<&'a Version> {
        configured_version(machine).filter(|version| **version != self.layout.version)
    }

    fn has_old_settings(&self, machine: &Machine) -> Result<bool> {
        let present = machine
            .facts
            .configured
            .as_ref()
            .map(|configured| &configured.settings);
        Ok(present != Some(&configuration::settings_digest(self.layout, machine)?))
    }

    /// A node of the same name as a host that has yet to join is about to be deleted.
    fn node(&self, machine: &Machine) -> Option<&'a Node> {
        self.survey
            .nodes
            .get(&machine.host.name)
            .filter(|_| machine.is_member)
    }

    fn add(&mut self, machine: &Machine, action: Action) {
        self.steps.push(Step {
            host: machine.host.name.clone(),
            action,
        });
    }

    fn add_for(&mut self, needs_it: impl Fn(&Machine) -> bool, action: &Action) {
        for machine in self
            .layout
            .machines
            .iter()
            .filter(|machine| needs_it(machine))
        {
            self.add(machine, action.clone());
        }
    }
}

fn configured_version(machine: &Machine) -> Option<&Version> {
    machine
        .facts
        .configured
        .as_ref()
        .map(|configured| &configured.version)
}
