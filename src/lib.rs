//! The inside of the `stackctl` binary. This library is internal: it is not a public API, and any
//! release may change it. docs/architecture.md says what each module is for.
//!
//! A module is public only if the binary, the test suite or the benchmark uses it.

mod actor;
mod applier;
pub mod catalog;
pub mod cli;
pub mod config;
pub mod diagnostic;
pub mod embedded;
pub mod fetch;
pub mod files;
mod git;
mod hash;
pub mod helm;
mod infrastructure;
mod interrupt;
mod json;
pub mod kubeadm;
pub mod kubernetes;
mod language_server;
pub mod lock_wait;
pub mod object;
pub mod ops;
pub mod plan;
pub mod process;
pub mod progress;
mod random;
mod releases;
mod run;
pub mod secrets;
pub mod stack;
pub mod terraform;
mod tls;
pub mod tools;
mod ui;
mod version;
pub mod yaml;
