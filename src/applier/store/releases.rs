//! The Secrets in which Helm keeps each revision of a release.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::record::{Record, ReleaseId};
use crate::helm::{Status, Stored};
use crate::kubernetes::{Client, Mode};
use crate::object::ObjectId;

/// A label on the revisions that stackctl starts. Helm copies labels to later revisions, so its
/// value is the revision's number.
const STARTED_BY_US: &str = "stackctl/revision";

/// What a revision's Secret says without being opened.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Revision {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
}

impl Revision {
    pub(crate) fn number(&self) -> u64 {
        self.label("version").parse().unwrap_or_default()
    }

    pub(crate) fn status(&self) -> Status {
        Status::deserialize(json!(self.label("status"))).unwrap_or(Status::Unknown)
    }

    pub(crate) fn is_deployed(&self) -> bool {
        self.status() == Status::Deployed
    }

    pub(crate) fn is_started_by_us(&self) -> bool {
        self.label(STARTED_BY_US) == self.label("version")
    }

    /// This revision or an earlier one was started by stackctl.
    pub(crate) fn descends_from_ours(&self) -> bool {
        self.labels.contains_key(STARTED_BY_US)
    }

    fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }
}

/// Each release's revisions, oldest first.
#[derive(Default)]
pub(crate) struct Releases(pub BTreeMap<ReleaseId, Vec<Revision>>);

impl Releases {
    pub(crate) async fn read<'a>(
        client: &Client,
        namespaces: impl IntoIterator<Item = &'a String>,
    ) -> Result<Self> {
        Self::matching(client, namespaces, "owner=helm").await
    }

    /// For whoever may not read them: each record's release, as it was last deployed.
    pub(crate) fn as_recorded<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let deployed = records
            .flat_map(|it| &it.release)
            .filter(|it| it.revision > 0);
        let releases = deployed.map(|release| {
            let number = release.revision.to_string();
            let labels = [
                ("version", &*number),
                (STARTED_BY_US, &number),
                ("status", "deployed"),
            ];
            let revision = Revision {
                labels: labels.map(|(key, value)| (key.into(), value.into())).into(),
                ..Revision::default()
            };
            (release.id.clone(), vec![revision])
        });
        Self(releases.collect())
    }

    /// In all namespaces.
    pub(crate) async fn named(client: &Client, name: &str) -> Result<Self> {
        Self::matching(client, [&String::new()], &format!("owner=helm,name={name}")).await
    }

    async fn matching<'a>(
        client: &Client,
        namespaces: impl IntoIterator<Item = &'a String>,
        selector: &str,
    ) -> Result<Self> {
        let lists = namespaces.into_iter().map(async |namespace| {
            let secrets = collection(namespace);
            client.list_metadata(&secrets, selector).await
        });
        let lists = try_join_all(lists).await;
        let mut releases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for secret in lists
            .context("cannot read Helm's releases")?
            .iter()
            .flatten()
        {
            let revision = Revision::deserialize(&secret.parse()?["metadata"])?;
            let id = ReleaseId {
                namespace: secret.namespace.clone(),
                name: revision.label("name").to_owned(),
            };
            if revision.number() > 0 {
                releases.entry(id).or_default().push(revision);
            }
        }
        (releases.values_mut()).for_each(|all| all.sort_by_key(Revision::number));
        Ok(Self(releases))
    }

    pub(crate) fn of(&self, release: &ReleaseId) -> &[Revision] {
        self.0.get(release).map_or(&[], Vec::as_slice)
    }
}

/// One revision, opened. A write fails if somebody else has written since.
pub(crate) struct Opened {
    pub stored: Stored,
    metadata: Value,
    path: String,
}

impl ReleaseId {
    pub(crate) async fn revisions(&self, client: &Client) -> Result<Vec<Revision>> {
        let selector = format!("owner=helm,name={}", self.name);
        let found = Releases::matching(client, [&self.namespace], &selector).await?;
        Ok(found.of(self).to_vec())
    }

    pub(crate) async fn open(&self, client: &Client, number: u64) -> Result<Opened> {
        let unreadable = || format!("cannot read revision {number} of the {self}");
        let path = self.path(number);
        let mut secret = client.get(&path).await?.with_context(unreadable)?;
        let data = secret["data"]["release"].as_str().unwrap_or_default();
        Ok(Opened {
            stored: Stored::decode(data).with_context(unreadable)?,
            metadata: secret["metadata"].take(),
            path,
        })
    }

    /// Fails with 409 if that revision exists. Users' labels are carried on from `previous`.
    pub(crate) async fn create(
        &self,
        client: &Client,
        stored: Stored,
        previous: Option<&Revision>,
    ) -> Result<Opened> {
        let number = stored.revision();
        let mut labels = previous.cloned().unwrap_or_default().labels;
        labels.remove("createdAt");
        labels.extend([
            ("name".into(), self.name.clone()),
            ("owner".into(), "helm".into()),
        ]);
        labels.insert("version".into(), number.to_string());
        let metadata = json!({"name": self.secret_name(number), "labels": labels});
        let path = self.path(number);
        let mut opened = Opened {
            stored,
            metadata,
            path,
        };
        opened.mark_as_started_by_us();
        let (secrets, secret) = (collection(&self.namespace), opened.secret(client)?);
        let created = client.create(&secrets, &secret, Mode::Write).await;
        let created = client.forgive_own_conflict(created, &opened.path, &secret);
        opened.metadata = created.await?["metadata"].take();
        Ok(opened)
    }

    pub(crate) async fn delete(&self, client: &Client, revision: &Revision) -> Result<()> {
        let path = self.path(revision.number());
        client.delete(&path, json!({"uid": revision.uid})).await
    }

    /// Makes it a release that stackctl has no part in.
    pub(crate) async fn unmark(&self, client: &Client) -> Result<()> {
        let patch = json!({"metadata": {"labels": {STARTED_BY_US: null}}});
        for revision in self
            .revisions(client)
            .await?
            .iter()
            .filter(|it| it.descends_from_ours())
        {
            client.merge(&self.path(revision.number()), &patch).await?;
        }
        Ok(())
    }

    pub(crate) fn secret(&self, number: u64) -> ObjectId {
        ObjectId::new("", "Secret", &self.namespace, &self.secret_name(number))
    }

    fn secret_name(&self, number: u64) -> String {
        format!("sh.helm.release.v1.{}.v{number}", self.name)
    }

    fn path(&self, number: u64) -> String {
        let secrets = collection(&self.namespace);
        format!("{secrets}/{}", self.secret_name(number))
    }
}

impl Opened {
    pub(crate) fn uid(&self) -> Option<String> {
        self.metadata["uid"].as_str().map(str::to_owned)
    }

    pub(crate) fn mark_as_started_by_us(&mut self) {
        self.metadata["labels"][STARTED_BY_US] = self.stored.revision().to_string().into();
    }

    pub(crate) async fn set_status(
        &mut self,
        client: &Client,
        status: Status,
        description: Option<&str>,
    ) -> Result<()> {
        self.stored.set_status(status, description);
        let written = client.replace(&self.path, &self.secret(client)?).await;
        let revision = self.stored.revision();
        let unwritten = || format!("cannot mark revision {revision} of its release as {status}");
        self.metadata = written.with_context(unwritten)?["metadata"].take();
        Ok(())
    }

    fn secret(&self, client: &Client) -> Result<Value> {
        let mut metadata = self.metadata.clone();
        metadata["labels"]["status"] = json!(self.stored.status());
        metadata["labels"]["modifiedAt"] = client.now().as_second().to_string().into();
        let data = json!({"release": self.stored.encode()?});
        Ok(
            json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata, "data": data}),
        )
    }
}

/// An empty namespace stands for all.
fn collection(namespace: &str) -> String {
    match namespace {
        "" => "/api/v1/secrets".to_owned(),
        _ => format!("/api/v1/namespaces/{namespace}/secrets"),
    }
}
