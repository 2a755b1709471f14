//! A program's version, asked for once and remembered until its file changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use semver::Version;
use tokio::process::Command;

use crate::hash::sha256;
use crate::{interrupt, process};

/// `None` if the program does not run, prints no version, or lacks what stackctl needs of it.
pub(super) async fn version(
    program: &Path,
    arguments: &[String],
    cache: &Path,
) -> Result<Option<Version>> {
    let file = fs::metadata(program)?;
    let is_helm = program.ends_with("helm");
    let identity = format!(
        "{} {is_helm} {} {} {}.{}",
        program.display(),
        file.ino(),
        file.len(),
        file.mtime(),
        file.mtime_nsec()
    );
    let folder = cache.join("versions");
    let memory = folder.join(sha256(identity));
    if let Ok(Ok(version)) = fs::read_to_string(&memory).map(|text| Version::parse(&text)) {
        return Ok(Some(version));
    }

    let mut command = Command::new(program);
    command.args(arguments).env("CHECKPOINT_DISABLE", "1");
    let output = process::run(command, None).await;
    let is_usable = !is_helm || reads_releases_from_a_file(program).await;
    interrupt::check()?;
    let version = output
        .ok()
        .filter(|output| output.status.success() && is_usable)
        .and_then(|output| first_version(&String::from_utf8_lossy(&output.stdout)));
    if let Some(version) = &version {
        // A read-only cache only means asking again next time.
        let _ = fs::create_dir_all(folder).and_then(|()| fs::write(memory, version.to_string()));
    }
    Ok(version)
}

/// Charts are rendered that way. No manual promises it, so a later Helm may drop it.
async fn reads_releases_from_a_file(helm: &Path) -> bool {
    const RELEASES: &str = r#"[{"name": "probe", "namespace": "probe", "version": 1, "info": {"status": "deployed"}}]"#;
    let mut command = Command::new(helm);
    command
        .args(["get", "manifest", "probe", "--namespace=probe"])
        .envs([
            ("HELM_DRIVER", "memory"),
            ("HELM_MEMORY_DRIVER_DATA", "/dev/stdin"),
            ("HELM_KUBEAPISERVER", ""),
            ("KUBECONFIG", "/dev/null"),
        ]);
    let output = process::run(command, Some(RELEASES.as_bytes())).await;
    output.is_ok_and(|output| output.status.success())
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
