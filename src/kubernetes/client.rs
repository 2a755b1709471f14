//! Sending one request: a bound on how many are in flight, and retries for a busy or restarting server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use http::{HeaderMap, Method, Request, header};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use super::rights::{Rights, RightsLog};
use super::{ApiError, Unreachable, connection};
use crate::interrupt;

const MOST_IN_FLIGHT: usize = 24;
/// The server's own limit is a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// How long a server that has answered before may stay away or ask us to slow down.
const RETRY_TIMEOUT: Duration = Duration::from_secs(90);
/// A 503 usually comes from one aggregated API, which must not hold up the rest.
const RETRY_TIMEOUT_WHEN_UNAVAILABLE: Duration = Duration::from_secs(1);
const RETRY_TIMEOUT_WHEN_UNINTERRUPTIBLE: Duration = Duration::from_secs(10);
/// A first answer can be lost like any other, but a wrong address must fail at once. The timeout
/// is shorter than the time allowed for connecting, so that a silent address is waited for once.
const RETRIES_BEFORE_FIRST_ANSWER: u8 = 2;
const RETRY_TIMEOUT_BEFORE_FIRST_ANSWER: Duration = Duration::from_secs(8);

/// Whether a client may write now.
#[derive(Clone, Debug)]
pub enum Permission {
    /// Past this moment, writes wait until it is extended.
    Until(Instant),
    /// For good, and why.
    Withdrawn(String),
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    permission: Option<watch::Receiver<Permission>>,
    uninterruptible: bool,
    notes_warnings: bool,
    retry_timeout: Duration,
    rights: RightsLog,
    notes_rights: bool,
}

struct Shared {
    config: kube::Config,
    /// With the time at which its credentials were fetched.
    connection: Mutex<(kube::Client, Instant)>,
    logging_in: tokio::sync::Mutex<()>,
    /// The server's warnings, and whether each has been handed out.
    warnings: Mutex<BTreeMap<String, bool>>,
    in_flight: Semaphore,
    has_answered: AtomicBool,
    seconds_ahead: AtomicI64,
}

pub(super) struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub accept: &'a str,
    /// The content type and the content.
    pub body: Option<(&'a str, &'a Value)>,
    pub writes: bool,
}

impl Call<'_> {
    fn rights_that_lack_it(&self) -> Option<Rights> {
        let parts = Vec::from_iter(self.path.split(['/', '?']));
        match parts[..] {
            _ if self.method != Method::GET => (!self.writes).then_some(Rights::ReadOnly),
            ["", "api", "v1", "secrets", ..]
            | ["", "api", "v1", "namespaces", _, "secrets", ..] => Some(Rights::NoSecrets),
            _ => None,
        }
    }
}

impl Client {
    /// Reads the kubeconfig files, merged in order. It sends nothing yet.
    pub async fn connect(kubeconfig: &[PathBuf], context: Option<&str>) -> Result<Self> {
        let config = connection::read(kubeconfig, context).await?;
        let shared = Shared {
            connection: Mutex::new((connection::open(&config).await?, Instant::now())),
            config,
            logging_in: tokio::sync::Mutex::default(),
            warnings: Mutex::default(),
            in_flight: Semaphore::new(MOST_IN_FLIGHT),
            has_answered: AtomicBool::new(false),
            seconds_ahead: AtomicI64::new(0),
        };
        Ok(Self {
            shared: Arc::new(shared),
            permission: None,
            uninterruptible: false,
            notes_warnings: true,
            retry_timeout: RETRY_TIMEOUT,
            rights: RightsLog::default(),
            notes_rights: true,
        })
    }

    /// What the server has warned of, such as a deprecated API. Each warning is given once.
    pub fn new_warnings(&self) -> Vec<String> {
        let mut warnings = locked(&self.shared.warnings);
        let new = warnings.iter_mut().filter_map(|(text, was_given)| {
            (!std::mem::replace(was_given, true)).then(|| text.clone())
        });
        new.collect()
    }

    pub fn server(&self) -> String {
        self.shared
            .config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned()
    }

    /// The time by the server's clock, which all runs share.
    pub fn now(&self) -> Timestamp {
        Timestamp::now()
            + SignedDuration::from_secs(self.shared.seconds_ahead.load(Ordering::Relaxed))
    }

    /// A client that writes only while it has permission.
    pub fn guarded_by(&self, permission: watch::Receiver<Permission>) -> Self {
        Self {
            permission: Some(permission),
            ..self.clone()
        }
    }

    /// A client that skips the queue and still works after an interrupt, to keep the lock and
    /// to tidy up. It gives up sooner.
    pub fn uninterruptible(&self) -> Self {
        Self {
            uninterruptible: true,
            retry_timeout: RETRY_TIMEOUT_WHEN_UNINTERRUPTIBLE,
            ..self.clone()
        }
    }

    /// A client that tries each request once.
    pub fn impatient(&self) -> Self {
        Self {
            retry_timeout: Duration::ZERO,
            ..self.clone()
        }
    }

    pub fn ignoring_warnings(&self) -> Self {
        Self {
            notes_warnings: false,
            ..self.clone()
        }
    }

    pub fn logging_rights_in(self, rights: &RightsLog) -> Self {
        let rights = rights.clone();
        Self { rights, ..self }
    }

    /// For requests that only the checks make. A plan is the same whether or not they are refused.
    pub fn for_checks(&self) -> Self {
        Self {
            notes_rights: false,
            ..self.clone()
        }
    }

    /// Whether the error is for a right that the user lacks, and this run goes on without it.
    pub fn does_without(&self, error: &anyhow::Error) -> bool {
        self.rights.does_without(error)
    }

    /// Like `get`, but what this run does without counts as absent.
    pub async fn get_if_allowed(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if self.does_without(&error) => Ok(None),
            answer => answer,
        }
    }

    pub async fn may_write(&self) -> Result<()> {
        let Some(mut permission) = self.permission.clone() else {
            return Ok(());
        };
        let decided = permission
            .wait_for(|now| !matches!(now, Permission::Until(end) if *end <= Instant::now()));
        match tokio::time::timeout(RETRY_TIMEOUT, decided).await {
            Ok(Ok(decided)) => match &*decided {
                Permission::Until(_) => Ok(()),
                Permission::Withdrawn(reason) => bail!("{reason}"),
            },
            _ => bail!("cannot renew the cluster's lock at {}", self.server()),
        }
    }

    /// Ends only when permission to write is withdrawn.
    pub async fn withdrawn(&self) -> anyhow::Error {
        if let Some(mut permission) = self.permission.clone()
            && let Ok(last) = permission
                .wait_for(|now| matches!(now, Permission::Withdrawn(_)))
                .await
            && let Permission::Withdrawn(reason) = &*last
        {
            return anyhow!("{reason}");
        }
        std::future::pending().await
    }

    pub(super) fn connection(&self) -> kube::Client {
        locked(&self.shared.connection).0.clone()
    }

    /// The body of a successful answer. Any other answer is an [`ApiError`].
    pub(super) async fn call(&self, call: Call<'_>) -> Result<Vec<u8>> {
        let Some(lacking) = call.rights_that_lack_it() else {
            return self.call_in_turn(call).await;
        };
        let answer = match self.rights.check(lacking) {
            Ok(()) => self.call_in_turn(call).await,
            Err(refusal) => Err(refusal.into()),
        };
        if self.notes_rights {
            self.rights.note(lacking, &answer);
        }
        answer
    }

    async fn call_in_turn(&self, call: Call<'_>) -> Result<Vec<u8>> {
        if self.uninterruptible {
            return self.persist(&call).await;
        }
        interrupt::or_interrupted(async {
            // Held while backing off too, so that a 429 slows the whole run down.
            let _slot = self.shared.in_flight.acquire().await?;
            self.persist(&call).await
        })
        .await?
    }

    async fn persist(&self, call: &Call<'_>) -> Result<Vec<u8>> {
        let retry_timeout = self.retry_timeout;
        let started = Instant::now();
        let mut pause = Duration::from_millis(50);
        let mut logins_left = 2;
        let mut first_retries_left = RETRIES_BEFORE_FIRST_ANSWER;
        loop {
            if call.writes {
                self.may_write().await?;
            }
            let sent = Instant::now();
            let (error, asked_pause, retry_timeout) = match self.send(call).await {
                Ok((200..300, _, body)) => return Ok(body),
                Ok((401, ..)) if logins_left > 0 => {
                    logins_left -= 1;
                    self.log_in_again(sent).await?;
                    continue;
                }
                Ok((code, headers, body)) => {
                    let refusal = ApiError::new(code, &body);
                    let asked = header_text(&headers, header::RETRY_AFTER)
                        .and_then(|text| text.parse().ok());
                    let retry_timeout = match code {
                        429 | 502 | 504 => retry_timeout,
                        500 | 503 if asked.is_some() || refusal.message.contains("etcdserver") => {
                            retry_timeout
                        }
                        503 => retry_timeout.min(RETRY_TIMEOUT_WHEN_UNAVAILABLE),
                        _ => Duration::ZERO,
                    };
                    (
                        refusal.into(),
                        asked.map(Duration::from_secs),
                        retry_timeout,
                    )
                }
                Err(error) if self.shared.has_answered.load(Ordering::Relaxed) => {
                    (error, None, retry_timeout)
                }
                Err(error) if first_retries_left > 0 => {
                    first_retries_left -= 1;
                    (
                        error,
                        None,
                        retry_timeout.min(RETRY_TIMEOUT_BEFORE_FIRST_ANSWER),
                    )
                }
                Err(error) => return Err(error),
            };
            let wait = asked_pause.unwrap_or_default().max(pause);
            if started.elapsed().saturating_add(wait) > retry_timeout {
                return Err(error);
            }
            tokio::time::sleep(wait).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    async fn send(&self, call: &Call<'_>) -> Result<(u16, HeaderMap, Vec<u8>)> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(call.path)
            .header(header::ACCEPT, call.accept)
            .header(
                header::USER_AGENT,
                concat!("stackctl/", env!("CARGO_PKG_VERSION")),
            );
        let mut content = Vec::new();
        if let Some((content_type, body)) = call.body {
            request = request.header(header::CONTENT_TYPE, content_type);
            content = crate::json::as_yaml(body).into_bytes();
        }
        let request = request.body(content.into())?;
        let exchange = async {
            let (head, body) = self.connection().send(request).await?.into_parts();
            anyhow::Ok((head, body.collect_bytes().await?))
        };
        let (head, body) = tokio::time::timeout(REQUEST_TIMEOUT, exchange)
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")))
            .map_err(|error| Unreachable {
                server: self.server(),
                cause: error.root_cause().to_string(),
            })?;
        self.shared.has_answered.store(true, Ordering::Relaxed);
        self.note_clock(&head.headers);
        if self.notes_warnings {
            self.note_warnings(&head.headers);
        }
        Ok((head.status.as_u16(), head.headers, body.into()))
    }

    /// Fetches the credentials again, unless another request just did. It is a task of its own, so
    /// that a request which gives up does not waste a slow login.
    async fn log_in_again(&self, refused_at: Instant) -> Result<()> {
        let shared = self.shared.clone();
        let login = tokio::spawn(async move {
            let _one_at_a_time = shared.logging_in.lock().await;
            if locked(&shared.connection).1 <= refused_at {
                let fresh = connection::open(&shared.config).await?;
                *locked(&shared.connection) = (fresh, Instant::now());
            }
            Ok(())
        });
        login.await?
    }

    /// Each header reads `299 - "text"`.
    fn note_warnings(&self, headers: &HeaderMap) {
        for header in headers.get_all(header::WARNING) {
            let quoted = header.as_bytes().strip_prefix(b"299 - ");
            if let Some(Ok(text)) = quoted.map(serde_json::from_slice) {
                locked(&self.shared.warnings).entry(text).or_default();
            }
        }
    }

    fn note_clock(&self, headers: &HeaderMap) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        if let Some(Ok(date)) =
            header_text(headers, header::DATE).map(|text| parser.parse_timestamp(text))
        {
            let ahead = date.duration_since(Timestamp::now()).as_secs();
            // The header is in whole seconds, and was a while on its way.
            let ahead = if ahead.abs() > 2 { ahead } else { 0 };
            self.shared.seconds_ahead.store(ahead, Ordering::Relaxed);
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn header_text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
