//! The registry says that it has no such image, or none for the nodes' architecture.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{Problem, unschedulable};
use crate::applier::plan::forecast::model::{Course, Forecast};
use crate::applier::plan::forecast::probe::Probes;
use crate::fetch::image::{Image, Presence};
use crate::object::workload::{self, Workload, containers, items};
use crate::object::{ObjectId, references};
use crate::plan::Check;
use crate::stack::StandIns;

/// Istio's name for the image that its webhook fills in.
const PLACEHOLDER: &str = "auto";

/// Those that are new to the cluster, each with the Docker configurations that its pods may use.
pub(in crate::applier::plan::forecast) fn new_images(
    forecast: &Forecast,
    probes: &Probes,
    is_ignored: impl Fn(&ObjectId) -> bool,
) -> BTreeMap<Image, Vec<Value>> {
    let live = forecast
        .all()
        .filter(|it| it.0.is_workload())
        .filter_map(|(id, it)| Workload::of(id, it.before()?));
    let pulled = forecast
        .nodes()
        .flat_map(|it| items(&it["status"]["images"]))
        .flat_map(|it| items(&it["names"]));
    let known: BTreeSet<_> = live
        .flat_map(|it| workload::images(it.pod_spec()))
        .chain(pulled.filter_map(Value::as_str))
        .collect();
    let known: BTreeSet<_> = known.into_iter().filter_map(Image::parse).collect();
    let mut new: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (workload, _, image) in
        pulls(forecast, probes).filter(|it| !known.contains(&it.2) && !is_ignored(it.0.id))
    {
        let secrets = items(&probes.pod_spec(workload)["imagePullSecrets"]).iter();
        new.entry(image).or_default().extend(secrets.map(|it| {
            let id = ObjectId::new(
                "",
                "Secret",
                &workload.id.namespace,
                it["name"].as_str().unwrap_or_default(),
            );
            docker_configuration(&id, forecast.get(&id)).unwrap_or_default()
        }));
    }
    new
}

fn docker_configuration(id: &ObjectId, secret: Option<&Course>) -> Option<Value> {
    let data = references::data(id, secret?.meanwhile()?);
    serde_json::from_slice(
        &STANDARD
            .decode(data.get(".dockerconfigjson")?.as_str()?)
            .ok()?,
    )
    .ok()
}

/// `nodes_may_come` is whether the cluster may get nodes of another architecture.
pub(in crate::applier::plan::forecast) fn check(
    forecast: &Forecast,
    probes: &Probes,
    found: &BTreeMap<Image, Presence>,
    nodes_may_come: bool,
) -> Vec<Problem> {
    let problems = pulls(forecast, probes).filter_map(|(workload, written, image)| {
        let id = workload.id;
        let problem = |why: String| {
            Problem::new(
                Check::ImageNotFound,
                id,
                format!("{id} uses the image {written}, {why}"),
            )
        };
        match found.get(&image)? {
            Presence::Missing(tags) => Some(
                problem("which its registry does not have".into()).suggest(&image.reference, tags),
            ),
            Presence::Present(built) => {
                let nodes = forecast
                    .nodes()
                    .filter(|it| unschedulable::may_run_on(it, probes.pod_spec(workload)));
                let needed: BTreeSet<_> = nodes
                    .map(|it| {
                        it["status"]["nodeInfo"]["architecture"]
                            .as_str()
                            .unwrap_or_default()
                    })
                    .collect();
                let is_foreign = !nodes_may_come
                    && needed
                        .iter()
                        .all(|it| !it.is_empty() && !built.contains(*it));
                let (built, needed) = (crate::plan::listed(built)?, crate::plan::listed(needed)?);
                is_foreign.then(|| {
                    problem(format!(
                        "which is built for {built}, and its nodes are {needed}"
                    ))
                })
            }
        }
    });
    let mut problems = Vec::from_iter(problems);
    problems.dedup_by(|one, other| one.diagnostic == other.diagnostic);
    problems
}

fn pulls<'a>(
    forecast: &'a Forecast,
    probes: &'a Probes,
) -> impl Iterator<Item = (Workload<'a>, &'a str, Image)> {
    let starting = forecast.workloads().filter(|(it, course)| {
        forecast.nodes().next().is_some() && forecast.starts_pods(*it, course)
    });
    starting.flat_map(|(workload, course)| {
        let has_stand_ins = course.is(|it| it.has_stand_ins);
        let pulling =
            containers(probes.pod_spec(workload)).filter(|it| it["imagePullPolicy"] != "Never");
        let written = pulling
            .filter_map(|it| it["image"].as_str())
            .filter(|it| *it != PLACEHOLDER)
            .filter(move |it| !(has_stand_ins && StandIns::appear_in(it)));
        written.filter_map(move |it| Some((workload, it, Image::parse(it)?)))
    })
}
