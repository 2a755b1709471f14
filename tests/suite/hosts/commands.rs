//! The real binary on the bare-metal platform.

use super::sshd::Sshd;
use super::world::config;
use crate::support::Project;

pub(super) const BARE_DEBIAN: &str = "Welcome!\0system=debian\0architecture=x86_64\0processors=4\0memory_kilobytes=4000000\
    \0systemd=yes\0addresses=192.0.2.1\0default_address=192.0.2.1\0end=yes";

/// It gives this answer to every script and runs none, so nothing is ever done to this machine.
pub(super) fn host_that_answers(facts: &str) -> (Sshd, tempfile::NamedTempFile) {
    let answer = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&answer, facts).unwrap();
    let settings = format!(
        "ForceCommand cat {}\nDisableForwarding yes",
        answer.path().display()
    );
    (Sshd::start(&settings), answer)
}

#[test]
fn a_plan_says_what_will_happen_to_each_host() {
    let (server, _answer) = host_that_answers(BARE_DEBIAN);
    let project = Project::new(&server.config());

    let plan = project
        .run("cluster plan --detailed-exitcode --output json")
        .exits(2)
        .json();
    let change = &plan["clusters"][0]["infrastructure"][0];
    assert_eq!(
        (&change["address"], &change["action"]),
        (&"host.cp-1".into(), &"Create".into())
    );
    project
        .succeeds("cluster plan")
        .says("start a Kubernetes 1.36.4 cluster on it");
    project
        .fails("cluster certificate rotate --confirm")
        .says("does not exist");
    project
        .fails("cluster destroy --confirm --infrastructure-only")
        .says("has no Terraform, so --infrastructure-only would destroy nothing")
        .never_says("does not exist");
    project.succeeds("cluster destroy --confirm");
}

#[test]
fn an_apply_stops_at_an_unsuitable_host_or_a_damaged_release_folder() {
    let (server, answer) = host_that_answers(BARE_DEBIAN);
    let project = Project::new(&server.config().replace(
        "  network",
        "  release_folder = \"releases\"\n  kubernetes_version = \"1.34.3\"\n  network",
    ));
    project.write("releases/v1.34.3/bin/linux/amd64/kubeadm", "cut short");
    project.write(
        "releases/v1.34.3/bin/linux/amd64/kubeadm.sha256",
        "0".repeat(64),
    );
    project
        .fails("cluster apply --confirm")
        .says("amd64/kubeadm has the SHA-256 checksum")
        .says("amd64/kubelet; copy it into `release_folder`");

    std::fs::write(&answer, BARE_DEBIAN.replace("debian", "alpine")).unwrap();
    project
        .fails("cluster apply --confirm")
        .says("is unsuitable: it runs \"alpine\"");
}

#[test]
fn a_host_that_refuses_the_login_is_never_taken_for_empty() {
    let server = Sshd::start("DenyUsers *");
    let project = Project::new(&server.config());
    for command in [
        "cluster plan",
        "cluster destroy --confirm",
        "cluster kubeconfig",
        "cluster certificate rotate --confirm",
    ] {
        project
            .fails(command)
            .says("cannot use the host cp-1")
            .says("Permission denied");
    }
}

#[test]
fn validate_finds_the_mistakes_that_need_no_host() {
    let good = config(&[1], &[2], "");
    Project::new(&good).succeeds("validate");
    let with = |setting| config(&[1], &[2], setting);
    let in_pool = |setting| good.replace("\"general\" {", &format!("\"general\" {{\n{setting}"));
    let cases = [
        (with("service_cidr = \"10.2.128.0/20\""), "overlap"),
        (
            with("kubernetes_version = \"1.34\""),
            "must be a whole version",
        ),
        (
            with("api_endpoint = \"https://api.example.com\""),
            "with no scheme",
        ),
        (
            with("api_endpoint = \"api.example.com:70000\""),
            "with an optional port",
        ),
        (
            with("ssh_user = \"-oProxyCommand=id\""),
            "must be a user name",
        ),
        (
            with("oidc_issuer_url = \"http://login.example.com\""),
            "must be an https:// URL",
        ),
        (
            with("certificate_lifetime = \"9000d\""),
            "certificate_lifetime",
        ),
        (
            with("kubeadm_patches = { Kubelet = {} }"),
            "KubeletConfiguration",
        ),
        (
            with("matchbox_endpoint = \"matchbox:8081\""),
            "controller \"NAME\" { address",
        ),
        (in_pool("taints = { gpu = \"yes:Never\" }"), "NoSchedule"),
        (in_pool("labels = { tier = \"a b\" }"), "a label's value"),
        (
            good.replace("192.0.2.2", "a; reboot"),
            "must be an IP address or a host name",
        ),
        (
            good.replace("192.0.2.2", "192.0.2.1"),
            "the same address: cp-1, node-2",
        ),
        (
            good.replace("node-2", "cp-1"),
            "more than one host is named cp-1",
        ),
        (good.replace("node-2", "Node_2"), "cannot be a node's name"),
        (
            config(&[1, 2, 3], &[], ""),
            "3 controllers need an `api_endpoint` or a `virtual_ip`",
        ),
        (
            with("virtual_ip = \"192.0.2.2\""),
            "is the address of a host",
        ),
        (with("virtual_ip = \"::1\""), "must be an IPv4 address"),
        (
            with("virtual_ip = \"192.0.2.9\"\napi_endpoint = \"api:443\""),
            "has port 6443",
        ),
        (with("containerd_version = \"1.7.28\""), "2.0.0 or later"),
        (with("backup_recipients = [\"key.pub\"]"), "a public key"),
        (with("drain_timeout = \"20\""), "a duration with its unit"),
        (with("skip_hosts = [\"node-9\"]"), "does not list"),
        (
            with("static_pods = { vip = \"kube-vip.yaml\" }"),
            "the YAML of one Pod",
        ),
        (
            with("http_proxy = \"proxy:3128\""),
            "must be an http:// or https:// URL",
        ),
        (
            with("no_proxy = [\"a\"]"),
            "does nothing without `http_proxy`",
        ),
        (
            with("registry \"https://a\" { ca_file = \"a\" }"),
            "is not a registry's host",
        ),
        (
            with("registry \"a\" { mirrors = [\"b\"] }"),
            "each of `mirrors`",
        ),
        (
            with("registry \"a\" { username = \"me\" }"),
            "both `username` and `password`",
        ),
        (config(&[], &[2], ""), "controller"),
    ];
    for (config, message) in cases {
        Project::new(&config)
            .fails("validate")
            .says(message)
            .says("stack.hcl:");
    }
}

#[test]
fn other_platforms_have_no_certificates_to_rotate() {
    Project::new("cluster \"self-managed\" {}")
        .fails("cluster certificate rotate --confirm")
        .says("does not rotate certificates on the platform `self-managed`");
}
