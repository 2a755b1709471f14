//! What follows from a platform's `capabilities`, whatever its name.

use std::path::Path;

use serde_json::{Value, json};

use super::with_machines;
use crate::applying::fixtures::{APPLY, manifests, stream};
use crate::support::{Project, Server};

/// `./machines` with these capabilities, in front of a real control plane.
fn platform_of(server: &Server, capabilities: &str, components: &str) -> Project {
    let components = components.replace("NAMESPACE", &server.namespace);
    let kubeconfig = format!("kubeconfig = file({:?})", server.kubeconfig());
    let project = with_machines(&format!(
        "backend \"local\" {{}}\ncluster \"./machines\" {{\n{kubeconfig}\n{components}\n}}"
    ));
    let platform = project.read("machines/platform.hcl");
    project.write(
        "machines/platform.hcl",
        format!("{platform}\ncapabilities {{\n{capabilities}\n}}\n"),
    );
    project
}

#[test]
fn the_catalog_suits_the_example_platform_with_no_word_of_it() {
    let project = Project::empty();
    project.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/own-platform"));
    let velero = "network = \"flannel\"\ncomponent \"velero\" {\nbucket = \"b\"\nregion = \"r\"\nrepository_password = \"not-a-real-one\"\n}\ncomponent";
    project.write(
        "stack.hcl",
        project.read("stack.hcl").replace("  component", velero),
    );
    let values = |name: &str| -> Value {
        let stack = crate::loading::load(&project);
        json!(
            stack.clusters[0]
                .component(name)
                .unwrap()
                .release
                .as_ref()
                .unwrap()
                .values
        )
    };
    let exposed_as = |kind: &str| values("traefik")["service"].to_string().contains(kind);
    assert!(exposed_as("NodePort"));
    assert_eq!(values("velero")["snapshotsEnabled"], false);
    assert_eq!(
        values("flannel")["flannel"]["args"][2],
        "--iface=$(NODE_ADDRESS)"
    );

    let file = "switched-hosts/platform.hcl";
    let cloud = "cloud = \"aws\"\nload_balancers = true\ndisks = true";
    project.write(file, project.read(file).replace("cloud = \"none\"", cloud));
    assert!(exposed_as("LoadBalancer"));
    assert_eq!(
        values("velero")["configuration"]["volumeSnapshotLocation"][0]["provider"],
        "aws"
    );

    project.write(file, project.read(file).replace("\"aws\"", "\"hetzner\""));
    assert_eq!(values("velero")["snapshotsEnabled"], false);
    project.write(file, project.read(file).replace("hetzner", "gcp"));
    project.fails("validate").says("is named \"google\" here");
    project.write(file, project.read(file).replace("disks", "disk"));
    project
        .fails("validate")
        .says("platform.hcl:")
        .says("`disks`");
}

#[test]
fn no_catalog_entry_tests_a_platforms_name() {
    let comparison =
        regex::Regex::new(r"[^{] ?cluster\.platform\b[^})]|, cluster\.platform\)").unwrap();
    let folders = stackctl::embedded::COMPONENTS.dirs();
    for file in folders
        .chain(stackctl::embedded::ASSETS.get_dir("settings"))
        .flat_map(|it| it.files())
    {
        let found = comparison.find(file.contents_utf8().unwrap());
        assert_eq!(found, None, "{}", file.path().display());
    }
}

#[test]
fn a_network_policy_that_nothing_enforces_is_a_finding() {
    let server = Server::borrow();
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"}, "spec": {"podSelector": {}}});
    for (enforced, expected) in [("false", true), ("true", false), ("null", false)] {
        let project = platform_of(
            &server,
            &format!("network_policy = {enforced}"),
            &manifests("policy", ""),
        );
        project
            .write("policy.yaml", policy.to_string())
            .succeeds(super::APPLY);
        let plan = project.succeeds("cluster plan").text();
        assert_eq!(plan.contains("closed has no effect"), expected, "{plan}");
    }
}

#[test]
fn a_destroy_names_the_disks_that_the_cloud_deletes_and_removes_the_budgets_that_would_stop_it() {
    let server = Server::borrow();
    let capabilities = "volumes_lost_in = \"MC_nodes\"\ndrains_when_destroyed = true";
    let project = platform_of(&server, capabilities, "");
    project.succeeds(APPLY);
    let volume = |name: &str, group: &str| {
        let disk = json!({"driver": "disk.example.com", "volumeHandle": format!("/resourceGroups/{group}/disks/{name}")});
        let claim = json!({"namespace": "shop", "name": name});
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": disk, "claimRef": claim});
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    };
    server.kubectl_with(
        "create -f -",
        &stream(&[volume("doomed", "mc_nodes"), volume("safe", "disks")]),
    );
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create poddisruptionbudget theirs --selector app=web --min-available 1");

    (project.fails("cluster destroy --confirm"))
        .says("doomed (claim shop/doomed)")
        .says("--allow-replace")
        .never_says("shop/safe");
    assert_eq!(server.names("poddisruptionbudgets"), ["theirs"]);
    project.succeeds("cluster destroy --confirm --allow-replace");
    assert_eq!(server.names("poddisruptionbudgets"), [""; 0]);
    server.discard();
}

#[test]
fn a_platform_names_the_resources_that_are_its_cluster() {
    let config =
        |values: &str| format!("backend \"local\" {{}}\ncluster \"./machines\" {{\n{values}\n}}");
    let project = with_machines(&config("worker_pool \"a\" {}"));
    let platform = project.read("machines/platform.hcl");
    let naming = |resource: &str| {
        let capabilities = format!("capabilities {{ cluster_resources = [\"{resource}\"] }}");
        project
            .write(
                "machines/platform.hcl",
                format!("{platform}\n{capabilities}"),
            )
            .run(super::APPLY)
    };
    (naming("terraform_data.pol").exits(1))
        .says("has no `terraform_data.pol`")
        .says("`terraform_data.pool`");
    naming("terraform_data.pool").exits(0);
    project.write("stack.hcl", config(""));
    naming("*.pool").exits(1).says("--allow-replace");
    naming("terraform_data.network").exits(0);
}
