//! An object would be pruned that a remaining workload uses.

use std::collections::BTreeMap;

use super::Problem;
use crate::applier::plan::forecast::model::{Course, Forecast};
use crate::object::references;
use crate::plan::{Check, listed};

pub(in crate::applier::plan::forecast) fn check(forecast: &Forecast) -> Vec<Problem> {
    if !forecast.all().any(|(_, it)| it.is_deleted()) {
        return Vec::new();
    }
    let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let operators_may_act = forecast.changes_custom_resources();
    for (workload, course) in forecast.workloads() {
        let is_an_operators = !workload.body["metadata"]["ownerReferences"][0].is_null();
        if course.is(|it| it.is_hook) || is_an_operators && operators_may_act {
            continue;
        }
        for reference in references::of(workload.id, workload.body) {
            if !reference.is_optional
                && forecast
                    .get(&reference.target)
                    .is_some_and(Course::is_deleted)
            {
                users.entry(reference.target).or_default().push(workload.id);
            }
        }
    }
    let problem = |(id, mut users): (_, Vec<_>)| {
        users.dedup();
        let users = listed(users).unwrap_or_default();
        let message = format!("{id} has left the stack, and is kept because it is used by {users}");
        Problem::new(Check::StillInUse, &id, message).help(
            "put it back, or take it out of those pods; the first apply after that deletes it",
        )
    };
    users.into_iter().map(problem).collect()
}
