//! Lets go of components: their records and our marks go, and all that they installed stays.

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::cluster_client::ClusterClient;
use super::store::record::{Entry, Record};
use super::store::{inventory, ownership};
use crate::kubernetes::{ApiError, Reason, Served};
use crate::object::{ObjectId, marks};
use crate::progress::Reporter;

const AT_ONCE: usize = 16;
/// A controller may write to an object between our read and our write.
const MOST_TRIES: usize = 5;

/// What a component has in the cluster.
pub(crate) struct Contents {
    pub objects: usize,
    pub releases: Vec<String>,
    /// What Terraform has made, if it is a module.
    pub resources: Option<String>,
}

impl ClusterClient {
    /// `None` if it is not installed.
    pub(crate) fn contents(&self, component: &str) -> Option<Contents> {
        let record = self.inventory.records.get(component)?;
        Some(Contents {
            objects: record.objects.len(),
            resources: (record.module.as_ref()).and_then(|it| crate::plan::listed(&it.resources)),
            releases: record.releases().map(ToString::to_string).collect(),
        })
    }

    /// The installed components, and those that an unfinished `forget` has let go of.
    pub(crate) fn forgettable(&self) -> impl Iterator<Item = &String> {
        let records = self.inventory.records.values();
        records.flat_map(|it| it.forgotten_with.iter().chain([&it.component]))
    }

    /// The lock must be held. A record goes after its objects' marks, and the last one names all
    /// the components, so a run that is cut short can be repeated.
    pub(crate) async fn forget(&self, names: &[String], reporter: &Reporter) -> Result<()> {
        let records = names.iter().filter_map(|it| self.inventory.records.get(it));
        if let Some(last) = records.clone().next_back().filter(|_| names.len() > 1) {
            let forgotten_with = names.to_vec();
            inventory::store(
                &self.client,
                &Record {
                    forgotten_with,
                    ..last.clone()
                },
            )
            .await?;
        }
        for record in records {
            let step = reporter.step(&record.component);
            self.let_go(record).await?;
            step.finish("forgotten");
        }
        Ok(())
    }

    async fn let_go(&self, record: &Record) -> Result<()> {
        let unmarked = stream::iter(&record.objects)
            .map(Ok)
            .try_for_each_concurrent(AT_ONCE, async |(id, entry)| {
                let unmarked = self.unmark(record, id, entry).await;
                unmarked.with_context(|| format!("cannot take stackctl's marks off {id}"))
            });
        unmarked.await?;
        for release in record.releases() {
            release
                .unmark(&self.client)
                .await
                .with_context(|| format!("cannot take stackctl's marks off the {release}"))?;
        }
        inventory::remove(&self.client, record).await
    }

    async fn unmark(&self, record: &Record, id: &ObjectId, entry: &Entry) -> Result<()> {
        let kind = id.group_kind();
        let path = match self.discovery.nearest(&kind, &entry.api_version) {
            Some(resource) => resource.path(id),
            None if matches!(self.discovery.served(&kind), Served::Unknown) => {
                bail!("its API is down")
            }
            None => return Ok(()),
        };
        let mut tries = 1..=MOST_TRIES;
        loop {
            let live = self
                .client
                .get(&path)
                .await?
                .filter(|live| record.holds(id, live));
            let Some(patch) = live.as_ref().and_then(without_marks) else {
                return Ok(());
            };
            match self.client.merge(&path, &patch).await {
                Err(error)
                    if ApiError::of(&error).is_some_and(|it| it.reason == Reason::Conflict)
                        && tries.next().is_some() => {}
                written => return written.map(drop),
            }
        }
    }
}

/// It also gives up our fields, or the next tool's server-side apply would conflict with them.
fn without_marks(live: &Value) -> Option<Value> {
    let metadata = &live["metadata"];
    let entries = metadata["managedFields"].as_array().into_iter().flatten();
    let (ours, mut others): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry["manager"] == ownership::MANAGER);
    let is_marked = !metadata["labels"][marks::TENANT_LABEL].is_null()
        || !metadata["annotations"][marks::COMPONENT_ANNOTATION].is_null();
    // With no manager left, the next apply would first give every field to `before-first-apply`.
    // A manager with no field is dropped, so this one has a field that no object has.
    let nobody = json!({
        "manager": "forgotten",
        "operation": "Update",
        "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:annotations": {"f:no field": {}}}},
    });
    others.extend(others.is_empty().then_some(&nobody));
    (is_marked || !ours.is_empty()).then(|| {
        json!({"metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "labels": {marks::TENANT_LABEL: null},
            "annotations": {marks::COMPONENT_ANNOTATION: null},
            "managedFields": others,
        }})
    })
}
