//! What keeps a cluster safe as it ages, on the lab's hosts and with its stand-ins.

use std::path::Path;

use super::backups::{make_key, shell};
use super::lab::{Lab, VERSION};
use crate::support::programs;

pub(super) const LOCAL_VOLUME: &str = r#"k create -f - <<END
{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {
  "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/srv"},
  "claimRef": {"namespace": "shop", "name": "ledger"},
  "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
    {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-3"]}]}]}}}}
END"#;

const ONE_HOST: &str = r#"
variable "ssh_pubkeys" { type = list(string) }
output "api_endpoint" { value = "10.99.0.1:6443" }
output "hosts" {
  value = [{
    name = "cp-1", role = "controller", address = "10.99.0.1"
    authorized_keys = var.ssh_pubkeys, first_authorized_keys = ["ssh-ed25519 AAAAfirst"]
  }]
}"#;

const ONE_MACHINE: &str = r#"
resource "terraform_data" "controller" { triggers_replace = "IMAGE" }
output "api_endpoint" { value = "10.99.0.1:6443" }
output "hosts" {
  value = [{ name = "cp-1", role = "controller", address = "10.99.0.1", resource = "terraform_data.controller" }]
}"#;

#[test]
#[ignore = "long"]
fn long_with_stand_ins_certificates_and_runtimes_are_renewed_and_no_data_goes_unasked() {
    let lab = Lab::start(&[1, 2, 3]);
    let (project, age) = (&lab.project, programs::program("age"));
    let recipient = make_key(project, "key");
    let endpoint = "api_endpoint = \"10.99.0.1\"";
    lab.configure(&[1, 2], &[3], endpoint);
    lab.apply("");

    let lasts_100_days =
        "openssl x509 -checkend 8640000 -in /etc/kubernetes/pki/front-proxy-client.crt";
    lab.run(
        2,
        &format!(
            "cd /etc/kubernetes/pki
            openssl x509 -x509toreq -in front-proxy-client.crt -signkey front-proxy-client.key -out /run/request
            openssl x509 -req -in /run/request -CA front-proxy-ca.crt -CAkey front-proxy-ca.key -set_serial 1 -days 89 \
              -extfile <(echo extendedKeyUsage=clientAuth) -out front-proxy-client.crt
            ! {lasts_100_days}"
        ),
    );
    lab.calls();
    lab.apply("");
    lab.calls().lack("host1 kubeadm certs");
    lab.run(2, lasts_100_days);

    let settings = format!("{endpoint}\ncontainerd_version = \"2.9.0\"");
    lab.configure(&[1, 2], &[3], &settings);
    lab.apply("").says("swap its container runtime");
    let restarts = [1, 2, 3].map(|host| {
        ["containerd", "kubelet"].map(|unit| format!("host{host} systemctl restart {unit}"))
    });
    let restarts = Vec::from_iter(restarts.iter().flatten().map(String::as_str));
    lab.calls()
        .include_in_order(&restarts)
        .lack("kubeadm upgrade");
    assert_eq!(
        lab.run(
            3,
            "/opt/stackctl/runtime/bin/containerd --version; ls /opt/stackctl/runtimes | wc -l"
        ),
        "containerd stand-in 2.9.0\n1"
    );

    lab.run(1, LOCAL_VOLUME);
    lab.run(3, "mkdir -p /var/lib/rook/mon-a");
    lab.configure(&[1, 2], &[], &settings);
    (project.fails("cluster apply --confirm"))
        .says("disk (claim shop/ledger)")
        .says("--allow-replace");
    lab.calls().changed_nothing();
    lab.run(
        2,
        "cd /var/backups/stackctl/daily; ls 2*.tar.gz; touch mine",
    );
    lab.configure(&[1], &[], &settings);
    lab.apply("--allow-replace");
    assert_eq!(lab.run(3, "ls /var/lib/rook 2>/dev/null || true"), "");
    assert_eq!(lab.run(2, "ls /var/backups/stackctl/daily"), "mine");

    (project.succeeds("cluster plan --destroy")).says("this loses etcd, and takes no backup first");
    let recipients = format!("{settings}\nbackup_recipients = [\"{recipient}\"]");
    lab.configure(&[1], &[], &recipients);
    (project.succeeds("cluster destroy --confirm")).says("The cluster is backed up in");
    let listing = format!("{age:?} -d -i key .stackctl/*/backup-*.tar.gz.age | tar -tz");
    assert!(shell(project, &listing).contains("etcd.db"));
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_the_only_controller_is_backed_up_before_terraform_replaces_it() {
    let lab = Lab::start(&[1]);
    let (project, age) = (&lab.project, programs::program("age"));
    let recipient = make_key(project, "key");
    project.write(
        "own/platform.hcl",
        "provides = \"hosts\"\ninclude = [\"kubeadm\"]",
    );
    let configure = |image: &str, settings: &str| {
        project.write("own/terraform/main.tf", ONE_MACHINE.replace("IMAGE", image));
        let settings = format!(
            "{}\nkubernetes_version = \"{VERSION}\"\n{settings}",
            lab.settings()
        );
        let config = format!("backend \"local\" {{}}\ncluster \"./own\" {{\n{settings}\n}}");
        project.write("stack.hcl", config);
    };
    configure("old", "");
    lab.apply("");

    configure("new", "");
    (project.succeeds("cluster plan")).says("this loses etcd, and takes no backup first");
    configure("new", &format!("backup_recipients = [\"{recipient}\"]"));
    let replaced = project
        .succeeds("cluster apply --confirm --allow-replace")
        .text();
    let place = |text| {
        replaced
            .find(text)
            .unwrap_or_else(|| panic!("no {text:?} in {replaced}"))
    };
    assert!(place("The cluster is backed up in") < place("Apply infrastructure"));
    let listing = format!("{age:?} -d -i key .stackctl/*/backup-*.tar.gz.age | tar -tz");
    assert!(shell(project, &listing).contains("etcd.db"));
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_a_key_that_is_no_longer_listed_loses_its_login() {
    let lab = Lab::start(&[1]);
    let keys = "/run/.ssh/authorized_keys";
    lab.run(
        1,
        &format!("mkdir /run/.ssh; printf 'ssh-ed25519 AAAA%s\\n' first by+hand >{keys}"),
    );
    let platform = "provides = \"hosts\"\ninclude = [\"kubeadm\", \"cloud-hosts\"]";
    (lab.project.write("own/platform.hcl", platform)).write("own/terraform/main.tf", ONE_HOST);
    for listed in ["first", "second", "third"] {
        let key = format!("ssh-ed25519 AAAA{listed}");
        let settings = format!(
            "{}\nkubernetes_version = \"{VERSION}\"\nssh_pubkeys = [\"{key}\"]",
            lab.settings()
        );
        let config = format!("backend \"local\" {{}}\ncluster \"./own\" {{\n{settings}\n}}");
        lab.project.write("stack.hcl", config);
        lab.apply("");
        assert_eq!(
            lab.run(1, &format!("sort {keys}")),
            format!("ssh-ed25519 AAAAby+hand\n{key}")
        );
    }
}

#[test]
#[ignore = "long"]
fn long_with_stand_ins_the_example_platform_resets_a_worker_before_it_switches_it_off() {
    let lab = Lab::start(&[1, 2]);
    let project = &lab.project;
    project.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/own-platform"));
    let note = |what: &str| {
        format!(
            "[\"sh\", \"-c\", \"echo {what} $1 >>\\\"$0\\\"\", {:?}]",
            project.path("power")
        )
    };
    let apply = |workers: &str| {
        project.write(
            "stack.hcl",
            format!(
                r#"backend "local" {{}}
            cluster "./switched-hosts" {{
              {}
              kubernetes_version = "{VERSION}"
              api_endpoint = "10.99.0.1:6443"
              power_on = {}
              power_off = {}
              controller "cp-1" {{ address = "10.99.0.1" }}
              worker_pool "general" {{
                {workers}
              }}
            }}"#,
                lab.settings(),
                note("on"),
                note("off"),
            ),
        );
        let outcome = lab.apply("");
        (outcome, lab.run(1, "k get nodes -o name | xargs"))
    };
    let (_, nodes) = apply("host \"node-2\" {\naddress = \"10.99.0.2\"\noutlet = \"a;1\"\n}");
    assert_eq!(nodes, "node/cp-1 node/node-2");
    let (outcome, nodes) = apply("");
    outcome.says("drain it").never_says("was not reset");
    assert_eq!(nodes, "node/cp-1");
    assert_eq!(project.read("power"), "on a;1\noff a;1\n");
}
