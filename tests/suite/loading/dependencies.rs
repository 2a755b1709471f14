use super::{config_map, order, stack, write_chart};
use crate::support::Project;

fn manifests(names: &[&str]) -> Project {
    let blocks: Vec<_> = (names.iter())
        .map(|name| {
            format!(
                "component \"{name}\" {{\nsource = \"manifests\"\nfiles = [\"{name}.yaml\"]\n}}"
            )
        })
        .collect();
    stack(&blocks.join("\n"))
}

fn definition(kind: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {}s.example.com}}\n\
         spec: {{group: example.com, scope: Namespaced, names: {{kind: {kind}}}}}\n---\n",
        kind.to_lowercase()
    )
}

fn resource(kind: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: {kind}\nmetadata: {{name: one}}\n---\n")
}

fn namespace(name: &str) -> String {
    format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}\n---\n")
}

#[test]
fn a_resource_follows_its_definition_and_mutual_need_is_a_cycle() {
    let project = manifests(&["a", "b"]);
    project
        .write("a.yaml", resource("Widget"))
        .write("b.yaml", definition("Widget"));
    assert_eq!(order(&project, ""), ["b", "a<-b"]);
    project.write("a.yaml", definition("Gadget") + &resource("Widget"));
    project.write("b.yaml", definition("Widget") + &resource("Gadget"));
    (project.fails("validate").says("a -> b -> a"))
        .says("uses Widget.example.com, which `b` defines");
}

#[test]
fn an_object_follows_its_namespace_unless_that_makes_a_cycle() {
    let project = manifests(&["a", "b"]);
    let inside = config_map("one") + "  namespace: team\n";
    project
        .write("a.yaml", &inside)
        .write("b.yaml", namespace("team"));
    assert_eq!(order(&project, ""), ["b", "a<-b"]);
    project.write("a.yaml", definition("Widget") + &inside);
    project.write("b.yaml", namespace("team") + &resource("Widget"));
    assert_eq!(order(&project, ""), ["a", "b<-a"]);
}

#[test]
fn a_cycle_is_printed_as_a_path() {
    let group = |name, needs| {
        format!("component \"{name}\" {{\nsource = \"group\"\ndepends_on = [{needs}]\n}}\n")
    };
    let project =
        stack(&(group("a", "component.b") + &group("b", "\"c\"") + &group("c", "component.a")));
    project.fails("validate").says("a -> b -> c -> a");
}

fn requiring(required: &str) -> Project {
    let project = stack(&format!(
        r#"component "web" {{
  source = "group"
  requires "db" {{ version = ">= 3.4, < 4" }}
}}
component "db" {{
{required}
}}"#
    ));
    write_chart(&project, "old", "3.3.0");
    write_chart(&project, "new", "3.4.1");
    project
}

#[test]
fn requires_is_checked_against_the_configured_version() {
    for required in [
        "source = \"helm\"\nchart = \"./new\"",
        "source = \"helm\"\nchart = \"oci://registry.example.com/db:3.5.0\"",
        "source = \"group\"\nversion = \"v3.9\"",
        "source = \"external\"",
    ] {
        assert_eq!(order(&requiring(required), ""), ["db", "web<-db"]);
    }
    for (required, expected) in [
        (
            "source = \"helm\"\nchart = \"./old\"",
            "but its version is 3.3.0",
        ),
        ("source = \"httpbin\"", "but its version is 2.25.0"),
        (
            "source = \"external\"\nversion = \"4.0.0\"",
            "but its version is 4.0.0",
        ),
        ("source = \"group\"", "which has no version"),
        (
            "source = \"group\"\nenabled = false",
            "which is not enabled",
        ),
    ] {
        requiring(required).fails("validate").says(expected);
    }
}

#[test]
fn depends_on_passes_over_a_disabled_component() {
    let project = stack(
        "component \"httpbin\" { enabled = false }\ncomponent \"a\" {\nsource = \"group\"\ndepends_on = [component.httpbin]\n}",
    );
    assert_eq!(order(&project, ""), ["a"]);
}

#[test]
fn graph_prints_mermaid_and_dot() {
    let project = requiring("source = \"external\"");
    (project.succeeds("graph").says("flowchart LR"))
        .says("default__web -->|\"#gt;= 3.4, #lt; 4\"| default__db");
    (project.succeeds("graph --format dot")).says("\"web\" -> \"db\" [label=\">= 3.4, < 4\"];");
}
