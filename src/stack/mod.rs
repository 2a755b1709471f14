//! From a folder of HCL to clusters and components that are checked and rendered. It reads files
//! and does nothing else.

mod model;

pub use model::*;
