//! Keeps a change to a CRD from taking away, unannounced, a field or a version that is in use.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde_json::Value;

use super::desired::Manifest;
use super::model::{Action, ComponentPlan, ObjectPlan};
use crate::applier::cluster_client::ClusterClient;
use crate::applier::store::record::Origin;
use crate::kubernetes::{ApiError, Resource};
use crate::object::definition::{self, VersionChange};
use crate::object::{ObjectId, fields};

const MOST_NAMED: usize = 3;

pub(super) async fn guard(
    cluster: &ClusterClient,
    plans: &mut [ComponentPlan],
    removals: &[ComponentPlan],
) -> Result<()> {
    let objects = || plans.iter().flat_map(|plan| &plan.objects);
    let is_updated = |it: &&ObjectPlan| {
        it.desired.id.is_definition() && it.change.iter().any(|it| it.action == Action::Update)
    };
    if !objects().any(|it| is_updated(&it)) {
        return Ok(());
    }
    let deletions = (plans.iter().chain(removals)).flat_map(|plan| &plan.pruning.deletions);
    let users = Users {
        cluster,
        applied: (objects().filter(|it| it.apply))
            .map(|it| (&it.desired.id, it))
            .collect(),
        deleted: deletions.map(|change| &change.id).collect(),
    };
    let mut losses = HashMap::new();
    for object in objects().filter(is_updated) {
        let loss = users.loss(object).await?;
        losses.extend(loss.map(|loss| (object.desired.id.clone(), loss)));
    }
    for plan in plans {
        for object in &mut plan.objects {
            let Some(loss) = losses.remove(&object.desired.id) else {
                continue;
            };
            // Helm never upgrades these, so a chart's copy is often older than the cluster's.
            if object.desired.origin == Origin::ChartDefinition {
                let id = &object.desired.id;
                plan.notes.push(format!(
                    "{id} is left as it is, since the chart's copy would take away {loss}"
                ));
                object.leave_as_it_is(&cluster.inventory.salt);
            } else if let Some(change) = &mut object.change {
                change.notes.push(format!("it takes away {loss}"));
                change.takes_away = Some(loss);
            }
        }
    }
    Ok(())
}

/// The custom resources, as they will be after this plan.
struct Users<'a> {
    cluster: &'a ClusterClient,
    applied: HashMap<&'a ObjectId, &'a ObjectPlan>,
    deleted: HashSet<&'a ObjectId>,
}

impl Users<'_> {
    async fn loss(&self, definition: &ObjectPlan) -> Result<Option<String>> {
        let live = definition.change.iter().flat_map(|it| &it.before).next();
        let (live, next) = (
            live.map(Manifest::parse).unwrap_or_default(),
            definition.desired.parsed(),
        );
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (group, names) = (text(&live["spec"]["group"]), &live["spec"]["names"]);
        let mut lost = Vec::new();
        for version in definition::narrowed(&live, &next) {
            let resource = Resource {
                api_version: format!("{group}/{}", version.name),
                plural: text(&names["plural"]),
                namespaced: false,
            };
            let listed = match self.cluster.client.list(&resource.collection(""), "").await {
                Err(error) if ApiError::of(&error).is_some() => {
                    let error = error.to_string();
                    lost.push(format!(
                        "parts of {} that may be in use ({error})",
                        resource.api_version
                    ));
                    continue;
                }
                listed => listed?,
            };
            let mut stored = live["status"]["storedVersions"]
                .as_array()
                .into_iter()
                .flatten();
            let mut declared = next["spec"]["versions"].as_array().into_iter().flatten();
            if stored.any(|it| it == version.name) && !declared.any(|it| it["name"] == version.name)
            {
                lost.push(format!(
                    "the version {}, in which resources are stored",
                    version.name
                ));
                continue;
            }
            let mut seen = BTreeSet::new();
            for item in listed {
                let id = ObjectId::new(&group, &text(&names["kind"]), &item.namespace, &item.name);
                let used = self.used_by(&id, &item.parse()?, &version, &resource.api_version);
                let new = used.into_iter().filter(|it| seen.insert(it.clone()));
                lost.extend(new.map(|what| format!("{what}, which {id} uses")));
            }
        }
        let more = lost.split_off(lost.len().min(MOST_NAMED)).len();
        lost.extend((more > 0).then(|| format!("and {more} more")));
        Ok((!lost.is_empty()).then(|| lost.join("; ")))
    }

    fn used_by(
        &self,
        id: &ObjectId,
        live: &Value,
        version: &VersionChange<'_>,
        api_version: &str,
    ) -> Vec<String> {
        if self.deleted.contains(id) {
            return Vec::new();
        }
        let applied = self.applied.get(id);
        if version.is_retired() {
            // No data goes with it, and a plan checks the version of each manifest of ours.
            let is_ours = applied.is_some() || self.cluster.inventory.record_of(id, live).is_some();
            let is_used = !is_ours
                && fields::entries(live)
                    .any(|it| it["apiVersion"] == api_version && it["subresource"].is_null());
            return Vec::from_iter(is_used.then(|| format!("the version {}", version.name)));
        }
        let lost = match applied {
            Some(object) => {
                let managers = fields::entries(live).filter_map(|it| it["manager"].as_str());
                let is_other = |name: &&str| {
                    *name != object.desired.origin.manager()
                        && object.handover.predecessors.iter().all(|it| it != name)
                };
                let others = fields::owned(live, &Vec::from_iter(managers.filter(is_other)));
                let left = [object.handover.applied_to(others), object.desired.parsed()];
                left.iter().flat_map(|it| version.lost_fields(it)).collect()
            }
            None => version.lost_fields(live),
        };
        lost.into_iter().map(|path| format!("`{path}`")).collect()
    }
}
