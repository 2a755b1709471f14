//! The order of components, and whether what each needs is, or stays, in place.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::draft::Draft;
use super::kinds::Kinds;
use super::model::{ComponentPlan, UnitAction};
use super::request::Goal;
use crate::applier::store::inventory::Inventory;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::{stack, version};

/// Adds what only the rendered charts show: a component goes after the one that brings a CRD it uses.
/// If the cluster serves that kind already, the order is only preferred, and makes no cycle.
pub(super) fn add_definition_edges(drafts: &mut [Draft<'_>], kinds: &Kinds, served: &Kinds) {
    let mut providers = HashMap::new();
    for (index, draft) in drafts.iter_mut().enumerate().rev() {
        draft.depends_on.clone_from(&draft.component.depends_on);
        providers.extend(
            draft
                .ids()
                .filter(|id| id.is_definition())
                .map(|id| (id.clone(), index)),
        );
    }
    let mut edges = BTreeSet::new();
    for (index, draft) in drafts.iter().enumerate() {
        let own: BTreeSet<_> = draft.ids().filter(|id| id.is_definition()).collect();
        edges.extend(draft.ids().filter_map(|id| {
            let definition = kinds.definition_of(id).filter(|it| !own.contains(it))?;
            Some((served.has(id), index, *providers.get(&definition)?))
        }));
    }
    for (is_served, user, provider) in edges {
        let name = drafts[provider].name().to_owned();
        if !is_served || !reaches(drafts, &name, drafts[user].name()) {
            let depends_on = &mut drafts[user].depends_on;
            depends_on.push(name);
            depends_on.sort();
            depends_on.dedup();
        }
    }
}

/// The drafts that bring CRDs in this run.
pub(super) fn providers<'a>(drafts: &'a [Draft<'a>]) -> Vec<&'a Draft<'a>> {
    let provides = |it: &&Draft<'_>| it.selected && it.written().any(|it| it.id.is_definition());
    drafts.iter().filter(provides).collect()
}

/// The kinds that a chart may count on: all but those of the components that must follow it.
pub(super) fn kinds_seen_by(
    draft: &Draft<'_>,
    drafts: &[Draft<'_>],
    providers: &[&Draft<'_>],
    served: &Kinds,
) -> Kinds {
    let mut seen = served.clone();
    let others = providers
        .iter()
        .filter(|it| !reaches(drafts, it.name(), draft.name()));
    seen.define(
        others
            .flat_map(|it| it.written())
            .chain(&draft.component.objects),
    );
    seen
}

fn reaches(drafts: &[Draft<'_>], from: &str, to: &str) -> bool {
    stack::reaches(from, to, |name| {
        let found = drafts.iter().find(|draft| draft.name() == name);
        found.map_or(&[], |draft| &draft.depends_on)
    })
}

/// For `--with-dependencies`.
pub(super) fn select_needs(drafts: &mut [Draft<'_>], goal: &Goal) {
    if matches!(goal, Goal::Apply { with_dependencies, .. } if *with_dependencies) {
        let needed = unselected_needs(drafts);
        (drafts.iter_mut()).for_each(|draft| draft.selected |= needed.contains(draft.name()));
    }
}

pub(super) fn sort(drafts: Vec<Draft<'_>>) -> Result<Vec<Draft<'_>>, Diagnostic> {
    let components: Vec<_> = drafts.iter().map(|draft| draft.component).collect();
    stack::order(drafts, |draft| (draft.name(), &draft.depends_on)).map_err(|cycle| {
        let members = components.iter().filter(|component| cycle.0.contains(&component.name));
        let placed = members.fold(Diagnostic::error(cycle.to_string()), |circular, component| circular.at(&component.span));
        placed.help("a component also depends on those whose CRDs it uses; move the CRDs into a component of their own")
    })
}

/// All that the selected drafts need, directly or not, and that this run does not apply. The drafts are sorted.
pub(super) fn unselected_needs(drafts: &[Draft<'_>]) -> BTreeSet<String> {
    let mut needed = BTreeSet::new();
    for draft in drafts.iter().rev() {
        if draft.selected || needed.contains(draft.name()) {
            needed.extend(draft.depends_on.iter().cloned());
        }
    }
    for draft in drafts.iter().filter(|draft| draft.selected) {
        needed.remove(draft.name());
    }
    needed
}

/// Checks version ranges between what this run changes and what it leaves as it is installed.
pub(super) fn check_versions(
    plans: &[ComponentPlan],
    inventory: &Inventory,
    installed: &BTreeMap<String, Option<String>>,
    problems: &mut Diagnostics,
) {
    let planned: BTreeMap<_, _> = plans.iter().map(|it| (it.name.as_str(), it)).collect();
    let stays = |plan: &&ComponentPlan| plan.action != UnitAction::Remove;
    let declared = |name: &str| planned.get(name).copied().filter(stays);
    let left_alone =
        (inventory.records.values()).filter(|it| !planned.contains_key(&*it.component));
    let applied = plans.iter().filter(stays).map(|plan| &plan.record);
    for record in applied.chain(left_alone) {
        for (needed, range) in &record.requires {
            let (found, verb) = match (declared(needed), installed.get(needed)) {
                (Some(plan), _) => (&plan.version, "would be"),
                (None, Some(version)) if declared(&record.component).is_some() => {
                    (version, "is installed as")
                }
                _ => continue,
            };
            let is_outside = |it: &&str| version::satisfies(it, range).is_ok_and(|fits| !fits);
            let Some(found) = found.as_deref().filter(is_outside) else {
                continue;
            };
            let dependant = &record.component;
            let broken =
                format!("`{dependant}` requires `{needed}` {range}, and that {verb} {found}");
            let mut blocks = [needed, dependant]
                .into_iter()
                .filter_map(|name| declared(name));
            let place = blocks.find_map(|plan| Some(&plan.component.as_ref()?.span));
            problems.push(Diagnostic::error(broken).at(place).help(format!(
                "apply both together, with a range that fits: stackctl component apply {needed} {dependant}"
            )));
        }
    }
}
