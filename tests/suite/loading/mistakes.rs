use super::{config_map, items, stack};
use crate::support::Project;

#[test]
fn all_independent_mistakes_come_in_one_run_with_their_lines() {
    let project = Project::new(
        r#"cluster "self-managed" {
  kubeconfg = "x"
  component "httpbin" { replcas = 2 }
  component "htpbin" {}
  component "a" {
    source = "manifests"
    files = ["absent/*.yaml"]
    timeout = 30
    depends_on = [component.httpbn]
  }
  component "My_App" { source = "group" }
}
varable "x" {}
"#,
    );
    let outcome = project.fails("validate --output json");
    let json = outcome.json();
    let mut found: Vec<_> = items(&json["diagnostics"])
        .map(|found| {
            (
                found["places"][0]["line"].as_u64().unwrap(),
                found.to_string(),
            )
        })
        .collect();
    found.sort();
    let expected = [
        (2, "did you mean `kubeconfig`?"),
        (3, "did you mean `replicas`?"),
        (4, "did you mean `httpbin`?"),
        (7, "matches no file"),
        (8, "a duration with its unit"),
        (9, "did you mean `httpbin`?"),
        (11, "for example `my-app`"),
        (13, "did you mean `variable`?"),
    ];
    assert_eq!(found.len(), expected.len(), "{}", outcome.stderr);
    for ((line, text), (expected_line, expected_text)) in found.iter().zip(expected) {
        assert!(
            *line == expected_line && text.contains(expected_text),
            "{line}: {text}"
        );
    }
    assert!(!project.path(".stackctl").exists());
}

#[test]
fn a_mistake_in_a_component_names_its_cause() {
    for (settings, expected) in [
        (r#"replicas = "many""#, "`replicas` must be of type number"),
        ("replicas = 1.5", "must be a whole number"),
        ("replicas = -1", "at least 0"),
        (r#"wait = "maybe""#, "`true` or `false`"),
        (r#"timeout = "0s""#, "more than zero"),
        (r#"namespace = "A b""#, "cannot name a namespace"),
        ("values = {}", "has no setting `values`"),
        ("replicas {}", "is a setting, not a block"),
        ("requires = []", "is a block, not a setting"),
        ("requires {}", "takes one label"),
        ("for_each = 3", "a map, or a set of strings"),
        (r#"for_each = ["a", "a"]"#, "holds `a` twice"),
        (
            r#"for_each = sensitive(["hunter2"])"#,
            "cannot be sensitive",
        ),
        (r#"depends_on = "a""#, "must be a list"),
        ("ingress_host = cluster.outputs.host", "host"),
        (r#"ignore_fields = ["a..b"]"#, "not a field's path"),
        (r#"ignore_fields = ["metadata.name"]"#, "cannot be ignored"),
        (
            r#"ignore_fields = [{ kind = "Deploymnt", path = "a" }]"#,
            "did you mean `Deployment`?",
        ),
        (
            r#"wait_for = [{ kind = "Deployment", conditon = "A" }]"#,
            "did you mean `condition`?",
        ),
        (
            r#"wait_for = [{ condition = "Available" }]"#,
            "say which kind",
        ),
        (r#"wait_for = "Available""#, "expected a list"),
        (
            r#"wait_for = { Deployment = "Available" }"#,
            "expected a list",
        ),
        (
            r#"wait_for = ["Available"]"#,
            "each item needs a `condition`",
        ),
        (
            r#"wait_for "Deployment" { condition = "A" }"#,
            "is a setting, not a block",
        ),
        (
            r#"wait_for = [{ kind = "Deployment/httpbin", condition = "A" }]"#,
            "the name goes in `name`",
        ),
        (
            r#"wait_for = [{ kind = "Deployment", condition = "condition=A" }]"#,
            "not the type of a condition",
        ),
        (
            r#"ignore_fields = ["/spec/replicas"]"#,
            "join the fields with dots",
        ),
        (
            r#"ignore_fields = [{ paths = ["spec.replicas"] }]"#,
            "did you mean `path`?",
        ),
        ("enabled = false\nreplcas = 1", "did you mean `replicas`?"),
    ] {
        let project = stack(&format!("component \"httpbin\" {{\n{settings}\n}}"));
        project.fails("validate").says(expected).says("stack.hcl:");
    }
}

#[test]
fn a_mistake_in_the_stack_names_its_cause() {
    let cluster = "cluster \"self-managed\" {}\n";
    for (config, expected) in [
        (String::new(), "has no `cluster` block"),
        ("cluster {}".into(), "takes one label"),
        ("cluster \"lokal\" {}".into(), "did you mean `local`?"),
        (
            "cluster \"./nowhere\" {}".into(),
            "there is no folder nowhere",
        ),
        (
            "cluster \"local\" { cluster_name = \"../up\" }".into(),
            "cannot name a cluster",
        ),
        (
            "cluster \"local\" { asset_dir = \".\" }".into(),
            "cannot hold the stack itself",
        ),
        (
            "cluster \"local\" { include = [component_set.base] }".into(),
            "no component_set `base`",
        ),
        (
            format!("{cluster}{cluster}"),
            "the cluster `default` is declared twice",
        ),
        (format!("{cluster}stack {{}}\nstack {{}}"), "declared twice"),
        (format!("{cluster}email = 1"), "outside any block"),
        (
            format!("{cluster}backend \"consul\" {{}}"),
            "expected one of: azurerm, gcs, local, s3",
        ),
        (
            format!("{cluster}backend \"s3\" {{ key = \"k\" }}"),
            "needs the setting `bucket`",
        ),
        (
            format!("{cluster}stack {{ required_version = \"new\" }}"),
            "not a version range",
        ),
    ] {
        Project::new(&config).fails("validate").says(expected);
    }
}

#[test]
fn a_stack_for_another_version_gets_only_that_error() {
    let project = Project::new("stack { required_version = \">= 99\" }\ncluster \"future\" {}");
    (project.fails("validate").says("requires stackctl >= 99")).never_says("no platform");
}

#[test]
fn what_is_declared_twice_shows_both_places() {
    let twice = stack("component \"httpbin\" {}\n\ncomponent \"httpbin\" {}");
    let json = twice.fails("validate -o json").json();
    let lines: Vec<_> = items(&json["diagnostics"][0]["places"])
        .map(|place| &place["line"])
        .collect();
    assert_eq!(lines, [4, 2]);

    let project = stack(
        r#"component "a" {
  source = "manifests"
  files = ["one.yaml"]
}
component "b" {
  source = "manifests"
  files = ["two.yaml"]
}"#,
    );
    project.write("one.yaml", config_map("same"));
    project.write("two.yaml", config_map("same") + "  namespace: default\n");
    (project
        .fails("validate")
        .says("`a` and `b` both render ConfigMap default/same"))
    .says("from one.yaml")
    .says("from two.yaml");
    project.write("two.yaml", config_map("same") + "  namespace: other\n");
    project.succeeds("validate");
}

#[test]
fn a_bad_manifest_is_named_by_file_and_line_and_never_quoted() {
    let project = stack("component \"a\" {\nsource = \"manifests\"\nfiles = [\"a.yaml\"]\n}");
    for (rest, expected) in [
        ("data:\n  password: [hunter2\n", "a.yaml:6"),
        (
            "---\n# empty\n---\n\nkind: Secret\npassword: hunter2\n",
            "a.yaml:9",
        ),
        (
            "data:\n  port: 80\n  password: hunter2\n",
            "`port` in `data` is not a string",
        ),
    ] {
        project.write("a.yaml", config_map("fine") + rest);
        project
            .fails("validate")
            .says(expected)
            .never_says("hunter2");
    }
    project.write("a.yaml", config_map("Not_Fine"));
    project.fails("validate").says("its name is not valid");
}

#[test]
#[ignore = "long"]
fn long_loops_past_the_limit_are_refused() {
    let project = Project::new(
        r#"cluster "self-managed" {
  for_each = { for number in range(1000) : number => number }
  cluster_name = "c${each.key}"
  component "httpbin" { for_each = { for number in range(1000) : number => number } }
}"#,
    );
    project.fails("validate").says("the limit is 100000");
}

#[test]
fn a_misspelt_ignored_field_draws_a_warning() {
    let ignoring = |path| {
        stack(&format!(
            "component \"httpbin\" {{ ignore_fields = [\"{path}\"] }}"
        ))
    };
    (ignoring("spec.template.spec.containers[*].imgae").succeeds("validate"))
        .says("did you mean `image`?");
    ignoring("spec.paused")
        .succeeds("validate")
        .never_says("warning");
}
