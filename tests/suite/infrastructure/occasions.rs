//! What a platform says only on its occasion: a creation, a destroy, a pool's outage, a refused login.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::cloud_configs::{KEY, NETWORKS};
use super::{APPLY, DESTROY, PLAN, script, with_machines};
use crate::support::{Outcome, Project};

const CHECKS: &str = r#"
check {
  condition     = settings.generation != 7 && !can(settings.values.bad)
  error_message = "no new cluster may be so"
  when          = "creating"
}
check {
  condition     = false
  error_message = "its disks go with it"
  severity      = "warning"
  when          = "destroying"
}
"#;

fn config(settings: &str) -> String {
    format!("backend \"local\" {{}}\ncluster \"./machines\" {{\n{settings}\n}}")
}

#[test]
fn a_check_may_wait_for_the_cluster_to_be_made_or_destroyed() {
    let (refused, loss) = ("no new cluster may be so", "its disks go with it");
    let bad = "values = { bad = 1 }";
    let project = with_machines(&config(bad));
    project.write(
        "machines/platform.hcl",
        project.read("machines/platform.hcl") + CHECKS,
    );
    project.succeeds("validate").says(refused).never_says(loss);
    project.fails(APPLY).says(&format!("error: {refused}"));
    assert!(!project.path(".stackctl").exists());

    project.write("stack.hcl", config(""));
    project.succeeds(APPLY).never_says(loss);
    project.write("stack.hcl", config(bad));
    project.succeeds(APPLY).says(&format!("warning: {refused}"));
    project.write("stack.hcl", config("generation = 2"));
    project.succeeds(PLAN).says(loss);
    project.succeeds(DESTROY).says(loss);
}

#[test]
fn no_hosts_are_made_with_what_is_not_a_public_key() {
    let message = "an item of `ssh_pubkeys` does not look like an OpenSSH public key";
    for settings in [
        r#"ssh_pubkeys = ["ssh-ed25519 AAAA... you@example.com"]"#.to_owned(),
        r#"ssh_pubkeys = ["~/.ssh/id_ed25519.pub"]"#.to_owned(),
        format!("{KEY}\nworker_pool \"a\" {{ ssh_pubkeys = [\"id.pub\"] }}"),
    ] {
        let project = Project::new(&format!(
            "backend \"local\" {{}}\ncluster \"aws\" {{\n{NETWORKS}\n{settings}\n}}"
        ));
        project
            .succeeds("validate")
            .says(&format!("warning: {message}"));
        first_apply(&project).says(&format!("error: {message}"));
    }
}

/// It finds no state anywhere, and could call no cloud.
fn first_apply(project: &Project) -> Outcome {
    script(project, "tofu", "[ \"$1\" != version ] || echo v1.11.5");
    let mut apply = project.command(APPLY);
    apply.env("PATH", project.path("bin"));
    apply.envs([
        ("AWS_PROFILE", "none"),
        ("ARM_CLIENT_ID", "none"),
        ("ARM_CLIENT_SECRET", "none"),
        ("GOOGLE_OAUTH_ACCESS_TOKEN", "none"),
    ]);
    Outcome::of(&mut apply).exits(1)
}

#[test]
fn no_new_cluster_is_open_to_all_or_keeps_a_certificate_unless_its_block_says_so() {
    let open = "error: with no `management_cidrs`";
    for (platform, settings, refusal) in [
        ("aws", KEY, open),
        ("eks", "", open),
        ("gke", "project = \"example-shop\"", open),
        ("aks", "administrators = []", open),
        ("aks", NETWORKS, "error: with no `administrators`"),
    ] {
        let config = format!(
            "backend \"local\" {{}}\ncluster \"{platform}\" {{\n{settings}\nworker_pool \"a\" {{}}\n}}"
        );
        first_apply(&Project::new(&config)).says(refusal);
    }
}

#[test]
fn a_network_that_the_cloud_refuses_is_an_error_at_any_time() {
    for (platform, setting, message) in [
        ("aks", "pod_cidr = \"172.30.0.0/16\"", "overlaps `pod_cidr`"),
        (
            "eks",
            "management_cidrs = [\"100.64.0.0/24\"]",
            "EKS refuses a reserved network",
        ),
    ] {
        let config = format!("cluster \"{platform}\" {{\n{setting}\nworker_pool \"a\" {{}}\n}}");
        Project::new(&config).fails("validate").says(message);
    }
}

#[test]
fn replacing_all_nodes_of_a_pool_at_once_needs_a_flag() {
    let project = with_machines(&config("values = { general = \"small\" }"));
    let guard = "resource \"terraform_data\" \"all_nodes\" {\nfor_each = var.values\ntriggers_replace = each.value\n}";
    project.write("machines/terraform/pools.tf", guard);
    project.succeeds(APPLY);

    let refusal = "all nodes of the pool \"general\" at once needs --allow-replace";
    project.write("stack.hcl", config("values = { general = \"large\" }"));
    project.succeeds(PLAN).says(refusal);
    project.fails(APPLY).says(refusal);
    project
        .succeeds(&format!("{APPLY} --allow-replace"))
        .never_says(refusal);
    project.write("stack.hcl", config("values = { other = \"large\" }"));
    (project.fails(APPLY))
        .says("removing the pool \"general\" while adding \"other\" needs --allow-replace");
    for pools in [
        "general = \"large\", other = \"large\"",
        "other = \"large\"",
    ] {
        project.write("stack.hcl", config(&format!("values = {{ {pools} }}")));
        project.succeeds(APPLY);
    }
}

#[test]
fn a_refused_login_gets_the_platforms_advice() {
    let api = TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", api.local_addr().unwrap())}}],
        "users": [{"name": "a", "user": {"token": "somebody-elses"}}],
    });
    std::thread::spawn(move || {
        for mut client in api.incoming().flatten() {
            let request = BufReader::new(&client).lines().map_while(Result::ok);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = client.write_all(b"HTTP/1.1 401 Unauthorized\r\nConnection: close\r\n\r\n");
        }
    });
    let project = with_machines(&config(&format!("kubeconfig = jsonencode({kubeconfig})")));
    let advice = "derived \"login_help\" { value = \"ask to be listed\" }";
    project.write(
        "machines/platform.hcl",
        project.read("machines/platform.hcl") + advice,
    );
    project.succeeds(APPLY);
    (project.fails("cluster plan").says("does not let you in")).says("ask to be listed");
}

#[test]
fn a_key_is_not_taken_from_a_cluster_nor_a_replacement_begun_that_cannot_end() {
    let project = with_machines(&config("values = { vault = \"ours\" }"));
    let key = "resource \"terraform_data\" \"encryption_key\" {\ncount = length(var.values)\n}";
    let advice = "derived \"replacement_help\" { value = \"destroy it first\" }";
    project.write("machines/terraform/key.tf", key);
    project.write(
        "machines/platform.hcl",
        project.read("machines/platform.hcl") + advice,
    );
    project.succeeds(APPLY);
    project.write("stack.hcl", config(""));
    project
        .fails(APPLY)
        .says("removing or replacing the cluster's encryption key needs --allow-replace");
    project.write("stack.hcl", config("generation = 2"));
    (project.fails(&format!("{APPLY} --allow-replace"))).says("destroy it first");

    // The advice is about the platform's cluster, and not a resource of the user's with its name.
    let own = "terraform_files = [\"own.tf\"]\nvalues = { vault = \"ours\" }";
    project.write("stack.hcl", config(own));
    for version in [1, 2] {
        let resource = format!(
            "resource \"terraform_data\" \"controller\" {{\ntriggers_replace = {version}\n}}"
        );
        project.write("own.tf", resource);
        project.succeeds(&format!("{APPLY} --allow-replace"));
    }
    project.succeeds(DESTROY);
}
