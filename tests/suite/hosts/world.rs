//! Made-up machines, for the parts of the kubeadm module that do no I/O.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::Deserialize;
use serde_json::{Value, json};
use stackctl::config::VariableSources;
use stackctl::kubeadm::extras::Extra;
use stackctl::kubeadm::facts::{Configured, EtcdMember, Facts, Phase};
use stackctl::kubeadm::layout::Layout;
use stackctl::kubeadm::node::Node;
use stackctl::kubeadm::runtime::Runtime;
use stackctl::kubeadm::survey::{Sighting, Survey};
use stackctl::kubeadm::{Host, HostsPlan, Spec, configuration, files};
use stackctl::secrets::Secrets;
use stackctl::stack::{self, Cluster, LoadOptions, Outputs};

use super::lab::VERSION;
use crate::support::Project;

/// The block of a cluster whose hosts are `cp-N` and `node-N`, at 192.0.2.N. Unless the settings
/// say otherwise, it has the newest Kubernetes of which the lab has programs.
pub(super) fn config(controllers: &[u8], workers: &[u8], settings: &str) -> String {
    let settings = match settings.contains("kubernetes_version") {
        true => settings.to_owned(),
        false => format!("kubernetes_version = \"{VERSION}\"\n{settings}"),
    };
    let blocks = |block: &str, numbers: &[u8]| -> String {
        let one = |number| format!("{block}-{number}\" {{ address = \"192.0.2.{number}\" }}\n");
        numbers.iter().map(one).collect()
    };
    let (controllers, workers) = (
        blocks("controller \"cp", controllers),
        blocks("host \"node", workers),
    );
    format!(
        "cluster \"bare-metal\" {{\ncluster_name = \"rack\"\n{settings}\n{controllers}worker_pool \"general\" {{\n{workers}}}\n}}\n"
    )
}

pub(super) fn spec(config: &str) -> Spec {
    let spec = Spec::of(&load(config, true), &Outputs::new());
    spec.unwrap().unwrap()
}

pub(super) fn load(config: &str, skip_components: bool) -> Cluster {
    let project = Project::new(config);
    let options = LoadOptions {
        config: project.root().to_owned(),
        variables: VariableSources::default(),
        clusters: Vec::new(),
        skip_components,
    };
    let stack =
        stack::load(&options, &Secrets::default()).unwrap_or_else(|errors| panic!("{errors}"));
    stack.clusters[0].clone()
}

fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, number)
}

pub(super) fn bare_machine(number: u8) -> Facts {
    Facts {
        system: "debian".into(),
        architecture: "x86_64".into(),
        processors: 2,
        memory_kilobytes: 4 << 20,
        boot_id: format!("boot-{number}"),
        has_systemd: true,
        addresses: vec![address(number)],
        interfaces: vec![(
            "eth0".into(),
            format!("{}/24", address(number)).parse().unwrap(),
        )],
        ..Facts::default()
    }
}

#[derive(Clone)]
pub(super) struct World {
    /// By address. One that is missing does not answer.
    machines: BTreeMap<String, Facts>,
    pub nodes: BTreeMap<String, Value>,
}

impl World {
    /// Nine machines with nothing on them.
    pub(super) fn bare() -> Self {
        let machines = (1..=9).map(|number| (address(number).to_string(), bare_machine(number)));
        Self {
            machines: machines.collect(),
            nodes: BTreeMap::new(),
        }
    }

    /// As a whole apply of this config leaves them.
    pub(super) fn running(config: &str) -> Self {
        let mut world = Self::bare();
        let layout = world.layout(config);
        for (index, machine) in layout.machines.iter().enumerate() {
            let mut node = json!({
                "spec": {"podCIDR": format!("10.2.{index}.0/24")},
                "status": {"conditions": [{"type": "Ready", "status": "True"}]},
            });
            let labels = Node::default().relabel(&layout.spec, &machine.host);
            json_patch::merge(&mut node, &labels.unwrap().patch);
            world.nodes.insert(machine.host.name.clone(), node);
        }
        let controllers = layout
            .machines
            .iter()
            .filter(|machine| machine.host.is_controller());
        let etcd_members: Vec<_> = controllers
            .map(|machine| EtcdMember {
                id: format!("id-of-{}", machine.host.name),
                peer_urls: vec![format!("https://{}:2380", machine.private_address)],
                is_learner: false,
            })
            .collect();
        for machine in &layout.machines {
            let bridge = files::bridge(&layout, machine, &world.typed_nodes()).unwrap();
            let is_controller = machine.host.is_controller();
            let facts = Facts {
                identity: Some(layout.identity(machine)),
                phase: Phase::Joined,
                programs: vec![layout.version.clone()],
                runtime: (Runtime::wanted(&layout, machine).map(|it| it.name()))
                    .unwrap_or_default(),
                prepared: files::preparation_digest(&layout, machine).unwrap(),
                configured: Some(Configured {
                    version: layout.version.clone(),
                    settings: configuration::settings_digest(&layout, machine).unwrap(),
                }),
                routed: files::digest(&json!(bridge)),
                extras: (Extra::OF_CONTROLLERS.iter())
                    .map(|it| (it.name().to_owned(), it.digest(&layout, machine).unwrap()))
                    .collect(),
                traces: vec!["/etc/kubernetes/kubelet.conf".into()],
                listening: vec![10250],
                has_serving_certificate: true,
                record: is_controller
                    .then(|| serde_json::from_value(json!(layout.record())).unwrap()),
                api_is_ready: is_controller,
                etcd_is_healthy: is_controller,
                etcd_members: if is_controller {
                    etcd_members.clone()
                } else {
                    Vec::new()
                },
                ..machine.facts.clone()
            };
            world.machines.insert(machine.host.address.clone(), facts);
        }
        world
    }

    pub(super) fn machine(&mut self, number: u8) -> &mut Facts {
        self.machines.get_mut(&address(number).to_string()).unwrap()
    }

    pub(super) fn cut_ssh(&mut self, number: u8) -> Facts {
        self.machines.remove(&address(number).to_string()).unwrap()
    }

    pub(super) fn unplug(&mut self, number: u8) {
        let name = self.cut_ssh(number).identity.unwrap().name;
        self.set_ready(&name, "Unknown");
    }

    pub(super) fn reinstall(&mut self, number: u8) {
        self.unplug(number);
        self.machines
            .insert(address(number).to_string(), bare_machine(number));
    }

    pub(super) fn set_ready(&mut self, node: &str, status: &str) {
        self.nodes.get_mut(node).unwrap()["status"]["conditions"][0]["status"] = json!(status);
    }

    pub(super) fn typed_nodes(&self) -> BTreeMap<String, Node> {
        let typed =
            |(name, node): (&String, &Value)| (name.clone(), Node::deserialize(node).unwrap());
        self.nodes.iter().map(typed).collect()
    }

    pub(super) fn survey(&self, spec: &Spec) -> Survey {
        let sight = |host: Host| Sighting {
            facts: self
                .machines
                .get(&host.address)
                .cloned()
                .ok_or("No route to host".to_owned()),
            host,
        };
        let mut survey = Survey {
            listed: spec.hosts.iter().cloned().map(sight).collect(),
            unlisted: Vec::new(),
            nodes: self.typed_nodes(),
            api_is_down: false,
        };
        survey.unlisted = survey
            .hosts_to_look_for(spec)
            .into_iter()
            .map(sight)
            .collect();
        survey
    }

    pub(super) fn plan(&self, config: &str) -> anyhow::Result<HostsPlan> {
        let spec = spec(config);
        HostsPlan::converge(&spec, &self.survey(&spec))
    }

    pub(super) fn layout(&self, config: &str) -> Layout {
        self.plan(config).unwrap().layout.unwrap()
    }

    #[track_caller]
    pub(super) fn steps(&self, config: &str) -> String {
        outline(&self.plan(config).unwrap_or_else(|error| panic!("{error}")))
    }

    #[track_caller]
    pub(super) fn refuses(&self, config: &str, reasons: &[&str]) {
        let said = match self.plan(config) {
            Ok(plan) => panic!("not refused: {}", outline(&plan)),
            Err(error) => error.to_string(),
        };
        for reason in reasons {
            assert!(said.contains(reason), "no {reason:?} in:\n{said}");
        }
    }
}

/// Such as `Prepare cp-1 node-2, Initialize cp-1`.
pub(super) fn outline(plan: &HostsPlan) -> String {
    let runs = plan
        .steps
        .chunk_by(|one, next| one.action.is_like(&next.action))
        .map(|steps| {
            let action = format!("{:?}", steps[0].action).replace("Install(", "");
            let hosts: Vec<_> = steps.iter().map(|step| step.host.as_str()).collect();
            format!(
                "{} {}",
                action.split([' ', '(', ')']).next().unwrap(),
                hosts.join(" ")
            )
        });
    runs.collect::<Vec<_>>().join(", ")
}
