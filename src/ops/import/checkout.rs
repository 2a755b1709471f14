//! Where the files are that Flux's or Argo CD's objects point to, and what they build.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fetch::{self, Additions, Fetcher, GitAddress, Network, Overlay, Pinning, Store};
use crate::git;
use crate::object::{self, Object};

pub(super) struct Checkout<'a> {
    fetcher: Fetcher<'a>,
    store: Store,
    /// The stack's, absolute.
    folder: PathBuf,
    /// What `--repository` names, and the repositories that it stands for.
    local: Option<(PathBuf, BTreeSet<String>)>,
}

/// A folder or a file in a repository.
pub(super) struct Place {
    /// As the stack names it.
    pub written: String,
    pub path: PathBuf,
}

impl<'a> Checkout<'a> {
    /// `urls` are those of all the repositories that the cluster follows.
    pub(super) async fn new(
        folder: &Path,
        repository: Option<&Path>,
        urls: &[&str],
        fetcher: Fetcher<'a>,
    ) -> Result<Self> {
        let mut local = None;
        if let Some(given) = repository {
            let root = (given.canonicalize())
                .with_context(|| format!("cannot open --repository {}", given.display()))?;
            let followed = BTreeSet::from_iter(urls.iter().map(|it| identity(it)));
            let remotes =
                BTreeSet::from_iter(git::remotes(&root).await.iter().map(|it| identity(it)));
            // A fork or a mirror has other remotes. Its paths then tell.
            let matching = Some(&followed & &remotes).filter(|it| !it.is_empty());
            local = Some((root, matching.unwrap_or(followed)));
        }
        let store = Store::new(None, Pinning::Report, fetcher.secrets);
        store.vault.allow_stand_ins();
        Ok(Self {
            fetcher,
            store,
            folder: real(folder)?,
            local,
        })
    }

    pub(super) async fn place(
        &self,
        url: &str,
        reference: Option<&str>,
        within: &str,
    ) -> Result<Place> {
        let within = within.trim_start_matches("./").trim_matches('/');
        let mut local = self
            .local
            .as_ref()
            .filter(|it| it.1.contains(&identity(url)));
        if let Some(((root, _), reference)) = local.zip(reference)
            && git::pins_another_commit(root, reference).await
        {
            local = None;
        }
        if let Some(path) = local.map(|it| it.0.join(within)).filter(|it| it.exists()) {
            let path = fetch::normalized(&path);
            return Ok(Place {
                written: relative(&path, &self.folder),
                path,
            });
        }
        let folder = Some(within)
            .filter(|it| !matches!(*it, "" | "."))
            .map(|it| format!("//{it}"));
        let reference = reference
            .filter(|it| !matches!(*it, "" | "HEAD"))
            .map(|it| format!("?ref={it}"));
        let written = format!(
            "git::{}{}{}",
            fetch::shown(url),
            folder.unwrap_or_default(),
            reference.unwrap_or_default()
        );
        let address = GitAddress::parse(&written, &self.folder)?;
        let path = self.supplied(|| Ok(self.store.folder(&address)?)).await?;
        Ok(Place { written, path })
    }

    pub(super) async fn build(&self, place: &Place, additions: &Additions) -> Result<Vec<Object>> {
        let build = || {
            let mut found = Diagnostics::default();
            let overlay = Rc::new(Overlay::gather(
                &place.path,
                &place.written,
                additions,
                &self.store,
                &mut found,
            ));
            let yaml = found
                .or_value(())
                .and_then(|()| Ok(self.store.built(&overlay)?))?;
            Ok(object::parse(&yaml).map_err(|it| Diagnostic::error(format!("{it:#}")))?)
        };
        self.supplied(build).await
    }

    async fn supplied<T>(&self, attempt: impl FnMut() -> Result<T, Diagnostics>) -> Result<T> {
        self.fetcher
            .supplying(&self.store, Network::Always, attempt)
            .await
    }
}

/// The same for a repository's HTTPS and SSH addresses.
fn identity(url: &str) -> String {
    let place = url.rsplit_once("://").map_or(url, |it| it.1);
    let place = place
        .rsplit_once('@')
        .map_or(place, |it| it.1)
        .replace(':', "/");
    place
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_lowercase()
}

/// With no link in it, though it need not exist yet.
pub(super) fn real(folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let mut known = folder
        .ancestors()
        .filter_map(|it| Some(it.canonicalize().ok()?.join(folder.strip_prefix(it).ok()?)));
    Ok(fetch::normalized(&known.next().unwrap_or_default()))
}

/// Both are absolute.
pub(super) fn relative(path: &Path, from: &Path) -> String {
    let shared = path
        .components()
        .zip(from.components())
        .take_while(|it| it.0 == it.1)
        .count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    match PathBuf::from_iter(up.chain(path.components().skip(shared)))
        .display()
        .to_string()
    {
        outside if outside.starts_with("..") => outside,
        same if same.is_empty() => ".".into(),
        inside => format!("./{inside}"),
    }
}
