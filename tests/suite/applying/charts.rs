use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Server};

const VALUES_AS_JSON: &str = "
apiVersion: v1
kind: ConfigMap
metadata: { name: {{ .Release.Name }} }
data: { values: {{ toJson .Values | b64enc }} }
";

fn values_of(server: &Server, release: &str) -> serde_json::Value {
    use base64::Engine;
    let encoded = server.get(&format!("configmap/{release}"))["data"]["values"].take();
    serde_json::from_slice(
        &base64::engine::general_purpose::STANDARD
            .decode(encoded.as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn values_merge_in_order_and_one_chart_installs_twice() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let first = release(
        "first",
        "chart",
        "values_files = [\"one.yaml\", \"two.yaml\"]\n values = { deep = { d = \"inline\" } }",
    );
    let project = server.project(&(first + &release("second", "chart", "")));
    write_chart(&project, "chart", "1.0.0", VALUES_AS_JSON);
    project.write(
        "chart/crds/widget.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    project.write(
        "chart/values.yaml",
        "deep: {a: chart, b: chart, c: chart, d: chart}",
    );
    project.write("one.yaml", "deep: {b: one, c: one, d: one}");
    project.write("two.yaml", "deep: {c: two, d: two}");
    project.succeeds(APPLY);
    assert_eq!(
        values_of(&server, "first"),
        json!({"deep": {"a": "chart", "b": "one", "c": "two", "d": "inline"}})
    );
    assert_eq!(values_of(&server, "second")["deep"]["d"], "chart");
    assert_eq!(releases(&server), ["first 1 deployed", "second 1 deployed"]);
    assert_settled(&project);
}

#[test]
fn any_string_reaches_a_live_object_unchanged() {
    const PIECES: [&str; 30] = [
        "007",
        "no",
        "1e5",
        "123456789",
        "null",
        "~",
        "${x}",
        "%{ if }",
        "{{ y }}",
        "\"",
        "'",
        "\\",
        "\n",
        "\r\n",
        "\t",
        " ",
        ": ",
        " #",
        "- ",
        "*a",
        "é",
        "😀",
        "\u{85}",
        "\u{a0}",
        "\u{2028}",
        "\u{feff}",
        "\u{7f}",
        "\u{1b}",
        "<&>",
        "\n---\n",
    ];
    let mut random = fastrand::Rng::with_seed(4);
    let mixed = (0..150).map(|_| {
        (0..random.usize(2..6))
            .map(|_| PIECES[random.usize(..PIECES.len())])
            .collect()
    });
    let texts: Vec<String> = PIECES.into_iter().map(String::from).chain(mixed).collect();
    let expected: serde_json::Value = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("k{index}"), text.as_str()))
        .collect();
    let literal = |text: &String| {
        json!(text)
            .to_string()
            .replace("${", "$${")
            .replace("%{", "%%{")
    };
    let written: String = texts
        .iter()
        .enumerate()
        .map(|(index, text)| format!("k{index} = {}\n", literal(text)))
        .collect();
    let values = format!(
        "values = {{ number = 123456789, \"a.b\" = [1, {{ c = -9007199254740993 }}], texts = {{\n{written}}} }}"
    );

    let server = Server::borrow();
    let templated = manifests("templated", &values).replace(".yaml", ".yaml.tera");
    let project = server.project(&(templated + &release("chart", "chart", &values)));
    let keys: String = (0..texts.len())
        .map(|index| format!("  k{index}: {{{{ values.texts.k{index} }}}}\n"))
        .collect();
    project.write(
        "templated.yaml.tera",
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: templated\ndata:\n{keys}"),
    );
    let number = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: number }\ndata: { value: '{{ .Values.number }} {{ index .Values \"a.b\" }}' }";
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &format!("{VALUES_AS_JSON}{number}"),
    );
    project.succeeds(APPLY);
    assert_eq!(server.get("configmap/templated")["data"], expected);
    assert_eq!(values_of(&server, "chart")["texts"], expected);
    assert_eq!(
        server.get("configmap/number")["data"]["value"],
        "123456789 [1 map[c:-9007199254740993]]"
    );
    assert_settled(&project);
}

#[test]
fn a_new_version_upgrades_its_crds_before_its_resources() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&release("operator", "operator", ""));
    let publish = |version, fields: &[&str], spec| {
        write_chart(
            &project,
            "operator",
            version,
            &stream(&[widgets.widget("v1", "own", spec)]),
        );
        project.write(
            "operator/crds/widget.yaml",
            stream(&[widgets.definition(&["v1"], fields)]),
        );
    };
    publish("1.0.0", &["size"], json!({"size": "s"}));
    project.succeeds(APPLY);
    publish(
        "2.0.0",
        &["size", "colour"],
        json!({"size": "s", "colour": "red"}),
    );
    let definition = format!(
        "operator Update CustomResourceDefinition/{}",
        widgets.plural()
    );
    assert_eq!(
        planned(&project),
        [&definition, "operator Update Widget/own"]
    );
    project.succeeds(APPLY);
    assert_eq!(
        server.get(&format!("{}/own", widgets.plural()))["spec"]["colour"],
        "red"
    );
    assert_settled(&project);
}

#[test]
fn a_password_that_a_chart_makes_up_stays() {
    const TEMPLATE: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "careful" }}
apiVersion: v1
kind: Secret
metadata: { name: careful }
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Secret
metadata: { name: careless }
stringData: { password: {{ randAlphaNum 20 | quote }} }
"#;
    let server = Server::borrow();
    let project = server.project(&release("db", "db", ""));
    write_chart(&project, "db", "1.0.0", TEMPLATE);
    let digest = || project.succeeds("cluster plan --output json").json()["digest"].take();
    assert_eq!(digest(), digest());
    project.succeeds(APPLY);
    let passwords =
        || ["secret/careful", "secret/careless"].map(|secret| server.get(secret)["data"].take());
    let first = passwords();

    project.succeeds(APPLY).says("No changes");
    server.kubectl("delete secret careless");
    project.succeeds(APPLY);
    assert_eq!(passwords(), first);
    assert_eq!(releases(&server), ["db 1 deployed"]);

    server.configure(&project, &release("db", "db", "values = { other = 1 }"));
    assert_eq!(planned(&project), [""; 0]);
    assert_eq!(digest(), digest());
    project.succeeds(APPLY);
    assert_eq!(passwords(), first);

    project.succeeds("cluster apply --confirm --regenerate db");
    assert!(passwords()[0] != first[0] && passwords()[1] != first[1]);
}

#[test]
fn an_existing_release_is_adopted_only_when_asked() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(
        &project,
        "app",
        "1.0.0",
        &stream(&[
            config_map("stays", "1"),
            config_map("goes", "1"),
            volume_claim("data"),
        ]),
    );
    Outcome::of(
        server
            .command(
                "helm",
                "install app ./app --create-namespace --server-side=false",
            )
            .current_dir(project.root()),
    )
    .exits(0);
    let before = uid(&server, "configmap/stays");
    write_chart(
        &project,
        "app",
        "1.1.0",
        &stream(&[config_map("stays", "2")]),
    );

    project.fails(APPLY).says("Helm release").says("--adopt");
    assert_eq!(
        planned(&project),
        ["app Update ConfigMap/stays", "app Delete ConfigMap/goes"]
    );
    project.succeeds("cluster apply --confirm --adopt");
    assert_eq!(uid(&server, "configmap/stays"), before);
    assert_eq!(server.names("configmaps,pvc"), ["stays", "data"]);
    assert_eq!(releases(&server), ["app 2 deployed"]);
    assert_settled(&project);

    server.helm("rollback app 1");
    assert_eq!(server.names("configmaps"), ["goes", "stays"]);
    project.succeeds(APPLY);
    assert_eq!(server.get("configmap/stays")["data"]["value"], "2");
}

#[test]
fn a_release_that_somebody_else_left_pending_is_reported_with_its_remedy() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(&project, "app", "1.0.0", &stream(&[config_map("one", "1")]));
    project.succeeds(APPLY);
    write_chart(
        &project,
        "app",
        "1.1.0",
        &stream(&[deployment("never", Some(1))]),
    );
    let mut helm = server
        .command("helm", "upgrade app ./app --wait")
        .current_dir(project.root())
        .spawn()
        .unwrap();
    crate::support::eventually("the upgrade is under way", || {
        !server.get("deployment/never").is_null()
    });
    helm.kill().unwrap();
    helm.wait().unwrap();
    project.fails(APPLY).says("pending-upgrade").says(&format!(
        "helm rollback app --namespace {}",
        server.namespace
    ));
}

#[test]
fn a_chart_and_a_manifest_that_render_one_object_are_both_shown() {
    let server = Server::borrow();
    let project = server.project(&(manifests("plain", "") + &release("chart", "chart", "")));
    project.write("plain.yaml", stream(&[config_map("one", "")]));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("one", "")]),
    );
    project
        .fails(APPLY)
        .says("both render ConfigMap")
        .says("component \"plain\"")
        .says("component \"chart\"");
}

#[test]
fn a_folder_may_forbid_skipping_a_minor_version() {
    let server = Server::borrow();
    let project =
        server.project("component \"store\" {\nsource = \"./store\"\nnamespace = \"NAMESPACE\"\n}");
    project.write(
        "store/manifests/all.yaml",
        config_map("store", "a").to_string(),
    );
    let at = |version: &str| {
        let folder = format!("version = \"{version}\"\nupgrades_by_minor = true");
        project.write("store/component.hcl", folder).run(APPLY)
    };
    at("1.18.2").exits(0);
    at("1.20.0").exits(1).says("a `version` of 1.19 first");
    at("1.19.7").exits(0);
    at("1.20.0").exits(0);
}
