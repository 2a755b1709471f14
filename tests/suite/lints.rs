//! The project's own scripts, workflow and examples.

use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use crate::support::{Outcome, Project, programs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files_ending_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = WalkDir::new(Path::new(ROOT).join(folder))
        .into_iter()
        .flatten();
    let paths = entries.map(walkdir::DirEntry::into_path);
    let found: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect();
    assert!(!found.is_empty(), "no .{extension} file in {folder}");
    found
}

fn linter(name: &str, version: &str) -> Command {
    let mut command = Command::new(programs::package(name, version).join("bin").join(name));
    command.current_dir(ROOT);
    command
}

#[test]
fn shell_scripts_and_workflows_pass_their_linters() {
    let mut shellcheck = linter("shellcheck", "0.11.0");
    shellcheck.args(files_ending_in("assets/node/scripts", "sh"));
    shellcheck.args([
        "assets/node/installed/approve-kubelets",
        "assets/node/installed/bridge",
        "assets/node/installed/check-api",
        "tests/suite/hosts/lab/debian-programs",
        "assets/node/installed/profile.sh",
    ]);
    let released = ["make", "5d7a93a/steps", "0af134d/steps"];
    shellcheck.args(released.map(|it| format!("tests/suite/applying/released/{it}")));
    shellcheck.args(["release/archive", "assets/completion/names.bash"]);
    Outcome::of(shellcheck.args([".ci/run", "tests/hosts/run", "tests/hosts/testbed"])).exits(0);
    let mut actionlint = linter("actionlint", "1.7.12");
    actionlint.arg("-shellcheck").arg(shellcheck.get_program());
    actionlint.args(files_ending_in(".github/workflows", "yml"));
    Outcome::of(actionlint.args(files_ending_in("examples/github-actions", "yml"))).exits(0);
}

#[test]
fn python_scripts_pass_ruff_with_annotations_required() {
    let mut ruff = linter("ruff", "0.16.9");
    ruff.args([
        "check",
        "--no-cache",
        "--extend-select",
        "ANN",
        "--ignore",
        "ANN401",
    ]);
    Outcome::of(ruff.args(files_ending_in("tests", "py"))).exits(0);
}

#[test]
fn every_example_stack_validates() {
    for example in [
        "quickstart",
        "environments",
        "modules",
        "own-platform",
        "shop",
    ] {
        let project = Project::empty();
        project.copy_from(&Path::new(ROOT).join("examples").join(example));
        let mut validate = project.command("validate");
        for cluster in ["staging", "production"] {
            validate.env(
                format!("STACKCTL_VAR_{cluster}_database_password"),
                "not-a-real-one",
            );
        }
        Outcome::of(&mut validate).exits(0).never_says("warning");
    }
}
