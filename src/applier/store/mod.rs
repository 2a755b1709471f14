//! All that stackctl keeps in a cluster.

pub(super) mod claim;
pub(super) mod due_restart;
pub(super) mod fingerprint;
pub(super) mod format;
pub(super) mod handling;
pub(super) mod history;
pub(super) mod inventory;
pub(super) mod keys;
pub(super) mod lease;
pub(super) mod ownership;
pub(super) mod record;
pub(super) mod releases;
pub(super) mod retention;
