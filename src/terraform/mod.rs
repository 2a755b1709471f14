//! Drives OpenTofu or Terraform: init, plan to a file, apply that file, and read state.

pub mod copy;
mod events;
mod location;
mod module;
mod plan;
mod providers;
mod rescue;
mod state;
mod store;
mod taint;
mod unknown;
mod workspace;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Output;

use anyhow::{Result, anyhow};
use nix::sys::stat::{Mode, umask};
use serde_json::Value;
use tokio::process::Command;

use crate::process::{self, Interrupt};
use crate::progress::{Reporter, Step};
use crate::secrets::Secrets;
use crate::stack::Outputs;
use crate::tools::Found;
use events::Event;
pub use location::Location;
pub use module::{
    Files, VARIABLES_FILE, assemble, backend_files, backend_settings, declared_addresses,
    of_cluster, root_module,
};
pub use plan::Plan;
pub use providers::ProviderPins;
pub use rescue::RescueCopy;
pub use state::{Owner, State};
pub use store::folder_names;
pub use taint::{mark_derived, note_sensitive};
pub use unknown::with_unknown_variables;
pub(crate) use workspace::LOCK_FILE;
pub use workspace::{Purpose, Workspace};

/// Shorter parts of a sensitive output, such as a port, would match unrelated text.
const SHORTEST_SECRET: usize = 8;
const KUBECONFIG_SECRETS: [&str; 3] = ["client-key-data", "token", "password"];

#[derive(Clone)]
pub struct Terraform {
    pub program: Found,
    pub reporter: Reporter,
    pub secrets: Secrets,
}

/// What a command has said besides its progress and its errors.
#[derive(Default)]
struct Told {
    /// It printed this, as it could save it nowhere.
    unsaved_state: Option<String>,
    has_changes: bool,
    is_summed_up: bool,
}

impl Terraform {
    fn command(&self, directory: &Path, arguments: &[&str]) -> Command {
        self.reporter
            .debug(format!("{} {}", self.program.name, arguments.join(" ")));
        let mut command = Command::new(&self.program.path);
        command
            .current_dir(directory)
            .args(arguments)
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_IN_AUTOMATION", "1")
            .env("TF_INPUT", "0")
            // These two would put state and providers where we do not look for them.
            .env_remove("TF_WORKSPACE")
            .env_remove("TF_DATA_DIR");
        // SAFETY: `umask` is one system call, which is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                // State and plans hold keys.
                umask(Mode::S_IRWXG | Mode::S_IRWXO);
                Ok(())
            });
        }
        command
    }

    async fn run_init(&self, directory: &Path, options: &[&str]) -> Result<String> {
        let command = self.init_command(directory, options);
        self.stdout_of(process::run(command, None).await?, "init")
    }

    fn init_command(&self, directory: &Path, options: &[&str]) -> Command {
        let backend = format!("-backend-config={}", module::BACKEND_SETTINGS_FILE);
        let mut arguments = vec!["init", "-no-color", "-reconfigure"];
        // A `cloud` block takes none.
        arguments.extend(
            directory
                .join(module::BACKEND_SETTINGS_FILE)
                .exists()
                .then_some(&*backend),
        );
        self.command(directory, &[&arguments, options].concat())
    }

    async fn output(
        &self,
        directory: &Path,
        arguments: &[&str],
        stdin: Option<&str>,
    ) -> Result<String> {
        let command = self.command(directory, arguments);
        let output = process::run(command, stdin.map(str::as_bytes)).await?;
        self.stdout_of(output, arguments.first().unwrap_or(&""))
    }

    fn stdout_of(&self, output: Output, verb: &str) -> Result<String> {
        if !output.status.success() {
            return Err(self.failure(verb, &output, &[]));
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Runs a command that was given `-json`.
    async fn follow(
        &self,
        command: Command,
        verb: &str,
        step: &Step,
        told: &mut Told,
    ) -> Result<()> {
        let mut errors = Vec::new();
        let output = process::stream(command, None, self.interrupt(), |line| match events::parse(
            line,
        ) {
            Event::Progress(text) => step.progress(self.secrets.mask(&text)),
            Event::Error(text) => errors.push(text),
            Event::UnsavedState(state) => told.unsaved_state = Some(state),
            Event::Change => told.has_changes = true,
            Event::Summary => told.is_summed_up = true,
            Event::Warning(text) | Event::Other(text) => {
                self.reporter.debug(self.secrets.mask(&text));
            }
        })
        .await?;
        // The program on PATH may be a wrapper, whose exit code is its own.
        if output.status.success() && errors.is_empty() {
            return Ok(());
        }
        Err(self.failure(verb, &output, &errors))
    }

    /// After an interrupt OpenTofu saves its state in the background, and first empties the file. If
    /// the same signal has ended a provisioner or a provider, it may exit in between. But a wrapper
    /// script need not pass a signal on.
    fn interrupt(&self) -> Interrupt {
        let mut start = [0; 2];
        let read = File::open(&self.program.path).and_then(|mut it| it.read_exact(&mut start));
        match read.is_ok() && start != *b"#!" {
            true => Interrupt::Child,
            false => Interrupt::Group,
        }
    }

    fn failure(&self, verb: &str, output: &Output, errors: &[String]) -> anyhow::Error {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let cause = match (errors, console::strip_ansi_codes(stderr.trim())) {
            ([], stderr) if stderr.is_empty() => output.status.to_string(),
            ([], stderr) => stderr.into_owned(),
            (errors, _) => errors.join("\n\n"),
        };
        let name = self.program.name;
        anyhow!("`{name} {verb}` failed: {}", self.secrets.mask(&cause))
    }
}

pub fn hide_sensitive_outputs(outputs: &Outputs, secrets: &Secrets) {
    for (name, output) in outputs.iter().filter(|(_, output)| output.sensitive) {
        match &output.value {
            // Hidden whole, lines such as `apiVersion: v1` would vanish from every manifest.
            Some(Value::String(text)) if name == "kubeconfig" => hide_credentials(text, secrets),
            Some(value) => hide_strings(value, secrets),
            None => {}
        }
    }
}

fn hide_credentials(kubeconfig: &str, secrets: &Secrets) {
    for document in crate::yaml::documents(kubeconfig).unwrap_or_default() {
        for user in document["users"].as_array().into_iter().flatten() {
            for key in KUBECONFIG_SECRETS {
                hide_strings(&user["user"][key], secrets);
            }
        }
    }
}

fn hide_strings(value: &Value, secrets: &Secrets) {
    match value {
        Value::String(text) if text.len() >= SHORTEST_SECRET => secrets.add(text),
        Value::Array(items) => items.iter().for_each(|item| hide_strings(item, secrets)),
        Value::Object(fields) => fields.values().for_each(|item| hide_strings(item, secrets)),
        _ => {}
    }
}
