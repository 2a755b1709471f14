//! Waits until objects are ready, with watches that all components of a run share.

use anyhow::{Result, bail};
use futures::future::try_join_all;
use humantime::format_duration;
use serde_json::Value;
use tokio::time::timeout_at;

use super::explain::explain;
use super::work::{Task, Work};
use crate::applier::plan::model::ObjectPlan;
use crate::applier::store::record::Origin;
use crate::diagnostic::Diagnostic;
use crate::interrupt;
use crate::kubernetes::{Resource, Watch};
use crate::object::ObjectId;
use crate::object::readiness::{self, Readiness};
use crate::stack::Component;

const MOST_NAMED: usize = 10;

/// An object that was not ready when it was last seen.
pub(super) struct Pending {
    pub id: ObjectId,
    pub resource: Resource,
    pub origin: Origin,
    /// As the server last gave it, if it did in this run.
    pub last_seen: Option<Value>,
}

#[derive(Clone, Copy)]
pub(super) enum Until<'a> {
    Ready(&'a Component),
    /// The same, where the chart's post hooks wait for it.
    ReadyForHooks(&'a Component),
    /// For a hook.
    Finished,
}

impl Work<'_> {
    /// An object that is not applied, if the plan saw it unready.
    pub(super) fn pending(&self, object: &ObjectPlan) -> Option<Pending> {
        let desired = Some(&object.desired).filter(|_| object.readiness != Readiness::Ready)?;
        Some(Pending {
            id: desired.id.clone(),
            resource: self.resource(desired)?,
            origin: desired.origin,
            last_seen: None,
        })
    }

    fn watch(&self, object: &Pending, known: Option<&Value>) -> Watch {
        let collection = object.resource.collection(&object.id.namespace);
        // It may complete and remove itself before a shared watch has begun.
        if let Some(job) = known.filter(|_| object.id.is_job()) {
            return (self.cluster.client).watch_since(&collection, job, readiness::essentials);
        }
        let own = self.cluster.inventory.tenant.selector();
        let key = (collection, object.origin.selector(&own).to_owned());
        let mut watches = self.watches.borrow_mut();
        let shared = watches
            .entry(key)
            .or_insert_with_key(|(collection, selector)| {
                (self.cluster.client).watch(collection, selector, readiness::essentials)
            });
        shared.clone()
    }
}

impl Task<'_> {
    pub(super) async fn wait(&self, until: Until<'_>, pending: &[Pending]) -> Result<()> {
        let all = try_join_all(pending.iter().map(|object| self.follow(until, object)));
        let stopped = async {
            tokio::select! {
                ready = timeout_at(self.deadline, all) => Ok(ready),
                lost = self.client.withdrawn() => Err(lost),
            }
        };
        match interrupt::or_interrupted(stopped).await?? {
            Ok(ready) => ready.map(drop),
            Err(_) => self.check_last_time(until, pending).await,
        }
    }

    async fn verdict(&self, until: Until<'_>, id: &ObjectId, live: &Value) -> Readiness {
        match until {
            Until::Ready(of) | Until::ReadyForHooks(of) => {
                self.work.cluster.awaited(of, id, live).await
            }
            Until::Finished => readiness::finished(id, live),
        }
    }

    async fn follow(&self, until: Until<'_>, object: &Pending) -> Result<()> {
        tokio::select! {
            ready = self.follow_status(until, object) => ready,
            trouble = self.lasting_trouble(object) => {
                let ((reason, live), id) = (trouble?, &object.id);
                let hopeless = Diagnostic::error(format!("{id} cannot become ready: {reason}{}", self.explain(id, &live).await));
                bail!(hopeless.help("waiting would not mend that; correct its pods' template, and apply again"))
            }
        }
    }

    async fn follow_status(&self, until: Until<'_>, object: &Pending) -> Result<()> {
        let (id, mut watch) = (&object.id, None);
        let mut latest = match &object.last_seen {
            Some(live) => Some(live.clone()),
            None => self.client.get(&object.resource.path(id)).await?,
        };
        loop {
            let reason = match &latest {
                None if id.is_job() => bail!("{id} is gone, and was not seen to complete"),
                None => "it does not exist".into(),
                Some(live) => match self.verdict(until, id, live).await {
                    Readiness::Ready => return Ok(()),
                    Readiness::Failed(reason) => {
                        bail!("{id} failed: {reason}{}", self.explain(id, live).await)
                    }
                    Readiness::Waiting(reason) => reason,
                },
            };
            self.step.progress(format!("waiting for {id}: {reason}"));
            let is_news = |live: &Value| latest.as_ref().is_none_or(|it| supersedes(live, it));
            let watch = watch.get_or_insert_with(|| self.work.watch(object, latest.as_ref()));
            let objects = watch.wait_for(|all| all.get(&id.name).is_some_and(is_news));
            latest = objects.await?.get(&id.name).cloned();
        }
    }

    /// Reads each object itself, so that the error is true even if a watch was not.
    async fn check_last_time(&self, until: Until<'_>, pending: &[Pending]) -> Result<()> {
        let mut reasons = Vec::new();
        for Pending { id, resource, .. } in pending {
            match self.client.get(&resource.path(id)).await? {
                None => reasons.push(format!("{id}: it does not exist")),
                Some(live) => {
                    if let Some(reason) = self.verdict(until, id, &live).await.reason() {
                        reasons.push(format!("{id}: {reason}{}", self.explain(id, &live).await));
                    }
                }
            }
            if reasons.len() == MOST_NAMED {
                break;
            }
        }
        if reasons.is_empty() {
            return Ok(());
        }
        let (timeout, reasons) = (format_duration(self.timeout), reasons.join("\n"));
        let late = Diagnostic::error(format!("not ready after {timeout}: {reasons}"))
            .help("fix the cause and apply again, or raise the component's `timeout`");
        bail!(match until {
            Until::ReadyForHooks(_) => late.help("the chart's hooks have not run yet; if its pods need them in order to start, set `hooks = \"AtOnce\"`"),
            _ => late,
        })
    }

    async fn explain(&self, id: &ObjectId, live: &Value) -> String {
        explain(self.work.cluster, self.work.run.secrets, id, live).await
    }
}

/// A watch starts from the server's cache, which may be behind what we have seen.
fn supersedes(live: &Value, known: &Value) -> bool {
    let (live, known) = (&live["metadata"], &known["metadata"]);
    live["uid"] == known["uid"]
        && ["resourceVersion", "deletionTimestamp"]
            .iter()
            .any(|key| live[key] != known[key])
        && live["generation"].as_i64() >= known["generation"].as_i64()
}
