//! Overlays and substitution, beside the real `flux build`.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::programs;

/// What Flux builds of a Kustomization with this spec, without its tracking labels.
fn built_by_flux(team: &Team, mut spec: Value) -> Vec<Value> {
    let path = spec["path"].as_str().unwrap().to_owned();
    (spec["interval"], spec["prune"], spec["sourceRef"]) = (
        json!("1h"),
        json!(true),
        json!({"kind": "GitRepository", "name": "own"}),
    );
    let metadata = json!({"name": "shop", "namespace": "flux-system"});
    let object = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec});
    team.write("flux.yaml", object.to_string());
    let flux = programs::package("flux", "2.8.8").join("bin/flux");
    let arguments =
        format!("build kustomization shop --path {path} --kustomization-file flux.yaml --dry-run");
    let mut objects =
        stackctl::yaml::documents(&team.tool(flux.to_str().unwrap(), &arguments)).unwrap();
    for metadata in objects
        .iter_mut()
        .map(|it| it["metadata"].as_object_mut().unwrap())
    {
        let labels = metadata["labels"].as_object_mut().unwrap();
        labels.retain(|key, _| {
            !["name", "namespace"].contains(&key.trim_start_matches("kustomize.toolkit.fluxcd.io/"))
        });
        metadata.retain(|_, it| *it != json!({}));
    }
    by_name(objects)
}

fn by_name(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|it| it["metadata"]["name"].to_string());
    objects
}

#[test]
fn substitution_gives_what_flux_gives() {
    let variables = json!({"HOST": "shop.example.com", "COUNT": "3", "EMPTY": "", "FLAG": "true", "PATH_": "a/b/c.tar.gz", "LINES": "one\ntwo"});
    let texts = [
        "${HOST}",
        "www.${HOST}:80",
        "$HOST and $(HOST)",
        "$${HOST}",
        "a$$b",
        "${UNSET:=x}",
        "${UNSET:-x}",
        "${UNSET=x}",
        "${EMPTY:=x}",
        "${HOST:=x}",
        "${UNSET:=${HOST}}",
        "n${#HOST}",
        "${HOST^^}",
        "${HOST^}",
        "${HOST:5}",
        "${HOST:0:4}",
        "${HOST/./-}",
        "${HOST//./-}",
        "${HOST/#shop/www}",
        "${HOST/%com/org}",
        "${PATH_#*/}",
        "${PATH_##*/}",
        "${PATH_%.*}",
        "${PATH_%%.*}",
        "${LINES}",
        "echo ${HOST}\nexit\n",
    ];
    let data: Value = (texts.iter().enumerate())
        .map(|(index, text)| (format!("key-{index}"), *text))
        .collect();
    let map = |name: &str, annotations: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "annotations": annotations}, "data": data});
    let typed = json!({
        "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "typed-${COUNT}"},
        "spec": {"replicas": "${COUNT}", "on": "${FLAG}", "list": ["${COUNT}", "${HOST}"], "${HOST}": "key", "size": "${UNSET:=2}"},
    });
    let team = Team::new(&component(
        "shop",
        "kustomize",
        &format!("path = \"shop\"\n target_namespace = \"shop\"\n substitute = {variables}"),
    ));
    team.write(
        "shop/texts.yaml",
        map("texts", json!({"a": "${HOST}"})).to_string(),
    )
    .write(
        "shop/left.yaml",
        map(
            "left",
            json!({"kustomize.toolkit.fluxcd.io/substitute": "disabled"}),
        )
        .to_string(),
    )
    .write("shop/typed.yaml", typed.to_string());
    let ours = by_name(team.objects(""));
    assert_eq!(
        ours,
        built_by_flux(
            &team,
            json!({"path": "./shop", "targetNamespace": "shop", "postBuild": {"substitute": variables}})
        )
    );
    assert_eq!(ours[2]["spec"]["replicas"], 3);
}

#[test]
fn a_folder_with_no_kustomization_and_its_components_are_built_as_flux_builds_them() {
    let settings = "path = \"apps/shop\"\n target_namespace = \"moved\"\n kustomize_components = [\"../../parts/marked\"]";
    let team = Team::new(&component("shop", "kustomize", settings));
    let part = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [map.yaml]\ncommonAnnotations: {marked: 'yes'}\n";
    team.write(
        "apps/shop/a.yaml",
        config_map("a", "${AS_IT_IS}").replace("\ndata:", "\n  namespace: other\ndata:"),
    )
    .write("apps/shop/notes.txt", "no manifest")
    .write("apps/shop/deep/b.yml", config_map("b", ""))
    .write(
        "apps/shop/own/kustomization.yaml",
        "resources: [c.yaml]\nnameSuffix: -own\n",
    )
    .write("apps/shop/own/c.yaml", config_map("c", ""))
    .write("apps/shop/own/unlisted.yaml", config_map("unlisted", ""))
    .write("parts/marked/kustomization.yaml", part)
    .write("parts/marked/map.yaml", config_map("d", ""));
    let before = files_under(&team.path("apps"));
    let ours = by_name(team.objects(""));
    assert_eq!(files_under(&team.path("apps")), before);
    let spec = json!({"path": "./apps/shop", "targetNamespace": "moved", "components": ["../../parts/marked"]});
    assert_eq!(ours, built_by_flux(&team, spec));
    assert_eq!(ours.len(), 4);
}

#[test]
fn a_variable_with_no_value_is_an_error_and_a_secret_is_masked() {
    let team = Team::new("");
    let configure = |variables: &str| {
        team.configure(&component(
            "shop",
            "manifests",
            &format!("files = [\"map.yaml\"]\n substitute = {variables}"),
        ))
    };
    team.write("map.yaml", config_map("a", "db://${PASSWORD^^}@db"));
    configure("{ PASWORD = \"x\" }");
    team.fails("validate")
        .says("`PASSWORD` has no value and no default")
        .says("map.yaml")
        .says("did you mean `PASWORD`?");
    configure("{ PASSWORD = sensitive(\"hunter2hunter2\") }");
    team.succeeds("component render-manifest")
        .never_says("HUNTER2");
    assert_eq!(team.values("--show-sensitive"), ["db://HUNTER2HUNTER2@db"]);
    team.write("map.yaml", config_map("a", "${PASSWORD"));
    team.fails("validate").says("starts no substitution");
}
