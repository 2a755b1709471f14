//! Child processes: those that a command awaits, and daemons that outlive it.

pub mod daemon;
mod group;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::interrupt;
use group::Group;
pub use group::Interrupt;

const STREAM_INTERVAL: Duration = Duration::from_millis(50);

/// Runs a program to its end. A status other than 0 is not an error here, but an interrupt is.
pub async fn run(mut command: Command, stdin: Option<&[u8]>) -> Result<Output> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, group) = spawn(&mut command, stdin, Interrupt::Group)?;
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let (status, stdout, stderr) = tokio::join!(
        finish(child, group, stdin),
        read_all(stdout),
        read_all(stderr)
    );
    Ok(Output {
        status: status?,
        stdout: stdout?,
        stderr: stderr?,
    })
}

/// Like [`run`], but hands each line of standard output to `on_line` instead of returning it.
pub async fn stream(
    mut command: Command,
    stdin: Option<&[u8]>,
    target: Interrupt,
    mut on_line: impl FnMut(&str),
) -> Result<Output> {
    // Files, not pipes: if we are killed, a broken pipe would end Terraform before it saves state.
    let (stdout, mut stderr) = (capture_file()?, capture_file()?);
    command.stdout(stdout.writer).stderr(stderr.writer);
    let (child, group) = spawn(&mut command, stdin, target)?;
    let mut finished = std::pin::pin!(finish(child, group, stdin));
    let mut lines = BufReader::new(stdout.reader);
    let mut line = Vec::new();
    loop {
        let status = tokio::time::timeout(STREAM_INTERVAL, &mut finished).await;
        while lines.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            on_line(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
            line.clear();
        }
        if let Ok(status) = status {
            if !line.is_empty() {
                on_line(&String::from_utf8_lossy(&line));
            }
            let mut errors = Vec::new();
            stderr.reader.read_to_end(&mut errors)?;
            return Ok(Output {
                status: status?,
                stdout: Vec::new(),
                stderr: errors,
            });
        }
    }
}

/// Who is running stackctl, for another run that finds a lock taken.
pub fn identity() -> String {
    format!("{} (process {})", crate::actor::name(), std::process::id())
}

/// Has the system send `signal` to the child if stackctl is killed, perhaps several times. Only Linux can.
pub fn end_with_parent(command: &mut Command, signal: Signal) {
    #[cfg(target_os = "linux")]
    // SAFETY: `prctl` is one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(signal)?));
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (command, signal);
}

fn spawn(command: &mut Command, stdin: Option<&[u8]>, target: Interrupt) -> Result<(Child, Group)> {
    interrupt::check()?;
    let group = Group::new(command, target);
    command.stdin(stdin.map_or_else(Stdio::null, |_| Stdio::piped()));
    let program = command.as_std().get_program().display().to_string();
    let child = command.spawn();
    Ok((
        child.with_context(|| format!("cannot run {program}"))?,
        group,
    ))
}

async fn finish(mut child: Child, mut group: Group, stdin: Option<&[u8]>) -> Result<ExitStatus> {
    group.watch(&child).await;
    let pipe = child.stdin.take();
    let work = async {
        if let (Some(mut pipe), Some(input)) = (pipe, stdin) {
            // A child that stops reading has failed, and its status and output say why.
            let _ = pipe.write_all(input).await;
        }
        child.wait().await
    };
    let finished = interrupt::or_interrupted(work).await;
    if finished.is_err() {
        group.interrupt(&mut child).await?;
    }
    group.release().await;
    Ok(finished??)
}

async fn read_all(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

/// A file with no name, which a child writes while we read it.
struct CaptureFile {
    reader: Tail,
    writer: File,
}

/// Keeps a position of its own, so that reading does not move the writer's.
struct Tail {
    file: File,
    position: u64,
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn capture_file() -> Result<CaptureFile> {
    // In memory: when the disk is full, Terraform prints the state that it could not save.
    #[cfg(target_os = "linux")]
    let writer = {
        use nix::sys::memfd::{MFdFlags, memfd_create};
        File::from(memfd_create("output", MFdFlags::MFD_CLOEXEC)?)
    };
    #[cfg(not(target_os = "linux"))]
    let writer = tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
    let file = writer.try_clone()?;
    Ok(CaptureFile {
        reader: Tail { file, position: 0 },
        writer,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn passes_more_than_a_pipe_holds_both_ways() {
        let input = vec![b'x'; 1 << 20];
        let output = run(shell("cat; echo done >&2; exit 3"), Some(&input));
        let output = output.await.unwrap();
        assert_eq!(output.stdout, input);
        assert_eq!(output.stderr, b"done\n");
        assert_eq!(output.status.code(), Some(3));
    }

    #[tokio::test]
    async fn streams_whole_lines_however_they_are_written() {
        let script = r"printf 'one\ntw'; sleep 0.2; printf 'o\n\nlast'; echo problem >&2";
        let mut lines = Vec::new();
        let output = stream(shell(script), None, Interrupt::Group, |line| {
            lines.push(line.to_owned())
        });
        assert_eq!(output.await.unwrap().stderr, b"problem\n");
        assert_eq!(lines, ["one", "two", "", "last"]);
    }

    #[tokio::test]
    async fn names_a_program_that_is_missing() {
        let error = run(Command::new("/no/such"), None).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot run /no/such");
    }
}
