//! Follows the pods of a workload that is awaited. Its own status says only how many are missing.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::wait::Pending;
use super::work::{Task, Work};
use crate::kubernetes::Watch;
use crate::object::trouble;

/// Most rollouts that are going to be quick are over by then, and cost no watch.
const GRACE: Duration = Duration::from_millis(500);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(250);

impl Task<'_> {
    /// Tells each new reason, and ends only with one that waiting would not mend.
    pub(super) async fn lasting_trouble(&self, object: &Pending) -> Result<(String, Value)> {
        let (id, mut told) = (&object.id, HashSet::new());
        tokio::time::sleep(GRACE).await;
        let pods = match id.makes_pods() && self.work.cluster.has_nodes {
            true => self.work.pods_of(&id.namespace).await,
            false => None,
        };
        let path = object.resource.path(id);
        let Some(mut pods) = pods else {
            return std::future::pending().await;
        };
        let first = match &object.last_seen {
            Some(live) => live.clone(),
            None => self.client.get(&path).await?.unwrap_or_default(),
        };
        let (mut shown, mut judged) = (String::new(), Value::Null);
        loop {
            let found = trouble::of(id, &first, pods.borrow_and_update().values()).map(|it| {
                (
                    it.to_string(),
                    it.reason.to_owned(),
                    it.is_lasting().then(|| it.pod.clone()),
                )
            });
            if let Some((text, reason, suspect)) = found {
                if text != shown {
                    self.step.progress(format!("waiting for {id}: {text}"));
                    shown.clone_from(&text);
                }
                if told.insert(reason) {
                    self.work.run.reporter.note(format!("  {id}: {text}"));
                }
                if let Some(pod) = suspect.filter(|it| *it != judged)
                    && let Some(live) = self.client.get(&path).await?
                {
                    if trouble::is_current(id, &live, &pod, &self.replica_set_of(&pod).await) {
                        return Ok((text, live));
                    }
                    // Its controller may yet say that this is the present template.
                    if live["status"]["observedGeneration"] == live["metadata"]["generation"] {
                        judged = pod;
                    }
                }
            }
            tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await;
        }
    }

    async fn replica_set_of(&self, pod: &Value) -> Value {
        let (metadata, text) = (&pod["metadata"], |it: &Value| {
            it.as_str().unwrap_or_default().to_owned()
        });
        let owner = &metadata["ownerReferences"][0];
        let path = format!(
            "/apis/apps/v1/namespaces/{}/replicasets/{}",
            text(&metadata["namespace"]),
            text(&owner["name"])
        );
        match owner["kind"] == "ReplicaSet" {
            true => self
                .client
                .get(&path)
                .await
                .ok()
                .flatten()
                .unwrap_or_default(),
            false => Value::Null,
        }
    }
}

impl Work<'_> {
    /// `None` if we may not read them.
    async fn pods_of(&self, namespace: &str) -> Option<Watch> {
        let key = (
            format!("/api/v1/namespaces/{namespace}/pods"),
            String::new(),
        );
        if !self.watches.borrow().contains_key(&key) {
            self.cluster
                .client
                .get_text(&format!("{}?limit=1", key.0))
                .await
                .ok()?;
        }
        let mut watches = self.watches.borrow_mut();
        let start =
            |key: &(String, String)| self.cluster.client.watch(&key.0, "", trouble::essentials);
        Some(watches.entry(key).or_insert_with_key(start).clone())
    }
}
