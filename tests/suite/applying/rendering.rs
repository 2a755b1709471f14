//! What a chart sees as it is rendered, and that what was planned is what is applied.

use super::fixtures::*;
use crate::support::{Outcome, Server};

const COPIES_SOURCE: &str = r#"
{{- $found := lookup "v1" "ConfigMap" .Release.Namespace "source" }}
apiVersion: v1
kind: ConfigMap
metadata: { name: copy }
data: { value: {{ dig "data" "value" "fallback" $found }} }
"#;

fn value_of(server: &Server, name: &str) -> serde_json::Value {
    server.get(&format!("configmap/{name}"))["data"]["value"].take()
}

#[test]
fn a_temporary_folder_that_helm_would_misread_is_named_as_the_cause() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(&project, "app", "1.0.0", &stream(&[config_map("one", "1")]));
    project.write("a:b/.keep", "");
    let mut plan = project.command("cluster plan");
    Outcome::of(plan.env("TMPDIR", project.path("a:b")))
        .exits(1)
        .says("set TMPDIR");
}

#[test]
fn an_object_that_is_named_after_the_revision_is_planned_and_guarded() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", "protect = true"));
    let publish = |value| {
        let objects = [
            config_map("other", value),
            config_map("x-{{ .Release.Revision }}", ""),
        ];
        write_chart(&project, "app", "1.0.0", &stream(&objects));
    };
    publish("1");
    project.succeeds(APPLY);
    server.configure(&project, &release("app", "app", ""));
    publish("2");
    let expected = [
        "app Update ConfigMap/other",
        "app Create ConfigMap/x-2",
        "app Delete ConfigMap/x-1",
    ];
    assert_eq!(refused(&project), expected);
    project.fails(APPLY).says("protect = true").says("x-1");

    publish("1");
    project.succeeds(APPLY);
    project.succeeds("cluster plan --render-charts --detailed-exitcode");
    publish("2");
    project.succeeds(APPLY);
    assert_eq!(server.names("configmaps"), ["other", "x-2"]);
}

#[test]
fn lookup_works_in_a_first_plan_and_follows_what_it_found() {
    let server = Server::borrow();
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("create configmap source --from-literal value=first");
    let project = server.project(&release("app", "app", ""));
    let random = stream(&[config_map("random", "{{ randAlpha 9 }}")]);
    write_chart(
        &project,
        "app",
        "1.0.0",
        &(COPIES_SOURCE.to_owned() + &random),
    );
    project
        .succeeds(APPLY)
        .says("\"first\"")
        .never_says("fallback");
    assert_eq!(value_of(&server, "copy"), "first");
    project.succeeds("cluster plan --render-charts --detailed-exitcode");

    server.kubectl(r#"patch configmap source -p '{"data":{"value":"second"}}'"#);
    project.succeeds(APPLY);
    assert_eq!(value_of(&server, "copy"), "second");
    assert_settled(&project);
}

#[test]
fn a_chart_sees_the_apis_that_the_run_brings_and_no_other_api_changes_it() {
    let server = Server::borrow();
    let widgets = Widgets::on(&server);
    let api = format!("{}/v1/Widget", widgets.group);
    let named = format!("{{{{ .Capabilities.APIVersions.Has `{api}` }}}}");
    let computed = format!("{{{{ .Capabilities.APIVersions.Has (print `{api}`) }}}}");
    let askers =
        |settings| release("named", "named", settings) + &release("computed", "computed", settings);
    let project = server.project(&askers(""));
    for (name, question) in [("named", named), ("computed", computed)] {
        let objects = [
            config_map(name, &question),
            config_map(&format!("{name}-random"), "{{ randAlpha 9 }}"),
        ];
        write_chart(&project, name, "1.0.0", &stream(&objects));
    }
    project.succeeds(APPLY);
    assert_eq!(value_of(&server, "named"), "false");

    let unrelated = Widgets {
        group: format!("other-{}", widgets.group),
    };
    server.kubectl_with(
        "create -f -",
        &stream(&[unrelated.definition(&["v1"], &["size"])]),
    );
    server.kubectl(&format!(
        "wait --for condition=Established crd/{}",
        unrelated.plural()
    ));
    assert_settled(&project);
    project.succeeds(APPLY).says("No changes");
    assert_eq!(helm_runs(&project, "cluster plan"), 0);

    write_chart(&project, "kinds", "1.0.0", "");
    project.write(
        "kinds/crds/widget.yaml",
        stream(&[widgets.definition(&["v1"], &["size"])]),
    );
    server.configure(
        &project,
        &(askers("depends_on = [component.kinds]") + &release("kinds", "kinds", "")),
    );
    project.succeeds(APPLY).says(r#""false" -> "true""#);
    assert_eq!(
        ["named", "computed"].map(|name| value_of(&server, name)),
        ["true"; 2]
    );
    assert_eq!(
        releases(&server),
        [
            "computed 2 deployed",
            "kinds 1 deployed",
            "named 2 deployed"
        ]
    );
    assert_settled(&project);
    assert_eq!(helm_runs(&project, "cluster plan"), 0);
}

#[test]
fn a_chart_is_told_what_helm_itself_would_tell_it() {
    let server = Server::borrow();
    let project = server.project(&release("ours", "app", ""));
    let told =
        "{{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions | sortAlpha | join ` ` }}";
    write_chart(
        &project,
        "app",
        "1.0.0",
        &stream(&[config_map("{{ .Release.Name }}", told)]),
    );
    project.succeeds(APPLY);
    helm_in(&server, &project, "install theirs ./app").exits(0);
    assert_eq!(value_of(&server, "ours"), value_of(&server, "theirs"));
}

#[test]
fn a_chart_that_changes_on_disk_after_the_plan_is_applied_as_planned() {
    let server = Server::borrow();
    let project = server.project(&(manifests("gate", "") + &release("app", "app", AFTER_GATE)));
    write_chart(&project, "app", "1.0.0", COPIES_SOURCE);
    // What it looks up changes too, so that it is rendered a second time.
    apply_with_pause(&server, &project, APPLY, || {
        project.write("app/templates/late.yaml", stream(&[config_map("late", "")]));
        server.kubectl("create configmap source --from-literal value=found");
    })
    .exits(0)
    .says("is rendered again, because");
    assert_eq!(server.names("configmaps"), ["copy", "source"]);
    assert_eq!(planned(&project), ["app Create ConfigMap/late"]);
}

#[test]
#[ignore = "long"]
fn long_a_second_render_is_announced_shown_and_guarded() {
    let server = Server::borrow();
    let project = server.project("");
    let configure = |round: u8, settings: &str| {
        let settings =
            format!("depends_on = [component.base]\n values = {{ round = {round} }}\n {settings}");
        let needy = release("needy", "needy", "depends_on = [component.base]");
        server.configure(
            &project,
            &(manifests("base", "") + &release("app", "app", &settings) + &needy),
        );
        project.write(
            "base.yaml",
            stream(&[config_map("source", &format!("v{round}"))]),
        );
    };
    let named_after = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: of-{{ dig `data` `value` `nothing` $found }} }}";
    write_chart(
        &project,
        "app",
        "1.0.0",
        &(COPIES_SOURCE.to_owned() + named_after),
    );
    let needs = "{{ (lookup `v1` `ConfigMap` .Release.Namespace `source`).data.value }}";
    write_chart(
        &project,
        "needy",
        "1.0.0",
        &stream(&[config_map("needy", needs)]),
    );
    configure(1, "");
    project
        .succeeds("cluster plan")
        .says("rendered again if")
        .says("needs something that this apply installs first");
    project
        .succeeds(APPLY)
        .says("Unlike in the plan")
        .says("data.value: \"v1\"");
    assert_eq!(
        server.names("configmaps"),
        ["copy", "needy", "of-v1", "source"]
    );
    assert_eq!(value_of(&server, "needy"), "v1");
    assert_settled(&project);

    configure(2, "");
    let digest = project.succeeds("cluster plan --output json").json()["digest"].take();
    project
        .fails(&format!("{APPLY} --expect-plan {digest}"))
        .says("of-v1, which the plan did not show");
    project.succeeds(APPLY);
    configure(3, "protect = true");
    project.fails(APPLY).says("protect = true").says("of-v2");
    assert_eq!(
        server.names("configmaps"),
        ["copy", "needy", "of-v2", "source"]
    );

    // With nothing coming that it looks for, a chart's error is a mistake like any other.
    configure(4, "");
    write_chart(
        &project,
        "needy",
        "1.0.1",
        &stream(&[config_map("needy", &needs.replace("source", "typo"))]),
    );
    project.fails(APPLY).says("nil pointer");
    assert_eq!(value_of(&server, "source"), "v3");
}

#[test]
fn a_helm_that_cannot_render_in_memory_is_passed_over() {
    let server = Server::borrow();
    let project = server.project(&release("app", "app", ""));
    write_chart(&project, "app", "1.0.0", &stream(&[config_map("one", "")]));
    let mut apply = with_helm_wrapper(&project, "unset HELM_DRIVER", &format!("{APPLY} --verbose"));
    crate::support::Outcome::of(&mut apply)
        .exits(0)
        .says("bin/helm is not used");
}

#[test]
fn values_that_rename_the_service_account_of_a_cloud_identity_are_refused() {
    let server = Server::borrow();
    let with_account = |name: &str| {
        format!(
            "component \"dns\" {{\n source = \"./dns\"\n namespace = \"NAMESPACE\"\n wait = false\n values = {{ account = \"{name}\" }}\n}}"
        )
    };
    let project = server.project(&with_account("renamed"));
    project.write(
        "dns/component.hcl",
        "description = \"Keeps a zone.\"\nchart { path = \"chart\" }\nderived \"service_account_identity\" { value = { name = \"dns\" } }\n",
    );
    let mut workload = deployment("dns", Some(0));
    workload["spec"]["template"]["spec"]["serviceAccountName"] = "{{ .Values.account }}".into();
    write_chart(&project, "dns/chart", "1.0.0", &stream(&[workload]));
    project.write(
        "dns/chart/Chart.yaml",
        "apiVersion: v2\nname: dns\nversion: 1.0.0\n",
    );
    project
        .fails(APPLY)
        .says("is for the service account `dns`, and its pods run as `renamed`");
    assert_eq!(server.names("deployments"), [""; 0]);

    server.configure(&project, &with_account("dns"));
    project.succeeds(APPLY);
}
