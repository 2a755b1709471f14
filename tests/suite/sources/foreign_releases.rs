//! Releases as Flux leaves them: changed by a post-renderer, or stored apart from their objects.

use serde_json::json;

use crate::applying::fixtures::*;
use crate::support::{Outcome, Project, Server};

const ADOPT: &str = "cluster apply --confirm --adopt";

/// Installs the chart `app` through a post-renderer that runs this script of sed's.
fn install_through(server: &Server, project: &Project, script: &str) {
    let command = json!([{"command": "sed", "args": [script]}]);
    let plugin = json!({
        "apiVersion": "v1", "name": "sed", "version": "1.0.0", "type": "postrenderer/v1",
        "runtime": "subprocess", "runtimeConfig": {"platformCommand": command},
    });
    project.write("plugins/sed/plugin.yaml", plugin.to_string());
    let mut install = server.command("helm", "install app ./app --create-namespace");
    install.args(["--post-renderer", "sed"]);
    install.env("HELM_PLUGINS", project.path("plugins"));
    Outcome::of(install.current_dir(project.root())).exits(0);
}

fn map(name: &str, value: &str, annotations: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  annotations: {{ {annotations} }}\ndata:\n  value: '{value}'\n"
    )
}

fn run(server: &Server, project: &Project, arguments: &str) -> Outcome {
    let mut command = project.command(&arguments.replace("NAMESPACE", &server.namespace));
    Outcome::of(command.env("KUBECONFIG", server.kubeconfig()))
}

#[track_caller]
fn import_with_an_empty_plan(server: &Server) -> Project {
    let project = Project::empty();
    run(server, &project, "import NAMESPACE/app").exits(0);
    let plan = run(server, &project, "cluster plan --adopt --output json").exits(0);
    assert_eq!(changes_in(&plan), [""; 0]);
    project
}

#[test]
fn what_a_post_renderer_changed_shows_in_the_adopting_plan() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(&project, "app", "1.0.0", &map("main", "plain", ""));
    install_through(&server, &project, "s/plain/changed/");

    assert_eq!(planned(&project), ["app Update ConfigMap/main"]);
    project.succeeds(ADOPT).says(r#""changed" -> "plain""#);
    assert_eq!(server.get("configmap/main")["data"]["value"], "plain");
    assert_settled(&project);
}

#[test]
fn a_release_with_fluxs_labels_and_random_names_imports_with_an_empty_plan() {
    let (server, source) = (Server::borrow(), Project::empty());
    let random = "x-{{ randAlpha 8 | lower }}";
    let test = map(random, "", "helm.sh/hook: test").replace("ConfigMap", "Pod");
    let objects = [
        map("main", "{{ now | unixEpoch }}", ""),
        map(random, "", "helm.sh/hook: pre-install"),
        test,
    ];
    write_chart(&source, "app", "1.0.0", &objects.concat());
    let label = r"s|^metadata:|metadata:\n  labels: {helm.toolkit.fluxcd.io/name: app}|";
    install_through(&server, &source, label);

    let project = import_with_an_empty_plan(&server);
    run(&server, &project, ADOPT).exits(0);
    assert_eq!(history(&server, "app"), ["1 deployed"]);
}

#[test]
fn a_release_that_is_stored_apart_from_its_objects_is_adopted_where_they_are() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    let objects = map("main", "{{ .Release.Namespace }}", "")
        + &map("hook", "", "helm.sh/hook: 'pre-install,pre-upgrade'");
    write_chart(&project, "app", "1.0.0", &objects);
    helm_in(&server, &project, "install app ./app --create-namespace").exits(0);
    let mut stored = server.get("secret/sh.helm.release.v1.app.v1");
    server.kubectl("delete secret sh.helm.release.v1.app.v1");
    project.fails(APPLY).says("--adopt");

    let labels = stored["metadata"]["labels"].take();
    stored["metadata"] = json!({"name": "sh.helm.release.v1.app.v1", "labels": labels});
    server.kubectl("create namespace NAMESPACE-flux");
    server.kubectl_with(
        "create --namespace NAMESPACE-flux -f -",
        &stored.to_string(),
    );
    project.fails(APPLY).says("--adopt");

    let uids = || ["configmap/main", "configmap/hook"].map(|it| uid(&server, it));
    let before = uids();
    let imported = import_with_an_empty_plan(&server);
    run(&server, &imported, ADOPT)
        .exits(0)
        .says(&format!("{}-flux", server.namespace));
    assert_eq!(uids(), before);
    assert_eq!(releases(&server), ["app 2 deployed"]);
    let elsewhere = "get configmaps --namespace NAMESPACE-flux --output name";
    assert!(!server.kubectl(elsewhere).contains("main"));
    run(&server, &imported, "cluster plan --detailed-exitcode").exits(0);
    import_with_an_empty_plan(&server);
}
