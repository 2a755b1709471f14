//! The way in and the way out: `import` and `component forget`, and patches on a chart's release.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Outcome, Server};

const APPLY: &str = "cluster apply --confirm";
const SETTLED: &str = "cluster plan --detailed-exitcode";

fn revisions(server: &Server) -> Vec<String> {
    let mut secrets = server.names("secrets");
    secrets.retain(|name| name.starts_with("sh.helm"));
    secrets
        .iter()
        .map(|name| name.replace("sh.helm.release.v1.", ""))
        .collect()
}

fn hook(name: &str, value: &str) -> String {
    config_map(name, value).replace(
        "\ndata:",
        "\n  annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}\ndata:",
    )
}

#[test]
fn a_charts_patches_are_in_its_objects_its_hooks_and_its_stored_release() {
    let (server, team) = (Server::borrow(), Team::new(""));
    let group = format!("{}.patched.example.com", server.namespace);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("ones.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": "One", "plural": "ones"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
    });
    write_chart(&team, "app", "1.0.0", "chart", "");
    team.write("app/crds/one.yaml", definition.to_string())
        .write(
            "app/templates/more.yaml",
            [
                hook("first", "chart"),
                hook("unhooked", "chart"),
                config_map("gone", ""),
                config_map("same", "chart"),
            ]
            .join("---\n"),
        );
    let configure = |patches: &str| {
        let settings =
            format!("namespace = \"NAMESPACE\"\n chart = \"./app\"\n patches = [{patches}]");
        team.configure_for(&server, &component("web", "helm", &settings));
    };
    let patches = |value: &str| {
        format!(
            r#"{{ target = {{ name = "web-app|first", namespace = "NAMESPACE" }}, merge = {{ data = {{ value = "{value}" }} }} }},
            {{ target = {{ name = "gone" }}, merge = {{ "$patch" = "delete" }} }},
            {{ target = {{ name = "unhooked" }}, operations = [{{ op = "remove", path = "/metadata/annotations" }}] }},
            {{ target = {{ kind = "Custom.*" }}, merge = {{ metadata = {{ labels = {{ patched = "{value}" }} }} }} }}"#
        )
    };
    let values = || {
        ["web-app", "first", "same"]
            .map(|name| server.get(&format!("configmap/{name}"))["data"]["value"].clone())
    };

    configure(r#"{ target = { kind = "ConfigMap", name = "wbe" }, merge = {} }"#);
    for command in [APPLY, "component render-manifest"] {
        team.fails(command)
            .says("patch 1 matches no object")
            .says("ConfigMap web-app");
    }
    configure(&patches("one"));
    team.succeeds("component render-manifest")
        .says("value: one")
        .never_says("gone");
    team.succeeds(APPLY);
    assert_eq!(values(), ["one", "one", "chart"]);
    assert_eq!(
        server.names("configmaps"),
        ["first", "same", "unhooked", "web-app"]
    );
    server
        .helm("get manifest web")
        .says("value: one")
        .says("unhooked")
        .never_says("name: gone");
    server
        .helm("get hooks web")
        .says("value: one")
        .never_says("unhooked");
    server.kubectl(&format!(
        "label crd ones.{group} patched=theirs --overwrite"
    ));
    team.succeeds(APPLY);
    assert_eq!(
        server.get(&format!("crd/ones.{group}"))["metadata"]["labels"]["patched"],
        "one"
    );
    team.succeeds(SETTLED);

    configure(&patches("two"));
    team.succeeds(APPLY);
    assert_eq!(
        (values(), revisions(&server).len()),
        (["two", "two", "chart"].map(Value::from), 2)
    );
    server.helm("rollback web 1");
    assert_eq!(values()[0], "one");

    // Chart and values are those of the revision that Helm went back to, but it is patched.
    configure("");
    team.succeeds("cluster plan").says("gone");
}

#[test]
fn a_chart_that_renders_a_kind_with_a_space_or_ciphertext_is_refused() {
    let (server, team) = (Server::borrow(), Team::new(""));
    write_chart(&team, "app", "1.0.0", "chart", "");
    let settings = "namespace = \"NAMESPACE\"\n chart = \"./app\"";
    team.configure_for(&server, &component("web", "helm", settings));
    team.write(
        "app/templates/more.yaml",
        config_map("spaced", "").replace("ConfigMap", "' ConfigMap'"),
    );
    team.fails("component render-manifest")
        .says("has a space in it");
    let iv = "A".repeat(24);
    team.write(
        "app/templates/more.yaml",
        config_map(
            "secret",
            &format!("ENC[AES256_GCM,data:AA==,iv:{iv},tag:{iv},type:str]"),
        ),
    );
    team.fails(APPLY).says("is still encrypted by SOPS");
}

#[test]
fn a_forgotten_component_stays_as_it_is_and_bears_no_mark() {
    let (server, team) = (Server::borrow(), Team::new(""));
    write_chart(&team, "app", "1.0.0", "chart", "");
    let labelled =
        config_map("plain", "ours").replace("\ndata:", "\n  labels: {own: label}\ndata:");
    team.write(
        "maps.yaml",
        [labelled, config_map("deleted", "")].join("---\n"),
    )
    .write("other.yaml", config_map("other", ""));
    let within = |name, source, settings: &str| {
        component(
            name,
            source,
            &format!("namespace = \"NAMESPACE\"\n {settings}"),
        )
    };
    let staying = within("other", "manifests", "files = [\"other.yaml\"]");
    let all = within("web", "helm", "chart = \"./app\"\n protect = true")
        + &within("maps", "manifests", "files = [\"maps.yaml\"]")
        + &staying;
    team.configure_for(&server, &all);
    team.succeeds(APPLY);
    server.kubectl("delete configmap deleted");
    let content = || {
        server.kubectl("get configmaps,secrets --output jsonpath={range.items[*]}{.metadata.uid}{.data}{.metadata.labels.own}{end}")
    };
    let before = content();

    team.fails("component forget web");
    team.fails("component forget web mpas --confirm")
        .says("did you mean `maps`?");
    team.succeeds("cluster plan").says("deleted");
    team.succeeds("component forget web maps --confirm")
        .says("the config still has `maps`, `web`");
    assert_eq!(content(), before);
    let left = server.kubectl("get configmap/plain configmap/web-app secret/sh.helm.release.v1.web.v1 --output json --show-managed-fields");
    assert!(!left.contains("stackctl/"), "{left}");
    assert_eq!(
        server.get("configmap/other")["metadata"]["annotations"]["stackctl/component"],
        "default/default/other"
    );
    team.fails(APPLY).says("--adopt");

    team.configure_for(&server, &staying);
    team.succeeds(SETTLED);
    team.succeeds("cluster apply --confirm --prune");
    assert_eq!(content(), before);
    write_chart(&team, "app", "1.1.0", "by helm", "");
    Outcome::of(
        server
            .command("helm", "upgrade web ./app")
            .current_dir(team.root()),
    )
    .exits(0);

    team.configure_for(&server, &all);
    team.succeeds("cluster apply --confirm --adopt");
    assert_eq!(revisions(&server), ["web.v1", "web.v2"]);
}

#[test]
fn an_imported_stack_changes_no_field_and_makes_no_revision() {
    let (server, team, site, other) = (
        Server::borrow(),
        Team::new(""),
        Site::start(),
        Site::start(),
    );
    std::fs::remove_file(team.path("stack.hcl")).unwrap();
    let source = &site.files;
    site.publish("db", "1.0.0", "{{ .Values.auth.password }}");
    other.publish("db", "1.0.0", "another chart of that name");
    team.tool("helm", &format!("repo add a {}", other.url()));
    team.tool("helm", &format!("repo add b {}", site.url()));
    write_chart(
        source,
        "own",
        "0.1.0",
        "{{ .Values.size }} {{ .Values.mode }} {{ .Files.Get \"a.txt\" }} {{ randAlpha 9 }} {{ .Capabilities.KubeVersion }}",
        "appVersion: '1.10'",
    );
    source
        .write("own/values.yaml", "size: 1\nmode: 'no'\nunset:\n")
        .write("own/a.txt", "text")
        .write("own/values.schema.json", "{}");
    source.write(
        "own/templates/hook.yaml",
        hook("{{ .Release.Name }}-hook", "{{ randAlpha 9 }}"),
    );
    write_chart(source, "parent", "1.0.0", "parent", "");
    write_chart(source, "parent/charts/child", "1.0.0", "child", "");
    // A post-renderer does to a release what Flux does.
    let plugin = "apiVersion: v1\nname: flux\nversion: 1.0.0\ntype: postrenderer/v1\nruntime: subprocess\nruntimeConfig:\n  platformCommand:\n    - command: sed\n      args: ['s|^metadata:|metadata:\\n  labels: {helm.toolkit.fluxcd.io/name: x}|']\n";
    source.write("plugins/flux/plugin.yaml", plugin);
    for arguments in [
        "db ./db --create-namespace --set auth.password=hunter2hunter2",
        "my.own ./own --set size=2 --server-side=false",
        "labelled ./own --post-renderer flux",
        "parent ./parent",
    ] {
        let mut install = server.command("helm", &format!("install {arguments}"));
        Outcome::of(
            install
                .current_dir(source.root())
                .env("HELM_PLUGINS", source.path("plugins")),
        )
        .exits(0);
    }
    let run = |arguments: &str| {
        Outcome::of(
            team.command(arguments)
                .env("KUBECONFIG", server.kubeconfig()),
        )
    };
    let names =
        ["db", "my.own", "labelled", "parent"].map(|name| format!("{}/{name}", server.namespace));
    let import = format!("import {}", names.join(" "));

    let requests = server.requests_during(|| {
        let imported = run(&import).exits(0).never_says("hunter2");
        imported
            .says("values/db.yaml look like secrets: auth.password")
            .says("fill in `repository` for `parent`");
    });
    assert!(!requests.iter().any(|request| request.writes()));
    assert_eq!(
        team.path("values/db.yaml")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let stack = team.read("stack.hcl");
    assert!(
        stack.contains(&site.url())
            && !stack.contains(&other.url())
            && stack.contains("./charts/my-own"),
        "{stack}"
    );
    run(&import).exits(1).says("stack.hcl exists");

    run("validate").exits(1).says("FILL IN");
    source.tool("helm", "package parent");
    source.tool("helm", "repo index .");
    team.write("stack.hcl", stack.replace("FILL IN", &site.url()));
    let objects =
        || server.kubectl("get configmaps --output jsonpath={.items[*].metadata.resourceVersion}");
    let before = (objects(), revisions(&server));
    let plan = run("cluster plan --adopt --output json").exits(0).json();
    assert_eq!(plan["clusters"][0]["changes"], json!([]));
    run("cluster apply --confirm --adopt").exits(0);
    assert_eq!((objects(), revisions(&server)), before);
    run(SETTLED).exits(0);
}

#[test]
fn an_import_that_finds_no_release_or_would_replace_a_file_writes_nothing() {
    let (server, team) = (Server::borrow(), Team::new(""));
    std::fs::remove_file(team.path("stack.hcl")).unwrap();
    let home = &team.home;
    write_chart(home, "db", "1.0.0", "", "");
    let chart = home.path("db");
    (server.helm(&format!(
        "install db {chart:?} --create-namespace --set size=2"
    )))
    .exits(0);
    let import = |name: &str| {
        let mut command = team.command(&format!("import {name}"));
        Outcome::of(command.env("KUBECONFIG", server.kubeconfig())).exits(1)
    };
    import("nothing").says("no Helm release `nothing`");
    team.write("values/db.yaml", "mine");
    import(&format!("{}/db", server.namespace))
        .says("values/db.yaml exists, so nothing was written");
    assert_eq!(
        files_under(team.root()),
        [("values/db.yaml".into(), "mine".into())]
    );
}
