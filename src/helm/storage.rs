//! The Secrets in which Helm keeps each revision of a release. Reading them starts no process.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::kubernetes::Client;
use crate::object::{self, Object};
use crate::yaml;

/// A label on the revisions that stackctl starts. Helm copies labels to later revisions, so its
/// value is the revision's number.
pub const STARTED_BY_US: &str = "stackctl/revision";

#[derive(Clone, Debug)]
pub struct Revision {
    pub release: String,
    pub namespace: String,
    pub number: u64,
    pub status: String,
    pub started_by_us: bool,
    /// This revision or an earlier one was started by stackctl.
    pub descends_from_ours: bool,
}

impl Revision {
    pub fn is_deployed(&self) -> bool {
        self.status == "deployed"
    }

    /// Helm refuses to touch a release while it is in one of these states.
    pub fn is_unfinished(&self) -> bool {
        self.status.starts_with("pending-") || self.status == "uninstalling"
    }

    fn path(&self) -> String {
        let Self {
            release,
            namespace,
            number,
            ..
        } = self;
        format!("/api/v1/namespaces/{namespace}/secrets/sh.helm.release.v1.{release}.v{number}")
    }

    pub async fn read(&self, client: &Client) -> Result<Stored> {
        Ok(self.read_secret(client).await?.1)
    }

    /// Changes what Helm remembers of this revision, if `change` says that it changed something.
    pub async fn amend(
        &self,
        client: &Client,
        change: impl FnOnce(&mut Stored) -> Result<bool>,
    ) -> Result<()> {
        let (mut secret, mut stored) = self.read_secret(client).await?;
        if change(&mut stored)? {
            secret["metadata"]["labels"]["status"] = stored.0["info"]["status"].clone();
            secret["data"]["release"] = encode(&stored)?.into();
            client.replace(&self.path(), &secret).await?;
        }
        Ok(())
    }

    async fn read_secret(&self, client: &Client) -> Result<(Value, Stored)> {
        let unreadable = || {
            format!(
                "cannot read revision {} of the Helm release {}",
                self.number, self.release
            )
        };
        let secret = client.get(&self.path()).await?.with_context(unreadable)?;
        let stored = decode(secret["data"]["release"].as_str().unwrap_or_default())
            .with_context(unreadable)?;
        Ok((secret, stored))
    }
}

/// Of one release's revisions, those whose manifests Helm would act on: the latest, and the
/// latest that succeeded.
pub fn in_force(revisions: &[Revision]) -> impl Iterator<Item = &Revision> {
    let latest = revisions.last().filter(|latest| !latest.is_deployed());
    revisions
        .iter()
        .rfind(|revision| revision.is_deployed())
        .into_iter()
        .chain(latest)
}

/// The revisions of one release or of all in a namespace, oldest first.
pub async fn revisions(
    client: &Client,
    namespace: &str,
    release: Option<&str>,
) -> Result<Vec<Revision>> {
    let path = format!("/api/v1/namespaces/{namespace}/secrets");
    let selector = release.map_or("owner=helm".into(), |name| {
        format!("owner=helm,name={name}")
    });
    let mut revisions = Vec::new();
    for secret in client.list_metadata(&path, &selector).await? {
        let secret = secret.parse()?;
        let label = |name: &str| {
            secret["metadata"]["labels"][name]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        if let Ok(number) = label("version").parse() {
            revisions.push(Revision {
                release: label("name"),
                namespace: namespace.to_owned(),
                number,
                status: label("status"),
                started_by_us: label(STARTED_BY_US) == label("version"),
                descends_from_ours: !label(STARTED_BY_US).is_empty(),
            });
        }
    }
    revisions.sort_by_key(|revision| revision.number);
    Ok(revisions)
}

/// One revision's content.
pub struct Stored(Value);

impl Stored {
    pub(super) fn new(release: Value) -> Self {
        Self(release)
    }

    pub fn revision(&self) -> u64 {
        self.0["version"].as_u64().unwrap_or_default()
    }

    pub fn chart_version(&self) -> Option<String> {
        self.0["chart"]["metadata"]["version"]
            .as_str()
            .map(str::to_owned)
    }

    pub fn objects(&self) -> Result<Vec<Object>> {
        object::parse(self.0["manifest"].as_str().unwrap_or_default())
            .context("the manifest that Helm stored")
    }

    pub fn mark_failed(&mut self, why: &str) {
        self.0["info"]["status"] = "failed".into();
        self.0["info"]["description"] = why.into();
    }

    /// Says whether that changed it.
    pub fn set_manifest(&mut self, manifest: String) -> bool {
        std::mem::replace(&mut self.0["manifest"], manifest.into()) != self.0["manifest"]
    }

    /// Takes objects out of the manifest, so that Helm neither deletes nor looks for them. If
    /// there were any, returns the manifest as it was.
    pub fn forget(&mut self, forgotten: impl Fn(&Object) -> bool) -> Result<Option<String>> {
        let (dropped, kept): (Vec<_>, Vec<_>) = self.objects()?.into_iter().partition(forgotten);
        if dropped.is_empty() {
            return Ok(None);
        }
        let documents = kept
            .iter()
            .map(|object| Ok(format!("---\n{}\n", yaml::to_string(&object.body)?)));
        let whole = self.0["manifest"].as_str().map(str::to_owned);
        self.set_manifest(documents.collect::<Result<String>>()?);
        Ok(whole)
    }
}

/// Helm gzips the release and encodes it in base64, and the Secret encodes that again.
fn decode(data: &str) -> Result<Stored> {
    let zipped = STANDARD.decode(STANDARD.decode(data)?)?;
    let mut json = Vec::new();
    GzDecoder::new(zipped.as_slice()).read_to_end(&mut json)?;
    let fields: serde_json::Map<_, _> = serde_json::from_slice(&json)?;
    Ok(Stored(fields.into()))
}

fn encode(stored: &Stored) -> Result<String> {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::best());
    zipped.write_all(stored.0.to_string().as_bytes())?;
    Ok(STANDARD.encode(STANDARD.encode(zipped.finish()?)))
}
