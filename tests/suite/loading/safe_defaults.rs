//! A catalog entry whose shortest block would expose or lose something is refused.

use serde_json::{Value, json};

use super::stack;
use crate::support::Project;

#[test]
fn what_would_be_open_to_all_must_be_asked_for() {
    let dex = |kind: &str| {
        format!(
            "component \"dex\" {{\n ingress_host = \"dex.example.com\"\n connector \"{kind}\" {{\n client_id = \"id\"\n client_secret = \"not-a-real-one\"\n@\n}}\n}}"
        )
    };
    let prometheus = "component \"prometheus-operator\" {\n prometheus_ingress_host = \"prometheus.example.com\"\n@\n}";
    for (block, refusal, remedy) in [
        (
            &*dex("github"),
            "every GitHub user",
            "organizations = { example = [] }",
        ),
        (
            &dex("github"),
            "every GitHub user",
            "extra_config = { hostName = \"git.example.com\" }",
        ),
        (
            &dex("google"),
            "every Google account",
            "hosted_domains = [\"example.com\"]",
        ),
        (
            "component \"velero\" {\n bucket = \"b\"\n region = \"r\"\n volume_backup = \"Files\"\n@\n}",
            "a key that everybody knows",
            "repository_password = \"not-a-real-one\"",
        ),
        (prometheus, "with no login", "prometheus_public = true"),
        (
            "component \"rook\" {}\ncomponent \"rook-ceph\" {\n@\n}",
            "`device_filter`",
            "device_filter = \"^sdb\"",
        ),
    ] {
        stack(&block.replace('@', ""))
            .fails("validate")
            .says(refusal);
        stack(&block.replace('@', remedy)).succeeds("validate");
    }
}

#[test]
fn velero_keeps_clusters_apart_and_sends_checksums_only_to_s3_itself() {
    for (store, expected) in [
        ("", None),
        ("s3_url = \"https://s3.example.com\"", Some("")),
    ] {
        let project = stack(&format!(
            "component \"velero\" {{\n provider = \"aws\"\n bucket = \"backups\"\n region = \"home\"\n repository_password = \"not-a-real-one\"\n{store}\n}}"
        ));
        let location = &values(&project, "velero")["configuration"]["backupStorageLocation"][0];
        let config = &location["config"];
        assert_eq!(location["prefix"], "default");
        assert_eq!(config["region"], "home");
        assert_eq!(config["checksumAlgorithm"].as_str(), expected);
    }
}

fn values(project: &Project, component: &str) -> Value {
    let stack = super::load(project);
    json!(
        stack.clusters[0]
            .component(component)
            .unwrap()
            .release
            .as_ref()
            .unwrap()
            .values
    )
}

fn on_aws(settings: &str) -> Project {
    Project::new(&format!(
        "cluster \"aws\" {{\nssh_pubkeys = [\"ssh-ed25519 AAAAC3Nza\"]\n{settings}\n}}"
    ))
}

#[test]
fn the_cloud_controller_has_an_image_that_was_built() {
    for (version, tag) in [
        ("null", "v1.36.1"),
        ("\"1.34.11\"", "v1.34.3"),
        ("\"1.35.0\"", "v1.35.2"),
        ("\"1.37.2\"", "v1.37.0"),
    ] {
        let project = on_aws(&format!("kubernetes_version = {version}"));
        assert_eq!(
            values(&project, "aws-cloud-controller-manager")["image"]["tag"],
            tag
        );
    }
}

#[test]
fn the_volume_driver_takes_the_hosts_role_only_on_the_controllers() {
    let project =
        on_aws("enable_csi = true\nworker_pool \"a\" {}\ncomponent \"aws-ebs-csi-driver\" {}");
    let controller = &values(&project, "aws-ebs-csi-driver")["controller"];
    assert_eq!(
        controller["nodeSelector"],
        json!({"node-role.kubernetes.io/control-plane": ""})
    );
    assert_eq!(controller["replicaCount"], 1);
}

#[test]
fn flatcar_hosts_bring_their_update_operator() {
    for (pool, expected) in [("", false), ("os_channel = \"stable\"", true)] {
        let stack = super::load(&on_aws(&format!("worker_pool \"a\" {{\n{pool}\n}}")));
        let operator = stack.clusters[0].component("flatcar-linux-update-operator");
        assert_eq!(operator.is_some(), expected);
    }
}
