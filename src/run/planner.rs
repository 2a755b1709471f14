//! One plan for a cluster's infrastructure and its components.

use std::borrow::Cow;

use anyhow::{Result, bail};

use super::context::{self, Context};
use crate::applier::{self, Balancer, ClusterClient, Consent, Goal, Lock, SharedReads};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::infrastructure::{self, Access, Infrastructure, Reach};
use crate::kubernetes::Unreachable;
use crate::progress::Reporter;
use crate::stack::{Cluster, Component, Outputs, Provides, Stack};
use crate::tools::Tool;

/// How much of a cluster a command is about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    ComponentsOnly,
    WithoutComponents,
    /// Terraform alone: no host and no API server is contacted.
    TerraformOnly,
}

pub(crate) struct Intent {
    pub goal: Goal,
    pub extent: Extent,
    pub consent: Consent,
    /// The plan will not be carried out.
    pub read_only: bool,
    pub render: applier::Render,
    /// The components whose generated passwords get new values.
    pub regenerate: Vec<String>,
}

impl Intent {
    pub(crate) fn destroys(&self) -> bool {
        matches!(self.goal, Goal::Destroy)
    }

    pub(crate) fn covers_components(&self) -> bool {
        matches!(self.extent, Extent::Whole | Extent::ComponentsOnly)
    }

    /// Nobody must be left to think that a password has changed when it has not.
    pub(crate) fn check_regenerate(&self, stack: &Stack) -> Result<()> {
        let all = || stack.clusters.iter().flat_map(|it| &it.components);
        for name in &self.regenerate {
            let refusal =
                |why: &str| Diagnostic::error(format!("--regenerate names `{name}`, {why}"));
            let is_applied = match &self.goal {
                Goal::Everything | Goal::Rehearse => self.covers_components(),
                Goal::Apply { names, .. } => names.is_empty() || names.contains(name),
                Goal::Delete(_) | Goal::Rollback { .. } | Goal::Destroy => false,
            };
            if !is_applied {
                let help = format!("run `stackctl component apply {name} --regenerate {name}`");
                bail!(refusal("which this command does not apply").help(help));
            }
            let mut named = all().filter(|it| it.name == *name).peekable();
            if named.peek().is_none() {
                bail!(refusal("which is no component").suggest(name, all().map(|it| &it.name)));
            }
            if !named.any(|it| it.release.is_some() || it.awaits_outputs) {
                bail!(refusal("which has no chart").help("only charts generate passwords"));
            }
        }
        Ok(())
    }
}

pub(crate) struct ClusterPlan<'a> {
    pub cluster: &'a Cluster,
    /// `None` if the command leaves the infrastructure alone.
    pub infrastructure: Option<infrastructure::InfrastructurePlan>,
    /// `None` if it leaves the components alone, or cannot see them yet.
    pub components: Option<applier::ComponentsPlan>,
    /// Why the components are planned only after the infrastructure has changed.
    pub postponed_because: Option<String>,
    /// Other people's, which go before the cluster does.
    pub load_balancers: Vec<Balancer>,
    pub(crate) driver: Infrastructure<'a>,
    pub(crate) running: Option<(Access, ClusterClient)>,
    pub(crate) reporter: Reporter,
}

impl<'a> ClusterPlan<'a> {
    pub(crate) fn empty(context: &Context<'a>, cluster: &'a Cluster, intent: &Intent) -> Self {
        let for_driver = infrastructure::Context {
            allow_replace: intent.consent.allow_replace,
            infrastructure_only: intent.extent == Extent::TerraformOnly,
            read_only: intent.read_only,
            ..context.for_infrastructure(cluster)
        };
        Self {
            cluster,
            infrastructure: None,
            components: None,
            postponed_because: None,
            load_balancers: Vec::new(),
            driver: Infrastructure::new(cluster, for_driver),
            running: None,
            reporter: context.reporter_for(cluster),
        }
    }

    pub(crate) fn infrastructure_changes(&self) -> &[infrastructure::Change] {
        self.infrastructure
            .as_ref()
            .map_or(&[], |plan| &plan.changes)
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.infrastructure_changes().is_empty()
            || !self.load_balancers.is_empty()
            || self
                .components
                .as_ref()
                .is_some_and(applier::ComponentsPlan::has_work)
    }

    /// Every reason not to carry it out.
    pub(crate) fn objections(&self, consent: Consent) -> Diagnostics {
        let of_components = self
            .components
            .as_ref()
            .map(|plan| applier::objections(plan, consent));
        of_components.unwrap_or_default()
    }
}

/// So that one question covers all that is missing.
pub(crate) fn tools_for(cluster: &Cluster, intent: &Intent) -> Vec<Tool> {
    let has_charts = cluster
        .components
        .iter()
        .any(|component| component.release.is_some());
    let helm = (has_charts && intent.covers_components()).then_some(Tool::Helm);
    let own = (intent.extent != Extent::ComponentsOnly).then(|| infrastructure::tools_for(cluster));
    own.into_iter().flatten().chain(helm).collect()
}

enum Sight {
    Running(Box<(Access, ClusterClient)>),
    Absent,
    /// It exists, and this is why it does not answer.
    Hidden(anyhow::Error),
}

pub(crate) async fn plan<'a>(
    context: &Context<'a>,
    cluster: &'a Cluster,
    intent: &Intent,
    reads: &SharedReads,
) -> Result<ClusterPlan<'a>> {
    let mut plan = ClusterPlan::empty(context, cluster, intent);
    if intent.destroys() && cluster.protect {
        bail!(protected(cluster, "the cluster"));
    }
    let guarded = cluster
        .components
        .iter()
        .find(|component| component.protect);
    if let Some(component) = guarded.filter(|_| intent.destroys()) {
        bail!(protected(
            cluster,
            &format!("component `{}`", component.name)
        ));
    }
    let mut hidden = None;
    match look(&plan, intent, reads).await? {
        Sight::Running(running) => plan.running = Some(*running),
        Sight::Hidden(why) => hidden = Some(why),
        Sight::Absent if intent.extent == Extent::ComponentsOnly && !intent.read_only => {
            let absent =
                Diagnostic::error(format!("the cluster `{}` does not exist yet", cluster.name));
            bail!(absent.help("`stackctl cluster apply` creates it, with its components"));
        }
        Sight::Absent => {}
    }
    // Components go first where they can, so that a mistake in them starts no Terraform.
    let plans_components = intent.covers_components() && hidden.is_none();
    let needs_outputs = cluster.awaits_outputs() && !intent.destroys();
    if plans_components && !needs_outputs {
        plan.components =
            Some(plan_components(context, &plan, intent, plan.site(), &cluster.components).await?);
    }
    plan.infrastructure = match intent.extent {
        Extent::ComponentsOnly => None,
        _ if intent.destroys() => Some(plan.driver.plan_destroy().await?),
        _ => Some(plan.driver.plan().await?),
    };
    let loses_cluster = plan
        .infrastructure
        .as_ref()
        .is_some_and(|planned| planned.loses_cluster);
    if loses_cluster {
        guard_loss(&mut plan, intent).await?;
    }
    if plans_components && needs_outputs {
        let outputs = match &plan.infrastructure {
            Some(planned) => planned.outputs.clone(),
            None => plan.driver.outputs().await?,
        };
        let components = components_with(context, cluster, &outputs)?;
        plan.components =
            Some(plan_components(context, &plan, intent, plan.site(), &components).await?);
    }
    if let Some(why) = hidden.filter(|_| intent.covers_components()) {
        if intent.destroys() {
            bail!(Diagnostic::error(format!("{why:#}")).help("if the cluster is dead, --skip-components destroys it without removing its components"));
        }
        // The infrastructure's changes may be what brings it back.
        if plan.infrastructure_changes().is_empty() {
            return Err(why);
        }
        plan.postponed_because = Some(format!("{why:#}"));
    }
    if !intent.destroys() && intent.extent != Extent::ComponentsOnly {
        warn_of_removed_apis(&mut plan).await?;
    }
    Ok(plan)
}

async fn warn_of_removed_apis(plan: &mut ClusterPlan<'_>) -> Result<()> {
    let target = plan.cluster.platform.settings.get("kubernetes_version");
    let Some((site, target)) = plan.site().zip(target.and_then(|it| it.as_str())) else {
        return Ok(());
    };
    for warning in applier::removed_apis(site, plan.components.as_ref(), target).await? {
        match &mut plan.components {
            Some(components) => components.warnings.push(warning),
            None => plan.reporter.warn(warning),
        }
    }
    Ok(())
}

async fn look(plan: &ClusterPlan<'_>, intent: &Intent, reads: &SharedReads) -> Result<Sight> {
    if intent.extent == Extent::TerraformOnly {
        return Ok(Sight::Absent);
    }
    if !intent.read_only {
        plan.driver.resume().await?;
    }
    let access = match plan.driver.reach().await {
        Ok(Reach::Running(access)) => access,
        Ok(Reach::Absent) => return Ok(Sight::Absent),
        Ok(Reach::Stopped) => return Ok(Sight::Hidden(anyhow::anyhow!(super::STOPPED))),
        Err(error) if intent.destroys() && !intent.covers_components() => {
            return Ok(Sight::Hidden(error));
        }
        Err(error) => return Err(error),
    };
    let site = match context::open_sharing(plan.cluster, &access, reads).await {
        Err(error) if error.is::<Unreachable>() => return Ok(Sight::Hidden(error)),
        opened => opened?,
    };
    if !intent.read_only && intent.covers_components() {
        Lock::check_free(&site.client, &plan.reporter).await?;
    }
    Ok(Sight::Running(Box::new((access, site))))
}

impl ClusterPlan<'_> {
    pub(crate) fn site(&self) -> Option<&ClusterClient> {
        self.running.as_ref().map(|(_, site)| site)
    }
}

pub(crate) fn components_with<'a>(
    context: &Context<'_>,
    cluster: &'a Cluster,
    outputs: &Outputs,
) -> Result<Cow<'a, [Component]>> {
    if cluster.awaits_outputs() {
        return Ok(context.stack.components_with(cluster, outputs)?.into());
    }
    Ok(cluster.components.as_slice().into())
}

pub(crate) async fn plan_components(
    context: &Context<'_>,
    plan: &ClusterPlan<'_>,
    intent: &Intent,
    site: Option<&ClusterClient>,
    components: &[Component],
) -> Result<applier::ComponentsPlan> {
    let request = applier::Request {
        cluster: plan.cluster,
        components,
        goal: &intent.goal,
        cluster_client: site,
        render: intent.render.clone(),
        regenerate: &intent.regenerate,
        has_nodes: site.map_or(
            plan.cluster.platform.provides != Provides::LocalControlPlane,
            |site| site.has_nodes,
        ),
        helm: &context.helm,
        secrets: context.secrets,
    };
    let step = plan.reporter.step("Plan components");
    let planned = applier::plan(&request).await?;
    step.finish("");
    Ok(planned)
}

/// What the cluster itself has to say against being destroyed or replaced.
async fn guard_loss(plan: &mut ClusterPlan<'_>, intent: &Intent) -> Result<()> {
    let Some((_, site)) = &plan.running else {
        return Ok(());
    };
    let provides = plan.cluster.platform.provides;
    let goes_with_its_components = provides != Provides::ExistingCluster;
    let component = site
        .protected_components()
        .next()
        .filter(|_| goes_with_its_components);
    let protected = match component {
        _ if site.is_protected() => Some(protected(plan.cluster, "the cluster")),
        name => name.map(|name| protected(plan.cluster, &format!("component `{name}`"))),
    };
    match protected {
        Some(refusal) if !intent.read_only => bail!(refusal),
        Some(refusal) => plan.reporter.warn(refusal.into_warning()),
        None => {}
    }
    if !intent.destroys() || !goes_with_its_components {
        return Ok(());
    }
    for tenant in site.other_tenants() {
        plan.reporter.warn(Diagnostic::warning(format!(
            "this also destroys what {tenant} keeps in the cluster"
        )));
    }
    if let (Some(components), Some(_)) = (&plan.components, &plan.cluster.platform.terraform) {
        let deleted: Vec<_> = components
            .components
            .iter()
            .flat_map(applier::ComponentPlan::changes)
            .map(|change| &change.id)
            .collect();
        plan.load_balancers = applier::load_balancers(site).await?;
        plan.load_balancers
            .retain(|balancer| !deleted.contains(&&balancer.id));
    }
    Ok(())
}

fn protected(cluster: &Cluster, what: &str) -> Diagnostic {
    Diagnostic::error(format!(
        "{what} has `protect = true`, and this would destroy it"
    ))
    .at(&cluster.span)
    .help("no flag overrides that: apply `protect = false` first")
}
