//! Running steps: a spinner for each on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Without a terminal, a step's details are printed this far apart at the most.
const PLAIN_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Steps {
    spinners: MultiProgress,
    running: Mutex<HashMap<u64, Running>>,
    asking: Mutex<()>,
    /// While a question is open, what would have buried it.
    held_back: Mutex<Option<String>>,
}

struct Running {
    title: String,
    started: Instant,
    last_printed: Instant,
    spinner: Option<ProgressBar>,
}

impl Steps {
    pub(super) fn new() -> Self {
        Self {
            spinners: MultiProgress::new(),
            running: Mutex::default(),
            asking: Mutex::default(),
            held_back: Mutex::default(),
        }
    }

    pub(super) fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.spinners.suspend(print)
    }

    pub(super) fn print(&self, line: &str) {
        if let Some(held) = self.held_back().as_mut()
            && crate::interrupt::check().is_ok()
        {
            *held += &format!("{line}\n");
            return;
        }
        self.write(&format!("{line}\n"));
    }

    /// After all that was held back.
    fn write(&self, text: &str) {
        let text = self.held_back().take().unwrap_or_default() + text;
        // A closed stderr must not stop an apply halfway.
        let _ = self.suspend(|| io::stderr().write_all(text.as_bytes()));
    }

    fn held_back(&self) -> MutexGuard<'_, Option<String>> {
        self.held_back
            .lock()
            .unwrap_or_else(|lock| lock.into_inner())
    }

    /// Takes no lock that printing needs, so an interrupt can be reported while it waits.
    pub(super) fn ask(&self, question: &str) -> io::Result<String> {
        let _one_at_a_time = self.asking.lock();
        self.spinners.clear()?;
        self.spinners.set_draw_target(ProgressDrawTarget::hidden());
        io::stderr().write_all(question.as_bytes())?;
        *self.held_back() = Some(String::new());
        let mut answer = String::new();
        let read = io::stdin().read_line(&mut answer);
        self.write("");
        self.spinners.set_draw_target(ProgressDrawTarget::stderr());
        read.map(|_| answer)
    }

    pub(super) fn start(&self, step: u64, title: String) {
        let spinner = (!self.spinners.is_hidden()).then(|| {
            let look = ProgressStyle::with_template("{spinner:.cyan} {prefix} {wide_msg:.dim}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let spinner = ProgressBar::new_spinner()
                .with_style(look)
                .with_prefix(title.clone());
            let spinner = self.spinners.add(spinner);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        if spinner.is_none() {
            self.print(&format!("- {title}"));
        }
        let now = Instant::now();
        let running = Running {
            title,
            started: now,
            last_printed: now,
            spinner,
        };
        self.running().insert(step, running);
    }

    pub(super) fn progress(&self, step: u64, detail: String) {
        let mut running = self.running();
        let Some(step) = running.get_mut(&step) else {
            return;
        };
        if let Some(spinner) = &step.spinner {
            spinner.set_message(detail);
        } else if step.last_printed.elapsed() >= PLAIN_INTERVAL {
            step.last_printed = Instant::now();
            self.print(&format!("  {}: {detail}", step.title));
        }
    }

    pub(super) fn finish(&self, step: u64, outcome: Option<String>) {
        let Some(step) = self.running().remove(&step) else {
            return;
        };
        if let Some(spinner) = &step.spinner {
            spinner.finish_and_clear();
            self.spinners.remove(spinner);
        }
        let (mark, outcome) = match outcome {
            Some(outcome) => (style("✓").green(), outcome),
            None => (style("✗").red(), "failed".to_owned()),
        };
        let separator = if outcome.is_empty() { "" } else { ": " };
        let seconds = style(format!("({:.1}s)", step.started.elapsed().as_secs_f32())).dim();
        self.print(&format!(
            "{} {}{separator}{outcome} {}",
            mark.for_stderr(),
            step.title,
            seconds.for_stderr()
        ));
    }

    fn running(&self) -> MutexGuard<'_, HashMap<u64, Running>> {
        self.running.lock().unwrap_or_else(|lock| lock.into_inner())
    }
}
