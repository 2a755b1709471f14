//! Turning hosts into a cluster with kubeadm over SSH: look at all of them, plan, then act.
//!
//! The hosts and the cluster are the only state, so any clone can continue what another began.

pub mod api;
pub(crate) mod backup;
mod certificates;
pub mod configuration;
pub mod drain;
pub mod extras;
pub mod facts;
pub mod files;
pub mod layout;
pub mod node;
pub(crate) mod operations;
pub(crate) mod plan;
mod pod;
mod preflight;
pub(crate) mod programs;
pub mod registries;
pub mod remote;
mod run;
pub mod runtime;
pub mod script;
pub(crate) mod spec;
pub mod ssh;
pub mod survey;
mod systems;
mod tunnel;
mod volumes;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};

pub use backup::Backup;
pub use certificates::Expiry;
pub use plan::{Action, HostsPlan, Step};
pub use spec::{Host, Spec};
pub use tunnel::Tunnel;

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::progress::Reporter;
use crate::secrets::Secrets;
use remote::{Moment, Remote};
use run::Run;
use script::Script;
use survey::Survey;

/// One missed night is no alarm yet.
const OLD_SNAPSHOT: SignedDuration = SignedDuration::from_hours(48);

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// The hosts match the config.
    Converge,
    /// Only the removals of `Converge`, before Terraform takes the machines away.
    Vacate,
    Destroy,
    RotateCertificates,
    Restore(&'a Backup),
}

/// A way into a cluster that exists.
#[derive(Clone)]
pub struct Connection {
    pub tunnel: Arc<Tunnel>,
    /// For users: it names the API's own address, not the tunnel.
    pub kubeconfig: String,
    pub expiries: Vec<Expiry>,
    /// Some controller's etcd is healthy.
    pub can_be_backed_up: bool,
    /// The newest daily snapshot of any controller.
    last_snapshot: Option<Timestamp>,
}

impl Connection {
    /// What will go wrong if nobody acts.
    pub fn warnings(&self, now: Timestamp) -> Vec<Diagnostic> {
        let snapshot = match self.last_snapshot {
            None => Some("no controller has a daily snapshot of etcd".to_owned()),
            Some(time) if now.duration_since(time) > OLD_SNAPSHOT => Some(format!(
                "the last daily snapshot of etcd is from {}",
                time.strftime("%F")
            )),
            Some(_) => None,
        };
        let help = "`stackctl cluster apply` schedules them; if it has, see `journalctl -u stackctl-snapshot` on a controller";
        let expiries = self.expiries.iter().filter_map(|it| it.warning(now));
        let snapshot = snapshot.map(|message| Diagnostic::warning(message).help(help));
        expiries.chain(snapshot).collect()
    }
}

pub struct Kubeadm {
    remote: Remote,
    reporter: Reporter,
    secrets: Secrets,
}

impl Kubeadm {
    pub fn new(spec: Spec, reporter: Reporter, secrets: Secrets) -> Result<Self> {
        let operations = &spec.operations;
        operations
            .proxy_password()
            .into_iter()
            .for_each(|it| secrets.add(it));
        for line in registries::logins(operations).lines() {
            line.split(' ').skip(1).for_each(|login| secrets.add(login));
        }
        Ok(Self {
            remote: Remote::new(spec)?,
            reporter,
            secrets,
        })
    }

    /// Changes nothing and takes no lock. The connection is that of the same look at the hosts.
    pub async fn plan(&self, goal: Goal<'_>) -> Result<(HostsPlan, Option<Connection>)> {
        let step = self.reporter.step("Inspect the hosts");
        let (mut plan, survey) = self.plan_at(goal, Moment::Now).await?;
        verify_programs(&mut plan)?;
        self.look_ahead(goal, &mut plan, &survey).await?;
        step.finish(format!(
            "{} inspected",
            survey.listed.len() + survey.unlisted.len()
        ));
        if !matches!(goal, Goal::Converge) {
            return Ok((plan, None));
        }
        let now = Timestamp::now();
        let mut expiries = self.expiries(&survey);
        expiries.retain(|it| it.is_authority || !plan.renews_certificates_of(&it.host));
        (plan.warnings).extend(expiries.iter().filter_map(|expiry| expiry.warning(now)));
        Ok((plan, self.connection(&survey).await?))
    }

    /// Plans again under the lock, and does what is left of `approved`, but nothing that it lacks.
    pub async fn apply(&self, goal: Goal<'_>, approved: &HostsPlan) -> Result<()> {
        if approved.steps.is_empty() {
            return Ok(());
        }
        let mut locks = self.remote.lock(remote::LOCK_FILE).await?;
        let step = self
            .reporter
            .step("Inspect the hosts again, under the lock");
        let (plan, survey) = self.plan_at(goal, Moment::Settled).await?;
        let is_approved = |step: &Step| {
            approved
                .steps
                .iter()
                .any(|it| it.host == step.host && it.action.is_like(&step.action))
        };
        if let Some(new) = plan
            .steps
            .iter()
            .find(|step| step.action.disturbs() && !is_approved(step))
        {
            let message = format!("the host {} has changed since the plan was made", new.host);
            bail!(Diagnostic::error(message).help("run the command again, for a new plan"));
        }
        step.finish("as planned");
        let backup = match goal {
            Goal::Restore(backup) => Some(backup),
            _ => None,
        };
        (Run::new(self, &plan, &survey, backup).carry_out(&mut locks)).await
    }

    /// A new snapshot with the cluster's keys, as a compressed archive. It needs etcd, but no API.
    /// `None` if there is no cluster.
    pub async fn back_up(&self) -> Result<Option<Vec<u8>>> {
        let survey = self.find_controllers().await?;
        let controllers = survey.controllers(&self.remote.spec).into_iter();
        let Some((host, _)) = controllers.min_by_key(|(_, facts)| !facts.etcd_is_healthy) else {
            return Ok(None);
        };
        let step = self
            .reporter
            .step(format!("Snapshot etcd on {}", host.name));
        let script = Script::question("backup").using("snapshots");
        let output = self.remote.ssh.ask_for_bytes(host, script).await;
        let mut archive = output.with_context(|| format!("cannot take a snapshot on {host}"))?;
        let start = archive.iter().position(|byte| *byte == 0);
        archive.drain(..start.map_or(0, |start| start + 1));
        Backup::from_archive(&archive)
            .with_context(|| format!("{host} sent an unusable backup"))?;
        step.finish("checked");
        Ok(Some(archive))
    }

    /// `None` if no controller has a cluster.
    pub async fn connect(&self) -> Result<Option<Connection>> {
        self.connection(&self.find_controllers().await?).await
    }

    /// If none has a cluster, one that is silent may have it, so that is an error. It names the
    /// silent workers too, and the others tell whether there is a cluster at all.
    async fn find_controllers(&self) -> Result<Survey> {
        let spec = &self.remote.spec;
        let mut survey = self.remote.survey_controllers(Moment::Now).await?;
        if survey.leader(spec).is_none() && plan::check_ownership(spec, &survey).has_errors() {
            self.remote.add_workers(&mut survey).await?;
            plan::check_ownership(spec, &survey).or_value(())?;
        }
        Ok(survey)
    }

    async fn look_ahead(
        &self,
        goal: Goal<'_>,
        plan: &mut HostsPlan,
        survey: &Survey,
    ) -> Result<()> {
        let (remote, spec) = (&self.remote, &self.remote.spec);
        for name in &spec.operations.skip_hosts {
            plan.warnings
                .push(Diagnostic::warning(match spec.skips(name) {
                    true => {
                        format!("the host {name} is left as it is, since `skip_hosts` names it")
                    }
                    false => format!("`skip_hosts` names {name}, which is no host of this cluster"),
                }));
        }
        let Some(layout) = &plan.layout else {
            return Ok(());
        };
        if let Goal::Restore(backup) = goal {
            let mut recorded = survey.all_recorded(spec, backup.record.as_ref());
            recorded.retain(Host::is_controller);
            preflight::check_gone(remote, layout, &recorded).await?;
        }
        preflight::check_virtual_ip(remote, layout, survey).await?;
        preflight::check_ports(remote, layout).await?;
        if let Some((host, facts)) = survey.leader(spec).filter(|_| !survey.nodes.is_empty()) {
            let client = remote.tunnel(host, facts, survey).await?.client().await?;
            preflight::note_obstacles(plan, remote, &client).await?;
            preflight::note_volumes(plan, survey, &client).await?;
        }
        Ok(())
    }

    /// Waits for the hosts that `is_new` picks to accept a login.
    pub async fn await_boot(&self, is_new: impl Fn(&Host) -> bool) -> Result<()> {
        let wait = async |host: &Host| {
            let step = self.reporter.step(format!("Wait for SSH on {}", host.name));
            self.remote
                .await_boot(host, |reason| step.progress(reason))
                .await?;
            step.finish("up");
            anyhow::Ok(())
        };
        let hosts = self.remote.spec.hosts.iter().filter(|host| is_new(host));
        all_succeeded(join_all(hosts.map(wait)).await)
    }

    async fn plan_at(&self, goal: Goal<'_>, moment: Moment) -> Result<(HostsPlan, Survey)> {
        let (remote, spec) = (&self.remote, &self.remote.spec);
        let survey = match goal {
            Goal::Converge | Goal::Vacate => remote.survey_cluster(moment).await?,
            Goal::Destroy => remote.survey_hosts(moment).await?,
            Goal::RotateCertificates => remote.survey_controllers(moment).await?,
            Goal::Restore(backup) => remote.survey_for_restore(backup, moment).await?,
        };
        let plan = match goal {
            Goal::Converge => HostsPlan::converge(spec, &survey)?,
            Goal::Vacate => HostsPlan::converge(spec, &survey)?.removals(),
            Goal::Destroy => HostsPlan::destroy(spec, &survey)?,
            Goal::RotateCertificates => HostsPlan::rotate(spec, &survey)?,
            Goal::Restore(backup) => HostsPlan::restore(spec, &survey, backup)?,
        };
        Ok((plan, survey))
    }

    async fn connection(&self, survey: &Survey) -> Result<Option<Connection>> {
        let spec = &self.remote.spec;
        let Some((host, facts)) = survey.leader(spec) else {
            return Ok(None);
        };
        let recorded = facts
            .record
            .as_ref()
            .and_then(|record| record.fixed.get("api_endpoint"));
        let Some(endpoint) = spec.public_api_endpoint.as_ref().or(recorded) else {
            bail!("/etc/stackctl/cluster.json is missing on {host}");
        };
        Ok(Some(Connection {
            tunnel: self.remote.tunnel(host, facts, survey).await?,
            can_be_backed_up: survey.answers().any(|(_, it)| it.etcd_is_healthy),
            last_snapshot: (survey.answers().filter_map(|(_, it)| it.last_snapshot)).max(),
            kubeconfig: tunnel::kubeconfig(&spec.cluster, facts, endpoint)?,
            expiries: self.expiries(survey),
        }))
    }

    fn expiries(&self, survey: &Survey) -> Vec<Expiry> {
        let controllers = survey.controllers(&self.remote.spec).into_iter();
        controllers
            .flat_map(|(host, facts)| Expiry::earliest(&host.name, facts))
            .collect()
    }
}

fn verify_programs(plan: &mut HostsPlan) -> Result<()> {
    let Some(layout) = &plan.layout else {
        return Ok(());
    };
    let installs_programs = true;
    let installs =
        (plan.steps.iter()).filter(|it| it.action == Action::Prepare { installs_programs });
    let machines = installs.filter_map(|step| layout.machine(&step.host));
    let downloads = BTreeSet::from_iter(machines.flat_map(|it| programs::needed(layout, it)));
    all_succeeded(downloads.iter().map(|download| {
        let warning = download.verify(&layout.spec)?;
        let warning = warning.filter(|it| !plan.warnings.contains(it));
        plan.warnings.extend(warning);
        Ok(())
    }))
}

/// Reports every failure, not just the first.
fn all_succeeded(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let mut failures = Diagnostics::default();
    for error in outcomes.into_iter().filter_map(Result::err) {
        failures.extend(Diagnostics::from_error(&error));
    }
    Ok(failures.or_value(())?)
}
