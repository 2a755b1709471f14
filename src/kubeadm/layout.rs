//! The cluster as it is to be: the config, with what it leaves out filled in from the hosts.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use semver::Version;

use super::facts::{Facts, Identity, Record};
use super::spec::{Host, Spec};

#[derive(Clone)]
pub struct Machine {
    pub host: Host,
    pub facts: Facts,
    pub private_address: Ipv4Addr,
    /// Whether it is in the cluster already, under this name and role.
    pub is_member: bool,
}

impl Machine {
    /// The name and the subnet of the interface that has its private address.
    pub fn interface(&self) -> Option<&(String, Ipv4Net)> {
        let mut interfaces = self.facts.interfaces.iter();
        interfaces.find(|(_, network)| network.addr() == self.private_address)
    }
}

#[derive(Clone)]
pub struct Layout {
    pub spec: Spec,
    pub version: Version,
    pub api_endpoint: String,
    pub oidc_groups_prefix: String,
    /// Controllers first. In a new cluster, the first of them starts it.
    pub machines: Vec<Machine>,
    /// The hosts of the cluster that this run goes on without, as they are on record.
    pub skipped: Vec<Host>,
}

impl Layout {
    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.machines
            .iter()
            .find(|machine| machine.host.name == name)
    }

    pub fn members(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.is_member)
    }

    pub fn member_controllers(&self) -> impl Iterator<Item = &Machine> {
        self.members()
            .filter(|machine| machine.host.is_controller())
    }

    pub fn identity(&self, machine: &Machine) -> Identity {
        Identity {
            stack: self.spec.stack.clone(),
            cluster: self.spec.cluster.clone(),
            name: machine.host.name.clone(),
            role: machine.host.role,
            private_address: machine.private_address,
        }
    }

    pub fn fixed_settings(&self) -> BTreeMap<String, String> {
        let settings = &self.spec.settings;
        let fixed = [
            ("api_endpoint", self.api_endpoint.clone()),
            ("cluster_domain", settings.cluster_domain.clone()),
            ("network", settings.network.clone()),
            ("pod_cidr", settings.pod_cidr.to_string()),
            ("service_cidr", settings.service_cidr.to_string()),
        ];
        let virtual_ip = self
            .spec
            .virtual_ip
            .map(|it| ("virtual_ip", it.to_string()));
        let fixed = fixed.into_iter().chain(virtual_ip);
        fixed
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub fn record(&self) -> Record {
        let recorded = |machine: &Machine| {
            let mut host = machine.host.clone();
            host.private_address = Some(machine.private_address);
            host
        };
        let mut hosts: Vec<_> = self.machines.iter().map(recorded).collect();
        hosts.extend_from_slice(&self.skipped);
        hosts.sort_by(|one, other| (one.role, &one.name).cmp(&(other.role, &other.name)));
        Record {
            fixed: self.fixed_settings(),
            protect: self.spec.protect,
            hosts,
            oidc_groups_prefix: Some(self.oidc_groups_prefix.clone()),
        }
    }
}
