//! Values that a chart never reads, and what a plan shows of those that change.

use serde_json::json;

use super::fixtures::*;
use crate::support::Server;

const TEMPLATE: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  annotations: {{ toJson .Values.annotations }}
data:
  replicas: {{ .Values.replicaCount | quote }}
  {{- with .Values.image }}
  image: {{ .repository }}:{{ .tag }}
  {{- end }}
  {{- if .Values.ingress.enabled }}
  ingress: {{ toJson .Values.ingress.labels | quote }}
  {{- end }}
  unlisted: {{ .Values.unlisted | default "no" | quote }}
  note: {{ tpl .Values.note . | quote }}
  security: {{ toJson .Values.security | quote }}
  chance: {{ randAlpha 8 }}
"#;
const DEFAULTS: &str = "{replicaCount: 1, image: {repository: app, tag: '1'}, ingress: {enabled: false, labels: {}}, \
    annotations: {}, note: '', security: {user: 1}, forgotten: 1}";

#[test]
fn a_value_is_unread_by_what_the_chart_does() {
    let server = Server::borrow();
    let project = server.project(&release(
        "app",
        "app",
        "values_files = [\"values.yaml\"]\nvalues = { replicas = 3 }",
    ));
    write_chart(&project, "app", "1.0.0", TEMPLATE);
    let dependency = "dependencies: [{name: cache, version: 1.0.0, condition: withCache}]\n";
    project
        .write(
            "app/Chart.yaml",
            project.read("app/Chart.yaml") + dependency,
        )
        .write("app/values.yaml", DEFAULTS);
    project.write(
        "app/charts/cache/Chart.yaml",
        "apiVersion: v2\nname: cache\nversion: 1.0.0\n",
    );
    project.write(
        "app/charts/cache/templates/all.yaml",
        "{{ if .Values.size }}{{ end }}",
    );
    project.write(
        "values.yaml",
        "image:
           tga: '2'
         tag: '2'
         forgotten: 2
         unlisted: yes
         annotations: {any: key}
         ingress: {labels: {while: disabled}}
         security: {users: 2}
         note: '{{ .Values.mine }}'
         mine: text
         withCache: true
         cache: {size: 1, sise: 2}
         x-anchors: {a: b}
         global: {domain: example.com}\n"
            .replace("\n         ", "\n"),
    );
    let unread = "UnreadValue app";
    assert_finds(
        &project,
        &[
            &[unread, "`replicas`", "did you mean `replicaCount`?"],
            &[unread, "`image.tga`", "did you mean `image.tag`?"],
            &[unread, "value `tag`", "did you mean `image.tag`?"],
            &[unread, "`forgotten`"],
            &[unread, "`cache.sise`", "did you mean `cache.size`?"],
        ],
    );
    project.succeeds("cluster plan").says("values.yaml:2:3");
    server.configure(
        &project,
        &release(
            "app",
            "app",
            "values = { replicas = 3 }\nignore_checks = [\"UnreadValue\"]",
        ),
    );
    assert_finds(&project, &[]);
}

#[test]
fn a_plan_shows_the_values_that_change_and_none_that_a_secret_holds() {
    let server = Server::borrow();
    let block = |values: &str| release("app", "app", &format!("values = {{ {values} }}"));
    let project = server.project(&block(
        "size = 1, mode = \"slow\", word = \"first-word\", token = sensitive(\"first-token\")",
    ));
    let objects = [
        with(
            config_map("app", "{{ .Values.size }}"),
            json!({"data": {"fast": "{{ eq (.Values.mode | toString) `fast` }}", "token": "{{ .Values.token }}"}}),
        ),
        secret("app", json!({"word": "{{ .Values.word | upper }}"})),
    ];
    write_chart(&project, "app", "1.0.0", &stream(&objects));
    project.succeeds(APPLY);

    server.configure(
        &project,
        &block(
            "size = 2, mode = \"fast\", word = \"first-word\", token = sensitive(\"first-token\")",
        ),
    );
    project
        .succeeds("cluster plan")
        .says("~ size: 1 -> 2")
        .says("-> \"fast\"");
    server.configure(&project, &block("size = 1, mode = \"slow\", word = \"first-word\", token = sensitive(\"first-token\"), auth = { password = \"idle-password\" }"));
    project
        .succeeds("cluster plan")
        .says("auth.password: ")
        .never_says(": \"idle-password");
    server.configure(
        &project,
        &block("size = 2, mode = \"slow\", word = \"second-word\""),
    );
    for flags in ["", "--verbose", "--output json", "--output markdown"] {
        let plan = project
            .succeeds(&format!("cluster plan {flags}"))
            .says("word")
            .says("token");
        plan.never_says("first-").never_says("second-");
    }
    let plan = project.succeeds("cluster plan --output json").json();
    assert_eq!(
        plan["clusters"][0]["components"][0]["values"][0],
        json!({"path": "size", "before": 1, "after": 2})
    );
}
