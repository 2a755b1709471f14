//! Where kubeadm, kubelet and kubectl come from.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::layout::{Layout, Machine};
use super::registries;
use super::script::Script;
use crate::hash::sha256;

pub(super) const PROGRAMS: [&str; 3] = ["kubeadm", "kubelet", "kubectl"];
const RELEASE_SITE: &str = "https://dl.k8s.io/release";

/// The same under the release site, a mirror and a local folder.
pub(super) fn release_path(layout: &Layout, machine: &Machine, program: &str) -> String {
    let architecture = machine.facts.release_architecture().unwrap_or_default();
    format!("v{}/bin/linux/{architecture}/{program}", layout.version)
}

pub(super) fn installer(layout: &Layout, machine: &Machine, program: &str) -> Result<Script> {
    let settings = &layout.spec.settings;
    let path = release_path(layout, machine, program);
    let script = match &settings.release_folder {
        Some(folder) => {
            let (content, checksum) = read(&folder.join(path))?;
            Script::change("upload")
                .input("SHA256", checksum)
                .payload(content)
        }
        None => {
            let site = settings.release_url.as_deref().unwrap_or(RELEASE_SITE);
            Script::change("download")
                .input(
                    "CURL_CONFIG",
                    registries::curl_config(&layout.spec.operations, site),
                )
                .input("URL", format!("{}/{path}", site.trim_end_matches('/')))
        }
    };
    let file = format!("/opt/stackctl/v{}/{program}", layout.version);
    Ok(script.using("checksums").input("FILE", file))
}

/// Finds a missing or damaged file of `release_folder` before any host is changed.
pub(super) fn verify(file: &Path) -> Result<()> {
    let (content, expected) = read(file)?;
    let actual = sha256(content);
    if actual != expected {
        bail!(
            "{} has the SHA-256 checksum {actual}, which is not the one in the .sha256 file beside it; download both again",
            file.display()
        );
    }
    Ok(())
}

/// A program, and the checksum that was published with it.
fn read(file: &Path) -> Result<(Vec<u8>, String)> {
    let missing = |file: &Path| {
        format!(
            "cannot read {}; copy it into `release_folder` from {RELEASE_SITE}",
            file.display()
        )
    };
    let checksum_file = file.with_extension("sha256");
    let content = std::fs::read(file).with_context(|| missing(file))?;
    let published =
        std::fs::read_to_string(&checksum_file).with_context(|| missing(&checksum_file))?;
    let checksum = published.split_whitespace().next().unwrap_or_default();
    Ok((content, checksum.to_lowercase()))
}
