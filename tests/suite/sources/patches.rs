//! `patches`, held against the real kustomize.

mod files;

use serde_json::{Value, json};

use super::fixtures::*;

fn objects() -> Vec<Value> {
    let containers = json!([
        {
            "name": "a",
            "args": ["one", "two"],
            "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}, {"name": "C", "value": "c"}],
            "ports": [{"containerPort": 53, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP"}, {"containerPort": 80}],
            "volumeMounts": [{"mountPath": "/a", "name": "v"}, {"mountPath": "/b", "name": "v"}],
            "volumeDevices": [{"devicePath": "/a", "name": "v"}],
        },
        {"name": "b", "image": "b"},
    ]);
    let pod = json!({"spec": {
        "containers": containers,
        "initContainers": [{"name": "first", "env": [{"name": "A", "value": "a"}]}],
        "volumes": [{"name": "v", "emptyDir": {}}, {"name": "w", "emptyDir": {}}],
        "imagePullSecrets": [{"name": "a"}],
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}],
        "tolerations": [{"key": "a"}],
        "topologySpreadConstraints": [{"topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "maxSkew": 1}],
    }});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}});
    let rules = json!([{"name": "a", "timeoutSeconds": 1}, {"name": "b"}]);
    let object = |api_version: &str, kind: &str, name: &str, mut rest: Value| {
        let labels = json!({"app": name, "kind": kind});
        rest["metadata"] = json!({"name": name, "namespace": "shop", "labels": labels, "finalizers": ["a/a", "a/b"]});
        (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
        rest
    };
    let mut webhooks = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "web",
        json!({"webhooks": rules}),
    );
    webhooks["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("namespace");
    vec![
        object(
            "apps/v1",
            "Deployment",
            "web",
            json!({"spec": {"replicas": 1, "strategy": strategy, "template": pod}}),
        ),
        object(
            "batch/v1",
            "CronJob",
            "nightly",
            json!({"spec": {"jobTemplate": {"spec": {"template": pod}}}}),
        ),
        object(
            "example.com/v1",
            "Widget",
            "web",
            json!({"spec": {"template": pod}}),
        ),
        object(
            "v1",
            "Service",
            "web",
            json!({"spec": {"ports": [{"port": 80, "name": "a"}, {"port": 443, "name": "b"}]}}),
        ),
        object(
            "v1",
            "ServiceAccount",
            "web-jobs",
            json!({"secrets": [{"name": "a"}], "imagePullSecrets": [{"name": "a"}]}),
        ),
        webhooks,
    ]
}

fn cases() -> Vec<Value> {
    let pod = |spec: Value| json!({"target": {"kind": "Deployment|Widget"}, "merge": {"spec": {"template": {"spec": spec}}}});
    let builtin = |spec: Value| json!({"target": {"kind": "Deployment"}, "merge": {"spec": {"template": {"spec": spec}}}});
    let mark = |target: Value| json!([{"target": target, "merge": {"metadata": {"annotations": {"marked": "yes"}, "labels": {"count": 1}}}}]);
    let operations = |list: Value| json!([{"target": {"kind": "Deployment"}, "operations": list}]);
    let first = "/spec/template/spec/containers/0";
    vec![
        json!([pod(
            json!({"containers": [{"name": "new"}, {"name": "b", "image": "other"}]})
        )]),
        json!([pod(
            json!({"containers": [{"name": "a", "args": ["three"], "env": [{"name": "C", "value": "x"}, {"name": "N"}]}]})
        )]),
        json!([pod(
            json!({"containers": [{"name": "a", "ports": [{"containerPort": 80, "name": "http"}, {"containerPort": 90}]}]})
        )]),
        json!([pod(
            json!({"containers": [{"name": "a", "ports": [{"containerPort": 53, "protocol": "TCP", "name": "dns"}]}]})
        )]),
        json!([pod(
            json!({"containers": [{"name": "a", "volumeMounts": [{"mountPath": "/b", "readOnly": true}], "volumeDevices": [{"devicePath": "/b"}]}]})
        )]),
        json!([pod(
            json!({"initContainers": [{"name": "first", "env": [{"name": "B"}]}], "tolerations": [{"key": "b"}], "imagePullSecrets": [{"name": "b"}]})
        )]),
        json!([pod(
            json!({"hostAliases": [{"ip": "192.0.2.2"}], "topologySpreadConstraints": [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]})
        )]),
        json!([builtin(
            json!({"volumes": [{"name": "v", "emptyDir": null, "secret": {"secretName": "s"}}, {"name": "w", "$patch": "delete"}]})
        )]),
        json!([builtin(
            json!({"containers": [{"name": "only"}, {"$patch": "replace"}], "volumes": [], "tolerations": null})
        )]),
        json!([{"target": {"kind": "CronJob"}, "merge": {"spec": {"jobTemplate": {"spec": {"template": {"spec": {"containers": [{"name": "b", "$patch": "delete"}]}}}}}}}]),
        json!([{"target": {"kind": "Deployment"}, "merge": {"spec": {"strategy": {"$patch": "replace", "type": "Recreate"}}}}]),
        json!([{"target": {"kind": "Service"}, "merge": {"spec": {"ports": [{"port": 443, "nodePort": 30000}, {"port": 80, "$patch": "delete"}]}}}]),
        json!([{"target": {"kind": "Service"}, "merge": {"spec": {"ports": [{"port": 8}, {"port": 443, "name": "c"}]}}}]),
        json!([pod(
            json!({"containers": [{"name": "a", "ports": [{"containerPort": 9, "protocol": "TCP"}, {"containerPort": 53, "protocol": "UDP", "name": "dns"}, {"containerPort": 8, "protocol": "TCP"}]}]})
        )]),
        json!([{"target": {"kind": "ServiceAccount"}, "merge": {"secrets": [{"name": "b"}], "imagePullSecrets": [{"name": "b"}]}}]),
        json!([{"target": {"kind": "Validating.*"}, "merge": {"webhooks": [{"name": "b", "timeoutSeconds": 5}]}}]),
        json!([{"target": {"name": "web"}, "merge": {"metadata": {"finalizers": ["a/c", "a/b"]}}}]),
        json!([{"target": {"kind": "Service"}, "merge": {"$patch": "delete"}}]),
        json!([{"merge": {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop", "labels": {"app": null}}, "spec": {"replicas": 2}}}]),
        mark(json!({"name": "web.*", "namespace": "shop"})),
        mark(json!({"api_group": "batch|example.com"})),
        mark(json!({"label_selector": "app=web,kind notin (Service, Widget)"})),
        mark(json!({"label_selector": "app!=web, kind, !absent"})),
        operations(
            json!([{"op": "add", "path": format!("{first}/args/-"), "value": "x"}, {"op": "remove", "path": format!("{first}/env/1")}]),
        ),
        operations(
            json!([{"op": "add", "path": format!("{first}/args/-1"), "value": "x"}, {"op": "remove", "path": format!("{first}/env/-1")}]),
        ),
        operations(
            json!([{"op": "replace", "path": "/spec/paused", "value": true}, {"op": "add", "path": "/metadata/annotations/a~1b", "value": 1}]),
        ),
        operations(
            json!([{"op": "test", "path": "/spec/replicas", "value": 1}, {"op": "copy", "from": "/spec/replicas", "path": "/spec/a"}, {"op": "move", "from": "/spec/strategy", "path": "/spec/b"}]),
        ),
        json!([
            {"target": {"kind": "Service"}, "operations": [{"op": "replace", "path": "/metadata/name", "value": "renamed"}]},
            {"target": {"name": "renamed"}, "merge": {"spec": {"type": "NodePort"}}},
        ]),
    ]
}

fn for_kustomize(patch: &Value) -> Value {
    let Some(target) = patch["target"].as_object() else {
        return json!({"patch": patch["merge"].to_string()});
    };
    let renamed = |key: &str| {
        key.replace("api_group", "group")
            .replace("label_selector", "labelSelector")
    };
    let target: Value = target
        .iter()
        .map(|(key, value)| (renamed(key), value.clone()))
        .collect();
    let mut content = patch.get("merge").unwrap_or(&patch["operations"]).clone();
    if content.is_object() {
        (content["apiVersion"], content["kind"]) = ("v1".into(), "Any".into());
        content["metadata"]["name"] = "any".into();
    }
    json!({"target": target, "patch": content.to_string()})
}

fn with_patches(patches: &str) -> Team {
    let team = Team::new(&component(
        "web",
        "manifests",
        &format!("files = [\"all.yaml\"]\n patches = {patches}"),
    ));
    team.write(
        "all.yaml",
        objects()
            .iter()
            .map(|object| format!("---\n{}", stackctl::yaml::to_string(object).unwrap()))
            .collect::<String>(),
    );
    team
}

#[test]
fn patches_give_what_kustomize_gives() {
    let mut differences = String::new();
    for case in cases() {
        let team = with_patches(&case.to_string());
        let patches: Value = case.as_array().unwrap().iter().map(for_kustomize).collect();
        let kustomization = json!({"resources": ["all.yaml"], "patches": patches, "sortOptions": {"order": "fifo"}});
        team.write("kustomization.yaml", kustomization.to_string());
        let expected = stackctl::yaml::documents(&team.tool("kustomize", "build .")).unwrap();
        assert_ne!(expected, objects(), "{case}");
        let found = team.objects("");
        assert_eq!(found.len(), expected.len(), "{case}");
        for (found, expected) in found.iter().zip(&expected) {
            for field in stackctl::object::diff::between(expected, found) {
                differences += &format!(
                    "{case}\n  {}: {:?}, not {:?}\n",
                    field.path, field.after, field.before
                );
            }
            assert!(
                found == expected || !differences.is_empty(),
                "{case}\n{found}\n{expected}"
            );
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn a_patch_that_cannot_work_is_refused() {
    let service = "target = { kind = \"Service\" }";
    for (patch, expected) in [
        (
            "target = { kind = \"Service\", name = \"wbe\" }, merge = {}".to_owned(),
            "patch 1 matches no object",
        ),
        (
            "target = { knd = \"Service\" }, merge = {}".into(),
            "did you mean `kind`?",
        ),
        (
            "target = { name = \"*\" }, merge = {}".into(),
            "not a regular expression",
        ),
        (
            "target = { label_selector = \"a in b\" }, merge = {}".into(),
            "not a label selector",
        ),
        ("merge = { spec = {} }".into(), "it needs a `target`"),
        (service.into(), "either `merge`"),
        (
            format!("{service}, patch = \"a: b\""),
            "goes in `merge` or `operations`",
        ),
        (
            format!("{service}, operations = [{{ op = \"delete\", path = \"/spec\" }}]"),
            "not an RFC 6902 operation",
        ),
        (
            format!("{service}, operations = [{{ op = \"remove\", path = \"/spec/ports/2\" }}]"),
            "does not fit Service web: `remove` of /spec/ports/2",
        ),
        (
            format!("{service}, operations = [{{ op = \"remove\", path = \"/metadata\" }}]"),
            "has no `metadata.name`",
        ),
        (
            format!("{service}, operations = [{{ op = \"replace\", path = \"\", value = 1 }}]"),
            "not a Kubernetes object",
        ),
        (
            format!("{service}, merge = {{ spec = {{ ports = [{{ name = \"a\" }}] }} }}"),
            "an item of `ports` needs its `port`",
        ),
        (
            format!("{service}, merge = {{ \"$patch\" = \"drop\" }}"),
            "must be \"delete\"",
        ),
    ] {
        with_patches(&format!("[{{ {patch} }}]"))
            .fails("validate")
            .says(expected);
    }
}

#[test]
fn every_source_takes_patches() {
    let patches = "patches = [{ target = { kind = \"Deployment|ConfigMap\" }, merge = { metadata = { labels = { patched = true } } } }]";
    let team = Team::new(
        &[
            component("entry", "httpbin", patches),
            component(
                "overlay",
                "kustomize",
                &format!("path = \"live\"\n {patches}"),
            ),
            component(
                "service",
                "app",
                &format!("container \"main\" {{ image = \"web:1\" }}\n {patches}"),
            ),
            component("theirs", "./own", patches),
        ]
        .concat(),
    );
    team.write(
        "live/kustomization.yaml",
        "configMapGenerator: [{name: made}]",
    )
    .write("own/component.hcl", "")
    .write(
        "own/manifests/map.yaml.tera",
        config_map("own", "{{ component.name }}"),
    );
    for name in ["entry", "overlay", "service", "theirs"] {
        let objects = team.objects(name);
        let patched = objects
            .iter()
            .filter(|object| object["metadata"]["labels"]["patched"] == "true");
        assert_eq!(patched.count(), 1, "{name}");
    }
    team.configure(&component("all", "group", patches));
    team.fails("validate").says("this component has no objects");
}
