pub mod programs;
mod project;

pub use project::{Outcome, Project};
