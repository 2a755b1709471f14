//! Plans and makes the changes to a cluster's components. docs/day-two.md has the promises.

mod assemble;
mod charts;
mod claim;
mod cleanup;
mod compare;
mod converge;
mod deletion;
mod dependencies;
mod evidence;
mod external;
mod fingerprint;
mod guards;
mod install;
mod inventory;
mod kinds;
mod lock;
mod observe;
mod ownership;
mod plan;
mod planner;
mod record;
mod release;
mod review;
mod site;
mod status;
mod waiting;
mod wanted;

pub use claim::Tenant;
pub use converge::{Converged, Outcome, Run, converge};
pub use deletion::{Balancer, load_balancers, remove_load_balancers};
pub use guards::{Consent, objections};
pub use lock::Lock;
pub use plan::{Action, Change, ComponentAction, ComponentPlan, Plan};
pub use planner::{Goal, Request, plan};
pub use site::Site;
pub use status::{ComponentStatus, Condition, Truth, status};
