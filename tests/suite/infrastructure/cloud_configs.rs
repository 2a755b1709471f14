//! What the cloud platforms check and render, with no provider and no cloud.

use std::process::Command;

use serde_json::{Value, json};

use super::{APPLY, fixture, read_json};
use crate::support::{Outcome, Project, programs};

pub(super) const KEY: &str = r#"ssh_pubkeys = ["ssh-ed25519 AAAAC3Nza test"]"#;
pub(super) const NETWORKS: &str = r#"management_cidrs = ["192.88.99.1/32"]"#;

/// One of the stacks in fixtures/clouds, rendered into `out`.
pub(super) fn rendered(name: &str) -> Project {
    let config = std::fs::read_to_string(fixture(&format!("clouds/{name}.hcl"))).unwrap();
    let project = Project::new(&config);
    project.succeeds("cluster render --all-clusters --skip-components --out out");
    project
}

pub(super) fn variables(project: &Project, cluster: &str) -> Value {
    read_json(
        project,
        &format!("out/{cluster}/terraform/terraform.tfvars.json"),
    )
}

#[test]
fn rendered_terraform_is_formatted() {
    for platform in ["aws", "eks", "aks", "gke", "packet"] {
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
    validate("management_cidrs = [\"0.0.0.0/0\"]").says(warning);
    validate("management_cidrs = [\"192.0.2.0/24\"]").never_says(warning);
}

#[test]
fn mistakes_about_a_companys_account_are_caught_before_terraform() {
    let subnets = r#"subnet_ids = ["subnet-0a", "subnet-0b"]"#;
    let twice = r#"
        service_account "a" { namespace = "shop" }
        service_account "b" {
          namespace = "shop"
          name      = "a"
        }"#;
    for (platform, settings, message) in [
        ("eks", "account_id = 012345678901", "12 digits"),
        ("eks", r#"subnet_ids = ["subnet-0a"]"#, "at least two"),
        (
            "eks",
            &format!("{subnets}\nnat_gateways = \"Single\""),
            "for a new VPC",
        ),
        (
            "eks",
            &format!("{subnets}\nhost_cidr = \"10.8.0.0/16\""),
            "for a new VPC",
        ),
        (
            "eks",
            r#"administrator_arns = ["arn:aws:sts::123456789012:assumed-role/a/b"]"#,
            "no session's",
        ),
        (
            "eks",
            r#"encryption_key = "alias/secrets""#,
            "an alias does not do",
        ),
        ("eks", "log_retention_days = 10", "CloudWatch"),
        (
            "eks",
            r#"addon "coredns" { configuration = "{}" }"#,
            "an object",
        ),
        ("eks", twice, "the same service account"),
        (
            "aks",
            r#"administrators = ["ops@example.com"]"#,
            "object IDs",
        ),
        (
            "aks",
            r#"readers = ["00000000-0000-0000-0000-0000000000ee"]"#,
            "needs Entra login",
        ),
        (
            "aks",
            r#"encryption_key = "https://shop.vault.azure.net/keys/etcd/0123456789abcdef0123456789abcdef""#,
            "needs `key_vault_id`",
        ),
        (
            "aks",
            r#"disk_resource_group = "Default""#,
            "destroyed with it",
        ),
        (
            "aks",
            r#"outbound_type = "userDefinedRouting""#,
            "needs `subnet_id`",
        ),
        (
            "aks",
            "private_endpoint = true\nmanagement_cidrs = [\"10.0.0.0/8\"]",
            "takes no `management_cidrs`",
        ),
        (
            "gke",
            r#"administrators = ["ops@example.com"]"#,
            "start with their kind",
        ),
        ("gke", r#"zones = ["us-east1-b"]"#, "zones of europe-west4"),
        ("gke", r#"tags = { Team = "Core" }"#, "lower-case"),
        ("gke", "private_endpoint = true", "only private networks"),
        (
            "gke",
            r#"subnet_id = "projects/other/regions/europe-west4/subnetworks/a""#,
            "`pod_range_name`",
        ),
        (
            "gke",
            r#"component "cluster-autoscaler" {}"#,
            "`gke` has a cluster autoscaler",
        ),
        (
            "aws",
            &format!("{KEY}\nprivate_endpoint = true"),
            "needs `subnet_ids`",
        ),
    ] {
        let project = if platform == "gke" {
            "project = \"example-shop\""
        } else {
            ""
        };
        let body = format!("{project}\n{settings}\nworker_pool \"a\" {{}}");
        let project = Project::new(&format!("cluster \"{platform}\" {{\n{body}\n}}"));
        project.fails("validate").says(message).says("stack.hcl:");
    }
}

#[test]
fn what_is_likely_to_surprise_draws_a_warning_that_a_setting_ends() {
    let backend = "backend \"s3\" {\nbucket = \"b\"\nkey = \"k\"\nprofile = \"states\"\n}";
    let old = "kubernetes_version = \"1.34\"";
    for (platform, settings, warning, remedy) in [
        ("eks", "", "for the state alone", "profile = \"production\""),
        (
            "eks",
            "",
            "for the state alone",
            "account_id = \"123456789012\"",
        ),
        ("eks", old, "standard support", "extended_support = true"),
        ("aks", old, "standard support", "tier = \"Premium\""),
    ] {
        let validate = |more: &str| {
            let body = format!("{settings}\n{more}\nworker_pool \"a\" {{}}");
            let config = format!("{backend}\ncluster \"{platform}\" {{\n{body}\n}}");
            Project::new(&config).succeeds("validate")
        };
        validate("").says(warning);
        validate(remedy).never_says(warning);
    }
}

#[test]
fn what_azure_reserves_draws_a_warning() {
    let validate = |settings: &str, pool: &str| {
        let body = format!("{settings}\nworker_pool \"a\" {{\n{pool}\n}}");
        Project::new(&format!("cluster \"aks\" {{\n{body}\n}}")).succeeds("validate")
    };
    let plain = validate("", "").text();
    for (settings, pool, warning) in [
        (
            r#"management_cidrs = ["10.0.0.0/8"]"#,
            "",
            "only public addresses",
        ),
        (
            "",
            r#"labels = { "kubernetes.io/role" = "web" }"#,
            "AKS reserves",
        ),
    ] {
        validate(settings, pool).says(warning);
        assert!(!plain.contains(warning), "{plain}");
    }
}

#[test]
fn missing_credentials_are_named_before_terraform_starts() {
    let s3 = "backend \"s3\" {\nbucket = \"b\"\nkey = \"k\"\nregion = \"eu-west-1\"\n}";
    let local = "backend \"local\" {}";
    let azurerm = "backend \"azurerm\" {\nstorage_account_name = \"shop\"\ncontainer_name = \"states\"\nkey = \"k\"\n}";
    let gcs = "backend \"gcs\" { bucket = \"states\" }";
    let gke = "project = \"example-shop\"\nworker_pool \"a\" {}";
    for (config, cloud) in [
        (format!("{local}\ncluster \"aws\" {{ {KEY} }}"), "AWS"),
        (format!("{local}\ncluster \"aks\" {{}}"), "Azure"),
        (
            format!("{local}\ncluster \"gke\" {{\n{gke}\n}}"),
            "Google Cloud",
        ),
        (format!("{azurerm}\ncluster \"local\" {{}}"), "Azure"),
        (format!("{gcs}\ncluster \"local\" {{}}"), "Google Cloud"),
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
