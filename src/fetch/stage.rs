//! The fetch stage: gets what a load found lacking, side by side, and has it try again.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use super::git::{self, Git};
use super::lock::Pin;
use super::store::{Got, Need};
use super::{Fetcher, Remote, Store, Use, cache, download, secret_store, sops};
use crate::config::{Encrypted, Sealed};
use crate::diagnostic::{Diagnostic, Diagnostics, MissingInput};
use crate::tools::{Found, Tool};
use crate::{files, interrupt};

const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// What has no pin is asked for again, as it may have changed.
    Always,
    /// Only for what the cache lacks.
    IfNeeded,
    /// Not even to install a program.
    Never,
}

impl Fetcher<'_> {
    /// Runs `attempt` until it lacks nothing that can be had.
    pub async fn supplying<T>(
        &self,
        store: &Store,
        network: Network,
        mut attempt: impl FnMut() -> Result<T, Diagnostics>,
    ) -> Result<T> {
        loop {
            let outcome = attempt();
            interrupt::check()?;
            let found = match outcome {
                Ok(value) => return Ok(value),
                Err(found) => found,
            };
            let lacks: BTreeSet<_> = found.iter().filter_map(|problem| problem.lacks).collect();
            let decrypted = self.decrypt_all(store, network, &lacks).await;
            let fetched = self.fetch_all(store, network, &lacks).await;
            interrupt::check()?;
            if decrypted + fetched == 0 {
                return Err(found.into());
            }
        }
    }

    async fn decrypt_all(
        &self,
        store: &Store,
        network: Network,
        lacks: &BTreeSet<MissingInput>,
    ) -> usize {
        let waiting = lacks.iter().filter_map(|lack| match *lack {
            MissingInput::Decrypting(number) => Some((number, store.vault.waiting(number)?)),
            _ => None,
        });
        let waiting: Vec<_> = waiting.collect();
        let sops = &OnceCell::new();
        let decrypt = async |file: &Encrypted| {
            let sops = sops.get_or_init(|| self.program(Tool::Sops, network)).await;
            let about = |it: &Diagnostic| it.clone().about(format!("cannot decrypt {}", file.name));
            let plain = sops::decrypt(&sops.as_ref().map_err(about)?.path, file).await?;
            for secret in file.secrets(&String::from_utf8_lossy(&plain)) {
                self.secrets.add(&secret);
            }
            Ok(plain)
        };
        let each = stream::iter(&waiting).for_each_concurrent(AT_ONCE, async |(number, sealed)| {
            let outcome = match sealed {
                Sealed::File(file) => decrypt(file).await,
                Sealed::Stored(request) => secret_store::read(request, network).await,
            };
            store.vault.settle(*number, outcome);
        });
        each.await;
        waiting.len()
    }

    async fn fetch_all(
        &self,
        store: &Store,
        network: Network,
        lacks: &BTreeSet<MissingInput>,
    ) -> usize {
        let (mut remotes, mut overlays) = (Vec::new(), Vec::new());
        for lack in lacks {
            let MissingInput::Fetching(number) = *lack else {
                continue;
            };
            let slot = &store.slots.borrow()[number];
            match &slot.need {
                _ if slot.outcome.is_some() => {}
                Need::Remote(used) => remotes.push((number, used.clone())),
                Need::Build(overlay) => overlays.push((number, overlay.clone())),
            }
        }
        let settle =
            |number: usize, outcome| store.slots.borrow_mut()[number].outcome = Some(outcome);
        let each = stream::iter(&remotes).for_each_concurrent(AT_ONCE, async |(number, used)| {
            let outcome = self
                .remote(used, network)
                .await
                .map(|(path, pin)| Got::Files(path, pin));
            settle(
                *number,
                outcome.map_err(|error| {
                    Diagnostic::error(format!("cannot fetch {}: {error:#}", used.key))
                        .lacking(MissingInput::Download)
                }),
            );
        });
        each.await;
        if !overlays.is_empty() {
            let kustomize = &self.program(Tool::Kustomize, network).await;
            let cores = std::thread::available_parallelism().map_or(2, usize::from);
            let each =
                stream::iter(&overlays).for_each_concurrent(cores, async |(number, overlay)| {
                    let built = match kustomize {
                        Ok(kustomize) => overlay.build(kustomize).await,
                        Err(missing) => Err(missing.clone()),
                    };
                    let built = built
                        .map_err(|error| error.about(format!("cannot build {}", overlay.name)));
                    settle(*number, built.map(|yaml| Got::Built(yaml.into())));
                });
            each.await;
        }
        remotes.len() + overlays.len()
    }

    async fn program(&self, tool: Tool, network: Network) -> Result<Found, Diagnostic> {
        let found = match network {
            Network::Never => self.tools.find_installed(tool).await,
            _ => self.tools.find(tool).await,
        };
        found
            .map_err(|error| Diagnostic::error(format!("{error:#}")).lacking(MissingInput::Program))
    }

    async fn remote(&self, used: &Use, network: Network) -> Result<(PathBuf, Pin)> {
        let name = format!("{:?}", used.key);
        let last = (network != Network::Always)
            .then(|| remembered(&name))
            .flatten();
        if let Some(found) = used
            .pin
            .clone()
            .or(last)
            .and_then(|pin| cached(&used.remote, pin))
        {
            return Ok(found);
        }
        anyhow::ensure!(
            network != Network::Never,
            "it is not in the cache, and this command stays offline; a plan or `stackctl lock` fetches it"
        );
        let (path, pin) = match &used.remote {
            Remote::Chart(chart) => return self.pin_chart(chart, used.pin.as_ref()).await,
            Remote::File(url) => {
                let step = self.tools.reporter().step(format!("Download {}", used.key));
                let content = download::download(url, &step).await?;
                let sha256 = cache::sha256(&content);
                used.pin.iter().try_for_each(|pin| pin.check(&sha256))?;
                let path = cache::path("files")?.join(&sha256);
                cache::write(&path, &content)?;
                step.finish(download::size(content.len()));
                (
                    path,
                    Pin {
                        hashes: Vec::new(),
                        version: None,
                        sha256,
                    },
                )
            }
            Remote::Git(address) => {
                let step = self.tools.reporter().step(format!("Fetch {}", used.key));
                let git = Git::new(address, &step)?;
                let pin = match &used.pin {
                    Some(pin) => {
                        let found = git.check_out(pin.version.as_deref()).await?;
                        anyhow::ensure!(
                            found.sha256 == pin.sha256 || !git::has_lfs_pointer(address, &found),
                            "its content is not what the lock file pins, and it has git LFS pointers in place of files; install git-lfs, and run `git lfs install`"
                        );
                        pin.check(&found.sha256)?;
                        pin.clone()
                    }
                    None => {
                        let state = format!("{name} {}", git.state().await?);
                        let known = remembered(&state).filter(|pin| git::is_intact(address, pin));
                        let pin = match known {
                            Some(pin) => pin,
                            None => git.check_out(None).await?,
                        };
                        remember(&state, &pin)?;
                        pin
                    }
                };
                drop(git);
                step.finish(pin.short());
                (git::place(address, &pin)?, pin)
            }
        };
        remember(&name, &pin)?;
        Ok((path, pin))
    }
}

/// A copy that was damaged or edited does not count.
fn cached(remote: &Remote, pin: Pin) -> Option<(PathBuf, Pin)> {
    let path = match remote {
        Remote::Chart(_) => super::chart::locked(&pin)?.path,
        Remote::Git(address) => git::place(address, &pin)
            .ok()
            .filter(|_| git::is_intact(address, &pin))?,
        Remote::File(_) => {
            let path = cache::path("files").ok()?.join(&pin.sha256);
            (cache::sha256(fs::read(&path).ok()?) == pin.sha256).then_some(path)?
        }
    };
    Some((path, pin))
}

/// What something with no pin came to the last time.
fn remembered(name: &str) -> Option<Pin> {
    let text = files::read_if_present(&memory(name).ok()?).ok()??;
    serde_json::from_str(&text).ok()
}

fn remember(name: &str, pin: &Pin) -> Result<()> {
    cache::write(&memory(name)?, &serde_json::to_vec(pin)?)
}

fn memory(name: &str) -> Result<PathBuf> {
    Ok(cache::path("latest")?.join(cache::sha256(name)))
}
