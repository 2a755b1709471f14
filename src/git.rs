//! What the repository around a stack says. Nothing here changes the user's checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use crate::diagnostic::Diagnostic;
use crate::process;

pub(crate) struct Head {
    pub commit: String,
    /// Some file is changed or new, and not committed.
    pub is_dirty: bool,
}

/// `None` outside a repository, before its first commit, and without git.
pub(crate) async fn head(folder: &Path) -> Option<Head> {
    let status = ["status", "--porcelain=v2", "--branch"];
    let printed = run(git(folder, &status).ok()?).await.ok()?;
    let commit = (printed.lines()).find_map(|line| line.strip_prefix("# branch.oid "));
    Some(Head {
        commit: commit.filter(|it| *it != "(initial)")?.to_owned(),
        is_dirty: printed.lines().any(|line| !line.starts_with('#')),
    })
}

/// The addresses of a checkout's remotes. None outside a repository.
pub(crate) async fn remotes(folder: &Path) -> Vec<String> {
    let listed = async { run(git(folder, &["remote", "--verbose"])?).await };
    let listed = listed.await.unwrap_or_default();
    listed
        .lines()
        .filter_map(|it| Some(it.split_whitespace().nth(1)?.to_owned()))
        .collect()
}

/// Whether this names a tag or a commit of the checkout, other than the one that is checked out.
pub(crate) async fn pins_another_commit(folder: &Path, reference: &str) -> bool {
    let is_commit = reference.len() == 40 && reference.chars().all(|it| it.is_ascii_hexdigit());
    let tag = format!("refs/tags/{}", reference.trim_start_matches("refs/tags/"));
    let pinned = format!("{}^{{commit}}", if is_commit { reference } else { &tag });
    let both = async { run(git(folder, &["rev-parse", &pinned, "HEAD"])?).await };
    both.await
        .is_ok_and(|it| it.lines().next() != it.lines().last())
}

/// The top of the checkout that `folder` is in.
pub(crate) async fn checkout_of(folder: &Path) -> Result<PathBuf> {
    let printed = run(git(folder, &["rev-parse", "--show-toplevel"])?).await?;
    Ok(printed.trim_end_matches('\n').into())
}

/// False outside a repository. `file` is absolute.
pub(crate) async fn tracks_or_ignores(file: &Path) -> bool {
    let new = async {
        let arguments = [
            "--literal-pathspecs",
            "ls-files",
            "--others",
            "--exclude-standard",
        ];
        let mut command = git(file.parent().unwrap_or(file), &arguments)?;
        command.arg(file);
        run(command).await
    };
    new.await.is_ok_and(|it| it.is_empty())
}

/// The lines of a checkout's text files as git stores them, so with none that git-crypt has decrypted.
pub(crate) async fn tracked_text(checkout: &Path) -> String {
    let every_line = ["grep", "--cached", "--no-color", "-I", "-h", "-e", ""];
    let lines = async { run(git(checkout, &every_line)?).await };
    lines.await.unwrap_or_default()
}

/// One commit's files, in a folder of their own.
pub(crate) struct Export {
    checkout: PathBuf,
    folder: PathBuf,
}

impl Export {
    /// Of the repository that `within` is in. `scratch` is an empty folder, which the caller removes.
    pub(crate) async fn new(within: &Path, reference: &str, scratch: &Path) -> Result<Self> {
        let checkout = checkout_of(within).await?;
        let named = format!("{reference}^{{commit}}");
        let verify = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &named,
        ];
        let Ok(commit) = run(git(&checkout, &verify)?).await else {
            let unknown = Diagnostic::error(format!("this repository has no commit `{reference}`"));
            bail!(unknown.help("a shallow clone, as CI makes it, must fetch that commit first"));
        };
        let folder = scratch.join("tree");
        let prefix = format!("--prefix={}/", folder.display());
        for arguments in [
            &["read-tree", "--no-sparse-checkout", commit.trim()][..],
            &["checkout-index", "--all", &prefix],
        ] {
            let mut command = git(&checkout, arguments)?;
            command.env("GIT_INDEX_FILE", scratch.join("index"));
            run(command).await?;
        }
        Ok(Self { checkout, folder })
    }

    /// Where the commit has what the checkout has at `path`. `None` if it has nothing there.
    pub(crate) fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok()?;
        let own = self.folder.join(real.strip_prefix(&self.checkout).ok()?);
        own.exists().then_some(own)
    }
}

/// The user's own git.
pub(crate) fn command() -> Result<Command> {
    let program = which::which("git").context("there is no `git` on PATH; install it")?;
    Ok(Command::new(program))
}

fn git(folder: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = command()?;
    // Or `status` would refresh the user's index.
    command.arg("--no-optional-locks").arg("-C").arg(folder);
    command.args(arguments);
    Ok(command)
}

async fn run(command: Command) -> Result<String> {
    let output = process::run(command, None).await?;
    if !output.status.success() {
        bail!("git: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
