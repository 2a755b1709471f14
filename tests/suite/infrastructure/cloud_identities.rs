//! What components ask the clouds for, and what they do with the identity that they get.

use serde_json::{Value, json};
use stackctl::stack::{Cluster, Component, LoadOptions, Output, Outputs, Stack};

use super::cloud_configs::{rendered, variables};
use crate::support::{Outcome, Project};

fn load(project: &Project) -> Stack {
    let options = LoadOptions {
        config: project.root().to_owned(),
        variables: Default::default(),
        clusters: Vec::new(),
        skip_components: false,
    };
    stackctl::stack::load(&options, &Default::default()).unwrap_or_else(|errors| panic!("{errors}"))
}

fn eks(components: &str) -> Project {
    Project::new(&format!(
        "cluster \"eks\" {{\nworker_pool \"a\" {{}}\n{components}\n}}"
    ))
}

/// The components that Terraform is told of, as it is when they are skipped.
fn asking(project: &Project) -> (Vec<String>, Outcome) {
    let outcome = project.succeeds("cluster render --skip-components --out out");
    let asked = &variables(project, "default")["component_identities"];
    (
        asked.as_object().unwrap().keys().cloned().collect(),
        outcome,
    )
}

fn known(name: &str, value: Value) -> Outputs {
    let (value, sensitive) = (Some(value), false);
    Outputs::from([(
        name.to_owned(),
        Output {
            value,
            sensitive,
            expected: None,
        },
    )])
}

fn with_outputs(stack: &Stack, cluster: &Cluster, outputs: Outputs) -> Vec<Component> {
    let known = [(cluster.unit(None), outputs)].into();
    stack.components_with(cluster, &known, None).unwrap()
}

fn values(components: &[Component], name: &str) -> Value {
    let component = components.iter().find(|one| one.name == name).unwrap();
    component.release.clone().unwrap().values.into()
}

#[test]
fn a_component_with_credentials_of_its_own_asks_for_nothing() {
    let project = eks(r#"
        component "aws-ebs-csi-driver" { role_arn = cluster.outputs.aws_ebs_csi_driver_role_arn }
        component "cluster-autoscaler" { cloud_identity = false }
        component "cert-manager" { email = "ops@example.com" }
        component "external-dns" { provider = "cloudflare" }
        component "velero" {
          bucket      = "backups"
          credentials = "a key"
        }
        component "annotated" {
          source    = "external-dns"
          namespace = "annotated"
          values    = { serviceAccount = { annotations = { "eks.amazonaws.com/role-arn" = "ours" } } }
        }
        component "annotated-later" {
          source    = "external-dns"
          namespace = "later"
          values    = { serviceAccount = { annotations = { "eks.amazonaws.com/role-arn" = cluster.outputs.vpc_id } } }
        }
        component "annotated-and-waiting" {
          source    = "external-dns"
          namespace = "waiting"
          values = {
            serviceAccount = { annotations = { "eks.amazonaws.com/role-arn" = "ours" } }
            podLabels      = { network = cluster.outputs.vpc_id }
          }
        }
        component "off" {
          source  = "aws-load-balancer-controller"
          enabled = false
        }"#);
    assert_eq!(asking(&project).0, [""; 0]);
    project.succeeds("validate").never_says("cloud identity");
}

#[test]
fn skipping_components_keeps_their_identities() {
    let project = eks(r#"
        component "external-dns" {}
        component "broken" { source = "no-such-thing" }"#);
    assert_eq!(asking(&project).0, ["external-dns"]);

    let project = eks("component \"velero\" { bucket = var.bucket }");
    project.write("variables.hcl", "variable \"bucket\" {}");
    let mut render =
        project.command("cluster render --skip-components --cluster default --out out");
    Outcome::of(&mut render)
        .exits(0)
        .says("an identity that it has would be deleted");
}

#[test]
fn an_agent_of_the_users_own_is_not_installed_twice() {
    let project = eks("terraform_files = [\"own.tf\"]\ncomponent \"external-dns\" {}");
    let addon =
        |name| format!("resource \"aws_eks_addon\" \"own\" {{\n  addon_name = \"{name}\"\n}}\n");
    project.write("own.tf", addon("snapshot-controller"));
    assert_eq!(asking(&project).0, ["external-dns"]);
    project.write("own.tf", addon("eks-pod-identity-agent"));
    (project.fails("validate"))
        .says("which your `terraform_files` install too")
        .says("set `cloud_identity = false`");
}

#[test]
fn a_long_service_account_name_is_cut_as_the_chart_cuts_it() {
    let release = "a".repeat(53);
    let project = eks(&format!(
        "component \"external-dns\" {{ release_name = \"{release}\" }}"
    ));
    asking(&project);
    let asked = variables(&project, "default")["component_identities"].to_string();
    assert!(
        asked.contains(&format!("\"{release}-external\"")),
        "{asked}"
    );
}

#[test]
fn permissions_that_depend_on_an_output_are_left_to_a_block() {
    let (velero, warning) = (
        "component \"velero\" { bucket = cluster.outputs.vpc_id }",
        "`velero` gets no cloud identity",
    );
    let (asked, outcome) = asking(&eks(velero));
    assert_eq!(asked, [""; 0]);
    outcome
        .says(warning)
        .says("service_account \"velero-server\"");
    let block = "service_account \"velero-server\" { namespace = \"velero\" }";
    (eks(&format!("{velero}\n{block}")).succeeds("validate")).never_says(warning);
}

#[test]
fn components_use_the_identities_that_terraform_made() {
    let identity = |cloud: &str| {
        json!({
            "id": "id", "tenant_id": "tenant", "subscription_id": "subscription",
            "annotations": {cloud: "account"}, "pod_labels": {cloud: "pod"},
        })
    };
    let components = |platform: &str| {
        let project = rendered(platform);
        let accounts = [
            "cert-manager/cert-manager",
            "external-dns/external-dns",
            "velero/velero-server",
        ];
        let made = accounts.map(|account| (account, identity(platform)));
        let outputs = known("service_account_identities", Value::from_iter(made));
        let stack = load(&project);
        let full = stack.clusters.iter().find(|one| one.name == "full");
        with_outputs(&stack, full.unwrap(), outputs)
    };
    let (azure, google) = (components("aks"), components("gke"));
    for (components, name, path, expected) in [
        (
            &azure,
            "cert-manager",
            "/serviceAccount/annotations/aks",
            "account",
        ),
        (&azure, "cert-manager", "/podLabels/aks", "pod"),
        (&azure, "external-dns", "/podLabels/aks", "pod"),
        (
            &azure,
            "external-dns",
            "/extraVolumeMounts/0/mountPath",
            "/etc/kubernetes",
        ),
        (&azure, "velero", "/podLabels/aks", "pod"),
        (
            &azure,
            "velero",
            "/configuration/backupStorageLocation/0/config/useAAD",
            "true",
        ),
        (
            &azure,
            "velero",
            "/configuration/volumeSnapshotLocation/0/config/resourceGroup",
            "vault",
        ),
        (
            &google,
            "external-dns",
            "/serviceAccount/annotations/gke",
            "account",
        ),
        (
            &google,
            "velero",
            "/serviceAccount/server/annotations/gke",
            "account",
        ),
        (
            &google,
            "velero",
            "/configuration/backupStorageLocation/0/config/serviceAccount",
            "id",
        ),
    ] {
        assert_eq!(
            values(components, name).pointer(path),
            Some(&json!(expected)),
            "{name} {path}"
        );
    }
    let first_object = |name: &str| {
        let component = azure.iter().find(|one| one.name == name).unwrap();
        component.objects[0].body.clone()
    };
    assert_eq!(
        first_object("azure-disk-storage")["parameters"]["resourceGroup"],
        "disks"
    );
    let solver = &first_object("cert-manager")["spec"]["acme"]["solvers"][0];
    assert_eq!(solver["dns01"]["azureDNS"]["resourceGroupName"], "dns");
    let config = first_object("external-dns")["data"]["azure.json"].clone();
    let config: Value = serde_json::from_str(config.as_str().unwrap()).unwrap();
    assert_eq!(config["subscriptionId"], "subscription");
}

#[test]
fn software_that_must_match_the_cluster_does_so_with_no_version_written() {
    let stack = load(&eks("component \"cluster-autoscaler\" {}"));
    let running = known("control_plane_version", json!("1.35"));
    let components = with_outputs(&stack, &stack.clusters[0], running);
    assert_eq!(
        values(&components, "cluster-autoscaler")["image"]["tag"],
        "v1.35.0"
    );
}
