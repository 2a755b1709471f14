use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use stackctl::process::daemon::Daemon;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::programs;

/// A stack in a temporary folder.
pub(crate) struct Project {
    folder: TempDir,
}

impl Project {
    pub(crate) fn empty() -> Self {
        Self {
            folder: tempfile::Builder::new()
                .prefix("stackctl test ")
                .tempdir()
                .unwrap(),
        }
    }

    pub(crate) fn new(config: &str) -> Self {
        let project = Self::empty();
        project.write("stack.hcl", config);
        project
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Copies a stack's files, without what runs have left there.
    pub(crate) fn copy_from(&self, folder: &Path) {
        let entries = WalkDir::new(folder)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".stackctl");
        for file in entries
            .flatten()
            .filter(|entry| entry.file_type().is_file())
        {
            let relative = file.path().strip_prefix(folder).unwrap();
            self.write(
                relative.to_str().unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    /// The binary, in this folder. `arguments` are split as a shell would split them.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.command_of(&programs::stackctl(), arguments)
    }

    pub(crate) fn command_of(&self, binary: &Path, arguments: &str) -> Command {
        let mut command = Command::new(binary);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(self.root())
            // No test may find the developer's own cluster.
            .env("KUBECONFIG", self.path("no-such-kubeconfig"))
            .env("PATH", programs::search_path())
            .env("NO_COLOR", "1")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// As [`Self::succeeds`], with the binary of an earlier release.
    #[track_caller]
    pub(crate) fn succeeds_with(&self, release: &str, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command_of(&programs::release(release), arguments)).exits(0)
    }

    /// Runs a command that must exit with 0.
    #[track_caller]
    pub(crate) fn succeeds(&self, arguments: &str) -> Outcome {
        self.run(arguments).exits(0)
    }

    /// Runs a command that must exit with 1.
    #[track_caller]
    pub(crate) fn fails(&self, arguments: &str) -> Outcome {
        self.run(arguments).exits(1)
    }
}

impl Drop for Project {
    /// A `local` cluster outlives its command, and would outlive a test that fails.
    fn drop(&mut self) {
        let entries = WalkDir::new(self.root()).into_iter().flatten();
        let folders = entries.filter(|entry| entry.file_name() == "control-plane");
        let stop = async {
            for folder in folders {
                for name in ["kube-controller-manager", "kube-apiserver", "etcd"] {
                    let _ = Daemon::new(folder.path(), name).kill().await;
                }
            }
        };
        let runtime = || {
            tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .build()
        };
        // On a thread of its own, so that an async test can drop a project too.
        std::thread::scope(|scope| drop(scope.spawn(|| runtime().unwrap().block_on(stop))));
    }
}

pub(crate) struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Both streams.
    pub(crate) fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.text());
        self
    }

    #[track_caller]
    pub(crate) fn says(self, expected: &str) -> Self {
        assert!(
            self.text().contains(expected),
            "no {expected:?} in:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub(crate) fn never_says(self, unwanted: &str) -> Self {
        assert!(
            !self.text().contains(unwanted),
            "{unwanted:?} in:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}
