//! The private copy of an overlay's files that kustomize reads. Not even a run that is killed may leave
//! decrypted text behind in it.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::files;

const PREFIX: &str = "stackctl-overlay-";

/// Half of the open files that a process may usually have.
static UNNAMED_FILES: Semaphore = Semaphore::const_new(512);

pub(super) struct PrivateCopy {
    /// With no link in it.
    pub top: PathBuf,
    _folder: TempDir,
    /// Tells other runs that the folder is in use.
    _lock: File,
    unnamed: Vec<(File, SemaphorePermit<'static>)>,
}

impl PrivateCopy {
    pub(super) fn new() -> Result<Self> {
        static SWEEP: Once = Once::new();
        let parent = std::env::temp_dir();
        SWEEP.call_once(|| remove_abandoned(&parent));
        let make = || {
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(fs::Permissions::from_mode(0o700))
                .tempdir_in(&parent)?;
            let lock = File::open(folder.path())?;
            // Where the file system has no locks, no other run can take one either.
            let _ = lock.lock();
            anyhow::Ok(Self {
                top: folder.path().canonicalize()?,
                _folder: folder,
                _lock: lock,
                unnamed: Vec::new(),
            })
        };
        make().with_context(|| format!("cannot make a folder in {}", parent.display()))
    }

    /// Where the copy has this absolute path.
    pub(super) fn place_of(&self, path: &Path) -> PathBuf {
        self.top.iter().chain(path.iter().skip(1)).collect()
    }

    pub(super) fn write(&mut self, path: &Path, content: &[u8], is_secret: bool) -> Result<()> {
        let place = self.place_of(path);
        files::create_private_directory(place.parent().unwrap_or(&self.top))?;
        if is_secret && self.link_to_unnamed(&place, content).is_some() {
            return Ok(());
        }
        fs::write(&place, content).with_context(|| format!("cannot write {}", place.display()))
    }

    /// A file with no name goes when this process does. `None` on a system with no /proc to reach it by.
    fn link_to_unnamed(&mut self, place: &Path, content: &[u8]) -> Option<()> {
        let descriptors = Path::new("/proc/self/fd").canonicalize().ok()?;
        let permit = UNNAMED_FILES.try_acquire().ok()?;
        let mut file = tempfile::tempfile_in(&self.top).ok()?;
        file.write_all(content).ok()?;
        let target = descriptors.join(file.as_raw_fd().to_string());
        File::open(&target).ok()?;
        symlink(target, place).ok()?;
        self.unnamed.push((file, permit));
        Some(())
    }
}

/// The copies of runs that were killed. An empty folder may be so new that it is not locked yet.
fn remove_abandoned(parent: &Path) {
    for entry in parent.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && path.read_dir().is_ok_and(|mut all| all.next().is_some())
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            // Whatever is in the way is no reason to stop this run.
            let _ = files::remove_if_present(&path);
        }
    }
}
