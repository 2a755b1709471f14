use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::fixtures::*;
use crate::support::{Outcome, Server, programs};

const TEMPLATE: &str = "
apiVersion: v1
kind: Secret
metadata: { name: plain }
stringData: { password: {{ values.password }}, literal: written-in-the-manifest }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plain
  labels: { tag: {{ values.tag }} }
data:
  url: postgres://app:{{ values.password }}@db
";

const CHART: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: { name: chart }
data:
  login: {{ printf "admin:%s" .Values.password | b64enc }}
{{- if .Values.fail }}{{ fail .Values.password }}{{ end }}
"#;

#[test]
#[ignore = "long"]
fn long_a_sensitive_variable_shows_nowhere_before_or_after_it_changes() {
    let server = Server::borrow();
    let project = server.project("");
    let configure = |password: &str, tag: &str, fail: bool| {
        let templated = manifests(
            "plain",
            &format!("values = {{ password = {password}, tag = {tag} }}"),
        )
        .replace(".yaml", ".yaml.tera");
        server.configure(
            &project,
            &(templated
                + &release(
                    "chart",
                    "chart",
                    &format!("values = {{ password = {password}, fail = {fail} }}"),
                )),
        );
    };
    project.write(
        "variables.hcl",
        "variable \"password\" { sensitive = true }",
    );
    project.write("plain.yaml.tera", TEMPLATE);
    write_chart(&project, "chart", "1.0.0", CHART);
    let (log, helm) = (project.path("arguments"), programs::program("helm"));
    project.write(
        "bin/helm",
        format!("#!/bin/sh\necho \"$@\" >> {log:?}\nexec {helm:?} \"$@\"\n"),
    );
    std::fs::set_permissions(project.path("bin/helm"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        programs::search_path().display()
    );

    let passwords = ["first! correct horse", "second! battery staple"];
    let mut printed = String::new();
    let mut run = |arguments: &str, password: &str, code| {
        let outcome = Outcome::of(
            project
                .command(arguments)
                .env("STACKCTL_VAR_password", password)
                .env("PATH", &path),
        )
        .exits(code);
        printed += &outcome.text();
        outcome
    };
    configure("var.password", "\"a\"", false);
    for password in passwords {
        for arguments in [
            "cluster plan --verbose",
            "cluster plan --output markdown",
            "component render-manifest",
            "status",
        ] {
            run(arguments, password, 0);
        }
        assert!(
            changes_in(&run("cluster plan --output json", password, 0))
                .iter()
                .any(|change| change.ends_with("Secret/plain"))
        );
        run("cluster apply --confirm --verbose", password, 0)
            .never_says(&STANDARD.encode("written-in-the-manifest"));
    }
    assert_eq!(
        server.get("secret/plain")["data"]["password"],
        json!(STANDARD.encode(passwords[1]))
    );
    let records = server.get("configmaps -n stackctl-system");

    configure("var.password", "var.password", false);
    run(APPLY, passwords[1], 1).says("Invalid value");
    configure("var.password", "\"a\"", true);
    run(APPLY, passwords[1], 1).says("(sensitive)");
    // Now nothing in the config says that the live values are secret.
    configure("\"public\"", "\"a\"", false);
    run("cluster plan", "unrelated to anything", 0).says("data.url");

    let mut stored = records.to_string();
    for zipped in records["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|record| record["binaryData"]["objects.json.gz"].as_str())
    {
        flate2::read::GzDecoder::new(STANDARD.decode(zipped).unwrap().as_slice())
            .read_to_string(&mut stored)
            .unwrap();
    }
    let arguments = project.read("arguments");
    assert!(arguments.contains("upgrade --install"));
    for password in passwords {
        for form in [
            password.to_owned(),
            STANDARD.encode(password),
            STANDARD.encode(format!("admin:{password}")),
        ] {
            for text in [&printed, &stored, &arguments] {
                assert!(!text.contains(&form), "{form} in:\n{text}");
            }
        }
    }
}
