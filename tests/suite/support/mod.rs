mod project;

pub use project::{Outcome, Project};
