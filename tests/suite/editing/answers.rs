//! Completion, hover and go to definition. A `|` marks the cursor.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::editor::Editor;
use crate::support::Project;

const NEIGHBOUR: &str = r#"variable "region" {
  description = "Where it runs."
  default     = "eu"
}
variable "token" {
  sensitive = true
  default   = "hunter2"
}
locals { domain = "example.com" }
component_set "base" {
  component "proxy" { source = "traefik" }
}
component_set "unused" {
  component "headlamp" {}
}
"#;

fn project() -> Project {
    let project = Project::empty();
    project.write("shared.hcl", NEIGHBOUR);
    project.write(
        "mine/component.hcl",
        "\nsetting \"size\" {\n  description = \"How big.\"\n  allowed = [\"S\", \"L\"]\n}\n",
    );
    project.write("chart/Chart.yaml", "");
    project
}

fn in_cluster(inside: &str) -> String {
    format!(
        "cluster \"local\" {{\n  include = [component_set.base]\n  component \"db\" {{ source = \"group\" }}\n  {inside}\n}}\n"
    )
}

fn in_app(inside: &str) -> String {
    in_cluster(&format!(
        "component \"web\" {{\n    source = \"app\"\n    {inside}\n  }}"
    ))
}

fn labels(editor: &mut Editor, marked: &str) -> Vec<String> {
    let items = editor.ask("completion", "stack.hcl", marked);
    let items = items.as_array().unwrap().iter();
    items
        .map(|item| item["label"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn completes_what_fits_the_place() {
    let project = project();
    let mut editor = Editor::new(&project);
    let policies = "Always IfNotPresent Never";
    let exactly = [
        (
            "|".to_owned(),
            "cluster component_set variable locals backend stack",
        ),
        (in_app("replicas = var.|"), "region token"),
        (in_app("namespace = \"${local.|"), "domain"),
        (in_app("namespace = \"a-${var.re|}\""), "region token"),
        (in_app("depends_on = [component.|"), "db proxy"),
        (in_app("depends_on = [\"|\"]"), "db proxy"),
        (in_app("requires \"|\" {}"), "db proxy"),
        (in_app("namespace = cluster.each.|"), "key value"),
        (
            in_app("container \"a\" {\n      image_pull_policy = \"|"),
            policies,
        ),
        (
            in_app("dynamic \"container\" {\n      content { image_pull_policy = \"|\" }\n    }"),
            policies,
        ),
        (
            in_app("dynamic \"container\" { | }"),
            "for_each labels iterator content",
        ),
        (
            in_cluster("component \"a\" {\n    source = \"./mine\"\n    size = \"|\"\n  }"),
            "S L",
        ),
        (
            "cluster \"local\" { include = [component_set.|] }".into(),
            "base unused",
        ),
        (in_app("# var.|"), ""),
        (in_app("namespace = \"var.|\""), ""),
        (in_app("namespace = <<E\nvar.|\nE"), ""),
    ];
    for (text, expected) in exactly {
        assert_eq!(labels(&mut editor, &text).join(" "), expected, "{text}");
    }
    let among = [
        ("cluster \"|".to_owned(), "eks self-managed", "helm"),
        ("backend \"|\" {}".into(), "local s3", "eks"),
        ("backend \"s3\" {\n  |\n}".into(), "bucket", "cluster"),
        (
            "cluster \"eks\" {\n  wor|\n}".into(),
            "worker_pool component terraform_files",
            "source",
        ),
        (
            "cluster \"eks\" {\n  component \"a\" { b = cluster.outputs.| }\n}".into(),
            "kubeconfig",
            "name",
        ),
        (in_cluster("component \"cert|"), "cert-manager proxy", "eks"),
        (
            in_cluster("component \"a\" { source = \"|\" }"),
            "helm app cert-manager",
            "eks",
        ),
        (
            in_cluster("component \"cert-manager\" {\n    |"),
            "email values depends_on",
            "cluster_name",
        ),
        // An override has the source of the block that it overrides.
        (
            in_cluster("component \"proxy\" {\n    |\n  }"),
            "values",
            "container",
        ),
        (in_app("|"), "replicas container dynamic", "source chart"),
        (
            in_app("container \"a\" {\n      |\n    }"),
            "image for_each",
            "replicas",
        ),
        (
            in_app("protect = |"),
            "true false var upper",
            "each component",
        ),
    ];
    for (text, wanted, unwanted) in among {
        let offered = labels(&mut editor, &text);
        let is_offered = |label: &str| offered.iter().any(|offered| offered == label);
        assert!(
            wanted.split(' ').all(is_offered) && !unwanted.split(' ').any(is_offered),
            "{text}\n{offered:?}"
        );
    }
}

#[test]
fn a_completion_replaces_the_part_that_is_being_typed() {
    let project = project();
    let mut editor = Editor::new(&project);
    let cases = [
        ("repl|", "replicas", "replicas = "),
        ("repl|ic = 1", "replicas", "replicas = 1"),
        ("cont|", "container", "container \"$1\" {\n\t$0\n}"),
        (
            "namespace = \"😀${var.r|e}\"",
            "region",
            "namespace = \"😀${var.region}\"",
        ),
        (
            "container \"a\" { image_pull_policy = | }",
            "Never",
            "container \"a\" { image_pull_policy = \"Never\" }",
        ),
        ("requires \"d|x\" {}", "db", "requires \"db\" {}"),
    ];
    for (line, label, expected) in cases {
        let items = editor.ask("completion", "stack.hcl", &in_app(line));
        let item = items
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["label"] == label);
        let edit = &item.unwrap()["textEdit"];
        let column = |end: &str| edit["range"][end]["character"].as_u64().unwrap() as usize - 4;
        let mut units: Vec<_> = line.replace('|', "").encode_utf16().collect();
        units.splice(
            column("start")..column("end"),
            edit["newText"].as_str().unwrap().encode_utf16(),
        );
        assert_eq!(String::from_utf16(&units).unwrap(), expected);
    }
}

/// assets/settings/language.hcl describes keys that the loader reads in code.
#[test]
fn the_keys_that_are_offered_are_those_that_the_loader_takes() {
    let project = Project::empty();
    project.write("platform/platform.hcl", "provides = \"kubeconfig\"");
    project.write(
        "platform/terraform/main.tf",
        "output \"kubeconfig\" { value = 1 }",
    );
    let mut editor = Editor::new(&project);
    let component = |source: &str| {
        format!("cluster \"local\" {{\n  component \"{source}\" {{\n    |\n  }}\n}}")
    };
    let places = [
        "cluster \"self-managed\" {\n  |\n}".to_owned(),
        "cluster \"./platform\" {\n  |\n}".to_owned(),
        "cluster \"local\" {}\nstack {\n  |\n}".to_owned(),
        "cluster \"local\" { include = [component_set.a] }\ncomponent_set \"a\" {\n  |\n}"
            .to_owned(),
        component("group"),
        component("helm"),
        component("manifests"),
        component("kustomize"),
    ];
    for marked in places {
        let mut offered: BTreeSet<_> = labels(&mut editor, &marked).into_iter().collect();
        offered.remove("dynamic");
        let found = editor.diagnostics("stack.hcl", &marked.replace('|', "qqqqqqqq = 1"));
        let mut lists = found
            .iter()
            .filter_map(|found| found["message"].as_str()?.split_once("expected one of: "));
        let taken = lists
            .next()
            .unwrap_or_else(|| panic!("{found:#?}"))
            .1
            .split(", ");
        assert_eq!(
            offered,
            taken.map(str::to_owned).collect(),
            "mend assets/settings/language.hcl for\n{marked}"
        );
    }
}

#[test]
fn hover_says_what_a_word_means() {
    let project = project();
    let mut editor = Editor::new(&project);
    let mut hover = |text: String| {
        editor.ask("hover", "stack.hcl", &text)["contents"]["value"]
            .as_str()
            .map(str::to_owned)
    };
    let image = hover(in_app("container \"a\" { ima|ge = }")).unwrap();
    assert_eq!(
        image,
        "`image`: `string`\n\nThe image, with its tag.\n\nRequired."
    );
    let cases = [
        (in_app("time|out = \"1m\""), "How long to wait"),
        (in_app("cont|ainer \"a\" {}"), "`container` block"),
        (
            in_app("namespace = \"${v|ar.region}\""),
            "Where it runs.\n\n```hcl\ndefault = \"eu\"",
        ),
        (
            in_app("namespace = local.domain|"),
            "domain = \"example.com\"",
        ),
        (
            in_app("namespace = sub|str(1)"),
            "substr(text, offset, length)",
        ),
        (in_cluster("component \"cert-|manager\" {}"), "- Version: "),
        (
            in_cluster("component \"a\" {\n    source = \"./mine\"\n    si|ze = 1\n  }"),
            "How big. One of `S` or `L`.",
        ),
    ];
    for (text, expected) in cases {
        let shown = hover(text.clone()).unwrap_or_default();
        assert!(shown.contains(expected), "{text}\n{shown}");
    }
    assert!(
        !hover(in_app("namespace = var.to|ken"))
            .unwrap()
            .contains("hunter2")
    );
    assert_eq!(hover(in_app("nonsen|se = 1")), None);
}

#[test]
fn goes_to_where_a_name_is_declared() {
    let project = project();
    let mut editor = Editor::new(&project);
    let cases = [
        (in_app("namespace = var.tok|en.part"), "shared.hcl", 4, 10),
        (
            in_app("namespace = \"${local.|domain}\""),
            "shared.hcl",
            8,
            9,
        ),
        (in_app("depends_on = [component.d|b]"), "stack.hcl", 2, 13),
        (in_app("requires \"pro|xy\" {}"), "shared.hcl", 10, 13),
        (in_cluster("component \"pro|xy\" {}"), "shared.hcl", 10, 13),
        (
            "cluster \"local\" { include = [component_set.b|ase] }".into(),
            "shared.hcl",
            9,
            15,
        ),
        (
            in_cluster("component \"a\" { source = \"./mi|ne\" }"),
            "mine/component.hcl",
            0,
            0,
        ),
        (
            in_cluster("component \"a\" {\n    source = \"./mine\"\n    si|ze = 1\n  }"),
            "mine/component.hcl",
            1,
            0,
        ),
        (
            in_cluster("component \"a\" { chart = \"./ch|art\" }"),
            "chart/Chart.yaml",
            0,
            0,
        ),
    ];
    for (text, file, line, character) in cases {
        let place = editor.ask("definition", "stack.hcl", &text);
        let expected = json!([editor.uri(file), {"line": line, "character": character}]);
        assert_eq!(
            json!([place["uri"], place["range"]["start"]]),
            expected,
            "{text}"
        );
    }
    assert_eq!(
        editor.ask("definition", "stack.hcl", &in_app("repl|icas = 1")),
        Value::Null
    );
}

#[test]
fn outputs_and_a_clusters_locals_are_completed() {
    let project = Project::empty();
    project.write(
        "db/outputs.tf",
        "output \"host\" { value = 1 }\noutput \"port\" { value = 2 }\n",
    );
    let mut editor = Editor::new(&project);
    for (written, expected) in [
        ("component.db.outputs.|", "host port"),
        ("component.web.outputs.|", "address"),
        ("local.|", "zone"),
    ] {
        let text = format!(
            r#"cluster "local" {{
  locals {{ zone = "a" }}
  component "db" {{
    source = "terraform"
    path   = "./db"
  }}
  component "web" {{
    outputs = {{ address = {{ kind = "Service", name = "web", path = "spec.clusterIP" }} }}
  }}
  component "user" {{ values = {written} }}
}}"#
        );
        assert_eq!(labels(&mut editor, &text).join(" "), expected, "{written}");
    }
}
