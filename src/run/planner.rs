//! Plans the units of the chosen clusters, each as soon as the outputs that it uses are planned.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};

use super::context::{Context, STOPPED};
use super::intent::{Extent, Intent};
use super::modules::{ModuleWork, blame};
use super::objects::Batch;
use super::protection;
use super::schedule::{Schedule, Start, Turn};
use super::work::ClusterWork;
use crate::applier::{self, ClusterClient, Goal, SharedReads};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::infrastructure::{self, Access, Reach};
use crate::kubernetes::Unreachable;
use crate::plan::{Check, Finding};
use crate::stack::{Cluster, Component, KnownOutputs, Output, Outputs, Provides, StandIns, UnitId};

pub(super) struct Planner<'a> {
    context: &'a Context<'a>,
    intent: &'a Intent,
    /// The units whose outputs this run may change. Those of all others are read as they are stored.
    schedule: Schedule,
    referenced: BTreeSet<&'a UnitId>,
    known: RefCell<KnownOutputs>,
    reads: SharedReads,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        intent: &'a Intent,
        clusters: &[&'a Cluster],
    ) -> Self {
        let changed = clusters.iter().filter(|_| intent.goes_forwards());
        Self {
            context,
            intent,
            schedule: Schedule::new(changed.flat_map(|it| intent.units(it))),
            referenced: clusters.iter().flat_map(|it| it.all_references()).collect(),
            known: RefCell::default(),
            reads: SharedReads::default(),
        }
    }

    pub(super) async fn plan(&self, cluster: &'a Cluster) -> Result<ClusterWork<'a>> {
        let planned = Box::pin(self.cluster(cluster)).await;
        self.schedule.finish_cluster(&cluster.name, planned.is_ok());
        planned
    }

    async fn cluster(&self, cluster: &'a Cluster) -> Result<ClusterWork<'a>> {
        let intent = self.intent;
        let protected = protection::declared(cluster).filter(|_| intent.destroys());
        self.stop_early(protected.iter())?;
        let modules = self.modules(cluster, true, None).await?;
        self.await_outputs(&cluster.references).await?;
        let (mut work, hidden) = self.open(cluster).await?;
        let cluster = work.cluster;
        work.modules = modules;
        work.findings.extend(protected);

        // Components go first where they can, so that a mistake in them starts no Terraform.
        let plans_components = intent.covers_components() && hidden.is_none();
        let stands_alone =
            |it: &Component| it.module.is_none() && (intent.destroys() || !it.uses_outputs());
        let go_first = intent.destroys() || cluster.components.iter().all(stands_alone);
        if plans_components && go_first {
            self.objects(&mut work).await?;
            let mistakes = work
                .findings(intent)
                .into_iter()
                .filter(|it| matches!(it.check, Check::Invalid | Check::Rejected));
            self.stop_early(Vec::from_iter(mistakes).iter())?;
        }
        self.platform(&mut work).await?;
        if plans_components {
            let (modules, ()) = futures::join!(
                self.modules(cluster, false, work.running.as_ref()),
                self.object_outputs(&work)
            );
            work.modules.extend(modules?);
            if !go_first {
                self.objects(&mut work).await?;
            }
            self.check_inputs(&mut work);
        }
        if let Some(why) = hidden.filter(|_| intent.covers_components()) {
            if intent.destroys() {
                bail!(Diagnostic::error(format!("{why:#}")).help("if the cluster is dead, --skip-components destroys it without removing its components"));
            }
            // The infrastructure's changes may be what brings it back.
            if !work.changes_infrastructure() {
                return Err(why);
            }
            work.postponed_because = Some(format!("{why:#}"));
        }
        if !intent.destroys() && intent.extent != Extent::ComponentsOnly {
            let removed = removed_apis(&work).await?;
            work.findings.extend(removed);
        }
        let goes_on = cluster.platform.provides == Provides::ExistingCluster;
        if let Some(opened) = work.client().filter(|_| intent.deletes_data && goes_on) {
            let (remains, warnings) = applier::remains(opened).await?;
            work.findings
                .extend(warnings.into_iter().map(|it| Check::Kept.finds(it)));
            work.remains = remains;
        }
        let known = self.known.borrow();
        work.inputs = (cluster
            .all_references()
            .filter_map(|it| known.get_key_value(it)))
        .map(|(unit, outputs)| (unit.clone(), outputs.clone()))
        .collect();
        Ok(work)
    }

    /// An apply that is sure to be refused need not wait for the rest of its plan.
    fn stop_early<'f>(&self, findings: impl Iterator<Item = &'f Finding>) -> Result<()> {
        Ok((self.intent.consent).judge(findings.filter(|_| !self.intent.is_preview))?)
    }

    /// The cluster with its inputs and its recorded settings filled in, and what [`Self::look`] gives.
    async fn open(&self, first: &'a Cluster) -> Result<(ClusterWork<'a>, Option<anyhow::Error>)> {
        let context = self.context;
        let filled = |cluster| context.with_settings(cluster, &self.known.borrow());
        let mut work = ClusterWork::new(context, filled(first)?, self.intent);
        if let Some(recalled) = context.recall_platform(first, &work.driver).await? {
            work.cluster = filled(recalled)?;
            work.driver = work.driver.with_settings_of(work.cluster);
        }
        let hidden = self.look(&mut work).await?;
        if let Some(opened) = work.client()
            && let Some(recalled) = context.recall_components(first, opened).await?
        {
            work.cluster = filled(recalled)?;
        }
        Ok((work, hidden))
    }

    /// Opens the cluster if it runs. If it exists and does not answer, this gives the reason.
    async fn look(&self, work: &mut ClusterWork<'a>) -> Result<Option<anyhow::Error>> {
        let (intent, cluster) = (self.intent, work.cluster);
        if intent.extent == Extent::TerraformOnly {
            return Ok(None);
        }
        if !intent.is_preview && !cluster.awaits_outputs {
            work.driver.resume().await?;
        }
        let needs_no_cluster = intent
            .components(cluster)
            .map(|it| it.precedes_cluster)
            .min()
            == Some(true);
        let access = match work.driver.reach().await {
            Ok(Reach::Running(access)) => access,
            Ok(Reach::Absent)
                if intent.extent == Extent::ComponentsOnly
                    && !intent.is_preview
                    && !needs_no_cluster =>
            {
                let absent =
                    Diagnostic::error(format!("the cluster `{}` does not exist yet", cluster.name));
                bail!(absent.help("`stackctl cluster apply` creates it, with its components"));
            }
            Ok(Reach::Absent) => return Ok(None),
            Ok(Reach::Stopped) => return Ok(Some(anyhow!(STOPPED))),
            Err(_)
                if cluster.awaits_outputs
                    && (intent.destroys()
                        || needs_no_cluster && intent.extent == Extent::ComponentsOnly) =>
            {
                return Ok(None);
            }
            Err(error)
                if cluster.awaits_outputs || intent.destroys() && !intent.covers_components() =>
            {
                return Ok(Some(error));
            }
            Err(error) => return Err(error),
        };
        let opened = match self
            .context
            .open_sharing(cluster, &access, &self.reads)
            .await
        {
            Err(error) if error.is::<Unreachable>() => return Ok(Some(error)),
            opened => opened?,
        };
        if intent.covers_components() && intent.is_preview {
            work.findings
                .extend(opened.lock_holder(cluster).await?.map(|holder| {
                    let locked = format!(
                        "this plan may soon be out of date: the cluster is locked by {holder}"
                    );
                    Check::Locked.finds(Diagnostic::warning(locked))
                }));
        } else if intent.covers_components() {
            (opened.await_free_lock(cluster, &self.context.lock_wait, &work.reporter)).await?;
        }
        work.running = Some((access, opened));
        Ok(None)
    }

    async fn platform(&self, work: &mut ClusterWork<'a>) -> Result<()> {
        let (intent, cluster) = (self.intent, work.cluster);
        if intent.extent == Extent::ComponentsOnly {
            return Ok(());
        }
        if !cluster.awaits_outputs {
            work.infrastructure = Some(match intent.destroys() {
                true => work.driver.plan_destroy().await?,
                false => work.driver.plan().await?,
            });
            protection::check_loss(work, intent).await?;
        } else if self.makes_one_of(&cluster.references) {
            if !intent.is_preview && cluster.platform.terraform.is_some() {
                infrastructure::check_backend_is_declared(cluster, self.context.interactive)?;
            }
            work.defers_infrastructure = true;
        } else if !intent.destroys() || !work.driver.outputs().await?.is_empty() {
            let error = missing_output("the cluster", &cluster.references);
            work.findings
                .push(Check::MissingOutput.finds(error.at(&cluster.span)));
        }
        let outputs = work.infrastructure.as_ref().map(|it| it.outputs.clone());
        self.publish(cluster.unit(None), outputs.unwrap_or_default());
        Ok(())
    }

    /// Those that come before the cluster, or those that come after it.
    async fn modules(
        &self,
        cluster: &'a Cluster,
        precede: bool,
        running: Option<&(Access, ClusterClient)>,
    ) -> Result<BTreeMap<String, ModuleWork<'a>>> {
        let (context, intent) = (self.context, self.intent);
        let are_planned = intent.goes_forwards() || intent.goes_backwards();
        let chosen = intent
            .components(cluster)
            .filter(|it| are_planned && it.module.is_some() && it.precedes_cluster == precede);
        let (planned, errors) = (
            RefCell::new(BTreeMap::new()),
            RefCell::new(Diagnostics::default()),
        );
        let plan = async |declared: &Component| {
            if precede && matches!(intent.goal, Goal::Delete(_)) {
                bail!(
                    Diagnostic::error("the cluster's own settings use its outputs")
                        .help("it goes with `stackctl cluster destroy`")
                );
            }
            self.await_outputs(&declared.references).await?;
            let component =
                context
                    .stack
                    .component_with(cluster, declared, &self.known.borrow())?;
            ModuleWork::plan(context, intent, cluster, component, running).await
        };
        let turn = async |component: &Component, start: Start| match plan(component).await {
            Ok(module) => {
                self.publish(cluster.unit(&component.name), module.plan.outputs.clone());
                planned.borrow_mut().insert(component.name.clone(), module);
                true
            }
            Err(error) => {
                let is_said = start.is_err_and(|failed| failed.cluster == cluster.name);
                errors
                    .borrow_mut()
                    .extend(blame(&error, component).into_iter().filter(|_| !is_said));
                false
            }
        };
        self.schedule
            .run(turns(cluster, chosen), context.parallelism, turn)
            .await;
        Ok(errors.into_inner().or_value(planned.into_inner())?)
    }

    /// What others use of live objects. The batch of all components says what is wrong with any of them.
    async fn object_outputs(&self, work: &ClusterWork<'a>) {
        let cluster = work.cluster;
        let used = self.intent.components(cluster).filter(|it| {
            let unit = cluster.unit(&it.name);
            it.module.is_none() && self.schedule.has(&unit) && self.referenced.contains(&unit)
        });
        let mut waiting = turns(cluster, used);
        while !waiting.is_empty() {
            let due = self.schedule.next_due(&mut waiting, usize::MAX).await;
            let due = Vec::from_iter(due.into_iter().map(|(turn, _)| turn.work));
            let mut planned = self.plan_outputs(work, &due).await.unwrap_or_default();
            for Component { name, .. } in due {
                self.publish(cluster.unit(name), planned.remove(name).unwrap_or_default());
            }
        }
    }

    async fn plan_outputs(
        &self,
        work: &ClusterWork<'a>,
        due: &[&Component],
    ) -> Result<BTreeMap<String, Outputs>> {
        self.await_outputs(due.iter().flat_map(|it| &it.references))
            .await?;
        let mut components = (self.context.stack).components_with(
            work.cluster,
            &self.known.borrow(),
            Some(StandIns::First),
        )?;
        components.retain(|it| due.iter().any(|due| due.name == it.name));
        let goal = Goal::Apply {
            names: BTreeSet::new(),
            with_dependencies: false,
        };
        let mut outputs = BTreeMap::new();
        for plan in self
            .batch(work, false)
            .of(&components, &goal)
            .await?
            .components
        {
            let planned =
                applier::planned_outputs(work.client(), &plan, self.context.secrets).await?;
            outputs.insert(plan.name, planned);
        }
        Ok(outputs)
    }

    async fn objects(&self, work: &mut ClusterWork<'a>) -> Result<()> {
        let (intent, cluster) = (self.intent, work.cluster);
        if intent.goes_forwards() {
            self.await_outputs(intent.components(cluster).flat_map(|it| &it.references))
                .await?;
        }
        let mut known = self.known.borrow().clone();
        if !intent.destroys() {
            let others = cluster.all_references().filter(|it| !self.schedule.has(it));
            self.context.add_readable(&mut known, others).await?;
        }
        let (plan, other) = self.batch(work, true).plan(&known).await?;
        (work.components, work.with_other_stand_ins) = (Some(plan), other);
        Ok(())
    }

    fn batch<'b>(&'b self, work: &'b ClusterWork<'b>, is_whole: bool) -> Batch<'b> {
        let (context, intent) = (self.context, self.intent);
        Batch {
            context,
            intent,
            work,
            is_whole,
        }
    }

    /// An output that nothing in this run makes will not be there when it is needed.
    fn check_inputs(&self, work: &mut ClusterWork<'a>) {
        let planned = work.components.iter().flat_map(|it| &it.components);
        let applied = planned
            .filter(|_| self.intent.goes_forwards())
            .flat_map(|it| &it.component);
        let destroyed = work
            .modules
            .values()
            .filter(|it| self.intent.goes_backwards() && it.has_work());
        let (known, platform) = (self.known.borrow(), work.cluster.unit(None));
        // A plan for a cluster that is not there yet is only a look ahead.
        let looks_ahead = work.running.is_none() && self.intent.is_preview;
        for component in applied
            .chain(destroyed.map(ModuleWork::component))
            .filter(|it| it.awaits_outputs)
        {
            let mut missing = component.references.clone();
            // Whatever awaits an output counts as using the platform's, since its folder may.
            if missing.len() > 1 {
                missing.remove(&platform);
            }
            let is_made = self.makes_one_of(&missing);
            missing.retain(|it| {
                let has_none = known
                    .get(it)
                    .is_none_or(|it| it.values().all(|it| it.value.is_none()));
                !self.schedule.has(it)
                    && (has_none || !is_made && !self.schedule.has(&platform))
                    && !(looks_ahead && it.cluster == platform.cluster)
            });
            if !missing.is_empty() {
                let mut error =
                    missing_output(&format!("component `{}`", component.name), &missing);
                if self.intent.goes_backwards() {
                    let name = &component.name;
                    error = error.help(format!("if that is gone for good, run `stackctl component terraform {name} -- destroy`, which asks for the values"));
                }
                work.findings.push(
                    Check::MissingOutput
                        .finds(error.at(&component.span))
                        .in_component(&component.name),
                );
            }
        }
    }

    fn makes_one_of(&self, units: &BTreeSet<UnitId>) -> bool {
        units.iter().any(|it| self.schedule.has(it))
    }

    async fn await_outputs<'u>(&self, units: impl IntoIterator<Item = &'u UnitId>) -> Result<()> {
        let mut units = Vec::from_iter(units.into_iter().cloned());
        if let Err(failed) = self.schedule.after(&units).await {
            bail!("it uses the outputs of {failed}, which could not be planned");
        }
        units.retain(|it| !self.schedule.has(it) && !self.known.borrow().contains_key(it));
        let mut stored = self.context.stored_outputs(&units).await?;
        // What is being destroyed was applied with them, so those that the state lacks were null.
        for (unit, outputs) in stored
            .iter_mut()
            .filter(|it| self.intent.goes_backwards() && !it.1.is_empty())
        {
            let cluster = self.context.stack.cluster(&unit.cluster);
            let module = cluster
                .zip(unit.component.as_ref())
                .and_then(|(it, name)| it.component(name)?.module.as_ref());
            for name in module.iter().flat_map(|it| &it.output_names) {
                outputs.entry(name.clone()).or_insert(Output::NULL);
            }
        }
        self.known.borrow_mut().extend(stored);
        Ok(())
    }

    fn publish(&self, unit: UnitId, outputs: Outputs) {
        if self.schedule.has(&unit) {
            self.schedule.finish(&unit, true);
            self.known.borrow_mut().insert(unit, outputs);
        }
    }
}

fn turns<'c>(
    cluster: &Cluster,
    components: impl Iterator<Item = &'c Component>,
) -> Vec<Turn<&'c Component>> {
    let turn = |work: &'c Component| Turn {
        unit: cluster.unit(&work.name),
        needs: work.references.iter().cloned().collect(),
        work,
    };
    components.map(turn).collect()
}

fn missing_output(user: &str, references: &BTreeSet<UnitId>) -> Diagnostic {
    let units = Vec::from_iter(references.iter().map(UnitId::to_string)).join(" or ");
    Diagnostic::error(format!(
        "{user} uses an output of {units} that has no value yet"
    ))
    .help("apply that first; `stackctl cluster apply --all-clusters` applies everything in order")
}

async fn removed_apis(work: &ClusterWork<'_>) -> Result<Vec<Finding>> {
    let target = work.cluster.platform.settings.get("kubernetes_version");
    let Some((opened, target)) = work.client().zip(target.and_then(|it| it.as_str())) else {
        return Ok(Vec::new());
    };
    let warnings = applier::removed_apis(opened, work.components.as_ref(), target).await?;
    Ok(warnings
        .into_iter()
        .map(|it| Check::RemovedApi.finds(it))
        .collect())
}
