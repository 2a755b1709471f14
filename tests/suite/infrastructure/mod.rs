//! Tools, Terraform, state and platforms.

mod backends;
mod capabilities;
mod cloud_changes;
mod cloud_configs;
mod cloud_identities;
mod cloud_providers;
mod cloud_state;
mod driver;
mod local;
mod lost_state;
pub(crate) mod moto;
mod occasions;
mod own_terraform;
mod recorded;
mod starters;
mod tools;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Outcome, Project};

const APPLY: &str = "cluster apply --infrastructure-only --confirm";
const PLAN: &str = "cluster plan --infrastructure-only --output json";
const DESTROY: &str = "cluster destroy --infrastructure-only --confirm";

fn fixture(name: &str) -> PathBuf {
    let folder = "tests/suite/infrastructure/fixtures";
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(folder)
        .join(name)
}

/// A stack whose folder also holds the platform `./machines`.
fn with_machines(config: &str) -> Project {
    let project = Project::new(config);
    for file in ["machines/platform.hcl", "machines/terraform/main.tf"] {
        project.write(file, std::fs::read(fixture(file)).unwrap());
    }
    project
}

/// The planned changes of all clusters, each as `Action address`.
fn changes(plan: &Outcome) -> Vec<String> {
    let plan = plan.json();
    let clusters = plan["clusters"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    clusters
        .flat_map(|cluster| cluster["infrastructure"].as_array().unwrap())
        .map(|change| format!("{} {}", text(&change["action"]), text(&change["address"])))
        .collect()
}

#[track_caller]
fn assert_settled(project: &Project) {
    assert_eq!(changes(&project.succeeds(PLAN)), [""; 0]);
}

fn read_json(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap()
}

/// Writes a shell script into the project's `bin` folder.
fn script(project: &Project, name: &str, body: &str) {
    let path = format!("bin/{name}");
    project.write(&path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(project.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
}
