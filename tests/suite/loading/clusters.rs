use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde_json::{Value, json};
use stackctl::secrets::Secrets;
use stackctl::stack::{Output, Outputs};

use super::{find, load_with, objects, order};
use crate::support::{Outcome, Project, eventually, http, programs};

const ENVIRONMENTS: &str = include_str!("../../../examples/environments/stack.hcl");

#[test]
fn the_environments_example_makes_two_different_clusters() {
    let project = Project::new(ENVIRONMENTS);
    assert_eq!(order(&project, "--cluster staging"), ["httpbin", "shop"]);
    assert_eq!(order(&project, "--cluster production"), ["shop"]);
    let rendered = objects(&project, "--cluster production");
    let spec = &find(&rendered, "Deployment", "shop")["spec"];
    assert_eq!(spec["replicas"], 3);
    assert_eq!(
        spec["template"]["spec"]["containers"][0]["env"][0]["value"],
        "production"
    );
    (project.succeeds("cluster list"))
        .says(".stackctl/staging")
        .says(".stackctl/production");
    (project.fails("validate --cluster stagin")).says("did you mean `staging`?");
}

#[test]
#[ignore = "long"]
fn long_the_environments_example_applies_with_an_output_and_is_destroyed() {
    let with_output = ENVIRONMENTS
        .replace(
            "ENVIRONMENT = cluster.name",
            "ENVIRONMENT = cluster.outputs.made",
        )
        .replace(
            "cluster_name = each.key",
            "cluster_name = each.key\nterraform_files = [\"own.tf\"]",
        );
    let project = Project::new(&with_output);
    project.write(
        "own.tf",
        "resource \"terraform_data\" \"own\" { input = \"made for ${var.cluster_name}\" }\n\
         output \"made\" { value = terraform_data.own.output }\n",
    );
    project.succeeds("cluster apply --all-clusters --confirm");
    for (name, replicas) in [("staging", 1), ("production", 3)] {
        let mut kubectl = Command::new(programs::program("kubectl"));
        kubectl
            .args([
                "get",
                "deployment",
                "shop",
                "--namespace=shop",
                "--output=json",
            ])
            .env(
                "KUBECONFIG",
                project.path(&format!(".stackctl/{name}/auth/kubeconfig")),
            )
            .env("HOME", project.root());
        let spec = &Outcome::of(&mut kubectl).exits(0).json()["spec"];
        assert_eq!(spec["replicas"], replicas);
        let variable = &spec["template"]["spec"]["containers"][0]["env"][0];
        assert_eq!(variable["value"], format!("made for {name}"));
    }
    project.succeeds("cluster destroy --all-clusters --confirm");
    assert!(
        !project.path(".stackctl/staging").exists()
            && !project.path(".stackctl/production").exists()
    );
}

#[test]
fn as_many_clusters_are_worked_on_at_once_as_parallelism_allows() {
    let (callers, before_first_answer) = (Mutex::new(BTreeSet::new()), OnceLock::new());
    let server = http::serve_tls(move |exchange| {
        let count = || callers.lock().unwrap().len();
        let token = exchange.header("authorization").to_owned();
        callers.lock().unwrap().insert(token);
        let at_once = before_first_answer.get_or_init(|| {
            eventually("a second cluster calls", || count() > 1);
            // A third that was not held back would call meanwhile.
            std::thread::sleep(Duration::from_millis(200));
            count()
        });
        exchange.respond(400, &[], format!("{at_once} called at once"));
    });
    let project = Project::new(
        r#"cluster "self-managed" {
  for_each = toset(["a", "b", "c"])
  cluster_name = each.key
  kubeconfig = each.key
}"#,
    );
    for name in ["a", "b", "c"] {
        project.write(name, server.kubeconfig(json!({"token": name})));
    }
    project
        .fails("cluster plan --all-clusters --parallelism 2")
        .says("2 called at once");
}

#[test]
fn a_chosen_cluster_needs_only_its_own_variables() {
    let project = Project::new(
        r#"variable "production_context" {}
variable "production_name" {}
cluster "self-managed" { cluster_name = "staging" }
cluster "self-managed" {
  cluster_name = var.production_name
  context = var.production_context
}"#,
    );
    project.succeeds("validate --cluster staging");
    project
        .fails("validate")
        .says("production_context")
        .says("production_name");
    project
        .fails("validate --cluster production")
        .says("production_name");
}

#[test]
fn one_for_each_may_hold_every_clusters_secrets() {
    let project = Project::new(
        r#"variable "staging_key" {}
variable "production_key" {}
locals {
  clusters = { staging = { key = var.staging_key }, production = { key = var.production_key } }
}
cluster "self-managed" {
  for_each = local.clusters
  cluster_name = each.key
  context = each.value.key
}"#,
    );
    project.succeeds("validate --cluster staging --var staging_key=x");
    for chosen in ["--cluster production", ""] {
        let outcome = project.fails(&format!("validate --var staging_key=x {chosen}"));
        outcome.says("`production_key` has no value");
    }
}

#[test]
fn clusters_cannot_share_an_asset_dir() {
    for folder in [
        r#""assets""#,
        r#"each.key == "a" ? "assets/inner" : "./assets""#,
    ] {
        let project = Project::new(&format!(
            "cluster \"local\" {{\nfor_each = [\"a\", \"b\"]\ncluster_name = each.key\nasset_dir = {folder}\n}}"
        ));
        project
            .fails("validate --cluster a")
            .says("share the `asset_dir`");
    }
}

#[test]
fn an_own_block_overrides_a_set_down_to_nested_blocks() {
    let project = Project::new(
        r#"component_set "inner" {
  component "httpbin" { replicas = 2 }
}
component_set "base" {
  include = [component_set.inner]
  component "web" {
    source = "app"
    namespace = "shop"
    container "main" {
      image = "web:1"
      port "http" { container_port = 80 }
    }
  }
}
component_set "unused" {}
cluster "self-managed" {
  include = [component_set.base, component_set.inner]
  component "web" {
    container "main" { image = "web:2" }
  }
  component "httpbin" { source = "external" }
}"#,
    );
    project
        .succeeds("validate")
        .says("no cluster includes `unused`");
    let rendered = objects(&project, "");
    assert_eq!(rendered.len(), 1);
    assert_eq!(rendered[0]["metadata"]["namespace"], "shop");
    let container = &rendered[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "web:2");
    assert_eq!(container["ports"][0]["containerPort"], 80);
}

#[test]
fn components_repeat_with_for_each_and_dynamic() {
    let project = Project::new(
        r#"cluster "self-managed" {
  for_each = { only = "outer" }
  component "api" {
    source = "httpbin"
    for_each = { a = 1, b = 2, c = 0 }
    enabled = each.value > 0
    replicas = each.value
    ingress_host = "${each.key}.${cluster.each.value}"
  }
  dynamic "component" {
    for_each = ["x", "y"]
    iterator = name
    labels = [name.value]
    content {
      source = "group"
      depends_on = name.key == 0 ? [component.api["b"]] : []
    }
  }
  component "all" {
    source = "group"
    depends_on = [component.api]
  }
}"#,
    );
    assert_eq!(
        order(&project, ""),
        ["api-a", "api-b", "x<-api-b", "y", "all<-api-a,api-b"]
    );
    let rendered = objects(&project, "api-b");
    assert_eq!(
        find(&rendered, "Deployment", "api-b")["spec"]["replicas"],
        2
    );
    assert_eq!(
        find(&rendered, "Ingress", "api-b")["spec"]["rules"][0]["host"],
        "b.outer"
    );
}

#[test]
fn root_components_belong_to_the_only_cluster() {
    let project = Project::empty();
    project.write(
        "cluster.lokocfg",
        "cluster \"self-managed\" {}\ncomponent \"httpbin\" {}",
    );
    (project.succeeds("validate").says("1 component")).says("nest components in their cluster");
    project.write(
        "more.hcl",
        "cluster \"local\" { cluster_name = \"second\" }",
    );
    project.fails("validate").says("belongs to no cluster");
}

fn with_own_terraform(host: &str) -> Project {
    let project = Project::new(&format!(
        r#"cluster "local" {{
  terraform_files = ["extra"]
  component "httpbin" {{ ingress_host = {host} }}
}}"#
    ));
    project.write("extra/main.tf", "output \"bucket\" { value = \"b\" }\n");
    project
}

#[test]
fn outputs_are_unknown_at_first_and_filled_in_later() {
    let project = with_own_terraform(r#""${cluster.outputs.bucket}.example.com""#);
    project
        .succeeds("component render-manifest")
        .says("httpbin (known after apply)");
    let secrets = Secrets::default();
    let stack = load_with(&project, &secrets);
    let cluster = &stack.clusters[0];
    assert!(cluster.components[0].awaits_outputs && cluster.components[0].objects.is_empty());

    let bucket = Output {
        expected: None,
        value: Some(json!("hidden-bucket")),
        sensitive: true,
    };
    let components = stack
        .components_with(
            cluster,
            &[(
                cluster.unit(None),
                Outputs::from([("bucket".into(), bucket)]),
            )]
            .into(),
            None,
        )
        .unwrap();
    assert!(!components[0].awaits_outputs);
    let ingress = &components[0].objects[2].body;
    assert_eq!(
        ingress["spec"]["rules"][0]["host"],
        "hidden-bucket.example.com"
    );
    assert!(secrets.appear_in("hidden-bucket"));
}

#[test]
fn an_output_must_exist_and_cannot_decide_what_there_is() {
    (with_own_terraform("cluster.outputs.buckett").fails("validate"))
        .says("did you mean `bucket`?");
    let project = with_own_terraform("null\nenabled = cluster.outputs.bucket == \"\"\n");
    project.write(
        "stack.hcl",
        project
            .read("stack.hcl")
            .replace("{ ingress_host", "{\ningress_host"),
    );
    project
        .fails("validate")
        .says("`enabled` must be known before anything is applied");
}

#[test]
fn render_masks_secrets_and_removes_only_its_own_stale_files() {
    let config = r#"variable "host" {
  default = "very-secret.example.com"
  sensitive = true
}
cluster "local" {
  component "httpbin" { ingress_host = var.host }
}"#;
    let project = Project::new(config);
    project
        .succeeds("component render-manifest")
        .says("(sensitive)")
        .never_says("very-secret");
    project
        .succeeds("component render-manifest -o json")
        .never_says("very-secret");
    project
        .succeeds("component render-manifest --show-sensitive")
        .says("very-secret");
    project.succeeds("cluster render --out out");
    assert!(
        !project
            .read("out/default/components/httpbin.yaml")
            .contains("very-secret")
    );
    let variables = project.read("out/default/terraform/terraform.tfvars.json");
    assert_eq!(
        serde_json::from_str::<Value>(&variables).unwrap()["cluster_name"],
        "default"
    );
    project.succeeds("cluster render --out out --show-sensitive");
    assert!(
        project
            .read("out/default/components/httpbin.yaml")
            .contains("very-secret")
    );

    project.write("out/default/components/mine.yaml", "mine");
    project
        .write("stack.hcl", "cluster \"local\" {}")
        .succeeds("cluster render --out out");
    assert!(!project.path("out/default/components/httpbin.yaml").exists());
    assert_eq!(project.read("out/default/components/mine.yaml"), "mine");
    assert!(!project.path(".stackctl").exists());
}
