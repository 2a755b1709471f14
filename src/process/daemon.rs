//! Processes that outlive the command that starts them.
//!
//! Each holds a lock on a file for as long as it lives, and the kernel tells who holds that lock.
//! So no process id is stored, and an id that has been reused is never signalled.

use std::ffi::CString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use tokio::process::Command;

const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const INHERITED_DESCRIPTORS: std::ops::Range<libc::c_int> = 3..1024;

pub struct Daemon {
    lock: PathBuf,
    log: PathBuf,
}

impl Daemon {
    /// Its files are `<name>.lock` and `<name>.log` in `directory`, which must be absolute.
    pub fn new(directory: &Path, name: &str) -> Self {
        Self {
            lock: directory.join(format!("{name}.lock")),
            log: directory.join(format!("{name}.log")),
        }
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    pub fn start(&self, mut command: Command) -> Result<()> {
        let create = |path: &Path| {
            File::create(path).with_context(|| format!("cannot write {}", path.display()))
        };
        create(&self.lock)?;
        let log = create(&self.log)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let lock = CString::new(self.lock.as_os_str().as_bytes())?;
        // SAFETY: the closure makes only system calls that are safe between fork and exec.
        unsafe {
            command.pre_exec(move || {
                setsid()?;
                // Our caller may be waiting for a pipe that it gave us to close.
                for descriptor in INHERITED_DESCRIPTORS {
                    libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                }
                let descriptor = Errno::result(libc::open(lock.as_ptr(), libc::O_WRONLY))?;
                Errno::result(libc::fcntl(descriptor, libc::F_SETLK, &whole_file()))?;
                Ok(())
            });
        }
        let program = command.as_std().get_program().display().to_string();
        command
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        Ok(())
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(self.holder()?.is_some())
    }

    /// Ends it at once, and returns when it is gone.
    pub async fn kill(&self) -> Result<()> {
        let Some(holder) = self.holder()? else {
            return Ok(());
        };
        let lock = self.lock.display();
        if holder.as_raw() <= 0 {
            bail!(
                "a process in another container or on another machine holds {lock}; stop it there"
            );
        }
        match killpg(holder, Signal::SIGKILL) {
            Ok(()) | Err(Errno::ESRCH) => {}
            Err(cause) => bail!("cannot stop process {holder}, which holds {lock}: {cause}"),
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.is_running()? {
            if Instant::now() > deadline {
                bail!("process {holder}, which holds {lock}, did not stop");
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }

    fn holder(&self) -> Result<Option<Pid>> {
        let file = match File::open(&self.lock) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(|| format!("cannot read {}", self.lock.display()))?,
        };
        let mut lock = whole_file();
        fcntl(&file, FcntlArg::F_GETLK(&mut lock))
            .with_context(|| format!("cannot tell who holds {}", self.lock.display()))?;
        Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then(|| Pid::from_raw(lock.l_pid)))
    }
}

fn whole_file() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_copy_of_its_files_does_not_lead_to_the_process() {
        let (original, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let daemon = Daemon::new(original.path(), "sleeper");
        let mut command = Command::new("sleep");
        command.arg("60");
        daemon.start(command).unwrap();
        let stale = Daemon::new(copy.path(), "sleeper");
        std::fs::copy(&daemon.lock, &stale.lock).unwrap();

        stale.kill().await.unwrap();
        assert!(daemon.is_running().unwrap());
        daemon.kill().await.unwrap();
        assert!(!daemon.is_running().unwrap());
    }
}
