//! Kubernetes objects as data: identity, order, readiness and differences. No I/O.

mod identity;

pub use identity::{GroupKind, Object, ObjectId};
