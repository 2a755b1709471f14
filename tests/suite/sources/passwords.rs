//! A password that a chart generates stays as it is in the cluster, though the chart does nothing to keep it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::applying::fixtures::*;
use crate::support::{Project, Server};

const REPEATED: &str = r#"
{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata: { name: db }
data:
  password: {{ $password | b64enc }}
  key: {{ randBytes 24 }}
---
apiVersion: v1
kind: Secret
metadata: { name: client }
stringData:
  url: "pg://app:{{ $password }}@{{ .Values.host }}/app"
  auth: '{"auth":"{{ printf "app:%s" $password | b64enc }}"}'
  config: |
    host = {{ .Values.host }}
    cookie = {{ randAlphaNum 32 | sha256sum | trunc 20 }}
    id = {{ uuidv4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    checksum: {{ $password | sha256sum | quote }}
    restart: {{ randAlpha 12 | quote }}
data: { login: "{{ .Values.host }} {{ $password }}" }
"#;

fn text(server: &Server, secret: &str, key: &str) -> String {
    let secret = server.get(&format!("secret/{secret}"));
    String::from_utf8(
        STANDARD
            .decode(secret["data"][key].as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

fn set_host(server: &Server, project: &Project, host: &str) {
    let values = format!("values = {{ host = \"{host}\" }}");
    server.configure(project, &release("db", "db", &values));
}

fn project_with(server: &Server, template: &str) -> Project {
    let project = server.project("");
    set_host(server, &project, "first");
    write_chart(&project, "db", "1.0.0", template);
    project
}

/// All that [`REPEATED`] generates, once it is seen that each repetition and the stored release agree.
#[track_caller]
fn generated(server: &Server, host: &str) -> (String, Value, String) {
    let password = text(server, "db", "password");
    let url = format!("pg://app:{password}@{host}/app");
    assert_eq!(text(server, "client", "url"), url);
    let auth = json!({"auth": STANDARD.encode(format!("app:{password}"))});
    assert_eq!(text(server, "client", "auth"), auth.to_string());
    let settings = server.get("configmap/settings");
    assert_eq!(settings["data"]["login"], format!("{host} {password}"));
    let checksum = hex::encode(Sha256::digest(&password));
    assert_eq!(settings["metadata"]["annotations"]["checksum"], checksum);
    let stored = server.helm("get manifest db");
    stored
        .says(&url)
        .says(&checksum)
        .says(&STANDARD.encode(&password));
    let config = text(server, "client", "config");
    let config = config.strip_prefix(&format!("host = {host}\n")).unwrap();
    let key = server.get("secret/db")["data"]["key"].take();
    (password, key, config.to_owned())
}

#[test]
fn an_upgrade_keeps_generated_passwords_until_they_are_regenerated() {
    let server = Server::borrow();
    let project = project_with(&server, REPEATED);
    project.succeeds(APPLY);
    let first = generated(&server, "first");
    let restart = || server.get("configmap/settings")["metadata"]["annotations"]["restart"].take();
    let restarted = restart();

    set_host(&server, &project, "second");
    assert_eq!(
        planned(&project),
        ["db Update Secret/client", "db Update ConfigMap/settings"]
    );
    project.succeeds(APPLY).never_says(&first.0);
    assert_eq!(generated(&server, "second"), first);
    assert_ne!(restart(), restarted);
    project.succeeds("cluster plan --render-charts --detailed-exitcode");

    let digest = |flags: &str| {
        let plan = project.succeeds(&format!("cluster plan --output json {flags}"));
        plan.json()["digest"].as_str().unwrap().to_owned()
    };
    set_host(&server, &project, "third");
    let regenerate = format!("{APPLY} --regenerate db --expect-plan");
    project.fails(&format!("{regenerate} {}", digest("")));
    set_host(&server, &project, "second");
    project
        .succeeds(&format!("{regenerate} {}", digest("--regenerate db")))
        .says("/db (the password in `key`, `password` is generated anew)")
        .never_says(&first.0);
    let second = generated(&server, "second");
    assert!(second.0 != first.0 && second.1 != first.1 && second.2 != first.2);
    assert_settled(&project);

    project.succeeds("component rollback db --to 1 --confirm");
    assert_eq!(generated(&server, "first"), second);

    server.kubectl(r#"patch secret db -p '{"stringData":{"password":"set-by-hand"}}'"#);
    project.succeeds(APPLY).never_says("set-by-hand");
    assert_eq!(generated(&server, "second").0, "set-by-hand");
}

#[test]
fn adopting_a_chart_that_has_no_release_keeps_its_passwords() {
    let server = Server::borrow();
    let project = project_with(&server, REPEATED);
    let rendered = helm_in(&server, &project, "template db ./db --set host=first").exits(0);
    server.kubectl("create namespace NAMESPACE");
    let apply = "apply --server-side --field-manager argocd-controller -f -";
    server.kubectl_with(apply, &rendered.stdout);
    let data = || ["secret/db", "secret/client"].map(|it| server.get(it)["data"].take());
    let before = data();

    project.succeeds("cluster apply --confirm --adopt");
    assert_eq!(data(), before);
    generated(&server, "first");
    assert_settled(&project);
}

#[test]
fn a_hooks_password_outlasts_a_failed_install_and_an_upgrade() {
    let secret = |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"password": "{{ $password }}"}});
    let template = |last: Value| {
        let objects = [
            hook(secret("early"), "pre-install", &[]),
            secret("copy"),
            last,
        ];
        format!(
            "{{{{ $password := randAlphaNum 16 }}}}\n{}",
            stream(&objects)
        )
    };
    let server = Server::borrow();
    let failing = hook(failing_job("setup"), "pre-install", &[("weight", "1")]);
    let project = project_with(&server, &template(failing));
    project.fails(APPLY);
    let first = text(&server, "early", "password");
    let passwords = || ["early", "copy"].map(|it| text(&server, it, "password"));

    for round in ["retry", "upgrade"] {
        write_chart(
            &project,
            "db",
            "1.0.0",
            &template(config_map("round", round)),
        );
        project.succeeds(APPLY);
        assert_eq!(passwords(), [first.as_str(); 2], "{round}");
    }
    project.succeeds(&format!("{APPLY} --regenerate db"));
    let [early, copy] = passwords();
    assert!(early == copy && early != first);
}

#[test]
#[ignore = "long"]
fn long_passwords_from_helpers_subcharts_and_values_are_kept_and_certificates_are_renewed() {
    const SECRETS: &str = r#"
{{- define "password" }}{{ default (randAlphaNum 12) . }}{{ end }}
apiVersion: v1
kind: Secret
metadata: { name: {{ .Chart.Name }} }
stringData:
  one: {{ include "password" "" | quote }}
  two: {{ include "password" .Values.two | quote }}
  valued: {{ tpl .Values.valued . | quote }}
"#;
    const OTHERS: &str = r#"
{{- $authority := genCA "db" 30 }}
apiVersion: v1
kind: Secret
metadata: { name: renewed }
stringData:
  tls.crt: {{ $authority.Cert | quote }}
  tls.key: {{ $authority.Key | quote }}
  users: {{ htpasswd "admin" .Values.host | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: reader
  annotations:
    checksum/secret: {{ include (print $.Template.BasePath "/all.yaml") . | sha256sum }}
"#;
    let server = Server::borrow();
    let project = project_with(&server, SECRETS);
    write_chart(&project, "sub", "1.0.0", SECRETS);
    for chart in ["db", "sub"] {
        let values = "two: ''\nvalued: \"{{ randAlpha 20 }}\"\n";
        project.write(&format!("{chart}/values.yaml"), values);
    }
    project.write("db/templates/others.yaml", OTHERS);
    helm_in(&server, &project, "package sub --destination db/charts").exits(0);
    project.succeeds(APPLY);
    let data = || ["secret/db", "secret/sub"].map(|it| server.get(it)["data"].take());
    let (first, certificate) = (data(), text(&server, "renewed", "tls.crt"));
    assert!(first[0]["one"] != first[0]["two"] && first[0]["one"] != first[1]["one"]);

    set_host(&server, &project, "second");
    assert_eq!(planned(&project), ["db Update Secret/renewed"]);
    project.succeeds(APPLY);
    assert_eq!(data(), first);
    assert_ne!(text(&server, "renewed", "tls.crt"), certificate);
    server
        .helm("get values db --all")
        .says("{{ randAlpha 20 }}")
        .never_says("lookup");

    let values = "values = { host = \"second\", two = \"chosen\" }";
    server.configure(&project, &release("db", "db", values));
    assert!(planned(&project).contains(&"db Update ConfigMap/reader".to_owned()));
    project.succeeds(APPLY);
    assert_eq!(text(&server, "db", "two"), "chosen");
    assert_eq!(data()[0]["one"], first[0]["one"]);
}

#[test]
fn a_password_that_cannot_be_kept_counts_as_a_replacement() {
    let template = |key: &str, value: &str| {
        format!(
            "{{{{ $seed := randAlphaNum 16 }}}}\napiVersion: v1\nkind: Secret\nmetadata: {{ name: db }}\nstringData:\n  {key}: '{value}'\n"
        )
    };
    let server = Server::borrow();
    let derived = "{{ print .Values.host $seed | sha256sum }}";
    let project = project_with(&server, &template("password", derived));
    project.succeeds(APPLY);
    for (host, key, value) in [
        ("second", "password", derived),
        ("second", "renamed", "{{ $seed }}"),
    ] {
        let before = server.get("secret/db")["data"].take();
        set_host(&server, &project, host);
        write_chart(&project, "db", "1.0.0", &template(key, value));
        assert_eq!(planned(&project), ["db Replace Secret/db"]);
        project
            .fails(APPLY)
            .says("the generated password in `password`")
            .says("--allow-replace")
            .never_says("immutable");
        assert_eq!(server.get("secret/db")["data"], before);
        project.succeeds("cluster apply --confirm --allow-replace");
        assert_ne!(server.get("secret/db")["data"], before);
        assert_settled(&project);
    }
}

#[test]
fn regenerate_is_refused_where_it_would_do_nothing() {
    let server = Server::borrow();
    let project = server.project(&both(""));
    publish_both(&project, |name| vec![config_map(name, "")]);
    for (command, reason) in [
        ("cluster plan --regenerate chrat", "did you mean `chart`?"),
        ("cluster plan --regenerate plain", "has no chart"),
        ("cluster plan --regenerate chart", "generates no password"),
        ("component plan plain --regenerate chart", "does not apply"),
    ] {
        project.fails(command).says(reason);
    }
}
