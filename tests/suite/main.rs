//! Drives the real binary against real programs. One test binary, so that it is linked once.

mod support;

mod applying;
mod editing;
mod hosts;
mod infrastructure;
mod language;
mod lints;
mod loading;
mod manual;
mod modules;
mod releasing;
mod reviewing;
mod rollouts;
mod sequences;
mod sources;
mod teams;
mod tutorial;
mod usage;
