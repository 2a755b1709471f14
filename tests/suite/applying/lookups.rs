//! A chart follows the objects of other components that it looks up.

use super::fixtures::*;
use crate::support::{Project, Server};

const COPIES_ONE: &str = r#"
{{- $found := lookup "v1" "ConfigMap" .Release.Namespace "source" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: one}, data: {value: {{ dig "data" "value" "none" $found }} }}"#;

const COPIES_FROM_A_LIST: &str = r#"
{{- $value := "none" }}
{{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
{{- if eq .metadata.name "source" }}{{ $value = .data.value }}{{ end }}
{{- end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {value: {{ $value }} }}"#;

fn installed(server: &Server) -> Project {
    let after = "depends_on = [component.base]";
    let charts = release("one", "one", after) + &release("listed", "listed", after);
    let project = server.project(&(manifests("base", "") + &charts));
    write_chart(&project, "one", "1.0.0", COPIES_ONE);
    write_chart(&project, "listed", "1.0.0", COPIES_FROM_A_LIST);
    write_base(&project, "first", "other");
    project.succeeds(APPLY);
    project
}

fn write_base(project: &Project, source: &str, other: &str) {
    let objects = [config_map("source", source), config_map("other", other)];
    project.write("base.yaml", stream(&objects));
}

#[track_caller]
fn assert_copied(server: &Server, value: &str) {
    for name in ["one", "listed"] {
        let copy = server.get(&format!("configmap/{name}"));
        assert_eq!(copy["data"]["value"], value, "{name}");
    }
}

#[test]
fn an_unchanged_chart_follows_what_the_same_apply_changes() {
    let server = Server::borrow();
    let project = installed(&server);
    write_base(&project, "second", "other");
    project.succeeds("cluster plan").says("rendered again if");
    project.succeeds(APPLY);
    assert_copied(&server, "second");
    assert_settled(&project);

    // A change that makes no difference to them gives neither a revision.
    let before = releases(&server);
    write_base(&project, "second", "changed");
    project.succeeds(APPLY);
    assert_eq!(releases(&server), before);
    project.succeeds(APPLY).says("No changes");
    assert_eq!(helm_runs(&project, APPLY), 0);
}

#[test]
fn an_unchanged_chart_follows_what_an_earlier_apply_changed() {
    let server = Server::borrow();
    let project = installed(&server);
    write_base(&project, "second", "other");
    project.succeeds("component apply base --confirm");
    assert_copied(&server, "first");
    let mut changes = planned(&project);
    changes.sort();
    let expected = ["listed Update ConfigMap/listed", "one Update ConfigMap/one"];
    assert_eq!(changes, expected);
    project.succeeds(APPLY);
    assert_copied(&server, "second");
    assert_settled(&project);
}

#[test]
fn a_chart_keeps_what_it_made_because_it_found_none() {
    let server = Server::borrow();
    let project = installed(&server);
    let fallback = r#"
{{- $has := false }}
{{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
{{- if eq .metadata.name "fallback" }}{{ $has = true }}{{ end }}
{{- end }}
{{- if not $has }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: fallback}}
{{- end }}"#;
    let template = format!("{COPIES_FROM_A_LIST}\n---{fallback}");
    write_chart(&project, "listed", "1.0.1", &template);
    project.succeeds(APPLY);
    server.kubectl("create configmap unrelated");
    assert_settled(&project);
    assert!(!server.get("configmap/fallback").is_null());
}
