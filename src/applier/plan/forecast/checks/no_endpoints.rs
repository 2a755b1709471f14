//! A Service that selects pods now would select none.

use serde_json::Value;

use super::Problem;
use crate::applier::plan::forecast::makers::Makers;
use crate::applier::plan::forecast::model::Forecast;
use crate::object::ObjectId;
use crate::object::workload::{Labels, Workload, labels, texts};
use crate::plan::Check;

/// A live pod's labels, now and once its workload has been changed or deleted.
struct Pod<'a> {
    now: Labels,
    then: Option<Labels>,
    changed_by: Option<&'a ObjectId>,
}

pub(in crate::applier::plan::forecast) fn check(makers: &Makers<'_>) -> Vec<Problem> {
    let forecast = makers.forecast;
    if makers.is_open || forecast.changes_custom_resources() {
        return Vec::new();
    }
    let services = forecast
        .all()
        .filter(|(id, it)| id.is("", "Service") && it.exists() && !it.is(|it| it.is_rejected));
    let services = Vec::from_iter(services);
    let mut problems = Vec::new();
    for services in services.chunk_by(|one, other| one.0.namespace == other.0.namespace) {
        let namespace = &services[0].0.namespace;
        let pods = Vec::from_iter(
            forecast
                .pods(namespace)
                .map(|it| foresee(forecast, namespace, it)),
        );
        let workloads = forecast
            .workloads()
            .filter(|it| it.0.id.namespace == *namespace);
        let templates = Vec::from_iter(workloads.map(|it| labels(it.0.template)));
        for (id, course) in services {
            let [old, new] = [course.before(), course.after()].map(|it| {
                it.map(|it| texts(&it["spec"]["selector"]))
                    .unwrap_or_default()
            });
            let selected = Vec::from_iter(pods.iter().filter(|it| selects(&old, &it.now)));
            let mut future = pods.iter().flat_map(|it| &it.then).chain(&templates);
            if selected.is_empty() || new.is_empty() || future.any(|it| selects(&new, it)) {
                continue;
            }
            let cause = selected.iter().find_map(|it| it.changed_by);
            let selector =
                Vec::from_iter(new.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
            let message = format!("{id} would select no pod: none will have the labels {selector}");
            let nearest = selected.iter().find_map(|it| it.then.as_ref()).map(|then| {
                let own = new
                    .keys()
                    .filter_map(|key| Some(format!("{key}={}", then.get(key)?)));
                Vec::from_iter(own).join(",")
            });
            let help = match nearest.filter(|it| !it.is_empty()) {
                Some(labels) => format!("the pods that it selects now will have {labels}"),
                None => {
                    "give its selector the labels of a workload's pods, or remove it too".into()
                }
            };
            problems.push(
                Problem::new(Check::NoEndpoints, id, message)
                    .caused_by(cause)
                    .help(help),
            );
        }
    }
    problems
}

fn selects(selector: &Labels, labels: &Labels) -> bool {
    !selector.is_empty() && selector.iter().all(|(key, it)| labels.get(key) == Some(it))
}

/// Its successor gets the labels again that controllers have added to it.
fn foresee<'a>(forecast: &'a Forecast, namespace: &str, pod: &Value) -> Pod<'a> {
    let now = labels(pod);
    let changed = forecast
        .changed()
        .filter(|it| it.0.namespace == namespace && it.0.is_workload());
    let mut changed =
        changed.filter_map(|(id, course, _)| Some((Workload::of(id, course.before()?)?, course)));
    let Some((old, course)) = changed.find(|it| it.0.selects(pod)) else {
        return Pod {
            then: Some(now.clone()),
            now,
            changed_by: None,
        };
    };
    let then = course
        .after()
        .and_then(|it| Workload::of(old.id, it))
        .map(|new| {
            let (mut added, written) = (now.clone(), labels(old.template));
            added.retain(|key, _| !written.contains_key(key));
            added.extend(labels(new.template));
            added
        });
    Pod {
        now,
        then,
        changed_by: Some(old.id),
    }
}
