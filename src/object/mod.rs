//! Kubernetes objects as data: identity, order, readiness and differences. No I/O.

pub(crate) mod builtin;
pub(crate) mod definition;
pub mod diff;
pub(crate) mod dropped;
pub(crate) mod estimate;
pub(crate) mod fields;
pub(crate) mod generated;
pub(crate) mod handover;
pub(crate) mod hook;
mod identity;
pub(crate) mod ignore;
pub(crate) mod images;
pub(crate) mod marks;
pub(crate) mod mask;
pub(crate) mod pod_security;
pub(crate) mod policy;
pub(crate) mod readiness;
pub(crate) mod reconciler;
pub(crate) mod references;
pub(crate) mod repeated_keys;
pub(crate) mod resources;
pub(crate) mod server_side;
mod stage;
pub(crate) mod stateful_set;
pub(crate) mod trouble;
pub(crate) mod workload;

pub use identity::{GroupKind, Object, ObjectId, is_hook, is_unnamed_hook, parse};
pub use stage::Stage;
