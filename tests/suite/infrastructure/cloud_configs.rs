//! What the cloud platforms check and render, with no provider and no cloud.

use std::process::Command;

use serde_json::{Value, json};

use super::{APPLY, fixture, read_json};
use crate::support::{Outcome, Project, programs};

pub const KEY: &str = r#"ssh_pubkeys = ["ssh-ed25519 AAAAC3Nza test"]"#;

/// One of the stacks in fixtures/clouds, rendered into `out`.
pub fn rendered(name: &str) -> Project {
    let config = std::fs::read_to_string(fixture(&format!("clouds/{name}.hcl"))).unwrap();
    let project = Project::new(&config);
    project.succeeds("cluster render --all-clusters --skip-components --out out");
    project
}

fn variables(project: &Project, cluster: &str) -> Value {
    read_json(
        project,
        &format!("out/{cluster}/terraform/terraform.tfvars.json"),
    )
}

#[test]
fn rendered_terraform_is_formatted() {
    for platform in ["aws", "eks", "aks", "packet"] {
        let project = rendered(platform);
        let mut command = Command::new(programs::program("tofu"));
        command
            .args(["fmt", "-check", "-diff", "-recursive"])
            .arg(project.path("out"));
        Outcome::of(&mut command).exits(0);
    }
}

#[test]
fn mistakes_are_caught_before_terraform() {
    let pool = |settings: &str| format!("worker_pool \"a\" {{\n{settings}\n}}");
    let named = |length: usize| format!("cluster_name = \"{}\"", "a".repeat(length));
    let aws = [
        ("controller_count = 2".to_owned(), "must be odd"),
        ("pod_cidr = \"10.0.128.0/17\"".to_owned(), "overlap"),
        ("host_cidr = \"10.3.0.0/20\"".to_owned(), "overlap"),
        (named(29), "too long for AWS"),
        ("cluster_name = \"sg-prod\"".to_owned(), "security group"),
        (
            "os_channel = \"stable\"\ndisk_size = 12".to_owned(),
            "Flatcar's image",
        ),
        (pool("") + "\n" + &pool(""), "\"a\""),
        (
            "worker_pool \"controller\" {}".to_owned(),
            "controllers' names",
        ),
        (pool("spot_price = \"0.1\""), "`eks`"),
        (pool("spot = true"), "`eks`"),
        ("component \"cluster-autoscaler\" {}".to_owned(), "eks"),
        (pool("taints = { a = \"b:Never\" }"), "NoSchedule"),
        (pool("disk_type = \"io2\""), "`disk_iops`"),
        (
            pool("ssh_pubkeys = [\"-----BEGIN PRIVATE KEY\"]"),
            "private key",
        ),
        ("management_cidrs = []".to_owned(), "at least one"),
        ("dns_zone_id = \"Z1\"".to_owned(), "needs `dns_zone`"),
    ]
    .map(|(settings, message)| ("aws", format!("{KEY}\n{settings}"), message));
    let others = [
        ("eks", String::new(), "worker_pool"),
        (
            "eks",
            pool("") + "\nmanagement_cidrs = [\"10.0.0.0/8\"]",
            "private network",
        ),
        (
            "eks",
            pool("count = 3\nmaximum_count = 2"),
            "below its `count`",
        ),
        (
            "eks",
            pool("") + "\nservice_cidr = \"10.0.0.0/20\"",
            "overlap",
        ),
        (
            "eks",
            pool("") + "\nkubernetes_version = \"1.34.3\"",
            "minor version",
        ),
        (
            "aks",
            "worker_pool \"thirteenchars\" {}".to_owned(),
            "too long for Azure",
        ),
        (
            "aks",
            "worker_pool \"system\" {}".to_owned(),
            "system_count",
        ),
        ("aks", named(40), "limit is 80"),
        ("aks", "pod_cidr = \"10.224.0.0/16\"".to_owned(), "overlap"),
    ];
    for (platform, settings, message) in aws.into_iter().chain(others) {
        let project = Project::new(&format!("cluster \"{platform}\" {{\n{settings}\n}}"));
        project.fails("validate").says(message).says("stack.hcl:");
    }
}

#[test]
fn an_open_api_draws_a_warning() {
    let warning = "from the whole internet";
    let validate = |settings: &str| {
        Project::new(&format!("cluster \"aws\" {{\n{KEY}\n{settings}\n}}")).succeeds("validate")
    };
    validate("").says(warning);
    validate("management_cidrs = [\"192.0.2.0/24\"]").never_says(warning);
}

#[test]
fn missing_credentials_are_named_before_terraform_starts() {
    let s3 = "backend \"s3\" {\nbucket = \"b\"\nkey = \"k\"\nregion = \"eu-west-1\"\n}";
    let local = "backend \"local\" {}";
    for (config, cloud) in [
        (format!("{local}\ncluster \"aws\" {{ {KEY} }}"), "AWS"),
        (format!("{local}\ncluster \"aks\" {{}}"), "Azure"),
        (format!("{s3}\ncluster \"local\" {{}}"), "AWS"),
    ] {
        let project = Project::new(&config);
        // Were the check to let this through, no real Terraform would be there to call a cloud.
        super::script(&project, "tofu", "[ \"$1\" = version ] && echo v1.11.5");
        programs::search_path();
        let mut command = project.command(APPLY);
        command
            .env_clear()
            .env("HOME", project.root())
            .env(
                "STACKCTL_CACHE_DIR",
                stackctl::tools::cache_directory().unwrap(),
            )
            .env("PATH", project.path("bin"));
        Outcome::of(&mut command)
            .exits(1)
            .says(&format!("no {cloud} credentials"));
        assert!(!project.path(".stackctl").exists());
    }
}

#[test]
fn lokoctls_settings_keep_their_meaning_before_and_after_migrate() {
    let project = rendered("lokoctl");
    let mut warnings = project.succeeds("validate");
    for ignored in [
        "clc_snippets",
        "lb_http_port",
        "client_secret",
        "setup_raid",
        "os_arch",
    ] {
        warnings = warnings.says(ignored);
    }
    let clusters = ["amazon", "azure", "early-metal", "late-metal"];
    let before = clusters.map(|cluster| variables(&project, cluster));
    let [amazon, azure, early, late] = &before;
    for (variables, path, expected) in [
        (amazon, "/tags", json!({"team": "core"})),
        (amazon, "/host_cidr", json!("10.0.0.0/16")),
        (amazon, "/disk_iops", json!(null)),
        (amazon, "/worker_pool/main/os_channel", json!("alpha")),
        (
            amazon,
            "/worker_pool/main/taints",
            json!({"disk": "fast:NoSchedule"}),
        ),
        (
            azure,
            "/worker_pool/map/taints",
            json!({"a": "b:NoSchedule", "c": ":NoExecute"}),
        ),
        (
            azure,
            "/worker_pool/list/taints",
            json!({"a": "b:NoSchedule"}),
        ),
        (early, "/dns_zone", json!("example.org")),
        (early, "/dns_zone_id", json!("Z42")),
        (early, "/node_private_cidrs", json!(["10.80.0.0/25"])),
        (
            early,
            "/worker_pool/main/labels",
            json!({"a": "b", "c": ""}),
        ),
        (
            early,
            "/worker_pool/main/taints",
            json!({"a": "b:NoSchedule", "c": ":NoExecute"}),
        ),
        (late, "/worker_pool/main/facility", json!("da11")),
    ] {
        assert_eq!(variables.pointer(path), Some(&expected), "{path}");
    }
    assert!(
        project
            .read("out/early-metal/terraform/dns.tf")
            .contains("aws_route53_record")
    );
    assert!(
        !project
            .read("out/late-metal/terraform/dns.tf")
            .contains("aws_route53_record")
    );

    project.succeeds("migrate --confirm");
    project
        .succeeds("validate")
        .never_says("lb_http_port")
        .never_says("dns.zone");
    project.succeeds("cluster render --all-clusters --skip-components --out out");
    assert_eq!(clusters.map(|cluster| variables(&project, cluster)), before);
}
