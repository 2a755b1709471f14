//! One chart goes through its life with real Helm and with stackctl. The differences that are
//! allowed for here are those that docs/reference/charts.md lists.

use serde_json::{Value, json};
use stackctl::helm::Stored;

use super::fixtures::*;
use crate::support::{Project, Server};

const ALWAYS: &str = "pre-install,post-install,pre-upgrade,post-upgrade,pre-delete,post-delete";

fn write_charts(project: &Project, widgets: &Widgets, round: usize) {
    let weighted = |name, weight, policy| {
        let annotations = [("weight", weight), ("delete-policy", policy)];
        hook(
            config_map(name, "{{ .Release.Revision }}"),
            ALWAYS,
            &annotations,
        )
    };
    let check = if round == 3 {
        failing_job("hook-job")
    } else {
        job("hook-job", "")
    };
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"user": "me"}});
    let mut objects = vec![
        config_map("main", "{{ .Values.round }} {{ .Release.IsUpgrade }}"),
        deployment("web", Some(0)),
        widgets.widget("v1", "own", json!({"size": "{{ .Values.round }}"})),
        secret,
        weighted("hook-last", "10", "before-hook-creation,hook-failed"),
        weighted("hook-b", "2", "hook-succeeded"),
        weighted("hook-a", "2", "hook-succeeded,before-hook-creation"),
        weighted("hook-first", "-5", "hook-failed"),
        hook(config_map("hook-plain", ""), ALWAYS, &[]),
        hook(
            check,
            "pre-upgrade",
            &[
                ("weight", "5"),
                ("delete-policy", "hook-succeeded,hook-failed"),
            ],
        ),
        hook(job("hook-test", ""), "test", &[]),
    ];
    objects.extend((round == 1).then(|| config_map("dropped", "")));
    write_chart(project, "app", "1.0.0", &stream(&objects));
    project.write("app/templates/NOTES.txt", "Round {{ .Values.round }}");
    project.write(
        "app/values.yaml",
        "sub: {enabled: true}\nunused: {enabled: false}",
    );
    project.write(
        "app/crds/widget.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    let mut chart = format!("apiVersion: v2\nname: app\nversion: {round}.0.0\ndependencies:\n");
    for name in ["sub", "unused"] {
        chart += &format!("- {{name: {name}, version: 1.0.0, condition: {name}.enabled}}\n");
        let kinds = Widgets {
            group: format!("{name}.{}", widgets.group),
        };
        let objects = [
            kinds.widget("v1", name, json!({})),
            hook(config_map(&format!("hook-{name}"), ""), "post-install", &[]),
        ];
        project.write(
            &format!("app/charts/{name}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: 1.0.0"),
        );
        project.write(
            &format!("app/charts/{name}/templates/all.yaml"),
            stream(&objects),
        );
        project.write(
            &format!("app/charts/{name}/crds/kind.yaml"),
            stream(&[kinds.definition(&["v1"], &["size"])]),
        );
    }
    project.write("app/Chart.yaml", chart);
}

/// Times differ, and so do the words of an error.
fn without_incidentals(value: &mut Value) {
    const TIMES: [&str; 8] = [
        "first_deployed",
        "last_deployed",
        "started_at",
        "completed_at",
        "modtime",
        "schemamodtime",
        "time",
        "creationTimestamp",
    ];
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| {
                ![
                    "uid",
                    "resourceVersion",
                    "modtime",
                    "createdAt",
                    "modifiedAt",
                    "stackctl/revision",
                ]
                .contains(&key.as_str())
            });
            for (key, field) in fields {
                match field.as_str().and_then(|text| text.split_once(" failed: ")) {
                    _ if TIMES.contains(&key.as_str()) => *field = "a time".into(),
                    Some((start, _)) => *field = start.to_owned().into(),
                    None => without_incidentals(field),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(without_incidentals),
        _ => {}
    }
}

fn own_definitions(server: &Server, widgets: &Widgets) -> Vec<String> {
    let mut names = server.names("crds");
    names.retain(|name| name.ends_with(&format!(".{}", widgets.group)));
    names
}

fn snapshot(server: &Server, widgets: &Widgets) -> Vec<Value> {
    let definitions = own_definitions(server, widgets);
    let kinds = format!(
        "configmaps,deployments,jobs,secrets,{}",
        definitions.join(",")
    );
    let mut objects = server.get(&format!("{kinds} --show-managed-fields"))["items"].take();
    let objects = objects.as_array_mut().unwrap();
    objects.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
    for object in objects.iter_mut() {
        if let Some(data) = object["data"]["release"].as_str() {
            object["data"] = json!(Stored::decode(data).unwrap());
        }
        // A Secret's values are applied as `data`, and a release's own Secret is written by us.
        let is_secret = object["kind"] == "Secret";
        let managed = object["metadata"]["managedFields"].as_array_mut().unwrap();
        managed.retain(|entry| !is_secret && entry["manager"] != "kube-controller-manager");
        object["status"].take();
        without_incidentals(object);
    }
    [objects.clone(), vec![json!(definitions)]].concat()
}

/// What happened to the hooks and to one of the release's objects, in the server's own order.
fn events_since(server: &Server, version: &Value) -> Vec<String> {
    let mut events = Vec::new();
    for (root, kind) in [("api/v1", "configmaps"), ("apis/batch/v1", "jobs")] {
        let version = version.as_str().unwrap();
        let watch = format!(
            "get --raw /{root}/namespaces/NAMESPACE/{kind}?watch=1&timeoutSeconds=1&resourceVersion={version}"
        );
        for line in server.kubectl(&watch).lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            let [name, version] = ["name", "resourceVersion"]
                .map(|key| event["object"]["metadata"][key].as_str().unwrap());
            let is_status = kind == "jobs" && event["type"] == "MODIFIED";
            if (name.starts_with("hook-") || name == "main") && !is_status {
                events.push((
                    version.parse::<u64>().unwrap(),
                    format!("{} {name}", event["type"]),
                ));
            }
        }
    }
    events.sort();
    events.into_iter().map(|(_, event)| event).collect()
}

#[test]
#[ignore = "long"]
fn long_a_charts_whole_life_is_the_same_with_stackctl_as_with_helm() {
    let server = Server::borrow();
    let (widgets, project) = (Widgets::on(&server), server.project(""));
    server.kubectl("create namespace NAMESPACE");
    let live = |change: &dyn Fn(usize) -> Option<i32>, remove: &dyn Fn()| {
        server.kubectl("create configmap start --from-literal a=b");
        let start = server.get("configmap/start")["metadata"]["resourceVersion"].take();
        let mut snapshots = Vec::new();
        for round in 1..=4 {
            write_charts(&project, &widgets, round);
            assert_eq!(change(round), Some(i32::from(round == 3)), "round {round}");
            snapshots.push(snapshot(&server, &widgets));
        }
        remove();
        snapshots.push(snapshot(&server, &widgets));
        let events = events_since(&server, &start);
        server.kubectl("delete configmaps --all");
        server.kubectl(&format!(
            "delete crd {}",
            own_definitions(&server, &widgets).join(" ")
        ));
        (snapshots, events)
    };
    let theirs = live(
        &|round| {
            helm_in(
                &server,
                &project,
                &format!("upgrade --install app ./app --wait --set-string round={round}"),
            )
            .code
        },
        &|| drop(server.helm("uninstall app --wait")),
    );
    let ours = live(
        &|round| {
            server.configure(
                &project,
                &release("app", "app", &format!("values = {{ round = \"{round}\" }}")),
            );
            let outcome = project.run(APPLY);
            println!("{}", outcome.text());
            outcome.code
        },
        &|| drop(project.succeeds("component delete app --confirm")),
    );
    assert!(theirs.1.len() > 80, "{:?}", theirs.1);
    assert_eq!(ours.1, theirs.1);
    for (step, (ours, theirs)) in ours.0.iter().zip(&theirs.0).enumerate() {
        assert_eq!(ours.len(), theirs.len(), "after step {step}");
        for (ours, theirs) in ours.iter().zip(theirs) {
            assert!(
                ours == theirs,
                "after step {step}: {:#}",
                json!(json_patch::diff(theirs, ours))
            );
        }
    }
}
