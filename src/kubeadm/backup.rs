//! Reading and checking a backup, which is what assets/node/scripts/snapshots.sh makes.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use semver::Version;
use serde::de::DeserializeOwned;

use super::facts::{Identity, Record};
use crate::hash::sha256;

const SNAPSHOT: &str = "etcd.db";
/// What all controllers share. kubeadm makes each one's own certificates from them.
const KEYS: [&str; 9] = [
    "pki/ca.crt",
    "pki/ca.key",
    "pki/front-proxy-ca.crt",
    "pki/front-proxy-ca.key",
    "pki/etcd/ca.crt",
    "pki/etcd/ca.key",
    "pki/sa.key",
    "pki/sa.pub",
    "pki/encryption.yaml",
];
const NOTES: [&str; 4] = ["identity.json", "cluster.json", "version", "time"];
const CHECKSUM_LENGTH: usize = 32;

/// Not `Debug`: it holds the cluster's keys. Release 0.1 saved only those and the snapshot before an
/// upgrade, so the rest may be unknown.
pub struct Backup {
    /// The snapshot and the keys, by path.
    pub files: BTreeMap<&'static str, Vec<u8>>,
    /// The cluster's root certificate, as PEM.
    pub authority: String,
    /// The controller that it was taken on.
    pub source: Option<Identity>,
    pub record: Option<Record>,
    pub version: Option<Version>,
    pub time: Option<Timestamp>,
}

impl Backup {
    pub fn from_archive(archive: &[u8]) -> Result<Self> {
        ensure!(
            archive.starts_with(&[0x1f, 0x8b]),
            "it is not a .tar.gz archive, as `stackctl cluster backup` makes"
        );
        Self::from_files(unpack(archive).context("it is damaged or cut short")?)
    }

    /// As a controller keeps it before an upgrade.
    pub fn from_folder(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in names().filter(|name| folder.join(name).exists()) {
            let content = std::fs::read(folder.join(name));
            files.insert(
                name,
                content.with_context(|| format!("cannot read {name}"))?,
            );
        }
        Self::from_files(files)
    }

    fn from_files(mut files: BTreeMap<&'static str, Vec<u8>>) -> Result<Self> {
        let mut needed = [SNAPSHOT].into_iter().chain(KEYS);
        if let Some(name) = needed.find(|name| files.get(name).is_none_or(Vec::is_empty)) {
            bail!("it has no {name}");
        }
        // etcd appends the checksum of what it has sent.
        let snapshot = &files[SNAPSHOT];
        let (data, checksum) = snapshot.split_at(snapshot.len().saturating_sub(CHECKSUM_LENGTH));
        ensure!(
            sha256(data) == hex::encode(checksum),
            "it is damaged: its {SNAPSHOT} does not match etcd's checksum"
        );
        let mut note =
            |name| (files.remove(name)).map(|it| String::from_utf8_lossy(&it).into_owned());
        let record: Option<Record> = json(note("cluster.json"))?;
        for host in record.iter().flat_map(|record| &record.hosts) {
            host.check_names()?;
        }
        Ok(Self {
            record,
            source: json(note("identity.json"))?,
            version: note("version").and_then(|text| text.trim().parse().ok()),
            time: note("time").and_then(|text| text.trim().parse().ok()),
            authority: String::from_utf8_lossy(&files["pki/ca.crt"]).into_owned(),
            files,
        })
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    [SNAPSHOT].into_iter().chain(KEYS).chain(NOTES)
}

/// Takes only the files that it knows, and writes none, so no path in the archive can lead anywhere.
fn unpack(archive: &[u8]) -> Result<BTreeMap<&'static str, Vec<u8>>> {
    let mut files = BTreeMap::new();
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let Some(name) = names().find(|name| path.ends_with(name)) {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            ensure!(files.insert(name, content).is_none(), "it has {name} twice");
        }
    }
    // gzip's own checksum, which covers the keys too, comes after the last file.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink())?;
    Ok(files)
}

fn json<T: DeserializeOwned>(text: Option<String>) -> Result<Option<T>> {
    let parsed = text.map(|text| serde_json::from_str(&text)).transpose();
    parsed.context("its record of the cluster is damaged")
}
