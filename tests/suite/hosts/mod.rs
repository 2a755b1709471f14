//! Clusters of hosts, as far as they can be tested without a machine of their own. tests/hosts has the rest.

mod ageing;
mod api;
mod backups;
mod commands;
mod debian;
mod earlier_releases;
mod kubeadm;
mod lab;
mod life;
mod networks;
mod pins;
mod plan;
mod recovery;
mod refusals;
mod scripts;
mod ssh;
mod sshd;
mod upkeep;
mod world;
