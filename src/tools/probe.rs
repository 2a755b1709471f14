//! A program's version, asked for once and remembered until its file changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use semver::Version;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::{interrupt, process};

/// `None` if the program does not run, or prints no version.
pub async fn version(
    program: &Path,
    arguments: &[String],
    cache: &Path,
) -> Result<Option<Version>> {
    let file = fs::metadata(program)?;
    let identity = format!(
        "{} {} {} {}.{}",
        program.display(),
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec()
    );
    let folder = cache.join("versions");
    let memory = folder.join(hex::encode(Sha256::digest(identity)));
    if let Ok(Ok(version)) = fs::read_to_string(&memory).map(|text| Version::parse(&text)) {
        return Ok(Some(version));
    }

    let mut command = Command::new(program);
    command.args(arguments).env("CHECKPOINT_DISABLE", "1");
    let output = process::run(command, None).await;
    interrupt::check()?;
    let version = output
        .ok()
        .filter(|output| output.status.success())
        .and_then(|output| first_version(&String::from_utf8_lossy(&output.stdout)));
    if let Some(version) = &version {
        // A read-only cache only means asking again next time.
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(memory, version.to_string()));
    }
    Ok(version)
}

fn first_version(text: &str) -> Option<Version> {
    text.split(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .find_map(|word| Version::parse(word).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_programs_way_of_printing_it() {
        for (printed, expected) in [
            ("OpenTofu v1.11.5\non linux_amd64", "1.11.5"),
            ("v4.2.0+g0646808", "4.2.0"),
            ("Client Version: v1.32.4-gke.1\nKustomize v5.5.0", "1.32.4"),
            ("etcd Version: 3.4.16\nGo Version: go1.16.4", "3.4.16"),
        ] {
            assert_eq!(first_version(printed).unwrap().to_string(), expected);
        }
        assert_eq!(first_version("usage: tool [1]"), None);
    }
}
