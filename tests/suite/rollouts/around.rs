//! What a change does to objects that it does not touch.

use serde_json::{Value, json};

use super::fixtures::*;
use super::nodes::Nodes;
use crate::support::{Outcome, Server, eventually};

const RESTART: &str = "component restart web --confirm";

#[test]
fn a_stricter_namespace_refuses_the_next_pod_of_a_workload_that_is_unchanged() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&(manifests("rules", "") + &manifests("web", "")));
    let publish = |level, container| {
        project.write("rules.yaml", stream(&[enforcing(&server.namespace, level)]));
        project.write(
            "web.yaml",
            stream(&[workload("web", &nodes.image("1"), container, none())]),
        );
    };
    publish("baseline", none());
    server.kubectl("create namespace NAMESPACE");
    project.succeeds(&format!("{APPLY} --adopt"));
    publish("restricted", confined());
    assert_finds(&project, &[]);

    publish("restricted", none());
    assert_finds(
        &project,
        &[&["PodRefused web", "\"restricted\"", "may run as root"]],
    );
    project.fails(APPLY).says("this changes Namespace");
    server.configure(
        &project,
        &(manifests("rules", "ignore_checks = [\"PodRefused\"]")
            + &manifests("web", "timeout = \"4s\"")),
    );
    project.succeeds(APPLY);
    project.fails(RESTART).says("violates PodSecurity");
}

#[test]
fn the_pod_security_standards_are_read_as_the_server_reads_them() {
    let server = Server::borrow();
    let secure = |fields| with(confined(), json!({"securityContext": fields}));
    let volume = |source| json!({"volumes": [with(json!({"name": "data"}), source)]});
    let pods = [
        (confined(), none()),
        (none(), none()),
        (
            secure(json!({"runAsNonRoot": null})),
            json!({"securityContext": {"runAsNonRoot": true}}),
        ),
        (
            secure(json!({"runAsNonRoot": false})),
            json!({"securityContext": {"runAsNonRoot": true}}),
        ),
        (secure(json!({"runAsUser": 0})), none()),
        (secure(json!({"seccompProfile": null})), none()),
        (
            secure(json!({"seccompProfile": {"type": "Unconfined"}})),
            none(),
        ),
        (
            secure(json!({"allowPrivilegeEscalation": null, "privileged": true})),
            none(),
        ),
        (secure(json!({"capabilities": {"drop": null}})), none()),
        (
            secure(json!({"capabilities": {"add": ["NET_BIND_SERVICE"]}})),
            none(),
        ),
        (secure(json!({"capabilities": {"add": ["CHOWN"]}})), none()),
        (
            secure(json!({"capabilities": {"add": ["NET_ADMIN"]}})),
            none(),
        ),
        (
            with(
                confined(),
                json!({"ports": [{"containerPort": 80, "hostPort": 80}]}),
            ),
            none(),
        ),
        (confined(), json!({"hostNetwork": true})),
        (confined(), volume(json!({"hostPath": {"path": "/srv"}}))),
        (
            confined(),
            volume(json!({"nfs": {"server": "files", "path": "/"}})),
        ),
        (confined(), volume(json!({"emptyDir": {}}))),
    ];
    let workloads =
        Vec::from_iter(pods.into_iter().enumerate().map(|(index, it)| {
            workload(&format!("pod-{index}"), "example.test/app:1", it.0, it.1)
        }));
    for level in ["baseline", "restricted"] {
        let namespace = format!("{}-{level}", server.namespace);
        let project = server.project(&manifests("all", "").replace("NAMESPACE", &namespace));
        project.write(
            "all.yaml",
            stream(&[enforcing(&namespace, level)]) + &stream(&workloads),
        );
        let refused = |saying: &str| {
            let plan = project.fails("cluster plan --adopt --output json").json();
            let findings = plan["clusters"][0]["findings"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["check"] == "PodRefused");
            let findings = findings
                .inspect(|it| assert!(it["message"].as_str().unwrap().contains(saying), "{it}"));
            Vec::from_iter(findings.map(|it| it["object"]["name"].clone()))
        };
        let foreseen = refused("will enforce");
        server.kubectl_with("create -f -", &stream(&[enforcing(&namespace, level)]));
        let account = format!("get serviceaccount default --namespace {namespace}");
        eventually("it has its account", || {
            Outcome::of(&mut server.command("kubectl", &account)).code == Some(0)
        });
        project.write("all.yaml", stream(&workloads));
        assert_eq!(foreseen, refused("violates PodSecurity"), "{level}");
    }
}

#[test]
fn a_secret_loses_a_key_that_another_component_reads() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let configure =
        |settings| server.project(&(manifests("login", "") + &manifests("web", settings)));
    let project = configure("");
    let schedule = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": batch("x", &nodes.image("1"), env_of("login", "word"), none())["spec"]}});
    let nightly = object("batch/v1", "CronJob", "nightly", json!({"spec": schedule}));
    project.write(
        "web.yaml",
        stream(&[
            workload("web", &nodes.image("1"), env_of("login", "word"), none()),
            nightly,
        ]),
    );
    project.write(
        "login.yaml",
        stream(&[secret("login", json!({"word": "a", "spare": "b"}))]),
    );
    project.succeeds(APPLY);
    project.write(
        "login.yaml",
        stream(&[secret("login", json!({"word": "a"}))]),
    );
    assert_finds(&project, &[]);

    project.write(
        "login.yaml",
        stream(&[secret("login", json!({"words": "a"}))]),
    );
    let lost = |kind| {
        [
            "MissingReference web",
            kind,
            "this plan takes away",
            "did you mean `words`?",
        ]
    };
    assert_finds(&project, &[&lost("Deployment"), &lost("CronJob")]);
    server.configure(
        &project,
        &(manifests("login", "") + &manifests("web", "timeout = \"6s\"")),
    );
    project.fails(APPLY).says("CreateContainerConfigError");
}

#[test]
fn what_is_in_use_is_kept_until_nothing_uses_it() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&(both("") + &manifests("web", "")));
    let using = |names: &[&str]| {
        let sources: Value = names
            .iter()
            .map(|it| json!({"configMapRef": {"name": it}}))
            .collect();
        project.write(
            "web.yaml",
            stream(&[workload(
                "web",
                &nodes.image("1"),
                json!({"envFrom": sources}),
                none(),
            )]),
        );
    };
    using(&BOTH);
    publish_both(&project, |it| {
        vec![config_map(it, ""), config_map(&format!("{it}-other"), "")]
    });
    project.succeeds(APPLY);

    publish_both(&project, |it| vec![config_map(&format!("{it}-other"), "")]);
    let kept: [&[&str]; 2] = [&["StillInUse plain", "/web"], &["StillInUse chart", "/web"]];
    assert_finds(&project, &kept);
    project.succeeds(APPLY).never_says("Deleted or replaced");
    assert_finds(&project, &kept);
    assert_settled(&project);
    project.succeeds(RESTART);

    server.configure(&project, &manifests("web", ""));
    project.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["chart", "plain"]);
    project
        .fails("component delete plain --confirm")
        .says("is still in use");

    using(&["plain"]);
    project.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["plain"]);

    let ignoring = manifests("plain", "ignore_checks = [\"StillInUse\"]");
    server.configure(
        &project,
        &(ignoring + &manifests("web", "timeout = \"6s\"")),
    );
    project.succeeds(APPLY);
    assert_eq!(server.names("configmaps"), ["plain-other"]);
    project.fails(RESTART).says("CreateContainerConfigError");
}

#[test]
fn a_service_would_lose_its_pods() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&manifests("web", ""));
    let publish = |selected: &str, labelled: &str| {
        let labels = json!({"spec": {"template": {"metadata": {"labels": {"tier": labelled}}}}});
        let service = object(
            "v1",
            "Service",
            "web",
            json!({"spec": {"selector": {"tier": selected}, "ports": [{"port": 80}]}}),
        );
        project.write(
            "web.yaml",
            stream(&[
                with(workload("web", &nodes.image("1"), none(), none()), labels),
                service,
            ]),
        );
    };
    let has_endpoints = || {
        server
            .kubectl("get endpointslices --output jsonpath={.items[*].endpoints[*].addresses}")
            .contains("10.99")
    };
    publish("front", "front");
    project.succeeds(APPLY);
    eventually("it has endpoints", has_endpoints);
    publish("edge", "edge");
    assert_finds(&project, &[]);
    publish("edge", "front");
    assert_finds(
        &project,
        &[&["NoEndpoints web", "tier=edge", "will have tier=front"]],
    );

    publish("front", "edge");
    assert_finds(
        &project,
        &[&["NoEndpoints web", "tier=front", "will have tier=edge"]],
    );
    project.succeeds(APPLY);
    eventually("it has no endpoints", || !has_endpoints());
    publish("edge", "edge");
    assert_finds(&project, &[]);
    project.succeeds(APPLY);
    eventually("it has endpoints again", has_endpoints);
}

#[test]
fn ingresses_claims_and_autoscalers_name_what_is_not_there() {
    let server = Server::borrow();
    let project = server.project(&manifests("web", "wait = false"));
    let ingress = |class: &str, service: &str, port: u16| {
        let backend = json!({"service": {"name": service, "port": {"number": port}}});
        object(
            "networking.k8s.io/v1",
            "Ingress",
            "web",
            json!({"spec": {"ingressClassName": class, "defaultBackend": backend}}),
        )
    };
    let scaler = |target: &str| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            json!({"spec": {"scaleTargetRef": target, "maxReplicas": 2}}),
        )
    };
    let service = |target: &str| {
        object(
            "v1",
            "Service",
            "web",
            json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": target}]}}),
        )
    };
    let claim = |class: &str| {
        with(
            volume_claim("data"),
            json!({"spec": {"storageClassName": class}}),
        )
    };
    let own = server.namespace.as_str();
    let volume = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": own, "hostPath": {"path": "/srv"}});
    let setting = stream(&[
        workload(
            "web",
            "example.test/app:1",
            json!({"ports": [{"name": "http", "containerPort": 80}]}),
            none(),
        ),
        object(
            "networking.k8s.io/v1",
            "IngressClass",
            own,
            json!({"spec": {"controller": "example.com/proxy"}}),
        ),
        object("v1", "PersistentVolume", own, json!({"spec": volume})),
    ]);
    let publish = |objects: &[Value]| {
        project.write("web.yaml", setting.clone() + &stream(objects));
    };

    publish(&[
        ingress("nowhere", "web", 8080),
        scaler("wbe"),
        service("htpp"),
        claim("absent"),
    ]);
    let missing = "MissingReference web";
    assert_finds(
        &project,
        &[
            &[missing, "IngressClass nowhere"],
            &[missing, "the port `8080`"],
            &[missing, "HorizontalPodAutoscaler", "did you mean `web`?"],
            &[missing, "`htpp`", "did you mean `http`?"],
            &[missing, "StorageClass absent"],
        ],
    );
    publish(&[
        ingress(own, "web", 80),
        scaler("web"),
        service("http"),
        claim(own),
    ]);
    assert_finds(&project, &[]);
    project.succeeds(APPLY);
    publish(&[ingress(own, "web", 80), scaler("web"), claim(own)]);
    assert_finds(
        &project,
        &[&[missing, "Ingress", "which this plan deletes"]],
    );
}

#[test]
fn a_rehearsal_has_the_same_checks() {
    let project = crate::support::Project::new(&format!(
        "cluster \"local\" {{\n{}}}",
        manifests("web", "").replace("NAMESPACE", "shop")
    ));
    let pod = json!({"priorityClassName": "of-the-platform", "serviceAccountName": "absent"});
    project.write(
        "web.yaml",
        stream(&[workload(
            "web",
            "example.test/app:1",
            env_from("settings"),
            pod,
        )]),
    );
    let rehearsal = project
        .fails("cluster rehearse --output json")
        .says("ConfigMap shop/settings");
    let checks = Vec::from_iter(
        findings_in(&rehearsal)
            .into_iter()
            .map(|it| it.split(' ').next().unwrap().to_owned()),
    );
    assert_eq!(checks, ["PodRefused", "MissingReference"]);
}
