//! What the commands do, as straight functions that report events and print nothing.

pub(crate) mod backup;
pub(crate) mod earlier;
pub(crate) mod eval;
pub(crate) mod forget;
pub(crate) mod format;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod kubeconfig;
pub(crate) mod live;
pub mod load;
pub(crate) mod lock;
pub(crate) mod migrate;
pub(crate) mod outdated;
pub(crate) mod output;
pub(crate) mod permissions;
pub(crate) mod rehearse;
pub(crate) mod render;
pub(crate) mod restart;
pub(crate) mod rotate;
pub(crate) mod status;
pub(crate) mod terraform;
