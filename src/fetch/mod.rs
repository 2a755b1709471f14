//! All that a stack takes from elsewhere: charts, URLs, git, what kustomize builds, what SOPS
//! decrypts and what secret stores hold. Loading a stack starts no program. It asks the [`Store`],
//! which notes what it lacks; the [`Fetcher`] gets that, and the stack is loaded again.

mod address;
mod cache;
mod chart;
mod download;
mod git;
mod git_address;
pub(crate) mod image;
pub(crate) mod lock;
mod overlay;
mod secret_store;
mod sops;
mod stage;
mod store;

use crate::secrets::Secrets;
use crate::tools::Tools;
pub use address::{is_url, shown, without_credentials};
pub use chart::{
    Chart, Fetched, LocalChart, RemoteChart, Repository, chart_files, check_range, range_admits,
};
pub(crate) use download::download;
pub use git_address::{GitAddress, is_git};
pub use overlay::{Additions, Overlay, is_kustomization, normalized};
pub use stage::Network;
pub use store::{Asker, Pinning, Remote, Store, Use};

/// Does the fetching. It remembers nothing but what is in the cache.
#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    pub tools: &'a Tools,
    pub secrets: &'a Secrets,
}
