//! What changes do to clusters that exist on moto, a new release of stackctl among them.

use serde_json::json;

use super::cloud_configs::{KEY, NETWORKS};
use super::moto::{Moto, WITHOUT_ADDONS};
use super::{APPLY, PLAN, changes};
use crate::support::programs::{self, FIRST_RELEASE, SECOND_RELEASE};
use crate::support::{Outcome, Project};

/// Applies `config` with that release, and gives the plan that this one then makes.
fn plan_after(release: &str, config: &str) -> Outcome {
    let moto = Moto::start();
    let project = Project::new(&format!("backend \"local\" {{}}\n{config}"));
    let apply = project.command_of(&programs::release(release), APPLY);
    Outcome::of(&mut moto.aimed(&project, apply)).exits(0);
    moto.run(&project, PLAN).exits(0)
}

/// Whether the plan gives a node group another launch template version, image or Kubernetes version.
fn rolls_nodes(plan: &Outcome) -> bool {
    let changes = plan.json()["clusters"][0]["infrastructure"].clone();
    let groups = changes.as_array().unwrap().iter();
    let groups = groups.filter(|change| {
        change["address"]
            .as_str()
            .unwrap()
            .starts_with("aws_eks_node_group.")
    });
    let details: Vec<_> = groups.map(|change| change["details"].to_string()).collect();
    details
        .iter()
        .any(|lines| lines.contains("version") || lines.contains("ami_type"))
}

#[test]
#[ignore = "needs the cloud providers"]
fn a_releases_aws_cluster_keeps_its_hosts_and_moves_the_volume_drivers_rights() {
    let settings = "enable_csi = true\ntags = { team = \"core\" }\nworker_pool \"general\" {}";
    for release in [FIRST_RELEASE, SECOND_RELEASE] {
        let plan = plan_after(
            release,
            &format!("cluster \"aws\" {{\n{KEY}\n{settings}\n}}"),
        );
        let mut changes = changes(&plan);
        // These exist only in the state.
        changes.retain(|it| {
            !["Create terraform_data.", "Create tls_", "Create output."]
                .iter()
                .any(|start| it.starts_with(start))
        });
        let mut expected = vec![
            r#"Create aws_iam_role_policy.volume_limits["controller"]"#,
            r#"Delete aws_iam_role_policy.volume_limits["worker"]"#,
            r#"Create aws_iam_role_policy_attachment.volumes["controller"]"#,
            r#"Delete aws_iam_role_policy_attachment.volumes["worker"]"#,
            r#"Update aws_instance.host["general-0"]"#,
        ];
        if release == FIRST_RELEASE {
            expected.remove(1);
        }
        assert_eq!(changes, expected, "{}", plan.text());
        // AWS stops a host to give it other user data.
        let all = plan.json()["clusters"][0]["infrastructure"].clone();
        let mut all = all.as_array().unwrap().iter();
        let host = all.find(|it| it["address"] == r#"aws_instance.host["general-0"]"#);
        let hop_limit = "metadata_options[0].http_put_response_hop_limit: 3 -> 1";
        assert_eq!(host.unwrap()["details"], json!([hop_limit]));
    }
}

#[test]
#[ignore = "needs the cloud providers"]
fn a_releases_eks_cluster_is_not_rolled_and_gets_no_new_default() {
    let config = r#"cluster "eks" {
          tags = { team = "core" }
          worker_pool "general" {}
          worker_pool "graphics" {
            instance_type = "g4dn.xlarge"
            maximum_count = 2
          }
          @
        }"#;
    // The first release gave it no identity, so it may be using the nodes' role.
    let entry = "component \"aws-ebs-csi-driver\" {}";
    for (release, component) in [(FIRST_RELEASE, entry), (SECOND_RELEASE, "")] {
        let plan = plan_after(release, &config.replace('@', component));
        let is_harmless = |change: &String| {
            [
                "Create terraform_data.",
                "Create output.",
                "Update aws_eks_",
            ]
            .iter()
            .any(|it| change.starts_with(it))
        };
        assert!(changes(&plan).iter().all(is_harmless), "{}", plan.text());
        assert!(!rolls_nodes(&plan), "{}", plan.text());
        plan.never_says("upgrade_policy")
            .never_says("enabled_cluster_log_types");
    }
}

#[test]
#[ignore = "needs the cloud providers"]
fn eks_rolls_a_pool_for_its_disk_and_not_for_its_tags() {
    let moto = Moto::start();
    let subnets = moto.call("ec2", "describe_subnets", json!({}))["Subnets"].clone();
    let ids = json!([subnets[0]["SubnetId"], subnets[1]["SubnetId"]]);
    let config = format!(
        r#"
        backend "local" {{}}
        cluster "eks" {{
          {NETWORKS}
          {WITHOUT_ADDONS}
          subnet_ids = {ids}
          tags       = {{ team = "core" }}
          worker_pool "general" {{ disk_size = 40 }}
          worker_pool "graphics" {{ instance_type = "g4dn.xlarge" }}
        }}"#
    );
    let project = Project::new(&config);
    moto.run(&project, APPLY).exits(0);
    let state = project.read(".stackctl/default/state/terraform.tfstate");
    assert!(state.contains("\"ami_type\":\"AL2023_x86_64_NVIDIA\""));

    project.write("stack.hcl", config.replace("core", "shop"));
    let plan = moto
        .run(&project, PLAN)
        .exits(0)
        .says("aws_launch_template.pool");
    assert!(!rolls_nodes(&plan), "{}", plan.text());

    project.write(
        "stack.hcl",
        config
            .replace("= 40", "= 50")
            .replace("g4dn.xlarge", "m7g.large"),
    );
    let plan = moto.run(&project, PLAN).exits(0);
    for change in [
        r#"Update aws_eks_node_group.fixed["general"]"#,
        r#"Replace aws_eks_node_group.fixed["graphics"]"#,
    ] {
        assert!(
            changes(&plan).contains(&change.to_owned()),
            "{}",
            plan.text()
        );
    }
    assert!(rolls_nodes(&plan));
}
