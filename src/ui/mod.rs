//! The only printer. Data goes to stdout and everything else to stderr, with secrets masked
//! and deceptive characters escaped.

#![expect(clippy::disallowed_methods, reason = "this is the printer")]

mod escape;
pub(crate) mod history;
mod live;
pub(crate) mod plan;
pub(crate) mod report;
pub(crate) mod status;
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
pub(crate) use table::table;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    Markdown,
}

pub(crate) struct Options {
    pub format: Format,
    pub verbose: bool,
    pub confirmed: bool,
}

pub(crate) struct Ui {
    pub options: Options,
    secrets: Secrets,
    steps: Steps,
    /// Stdout holds one document at most, so that it always parses.
    printed_data: AtomicBool,
}

impl Ui {
    pub(crate) fn new(options: Options, secrets: &Secrets) -> Self {
        Self {
            options,
            secrets: secrets.clone(),
            steps: Steps::new(),
            printed_data: AtomicBool::new(false),
        }
    }

    pub(crate) fn can_ask(&self) -> bool {
        io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    /// Refuses a change that nobody can be asked about.
    pub(crate) fn require_an_answer(&self) -> Result<()> {
        if !self.options.confirmed && !self.can_ask() {
            bail!("there is no terminal to ask on; pass --confirm to go ahead without a question");
        }
        Ok(())
    }

    /// Prints a command's result in the format that the user chose.
    pub(crate) fn data(
        &self,
        json: &serde_json::Value,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        match self.options.format {
            Format::Json => self.json(json),
            Format::Text | Format::Markdown => self.text(&text()),
        }
    }

    pub(crate) fn json(&self, value: &serde_json::Value) -> Result<()> {
        let text = match self.secrets.is_empty() {
            true => format!("{value:#}"),
            false => format!("{:#}", self.secrets.mask_json(value)),
        };
        self.write(&escape::lines(&text))
    }

    pub(crate) fn text(&self, text: &str) -> Result<()> {
        self.write(&self.safe(text))
    }

    /// For a file's content that is masked already, or whose secrets the user asked to see. A program
    /// gets it exactly.
    pub(crate) fn unmasked(&self, text: &str) -> Result<()> {
        match io::stdout().is_terminal() {
            true => self.write(&escape::lines(text)),
            false => self.write(text),
        }
    }

    /// Prints a plan as the command's result, with `margin` around it.
    pub(crate) fn plan(&self, view: &plan::View<'_>, margin: &str) -> Result<()> {
        let text = match self.options.format {
            Format::Markdown => view.markdown(),
            _ => format!("{margin}{}", view.text(console::colors_enabled())),
        };
        // A view escapes what it quotes, and its own colours must stay.
        self.write(&self.secrets.mask(&format!("{text}\n{margin}")))
    }

    /// Prints a plan to stderr.
    pub(crate) fn say_plan(&self, view: &plan::View<'_>) {
        let text = view.text(console::colors_enabled_stderr());
        self.steps.print(&self.secrets.mask(&format!("\n{text}\n")));
    }

    /// It is masked first, as a secret with an escape in it would not be found.
    fn safe(&self, text: &str) -> String {
        escape::lines(&self.secrets.mask(text).replace("\r\n", "\n")).into_owned()
    }

    fn write(&self, text: &str) -> Result<()> {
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
    pub(crate) fn say(&self, text: &str) {
        self.steps.print(&self.safe(text));
    }

    pub(crate) fn diagnostic(&self, diagnostic: &Diagnostic) {
        let mut diagnostic = diagnostic.clone();
        for text in diagnostic.texts_mut() {
            *text = self.safe(text);
        }
        // The lines of source that it quotes are masked here, and escaped by the renderer.
        let rendered = diagnostic.render(console::colors_enabled_stderr());
        self.steps
            .print(&format!("{}\n", self.secrets.mask(&rendered)));
    }

    pub(crate) fn error(&self, error: &anyhow::Error) {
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
        let mask = |text: &str| self.safe(text);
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
        let question = self.safe(question);
        let answer = self.steps.ask(&format!("{question} [yes/no] "))?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "yes" | "y"))
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints clap's help, version or complaint.
pub(crate) fn usage(error: &clap::Error) -> ExitCode {
    if error.print().is_err() || error.use_stderr() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
