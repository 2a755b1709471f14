//! How whole numbers reach a chart.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::sources::encrypted::Keyed;
use crate::sources::fixtures::*;
use crate::support::{Outcome, Server};

const RENDER: &str = "component render-manifest";

/// A chart whose one ConfigMap holds what `template` prints.
fn printing(template: &str, values: &str) -> Team {
    let settings = format!("chart = \"./app\"\n values = {{ {values} }}");
    let team = Team::new(&component("web", "helm", &settings));
    write_chart(&team, "app", "1.0.0", template, "");
    team
}

#[test]
fn a_number_is_a_float_as_with_a_values_file() {
    let template = r#"{{ printf "%.0f" .Values.bytes }} {{ gt .Values.bytes 0.0 }} {{ kindOf .Values.bytes }} {{ toJson .Values }} 1e+06"#;
    let team = printing(template, "bytes = 10485760, count = 3");
    team.write("values.yaml", "bytes: 10485760\ncount: 3\n");
    let by_helm = team.tool("helm", "template web ./app --values values.yaml");
    let by_helm = stackctl::yaml::documents(&by_helm).unwrap();
    team.watch("helm");
    assert_eq!(team.objects("")[0]["data"], by_helm[0]["data"]);
    assert_eq!(team.calls().matches("helm template").count(), 1);
}

#[test]
fn only_the_numbers_that_a_chart_would_garble_or_fail_on_are_integers() {
    let many: String = (0..40).map(|it| format!("n{it} = {it}, ")).collect();
    for (template, values, expected) in [
        (
            r#"{{ .Values.a }} {{ printf "%.0f" .Values.b }} {{ kindOf .Values.c }}"#,
            "a = 10000000, b = 10000000, c = 10000000",
            "10000000 10000000 float64",
        ),
        (
            r#"{{ printf "%03d %d" .Values.a .Values.b }} {{ kindOf .Values.c }}"#,
            "a = 7, b = -2000000, c = 7",
            "007 -2000000 float64",
        ),
        (
            "{{ .Values.a | toString | upper }} {{ urlquery .Values.b }} {{ .Values.c | toString | b64enc }}",
            "a = 1000000, b = 2000000, c = 3000000",
            &format!("1000000 2000000 {}", STANDARD.encode("3000000")),
        ),
        (
            "{{ gt .Values.ratio 0.5 }} {{ gt .Values.count 1 }} {{ range .Values.times }}x{{ end }}",
            "ratio = 2, count = 3, times = 2",
            "true true xx",
        ),
        (
            "{{ $a := .Values.n3 }}{{ $b := .Values.n31 }}{{ gt $a 0.5 }} {{ eq $b 31 }} {{ kindOf .Values.n4 }}",
            &many,
            "true true float64",
        ),
        (
            "{{ lt .Values.least .Values.most }} {{ .Values.most }}",
            "least = 1, most = 5000000",
            "true 5000000",
        ),
        (
            r#"{{ toJson .Values.a }} {{ .Values.b }} {{ index .Values "" }}"#,
            r#"a = 9007199254740993, b = 18446744073709551615, "" = 1000000"#,
            "9007199254740993 18446744073709551615 1000000",
        ),
        // The chart's own text, and not the number.
        ("1e+06 {{ gt .Values.a 0.5 }}", "a = 1000000", "1e+06 true"),
        (
            "1e+06 {{ kindOf .Values.a }}",
            "a = 1000000",
            "1e+06 float64",
        ),
    ] {
        assert_eq!(printing(template, values).values(""), [expected]);
    }
}

#[test]
fn a_number_beside_a_secret_or_within_one_has_no_exponent_and_no_secret_is_an_argument() {
    let (server, keyed) = (Server::borrow(), Keyed::new(""));
    let team = &keyed.team;
    keyed.encrypt("secrets.yaml", "user: postgres\npin: 48151623\n", "");
    let template =
        "{{ .Values.postgres.maxBytes }} {{ .Values.pin }} {{ .Values.pin | toString | b64enc }}";
    write_chart(team, "app", "1.0.0", template, "");
    let settings = r#"
        namespace    = "NAMESPACE"
        chart        = "./app"
        values_files = ["secrets.yaml"]
        values       = { postgres = { maxBytes = 10000000 } }"#;
    team.configure_for(&server, &component("web", "helm", settings));
    team.watch("helm");
    team.succeeds("cluster apply --confirm")
        .never_says("8151623");
    assert_eq!(
        server.get("configmap/web-app")["data"]["value"],
        format!("10000000 48151623 {}", STANDARD.encode("48151623"))
    );
    server.helm("get values web").says("pin: 48151623");
    team.succeeds("cluster plan --detailed-exitcode --render-charts");
    assert!(!team.calls().contains("48151623"));
}

#[test]
fn a_number_that_no_form_suits_is_named() {
    for (template, number) in [
        (
            r#"{{ .Values.db.size }} {{ printf "%.0f" .Values.db.size }}"#,
            "48151623",
        ),
        (
            "{{ .Values.db.size }} {{ gt .Values.db.size 0.5 }}",
            "48151623",
        ),
        (
            "{{ gt .Values.db.size 1 }} {{ gt .Values.db.size 0.5 }}",
            "48151623",
        ),
        (
            r#"{{ gt .Values.db.size 1 }} {{ printf "%f" .Values.db.size }}"#,
            "48151623",
        ),
        (
            r#"{{ printf "%d" .Values.db.size }}"#,
            "sensitive(48151623)",
        ),
        ("{{ gt .Values.db.size 1 }}", "sensitive(48151623)"),
        (
            "{{ .Values.db.size }} {{ toJson .Values.db }}",
            "sensitive(48151623)",
        ),
    ] {
        let team = printing(template, &format!("db = {{ size = {number} }}"));
        team.fails(RENDER).says("`db.size`").never_says("8151623");
    }
    let failing = r#"{{ gt .Values.a 1 }} {{ required "set b" .Values.b }}"#;
    printing(failing, "a = 2").fails(RENDER).says("set b");
}

#[test]
fn a_release_that_was_made_with_set_is_imported_and_upgraded() {
    let (server, team, source) = (Server::borrow(), Team::new(""), Team::new(""));
    std::fs::remove_file(team.path("stack.hcl")).unwrap();
    let template =
        r#"{{ gt .Values.count 1 }} {{ printf "%d" .Values.port }} {{ gt .Values.ratio 0.5 }}"#;
    write_chart(&source, "app", "1.0.0", template, "");
    source.write("values.yaml", "ratio: 2\n");
    let install =
        "install counted ./app --create-namespace --values values.yaml --set count=3,port=80";
    Outcome::of(server.command("helm", install).current_dir(source.root())).exits(0);
    let run = |arguments: &str| {
        let mut command = team.command(arguments);
        Outcome::of(command.env("KUBECONFIG", server.kubeconfig())).exits(0)
    };
    run(&format!("import {}/counted", server.namespace));
    let plan = run("cluster plan --adopt --output json").json();
    assert_eq!(plan["clusters"][0]["changes"], serde_json::json!([]));
    run("cluster apply --confirm --adopt");

    team.write("values/counted.yaml", "{count: 1, port: 81, ratio: 2}\n");
    run("cluster apply --confirm");
    let live = server.get("configmap/counted-app");
    assert_eq!(live["data"]["value"], "false 81 true");
    run("cluster plan --detailed-exitcode --render-charts");
}
