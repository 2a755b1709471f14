//! What the earlier releases make in the lab: it opens, and the changelog's steps work on it.

use std::fs;

use super::backups::{ENDPOINT, SECRET, make_key};
use super::lab::Lab;
use super::upkeep::LOCAL_VOLUME;
use crate::support::programs::{self, FIRST_RELEASE, SECOND_RELEASE};
use crate::support::{Outcome, eventually};

const APPLY: &str = "cluster apply --confirm";

fn apply_with(release: &str, lab: &Lab) {
    lab.project.succeeds_with(release, APPLY);
    lab.calls();
}

fn nodes(lab: &Lab) -> String {
    lab.run(1, "k get nodes -o name | xargs")
}

#[test]
#[ignore = "needs the earlier releases"]
fn a_folder_without_the_runtime_gets_its_files_or_the_hosts_keep_their_own() {
    let lab = Lab::start(&[1, 2, 3]);
    let (folder, aside) = (lab.releases(), lab.project.root());
    let parts = ["containerd", "runc", "cni-plugins"];
    for part in parts {
        fs::rename(folder.join(part), aside.join(part)).unwrap();
    }
    let put_back = |part| fs::rename(aside.join(part), folder.join(part)).unwrap();
    lab.configure(&[1], &[], "");
    apply_with(SECOND_RELEASE, &lab);
    lab.apply("");

    lab.configure(&[1], &[2], "");
    lab.calls();
    let refusal = lab.project.fails(APPLY).text();
    for file in ["containerd-static-", "runc.", "cni-plugins-linux-"] {
        assert!(refusal.contains(file), "no {file} in {refusal}");
    }
    lab.calls().changed_nothing();

    lab.configure(&[1], &[2], "containerd_version = \"installed\"");
    (lab.project.fails(APPLY))
        .says("cni-plugins-linux-")
        .never_says("containerd-static-");
    put_back("cni-plugins");
    lab.apply("");
    lab.run(2, "test ! -e /opt/stackctl/runtime/bin/containerd");

    put_back("containerd");
    put_back("runc");
    lab.configure(&[1], &[2, 3], "");
    lab.apply("");
    lab.run(3, "test -e /opt/stackctl/runtime/bin/containerd");
    assert_eq!(nodes(&lab), "node/cp-1 node/node-2 node/node-3");
}

#[test]
#[ignore = "needs the earlier releases"]
fn builds_of_ones_own_move_from_a_mirror_to_a_folder() {
    let lab = Lab::start(&[1, 2]);
    let python = programs::package("pyyaml", "6.0.3").join("bin/python");
    let mirror = "http://10.99.0.1:8000";
    lab.run(
        1,
        &format!("{python:?} -m http.server -d /run/lab/releases 8000 </dev/null &>/dev/null &"),
    );
    eventually("the mirror answers", || {
        Outcome::of(&mut lab.command(2, &format!("curl -f {mirror}"))).code == Some(0)
    });
    let from_the_mirror = |workers: &[u8]| {
        lab.configure(&[1], workers, "");
        let folder = format!("release_folder = {:?}", lab.releases());
        let config = lab.project.read("stack.hcl");
        let config = config.replace(&folder, &format!("release_url = {mirror:?}"));
        lab.project.write("stack.hcl", config);
    };
    from_the_mirror(&[]);
    apply_with(SECOND_RELEASE, &lab);

    from_the_mirror(&[2]);
    lab.project.fails(APPLY).says("checksum");
    assert_eq!(nodes(&lab), "node/cp-1");
    lab.configure(&[1], &[2], "");
    lab.apply("");
    assert_eq!(nodes(&lab), "node/cp-1 node/node-2");
}

#[test]
#[ignore = "needs the earlier releases"]
fn a_host_leaves_with_no_flag_once_its_volume_is_given_up() {
    let lab = Lab::start(&[1, 3]);
    lab.configure(&[1], &[3], "");
    apply_with(SECOND_RELEASE, &lab);
    lab.run(1, LOCAL_VOLUME);
    lab.configure(&[1], &[], "");
    lab.project.fails(APPLY).says("disk (claim shop/ledger)");
    lab.run(1, "k delete persistentvolume disk");
    lab.apply("");
    assert_eq!(nodes(&lab), "node/cp-1");
}

#[test]
#[ignore = "needs the earlier releases"]
fn oidc_that_is_added_after_the_first_apply_has_the_prefix() {
    let lab = Lab::start(&[1]);
    lab.configure(&[1], &[], "");
    apply_with(SECOND_RELEASE, &lab);
    lab.apply("");
    lab.configure(&[1], &[], "oidc_issuer_url = \"https://10.99.0.9\"");
    lab.apply("");
    lab.run(
        1,
        "grep -- --oidc-groups-prefix=oidc: /etc/kubernetes/manifests/kube-apiserver.yaml",
    );
}

#[test]
#[ignore = "needs the earlier releases"]
fn the_first_releases_controller_gets_snapshots_and_load_balancers_with_no_restart() {
    let lab = Lab::start(&[1]);
    let config = super::world::config(&[1], &[], &lab.settings());
    let config = config.replace("worker_pool \"general\" {\n}\n", "");
    (lab.project).write("stack.hcl", config.replace("192.0.2.", "10.99.0."));
    apply_with(FIRST_RELEASE, &lab);
    let is_excluded = || {
        let labels = lab.run(1, "k get node cp-1 --show-labels");
        labels.contains("exclude-from-external-load-balancers")
    };
    assert!(is_excluded());

    lab.apply("")
        .says("prepare it again")
        .says("keep daily snapshots");
    let calls = lab.calls();
    calls
        .lack("restart kubelet")
        .lack("kubeadm init")
        .lack("kubeadm upgrade");
    assert!(!is_excluded());
    lab.run(1, "ls /var/backups/stackctl/daily/2*.tar.gz");
}

#[test]
#[ignore = "needs the earlier releases"]
fn the_second_releases_backups_are_restored_in_place_and_on_a_fresh_host() {
    let lab = Lab::start(&[1, 2]);
    let project = &lab.project;
    lab.configure(&[1], &[2], ENDPOINT);
    apply_with(SECOND_RELEASE, &lab);
    lab.run(
        1,
        "k create secret generic hidden --from-literal word=needle",
    );
    let recipient = make_key(project, "key");
    for arguments in ["plain".into(), format!("secret --recipient {recipient}")] {
        let backup = format!("cluster backup --out {arguments}");
        project.succeeds_with(SECOND_RELEASE, &backup);
    }
    lab.apply("");

    lab.run(1, "k delete secret hidden");
    project.succeeds("cluster restore --confirm plain");
    assert_eq!(lab.run(1, SECRET), "needle");

    lab.switch("wipe", 1);
    lab.switch("on", 1);
    project.succeeds("cluster restore --confirm secret --identity key");
    assert_eq!(lab.run(1, SECRET), "needle");
    lab.apply("");
    assert_eq!(nodes(&lab), "node/cp-1 node/node-2");
}
