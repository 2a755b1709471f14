use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server};

const APPLY_ALL: &str = "cluster apply --confirm --all-clusters";

/// `production` comes after `staging`, and `zone` after `production`. `apart` follows none.
fn fleet(server: &Server, settings: &str) -> Project {
    let project = server.project(&format!(
        r#"for_each = {{ apart = [], production = ["staging"], staging = [], zone = ["production"] }}
        cluster_name = each.key
        after = each.value
        shared = true
        {settings}
        {}"#,
        manifests("${cluster.name}", "wait = false\n timeout = \"1s\"").replacen("${cluster.name}", "app", 1)
    ));
    publish(&project, "1");
    project
}

fn publish(project: &Project, value: &str) {
    for cluster in ["apart", "production", "staging", "zone"] {
        project.write(
            &format!("{cluster}.yaml"),
            stream(&[config_map(cluster, value)]),
        );
    }
}

fn values(server: &Server) -> String {
    server.kubectl("get configmaps apart staging production zone -o jsonpath={..data.value}")
}

#[test]
fn a_cluster_starts_only_once_those_before_it_are_applied_and_ready() {
    let server = Server::borrow();
    let project = fleet(&server, "");
    let order = |verb: &str, command: &str| {
        let requests = server.requests_during(|| drop(project.succeeds(command)));
        let writes = requests.iter().filter(|it| it.writes() && it.verb == verb);
        let names = writes.filter_map(|it| {
            it.path
                .split(['?', '/'])
                .find(|it| ["staging", "production", "zone"].contains(it))
        });
        Vec::from_iter(names).join(" ")
    };
    assert_eq!(order("patch", APPLY_ALL), "staging production zone");

    publish(&project, "2");
    project.write(
        "staging.yaml",
        stream(&[config_map("staging", "2"), deployment("unwell", Some(1))]),
    );
    // The second time, staging has nothing left to apply.
    for _ in 0..2 {
        project
            .fails(APPLY_ALL)
            .says("`staging`, which is not ready")
            .says("Cluster production was not started")
            .says("Cluster zone was not started");
        assert_eq!(values(&server), "2 2 1 1");
    }
    project.write(
        "staging.yaml",
        stream(&[json!({"apiVersion": "v1", "kind": "Nothing", "metadata": {"name": "a"}})]),
    );
    let results = project.fails(&format!("{APPLY_ALL} --output json")).json()["results"].take();
    let started = results
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["started"]));
    assert_eq!(
        Vec::from_iter(started),
        [
            "apart true",
            "staging true",
            "production false",
            "zone false"
        ]
    );

    project
        .succeeds("cluster apply --confirm --cluster production")
        .says("comes after `staging`, which is not part of this run");
    assert_eq!(values(&server), "2 2 2 1");
    publish(&project, "3");
    assert_eq!(
        order("delete", "cluster destroy --confirm --all-clusters"),
        "zone production staging"
    );
}

#[test]
#[ignore = "long"]
fn long_the_soak_time_is_waited_out_from_a_stored_time_with_no_lock_held() {
    let server = Server::borrow();
    let project = fleet(
        &server,
        "soak_time = each.key == \"production\" ? var.soak : null",
    );
    project.write("variables.hcl", "variable \"soak\" {}");
    let soaking = |meddle: &dyn Fn()| {
        let mut apply = project
            .command(&format!("{APPLY_ALL} --var soak=1h --parallelism 1"))
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(apply.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        assert!(lines.any(|line| line.contains("Soak")));
        meddle();
        let rest = Vec::from_iter(lines).join("\n");
        Outcome::from(apply.wait_with_output().unwrap())
            .exits(1)
            .says("Cluster production was not started");
        rest
    };
    let said = soaking(&|| {
        publish(&project, "2");
        project.succeeds("cluster apply --confirm --cluster staging --var soak=1h");
    });
    assert!(said.contains("another run changed staging"), "{said}");
    let said = soaking(&|| drop(server.kubectl("delete configmap staging")));
    assert!(said.contains("`staging`, which is not ready"), "{said}");
    assert!(server.get("configmap/production").is_null());

    project
        .succeeds(&format!("{APPLY_ALL} --var soak=3s"))
        .says("Soak");
    let created = |name: &str| -> jiff::Timestamp {
        server.get(&format!("configmap/{name}"))["metadata"]["creationTimestamp"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert!(
        created("production")
            .duration_since(created("staging"))
            .as_secs()
            >= 3
    );
    project.write("production.yaml", stream(&[config_map("production", "3")]));
    project
        .succeeds(&format!("{APPLY_ALL} --var soak=3s"))
        .never_says("Soak");
}

#[test]
fn a_cluster_with_no_nodes_counts_as_ready() {
    let server = Server::borrow();
    let project = server.project(&format!(
        "cluster_name = \"production\"\n after = [\"staging\"]\n soak_time = \"1s\"\n{}",
        manifests("app", "")
    ));
    let blocks = manifests("web", "") + &manifests("app", "depends_on = [component.web]");
    let staging = format!(
        "cluster \"local\" {{\n cluster_name = \"staging\"\n{}}}",
        blocks.replace("NAMESPACE", "default")
    );
    project
        .write("staging.hcl", staging)
        .write("web.yaml", stream(&[deployment("web", Some(1))]));
    project.write("app.yaml", stream(&[config_map("app", "")]));
    project.succeeds(APPLY_ALL);
    assert_eq!(server.names("configmaps"), ["app"]);
}

#[test]
fn the_order_is_checked_and_drawn() {
    let stack = |first: &str| {
        Project::new(&format!(
            "cluster \"local\" {{\n cluster_name = \"a\"\n after = [\"b\"]\n}}\ncluster \"local\" {{\n cluster_name = \"b\"\n after = [{first}]\n}}"
        ))
    };
    stack("\"a\"")
        .fails("validate --cluster a")
        .says("a after b after a");
    stack("\"b\"").fails("validate").says("b after b");
    stack("\"c\"")
        .fails("validate")
        .says("no such cluster")
        .says("stack.hcl:7");
    stack("").succeeds("graph").says("a__ -.->|after| b__");
    stack("")
        .succeeds("graph --format dot")
        .says("\"a\" -> \"b\" [label=\"after\"");
}
