//! What a reviewer's approval of a plan rests on, as one hash that any clone arrives at.
//!
//! It holds no secret and no chance. A field that depends on a secret counts as changed or not, and by
//! its component's `inputs_hash`. A chart counts by its inputs, so that it need not be rendered twice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::model::{Action, Change, ChartPlan, ComponentPlan, ObjectPlan};
use crate::applier::store::record::Origin;
use crate::helm::Lookup;
use crate::object::mask;
use crate::plan::digest::hash;
use crate::stack::Component;

pub(super) fn of(plan: &ComponentPlan) -> String {
    let revised = plan.chart.as_ref().filter(|chart| !chart.stands());
    // What a chart made of its lookups says more exactly than they do whether they matter.
    let counts_render =
        revised.is_some_and(|chart| !chart.can_vary && found(chart).next().is_some());
    let objects = plan.objects.iter().filter_map(|object| {
        let is_rendered = matches!(object.desired.origin, Origin::Release | Origin::Hook)
            && !object.desired.is_own_hook();
        match revised {
            _ if !is_rendered || counts_render => by_content(object),
            Some(_) => by_what_is_there(object),
            // It comes from a revision, and those never change.
            None => by_what_is_there(object).or_else(|| by_content(object)),
        }
    });
    let chart = revised.map(|chart| {
        let lookups = found(chart).filter(|_| !counts_render).map(of_lookup);
        json!([
            chart.fetched.as_ref().map(|fetched| &fetched.digest),
            chart.recorded.capabilities,
            Vec::from_iter(chart.value_changes.iter().map(|it| &it.path)),
            chart.new_passwords.keys,
            lookups.collect::<Value>(),
        ])
    });
    let deletions: Vec<_> = plan.pruning.deletions.iter().map(|it| &it.id).collect();
    let of_claims =
        (plan.objects.iter().flat_map(|it| &it.claim_changes)).chain(&plan.pruning.claim_changes);
    let of_claims: Vec<_> = of_claims.map(|it| (&it.id, it.action)).collect();
    let uninstalls = plan.pruning.uninstalls.iter().map(|it| {
        let hooks: Vec<_> = it.hooks.iter().map(by_what_is_there).collect();
        json!([it.id, it.revisions.last().map(|it| it.number()), hooks])
    });
    let mut changes: Vec<_> = plan.changes().map(|it| of_change(it, revised)).collect();
    changes.sort();
    hash(&json!({
        "component": [plan.name, plan.action, plan.version, plan.depends_on],
        "settings": plan.component.as_ref().map(Component::fingerprint),
        "release": plan.chart.as_ref().map(|it| (&it.recorded.id, it.recorded.revision, it.adopts)),
        "chart": chart,
        // Names that are random would give another order.
        "objects": objects.collect::<BTreeSet<_>>(),
        "namespaces": plan.namespaces.iter().map(|it| &it.id).collect::<Vec<_>>(),
        "deletions": deletions,
        "changes": changes,
        "claims": of_claims,
        "restarts": Vec::from_iter(plan.consumers.iter().chain(&plan.pruning.consumers).filter(|it| it.is_certain).map(|it| &it.workload)),
        "takesAway": plan.changes().flat_map(|it| &it.takes_away).collect::<Vec<_>>(),
        "uninstalls": uninstalls.collect::<Value>(),
    }))
}

fn by_content(object: &ObjectPlan) -> Option<String> {
    let (desired, change) = (&object.desired, object.change.as_ref());
    let body = desired.body.as_ref()?;
    let public = match desired.sensitive.is_empty() {
        true => body.text().into(),
        false => {
            let mut body = body.parse();
            mask::hide(&mut body, &desired.sensitive);
            body
        }
    };
    let action = change.map(|it| (it.action, it.adopted_from.is_some()));
    Some(hash(&json!([public, action, object.live_fingerprint,])))
}

/// For an object of a chart that exists. One that does not may have a random name.
fn by_what_is_there(object: &ObjectPlan) -> Option<String> {
    let change = object.change.as_ref();
    let takes = change
        .map(|it| (it.destroys(), it.adopted_from.is_some()))
        .unwrap_or_default();
    let is_there = object.live_fingerprint.is_some() || takes != (false, false);
    let counted = json!([object.desired.id, object.live_fingerprint, takes]);
    is_there.then(|| hash(&counted))
}

/// What is masked still counts: which fields change, and from what. The UID salts that, and no plan shows it.
fn of_change(change: &Change, chart: Option<&ChartPlan>) -> String {
    let may_be_random = chart.is_some_and(|it| it.can_vary);
    if change.action == Action::Create || change.hook.is_some() {
        return hash(&json!([
            change.id.kind,
            (!may_be_random).then_some(&change.id)
        ]));
    }
    let fields = change
        .differences
        .iter()
        .map(|it| json!([it.path, it.before]));
    // A chart may draw a key too, and one that is new has no value to tell it by.
    let fields = fields.filter(|it| !may_be_random || !it[1].is_null());
    let live = change.before.as_ref().map(|it| it.parse());
    let uid = live.as_ref().map(|it| &it["metadata"]["uid"]);
    hash(&json!([
        change.id,
        change.action,
        uid,
        change.differences.len(),
        fields.collect::<Value>()
    ]))
}

fn found(chart: &ChartPlan) -> impl Iterator<Item = &Lookup> {
    (chart.lookups.iter()).filter(|lookup| lookup.id.is_some() && lookup.found.is_some())
}

/// A Secret's data is salted by its UID, which no plan shows.
fn of_lookup(lookup: &Lookup) -> Value {
    json!([lookup.path, hash(&lookup.lasting_objects().into())])
}
