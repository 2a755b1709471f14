//! What a host has beside kubeadm's work. Each is a set of files and a script that puts them
//! to use, and the host keeps a digest of those that it has. No I/O.

use anyhow::{Context, Result};
use serde_json::json;

use super::files::{UNITS, digest, installed};
use super::layout::{Layout, Machine};
use super::script::{Files, Script, asset};
use super::spec::Host;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extra {
    VirtualIp,
    StaticPods,
    DailySnapshots,
    AuthorizedKeys,
}

impl Extra {
    pub const OF_CONTROLLERS: [Self; 3] = [Self::VirtualIp, Self::StaticPods, Self::DailySnapshots];

    /// That of its script, and of the host's note.
    pub fn name(self) -> &'static str {
        match self {
            Self::VirtualIp => "virtual-ip",
            Self::StaticPods => "static-pods",
            Self::DailySnapshots => "schedule-snapshots",
            Self::AuthorizedKeys => "authorized-keys",
        }
    }

    /// Empty where it is not wanted.
    pub fn files(self, layout: &Layout, machine: &Machine) -> Result<Files> {
        match self {
            Self::AuthorizedKeys => Ok(authorized_keys(&machine.host)),
            _ if !machine.host.is_controller() => Ok(Files::new()),
            Self::VirtualIp => keepalived(layout, machine),
            Self::StaticPods => {
                let pods = layout.spec.operations.static_pods.iter();
                let path = |name| format!("/etc/stackctl/static-pods/stackctl-{name}.yaml");
                Ok(pods
                    .map(|(name, text)| (path(name), text.clone()))
                    .collect())
            }
            Self::DailySnapshots => {
                let mut files = installed(&[
                    ("stackctl-snapshot.service", UNITS),
                    ("stackctl-snapshot.timer", UNITS),
                ])?;
                let program = Script::question("daily-snapshot").using("snapshots");
                files.insert("/opt/stackctl/daily-snapshot".into(), program.to_program()?);
                Ok(files)
            }
        }
    }

    /// Empty where it is not wanted, as the note of a host that never had it is.
    pub fn digest(self, layout: &Layout, machine: &Machine) -> Result<String> {
        let files = self.files(layout, machine)?;
        Ok(match files.is_empty() {
            true => String::new(),
            false => digest(&json!(files)),
        })
    }
}

fn authorized_keys(host: &Host) -> Files {
    let Some(wanted) = &host.authorized_keys else {
        return Files::new();
    };
    let file = |(name, keys): (&str, &Vec<String>)| {
        (format!("/etc/stackctl/keys/{name}"), keys.join("\n") + "\n")
    };
    let lists = [("wanted", wanted), ("first", &host.first_authorized_keys)];
    lists.map(file).into()
}

/// The controllers talk to each other directly: not every network carries multicast, and others'
/// keepalived may use the same router id there.
fn keepalived(layout: &Layout, machine: &Machine) -> Result<Files> {
    let Some(virtual_ip) = layout.spec.virtual_ip else {
        return Ok(Files::new());
    };
    let (interface, _) = (machine.interface())
        .with_context(|| format!("no interface of {} has its address", machine.host))?;
    let controllers = layout.record().hosts.into_iter();
    let peers: Vec<_> = controllers
        .filter(|host| host.is_controller() && host.name != machine.host.name)
        .filter_map(|host| host.private_address)
        .collect();
    let values = tera::Context::from_serialize(&json!({
        "virtual_ip": virtual_ip,
        "router_id": virtual_ip.octets()[3].max(1),
        "interface": interface,
        "address": machine.private_address,
        "peers": peers,
    }))?;
    let config = tera::Tera::one_off(asset("installed/keepalived.conf.tera")?, &values, false)?;
    let mut files = installed(&[
        ("check-api", "/opt/stackctl/check-api"),
        ("stackctl-keepalived.service", UNITS),
    ])?;
    files.insert("/etc/stackctl/keepalived.conf".into(), config);
    Ok(files)
}
