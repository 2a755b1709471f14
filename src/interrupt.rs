//! Ctrl-C and SIGTERM, as a request to stop that work checks between its steps.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

const MESSAGE: &str = "interrupted; run the command again to finish what is left";

// Signals belong to the process, so this does too.
static REQUESTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// From here on, a signal no longer ends the process, so that children are awaited and locks freed.
pub(crate) fn listen() -> Result<()> {
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            signals.recv().await;
            REQUESTED.cancel();
        });
    }
    Ok(())
}

pub(crate) async fn requested() {
    REQUESTED.cancelled().await;
}

pub(crate) fn check() -> Result<()> {
    if REQUESTED.is_cancelled() {
        bail!(MESSAGE);
    }
    Ok(())
}

/// Drops `work` on an interrupt. Not for work that runs a child process, which must be awaited.
pub(crate) async fn or_interrupted<T>(work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        () = requested() => bail!(MESSAGE),
        done = work => Ok(done),
    }
}

/// The wait between two tries, which an interrupt ends with an error.
pub(crate) async fn pause(duration: Duration) -> Result<()> {
    or_interrupted(tokio::time::sleep(duration)).await
}
