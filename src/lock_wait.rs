//! How long a run waits for another's lock, and whether that has outdated what it read before.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Clones share their flag. The default does not wait.
#[derive(Clone, Default)]
pub struct LockWait {
    pub timeout: Duration,
    is_outdated: Arc<AtomicBool>,
}

impl LockWait {
    pub fn up_to(timeout: Duration) -> Self {
        Self {
            timeout,
            ..Self::default()
        }
    }

    pub(crate) fn note_outdated(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    /// Whether another run has had its turn since this was last asked.
    pub(crate) fn take_outdated(&self) -> bool {
        self.is_outdated.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn announcement(&self, holder: impl std::fmt::Display) -> String {
        let timeout = humantime::format_duration(self.timeout);
        format!("Waiting up to {timeout} for the lock, which is held by {holder}.")
    }
}
