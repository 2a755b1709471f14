//! Asks the server for the rights that a plan needs and that no dry run has tried.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::json;

use super::cluster_client::ClusterClient;
use super::plan::check::{RIGHTS_REMEDY, may_grant_rights};
use super::plan::model::{Action, ChartWork, ComponentPlan, ComponentsPlan};
use crate::diagnostic::Diagnostic;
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
                return Some(component.finding(Check::Rejected, right.refusal(id)));
            }
        }
        None
    });
    join_all(verdicts).await.into_iter().flatten().collect()
}

/// A Secret with no name stands for a release's revisions.
fn untried_writes(plan: &ComponentPlan) -> Vec<(&'static str, ObjectId)> {
    let revisions = |namespace| ObjectId::new("", "Secret", namespace, "");
    let of_objects = plan.objects.iter().flat_map(|it| &it.change);
    let deleted = (of_objects.filter(|it| it.action == Action::Replace))
        .chain(&plan.pruning.deletions)
        .map(|it| it.id.clone());
    let uninstalled = (plan.pruning.uninstalls.iter()).map(|it| revisions(&it.id.namespace));
    let revised = (plan.chart.iter()).filter(|it| matches!(it.work, ChartWork::Revise(..)));
    let stored = revised.flat_map(|chart| {
        ["create", "update"].map(|verb| (verb, revisions(&chart.recorded.id.namespace)))
    });
    let deletions = deleted.chain(uninstalled).map(|id| ("delete", id));
    deletions.chain(stored).collect()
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

    fn refusal(&self, id: &ObjectId) -> Diagnostic {
        let what = match id.name.as_str() {
            "" => format!("Secrets in {}, which hold its Helm release", id.namespace),
            _ => id.to_string(),
        };
        Diagnostic::error(format!("you may not {} {what}", self.verb)).help(RIGHTS_REMEDY)
    }
}
