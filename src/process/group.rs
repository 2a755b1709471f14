//! A child's process group, which is interrupted once at most: by us, or when we die.
//!
//! A second signal makes Terraform exit without saving its state. So the child is not in our group,
//! where it would get the terminal's Ctrl-C as well as ours. Nor does it get Linux's parent-death
//! signal, which comes once for each of our threads, and also after an interrupt.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

/// Its input names whom to interrupt, unless that is the whole group, and ends when we do.
const WATCHDOG: &str = r#"read child; read line; kill -s INT "${child:-0}""#;

/// Who gets an interrupt.
#[derive(Clone, Copy, PartialEq)]
pub enum Interrupt {
    Group,
    /// The child alone, which stops its own children in its own time.
    Child,
}

pub(super) struct Group {
    /// The group's leader. On a system with no shell there is none, and a child outlives our death.
    watchdog: Option<Child>,
    target: Interrupt,
}

impl Group {
    /// `command` joins it when it is spawned.
    pub(super) fn new(command: &mut Command, target: Interrupt) -> Self {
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
        Self { watchdog, target }
    }

    pub(super) async fn watch(&mut self, child: &Child) {
        let input = self.watchdog.as_mut().and_then(|it| it.stdin.as_mut());
        if let (Interrupt::Child, Some(input), Some(id)) = (self.target, input, child.id()) {
            let _ = input.write_all(format!("{id}\n").as_bytes()).await;
        }
    }

    /// Waits for the child to end. The watchdog ends first, so that no second interrupt follows.
    pub(super) async fn interrupt(&mut self, child: &mut Child) -> std::io::Result<()> {
        // An id is `None` once its process is reaped, so it is never another process's.
        let id = |process: &Child| process.id().map(|id| Pid::from_raw(id.cast_signed()));
        let group = id(self.watchdog.as_ref().unwrap_or(child));
        if let (Interrupt::Child, Some(alone)) = (self.target, id(child)) {
            let _ = self.watchdog.as_mut().map(Child::start_kill);
            let _ = kill(alone, Signal::SIGINT);
            child.wait().await?;
        }
        let _ = group.map(|group| killpg(group, Signal::SIGINT));
        child.wait().await.map(drop)
    }

    /// Leaves alone what the child has left running, such as git's credential cache.
    pub(super) async fn release(self) {
        if let Some(mut watchdog) = self.watchdog {
            let _ = watchdog.kill().await;
        }
    }
}
