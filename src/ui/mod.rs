//! The only printer. Data goes to stdout and everything else to stderr, with secrets masked.

mod live;
pub mod plan;
mod plan_json;
pub mod report;
pub mod status;
mod table;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::progress::{Event, Listener};
use crate::secrets::Secrets;
use live::Steps;
pub use table::table;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

pub struct Options {
    pub format: Format,
    pub verbose: bool,
    pub confirmed: bool,
}

pub struct Ui {
    pub options: Options,
    secrets: Secrets,
    steps: Steps,
    /// Stdout holds one document at most, so that it always parses.
    printed_data: AtomicBool,
}

impl Ui {
    pub fn new(options: Options, secrets: &Secrets) -> Self {
        Self {
            options,
            secrets: secrets.clone(),
            steps: Steps::new(),
            printed_data: AtomicBool::new(false),
        }
    }

    pub fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Refuses a change that nobody can be asked about.
    pub fn require_an_answer(&self) -> Result<()> {
        if !self.options.confirmed && !self.can_ask() {
            bail!("there is no terminal to ask on; pass --confirm to go ahead without a question");
        }
        Ok(())
    }

    /// Prints a command's result in the format that the user chose.
    pub fn data(&self, json: &serde_json::Value, text: impl FnOnce() -> String) -> Result<()> {
        match self.options.format {
            Format::Json => self.json(json),
            Format::Text | Format::Markdown => self.text(&text()),
        }
    }

    pub fn json(&self, value: &serde_json::Value) -> Result<()> {
        self.unmasked(&format!("{:#}", self.secrets.mask_json(value)))
    }

    pub fn text(&self, text: &str) -> Result<()> {
        self.unmasked(&self.secrets.mask(text))
    }

    /// For text that is masked already, or whose secrets the user asked to see.
    pub fn unmasked(&self, text: &str) -> Result<()> {
        self.printed_data.store(true, Ordering::Relaxed);
        let ending = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        match self
            .steps
            .suspend(|| write!(io::stdout().lock(), "{text}{ending}"))
        {
            // `stackctl ... | head` has what it wanted.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }

    /// Prints to stderr.
    pub fn say(&self, text: &str) {
        self.steps.print(&self.secrets.mask(text));
    }

    pub fn diagnostic(&self, diagnostic: &Diagnostic) {
        self.say(&format!(
            "{}\n",
            diagnostic.render(console::colors_enabled_stderr())
        ));
    }

    pub fn error(&self, error: &anyhow::Error) {
        let diagnostics = Diagnostics::from_error(error);
        diagnostics
            .iter()
            .for_each(|diagnostic| self.diagnostic(diagnostic));
        if self.options.format == Format::Json && !self.printed_data.load(Ordering::Relaxed) {
            let listed: Vec<_> = diagnostics.iter().map(Diagnostic::to_json).collect();
            // The error is on stderr already, and the exit code is 1 either way.
            let _ = self.json(&json!({"diagnostics": listed}));
        }
    }
}

impl Listener for Ui {
    fn hear(&self, event: Event) {
        let mask = |text: &str| self.secrets.mask(text).into_owned();
        match event {
            Event::Started { step, title } => self.steps.start(step, mask(&title)),
            Event::Progressed { step, detail } => self.steps.progress(step, mask(&detail)),
            Event::Finished { step, outcome } => {
                self.steps.finish(step, outcome.as_deref().map(mask))
            }
            Event::Note(text) => self.say(&text),
            Event::Warning(warning) => self.diagnostic(&warning),
            Event::Debug(text) if self.options.verbose => self.say(&text),
            Event::Debug(_) => {}
        }
    }

    fn confirm(&self, question: &str) -> Result<bool> {
        self.require_an_answer()?;
        if self.options.confirmed {
            return Ok(true);
        }
        let question = self.secrets.mask(question);
        let answer = self.steps.ask(&format!("{question} [yes/no] "))?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "yes" | "y"))
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints clap's help, version or complaint.
pub fn usage(error: &clap::Error) -> ExitCode {
    if error.print().is_err() || error.use_stderr() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
