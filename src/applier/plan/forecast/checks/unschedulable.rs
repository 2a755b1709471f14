//! No node, and no pool that can grow, fits a pod. What other pods hold now does not count: they may go.

use std::collections::BTreeSet;

use kube::core::SelectorExt;
use serde_json::Value;

use super::Problem;
use crate::applier::plan::forecast::makers::Makers;
use crate::applier::plan::forecast::model::Course;
use crate::applier::plan::forecast::probe::Probes;
use crate::catalog::is_near;
use crate::object::resources::{self, exceeds, shown};
use crate::object::workload::{self, Labels, Workload, items, labels, texts};
use crate::plan::Check;

/// A node loses these by itself, once it and its network are up.
const PASSING_TAINTS: [&str; 4] = [
    "not-ready",
    "unreachable",
    "uninitialized",
    "network-unavailable",
];

/// `pools` are the labels of those that can grow.
pub(in crate::applier::plan::forecast) fn check(
    makers: &Makers<'_>,
    probes: &Probes,
    pools: &[Labels],
) -> Vec<Problem> {
    let forecast = makers.forecast;
    let nodes = Vec::from_iter(forecast.nodes());
    if nodes.is_empty() || makers.may_change_nodes() {
        return Vec::new();
    }
    // A DaemonSet that fits no node wants no pod, and one that is new may offer devices.
    let adds_daemons = forecast
        .changed()
        .any(|(id, course, _)| id.kind == "DaemonSet" && !course.exists());
    let starting = forecast.workloads().filter(|(it, course)| {
        it.id.kind != "DaemonSet" && it.replicas() > 0 && forecast.starts_pods(*it, course)
    });
    let problems = starting.filter_map(|(workload, course)| {
        let pod = probes.pod_spec(workload);
        let is_scheduled_here = pod["schedulerName"]
            .as_str()
            .is_none_or(|it| it == "default-scheduler")
            && pod["nodeName"].is_null();
        if !is_scheduled_here || pools.iter().any(|it| pool_may_fit(it, pod)) {
            return None;
        }
        let (fitting, unfit): (Vec<_>, Vec<_>) = nodes
            .iter()
            .map(|it| (*it, objection(it, pod, adds_daemons)))
            .partition(|it| it.1.is_none());
        let problem = |why: String| {
            Problem::new(
                Check::Unschedulable,
                workload.id,
                format!("no node can take {why}"),
            )
        };
        if !fitting.is_empty() {
            return crowding(workload, course, pod, fitting.iter().map(|it| it.0)).map(problem);
        }
        // The nodes that came closest say the most.
        let furthest = unfit.iter().filter_map(|it| Some(it.1.as_ref()?.0)).max()?;
        let reasons: BTreeSet<_> = unfit
            .into_iter()
            .filter_map(|it| it.1)
            .filter(|it| it.0 == furthest)
            .map(|it| it.1)
            .collect();
        let found = problem(format!(
            "the pods of {}: {}",
            workload.id,
            crate::plan::listed(reasons)?
        ));
        let all = Vec::from_iter(nodes.iter().flat_map(|it| labels(it)));
        Some(
            match texts(&pod["nodeSelector"])
                .into_iter()
                .find(|it| !all.contains(it))
            {
                Some((key, value)) if all.iter().any(|it| it.0 == key) => {
                    found.suggest(&value, all.iter().filter(|it| it.0 == key).map(|it| &it.1))
                }
                Some((key, _)) => found.suggest(
                    &key,
                    all.iter().map(|it| &it.0).filter(|it| is_near(&key, it)),
                ),
                None => found,
            },
        )
    });
    problems.collect()
}

/// Whether the pod's selector, affinity and tolerations let it onto the node.
pub(super) fn may_run_on(node: &Value, pod: &Value) -> bool {
    objection(node, pod, true).is_none_or(|it| it.0 == Test::Size)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Labels,
    Taints,
    Size,
}

fn objection(node: &Value, pod: &Value, may_gain_devices: bool) -> Option<(Test, String)> {
    let own = labels(node);
    if let Some((key, value)) = texts(&pod["nodeSelector"])
        .iter()
        .find(|(key, it)| own.get(*key) != Some(it))
    {
        return Some((
            Test::Labels,
            format!("they need the node label {key}={value}"),
        ));
    }
    let name = node["metadata"]["name"].as_str();
    let meets = |term: &Value| {
        items(&term["matchExpressions"]).iter().all(|it| {
            holds(
                it,
                own.get(it["key"].as_str().unwrap_or_default())
                    .map(String::as_str),
            )
        }) && items(&term["matchFields"]).iter().all(|it| holds(it, name))
    };
    if !terms(pod).is_empty() && !terms(pod).iter().any(meets) {
        return Some((Test::Labels, "their node affinity matches none".into()));
    }
    if let Some(taint) = items(&node["spec"]["taints"])
        .iter()
        .find(|it| repels(it, pod))
    {
        return Some((
            Test::Taints,
            format!("they do not tolerate the taint {}", taint["key"].as_str()?),
        ));
    }
    let allocatable = resources::amounts(&node["status"]["allocatable"]);
    resources::of_pod(pod, "requests")
        .into_iter()
        .find_map(|(resource, amount)| {
            let most = allocatable
                .get(&resource)
                .copied()
                .or((!may_gain_devices).then_some(0.0))?;
            let [asked, offered] = [amount, most].map(|it| shown(&resource, it));
            exceeds(amount, most).then(|| {
                (
                    Test::Size,
                    format!("their {resource} request is {asked}, and a node has {offered}"),
                )
            })
        })
}

fn terms(pod: &Value) -> &[Value] {
    items(
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
    )
}

fn holds(requirement: &Value, label: Option<&str>) -> bool {
    let values = items(&requirement["values"]);
    let is_listed = label.is_some_and(|it| values.contains(&it.into()));
    let numbers = [label, requirement["values"][0].as_str()].map(|it| it?.parse::<i64>().ok());
    match (requirement["operator"].as_str(), numbers) {
        (Some("In"), _) => is_listed,
        (Some("NotIn"), _) => !is_listed,
        (Some("Exists"), _) => label.is_some(),
        (Some("DoesNotExist"), _) => label.is_none(),
        (Some("Gt"), [Some(own), Some(bound)]) => own > bound,
        (Some("Lt"), [Some(own), Some(bound)]) => own < bound,
        _ => false,
    }
}

fn repels(taint: &Value, pod: &Value) -> bool {
    let text = |it: &Value, key: &str| it[key].as_str().unwrap_or_default().to_owned();
    let tolerates = |toleration: &Value| {
        let covers = |key| text(toleration, key).is_empty() || toleration[key] == taint[key];
        covers("key")
            && covers("effect")
            && (toleration["operator"] == "Exists"
                || text(toleration, "value") == text(taint, "value")
                    && toleration["key"] == taint["key"])
    };
    taint["effect"] != "PreferNoSchedule"
        && !PASSING_TAINTS
            .iter()
            .any(|it| text(taint, "key").ends_with(it))
        && !items(&pod["tolerations"]).iter().any(tolerates)
}

/// Only its own labels are known. The cloud adds more, with a domain in their names, or AKS's `agentpool`.
fn pool_may_fit(pool: &Labels, pod: &Value) -> bool {
    let is_unknown =
        |key: &str| !pool.contains_key(key) && (key.contains('/') || key == "agentpool");
    let may_hold = |it: &Value| {
        let key = it["key"].as_str().unwrap_or_default();
        is_unknown(key) || holds(it, pool.get(key).map(String::as_str))
    };
    texts(&pod["nodeSelector"])
        .iter()
        .all(|(key, it)| is_unknown(key) || pool.get(key) == Some(it))
        && (terms(pod).is_empty()
            || terms(pod)
                .iter()
                .any(|it| items(&it["matchExpressions"]).iter().all(may_hold)))
}

/// For pods that keep away from each other: there are fewer places than pods.
fn crowding<'a>(
    workload: Workload<'_>,
    course: &Course,
    pod: &Value,
    nodes: impl Iterator<Item = &'a Value> + Clone,
) -> Option<String> {
    let rules = items(
        &pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"],
    );
    let old = course.before().and_then(|it| Workload::of(workload.id, it));
    rules
        .iter()
        .filter(|it| {
            workload.id.rolls_its_pods()
                && it["namespaces"][0].is_null()
                && it["namespaceSelector"].is_null()
        })
        .find_map(|rule| {
            let selector = workload::selector(&rule["labelSelector"])
                .filter(|it| it.matches(&labels(workload.template)))?;
            let key = rule["topologyKey"].as_str()?;
            let places: Option<BTreeSet<_>> = nodes
                .clone()
                .map(|it| it["metadata"]["labels"][key].as_str())
                .collect();
            let (places, replicas, id) = (places?.len() as u64, workload.replicas(), workload.id);
            let surges = (course.planned.is_none() || course.is(|it| it.rolls))
                && workload.most_unavailable() == Some(0)
                && rule["matchLabelKeys"].is_null()
                && old.is_some_and(|it| {
                    it.replicas() >= replicas && selector.matches(&labels(it.template))
                });
            let what = match places.cmp(&replicas) {
                std::cmp::Ordering::Less => format!("all {replicas} pods of {id}"),
                std::cmp::Ordering::Equal if surges => {
                    format!("the extra pod that the rollout of {id} starts")
                }
                _ => return None,
            };
            Some(format!(
                "{what}: their anti-affinity allows one for each {key}, and so {places} in all"
            ))
        })
}
