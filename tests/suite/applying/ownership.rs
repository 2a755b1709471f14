use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Server};

#[test]
fn what_kubectl_made_is_adopted_only_when_asked_and_then_wholly() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    let with_extra = |name| {
        let mut object = config_map(name, "old");
        object["data"]["extra"] = "theirs".into();
        stream(&[object])
    };
    server.kubectl_with("apply -f -", &with_extra("client-side"));
    server.kubectl_with("apply --server-side -f -", &with_extra("server-side"));
    server.kubectl_with("apply -f -", &with_extra("for-a-chart"));
    server.kubectl("label configmap client-side edited=yes");
    let names = ["client-side", "server-side", "for-a-chart"];
    let uids = || names.map(|name| uid(&server, &format!("configmap/{name}")));
    let before = uids();
    let project = server.project(&(manifests("plain", "") + &release("chart", "chart", "")));
    project.write(
        "plain.yaml",
        stream(&[
            config_map("client-side", "new"),
            config_map("server-side", "new"),
        ]),
    );
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("for-a-chart", "new")]),
    );

    let requests =
        server.requests_during(|| drop(project.fails(APPLY).says("client-side").says("--adopt")));
    assert!(
        !requests.iter().any(|request| request.writes()),
        "{requests:?}"
    );
    let applied = project.succeeds("cluster apply --confirm --adopt");
    // What the two manifests have in common is said once.
    let both = format!(
        "ConfigMap {0}/client-side, ConfigMap {0}/server-side\n",
        server.namespace
    );
    for heading in [both.as_str(), "/for-a-chart (adopted"] {
        let (_, fields) = applied.stdout.split_once(heading).unwrap();
        assert_eq!(
            fields
                .lines()
                .find(|it| it.contains("data.extra"))
                .map(str::trim),
            Some("- data.extra: \"theirs\"")
        );
    }
    assert_eq!(applied.stdout.matches("data.extra").count(), 2);
    assert_eq!(uids(), before);
    for name in names {
        assert_eq!(
            server.get(&format!("configmap/{name}"))["data"],
            json!({"value": "new"})
        );
    }
    assert_eq!(
        server.get("configmap/client-side")["metadata"]["labels"]["edited"],
        "yes"
    );
    assert_settled(&project);
}

#[test]
fn an_immutable_field_needs_consent_and_an_invalid_manifest_deletes_nothing() {
    let server = Server::borrow();
    let project = server.project(&(manifests("plain", "") + &release("chart", "chart", "")));
    let publish = |label: &str, replicas: i32| {
        let workload = |name: &str| {
            let mut object = deployment(label, None);
            (object["metadata"]["name"], object["spec"]["replicas"]) =
                (name.into(), replicas.into());
            stream(&[object])
        };
        project.write("plain.yaml", workload("plain"));
        write_chart(&project, "chart", "1.0.0", &workload("chart"));
    };
    let uids = || ["plain", "chart"].map(|name| uid(&server, &format!("deployment/{name}")));
    publish("old", 0);
    project.succeeds(APPLY);
    let before = uids();

    for label in ["old", "new"] {
        publish(label, -1);
        project
            .fails("cluster apply --confirm --allow-replace")
            .says("spec.replicas")
            .never_says("immutable");
    }
    publish("new", 0);
    assert_eq!(
        planned(&project),
        [
            "plain Replace Deployment/plain",
            "chart Replace Deployment/chart"
        ]
    );
    project.fails(APPLY).says("--allow-replace");
    assert_eq!(uids(), before);
    project.succeeds("cluster apply --confirm --allow-replace");
    assert!(uids().iter().all(|uid| !before.contains(uid)));
    assert_settled(&project);
}

#[test]
fn an_object_keeps_its_uid_as_it_moves_between_components_and_charts() {
    let server = Server::borrow();
    let project = server.project(
        &[
            manifests("a", ""),
            manifests("b", ""),
            release("c", "c", ""),
            release("d", "d", ""),
        ]
        .concat(),
    );
    let place_in = |owner: &str| {
        for name in ["a", "b", "c", "d"] {
            let mut traveller = config_map("traveller", "");
            traveller["data"] = json!({name: "was here"});
            let objects = stream(&[config_map(name, "")])
                + &stream(&[traveller][..usize::from(name == owner)]);
            project.write(&format!("{name}.yaml"), &objects);
            write_chart(&project, name, "1.0.0", &objects);
        }
    };
    place_in("a");
    project.succeeds(APPLY);
    let before = uid(&server, "configmap/traveller");
    for (from, to) in [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a")] {
        place_in(to);
        assert_eq!(
            planned(&project),
            [format!("{to} Update ConfigMap/traveller")]
        );
        // The one that gives it up may well be applied first, and alone.
        project.succeeds(&format!("component apply {from} --confirm"));
        project.succeeds(APPLY);
        let live = server.get("configmap/traveller");
        assert_eq!(
            (&live["metadata"]["uid"], &live["data"]),
            (&json!(before), &json!({to: "was here"}))
        );
        assert_settled(&project);
    }
}

#[test]
fn a_renamed_component_keeps_its_objects_and_its_release() {
    let server = Server::borrow();
    let project = server.project(&(manifests("old", "") + &release("chart", "chart", "")));
    project
        .write("old.yaml", stream(&[config_map("plain", "")]))
        .write("new.yaml", stream(&[config_map("plain", "")]));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("of-{{ .Release.Name }}", "")]),
    );
    project.succeeds(APPLY);
    let uids = || ["configmap/plain", "configmap/of-chart"].map(|object| uid(&server, object));
    let before = uids();

    server.configure(
        &project,
        &(manifests("new", "") + &release("renamed", "chart", "")),
    );
    project.succeeds("cluster plan").says("this is a reinstall");
    server.configure(
        &project,
        &(manifests("new", "") + &release("renamed", "chart", "release_name = \"chart\"")),
    );
    project.succeeds(APPLY).never_says("--prune");
    assert_eq!(uids(), before);
    assert_eq!(releases(&server), ["chart 1 deployed"]);
    assert_settled(&project);
}

#[test]
fn a_cluster_serves_one_stack_unless_both_share_it() {
    let server = Server::borrow();
    let stack = |name: &str, settings: &str| {
        let project = server.project(&format!("{settings}\n{}", manifests(name, "")));
        project.write("name.hcl", format!("stack {{ name = \"{name}\" }}"));
        project.write(&format!("{name}.yaml"), stream(&[config_map(name, "")]));
        project
    };
    let first = stack("first", "");
    first.write("elsewhere", "clusters: [{name: x, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: x, context: {cluster: x}}]\ncurrent-context: x");
    Outcome::of(
        first
            .command(APPLY)
            .env("KUBECONFIG", first.path("elsewhere")),
    )
    .exits(0);

    let refused = server.requests_during(|| {
        stack("second", "")
            .fails(APPLY)
            .says("belongs to cluster `default` of stack `first`");
        stack("second", "shared = true")
            .fails("cluster plan")
            .says("belongs to");
        stack("first", "cluster_name = \"staging\"")
            .fails("cluster destroy --confirm")
            .says("belongs to");
    });
    assert!(
        !refused.iter().any(|request| request.writes()),
        "{refused:?}"
    );

    stack("first", "shared = true").succeeds(APPLY);
    let second = stack("second", "shared = true");
    second.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["first", "second"]);
    second.write("second.yaml", stream(&[config_map("first", "mine")]));
    second
        .fails("cluster apply --confirm --adopt")
        .says("belongs to component `first`");
    second.succeeds("cluster destroy --confirm");
    assert_eq!(server.names("configmaps"), ["first"]);
}

#[test]
fn a_record_from_a_newer_stackctl_is_refused() {
    let server = Server::borrow();
    let project = server.project(&manifests("one", ""));
    project.write("one.yaml", stream(&[config_map("one", "")]));
    project.succeeds(APPLY);
    let record =
        server.kubectl("get configmaps -n stackctl-system -l stackctl/stored=record -o name");
    server.kubectl(&format!(
        r#"patch {} -n stackctl-system -p '{{"data":{{"format":"2"}}}}'"#,
        record.trim()
    ));
    project
        .fails(APPLY)
        .says("format 2")
        .says("upgrade stackctl");
}

#[test]
fn two_clusters_of_one_run_take_turns_on_a_shared_server_and_a_third_fails_alone() {
    let server = Server::borrow();
    let settings =
        "for_each = toset([\"one\", \"two\"])\n cluster_name = each.key\n shared = true\n";
    let project = server
        .project(&(settings.to_owned() + &manifests("own", "").replace(".yaml", ".yaml.tera")));
    project.write(
        "own.yaml.tera",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ cluster.name }}\n",
    );
    project.write(
        "broken.hcl",
        "cluster \"self-managed\" {\n cluster_name = \"broken\"\n kubeconfig = \"missing\"\n}",
    );
    project.fails(APPLY).says("--all-clusters");
    project
        .fails("cluster apply --confirm --all-clusters")
        .says("Cluster broken failed")
        .says("Cluster one is up to date")
        .says("Cluster two is up to date");
    assert_eq!(server.names("configmaps"), ["one", "two"]);
    project.succeeds("cluster plan --detailed-exitcode --cluster one --cluster two");
}

#[test]
fn two_blocks_that_lead_to_one_cluster_are_refused_before_either_claims_it() {
    let (server, project) = (Server::borrow(), crate::support::Project::empty());
    let configure = |shared: bool| {
        let kubeconfig = server.kubeconfig();
        let settings =
            format!("cluster_name = each.key\nshared = {shared}\nkubeconfig = {kubeconfig:?}");
        let config =
            format!("cluster \"self-managed\" {{\nfor_each = [\"a\", \"b\"]\n{settings}\n}}");
        project.write("stack.hcl", config);
    };
    configure(false);
    for command in ["cluster plan", APPLY] {
        (project.fails(&format!("{command} --all-clusters")))
            .says("`a` and `b` are the same cluster")
            .says("`b` and `a` are the same cluster");
    }
    configure(true);
    project.succeeds(&format!("{APPLY} --all-clusters"));
}
