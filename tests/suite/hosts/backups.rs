//! Backup and restore on the lab's hosts, with real etcd and kubeadm and the stand-ins of `lab`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::lab::Lab;
use crate::support::{Outcome, Project, programs};

pub(super) const ENDPOINT: &str = "api_endpoint = \"10.99.0.1\"";
pub(super) const SECRET: &str = "k get secret hidden -o 'go-template={{base64decode .data.word}}'";

pub(super) fn shell(project: &Project, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(project.root());
    Outcome::of(&mut command).exits(0).stdout.trim().to_owned()
}

/// Makes an age key in this file of the project, and gives its recipient.
pub(super) fn make_key(project: &Project, file: &str) -> String {
    let keygen = programs::program("age").with_file_name("age-keygen");
    shell(
        project,
        &format!("{keygen:?} -o {file}; {keygen:?} -y {file}"),
    )
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_a_backup_brings_the_cluster_back_in_place_and_on_a_fresh_host() {
    let lab = Lab::start(&[1, 2, 3, 4]);
    let project = &lab.project;
    lab.configure(&[1], &[2], ENDPOINT);
    project
        .fails("cluster backup --out none --unencrypted")
        .says("does not exist");
    lab.apply("");
    lab.run(
        1,
        "k create secret generic hidden --from-literal word=needle; k run web --image none",
    );
    let pod = lab.run(1, "k get pod web -o jsonpath={.metadata.uid}");

    // Only the daily snapshots are rotated, and `health` minds their age.
    let age = "cd /var/backups/stackctl; rm daily/*; mkdir 20200101T000000Z; touch daily/mine.tar.gz daily/2020010{1..8}T000000Z.tar.gz";
    lab.run(1, age);
    project
        .run("health")
        .says("the last daily snapshot of etcd is from 2020-01-08");
    let kept = lab.run(1, "/opt/stackctl/daily-snapshot; cd /var/backups/stackctl; ls -d 2* daily/* | cut -c1-14 | sed '8d' | xargs");
    assert_eq!(
        kept,
        "20200101T00000 daily/20200103 daily/20200104 daily/20200105 daily/20200106 daily/20200107 daily/20200108 daily/mine.tar"
    );
    project.run("health").never_says("snapshot");

    let recipient = make_key(project, "key");
    make_key(project, "other-key");
    project
        .fails("cluster backup --out plain")
        .says("--recipient");
    assert!(!project.path("plain").exists());
    project.succeeds("cluster backup --out plain --unencrypted");
    project
        .fails("cluster backup --out plain --unencrypted")
        .says("exists already");
    project
        .fails("cluster backup --confirm --out secret --recipient nobody")
        .says("cannot encrypt");
    project.succeeds(&format!(
        "cluster backup --out secret --recipient {recipient}"
    ));
    let mode = project
        .path("plain")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);

    // What is refused leaves the hosts as they are.
    lab.calls();
    shell(
        project,
        "head -c -20 plain >short
        mkdir whole; tar -xzf plain -C whole
        for copy in flipped keyless foreign renamed released; do cp -r whole $copy; done
        printf X | dd of=flipped/etcd.db bs=1 seek=9000 conv=notrunc status=none
        rm keyless/pki/encryption.yaml
        cp foreign/pki/etcd/ca.crt foreign/pki/ca.crt
        sed -i s/rack/other/ renamed/identity.json
        rm released/{identity.json,cluster.json,version,time}",
    );
    for (arguments, reason) in [
        ("short", "damaged or cut short"),
        ("stack.hcl", "not a .tar.gz archive"),
        ("flipped", "does not match etcd's checksum"),
        ("keyless", "has no pki/encryption.yaml"),
        ("foreign", "does not have the root certificate of cp-1"),
        ("renamed", "another cluster: `other`"),
        ("secret", "with --identity"),
        ("secret --identity other-key", "no identity matched"),
    ] {
        project
            .fails(&format!("cluster restore --confirm {arguments}"))
            .says(reason);
    }
    project.fails("cluster restore plain").says("--confirm");
    lab.configure(&[4], &[2], ENDPOINT);
    (project.fails("cluster restore --confirm plain")).says("cp-1 still answers over SSH");
    lab.calls().changed_nothing();

    // In place, from a folder as the first release saved it, and after an attempt that fails.
    lab.configure(&[1], &[2], ENDPOINT);
    lab.run(1, "k delete secret hidden; k create configmap later");
    lab.fail_once("init --config");
    project
        .fails("cluster restore --confirm released")
        .says("can be run again");
    project
        .fails("cluster apply --confirm")
        .says("a restore was begun on cp-1");
    project.succeeds("cluster restore --confirm released");
    lab.calls().lack("host2 kubeadm reset").include_in_order(&[
        "host1 ctr -n k8s.io run",
        "host1 systemctl stop kubelet",
        "host1 ctr -n k8s.io tasks kill",
        "host1 kubeadm reset",
        "host1 kubeadm init",
        "host1 ctr -n k8s.io run",
        "host1 kubeadm init",
        "host2 systemctl restart kubelet",
    ]);
    assert_eq!(lab.run(1, SECRET), "needle");
    assert_eq!(lab.run(1, "k get configmap later --ignore-not-found"), "");
    lab.run(
        1,
        "grep -rqa configmaps/default/later /var/backups/stackctl/replaced-*/member",
    );

    // On a fresh host, with a worker that the backup does not know.
    lab.configure(&[1], &[2, 3], ENDPOINT);
    lab.apply("");
    lab.switch("wipe", 1);
    project
        .fails("cluster plan")
        .says("stackctl cluster restore")
        .never_says("delete its block");
    lab.switch("on", 1);
    lab.calls();
    (project.succeeds("cluster restore --confirm secret --identity key")).says("from the backup");
    lab.calls().lack("host2 kubeadm reset").include_in_order(&[
        "host3 kubeadm reset",
        "host1 kubeadm init",
        "host3 kubeadm join",
        "host2 systemctl restart kubelet",
    ]);
    assert_eq!(lab.run(1, SECRET), "needle");
    assert_eq!(lab.run(1, "k get pod web -o jsonpath={.metadata.uid}"), pod);
    project.succeeds("cluster plan --detailed-exitcode");
}

#[test]
fn other_platforms_have_no_backups() {
    let project = Project::new("cluster \"self-managed\" {}");
    for command in ["backup --out file --unencrypted", "restore --confirm file"] {
        (project.fails(&format!("cluster {command}")))
            .says("no backups on the platform `self-managed`");
    }
}
