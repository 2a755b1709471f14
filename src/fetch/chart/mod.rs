//! Charts, as archives that Helm can render.

mod archive;
mod folder;
mod ignore;
mod pull;
mod range;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use super::cache::{self, FilesHash};
use super::lock::Pin;
use super::{Fetcher, address};
pub use archive::files as chart_files;
pub use pull::Repository;
pub use range::{admits as range_admits, check as check_range};

#[derive(Clone, Debug, PartialEq)]
pub enum Chart {
    Local(LocalChart),
    Remote(RemoteChart),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LocalChart {
    /// The absolute path of a folder or an archive.
    pub path: PathBuf,
    pub version: String,
    /// The dependencies that its `charts` folder lacks.
    pub dependencies: Vec<Chart>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RemoteChart {
    /// An address. A dependency may also have `@name`, for a repository that the user's Helm knows.
    pub repository: Option<String>,
    /// The chart's name in `repository`, or a whole `oci://` or archive URL.
    pub reference: String,
    /// One version, or a range.
    pub version: Option<String>,
    /// What the lock file has for it.
    pub pin: Option<Pin>,
}

/// A chart that can no longer change.
#[derive(Clone)]
pub struct Fetched {
    /// An archive.
    pub path: PathBuf,
    pub digest: String,
    /// As its Chart.yaml has it, whatever range was asked for.
    pub version: String,
    /// Holds an archive that is not in the cache.
    _folder: Option<Arc<TempDir>>,
}

impl Chart {
    /// Text that changes whenever the chart does, where that can be had without a download.
    pub fn identity(&self) -> Result<Option<String>> {
        match self {
            Self::Remote(chart) => Ok(chart.identity()),
            Self::Local(chart) => {
                let dependencies = chart.dependencies.iter().map(Self::identity);
                let Some(dependencies) = dependencies.collect::<Result<_>>()? else {
                    return Ok(None);
                };
                Ok(Some(digest(&folder::files(&chart.path)?, dependencies)))
            }
        }
    }
}

impl RemoteChart {
    /// An OCI registry has no index, so there the chart's name is part of its address.
    pub fn new(repository: Option<&str>, name: &str, version: Option<String>) -> Self {
        let (repository, reference) = match repository {
            Some(registry) if registry.starts_with("oci://") => {
                (None, format!("{}/{name}", registry.trim_end_matches('/')))
            }
            other => (other.map(str::to_owned), name.to_owned()),
        };
        Self {
            repository,
            reference,
            version,
            pin: None,
        }
    }

    /// An archive's URL, which has no other versions.
    pub fn is_archive(&self) -> bool {
        self.repository.is_none() && !self.reference.starts_with("oci://")
    }

    /// The tag and the digest of an OCI reference, if it has either.
    fn suffix(&self) -> &str {
        let last_part = self
            .reference
            .rsplit('/')
            .next()
            .filter(|_| self.reference.starts_with("oci://"));
        last_part
            .and_then(|part| part.get(part.find([':', '@'])?..))
            .unwrap_or_default()
    }

    pub fn tag(&self) -> Option<&str> {
        self.suffix().split('@').next()?.strip_prefix(':')
    }

    /// `None` for a range.
    pub fn exact_version(&self) -> Option<&str> {
        (self.version.as_deref())
            .filter(|version| semver::Version::parse(version.trim_start_matches('v')).is_ok())
    }

    /// The version to install, as far as it is known without a download.
    pub fn settled_version(&self) -> Option<&str> {
        let pinned = self.pin.as_ref().and_then(|pin| pin.version.as_deref());
        self.exact_version().or(pinned).or(self.version.as_deref())
    }

    pub fn at_any_version(&self) -> Self {
        let reference = self
            .reference
            .strip_suffix(self.suffix())
            .unwrap_or_default();
        Self::new(self.repository.as_deref(), reference, None)
    }

    /// Where it is downloaded from.
    pub fn address(&self) -> &str {
        self.repository.as_ref().unwrap_or(&self.reference)
    }

    /// Refuses an address that is no URL.
    pub fn check_address(&self) -> Result<()> {
        address::parse(self.address()).map(drop)
    }

    fn identity(&self) -> Option<String> {
        if let Some(pin) = &self.pin {
            return Some(pin.sha256.clone());
        }
        let is_fixed = self.exact_version().is_some() || self.reference.contains("@sha256:");
        let repository = (self.repository.as_deref()).map(|url| address::split_login(url).0);
        let (reference, _) = address::split_login(&self.reference);
        is_fixed.then(|| json!([repository, reference, self.version]).to_string())
    }
}

impl Fetcher<'_> {
    pub async fn chart(&self, chart: &Chart) -> Result<Fetched> {
        match chart {
            Chart::Local(chart) => self.local_chart(chart).await,
            Chart::Remote(chart) => self.remote_chart(chart).await,
        }
    }

    /// Helm gets a copy, so that neither an ignored file nor a later edit can reach it.
    async fn local_chart(&self, chart: &LocalChart) -> Result<Fetched> {
        let mut files = folder::files(&chart.path)?;
        let (mut identities, mut archives) = (Vec::new(), Vec::new());
        for dependency in &chart.dependencies {
            let fetched = Box::pin(self.chart(dependency)).await.with_context(|| {
                format!(
                    "cannot get a dependency of the chart {}",
                    chart.path.display()
                )
            })?;
            let name = format!("charts/{}.tgz", fetched.digest);
            archives.push((name.into(), fs::read(&fetched.path)?));
            identities.push(dependency.identity()?.unwrap_or(fetched.digest));
        }
        let digest = digest(&files, identities);
        let folder = crate::files::private_folder(&std::env::temp_dir())?;
        let path = folder.path().join("chart.tgz");
        files.extend(archives);
        let packed = match files.as_slice() {
            [(name, archive)] if name.as_os_str().is_empty() => archive.clone(),
            files => archive::pack(files)?,
        };
        fs::write(&path, packed).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Fetched {
            path,
            digest,
            version: chart.version.clone(),
            _folder: Some(Arc::new(folder)),
        })
    }

    async fn remote_chart(&self, chart: &RemoteChart) -> Result<Fetched> {
        if let Some(pin) = &chart.pin {
            if let Some(cached) = locked(pin) {
                return Ok(cached);
            }
            let pinned = self.pin_chart(chart, Some(pin)).await;
            return Fetched::read(pinned.with_context(|| failure(chart))?.0);
        }
        let identity = chart.identity();
        let name = identity.as_ref().map_or("unpinned".into(), cache::sha256);
        let folder = cache::path("charts")?.join(name);
        if let Some(cached) = identity.and_then(|_| intact_archive(&folder)) {
            return Ok(cached);
        }
        // The load has checked every other address.
        if let Some(name) = chart.address().strip_prefix('@') {
            let known = self.known_repositories().await.unwrap_or_default();
            for repository in known.iter().filter(|it| it.name == name) {
                address::check_unpinned_chart(&repository.url)?;
            }
        }
        let fetched = self
            .download_chart(chart)
            .await
            .with_context(|| failure(chart))?;
        let path = folder.join(format!("{}.tgz", fetched.digest));
        cache::keep(&fetched.path, &path)?;
        Ok(Fetched {
            path,
            _folder: None,
            ..fetched
        })
    }

    /// Downloads it to where a run with a lock file looks. Content that `pin` does not have is refused.
    pub(super) async fn pin_chart(
        &self,
        chart: &RemoteChart,
        pin: Option<&Pin>,
    ) -> Result<(PathBuf, Pin)> {
        let mut chart = RemoteChart {
            pin: pin.cloned(),
            ..chart.clone()
        };
        if !chart.is_archive() && chart.suffix().is_empty() {
            // In a registry, a range finds only tags with no `v`, whatever Chart.yaml has.
            let was_found_by_tag = chart.repository.is_none() && chart.exact_version().is_none();
            let bare = |version: &str| {
                version
                    .trim_start_matches(|letter| was_found_by_tag && letter == 'v')
                    .to_owned()
            };
            chart.version = chart.settled_version().map(bare);
        }
        let fetched = self.download_chart(&chart).await?;
        let sha256 = archive::content_hash(&fetched.path)?;
        pin.map_or(Ok(()), |pin| pin.check(&sha256))?;
        let pin = Pin {
            hashes: Vec::new(),
            version: Some(fetched.version.clone()),
            sha256,
        };
        let path = place_of(&pin)?;
        cache::keep(&fetched.path, &path)?;
        Ok((path, pin))
    }

    /// What its range comes to now, whatever is pinned. With none, pre-releases are passed over.
    pub async fn newest_version(&self, chart: &RemoteChart) -> Result<String> {
        Ok(self
            .download_chart(chart)
            .await
            .with_context(|| failure(chart))?
            .version)
    }

    async fn download_chart(&self, chart: &RemoteChart) -> Result<Fetched> {
        let shown = address::shown(&chart.reference);
        let step = (self.tools.reporter()).step(format!("Download the chart {shown}"));
        let scratch = cache::scratch()?;
        let fetched = Fetched::read(self.pull(chart, scratch.path(), &step).await?)?;
        step.finish(&fetched.version);
        Ok(Fetched {
            _folder: Some(Arc::new(scratch)),
            ..fetched
        })
    }
}

fn failure(chart: &RemoteChart) -> String {
    format!(
        "cannot download the chart {}",
        address::shown(&chart.reference)
    )
}

fn place_of(pin: &Pin) -> Result<PathBuf> {
    Ok(cache::path("charts/locked")?.join(format!("{}.tgz", pin.sha256)))
}

/// From the cache, if it is there and whole.
pub(super) fn locked(pin: &Pin) -> Option<Fetched> {
    let path = place_of(pin).ok()?;
    pin.check(&archive::content_hash(&path).ok()?).ok()?;
    Fetched::read(path).ok()
}

impl Fetched {
    fn read(path: PathBuf) -> Result<Self> {
        Ok(Self {
            digest: digest(&folder::files(&path)?, Vec::new()),
            version: archive::version(&archive::definition(&path)?)?,
            path,
            _folder: None,
        })
    }
}

fn digest(files: &[(PathBuf, Vec<u8>)], dependencies: Vec<String>) -> String {
    let mut hash = FilesHash::default();
    for (name, content) in files {
        hash.add(name, content);
    }
    for dependency in dependencies {
        hash.add("charts".as_ref(), dependency.as_bytes());
    }
    hash.finish()
}

fn archives(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "tgz"))
}

/// A cached archive is named after its digest, so a damaged one is downloaded again.
fn intact_archive(folder: &Path) -> Option<Fetched> {
    let mut readable = archives(folder).filter_map(|path| Fetched::read(path).ok());
    readable.find(|found| {
        found
            .path
            .file_stem()
            .is_some_and(|name| *name == *found.digest)
    })
}
