use serde_json::json;

use super::fixtures::*;
use crate::support::Server;

#[test]
fn a_resource_written_above_the_chart_that_defines_its_kind_goes_after_it() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let project = server.project(&(manifests("user", "") + &release("operator", "operator", "")));
    project.write(
        "user.yaml",
        stream(&[widgets.widget("v1", "one", json!({"size": "s"}))]),
    );
    write_chart(&project, "operator", "1.0.0", "");
    project.write(
        "operator/crds/widget.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );

    let plan = project.succeeds("cluster plan --output json");
    let definition = format!(
        "operator Create CustomResourceDefinition/{}",
        widgets.plural()
    );
    let namespace = format!("operator Create Namespace/{}", server.namespace);
    assert_eq!(
        changes_in(&plan),
        [&namespace, &definition, "user Create Widget/one"]
    );
    assert_eq!(plan.json()["clusters"][0]["changes"][2]["checked"], false);
    project
        .fails("component apply user --confirm")
        .says("needs `operator`");
    project.succeeds(APPLY);
    assert_eq!(server.names(&widgets.plural()), ["one"]);
    assert_settled(&project);
}

#[test]
fn two_charts_that_need_each_others_kinds_are_a_cycle() {
    let server = Server::borrow();
    let project = server.project(&(release("a", "a", "") + &release("b", "b", "")));
    let kinds = |name: &str| Widgets {
        group: format!("{name}.example.com"),
    };
    for (own, other) in [("a", "b"), ("b", "a")] {
        write_chart(
            &project,
            own,
            "1.0.0",
            &stream(&[kinds(other).widget("v1", "one", json!({}))]),
        );
        project.write(
            &format!("{own}/crds/widget.yaml"),
            stream(&[kinds(own).definition(&["v1"], &["size"])]),
        );
    }
    let requests = server.requests_during(|| drop(project.fails(APPLY).says("a -> b -> a")));
    assert!(
        !requests.iter().any(|request| request.writes()),
        "{requests:?}"
    );
}

#[test]
fn one_component_is_applied_alone_once_what_it_needs_is_ready() {
    let server = Server::borrow();
    let blocks = [
        manifests("a", ""),
        manifests("b", "depends_on = [component.a]"),
        manifests("c", "depends_on = [component.b]"),
        manifests("d", ""),
    ];
    let project = server.project(&blocks.concat());
    let write_all = |value| {
        for name in ["a", "b", "c", "d"] {
            project.write(&format!("{name}.yaml"), stream(&[config_map(name, value)]));
        }
    };
    write_all("1");

    project
        .fails("component apply c --confirm")
        .says("`c` needs `b`, which is not installed")
        .says("--with-dependencies");
    project
        .fails("component apply cc --confirm")
        .says("did you mean `c`?");
    assert!(server.get("namespace/NAMESPACE").is_null());
    project.succeeds("component apply c --confirm --with-dependencies");
    assert_eq!(server.names("configmaps"), ["a", "b", "c"]);

    write_all("2");
    project.succeeds("component apply c --confirm");
    assert_eq!(
        planned(&project),
        [
            "a Update ConfigMap/a",
            "b Update ConfigMap/b",
            "d Create ConfigMap/d"
        ]
    );
    server.kubectl("delete configmap b");
    project
        .fails("component apply c --confirm")
        .says("`b`, which is not ready");
}

#[test]
fn independent_components_run_at_the_same_time_and_a_failure_stops_only_its_dependants() {
    let server = Server::borrow();
    let blocks = [
        manifests("stuck", "timeout = \"2s\""),
        manifests("after", "depends_on = [component.stuck]"),
        manifests("free", ""),
    ];
    let project = server.project(&blocks.concat());
    project.write("stuck.yaml", stream(&[deployment("never", Some(1))]));
    project.write("after.yaml", stream(&[config_map("after", "")]));
    project.write("free.yaml", stream(&[config_map("free", "")]));

    let failed = project
        .fails(APPLY)
        .says(&format!(
            "Deployment {}/never: 0 of 1 replicas",
            server.namespace
        ))
        .says("not started: after");
    assert!(failed.stderr.find("✓ free").unwrap() < failed.stderr.find("✗ stuck").unwrap());
    assert_eq!(server.names("configmaps"), ["free"]);
    // Nothing differs now, and still it has not succeeded.
    project.fails(APPLY).says("its last apply did not finish");

    server.configure(
        &project,
        &blocks.concat().replace("timeout = \"2s\"", "wait = false"),
    );
    project.succeeds(APPLY);
    assert_eq!(server.names("configmaps"), ["after", "free"]);
}

#[test]
fn an_upgrade_that_would_break_an_installed_dependant_is_refused() {
    let server = Server::borrow();
    let config = |range: &str| {
        release("db", "db", "")
            + &manifests(
                "web",
                &format!("requires \"db\" {{ version = \"{range}\" }}"),
            )
    };
    let project = server.project(&config(">= 3.4, < 4"));
    write_chart(&project, "db", "3.4.1", "");
    project.write("web.yaml", stream(&[config_map("web", "")]));
    project.succeeds(APPLY);

    write_chart(&project, "db", "4.0.0", "");
    server.configure(&project, &config(">= 4"));
    project
        .fails("component apply db --confirm")
        .says("`web` requires `db` >= 3.4, < 4, and that would be 4.0.0");
    project
        .fails("component apply web --confirm")
        .says("is installed as 3.4.1");
    project
        .succeeds("component apply db web --confirm")
        .says("db 3.4.1 -> 4.0.0");
}

#[test]
fn an_older_pin_is_no_silent_downgrade() {
    let server = Server::borrow();
    let block = |settings: &str| {
        format!(
            "component \"own\" {{\n source = \"./own\"\n namespace = \"NAMESPACE\"\n {settings}\n}}"
        )
    };
    let project = server.project(&block(""));
    let pin = |version: &str| {
        project.write(
            "own/component.hcl",
            format!("description = \"Ours.\"\nversion = \"{version}\"\n"),
        );
    };
    project.write("own/manifests/all.yaml", stream(&[config_map("own", "")]));
    pin("2.0.0");
    project.succeeds(APPLY);
    pin("1.0.0");
    project.fails(APPLY).says("version 2.0.0 is installed");
    server.configure(&project, &block("version = \"1.0.0\""));
    project.succeeds(APPLY).says("2.0.0 -> 1.0.0");
}
