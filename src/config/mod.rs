//! The language: HCL files, values, expressions, variables and locals.

mod value;

pub use value::{Data, Value};
