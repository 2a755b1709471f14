//! One Lease for each cluster, so that two runs never write at once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, gethostname};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::format::NAMESPACE;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Client, Mode, Permission};
use crate::progress::Reporter;
use crate::{interrupt, process};

const NAME: &str = "stackctl";
const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// Writes pause this long before the lease could pass to another.
const MARGIN: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
const PROCESS_ANNOTATION: &str = "stackctl/process";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    api_version: String,
    kind: String,
    metadata: Value,
    spec: Holding,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Holding {
    holder_identity: String,
    lease_duration_seconds: i64,
    acquire_time: Option<String>,
    renew_time: Option<String>,
}

impl Holding {
    fn is_same(&self, other: &Self) -> bool {
        self.holder_identity == other.holder_identity && self.acquire_time == other.acquire_time
    }

    fn renewed(&self) -> Option<Timestamp> {
        self.renew_time.as_ref()?.parse().ok()
    }
}

pub(crate) struct Lock {
    /// Writes only while the lock is held.
    pub(crate) client: Client,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl Lock {
    /// Fails, naming the holder, if a live run holds the lock. It writes nothing.
    pub(crate) async fn check_free(client: &Client, reporter: &Reporter) -> Result<()> {
        await_expiry(client, reporter).await.map(drop)
    }

    pub(crate) async fn acquire(client: &Client, reporter: &Reporter) -> Result<Self> {
        let (lease, asked) = loop {
            let expired = await_expiry(client, reporter).await?;
            let asked = Instant::now();
            interrupt::check()?;
            // Not to be dropped halfway by an interrupt, or the lease would stay behind.
            match take(&client.uninterruptible(), expired).await {
                Err(error) if ApiError::has_code(&error, 409) => {}
                taken => break (taken.context("cannot lock the cluster")?, asked),
            }
        };
        let (permit, permission) = watch::channel(Permission::Until(asked + DURATION - MARGIN));
        let (stop, stopped) = oneshot::channel();
        Ok(Self {
            client: client.guarded_by(permission),
            stop,
            keeper: tokio::spawn(keep(client.uninterruptible(), lease, permit, stopped)),
        })
    }

    /// A lock that cannot be released expires by itself.
    pub(crate) async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }
}

fn collection() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")
}

fn path() -> String {
    format!("{}/{NAME}", collection())
}

/// Returns the lease, if there is one, once nobody holds it. A holder that renews it is alive.
async fn await_expiry(client: &Client, reporter: &Reporter) -> Result<Option<Lease>> {
    let mut first_seen = None;
    loop {
        let Some(lease) = read(client).await? else {
            return Ok(None);
        };
        let (holder, renewed) = (&lease.spec.holder_identity, lease.spec.renewed());
        let duration = SignedDuration::from_secs(lease.spec.lease_duration_seconds);
        let left = renewed.map(|renewed| duration - client.now().duration_since(renewed));
        if holder.is_empty() || left.is_none_or(|left| left.is_negative()) || has_ended_here(&lease)
        {
            return Ok(Some(lease));
        }
        // Two of this run's clusters share a server, and take turns.
        let is_this_run =
            *holder == process::identity() && lease.metadata["annotations"] == annotations();
        if first_seen.is_none() && !is_this_run {
            reporter.note(format!(
                "The cluster is locked by {holder}; checking whether that run is still alive."
            ));
        }
        let outlasts_ours = left.is_some_and(|left| left.unsigned_abs() > DURATION + MARGIN);
        if !is_this_run && (*first_seen.get_or_insert(renewed) != renewed || outlasts_ours) {
            let since = (lease.spec.acquire_time.as_deref()).unwrap_or("an unknown time");
            bail!(
                Diagnostic::error(format!("the cluster is locked by {holder}, since {since}"))
                    .help(format!("wait for that run to end; if it dies, the lock frees itself within {} seconds", DURATION.as_secs()))
            );
        }
        interrupt::pause(Duration::from_millis(200)).await?;
    }
}

async fn read(client: &Client) -> Result<Option<Lease>> {
    let found = client.get(&path()).await?;
    Ok(found.map(serde_json::from_value).transpose()?)
}

async fn take(client: &Client, expired: Option<Lease>) -> Result<Holding> {
    let now = Some(microseconds(client.now()));
    let spec = Holding {
        holder_identity: process::identity(),
        lease_duration_seconds: DURATION.as_secs().cast_signed(),
        acquire_time: now.clone(),
        renew_time: now,
    };
    let mut lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": NAME, "namespace": NAMESPACE, "annotations": annotations()},
        "spec": spec,
    });
    if let Some(expired) = expired {
        lease["metadata"]["resourceVersion"] = expired.metadata["resourceVersion"].clone();
        return client.replace(&path(), &lease).await.map(|_| spec);
    }
    let created = match client.create(&collection(), &lease, Mode::Write).await {
        Err(error) if ApiError::has_code(&error, 404) => {
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
            client
                .create("/api/v1/namespaces", &namespace, Mode::Write)
                .await?;
            client.create(&collection(), &lease, Mode::Write).await
        }
        created => created,
    };
    client
        .forgive_own_conflict(created, &path(), &lease)
        .await?;
    Ok(spec)
}

async fn keep(
    client: Client,
    ours: Holding,
    permit: watch::Sender<Permission>,
    mut stopped: oneshot::Receiver<()>,
) {
    while timeout(RENEW_EVERY, &mut stopped).await.is_err() {
        let asked = Instant::now();
        match timeout(REQUEST_TIMEOUT, renew(&client, &ours)).await {
            Ok(Ok(Some(current))) if current.is_same(&ours) => {
                permit.send_replace(Permission::Until(asked + DURATION - MARGIN));
            }
            Ok(Ok(other)) => {
                let taker = other.map_or("another run".into(), |other| other.holder_identity);
                permit.send_replace(Permission::Withdrawn(format!(
                    "lost the cluster's lock to {taker}, so this run stops"
                )));
                return;
            }
            // A server that is away takes no lock from us. Writes pause until it is back.
            _ => {}
        }
    }
    let release = async {
        if let Some(lease) = read(&client).await?.filter(|it| it.spec.is_same(&ours)) {
            let unchanged = json!({"resourceVersion": lease.metadata["resourceVersion"]});
            client.delete(&path(), unchanged).await?;
        }
        anyhow::Ok(())
    };
    let _ = timeout(REQUEST_TIMEOUT, release).await;
}

/// Who holds the lease, which is renewed if that is still us.
async fn renew(client: &Client, ours: &Holding) -> Result<Option<Holding>> {
    let mut current = read(client).await?;
    if let Some(lease) = current.as_mut().filter(|it| it.spec.is_same(ours)) {
        lease.spec.renew_time = Some(microseconds(client.now()));
        client.replace(&path(), &json!(lease)).await?;
    }
    Ok(current.map(|lease| lease.spec))
}

fn microseconds(time: Timestamp) -> String {
    format!("{time:.6}")
}

fn annotations() -> Value {
    json!({PROCESS_ANNOTATION: format!("{} {}", process_space().unwrap_or_default(), std::process::id())})
}

/// Names the set of processes whose ids mean the same to us. Only Linux says.
fn process_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!(
        "{}/{}/{}",
        gethostname().ok()?.display(),
        boot.trim(),
        namespace.display()
    ))
}

/// A holder on this very machine that no longer runs need not be waited for.
fn has_ended_here(lease: &Lease) -> bool {
    let noted = lease.metadata["annotations"][PROCESS_ANNOTATION].as_str();
    let Some((space, id)) = noted.and_then(|noted| noted.rsplit_once(' ')) else {
        return false;
    };
    // Whoever takes the lease by other means leaves the annotation as it was.
    let is_holder = (lease.spec.holder_identity).ends_with(&format!("process {id})"));
    is_holder
        && process_space().as_deref() == Some(space)
        && id
            .parse()
            .is_ok_and(|id| id > 0 && kill(Pid::from_raw(id), None) == Err(Errno::ESRCH))
}
