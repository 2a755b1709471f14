//! Asks the server for the rights that a plan needs and that no dry run has tried.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::json;

use super::cluster_client::ClusterClient;
use super::plan::check::{RIGHTS_REMEDY, may_grant_rights};
use super::plan::model::{
    Action, Change, ChartWork, ComponentPlan, ComponentsPlan, Uninstall, UnitAction,
};
use super::plan::revisions::{self, MOST_REVISIONS};
use super::store::format::NAMESPACE;
use crate::diagnostic::Diagnostic;
use crate::helm::DeletePolicy;
use crate::kubernetes::{Client, Mode};
use crate::object::ObjectId;
use crate::plan::{Check, Finding};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    verb: &'static str,
    group: String,
    resource: String,
    namespace: String,
}

/// One for each right that the user lacks. None if the plan may itself bring rights.
pub(crate) async fn missing_rights(cluster: &ClusterClient, plan: &ComponentsPlan) -> Vec<Finding> {
    let working = || plan.components.iter().filter(|it| it.has_work());
    let mut changes = working().flat_map(ComponentPlan::changes);
    if changes.any(|it| may_grant_rights(&it.id)) {
        return Vec::new();
    }
    let mut needs: BTreeMap<Right, Vec<(&ComponentPlan, ObjectId)>> = BTreeMap::new();
    for component in working() {
        for (verb, id) in untried_writes(component) {
            if let Some(resource) = cluster.discovery.nearest(&id.group_kind(), "") {
                let right = Right {
                    verb,
                    group: id.api_group.clone(),
                    resource: resource.plural.clone(),
                    namespace: id.namespace.clone(),
                };
                needs.entry(right).or_default().push((component, id));
            }
        }
    }
    let client = &cluster.client.for_checks();
    let verdicts = needs.iter().map(async |(right, users)| {
        if !right.is_denied(client, "").await {
            return None;
        }
        // A role may name single objects.
        for (component, id) in users {
            if right.is_denied(client, &id.name).await {
                let refusal = Diagnostic::error(format!("you may not {} {id}", right.verb));
                return Some(component.finding(Check::Rejected, refusal.help(RIGHTS_REMEDY)));
            }
        }
        None
    });
    join_all(verdicts).await.into_iter().flatten().collect()
}

fn untried_writes(plan: &ComponentPlan) -> Vec<(&'static str, ObjectId)> {
    let uninstalls = &plan.pruning.uninstalls;
    let objects = (plan.objects.iter()).chain(uninstalls.iter().flat_map(|it| &it.hooks));
    let mut writes = Vec::new();
    for object in objects {
        let is_deleted = |change: &Change| {
            change.action == Action::Replace
                || object.desired.is_deleted_by(DeletePolicy::HookSucceeded)
        };
        let deleted = object.change.iter().filter(|it| is_deleted(it));
        writes.extend(deleted.map(|it| ("delete", it.id.clone())));
    }
    writes.extend((plan.pruning.deletions.iter()).map(|it| ("delete", it.id.clone())));
    let restarted = plan.consumers.iter().chain(&plan.pruning.consumers);
    writes.extend((restarted.filter(|it| it.is_certain)).map(|it| ("patch", it.workload.clone())));
    for Uninstall { id, revisions, .. } in uninstalls {
        writes.extend((revisions::latest(revisions)).map(|it| ("update", id.secret(it.number()))));
        writes.extend(
            revisions
                .iter()
                .map(|it| ("delete", id.secret(it.number()))),
        );
    }
    if let Some(chart) = &plan.chart
        && let ChartWork::Revise(_, next) = &chart.work
    {
        let id = &chart.recorded.id;
        let new = id.secret(next.revision());
        writes.extend([("create", new.clone()), ("update", new)]);
        let oldest = (chart.revisions.first()).filter(|_| chart.revisions.len() >= MOST_REVISIONS);
        writes.extend(oldest.map(|it| ("delete", id.secret(it.number()))));
    }
    if plan.action == UnitAction::Remove {
        let record = ObjectId::new("", "ConfigMap", NAMESPACE, &plan.record.name());
        writes.push(("delete", record));
    }
    writes
}

impl Right {
    /// A server that does not answer has denied nothing.
    async fn is_denied(&self, client: &Client, name: &str) -> bool {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": self.verb, "group": self.group, "resource": self.resource,
                "namespace": self.namespace, "name": name,
            }},
        });
        let answer = client.create(REVIEWS, &review, Mode::DryRun).await;
        answer.is_ok_and(|it| {
            it["status"]["allowed"] == false && it["status"]["evaluationError"].is_null()
        })
    }
}
