//! A chart gives what it gives with Helm, or an error.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::sources::fixtures::*;
use crate::support::Outcome;

const RENDER: &str = "component render-manifest";

fn local_chart(settings: &str) -> Team {
    let settings = format!("chart = \"./app\"\n {settings}");
    let team = Team::new(&component("web", "helm", &settings));
    write_chart(&team, "app", "1.0.0", "{{ .Values.text }}", "");
    team
}

#[test]
fn values_of_any_length_arrive() {
    for length in [4095, 4096, 8192] {
        let text = "x".repeat(length - r#"{"text":""}"#.len());
        let team = local_chart(&format!("values = {{ text = \"{text}\" }}"));
        assert_eq!(team.values(""), [text]);
    }
}

#[test]
fn charts_and_manifests_may_take_the_liberties_that_helm_and_kubectl_allow() {
    let head = |name| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {name} }}\n");
    let text = format!(
        "{}data:\n  value: \"it\\'s\"# why\n---# next\n{}data:\n  value: |-# why\n    text\n",
        head("a"),
        head("b")
    );
    let team = local_chart("");
    team.write("app/templates/all.yaml", &text);
    assert_eq!(team.values(""), ["it's", "text"]);

    let json = |name| {
        let object = stackctl::yaml::documents(&config_map(name, name)).unwrap();
        format!("{:#}", object[0])
    };
    let stream = format!("{}{}\n{}\n", json("c"), json("d"), json("e"));
    team.write("all.yaml", text).write("all.json", &stream);
    let files = "files = [\"all.yaml\", \"all.json\"]";
    team.configure(&component("web", "manifests", files));
    assert_eq!(team.values(""), ["it's", "text", "c", "d", "e"]);

    team.write("all.json", stream.trim_end().trim_end_matches('}'));
    team.fails("validate").says("this is not JSON");
}

#[test]
fn a_subchart_of_another_version_than_its_chart_asks_for_is_refused() {
    let (site, team) = (Site::start(), local_chart(""));
    let declare = |range: &str| {
        let url = site.url();
        let more =
            format!("dependencies: [{{ name: sub, version: '{range}', repository: '{url}' }}]");
        write_chart(&team, "app", "1.0.0", "app", &more);
    };
    let update_to = |version: &str, range: &str| {
        site.publish("sub", version, version);
        declare(range);
        team.tool("helm", "dependency update app");
        assert_eq!(team.values(""), [version, "app"]);
    };
    let put_back = |version: &str| {
        let name = format!("sub-{version}.tgz");
        std::fs::copy(site.files.path(&name), team.path("app/charts").join(&name)).unwrap();
    };
    update_to("1.0.0", "1.0.0");
    update_to("2.0.0", "2.0.0");
    put_back("1.0.0");
    let stale = "its charts/sub-1.0.0.tgz is version 1.0.0 of `sub`, but it depends on 2.0.0";
    team.fails(RENDER).says(stale);
    std::fs::remove_file(team.path("app/charts/sub-2.0.0.tgz")).unwrap();
    team.fails(RENDER).says(stale);

    // Within the range, but not what the lock has.
    update_to("2.1.5", "2.0 - 2.1");
    std::fs::remove_file(team.path("app/charts/sub-2.1.5.tgz")).unwrap();
    put_back("2.0.0");
    team.fails(RENDER).says("but it depends on 2.1.5");
    std::fs::remove_file(team.path("app/Chart.lock")).unwrap();
    assert_eq!(team.values(""), ["2.0.0", "app"]);

    let inner = "dependencies: [{ name: leaf, version: 3.x }]";
    write_chart(&team, "app/charts/near", "1.0.0", "near", inner);
    write_chart(&team, "app/charts/near/charts/leaf", "2.0.0", "leaf", "");
    team.fails(RENDER)
        .says("its charts/near: its charts/leaf is version 2.0.0");
}

#[test]
fn helms_ranges_work_and_one_that_has_two_meanings_is_refused() {
    let (site, team) = (Site::start(), Team::new(""));
    for version in ["1.2.0", "1.2.5", "1.4.3", "1.9.0", "2.0.0"] {
        site.publish("db", version, version);
    }
    let ask = |range: &str| {
        let url = site.url();
        let settings = format!("chart = \"db\"\n repository = \"{url}\"\n version = \"{range}\"");
        team.configure(&component("web", "helm", &settings));
    };
    for (range, version) in [
        ("1.2 - 1.4", "1.4.3"),
        ("1.X.x", "1.9.0"),
        ("=> 1.2, =< 1.4", "1.4.3"),
        ("~> 1.2.0", "1.2.5"),
        ("~> 1", "1.9.0"),
    ] {
        ask(range);
        assert_eq!(team.values(""), [version], "{range}");
    }
    for (range, readings) in [
        (
            "~> 1.2",
            [
                (">= 1.2.0, < 2.0.0", "1.9.0"),
                (">= 1.2.0, < 1.3.0", "1.2.5"),
            ],
        ),
        ("<= 1.2", [("<= 1.2.0", "1.2.0"), ("< 1.3.0", "1.2.5")]),
        ("=1.2", [("1.2.0", "1.2.0"), ("1.2.x", "1.2.5")]),
    ] {
        for (spelling, version) in readings {
            ask(range);
            team.fails("validate").says(&format!("\"{spelling}\""));
            ask(spelling);
            assert_eq!(team.values(""), [version], "{spelling}");
        }
    }
    local_chart("version = \"0.9 - 1.0\"").succeeds("validate");
}

#[test]
fn what_only_helmfile_would_work_out_is_refused() {
    let team = local_chart("values_files = [\"values.yaml\"]");
    team.write("values.yaml", "a: { b: 'secretref+sops://shop.yaml#/key' }");
    (team.fails("validate").says("`a.b`").says("values.yaml")).says("no secret store `sops`");

    let team = local_chart("values_files = [\"values.yaml\"]\n values = { text = \"mine\" }");
    let values = "text: ref+vault://a#/b\nextra: [{ kind: ValsSecret, ref: 'ref+vault://a#/b' }]";
    team.write("values.yaml", values);
    assert_eq!(team.values(""), ["mine"]);

    let team = local_chart("values_files = [\"values.yaml.gotmpl\"]");
    team.write("values.yaml.gotmpl", "text: '{{ .Environment.Name }}'");
    team.fails("validate")
        .says("values.yaml.gotmpl is a Go template");
}

#[test]
fn a_values_file_may_be_a_template() {
    let team =
        local_chart("values_files = [\"values.yaml.tera\"]\n values = { word = \"a: b # c\" }");
    team.write(
        "values.yaml.tera",
        "text: {{ values.word ~ \" in \" ~ cluster.name }}",
    );
    assert_eq!(team.values(""), ["a: b # c in default"]);
    team.write("values.yaml.tera", "text: {{ values.wrod }}");
    team.fails("validate")
        .says("values.yaml.tera:1")
        .says("wrod");
}

/// Nothing is pulled: a script in Helm's place keeps the logins that it was given.
#[test]
fn a_login_for_docker_hub_is_stored_where_helm_looks_for_it() {
    for host in ["docker.io", "registry-1.docker.io"] {
        let chart = format!("chart = \"oci://me:word@{host}/shop/db\"\n version = \"1.0.0\"");
        let team = Team::new(&component("web", "helm", &chart));
        let kept = team.path("logins.json");
        let script = format!(
            "#!/bin/sh\n[ $1 != pull ] && echo v4.2.0 && exit\n/bin/cp \"$HELM_REGISTRY_CONFIG\" {kept:?}\nexit 1\n"
        );
        let stand_in = team.home.write("bin/helm", script).path("bin/helm");
        std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
        // With no other Helm to fall back on.
        Outcome::of(team.command(RENDER).env("PATH", team.home.path("bin"))).exits(1);
        std::fs::remove_file(stand_in).unwrap();

        let logins = || {
            let file: Value = serde_json::from_str(&team.read("logins.json")).unwrap();
            file["auths"].as_object().unwrap().len()
        };
        assert_eq!(logins(), 1);
        // This only edits the file, and finds the login as a pull would.
        team.tool(
            "helm",
            "registry logout docker.io --registry-config logins.json",
        );
        assert_eq!(logins(), 0, "{host}");
    }
}
