//! Checkouts of git repositories, made by the user's own git with its credentials.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::process::Command;
use walkdir::WalkDir;

use super::cache::{self, FilesHash};
use super::download::size;
use super::lock::Pin;
use super::{GitAddress, address};
use crate::progress::Step;
use crate::{config, files, process};

const MOST_MEBIBYTES: u64 = 1024;
const LONGEST: Duration = Duration::from_secs(10 * 60);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Git sets these for its hooks, and they would turn our commands on the user's repository.
const OWN_REPOSITORY: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// Answers git with the login that the address had.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$STACKCTL_GIT_USERNAME" "$STACKCTL_GIT_PASSWORD"; }; f"#;

/// Where the files with this pin are kept. A folder at the repository's root takes its name from it.
pub(super) fn place(address: &GitAddress, pin: &Pin) -> Result<PathBuf> {
    Ok(cache::path("git")?
        .join(&pin.sha256)
        .join(address.repository_name()))
}

/// The checkout that `path`, which has no links in it, lies in.
pub(super) fn checkout_holding(path: &Path) -> Option<PathBuf> {
    let all = cache::path("git").ok()?.canonicalize().ok()?;
    Some(
        all.iter()
            .chain(path.strip_prefix(&all).ok()?.iter().take(2))
            .collect(),
    )
}

pub(super) fn is_intact(address: &GitAddress, pin: &Pin) -> bool {
    place(address, pin)
        .is_ok_and(|folder| content_hash(&folder).is_ok_and(|found| found == pin.sha256))
}

/// Whether the checkout has a file that git LFS should have replaced.
pub(super) fn has_lfs_pointer(address: &GitAddress, pin: &Pin) -> bool {
    let mut entries = place(address, pin)
        .into_iter()
        .flat_map(WalkDir::new)
        .flatten();
    entries.any(|entry| {
        fs::read(entry.path())
            .is_ok_and(|it| config::check_not_lfs_pointer(entry.path(), &it).is_err())
    })
}

pub(super) struct Git<'a> {
    address: &'a GitAddress,
    step: &'a Step,
    scratch: tempfile::TempDir,
    started: Instant,
}

impl<'a> Git<'a> {
    pub(super) fn new(address: &'a GitAddress, step: &'a Step) -> Result<Self> {
        Ok(Self {
            address,
            step,
            scratch: cache::scratch()?,
            started: Instant::now(),
        })
    }

    /// Text that changes when a checkout would: when the ref moves, or git LFS is set up. A commit
    /// cannot move, so for one nobody is asked.
    pub(super) async fn state(&self) -> Result<String> {
        let reference = self.address.reference.as_deref().unwrap_or("HEAD");
        // It fails if there is no such setting.
        let lfs = self
            .run(&["config", "--get-regexp", r"^filter\.lfs\."])
            .await;
        let lfs = lfs.unwrap_or_default();
        if is_commit(reference) {
            return Ok(format!("{reference}{lfs}"));
        }
        self.run(&["init", "--quiet", "--template="]).await?;
        let listed = self.run(&["ls-remote", "origin", reference]).await?;
        let [branch, tag] = ["heads", "tags"].map(|kind| format!("refs/{kind}/{reference}"));
        let is_listed = |name: &str| listed.split_whitespace().any(|word| word == name);
        if is_listed(&branch) && is_listed(&tag) {
            bail!(
                "`{reference}` is both a branch and a tag; write `?ref={branch}` or `?ref={tag}`"
            );
        }
        Ok(listed + &lfs)
    }

    /// Puts the files of `commit`, or else of the address's ref, into the cache.
    pub(super) async fn check_out(&self, commit: Option<&str>) -> Result<Pin> {
        let wanted = commit
            .or(self.address.reference.as_deref())
            .unwrap_or("HEAD");
        self.run(&["init", "--quiet", "--template="]).await?;
        let revision = match self
            .run(&["fetch", "--quiet", "--depth=1", "origin", wanted])
            .await
        {
            Ok(_) => "FETCH_HEAD",
            // Not every server hands out a commit by its name, none by a short one, and some have no `--depth`.
            Err(error) if is_hexadecimal(wanted) || error.to_string().contains("shallow") => {
                let all = [
                    "+refs/heads/*:refs/remotes/origin/*",
                    "+refs/tags/*:refs/tags/*",
                ];
                let (refs, revision) = match is_hexadecimal(wanted) {
                    true => (&all[..], wanted),
                    false => (&[wanted][..], "FETCH_HEAD"),
                };
                self.run(&[&["fetch", "--quiet", "origin"], refs].concat())
                    .await?;
                revision
            }
            Err(error) => return Err(error),
        };
        let commit = self
            .run(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")])
            .await;
        let commit = commit.with_context(|| format!("it has no commit {wanted}"))?;
        self.run(&["checkout", "--quiet", "--detach", commit.trim()])
            .await?;
        let folder = self.scratch.path();
        if self.address.has_submodules && folder.join(".gitmodules").exists() {
            self.run(&["submodule", "init", "--quiet"]).await?;
            // Each submodule has an origin of its own, where the relative URLs of those within it start.
            let update = ["submodule", "update", "--quiet", "--init", "--recursive"];
            self.finish(self.command(None)?, &update).await?;
        }
        self.check_limits()?;
        keep_only_content(folder)?;
        let pin = Pin {
            hashes: Vec::new(),
            version: Some(commit.trim().to_owned()),
            sha256: content_hash(folder)?,
        };
        if !is_intact(self.address, &pin) {
            let place = place(self.address, &pin)?;
            files::remove_if_present(&place)?;
            // Another run may have got there first, with the same files.
            cache::keep(folder, &place)
                .or_else(|error| is_intact(self.address, &pin).then_some(()).ok_or(error))?;
        }
        Ok(pin)
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let command = self.command(Some("origin"))?;
        self.finish(command, arguments).await
    }

    async fn finish(&self, mut command: Command, arguments: &[&str]) -> Result<String> {
        command.args(arguments);
        let mut running = std::pin::pin!(process::run(command, None));
        let output = loop {
            match tokio::time::timeout(CHECK_INTERVAL, &mut running).await {
                Ok(output) => break output?,
                Err(_) => self.step.progress(size(self.check_limits()? as usize)),
            }
        };
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr).replace("fatal: ", "");
            bail!("git: {}", address::without_credentials(said.trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Gives the bytes so far.
    fn check_limits(&self) -> Result<u64> {
        let entries = WalkDir::new(self.scratch.path()).into_iter().flatten();
        let bytes: u64 = entries
            .filter_map(|entry| Some(entry.metadata().ok()?.len()))
            .sum();
        if bytes > MOST_MEBIBYTES << 20 {
            bail!("it is too large: the limit is {MOST_MEBIBYTES} MiB");
        }
        if self.started.elapsed() > LONGEST {
            bail!(
                "it took too long: the limit is {}",
                humantime::format_duration(LONGEST)
            );
        }
        Ok(bytes)
    }

    /// The address and its login go through the environment, which other users cannot read. Git
    /// knows the address by the name `remote`.
    fn command(&self, remote: Option<&str>) -> Result<Command> {
        let mut command = crate::git::command()?;
        command.current_dir(self.scratch.path()).kill_on_drop(true);
        for name in OWN_REPOSITORY {
            command.env_remove(name);
        }
        // It runs in the background, where a question on the terminal would stop it for good.
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS_REQUIRE", "force");
        command.env("LC_ALL", "C");
        // For SSH, the user's name is part of where to go.
        let (mut url, login) = match address::is_url(&self.address.url) {
            true => address::split_login(&self.address.url),
            false => (self.address.url.clone(), None),
        };
        if !url.contains(':') {
            url = std::path::absolute(self.address.base.join(&url))?
                .display()
                .to_string();
        }
        let host = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let for_host = format!("credential.{host}");
        // The files must be the same whatever this user prefers, or their hash would differ.
        let mut settings = vec![
            ("core.autocrlf".to_owned(), "false"),
            ("core.eol".to_owned(), "lf"),
            ("core.symlinks".to_owned(), "true"),
            ("core.hooksPath".to_owned(), "/dev/null"),
            ("maintenance.auto".to_owned(), "false"),
        ];
        settings.extend(remote.map(|name| (format!("remote.{name}.url"), url.as_str())));
        // A proxy cannot reach this machine's server, and would be sent the login in plain text.
        if address::is_url(&url) && address::is_loopback(&url) {
            settings.push((format!("http.{host}.proxy"), ""));
        }
        if let Some(login) = &login {
            // An empty helper sets the user's own aside. A name alone may be theirs to complete.
            settings.extend(
                login
                    .password
                    .as_ref()
                    .map(|_| (format!("{for_host}.helper"), "")),
            );
            settings.push((format!("{for_host}.username"), &login.username));
            settings.push((format!("{for_host}.helper"), HELPER));
            command.env("STACKCTL_GIT_USERNAME", &login.username);
            command.env(
                "STACKCTL_GIT_PASSWORD",
                login.password.as_deref().unwrap_or_default(),
            );
        }
        let inherited = std::env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok());
        let first: usize = inherited.unwrap_or(0);
        command.env("GIT_CONFIG_COUNT", (first + settings.len()).to_string());
        for (number, (key, value)) in (first..).zip(settings) {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        Ok(command)
    }
}

fn is_hexadecimal(name: &str) -> bool {
    name.len() >= 4 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_commit(name: &str) -> bool {
    is_hexadecimal(name) && [40, 64].contains(&name.len())
}

/// Removes git's own files, and the links that lead out of the folder.
fn keep_only_content(folder: &Path) -> Result<()> {
    let folder = folder.canonicalize()?;
    let entries: Vec<_> = WalkDir::new(&folder)
        .into_iter()
        .collect::<Result<_, _>>()?;
    let leads_out = |link: &Path| {
        !link
            .canonicalize()
            .is_ok_and(|target| target.starts_with(&folder))
    };
    let own = entries.iter().filter(|entry| entry.file_name() == ".git");
    let links = entries
        .iter()
        .filter(|entry| entry.path_is_symlink() && leads_out(entry.path()));
    own.chain(links)
        .try_for_each(|entry| files::remove_if_present(entry.path()))
}

fn content_hash(folder: &Path) -> Result<String> {
    let mut hash = FilesHash::default();
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if entry.path_is_symlink() {
            hash.add(
                &name.join("@"),
                fs::read_link(entry.path())?.as_os_str().as_encoded_bytes(),
            );
        } else if entry.file_type().is_file() {
            hash.add(name, &fs::read(entry.path())?);
        }
    }
    Ok(hash.finish())
}
