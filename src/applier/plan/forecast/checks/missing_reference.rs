//! An object names another, or a key or a port of it, that neither exists nor is being made.

use serde_json::Value;

use super::Problem;
use crate::applier::plan::forecast::makers::Makers;
use crate::applier::plan::forecast::model::{Course, Forecast};
use crate::applier::plan::model::Phase;
use crate::object::ObjectId;
use crate::object::references::{self, ADMITTED_WITH, Reference};
use crate::object::workload::{Workload, containers, items, labels, texts};
use crate::plan::Check;

/// The objects whose references count, each with whether this run puts them all to use.
pub(in crate::applier::plan::forecast) fn users(
    forecast: &Forecast,
) -> impl Iterator<Item = (&ObjectId, &Value, bool)> {
    let workloads = forecast
        .workloads()
        .filter(|it| !it.1.is(|it| it.is_rejected));
    let workloads =
        workloads.map(|(it, course)| (it.id, it.body, forecast.starts_pods(it, course)));
    let others = forecast
        .all()
        .filter(|(id, it)| id.may_refer() && !id.is_workload() && !it.is(|it| it.is_rejected));
    // A claim that exists has no more use for its class.
    let others = others.filter(|(id, it)| id.kind != "PersistentVolumeClaim" || !it.exists());
    workloads.chain(others.filter_map(|(id, it)| Some((id, it.after()?, it.is_written()))))
}

pub(in crate::applier::plan::forecast) fn check(makers: &Makers<'_>) -> Vec<Problem> {
    let forecast = makers.forecast;
    let mut problems: Vec<Problem> = Vec::new();
    for (id, body, is_fresh) in users(forecast) {
        let start = problems.len();
        for reference in references::of(id, body).iter().filter(|it| !it.is_optional) {
            let is_touched = forecast
                .get(&reference.target)
                .is_some_and(|it| it.planned.is_some());
            let found = (is_fresh || is_touched)
                .then(|| judge(makers, id, reference, is_fresh))
                .flatten();
            let is_said = |new: &Problem| {
                problems[start..]
                    .iter()
                    .any(|it| it.diagnostic.message == new.diagnostic.message)
            };
            let found = found.filter(|it| !is_said(it));
            problems.extend(found.and_then(|it| as_refusal(it, body, reference)));
        }
    }
    problems.extend(target_ports(makers));
    problems
}

fn judge(
    makers: &Makers<'_>,
    user: &ObjectId,
    reference: &Reference,
    is_fresh: bool,
) -> Option<Problem> {
    let (forecast, target) = (makers.forecast, &reference.target);
    let problem =
        |what: String| Problem::new(Check::MissingReference, user, format!("{user} uses {what}"));
    let Some(course) = forecast.get(target) else {
        let is_missing = forecast.lacks(target)
            && !has_volumes(forecast, target)
            && !makers.may_make(user, target, None);
        return is_missing.then(|| Problem {
            missing: Some(target.clone()),
            ..problem(format!("{target}, which neither exists nor is being made"))
        });
    };
    // What a workload uses is not pruned.
    if course.is_deleted() && !user.is_workload() {
        return Some(problem(format!("{target}, which this plan deletes")).caused_by(Some(target)));
    }
    if let Some((when, remedy)) = comes_too_late(makers, user, course) {
        return Some(problem(format!("{target}, which is made only {when}")).help(remedy));
    }
    let part = reference.part.as_ref()?;
    let parts = references::parts(target, course.meanwhile()?);
    let had_it = course
        .before()
        .is_some_and(|it| references::parts(target, it).contains(part));
    let is_alias = course.meanwhile()?["spec"]["type"] == "ExternalName";
    if parts.contains(part)
        || is_alias
        || !is_fresh && !had_it
        || makers.may_make(user, target, Some(part))
    {
        return None;
    }
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), str::to_owned);
    let noun = if target.is_config() { "key" } else { "port" };
    let fate = if had_it {
        "this plan takes away"
    } else {
        "it does not have"
    };
    let lacking = problem(format!(
        "the {noun} `{}` of {target}, which {fate}",
        text(part)
    ));
    Some(
        lacking
            .caused_by(had_it.then_some(target))
            .suggest(&text(part), parts.iter().map(text)),
    )
}

/// Volumes that somebody has made by hand name a class, and need no object for it. Unless all are known, one may.
fn has_volumes(forecast: &Forecast, class: &ObjectId) -> bool {
    let mut volumes = forecast
        .of_kind(("", "PersistentVolume"), "")
        .filter_map(|(_, it)| it.after());
    class.kind == "StorageClass"
        && (!forecast.knows_all("PersistentVolume", "")
            || volumes.any(|it| it["spec"]["storageClassName"] == class.name))
}

/// When it is made, if the run first waits for the pods that need it, and what to do about that.
fn comes_too_late(
    makers: &Makers<'_>,
    user: &ObjectId,
    target: &Course,
) -> Option<(String, String)> {
    let made = target
        .planned
        .as_ref()
        .filter(|_| !target.exists() && user.makes_pods())?;
    let own = makers.forecast.get(user)?.planned.as_ref()?;
    let maker = &made.component;
    if *maker == own.component {
        return (matches!(own.phase, Phase::OwnPreHooks | Phase::PreHooks)
            && made.phase > own.phase)
            .then(|| {
                (
                    "after this hook has run".into(),
                    "make it a hook too, with a lower weight".into(),
                )
            });
    }
    (makers.awaited.contains(&*own.component) && makers.follows(maker, &own.component)).then(|| {
        (
            format!("by `{maker}`, which waits for these pods"),
            format!(
                "move it to `{}`, or to a component that comes before",
                own.component
            ),
        )
    })
}

/// Without its account or its class, the server refuses a pod. That is no matter if none is wanted.
fn as_refusal(problem: Problem, body: &Value, reference: &Reference) -> Option<Problem> {
    if ADMITTED_WITH.iter().all(|it| it.2 != reference.target.kind) {
        return Some(problem);
    }
    let wants_pods = Workload::of(&problem.object, body)?.replicas() > 0;
    let mut diagnostic = problem.diagnostic.clone();
    diagnostic.severity = crate::diagnostic::Severity::Error;
    diagnostic.message += ", so the server would refuse its pods";
    wants_pods.then_some(Problem {
        check: Check::PodRefused,
        diagnostic,
        ..problem
    })
}

/// A Service that sends its traffic to a port by name, where none of its pods has one of that name.
fn target_ports(makers: &Makers<'_>) -> Vec<Problem> {
    let (forecast, mut problems) = (makers.forecast, Vec::new());
    let services = forecast
        .all()
        .filter(|(id, it)| id.is("", "Service") && !it.is(|it| it.is_rejected));
    let workloads = Vec::from_iter(
        forecast
            .workloads()
            .map(|(it, course)| (it, course, labels(it.template))),
    );
    for (id, course, service) in services.filter_map(|(id, it)| Some((id, it, it.after()?))) {
        let selector = texts(&service["spec"]["selector"]);
        let named = items(&service["spec"]["ports"])
            .iter()
            .filter_map(|it| it["targetPort"].as_str());
        for wanted in named
            .filter(|_| !selector.is_empty() && forecast.knows_all("Deployment", &id.namespace))
        {
            let selected = Vec::from_iter(workloads.iter().filter(|(it, _, labels)| {
                it.id.namespace == id.namespace
                    && selector.iter().all(|(key, it)| labels.get(key) == Some(it))
            }));
            let names = Vec::from_iter(selected.iter().flat_map(|it| port_names(it.0.pod_spec())));
            // A running pod has the ports that a webhook adds, too.
            let is_injected = forecast.pods(&id.namespace).any(|pod| {
                port_names(&pod["spec"]).any(|it| it == wanted)
                    && selected
                        .iter()
                        .any(|it| it.0.selects(pod) && !had_port(it.0.id, it.1, wanted))
            });
            let loser = selected
                .iter()
                .find(|it| had_port(it.0.id, it.1, wanted))
                .map(|it| it.0.id);
            if !selected.is_empty()
                && !names.contains(&wanted)
                && !is_injected
                && (course.is_written() || loser.is_some())
            {
                let message = format!(
                    "{id} sends traffic to the port `{wanted}`, which none of its pods has"
                );
                problems.push(
                    Problem::new(Check::MissingReference, id, message)
                        .caused_by(loser)
                        .suggest(wanted, names),
                );
            }
        }
    }
    problems
}

fn had_port(id: &ObjectId, course: &Course, name: &str) -> bool {
    let old = course.before().and_then(|it| Workload::of(id, it));
    old.is_some_and(|it| port_names(it.pod_spec()).any(|it| it == name))
}

fn port_names(pod_spec: &Value) -> impl Iterator<Item = &str> {
    containers(pod_spec)
        .flat_map(|it| items(&it["ports"]))
        .filter_map(|it| it["name"].as_str())
}
