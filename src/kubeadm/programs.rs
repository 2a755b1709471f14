//! Where the programs of a host come from, and what vouches for them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use super::layout::{Layout, Machine};
use super::registries;
use super::runtime::{self, Runtime};
use super::script::{Script, asset};
use super::spec::{Settings, Spec};
use crate::diagnostic::Diagnostic;
use crate::hash::sha256;
use crate::releases::RELEASES;

const RELEASE_SITE: &str = "https://dl.k8s.io/release";
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Download {
    /// Within `release_url` and `release_folder`.
    pub path: String,
    /// Its makers' address for it.
    home: String,
    /// What they add to that address for its checksum.
    checksum_suffix: &'static str,
    /// On the host.
    file: String,
}

/// All that preparing this host puts on it.
pub(super) fn needed(layout: &Layout, machine: &Machine) -> Vec<Download> {
    let architecture = machine.facts.release_architecture().unwrap_or_default();
    let mut all = Vec::new();
    if lacks_kubernetes(layout, machine) {
        all.extend(of_kubernetes(&layout.version, architecture));
    }
    let runtime = Runtime::wanted(layout, machine);
    all.extend(runtime.iter().flat_map(|it| of_runtime(it, architecture)));
    all
}

pub(super) fn lacks_kubernetes(layout: &Layout, machine: &Machine) -> bool {
    !machine.is_member || !machine.facts.programs.contains(&layout.version)
}

/// Those of the versions that the config names, and that this stackctl has no checksum for.
pub(crate) fn to_lock(settings: &Settings) -> Vec<Download> {
    let kubernetes = settings.kubernetes_version.as_deref();
    let kubernetes = kubernetes.and_then(|it| it.trim_start_matches('v').parse().ok());
    let pinned = RELEASES.runtime(&RELEASES.new_hosts_get);
    let runtime = (runtime::written_version(settings).zip(pinned)).map(|(it, pinned)| Runtime {
        containerd: Some((it, pinned.runc.clone())),
        cni_plugins: pinned.cni_plugins.clone(),
    });
    let mut all = Vec::new();
    for architecture in ARCHITECTURES {
        all.extend((kubernetes.iter()).flat_map(|it| of_kubernetes(it, architecture)));
        all.extend(runtime.iter().flat_map(|it| of_runtime(it, architecture)));
    }
    all.retain(|it| settings.release_folder.is_none() && it.built_in_checksum().is_none());
    all
}

fn of_kubernetes(version: &Version, architecture: &str) -> [Download; 3] {
    ["kubeadm", "kubelet", "kubectl"].map(|program| {
        let path = format!("v{version}/bin/linux/{architecture}/{program}");
        Download {
            home: format!("{RELEASE_SITE}/{path}"),
            path,
            checksum_suffix: ".sha256",
            file: format!("/opt/stackctl/v{version}/{program}"),
        }
    })
}

fn of_runtime(runtime: &Runtime, architecture: &str) -> Vec<Download> {
    let part = |part: &str, repository: &str, version: &Version, name: String| Download {
        path: format!("{part}/v{version}/{name}"),
        home: format!("https://github.com/{repository}/releases/download/v{version}/{name}"),
        checksum_suffix: ".sha256sum",
        file: format!("/opt/stackctl/runtimes/{}/{part}", runtime.name()),
    };
    let plugins = &runtime.cni_plugins;
    let archive = format!("cni-plugins-linux-{architecture}-v{plugins}.tgz");
    let mut all = vec![part(
        "cni-plugins",
        "containernetworking/plugins",
        plugins,
        archive,
    )];
    if let Some((containerd, runc)) = &runtime.containerd {
        // The static build asks for no particular C library.
        let archive = format!("containerd-static-{containerd}-linux-{architecture}.tar.gz");
        all.push(part(
            "containerd",
            "containerd/containerd",
            containerd,
            archive,
        ));
        all.push(part(
            "runc",
            "opencontainers/runc",
            runc,
            format!("runc.{architecture}"),
        ));
    }
    all
}

impl Download {
    pub(super) fn installer(&self, spec: &Spec) -> Result<Script> {
        let script = match &spec.settings.release_folder {
            Some(folder) => {
                let (content, checksum) = self.read(spec, folder)?;
                Script::change("upload")
                    .input("SHA256", checksum)
                    .payload(content)
            }
            None => {
                let url = self.url(&spec.settings);
                Script::change("download")
                    .input(
                        "CURL_CONFIG",
                        registries::curl_config(&spec.operations, &url),
                    )
                    .input("SHA256", self.pinned_checksum(spec).unwrap_or_default())
                    .input("CHECKSUM_URL", self.checksum_url(&spec.settings))
                    .input("URL", url)
            }
        };
        Ok(script.using("checksums").input("FILE", &self.file))
    }

    /// Finds what would stop it before any host is changed. Gives a warning if nothing pins it.
    pub(super) fn verify(&self, spec: &Spec) -> Result<Option<Diagnostic>> {
        if let Some(folder) = &spec.settings.release_folder {
            let (content, expected) = self.read(spec, folder)?;
            let actual = sha256(content);
            ensure!(
                actual == expected,
                "{} has the SHA-256 checksum {actual}, and should have {expected}; download it again",
                folder.join(&self.path).display()
            );
            return Ok(None);
        }
        if self.pinned_checksum(spec).is_some() {
            return Ok(None);
        }
        let release = self.path.split("/bin/").next().unwrap_or_default();
        let help = "write its version in the cluster's block, and run `stackctl lock`";
        if self.url(&spec.settings).starts_with("http://") {
            let message =
                format!("no checksum is pinned for {release}, and `release_url` is plain HTTP");
            bail!(Diagnostic::error(message).help(help));
        }
        let message = format!(
            "no checksum is pinned for {release}, so hosts trust the one beside the download"
        );
        Ok(Some(Diagnostic::warning(message).help(help)))
    }

    pub(crate) fn checksum_url(&self, settings: &Settings) -> String {
        self.url(settings) + self.checksum_suffix
    }

    fn url(&self, settings: &Settings) -> String {
        let mirror = settings.release_url.as_ref();
        let mirrored = mirror.map(|it| format!("{}/{}", it.trim_end_matches('/'), self.path));
        mirrored.unwrap_or_else(|| self.home.clone())
    }

    fn built_in_checksum(&self) -> Option<&'static str> {
        let mut lines = asset("checksums.txt").ok()?.lines();
        lines.find_map(|line| line.strip_suffix(&self.path)?.strip_suffix("  "))
    }

    fn pinned_checksum<'a>(&self, spec: &'a Spec) -> Option<&'a str> {
        let locked = spec.locked_programs.get(&self.path);
        (locked.map(String::as_str)).or_else(|| self.built_in_checksum())
    }

    /// The file and its checksum. The folder is the user's own, so a checksum there counts first.
    fn read(&self, spec: &Spec, folder: &Path) -> Result<(Vec<u8>, String)> {
        let file = folder.join(&self.path);
        let missing = |file: &Path, suffix: &str| {
            format!(
                "cannot read {}; copy it into `release_folder` from {}{suffix}",
                file.display(),
                self.home
            )
        };
        let content = std::fs::read(&file).with_context(|| missing(&file, ""))?;
        let beside = file.with_added_extension(&self.checksum_suffix[1..]);
        let published = match self.pinned_checksum(spec).filter(|_| !beside.exists()) {
            Some(pinned) => pinned.to_owned(),
            None => (std::fs::read_to_string(&beside))
                .with_context(|| missing(&beside, self.checksum_suffix))?,
        };
        let checksum = published.split_whitespace().next().unwrap_or_default();
        Ok((content, checksum.to_lowercase()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_that_a_new_cluster_downloads_is_pinned() {
        let version = &RELEASES.new_hosts_get;
        let pinned = RELEASES.runtime(version).unwrap();
        let runtime = Runtime {
            containerd: Some((pinned.containerd.clone(), pinned.runc.clone())),
            cni_plugins: pinned.cni_plugins.clone(),
        };
        for architecture in ARCHITECTURES {
            let mut all = of_runtime(&runtime, architecture);
            all.extend(of_kubernetes(version, architecture));
            for download in all {
                let length = download.built_in_checksum().map(str::len);
                assert_eq!(length, Some(64), "{}", download.path);
            }
        }
    }
}
