//! Asks the server what it would make of a workload's pod. The workload's own dry run does not tell.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};

use super::model::{Course, Forecast};
use crate::applier::plan::compare::NEUTRAL_NAMESPACE;
use crate::kubernetes::{ApiError, Client, Mode};
use crate::object::ObjectId;
use crate::object::references::{ADMITTED_WITH, admitted_with};
use crate::object::workload::{Workload, items};

pub(super) struct Probe {
    /// The pod's `spec` with all that admission adds, or the refusal. `None` if no answer came.
    pub answer: Option<Result<Value, ApiError>>,
    /// It was tried without an account or a class that does not exist yet.
    pub is_stripped: bool,
    /// Its own namespace does not exist yet.
    pub is_elsewhere: bool,
}

/// By workload.
#[derive(Default)]
pub(super) struct Probes(BTreeMap<ObjectId, std::rc::Rc<Probe>>);

impl Probes {
    /// One dry run for each distinct pod.
    pub(super) async fn send(
        client: &Client,
        forecast: &Forecast,
        workloads: &[Workload<'_>],
    ) -> Self {
        let mut distinct: BTreeMap<String, Vec<Workload<'_>>> = BTreeMap::new();
        for workload in workloads {
            let claims = &workload.body["spec"]["volumeClaimTemplates"];
            let key = format!("{} {} {claims}", workload.id.namespace, workload.template);
            distinct.entry(key).or_default().push(*workload);
        }
        // Its warnings repeat those for the workload.
        let client = client.ignoring_warnings().for_checks();
        let sent = distinct.values().map(async |alike| {
            let probe = std::rc::Rc::new(send(&client, forecast, alike[0]).await);
            Vec::from_iter(alike.iter().map(|it| (it.id.clone(), probe.clone())))
        });
        Self(join_all(sent).await.into_iter().flatten().collect())
    }

    pub(super) fn has_a_refusal(&self) -> bool {
        self.0.values().any(|it| matches!(it.answer, Some(Err(_))))
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&Probe> {
        self.0.get(id).map(|it| &**it)
    }

    /// As the server would store it, or else as it is written.
    pub(super) fn pod_spec<'a>(&'a self, workload: Workload<'a>) -> &'a Value {
        let admitted = self
            .get(workload.id)
            .and_then(|it| it.answer.as_ref()?.as_ref().ok());
        admitted.unwrap_or(workload.pod_spec())
    }
}

async fn send(client: &Client, forecast: &Forecast, workload: Workload<'_>) -> Probe {
    let id = workload.id;
    let is_elsewhere = forecast.new_namespaces.contains(&id.namespace);
    let (mut pod, mut is_stripped) = (pod_of(workload), false);
    // Only the first refusal comes back, so one for these would hide all others.
    for (field, ..) in ADMITTED_WITH {
        let is_to_come = |it: ObjectId| {
            forecast.lacks(&it) || forecast.get(&it).is_some_and(|it| !Course::exists(it))
        };
        if admitted_with(workload, field).is_some_and(is_to_come) {
            json_patch::merge(&mut pod, &json!({"spec": {field: null}}));
            is_stripped = true;
        }
    }
    let namespace = if is_elsewhere {
        NEUTRAL_NAMESPACE
    } else {
        &id.namespace
    };
    let collection = format!("/api/v1/namespaces/{namespace}/pods");
    let answer = match client.create(&collection, &pod, Mode::DryRun).await {
        Ok(mut admitted) => Some(Ok(admitted["spec"].take())),
        Err(error) => error.downcast().ok().map(Err),
    };
    Probe {
        answer,
        is_stripped,
        is_elsewhere,
    }
}

/// As its controller would make it. Its name is fixed, so that two plans say the same.
fn pod_of(workload: Workload<'_>) -> Value {
    let (id, metadata) = (workload.id, &workload.template["metadata"]);
    let (api_version, kind) = match id.kind.as_str() {
        "Deployment" => ("apps/v1", "ReplicaSet"),
        "Job" | "CronJob" => ("batch/v1", "Job"),
        kind if id.api_group == "apps" => ("apps/v1", kind),
        kind => ("v1", kind),
    };
    // Policies tell a controller's pods from bare ones by this.
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": id.name, "uid": uuid::Uuid::nil().to_string(), "controller": true});
    let name = format!("{:.50}", id.name)
        .trim_end_matches(['-', '.'])
        .to_owned();
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": format!("{name}-probe"),
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
            "ownerReferences": Vec::from_iter((kind != "Pod").then_some(owner)),
        },
        "spec": workload.pod_spec(),
    });
    let added: &[(&str, &str)] = match kind {
        "ReplicaSet" => &[("pod-template-hash", "0")],
        "StatefulSet" => &[
            ("controller-revision-hash", "0"),
            ("apps.kubernetes.io/pod-index", "0"),
            ("statefulset.kubernetes.io/pod-name", &name),
        ],
        "DaemonSet" => &[
            ("controller-revision-hash", "0"),
            ("pod-template-generation", "1"),
        ],
        "Job" => &[
            ("job-name", &name),
            ("batch.kubernetes.io/job-name", &name),
            ("controller-uid", "0"),
            ("batch.kubernetes.io/controller-uid", "0"),
        ],
        _ => &[],
    };
    let labels: Value = added.iter().copied().collect();
    json_patch::merge(&mut pod, &json!({"metadata": {"labels": labels}}));
    let claims = items(&workload.body["spec"]["volumeClaimTemplates"]);
    if !claims.is_empty() {
        let names = claims.iter().map(|it| &it["metadata"]["name"]);
        let own = items(&workload.pod_spec()["volumes"]).iter();
        let own = own
            .filter(|it| names.clone().all(|name| *name != it["name"]))
            .cloned();
        let claimed = (names.clone())
            .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        let volumes: Value = claimed.chain(own).collect();
        json_patch::merge(&mut pod, &json!({"spec": {"volumes": volumes}}));
    }
    pod
}
