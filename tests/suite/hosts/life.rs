//! A cluster's life on the lab's hosts: real sshd, scripts and control plane, with stand-ins for
//! systemctl, the kubelet and the container runtime, and one around kubeadm.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::lab::{Lab, OLD_VERSION, VERSION};
use crate::support::{Outcome, eventually};

const STATIC_POD: &str = r#"static_pods = { vip = yamlencode({
  kind = "Pod"
  spec = {
    containers = [{ volumeMounts = [{ mountPath = "/etc/kubernetes/admin.conf" }] }]
    volumes    = [{ hostPath = { path = "/etc/kubernetes/admin.conf" } }]
  }
}) }"#;

const NETWORK: &str = r#"
http_proxy       = "http://me:proxy-hunter2@proxy.example.com:3128"
image_repository = "registry.example.com/k8s"
registry "registry.example.com" {
  mirrors  = ["https://mirror.example.com"]
  username = "me"
  password = "registry-hunter2"
}"#;

/// Both replicas of `web` start on node-2. `tolerant` can run only there, and no cordon keeps it off.
const WORKLOADS: &str = r#"
k cordon node-3
k create deployment web --image none --replicas 2
k create deployment tolerant --image none --dry-run=client -o json | k patch --local -f - -o json -p '{"spec": {"template": {"spec": {
  "tolerations": [{"operator": "Exists"}],
  "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-2"]}]}]}}}}}}}' | k create -f -
k run stray --image none
k create poddisruptionbudget all-of-web --selector app=web --min-available 2
k wait --for condition=Available deployment --all --timeout 2m
k uncordon node-3"#;

fn at(version: &str) -> String {
    format!("kubernetes_version = \"{version}\"")
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_hosts_join_in_order_and_are_reset_clean() {
    let lab = Lab::start(&[1, 2, 3]);
    let settings = format!("{STATIC_POD}\n{NETWORK}");
    lab.configure(&[1], &[2, 3], &settings);
    lab.switch("unplug", 3);
    (lab.project.fails("cluster apply --confirm"))
        .says("cp-1 cannot reach node-3 at 10.99.0.3:10250")
        .says("node-3 cannot reach cp-1 at 10.99.0.1:6443")
        .never_says("node-2 cannot");
    lab.calls().changed_nothing();
    lab.switch("plug", 3);

    // A static pod of the user's own is no other cluster, and outlives an attempt that fails.
    lab.run(
        1,
        "mkdir -p /etc/kubernetes/manifests; touch /etc/kubernetes/manifests/mine.yaml",
    );
    let mounts = "grep -o '[a-z-]*admin.conf' /etc/kubernetes/manifests/stackctl-vip.yaml | xargs";
    lab.fail_once("init --config");
    lab.project.fails("cluster apply --confirm");
    assert_eq!(lab.run(1, mounts), "admin.conf super-admin.conf");
    lab.apply("--verbose").never_says("hunter2");
    assert_eq!(lab.run(1, mounts), "admin.conf admin.conf");
    lab.calls()
        .include_in_order(&[
            "host1 apt-get -qq update through http://me:proxy-hunter2@",
            "host1 systemctl restart containerd",
            "host1 kubeadm init",
            "host1 kubeadm reset",
            "host1 kubeadm init",
            "host1 systemctl start stackctl-snapshot",
            "host2 kubeadm join",
            "host2 systemctl restart stackctl-bridge",
        ])
        .lack("skip-token-print through");
    let containerd = "cat /etc/containerd/config.toml /etc/containerd/certs.d/*/hosts.toml";
    Outcome::of(&mut lab.command(2, containerd))
        .says("registry.example.com/k8s/pause:3.10.1")
        .says("config_path = \"/etc/containerd/certs.d\"")
        .says("configs.\"registry.example.com\".auth]")
        .says("[host.\"https://mirror.example.com\"]");
    let readable =
        "find /etc /var/log -type f -perm /044 -exec grep -lE 'hunter2|^auth =' {} + || true";
    assert_eq!(lab.run(2, readable), "");

    // With one host down, the rest of the work goes on only when the config says so.
    lab.switch("off", 3);
    (lab.project.fails("cluster apply --confirm")).says("skip_hosts = [\"node-3\"]");
    let component = "skip_hosts = [\"node-3\"]\ncomponent \"httpbin\" { wait = false }";
    let moved = settings.replace("/k8s", "/moved");
    lab.configure(&[1], &[2, 3], &format!("{settings}\n{component}"));
    lab.apply("").says("node-3 is left as it is");
    lab.run(1, "k get node node-3; k get deployment -n httpbin httpbin; grep node-3 /etc/stackctl/known-nodes");
    lab.switch("on", 3);

    // A change of the repository reaches the pause image. The run is stopped before it reconfigures.
    lab.configure(&[1], &[2, 3], &moved);
    lab.fail_once("config validate");
    lab.project
        .fails("cluster apply --confirm --skip-components");
    Outcome::of(&mut lab.command(3, containerd)).says("registry.example.com/moved/pause:3.10.1");

    // One shim is of a pod that was being made as the kubelet stopped, and the other is Docker's.
    let shims = r#"for namespace in k8s.io moby; do
        (exec -a "/bin/containerd-shim-runc-v2 -namespace $namespace -id 1 -address /run/containerd/containerd.sock" \
          bash -c "(exec -a child-of-$namespace sleep 600) & wait; sleep 600") </dev/null &>/dev/null &
    done"#;
    let running = "cat /proc/[0-9]*/cmdline | grep -aoE 'child-of-[a-z0-9.]+|-namespace [a-z0-9.]+' | LC_ALL=C sort -u | xargs";
    lab.run(2, shims);
    eventually("both shims run", || {
        lab.run(2, running) == "-namespace k8s.io -namespace moby child-of-k8s.io child-of-moby"
    });

    lab.calls();
    lab.project
        .succeeds("cluster destroy --confirm --skip-components");
    assert_eq!(lab.run(2, running), "-namespace moby child-of-moby");
    let calls = lab.calls();
    calls.include_in_order(&["host2 kubeadm reset", "host1 kubeadm reset"]);
    calls.include_in_order(&["host3 kubeadm reset", "host1 kubeadm reset"]);
    let left = "find /opt/stackctl /etc/stackctl /etc/kubernetes /etc/systemd /etc/containerd/certs.d /var/lib/etcd \
        ! -type d ! -name containerd.service 2>/dev/null; grep -r '^auth =' /etc/containerd || true";
    assert_eq!(
        lab.run(1, &format!("set +e; {left}")),
        "/etc/kubernetes/manifests/mine.yaml"
    );
    assert_eq!(lab.run(2, &format!("set +e; {left}")), "");
    lab.run(1, "ls /var/backups/stackctl/daily/*.tar.gz");
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_an_upgrade_keeps_a_replica_ready_and_outlives_its_tunnel() {
    let lab = Lab::start(&[1, 2, 3]);
    lab.configure(&[1], &[2, 3], &at(OLD_VERSION));
    lab.apply("");
    lab.run(1, WORKLOADS);

    lab.calls();
    lab.configure(&[1], &[2, 3], &at(VERSION));
    (lab.project.fails("cluster plan"))
        .says("blocked by pods that no controller owns, and so would not come back: default/stray")
        .says("the disruption budget default/all-of-web lets none of its pods go");
    lab.project
        .fails("cluster apply --confirm")
        .says("force_drain");
    lab.calls().changed_nothing();
    lab.run(
        1,
        "k delete pod stray; k delete poddisruptionbudget all-of-web",
    );

    let mut upgrade = lab
        .project
        .command("cluster apply --confirm")
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(upgrade.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut said = Vec::new();
    let mut read_to = |end: &str| {
        let found = progress
            .by_ref()
            .inspect(|line| said.push(line.clone()))
            .any(|it| it.contains(end));
        assert!(found, "no {end:?} in:\n{}", said.join("\n"));
    };
    // No worker is touched before this, and no API server restarts after it.
    read_to("Upgrade cp-1: upgraded (");
    let watch = "exec kubectl --kubeconfig /etc/kubernetes/admin.conf get deployment web --watch \
        -o 'jsonpath=ready={.status.readyReplicas}{\"\\n\"}' >/run/web";
    let mut watcher = lab.command(1, watch).stdin(Stdio::null()).spawn().unwrap();
    eventually("the watch has begun", || {
        lab.run(1, "cat /run/web 2>/dev/null || true") == "ready=2"
    });
    // This breaks the tunnel and the lock alike.
    lab.run(1, "for process in /proc/[0-9]*; do ! grep -qs ^sshd $process/comm || kill -9 ${process#/proc/} || true; done");
    read_to("Upgrade node-3: upgraded (");
    progress.for_each(drop);
    assert!(upgrade.wait().unwrap().success());

    let counts = lab.run(1, "sort -u /run/web | xargs");
    assert_eq!(counts, "ready=1 ready=2");
    lab.project.succeeds("cluster plan --detailed-exitcode");
    lab.calls().include_in_order(&[
        "host3 kubeadm config images pull",
        "host1 ctr -n k8s.io tasks exec",
        "host1 kubeadm upgrade apply",
        "host1 systemctl restart kubelet",
        "host2 kubeadm upgrade node",
        "host2 systemctl restart kubelet",
        "host3 kubeadm upgrade node",
        "host3 systemctl restart kubelet",
    ]);
    assert_eq!(
        lab.run(
            1,
            "k get nodes -o jsonpath={..kubeletVersion}{..unschedulable}"
        ),
        "v1.34.3 v1.34.3 v1.34.3"
    );

    // Both replicas are on node-2 again. With a budget, only force gets them off it.
    lab.run(
        1,
        "k create poddisruptionbudget all-of-web --selector app=web --min-available 2",
    );
    lab.configure(&[1], &[3], "drain_timeout = \"3s\"");
    (lab.project.fails("cluster apply --confirm"))
        .says("gave up after 3s")
        .says("all-of-web");
    lab.calls().lack("kubeadm reset");
    lab.configure(&[1], &[3], "drain_timeout = \"3s\"\nforce_drain = true");
    lab.apply("");
    lab.calls().include_in_order(&["host2 kubeadm reset"]);
    assert_eq!(
        lab.run(1, "k get nodes -o name | xargs"),
        "node/cp-1 node/node-3"
    );
    drop(lab);
    watcher.wait().unwrap();
}
