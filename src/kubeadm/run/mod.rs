//! Carrying out a plan's steps.

mod membership;
mod preparation;
mod restoration;
mod upgrade;
mod upkeep;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};

use super::backup::Backup;
use super::drain::{Drain, Purpose};
use super::facts::Facts;
use super::files;
use super::layout::{Layout, Machine};
use super::plan::{Action, HostsPlan, Step};
use super::remote::{Locks, Remote};
use super::script::{Files, Script};
use super::spec::Host;
use super::survey::Survey;
use super::{Kubeadm, all_succeeded};
use crate::interrupt;
use crate::kubernetes::Client;
use crate::progress::{self, Reporter};
use crate::secrets::Secrets;

const MOST_AT_ONCE: usize = 10;
/// For whatever the cluster does by itself, such as a node's start.
const TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) struct Run<'a> {
    remote: &'a Remote,
    reporter: &'a Reporter,
    secrets: &'a Secrets,
    plan: &'a HostsPlan,
    /// From before the first step.
    survey: &'a Survey,
    backup: Option<&'a Backup>,
    /// Set once there is a cluster.
    leader: RefCell<Option<Leader>>,
    /// The hosts that have yet to leave. They stay on record, so that a later run can find them.
    leaving: RefCell<BTreeMap<String, Host>>,
    /// The controllers that are in the cluster by now, and stay.
    record_keepers: RefCell<Vec<Host>>,
}

/// The controller that the run works through.
#[derive(Clone)]
struct Leader {
    host: Host,
    authority: String,
    client: Client,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        kubeadm: &'a Kubeadm,
        plan: &'a HostsPlan,
        survey: &'a Survey,
        backup: Option<&'a Backup>,
    ) -> Self {
        let controllers = plan.layout.iter().flat_map(Layout::member_controllers);
        Self {
            remote: &kubeadm.remote,
            reporter: &kubeadm.reporter,
            secrets: &kubeadm.secrets,
            plan,
            survey,
            backup,
            leader: RefCell::default(),
            leaving: RefCell::new(plan.subjects.clone()),
            record_keepers: RefCell::new(controllers.map(|machine| machine.host.clone()).collect()),
        }
    }

    pub(super) async fn carry_out(&self, locks: &mut Locks<'_>) -> Result<()> {
        if self.plan.layout.is_some()
            && self.backup.is_none()
            && let Some((host, facts)) = self.survey.leader(&self.remote.spec)
        {
            self.work_through(host, facts).await?;
            self.write_record().await?;
        }
        self.take_steps(locks).await
    }

    /// Steps that run together all finish, even if one fails. No later one starts.
    async fn take_steps(&self, locks: &mut Locks<'_>) -> Result<()> {
        for batch in self
            .plan
            .steps
            .chunk_by(|one, next| self.run_together(one, next))
        {
            interrupt::check()?;
            locks.confirm().await?;
            let outcomes = stream::iter(batch)
                .map(|step| self.take(step))
                .buffer_unordered(MOST_AT_ONCE);
            let outcomes: Vec<_> = outcomes.collect().await;
            interrupt::check()?;
            all_succeeded(outcomes)?;
        }
        Ok(())
    }

    fn run_together(&self, one: &Step, next: &Step) -> bool {
        // etcd takes one new member at a time, and a destroy keeps the controllers for last.
        let goes_alone = |step: &Step| {
            matches!(step.action, Action::Join | Action::Reset)
                && self.host(step).is_ok_and(Host::is_controller)
        };
        one.action.is_concurrent()
            && one.action.is_like(&next.action)
            && !goes_alone(one)
            && !goes_alone(next)
    }

    async fn take(&self, step: &Step) -> Result<()> {
        let host = self.host(step)?;
        let (doing, done) = step.action.words();
        let task = Task {
            run: self,
            host,
            progress: self.reporter.step(format!("{doing} {}", host.name)),
        };
        let outcome = task.perform(&step.action).await;
        outcome.with_context(|| format!("cannot {} {host}", doing.to_lowercase()))?;
        task.progress.finish(done);
        Ok(())
    }

    fn host(&self, step: &Step) -> Result<&Host> {
        let staying = self
            .plan
            .layout
            .as_ref()
            .filter(|_| !matches!(step.action, Action::Remove(_) | Action::ReleaseVirtualIp));
        let host = match staying {
            Some(layout) => layout.machine(&step.host).map(|machine| &machine.host),
            None => self.plan.subjects.get(&step.host),
        };
        host.with_context(|| format!("the plan has no host {}", step.host))
    }

    fn layout(&self) -> Result<&Layout> {
        self.plan.layout.as_ref().context("the plan has no layout")
    }

    fn leader(&self) -> Result<Leader> {
        self.leader
            .borrow()
            .clone()
            .context("the cluster has no controller")
    }

    async fn work_through(&self, host: &Host, facts: &Facts) -> Result<()> {
        let tunnel = self.remote.tunnel(host, facts, self.survey).await?;
        let client = tunnel.client().await?;
        // The client bears with a restarting server only once that has answered it.
        if !self.survey.api_is_down {
            client.get_text("/version").await?;
        }
        let (host, authority) = (host.clone(), facts.authority.clone());
        self.leader.replace(Some(Leader {
            host,
            authority,
            client,
        }));
        Ok(())
    }

    /// Under a name that passes from one machine to another, it has the old one until that has left.
    fn record(&self) -> Result<Files> {
        let (mut record, leaving) = (self.layout()?.record(), self.leaving.borrow());
        record
            .hosts
            .retain(|host| !leaving.contains_key(&host.name));
        record.hosts.extend(leaving.values().cloned());
        files::record(&record)
    }

    async fn write_record(&self) -> Result<()> {
        let controllers = self.record_keepers.borrow().clone();
        for host in &controllers {
            let script = Script::change("write").files(&self.record()?)?;
            let written = self.remote.ssh.run(host, script, |_| {}).await;
            written.with_context(|| format!("cannot write the list of hosts on {host}"))?;
        }
        Ok(())
    }

    async fn forget(&self, name: &str) -> Result<()> {
        self.leaving.borrow_mut().remove(name);
        self.write_record().await
    }
}

/// One step on one host.
struct Task<'a> {
    run: &'a Run<'a>,
    host: &'a Host,
    progress: progress::Step,
}

impl Task<'_> {
    async fn perform(&self, action: &Action) -> Result<()> {
        match action {
            // Every run does this before its first step.
            Action::Record => Ok(()),
            Action::Prepare { installs_programs } => self.prepare(*installs_programs).await,
            Action::Install(extra) => self.install(*extra).await,
            Action::ReleaseVirtualIp => self.script(Script::change("release-virtual-ip")).await,
            Action::PullImages => self.pull_images().await,
            Action::StageBackup => self.stage_backup().await,
            Action::StandDown => self.stand_down().await,
            Action::Restore => self.restore().await,
            Action::Reconnect => self.reconnect().await,
            Action::Initialize => self.initialize().await,
            Action::Join => self.join().await,
            Action::Certify => self.certify().await,
            Action::Remove(removal) => self.remove(removal).await,
            Action::Reset => self.reset(false).await,
            Action::Register => self.register().await,
            Action::Snapshot => {
                self.script(Script::change("snapshot").using("snapshots"))
                    .await
            }
            Action::Publish => self.publish().await,
            Action::Upgrade { leads, .. } => self.upgrade(*leads).await,
            Action::SwapRuntime => self.swap_runtime().await,
            Action::Reconfigure => self.reconfigure().await,
            Action::Label { .. } => self.label().await,
            Action::Route => self.route().await,
            Action::Uncordon => self.uncordon().await,
            Action::AwaitReady => self.await_ready().await,
            Action::RenewCertificates => self.renew_certificates().await,
        }
    }

    fn machine(&self) -> Result<(&Layout, &Machine)> {
        let layout = self.run.layout()?;
        let machine = layout
            .machine(&self.host.name)
            .context("the host is not in the plan")?;
        Ok((layout, machine))
    }

    fn client(&self) -> Result<Client> {
        Ok(self.run.leader()?.client)
    }

    fn drain<'c>(&'c self, client: &'c Client, purpose: Purpose) -> Drain<'c> {
        Drain::new(
            client,
            &self.host.name,
            purpose,
            &self.run.remote.spec.operations,
        )
    }

    fn show(&self, activity: &'static str) -> impl FnMut(&str) {
        move |missing| self.progress.progress(format!("{activity}: {missing}"))
    }

    async fn script(&self, script: Script) -> Result<()> {
        self.script_on(self.host, script.input("ROLE", self.host.role.name()))
            .await
    }

    async fn script_on(&self, host: &Host, script: Script) -> Result<()> {
        let show = |line: &str| {
            self.run.reporter.debug(format!("{}: {line}", host.name));
            if !line.trim().is_empty() {
                self.progress.progress(line.trim());
            }
        };
        self.run.remote.ssh.run(host, script, show).await
    }

    async fn poll<T>(&self, attempt: impl AsyncFnMut() -> super::api::Attempt<T>) -> Result<T> {
        super::api::poll(TIMEOUT, |missing| self.progress.progress(missing), attempt).await
    }
}
