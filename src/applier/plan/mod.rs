//! From components and a cluster to a plan: what is desired, what is there, what to do about each
//! object, and whether that can work. Nothing here writes.

mod assemble;
mod charts;
pub(super) mod check;
mod checksums;
pub(super) mod claims;
pub(super) mod compare;
mod decide;
mod definitions;
mod dependencies;
pub(super) mod desired;
mod digest;
mod draft;
mod forecast;
mod generated;
mod guards;
mod in_force;
pub(super) mod kinds;
pub(super) mod model;
mod modules;
mod namespaces;
mod own_hooks;
mod prune;
mod reconcilers;
mod remove;
pub(super) mod request;
pub(super) mod revisions;
mod rollback;
pub(super) mod stand_ins;
mod without_secrets;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::external::{self, Found};
use super::observe::{ObjectQuery, Observed};
use super::status;
use super::store::claim::{Claim, Tenant};
use super::store::inventory::Inventory;
use super::store::record::Record;
use super::store::releases::Releases;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::object::readiness::Readiness;
use crate::plan::Finding;
use crate::stack::External;
use charts::Charts;
use check::Check;
use compare::Comparison;
use decide::Owner;
use draft::Draft;
use forecast::Forecaster;
use kinds::Kinds;
use model::{ChartWork, ComponentPlan, ComponentsPlan, Phase, UnitAction};
use prune::Pruner;
use request::{Goal, Render, Request};

/// Enough to keep the client's connections busy.
const COMPARISONS_AT_ONCE: usize = 48;

pub(crate) async fn plan(request: &Request<'_>) -> Result<ComponentsPlan> {
    let Goal::Rollback { name, to } = request.goal else {
        return plan_declared(request).await;
    };
    let (component, target) = rollback::from_history(request, name, *to).await?;
    // Alone, so that it needs no other component to be well, and no other chart to be at hand.
    let alone = Request {
        components: &[component],
        render: Render::Stored(target),
        ..*request
    };
    Box::pin(plan_declared(&alone)).await
}

async fn plan_declared(request: &Request<'_>) -> Result<ComponentsPlan> {
    let filled = generated::fill(request).await?;
    let request = &Request {
        components: filled.components.as_deref().unwrap_or(request.components),
        render: request.render.clone(),
        ..*request
    };
    let nothing_stored = Inventory::empty(Tenant::of(request.cluster))?;
    let inventory = (request.cluster_client).map_or(&nothing_stored, |it| &it.inventory);
    let releases = &read_releases(request, inventory).await?;
    let served = &Kinds::new(request.cluster_client.map(|it| &it.discovery));
    let (mut kinds, mut problems) = (served.clone(), Diagnostics::default());

    let version = Default::default();
    let charts = Charts {
        request,
        inventory,
        releases,
        served,
        version,
    };
    let mut drafts = desire(&charts, &mut kinds, &mut problems).await?;
    let leaving = remove::leaving_records(request, inventory, &mut problems);
    let selected = drafts.iter().filter(|draft| draft.selected);
    let mut records: Vec<_> = selected
        .map(|it| assemble::previous_record(it, &inventory.tenant))
        .collect();

    let observed = observe(request, &drafts, records.iter().chain(&leaving)).await?;
    let installed_versions = check_needs(request, &drafts, &observed, &mut problems).await?;
    let selected = drafts.iter_mut().filter(|draft| draft.selected);
    try_join_all(selected.map(|draft| charts.restore_manifests(draft, &observed, &kinds))).await?;
    let missing_namespaces = &namespaces::missing(request, &drafts, &observed).await?;
    let provided_namespaces = namespaces::provided(&drafts);

    let pruner = Pruner::new(&drafts, &observed, inventory, releases, request);
    let mut removals = remove::plans(request, inventory, &pruner, leaving, &mut records)?;
    let mut begun = records
        .into_iter()
        .map(|it| pruner.plan(it))
        .collect::<Result<Vec<_>>>()?;
    drafts.retain(|draft| draft.selected);
    (begun.iter_mut().zip(&drafts)).for_each(|(plan, draft)| assemble::name(plan, draft));
    let (kinds, foreign_hooks) = (&kinds, Default::default());
    let comparison = Comparison {
        request,
        inventory,
        releases,
        kinds,
        missing_namespaces,
        foreign_hooks,
    };
    compare(
        &comparison,
        &mut drafts,
        &mut begun,
        observed,
        &mut problems,
    )
    .await;
    begun.iter_mut().for_each(|it| filled.mark(request, it));
    if !inventory.sees_secrets {
        (begun.iter_mut().zip(&mut drafts))
            .for_each(|(plan, draft)| without_secrets::settle(plan, draft));
        (removals.iter_mut()).for_each(|it| without_secrets::name_what_is_unseen(it, false));
    }
    if matches!(request.render, Render::Stored(_)) {
        let objects = begun.iter_mut().flat_map(|it| &mut it.objects);
        objects.for_each(|it| rollback::leave_what_cannot_go_back(it, &inventory.salt));
    }
    if let Some(cluster) = request.cluster_client {
        definitions::guard(cluster, &mut begun, &removals).await?;
    }
    let forecaster = Forecaster {
        request,
        inventory,
        missing_namespaces,
        is_open: is_open(request, &drafts),
    };
    let mut all = Vec::from_iter(begun.iter_mut().chain(&mut removals));
    let mut foreseen = Box::pin(forecaster.run(&mut all)).await?;

    let mut plans = Vec::new();
    for (draft, begun) in drafts.into_iter().zip(begun) {
        let external = find_external(request, &draft, &plans, &mut problems).await?;
        plans.push(assemble::complete(
            begun,
            draft,
            external,
            kinds,
            &mut problems,
        ));
    }
    namespaces::add(&mut plans, missing_namespaces, &provided_namespaces);
    modules::note(request, inventory, &mut plans);
    plans.extend(removals);
    try_join_all(
        plans
            .iter_mut()
            .map(|plan| comparison.add_delete_hooks(plan)),
    )
    .await?;
    if let Some(cluster) = request.cluster_client {
        claims::foresee(&cluster.client, &mut plans).await?;
        reconcilers::guard(cluster, &mut plans).await?;
    }

    let check = Check {
        kinds,
        has_nodes: request.has_nodes,
        rehearses: matches!(request.goal, Goal::Rehearse),
        unprovided_namespaces: missing_namespaces - &provided_namespaces,
        open_groups: open_groups(request),
        modules: request.modules,
    };
    check.run(&mut plans);
    plans.iter_mut().for_each(charts::mark_passwords);
    // A second render sees one component alone, and changes no version.
    if !matches!(request.render, Render::Again(..)) {
        dependencies::check_versions(&plans, inventory, &installed_versions, &mut problems);
    }
    crate::interrupt::check()?;
    let untried = plans
        .iter()
        .filter(|it| check.rehearses && it.kept_because.is_some());
    foreseen.retain(|it| {
        untried
            .clone()
            .all(|plan| it.component.as_ref() != Some(&plan.name))
    });
    let mut plan = finish(request, inventory, plans, problems);
    plan.findings.extend(foreseen);
    match &request.render {
        Render::Stored(target) => rollback::mark(&mut plan, target, inventory),
        _ => (plan.components.iter_mut()).for_each(|it| rollback::remark(it, inventory)),
    }
    Ok(plan)
}

async fn read_releases(request: &Request<'_>, inventory: &Inventory) -> Result<Releases> {
    let declared = request.components.iter().filter(|it| it.release.is_some());
    let recorded = inventory.records.values().flat_map(Record::releases);
    let namespaces = declared
        .map(|it| &it.namespace)
        .chain(recorded.map(|it| &it.namespace));
    match request.cluster_client {
        Some(_) if !inventory.sees_secrets => Ok(Releases::as_recorded(inventory.records.values())),
        Some(cluster) => Releases::read(&cluster.client, BTreeSet::from_iter(namespaces)).await,
        None => Ok(Releases::default()),
    }
}

/// The declared components in the order in which they run, each with the objects that it wants.
async fn desire<'a>(
    charts: &Charts<'a>,
    kinds: &mut Kinds,
    problems: &mut Diagnostics,
) -> Result<Vec<Draft<'a>>> {
    let Charts {
        request, inventory, ..
    } = *charts;
    let mut drafts = Vec::new();
    for component in request.components {
        drafts.extend(request.goal.selects(&component.name).map(|selected| Draft {
            component,
            selected,
            previous: inventory.records.get(&component.name),
            depends_on: component.depends_on.clone(),
            chart: None,
            output: Default::default(),
            desired: Vec::new(),
            left_alone: BTreeMap::new(),
            hooks: None,
            skipped_hooks: BTreeSet::new(),
        }));
    }
    dependencies::select_needs(&mut drafts, request.goal);
    charts.resolve(&mut drafts, kinds).await;
    let rules = draft::HookRules {
        inventory,
        runs_hooks: request.has_nodes,
        is_rollback: matches!(request.goal, Goal::Rollback { .. }),
    };
    for draft in &mut drafts {
        draft.gather(kinds, &rules, problems);
        // One that looked something up may only have to wait for that, which is checked later.
        if let Some(chart) = draft
            .chart
            .as_ref()
            .filter(|it| draft.selected && it.lookups.is_empty())
            && let ChartWork::Unrendered(errors) = &chart.work
        {
            problems.extend(errors.iter().map(|error| draft.blame(error.clone())));
        }
    }
    draft::assign(&mut drafts, problems);
    crate::interrupt::check()?;
    problems.clone().or_value(())?;
    dependencies::add_definition_edges(&mut drafts, kinds, charts.served);
    let mut drafts = dependencies::sort(drafts)?;
    dependencies::select_needs(&mut drafts, request.goal);
    Ok(drafts)
}

async fn observe<'a>(
    request: &Request<'_>,
    drafts: &'a [Draft<'_>],
    records: impl Iterator<Item = &'a Record>,
) -> Result<Observed> {
    let Some(cluster) = request.cluster_client else {
        return Ok(Observed::default());
    };
    let needed = dependencies::unselected_needs(drafts);
    let of_needs = drafts
        .iter()
        .filter(|it| needed.contains(it.name()))
        .filter_map(|it| it.previous);
    let desired = drafts
        .iter()
        .filter(|it| it.selected)
        .flat_map(|it| &it.desired);
    let recorded = records
        .flat_map(ObjectQuery::all_of)
        .chain(of_needs.flat_map(ObjectQuery::all_of));
    Observed::read(cluster, desired.map(|it| it.query()).chain(recorded)).await
}

/// What the selected components need and this run does not apply must be ready. Gives their versions.
async fn check_needs(
    request: &Request<'_>,
    drafts: &[Draft<'_>],
    observed: &Observed,
    problems: &mut Diagnostics,
) -> Result<BTreeMap<String, Option<String>>> {
    let (needed, mut versions) = (dependencies::unselected_needs(drafts), BTreeMap::new());
    for draft in drafts.iter().filter(|draft| needed.contains(draft.name())) {
        let (component, name) = (draft.component, draft.name());
        let found = status::as_dependency(request.cluster_client, component, observed).await?;
        let mut concerned = drafts
            .iter()
            .filter(|it| it.selected || needed.contains(it.name()));
        let dependant = concerned.find(|it| it.depends_on.contains(&component.name));
        if let (Some(reason), Some(dependant)) =
            (found.readiness.reason(), dependant.map(Draft::name))
        {
            let unmet = Diagnostic::error(format!("`{dependant}` needs `{name}`, which {reason}"));
            let help = format!("apply `{name}` first, or add --with-dependencies");
            problems.push(unmet.at(&component.span).help(help));
        }
        versions.insert(name.to_owned(), found.version);
    }
    Ok(versions)
}

/// Gives each draft's plan its objects.
async fn compare(
    comparison: &Comparison<'_>,
    drafts: &mut [Draft<'_>],
    plans: &mut [ComponentPlan],
    observed: Observed,
    problems: &mut Diagnostics,
) {
    let desired: Vec<_> = drafts
        .iter_mut()
        .map(|it| std::mem::take(&mut it.desired))
        .collect();
    let owners = drafts.iter().zip(&desired).map(|(draft, desired)| Owner {
        name: draft.name(),
        protect: draft.component.protect,
        release: draft::release_of(draft.component),
        release_stands: draft.chart.as_ref().is_some_and(|it| it.stands()),
        has_pre_hooks: desired
            .iter()
            .any(|it| it.hook_phase() == Some(Phase::PreHooks)),
        output: &draft.output,
        inventory: comparison.inventory,
    });
    let owners: Vec<_> = owners.collect();
    let work = desired.into_iter().enumerate();
    let work = work.flat_map(|(index, all)| all.into_iter().map(move |it| (index, it)));
    let comparisons = stream::iter(work).map(async |(index, desired)| {
        let (owner, component) = (&owners[index], Some(drafts[index].component));
        let planned = async {
            let live = observed.get(&desired.id)?;
            comparison.plan(owner, component, desired, live).await
        };
        (index, planned.await)
    });
    let mut results = comparisons.buffered(COMPARISONS_AT_ONCE);
    while let Some((index, planned)) = results.next().await {
        match planned {
            Ok(object) => plans[index].objects.push(object),
            Err(error) => {
                let found = Diagnostics::from_error(&error).into_iter();
                problems.extend(found.map(|found| drafts[index].blame(found)));
            }
        }
    }
}

/// What an `external` component finds now. One that is missing is a mistake, unless it follows a change.
async fn find_external(
    request: &Request<'_>,
    draft: &Draft<'_>,
    earlier: &[ComponentPlan],
    problems: &mut Diagnostics,
) -> Result<Option<Found>> {
    let Some(cluster) =
        (request.cluster_client).filter(|_| !matches!(request.goal, Goal::Rehearse))
    else {
        return Ok(None);
    };
    let finding = match external::find(cluster, &cluster.discovery, draft.component).await {
        Err(error) if cluster.client.does_without(&error) => {
            problems.push(draft.blame(Diagnostic::warning(format!(
                "cannot look for it: {error:#}"
            ))));
            Some(Found::ready(
                draft.previous.and_then(|it| it.version.clone()),
            ))
        }
        found => found?,
    };
    if let Some(Readiness::Failed(reason)) = finding.as_ref().map(|it| &it.readiness)
        && !(earlier.iter()).any(|it| it.has_work() && draft.depends_on.contains(&it.name))
    {
        let help = "it is `external`, so somebody else must install it first";
        problems.push(draft.error(reason).help(help));
    }
    Ok(finding)
}

/// Whether the run may make objects that the plan cannot see.
fn is_open(request: &Request<'_>, drafts: &[Draft<'_>]) -> bool {
    let is_unknown = |draft: &Draft<'_>| {
        let is_untried = matches!(request.goal, Goal::Rehearse) && draft.component.module.is_some();
        let is_unrendered = draft
            .chart
            .as_ref()
            .is_some_and(|it| matches!(it.work, ChartWork::Unrendered(_)));
        is_untried || is_unrendered || draft.component.is_deferred()
    };
    request.modules.values().any(|it| it.may_change_cluster) || drafts.iter().any(is_unknown)
}

fn open_groups(request: &Request<'_>) -> BTreeSet<String> {
    let externals = request.components.iter().flat_map(|it| &it.external);
    let promised = externals.filter_map(|external| match external {
        External::Api(api) => api.split('/').next().map(str::to_owned),
        External::Release(_) | External::Object { .. } => None,
    });
    request
        .unavailable_groups()
        .cloned()
        .chain(promised)
        .collect()
}

fn finish(
    request: &Request<'_>,
    inventory: &Inventory,
    mut components: Vec<ComponentPlan>,
    problems: Diagnostics,
) -> ComponentsPlan {
    let stored = inventory.own_claim();
    let claim = match request.goal {
        Goal::Everything | Goal::Apply { .. } | Goal::Rehearse => Some(Claim::of(request.cluster)),
        Goal::Delete(_) | Goal::Rollback { .. } => stored.cloned(),
        Goal::Destroy => None,
    };
    let warnings = (request.cluster_client.iter()).flat_map(|cluster| cluster.new_warnings());
    let attributed = problems.into_iter().chain(warnings).map(|problem| {
        let component = model::blamed(&problem, request.components).map(|it| it.name.clone());
        Finding {
            component,
            ..problem.into()
        }
    });
    let mut findings: Vec<_> = attributed.collect();
    if stored.is_some_and(|it| it.protect) && claim.as_ref().is_some_and(|it| !it.protect) {
        let lifted =
            Diagnostic::warning("the cluster loses `protect`, so a later run can destroy it");
        findings.push(crate::plan::Check::ProtectionLifted.finds(lifted.at(&request.cluster.span)));
    }
    for plan in components
        .iter_mut()
        .filter(|it| it.action != UnitAction::Unchanged)
    {
        plan.fingerprint = digest::of(plan);
    }
    ComponentsPlan {
        claim_notes: Claim::describe_change(stored, claim.as_ref()),
        components,
        findings,
        claim,
    }
}
