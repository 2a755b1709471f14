//! What `init` writes, and the shortest blocks, which are to be as safe.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};
use stackctl::embedded::PLATFORMS;

use super::cloud_configs::{KEY, NETWORKS, variables};
use super::fixture;
use crate::support::{Outcome, Project, programs};

/// Gives a value to each variable that `validate` asks for.
fn answered(platform: &str) -> Project {
    let project = Project::empty();
    project.succeeds(&format!("init --platform {platform}"));
    let answers = std::fs::read(fixture("clouds/starters.json")).unwrap();
    let answers: Value = serde_json::from_slice(&answers).unwrap();
    let question = Regex::new(r"variable `(\w+)` has no value").unwrap();
    let lines: Vec<_> = (question.captures_iter(&project.run("validate").text()))
        .map(|asked| format!("{} = {}\n", &asked[1], answers[&asked[1]]))
        .collect();
    project.write("stack.vars", lines.concat());
    project
}

pub(super) fn rendered_starter(platform: &str) -> Project {
    let project = answered(platform);
    project.succeeds("cluster render --skip-components --out out");
    project
}

#[test]
fn a_starter_asks_for_what_only_the_user_knows_and_then_has_no_fault() {
    let placeholder =
        Regex::new(r"(?m)^[^#\n]*(192\.0\.2\.|AAAA|example\.com|acme|0000|backend )").unwrap();
    for folder in PLATFORMS.dirs() {
        let platform = folder.path().to_str().unwrap();
        let project = answered(platform);
        let starter = project.read("stack.hcl");
        assert_eq!(placeholder.find(&starter), None, "{platform}");
        assert_eq!(project.read("stack.vars").is_empty(), platform == "local");
        assert_eq!(project.read(".gitignore"), "stack.vars\n");
        let checked = project.succeeds("validate");
        // Its cloud has closed, and it says so.
        if platform != "packet" {
            checked.never_says("warning");
        }
    }
}

/// With only what its platform requires of a new cluster, and rendered.
fn shortest(platform: &str) -> Project {
    let pool = format!("{NETWORKS}\nworker_pool \"a\" {{}}");
    let settings = match platform {
        "aws" => format!("{NETWORKS}\n{KEY}"),
        "eks" => pool,
        "gke" => format!("{pool}\nproject = \"example-shop\""),
        "aks" => format!("{NETWORKS}\nadministrators = [\"00000000-0000-0000-0000-0000000000ad\"]"),
        "bare-metal" => "controller \"cp\" { address = \"10.8.0.11\" }".to_owned(),
        _ => String::new(),
    };
    let project = Project::new(&format!("cluster \"{platform}\" {{\n{settings}\n}}"));
    project.succeeds("cluster render --skip-components --out out");
    project
}

#[test]
fn each_platforms_shortest_block_draws_no_warning() {
    // That cloud has closed, and its platform says so.
    for folder in PLATFORMS.dirs().filter(|it| !it.path().ends_with("packet")) {
        let project = shortest(folder.path().to_str().unwrap());
        project.succeeds("validate").never_says("warning");
    }
}

#[test]
fn a_new_eks_cluster_enforces_policies_and_stays_current() {
    let given = variables(&shortest("eks"), "default");
    assert_eq!(given["extended_support"], false);
    assert_eq!(given["control_plane_logs"], json!(["audit"]));
    let addons = given["managed_addons"].as_object().unwrap();
    assert!(
        addons.keys().eq(["coredns", "kube-proxy", "vpc-cni"]),
        "{addons:?}"
    );
    assert!(
        addons["vpc-cni"]
            .to_string()
            .contains("enableNetworkPolicy")
    );
}

#[test]
fn a_gitignore_that_is_there_is_added_to() {
    for (before, after) in [
        ("target", "target\nstack.vars\n"),
        ("stack.vars\r\n", "stack.vars\r\n"),
    ] {
        let project = Project::empty();
        project.write(".gitignore", before).succeeds("init");
        assert_eq!(project.read(".gitignore"), after);
    }
}

#[test]
fn a_platform_of_ones_own_starts_from_its_starter_or_else_its_example() {
    let project = Project::empty();
    project.write("own/platform.hcl", "provides = \"existing-cluster\"");
    for name in ["example", "starter"] {
        project.write(&format!("own/{name}.hcl"), format!("# from the {name}"));
        project.succeeds(&format!("init --platform ./own --config {name}"));
        assert!(
            project
                .read(&format!("{name}/stack.hcl"))
                .ends_with(&format!("# from the {name}\n"))
        );
    }
}

fn linter(name: &str, version: &str) -> Command {
    Command::new(programs::package(name, version).join("bin").join(name))
}

/// With the checks that are built into it, so that it downloads nothing.
fn found_by_trivy(module: &Path) -> BTreeSet<String> {
    let mut trivy = linter("trivy", "0.70.0");
    trivy
        .args(["config", "--quiet", "--format=json", "--skip-check-update"])
        .args([
            "--skip-version-check",
            "--disable-telemetry",
            "--misconfig-scanners=terraform",
        ])
        .args(["--tf-vars=terraform.tfvars.json", "--cache-dir=.trivy", "."])
        .current_dir(module);
    let report = Outcome::of(&mut trivy).exits(0).json();
    let results = report["Results"].as_array().unwrap().iter();
    let findings = results.filter_map(|result| result["Misconfigurations"].as_array());
    (findings.flatten())
        .map(|one| one["ID"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "needs the cloud linters"]
fn the_linters_find_nothing_in_a_starter_or_a_shortest_block_that_its_notes_do_not_explain() {
    let check = Regex::new(r"\b(AWS|AZU|GCP)-[0-9]{4}").unwrap();
    for platform in ["aws", "eks", "aks", "gke"] {
        let project = rendered_starter(platform);
        let module = project.path("out/production/terraform");
        let mut tflint = linter("tflint", "0.62.1");
        tflint
            .args(["--no-color", "--recursive"])
            .current_dir(&module);
        Outcome::of(&mut tflint).exits(0);

        let found = found_by_trivy(&module);
        let notes = PLATFORMS.get_file(format!("{platform}/notes.md")).unwrap();
        let explained = check.find_iter(notes.contents_utf8().unwrap());
        let explained = BTreeSet::from_iter(explained.map(|id| id.as_str().to_owned()));
        assert_eq!(found, explained, "{platform}");
        let in_shortest = found_by_trivy(&shortest(platform).path("out/default/terraform"));
        assert!(in_shortest.is_subset(&found), "{platform}: {in_shortest:?}");
    }
}
