//! YAML means what it means to a real kubectl.

use std::process::Command;

use serde_json::{Value, json};
use stackctl::yaml;

use crate::support::{Outcome, Project, programs};

const HEADER: &str = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\n";

/// The `spec` that kubectl reads from a manifest, with no server.
fn read_by_kubectl(manifest: &str) -> Option<Value> {
    let project = Project::empty();
    project.write("sample.yaml", manifest);
    let outcome = Outcome::of(
        Command::new(programs::program("kubectl"))
            .args([
                "label",
                "--local",
                "--filename=sample.yaml",
                "--output=json",
                "read=yes",
            ])
            .env("KUBECONFIG", project.path("none"))
            .current_dir(project.root()),
    );
    (outcome.code == Some(0)).then(|| outcome.json()["spec"].take())
}

fn read_by_stackctl(manifest: &str) -> Option<Value> {
    Some(yaml::documents(manifest).ok()?.remove(0)["spec"].take())
}

const SCALARS: &str = "y Y yes YES yEs n No on Off true TRUE tRUE ~ null Null nULL 0 -0 007 0644 0o17 0O17 089 0x1F 0X1f -0x1F 0b11 -0b11 \
    1_000 1__0 _1 0_7 +1 1.0 1.50 1. .5 -.5 +.5 1e3 1E+3 1e-3 1e 1e400 1.2.3 1:30 190:20:30.15 9223372036854775807 -9223372036854775808 \
    2001-12-14 2001-12-14T21:59:43Z inf nan -inf +Infinity . = << 0x 0x+1 ++1 500m 1Gi 12e03 0.0 1_0.5 ._5 .5_0";

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let scalars: String = SCALARS
        .split_whitespace()
        .map(|scalar| format!("  - {scalar}\n"))
        .collect();
    let accepted = [
        format!("\n{scalars}"),
        "{1: a, 1.5: b, on: c, 'off': d, 0x10: e, twice: 1, twice: 2, empty: }".to_owned(),
        "[!!str 1, !!int '2', !!float 3, !!bool 'yes', !!binary aGk=, !custom 4, \"\\x41\\u00e9\\_\", 'it''s']".to_owned(),
        "\n  a: &a {p: 1, q: 1}\n  b: &b {q: 2, r: 2}\n  c: {<<: *a, q: 3}\n  d: {q: 3, <<: *a}\n  e: {<<: [*a, *b]}\n  f: {'<<': 1}".to_owned(),
        "\n  a:\tb\t# comment\r\n  folded: >\r\n    one\r\n    two\r\n  list: [\n  1,\n  2]\n  last: |\n    no final newline".to_owned(),
    ];
    for spec in accepted {
        let manifest = format!("\u{feff}# comment\n---\n{HEADER}spec: {spec}");
        assert_eq!(
            read_by_stackctl(&manifest),
            Some(read_by_kubectl(&manifest).unwrap()),
            "{spec}"
        );
    }
    for spec in [
        ".inf",
        "{~: 1}",
        "{{ .Values.name }}",
        "*unknown",
        "!!int x",
        "{<<: 1}",
        r#""it\'s \q""#,
        "|x# why",
        "\n\ta: 1",
    ] {
        let manifest = format!("{HEADER}spec: {spec}\n");
        assert_eq!(read_by_kubectl(&manifest), None, "{spec}");
        assert_eq!(read_by_stackctl(&manifest), None, "{spec}");
    }
}

#[test]
fn what_only_kubectl_allows_is_read_too() {
    for spec in [
        r#""it\'s""#,
        r#"["\\'", "é\'\"\'", a\'b, 'c\', "\'"]"#,
        "\"1\"# why",
        "'1'# why",
        "[1]# why",
        "[-, a, {b: -}, -]",
        "\n  a: {\n\t\"b\": [\n\t\t1,\n\t\t\"c\"\n\t]\n\t}",
        "1\n---\n\u{feff}# why",
        "{a: 1}# why",
        "[# why\n  1,# why\n  a#b, \"#\"# why\n ]",
        "|# why\n  \"a\"# text",
        ">-2# why\n   text",
        "\n  \"k\\'\": \"two\n    it\\'s\"# why\n  b: |+# why\n    \"\\'\"\n",
    ] {
        let manifest = format!("# top\n---# why\n{HEADER}spec: {spec}\n---#\n");
        let expected = read_by_kubectl(&manifest).expect(spec);
        assert_eq!(read_by_stackctl(&manifest), Some(expected), "{spec}");
    }
}

#[test]
fn json_files_are_read_too() {
    let manifest = "{\n\t\"apiVersion\":\"example.com/v1\",\n\t\"kind\":\"Sample\",\"metadata\":{\"name\":\"a\"},\n\t\"spec\":[\"\\/\\ud83d\\ude00\",1e2]\n}";
    assert_eq!(read_by_stackctl(manifest), Some(json!(["/😀", 100])));
    assert_eq!(read_by_stackctl(manifest), read_by_kubectl(manifest));
}

#[test]
fn any_string_that_is_written_is_read_back() {
    let mut pieces: Vec<_> = SCALARS.split_whitespace().collect();
    let whole_words = pieces.iter().map(ToString::to_string).collect::<Vec<_>>();
    pieces.extend([" ", "\n"].repeat(25));
    pieces.extend("\t|\r|\0|\x1b|\x7f|\u{85}|\u{a0}|\u{2028}|\u{feff}|\u{ffff}|😀|e\u{301}|#|: |- |---|...|'|\"|\\|{|[|&|*|!|%|@|`|>|?|,|.inf".split('|'));
    let mut random = fastrand::Rng::with_seed(1);
    let mut texts = whole_words;
    texts.extend((0..3000).map(|_| {
        (0..random.usize(..5))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect()
    }));
    texts.push("long ".repeat(400));
    let spec: Vec<_> = texts
        .iter()
        .map(|text| json!([text, {text: {"inner": text}}]))
        .collect();
    let manifest = HEADER.to_owned() + &yaml::to_string(&json!({"spec": spec})).unwrap();
    for read in [read_by_stackctl(&manifest), read_by_kubectl(&manifest)] {
        let read = read.unwrap();
        for (index, written) in spec.iter().enumerate() {
            assert_eq!(read[index], *written);
        }
    }
}

#[test]
fn empty_documents_are_skipped() {
    assert_eq!(
        yaml::documents("---\n# nothing\n---\na: 1\n---\n\n...\n---\n").unwrap(),
        [json!({"a": 1})]
    );
}

#[test]
fn errors_give_the_place_and_not_the_text() {
    let error = yaml::documents("a: 1\npassword: hunter2: x\n")
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("line 2, column ") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let levels =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = "a0: &a0 x\n".to_owned() + &levels.collect::<String>();
    for text in [bomb, "[".repeat(100_000), "- ".repeat(100_000)] {
        let error = yaml::documents(&text).unwrap_err().to_string();
        assert!(error.contains("limit"), "{error}");
    }
}
