//! What the commands do, as straight functions that report events and print nothing.

pub mod eval;
pub mod render;
