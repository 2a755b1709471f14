//! Runs the hooks of one event as Helm does: one at a time, each to its end.

use anyhow::{Context, Result};
use serde_json::Value;

use super::wait::{Pending, Until};
use super::work::Task;
use super::write::{Deletion, Written};
use crate::applier::plan::model::{ObjectPlan, Phase};
use crate::applier::store::record::Origin;
use crate::helm::{DeletePolicy, Stored};
use crate::object::ObjectId;

impl Task<'_> {
    /// Runs those among `objects` that belong to the phase, and notes each run of a chart's in its `release`.
    pub(super) async fn run_hooks(
        &self,
        objects: &[ObjectPlan],
        phase: Phase,
        mut release: Option<&mut Stored>,
    ) -> Result<()> {
        let (mut outcome, mut made) = (Ok(()), Vec::new());
        for object in objects.iter().filter(|object| object.turn.0 == phase) {
            let Some(hook) = &object.desired.hook else {
                continue;
            };
            let started = self.client.now();
            outcome = match self.write(object).await {
                Ok(Written { id, resource, live }) => {
                    (self.left_by_hooks.borrow_mut()).insert(id.clone(), Some(live.clone()));
                    let (path, origin, last_seen) =
                        (resource.path(&id), Origin::Hook, Some(live.clone()));
                    let pending = Pending {
                        id: id.clone(),
                        resource,
                        origin,
                        last_seen,
                    };
                    let ran = self.wait(Until::Finished, &[pending]).await;
                    let policy = if ran.is_ok() {
                        DeletePolicy::HookSucceeded
                    } else {
                        DeletePolicy::HookFailed
                    };
                    if object.desired.is_deleted_by(policy) {
                        made.insert(if ran.is_ok() { made.len() } else { 0 }, (id, path, live));
                    }
                    ran
                }
                Err(error) => Err(error),
            };
            if let Some((release, index)) = release.as_mut().zip(hook.index) {
                release.note_hook_run(index, [started, self.client.now()], outcome.is_ok());
            }
            outcome = outcome.with_context(|| format!("its {} hook", hook.event));
            if outcome.is_err() {
                break;
            }
        }
        // Only now: a Job may need the account that was made before it. The order is Helm's.
        if outcome.is_ok() {
            made.reverse();
        }
        for (id, path, live) in made {
            outcome = outcome.and(self.delete_hook(id, &path, &live).await);
        }
        outcome
    }

    async fn delete_hook(&self, id: ObjectId, path: &str, live: &Value) -> Result<()> {
        if !matches!(self.delete(&id, path, live).await?, Deletion::Spared(_)) {
            self.left_by_hooks.borrow_mut().insert(id, None);
        }
        Ok(())
    }
}
