//! Work that one run has left half done, and that the next finishes.

use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Project, Server};

/// Has the server refuse changes to the ConfigMap `name`, until the binding is deleted.
fn freeze(server: &Server, name: &str) {
    let api = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"], "resourceNames": [name]});
    let policy = json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "NAMESPACE"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "object.metadata.namespace != 'NAMESPACE'"}]}});
    let binding = json!({"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "NAMESPACE"},
        "spec": {"policyName": "NAMESPACE", "validationActions": ["Deny"]}});
    server.kubectl_with("create -f -", &stream(&[policy, binding]));
    await_frozen(server, name, true);
}

fn thaw(server: &Server, name: &str) {
    server.kubectl("delete validatingadmissionpolicybinding NAMESPACE");
    await_frozen(server, name, false);
}

fn await_frozen(server: &Server, name: &str, is_frozen: bool) {
    let probe = format!("label configmap {name} probe=yes --dry-run=server");
    crate::support::eventually("the policy takes effect", || {
        (Outcome::of(&mut server.command("kubectl", &probe)).code != Some(0)) == is_frozen
    });
}

fn with_a_and_b(server: &Server) -> Project {
    let project = server.project(&(manifests("a", "") + &manifests("b", "")));
    for name in ["a", "b"] {
        project.write(&format!("{name}.yaml"), stream(&[config_map(name, "ours")]));
    }
    project
}

#[test]
fn a_forget_that_stops_after_its_first_component_is_finished_by_the_same_command() {
    let server = Server::borrow();
    let project = with_a_and_b(&server);
    project.succeeds(APPLY);
    server.configure(&project, "");
    let records = || server.names("configmaps -n stackctl-system -l stackctl/stored=record");

    freeze(&server, "b");
    project.fails("component forget a b --confirm");
    assert_eq!(records().len(), 1);
    thaw(&server, "b");
    project
        .fails("component forget a b typo --confirm")
        .says("`typo`");
    project.succeeds("component forget a b --confirm");
    assert!(records().is_empty());
    assert!(!server.get("configmaps").to_string().contains("stackctl"));
}

#[test]
fn any_tool_applies_a_forgotten_object_with_no_conflict() {
    let server = Server::borrow();
    let project = with_a_and_b(&server);
    project.succeeds(APPLY);
    project.succeeds("component forget a b --confirm");
    for (name, manager) in [("a", "kubectl"), ("b", "another-tool")] {
        server.kubectl_with(
            &format!("apply --server-side --field-manager {manager} -f -"),
            &config_map(name, "theirs").to_string(),
        );
        assert_eq!(
            server.get(&format!("configmap/{name}"))["data"]["value"],
            "theirs"
        );
    }
}

#[test]
fn an_import_that_was_killed_as_it_wrote_is_finished_and_no_other_file_is_touched() {
    let (server, source, project) = (Server::borrow(), Project::empty(), Project::empty());
    write_chart(&source, "web", "1.0.0", &stream(&[config_map("web", "")]));
    helm_in(
        &server,
        &source,
        "install web ./web --create-namespace --set size=2",
    )
    .exits(0);
    let import = || {
        let mut command = project.command(&format!("import {}/web", server.namespace));
        command.env("KUBECONFIG", server.kubeconfig());
        Outcome::of(command.env("HELM_REPOSITORY_CONFIG", source.path("no-repositories")))
    };
    import().exits(0);
    let files = [
        "stack.hcl",
        "values/web.yaml",
        "charts/web/Chart.yaml",
        "charts/web/templates/all.yaml",
    ];
    let whole = files.map(|file| project.read(file));

    // Two files are missing, one is whole, and one is cut short.
    for file in &files[..2] {
        std::fs::remove_file(project.path(file)).unwrap();
    }
    project.write(files[3], "").write("charts/web/mine.txt", "");
    import().exits(1).says("charts/web exists");
    std::fs::remove_file(project.path("charts/web/mine.txt")).unwrap();
    import().exits(0);
    assert_eq!(files.map(|file| project.read(file)), whole);
}

#[test]
fn a_release_that_two_records_list_after_a_rename_is_uninstalled_once() {
    for removal in ["cluster destroy --confirm", PRUNE] {
        let server = Server::borrow();
        let staying = manifests("other", "");
        let project = server.project(&(release("old", "chart", "") + &staying));
        project.write("other.yaml", stream(&[config_map("other", "")]));
        write_chart(
            &project,
            "chart",
            "1.0.0",
            &stream(&[config_map("one", "")]),
        );
        project.succeeds(APPLY);
        server.configure(
            &project,
            &(release("new", "chart", "release_name = \"old\"") + &staying),
        );
        project.succeeds("component apply new --confirm");
        if removal == PRUNE {
            server.configure(&project, &staying);
        }

        let shown = project.succeeds(removal).stdout;
        for line in [
            "is uninstalled",
            &format!("- ConfigMap {}/one", server.namespace),
        ] {
            assert_eq!(shown.matches(line).count(), 1, "{shown}");
        }
        assert!(releases(&server).is_empty() && server.get("configmap/one").is_null());
    }
}

#[test]
fn a_chart_is_split_into_manifests_one_component_at_a_time() {
    let server = Server::borrow();
    let project = with_a_and_b(&server);
    let split = project.read("stack.hcl");
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &(project.read("a.yaml") + &project.read("b.yaml")),
    );
    server.configure(&project, &release("a", "chart", ""));
    project.succeeds(APPLY);
    let uids = || ["configmap/a", "configmap/b"].map(|it| uid(&server, it));
    let before = uids();

    project.write("stack.hcl", split);
    project.succeeds("component apply a --confirm");
    project
        .succeeds("component apply a --confirm")
        .says("No changes");
    project.succeeds(APPLY).says("it moves here from `a`");
    assert_eq!(uids(), before);
    assert!(releases(&server).is_empty());
    assert_settled(&project);
}
