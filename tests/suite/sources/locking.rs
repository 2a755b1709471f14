//! `stack.lock`, `lock` and `outdated`.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::applying::released::fixture;
use crate::support::programs;

fn chart(name: &str, repository: &str, version: &str) -> String {
    component(
        name,
        "helm",
        &format!("chart = \"db\"\n repository = \"{repository}\"\n version = \"{version}\""),
    )
}

fn entries(team: &Team) -> Vec<Value> {
    let lock = stackctl::yaml::documents(&team.read("stack.lock")).unwrap();
    lock[0]["sources"].as_array().unwrap().clone()
}

#[test]
fn the_same_lock_gives_the_same_objects_or_a_refusal() {
    let (site, registry, repository) = (Site::start(), Registry::start(), Repository::new());
    let url = site.url();
    let publish = |version: &str, value: &str| {
        site.publish("db", version, value);
        registry.push(&site, &format!("db-{version}.tgz"));
        repository
            .write("kustomization.yaml", "resources: [map.yaml]")
            .write("map.yaml", config_map("git", value));
        repository.release("stable");
    };
    publish("1.0.0", "one");
    site.files.write("a.yaml", config_map("file", "one"));
    let components = [
        chart("a", &url, "1.x"),
        chart("b", &format!("oci://{}/charts", registry.host), "^1.0.0"),
        component("c", "manifests", &format!("files = [\"{url}/a.yaml\"]")),
        component("d", "kustomize", "path = \"live\""),
        component("e", "helm", "chart = \"./app\""),
    ]
    .concat();
    let team = Team::new(&components);
    team.write(
        "live/kustomization.yaml",
        format!("resources: ['{}?ref=stable']", repository.url()),
    );
    write_chart(
        &team,
        "app",
        "1.0.0",
        "own",
        &format!("dependencies: [{{name: db, version: '~1', repository: '{url}'}}]"),
    );
    let all = |value| [value, value, value, value, value, "own"];

    team.succeeds("lock").says("stack.lock pins 5 sources");
    let (first, pins) = (team.read("stack.lock"), entries(&team));
    assert!(
        pins.windows(2)
            .all(|pair| pair[0]["kind"].as_str() <= pair[1]["kind"].as_str())
    );
    assert_eq!(
        pins[0]["sha256"], pins[2]["sha256"],
        "a registry and a repository with one chart"
    );

    publish("1.1.0", "two");
    publish("2.0.0", "two");
    team.watch("git");
    site.requests();
    assert_eq!(team.values(""), all("one"));
    team.succeeds("component list")
        .says("1.0.0")
        .never_says("1.x");
    team.succeeds("lock").says("no pin has changed");
    assert_eq!(
        (site.requests(), team.calls(), team.read("stack.lock")),
        (0, String::new(), first)
    );

    for (path, _) in files_under(&team.home.path("cache")) {
        team.home
            .write(&format!("cache/{path}"), config_map("edited", "edited"));
    }
    assert_eq!(team.values(""), all("one"));

    site.files.write("a.yaml", config_map("file", "two"));
    team.empty_the_cache();
    for command in ["component render-manifest", "lock"] {
        team.fails(command)
            .says("a.yaml: its content is not what stack.lock pins")
            .says("stackctl lock --upgrade");
    }
    team.succeeds("lock --upgrade c");
    assert_eq!(team.values(""), ["one", "one", "two", "one", "one", "own"]);
    site.publish("db", "1.0.0", "replaced");
    team.empty_the_cache();
    team.fails("component render-manifest a")
        .says("its content is not what stack.lock pins");

    team.succeeds("lock --upgrade")
        .says("1.1.0")
        .never_says("2.0.0");
    assert_eq!(team.values(""), all("two"));

    team.configure(&chart("a", &url, "2.x"));
    team.succeeds("lock");
    assert_eq!(entries(&team).len(), 1);
}

fn with_one_pin() -> (Site, Team) {
    let site = Site::start();
    site.publish("db", "1.0.0", "one");
    site.publish("db", "2.0.0", "two");
    let team = Team::new(&chart("a", &site.url(), "1.x"));
    team.succeeds("lock");
    (site, team)
}

#[test]
fn a_source_with_no_pin_is_refused_until_it_is_locked() {
    let (site, team) = with_one_pin();
    let url = site.url();
    team.configure(&chart("a", &url, "2.x"));
    for command in ["validate", "component render-manifest"] {
        team.fails(command)
            .says(&format!("stack.lock has no entry for {url}/db 2.x"))
            .says("run `stackctl lock`");
    }
    team.fails("lock b").says("the config has no component `b`");
    team.succeeds("lock");
    assert_eq!(team.values(""), ["two"]);
}

#[test]
fn a_lock_file_opens_as_an_editor_saves_it_and_a_damaged_one_is_explained() {
    let (_site, team) = with_one_pin();
    let text = team.read("stack.lock");
    team.write(
        "stack.lock",
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    team.succeeds("validate");
    for (broken, cause) in [
        (format!("{text}<<<<<<< HEAD\n"), "merge conflict"),
        (text.replace("sha256: \"", "sha256: \"../"), "`sha256`"),
        (text.replace("format: 1", "format: 2"), "a newer stackctl"),
        (String::new(), "it is empty"),
    ] {
        team.write("stack.lock", broken);
        team.fails("validate").says(cause);
    }
}

#[test]
fn each_cluster_has_its_own_pins_and_none_holds_a_credential() {
    let (site, team) = (Site::start(), Team::new(""));
    site.publish("db", "1.0.0", "one");
    site.files
        .write("barley/a.yaml", config_map("a", "file"))
        .write("oats/a.yaml", config_map("a", "file"));
    site.files.write("b.yaml", config_map("b", "file"));
    let (url, host) = (site.url(), &site.host);
    let configure = |clusters: &str| {
        let components = [
            chart(
                "db",
                &format!("http://reader:open%20sesame@{host}/private"),
                "1.x",
            ),
            component(
                "files",
                "manifests",
                &format!("files = [\"{url}/${{var.token}}/a.yaml\", \"{url}/b.yaml?key=millet\"]"),
            ),
        ];
        let variable = "variable \"token\" {\n sensitive = true\n default = \"barley\"\n}";
        let cluster = format!(
            "cluster \"self-managed\" {{\n for_each = {clusters}\n cluster_name = each.key\n{}}}",
            components.concat()
        );
        team.write("stack.hcl", format!("{variable}\n{cluster}"));
    };
    configure(r#"["staging", "production"]"#);
    team.succeeds("lock");
    let kept = format!(
        "{} {:?}",
        team.read("stack.lock"),
        files_under(&team.home.path("cache"))
    );
    assert!(
        ["sesame", "barley", "millet"]
            .iter()
            .all(|secret| !kept.contains(secret)),
        "{kept}"
    );
    team.empty_the_cache();
    team.succeeds("component render-manifest --cluster staging --var token=oats");

    site.publish("db", "1.1.0", "two");
    team.succeeds("lock --upgrade --cluster staging");
    assert_eq!(team.values("db --cluster staging"), ["two"]);
    assert_eq!(team.values("db --cluster production"), ["one"]);

    configure(r#"["staging"]"#);
    team.succeeds("lock --cluster staging");
    assert!(team.read("stack.lock").contains("production"));
    team.succeeds("lock");
    assert!(!team.read("stack.lock").contains("production"));
}

#[test]
fn outdated_gives_the_current_the_allowed_and_the_latest_version() {
    let (site, registry) = (Site::start(), Registry::start());
    let publish = |version: &str| {
        site.publish("db", version, "");
        registry.push(&site, &format!("db-{version}.tgz"));
    };
    publish("1.0.0");
    let url = site.url();
    let team = Team::new(
        &[
            chart("exact", &url, "1.0.0"),
            component("folder", "./entry", ""),
            chart("range", &format!("oci://{}/charts", registry.host), "1.x"),
        ]
        .concat(),
    );
    team.write(
        "entry/component.hcl",
        format!("chart {{\n repository = \"{url}\"\n name = \"db\"\n version = \"1.0.0\"\n}}"),
    );
    team.succeeds("lock");
    team.succeeds("outdated")
        .says("Every chart is at its latest version");

    ["1.9.0", "1.10.0", "1.11.0-rc.1", "2.0.0", "3.0.0-beta"]
        .into_iter()
        .for_each(publish);
    let rows = || -> Value {
        let listed = team.succeeds("outdated --output json").json();
        let row =
            |row: &Value| json!(["name", "current", "allowed", "latest"].map(|key| &row[key]));
        listed["components"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    };
    let expected = json!([
        ["exact", "1.0.0", "1.0.0", "2.0.0"],
        ["folder", "1.0.0", "1.0.0", "2.0.0"],
        ["range", "1.0.0", "1.10.0", "2.0.0"],
    ]);
    assert_eq!(rows(), expected);

    std::fs::remove_file(site.files.path("index.yaml")).unwrap();
    team.succeeds("outdated")
        .says("warning: cannot download the chart db")
        .says("1.10.0");
}

#[test]
fn a_registrys_tag_may_lack_the_v_of_its_charts_version() {
    let (site, registry) = (Site::start(), Registry::start());
    site.publish("db", "v1.0.0", "one");
    registry.push(&site, "db-v1.0.0.tgz");
    let team = Team::new(&chart(
        "db",
        &format!("oci://{}/charts", registry.host),
        "1.x",
    ));
    team.fails("lock")
        .says("for v1.2.3 write that whole `version`");

    let crane = programs::package("crane", "0.21.6").join("bin/crane");
    let tagged = format!("{}/charts/db:v1.0.0", registry.host);
    team.tool(crane.to_str().unwrap(), &format!("tag {tagged} 1.0.0"));
    team.tool(crane.to_str().unwrap(), &format!("delete {tagged}"));
    team.succeeds("lock").says("v1.0.0");
    team.empty_the_cache();
    assert_eq!(team.values(""), ["one"]);
}

#[test]
fn the_examples_renovate_managers_find_charts_tags_and_images() {
    let manual = include_str!("../../../docs/guides/remote-sources.md");
    let config = include_str!("../../../examples/renovate/renovate.json");
    let config: Value = serde_json::from_str(config).unwrap();
    let stack = [
        include_str!("../../../assets/sources/helm/example.hcl"),
        manual.split("```").nth(1).unwrap(),
        r#"chart = "oci://example.com/charts/db"
           version = "1.2.3"
           repository = "oci://example.com/charts"
           chart = "cache"
           version = "4.5.6"
           image = "example.com:5000/shop:1.8.0"
           image = "shop:${var.tag}"
           path = "git::git@example.com:team/base.git?ref=v2.0.1"
           path = "git::https://example.com/base.git?ref=main""#,
    ]
    .concat();
    let mut found = Vec::new();
    for manager in config["customManagers"].as_array().unwrap() {
        for pattern in manager["matchStrings"].as_array().unwrap() {
            let pattern = regex::Regex::new(pattern.as_str().unwrap()).unwrap();
            let source = manager["datasourceTemplate"].as_str().unwrap();
            found.extend(
                pattern
                    .captures_iter(&stack)
                    .map(|it| format!("{source} {} {}", &it["depName"], &it["currentValue"])),
            );
        }
    }
    let expected = [
        "helm podinfo 6.7.1",
        "docker example.com/charts/db 1.2.3",
        "docker cache 4.5.6",
        "docker example.com:5000/shop 1.8.0",
        "git-tags https://example.com/charts.git v4.1",
        "git-tags ssh://git@example.com/platform.git v2",
        "git-tags git@example.com:team/base.git v2.0.1",
    ];
    assert_eq!(found, expected);
}

#[test]
fn the_second_releases_lock_still_pins_and_is_not_rewritten() {
    let (site, repository, team) = (Site::start(), Repository::new(), Team::new(""));
    site.files.copy_from(&fixture("0af134d/served"));
    site.files.tool("helm", "package db");
    site.publish("db", "1.1.0", "newer");

    // With these dates, it is the commit that the lock has.
    std::fs::remove_file(repository.path("stack.hcl")).unwrap();
    repository.copy_from(&fixture("0af134d/served/base"));
    repository.tool("git", "add --all");
    let dates = ["AUTHOR", "COMMITTER"].map(|who| format!("GIT_{who}_DATE=2026-01-01T00:00:00Z"));
    repository.tool(
        "env",
        &format!("{} git commit --message first", dates.join(" ")),
    );
    repository.write("map.yaml", config_map("base", "newer"));
    repository.release("stable");

    team.copy_from(&fixture("0af134d/locked"));
    let lock = std::fs::read_to_string(fixture("0af134d/stack.lock")).unwrap();
    let lock = lock
        .replace("SITE", &site.url())
        .replace("REPOSITORY", &repository.url());
    team.write("stack.lock", &lock);
    let variables = format!(
        "--var site={} --var repository={}",
        site.url(),
        repository.url()
    );
    assert_eq!(team.values(&variables), ["pinned"; 3]);
    team.succeeds(&format!("lock {variables}"))
        .says("no pin has changed");
    assert_eq!(team.read("stack.lock"), lock);
}
