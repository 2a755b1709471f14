//! Plans by those who may only read, and an administrator's apply of them.

use serde_json::{Value, json};

use super::*;
use crate::applying::fixtures::*;

fn reader<'a>(server: &'a Server) -> Account<'a> {
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": rules});
    server.kubectl_with("apply --filename -", &role.to_string());
    Account::new(server, "reader").bound_to("reader")
}

/// The server stores its quantity, its `false` and its port otherwise than they are written.
fn objects(owner: &str, value: &str) -> Vec<Value> {
    let mut workload = deployment(owner, Some(0));
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["hostNetwork"] = false.into();
    pod["containers"][0]["resources"] = json!({"requests": {"cpu": "1000m"}});
    pod["containers"][0]["ports"] = json!([{"containerPort": 80}]);
    pod["containers"][0]["env"] =
        json!([{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": owner}, "stringData": {"a": "b"}});
    vec![
        workload,
        secret,
        config_map(owner, value),
        job(owner, value),
    ]
}

fn installed(server: &Server) -> Project {
    let project = Project::empty();
    configure(&project, server, &both(""));
    publish_both(&project, |it| {
        [
            objects(it, "old"),
            vec![config_map(&format!("{it}-gone"), "")],
        ]
        .concat()
    });
    as_administrator(server, &project, APPLY).exits(0);
    project
}

fn apply_reviewed(server: &Server, project: &Project, plan: &Outcome) -> Outcome {
    let digest = plan.json()["digest"].as_str().unwrap().to_owned();
    as_administrator(server, project, &format!("{APPLY} --expect-plan {digest}"))
}

#[test]
#[ignore = "long"]
fn long_a_reader_sees_every_change_and_an_administrator_applies_that_plan() {
    let server = Server::borrow();
    let project = installed(&server);
    for (account, rights) in [
        (reader(&server), "ReadOnly"),
        (
            Account::new(&server, "viewer").bound_to("view"),
            "NoSecrets",
        ),
    ] {
        account
            .run(&project, "cluster plan --detailed-exitcode")
            .exits(0);
        publish_both(&project, |it| {
            [
                objects(it, rights),
                vec![config_map(&format!("{it}-{}", rights.to_lowercase()), "")],
            ]
            .concat()
        });
        let plan = account
            .run(&project, "cluster plan -o json")
            .exits(0)
            .says("has not checked");
        let whole = as_administrator(&server, &project, "cluster plan -o json").exits(0);
        assert_eq!(changes_in(&plan), changes_in(&whole));
        let cluster = &plan.json()["clusters"][0];
        assert_eq!(cluster["rights"], rights);
        let changes = cluster["changes"].as_array().unwrap().iter();
        let mut written = changes.filter(|it| it["action"] != "Delete");
        assert!(written.clone().all(|it| it["checked"] == false));
        let update = written.find(|it| it["action"] == "Update").unwrap();
        assert_eq!(update["fields"].as_array().unwrap().len(), 1, "{update}");
        account.run(&project, APPLY).exits(1);

        let reviewed = project.read("plain.yaml");
        project.write(
            "plain.yaml",
            reviewed.replace("\"a\":\"b\"", "\"a\":\"unreviewed\""),
        );
        apply_reviewed(&server, &project, &plan)
            .exits(1)
            .says("no longer the one that was reviewed");
        project.write("plain.yaml", reviewed);
        apply_reviewed(&server, &project, &plan).exits(0);
        assert_eq!(server.get("configmap/chart")["data"]["value"], rights);
    }
}

#[test]
fn without_secrets_a_plan_names_what_it_cannot_see_and_status_works() {
    let server = Server::borrow();
    let project = installed(&server);
    let viewer = Account::new(&server, "viewer").bound_to("view");
    let plan = viewer
        .run(&project, "cluster plan")
        .exits(0)
        .says("you may not read Secrets");
    plan.says(&format!(
        "Secret {}/chart, its Helm release",
        server.namespace
    ))
    .says("No changes, apart from");
    viewer
        .run(&project, "status")
        .exits(0)
        .says("2 of 2 components are ready")
        .says("you may not read Secret");

    publish_both(&project, |it| {
        objects(it, "old")
            .into_iter()
            .filter(|it| it["kind"] != "Secret")
            .collect()
    });
    let plan = viewer.run(&project, "cluster plan -o json").exits(0);
    assert!(changes_in(&plan).contains(&"chart Delete Secret/chart".to_owned()));
    apply_reviewed(&server, &project, &plan).exits(0);
    assert!(server.get("secret/chart").is_null());
}

#[test]
fn a_replacement_that_only_the_server_could_foresee_is_not_applied_as_reviewed() {
    let (server, project) = (Server::borrow(), Project::empty());
    configure(&project, &server, &manifests("app", ""));
    let class = |value: u32| {
        let name = json!({"name": server.namespace});
        stream(&[
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": name, "value": value}),
        ])
    };
    project.write("app.yaml", class(1));
    as_administrator(&server, &project, APPLY).exits(0);
    project.write("app.yaml", class(2));
    let plan = reader(&server)
        .run(&project, "cluster plan -o json")
        .exits(0);
    let command = format!(
        "{APPLY} --allow-replace --expect-plan {}",
        plan.json()["digest"]
    );
    as_administrator(&server, &project, &command)
        .exits(1)
        .says("made with fewer rights");
    assert_eq!(server.get("priorityclass/NAMESPACE")["value"], 1);
}

#[test]
fn health_tells_a_missing_right_from_a_server_that_is_down() {
    let (server, project) = (Server::borrow(), Project::empty());
    configure(&project, &server, "");
    let health = Account::new(&server, "nobody").run(&project, "health --output json");
    let ready = &health.exits(1).json()["clusters"][0]["conditions"][0];
    assert_eq!(
        [&ready["status"], &ready["reason"]],
        ["Unknown", "Forbidden"]
    );
}

/// OpenTofu is real, and the bucket is a mock that lets its user only read.
#[test]
fn a_first_plan_needs_no_right_to_write_to_a_gcs_bucket() {
    let bucket = crate::support::http::serve(|exchange| {
        let json = [("content-type", "application/json")];
        match (&*exchange.method, exchange.path.contains("/o?")) {
            ("GET", true) => exchange.respond(200, &json, "{}"),
            ("GET", false) => exchange.respond(
                404,
                &json,
                r#"{"error": {"code": 404, "message": "Not Found"}}"#,
            ),
            _ => exchange.respond(
                403,
                &json,
                r#"{"error": {"code": 403, "message": "Forbidden"}}"#,
            ),
        }
    });
    let endpoint = format!("http://127.0.0.1:{}/storage/v1/", bucket.port);
    let project = Project::new(&format!(
        "backend \"gcs\" {{\n bucket = \"states\"\n access_token = \"test\"\n storage_custom_endpoint = {endpoint:?}\n}}\ncluster \"./own\" {{}}"
    ));
    project.write("own/platform.hcl", "provides = \"kubeconfig\"");
    project.write("own/terraform/main.tf", "resource \"terraform_data\" \"it\" {}\noutput \"kubeconfig\" { value = terraform_data.it.id }");
    let mut command = project.command("cluster plan --infrastructure-only");
    command.env(
        "STORAGE_EMULATOR_HOST",
        format!("127.0.0.1:{}", bucket.port),
    );
    Outcome::of(&mut command).exits(0).says("terraform_data.it");
}
