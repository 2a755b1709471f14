//! How each component is doing now, from its record and its live objects.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::actual::{self, Actual, ReleaseStatus};
use super::cluster_client::ClusterClient;
use super::external::{self, Found};
use super::observe::{Live, ObjectQuery, Observed};
use super::store::record::Record;
use crate::helm::Status;
use crate::object::readiness::{self, Readiness};
use crate::object::{ObjectId, builtin, trouble};
use crate::stack::Component;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Truth {
    False,
    Unknown,
    True,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub name: &'static str,
    pub status: Truth,
    pub reason: &'static str,
    pub message: String,
    pub last_transition_time: String,
}

const NO_NODES: &str = "NoNodes";
const FORBIDDEN: &str = "Forbidden";

impl Condition {
    /// Whether all that keeps it from being true is that no pod can run.
    pub(crate) fn lacks_only_nodes(&self) -> bool {
        self.reason == NO_NODES
    }

    /// Where nothing says when it changed, it is dated now.
    pub(crate) fn new(
        name: &'static str,
        status: Truth,
        reason: &'static str,
        message: impl Into<String>,
    ) -> Self {
        Self {
            name,
            status,
            reason,
            message: message.into(),
            last_transition_time: format!("{:.0}", jiff::Timestamp::now()),
        }
    }

    fn since(mut self, time: Option<&str>) -> Self {
        self.last_transition_time = time.map_or(self.last_transition_time, str::to_owned);
        self
    }
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComponentStatus {
    pub name: String,
    pub version: Option<String>,
    pub depends_on: Vec<String>,
    pub release: Option<ReleaseStatus>,
    /// `Ready` comes first.
    pub conditions: Vec<Condition>,
}

impl ComponentStatus {
    pub(crate) fn ready(&self) -> &Condition {
        &self.conditions[0]
    }
}

/// The declared components, each after its dependencies, then those that only the cluster still has.
pub(crate) async fn status(
    cluster: Option<&ClusterClient>,
    components: &[Component],
) -> Result<Vec<ComponentStatus>> {
    let actual = match cluster {
        Some(cluster) => actual::read(cluster).await?,
        None => Default::default(),
    };
    let records = actual.values().map(|it| &it.record);
    let observed = match cluster {
        Some(cluster) => {
            Observed::read(cluster, records.clone().flat_map(ObjectQuery::all_of)).await?
        }
        None => Observed::default(),
    };
    let mut statuses = Vec::new();
    for component in components {
        let installed = actual.get(component.name.as_str());
        let record = installed.map(|it| &it.record);
        let (own, version) = own_condition(cluster, component, installed, &observed).await?;
        let mut depends_on = component.depends_on.clone();
        depends_on.extend(
            record
                .into_iter()
                .flat_map(|record| record.depends_on.clone()),
        );
        depends_on.retain(|name| components.iter().any(|declared| declared.name == *name));
        depends_on.sort();
        depends_on.dedup();
        statuses.push(ComponentStatus {
            name: component.name.clone(),
            version,
            depends_on,
            release: installed.and_then(|it| it.release.clone()),
            conditions: vec![own],
        });
    }
    let dependency_conditions: Vec<_> = statuses
        .iter()
        .map(|status| dependencies_condition(status, &statuses))
        .collect();
    for (status, dependencies) in statuses.iter_mut().zip(dependency_conditions) {
        if dependencies.status < Truth::True
            && dependencies.status <= status.ready().status
            && status.ready().reason != "NotInstalled"
        {
            let own_fault = (status.ready().status < Truth::True)
                .then(|| format!("; {}", status.ready().message));
            status.conditions[0] = Condition {
                name: "Ready",
                message: dependencies.message.clone() + &own_fault.unwrap_or_default(),
                ..dependencies.clone()
            };
        }
        status.conditions.push(dependencies);
    }
    for record in records.filter(|record| {
        components
            .iter()
            .all(|declared| declared.name != record.component)
    }) {
        let left = Condition::new(
            "Ready",
            Truth::Unknown,
            "NotDeclared",
            "it is installed, and has left the config",
        );
        statuses.push(ComponentStatus {
            name: record.component.clone(),
            version: record.version.clone(),
            depends_on: record.depends_on.clone(),
            release: actual[record.component.as_str()].release.clone(),
            conditions: vec![left],
        });
    }
    Ok(statuses)
}

/// Names the worst among all that it needs, however far down. `all` holds their own conditions.
fn dependencies_condition(status: &ComponentStatus, all: &[ComponentStatus]) -> Condition {
    let mut needed: Vec<&String> = status.depends_on.iter().collect();
    let mut reached: Vec<&ComponentStatus> = Vec::new();
    while let Some(name) = needed.pop() {
        if let Some(found) = all
            .iter()
            .find(|other| other.name == *name && reached.iter().all(|known| known.name != *name))
        {
            needed.extend(&found.depends_on);
            reached.push(found);
        }
    }
    let time = |status: &&ComponentStatus| status.ready().last_transition_time.clone();
    match reached
        .iter()
        .rev()
        .min_by_key(|other| other.ready().status)
        .filter(|worst| worst.ready().status < Truth::True)
    {
        Some(worst) => {
            let message = format!("it needs `{}`: {}", worst.name, worst.ready().message);
            Condition::new(
                "DependenciesReady",
                worst.ready().status,
                "DependencyNotReady",
                message,
            )
            .since(Some(&time(worst)))
        }
        None => Condition::new(
            "DependenciesReady",
            Truth::True,
            "Ready",
            "all that it needs is ready",
        )
        .since(reached.iter().chain([&status]).map(time).max().as_deref()),
    }
}

pub(super) async fn own_condition(
    cluster: Option<&ClusterClient>,
    component: &Component,
    installed: Option<&Actual>,
    observed: &Observed,
) -> Result<(Condition, Option<String>)> {
    let ready = |status, reason, message: String| Condition::new("Ready", status, reason, message);
    let external = match cluster {
        Some(cluster) => match external::find(cluster, &cluster.discovery, component).await {
            Err(error) if cluster.client.does_without(&error) => {
                return Ok((ready(Truth::Unknown, FORBIDDEN, format!("{error:#}")), None));
            }
            found => found?,
        },
        None => None,
    };
    if let Some(found) = external {
        let condition = match found.readiness {
            Readiness::Ready => ready(Truth::True, "Found", "others have installed it".into()),
            Readiness::Waiting(reason) => ready(Truth::False, "Progressing", reason),
            Readiness::Failed(reason) => ready(Truth::False, "NotFound", reason),
        };
        return Ok((condition, found.version));
    }
    if component.source == "external" && installed.is_some() {
        let unknown = "neither its block nor its record says what to look for".into();
        return Ok((ready(Truth::Unknown, "Unknown", unknown), None));
    }
    if component.source == "group" {
        return Ok((
            ready(Truth::True, "Ready", "all its members are ready".into()),
            component.version.clone(),
        ));
    }
    let (Some(cluster), Some(Actual { record, release })) = (cluster, installed) else {
        return Ok((
            ready(Truth::False, "NotInstalled", "it is not installed".into()),
            component.version.clone(),
        ));
    };
    let written = cluster
        .inventory
        .written_at
        .get(&record.component)
        .map(String::as_str);
    let hidden = record
        .current_objects()
        .map(|it| it.0)
        .filter(|it| observed.is_forbidden(it));
    let all_ready = match crate::plan::listed(hidden) {
        Some(hidden) => format!("all that you may read is ready; you may not read {hidden}"),
        None => "all its objects are ready".into(),
    };
    let mut worst = match record.complete {
        true => ready(Truth::True, "Ready", all_ready).since(written),
        false => ready(
            Truth::Unknown,
            "Incomplete",
            "its last apply did not finish".into(),
        )
        .since(written),
    };
    for (id, entry) in record.current_objects() {
        let found = match observed.get(id)? {
            Live::Absent if entry.expires => continue,
            Live::Absent => ready(
                Truth::False,
                "ObjectMissing",
                format!("{id} does not exist"),
            ),
            // A Secret or a role is ready as soon as it exists.
            Live::Unknown
                if observed.is_forbidden(id)
                    && builtin::is_group(&id.api_group)
                    && !id.makes_pods() =>
            {
                continue;
            }
            Live::Unknown if observed.is_forbidden(id) => {
                ready(Truth::Unknown, FORBIDDEN, format!("you may not read {id}"))
            }
            Live::Unknown => ready(
                Truth::Unknown,
                "ApiUnavailable",
                format!("the API of {id} is down"),
            ),
            Live::Present(live) if !cluster.has_nodes && readiness::needs_nodes(id, &live) => {
                ready(
                    Truth::Unknown,
                    NO_NODES,
                    format!("{id} is applied, and does not run: the cluster has no nodes"),
                )
                .since(written)
            }
            Live::Present(live) => match cluster.readiness(component, id, &live).await {
                Readiness::Ready => continue,
                Readiness::Waiting(reason) => {
                    let trouble = pod_trouble(cluster, id, &live, &worst).await;
                    ready(
                        Truth::False,
                        "Progressing",
                        format!("{id}: {reason}{trouble}"),
                    )
                    .since(last_transition(&live).or(written))
                }
                Readiness::Failed(reason) => {
                    let trouble = pod_trouble(cluster, id, &live, &worst).await;
                    ready(Truth::False, "Failed", format!("{id}: {reason}{trouble}"))
                        .since(last_transition(&live).or(written))
                }
            },
        };
        if found.status < worst.status {
            worst = found;
        }
    }
    if let Some(release) = release {
        worst = with_release(worst, release, record);
    }
    Ok((worst, record.version.clone()))
}

/// What to add to a workload's verdict, if it is the one that will be shown and its pods may be read.
async fn pod_trouble(
    cluster: &ClusterClient,
    id: &ObjectId,
    live: &Value,
    worst: &Condition,
) -> String {
    if worst.status == Truth::False || id.kind == "Pod" {
        return String::new();
    }
    let pods = cluster.pods_of(id, live).await.unwrap_or_default();
    trouble::of(id, live, pods.iter())
        .map(|it| format!("; {it}"))
        .unwrap_or_default()
}

/// What Helm has stored counts for more than how the objects are doing.
fn with_release(mut ready: Condition, release: &ReleaseStatus, record: &Record) -> Condition {
    let ReleaseStatus {
        revision, status, ..
    } = release;
    match status {
        Status::Uninstalled if record.complete => {
            return Condition::new(
                "Ready",
                Truth::False,
                "NotInstalled",
                "its Helm release has been uninstalled",
            );
        }
        Status::Failed => (ready.status, ready.reason) = (Truth::False, "Failed"),
        _ if status.is_unfinished() && ready.status != Truth::False => {
            (ready.status, ready.reason) = (Truth::Unknown, "Incomplete");
        }
        _ => {}
    }
    if let Some(description) = &release.description {
        ready.message +=
            &format!("; revision {revision} of its Helm release is {status}: {description}");
    }
    ready
}

fn last_transition(live: &Value) -> Option<&str> {
    live["status"]["conditions"]
        .as_array()?
        .iter()
        .filter_map(|condition| condition["lastTransitionTime"].as_str())
        .max()
}

/// Whether a component that this run does not apply can be built on. A reason reads on from "which".
pub(crate) async fn as_dependency(
    cluster: Option<&ClusterClient>,
    component: &Component,
    observed: &Observed,
) -> Result<Found> {
    let record = cluster.and_then(|it| it.inventory.records.get(&component.name));
    let external = match cluster {
        Some(cluster) => external::find(cluster, &cluster.discovery, component).await?,
        None => None,
    };
    let mut finding = match (external, cluster.zip(record)) {
        (Some(found), _) => found,
        _ if component.source == "group" => Found::ready(component.version.clone()),
        (_, Some((cluster, record))) => Found {
            readiness: installed_readiness(cluster, component, record, observed).await?,
            version: record.version.clone(),
        },
        _ => return Ok(Found::missing("is not installed".into())),
    };
    if let Readiness::Waiting(reason) | Readiness::Failed(reason) = &mut finding.readiness {
        reason.insert_str(0, "is not ready: ");
    }
    Ok(finding)
}

async fn installed_readiness(
    cluster: &ClusterClient,
    component: &Component,
    record: &Record,
    observed: &Observed,
) -> Result<Readiness> {
    if !record.complete {
        return Ok(Readiness::Waiting("its last apply did not finish".into()));
    }
    for (id, entry) in record.current_objects() {
        let verdict = match observed.get(id)? {
            Live::Absent if !entry.expires => Readiness::Waiting("it does not exist".into()),
            Live::Present(live) => cluster.awaited(component, id, &live).await,
            Live::Absent | Live::Unknown => Readiness::Ready,
        };
        if let Some(reason) = verdict.reason() {
            return Ok(Readiness::Waiting(format!("{id}: {reason}")));
        }
    }
    Ok(Readiness::Ready)
}
