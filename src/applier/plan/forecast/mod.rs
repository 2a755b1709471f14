//! What a plan will do to the pods: which restart, and whether their rollouts can work.

mod checks;
mod makers;
mod model;
mod probe;
mod read;
mod report;
mod restarts;

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::try_join_all;

use super::model::{ComponentPlan, UnitAction};
use super::request::{Goal, Request};
use crate::applier::store::inventory::Inventory;
use crate::fetch::image;
use crate::object::{ObjectId, references};
use crate::plan::{Check, Finding};
use checks::{
    Problem, image_not_found, missing_reference, no_endpoints, pod_refused, quota_exceeded,
    still_in_use, unschedulable,
};
use makers::Makers;
use model::Forecast;
use probe::Probes;
use read::{Kind, Reader};
use report::Report;
use restarts::Restarts;

const ROLLING: [Kind; 3] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
];
const OTHER_WORKLOADS: [Kind; 3] = [("batch", "CronJob"), ("batch", "Job"), ("", "Pod")];
const AROUND_WORKLOADS: [Kind; 5] = [
    ("", "Service"),
    ("", "LimitRange"),
    ("", "ResourceQuota"),
    ("networking.k8s.io", "Ingress"),
    ("autoscaling", "HorizontalPodAutoscaler"),
];
/// The API groups of what adds nodes for whichever pod needs one.
const PROVISIONERS: [&str; 3] = ["karpenter.sh", "auto.gke.io", "cluster.x-k8s.io"];

pub(super) struct Forecaster<'a> {
    pub request: &'a Request<'a>,
    pub inventory: &'a Inventory,
    pub missing_namespaces: &'a BTreeSet<String>,
    /// The run applies a module that may change the cluster, or a component whose objects are not known yet.
    pub is_open: bool,
}

impl Forecaster<'_> {
    /// Adds the restarts to the plans, takes what is in use out of their pruning, and gives the findings.
    pub(super) async fn run(&self, plans: &mut [&mut ComponentPlan]) -> Result<Vec<Finding>> {
        let Self {
            request, inventory, ..
        } = *self;
        if matches!(request.goal, Goal::Destroy) {
            return Ok(Vec::new());
        }
        let mut forecast = Forecast::of(plans, self.missing_namespaces);
        let reader = request.cluster_client.map(Reader);
        if let Some(reader) = &reader {
            self.read_surroundings(reader, &mut forecast).await?;
        }
        let report = Report { request, inventory };
        let mut findings = Vec::new();
        for problem in still_in_use::check(&forecast)
            .into_iter()
            .filter(|_| request.is_whole)
        {
            let id = problem.object.clone();
            if let Some(finding) = report.finding(&forecast, problem) {
                findings.push(finding);
                forecast.keep(&id);
                plans.iter_mut().for_each(|it| keep(it, &id));
            }
        }
        let restarts = Restarts {
            forecast: &forecast,
            cluster: request.cluster,
            inventory,
        };
        forecast.restarted = restarts.plan(plans);
        if request.is_whole {
            let problems = self
                .check(reader.as_ref(), &report, &mut forecast, plans)
                .await?;
            findings.extend(
                problems
                    .into_iter()
                    .filter_map(|it| report.finding(&forecast, it)),
            );
        }
        Ok(findings)
    }

    /// A plan that changes nothing reads nothing.
    async fn read_surroundings(&self, reader: &Reader<'_>, forecast: &mut Forecast) -> Result<()> {
        let (mut lists, mut named, is_whole) =
            (BTreeSet::new(), BTreeSet::new(), self.request.is_whole);
        for (id, course, _) in forecast.changed() {
            let namespace = if id.is_namespace() {
                &id.name
            } else {
                &id.namespace
            };
            let is_used_by_pods = id.is_config()
                || references::ADMITTED_WITH.iter().any(|it| id.is(it.1, it.2))
                    && course.is_deleted();
            let is_around = id.is_workload()
                || id.is_namespace()
                || AROUND_WORKLOADS.iter().any(|it| id.is(it.0, it.1));
            let mut kinds = Vec::new();
            if id.is_config() || is_whole && (is_used_by_pods || is_around) {
                kinds.extend(ROLLING);
                kinds.extend(OTHER_WORKLOADS.iter().filter(|_| is_whole));
            }
            kinds.extend(
                AROUND_WORKLOADS
                    .iter()
                    .filter(|_| is_whole && (is_around || id.is_config())),
            );
            lists.extend(kinds.into_iter().map(|kind| (kind, namespace.clone())));
        }
        // Whoever may not list them must still restart the stack's own.
        let recorded = self
            .inventory
            .records
            .values()
            .flat_map(|it| it.objects.keys());
        named.extend(
            recorded
                .filter(|it| it.rolls_its_pods())
                .filter(|id| {
                    self.inventory.due_restarts.contains_key(id)
                        || lists.contains(&(ROLLING[0], id.namespace.clone()))
                })
                .cloned(),
        );
        reader.list(forecast, lists).await?;
        reader.get(forecast, named).await
    }

    async fn check(
        &self,
        reader: Option<&Reader<'_>>,
        report: &Report<'_>,
        forecast: &mut Forecast,
        plans: &[&mut ComponentPlan],
    ) -> Result<Vec<Problem>> {
        let mut probes = Probes::default();
        if let Some(reader) = reader {
            self.read_what_is_used(reader, forecast).await?;
            probes = Probes::send(
                &reader.0.client,
                forecast,
                &pod_refused::worth_a_probe(forecast),
            )
            .await;
            let bindings = probes
                .has_a_refusal()
                .then(|| (pod_refused::POLICY_BINDING, String::new()));
            reader
                .list(forecast, bindings.into_iter().collect())
                .await?;
        }
        let is_awaited = |plan: &ComponentPlan| {
            self.request.has_nodes && plan.component.as_ref().is_some_and(|it| it.wait)
        };
        let makers = Makers {
            forecast,
            depends_on: plans
                .iter()
                .map(|it| (&*it.name, &*it.depends_on))
                .collect(),
            awaited: plans
                .iter()
                .filter(|it| is_awaited(it))
                .map(|it| &*it.name)
                .collect(),
            is_open: self.is_open,
        };
        let pools = &self.request.cluster.platform.capabilities.growing_pools;
        let has_provisioner = reader.is_some_and(|it| {
            it.0.discovery
                .kinds()
                .any(|it| PROVISIONERS.contains(&&*it.0.api_group))
        }) || pools.is_empty()
            && forecast.get(&autoscaler_status()).is_some();
        let is_ignored = |id: &ObjectId| report.ignores(forecast, id, Check::ImageNotFound);
        let new = image_not_found::new_images(forecast, &probes, is_ignored);
        let images = crate::interrupt::or_interrupted(image::look_up(new)).await?;

        let mut problems = pod_refused::check(&makers, &probes);
        problems.extend(quota_exceeded::check(forecast, &probes));
        problems.extend(missing_reference::check(&makers));
        if !has_provisioner {
            problems.extend(unschedulable::check(&makers, &probes, pools));
        }
        problems.extend(image_not_found::check(
            forecast,
            &probes,
            &images,
            has_provisioner || !pools.is_empty(),
        ));
        problems.extend(no_endpoints::check(&makers));
        try_join_all(
            problems
                .into_iter()
                .map(|it| with_nearest_name(reader, forecast, it)),
        )
        .await
    }

    async fn read_what_is_used(&self, reader: &Reader<'_>, forecast: &mut Forecast) -> Result<()> {
        let fresh = missing_reference::users(forecast).filter(|it| it.2);
        let used = fresh
            .flat_map(|(id, body, _)| references::of(id, body))
            .filter(|it| !it.is_optional);
        let mut named: BTreeSet<_> = used.map(|it| it.target).collect();
        // The real cluster's platform has classes that a rehearsal lacks.
        named.retain(|it| !it.namespace.is_empty() || !matches!(self.request.goal, Goal::Rehearse));
        let mut lists = BTreeSet::new();
        if self.request.has_nodes
            && forecast
                .workloads()
                .any(|(it, course)| forecast.starts_pods(it, course))
        {
            lists.insert((("", "Node"), String::new()));
            named.insert(autoscaler_status());
        }
        let classes = Vec::from_iter(named.iter().filter(|it| it.kind == "StorageClass").cloned());
        reader.get(forecast, named).await?;
        lists.extend(
            classes
                .iter()
                .any(|it| forecast.lacks(it))
                .then(|| (("", "PersistentVolume"), String::new())),
        );
        reader.list(forecast, lists).await
    }
}

/// The cluster autoscaler writes it.
fn autoscaler_status() -> ObjectId {
    ObjectId::new("", "ConfigMap", "kube-system", "cluster-autoscaler-status")
}

async fn with_nearest_name(
    reader: Option<&Reader<'_>>,
    forecast: &Forecast,
    problem: Problem,
) -> Result<Problem> {
    let Some(id) = problem.missing.clone() else {
        return Ok(problem);
    };
    let mut names = match reader.filter(|_| !forecast.new_namespaces.contains(&id.namespace)) {
        Some(reader) => reader.names_beside(&id).await?,
        None => Vec::new(),
    };
    names.extend(
        forecast
            .of_kind((&id.api_group, &id.kind), &id.namespace)
            .map(|it| it.0.name.clone()),
    );
    names.retain(|it| it != "kube-root-ca.crt" && !it.starts_with("sh.helm.release."));
    Ok(problem.suggest(&id.name, names))
}

/// It stays in its record, so a later run prunes it.
fn keep(plan: &mut ComponentPlan, id: &ObjectId) {
    let pruning = &mut plan.pruning;
    if pruning.deletions.extract_if(.., |it| it.id == *id).count() == 0 {
        return;
    }
    pruning.postponed.insert(id.clone());
    // It is known as ours by the name of its release.
    if plan.record.is_of_release(id) {
        pruning
            .postponed_releases
            .clone_from(&plan.record.former_releases);
    }
    if plan.action == UnitAction::Remove && !pruning.deletes_something() {
        plan.kept_because
            .get_or_insert_with(|| format!("{id} is still in use"));
    }
}
