use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Server, eventually};

#[test]
fn a_component_that_left_the_config_goes_only_with_prune_and_takes_no_data() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let staying = manifests("neighbour", "");
    let project = server.project(
        &[
            staying.clone(),
            manifests("plain", "wait = false"),
            release("chart", "chart", "wait = false"),
        ]
        .concat(),
    );
    let namespace =
        |name: &str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    project.write(
        "neighbour.yaml",
        stream(&[config_map("neighbour", ""), config_map("dropped", "")]),
    );
    project.write(
        "plain.yaml",
        stream(&[
            namespace(&server.namespace),
            config_map("plain", ""),
            volume_claim("plain"),
        ]),
    );
    let of_chart = [
        namespace(&format!("{}-chart", server.namespace)),
        widgets.definition(&["v1"], &["size"]),
        config_map("chart", ""),
        volume_claim("chart"),
    ];
    write_chart(&project, "chart", "1.0.0", &stream(&of_chart));
    project.succeeds(APPLY);
    server.kubectl("create configmap foreign");

    server.configure(&project, &staying);
    project.write("neighbour.yaml", stream(&[config_map("neighbour", "")]));
    let clone = clone_of(&project);
    assert_eq!(
        planned(&clone),
        [
            "neighbour Delete ConfigMap/dropped",
            "chart Delete ConfigMap/chart",
            "plain Delete ConfigMap/plain"
        ]
    );
    clone.succeeds(APPLY).says("add --prune");
    assert_eq!(
        server.names("configmaps"),
        ["chart", "foreign", "neighbour", "plain"]
    );

    clone.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["foreign", "neighbour"]);
    assert!(releases(&server).is_empty());
    for kept in [
        "pvc/plain",
        "pvc/chart",
        "namespace/NAMESPACE",
        "namespace/NAMESPACE-chart",
        &format!("crd/{}", widgets.plural()),
    ] {
        let metadata = server.get(kept)["metadata"].take();
        assert!(
            metadata["uid"].is_string() && metadata["deletionTimestamp"].is_null(),
            "{kept}"
        );
    }
    assert_settled(&clone);
}

#[test]
fn an_object_that_somebody_made_in_place_of_ours_is_not_deleted() {
    let server = Server::borrow();
    let project = server.project(&(manifests("plain", "") + &release("chart", "chart", "")));
    project.write("plain.yaml", stream(&[config_map("one", "")]));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("two", "")]),
    );
    project.succeeds(APPLY);
    server.kubectl("delete configmap one two");
    server.kubectl_with(
        "create -f -",
        &stream(&[config_map("one", "theirs"), config_map("two", "theirs")]),
    );
    project.fails(APPLY).says("--adopt");
    project.succeeds("cluster destroy --confirm");
    assert_eq!(server.names("configmaps"), ["one", "two"]);
    assert!(
        server
            .names("configmaps,secrets,leases -n stackctl-system")
            .is_empty()
    );
}

#[test]
fn an_operator_outlives_the_resource_that_holds_its_finalizer() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(
        &[
            release("operator", "operator", ""),
            manifests("kinds", ""),
            manifests("user", "timeout = \"2s\""),
        ]
        .concat(),
    );
    let mut widget = widgets.widget("v1", "held", json!({}));
    widget["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
    write_chart(
        &project,
        "operator",
        "1.0.0",
        &stream(&[deployment("operator", Some(0))]),
    );
    project.write(
        "kinds.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    project.write("user.yaml", stream(&[widget]));
    project.succeeds(APPLY);

    project
        .fails("cluster destroy --confirm")
        .says("held by the finalizer example.com/cleanup");
    let held = format!("{}/held", widgets.plural());
    assert_eq!(
        server.get(&held)["metadata"]["finalizers"],
        json!(["example.com/cleanup"])
    );
    assert_eq!(server.names("deployments"), ["operator"]);

    server.kubectl(&format!(
        r#"patch {held} --type merge -p '{{"metadata":{{"finalizers":null}}}}'"#
    ));
    project.succeeds("cluster destroy --confirm");
    eventually("the operator is gone", || {
        server.names("deployments").is_empty()
    });
}

#[test]
fn delete_refuses_while_others_depend_on_it() {
    let server = Server::borrow();
    let project = server
        .project(&(manifests("base", "") + &manifests("top", "depends_on = [component.base]")));
    project
        .write("base.yaml", stream(&[config_map("base", "")]))
        .write("top.yaml", stream(&[config_map("top", "")]));
    project.succeeds(APPLY);
    project
        .fails("component delete base --confirm")
        .says("while `top` depends on it");
    project
        .fails("component delete bsae --confirm")
        .says("did you mean `base`?");
    project.fails("component delete top").says("--confirm");
    let requests =
        server.requests_during(|| drop(project.succeeds("component delete base top --confirm")));
    let deleted = requests
        .iter()
        .filter(|request| request.verb == "delete" && request.path.contains(&server.namespace));
    assert_eq!(
        deleted
            .map(|request| request.path.rsplit('/').next().unwrap())
            .map(|name| name.rsplit_once('-').map_or(name, |(start, _hash)| start))
            .collect::<Vec<_>>(),
        ["top", "base", "stackctl-history"]
    );
}

#[test]
fn protect_is_stored_and_no_flag_overrides_it() {
    let server = Server::borrow();
    let config = |settings: &str| manifests("other", "") + &manifests("data", settings);
    let project = server.project(&config("protect = true"));
    project.write("other.yaml", stream(&[config_map("other", "")]));
    project.write(
        "data.yaml",
        stream(&[config_map("one", ""), config_map("two", "")]),
    );
    project.succeeds(APPLY);

    project
        .fails("component delete data --confirm")
        .says("protect = true");
    project
        .fails("cluster destroy --confirm")
        .says("protect = true");
    project
        .fails("cluster destroy --confirm --infrastructure-only")
        .says("protect = true");
    project.write("renamed.yaml", project.read("data.yaml"));
    server.configure(
        &project,
        &(manifests("other", "") + &manifests("renamed", "")),
    );
    project.fails(APPLY).says("set `protect = true` here too");
    project.write("data.yaml", stream(&[config_map("one", "")]));
    server.configure(&project, &config(""));
    project
        .fails("cluster apply --confirm --prune --allow-replace")
        .says("protect = true");
    server.configure(
        &project,
        &format!("protect = true\n{}", manifests("other", "")),
    );
    project.fails(PRUNE).says("protect = true");
    project.succeeds(APPLY).says("is kept");
    assert_eq!(server.names("configmaps"), ["one", "other", "two"]);

    project.write(
        "data.yaml",
        stream(&[config_map("one", ""), config_map("two", "")]),
    );
    server.configure(&project, &config("protect = false"));
    project
        .fails("cluster destroy --confirm")
        .says("the cluster has `protect = true`");
    project.succeeds(APPLY);
    project.succeeds("cluster destroy --confirm");
    assert!(server.names("configmaps").is_empty());
}

#[test]
fn another_repository_under_the_same_names_prunes_nothing() {
    let server = Server::borrow();
    let [first, second] = ["first", "second"].map(|name| {
        let project = server.project(&manifests(name, ""));
        project.write(&format!("{name}.yaml"), stream(&[config_map(name, "")]));
        project
    });
    first.succeeds(APPLY);
    second
        .fails("cluster destroy --confirm")
        .says("another repository");
    // Once its own component is installed, it still shares nothing with the first.
    for _ in 0..2 {
        second
            .succeeds(PRUNE)
            .says("stackctl component delete first");
    }
    assert_eq!(server.names("configmaps"), ["first", "second"]);
    first.succeeds(PRUNE);
    assert_eq!(server.names("configmaps"), ["first", "second"]);
    second.succeeds("component delete first --confirm");
    assert_eq!(server.names("configmaps"), ["second"]);
}

#[test]
#[ignore = "long"]
fn long_a_component_of_five_thousand_objects_is_recorded_and_pruned() {
    let server = Server::borrow();
    let project = server.project(&manifests("big", ""));
    let objects: Vec<_> = (0..5000)
        .map(|index| config_map(&format!("{index}-{}", "long".repeat(20)), ""))
        .collect();
    project.write("big.yaml", stream(&objects));
    project.succeeds(APPLY).says("5001 created");
    project.write("big.yaml", stream(&objects[1..]));
    project.succeeds(APPLY).says("1 deleted");
    assert_settled(&project);
    server.discard();
}

#[test]
fn what_leaves_a_chart_stays_until_all_is_ready_and_a_release_put_in_its_place_is_spared() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", "timeout = \"2s\""));
    write_chart(&project, "app", "1.0.0", &stream(&[config_map("old", "")]));
    project.succeeds(APPLY);
    write_chart(
        &project,
        "app",
        "2.0.0",
        &stream(&[config_map("new", ""), deployment("never", Some(1))]),
    );
    project.fails(APPLY);
    assert_eq!(server.names("configmaps"), ["new", "old"]);

    server.helm("uninstall app");
    Outcome::of(
        server
            .command("helm", "install app ./app")
            .current_dir(project.root()),
    )
    .exits(0);
    project.succeeds("component delete app --confirm");
    assert_eq!(server.names("configmaps"), ["new"]);
    assert_eq!(releases(&server), ["app 1 deployed"]);
}

#[test]
fn a_replacement_that_the_plan_could_not_check_is_checked_before_the_deletion() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", "wait = false"));
    let write = |account: &str| {
        let spec = json!({"serviceAccountName": account, "containers": [{"name": "main", "image": "example.test/app:1"}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": spec});
        let present =
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "present"}});
        project.write("app.yaml", stream(&[present, pod]));
    };
    write("present");
    project.succeeds(APPLY);
    let before = uid(&server, "pod/one");
    write("missing");
    project
        .fails("cluster apply --confirm --allow-replace")
        .says("is left as it is");
    assert_eq!(uid(&server, "pod/one"), before);
}

#[test]
#[ignore = "long"]
fn long_a_port_that_a_leaving_service_still_holds_is_explained() {
    let server = Server::borrow();
    let project = server.project(&manifests("app", ""));
    let write = |name: &str, port| {
        let spec = json!({"type": "NodePort", "ports": [port]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
        project.write("app.yaml", stream(&[service]));
    };
    write("old", json!({"port": 80}));
    project.succeeds(APPLY);
    write("new", server.get("service/old")["spec"]["ports"][0].take());
    project.fails(APPLY).says("pruning comes last");
    assert_eq!(server.names("services"), ["old"]);
}
