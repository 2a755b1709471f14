//! What will be made is not missing, and what cannot be known is not wrong.

use serde_json::json;

use super::fixtures::*;
use super::nodes::Nodes;
use crate::support::{Project, Server, eventually};

const IMAGE: &str = "example.test/app:1";

#[test]
fn what_a_hook_an_operator_or_another_component_makes_is_not_missing() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&(release("app", "app", "") + &manifests("other", "")));
    let rule =
        json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]});
    let maker = batch(
        "make",
        IMAGE,
        json!({"args": ["create", "secret", "--name=tls-pair"]}),
        none(),
    );
    for (user, near, elsewhere) in [
        (
            env_of("tls-pair", "key"),
            Some(hook(maker, "pre-install", &[])),
            None,
        ),
        (
            env_of("tls-pair", "key"),
            Some(object(
                "rbac.authorization.k8s.io/v1",
                "Role",
                "maker",
                rule,
            )),
            None,
        ),
        (
            env_of("database-app", "uri"),
            None,
            Some(widgets.widget("v1", "database", none())),
        ),
        (
            env_of("login", "word"),
            None,
            Some(widgets.widget("v1", "external", json!({"target": "login"}))),
        ),
        (
            env_of("login", "word"),
            None,
            Some(secret("login", json!({"word": "a"}))),
        ),
    ] {
        let (web, definition) = (
            workload("web", IMAGE, user, none()),
            widgets.definition(&["v1"], &["target"]),
        );
        write_chart(
            &project,
            "app",
            "1.0.0",
            &stream(std::slice::from_ref(&web)),
        );
        project.write("other.yaml", stream(std::slice::from_ref(&definition)));
        assert_finds(&project, &[&["MissingReference app"]]);
        write_chart(
            &project,
            "app",
            "1.0.0",
            &stream(&Vec::from_iter(near.into_iter().chain([web]))),
        );
        project.write(
            "other.yaml",
            stream(&Vec::from_iter(elsewhere.into_iter().chain([definition]))),
        );
        assert_finds(&project, &[]);
    }
}

#[test]
fn a_rule_that_the_same_plan_lifts_or_meets_refuses_nothing() {
    let server = Server::borrow();
    let nodes = Nodes::start(&server);
    let project = server.project(&manifests("all", ""));
    project.write(
        "all.yaml",
        stream(&[enforcing(&server.namespace, "restricted"), quota("1")]),
    );
    project.succeeds(APPLY);
    let range =
        json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "600m"}}]}});
    let optional = json!({"envFrom": [{"secretRef": {"name": "absent", "optional": true}}]});
    let pod = json!({"serviceAccountName": "new", "priorityClassName": server.namespace, "volumes": [{"name": "unused", "configMap": {"name": "absent"}}]});
    project.write(
        "all.yaml",
        stream(&[
            enforcing(&server.namespace, "baseline"),
            quota("2"),
            object("v1", "LimitRange", "range", range),
            object("v1", "ServiceAccount", "new", none()),
            object(
                "scheduling.k8s.io/v1",
                "PriorityClass",
                &server.namespace,
                json!({"value": 1}),
            ),
            with(
                workload("web", &nodes.image("1"), optional, pod),
                json!({"spec": {"replicas": 2}}),
            ),
        ]),
    );
    assert_finds(&project, &[]);
    project.succeeds(APPLY);
}

#[test]
fn where_nodes_may_come_or_there_are_none_no_pod_is_unschedulable() {
    let server = Server::borrow();
    let project = server.project(&manifests("web", ""));
    let select = |image: &str, key: &str, value: &str| {
        project.write(
            "web.yaml",
            stream(&[workload(
                "web",
                image,
                none(),
                json!({"nodeSelector": {key: value}}),
            )]),
        );
    };
    select(IMAGE, "pool", "large");
    assert_finds(&project, &[]);
    let nodes = Nodes::start(&server);
    select(&nodes.image("1"), "pool", "large");
    assert_finds(&project, &[&["Unschedulable web"]]);

    server.kubectl("create configmap cluster-autoscaler-status --namespace kube-system");
    let with_an_autoscaler = findings(&project);
    server.kubectl("delete configmap cluster-autoscaler-status --namespace kube-system");
    assert_eq!(with_an_autoscaler, [""; 0]);

    let platform = "description = \"Grows.\"\nprovides = \"kubeconfig\"\ncapabilities {\n growing_pools = [{ pool = \"large\" }]\n}\n";
    let output = format!(
        "output \"kubeconfig\" {{\n value = file({:?})\n sensitive = true\n}}\n",
        server.kubeconfig()
    );
    project
        .write("cloud/platform.hcl", platform)
        .write("cloud/terraform/main.tf", output);
    let block = manifests("web", "").replace("NAMESPACE", &server.namespace);
    project.write(
        "stack.hcl",
        format!("backend \"local\" {{}}\ncluster \"./cloud\" {{\n{block}}}\n"),
    );
    project.succeeds("cluster apply --confirm --skip-components");
    assert_finds(&project, &[]);
    select(
        &nodes.image("1"),
        "node.kubernetes.io/instance-type",
        "huge",
    );
    assert_finds(&project, &[]);
    select(&nodes.image("1"), "pool", "small");
    assert_finds(&project, &[&["Unschedulable web"]]);
}

#[test]
fn the_built_in_platforms_say_which_pools_grow() {
    let project = Project::new(
        r#"cluster "gke" {
          project          = "example-project"
          region           = "europe-west1"
          management_cidrs = ["192.0.2.0/24"]
          worker_pool "fixed" { labels = { pool = "fixed" } }
          worker_pool "large" {
            labels        = { pool = "large" }
            maximum_count = 5
          }
          component "probe" { source = "./probe" }
        }"#,
    );
    let names = "{% for pool in cluster.capabilities.growing_pools %}-{{ pool.pool }}{% endfor %}";
    project.write(
        "probe/component.hcl",
        "description = \"Shows the pools.\"\n",
    );
    project.write(
        "probe/manifests/pools.yaml.tera",
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: grows{names}\n"),
    );
    project
        .succeeds("component render-manifest probe")
        .says("name: grows-large\n");
}

#[test]
fn a_permission_that_is_lacking_makes_no_finding_and_misses_no_restart() {
    let server = Server::borrow();
    let project = server.project(&manifests("web", "wait = false"));
    let publish = |value: &str, account: &str| {
        let web = workload("web", IMAGE, env_from("settings"), none());
        let other = workload(
            "other",
            IMAGE,
            env_of("unreadable", "word"),
            json!({"serviceAccountName": account}),
        );
        project.write(
            "web.yaml",
            stream(&[config_map("settings", value), web, other]),
        );
    };
    publish("first", "default");
    project.succeeds(APPLY);
    let user = &server.namespace;
    server.kubectl("create role narrow --verb get,create,patch --resource deployments,configmaps");
    server.kubectl("create rolebinding narrow --role narrow --user NAMESPACE");
    server.kubectl("create rolebinding NAMESPACE --namespace stackctl-system --clusterrole admin --user NAMESPACE");
    server.kubectl("create clusterrole NAMESPACE --verb get --resource namespaces");
    server.kubectl("create clusterrolebinding NAMESPACE --clusterrole NAMESPACE --user NAMESPACE");
    let mut kubeconfig =
        stackctl::kubernetes::single_context(&[server.kubeconfig()], None).unwrap();
    kubeconfig["users"][0]["user"]["as"] = user.as_str().into();
    project.write("narrow", kubeconfig.to_string());
    project.write(
        "stack.hcl",
        project
            .read("stack.hcl")
            .replace(&format!("{:?}", server.kubeconfig()), "\"narrow\""),
    );

    publish("second", "unreadable");
    eventually("the roles are in force", || {
        project.run("cluster plan").code == Some(0)
    });
    assert_finds(&project, &[]);
    project.succeeds("cluster plan").says("/web restarts");
}

#[test]
fn each_distinct_pod_is_tried_once_and_only_if_pods_start() {
    let server = Server::borrow();
    let project = server.project(&manifests("all", "wait = false"));
    let web = workload("web", IMAGE, none(), none());
    let twin = with(web.clone(), json!({"metadata": {"name": "twin"}}));
    let probes = |objects: &[serde_json::Value]| {
        project.write("all.yaml", stream(objects));
        let requests = server.requests_during(|| drop(project.succeeds("cluster plan")));
        assert!(requests.iter().all(|it| !it.writes()));
        requests
            .iter()
            .filter(|it| it.verb == "create" && it.path.contains("/pods"))
            .count()
    };
    assert_eq!(
        probes(&[
            web.clone(),
            twin,
            workload("other", IMAGE, none(), none()),
            deployment("parked", Some(0)),
            with(
                workload(
                    "paused",
                    IMAGE,
                    none(),
                    json!({"serviceAccountName": "absent"})
                ),
                json!({"spec": {"paused": true}})
            )
        ]),
        2
    );
    project.succeeds(APPLY);
    assert_eq!(
        probes(&[with(web, json!({"metadata": {"labels": {"team": "a"}}}))]),
        0
    );
}

#[test]
fn a_policy_sees_the_pod_as_its_controller_and_this_plan_will_make_it() {
    let server = Server::borrow();
    let (own, project) = (
        &server.namespace,
        server.project(&manifests("all", "wait = false")),
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let validations = [
        "['pod-template-hash', 'job-name', 'statefulset.kubernetes.io/pod-name'].exists(it, it in object.metadata.labels)",
        "object.spec.containers.all(it, has(it.resources.limits)) || params.data.value == 'lenient'",
    ];
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": validations.map(|it| json!({"expression": it})),
    });
    let binding = json!({
        "policyName": own,
        "validationActions": ["Deny"],
        "paramRef": {"name": "mode", "namespace": own, "parameterNotFoundAction": "Deny"},
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": own}}},
    });
    project.write("all.yaml", stream(&[config_map("mode", "strict")]));
    project.succeeds(APPLY);
    let rules = [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ];
    server.kubectl_with(
        "create -f -",
        &stream(&rules.map(|(kind, spec)| {
            object(
                "admissionregistration.k8s.io/v1",
                kind,
                own,
                json!({"spec": spec}),
            )
        })),
    );
    let publish = |mode: &str, container: serde_json::Value, more: &[serde_json::Value]| {
        let of_kind = |name, kind| {
            with(
                workload(name, IMAGE, container.clone(), none()),
                json!({"kind": kind}),
            )
        };
        let all = [
            config_map("mode", mode),
            of_kind("web", "Deployment"),
            of_kind("set", "StatefulSet"),
            batch("once", IMAGE, container.clone(), none()),
        ];
        project.write("all.yaml", stream(&all) + &stream(more));
    };
    publish("strict", none(), &[]);
    eventually("the policy is in force", || {
        findings(&project)
            .iter()
            .filter(|it| it.contains("lenient"))
            .count()
            == 3
    });
    publish(
        "strict",
        json!({"resources": {"limits": {"cpu": "1"}}}),
        &[],
    );
    assert_finds(&project, &[]);
    publish("lenient", none(), &[]);
    assert_finds(&project, &[]);
    let range = json!({"spec": {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}});
    publish(
        "strict",
        none(),
        &[object("v1", "LimitRange", "range", range)],
    );
    assert_finds(&project, &[]);
}
