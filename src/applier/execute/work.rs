//! What the components of one run share, and one component's turn in it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use humantime::format_duration;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use crate::applier::cluster_client::ClusterClient;
use crate::applier::outputs;
use crate::applier::plan;
use crate::applier::plan::desired::Desired;
use crate::applier::plan::model::ComponentsPlan;
use crate::applier::plan::request::{Goal, Render, Request};
use crate::applier::store::due_restart::DueRestart;
use crate::applier::store::keys::Keys;
use crate::applier::store::record::Record;
use crate::diagnostic::Diagnostic;
use crate::git::Head;
use crate::helm::Helm;
use crate::interrupt;
use crate::kubernetes::{Client, Discovery, Resource, Watch};
use crate::object::ObjectId;
use crate::progress::{Reporter, Step};
use crate::secrets::Secrets;
use crate::stack::{Cluster, Component, Outputs};

const OBJECTS_AT_ONCE: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Run<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a Helm<'a>,
    pub reporter: &'a Reporter,
    pub secrets: &'a Secrets,
    pub regenerate: &'a [String],
    /// Whether to take over an object that the plan could not look for, as its kind was not served.
    pub adopts_unseen: bool,
}

/// It writes, so `cluster` must hold the lock.
pub(crate) struct Work<'a> {
    pub cluster: &'a ClusterClient,
    pub run: &'a Run<'a>,
    /// One for each collection and selector.
    pub(super) watches: RefCell<HashMap<(String, String), Watch>>,
    pub(super) head: OnceCell<Option<Head>>,
    pub(super) keys: Keys<'a>,
    /// As the cluster has them, by workload.
    pub(super) due_restarts: RefCell<BTreeMap<ObjectId, DueRestart>>,
    discovery: RefCell<Rc<Discovery>>,
    discovered_at: Mutex<Instant>,
}

impl<'a> Work<'a> {
    pub(crate) fn new(cluster: &'a ClusterClient, run: &'a Run<'a>) -> Self {
        Self {
            cluster,
            run,
            watches: RefCell::default(),
            head: OnceCell::new(),
            due_restarts: cluster.inventory.due_restarts.clone().into(),
            keys: Keys::new(&cluster.client, &cluster.inventory.tenant),
            discovery: RefCell::new(Rc::new(cluster.discovery.clone())),
            discovered_at: Mutex::new(Instant::now()),
        }
    }

    pub(super) fn task(&'a self, title: &str, timeout: Duration) -> Task<'a> {
        Task {
            work: self,
            client: &self.cluster.client,
            step: self.run.reporter.step(title),
            timeout,
            deadline: Instant::now() + timeout,
            left_by_hooks: RefCell::default(),
            restarted: Cell::default(),
        }
    }

    /// Fails after an interrupt, and once the lock is lost.
    pub(crate) async fn may_go_on(&self) -> Result<()> {
        interrupt::check().and(self.cluster.client.may_write().await)
    }

    /// The cluster as it is by now, still under this run's lock.
    pub(super) async fn reopen(&self) -> Result<ClusterClient> {
        let (client, has_nodes) = (self.cluster.client.clone(), self.cluster.has_nodes);
        ClusterClient::open(self.run.cluster, client, has_nodes).await
    }

    /// A second plan, in the middle of the run, that knows of no other component.
    pub(super) async fn plan_alone(
        &self,
        now: &ClusterClient,
        component: &Component,
        goal: &Goal,
        render: Render,
    ) -> Result<ComponentsPlan> {
        let request = Request {
            cluster: self.run.cluster,
            components: std::slice::from_ref(component),
            goal,
            cluster_client: Some(now),
            has_nodes: now.has_nodes,
            render,
            is_whole: false,
            regenerate: self.run.regenerate,
            deletes_data: false,
            modules: &Default::default(),
            helm: self.run.helm,
            secrets: self.run.secrets,
        };
        Box::pin(plan::plan(&request)).await
    }

    pub(super) fn discovery(&self) -> Rc<Discovery> {
        self.discovery.borrow().clone()
    }

    /// Many may ask at once; one read serves all who asked before it began.
    pub(super) async fn refresh_discovery(&self) -> Result<()> {
        let asked = Instant::now();
        let mut began = self.discovered_at.lock().await;
        if *began <= asked {
            *began = Instant::now();
            let fresh = Discovery::read(&self.cluster.client).await?;
            self.discovery.replace(Rc::new(fresh));
        }
        Ok(())
    }

    pub(super) fn resource(&self, desired: &Desired) -> Option<Resource> {
        let kind = desired.id.group_kind();
        self.discovery().exact(&kind, &desired.api_version).cloned()
    }
}

/// The work on one component, within its `timeout`.
pub(super) struct Task<'a> {
    pub work: &'a Work<'a>,
    pub client: &'a Client,
    pub step: Step,
    pub timeout: Duration,
    pub deadline: Instant,
    /// What its hooks have made or, with `None`, deleted. The plan saw these before that.
    pub left_by_hooks: RefCell<HashMap<ObjectId, Option<Value>>>,
    pub restarted: Cell<usize>,
}

impl Task<'_> {
    /// Waits a little before another try. False if the time is up.
    pub(super) async fn pause(&self, why: String) -> Result<bool> {
        self.step.progress(why);
        interrupt::pause(RETRY_PAUSE).await?;
        self.client.may_write().await?;
        Ok(Instant::now() < self.deadline)
    }

    /// `record` is the component's, if this run has changed it.
    pub(super) async fn await_outputs(
        &self,
        component: &Component,
        record: Option<&Record>,
    ) -> Result<Outputs> {
        let work = self.work;
        loop {
            work.refresh_discovery().await?;
            let outputs = outputs::live(
                work.cluster,
                &work.discovery(),
                component,
                record,
                work.run.secrets,
            )
            .await?;
            let mut declared = component.outputs.iter();
            let Some((name, missing)) = declared.find(|it| outputs[it.0].value.is_none()) else {
                return Ok(outputs);
            };
            if !self
                .pause(format!("waiting for the output `{name}`"))
                .await?
            {
                let (timeout, path) = (format_duration(self.timeout), missing.path.join("."));
                let (kind, object) = (&missing.kind, &missing.name);
                let late = format!(
                    "after {timeout}, its output `{name}` has no value: there is no {kind} {object} with `{path}`"
                );
                bail!(Diagnostic::error(late).help("check the output's `kind`, `name` and `path`, or raise the component's `timeout`"));
            }
        }
    }

    /// A kind is served a moment after its CRD is established, or once an operator has made that.
    pub(super) async fn await_kind(&self, desired: &Desired) -> Result<Resource> {
        let (id, mut refreshed) = (&desired.id, false);
        loop {
            if let Some(resource) = self.work.resource(desired) {
                return Ok(resource);
            }
            let kind = format!("the kind {} of {}", id.kind, desired.api_version);
            if refreshed && !self.pause(format!("waiting for {kind}")).await? {
                let timeout = format_duration(self.timeout);
                bail!("after {timeout}, the cluster does not serve {kind}, which {id} needs");
            }
            self.work.refresh_discovery().await?;
            refreshed = true;
        }
    }
}

/// Does the work for every item, several at once, and lets none be cut off by another's failure.
pub(super) async fn each<T, F: Future<Output = Result<()>>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Result<()> {
    let results = stream::iter(items).map(work);
    let results: Vec<_> = results.buffer_unordered(OBJECTS_AT_ONCE).collect().await;
    results.into_iter().collect()
}
