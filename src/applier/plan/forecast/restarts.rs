//! Which workloads restart: for a change of their own, or to see their config's. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;

use super::model::{Course, Forecast};
use crate::applier::plan::model::{Action, ComponentPlan, Consumer, UnitAction};
use crate::applier::store::inventory::Inventory;
use crate::applier::store::record::Origin;
use crate::object::ObjectId;
use crate::object::references::{self, Reading, Reference};
use crate::object::workload::Workload;
use crate::plan::Restart;
use crate::stack::{self, Cluster, RestartPolicy};

pub(super) struct Restarts<'a> {
    pub forecast: &'a Forecast,
    pub cluster: &'a Cluster,
    pub inventory: &'a Inventory,
}

impl Restarts<'_> {
    /// Gives the workloads that restart only for their config's sake.
    pub(super) fn plan(&self, plans: &mut [&mut ComponentPlan]) -> BTreeSet<ObjectId> {
        let mut restarted = BTreeSet::new();
        for (workload, course) in self
            .forecast
            .workloads()
            .filter(|it| it.0.id.rolls_its_pods())
        {
            let Some((owner, origin)) = self.owner(workload.id, course, plans) else {
                continue;
            };
            let rolls = course.is(|it| it.rolls);
            if rolls && let Some(own) = position(plans, &owner) {
                plans[own].restarts.extend(restart(workload, course, None));
            }
            for (config, changed_by) in self.unseen_changes(workload, course, &owner) {
                let is_pruned = self.forecast.get(&config).is_some_and(Course::is_deleted);
                let (own, cause) = (position(plans, &owner), position(plans, &changed_by));
                let follower =
                    own.filter(|own| !is_pruned && cause.is_none_or(|it| follow(plans, *own, it)));
                let Some(turn) = follower.or(cause) else {
                    continue;
                };
                let consumer = Consumer {
                    workload: workload.id.clone(),
                    component: owner.clone(),
                    origin,
                    config: config.clone(),
                    changed_by,
                    is_certain: !rolls || follower.is_none(),
                };
                let objects = plans.iter_mut().flat_map(|it| &mut it.objects);
                for object in objects.filter(|it| it.desired.id == config) {
                    object.consumers.push(consumer.clone());
                }
                let plan = &mut *plans[turn];
                if consumer.is_certain && restarted.insert(workload.id.clone()) {
                    plan.notes.push(match workload.rolls_by_itself() {
                        true => format!("{} restarts, to see the change to {config}", workload.id),
                        false => format!(
                            "{} sees the change to {config} once you replace its pods",
                            workload.id
                        ),
                    });
                    plan.restarts
                        .extend(restart(workload, course, Some(&config)));
                }
                match is_pruned {
                    true => plan.pruning.consumers.push(consumer),
                    false => plan.consumers.push(consumer),
                }
            }
        }
        restarted
    }

    /// `None` if it is not the stack's.
    fn owner(
        &self,
        id: &ObjectId,
        course: &Course,
        plans: &[&mut ComponentPlan],
    ) -> Option<(String, Origin)> {
        let record = match &course.planned {
            Some(planned) => {
                let mut objects = plans[position(plans, &planned.component)?].objects.iter();
                let desired = &objects.find(|it| it.desired.id == *id)?.desired;
                return Some((planned.component.clone(), desired.origin))
                    .filter(|_| !planned.is_hook);
            }
            None => self.inventory.record_of(id, course.before()?)?,
        };
        let entry = record.objects.get(id).filter(|it| !it.leftover)?;
        Some((record.component.clone(), entry.origin))
    }

    /// Each ConfigMap and Secret whose change its pods would miss, with the component that changes it.
    fn unseen_changes(
        &self,
        workload: Workload<'_>,
        course: &Course,
        owner: &str,
    ) -> BTreeSet<(ObjectId, String)> {
        let policy = self
            .cluster
            .component(owner)
            .map_or(RestartPolicy::Never, |it| it.restart_policy);
        if policy == RestartPolicy::Never {
            return BTreeSet::new();
        }
        let references = references::of(workload.id, workload.body);
        // No new pod could start without it. One that lacks a key shows that, unless it costs the old pods.
        let is_lost = |it: &Reference| {
            let after = self.forecast.get(&it.target).map(Course::after);
            let lacks_key = |body| {
                it.part
                    .as_ref()
                    .is_some_and(|key| !references::parts(&it.target, body).contains(key))
            };
            !it.is_optional
                && after.is_some_and(|body| {
                    body.is_none_or(|it| workload.downtime().is_some() && lacks_key(it))
                })
        };
        let lost = Vec::from_iter(
            references
                .iter()
                .filter(|it| is_lost(it))
                .map(|it| it.target.clone()),
        );
        let planned = references
            .into_iter()
            .filter(|it| !lost.contains(&it.target))
            .filter(|it| it.reading != Reading::Never)
            .filter_map(|reference| {
                let config = self.forecast.get(&reference.target)?;
                let planned = config.planned.as_ref()?;
                let counts_files = match policy {
                    RestartPolicy::Always => true,
                    RestartPolicy::AlwaysForOwn if planned.component == owner => true,
                    // The kubelet does not watch what cannot change.
                    _ => config.before().is_some_and(|it| it["immutable"] == true),
                };
                // No pod can have started without it, unless it had it as it is.
                let is_awaited = !config.exists()
                    && !reference.is_optional
                    && (!course.exists() || planned.is_repair);
                ((counts_files || reference.reading == Reading::AtStart)
                    && !is_awaited
                    && changes(&reference, config))
                .then(|| (reference.target, planned.component.clone()))
            });
        let due = self.inventory.due_restarts.get(workload.id);
        let due = due.filter(|due| {
            course
                .before()
                .is_some_and(|it| due.still_holds(it, &self.inventory.salt))
        });
        planned
            .chain(due.map(|it| (it.config.clone(), it.component.clone())))
            .collect()
    }
}

fn changes(reference: &Reference, config: &Course) -> bool {
    let [before, after] = [config.before(), config.after()].map(|body| {
        let mut data = references::data(&reference.target, body.unwrap_or(&Value::Null));
        data.retain(|key, _| reference.part.as_ref().is_none_or(|it| it == key));
        data
    });
    before != after
}

fn position(plans: &[&mut ComponentPlan], name: &str) -> Option<usize> {
    (plans.iter()).position(|it| {
        it.name == name && (it.action != UnitAction::Remove || it.pruning.deletes_something())
    })
}

/// Puts one component after another, unless it must come before it.
fn follow(plans: &mut [&mut ComponentPlan], later: usize, earlier: usize) -> bool {
    if later == earlier {
        return true;
    }
    let needs = Vec::from_iter(plans.iter().map(|it| it.needs()));
    let direct = |name: &str| position(plans, name).map_or(&[][..], |it| &needs[it]);
    let is_possible = !stack::reaches(&plans[earlier].name, &plans[later].name, direct);
    let name = plans[earlier].name.clone();
    plans[later].follows.extend(is_possible.then_some(name));
    is_possible
}

/// `None` if nobody would notice.
fn restart(workload: Workload<'_>, course: &Course, config: Option<&ObjectId>) -> Option<Restart> {
    let had_pods = Workload::of(workload.id, course.before()?)?.replicas() > 0;
    let is_replaced =
        course.is(|it| it.action == Action::Replace) && !workload.id.is_stateful_set();
    let is_felt =
        had_pods && workload.replicas() > 0 && (is_replaced || workload.rolls_by_itself());
    is_felt.then(|| Restart {
        object: workload.id.clone(),
        config: config.cloned(),
        downtime: match is_replaced {
            true => Some("it is deleted before it is made again"),
            false => workload.downtime(),
        },
    })
}
