//! The roles that `cluster permissions` prints.

use serde_json::{Value, json};

use super::*;
use crate::applying::fixtures::*;
use crate::support::eventually;

fn publish(project: &Project, server: &Server, value: &str) {
    let (widgets, rbac) = (Widgets::on(server), "rbac.authorization.k8s.io");
    let object = |kind: &str, mut fields: Value| {
        let head = json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": {"name": server.namespace}});
        json_patch::merge(&mut fields, &head);
        fields
    };
    let rules = json!([{"apiGroups": [value], "resources": ["*"], "verbs": ["*"]}]);
    let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": server.namespace}, "subjects": [{"kind": "User", "name": value}]});
    let mut workload = deployment("web", Some(0));
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"value": value});
    let plain = [
        widgets.definition(&["v1"], &["size"]),
        widgets.widget("v1", "one", json!({"size": value})),
        object("ClusterRole", json!({"rules": rules})),
        object("RoleBinding", binding),
        volume_claim("data"),
    ];
    project.write("plain.yaml", stream(&plain));
    let templates = [
        workload,
        config_map("chart", value),
        hook(job("hook", value), "pre-upgrade", &[]),
    ];
    write_chart(project, "chart", "1.0.0", &stream(&templates));
}

#[test]
#[ignore = "long"]
fn long_the_planning_role_gets_the_administrators_plan_and_can_write_nothing() {
    let (server, project) = (Server::borrow(), Project::empty());
    let login = "component \"login\" {\n source = \"secret\"\n namespace = \"NAMESPACE\"\n generate = { a = {} }\n}\n";
    configure(&project, &server, &(both("wait = false") + login));
    publish(&project, &server, "one");
    let applier = Account::new(&server, "applier").allowed_to("apply", &project);
    let planner = Account::new(&server, "planner").allowed_to("plan", &project);
    eventually("the policy is in force", || {
        let written = planner.kubectl("create configmap probe --namespace default");
        server.kubectl("delete configmap probe --namespace default --ignore-not-found");
        written.stderr.contains("may only plan")
    });
    for value in ["one", "two"] {
        publish(&project, &server, value);
        let plan = planner
            .run(&project, "cluster plan -o json")
            .exits(0)
            .json();
        assert_eq!(
            plan,
            as_administrator(&server, &project, "cluster plan -o json").json()
        );
        applier
            .run(
                &project,
                &format!("{APPLY} --expect-plan {}", plan["digest"]),
            )
            .exits(0)
            .never_says("warning");
    }

    publish(&project, &server, "three");
    planner.run(&project, APPLY).exits(1);
    let version = |it: &str| server.get(it)["metadata"]["resourceVersion"].clone();
    let widget = format!("{}/one", Widgets::on(&server).plural());
    let definition = format!("crd/{}", Widgets::on(&server).plural());
    let owned = [
        "configmap/chart",
        "secret/login",
        "clusterrole/NAMESPACE",
        "rolebinding/NAMESPACE",
        "deployment/web",
        "job/hook",
        &widget,
        &definition,
    ];
    for object in owned {
        let before = version(object);
        planner
            .kubectl(&format!("annotate {object} mine=1"))
            .exits(1)
            .says("may only plan");
        planner
            .kubectl(&format!("delete {object}"))
            .exits(1)
            .says("cannot delete");
        assert_eq!(version(object), before);
    }
    planner
        .kubectl("run stray --image example.test/app:1")
        .exits(1)
        .says("may only plan");
    assert_only_guarded_writes(&server, &planner);
    applier
        .run(&project, "component rollback chart --confirm")
        .exits(0);
    applier.run(&project, "cluster destroy --confirm").exits(0);
}

/// For every resource of every API group, the policy or RBAC stands in the way of a write.
fn assert_only_guarded_writes(server: &Server, planner: &Account) {
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview", "spec": {"namespace": "stackctl-system"}});
    let file = planner
        .home
        .write("review.json", review.to_string())
        .path("review.json");
    let answer = planner
        .kubectl(&format!(
            "create --validate=false --output json --filename {file:?}"
        ))
        .exits(0)
        .json();
    let rules = answer["status"]["resourceRules"].as_array().unwrap().iter();
    let mut count = 0;
    for rule in
        rules.filter(|it| it["verbs"] != json!(["get", "list"]) && it["verbs"] != json!(["get"]))
    {
        let group = rule["apiGroups"][0].as_str().unwrap();
        let resources = rule["resources"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(Value::as_str);
        // Every user may ask about themselves, which stores nothing.
        for resource in resources.filter(|it| !it.starts_with("selfsubject")) {
            assert!(
                group != "admissionregistration.k8s.io" && !resource.contains(['/', '*']),
                "{rule}"
            );
            let listed = server.kubectl(&format!("get {resource}.{group} --output name"));
            if let Some(object) = listed
                .lines()
                .next()
                .filter(|_| rule["verbs"].to_string().contains("patch"))
            {
                planner
                    .kubectl(&format!("label {object} mine=1"))
                    .exits(1)
                    .says("may only plan");
                count += 1;
            }
        }
    }
    assert!(count >= 8, "{answer}");
}

#[test]
fn a_webhook_is_beyond_the_planning_role_and_its_plan_is_applied_all_the_same() {
    let (server, project) = (Server::borrow(), Project::empty());
    configure(&project, &server, &manifests("app", ""));
    let webhooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": server.namespace}});
    project.write("app.yaml", stream(&[config_map("app", "one")]));
    as_administrator(&server, &project, APPLY).exits(0);
    project.write("app.yaml", stream(&[config_map("app", "two"), webhooks]));
    let planner = Account::new(&server, "planner").allowed_to("plan", &project);
    planner
        .kubectl("auth can-i create validatingwebhookconfigurations")
        .exits(1);
    let plan = planner
        .run(&project, "cluster plan -o json")
        .exits(0)
        .json();
    let changes = plan["clusters"][0]["changes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(changes.map(|it| it["checked"] == true)),
        [true, false]
    );
    as_administrator(
        &server,
        &project,
        &format!("{APPLY} --expect-plan {}", plan["digest"]),
    )
    .exits(0);
    assert_eq!(server.get("configmap/app")["data"]["value"], "two");
}

#[test]
fn an_apply_that_lacks_a_right_stops_before_its_first_change() {
    let (server, project) = (Server::borrow(), Project::empty());
    let second = manifests("second", "depends_on = [component.first]");
    configure(&project, &server, &(manifests("first", "") + &second));
    project.write("first.yaml", stream(&[config_map("first", "old")]));
    project.write("second.yaml", stream(&[config_map("second", "")]));
    let applier = Account::new(&server, "applier").allowed_to("apply", &project);
    applier.run(&project, APPLY).exits(0);

    let may_read = "create role reader --verb get,list --resource deployments";
    server.kubectl(may_read);
    server.kubectl("create rolebinding reader --role reader --group system:serviceaccounts");
    project.write("first.yaml", stream(&[config_map("first", "new")]));
    project.write(
        "second.yaml",
        stream(&[config_map("second", ""), deployment("web", Some(0))]),
    );
    (applier.run(&project, APPLY).exits(1)).says("cluster permissions --for apply");
    assert_eq!(server.get("configmap/first")["data"]["value"], "old");
}

#[test]
fn a_right_that_no_dry_run_tries_is_asked_for_before_the_first_change() {
    let (server, project) = (Server::borrow(), Project::empty());
    let blocks = manifests("first", "") + &release("app", "app", "depends_on = [component.first]");
    configure(&project, &server, &blocks);
    let publish = |value, others: &[Value]| {
        let own = [&[config_map("first", value)], others].concat();
        project.write("first.yaml", stream(&own));
        write_chart(
            &project,
            "app",
            "1.0.0",
            &stream(&[config_map("app", value)]),
        );
    };
    publish("old", &[deployment("web", Some(0))]);
    let applier = Account::new(&server, "applier").allowed_to("apply", &project);
    applier.run(&project, APPLY).exits(0);

    let name = format!("clusterrole/stackctl-apply.default.{}", applier.name);
    let mut role = server.get(&name);
    for rule in role["rules"].as_array_mut().unwrap() {
        let verbs = rule["verbs"].as_array_mut().unwrap();
        verbs.retain(|it| it != "update" && it != "delete");
    }
    server.kubectl_with("replace --filename -", &role.to_string());
    crate::support::eventually("the right is gone", || {
        applier.kubectl("auth can-i update secrets").code != Some(0)
    });
    publish("new", &[]);
    applier.run(&project, "cluster plan").exits(0);
    (applier.run(&project, APPLY).exits(1))
        .says("component `app`: you may not update Secret")
        .says("sh.helm.release.v1.app.v2")
        .says("component `first`: you may not delete Deployment");
    assert_eq!(server.get("configmap/first")["data"]["value"], "old");

    for (role, rule) in [
        (
            "releases",
            "--verb update --resource secrets --resource-name sh.helm.release.v1.app.v1 --resource-name sh.helm.release.v1.app.v2",
        ),
        (
            "web",
            "--verb delete --resource deployments --resource-name web",
        ),
    ] {
        server.kubectl(&format!("create role {role} {rule}"));
        server.kubectl(&format!(
            "create rolebinding {role} --role {role} --group system:serviceaccounts"
        ));
    }
    applier.await_right("delete deployments/web");
    applier.run(&project, APPLY).exits(0);
    assert!(server.names("deployments").is_empty());
}

#[test]
fn a_missing_right_stops_an_apply_though_the_object_awaits_an_output() {
    let (server, project) = (Server::borrow(), Project::empty());
    let uid = r#"outputs = { it = { kind = "ConfigMap", name = "fresh", path = "metadata.uid" } }"#;
    let values = "values = { value = component.first.outputs.it }";
    configure(&project, &server, &manifests("first", ""));
    project.write("first.yaml", stream(&[config_map("first", "old")]));
    let applier = Account::new(&server, "applier").allowed_to("apply", &project);
    applier.run(&project, APPLY).exits(0);

    let maps = [config_map("first", "new"), config_map("fresh", "")];
    project.write("first.yaml", stream(&maps));
    let mut web = deployment("web", Some(0));
    web["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "OF", "value": "v{{ .Values.value }}"}]);
    write_chart(&project, "app", "1.0.0", &stream(&[web]));
    configure(
        &project,
        &server,
        &(manifests("first", uid) + &release("app", "app", values)),
    );
    (applier.run(&project, APPLY).exits(1))
        .says("(known after apply)")
        .says("error: component `app`: the API server rejects Deployment");
    assert_eq!(server.get("configmap/first")["data"]["value"], "old");
}

#[test]
fn a_restart_and_an_uninstall_need_their_rights_before_the_first_change() {
    let (server, project) = (Server::borrow(), Project::empty());
    let first = manifests("first", "");
    configure(
        &project,
        &server,
        &(first.clone() + &release("app", "app", "")),
    );
    write_chart(&project, "app", "1.0.0", &stream(&[config_map("app", "")]));
    let publish = |value| {
        let mut web = deployment("web", Some(0));
        web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": "first"}}]);
        project.write("first.yaml", stream(&[config_map("first", value), web]));
    };
    publish("old");
    as_administrator(&server, &project, APPLY).exits(0);
    server.kubectl("create clusterrole NAMESPACE-reader --verb get,list --resource *.*");
    let applier = Account::new(&server, "applier").bound_to("NAMESPACE-reader");
    server.kubectl("create role maps --verb patch,delete --resource configmaps");
    server.kubectl("create rolebinding maps --role maps --group system:serviceaccounts");
    applier.await_right("patch configmaps");

    publish("new");
    configure(&project, &server, &first);
    (applier.run(&project, &format!("{APPLY} --prune")).exits(1))
        .says("`first`: you may not patch Deployment")
        .says("`app`: you may not update Secret")
        .says("`app`: you may not delete Secret")
        .says("`app`: you may not delete ConfigMap stackctl-system/");
}
