//! Real providers: their pins, and one whose server is not there until a chart is.

use std::process::{Child, Command, Stdio};

use super::*;
use crate::applying::fixtures::*;
use crate::support::{Outcome, Server, eventually, programs};

/// Runs stackctl with the provider of this package, and with no registry.
fn with_mirror<'a>(
    project: &'a Project,
    package: &std::path::Path,
) -> impl Fn(&str) -> Outcome + use<'a> {
    let mirror = package.join("plugins");
    project.write("backend.hcl", BACKEND).write(
        "terraformrc",
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n"),
    );
    |arguments| {
        let mut command = project.command(arguments);
        Outcome::of(command.env("TF_CLI_CONFIG_FILE", project.path("terraformrc")))
    }
}

fn requires(name: &str) -> String {
    format!(
        "terraform {{\n required_providers {{\n {name} = {{ source = \"registry.terraform.io/hashicorp/{name}\" }}\n }}\n}}\n"
    )
}

#[test]
fn a_provider_is_held_to_its_pin_or_to_the_modules_own_lock_file() {
    let server = Server::borrow();
    let project =
        server.project("component \"key\" {\n source = \"terraform\"\n path = \"key\"\n}\n");
    project.write(
        "key/main.tf",
        requires("tls") + "resource \"tls_private_key\" \"it\" { algorithm = \"ED25519\" }\n",
    );
    let run = with_mirror(&project, &programs::folder_of("terraform-provider-tls"));
    run("lock").exits(0).says("hashicorp/tls in key");
    let pinned = project.read("stack.lock");
    run("lock").exits(0).says("no pin has changed");
    run(APPLY).exits(0);

    let wrong = format!("h1:{}=", "A".repeat(43));
    let tampered = regex::Regex::new("h1:[^\"]+")
        .unwrap()
        .replace_all(&pinned, &*wrong);
    project.write("stack.lock", tampered.as_bytes());
    run("cluster plan")
        .exits(1)
        .says("stack.lock")
        .says("checksum");
    run("lock").exits(1);
    run("lock --upgrade").exits(0);
    assert_eq!(project.read("stack.lock"), pinned);
    run("cluster plan --detailed-exitcode").exits(0);

    let own = "provider \"registry.terraform.io/hashicorp/tls\" {\n  version = \"0.0.1\"\n}\n";
    project.write("key/.terraform.lock.hcl", own);
    run("cluster plan").exits(1).says("0.0.1");
    assert_eq!(project.read("key/.terraform.lock.hcl"), own);
}

struct Vault(Child);

impl Drop for Vault {
    fn drop(&mut self) {
        _ = self.0.kill().and(self.0.wait());
    }
}

/// The cluster has no nodes, so the test starts the server that the chart's pod would be.
#[test]
#[ignore = "downloads Vault and its provider"]
fn vaults_provider_is_driven_once_a_chart_has_brought_its_server() {
    let (server, project) = (Server::borrow(), Project::empty());
    let vault = programs::package("vault", "2.0.1").join("bin/vault");
    let run = with_mirror(
        &project,
        &programs::package("terraform-provider-vault", "5.9.0"),
    );
    let listener = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let address = format!("http://{listener}");
    write_chart(
        &project,
        "vault",
        "1.0.0",
        &stream(&[config_map("vault", &address), deployment("vault", Some(1))]),
    );
    let chart = release(
        "vault",
        "vault",
        "outputs = { address = { kind = \"ConfigMap\", name = \"vault\", path = \"data.value\" } }",
    );
    let module = "component \"policies\" {\n source = \"terraform\"\n path = \"policies\"\n variables = { address = component.vault.outputs.address }\n}\n";
    server.configure(&project, &(chart + module));
    project.write(
        "policies/main.tf",
        requires("vault")
            + r#"
variable "address" {}
provider "vault" {
  address     = var.address
  token       = "for-a-test"
  max_retries = 0
}
data "vault_auth_backends" "all" {}
resource "vault_policy" "shop" {
  name   = "shop"
  policy = "path \"secret/shop\" { capabilities = [\"read\"] }"
}
"#,
    );
    let policies = || {
        let mut list = Command::new(&vault);
        list.args(["policy", "list"])
            .envs([("VAULT_ADDR", &*address), ("VAULT_TOKEN", "for-a-test")]);
        Outcome::of(list.env("HOME", project.root())).stdout
    };
    run("cluster plan")
        .exits(0)
        .says("Component policies: known after apply");
    let _running = std::thread::scope(|scope| {
        let apply = scope.spawn(|| run(APPLY));
        eventually("the chart is installed", || {
            server.get("deployment/vault").is_object()
        });
        let mut start = Command::new(&vault);
        start.args([
            "server",
            "-dev",
            "-dev-no-store-token",
            "-dev-root-token-id=for-a-test",
        ]);
        start
            .arg(format!("-dev-listen-address={listener}"))
            .env("HOME", project.root());
        let running = Vault(
            start
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("Vault answers", || policies().contains("default"));
        server.kubectl("scale deployment vault --replicas 0");
        apply.join().unwrap().exits(0);
        running
    });
    assert!(policies().contains("shop"));
    run("cluster destroy --confirm").exits(0);
    assert!(!policies().contains("shop"));
}
