//! Planning and applying components, against real control planes and real Helm.

mod charts;
mod connection;
mod disruption;
mod drift;
mod fixtures;
mod locks;
mod order;
mod ownership;
mod plans;
mod quickstart;
mod readiness;
mod rehearsal;
mod removal;
mod repositories;
mod secrets;
mod status;
