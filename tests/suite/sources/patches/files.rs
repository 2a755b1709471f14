//! Patches in files, held against the real kustomize, and what a patch may grow to.

use crate::sources::encrypted::{Keyed, ONLY_DATA};
use crate::sources::fixtures::*;

const OBJECTS: &str = r#"
apiVersion: v1
kind: Pod
metadata: { name: web, namespace: shop }
spec:
  containers: [{ name: a, env: [{ name: A, value: "1.9" }, { name: B, value: b }] }]
---
apiVersion: example.com/v1
kind: Widget
metadata: { name: web, namespace: shop }
spec: { size: 1 }
"#;

const MERGES: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  annotations: { mode: 0400, version: 1.10, wanted: yes }
spec:
  containers: [{ name: a, env: [{ name: A, value: 1.10 }, { name: B, value: on }] }]
  volumes: [{ name: keys, secret: { secretName: keys, defaultMode: 0400 } }]
---
apiVersion: example.com/v1
kind: Widget
metadata: { name: web, namespace: shop }
spec: { size: ~, on: [0o17, 0x1F, 089, 1_000, 1e3, y, No, True, '0400'] }
";

fn with_patches(patches: &str) -> Team {
    let settings = format!("files = [\"all.yaml\"]\n patches = [{patches}]");
    let team = Team::new(&component("web", "manifests", &settings));
    team.write("all.yaml", OBJECTS);
    team
}

#[test]
fn a_patch_file_is_read_as_kustomize_reads_it() {
    let team = with_patches(
        r#"{ file = "merges.yaml" },
           { file = "operations.yaml", target = { kind = "Widget" } },
           { file = "any.json", target = { name = "web" } }"#,
    );
    team.write("merges.yaml", MERGES)
        .write(
            "operations.yaml",
            "- { op: add, path: /spec/more, value: [0400, yes] }",
        )
        .write(
            "any.json",
            r#"{"kind": "Any", "metadata": {"name": "any", "labels": {"a": "b"}}}"#,
        )
        .write(
            "kustomization.yaml",
            "resources: [all.yaml]\nsortOptions: { order: fifo }\npatches:
  - { path: merges.yaml }
  - { path: operations.yaml, target: { kind: Widget } }
  - { path: any.json, target: { name: web } }",
        );
    let expected = stackctl::yaml::documents(&team.tool("kustomize", "build .")).unwrap();
    assert_eq!(
        expected[0]["spec"]["volumes"][0]["secret"]["defaultMode"],
        0o400
    );
    assert_eq!(team.objects(""), expected);
}

#[test]
fn an_encrypted_patch_file_is_decrypted_and_masked() {
    let patches = "patches = [{ file = \"secret.yaml\" }]";
    let keyed = Keyed::new(&component(
        "web",
        "helm",
        &format!("chart = \"./app\"\n {patches}"),
    ));
    write_chart(&keyed.team, "app", "1.0.0", "public", "");
    keyed.encrypt("secret.yaml", &config_map("web-app", "hush"), ONLY_DATA);
    assert_eq!(keyed.team.values("--show-sensitive"), ["hush"]);
    assert_eq!(keyed.team.values(""), ["(sensitive)"]);
}

#[test]
fn a_patch_file_that_cannot_work_is_refused() {
    let operations = "[{ op: remove, path: /spec }]";
    for (patch, content, expected) in [
        (r#"file = "q.yaml""#, MERGES, "there is no file q.yaml"),
        ("file = 1", MERGES, "`file` must be a path"),
        (r#"file = "p.yaml", merge = {}"#, MERGES, "either `merge`"),
        (
            r#"file = "p.yaml", target = {}"#,
            MERGES,
            "takes no `target`",
        ),
        (r#"file = "p.yaml""#, operations, "it needs a `target`"),
        (r#"file = "p.yaml""#, "# gone", "p.yaml holds no patch"),
        (
            r#"file = "p.yaml""#,
            "text",
            "must hold a part of an object",
        ),
        (r#"file = "p.yaml""#, "a: b: c", "not valid YAML"),
        (
            r#"file = "p.yaml""#,
            &MERGES.replace("Widget", "Gadget"),
            "patch 1 matches no object",
        ),
    ] {
        let team = with_patches(&format!("{{ {patch} }}"));
        team.write("p.yaml", content);
        team.fails("validate").says(expected);
    }
}

#[test]
fn copies_that_multiply_an_object_are_refused() {
    // Enough to pass the limit, and too few to fill the memory if it were not there.
    let copies =
        (0..17).map(|it| format!(r#"{{ op = "copy", from = "/spec", path = "/spec/k{it}" }}"#));
    let copies: Vec<_> = copies.collect();
    let deepening = (0..8).map(|it| {
        let path = "/a".repeat(1 << it);
        format!(r#"{{ op = "copy", from = "/spec", path = "/spec{path}" }}"#)
    });
    let patch =
        |list: &String| format!(r#"{{ target = {{ kind = "Widget" }}, operations = [{list}] }},"#);
    for patches in [
        patch(&copies.join(",")),
        copies.iter().map(patch).collect(),
        patch(&deepening.collect::<Vec<_>>().join(",")),
    ] {
        with_patches(&patches)
            .fails("validate")
            .says("`copy` of /spec/")
            .says("than Kubernetes can store");
    }
}
