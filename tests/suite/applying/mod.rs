//! Planning and applying components, against real control planes and real Helm.

mod charts;
mod connection;
mod credentials;
mod differential;
mod disruption;
mod drift;
mod failures;
pub(crate) mod fixtures;
mod hooks;
mod locks;
mod order;
mod ownership;
mod plans;
mod quickstart;
mod races;
mod readiness;
mod rehearsal;
pub(crate) mod released;
mod releases;
mod removal;
mod rendering;
mod repositories;
mod reruns;
mod secrets;
mod server_side;
mod status;
