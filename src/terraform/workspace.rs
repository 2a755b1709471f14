//! A root module on disk, and the commands that run in it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::process::Command;

use super::{Files, Location, Plan, ProviderPins, RescueCopy, State, Terraform, Told, providers};
use crate::diagnostic::Diagnostics;
use crate::files::{create_private_directory, read_if_present, remove_if_present, write_private};
use crate::process;

const PLAN_FILE: &str = "stackctl.tfplan";
const CLI_CONFIG_FILE: &str = "stackctl.tfrc";
/// The files that we wrote last time, so that we remove those and no others.
const WRITTEN_FILE: &str = "stackctl-written.json";
/// Inside `.terraform`, so that it goes when that does.
const INITIALIZED_FILE: &str = ".terraform/stackctl-initialized";
/// Long enough for the Terraform of a run that was killed to save its state and leave.
const LOCK_TIMEOUT: &str = "-lock-timeout=15s";

const MIRRORED: [&str; 2] = [
    "registry.terraform.io/hashicorp/tls",
    "registry.terraform.io/hashicorp/local",
];

pub(crate) const LOCK_FILE: &str = ".terraform.lock.hcl";

#[derive(Clone, Copy, Default)]
pub struct Purpose {
    /// The plan is only shown, so it takes no lock on the state.
    pub is_preview: bool,
    pub destroys: bool,
}

pub struct Workspace {
    terraform: Terraform,
    directory: PathBuf,
    files: Files,
    uses_mirrors: bool,
    /// What progress lines call it.
    subject: String,
    /// What it is made from besides `files`, with its variables under [`super::VARIABLES_FILE`].
    more_code: Files,
    kubeconfig: Option<PathBuf>,
    pins: ProviderPins,
}

impl Workspace {
    /// With `mirrors`, their providers come from there, and the user's CLI settings are ignored.
    pub fn write(
        terraform: Terraform,
        directory: &Path,
        mut files: Files,
        mirrors: &[PathBuf],
    ) -> Result<Self> {
        if !mirrors.is_empty() {
            files.insert(CLI_CONFIG_FILE.to_owned(), cli_config(mirrors));
        }
        let list = directory.join(WRITTEN_FILE);
        let written = read_if_present(&list)?.unwrap_or_default();
        for path in serde_json::from_str::<Vec<String>>(&written).unwrap_or_default() {
            if !files.contains_key(&path) {
                remove_if_present(&directory.join(path))?;
            }
        }
        write_private(&list, &json!(files.keys().collect::<Vec<_>>()).to_string())?;
        for (path, text) in &files {
            let path = directory.join(path);
            path.parent().map(create_private_directory).transpose()?;
            write_private(&path, text)?;
        }
        Ok(Self {
            terraform,
            directory: directory.to_owned(),
            files,
            uses_mirrors: !mirrors.is_empty(),
            subject: "infrastructure".into(),
            more_code: Files::new(),
            kubeconfig: None,
            pins: ProviderPins::new(),
        })
    }

    pub fn with_pins(self, pins: ProviderPins) -> Self {
        Self { pins, ..self }
    }

    /// For a module that is a component.
    pub fn of_component(self, name: &str, more_code: Files, kubeconfig: Option<PathBuf>) -> Self {
        Self {
            subject: name.to_owned(),
            more_code,
            kubeconfig,
            ..self
        }
    }

    /// A plan with no changes has no outputs either. What Terraform says tells whether there are
    /// changes. An exit code could not: the wrappers that CI systems install turn 2 into 0.
    pub async fn plan(&self, purpose: Purpose) -> Result<Plan> {
        self.init().await?;
        let step = self
            .terraform
            .reporter
            .step(format!("Plan {}", self.subject));
        remove_if_present(&self.directory.join(PLAN_FILE))?;
        let out = format!("-out={PLAN_FILE}");
        let lock = if purpose.is_preview {
            "-lock=false"
        } else {
            LOCK_TIMEOUT
        };
        let mut arguments = vec!["plan", "-json", &out, lock];
        arguments.extend(purpose.destroys.then_some("-destroy"));
        let (command, mut told) = (self.command(&arguments), Told::default());
        let planned = self
            .terraform
            .follow(command, "plan", &step, &mut told)
            .await;
        if planned.is_err() {
            // The cause may be a provider that has gone, which only `init` brings back.
            remove_if_present(&self.directory.join(INITIALIZED_FILE))?;
        }
        planned?;
        let mut plan = Plan::default();
        if told.has_changes || !told.is_summed_up {
            let shown = self.output(&["show", "-json", PLAN_FILE]).await?;
            let code = self.files.clone().into_iter().chain(self.more_code.clone());
            plan = Plan::parse(&shown, &code.collect(), &self.terraform.secrets)?;
        }
        step.finish(match plan.changes.len() {
            0 => "no changes".to_owned(),
            count => format!(
                "Terraform plans {count} change{}",
                if count == 1 { "" } else { "s" }
            ),
        });
        Ok(plan)
    }

    /// Applies the plan that [`Workspace::plan`] saved, to the state at `location`.
    pub async fn apply(&self, title: &str, location: &Location) -> Result<()> {
        let step = self.terraform.reporter.step(title);
        let command = self.command(&["apply", "-json", LOCK_TIMEOUT, PLAN_FILE]);
        let mut told = Told::default();
        let applied = (self.terraform)
            .follow(command, "apply", &step, &mut told)
            .await;
        // First, as the state may need its room.
        let cleared = remove_if_present(&self.directory.join(PLAN_FILE));
        let rescue = match told.unsaved_state {
            Some(state) => Some(RescueCopy::keep(&self.directory, &state)?),
            None => RescueCopy::find(&self.directory),
        };
        if let Some(rescue) = rescue {
            let cause = applied.err();
            let mut errors =
                cause.map_or_else(Diagnostics::default, |it| Diagnostics::from_error(&it));
            errors.push(rescue.refusal(location, self.terraform.program.name));
            bail!(errors);
        }
        applied.and(cleared)?;
        step.finish("done");
        Ok(())
    }

    /// Finds what is wrong with the module whatever its variables and its state are.
    pub async fn validate(&self) -> Result<()> {
        self.init().await?;
        self.output(&["validate", "-no-color"]).await.map(drop)
    }

    pub async fn read_state(&self, location: &Location) -> Result<State> {
        self.init().await?;
        let text = self.output(&["state", "pull"]).await;
        State::parse(
            text.with_context(|| format!("cannot read the state at {location}"))?,
            location,
        )
    }

    /// Runs Terraform on the user's terminal.
    pub async fn run(&self, arguments: &[String]) -> Result<ExitStatus> {
        self.init().await?;
        let mut command = self.command(&Vec::from_iter(arguments.iter().map(String::as_str)));
        command
            .env_remove("TF_IN_AUTOMATION")
            .env_remove("TF_INPUT");
        Ok(command.status().await?)
    }

    /// The providers that it needs. Those of `kept` stay as they are, if the code still allows them.
    pub async fn pin_providers(&self, kept: &ProviderPins) -> Result<ProviderPins> {
        let path = self.directory.join(LOCK_FILE);
        remove_if_present(&self.directory.join(INITIALIZED_FILE))?;
        write_private(&path, &providers::text(kept)?)?;
        self.run_init(&["-backend=false"], true).await?;
        let mut pins = providers::parse(&read_if_present(&path)?.unwrap_or_default())?;
        // assets/tools.hcl pins those, and their hashes would be this machine's alone.
        pins.retain(|address, _| !self.uses_mirrors || !MIRRORED.contains(&address.as_str()));
        Ok(pins)
    }

    async fn output(&self, arguments: &[&str]) -> Result<String> {
        let output = process::run(self.command(arguments), None).await?;
        self.terraform.stdout_of(output, arguments[0])
    }

    async fn init(&self) -> Result<()> {
        let stamp = self.directory.join(INITIALIZED_FILE);
        let inputs = self.init_inputs();
        if read_if_present(&stamp)?.as_ref() == Some(&inputs) {
            return Ok(());
        }
        remove_if_present(&stamp)?;
        let step = self
            .terraform
            .reporter
            .step(match self.more_code.is_empty() {
                true => "Initialize Terraform".into(),
                false => format!("Initialize {}", self.subject),
            });
        if !self.pins.is_empty() {
            write_private(
                &self.directory.join(LOCK_FILE),
                &providers::text(&self.pins)?,
            )?;
        }
        let is_pinned = !self.pins.is_empty() || self.more_code.contains_key(LOCK_FILE);
        self.run_init(&[], !is_pinned)
            .await
            .map_err(|error| match self.pins.is_empty() {
                true => error,
                false => error.context(
                    "with the providers that stack.lock pins (`stackctl lock` renews them)",
                ),
            })?;
        create_private_directory(&self.directory.join(".terraform"))?;
        write_private(&stamp, &inputs)?;
        let program = &self.terraform.program;
        step.finish(format!("{} {}", program.name, program.version));
        Ok(())
    }

    /// The lock file of an earlier run may hold a provider at a version that the code no longer allows.
    /// Only those are chosen anew.
    fn forget_outdated_providers(&self, complaint: &[u8]) -> Result<bool> {
        let path = self.directory.join(LOCK_FILE);
        let lock = read_if_present(&path)?;
        let Some(mut lock) = lock.and_then(|it| hcl::parse(&it).ok()) else {
            return Ok(false);
        };
        let complaint = Vec::from_iter(
            String::from_utf8_lossy(complaint)
                .split_whitespace()
                .map(str::to_owned),
        )
        .join(" ");
        let count = lock.0.len();
        lock.0.retain(|entry| {
            let mut labels = entry.as_block().into_iter().flat_map(|it| it.labels());
            !labels.any(|it| complaint.contains(&format!("locked provider {} ", it.as_str())))
        });
        write_private(&path, &hcl::format::to_string(&lock)?)?;
        Ok(lock.0.len() < count)
    }

    async fn run_init(&self, options: &[&str], may_choose: bool) -> Result<()> {
        let run = || {
            process::run(
                self.isolated(self.terraform.init_command(&self.directory, options)),
                None,
            )
        };
        let mut output = run().await?;
        if may_choose
            && !output.status.success()
            && self.forget_outdated_providers(&output.stderr)?
        {
            output = run().await?;
        }
        self.terraform.stdout_of(output, "init").map(drop)
    }

    fn init_inputs(&self) -> String {
        let mut files = self.files.clone();
        files.extend(self.more_code.clone());
        files.retain(|path, _| !path.ends_with(".tfvars.json"));
        let inputs = json!([
            files,
            self.pins,
            self.terraform.program.name,
            self.terraform.program.version
        ]);
        crate::hash::sha256(inputs.to_string())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        self.isolated(self.terraform.command(&self.directory, arguments))
    }

    fn isolated(&self, mut command: Command) -> Command {
        if let Some(path) = &self.kubeconfig {
            // The second is what the providers for Kubernetes and Helm read.
            command
                .env("KUBECONFIG", path)
                .env("KUBE_CONFIG_PATH", path);
            command
                .env_remove("KUBE_CONFIG_PATHS")
                .env_remove("KUBE_CTX");
        }
        if self.uses_mirrors {
            command
                .env("TF_CLI_CONFIG_FILE", self.directory.join(CLI_CONFIG_FILE))
                .env_remove("TF_PLUGIN_CACHE_DIR");
            for (name, _) in env::vars_os() {
                if name.as_encoded_bytes().starts_with(b"TF_CLI_ARGS") {
                    command.env_remove(name);
                }
            }
        }
        command
    }
}

/// Providers that a user's `terraform_files` add still come from their registries.
fn cli_config(mirrors: &[PathBuf]) -> String {
    let mut installation = hcl::Block::builder("provider_installation");
    for mirror in mirrors {
        let path = ("path", mirror.to_string_lossy().into_owned());
        let block = hcl::Block::builder("filesystem_mirror").add_attribute(path);
        installation = installation.add_block(block.build());
    }
    let direct = hcl::Block::builder("direct").add_attribute(("exclude", MIRRORED.to_vec()));
    hcl::format::to_string(&installation.add_block(direct.build()).build()).unwrap_or_default()
}
