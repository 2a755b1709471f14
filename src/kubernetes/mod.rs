//! The Kubernetes API, over kube's connection: requests that are bounded and retried, discovery,
//! and watches.

mod client;
mod connection;
mod discovery;
mod error;
mod kubeconfig;
mod rights;
mod verbs;
mod watch;

pub use client::{Client, Permission};
pub use connection::is_loopback;
pub use discovery::{Api, Discovery, Resource, Served};
pub use error::{ApiError, Reason, Unreachable};
pub use kubeconfig::single_context;
pub use rights::{Rights, RightsLog};
pub use verbs::{Listed, Mode};
pub use watch::Watch;
