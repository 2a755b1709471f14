//! The cloud platforms against their real providers. Slow and large, so they run only on request:
//! CONTRIBUTING.md has the command.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::backends::foreign_state;
use super::cloud_configs::{KEY, NETWORKS, rendered};
use super::moto::{AWS, AZURE, GOOGLE, Moto, WITHOUT_ADDONS, offline_settings};
use super::starters::rendered_starter;
use super::{APPLY, DESTROY, PLAN, changes, fixture, read_json, with_machines};
use crate::support::{Outcome, Project, eventually, programs};

fn tofu(project: &Project, cluster: &str, provider: (&str, &str), verb: &str) -> Outcome {
    let mut command = Command::new(programs::program("tofu"));
    command
        .args([verb, "-no-color"])
        .args((verb == "init").then_some("-backend=false"))
        .current_dir(project.path(&format!("out/{cluster}/terraform")))
        .env("TF_CLI_CONFIG_FILE", offline_settings(project, provider));
    Outcome::of(&mut command).exits(0)
}

fn list(moto: &Moto, service: &str, operation: &str, key: &str) -> Vec<Value> {
    let answer = moto.call(service, operation, json!({}));
    answer[key].as_array().unwrap().clone()
}

/// By their `Name` tag.
fn running_instances(moto: &Moto) -> BTreeMap<String, Value> {
    list(moto, "ec2", "describe_instances", "Reservations")
        .iter()
        .flat_map(|reservation| reservation["Instances"].as_array().unwrap())
        .filter(|instance| instance["State"]["Name"] == "running")
        .map(|instance| {
            let mut tags = instance["Tags"].as_array().unwrap().iter();
            let name = &tags.find(|tag| tag["Key"] == "Name").unwrap()["Value"];
            (name.as_str().unwrap().to_owned(), instance.clone())
        })
        .collect()
}

fn assert_nothing_is_left(moto: &Moto) {
    assert!(running_instances(moto).is_empty());
    let networks = list(moto, "ec2", "describe_vpcs", "Vpcs");
    assert!(networks.iter().all(|network| network["IsDefault"] == true));
    for (service, operation, key) in [
        ("ec2", "describe_addresses", "Addresses"),
        ("ec2", "describe_launch_templates", "LaunchTemplates"),
        ("eks", "list_clusters", "clusters"),
        ("elbv2", "describe_load_balancers", "LoadBalancers"),
        ("elbv2", "describe_target_groups", "TargetGroups"),
        ("iam", "list_roles", "Roles"),
        (
            "iam",
            "list_open_id_connect_providers",
            "OpenIDConnectProviderList",
        ),
    ] {
        assert_eq!(list(moto, service, operation, key), [Value::Null; 0]);
    }
}

fn create_bucket(moto: &Moto) {
    let place = json!({"LocationConstraint": "eu-central-1"});
    let bucket = json!({"Bucket": "states", "CreateBucketConfiguration": place});
    moto.call("s3", "create_bucket", bucket);
}

fn s3_backend(key: &str, more: &str) -> String {
    let place = "bucket = \"states\"\nregion = \"eu-central-1\"\nuse_path_style = true";
    format!("backend \"s3\" {{\n{place}\nkey = \"{key}\"\n{more}\n}}\n")
}

/// Runs the platform's files of fixtures/clouds/mocked, each on the cluster that it is named after.
fn assert_against_a_mock(platform: &str, provider: (&str, &str), clusters: &[&str]) {
    let read =
        |name: String| std::fs::read_to_string(fixture(&format!("clouds/mocked/{name}"))).unwrap();
    let mock = read(format!("{}.mock.hcl", provider.0));
    let project = rendered(platform);
    for cluster in clusters {
        let test = read(format!("{platform}-{cluster}.tftest.hcl"));
        project.write(
            &format!("out/{cluster}/terraform/main.tftest.hcl"),
            format!("{mock}\n{test}"),
        );
        tofu(&project, cluster, provider, "init");
        tofu(&project, cluster, provider, "test")
            .says(" 0 failed")
            .never_says("Warning");
    }
    let starter = rendered_starter(platform);
    starter.write(
        "out/production/terraform/main.tftest.hcl",
        mock + "\nrun \"applies\" {}\n",
    );
    tofu(&starter, "production", provider, "init");
    tofu(&starter, "production", provider, "validate").never_says("Warning");
    tofu(&starter, "production", provider, "test").says("1 passed, 0 failed");
}

#[test]
#[ignore = "needs the cloud providers"]
fn aws_applies_against_a_mock_provider() {
    assert_against_a_mock("aws", AWS, &["full", "private"]);
}

#[test]
#[ignore = "needs the cloud providers"]
fn eks_applies_against_a_mock_provider() {
    assert_against_a_mock("eks", AWS, &["minimal", "full", "private"]);
}

#[test]
#[ignore = "needs the cloud providers"]
fn aks_applies_against_a_mock_provider() {
    assert_against_a_mock("aks", AZURE, &["minimal", "full", "private"]);
}

#[test]
#[ignore = "needs the cloud providers"]
fn gke_applies_against_a_mock_provider() {
    assert_against_a_mock("gke", GOOGLE, &["minimal", "full", "private"]);
}

#[test]
#[ignore = "needs the cloud providers"]
fn aws_is_made_changed_and_destroyed() {
    let moto = Moto::start();
    create_bucket(&moto);
    let zone = json!({"Name": "example.com", "CallerReference": "test"});
    moto.call("route53", "create_hosted_zone", zone);
    let project = Project::empty();
    let configure = |settings: &str| {
        let fixed = "cluster_name = \"blue\"\ndns_zone = \"example.com\"\nenable_csi = true";
        let cluster = format!("cluster \"aws\" {{\n{fixed}\n{KEY}\n{NETWORKS}\n{settings}\n}}");
        project.write("stack.hcl", s3_backend("acme/stack.tfstate", "") + &cluster);
    };
    let first = "worker_pool \"first\" {}";
    let second = |count: u8| {
        let flatcar = "os_channel = \"stable\"\ninstance_type = \"t4g.medium\"";
        format!("worker_pool \"second\" {{\n{flatcar}\ncount = {count}\n}}")
    };

    configure(&format!("{first}\n{}", second(1)));
    moto.run(&project, APPLY).exits(0);
    let made = running_instances(&moto);
    assert_eq!(
        made["blue-controller-0"]["ImageId"],
        "ami-000000000000000a1"
    );
    assert_eq!(made["blue-second-0"]["ImageId"], "ami-000000000000000b1");
    assert_eq!(
        made["blue-first-0"]["MetadataOptions"]["HttpTokens"],
        "required"
    );
    let volumes = list(&moto, "ec2", "describe_volumes", "Volumes");
    assert_eq!(volumes.len(), 3);
    assert!(volumes.iter().all(|volume| volume["Encrypted"] == true));

    std::fs::remove_dir_all(project.path(".stackctl")).unwrap();
    assert_eq!(changes(&moto.run(&project, PLAN).exits(0)), [""; 0]);

    configure(&format!(
        "os_channel = \"stable\"\ncontroller_type = \"t4g.medium\"\n{}",
        second(1)
    ));
    let refusal = r#"aws_instance.host["controller-0"] needs --allow-replace"#;
    moto.run(&project, APPLY).exits(1).says(refusal);

    configure(&second(2));
    // The progress of a slow run names all that Terraform refreshes.
    let plan = moto.run(&project, APPLY).exits(0).stdout;
    assert!(
        plan.contains("second-1") && !plan.contains("second-0"),
        "{plan}"
    );
    let changed = running_instances(&moto);
    let names: Vec<_> = changed.keys().collect();
    assert_eq!(
        names,
        ["blue-controller-0", "blue-second-0", "blue-second-1"]
    );
    for kept in ["blue-controller-0", "blue-second-0"] {
        assert_eq!(changed[kept]["InstanceId"], made[kept]["InstanceId"]);
    }

    let state = moto.run(&project, "output").exits(0);
    assert_eq!(
        state
            .stdout
            .matches("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5")
            .count(),
        3
    );
    state.never_says("PRIVATE");

    // As when Flatcar unpublishes it.
    moto.call(
        "ec2",
        "deregister_image",
        json!({"ImageId": "ami-000000000000000b1"}),
    );
    assert_eq!(changes(&moto.run(&project, PLAN).exits(0)), [""; 0]);
    configure(&second(3));
    (moto.run(&project, PLAN).exits(1)).says("There is no image for the new host second-2");
    configure(&second(2));
    moto.run(&project, DESTROY).exits(0);
    assert_nothing_is_left(&moto);
}

#[test]
#[ignore = "needs the cloud providers"]
fn eks_is_made_and_destroyed() {
    let moto = Moto::start();
    let project = Project::new(
        &r#"
        backend "local" {}
        cluster "eks" {
          @
          terraform_files = ["queue.tf"]
          account_id      = "123456789012"
          nat_gateways    = "Single"
          worker_pool "general" { count = 2 }
          worker_pool "batch" {
            spot          = true
            maximum_count = 4
            taints        = { batch = ":NoExecute" }
          }
        }"#
        .replace('@', &format!("{NETWORKS}\n{WITHOUT_ADDONS}")),
    );
    let own = "resource \"aws_sqs_queue\" \"jobs\" {\n  name = \"${var.cluster_name}-jobs\"\n}\n";
    project.write("queue.tf", own);
    moto.run(&project, APPLY)
        .exits(0)
        .says("aws_sqs_queue.jobs");

    assert_eq!(
        list(&moto, "ec2", "describe_addresses", "Addresses").len(),
        1
    );
    let groups = moto.call("eks", "list_nodegroups", json!({"clusterName": "default"}));
    let mut names = groups["nodegroups"].as_array().unwrap().iter();
    assert_eq!(names.len(), 2);
    let batch = names.find(|name| name.as_str().unwrap().starts_with("batch-"));
    let which = json!({"clusterName": "default", "nodegroupName": batch});
    let batch = &moto.call("eks", "describe_nodegroup", which)["nodegroup"];
    assert_eq!(batch["capacityType"], "SPOT");
    assert_eq!(batch["scalingConfig"]["maxSize"], 4);
    let state = read_json(&project, ".stackctl/default/state/terraform.tfstate");
    let kubeconfig = state["outputs"]["kubeconfig"]["value"].as_str().unwrap();
    let kubeconfig = kube::config::Kubeconfig::from_yaml(kubeconfig).unwrap();
    let login = kubeconfig.auth_infos[0]
        .auth_info
        .clone()
        .unwrap()
        .exec
        .unwrap();
    assert_eq!(login.args.unwrap()[..2], ["eks", "get-token"]);

    let config = project.read("stack.hcl");
    project.write("stack.hcl", config.replace("123456789012", "210987654321"));
    moto.run(&project, PLAN)
        .exits(1)
        .says("account ID not allowed");
    project.write("stack.hcl", config);

    moto.run(&project, DESTROY).exits(0);
    assert_nothing_is_left(&moto);
}

#[test]
#[ignore = "needs the cloud providers"]
fn s3_state_is_locked_guarded_and_moved() {
    let moto = Moto::start();
    create_bucket(&moto);
    let table = json!({
        "TableName": "locks", "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "LockID", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "LockID", "AttributeType": "S"}],
    });
    moto.call("dynamodb", "create_table", table);
    let pause =
        "cd ../../..; touch paused; until [ -e resume ] || [ ! -e paused ]; do sleep 0.1; done";
    let cluster = |name: &str| {
        format!("cluster \"./machines\" {{\ncluster_name = \"{name}\"\non_create = \"{pause}\"\n}}")
    };

    for (key, lock) in [
        ("a/stack.tfstate", ""),
        ("top.tfstate", "dynamodb_table = \"locks\""),
    ] {
        let config = s3_backend(key, lock) + &cluster("blue");
        let (desk, pipeline) = (with_machines(&config), with_machines(&config));
        let first = moto.command(&desk, APPLY).spawn().unwrap();
        eventually("the first apply is under way", || {
            desk.path("paused").exists()
        });
        moto.run(&pipeline, APPLY)
            .exits(1)
            .says("state lock")
            .says("Who:");
        moto.run(&pipeline, PLAN).exits(0);
        desk.write("resume", "");
        Outcome::from(first.wait_with_output().unwrap()).exits(0);

        pipeline.write("stack.hcl", s3_backend(key, lock) + &cluster("green"));
        moto.run(&pipeline, APPLY)
            .exits(1)
            .says("still has state for `blue`");

        for backend in [
            "backend \"local\" {}\n".to_owned(),
            s3_backend(&format!("new/{key}"), lock),
        ] {
            desk.write("stack.hcl", backend + &cluster("blue"));
            moto.run(&desk, APPLY)
                .exits(0)
                .says("Move state")
                .never_says("terraform_data");
        }
        pipeline.write("stack.hcl", desk.read("stack.hcl"));
        assert_eq!(changes(&moto.run(&pipeline, PLAN).exits(0)), [""; 0]);
    }

    let key = "lokomotive/terraform.tfstate";
    moto.call(
        "s3",
        "put_object",
        json!({"Bucket": "states", "Key": key, "Body": foreign_state()}),
    );
    let project = with_machines(&(s3_backend(key, "") + &cluster("blue")));
    let refusal = format!("s3://states/{key} holds Terraform state that stackctl did not write");
    moto.run(&project, PLAN).exits(1).says(&refusal);
}

#[test]
#[ignore = "needs the cloud providers"]
fn eks_leaves_an_existing_network_as_it_was() {
    let moto = Moto::start();
    let subnets = list(&moto, "ec2", "describe_subnets", "Subnets");
    let ids = json!([subnets[0]["SubnetId"], subnets[1]["SubnetId"]]);
    let project = Project::new(&format!(
        r#"
        backend "local" {{}}
        cluster "eks" {{
          subnet_ids         = {ids}
          private_endpoint   = true
          management_cidrs   = ["10.8.0.0/16"]
          {WITHOUT_ADDONS}
          worker_pool "general" {{}}
        }}"#
    ));
    moto.run(&project, APPLY)
        .exits(0)
        .never_says("module.network");
    let cluster = &moto.call("eks", "describe_cluster", json!({"name": "default"}))["cluster"];
    assert_eq!(cluster["resourcesVpcConfig"]["endpointPublicAccess"], false);
    let logs = list(&moto, "logs", "describe_log_groups", "logGroups");
    assert_eq!(logs[0]["retentionInDays"], 90);
    moto.run(&project, DESTROY).exits(0);
    assert_nothing_is_left(&moto);
    assert_eq!(list(&moto, "ec2", "describe_subnets", "Subnets"), subnets);
}
