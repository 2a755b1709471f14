//! How work tells the user what is happening, and asks, without printing anything itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use crate::diagnostic::Diagnostic;

pub enum Event {
    Started {
        step: u64,
        title: String,
    },
    /// What a running step is doing now.
    Progressed {
        step: u64,
        detail: String,
    },
    /// `outcome` is `None` when the step failed.
    Finished {
        step: u64,
        outcome: Option<String>,
    },
    Note(String),
    Warning(Diagnostic),
    /// Shown only with `--verbose`.
    Debug(String),
}

/// The other end of a [`Reporter`].
pub trait Listener: Send + Sync {
    fn hear(&self, event: Event);

    /// Blocks until the user answers. `--confirm` is a yes; with no terminal it is an error.
    fn confirm(&self, question: &str) -> Result<bool>;
}

#[derive(Clone)]
pub struct Reporter {
    listener: Arc<dyn Listener>,
    prefix: String,
}

impl Reporter {
    pub fn new(listener: Arc<dyn Listener>) -> Self {
        Self {
            listener,
            prefix: String::new(),
        }
    }

    /// A reporter whose lines say which of several clusters they are about.
    pub fn within(&self, cluster: &str) -> Self {
        Self {
            listener: self.listener.clone(),
            prefix: format!("{}[{cluster}] ", self.prefix),
        }
    }

    pub fn step(&self, title: impl AsRef<str>) -> Step {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let step = NEXT.fetch_add(1, Ordering::Relaxed);
        let title = self.prefixed(title);
        self.listener.hear(Event::Started { step, title });
        Step {
            listener: self.listener.clone(),
            id: step,
            outcome: None,
        }
    }

    pub fn note(&self, text: impl AsRef<str>) {
        self.listener.hear(Event::Note(self.prefixed(text)));
    }

    pub fn warn(&self, mut warning: Diagnostic) {
        warning.message = self.prefixed(&warning.message);
        self.listener.hear(Event::Warning(warning));
    }

    pub fn debug(&self, text: impl AsRef<str>) {
        self.listener.hear(Event::Debug(self.prefixed(text)));
    }

    pub async fn confirm(&self, question: impl AsRef<str>) -> Result<bool> {
        let (listener, question) = (self.listener.clone(), self.prefixed(question));
        let answer = tokio::task::spawn_blocking(move || listener.confirm(&question));
        crate::interrupt::or_interrupted(answer).await??
    }

    fn prefixed(&self, text: impl AsRef<str>) -> String {
        format!("{}{}", self.prefix, text.as_ref())
    }
}

/// One running piece of work. Dropped without [`Step::finish`], it counts as failed.
pub struct Step {
    listener: Arc<dyn Listener>,
    id: u64,
    outcome: Option<String>,
}

impl Step {
    pub fn progress(&self, detail: impl Into<String>) {
        self.listener.hear(Event::Progressed {
            step: self.id,
            detail: detail.into(),
        });
    }

    pub fn finish(mut self, outcome: impl Into<String>) {
        self.outcome = Some(outcome.into());
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.listener.hear(Event::Finished {
            step: self.id,
            outcome: self.outcome.take(),
        });
    }
}
