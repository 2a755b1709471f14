//! `source = "kustomize"`, with the real kustomize.

use serde_json::Value;

use super::fixtures::*;
use crate::support::Server;

fn overlay(name: &str, path: &str) -> String {
    component(name, "kustomize", &format!("path = \"{path}\""))
}

/// One file for each way in which a kustomization can name one. Each holds `MARK`.
const FILES: [(&str, &str); 11] = [
    (
        "base/map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {a: MARK}}",
    ),
    (
        "outside.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}, data: {a: MARK}}",
    ),
    (
        "part/kustomization.yaml",
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {part: MARK}}",
    ),
    (
        "live/patch.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {b: MARK}}",
    ),
    (
        "live/older.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {c: MARK}}",
    ),
    (
        "live/operations.yaml",
        "- {op: add, path: /data/d, value: MARK}",
    ),
    ("live/settings.env", "E=MARK\n"),
    ("live/.hidden/text", "MARK\r\n"),
    (
        "live/by-plugin.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {f: MARK}}",
    ),
    (
        "live/replacement.yaml",
        "{source: {name: outside, fieldPath: data.a}, targets: [{select: {name: base}, fieldPaths: [data.MARK], options: {create: true}}]}",
    ),
    (
        "real/linked/map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: linked}, data: {a: MARK}}",
    ),
];

const LIVE: &str = "
namespace: shop
resources: [../base, ../outside.yaml, ../link]
components: [../part]
patches: [{path: patch.yaml}]
patchesStrategicMerge: [older.yaml]
patchesJson6902: [{path: operations.yaml, target: {kind: ConfigMap, name: base}}]
configMapGenerator: [{name: made, envs: [settings.env], files: [key=.hidden/text]}]
transformers: [plugins]
replacements: [{path: replacement.yaml}]
";

#[test]
fn an_overlay_gives_what_kustomize_gives_and_is_built_again_only_when_a_file_changes() {
    let team = Team::new(&overlay("shop", "live"));
    let plugin =
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: by-plugin.yaml}";
    team.write("live/kustomization.yaml", LIVE)
        .write(
            "live/plugins/kustomization.yaml",
            "resources: [plugin.yaml]",
        )
        .write("live/plugins/plugin.yaml", plugin)
        .write("base/Kustomization", "resources: [map.yaml]")
        .write(
            "real/linked/kustomization.yml",
            "resources: [../linked/map.yaml]",
        );
    std::os::unix::fs::symlink("real/linked", team.path("link")).unwrap();
    for (path, text) in FILES {
        team.write(path, text);
    }
    let by_kustomize = || -> Vec<Value> {
        let built = team.tool(
            "kustomize",
            "build --load-restrictor=LoadRestrictionsNone live",
        );
        stackctl::yaml::documents(&built).unwrap()
    };
    let mut last = team.objects("");
    assert_eq!(last, by_kustomize());
    for (path, text) in FILES {
        team.write(path, text.replace("MARK", "other"));
        let now = team.objects("");
        assert_ne!(now, last, "{path}");
        last = now;
    }
    assert_eq!(last, by_kustomize());

    team.watch("kustomize");
    team.write("live/README.md", "");
    assert_eq!(team.objects(""), last);
    assert!(!team.calls().contains("build"));
}

#[test]
fn a_mistake_in_an_overlay_is_named_with_its_remedy() {
    let team = Team::new(&overlay("shop", "live"));
    team.write("live/map.yaml", config_map("a", ""))
        .write("live/empty.yaml", "# gone\n");
    let site = Site::start();
    let url = site.exposed_url();
    for (kustomization, expected) in [
        (
            "resources: [mpa.yaml]",
            "live/kustomization.yaml: there is no file or folder live/mpa.yaml",
        ),
        ("resources: [map.yaml, map.yaml]", "already registered id"),
        ("resources: [.]", "cycle detected"),
        ("resource: [map.yaml]", "unknown field \"resource\""),
        ("resources: [", "live/kustomization.yaml is not valid YAML"),
        ("helmCharts: [{name: db}]", "source = \"helm\""),
        (&format!("resources: ['{url}/a.yaml']"), "is plain HTTP"),
        (
            &format!("transformers: ['{{kind: PatchTransformer, path: \"{url}/p.yaml\"}}']"),
            "cannot be pinned",
        ),
    ] {
        team.write("live/kustomization.yaml", kustomization);
        team.fails("validate")
            .says(expected)
            .never_says("/stackctl-");
    }
    team.write("live/kustomization.yaml", "resources: [empty.yaml]");
    team.succeeds("validate")
        .says("live/empty.yaml holds no object");

    team.configure(&component("shop", "manifests", "files = [\"live\"]"));
    team.fails("validate")
        .says("live has a kustomization")
        .says("source = \"kustomize\"");
    let of_flux =
        "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}}";
    team.write("live/kustomization.yaml", of_flux);
    team.succeeds("validate");
}

#[test]
fn an_overlays_objects_are_ordered_repaired_and_pruned() {
    let (server, team) = (Server::borrow(), Team::new(""));
    let namespace = &server.namespace;
    team.configure_for(&server, &overlay("shop", "live"));
    let write = |literal: &str| {
        let generator =
            format!("configMapGenerator: [{{name: made, literals: [value={literal}]}}]");
        let text = format!(
            "namespace: {namespace}\nresources: [map.yaml, space.yaml]\nsortOptions: {{order: fifo}}\n{generator}"
        );
        team.write("live/kustomization.yaml", text);
    };
    team.write("live/map.yaml", config_map("plain", "ours"))
        .write(
            "live/space.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: x, labels: {a: b}}}",
        );
    write("one");
    team.succeeds("cluster apply --confirm");
    team.succeeds("cluster plan --detailed-exitcode");
    let first = server.names("configmaps");

    server.kubectl(r#"patch configmap plain --patch '{"data": {"value": "theirs"}}'"#);
    write("two");
    team.succeeds("cluster apply --confirm").says("theirs");
    let second = server.names("configmaps");
    assert!(
        second.len() == 2 && second[0] != first[0],
        "{first:?} {second:?}"
    );
    assert_eq!(server.get("configmap/plain")["data"]["value"], "ours");
    team.succeeds("cluster plan --detailed-exitcode");
}
