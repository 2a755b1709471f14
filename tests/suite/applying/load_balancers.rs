//! What a destroy deletes first, because the cloud has made a load balancer for it.

use std::process::Command;

use serde_json::json;

use super::fixtures::stream;
use crate::support::{Outcome, Project, eventually, programs};

#[test]
#[ignore = "long"]
fn long_a_destroy_waits_for_the_load_balancers_of_gateways() {
    let project = Project::new("cluster \"local\" {}");
    project.succeeds("cluster apply --confirm");
    let kubectl = |arguments: &str| {
        let mut command = Command::new(programs::program("kubectl"));
        command
            .args(arguments.split(' '))
            .current_dir(project.root())
            .env(
                "KUBECONFIG",
                project.path(".stackctl/default/auth/kubeconfig"),
            )
            .env("HOME", project.root());
        Outcome::of(&mut command).exits(0)
    };
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "gateways.gateway.networking.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": "gateway.networking.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "Gateway", "plural": "gateways"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    let gateway = |name: &str, finalizers: &[&str]| {
        let metadata = json!({"name": name, "finalizers": finalizers});
        json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": metadata})
    };
    let gateways = [
        gateway("balanced", &["gateway.k8s.aws/alb"]),
        gateway("plain", &[]),
    ];
    project
        .write("definition.yaml", stream(&[definition]))
        .write("gateways.yaml", stream(&gateways));
    kubectl("create -f definition.yaml");
    kubectl("wait --for=condition=Established -f definition.yaml");
    kubectl("create -f gateways.yaml");

    let destroy = project
        .command("cluster destroy --confirm")
        .spawn()
        .unwrap();
    eventually("the Gateway is being deleted", || {
        let gateway = kubectl("get gateway balanced -o yaml");
        gateway.stdout.contains("deletionTimestamp")
    });
    kubectl("get gateway plain");
    // As the cloud's controller does, once the load balancer is gone.
    kubectl(r#"patch gateway balanced --type=merge -p {"metadata":{"finalizers":null}}"#);
    (Outcome::from(destroy.wait_with_output().unwrap()).exits(0))
        .says("Gateway default/balanced")
        .never_says("Gateway default/plain");
}
