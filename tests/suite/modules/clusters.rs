//! Outputs that cross clusters, and those that a cluster's own settings use.

use super::*;
use crate::applying::fixtures::*;
use crate::reviewing::{setting, write_platform};
use crate::support::Server;

fn cluster(server: &Server, name: &str, body: &str) -> String {
    let (kubeconfig, body) = (
        server.kubeconfig(),
        body.replace("NAMESPACE", &server.namespace),
    );
    format!(
        "cluster \"self-managed\" {{\n cluster_name = \"{name}\"\n shared = true\n kubeconfig = {kubeconfig:?}\n{body}\n}}\n"
    )
}

#[test]
#[ignore = "long"]
fn long_a_chain_runs_there_and_back_between_two_clusters() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let configure = |value: &str| {
        let hub = echo("first", &format!("value = \"{value}\""), "")
            + &echo(
                "last",
                "value = clusters.edge.component.middle.outputs.value",
                "",
            );
        let edge = holder(
            &project,
            "middle",
            "clusters.hub.component.first.outputs.value",
        )
        .replace("NAMESPACE", "default");
        let edge = format!("cluster \"local\" {{\n cluster_name = \"edge\"\n{edge}}}\n");
        project.write("stack.hcl", cluster(&server, "hub", &hub) + &edge);
    };
    let apply = format!("{APPLY} --all-clusters --parallelism 1");
    configure("one");
    project
        .fails(&format!("{APPLY} --cluster edge"))
        .says("component `first` of cluster `hub` that has no value yet");
    for value in ["one", "two"] {
        configure(value);
        project.succeeds(&apply);
        assert_eq!(output(&project, "last value --cluster hub"), value);
        assert_settled(&project);
    }
    project
        .succeeds("graph")
        .says("edge__middle -->|outputs| hub__first");

    configure("three");
    project.succeeds("cluster plan --cluster edge --detailed-exitcode");
    project.succeeds(&format!("{APPLY} --cluster hub"));
    project.succeeds(&format!("{APPLY} --cluster edge"));
    assert_eq!(output(&project, "middle value --cluster edge"), "three");

    project.succeeds("cluster destroy --confirm --all-clusters --parallelism 1");
    assert_eq!(events(&project), "+first +last -last -first");
}

#[test]
fn a_failure_stops_what_uses_its_outputs_in_another_cluster() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let hub = cluster(&server, "hub", &echo("first", "value = \"x\"", ""));
    let edge = cluster(
        &server,
        "edge",
        &holder(
            &project,
            "middle",
            "clusters.hub.component.first.outputs.value",
        ),
    );
    project.write("stack.hcl", edge + &hub);
    project.write("echo/fails.tf", "resource \"terraform_data\" \"fails\" {\n provisioner \"local-exec\" { command = \"false\" }\n}\n");
    let apply = format!("{APPLY} --all-clusters");
    project.fails(&apply).says("Cluster edge was not started");
    assert_eq!(server.names("configmaps"), [""; 0]);
    project.write("echo/fails.tf", "");
    project.succeeds(&apply);
    assert_eq!(server.get("configmap/middle")["data"]["value"], "x");
}

#[test]
fn a_module_that_the_clusters_settings_use_comes_first_and_goes_last() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let blocks =
        echo("network", &format!("value = {:?}", server.kubeconfig()), "") + &echo("app", "", "");
    project.write("stack.hcl", format!("cluster \"self-managed\" {{\n kubeconfig = component.network.outputs.value\n{blocks}}}\n"));
    project
        .succeeds("cluster plan")
        .says("Infrastructure: known after apply")
        .says("? to delete");
    project.succeeds(APPLY);
    assert_eq!(events(&project), "+network +app");
    assert_settled(&project);
    project.succeeds("status").says("2 of 2");
    project.succeeds("cluster kubeconfig");
    project
        .fails("component delete network --confirm")
        .says("the cluster's own settings use its outputs");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "-app -network");
    project.succeeds("cluster destroy --confirm");
}

#[test]
fn a_platforms_terraform_gets_a_modules_output() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let terraform = "variable \"size\" {}\nresource \"terraform_data\" \"it\" { input = var.size }\noutput \"bucket\" { value = \"b${terraform_data.it.output}\" }\n";
    write_platform(&project, &server, &setting("size"), terraform);
    for size in ["7", "8"] {
        let network = echo("network", &format!("value = \"{size}\""), "");
        let user = holder(&project, "user", "cluster.outputs.bucket")
            .replace("NAMESPACE", &server.namespace);
        project.write("stack.hcl", format!("cluster \"./platform\" {{\n size = component.network.outputs.value\n{network}{user}}}\n"));
        project.succeeds(APPLY);
        assert_eq!(output(&project, "user value"), format!("b{size}"));
        assert_settled(&project);
    }
    project.succeeds("cluster destroy --confirm");
    assert_eq!(events(&project), "+network -network");
}

#[test]
fn the_same_digest_finishes_a_run_that_stopped_after_one_cluster() {
    let (server, project) = (Server::borrow(), Project::empty());
    let staging = cluster(&server, "staging", &manifests("one", ""));
    let production = cluster(
        &server,
        "production",
        &format!(
            "after = [\"staging\"]\n soak_time = \"5s\"\n{}",
            manifests("two", "")
        ),
    );
    project.write("stack.hcl", staging + &production);
    server.kubectl("create namespace NAMESPACE");
    for name in ["one", "two"] {
        project.write(&format!("{name}.yaml"), stream(&[config_map(name, "1")]));
    }
    let digest = project.succeeds("cluster plan --output json").json()["digest"].take();
    let pinned = format!("{APPLY} --all-clusters --expect-plan {digest}");
    let log = std::fs::File::create(project.path("log")).unwrap();
    let mut run = project.command(&pinned).stderr(log).spawn().unwrap();
    crate::support::eventually("the soak has begun", || {
        project.read("log").contains("Soak")
    });
    run.kill().and(run.wait()).unwrap();
    assert_eq!(server.names("configmaps"), ["one"]);

    project.write("two.yaml", stream(&[config_map("two", "unreviewed")]));
    project
        .fails(&pinned)
        .says("no longer the one that was reviewed");
    project.write("two.yaml", stream(&[config_map("two", "1")]));
    project.succeeds(&pinned);
    assert_eq!(server.names("configmaps"), ["one", "two"]);
}
