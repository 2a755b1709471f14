use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Project, Server};

/// Each component as `name status reason`.
fn conditions(project: &Project, flags: &str) -> Vec<String> {
    let status = project
        .succeeds(&format!("status --output json {flags}"))
        .json();
    let line = |component: &Value| {
        let ready = &component["conditions"][0];
        assert!(
            ready["type"] == "Ready"
                && ready["lastTransitionTime"].as_str().unwrap().ends_with('Z')
        );
        [&component["name"], &ready["status"], &ready["reason"]]
            .map(|text| text.as_str().unwrap())
            .join(" ")
    };
    status["clusters"][0]["components"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_component_is_not_ready_while_something_that_it_needs_is_not() {
    let server = Server::borrow();
    let group = "component \"all\" {\n source = \"group\"\n depends_on = [component.web]\n}\n";
    let project = server.project(
        &[
            manifests("db", ""),
            manifests("web", "depends_on = [component.db]"),
            group.into(),
            manifests("lone", ""),
        ]
        .concat(),
    );
    for name in ["db", "web", "lone"] {
        project.write(
            &format!("{name}.yaml"),
            stream(&[deployment(name, Some(0))]),
        );
    }
    assert_eq!(
        conditions(&project, "--top-level"),
        ["all False DependencyNotReady", "lone False NotInstalled"]
    );
    project.succeeds(APPLY);
    assert_eq!(
        conditions(&project, ""),
        [
            "db True Ready",
            "web True Ready",
            "all True Ready",
            "lone True Ready"
        ]
    );

    server.kubectl("scale deployment db --replicas 1");
    assert_eq!(
        conditions(&project, "--dependencies-of all"),
        [
            "db False Progressing",
            "web False DependencyNotReady",
            "all False DependencyNotReady"
        ]
    );
    project
        .succeeds("status --dependencies-of all")
        .says("   └─ db")
        .says("it needs `db`: Deployment")
        .never_says("lone");
    project
        .fails("status --dependencies-of wbe")
        .says("did you mean `web`?");
}

#[test]
fn external_components_are_checked_before_anything_changes() {
    let server = Server::borrow();
    let external = |name: &str, settings: &str| {
        format!(
            "component \"{name}\" {{\n source = \"external\"\n namespace = \"NAMESPACE\"\n {settings}\n}}\n"
        )
    };
    let config = |range: &str| {
        let web = manifests(
            "web",
            &format!(
                "requires \"db\" {{ version = \"{range}\" }}\n depends_on = [component.apps, component.settings]"
            ),
        );
        [
            external("db", ""),
            external("apps", "api = \"apps/v1\""),
            external("settings", "kind = \"ConfigMap\""),
            web,
        ]
        .concat()
    };
    let project = server.project(&config(">= 4"));
    project.write("web.yaml", stream(&[config_map("web", "")]));
    project
        .fails(APPLY)
        .says("no deployed Helm release")
        .says("there is no ConfigMap");

    write_chart(
        &project,
        "db",
        "3.4.1",
        &stream(&[config_map("settings", "")]),
    );
    Outcome::of(
        server
            .command("helm", "install db ./db --create-namespace")
            .current_dir(project.root()),
    )
    .exits(0);
    project
        .fails(APPLY)
        .says("requires `db` >= 4")
        .says("3.4.1");
    project
        .fails("component apply web --confirm")
        .says("requires `db` >= 4")
        .says("3.4.1");
    assert_eq!(server.names("configmaps"), ["settings"]);

    server.configure(&project, &config("~> 3.4"));
    project.succeeds(APPLY);
    assert_settled(&project);
    assert_eq!(
        project.succeeds("status --output json").json()["clusters"][0]["components"][0]["version"],
        "3.4.1"
    );
    project.succeeds("cluster destroy --confirm");
    assert_eq!(releases(&server), ["db 1 deployed"]);
}

#[test]
fn health_exits_with_one_while_a_node_is_unwell() {
    let server = Server::borrow();
    let project = server.project("");
    let node = |ready: &str| {
        let status = json!({"conditions": [{"type": "Ready", "status": ready, "reason": "Reported"}], "nodeInfo": {"kubeletVersion": "v1.34.0"}});
        stream(&[
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}, "status": status}),
        ])
    };
    server.kubectl_with("create -f -", &node("True"));
    project.succeeds("health").says("v1.34.0");
    server.kubectl_with("replace --subresource status -f -", &node("False"));
    let health = project.fails("health --output json").json();
    assert_eq!(
        health["clusters"][0]["nodes"][0]["conditions"][0]["message"],
        "Ready is False: Reported"
    );
    server.kubectl("delete node one");
}
