use serde_json::{Value, json};

use super::{PLAN_JSON, change_to};
use crate::applying::fixtures::*;
use crate::support::{Project, Server};

/// A Deployment and 27 ConfigMaps, each labelled with the version.
fn application(version: &str, arguments: &[&str]) -> Vec<Value> {
    let mut web = deployment("web", Some(0));
    web["spec"]["template"]["spec"]["containers"][0] = json!({
        "name": "main",
        "image": format!("example.test/app:{version}"),
        "args": arguments,
        "ports": [{"containerPort": 8080}],
    });
    let maps = (0..27).map(|index| config_map(&format!("map-{index}"), ""));
    let mut objects: Vec<_> = maps.chain([web]).collect();
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"app.kubernetes.io/version": version});
    }
    objects
}

/// Without what differs from one run of the test to the next.
fn text(project: &Project, server: &Server, arguments: &str) -> String {
    let plan = project.succeeds(arguments).stdout;
    let (plan, _) = plan.rsplit_once("\nDigest: ").unwrap();
    let port = regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap();
    port.replace(plan, "server")
        .replace(&server.namespace, "ns")
}

#[test]
fn a_new_object_shows_what_matters_and_a_change_that_repeats_is_said_once() {
    let server = Server::borrow();
    let project = server.project(&(release("app", "app", "") + &manifests("same", "")));
    let publish =
        |version, objects: &[Value]| write_chart(&project, "app", version, &stream(objects));
    let role = |resources: &[&str]| {
        let rule = |name| json!({"apiGroups": [""], "resources": [name], "verbs": ["get"]});
        let rules: Value = resources.iter().map(rule).collect();
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "web"}, "rules": rules})
    };
    let ingress = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": "web"},
        "spec": {"rules": [{"host": "shop.example.test"}]},
    });
    project.write("same.yaml", stream(&[ingress]));
    publish(
        "1.0.0",
        &[
            application("1.0.0", &["-a", "-b"]),
            vec![role(&["pods"]), config_map("old", "")],
        ]
        .concat(),
    );
    let first = text(&project, &server, "cluster plan");
    for expected in [
        "+ Deployment ns/web\n        image: example.test/app:1.0.0\n        replicas: 0\n        ports: 8080\n",
        "+ Role ns/web\n        rule: get on pods\n",
        "hosts: shop.example.test\n",
    ] {
        assert!(first.contains(expected), "{expected} in {first}");
    }
    project.succeeds(APPLY);

    publish(
        "1.1.0",
        &[
            application("1.1.0", &["-new", "-a", "-b"]),
            vec![role(&["secrets", "pods"])],
        ]
        .concat(),
    );
    let expected = r#"Cluster default (self-managed)
  # context default, at https://server
  Component app 1.0.0 -> 1.1.0: update
    # the Helm release ns/app is upgraded from revision 1
    ~ Role ns/web
        + rules[]: get on secrets
    ~ Deployment ns/web
        ~ spec.template.spec.containers[main].image: "example.test/app:1.0.0" -> "example.test/app:1.1.0"
        + spec.template.spec.containers[main].args[]: "-new"
    - ConfigMap ns/old
    ~ 28 objects (27 ConfigMap, 1 Deployment)
        ~ metadata.labels["app.kubernetes.io/version"]: "1.0.0" -> "1.1.0"
  Plan: 0 to create, 29 to update, 0 to replace, 1 to delete.

CLUSTER   COMPONENT   ACTION      VERSION          CREATE   UPDATE   REPLACE   DELETE
default   app         update      1.0.0 -> 1.1.0   0        29       0         1
default   same        unchanged                    0        0        0         0

Deleted or replaced
  - ConfigMap ns/old, of component app
"#;
    assert_eq!(text(&project, &server, "cluster plan"), expected);
    let summary = text(&project, &server, "cluster plan --summary");
    assert_eq!(summary.matches("\n    ~ ").count(), 29, "{summary}");
    assert!(!summary.contains("labels") && summary.contains("ns/map-26"));
    let verbose = text(&project, &server, "cluster plan --verbose");
    assert_eq!(verbose.matches("metadata.labels").count(), 28, "{verbose}");

    let plan = project.succeeds(PLAN_JSON).json();
    let labels = |side: &str| &change_to(&plan, "map-3")[side]["metadata"]["labels"];
    assert_eq!(labels("before")["app.kubernetes.io/version"], "1.0.0");
    assert_eq!(labels("after")["app.kubernetes.io/version"], "1.1.0");
    assert_eq!(change_to(&plan, "old")["before"]["kind"], "ConfigMap");
    assert_eq!(change_to(&plan, "old")["after"], Value::Null);
}

#[test]
fn an_adoption_shows_what_changes_beside_the_marks() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    let mut objects = application("1.0.0", &["-a"]);
    server.kubectl_with("create -f -", &stream(&objects));
    objects[27]["spec"]["replicas"] = 3.into();
    let project = server.project(&manifests("app", ""));
    project.write("app.yaml", stream(&objects));
    let plan = text(&project, &server, "cluster plan --adopt");
    assert!(
        plan.contains("~ Deployment ns/web\n        ~ spec.replicas: 0 -> 3\n"),
        "{plan}"
    );
    assert!(plan.contains("all 28 objects: adopted"), "{plan}");
    assert_eq!(plan.matches("stackctl/owner").count(), 1, "{plan}");
}

#[test]
#[ignore = "long"]
fn long_markdown_leads_with_every_cluster_and_shares_its_room_among_them() {
    let server = Server::borrow();
    let stack = format!(
        r#"cluster "self-managed" {{
          for_each     = ["first", "second"]
          cluster_name = each.key
          kubeconfig   = {:?}
          shared       = true
          component "large" {{
            source    = "manifests"
            namespace = "not-there-${{each.key}}"
            files     = ["large.yaml"]
          }}
          component "small" {{
            source    = "manifests"
            namespace = "not-there-${{each.key}}"
            files     = ["small.yaml"]
            version   = "1 | `x` <b>\u001b[2J"
          }}
        }}"#,
        server.kubeconfig()
    );
    let project = Project::new(&stack);
    let large = (0..400).map(|index| config_map(&format!("map-{index}-{}", "x".repeat(150)), ""));
    project.write("large.yaml", stream(&large.collect::<Vec<_>>()));
    project.write(
        "small.yaml",
        stream(&[config_map("small", "safe\u{202e}txt.exe")]),
    );
    let markdown = project.succeeds("cluster plan --output markdown").stdout;
    assert!(
        (50_000..=61_000).contains(&markdown.len()),
        "{}",
        markdown.len()
    );
    let (overview, folds) = markdown.split_once("<details>").unwrap();
    for cluster in ["first", "second"] {
        assert!(
            overview.contains(&format!("| `{cluster}` | `large` | install |")),
            "{overview}"
        );
        assert!(folds.contains(&format!("ConfigMap not-there-{cluster}/map-0-")));
        assert!(folds.contains(&format!("ConfigMap not-there-{cluster}/small")));
    }
    assert!(
        overview.contains(r"| `` 1 \| `x` <b>\u001b[2J `` |"),
        "{overview}"
    );
    assert!(!folds.contains("<b>") && folds.matches("a comment has no room").count() == 2);
    assert!(folds.lines().last().unwrap().starts_with("Digest: `"));

    for arguments in [
        "cluster plan --verbose",
        PLAN_JSON,
        "component list",
        "graph",
    ] {
        let outcome = project.succeeds(arguments);
        outcome.never_says("\u{1b}").never_says("\u{202e}");
    }
    let plan = project.succeeds(PLAN_JSON).json();
    assert_eq!(
        change_to(&plan, "small")["after"]["data"]["value"],
        "safe\u{202e}txt.exe"
    );
}
