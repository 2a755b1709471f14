use anyhow::Result;
use semver::Version;
use serde_json::Value;

use super::store::claim::{self, Tenant};
use super::store::fingerprint;
use super::store::inventory::{Inventory, SharedReads};
use super::store::lease::{Leases, Lock, LockHolder};
use super::store::record::Record;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{Client, Discovery};
use crate::lock_wait::LockWait;
use crate::object::readiness::{self, Readiness};
use crate::object::{ObjectId, workload};
use crate::progress::Reporter;
use crate::stack::{Cluster, Component, Until};
use crate::version;

/// A running cluster, and what it knew about itself when it was opened.
pub(crate) struct ClusterClient {
    pub client: Client,
    pub has_nodes: bool,
    pub(super) discovery: Discovery,
    pub(super) inventory: Inventory,
}

impl ClusterClient {
    /// Refuses a cluster that belongs to another stack. It only reads.
    pub(crate) async fn open(cluster: &Cluster, client: Client, has_nodes: bool) -> Result<Self> {
        Self::open_sharing(cluster, client, has_nodes, &SharedReads::default()).await
    }

    pub(crate) async fn open_sharing(
        cluster: &Cluster,
        client: Client,
        has_nodes: bool,
        reads: &SharedReads,
    ) -> Result<Self> {
        let (discovery, inventory) = tokio::try_join!(
            Discovery::read(&client),
            Inventory::read(&client, Tenant::of(cluster), reads)
        )?;
        claim::check(&inventory.claims, cluster, &client.server())?;
        Ok(Self {
            client,
            has_nodes,
            discovery,
            inventory,
        })
    }

    /// It differs once another apply has changed a component.
    pub(crate) fn fingerprint(&self) -> String {
        let records = self.inventory.records.values();
        let states = records.map(|it| serde_json::json!([it.component, it.applies, it.complete]));
        fingerprint::plain(&states.collect())
    }

    pub(crate) async fn note_change(&self) -> Result<()> {
        self.inventory.note_change(&self.client).await
    }

    pub(crate) async fn note_reviewed(&self, own: &str, whole: &str) -> Result<()> {
        self.inventory.note_reviewed(&self.client, own, whole).await
    }

    pub(crate) fn last_reviewed(&self) -> Option<(String, String)> {
        self.inventory.last_reviewed.clone()
    }

    pub(crate) fn sees_secrets(&self) -> bool {
        self.inventory.sees_secrets
    }

    pub(crate) fn record(&self, component: &str) -> Option<&Record> {
        self.inventory.records.get(component)
    }

    pub(crate) async fn kubernetes_version(&self) -> Result<Version> {
        let said: Value = serde_json::from_str(&self.client.get_text("/version").await?)?;
        version::parse(said["gitVersion"].as_str().unwrap_or_default())
    }

    /// Whether `protect = true` is stored in it, whatever the config says now.
    pub(crate) fn is_protected(&self) -> bool {
        self.inventory.own_claim().is_some_and(|own| own.protect)
    }

    pub(crate) fn protected_components(&self) -> impl Iterator<Item = &String> {
        let records = self.inventory.records.iter();
        records.filter_map(|(name, record)| record.protect.then_some(name))
    }

    /// The apply that a component has gone back to, if its last apply was a rollback.
    pub(crate) fn rolled_back_to(&self, component: &str) -> Option<u64> {
        self.inventory.records.get(component)?.rolled_back_to
    }

    /// What tells it from other clusters, if no stack has claimed it yet.
    pub(crate) async fn identity_if_unclaimed(&self) -> Option<String> {
        if !self.inventory.claims.is_empty() {
            return None;
        }
        let client = self.client.for_checks();
        let system = client.get("/api/v1/namespaces/kube-system").await.ok()??;
        system["metadata"]["uid"].as_str().map(str::to_owned)
    }

    /// The other stacks and clusters that share it.
    pub(crate) fn other_tenants(&self) -> impl Iterator<Item = &Tenant> {
        let tenants = self.inventory.claims.iter().map(|claim| &claim.tenant);
        tenants.filter(|tenant| **tenant != self.inventory.tenant)
    }

    /// What the API server has warned of since this was last called.
    pub(super) fn new_warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let warnings = self.client.new_warnings().into_iter();
        warnings.map(|text| Diagnostic::warning(text).about("the API server warns"))
    }

    fn leases(&self, cluster: &Cluster) -> Leases {
        let is_shared = self
            .inventory
            .own_claim()
            .map_or(cluster.shared, |it| it.shared);
        Leases::of(&self.inventory.tenant, is_shared)
    }

    pub(crate) async fn lock_holder(&self, cluster: &Cluster) -> Result<Option<LockHolder>> {
        self.leases(cluster).holder(&self.client).await
    }

    pub(crate) async fn await_free_lock(
        &self,
        cluster: &Cluster,
        wait: &LockWait,
        reporter: &Reporter,
    ) -> Result<()> {
        self.leases(cluster)
            .await_free(&self.client, wait, reporter)
            .await
    }

    /// From here on its client writes only while the lock is held.
    pub(crate) async fn lock(
        &mut self,
        cluster: &Cluster,
        wait: &LockWait,
        reporter: &Reporter,
    ) -> Result<Lock> {
        let lock = self
            .leases(cluster)
            .acquire(&self.client, wait, reporter)
            .await?;
        let caught_up = self.inventory.catch_up(&self.client, wait).await;
        if let Err(stale) = caught_up
            .and_then(|()| claim::check(&self.inventory.claims, cluster, &self.client.server()))
        {
            lock.release().await;
            return Err(stale);
        }
        self.client = lock.client.clone();
        Ok(lock)
    }

    /// As far as a run waits for it: not with `wait = false`, and not for pods with no nodes.
    pub(super) async fn awaited(&self, of: &Component, id: &ObjectId, live: &Value) -> Readiness {
        let skipped = !of.wait || !self.has_nodes && readiness::needs_nodes(id, live);
        if skipped && !id.is_definition() {
            return Readiness::Ready;
        }
        self.readiness(of, id, live).await
    }

    pub(super) async fn readiness(&self, of: &Component, id: &ObjectId, live: &Value) -> Readiness {
        // With no nodes, no controller runs that would set a condition.
        let asked = (of.wait_for.iter()).filter(|it| self.has_nodes && it.objects.matches(id));
        let conditions = asked.map(|asked| match &asked.until {
            Until::Condition(condition) => readiness::condition(live, condition),
            Until::Field(path, values) => readiness::field(live, path, values),
        });
        let mut verdicts = [readiness::of(id, live)].into_iter().chain(conditions);
        match verdicts.find(|verdict| *verdict != Readiness::Ready) {
            Some(Readiness::Waiting(_)) if self.binds_late(id, live).await => Readiness::Ready,
            unready => unready.unwrap_or(Readiness::Ready),
        }
    }

    /// None for an object that makes none.
    pub(super) async fn pods_of(&self, id: &ObjectId, live: &Value) -> Result<Vec<Value>> {
        let selector = workload::selector(&live["spec"]["selector"])
            .filter(|it| id.makes_pods() && !it.selects_all());
        let Some(selector) = selector else {
            return Ok(Vec::from_iter(id.is("", "Pod").then(|| live.clone())));
        };
        let path = format!("/api/v1/namespaces/{}/pods", id.namespace);
        let listed = self
            .client
            .impatient()
            .list(&path, &selector.to_string())
            .await?;
        listed.iter().map(|it| it.parse()).collect()
    }

    /// Such a claim stays Pending until a pod uses it, and then that pod's readiness covers it.
    async fn binds_late(&self, id: &ObjectId, live: &Value) -> bool {
        let class = (live["spec"]["storageClassName"].as_str()).unwrap_or_default();
        let path = format!("/apis/storage.k8s.io/v1/storageclasses/{class}");
        id.is("", "PersistentVolumeClaim")
            && !class.is_empty()
            && matches!(self.client.get(&path).await, Ok(Some(class)) if class["volumeBindingMode"] == "WaitForFirstConsumer")
    }
}
