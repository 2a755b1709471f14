//! What has been fetched in this run, for a load to read without waiting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::lock::{self, Key, Kind, Lock, Pin};
use super::{Chart, GitAddress, Overlay, RemoteChart, address, cache};
use crate::config::Vault;
use crate::diagnostic::{Diagnostic, MissingInput};
use crate::secrets::Secrets;

#[derive(Clone, Debug)]
pub enum Remote {
    Chart(RemoteChart),
    File(String),
    Git(GitAddress),
}

/// Who is asking the store just now.
#[derive(Clone, Default)]
pub struct Asker {
    pub cluster: String,
    /// `None` for the platform.
    pub component: Option<String>,
    /// Whether it wrote a sensitive value into an address.
    pub has_secret_address: bool,
}

#[derive(Default)]
pub enum Pinning {
    /// With a lock file, everything must be in it.
    #[default]
    Enforce,
    /// What has no pin goes without one.
    Report,
    /// What has no pin is fetched to get one. `components` is empty for all.
    Renew {
        upgrade: bool,
        components: Vec<String>,
    },
}

/// One mention of a remote source in the stack.
#[derive(Clone)]
pub struct Use {
    pub asker: Asker,
    pub key: Key,
    pub remote: Remote,
    pub pin: Option<Pin>,
}

#[derive(Clone)]
pub(super) enum Need {
    Remote(Rc<Use>),
    Build(Rc<Overlay>),
}

#[derive(Clone)]
pub(super) enum Got {
    Files(PathBuf, Pin),
    Built(Rc<str>),
}

pub(super) struct Slot {
    pub need: Need,
    pub outcome: Option<Result<Got, Diagnostic>>,
}

#[derive(Default)]
pub struct Store {
    pub vault: Vault,
    lock: Option<Lock>,
    pinning: Pinning,
    secrets: Secrets,
    asker: RefCell<Asker>,
    uses: RefCell<Vec<Rc<Use>>>,
    numbers: RefCell<HashMap<String, usize>>,
    pub(super) slots: RefCell<Vec<Slot>>,
}

impl Store {
    pub fn new(lock: Option<Lock>, pinning: Pinning, secrets: &Secrets) -> Self {
        Self {
            lock,
            pinning,
            secrets: secrets.clone(),
            ..Self::default()
        }
    }

    pub fn asked_by(&self, asker: Asker) {
        self.asker.replace(asker);
    }

    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    /// Whether `stackctl lock` is after the pins of this asker.
    pub fn renews(&self, asker: &Asker) -> bool {
        let Pinning::Renew { components, .. } = &self.pinning else {
            return false;
        };
        components.is_empty()
            || asker
                .component
                .as_ref()
                .is_some_and(|name| components.contains(name))
    }

    /// The mentions since this was last called.
    pub fn take_uses(&self) -> Vec<Rc<Use>> {
        self.uses.take()
    }

    /// The chart as the lock file fixes it, with its dependencies.
    pub fn pinned_chart(&self, chart: Chart) -> Result<Chart, Diagnostic> {
        Ok(match chart {
            Chart::Remote(chart) => {
                let used = self.note(Remote::Chart(chart.clone()))?;
                let pin = match self.renews(&used.asker) {
                    true => Some(self.pin_of(&used)?),
                    false => used.pin.clone(),
                };
                if pin.is_none() && matches!(self.pinning, Pinning::Enforce) {
                    address::check_unpinned_chart(chart.address())?;
                }
                Chart::Remote(RemoteChart { pin, ..chart })
            }
            Chart::Local(mut chart) => {
                let dependencies = chart.dependencies.into_iter();
                let pinned: Vec<_> = dependencies.map(|chart| self.pinned_chart(chart)).collect();
                chart.dependencies = pinned.into_iter().collect::<Result<_, _>>()?;
                Chart::Local(chart)
            }
        })
    }

    /// Where the download of `url` is.
    pub fn file(&self, url: &str) -> Result<PathBuf, Diagnostic> {
        self.hide_login(url);
        address::check_protected(url).map_err(|error| Diagnostic::error(error.to_string()))?;
        Ok(self.files(self.note(Remote::File(url.to_owned()))?)?.0)
    }

    /// Where the address's folder is checked out.
    pub fn folder(&self, address: &GitAddress) -> Result<PathBuf, Diagnostic> {
        let (checkout, _) = self.files(self.note(Remote::Git(address.clone()))?)?;
        let path: PathBuf = checkout.iter().chain(&address.folder).collect();
        if !path.exists() {
            let written = address
                .folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy();
            let neighbours = path
                .parent()
                .map(Path::read_dir)
                .into_iter()
                .flatten()
                .flatten()
                .flatten();
            let error = Diagnostic::error(format!(
                "the repository has no `{}`",
                address.folder.display()
            ));
            return Err(error.suggest(
                &written,
                neighbours.map(|entry| entry.file_name().display().to_string()),
            ));
        }
        Ok(path)
    }

    /// The YAML that kustomize makes of the overlay.
    pub fn built(&self, overlay: &Rc<Overlay>) -> Result<Rc<str>, Diagnostic> {
        match self.ask(overlay.digest.clone(), Need::Build(overlay.clone()))? {
            Got::Built(yaml) => Ok(yaml),
            Got::Files(..) => unreachable!("a build gives text"),
        }
    }

    /// What the mention came to, once it has been fetched.
    pub fn pin_of(&self, used: &Rc<Use>) -> Result<Pin, Diagnostic> {
        Ok(self.files(used.clone())?.1)
    }

    fn files(&self, used: Rc<Use>) -> Result<(PathBuf, Pin), Diagnostic> {
        // Two addresses that differ only in their secrets may have one key.
        let name = match &used.remote {
            Remote::Chart(chart) => format!("{chart:?} {:?}", used.pin),
            Remote::File(url) => format!("{url} {:?}", used.pin),
            Remote::Git(address) => {
                let GitAddress {
                    url,
                    reference,
                    has_submodules,
                    ..
                } = address;
                format!("{url} {reference:?} {has_submodules} {:?}", used.pin)
            }
        };
        match self.ask(name, Need::Remote(used))? {
            Got::Files(path, pin) => Ok((path, pin)),
            Got::Built(_) => unreachable!("a download gives files"),
        }
    }

    fn ask(&self, name: String, need: Need) -> Result<Got, Diagnostic> {
        let mut slots = self.slots.borrow_mut();
        let number = *self.numbers.borrow_mut().entry(name).or_insert_with(|| {
            slots.push(Slot {
                need,
                outcome: None,
            });
            slots.len() - 1
        });
        let slot = &slots[number];
        slot.outcome.clone().unwrap_or_else(|| {
            let message = match &slot.need {
                Need::Remote(used) => format!("{} has not been fetched", used.key),
                Need::Build(overlay) => format!("{} has not been built", overlay.name),
            };
            Err(Diagnostic::error(message).lacking(MissingInput::Fetching(number)))
        })
    }

    fn note(&self, mut remote: Remote) -> Result<Rc<Use>, Diagnostic> {
        let asker = self.asker.borrow().clone();
        self.hide_login(match &remote {
            Remote::Chart(chart) => chart.address(),
            Remote::File(url) => url,
            Remote::Git(address) => &address.url,
        });
        let is_renewed = self.renews(&asker);
        let is_upgraded =
            is_renewed && matches!(self.pinning, Pinning::Renew { upgrade: true, .. });
        let locked = |remote: &Remote| {
            let lock = self.lock.as_ref().filter(|_| !is_upgraded)?;
            lock.pin(&self.key(remote, &asker), &asker.cluster).cloned()
        };
        // Before 0.2.0, a base with `?submodules=false` was pinned with them. That pin still holds.
        if let Remote::Git(address) = &remote
            && !address.has_submodules
            && locked(&remote).is_none()
        {
            let whole = Remote::Git(GitAddress {
                has_submodules: true,
                ..address.clone()
            });
            if locked(&whole).is_some() {
                remote = whole;
            }
        }
        let (key, pin) = (self.key(&remote, &asker), locked(&remote));
        let used = Rc::new(Use {
            pin,
            asker,
            key,
            remote,
        });
        self.uses.borrow_mut().push(used.clone());
        let needs_pin = !is_renewed && !matches!(self.pinning, Pinning::Report);
        if self.lock.is_some() && used.pin.is_none() && needs_pin {
            return Err(
                Diagnostic::error(format!("{} has no entry for {}", lock::FILE, used.key))
                    .help("run `stackctl lock`, and commit the file")
                    .lacking(MissingInput::LockEntry),
            );
        }
        Ok(used)
    }

    /// A message may quote the line that holds it, even if nothing has marked it as sensitive.
    fn hide_login(&self, url: &str) {
        /// With no password, a user name of this length is a token.
        const SHORTEST_TOKEN: usize = 20;
        let Ok(url) = address::parse(url) else { return };
        let token = Some(url.username()).filter(|name| name.len() >= SHORTEST_TOKEN);
        if let Some(secret) = url.password().or(token) {
            self.secrets.add(secret);
        }
    }

    fn key(&self, remote: &Remote, asker: &Asker) -> Key {
        let public = |address: &str| {
            let (url, _) = address::split_login(address);
            let masked = match asker.has_secret_address {
                true => self.secrets.mask(&url).into_owned(),
                false => url.clone(),
            };
            // A query may hold a token that nothing has marked as one.
            let mut public = match masked.split_once('?') {
                Some((place, query)) => format!("{place}?({})", &cache::sha256(query)[..12]),
                None => masked.clone(),
            };
            if masked != url {
                public += &format!(" of {}", asker.component.as_deref().unwrap_or_default());
            }
            public.trim_end_matches('/').to_owned()
        };
        let (kind, address, requested) = match remote {
            Remote::File(url) => (Kind::File, public(url), &None),
            Remote::Git(address) => {
                let option = match address.has_submodules {
                    true => "",
                    false => "?submodules=false",
                };
                (Kind::Git, public(&address.url) + option, &address.reference)
            }
            Remote::Chart(chart) => {
                let address = match &chart.repository {
                    Some(url) => format!("{}/{}", public(url), chart.reference),
                    None => public(&chart.reference),
                };
                (Kind::Chart, address, &chart.version)
            }
        };
        Key {
            component: None,
            kind,
            address,
            requested: requested.clone(),
        }
    }
}
