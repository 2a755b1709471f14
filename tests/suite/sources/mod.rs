//! What a team's repository holds: charts, overlays, patches, encrypted files and remote sources.

mod charts;
mod encrypted;
mod encrypted_overlays;
pub(crate) mod fixtures;
mod foreign_releases;
mod from_helmfile;
mod from_reconcilers;
mod git;
mod like_flux;
mod locking;
mod moving;
mod overlays;
mod passwords;
mod patches;
mod plain_http;
mod remote;
mod secret_stores;
mod slips;
mod stand_ins;
