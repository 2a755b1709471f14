//! One Lease for each cluster, so that two runs never write at once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, gethostname};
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
        let (holder, spec) = (holder(&lease), lease.spec.clone().unwrap_or_default());
        let (renewed, now) = (spec.renew_time.map(|time| time.0), now(client)?.0);
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        let left = renewed.map(|renewed| duration - now.duration_since(renewed));
        if holder.is_empty() || left.is_none_or(|left| left.is_negative()) || has_ended_here(&lease)
        {
            return Ok(Some(lease));
        }
        // Two of this run's clusters share a server, and take turns.
        let is_this_run =
            holder == process::identity() && json!(lease.annotations()) == annotations();
        if first_seen.is_none() && !is_this_run {
            reporter.note(format!(
                "The cluster is locked by {holder}; checking whether that run is still alive."
            ));
        }
        let outlasts_ours = left.is_some_and(|left| left.unsigned_abs() > DURATION + MARGIN);
        if !is_this_run && (*first_seen.get_or_insert(renewed) != renewed || outlasts_ours) {
            let since =
                (spec.acquire_time).map_or("an unknown time".into(), |it| format!("{:.6}", it.0));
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

async fn take(client: &Client, expired: Option<Lease>) -> Result<LeaseSpec> {
    let now = Some(now(client)?);
    let spec = LeaseSpec {
        holder_identity: Some(process::identity()),
        lease_duration_seconds: Some(DURATION.as_secs().try_into()?),
        acquire_time: now.clone(),
        renew_time: now,
        ..LeaseSpec::default()
    };
    let mut lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": NAME, "namespace": NAMESPACE, "annotations": annotations()},
        "spec": spec,
    });
    if let Some(expired) = expired {
        lease["metadata"]["resourceVersion"] = expired.resource_version().into();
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
    ours: LeaseSpec,
    permit: watch::Sender<Permission>,
    mut stopped: oneshot::Receiver<()>,
) {
    while timeout(RENEW_EVERY, &mut stopped).await.is_err() {
        let asked = Instant::now();
        match timeout(REQUEST_TIMEOUT, renew(&client, &ours)).await {
            Ok(Ok(Some(current))) if is_ours(&current, &ours) => {
                permit.send_replace(Permission::Until(asked + DURATION - MARGIN));
            }
            Ok(Ok(other)) => {
                let taker = other.as_ref().map_or("another run", holder);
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
        if let Some(lease) = read(&client).await?.filter(|it| is_ours(it, &ours)) {
            let unchanged = json!({"resourceVersion": lease.resource_version()});
            client.delete(&path(), unchanged).await?;
        }
        anyhow::Ok(())
    };
    let _ = timeout(REQUEST_TIMEOUT, release).await;
}

/// The lease as it is now, which is renewed if it is still ours.
async fn renew(client: &Client, ours: &LeaseSpec) -> Result<Option<Lease>> {
    let mut current = read(client).await?;
    if let Some(lease) = current.as_mut().filter(|it| is_ours(it, ours)) {
        lease.spec.get_or_insert_default().renew_time = Some(now(client)?);
        client.replace(&path(), &json!(lease)).await?;
    }
    Ok(current)
}

fn is_ours(lease: &Lease, ours: &LeaseSpec) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        spec.holder_identity == ours.holder_identity && spec.acquire_time == ours.acquire_time
    })
}

fn holder(lease: &Lease) -> &str {
    let spec = lease.spec.as_ref();
    (spec.and_then(|it| it.holder_identity.as_deref())).unwrap_or_default()
}

/// In whole microseconds, so that it equals what the server gives back.
fn now(client: &Client) -> Result<MicroTime> {
    let microseconds = client.now().as_microsecond();
    Ok(MicroTime(Timestamp::from_microsecond(microseconds)?))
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
    let noted = lease.annotations().get(PROCESS_ANNOTATION);
    let Some((space, id)) = noted.and_then(|noted| noted.rsplit_once(' ')) else {
        return false;
    };
    // Whoever takes the lease by other means leaves the annotation as it was.
    let is_holder = holder(lease).ends_with(&format!("process {id})"));
    is_holder
        && process_space().as_deref() == Some(space)
        && id
            .parse()
            .is_ok_and(|id| id > 0 && kill(Pid::from_raw(id), None) == Err(Errno::ESRCH))
}
