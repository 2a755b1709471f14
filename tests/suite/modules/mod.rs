//! Terraform modules as components, and outputs that flow between units. All against real OpenTofu.

mod chains;
mod clusters;
mod guards;
mod mistakes;
mod providers;
mod state;
mod unknown;

use crate::support::Project;

const BACKEND: &str = "backend \"local\" {}\n";

/// Its one resource holds `value`, and is replaced when `identity` changes. It notes in the stack's
/// `events` file when it is made and destroyed. A run stalls before the note that its `STALL_AT` names.
const ECHO: &str = r#"
variable "value" { default = "" }
variable "identity" { default = "" }
variable "name" {}
variable "events" {}
resource "terraform_data" "it" {
  input            = var.value
  triggers_replace = { identity = var.identity }
}
resource "terraform_data" "noted" {
  input = { name = var.name, events = var.events }
  provisioner "local-exec" { command = "sh note.sh +${self.input.name} '${self.input.events}'" }
  provisioner "local-exec" {
    when    = destroy
    command = "sh note.sh -${self.input.name} '${self.input.events}'"
  }
}
output "value" { value = terraform_data.it.output }
"#;

const NOTE: &str = r#"
[ "$1" != "$STALL_AT" ] || { touch "$2.stalled"; sleep 10; exit 1; }
echo "$1" >> "$2"
"#;

/// A component of the module that [`with_echo`] writes.
fn echo(name: &str, variables: &str, settings: &str) -> String {
    format!(
        "component \"{name}\" {{\n source = \"terraform\"\n path = \"./echo\"\n variables = {{ name = \"{name}\", events = abspath(\"events\"), {variables} }}\n {settings}\n}}\n"
    )
}

fn with_echo(project: Project) -> Project {
    project.write("backend.hcl", BACKEND);
    project.write("echo/main.tf", ECHO).write("events", "");
    project.write("echo/note.sh", NOTE);
    project
}

/// Since this was last called.
fn events(project: &Project) -> String {
    let noted = project.read("events");
    project.write("events", "");
    Vec::from_iter(noted.lines()).join(" ")
}

/// A component of a ConfigMap of its own name that holds `value`, and gives that as an output.
fn holder(project: &Project, name: &str, value: &str) -> String {
    project.write(
        "holder.yaml.tera",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ component.name }} }\ndata: {fixed: always, value: {{ values.value }} }\n",
    );
    format!(
        "component \"{name}\" {{\n source = \"manifests\"\n namespace = \"NAMESPACE\"\n files = [\"holder.yaml.tera\"]\n values = {{ value = {value} }}\n outputs = {{ value = {{ kind = \"ConfigMap\", name = \"{name}\", path = \"data.value\" }} }}\n}}\n"
    )
}

#[track_caller]
fn output(project: &Project, arguments: &str) -> String {
    let printed = project.succeeds(&format!("output {arguments}")).stdout;
    printed.trim_end().to_owned()
}
