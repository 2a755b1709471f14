//! A Lease, so that two runs of one stack never write to a cluster at once.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, gethostname};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::claim::Tenant;
use super::format::NAMESPACE;
use crate::diagnostic::Diagnostic;
use crate::kubernetes::{ApiError, Client, Mode, Permission};
use crate::lock_wait::LockWait;
use crate::progress::Reporter;
use crate::{actor, interrupt, process};

const NAME: &str = "stackctl";
const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(1);
/// Writes pause this long before the lease could pass to another.
const MARGIN: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
const PROCESS_ANNOTATION: &str = "stackctl/process";
const RUN_ANNOTATION: &str = "stackctl/run-url";

pub(crate) struct Lock {
    /// Writes only while the lock is held.
    pub(crate) client: Client,
    stop: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

/// A stack that shares its cluster has a lease of its own, and so waits for no other.
pub(crate) struct Leases {
    own: String,
    /// A run that changes `shared` still holds the lease that it began with.
    former: String,
}

/// The run that has a lock.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LockHolder {
    pub holder: String,
    pub since: Option<String>,
    pub run_url: Option<String>,
}

impl std::fmt::Display for LockHolder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let since = self.since.as_deref().unwrap_or("an unknown time");
        write!(formatter, "{}, since {since}", self.holder)?;
        (self.run_url.iter()).try_for_each(|url| write!(formatter, ", in {url}"))
    }
}

impl LockHolder {
    fn of(lease: &Lease) -> Self {
        let since = lease.spec.as_ref().and_then(|it| it.acquire_time.as_ref());
        Self {
            holder: holder(lease).to_owned(),
            since: since.map(|it| format!("{:.0}", it.0)),
            run_url: lease.annotations().get(RUN_ANNOTATION).cloned(),
        }
    }
}

impl Leases {
    pub(crate) fn of(tenant: &Tenant, is_shared: bool) -> Self {
        let mut names = [NAME.to_owned(), format!("{NAME}-{}", tenant.label())];
        names.rotate_left(is_shared.into());
        let [own, former] = names;
        Self { own, former }
    }

    pub(crate) async fn holder(&self, client: &Client) -> Result<Option<LockHolder>> {
        let found = client.get_if_allowed(&path(&self.own)).await?;
        let lease: Option<Lease> = found.map(serde_json::from_value).transpose()?;
        let held = lease.filter(|it| time_left(it, client).is_some());
        Ok(held.as_ref().map(LockHolder::of))
    }

    /// Fails, naming the holder, if a live run holds the lock for longer than `wait`. It writes nothing.
    pub(crate) async fn await_free(
        &self,
        client: &Client,
        wait: &LockWait,
        reporter: &Reporter,
    ) -> Result<()> {
        let (_, has_waited) = await_expiry(client, &self.own, wait, reporter).await?;
        has_waited.then(|| wait.note_outdated());
        Ok(())
    }

    pub(crate) async fn acquire(
        &self,
        client: &Client,
        wait: &LockWait,
        reporter: &Reporter,
    ) -> Result<Lock> {
        let (lease, asked) = loop {
            await_expiry(client, &self.former, wait, reporter).await?;
            let (expired, _) = await_expiry(client, &self.own, wait, reporter).await?;
            let asked = Instant::now();
            interrupt::check()?;
            // Not to be dropped halfway by an interrupt, or the lease would stay behind.
            match take(&client.uninterruptible(), &self.own, expired).await {
                Err(error) if ApiError::has_code(&error, 409) => {}
                taken => break (taken.context("cannot lock the cluster")?, asked),
            }
        };
        let (permit, permission) = watch::channel(Permission::Until(asked + DURATION - MARGIN));
        let (stop, stopped) = oneshot::channel();
        let keeper = keep(
            client.uninterruptible(),
            path(&self.own),
            lease,
            permit,
            stopped,
        );
        Ok(Lock {
            client: client.guarded_by(permission),
            stop,
            keeper: tokio::spawn(keeper),
        })
    }
}

impl Lock {
    /// A lock that cannot be released expires by itself.
    pub(crate) async fn release(self) {
        drop(self.stop);
        let _ = self.keeper.await;
    }
}

fn collection() -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases")
}

fn path(name: &str) -> String {
    format!("{}/{name}", collection())
}

/// `None` if nobody holds it.
fn time_left(lease: &Lease, client: &Client) -> Option<Duration> {
    let spec = lease
        .spec
        .as_ref()
        .filter(|_| !holder(lease).is_empty() && !has_ended_here(lease))?;
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
    let passed = now(client)
        .ok()?
        .0
        .duration_since(spec.renew_time.as_ref()?.0);
    (duration - passed).try_into().ok()
}

/// Returns the lease, if there is one, once nobody holds it, and whether another run did. However short
/// the wait, only a holder that renews its lease is taken to be alive.
async fn await_expiry(
    client: &Client,
    name: &str,
    wait: &LockWait,
    reporter: &Reporter,
) -> Result<(Option<Lease>, bool)> {
    let (started, mut first_seen) = (Instant::now(), None);
    loop {
        let found = read(client, &path(name)).await?;
        let Some((lease, left)) = found
            .as_ref()
            .and_then(|it| Some((it, time_left(it, client)?)))
        else {
            return Ok((found, first_seen.is_some()));
        };
        // Two of this run's clusters share a server, and take turns.
        if holder(lease) != process::identity() || json!(lease.annotations()) != annotations() {
            let (holder, renewed) = (
                LockHolder::of(lease),
                lease.spec.clone().and_then(|it| it.renew_time),
            );
            if first_seen.is_none() {
                reporter.note(match wait.timeout.is_zero() {
                    true => format!(
                        "The cluster is locked by {}; checking whether that run is still alive.",
                        holder.holder
                    ),
                    false => wait.announcement(&holder),
                });
            }
            let is_alive =
                *first_seen.get_or_insert(renewed.clone()) != renewed || left > DURATION + MARGIN;
            if is_alive && started.elapsed() >= wait.timeout {
                bail!(
                    Diagnostic::error(format!("the cluster is locked by {holder}"))
                        .help(format!("wait for that run to end, or raise --lock-timeout; if it dies, the lock frees itself within {} seconds", DURATION.as_secs()))
                );
            }
        }
        interrupt::pause(Duration::from_millis(200)).await?;
    }
}

async fn read(client: &Client, path: &str) -> Result<Option<Lease>> {
    let found = client.get(path).await?;
    Ok(found.map(serde_json::from_value).transpose()?)
}

async fn take(client: &Client, name: &str, expired: Option<Lease>) -> Result<LeaseSpec> {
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
        "metadata": {"name": name, "namespace": NAMESPACE, "annotations": annotations()},
        "spec": spec,
    });
    if let Some(expired) = expired {
        lease["metadata"]["resourceVersion"] = expired.resource_version().into();
        return client.replace(&path(name), &lease).await.map(|_| spec);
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
        .forgive_own_conflict(created, &path(name), &lease)
        .await?;
    Ok(spec)
}

async fn keep(
    client: Client,
    path: String,
    ours: LeaseSpec,
    permit: watch::Sender<Permission>,
    mut stopped: oneshot::Receiver<()>,
) {
    while timeout(RENEW_EVERY, &mut stopped).await.is_err() {
        let asked = Instant::now();
        match timeout(REQUEST_TIMEOUT, renew(&client, &path, &ours)).await {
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
        if let Some(lease) = read(&client, &path).await?.filter(|it| is_ours(it, &ours)) {
            let unchanged = json!({"resourceVersion": lease.resource_version()});
            client.delete(&path, unchanged).await?;
        }
        anyhow::Ok(())
    };
    let _ = timeout(REQUEST_TIMEOUT, release).await;
}

/// The lease as it is now, which is renewed if it is still ours.
async fn renew(client: &Client, path: &str, ours: &LeaseSpec) -> Result<Option<Lease>> {
    let mut current = read(client, path).await?;
    if let Some(lease) = current.as_mut().filter(|it| is_ours(it, ours)) {
        lease.spec.get_or_insert_default().renew_time = Some(now(client)?);
        client.replace(path, &json!(lease)).await?;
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
    let process = format!(
        "{} {}",
        process_space().unwrap_or_default(),
        std::process::id()
    );
    let run = actor::run_url().map(|url| (RUN_ANNOTATION, url));
    [(PROCESS_ANNOTATION, process)]
        .into_iter()
        .chain(run)
        .collect()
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
