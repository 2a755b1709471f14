//! Plans the removal of whole components. No I/O.

use std::collections::BTreeSet;

use anyhow::Result;

use super::model::{ComponentPlan, UnitAction};
use super::prune::Pruner;
use super::request::{Goal, Request};
use super::{draft, modules};
use crate::applier::store::fingerprint;
use crate::applier::store::inventory::Inventory;
use crate::applier::store::record::Record;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::stack::{self, Provides};

/// The records that the goal removes, dependants first, with everything in them left over.
pub(super) fn leaving_records(
    request: &Request<'_>,
    inventory: &Inventory,
    problems: &mut Diagnostics,
) -> Vec<Record> {
    let (leaving, staying): (Vec<_>, Vec<_>) =
        inventory
            .records
            .values()
            .partition(|it| match request.goal {
                Goal::Everything | Goal::Rehearse => request.declared(&it.component).is_none(),
                Goal::Apply { .. } | Goal::Rollback { .. } => false,
                Goal::Delete(names) => names.contains(&it.component),
                Goal::Destroy => true,
            });
    if let Goal::Delete(names) = request.goal {
        for name in names {
            let needing = staying.iter().filter(|it| it.depends_on.contains(name));
            let dependants: Vec<_> = needing.map(|it| it.component.as_str()).collect();
            if !inventory.records.contains_key(name) && request.declared(name).is_none() {
                let unknown = Diagnostic::error(format!("no component `{name}` is installed"));
                problems.push(unknown.suggest(name, inventory.records.keys()));
            } else if !dependants.is_empty() {
                let (listed, words) = (dependants.join("`, `"), dependants.join(" "));
                let needed = format!("`{name}` cannot be deleted while `{listed}` depends on it");
                let help =
                    format!("delete them together: stackctl component delete {words} {name}");
                problems.push(Diagnostic::error(needed).help(help));
            }
        }
    }
    // Records written by different runs can disagree about the order. Any order is then as good.
    let order = stack::order(leaving.clone(), |it| (&it.component, &it.depends_on));
    let leave = |mut record: Record| {
        (record.objects.values_mut()).for_each(|entry| entry.leftover = true);
        (record.former_releases).extend(record.release.take().map(|release| release.id));
        record
    };
    order
        .unwrap_or(leaving)
        .into_iter()
        .rev()
        .cloned()
        .map(leave)
        .collect()
}

/// Also gives the new ones among `staying` the lineage by which a later removal knows them.
pub(super) fn plans(
    request: &Request<'_>,
    inventory: &Inventory,
    pruner: &Pruner<'_>,
    leaving: Vec<Record>,
    staying: &mut [Record],
) -> Result<Vec<ComponentPlan>> {
    // Those of the records that this config has a component of, by name or by content.
    let is_shared = |it: &&Record| {
        request.declared(&it.component).is_some()
            || pruner.inherits_from(it)
            || modules::is_renamed(request, it)
    };
    let shared = inventory.records.values().filter(is_shared);
    let lineages: BTreeSet<_> = shared.map(|record| record.lineage.clone()).collect();
    let names = request.components.iter().map(|it| it.name.as_str());
    let lineage =
        (lineages.first().cloned()).unwrap_or_else(|| fingerprint::plain(&names.collect()));
    for record in staying.iter_mut().filter(|it| it.lineage.is_empty()) {
        record.lineage.clone_from(&lineage);
    }
    // Whoever can destroy a cluster's infrastructure has its state, and so is its owner.
    let owns_infrastructure = request.cluster.platform.provides != Provides::ExistingCluster;
    let may_remove_any = matches!(request.goal, Goal::Delete(_))
        || matches!(request.goal, Goal::Destroy) && owns_infrastructure;
    let has_new_chart = matches!(request.goal, Goal::Everything)
        && (request.components.iter())
            .any(|it| it.release.is_some() && !inventory.records.contains_key(&it.name));
    let plan = |record: Record| {
        let (name, block) = (
            record.component.clone(),
            request.declared(&record.component),
        );
        let left_behind = modules::left_behind(request, &record);
        let mut plan = pruner.plan(record)?;
        let (record, pruning) = (&mut plan.record, &plan.pruning);
        record.skips_hooks = block.map_or(record.skips_hooks, draft::skips_hooks);
        if has_new_chart && !pruning.uninstalls.is_empty() {
            plan.notes.push("if it was renamed, this is a reinstall: set `release_name` on the new block to keep the release".into());
        }
        // Its new owner has had to take the protection over along with the objects.
        let is_renamed =
            !pruning.deletes_something() && !pruning.keeps_data && pruner.inherits_from(record);
        Ok(ComponentPlan {
            action: UnitAction::Remove,
            depends_on: record.depends_on.clone(),
            version: record.version.clone(),
            previous_version: record.version.clone(),
            kept_because: left_behind.or((!may_remove_any && !lineages.contains(&record.lineage)).then(|| {
                format!("another repository may own it under the same stack name, since none of your components was installed along with it; if it is yours, run `stackctl component delete {name}`")
            })),
            component: block.cloned(),
            protected: record.protect && !is_renamed || block.is_some_and(|block| block.protect),
            name,
            ..plan
        })
    };
    leaving.into_iter().map(plan).collect()
}
