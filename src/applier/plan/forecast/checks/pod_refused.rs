//! The server would refuse a workload's pods. It is the judge, but for the rules that this plan changes.

use kube::core::SelectorExt;
use serde_json::Value;

use super::{Problem, quota_exceeded};
use crate::applier::plan::forecast::makers::Makers;
use crate::applier::plan::forecast::model::{Course, Forecast};
use crate::applier::plan::forecast::probe::{Probe, Probes};
use crate::kubernetes::{ApiError, Reason};
use crate::object::workload::{Workload, labels, selector};
use crate::object::{ObjectId, builtin, pod_security, resources};
use crate::plan::Check;

pub(in crate::applier::plan::forecast) const POLICY_BINDING: (&str, &str) = (
    "admissionregistration.k8s.io",
    "ValidatingAdmissionPolicyBinding",
);

/// The workloads that start pods, and those whose next pod meets another level of Pod Security.
pub(in crate::applier::plan::forecast) fn worth_a_probe(forecast: &Forecast) -> Vec<Workload<'_>> {
    let is_due = |(it, course): &(Workload<'_>, &Course)| {
        forecast.starts_pods(*it, course)
            || course.planned.is_none() && new_level(forecast, &it.id.namespace).is_some()
    };
    forecast
        .workloads()
        .filter(|it| it.0.replicas() > 0)
        .filter(is_due)
        .map(|it| it.0)
        .collect()
}

pub(in crate::applier::plan::forecast) fn check(
    makers: &Makers<'_>,
    probes: &Probes,
) -> Vec<Problem> {
    let forecast = makers.forecast;
    let workloads = forecast
        .workloads()
        .filter(|(it, course)| it.replicas() > 0 && !course.is(|it| it.is_rejected));
    let problems = workloads.filter_map(|(workload, course)| {
        let (id, starts) = (workload.id, forecast.starts_pods(workload, course));
        let said = probes.get(id).filter(|_| starts).and_then(|it| said_by_server(makers, id, it));
        let (why, cause) = (said.map(|it| (it, None)))
            .or_else(|| security(forecast, probes, workload, starts))
            .or_else(|| limits(forecast, probes, workload, starts))?;
        let message = format!("the server would refuse the pods of {id}: {why}");
        let mut rules = ["LimitRange", "ResourceQuota"].into_iter().flat_map(|it| forecast.of_kind(("", it), &id.namespace));
        let help = match rules.find(|it| it.1.is_deleted()) {
            // Its controller tries again once that is pruned, unless the run waits for the pods first.
            Some(_) if !course.is(|it| makers.awaited.contains(&*it.component)) => return None,
            Some((rule, _)) => format!("{rule} is pruned only after the pods are ready; if it is the cause, remove it in an apply of its own"),
            None if starts => "change the pods, or the rule".into(),
            None => "its running pods stay, and none could take their place; change the pods, or the rule".into(),
        };
        Some(Problem::new(Check::PodRefused, id, message).caused_by(cause.as_ref()).help(help))
    });
    problems.collect()
}

/// Its refusal, if that will still hold when the pods start.
fn said_by_server(makers: &Makers<'_>, id: &ObjectId, probe: &Probe) -> Option<String> {
    let forecast = makers.forecast;
    let refusal @ ApiError { message, .. } = probe.answer.as_ref()?.as_ref().err()?;
    let lower = message.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|it| lower.contains(it));
    let holds = if says(&[
        "cannot create resource",
        "does not support dry run",
        "exceeded quota",
    ]) {
        false
    } else if says(&["denied"]) {
        let is_about_the_probe = probe.is_stripped && says(&["account", "class"])
            || probe.is_elsewhere
                && (says(&["namespace", "kube-public"]) || has_own_labels(forecast, &id.namespace));
        // A LimitRange fills in what a policy may ask for.
        !is_about_the_probe
            && !may_change_policies(makers, id)
            && changed_limit(forecast, &id.namespace).is_none()
    } else if says(&["violates podsecurity"]) {
        !probe.is_elsewhere
            && !changes_level(forecast, &id.namespace)
            && !may_change_policies(makers, id)
    } else if says(&[
        "failed quota",
        "usage per ",
        "limit to request ratio",
        "less than or equal to",
    ]) {
        !probe.is_elsewhere
            && changed_limit(forecast, &id.namespace).is_none()
            && !may_change_policies(makers, id)
    } else {
        refusal.reason == Reason::Invalid
            || refusal.code == 403
                && refusal.reason == Reason::Other
                && !probe.is_elsewhere
                && says(&["-probe\" is forbidden"])
    };
    let without_name = ["\" is forbidden: ", "\" is invalid: "]
        .iter()
        .find_map(|it| message.split_once(it));
    holds.then(|| without_name.map_or(&**message, |it| it.1).to_owned())
}

/// A policy may admit the pod by then, or mend it.
fn may_change_policies(makers: &Makers<'_>, workload: &ObjectId) -> bool {
    let bindings = makers
        .forecast
        .of_kind(POLICY_BINDING, "")
        .filter_map(|it| it.1.after());
    let is_a_parameter = |id: &ObjectId, body: &Value| {
        bindings.clone().any(|binding| {
            let named = &binding["spec"]["paramRef"];
            named["name"] == id.name
                || selector(&named["selector"]).is_some_and(|it| it.matches(&labels(body)))
        })
    };
    makers.is_open
        || makers.forecast.changed().any(|(id, course, _)| {
            let is_a_policy = ["Policy", "Exception"]
                .iter()
                .any(|it| id.kind.ends_with(it))
                || id.api_group.ends_with("gatekeeper.sh");
            course.meanwhile().is_some_and(|it| is_a_parameter(id, it))
                || id.api_group == "admissionregistration.k8s.io"
                || !builtin::is_group(&id.api_group) && is_a_policy
                || id.is_namespace()
                    && id.name == workload.namespace
                    && makers.forecast.get(id).is_some_and(Course::exists)
        })
}

/// Policies choose namespaces by their labels.
fn has_own_labels(forecast: &Forecast, namespace: &str) -> bool {
    let body = forecast.namespace(namespace).and_then(Course::after);
    body.is_some_and(|it| labels(it).keys().any(|key| !key.starts_with("stackctl/")))
}

fn changes_level(forecast: &Forecast, namespace: &str) -> bool {
    let course = forecast.namespace(namespace).filter(|it| it.is_written());
    course.is_some_and(|it| {
        it.before().and_then(pod_security::level) != it.after().and_then(pod_security::level)
    })
}

fn new_level<'a>(forecast: &'a Forecast, namespace: &str) -> Option<&'a str> {
    pod_security::level(
        forecast
            .namespace(namespace)
            .filter(|_| changes_level(forecast, namespace))?
            .after()?,
    )
}

type Refusal = Option<(String, Option<ObjectId>)>;

/// For a namespace that the plan writes, the server's word is of how it was.
fn security(forecast: &Forecast, probes: &Probes, workload: Workload<'_>, starts: bool) -> Refusal {
    let name = &workload.id.namespace;
    let namespace = forecast.namespace(name).filter(|it| it.is_written())?;
    let (level, pod) = (
        pod_security::level(namespace.after()?)?,
        probes.pod_spec(workload),
    );
    let old = namespace
        .before()
        .and_then(pod_security::level)
        .unwrap_or_default();
    // Where the server admits what the standard forbids, it has an exemption.
    let is_admitted = probes
        .get(workload.id)
        .is_some_and(|it| matches!(it.answer, Some(Ok(_))));
    let was_outside = !pod_security::violations(old, pod).is_empty();
    let violations = pod_security::violations(level, pod);
    (!violations.is_empty() && (!was_outside || starts && !is_admitted)).then(|| {
        let why = format!(
            "namespace {name} will enforce the Pod Security level \"{level}\", and {}",
            violations.join(", ")
        );
        (why, Some(ObjectId::new("", "Namespace", "", name)))
    })
}

fn changed_limit<'a>(forecast: &'a Forecast, namespace: &str) -> Option<&'a ObjectId> {
    let mut rules = ["LimitRange", "ResourceQuota"]
        .into_iter()
        .flat_map(|it| forecast.of_kind(("", it), namespace));
    rules.find(|it| it.1.is_written()).map(|it| it.0)
}

/// LimitRanges and quotas. The server refuses any pod of a full quota, so it cannot say whether one could fit.
fn limits(forecast: &Forecast, probes: &Probes, workload: Workload<'_>, starts: bool) -> Refusal {
    let namespace = &workload.id.namespace;
    let cause = changed_limit(forecast, namespace);
    if !forecast.knows_all("LimitRange", namespace) || cause.is_none() && !starts {
        return None;
    }
    let judge = |side: fn(&Course) -> Option<&Value>| {
        let [ranges, quotas] = ["LimitRange", "ResourceQuota"].map(|kind| {
            Vec::from_iter(
                forecast
                    .of_kind(("", kind), namespace)
                    .filter_map(|it| side(it.1)),
            )
        });
        let written = if cause.is_some() {
            workload.pod_spec()
        } else {
            probes.pod_spec(workload)
        };
        let pod = resources::with_defaults(written, &ranges);
        let rules = || {
            resources::out_of_range(&pod, &ranges).or_else(|| {
                quotas
                    .iter()
                    .find_map(|it| quota_exceeded::unstated(it, &pod))
            })
        };
        cause.and_then(|_| rules()).or_else(|| {
            quotas
                .iter()
                .find_map(|it| quota_exceeded::too_large(it, &pod))
        })
    };
    let why = judge(Course::meanwhile).filter(|_| starts || judge(Course::before).is_none())?;
    Some((why, cause.cloned()))
}
