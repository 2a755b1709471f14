//! The plan as a reviewer gets it: how it reads, what it hides, and what its digest pins.

mod digest;
mod former_secrets;
mod masking;
mod policy;
mod quoted_secrets;
mod reading;

use serde_json::Value;

use crate::support::{Project, Server};

const PLAN_JSON: &str = "cluster plan --output json";

/// Adds the platform `./platform`, whose cluster is the test's server once Terraform has run.
pub(crate) fn write_platform(project: &Project, server: &Server, settings: &str, terraform: &str) {
    let kubeconfig = server.kubeconfig();
    project.write(
        "platform/platform.hcl",
        format!("description = \"For a test.\"\nprovides = \"kubeconfig\"\n{settings}"),
    );
    project.write(
        "platform/terraform/main.tf",
        format!(
            "output \"kubeconfig\" {{\n sensitive = true\n value = file({kubeconfig:?})\n}}\n{terraform}"
        ),
    );
}

pub(crate) fn setting(name: &str) -> String {
    format!("setting \"{name}\" {{\n type = string\n description = \"For a test.\"\n}}\n")
}

/// The first cluster's change to the object of this name.
#[track_caller]
fn change_to<'a>(plan: &'a Value, name: &str) -> &'a Value {
    let mut changes = plan["clusters"][0]["changes"].as_array().unwrap().iter();
    let found = changes.find(|change| change["object"]["name"] == name);
    found.unwrap_or_else(|| panic!("no change to {name} in {plan:#}"))
}
