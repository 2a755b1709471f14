//! A cluster that kubeadm makes: on its own for listed hosts, and around Terraform for others.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use jiff::Timestamp;

use super::driver::Driver;
use super::provision::Provisioner;
use super::{Access, InfrastructurePlan, Reach};
use crate::diagnostic::Diagnostic;
use crate::kubeadm::{self, Backup, Connection, Expiry, Goal, Host, HostsPlan, Kubeadm, Spec};
use crate::plan::{Action, Check, Flag, ResourceChange, listed};
use crate::stack::Outputs;

#[derive(Default)]
pub(super) struct HostWork {
    /// For the hosts that exist now. `None` if there are none, or if they are not to be connected to.
    existing: Option<(Kubeadm, HostsPlan)>,
    /// The resources that Terraform makes or deletes, if that changes the hosts.
    turnover: Option<BTreeSet<String>>,
    /// The plan loses etcd, so a backup comes first.
    pub backs_up: bool,
}

pub(crate) struct Hosts<'a> {
    pub(super) provisioner: Rc<Provisioner<'a>>,
    /// `None` until the controllers have been looked at.
    connection: RefCell<Option<Option<Connection>>>,
}

#[async_trait(?Send)]
impl Driver for Hosts<'_> {
    async fn reach(&self) -> Result<Reach> {
        let Some(connection) = self.connect().await? else {
            return Ok(Reach::Absent);
        };
        let assets = &self.provisioner.assets;
        let mut access = Access::new(vec![connection.tunnel.kubeconfig()]);
        access.lasting_kubeconfig = Some(assets.write_kubeconfig(&connection.kubeconfig)?);
        access.held_open = Some(Arc::new(connection.tunnel));
        Ok(Reach::Running(access))
    }

    async fn plan(&self, plan: &mut InfrastructurePlan) -> Result<()> {
        let replaced = (plan.changes.iter()).filter(|change| change.action != Action::Update);
        let turnover: BTreeSet<_> = replaced.map(|change| change.address.clone()).collect();
        let turns_over = |host: &Host| is_among(host, &turnover);
        let present = self.spec().await?;
        let planned = self.spec_with(&plan.outputs)?;
        let mut existing = present
            .iter()
            .flat_map(|it| it.hosts.iter().chain(&it.skipped));
        let some_leave = existing.any(turns_over);
        let some_come = planned
            .as_ref()
            .is_none_or(|spec| spec.hosts.iter().any(turns_over));
        let hosts = present
            .iter()
            .flat_map(|it| it.hosts.iter().chain(&it.skipped));
        if some_leave && hosts.filter(|it| it.is_controller()).all(turns_over) {
            self.plan_last_backup(plan).await;
        }
        if self.provisioner.context.infrastructure_only {
            if some_leave {
                let message = "with --infrastructure-only, hosts are removed without being drained";
                plan.findings
                    .push(Check::Hosts.finds(Diagnostic::warning(message)));
            }
            return Ok(());
        }

        let is_new = present.is_none();
        if let Some(mut spec) = planned.or(present) {
            spec.hosts.retain(|host| !turns_over(host));
            spec.skipped.retain(|host| !turns_over(host));
            self.plan_existing(plan, spec, Goal::Converge).await?;
        }
        if some_come {
            let action = if is_new {
                Action::Create
            } else {
                Action::Update
            };
            let detail = "prepare the hosts that Terraform makes, and join them with kubeadm";
            plan.changes
                .push(ResourceChange::new("hosts", action).detail(detail));
        }
        plan.hosts.turnover = (some_come || some_leave).then_some(turnover);
        Ok(())
    }

    /// Machines that Terraform deletes need no reset.
    async fn plan_destroy(&self, plan: &mut InfrastructurePlan) -> Result<()> {
        if self.provisioner.has_terraform() {
            if !plan.changes.is_empty() && self.spec().await?.is_some() {
                self.plan_last_backup(plan).await;
            }
            return Ok(());
        }
        if self.provisioner.context.infrastructure_only {
            let cluster = self.provisioner.cluster;
            let message = format!(
                "the platform `{}` has no Terraform, so --infrastructure-only would destroy nothing",
                cluster.platform.name
            );
            let help = "leave the flag out to reset the hosts; with --skip-components, that needs no working API server";
            bail!(Diagnostic::error(message).at(&cluster.span).help(help));
        }
        if let Some(spec) = self.spec().await? {
            self.plan_existing(plan, spec, Goal::Destroy).await?;
        }
        if !plan.changes.is_empty() {
            self.plan_last_backup(plan).await;
        }
        Ok(())
    }

    async fn preserve(&self, plan: &InfrastructurePlan) -> Result<()> {
        match plan.hosts.backs_up {
            true => self.take_last_backup().await,
            false => Ok(()),
        }
    }

    async fn vacate(&self, plan: &InfrastructurePlan) -> Result<()> {
        match (&plan.hosts.existing, &plan.hosts.turnover) {
            (Some((kubeadm, planned)), Some(_)) => {
                let removals = planned.clone().removals();
                kubeadm.apply(Goal::Vacate, &removals).await
            }
            _ => Ok(()),
        }
    }

    async fn plan_again(&self, plan: &InfrastructurePlan) -> Result<Option<InfrastructurePlan>> {
        let Some(turnover) = &plan.hosts.turnover else {
            return Ok(None);
        };
        self.connection.take();
        let Some(spec) = self.spec().await? else {
            bail!(
                "the Terraform of platform `{}` must output `hosts`",
                self.provisioner.cluster.platform.name
            );
        };
        let kubeadm = self.kubeadm(spec)?;
        // A host that names no resource may be new too.
        kubeadm
            .await_boot(|host| host.resource.is_none() || is_among(host, turnover))
            .await?;
        let mut second = InfrastructurePlan::default();
        self.plan_with(kubeadm, &mut second, Goal::Converge).await?;
        Ok(Some(second))
    }

    async fn converge(&self, plan: &InfrastructurePlan) -> Result<()> {
        self.apply_existing(plan, Goal::Converge).await
    }

    async fn destroy(&self, plan: &InfrastructurePlan) -> Result<()> {
        self.apply_existing(plan, Goal::Destroy).await
    }

    async fn warnings(&self) -> Result<Vec<Diagnostic>> {
        let connection = self.connect().await?;
        Ok(connection.map_or_else(Vec::new, |it| it.warnings(Timestamp::now())))
    }
}

impl<'a> Hosts<'a> {
    pub(super) fn new(provisioner: Rc<Provisioner<'a>>) -> Self {
        Self {
            provisioner,
            connection: RefCell::default(),
        }
    }

    /// A plan for [`Self::rotate_certificates`].
    pub(crate) async fn plan_rotation(&self) -> Result<InfrastructurePlan> {
        let mut plan = InfrastructurePlan::default();
        if let Some(spec) = self.spec().await? {
            self.plan_existing(&mut plan, spec, Goal::RotateCertificates)
                .await?;
        }
        if plan.changes.is_empty() {
            let name = &self.provisioner.cluster.name;
            let message = format!("cluster `{name}` does not exist, so it has no certificates");
            bail!(Diagnostic::error(message).help("`stackctl cluster apply` makes it"));
        }
        Ok(plan)
    }

    pub(crate) async fn rotate_certificates(&self, plan: &InfrastructurePlan) -> Result<()> {
        self.apply_existing(plan, Goal::RotateCertificates).await?;
        // The saved kubeconfig holds one of them.
        self.reach().await.map(drop)
    }

    /// For each controller, its first certificate to expire and its first authority.
    pub(crate) async fn certificate_expiries(&self) -> Result<Vec<Expiry>> {
        let connection = self.connect().await?;
        Ok(connection.map_or_else(Vec::new, |connection| connection.expiries))
    }

    /// A compressed archive of etcd's data and the cluster's keys.
    pub(super) async fn back_up(&self) -> Result<Vec<u8>> {
        let archive = match self.spec().await? {
            Some(spec) => self.kubeadm(spec)?.back_up().await?,
            None => None,
        };
        let name = &self.provisioner.cluster.name;
        archive.with_context(|| {
            format!("cluster `{name}` does not exist, so there is nothing to back up")
        })
    }

    /// A plan for [`Self::restore`].
    pub(crate) async fn plan_restore(&self, backup: &Backup) -> Result<InfrastructurePlan> {
        let Some(spec) = self.spec().await? else {
            let help = "`stackctl cluster apply --infrastructure-only` creates the hosts without starting a cluster on them";
            bail!(Diagnostic::error("there are no hosts to restore the cluster on").help(help));
        };
        let mut plan = InfrastructurePlan::default();
        self.plan_existing(&mut plan, spec, Goal::Restore(backup))
            .await?;
        Ok(plan)
    }

    pub(crate) async fn restore(&self, plan: &InfrastructurePlan, backup: &Backup) -> Result<()> {
        self.apply_existing(plan, Goal::Restore(backup)).await?;
        // The saved kubeconfig may be the lost controller's.
        self.reach().await.map(drop)
    }

    async fn apply_existing(&self, plan: &InfrastructurePlan, goal: Goal<'_>) -> Result<()> {
        match &plan.hosts.existing {
            Some((kubeadm, planned)) if !planned.steps.is_empty() => {
                self.connection.take();
                kubeadm.apply(goal, planned).await
            }
            _ => Ok(()),
        }
    }

    /// One look at the controllers and one tunnel serve a whole command, until it changes the hosts.
    pub(super) async fn connect(&self) -> Result<Option<Connection>> {
        if self.provisioner.context.infrastructure_only {
            bail!("--infrastructure-only does not connect to the hosts");
        }
        if let Some(known) = self.connection.borrow().clone() {
            return Ok(known);
        }
        let connection = match self.spec().await? {
            Some(spec) => self.kubeadm(spec)?.connect().await?,
            None => None,
        };
        self.connection.replace(Some(connection.clone()));
        Ok(connection)
    }

    async fn plan_existing(
        &self,
        plan: &mut InfrastructurePlan,
        spec: Spec,
        goal: Goal<'_>,
    ) -> Result<()> {
        self.plan_with(self.kubeadm(spec)?, plan, goal).await
    }

    async fn plan_with(
        &self,
        kubeadm: Kubeadm,
        plan: &mut InfrastructurePlan,
        goal: Goal<'_>,
    ) -> Result<()> {
        let (planned, connection) = kubeadm.plan(goal).await?;
        if matches!(goal, Goal::Converge) {
            self.connection.replace(Some(connection));
        }
        let found = planned.objections.iter().chain(&planned.warnings);
        plan.findings
            .extend(found.map(|it| Check::Hosts.finds(it.clone())));
        if let Some(lost) = listed(planned.removed_controllers()) {
            let error = Diagnostic::error(format!(
                "removing the controller {lost} needs --allow-replace"
            ));
            let finding = Check::Replacement.finds(error.at(&self.provisioner.cluster.span));
            plan.findings.push(finding.unless(Flag::AllowReplace));
        }
        let losses = planned
            .losses
            .iter()
            .map(|it| Check::Replacement.finds(it.clone()));
        plan.findings
            .extend(losses.map(|it| it.unless(Flag::AllowReplace)));
        plan.changes.extend(changes(&planned));
        plan.hosts.existing = Some((kubeadm, planned));
        Ok(())
    }

    async fn spec(&self) -> Result<Option<Spec>> {
        self.spec_with(&self.provisioner.outputs().await?)
    }

    fn spec_with(&self, outputs: &Outputs) -> Result<Option<Spec>> {
        let context = &self.provisioner.context;
        Ok(
            Spec::of(self.provisioner.cluster, outputs)?.map(|mut spec| {
                spec.is_attended = context.interactive;
                context.lock.into_iter().fold(spec, Spec::with_lock)
            }),
        )
    }

    fn kubeadm(&self, spec: Spec) -> Result<Kubeadm> {
        let context = &self.provisioner.context;
        Kubeadm::new(spec, context.reporter.clone(), context.secrets.clone())
    }
}

fn is_among(host: &Host, resources: &BTreeSet<String>) -> bool {
    host.resource
        .as_ref()
        .is_some_and(|resource| resources.contains(resource))
}

/// One change for each host.
fn changes(plan: &HostsPlan) -> Vec<ResourceChange> {
    use kubeadm::Action::{Initialize, Join, Remove, Reset, Restore, StandDown};

    let mut changes = BTreeMap::new();
    for step in &plan.steps {
        let change = changes
            .entry(&step.host)
            .or_insert_with(|| ResourceChange::new(format!("host.{}", step.host), Action::Update));
        change.action = match (&step.action, change.action) {
            (Join | Restore, Action::Delete) => Action::Replace,
            (Initialize | Join | Restore, _) => Action::Create,
            (Remove(_) | Reset | StandDown, _) => Action::Delete,
            (_, action) => action,
        };
        for line in plan.describe(step) {
            if !change.details.contains(&line) {
                change.details.push(line);
            }
        }
    }
    changes.into_values().collect()
}
