//! Kubernetes objects as data: identity, order, readiness and differences. No I/O.

pub mod builtin;
pub mod diff;
pub mod fields;
mod identity;
pub mod ignore;
pub mod readiness;
mod stage;

pub use identity::{GroupKind, Object, ObjectId, parse};
pub use stage::Stage;
