//! CRDs that change under their resources.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::support::{Server, eventually};

const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";

fn with_fields(widgets: &Widgets, fields: Value) -> Value {
    let mut definition = widgets.definition(&["v1"], &[]);
    *definition.pointer_mut(SPEC).unwrap() = fields;
    definition
}

fn spec_of(server: &Server, widgets: &Widgets, name: &str) -> Value {
    server.get(&format!("{}/{name}", widgets.plural()))["spec"].take()
}

/// A CRD that was just written is not served at once.
fn apply_by_hand(server: &Server, project: &crate::support::Project, object: &Value) {
    project.write("by-hand.json", object.to_string());
    eventually("the server takes it", || {
        let mut kubectl = server.command(
            "kubectl",
            "apply --server-side --force-conflicts -f by-hand.json",
        );
        kubectl
            .current_dir(project.root())
            .output()
            .unwrap()
            .status
            .success()
    });
}

#[test]
fn a_field_changes_its_type_along_with_its_resources() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&(manifests("kinds", "") + &both("")));
    let list = json!({"type": "array", "items": {"type": "string"}});
    let map = json!({"type": "object", "additionalProperties": {"type": "string"}});
    for (schema, value, crd_goes_first) in [
        (json!({"type": "string"}), json!("a"), false),
        (list, json!(["a"]), false),
        (map, json!({"a": "b"}), true),
    ] {
        project.write(
            "kinds.yaml",
            stream(&[with_fields(&widgets, json!({"size": schema}))]),
        );
        publish_both(&project, |it| {
            vec![widgets.widget("v1", it, json!({"size": value}))]
        });
        if crd_goes_first {
            project.succeeds("component apply kinds --confirm");
            eventually("the server has the schema", || {
                project.run("cluster plan").code == Some(0)
            });
        }
        project.succeeds(APPLY);
        for owner in BOTH {
            assert_eq!(spec_of(&server, &widgets, owner)["size"], value);
        }
        assert_settled(&project);
    }
}

#[test]
fn a_null_is_dropped_unless_the_schema_keeps_it() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&release("chart", "chart", ""));
    let endpoint = json!({"type": "object", "properties": {"port": {"type": "string"}, "relabelings": {"type": "array", "items": {"type": "string"}}}});
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let fields = json!({"endpoints": {"type": "array", "items": endpoint}, "values": open});
    apply_by_hand(&server, &project, &with_fields(&widgets, fields));
    server.kubectl(&format!(
        "wait crd/{} --for condition=Established",
        widgets.plural()
    ));
    let publish = |port: &str| {
        let spec =
            json!({"endpoints": [{"port": port, "relabelings": null}], "values": {"list": [null]}});
        write_chart(
            &project,
            "chart",
            "1.0.0",
            &stream(&[widgets.widget("v1", "one", spec)]),
        );
    };
    publish("a");
    helm_in(
        &server,
        &project,
        "install chart ./chart --create-namespace --server-side=false",
    )
    .exits(0);
    project.succeeds("cluster apply --confirm --adopt");
    publish("b");
    project.succeeds(APPLY);
    assert_eq!(
        spec_of(&server, &widgets, "one"),
        json!({"endpoints": [{"port": "b"}], "values": {"list": [null]}})
    );
    assert_settled(&project);
}

#[test]
fn a_resource_that_cannot_be_converted_is_not_called_unchanged() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&manifests("app", ""));
    let mut definition = widgets.definition(&["v1", "v2"], &["size"]);
    definition["spec"]["conversion"] = json!({"strategy": "None"});
    let widget = widgets.widget("v1", "one", json!({"size": "s"}));
    let kinds = server.project("");
    apply_by_hand(&server, &kinds, &definition);
    server.kubectl(&format!(
        "wait crd/{} --for condition=Established",
        widgets.plural()
    ));
    project.write("app.yaml", stream(&[widget]));
    project.succeeds(APPLY);

    let mut broken = definition.clone();
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    broken["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    apply_by_hand(&server, &kinds, &broken);
    eventually("the plan fails", || {
        project.run("cluster plan").code == Some(1)
    });
    for command in ["cluster plan", APPLY] {
        (project.fails(command).says("cannot read Widget"))
            .says("conversion webhook")
            .never_says("No changes");
    }
    apply_by_hand(&server, &kinds, &definition);
    eventually("it can be read", || project.run(APPLY).code == Some(0));
    assert_settled(&project);
}

#[test]
fn a_charts_older_copy_of_a_crd_takes_away_nothing_that_is_in_use() {
    for (versions, spec) in [
        (&["v1"][..], json!({"size": "s", "colour": "red"})),
        (&["v1", "v2"][..], json!({"size": "s"})),
    ] {
        let server = Server::borrow();
        let widgets = Widgets::on(&server);
        let project = server.project(&release("chart", "chart", ""));
        write_chart(
            &project,
            "chart",
            "1.0.0",
            &stream(&[config_map("one", "1")]),
        );
        project.write(
            "chart/crds/widget.yaml",
            stream(&[widgets.definition(&["v1"], &["size"])]),
        );
        helm_in(
            &server,
            &project,
            "install chart ./chart --create-namespace",
        )
        .exits(0);
        apply_by_hand(
            &server,
            &project,
            &widgets.definition(versions, &["size", "colour"]),
        );
        let theirs = widgets.widget(versions[versions.len() - 1], "theirs", spec.clone());
        apply_by_hand(&server, &project, &theirs);
        let live = || server.get(&format!("crd/{}", widgets.plural()))["spec"].take();
        let before = live();

        project
            .succeeds("cluster apply --confirm --adopt --allow-replace")
            .says("is left as it is");
        assert_settled(&project);
        write_chart(
            &project,
            "chart",
            "2.0.0",
            &stream(&[config_map("one", "2")]),
        );
        project.succeeds(APPLY);
        assert_eq!(
            (live(), spec_of(&server, &widgets, "theirs")),
            (before, spec)
        );
        assert_settled(&project);
    }
}

#[test]
fn taking_away_a_field_that_is_in_use_needs_consent_unless_the_apply_mends_its_users() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&manifests("app", ""));
    let publish = |fields: &[&str]| {
        let spec: Value = fields.iter().map(|it| (*it, "x")).collect();
        let objects = [
            widgets.definition(&["v1"], fields),
            widgets.widget("v1", "ours", spec),
        ];
        project.write("app.yaml", stream(&objects));
    };
    publish(&["a", "b", "c"]);
    project.succeeds(APPLY);
    apply_by_hand(
        &server,
        &project,
        &widgets.widget("v1", "theirs", json!({"a": "x", "b": "x"})),
    );
    publish(&["a", "b"]);
    project.succeeds(APPLY);

    publish(&["a"]);
    project
        .fails(APPLY)
        .says("`spec.b`, which Widget")
        .says("/theirs uses")
        .says("--allow-replace");
    assert_eq!(spec_of(&server, &widgets, "theirs")["b"], "x");
    project.succeeds("cluster apply --confirm --allow-replace");
    assert_settled(&project);
}

#[test]
fn a_charts_crds_can_be_left_to_somebody_else() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&release("chart", "chart", "crds = \"Skip\""));
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &stream(&[config_map("one", "")]),
    );
    let publish = |fields| {
        project.write(
            "chart/crds/widget.yaml",
            stream(&[widgets.definition(&["v1"], fields)]),
        )
    };
    let live = || server.get(&format!("crd/{}", widgets.plural()))["spec"].take();
    publish(&["size"][..]);
    project
        .succeeds("component render-manifest")
        .never_says("Widget");
    project.succeeds(APPLY);
    assert!(live().is_null());

    server.configure(&project, &release("chart", "chart", ""));
    project.succeeds(APPLY);
    let installed = live();
    assert_eq!(installed["names"]["kind"], "Widget");

    server.configure(&project, &release("chart", "chart", "crds = \"Skip\""));
    publish(&["size", "colour"][..]);
    project.succeeds(PRUNE);
    assert_eq!(live(), installed);
    assert_settled(&project);
}
