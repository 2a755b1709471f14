//! The tier that needs root, and Debian's keepalived, etcd and containerd:
//! `cargo test --test suite hosts::debian -- --ignored --test-threads 1`.

use std::time::{Duration, Instant};

use stackctl::kubeadm::script::asset;

use super::lab::{Lab, debian};
use crate::support::{Outcome, Project};

const VIRTUAL_IP: &str = "virtual_ip = \"10.99.0.100\"";
const WORKER: u8 = 5;
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(90);

fn holders(lab: &Lab, among: &[u8]) -> Vec<u8> {
    let holds = |host: &u8| {
        !lab.run(*host, "ip -o address show to 10.99.0.100")
            .is_empty()
    };
    among.iter().copied().filter(holds).collect()
}

/// Waits until one of these has the address, and a write from the worker goes through at it.
#[track_caller]
#[expect(clippy::print_stderr, reason = "the manual quotes these times")]
fn await_holder(lab: &Lab, among: &[u8]) -> u8 {
    let started = Instant::now();
    let write = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf --server https://10.99.0.100:6443 \
        --request-timeout 2s annotate --overwrite node node-5 probe=$RANDOM";
    loop {
        let outcome = Outcome::of(&mut lab.command(WORKER, write));
        if let (Some(0), [holder]) = (outcome.code, &holders(lab, among)[..]) {
            eprintln!("host {holder} answers after {:.1?}", started.elapsed());
            return *holder;
        }
        assert!(
            started.elapsed() < FAILOVER_TIMEOUT,
            "{:?} hold it: {}",
            holders(lab, among),
            outcome.text()
        );
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn all_but(host: u8) -> Vec<u8> {
    (1..=3).filter(|other| *other != host).collect()
}

#[test]
#[ignore = "needs root and Debian's packages"]
fn the_virtual_address_moves_when_its_holder_or_its_api_server_dies() {
    let lab = Lab::with_debians_programs(&[1, 2, 3, WORKER, 100]);
    lab.configure(&[1, 2, 3], &[WORKER], VIRTUAL_IP);
    (lab.project.fails("cluster apply --confirm")).says("another machine has the `virtual_ip`");
    lab.switch("off", 100);
    lab.apply("");
    assert_eq!(await_holder(&lab, &[1, 2, 3]), 1);

    lab.switch("unplug", 1);
    let second = await_holder(&lab, &all_but(1));
    lab.switch("plug", 1);
    assert_eq!(await_holder(&lab, &[1, 2, 3]), second);

    // With its manifest gone, the kubelet's stand-in kills it and does not start it again.
    lab.run(
        second,
        "mv /etc/kubernetes/manifests/kube-apiserver.yaml /run",
    );
    let third = await_holder(&lab, &all_but(second));
    assert_eq!(await_holder(&lab, &[1, 2, 3]), third);
    lab.run(
        second,
        "mv /run/kube-apiserver.yaml /etc/kubernetes/manifests",
    );
    lab.run(
        second,
        "until k --server https://127.0.0.1:6443 get --raw /readyz; do sleep 1; done",
    );

    // The holder leaves the cluster for good.
    lab.configure(&all_but(third), &[WORKER], VIRTUAL_IP);
    lab.apply("--allow-replace");
    assert_ne!(await_holder(&lab, &[1, 2, 3]), third);
}

#[test]
#[ignore = "needs root and Debian's packages"]
fn a_cluster_that_lost_its_quorum_is_restored_with_etcdutl_on_other_controllers() {
    let lab = Lab::with_debians_programs(&[1, 2, 3, WORKER]);
    lab.configure(&[2, 3], &[WORKER], VIRTUAL_IP);
    lab.apply("");
    lab.run(
        2,
        "k create secret generic hidden --from-literal word=needle",
    );
    lab.project
        .succeeds("cluster backup --out saved --unencrypted");

    // SSH no longer reaches the controller that is left out, but its API server still runs.
    lab.configure(&[1, 3], &[WORKER], VIRTUAL_IP);
    lab.run(2, "sed -i /admin/d /etc/passwd");
    (lab.project.fails("cluster restore --confirm saved")).says("cp-2 still answers at 10.99.0.2:");
    lab.switch("off", 2);
    (lab.project.succeeds("cluster restore --confirm saved"))
        .says("the controller cp-2 (10.99.0.2) is left out");
    lab.calls().include_in_order(&[
        "host3 kubeadm reset",
        "host1 kubeadm init",
        "host3 kubeadm join",
    ]);

    await_holder(&lab, &[1, 3]);
    let secret = "k --server https://127.0.0.1:6443 get secret hidden -o 'go-template={{base64decode .data.word}}'";
    assert_eq!(
        [lab.run(1, secret), lab.run(3, secret)],
        ["needle", "needle"]
    );
    assert_eq!(
        lab.run(1, "k get nodes -o name | xargs"),
        "node/cp-1 node/cp-3 node/node-5"
    );
    let revision = lab.run(1, "k get node cp-3 -o jsonpath={.metadata.resourceVersion}");
    assert!(revision.parse::<u64>().unwrap() > 1_000_000_000);
    let servers = lab.run(
        1,
        "k get endpointslice kubernetes -o jsonpath={..addresses[0]}",
    );
    assert_eq!(servers, "10.99.0.1 10.99.0.3");
    lab.project.succeeds("cluster plan --detailed-exitcode");
}

#[test]
#[ignore = "needs Debian's packages"]
fn containerd_reads_what_is_written_from_each_packages_settings() {
    let project = Project::empty();
    let library =
        asset("scripts/prelude.sh").unwrap().to_owned() + asset("scripts/containerd.sh").unwrap();
    // Prints the settings after one preparation, or nothing if it had nothing to change.
    let prepare = |logins: &str, old_hosts: &str| {
        let script = format!(
            "{library}\ncontainerd_config=$PWD/config.toml; draft_settings
            if [[ -e config.toml.new ]]; then mv config.toml.new config.toml; containerd --config config.toml config dump; fi"
        );
        let mut command = std::process::Command::new("bash");
        command.args(["-c", &script]).current_dir(project.root());
        command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", debian("usr/bin").display()),
        );
        command.envs([
            ("NETWORK", "calico"),
            ("SANDBOX_IMAGE", "example.com/pause:3"),
            ("HAS_REGISTRIES", "yes"),
        ]);
        Outcome::of(command.envs([("LOGINS", logins), ("OLD_LOGIN_HOSTS", old_hosts)]))
    };
    let debians = std::fs::read_to_string(debian("etc/containerd/config.toml")).unwrap();
    let dockers = "disabled_plugins = [\"cri\"]\n";
    let in_lines = "version = 2\nroot = \"/srv/cri\"\ndisabled_plugins = [\n  \"io.containerd.grpc.v1.cri\",\n]\n";
    for config in [&debians, dockers, in_lines] {
        project.write("config.toml", config);
        prepare("example.com:5000 YTpi\n", "")
            .exits(0)
            .says("disabled_plugins = []")
            .says("SystemdCgroup = true")
            .says("bin_dir = \"/opt/cni/bin\"")
            .says("sandbox_image = \"example.com/pause:3\"")
            .says("config_path = \"/etc/containerd/certs.d\"")
            .says("auth = \"YTpi\"");
        assert_eq!(
            prepare("example.com:5000 YTpi\n", "example.com:5000")
                .exits(0)
                .stdout,
            ""
        );
        prepare("", "example.com:5000")
            .exits(0)
            .says("SystemdCgroup")
            .never_says("YTpi");
    }
    assert!(project.read("config.toml").contains("root = \"/srv/cri\""));

    let mirror = "[plugins.\"io.containerd.grpc.v1.cri\".registry.mirrors.\"docker.io\"]\nendpoint = [\"https://example.com\"]\n";
    project.write("config.toml", format!("version = 2\n{mirror}"));
    prepare("", "")
        .exits(1)
        .says("has mirrors or TLS settings of its own");
}
