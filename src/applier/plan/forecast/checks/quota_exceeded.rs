//! All the replicas together, or a rollout's surge, do not fit into a ResourceQuota.

use serde_json::Value;

use super::Problem;
use crate::applier::plan::forecast::model::{Course, Forecast};
use crate::applier::plan::forecast::probe::Probes;
use crate::object::ObjectId;
use crate::object::resources::{self, Amounts, exceeds, shown};
use crate::object::workload::{Workload, containers};
use crate::plan::Check;

/// What one workload that starts pods takes of one resource.
struct Demand<'a> {
    workload: Workload<'a>,
    /// By its pods that exist.
    held: f64,
    each: f64,
    /// It must start a new pod before it may stop an old one.
    needs_surge: bool,
}

impl Demand<'_> {
    fn total(&self) -> f64 {
        self.each * self.workload.replicas() as f64
    }

    /// Jobs come and go, so they need not all fit at once.
    fn lasts(&self) -> bool {
        self.workload.id.api_group != "batch"
    }
}

pub(in crate::applier::plan::forecast) fn check(
    forecast: &Forecast,
    probes: &Probes,
) -> Vec<Problem> {
    let quotas = forecast
        .all()
        .filter(|(id, _)| id.is("", "ResourceQuota") && forecast.knows_all("Pod", &id.namespace));
    let mut problems = Vec::new();
    for (id, course) in quotas {
        let hard = course.meanwhile().map(bounds).unwrap_or_default();
        let found = hard
            .iter()
            .map(|(resource, most)| judge(forecast, probes, (id, course), resource, *most));
        problems.extend(found.flatten().take(1));
    }
    problems
}

fn judge(
    forecast: &Forecast,
    probes: &Probes,
    (id, quota): (&ObjectId, &Course),
    resource: &str,
    most: f64,
) -> Option<Problem> {
    let (pods, ranges) = (
        forecast.pods(&id.namespace),
        forecast.rules("LimitRange", &id.namespace),
    );
    let used: f64 = pods.clone().map(|it| usage(&it["spec"], resource)).sum();
    let starting = forecast.workloads().filter(|(it, course)| {
        it.id.namespace == id.namespace && forecast.starts_pods(*it, course)
    });
    let demands = Vec::from_iter(starting.map(|(workload, course)| {
        let old = course.before().and_then(|it| Workload::of(workload.id, it));
        let own = pods
            .clone()
            .filter(|pod| old.is_some_and(|it| it.selects(pod)));
        let held: f64 = own.map(|it| usage(&it["spec"], resource)).sum();
        let rolls = course.is(|it| it.rolls) || forecast.restarted.contains(workload.id);
        Demand {
            workload,
            held,
            each: usage(
                &resources::with_defaults(probes.pod_spec(workload), &ranges),
                resource,
            ),
            needs_surge: rolls
                && held > 0.0
                && workload.replicas() > 0
                && workload.most_unavailable() == Some(0),
        }
    }));
    let lasting = demands.iter().filter(|it| it.lasts());
    let settled = used + lasting.clone().map(|it| it.total() - it.held).sum::<f64>();
    let problem = |object: &ObjectId, what: String, needed: f64| {
        let (needed, most) = (shown(resource, needed), shown(resource, most));
        let message =
            format!("{what} {resource} in the namespace to {needed}, and {id} allows {most}");
        Some(
            Problem::new(Check::QuotaExceeded, object, message)
                .caused_by(quota.is_written().then_some(id)),
        )
    };
    // A single pod that could never fit is refused.
    if demands.iter().any(|it| exceeds(it.each, most)) {
        return None;
    }
    if exceeds(settled, most) {
        let growing = lasting
            .filter(|it| it.total() > 0.0)
            .max_by(|one, other| (one.total() - one.held).total_cmp(&(other.total() - other.held)));
        let is_lowered = quota.is_written()
            && quota
                .before()
                .is_none_or(|it| bounds(it).get(resource) != Some(&most));
        let found = match growing.map(|it| it.workload) {
            Some(it) => problem(
                it.id,
                format!(
                    "with {} at {} replicas, the pods bring",
                    it.id,
                    it.replicas()
                ),
                settled,
            ),
            None => {
                problem(id, "the pods that run now bring".into(), settled).filter(|_| is_lowered)
            }
        };
        return Some(found?.help("ask for less, run fewer replicas, or raise the quota"));
    }
    demands.iter().find_map(|demand| {
        let Demand {
            workload,
            each,
            held,
            ..
        } = *demand;
        // The first new pod runs beside all old ones, and the last beside one.
        let old_each = held
            / pods
                .clone()
                .filter(|it| workload.selects(it))
                .count()
                .max(1) as f64;
        let peak = match demand.lasts() {
            true => (settled + old_each)
                .max(settled - demand.total() + old_each * workload.replicas() as f64 + each),
            false => settled.min(used) - held + each,
        };
        let (what, help) = match demand.lasts() {
            true => (
                "the extra pod that the rollout of",
                "raise the quota, or set `maxUnavailable: 1` in its strategy",
            ),
            false => ("the pod that", "ask for less, or raise the quota"),
        };
        let does_not_fit = exceeds(peak, most)
            && (demand.needs_surge || !demand.lasts() && workload.replicas() > 0 && each > 0.0);
        Some(
            problem(
                workload.id,
                format!("{what} {} starts brings", workload.id),
                peak,
            )
            .filter(|_| does_not_fit)?
            .help(help),
        )
    })
}

/// None for a quota that counts only some pods.
fn bounds(quota: &Value) -> Amounts {
    let spec = &quota["spec"];
    match spec["scopes"][0].is_null() && spec["scopeSelector"].is_null() {
        true => resources::amounts(&spec["hard"]),
        false => Amounts::new(),
    }
}

/// A quota's name for a resource, as `requests` or `limits` and a container's name for it.
fn split(resource: &str) -> (&str, &str) {
    (resource
        .split_once('.')
        .filter(|it| it.0 == "limits" || it.0 == "requests"))
    .unwrap_or(("requests", resource))
}

fn usage(pod_spec: &Value, resource: &str) -> f64 {
    match split(resource) {
        (_, "pods" | "count/pods") => 1.0,
        (side, name) => resources::of_pod(pod_spec, side)
            .get(name)
            .copied()
            .unwrap_or_default(),
    }
}

/// Why the quota would refuse the pod, even if it were the only one.
pub(super) fn too_large(quota: &Value, pod_spec: &Value) -> Option<String> {
    let name = quota["metadata"]["name"].as_str()?;
    bounds(quota).into_iter().find_map(|(resource, most)| {
        let needed = Some(usage(pod_spec, &resource)).filter(|it| exceeds(*it, most))?;
        let [needed, most] = [needed, most].map(|it| shown(&resource, it));
        Some(format!(
            "one pod needs {needed} of {resource}, and the quota {name} allows {most} in all"
        ))
    })
}

/// A quota for CPU or memory takes only pods whose containers all state theirs.
pub(super) fn unstated(quota: &Value, pod_spec: &Value) -> Option<String> {
    let name = quota["metadata"]["name"].as_str()?;
    bounds(quota).into_keys().find_map(|resource| {
        let (side, own) = Some(split(&resource)).filter(|it| it.1 == "cpu" || it.1 == "memory")?;
        let silent =
            containers(pod_spec).find(|it| !resources::of_container(it, side).contains_key(own))?;
        let container = silent["name"]
            .as_str()
            .filter(|_| pod_spec["resources"].is_null())?;
        Some(format!(
            "the quota {name} needs {side}.{own}, which container {container} does not set"
        ))
    })
}
