//! What a plan foresees of a rollout, held against what the real scheduler and controllers then do.

mod around;
mod faults;
mod fixtures;
mod images;
mod nodes;
mod quiet;
mod restarts;
mod trouble;
mod values;
