//! Plans and makes the changes to a cluster's components. docs/guides/day-two.md has the promises.

mod actual;
mod cluster_client;
mod execute;
mod external;
mod fitness;
mod forget;
mod history;
mod installed;
mod observe;
mod outputs;
mod plan;
mod removed_apis;
mod rights;
mod status;
mod store;

pub(crate) use cluster_client::ClusterClient;
pub(crate) use execute::{Obstacle, Run, Work, obstacles, remains, remove_obstacles};
pub(crate) use fitness::fitness;
pub(crate) use forget::Contents;
pub(crate) use history::{ComponentHistory, PastApply, changes as past_changes, history};
pub(crate) use installed::{Installed, installed};
pub(crate) use outputs::planned as planned_outputs;
pub(crate) use plan::desired::Manifest;
pub(crate) use plan::model::{Change, ComponentPlan, ComponentsPlan};
pub(crate) use plan::plan;
pub(crate) use plan::request::{Goal, PlannedModule, Render, Request};
pub(crate) use plan::stand_ins::{common_errors, unrendered};
pub(crate) use removed_apis::removed_apis;
pub(crate) use rights::missing_rights;
pub(crate) use status::{ComponentStatus, Condition, Truth, status};
pub(crate) use store::format::NAMESPACE as STORE_NAMESPACE;
pub(crate) use store::inventory::{SharedReads, Tenancy, tenants};
pub(crate) use store::lease::{Lock, LockHolder};
pub(crate) use store::record::{Record, RecordedModule};
