//! Reads and writes what stackctl stores in a cluster.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::claim::{self, Claim, Tenant};
use super::due_restart::{self, DueRestart};
use super::fingerprint::Salt;
use super::format::{self, NAMESPACE, STORED_LABEL, collection, path, write};
use super::history;

use super::record::{Record, ReleaseId};
use super::releases::Revision;
use crate::kubernetes::{ApiError, Client};
use crate::lock_wait::LockWait;
use crate::object::{ObjectId, fields};

/// On the salt's Secret, which every plan reads anyway.
const CHANGED_AT: &str = "stackctl/changed-at";
/// There too: the two digests of the last plan that was applied with `--expect-plan`.
const REVIEWED: &str = "stackctl/reviewed-plan";

/// Lets the clusters that share a server read its records once.
#[derive(Default)]
pub(crate) struct SharedReads(RefCell<HashMap<String, Rc<OnceCell<Rc<Contents>>>>>);

/// What all tenants have stored.
#[derive(Default)]
struct Contents {
    claims: Vec<Claim>,
    /// Each with the time at which it was last written.
    records: Vec<(Record, Option<String>)>,
}

impl Contents {
    async fn read(client: &Client) -> Result<Rc<Self>> {
        let mut contents = Self::default();
        for item in client.list(&collection("configmaps"), STORED_LABEL).await? {
            contents
                .take_in(&item.name, &item.parse()?)
                .with_context(|| format!("cannot use the ConfigMap {NAMESPACE}/{}", item.name))?;
        }
        Ok(contents.into())
    }

    fn take_in(&mut self, name: &str, config_map: &Value) -> Result<()> {
        if name == claim::NAME {
            self.claims = claim::from_config_map(config_map)?;
            return Ok(());
        }
        let writes = fields::entries(config_map).filter_map(|write| write["time"].as_str());
        let record = Record::from_config_map(config_map)?;
        self.records.push((record, writes.max().map(str::to_owned)));
        Ok(())
    }
}

/// One cluster of one stack, as a real cluster knows it.
pub(crate) struct Tenancy {
    pub stack: String,
    pub cluster: String,
    pub shared: bool,
    pub protect: bool,
    pub records: Vec<Record>,
    /// When a record of it was last written.
    pub changed_at: Option<String>,
}

pub(crate) async fn tenants(client: &Client) -> Result<Vec<Tenancy>> {
    let contents = Contents::read(client).await?;
    let all = contents.claims.iter().map(|claim| {
        let own = contents
            .records
            .iter()
            .filter(|it| it.0.is_of(&claim.tenant));
        Tenancy {
            stack: claim.tenant.stack.clone(),
            cluster: claim.tenant.cluster.clone(),
            shared: claim.shared,
            protect: claim.protect,
            records: own.clone().map(|it| it.0.clone()).collect(),
            changed_at: own.filter_map(|it| it.1.clone()).max(),
        }
    });
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| (it.stack.clone(), it.cluster.clone()));
    Ok(all)
}

pub(crate) struct Inventory {
    pub tenant: Tenant,
    pub claims: Vec<Claim>,
    /// This tenant's, by component.
    pub records: BTreeMap<String, Record>,

    /// When each of this tenant's records was last written.
    pub written_at: BTreeMap<String, String>,
    /// When something that has no record last changed, if a cluster comes after this one.
    pub changed_at: Option<String>,
    pub last_reviewed: Option<(String, String)>,
    /// By workload.
    pub due_restarts: BTreeMap<ObjectId, DueRestart>,
    pub salt: Salt,
    /// If not, `salt` is not the cluster's.
    pub sees_secrets: bool,
    contents: Rc<Contents>,
    salt_is_stored: bool,
}

impl Inventory {
    /// What a cluster holds that does not exist yet.
    pub(crate) fn empty(tenant: Tenant) -> Result<Self> {
        Ok(Self {
            tenant,
            claims: Vec::new(),
            records: BTreeMap::new(),
            contents: Rc::default(),
            changed_at: None,
            last_reviewed: None,
            due_restarts: BTreeMap::new(),
            written_at: BTreeMap::new(),
            salt: Salt::random()?,
            sees_secrets: true,
            salt_is_stored: false,
        })
    }

    pub(crate) async fn read(
        client: &Client,
        tenant: Tenant,
        shared: &SharedReads,
    ) -> Result<Self> {
        let once = shared
            .0
            .borrow_mut()
            .entry(client.server())
            .or_default()
            .clone();
        let salt = path("secrets", &salt_name(&tenant));
        let (contents, salt) = tokio::join!(
            once.get_or_try_init(|| Contents::read(client)),
            client.get(&salt)
        );
        let (contents, mut inventory) = (contents?, Self::empty(tenant)?);
        if salt.as_ref().is_err_and(|it| client.does_without(it)) {
            inventory.sees_secrets = false;
        } else if let Some(secret) = salt? {
            inventory.salt =
                Salt(STANDARD.decode(secret["data"]["salt"].as_str().unwrap_or_default())?);
            inventory.salt_is_stored = true;
            let note = |key: &str| secret["metadata"]["annotations"][key].as_str();
            inventory.changed_at = note(CHANGED_AT).map(str::to_owned);
            let digests = note(REVIEWED).and_then(|it| it.split_once(' '));
            inventory.last_reviewed = digests.map(|(own, whole)| (own.into(), whole.into()));
            let notes = secret["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten();
            for (key, text) in notes.filter(|it| it.0.starts_with(due_restart::PREFIX)) {
                let due: DueRestart = serde_json::from_str(text.as_str().unwrap_or_default())
                    .with_context(|| {
                        format!(
                            "cannot use the annotation {key} of the Secret {NAMESPACE}/{}",
                            salt_name(&inventory.tenant)
                        )
                    })?;
                inventory.due_restarts.insert(due.workload.clone(), due);
            }
        }
        for (record, time) in contents
            .records
            .iter()
            .filter(|it| it.0.is_of(&inventory.tenant))
        {
            let name = &record.component;
            inventory
                .written_at
                .extend(time.clone().map(|time| (name.clone(), time)));
            inventory.records.insert(name.clone(), record.clone());
        }
        (inventory.claims, inventory.contents) = (contents.claims.clone(), contents.clone());
        Ok(inventory)
    }

    /// The first record of another tenant's that matches. One whose claim was removed holds nothing any more.
    pub(crate) fn find_foreign(&self, matches: impl Fn(&Record) -> bool) -> Option<&Record> {
        let mut records = self.contents.records.iter().map(|(record, _)| record);
        let is_claimed = |record: &Record| self.claims.iter().any(|it| record.is_of(&it.tenant));
        records.find(|it| !it.is_of(&self.tenant) && matches(it) && is_claimed(it))
    }

    pub(crate) async fn note_change(&self, client: &Client) -> Result<()> {
        self.annotate(client, CHANGED_AT, format!("{:.0}", client.now()))
            .await
    }

    pub(crate) async fn note_reviewed(
        &self,
        client: &Client,
        own: &str,
        whole: &str,
    ) -> Result<()> {
        self.annotate(client, REVIEWED, format!("{own} {whole}"))
            .await
    }

    /// With `None`, it is no longer due.
    pub(crate) async fn note_restart(
        &self,
        client: &Client,
        workload: &ObjectId,
        due: Option<&DueRestart>,
    ) -> Result<()> {
        let text = due.map(serde_json::to_string).transpose()?;
        let noted = self
            .annotate(client, &due_restart::key(workload), text)
            .await;
        noted.with_context(|| format!("cannot note whether {workload} must restart"))
    }

    /// Nothing is noted in a cluster that is not claimed.
    async fn annotate(&self, client: &Client, key: &str, text: impl Into<Value>) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {key: text.into()}}});
        match client
            .merge(&path("secrets", &salt_name(&self.tenant)), &patch)
            .await
        {
            Err(error) if !ApiError::has_code(&error, 404) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn own_claim(&self) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.tenant == self.tenant)
    }

    /// The record of the component that made or adopted the live object.
    pub(crate) fn record_of(&self, id: &ObjectId, live: &Value) -> Option<&Record> {
        let holder = self.tenant.holder_of(live);
        (self.records.values()).find(|record| record.is_holder(&holder, id, live))
    }

    /// Whether the release with these revisions is one that we made or adopted.
    pub(crate) fn owns(&self, release: &ReleaseId, revisions: &[Revision]) -> bool {
        let mut records = self.records.values();
        records.any(|record| {
            let is_ours = |it: &Revision| {
                it.descends_from_ours() || record.adopted_revision.as_ref() == Some(&it.uid)
            };
            record.releases().any(|own| own == release) && revisions.iter().any(is_ours)
        })
    }

    /// A plan is made without the lock, so whoever takes it checks that the plan still stands.
    /// Other tenants may have come and gone meanwhile.
    pub(crate) async fn catch_up(&mut self, client: &Client, wait: &LockWait) -> Result<()> {
        let now = Self::read(client, self.tenant.clone(), &SharedReads::default()).await?;
        if (&now.records, now.own_claim(), now.salt_is_stored)
            != (&self.records, self.own_claim(), self.salt_is_stored)
        {
            wait.note_outdated();
            bail!(
                "another run changed the cluster after this plan was made; run the command again"
            );
        }
        self.claims = now.claims;
        Ok(())
    }

    /// Stores this tenant's claim, or with `None` gives it up.
    pub(crate) async fn store_claim(&self, client: &Client, own: Option<Claim>) -> Result<()> {
        let salt_name = salt_name(&self.tenant);
        if own.is_some() && !self.salt_is_stored {
            let mut secret = format::stored("Secret", &salt_name, "salt");
            secret["data"] = json!({"salt": STANDARD.encode(&self.salt.0)});
            write(client, "secrets", &secret).await?;
        }
        if self.own_claim() == own.as_ref() {
            return Ok(());
        }
        if own.is_none() {
            let salt = path("secrets", &salt_name);
            client.delete(&salt, json!({})).await?;
        }
        claim::store(client, &self.tenant, own).await
    }
}

pub(crate) async fn store(client: &Client, record: &Record) -> Result<()> {
    let stored = write(client, "configmaps", &record.to_config_map()?).await;
    stored.context("cannot write its record")
}

pub(crate) async fn remove(client: &Client, record: &Record) -> Result<()> {
    history::remove(client, record)
        .await
        .context("cannot remove its history")?;
    let path = path("configmaps", &record.name());
    let removed = client.delete(&path, json!({})).await;
    removed.context("cannot remove its record")
}

fn salt_name(tenant: &Tenant) -> String {
    format!("salt-{}", tenant.label())
}
