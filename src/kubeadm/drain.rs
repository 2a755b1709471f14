//! Moving the pods off a node, without taking a workload down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::api::{self, GaveUp};
use super::node::Node;
use super::operations::Operations;
use super::pod::{Budget, Pod};
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Client, Mode};

/// How long pods that were deleted by force are given to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
const LEADER_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The node comes back, so a pod that has nowhere to go keeps running on it.
    Upgrade,
    Removal,
}

pub struct Drain<'a> {
    pub client: &'a Client,
    pub node: &'a str,
    pub purpose: Purpose,
    pub timeout: Duration,
    /// Nothing stops it: neither budgets, once the time is up, nor pods that would be lost.
    pub force: bool,
}

/// What a drain would run into as things stand. All are `namespace/name`.
#[derive(Debug, Default, PartialEq)]
pub struct Obstacles {
    /// Pods that nothing would start again.
    pub unowned: Vec<String>,
    /// Budgets that allow none of the node's pods to go.
    pub budgets: Vec<String>,
    /// Pods that no other node takes.
    pub staying: Vec<String>,
}

/// A ReplicaSet or the like that had a pod on the node.
pub struct Workload {
    name: String,
    path: String,
    uid: String,
    namespace: String,
    ready_before: usize,
}

/// Each namespace's pods are listed once for one look at the cluster.
type Namespaces = BTreeMap<String, Vec<Pod>>;

enum Verdict {
    Evict,
    Wait,
    Stay,
}

impl<'a> Drain<'a> {
    pub fn new(
        client: &'a Client,
        node: &'a str,
        purpose: Purpose,
        operations: &Operations,
    ) -> Self {
        Self {
            client,
            node,
            purpose,
            timeout: *operations.drain_timeout,
            force: operations.force_drain,
        }
    }

    pub async fn obstacles(&self) -> Result<Obstacles> {
        let (leaving, staying) = self.sort_pods().await?;
        let budgets: Vec<Budget> =
            api::list(self.client, "/apis/policy/v1/poddisruptionbudgets").await?;
        let blocks =
            |budget: &&Budget| budget.allows_none() && leaving.iter().any(|pod| budget.covers(pod));
        Ok(Obstacles {
            unowned: unowned(&leaving),
            budgets: (budgets.iter().filter(blocks))
                .map(|budget| budget.metadata.to_string())
                .collect(),
            staying: staying.iter().map(|pod| pod.metadata.to_string()).collect(),
        })
    }

    /// Cordons the node, and waits for the pods that it has now. One that tolerates the cordon may
    /// come back, and is not evicted again.
    pub async fn run(&self, mut on_waiting: impl FnMut(&str)) -> Result<Vec<Workload>> {
        self.await_current_taints(&mut on_waiting).await?;
        let (pods, _) = self.sort_pods().await?;
        if !self.force && !unowned(&pods).is_empty() {
            bail!(unowned_refusal(self.node, &unowned(&pods)));
        }
        if pods.is_empty() && self.purpose == Purpose::Upgrade {
            return Ok(Vec::new());
        }
        api::await_leaders(self.client, LEADER_TIMEOUT, &mut on_waiting).await?;
        let cordon = async || api::patch_node(self.client, self.node, Node::cordon).await;
        api::poll(LEADER_TIMEOUT, |_| {}, cordon).await?;

        // Again, as the scheduler could add some until the cordon.
        let (mut pods, _) = self.sort_pods().await?;
        let workloads = self.workloads(&pods).await?;
        let evict = async || self.evict(&mut pods).await;
        match api::poll(self.timeout, &mut on_waiting, evict).await {
            Err(error) if error.is::<GaveUp>() && self.force => {
                self.delete(pods, on_waiting).await?;
            }
            Err(error) if error.is::<GaveUp>() => bail!(Diagnostic::error(error.to_string()).help(
                "make room on other nodes or relax the PodDisruptionBudget, raise `drain_timeout`, or set `force_drain = true` to delete these pods"
            )),
            evicted => evicted?,
        }
        Ok(workloads)
    }

    /// Waits until each workload has as many ready pods as before the drain, or as it now wants.
    pub async fn await_replacements(
        &self,
        mut workloads: Vec<Workload>,
        on_waiting: impl FnMut(&str),
    ) -> Result<()> {
        let attempt = async || {
            let (mut namespaces, mut missing) = (Namespaces::new(), BTreeMap::new());
            for workload in &workloads {
                let pods = self.pods_of(workload, &mut namespaces).await?;
                let ready = pods.iter().filter(|pod| pod.is_ready()).count();
                // No node is coming back for it.
                let is_hopeless = self.purpose == Purpose::Removal
                    && pods.iter().any(|pod| pod.is_unschedulable());
                if ready >= workload.ready_before || is_hopeless {
                    continue;
                }
                let wanted = self.replicas(workload).await?.min(workload.ready_before);
                if ready < wanted {
                    let text = format!("{} has {ready} of {wanted} pods ready", workload.name);
                    missing.insert(workload.uid.clone(), text);
                }
            }
            workloads.retain(|workload| missing.contains_key(&workload.uid));
            Ok(verdict(missing.into_values().collect()))
        };
        match api::poll(self.timeout, on_waiting, attempt).await {
            Err(error) if error.is::<GaveUp>() && self.force => Ok(()),
            Err(error) if error.is::<GaveUp>() => bail!(Diagnostic::error(error.to_string()).help(
                "the pods that left this host are not ready on other nodes; fix them, and apply again"
            )),
            replaced => replaced,
        }
    }

    /// A controller that was just upgraded stays tainted until its controller manager leads again.
    /// Until then, pods would seem to have nowhere to go.
    async fn await_current_taints(&self, on_waiting: impl FnMut(&str)) -> Result<()> {
        let attempt = async || {
            let mut others = api::nodes(self.client).await?;
            others.remove(self.node);
            let reasons = others.iter().filter_map(|(name, node)| {
                let taint = node.outdated_taint()?;
                Some(format!("the node {name} still has the taint {taint}"))
            });
            Ok(verdict(reasons.collect()))
        };
        api::poll(LEADER_TIMEOUT, on_waiting, attempt).await
    }

    /// The pods that are to leave the node, and those that stay for want of another.
    async fn sort_pods(&self) -> Result<(Vec<Pod>, Vec<Pod>)> {
        let mut others = api::nodes(self.client).await?;
        others.remove(self.node);
        let pods = self.pods_here().await?.into_iter();
        Ok(pods.filter(Pod::is_evictable).partition(|pod| {
            self.purpose == Purpose::Removal || others.values().any(|node| pod.may_run_on(node))
        }))
    }

    /// One round. Only the pods that are still awaited are left in `pods`.
    async fn evict(&self, pods: &mut Vec<Pod>) -> api::Attempt<()> {
        let present = self.still_here(pods).await?;
        let (mut namespaces, mut evicted) = (Namespaces::new(), BTreeSet::new());
        let (mut awaited, mut reasons) = (Vec::new(), Vec::new());
        for pod in present {
            let reason = match self.judge(&pod, &mut namespaces, &evicted).await? {
                _ if pod.is_stopping() => "stopping".to_owned(),
                Verdict::Stay => continue,
                Verdict::Wait => "it is the last ready pod of its workload".to_owned(),
                Verdict::Evict => match request_eviction(self.client, &pod).await {
                    Some(refusal) => refusal,
                    None => {
                        evicted.insert(pod.metadata.uid.clone());
                        "stopping".to_owned()
                    }
                },
            };
            reasons.push(format!("pod {}: {reason}", pod.metadata));
            awaited.push(pod);
        }
        *pods = awaited;
        Ok(verdict(reasons))
    }

    /// A workload with several replicas keeps one ready, even if it has no budget.
    async fn judge(
        &self,
        pod: &Pod,
        namespaces: &mut Namespaces,
        evicted: &BTreeSet<String>,
    ) -> Result<Verdict> {
        let Some(workload) = Workload::of(pod).filter(|_| pod.is_ready()) else {
            return Ok(Verdict::Evict);
        };
        let mut others = self.pods_of(&workload, namespaces).await?;
        others.retain(|other| {
            other.metadata.uid != pod.metadata.uid && !evicted.contains(&other.metadata.uid)
        });
        if others.iter().any(|other| other.is_ready()) || self.replicas(&workload).await? < 2 {
            return Ok(Verdict::Evict);
        }
        let has_no_room = others.iter().any(|other| other.is_unschedulable());
        Ok(match (has_no_room, self.purpose) {
            (false, _) => Verdict::Wait,
            (true, Purpose::Upgrade) => Verdict::Stay,
            (true, Purpose::Removal) => Verdict::Evict,
        })
    }

    async fn delete(&self, pods: Vec<Pod>, on_waiting: impl FnMut(&str)) -> Result<()> {
        for pod in &pods {
            let uid = json!({"uid": pod.metadata.uid});
            match self.client.delete(&path_of(pod), uid).await {
                // Another pod has its name by now.
                Err(error) if ApiError::has_code(&error, 409) => {}
                deleted => drop(deleted?),
            }
        }
        let attempt = async || {
            let left = self.still_here(&pods).await?.into_iter();
            let reasons = left.map(|pod| format!("pod {}: deleted by force", pod.metadata));
            Ok(verdict(reasons.collect()))
        };
        match api::poll(STOP_TIMEOUT, on_waiting, attempt).await {
            Err(error) if error.is::<GaveUp>() => Ok(()),
            stopped => stopped,
        }
    }

    async fn workloads(&self, pods: &[Pod]) -> Result<Vec<Workload>> {
        let (mut namespaces, mut workloads) = (Namespaces::new(), BTreeMap::new());
        for mut workload in pods.iter().filter_map(Workload::of) {
            let pods = self.pods_of(&workload, &mut namespaces).await?;
            workload.ready_before = pods.iter().filter(|pod| pod.is_ready()).count();
            workloads.insert(workload.uid.clone(), workload);
        }
        Ok(workloads.into_values().collect())
    }

    /// As they are now. By UID, as a StatefulSet's pod comes back under the same name.
    async fn still_here(&self, pods: &[Pod]) -> Result<Vec<Pod>> {
        let mut present = self.pods_here().await?;
        present.retain(|now| {
            !now.has_ended() && pods.iter().any(|pod| pod.metadata.uid == now.metadata.uid)
        });
        Ok(present)
    }

    async fn pods_here(&self) -> Result<Vec<Pod>> {
        let path = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{}", self.node);
        api::list(self.client, &path).await
    }

    async fn pods_of<'n>(
        &self,
        workload: &Workload,
        namespaces: &'n mut Namespaces,
    ) -> Result<Vec<&'n Pod>> {
        let namespace = &workload.namespace;
        if !namespaces.contains_key(namespace) {
            let path = format!("/api/v1/namespaces/{namespace}/pods");
            namespaces.insert(namespace.clone(), api::list(self.client, &path).await?);
        }
        let is_its = |pod: &&Pod| pod.owner().is_some_and(|owner| owner.uid == workload.uid);
        Ok(namespaces[namespace].iter().filter(is_its).collect())
    }

    async fn replicas(&self, workload: &Workload) -> Result<usize> {
        let live = self.client.get(&workload.path).await?.unwrap_or_default();
        Ok(live["spec"]["replicas"].as_u64().unwrap_or_default() as usize)
    }
}

impl Workload {
    /// Only for the kinds that are known to keep a number of pods running.
    fn of(pod: &Pod) -> Option<Self> {
        let owner = pod.owner()?;
        let (group, plural) = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet") => ("apis/apps/v1", "replicasets"),
            ("apps/v1", "StatefulSet") => ("apis/apps/v1", "statefulsets"),
            ("v1", "ReplicationController") => ("api/v1", "replicationcontrollers"),
            _ => return None,
        };
        let (namespace, name) = (&pod.metadata.namespace, &owner.name);
        Some(Self {
            name: format!("{} {namespace}/{name}", owner.kind),
            path: format!("/{group}/namespaces/{namespace}/{plural}/{name}"),
            uid: owner.uid.clone(),
            namespace: namespace.clone(),
            ready_before: 0,
        })
    }
}

pub fn unowned_refusal(node: &str, pods: &[String]) -> Diagnostic {
    Diagnostic::error(format!(
        "{node} cannot be drained, as no controller would start these pods again elsewhere: {}",
        pods.join(", ")
    ))
    .help("delete them, or set `force_drain = true` to lose them")
}

fn unowned(pods: &[Pod]) -> Vec<String> {
    let lost = (pods.iter()).filter(|pod| pod.owner().is_none() && !pod.is_stopping());
    lost.map(|pod| pod.metadata.to_string()).collect()
}

fn verdict(missing: Vec<String>) -> Result<(), String> {
    match missing.is_empty() {
        true => Ok(()),
        false => Err(missing.join("; ")),
    }
}

fn path_of(pod: &Pod) -> String {
    let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

/// Returns why the pod must stay for now, if so.
async fn request_eviction(client: &Client, pod: &Pod) -> Option<String> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.metadata.namespace, "name": pod.metadata.name},
        "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
    });
    let path = format!("{}/eviction", path_of(pod));
    // A budget answers 429, which the usual client would wait out for minutes without a word.
    let client = client.impatient();
    let error = client.create(&path, &eviction, Mode::Write).await.err()?;
    let budget = ApiError::of(&error).and_then(|refusal| refusal.causes.first());
    Some(budget.cloned().unwrap_or_else(|| format!("{error:#}")))
}
