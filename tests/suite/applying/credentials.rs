//! Client certificates as people make them by hand.

use std::process::Command;

use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Project, Server, programs};

#[test]
fn a_version_1_certificate_works_as_with_kubectl_and_a_wrong_key_is_named() {
    let server = Server::borrow();
    let project = Project::new(&format!(
        "cluster \"self-managed\" {{\n kubeconfig = \"kubeconfig\"\n{}}}",
        manifests("a", "").replace("NAMESPACE", &server.namespace)
    ));
    project.write("a.yaml", stream(&[config_map("a", "")]));
    let state = server
        .home()
        .read(".stackctl/default/state/terraform.tfstate");
    let state: serde_json::Value = serde_json::from_str(&state).unwrap();
    let resources = state["resources"].as_array().unwrap().iter();
    let authority = resources
        .filter(|it| it["type"] == "tls_self_signed_cert")
        .flat_map(|it| it["instances"].as_array().unwrap())
        .find(|it| it["index_key"] == "kubernetes");
    for (file, attribute) in [("ca.crt", "cert_pem"), ("ca.key", "private_key_pem")] {
        project.write(
            file,
            authority.unwrap()["attributes"][attribute]
                .as_str()
                .unwrap(),
        );
    }

    // From 3.2 on, OpenSSL writes version 3.
    let program = programs::package("openssl", "3.1.4").join("bin/openssl");
    let openssl = |arguments: &str| {
        let mut command = Command::new(&program);
        Outcome::of(
            command
                .args(arguments.split(' '))
                .current_dir(project.root()),
        )
        .exits(0)
    };
    let mut kubeconfig =
        stackctl::yaml::documents(&std::fs::read_to_string(server.kubeconfig()).unwrap())
            .unwrap()
            .remove(0);
    let mut log_in = |user: serde_json::Value| {
        kubeconfig["users"][0]["user"] = user;
        project.write("kubeconfig", kubeconfig.to_string());
    };
    for (name, generate) in [
        ("rsa", "genrsa -out rsa.key 2048"),
        ("ec", "ecparam -name prime256v1 -genkey -out ec.key"),
    ] {
        let (key, certificate) = (format!("{name}.key"), format!("{name}.crt"));
        openssl(generate);
        openssl(&format!(
            "req -new -key {key} -subj /CN=jane/O=system:masters -out request"
        ));
        openssl(&format!(
            "x509 -req -in request -CA ca.crt -CAkey ca.key -out {certificate}"
        ));
        openssl(&format!("x509 -in {certificate} -noout -text")).says("Version: 1");
        project.write(&key, project.read(&key).trim_end());
        log_in(json!({"client-certificate": certificate, "client-key": key}));
        project.succeeds(APPLY);
    }
    assert_eq!(server.names("configmaps"), ["a"]);

    let status = json!({"clientCertificateData": project.read("ec.crt"), "clientKeyData": project.read("ec.key")});
    let version = "client.authentication.k8s.io/v1";
    project.write(
        "credential",
        json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string(),
    );
    log_in(
        json!({"exec": {"apiVersion": version, "command": "cat", "args": ["credential"], "interactiveMode": "Never"}}),
    );
    assert_settled(&project);

    log_in(json!({"client-certificate": "rsa.crt", "client-key": "ec.key"}));
    project
        .fails(APPLY)
        .says("not the key of the client certificate");
}
