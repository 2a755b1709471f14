//! From a folder of HCL to clusters and components that are checked and rendered. It reads files
//! and does nothing else.

mod capabilities;
mod cluster;
mod component;
mod conflicts;
mod declared;
mod declared_clusters;
mod dependencies;
mod documents;
mod fingerprint;
pub(crate) mod graph;
mod helmfile;
mod inputs;
mod load;
mod loader;
mod members;
mod model;
mod names;
mod order;
mod outputs;
mod patches;
mod promotion;
mod purpose;
mod recorded;
mod references;
mod reload;
mod root;
mod selectors;
mod sensitive;
mod sources;
mod stand_ins;
mod terraform;
mod values;

pub use crate::catalog::Recorded;
pub use capabilities::Capabilities;
pub use conflicts::Scopes;
pub use declared::declared;
pub use load::{LoadOptions, Stack, load, load_files};
pub use model::*;
pub use order::{Cycle, order, reaches};
pub use patches::Patches;
pub use promotion::Promotion;
pub use purpose::Purpose;
pub use sources::Source;
pub use stand_ins::StandIns;
pub use terraform::PROVIDERS_FILE;
