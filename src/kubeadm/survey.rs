//! Everything that was seen of the hosts and the cluster, which is all that a plan is made from.

use std::collections::BTreeMap;

use super::facts::{Facts, Phase, Record};
use super::node::Node;
use super::spec::{Host, Role, Spec};

#[derive(Clone)]
pub struct Sighting {
    pub host: Host,
    /// Or why it did not answer.
    pub facts: Result<Facts, String>,
}

#[derive(Clone, Default)]
pub struct Survey {
    /// The config's hosts, in its order.
    pub listed: Vec<Sighting>,
    /// Hosts that the controllers know of, at logins that the config no longer has.
    pub unlisted: Vec<Sighting>,
    pub nodes: BTreeMap<String, Node>,
    /// No API server is ready, so `nodes` is empty. A controller that is half joined may be the cause.
    pub api_is_down: bool,
}

impl Survey {
    /// The listed hosts that answered.
    pub fn answers(&self) -> impl Iterator<Item = (&Host, &Facts)> {
        let listed = self.listed.iter();
        listed.filter_map(|sighting| Some((&sighting.host, sighting.facts.as_ref().ok()?)))
    }

    pub fn controllers<'a>(&'a self, spec: &Spec) -> Vec<(&'a Host, &'a Facts)> {
        let answers = self.answers();
        answers
            .filter(|(_, facts)| facts.is_joined_controller_of(spec))
            .collect()
    }

    /// The controller to work through: one that stays, and the healthiest of those.
    pub fn leader(&self, spec: &Spec) -> Option<(&Host, &Facts)> {
        self.controllers(spec)
            .into_iter()
            .min_by_key(|(host, facts)| {
                let identity = facts.identity.as_ref();
                let stays = host.is_controller() && identity.is_some_and(|it| it.name == host.name);
                (!facts.api_is_ready, !facts.etcd_is_healthy, !stays)
            })
    }

    /// An interrupted run may have written to only some controllers, so their lists are joined.
    pub fn record(&self, spec: &Spec) -> Option<Record> {
        let controllers = self.controllers(spec).into_iter();
        let mut records = controllers.filter_map(|(_, facts)| facts.record.as_ref());
        let mut joined = records.next()?.clone();
        for host in records.flat_map(|record| &record.hosts) {
            if joined.hosts.iter().all(|known| known.name != host.name) {
                joined.hosts.push(host.clone());
            }
        }
        Some(joined)
    }

    /// Every host that the backup or any listed host has on record, whether or not the cluster runs.
    pub fn all_recorded(&self, spec: &Spec, backup: Option<&Record>) -> Vec<Host> {
        let ours = (self.answers()).filter(|(_, facts)| facts.identity_in(spec).is_some());
        let records = ours
            .filter_map(|(_, facts)| facts.record.as_ref())
            .chain(backup);
        let mut hosts: Vec<Host> = Vec::new();
        for host in records.flat_map(|record| &record.hosts) {
            let is_same =
                |it: &Host| it.name == host.name && it.private_address == host.private_address;
            if !hosts.iter().any(is_same) {
                hosts.push(host.clone());
            }
        }
        hosts
    }

    /// The names of the controllers that became members of etcd, and did not finish joining.
    pub fn half_joined(&self, spec: &Spec) -> Vec<String> {
        let members = (self.leader(spec)).map_or(&[][..], |(_, facts)| &facts.etcd_members);
        let sightings = self.listed.iter().chain(&self.unlisted);
        sightings
            .filter_map(|sighting| sighting.facts.as_ref().ok())
            .filter(|facts| facts.phase == Phase::Joining)
            .filter_map(|facts| facts.identity_in(spec))
            .filter(|it| it.role == Role::Controller)
            .filter(|it| {
                members
                    .iter()
                    .any(|member| member.is_at(it.private_address))
            })
            .map(|identity| identity.name.clone())
            .collect()
    }

    /// The recorded hosts that none of the listed ones turned out to be.
    pub fn hosts_to_look_for(&self, spec: &Spec) -> Vec<Host> {
        let mut hosts = self
            .record(spec)
            .map_or_else(Vec::new, |record| record.hosts);
        hosts.retain(|recorded| {
            let is_listed = self
                .listed
                .iter()
                .any(|listed| listed.host.has_login_of(recorded));
            let mut identities = self
                .answers()
                .filter_map(|(_, facts)| facts.identity_in(spec));
            !is_listed
                && !spec.skips(&recorded.name)
                && identities.all(|identity| identity.name != recorded.name)
        });
        for host in &mut hosts {
            let locked = spec.locked_keys.get(&host.machine_name());
            host.host_key = locked.cloned().or(host.host_key.take());
        }
        hosts
    }
}
