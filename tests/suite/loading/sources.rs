use std::fs::File;

use flate2::write::GzEncoder;
use serde_json::{Value, json};
use stackctl::stack::{Chart, External};

use super::{config_map, find, load, objects, stack, write_chart};
use crate::support::Project;

fn one(settings: &str) -> Project {
    stack(&format!("component \"one\" {{\n{settings}\n}}"))
}

#[test]
fn manifests_come_from_files_globs_and_folders_once_each() {
    let project = one(r#"source = "manifests"
namespace = "team"
files = ["a folder", "globbed/*.y*ml", "globbed/c.yaml", "deep/**/*.json"]"#);
    project
        .write("a folder/a.yml", format!("\u{feff}{}", config_map("a").replace('\n', "\r\n")))
        .write("a folder/inner/b.yaml", format!("# nothing\n---\n{}", config_map("b")))
        .write("a folder/README.md", "not a manifest")
        .write("a folder/.hidden.yaml", "not a manifest")
        .write("globbed/c.yaml", config_map("c"))
        .write("globbed/inner/too-deep.yaml", config_map("too-deep"))
        .write("deep/x/y/d.json", r#"{"apiVersion": "v1", "kind": "NamespaceList", "items": [{"metadata": {"name": "d"}}]}"#);
    let rendered = objects(&project, "");
    let identities: Vec<_> = rendered
        .iter()
        .map(|object| object["metadata"].to_string())
        .collect();
    let inside = |name| json!({"name": name, "namespace": "team"}).to_string();
    assert_eq!(
        identities,
        [
            inside("a"),
            inside("b"),
            inside("c"),
            json!({"name": "d"}).to_string()
        ]
    );
}

fn templated(data: &str) -> Project {
    let project = one(r#"source = "manifests"
files = ["a.yaml.tera"]
values = { text = "x\nkind: Evil", code = "007", count = 3, list = ["no"] }"#);
    project.write(
        "a.yaml.tera",
        config_map("{{ component.name }}-{{ values.count }}") + data,
    );
    project
}

#[test]
fn a_value_in_a_template_stays_text() {
    let project = templated(
        r#"data:
  plain: {{ values.text }}
  quoted: "<{{ values.text }}>"
  block: |
    {{ values.text | indent(width=4) }}
  {{ values.code }}: {{ values.code }}
  encoded: {{ values.list | json | json }}
  base64: {{ values.code | base64 }}
  optional: {{ values.absent | default(value="none") }}
"#,
    );
    assert_eq!(
        find(&objects(&project, ""), "ConfigMap", "one-3")["data"],
        json!({
            "plain": "x\nkind: Evil",
            "quoted": "<x\nkind: Evil>",
            "block": "x\nkind: Evil\n",
            "007": "007",
            "encoded": "[\"no\"]",
            "base64": "MDA3",
            "optional": "none",
        })
    );
}

#[test]
fn a_typo_in_a_template_is_an_error_even_in_a_condition() {
    for (data, expected) in [
        ("{% if values.cuont %}{% endif %}", "did you mean `count`?"),
        (
            "{% if false %}{{ vaules.count }}{% endif %}",
            "did you mean `values`?",
        ),
        ("a: {{ count }}", "write `values.count`"),
        ("a: {{ count | default(value=1) }}", "write `values.count`"),
        ("{% if code is defined %}{% endif %}", "write `values.code`"),
        ("a: {{ values.list.first | json }}", "template error"),
        ("{% if %}", "template error"),
        ("a: {{ values.count | nosuchfilter }}", "nosuchfilter"),
    ] {
        templated(data)
            .fails("validate")
            .says(expected)
            .says("a.yaml.tera");
    }
    templated("{# {{ typo }} #}data: {a: '{% raw %}{{ typo }}{% endraw %}'}").succeeds("validate");
}

#[test]
fn values_merge_in_order_and_reach_the_chart_unchanged() {
    let project = Project::new(
        r#"component_set "base" {
  component "db" {
    source = "./db"
    values_files = ["first.yaml", "second.yaml"]
    values = { from = { set = "set", own = "set" } }
  }
}
cluster "self-managed" {
  include = [component_set.base]
  component "db" {
    values = { from = { own = "own" }, list = [2], big = 123456789, texts = ["007", "no", "1e5", "$${x}"] }
  }
}"#,
    );
    write_chart(&project, "db/chart", "1.0.0");
    project
        .write("db/component.hcl", "chart { path = \"chart\" }")
        .write(
            "db/values.yaml.tera",
            "list: [1]\nfrom: {folder: {{ component.version }}, first: folder}",
        )
        .write("first.yaml", "from: {first: first, second: first}")
        .write("second.yaml", "from: {second: second, set: second}");
    let rendered = objects(&project, "--confirm");
    let values = find(&rendered, "ConfigMap", "db")["data"]["values"]
        .as_str()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(values).unwrap(),
        json!({
            "from": {"folder": "1.0.0", "first": "first", "second": "second", "set": "set", "own": "own"},
            "list": [2],
            "big": 123456789,
            "texts": ["007", "no", "1e5", "${x}"],
        })
    );
}

#[test]
fn a_pinned_chart_gives_way_to_a_mirror_or_a_local_copy() {
    let chart_of = |settings: &str| {
        let project = one(&format!("source = \"./pinned\"\n{settings}"));
        let pin = "chart {\nrepository = \"https://charts.example.com\"\nname = \"pin\"\nversion = \"1.0.0\"\n}";
        project.write("pinned/component.hcl", pin);
        write_chart(&project, "copy", "2.0.0");
        let gzip = GzEncoder::new(
            File::create(project.path("copy.tgz")).unwrap(),
            Default::default(),
        );
        let mut archive = tar::Builder::new(gzip);
        archive
            .append_dir_all("sample", project.path("copy"))
            .unwrap();
        archive.into_inner().unwrap().finish().unwrap();
        let component = load(&project).clusters.remove(0).components.remove(0);
        let place = match component.release.unwrap().chart {
            Chart::Local(chart) => chart
                .path
                .strip_prefix(project.root())
                .unwrap()
                .display()
                .to_string(),
            Chart::Remote(chart) => format!(
                "{} {}",
                chart.repository.unwrap_or_default(),
                chart.reference
            ),
        };
        format!("{} {}", place.trim(), component.version.unwrap())
    };
    for (settings, expected) in [
        ("", "https://charts.example.com pin 1.0.0"),
        (
            "version = \"1.1.0\"",
            "https://charts.example.com pin 1.1.0",
        ),
        (
            "repository = \"oci://mirror.example.com/charts/\"",
            "oci://mirror.example.com/charts/pin 1.0.0",
        ),
        (
            "chart = \"oci://mirror.example.com:5000/fork\"",
            "oci://mirror.example.com:5000/fork 1.0.0",
        ),
        ("chart = \"./copy\"", "copy 2.0.0"),
        ("chart = \"copy.tgz\"", "copy.tgz 2.0.0"),
    ] {
        assert_eq!(chart_of(settings), expected);
    }
}

#[test]
fn a_chart_that_cannot_work_is_refused_offline() {
    for (settings, expected) in [
        ("", "needs the setting `chart`"),
        ("chart = \"./charts/bd\"", "did you mean `db`?"),
        ("chart = \"./charts\"", "it has no Chart.yaml"),
        ("chart = \"./stack.hcl\"", "neither a folder nor an archive"),
        (
            "chart = \"./charts/db\"\nversion = \"2.0.0\"",
            "is version 1.0.0",
        ),
        (
            "chart = \"db\"\nrepository = \"stable\"",
            "must start with https://",
        ),
        (
            "chart = \"./charts/db\"\nvalues = [\"a: 1\"]",
            "must be an object",
        ),
        (
            "chart = \"./charts/db\"\nvalues_files = [\"no.yaml\"]",
            "there is no file or folder no.yaml",
        ),
        (
            "chart = \"./charts/db\"\nrelease_name = \"Db\"",
            "cannot name a Helm release",
        ),
        (
            "chart = \"./charts/db\"\nrelease_name = \"db\"\nfor_each = [\"a\", \"b\"]",
            "both install the Helm release default/db",
        ),
    ] {
        let project = one(&format!("source = \"helm\"\n{settings}"));
        write_chart(&project, "charts/db", "1.0.0");
        project.fails("validate").says(expected);
    }
}

#[test]
fn external_is_a_release_an_api_or_an_object() {
    let external = |settings: &str| {
        let mut stack = load(&one(&format!("source = \"external\"\n{settings}")));
        stack
            .clusters
            .remove(0)
            .components
            .remove(0)
            .external
            .unwrap()
    };
    assert!(matches!(external(""), External::Release(name) if name == "one"));
    assert!(matches!(external("api = \"a.io/v1\""), External::Api(api) if api == "a.io/v1"));
    assert!(matches!(
        external("kind = \"StorageClass\"\nname = \"fast\""),
        External::Object { api_version, name, .. } if api_version == "storage.k8s.io/v1" && name == "fast"
    ));
    (one("source = \"external\"\nkind = \"Widget\"").fails("validate")).says("needs `api_version`");
    (one("source = \"external\"\napi = \"a\"\nrelease = \"b\"").fails("validate"))
        .says("set only one of");
}

#[test]
fn wait_for_and_ignore_fields_pick_their_objects() {
    let component = |settings: &str| {
        let project = one(&format!(
            "source = \"manifests\"\nfiles = [\"a.yaml\"]\n{settings}"
        ));
        let widget = "---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n";
        project.write("a.yaml", config_map("a") + widget);
        load(&project).clusters.remove(0).components.remove(0)
    };
    for settings in [
        r#"wait_for = [{ kind = "Widget", condition = "Synced" }]"#,
        r#"wait_for = [{ name = "w", condition = "Synced" }]"#,
        r#"wait_for = [{ condition = "Synced" }]"#,
    ] {
        let component = component(settings);
        let [wait] = &component.wait_for[..] else {
            panic!("{settings}")
        };
        let picked: Vec<_> = component
            .objects
            .iter()
            .map(|object| wait.objects.matches(&object.id))
            .collect();
        assert_eq!(
            (picked, &wait.until),
            (
                vec![false, true],
                &stackctl::stack::Until::Condition("Synced".into())
            )
        );
    }
    let fields =
        component(r#"ignore_fields = ["spec.replicas", { name = "a", path = "data[\"a.b\"]" }]"#)
            .ignore_fields;
    assert_eq!(fields[0].path, ["spec", "replicas"]);
    assert_eq!(fields[1].path, ["data", "a.b"]);
    assert_eq!(fields[1].objects.name.as_deref(), Some("a"));
}
