//! What a plan shows of a component that waits for an output, and what a second plan may do.

use serde_json::json;

use super::*;
use crate::applying::fixtures::*;
use crate::support::Server;

fn configure(server: &Server, project: &Project, value: &str, template: &str) {
    project.write("app.yaml.tera", template);
    let app = manifests("app", "values = { value = component.first.outputs.value }")
        .replace("app.yaml", "app.yaml.tera");
    server.configure(
        project,
        &(echo("first", &format!("value = \"{value}\""), "") + &app),
    );
}

fn object(name: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  fixed: always\n  value: {{{{ values.value }}}}\n"
    )
}

#[test]
fn a_deletion_is_shown_though_an_output_is_unknown() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    configure(
        &server,
        &project,
        "one",
        &(object("kept") + &object("dropped")),
    );
    project.succeeds(APPLY);
    configure(&server, &project, "two", &object("kept"));
    assert_eq!(
        planned(&project),
        ["app Update ConfigMap/kept", "app Delete ConfigMap/dropped"]
    );
    project
        .succeeds("cluster plan")
        .says("data.value: \"one\" -> \"(known after apply)\"")
        .says("1 to delete")
        .never_says("data.fixed")
        .never_says("xxxx");
    let digest = project.succeeds("cluster plan --output json").json()["digest"].take();
    project.succeeds(&format!("{APPLY} --expect-plan {digest}"));
    assert_eq!(server.names("configmaps"), ["kept"]);
    assert_eq!(server.get("configmap/kept")["data"]["value"], "two");
}

#[test]
fn what_cannot_be_shown_counts_as_unknown_and_destroys_nothing() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    configure(&server, &project, "one", &object("{{ values.value }}"));
    project.succeeds(APPLY);
    configure(&server, &project, "two", &object("{{ values.value }}"));
    project
        .succeeds("cluster plan")
        .says("Component app: known after apply")
        .says("? to delete");
    project
        .fails(APPLY)
        .says("ConfigMap")
        .says("/one, which the plan did not show");
    assert_eq!(server.names("configmaps"), ["one"]);
    project.succeeds(APPLY).says("1 to delete");
    assert_eq!(server.names("configmaps"), ["two"]);
}

#[test]
fn a_stand_in_that_hides_a_deletion_does_not_get_it_past_the_guard() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let template = format!(
        "{}{{% if values.value != \"off\" %}}\n{}{{% endif %}}\n",
        object("kept"),
        object("optional")
    );
    configure(&server, &project, "up", &template);
    project.succeeds(APPLY);
    configure(&server, &project, "off", &template);
    project
        .fails(APPLY)
        .says("/optional, which the plan did not show");
    assert_eq!(server.names("configmaps"), ["kept", "optional"]);
}

#[test]
fn a_module_that_is_planned_again_destroys_nothing_unshown() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    project.write("many/main.tf", "variable \"names\" {}\nresource \"terraform_data\" \"it\" { for_each = toset(split(\",\", var.names)) }\n");
    let many = "component \"many\" {\n source = \"terraform\"\n path = \"many\"\n variables = { names = component.first.outputs.value }\n}\n";
    server.configure(&project, &(echo("first", "value = \"a,b\"", "") + many));
    project
        .succeeds(APPLY)
        .says("Component many: known after apply");
    server.configure(&project, &(echo("first", "value = \"a\"", "") + many));
    project
        .fails(APPLY)
        .says("terraform_data.it[\"b\"], which the plan did not show");
    project
        .succeeds("component terraform many -- state list")
        .says("it[\"b\"]");
    project.succeeds(APPLY);
}

/// A chart `app` that gets the output of the module `first` as `.Values.value`.
fn configure_chart(server: &Server, project: &Project, value: &str, template: &str) {
    write_chart(project, "app", "1.0.0", template);
    let values = "values = { value = component.first.outputs.value }";
    let first = echo("first", &format!("value = {value}"), "");
    server.configure(project, &(first + &release("app", "app", values)));
}

fn service(port: &str, protocol: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: web}}\nspec:\n  ports:\n    - port: {port}\n      protocol: {protocol}\n"
    )
}

const HOLDER: &str = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: holder}\ndata: {value: {{ .Values.value | quote }} }\n";

#[test]
fn a_mistake_that_no_output_causes_stops_the_module_before_it() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let template = service("80", "HTTP") + HOLDER;
    configure_chart(&server, &project, "\"one\"", &template);
    project
        .fails(APPLY)
        .says("the API server rejects Service")
        .says("Unsupported value: \"HTTP\"");
    assert_eq!(events(&project), "");
}

#[test]
fn the_checks_cover_a_component_that_awaits_an_output() {
    let (server, project) = (Server::borrow(), Project::empty());
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("label namespace NAMESPACE pod-security.kubernetes.io/enforce=restricted");
    project.write("first.yaml", stream(&[config_map("first", "")]));
    let uid =
        r#"outputs = { uid = { kind = "ConfigMap", name = "first", path = "metadata.uid" } }"#;
    let mut web = deployment("web", Some(1));
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "holdr"}}]);
    write_chart(&project, "app", "1.0.0", &(stream(&[web]) + HOLDER));
    let values = "values = { value = component.first.outputs.uid, vaule = 2 }";
    server.configure(
        &project,
        &(manifests("first", uid) + &release("app", "app", values)),
    );
    project
        .fails(APPLY)
        .says("never reads the value `vaule`")
        .says("did you mean `holder`?")
        .says("error: component `app`: the server would refuse the pods of Deployment")
        .never_says("xxxx");
    assert!(server.names("configmaps").is_empty());
}

#[test]
#[ignore = "long"]
fn long_what_only_a_made_up_value_breaks_is_no_finding() {
    let server = Server::borrow();
    for (port, protocol, value) in [
        ("{{ .Values.value | int }}", "TCP", "8080"),
        ("{{ .Values.value | toJson }}", "TCP", "8080"),
        ("8080", "{{ .Values.value }}", "\"UDP\""),
    ] {
        let project = with_echo(Project::empty());
        configure_chart(&server, &project, value, &service(port, protocol));
        let plan = project.succeeds("cluster plan --output json").json();
        assert_eq!(plan["clusters"][0]["findings"], json!([]), "{port}");
        project.succeeds(APPLY).never_says("xxxx");
        assert_eq!(server.get("service/web")["spec"]["ports"][0]["port"], 8080);
        project.succeeds("cluster destroy --confirm");
    }
}

#[test]
fn in_an_object_that_holds_an_output_only_a_refusal_that_quotes_its_cause_is_an_error() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let holding = |service: String| {
        service.replace("web}", "web, labels: {of: {{ .Values.value | quote }} }}")
    };
    configure_chart(
        &server,
        &project,
        "\"one\"",
        &holding(service("80", "HTTP")),
    );
    project.fails(APPLY).says("Unsupported value: \"HTTP\"");
    configure_chart(
        &server,
        &project,
        "\"one\"",
        &holding(service("eighty", "TCP")),
    );
    project
        .succeeds("cluster plan")
        .says("warning: component `app`: the API server rejects Service")
        .says("it will fail in its turn");
    configure_chart(&server, &project, "\"one\"", "{{ .Values.absent.key }}");
    project
        .succeeds("cluster plan")
        .says("Component app 1.0.0: known after apply")
        .says("nil pointer evaluating");
    assert_eq!(events(&project), "");
}

#[test]
fn a_number_that_is_not_known_yet_takes_no_object_away() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let template = format!(
        "{HOLDER}{{{{ if gt (int .Values.value) 1 }}}}\n{}{{{{ end }}}}",
        service(
            "{{ .Values.value }}",
            "{{ .Values.protocol | default \"TCP\" }}"
        )
    );
    // Its type is not known before its first value.
    configure_chart(&server, &project, "2", &template);
    project
        .succeeds(APPLY)
        .says("Component app 1.0.0: known after apply")
        .never_says("warning");
    configure_chart(&server, &project, "3", &template);
    project
        .succeeds("cluster plan")
        .says("0 to delete")
        .says("~ Service")
        .never_says("warning");
    project.write("app/values.yaml", "protocol: HTTP");
    project.fails(APPLY).says("Unsupported value: \"HTTP\"");
    assert_eq!(output(&project, "first value"), "2");
}

fn drop_the_provisioner(project: &Project) {
    let (without, _) = ECHO
        .split_once("resource \"terraform_data\" \"noted\"")
        .unwrap();
    project.write(
        "echo/main.tf",
        format!("{without}output \"value\" {{ value = terraform_data.it.output }}\n"),
    );
}

#[test]
fn only_a_module_that_may_change_the_cluster_excuses_a_missing_reference() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let mut web = deployment("web", Some(1));
    web["spec"]["template"]["spec"]["priorityClassName"] = "absent".into();
    configure_chart(&server, &project, "\"one\"", &(stream(&[web]) + HOLDER));
    // It has a provisioner, which could run kubectl.
    project.succeeds("cluster plan").never_says("PriorityClass");
    drop_the_provisioner(&project);
    project.fails(APPLY).says("PriorityClass absent");
    project.fails("output first value");
}

#[test]
fn an_output_that_a_chart_does_not_quote_hides_no_mistake() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    drop_the_provisioner(&project);
    let with_pull_policy = |policy: &str| {
        let mut web = deployment("web", Some(1));
        let container = &mut web["spec"]["template"]["spec"]["containers"][0];
        container["env"] = json!([{"name": "URL", "value": "OUTPUT"}]);
        container["imagePullPolicy"] = policy.into();
        let template = web
            .to_string()
            .replace("\"OUTPUT\"", " {{ .Values.value }} ");
        configure_chart(&server, &project, "\"one\"", &format!("# YAML\n{template}"));
    };
    with_pull_policy("Always");
    project.succeeds("cluster plan").never_says("warning");
    with_pull_policy("Sometimes");
    (project.fails(APPLY)).says("Unsupported value: \"Sometimes\"");

    with_pull_policy("Always");
    server.kubectl("create namespace NAMESPACE");
    server.kubectl("label namespace NAMESPACE pod-security.kubernetes.io/enforce=restricted");
    (project.fails("cluster plan")).says("would refuse the pods of Deployment");
}

#[test]
fn a_chart_that_refuses_a_made_up_value_leaves_the_others_checked() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    write_chart(&project, "app", "1.0.0", &(service("80", "HTTP") + HOLDER));
    write_chart(
        &project,
        "list",
        "1.0.0",
        "{{ range .Values.value }}{{ end }}",
    );
    let values = "values = { value = component.first.outputs.value }";
    let charts = ["app", "list"].map(|it| release(it, it, values)).concat();
    server.configure(&project, &(echo("first", "value = [1]", "") + &charts));
    project
        .fails(APPLY)
        .says("Component list 1.0.0: known after apply")
        .says("Unsupported value: \"HTTP\"");
    assert_eq!(events(&project), "");
}

#[test]
fn what_a_template_derives_from_a_made_up_value_refuses_no_correct_stack() {
    let (server, project) = (Server::borrow(), with_echo(Project::empty()));
    let named = |name, port| service(port, "TCP").replace("web", name);
    let mut web = deployment("web", Some(0));
    web["spec"]["selector"]["matchLabels"]["app"] = "{{ trimSuffix `/80` .Values.value }}".into();
    let charts = [
        (
            "part",
            named("part", "{{ (split `/` .Values.value)._1 | int }}"),
        ),
        ("selector", stream(&[web])),
    ];
    let mut blocks = echo("first", "value = \"web/80\"", "") + &echo("port", "value = 81", "");
    for (name, template) in charts {
        write_chart(&project, name, "1.0.0", &template);
        blocks += &release(
            name,
            name,
            "values = { value = component.first.outputs.value }",
        );
    }
    write_chart(
        &project,
        "whole",
        "1.0.0",
        &named("whole", "{{ .Values.value | int }}"),
    );
    blocks += &release(
        "whole",
        "whole",
        "values = { value = component.port.outputs.value }",
    );
    server.configure(&project, &blocks);
    project
        .succeeds(APPLY)
        .never_says("`whole`: the API server");
    assert_eq!(server.names("services"), ["part", "whole"]);
}
