//! Looking at the hosts, and keeping a way to their API. It changes nothing.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::api;
use super::backup::Backup;
use super::certificates::Expiry;
use super::facts::Facts;
use super::script::Script;
use super::spec::{Host, Spec};
use super::ssh::{Held, HostKeyRefused, Ssh};
use super::survey::{Sighting, Survey};
use super::tunnel::Tunnel;
use crate::diagnostic::Diagnostic;
use crate::interrupt;

pub const LOCK_FILE: &str = "/var/lib/stackctl/run.lock";
const MOST_AT_ONCE: usize = 50;
/// An sshd, such as a jump host's, drops some connections when many start together.
const DROPPED: &str = "kex_exchange_identification";
const RETRIES_WHEN_DROPPED: u64 = 3;
const BOOT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    Now,
    /// Once any step that outlived an earlier run has ended.
    Settled,
}

pub struct Remote {
    pub spec: Spec,
    pub ssh: Ssh,
    tunnel: RefCell<Option<Arc<Tunnel>>>,
}

impl Remote {
    pub fn new(spec: Spec) -> Result<Self> {
        Ok(Self {
            ssh: Ssh::new(&spec)?,
            spec,
            tunnel: RefCell::default(),
        })
    }

    pub async fn facts(&self, host: &Host, moment: Moment) -> Result<Facts> {
        let script = || Script::question("facts").flag("AWAIT_STEP", moment == Moment::Settled);
        Facts::parse(&self.ask(host, script).await?)
    }

    /// For a question that many hosts are asked at once.
    pub async fn ask(&self, host: &Host, script: impl Fn() -> Script) -> Result<String> {
        let mut retries = 0;
        loop {
            match self.ssh.ask(host, script()).await {
                Err(error)
                    if retries < RETRIES_WHEN_DROPPED && error.to_string().contains(DROPPED) =>
                {
                    retries += 1;
                    tokio::time::sleep(Duration::from_millis(300 * retries)).await;
                }
                answer => return answer,
            }
        }
    }

    /// The config's hosts, and those that it has dropped. The API is not asked.
    pub async fn survey_hosts(&self, moment: Moment) -> Result<Survey> {
        let mut survey = Survey {
            listed: self.sight(self.spec.hosts.clone(), moment).await?,
            ..Survey::default()
        };
        survey.unlisted = self
            .sight(survey.hosts_to_look_for(&self.spec), moment)
            .await?;
        Ok(survey)
    }

    pub async fn survey_controllers(&self, moment: Moment) -> Result<Survey> {
        let controllers = self.spec.hosts.iter().filter(|host| host.is_controller());
        Ok(Survey {
            listed: self.sight(controllers.cloned().collect(), moment).await?,
            ..Survey::default()
        })
    }

    /// The config's hosts, and every other controller that the backup or one of them knows of.
    pub async fn survey_for_restore(&self, backup: &Backup, moment: Moment) -> Result<Survey> {
        let mut survey = Survey {
            listed: self.sight(self.spec.hosts.clone(), moment).await?,
            ..Survey::default()
        };
        let mut others = survey.all_recorded(&self.spec, backup.record.as_ref());
        others.retain(|host| {
            host.is_controller() && !self.spec.hosts.iter().any(|it| it.has_login_of(host))
        });
        survey.unlisted = self.sight(others, moment).await?;
        Ok(survey)
    }

    /// Adds the workers to a survey of the controllers.
    pub async fn add_workers(&self, survey: &mut Survey) -> Result<()> {
        let workers = self.spec.hosts.iter().filter(|host| !host.is_controller());
        (survey.listed).extend(self.sight(workers.cloned().collect(), Moment::Now).await?);
        Ok(())
    }

    /// Adds the nodes, unless the plan is to be refused anyway, for a silent host or an open restore.
    pub async fn survey_cluster(&self, moment: Moment) -> Result<Survey> {
        let mut survey = self.survey_hosts(moment).await?;
        let is_usable = |it: &Sighting| it.facts.as_ref().is_ok_and(|facts| !facts.is_restoring);
        let leader = survey.leader(&self.spec);
        let Some((host, facts)) = leader.filter(|_| survey.listed.iter().all(is_usable)) else {
            return Ok(survey);
        };
        if !facts.api_is_ready
            && facts.etcd_is_healthy
            && !survey.half_joined(&self.spec).is_empty()
        {
            survey.api_is_down = true;
            return Ok(survey);
        }
        check_api(host, facts)?;
        let client = self.tunnel(host, facts, &survey).await?.client().await?;
        let nodes = api::nodes(&client).await;
        survey.nodes = nodes.with_context(|| format!("cannot list the nodes through {host}"))?;
        Ok(survey)
    }

    /// The survey's other controllers take over if this one goes down.
    pub async fn tunnel(&self, host: &Host, facts: &Facts, survey: &Survey) -> Result<Arc<Tunnel>> {
        let open = self.tunnel.borrow().clone();
        if let Some(tunnel) = open.filter(|open| open.controller == host.name) {
            return Ok(tunnel);
        }
        let spares = (survey.controllers(&self.spec).into_iter())
            .filter(|(other, facts)| other.name != host.name && facts.api_is_ready)
            .map(|(other, _)| other.clone());
        let tunnel = Tunnel::open(
            &self.ssh,
            &self.spec.cluster,
            (host, facts),
            spares.collect(),
        );
        let tunnel = Arc::new(tunnel.await?);
        self.tunnel.replace(Some(tunnel.clone()));
        Ok(tunnel)
    }

    /// Machines that were made a moment ago take a while to accept a login.
    pub async fn await_boot(&self, host: &Host, on_waiting: impl FnMut(&str)) -> Result<()> {
        let attempt = async || match self.facts(host, Moment::Now).await {
            Err(error) if error.is::<HostKeyRefused>() => Err(error),
            answer => Ok(answer.map(drop).map_err(|error| format!("{error:#}"))),
        };
        let booted = api::poll(BOOT_TIMEOUT, on_waiting, attempt).await;
        booted.with_context(|| format!("cannot use the host {host}"))
    }

    /// On every controller in order, so that two configs whose first differs still exclude each other.
    pub async fn lock(&self, file: &str) -> Result<Locks<'_>> {
        let mut locks = Locks {
            ssh: &self.ssh,
            file: file.to_owned(),
            holder: format!(
                "{}, since {:.0}",
                crate::process::identity(),
                Timestamp::now()
            ),
            held: Vec::new(),
        };
        for host in self.spec.hosts.iter().filter(|host| host.is_controller()) {
            let held = locks.hold(host, false).await;
            let held = held.with_context(|| format!("cannot lock the cluster on {host}"))?;
            locks.held.push((host, held));
        }
        Ok(locks)
    }

    async fn sight(&self, hosts: Vec<Host>, moment: Moment) -> Result<Vec<Sighting>> {
        let sight = async |host: Host| Sighting {
            facts: self
                .facts(&host, moment)
                .await
                .map_err(|error| format!("{error:#}")),
            host,
        };
        let sightings = stream::iter(hosts)
            .map(sight)
            .buffered(MOST_AT_ONCE)
            .collect()
            .await;
        interrupt::check()?;
        Ok(sightings)
    }
}

/// Held until it is dropped.
pub struct Locks<'a> {
    ssh: &'a Ssh,
    file: String,
    holder: String,
    held: Vec<(&'a Host, Held)>,
}

impl Locks<'_> {
    /// A lock whose connection broke is taken again, unless another run has had it meanwhile.
    pub async fn confirm(&mut self) -> Result<()> {
        for index in 0..self.held.len() {
            let host = self.held[index].0;
            if self.held[index].1.is_lost() {
                let held = self.hold(host, true).await;
                let lost =
                    || format!("the connection that held the cluster's lock on {host} broke");
                self.held[index].1 = held.with_context(lost)?;
            }
        }
        Ok(())
    }

    async fn hold(&self, host: &Host, resumes: bool) -> Result<Held> {
        let script = Script::question("lock")
            .input("LOCK_FILE", &self.file)
            .input("HOLDER", &self.holder)
            .flag("RESUMES", resumes);
        self.ssh.hold(host, script, None).await
    }
}

fn check_api(host: &Host, facts: &Facts) -> Result<()> {
    if facts.api_is_ready {
        return Ok(());
    }
    let now = Timestamp::now();
    let expired = Expiry::earliest(&host.name, facts)
        .into_iter()
        .find(|expiry| expiry.time <= now);
    let (cause, help) = match expired {
        Some(expiry) => (
            &*format!(
                "its certificate {} expired on {}",
                expiry.file,
                expiry.date()
            ),
            "run `stackctl cluster certificate rotate`",
        ),
        None if !facts.etcd_is_healthy => (
            "etcd is down or has lost its quorum",
            "start the controllers that are off, as more than half must run; one that has just booted needs a minute. If they are lost, `stackctl cluster restore` brings back a backup",
        ),
        None => (
            "etcd is healthy",
            "if it is not just starting, see /var/log/pods and `journalctl -u kubelet` there",
        ),
    };
    bail!(
        Diagnostic::error(format!(
            "no controller's API server is ready; on {host}, {cause}"
        ))
        .help(help)
    )
}
