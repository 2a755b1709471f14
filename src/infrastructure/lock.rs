//! Keeps two runs out of one `asset_dir`. The system frees the lock when its holder dies.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::assets::{Assets, Folder};
use crate::lock_wait::LockWait;
use crate::progress::Reporter;
use crate::{interrupt, process};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Lock(File);

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Holder {
    description: String,
    is_preview: bool,
}

enum Attempt {
    Taken(Lock),
    /// `None` if the holder has not yet said who it is.
    Held(Option<Holder>),
}

impl Lock {
    /// Waits for a plan, which ends by itself, and for as long as `wait` allows for a run that changes things.
    pub(super) async fn for_change(
        assets: &Assets,
        wait: &LockWait,
        reporter: &Reporter,
    ) -> Result<Self> {
        let (started, mut has_waited) = (Instant::now(), false);
        loop {
            match Self::acquire(assets, false, reporter).await? {
                Ok(lock) => {
                    has_waited.then(|| wait.note_outdated());
                    return Ok(lock);
                }
                Err(holder) if started.elapsed() >= wait.timeout => bail!(
                    "another run holds the lock on {}: {holder}; try again when it has ended",
                    assets.path(Folder::Terraform).display()
                ),
                Err(holder) if !std::mem::replace(&mut has_waited, true) => {
                    reporter.note(wait.announcement(holder));
                }
                Err(_) => interrupt::pause(RETRY_INTERVAL).await?,
            }
        }
    }

    async fn acquire(
        assets: &Assets,
        is_preview: bool,
        reporter: &Reporter,
    ) -> Result<Result<Self, String>> {
        let mut announced = false;
        loop {
            let path = assets.folder(Folder::Terraform)?.join("stackctl.lock");
            let attempt = attempt(&path, is_preview);
            match attempt.with_context(|| format!("cannot lock {}", path.display()))? {
                Attempt::Taken(lock) => return Ok(Ok(lock)),
                Attempt::Held(Some(holder)) if !holder.is_preview => {
                    return Ok(Err(holder.description));
                }
                Attempt::Held(Some(holder)) if !announced => {
                    reporter.note(format!("Waiting for the plan of {}", holder.description));
                    announced = true;
                }
                Attempt::Held(_) => {}
            }
            interrupt::pause(RETRY_INTERVAL).await?;
        }
    }
}

/// Where a plan that is only shown works. While an apply has Terraform's folder, that is a temporary one.
pub(super) struct PreviewFolder {
    pub path: PathBuf,
    _held: Result<Lock, TempDir>,
}

impl PreviewFolder {
    pub(super) async fn take(assets: &Assets, reporter: &Reporter) -> Result<Self> {
        let (path, _held) = match Lock::acquire(assets, true, reporter).await? {
            Ok(lock) => (assets.path(Folder::Terraform), Ok(lock)),
            Err(_) => {
                reporter.note(
                    "Another run is changing this cluster, so this plan may soon be out of date",
                );
                let folder = tempfile::tempdir()?;
                (folder.path().to_owned(), Err(folder))
            }
        };
        Ok(Self { path, _held })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The next holder must not be taken for us in the moment before it names itself.
        let _ = self.0.set_len(0);
    }
}

fn attempt(path: &Path, is_preview: bool) -> Result<Attempt> {
    let mut file = File::options().append(true).create(true).open(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let text = fs::read(path).unwrap_or_default();
            return Ok(Attempt::Held(serde_json::from_slice(&text).ok()));
        }
        Err(TryLockError::Error(cause)) => return Err(cause.into()),
    }
    // A destroy may have removed the file since we opened it.
    if fs::metadata(path).ok().map(|named| named.ino()) != Some(file.metadata()?.ino()) {
        return Ok(Attempt::Held(None));
    }
    let description = format!(
        "{}, since {:.0}",
        process::identity(),
        jiff::Timestamp::now()
    );
    file.set_len(0)?;
    file.write_all(&serde_json::to_vec(&Holder {
        description,
        is_preview,
    })?)?;
    Ok(Attempt::Taken(Lock(file)))
}
