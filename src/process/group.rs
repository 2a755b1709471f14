//! A child's process group, which is interrupted once at most: by us, or when we die.
//!
//! A second signal makes Terraform exit without saving its state. So the child is not in our group,
//! where it would get the terminal's Ctrl-C as well as ours. Nor does it get Linux's parent-death
//! signal, which comes once for each of our threads, and also after an interrupt.

use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

/// Its input ends when we do. An interrupt of the group ends it too, so that none follows.
const WATCHDOG: &str = "read line; kill -s INT 0";

pub(super) struct Group {
    /// The group's leader. On a system with no shell there is none, and a child outlives our death.
    watchdog: Option<Child>,
}

impl Group {
    /// `command` joins it when it is spawned.
    pub(super) fn new(command: &mut Command) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", WATCHDOG])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let watchdog = shell.spawn().ok();
        let leader = watchdog.as_ref().and_then(Child::id);
        command.process_group(leader.unwrap_or_default().cast_signed());
        Self { watchdog }
    }

    pub(super) fn interrupt(&self, child: &Child) {
        // An id is `None` once its process is reaped, so it is never another process's.
        if let Some(id) = self.watchdog.as_ref().unwrap_or(child).id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGINT);
        }
    }

    /// Leaves alone what the child has left running, such as git's credential cache.
    pub(super) async fn release(self) {
        if let Some(mut watchdog) = self.watchdog {
            let _ = watchdog.kill().await;
        }
    }
}
