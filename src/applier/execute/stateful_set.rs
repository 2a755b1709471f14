//! Makes way for a new StatefulSet, and keeps the claims and pods of the old one for it.

use anyhow::{Context, Result};
use kube::api::PropagationPolicy;
use serde_json::{Value, json};

use super::work::{Task, each};
use super::write::Deletion;
use crate::applier::plan::claims;
use crate::applier::plan::model::{Action, ObjectPlan};
use crate::kubernetes::Mode;
use crate::object::stateful_set::{is_owned_by, keeps_pods};

impl Task<'_> {
    pub(super) async fn delete_stateful_set(
        &self,
        object: &ObjectPlan,
        path: &str,
        old: &Value,
    ) -> Result<Deletion> {
        // First, since only the old set tells a later run that they are to grow.
        let grown = (object.claim_changes.iter()).filter(|it| it.action == Action::Update);
        each(grown, async |change| {
            let (id, after) = (&change.id, change.after.as_ref().map(|it| it.parse()));
            let after = after.unwrap_or_default();
            let grown = claims::resize(self.client, id, &after, Mode::Write).await;
            grown
                .map(drop)
                .with_context(|| format!("cannot resize {id}"))
        })
        .await?;
        let (id, mut useless) = (&object.desired.id, Vec::new());
        if !keeps_pods(old, &object.desired.parsed()) {
            for (api, plural) in [("api/v1", "pods"), ("apis/apps/v1", "controllerrevisions")] {
                let collection = format!("/{api}/namespaces/{}/{plural}", id.namespace);
                let listed = self.client.list_metadata(&collection, "").await;
                for item in listed.with_context(|| format!("cannot read the {plural} of {id}"))? {
                    let (path, item) = (format!("{collection}/{}", item.name), item.parse()?);
                    useless.extend(is_owned_by(&item, old).then_some((path, item)));
                }
            }
        }
        let outcome = self
            .delete_with(id, path, old, PropagationPolicy::Orphan)
            .await?;
        if !matches!(outcome, Deletion::Spared(_)) {
            each(&useless, |(path, item)| {
                (self.client).delete(path, json!({"uid": item["metadata"]["uid"]}))
            })
            .await?;
        }
        Ok(outcome)
    }
}
