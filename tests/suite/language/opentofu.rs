//! Expressions give what a real OpenTofu gives.

use std::process::Command;

use base64::Engine;
use serde_json::Value;

use super::{evaluate_in, no_names};
use crate::support::{Outcome, Project, programs};

const REFUSED: &str = "refused";

fn expressions() -> Vec<String> {
    let mut lines = include_str!("expressions.txt").lines();
    let mut found = Vec::new();
    while let Some(line) = lines.next() {
        let mut expression = line.to_owned();
        while line.starts_with("<<") && expression.lines().last().unwrap().trim() != "E" {
            expression = format!("{expression}\n{}", lines.next().unwrap());
        }
        found.push(expression);
    }
    found.retain(|expression| !expression.is_empty() && !expression.starts_with('#'));
    found
}

/// Evaluates them all in one run of `tofu console`.
fn ask_opentofu(project: &Project, expressions: &[String]) -> Vec<String> {
    let attempts: String = expressions
        .iter()
        .map(|expression| format!("try({expression}, \"{REFUSED}\"),\n"))
        .collect();
    project.write(
        "main.tf",
        format!("locals {{\nresults = [\n{attempts}]\n}}\n"),
    );
    project
        .write("question", "base64encode(jsonencode(local.results))\n")
        .write("tofurc", "");
    let outcome = Outcome::of(
        Command::new(programs::program("tofu"))
            .args(["console", "-no-color"])
            .current_dir(project.root())
            .env("TF_CLI_CONFIG_FILE", project.path("tofurc"))
            .stdin(std::fs::File::open(project.path("question")).unwrap()),
    )
    .exits(0);
    let encoded = outcome
        .stdout
        .trim()
        .lines()
        .last()
        .unwrap()
        .trim_matches('"');
    serde_json::from_slice(
        &base64::engine::general_purpose::STANDARD
            .decode(encoded)
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn expressions_agree_with_tofu_console() {
    let project = Project::empty();
    project
        .write("data/windows.txt", "é\r\nline\r\n")
        .write("data/binary", [0xff, 0, 1])
        .write("data/.hidden", "")
        .write("data/deep/er/note.txt", "")
        .write("data/deep/list.tpl", "${name}:\n%{ for item in items ~}\n  - ${item} \\n\n%{ endfor ~}\n\nend\n")
        .write("data/deep/value.tpl", "${value}")
        .write("data/deep/countdown.tpl", r#"${count}%{ for lower in range(count) } ${templatefile("data/deep/countdown.tpl", { count = lower })}%{ endfor }"#);
    let as_json: Vec<_> = expressions()
        .iter()
        .map(|expression| format!("jsonencode([{expression}\n])"))
        .collect();
    let expected = ask_opentofu(&project, &as_json);
    assert_eq!(expected.len(), as_json.len());

    let root = project.root().canonicalize().unwrap();
    let mut differences = String::new();
    for (expression, expected) in as_json.iter().zip(&expected) {
        let outcome = evaluate_in(&no_names(), &root, expression);
        let found = outcome
            .as_ref()
            .map_or(REFUSED, |value| value.as_str().unwrap());
        if found != expected {
            differences += &format!("{expression}\n  OpenTofu: {expected}\n  stackctl: {found}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn eval_prints_the_recorded_values() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("expressions.json")).unwrap();
    let project = Project::empty();
    for case in cases {
        let expression = case["expression"].as_str().unwrap();
        let outcome = Outcome::of(project.command("eval").arg(expression));
        match case.get("value") {
            Some(value) => assert_eq!(outcome.exits(0).json(), *value, "{expression}"),
            None => assert_eq!(outcome.exits(1).says("the expression:1:").stdout, ""),
        }
    }
}
