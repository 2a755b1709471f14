//! The files that kubeadm is given, checked by the real kubeadm.

use serde_json::{Value, json};
use stackctl::kubeadm::configuration::{self, Invitation};
use stackctl::kubeadm::layout::Layout;
use stackctl::kubeadm::script::Files;
use stackctl::yaml;

use super::world::{World, config};
use crate::support::{Outcome, Project, programs};

const EVERY_SETTING: &str = r#"
  api_endpoint         = "api.example.com:443"
  pod_cidr             = "172.20.0.0/14"
  service_cidr         = "172.30.0.0/20"
  cluster_domain       = "rack.internal"
  certificate_lifetime = "90d"
  image_repository     = "registry.example.com:5000/kubernetes"
  oidc_issuer_url      = "https://login.example.com"
  oidc_client_id       = "no\n$(id) $${x} \"007\""
  kubeadm_patches = {
    ClusterConfiguration = {
      apiServer = {
        certSANs  = ["other.example.com"]
        extraArgs = [{ name = "audit-log-maxage", value = "7" }, { name = "oidc-groups-claim", value = "teams" }]
      }
    }
    KubeletConfiguration   = { maxPods = 50, volumePluginDir = null }
    KubeProxyConfiguration = { conntrack = { maxPerCore = 0 } }
    etcd                   = { metadata = { labels = { a = "b" } } }
  }
"#;

fn files(layout: &Layout, index: usize) -> Files {
    let invitation = Invitation {
        token: "abcdef.0123456789abcdef".into(),
        authority_hash: format!("sha256:{}", "0".repeat(64)),
    };
    let machine = &layout.machines[index];
    let mut files = configuration::join_files(layout, machine, &invitation).unwrap();
    files.extend(configuration::image_files(layout, machine).unwrap());
    files
}

fn validate(text: &str) -> Outcome {
    let project = Project::empty();
    project.write("config.yaml", text);
    Outcome::of(
        programs::kubeadm()
            .args(["config", "validate", "--config"])
            .arg(project.path("config.yaml")),
    )
}

fn document(files: &Files, kind: &str) -> Value {
    let documents = files
        .values()
        .flat_map(|text| yaml::documents(text).unwrap());
    documents
        .into_iter()
        .find(|document| document["kind"] == kind)
        .unwrap()
}

#[test]
fn kubeadm_accepts_every_file() {
    let plain = World::bare().layout(&config(&[1], &[4], ""));
    let mut full = World::bare().layout(&config(&[1, 2, 3], &[4], EVERY_SETTING));
    full.spec.has_cloud_provider = true;
    full.machines[3].host.provider_id = Some("aws:///eu-central-1a/i-0123".into());
    full.machines[3]
        .host
        .taints
        .insert("gpu".into(), "yes:NoSchedule".into());

    for files in [
        files(&plain, 0),
        files(&plain, 1),
        files(&full, 1),
        files(&full, 3),
    ] {
        for (_, text) in files.iter().filter(|(path, _)| path.ends_with(".yaml")) {
            // It only warns of an unknown field in the kubelet's or kube-proxy's settings.
            validate(text)
                .exits(0)
                .says("ok")
                .never_says("unknown field");
        }
    }
}

#[test]
fn kubeadm_does_refuse_a_bad_patch() {
    let misspelt = "kubeadm_patches = { ClusterConfiguration = { apiServr = {} } }";
    let layout = World::bare().layout(&config(&[1], &[], misspelt));
    validate(&files(&layout, 0)["/etc/stackctl/kubeadm.yaml"])
        .exits(1)
        .says("apiServr");
}

#[test]
fn patches_add_to_what_stackctl_sets_and_text_stays_text() {
    let files = files(&World::bare().layout(&config(&[1], &[], EVERY_SETTING)), 0);
    let cluster = document(&files, "ClusterConfiguration");
    assert_eq!(cluster["certificateValidityPeriod"], "7776000s");
    assert_eq!(
        cluster["apiServer"],
        json!({
            "certSANs": ["127.0.0.1", "other.example.com"],
            "extraArgs": [
                {"name": "encryption-provider-config", "value": "/etc/kubernetes/pki/encryption.yaml"},
                {"name": "oidc-issuer-url", "value": "https://login.example.com"},
                {"name": "oidc-client-id", "value": "no\n$(id) ${x} \"007\""},
                {"name": "oidc-username-claim", "value": "email"},
                {"name": "oidc-groups-prefix", "value": "oidc:"},
                {"name": "audit-log-maxage", "value": "7"},
                {"name": "oidc-groups-claim", "value": "teams"},
            ],
        })
    );
    let kubelet = document(&files, "KubeletConfiguration");
    assert_eq!(
        (&kubelet["maxPods"], &kubelet["serverTLSBootstrap"]),
        (&json!(50), &json!(true))
    );
    assert!(kubelet.get("volumePluginDir").is_none());
    assert_eq!(
        files["/etc/stackctl/patches/etcd+strategic.json"],
        r#"{"metadata":{"labels":{"a":"b"}}}"#
    );
}

#[test]
fn controllers_run_workloads_only_where_there_is_no_pool() {
    let taints = |config: &str| {
        let files = files(&World::bare().layout(config), 0);
        document(&files, "InitConfiguration")["nodeRegistration"]["taints"].clone()
    };
    let with_empty_pool = config(&[1], &[], "");
    assert_eq!(
        taints(&with_empty_pool)[0]["key"],
        "node-role.kubernetes.io/control-plane"
    );
    assert_eq!(
        taints(&with_empty_pool.replace("worker_pool \"general\" {\n}", "")),
        json!([])
    );
}
