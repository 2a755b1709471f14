//! The files that stackctl keeps on hosts, apart from kubeadm's. No I/O.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::facts::Record;
use super::layout::{Layout, Machine};
use super::node::Node;
use super::registries;
use super::script::{Files, asset};
use crate::hash::sha256;

pub(super) const UNITS: &str = "/etc/systemd/system";

pub fn digest(value: &Value) -> String {
    sha256(value.to_string())
}

pub(super) fn installed(files: &[(&str, &str)]) -> Result<Files> {
    let read = |&(name, place): &(&str, &str)| {
        let path = match place {
            UNITS => format!("{UNITS}/{name}"),
            _ => place.to_owned(),
        };
        Ok((path, asset(&format!("installed/{name}"))?.to_owned()))
    };
    files.iter().map(read).collect()
}

pub fn preparation(layout: &Layout, machine: &Machine) -> Result<Files> {
    let mut files = installed(&[
        ("kubelet.service", UNITS),
        ("modules.conf", "/etc/modules-load.d/stackctl.conf"),
        ("sysctl.conf", "/etc/sysctl.d/90-stackctl.conf"),
        ("profile.sh", "/etc/profile.d/stackctl.sh"),
    ])?;
    if machine.host.is_controller() {
        files.extend(installed(&[
            ("approve-kubelets", "/opt/stackctl/approve-kubelets"),
            ("stackctl-approve.service", UNITS),
            ("stackctl-approve.timer", UNITS),
        ])?);
    }
    files.extend(registries::files(layout));
    let identity = serde_json::to_string(&layout.identity(machine))?;
    files.insert("/etc/stackctl/identity.json".into(), identity);
    Ok(files)
}

pub fn needs_keepalived(layout: &Layout, machine: &Machine) -> bool {
    layout.spec.virtual_ip.is_some() && machine.host.is_controller()
}

/// What is not set adds nothing, so a host that an earlier release prepared stays prepared.
pub fn preparation_digest(layout: &Layout, machine: &Machine) -> Result<String> {
    let repository = &layout.spec.settings.image_repository;
    let mut parts = vec![json!(preparation(layout, machine)?), json!(repository)];
    let logins = registries::logins(&layout.spec.operations);
    parts.extend((!logins.is_empty()).then(|| json!(logins)));
    parts.extend(needs_keepalived(layout, machine).then(|| json!("keepalived")));
    Ok(digest(&json!(parts)))
}

pub fn record(record: &Record) -> Result<Files> {
    let mut known = String::new();
    for host in &record.hosts {
        let mut names = vec![host.name.clone()];
        names.extend(host.private_address.map(|address| address.to_string()));
        names.extend(host.other_names.iter().cloned());
        known.push_str(&names.join(" "));
        known.push('\n');
    }
    Ok(Files::from([
        (
            "/etc/stackctl/cluster.json".into(),
            serde_json::to_string(record)?,
        ),
        ("/etc/stackctl/known-nodes".into(), known),
    ]))
}

/// `None` until the cluster has given the machine's node its range of addresses.
pub fn bridge(
    layout: &Layout,
    machine: &Machine,
    nodes: &BTreeMap<String, Node>,
) -> Result<Option<Files>> {
    let name = &machine.host.name;
    let Some(own_pods) = nodes.get(name).and_then(Node::pod_range) else {
        return Ok(None);
    };
    let route = |(other, node): (&String, &Node)| {
        let known = layout.machine(other).map(|machine| machine.private_address);
        Some(format!(
            "{}={}",
            node.pod_range()?,
            known.or(node.internal_address())?
        ))
    };
    let others = nodes.iter().filter(|(other, _)| *other != name);
    let routes: Vec<_> = others.filter_map(route).collect();
    let settings = &layout.spec.settings;
    let environment = format!(
        "ADDRESS={}\nOWN_PODS={own_pods}\nALL_PODS={}\nMTU={}\nROUTES=\"{}\"\n",
        machine.private_address,
        settings.pod_cidr,
        settings
            .network_mtu
            .map_or_else(String::new, |mtu| mtu.to_string()),
        routes.join(" "),
    );
    let mut files = installed(&[
        ("bridge", "/opt/stackctl/bridge"),
        ("stackctl-bridge.service", UNITS),
        ("stackctl-bridge.timer", UNITS),
    ])?;
    files.insert("/etc/stackctl/bridge.env".into(), environment);
    Ok(Some(files))
}
