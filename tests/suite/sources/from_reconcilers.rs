//! `import` and the handover, for Flux and Argo CD. Their objects are real, and `kubectl` and Helm apply
//! in place of their controllers.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::applying::fixtures::{changes_in, helm_in, hook, job, stream};
use crate::support::{Outcome, Server};

const ADOPT: &str = "cluster apply --confirm --adopt";
const KINDS: [(&str, &str, &str); 5] = [
    (
        "kustomize.toolkit.fluxcd.io",
        "Kustomization",
        "kustomizations",
    ),
    ("helm.toolkit.fluxcd.io", "HelmRelease", "helmreleases"),
    (
        "source.toolkit.fluxcd.io",
        "GitRepository",
        "gitrepositories",
    ),
    (
        "source.toolkit.fluxcd.io",
        "HelmRepository",
        "helmrepositories",
    ),
    ("argoproj.io", "Application", "applications"),
];
const URL: &str = "https://git.example.com/team/fleet.git";

/// A cluster of its own, as `import` reads all of it, and a checkout with the stack in `stack/`.
struct Fleet {
    server: Server,
    team: Team,
}

impl Fleet {
    fn new() -> Self {
        let (server, team) = (Server::fresh(), Team::new(""));
        std::fs::remove_file(team.path("stack.hcl")).unwrap();
        let definitions = KINDS.map(|(group, kind, plural)| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
            json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
                "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
            })
        });
        server.kubectl_with("apply --filename -", &stream(&definitions));
        server.kubectl("wait crd --all --for condition=Established");
        server.kubectl("create namespace NAMESPACE");
        Self { server, team }
    }

    fn apply_as(&self, manager: &str, objects: &[Value]) {
        self.server.kubectl_with(
            &format!("apply --server-side --field-manager {manager} --filename -"),
            &stream(objects),
        );
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut command = self.team.command(&format!("--config stack {arguments}"));
        Outcome::of(command.env("KUBECONFIG", self.server.kubeconfig()))
    }

    /// Runs the commands that the refusal prints, and adopts.
    fn hand_over(&self, commands: usize) {
        let refusal = self.run(ADOPT).exits(1).says("still manages").text();
        let printed = refusal
            .lines()
            .filter_map(|it| Some(&it[it.find("kubectl patch")?..]));
        let printed = std::collections::BTreeSet::from_iter(printed);
        assert_eq!(printed.len(), commands, "{refusal}");
        for command in printed.iter().flat_map(|it| it.split(" && ")) {
            self.server
                .kubectl(command.strip_prefix("kubectl ").unwrap());
        }
        self.run(ADOPT).exits(0);
        self.run("cluster plan --detailed-exitcode").exits(0);
    }

    fn assert_no_field_changes(&self) {
        let plan = self.run("cluster plan --adopt --output json").exits(0);
        let changes = changes_in(&plan);
        assert!(
            !changes.is_empty() && changes.iter().all(|it| it.contains(" Update ")),
            "{changes:?}"
        );
        for change in plan.json()["clusters"][0]["changes"].as_array().unwrap() {
            let marks = [
                "stackctl/",
                "meta.helm.sh/",
                "/managed-by",
                "toolkit.fluxcd.io/name",
                "/tracking-id",
            ];
            let is_mark = |field: &Value| {
                marks
                    .iter()
                    .any(|it| field["path"].as_str().unwrap().contains(it))
            };
            assert!(
                change["fields"].as_array().unwrap().iter().all(is_mark),
                "{change}"
            );
        }
    }
}

fn steering(kind: &str, name: &str, spec: Value) -> Value {
    let group = KINDS.iter().find(|it| it.1 == kind).unwrap().0;
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn marked(name: &str, value: &str, place: &str, marks: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, place: marks}, "data": {"value": value}})
}

#[test]
#[ignore = "long"]
fn long_fluxs_objects_become_a_stack_that_changes_no_field_and_takes_over_once_they_are_suspended()
{
    let (fleet, site) = (Fleet::new(), Site::start());
    let Fleet { server, team } = &fleet;
    let namespace = &server.namespace;
    site.publish(
        "db",
        "1.0.0",
        "{{ .Values.size }} {{ .Values.login.word }} {{ .Values.zone }}",
    );
    let sourced = json!({"chart": "db", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "team"}});
    let from = json!([{"kind": "ConfigMap", "name": "defaults"}, {"kind": "Secret", "name": "site", "valuesKey": "WORD", "targetPath": "login.word"}]);
    let release = steering(
        "HelmRelease",
        "db",
        json!({"chart": {"spec": sourced}, "values": {"size": 2}, "valuesFrom": from}),
    );
    // The server fills in a label of the first, and a protocol in a list of the second that is owned as a whole.
    let mut with_defaults = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "web"}, "spec": {"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]}}),
    ];
    team.write("apps/web/more.yaml", stream(&with_defaults));
    team.write("apps/db/release.yaml", release.to_string())
        .write("apps/db/map.yaml", config_map("beside", "${ZONE}"))
        .write(
            "apps/web/map.yaml",
            config_map("web", "${ZONE} ${WORD} ${UNSET} $${ZONE}"),
        );
    let kustomization = |name: &str, needs: Value| {
        let variables = json!({"substitute": {"ZONE": "eu"}, "substituteFrom": [{"kind": "Secret", "name": "site"}]});
        let source = json!({"kind": "GitRepository", "name": "fleet"});
        let spec = json!({"path": format!("./apps/{name}"), "sourceRef": source, "targetNamespace": namespace, "postBuild": variables, "dependsOn": needs});
        steering("Kustomization", name, spec)
    };
    let labels = |name: &str| json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": namespace});
    with_defaults
        .iter_mut()
        .for_each(|it| it["metadata"]["labels"] = labels("web"));
    fleet.apply_as("kustomize-controller", &with_defaults);
    server.kubectl("create secret generic site --from-literal WORD=hunter2hunter2");
    server.kubectl("create configmap defaults --from-literal 'values.yaml={size: 1, zone: eu}'");
    fleet.apply_as(
        "kustomize-controller",
        &[
            steering("GitRepository", "fleet", json!({"url": URL})),
            steering("HelmRepository", "team", json!({"url": site.url()})),
            steering(
                "Kustomization",
                "bucket",
                json!({"sourceRef": {"kind": "Bucket", "name": "files"}}),
            ),
            kustomization("db", json!([])),
            kustomization("web", json!([{"name": "db"}])),
            release,
            marked("beside", "eu", "labels", labels("db")),
            marked("web", "eu hunter2hunter2  ${ZONE}", "labels", labels("web")),
        ],
    );
    helm_in(
        server,
        &site.files,
        "install db ./db --set size=2,zone=eu,login.word=hunter2hunter2",
    )
    .exits(0);

    let requests = server.requests_during(|| {
        let imported = fleet
            .run("import --repository .")
            .exits(0)
            .never_says("hunter2");
        imported.says(&format!("Kustomization {namespace}/bucket: it is left out"));
    });
    assert!(!requests.iter().any(|it| it.writes()));
    let written = String::from_iter(files_under(&team.path("stack")).into_iter().map(|it| it.1));
    assert!(!written.contains("hunter2"), "{written}");
    for kept in [
        "\"../apps/web\"",
        "[component.db, component.db-resources]",
        "local.zone",
    ] {
        assert!(written.contains(kept), "{kept} in {written}");
    }
    fleet.run("fmt --check").exits(0);
    fleet.assert_no_field_changes();

    fleet.hand_over(3);
    assert_eq!(
        server.get("configmap/web")["data"]["value"],
        "eu hunter2hunter2  ${ZONE}"
    );
    let left = server.kubectl("get configmaps --output json");
    assert!(!left.contains("kustomize.toolkit.fluxcd.io"), "{left}");
    assert_eq!(
        crate::applying::fixtures::history(server, "db"),
        ["1 deployed"]
    );
}

#[test]
#[ignore = "long"]
fn long_applications_become_a_stack_that_changes_no_field_and_takes_over_once_they_are_gone() {
    let fleet = Fleet::new();
    let Fleet { server, team } = &fleet;
    write_chart(
        team,
        "chart",
        "1.0.0",
        "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}",
        "",
    );
    team.write("chart/live.yaml", "{a: file, b: file, c: file}")
        .write("plain/map.yaml", config_map("plain", "git"))
        .write(
            "plain/seed.yaml",
            hook(job("seed", ""), "pre-install", &[]).to_string(),
        )
        .write("plain/unread/map.yaml", config_map("unread", ""))
        .write("coded/main.jsonnet", "{}");
    let application = |name: &str, helm: Value| {
        let destination =
            json!({"server": "https://kubernetes.default.svc", "namespace": server.namespace});
        let ignored =
            json!([{"kind": "ConfigMap", "name": "plain", "jsonPointers": ["/data/value"]}]);
        let mut spec = json!({"source": {"repoURL": URL, "path": name, "helm": helm}, "destination": destination});
        spec["ignoreDifferences"] = if name == "plain" { ignored } else { json!([]) };
        let mut object = steering("Application", name, spec);
        object["metadata"]["finalizers"] = json!(["resources-finalizer.argocd.argoproj.io"]);
        object
    };
    let tracked = |by: &str, name: &str, value: &str| {
        marked(
            name,
            value,
            "annotations",
            json!({"argocd.argoproj.io/tracking-id": format!("{by}:/ConfigMap:NAMESPACE/{name}")}),
        )
    };
    let helm = json!({"releaseName": "shop", "valueFiles": ["live.yaml"], "values": "{b: own, c: own}", "parameters": [{"name": "c", "value": "set"}]});
    fleet.apply_as(
        "argocd-controller",
        &[
            application("chart", helm),
            application("plain", json!({})),
            application("coded", json!({})),
            tracked("chart", "shop-chart", "file own set"),
            tracked("plain", "plain", "edited"),
        ],
    );

    fleet
        .run("import --repository .")
        .exits(0)
        .says("/coded: it is left out: it is written in jsonnet");
    fleet.assert_no_field_changes();
    fleet.hand_over(2);
    assert_eq!(server.names("applications"), ["coded"]);
    assert_eq!(server.names("jobs"), [""; 0]);
    assert_eq!(server.names("configmaps"), ["plain", "shop-chart"]);
    assert_eq!(server.get("configmap/plain")["data"]["value"], "edited");
    let left = server.kubectl("get configmaps --output json");
    assert!(!left.contains("argocd.argoproj.io"), "{left}");
}

#[test]
fn pins_and_values_keep_their_meaning_no_secret_is_written_and_nothing_is_dropped_in_silence() {
    let (fleet, repository) = (Fleet::new(), Repository::new());
    let Fleet { server, team } = &fleet;
    write_chart(&repository, "chart", "1.0.0", "{{ toJson .Values }}", "");
    for (tag, value) in [("v1", "tagged"), ("v2", "newer")] {
        repository.write("maps/map.yaml", config_map("pinned", value));
        repository.release(tag);
    }
    server.kubectl("create secret generic more --from-literal 'a={mode: 0755, day: 2020-01-01}' --from-literal 'b=# none'");
    let source = json!({"kind": "GitRepository", "name": "fleet"});
    let from = ["a", "b"].map(|key| json!({"kind": "Secret", "name": "more", "valuesKey": key}));
    let chart = json!({"spec": {"chart": "chart", "sourceRef": source}});
    let patches = [
        json!({"target": {"kind": "ConfigMap"}, "patch": "[{op: add, path: /data/password, value: hunter2-one}]"}),
        json!({"patch": "{apiVersion: v1, kind: ConfigMap, metadata: {name: pinned}, data: {token: hunter2-two}}"}),
    ];
    fleet.apply_as("flux", &[
        steering("GitRepository", "fleet", json!({"url": repository.url(), "ref": {"tag": "v1"}, "ignore": "*.md"})),
        steering("Kustomization", "maps", json!({"path": "maps", "sourceRef": source, "suspend": true, "patches": patches})),
        steering("HelmRelease", "web", json!({"chart": chart, "valuesFrom": from, "values": {"password": 22222222}, "upgrade": {"disableHooks": true}})),
    ]);

    let imported = fleet
        .run(&format!("import --repository {:?}", repository.root()))
        .exits(0);
    imported
        .says("it is suspended")
        .says("that its source ignores")
        .says("`disableHooks` for only one");
    let holders = files_under(&team.path("stack"))
        .into_iter()
        .filter(|it| it.1.contains("hunter2") || it.1.contains("22222222"));
    assert_eq!(Vec::from_iter(holders.map(|it| it.0)), ["stack.vars"]);
    fleet.run(ADOPT).exits(0);
    let data = json!({"value": "tagged", "password": "hunter2-one", "token": "hunter2-two"});
    assert_eq!(
        server.get("configmap/pinned --namespace default")["data"],
        data
    );
    assert_eq!(
        server.get("configmap/web-chart")["data"]["value"],
        r#"{"day":"2020-01-01","mode":493,"password":22222222}"#
    );
}
