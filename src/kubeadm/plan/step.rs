//! The steps of a plan, and how each reads.

use semver::Version;

use crate::kubeadm::extras::Extra;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub host: String,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Bring a controller's record up to date.
    Record,
    Prepare {
        installs_programs: bool,
    },
    Install(Extra),
    /// Hand the virtual address over, on a controller that is about to leave.
    ReleaseVirtualIp,
    PullImages,
    Initialize,
    Join,
    /// Have the kubelet make its Node again.
    Register,
    Snapshot,
    /// Store changed settings in the cluster.
    Publish,
    /// `leads` on the first controller, which upgrades the cluster's own objects.
    Upgrade {
        from: Version,
        leads: bool,
    },
    /// With no upgrade, which does this too.
    SwapRuntime,
    Reconfigure,
    Label {
        differences: Vec<String>,
    },
    Route,
    Uncordon,
    /// Approve the kubelet's serving certificate.
    Certify,
    AwaitReady,
    /// Take a host out of a cluster that lives on.
    Remove(Removal),
    /// Reset a host of a cluster that is destroyed.
    Reset,
    RenewCertificates,
    /// Make etcd's data from a backup, beside any that is in use.
    StageBackup,
    /// Leave the cluster that a backup replaces.
    StandDown,
    /// Start the cluster from the staged backup.
    Restore,
    /// Bring a worker back to a restored cluster.
    Reconnect,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub drains: bool,
    pub etcd_member: Option<String>,
    /// Why the machine cannot be reset, if so.
    pub lost_because: Option<String>,
}

impl Action {
    /// Whether several hosts can take it at once.
    pub fn is_concurrent(&self) -> bool {
        use Action::*;
        matches!(
            self,
            Prepare { .. }
                | PullImages
                | Reconnect
                | Join
                | Label { .. }
                | Route
                | Uncordon
                | Certify
                | AwaitReady
                | Reset
        )
    }

    /// Whether it restarts or deletes something, or changes who is in the cluster.
    pub fn disturbs(&self) -> bool {
        use Action::*;
        !matches!(
            self,
            Record | PullImages | Label { .. } | Route | Uncordon | Certify | AwaitReady
        )
    }

    /// kubeadm renews them whenever it upgrades or reconfigures a controller.
    pub fn renews_certificates(&self) -> bool {
        matches!(
            self,
            Self::Upgrade { .. } | Self::Reconfigure | Self::RenewCertificates
        )
    }

    pub fn is_like(&self, other: &Self) -> bool {
        match self {
            Self::Install(_) => self == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// A line each, for a plan.
    pub fn describe(&self, version: &Version) -> Vec<String> {
        let line = match self {
            Self::Label { differences } => return differences.clone(),
            Self::Remove(removal) => return removal.describe(),
            Self::AwaitReady => return Vec::new(),
            Self::Prepare {
                installs_programs: true,
            } => &format!("prepare it, and install kubeadm, kubelet and kubectl {version}"),
            Self::Prepare { .. } => {
                "prepare it again: containerd, kernel settings and services; its pods keep running"
            }
            Self::Install(Extra::VirtualIp) => "set keepalived up for the virtual address",
            Self::Install(Extra::StaticPods) => {
                "write its static pods, and restart those that changed"
            }
            Self::Install(Extra::DailySnapshots) => {
                "keep daily snapshots of etcd in /var/backups/stackctl/daily"
            }
            Self::Install(Extra::AuthorizedKeys) => {
                "let the listed SSH keys log in, and take away those that are no longer listed"
            }
            Self::ReleaseVirtualIp => "hand the virtual address over",
            Self::PullImages => "pull the images that the upgrade needs",
            Self::StageBackup => "upload the backup, and unpack it",
            Self::StandDown => {
                "stop its pods and reset it; any etcd data is kept in /var/backups/stackctl"
            }
            Self::Restore => &format!("start Kubernetes {version} on it, from the backup"),
            Self::Reconnect => "restart its kubelet; the pods that the backup knows keep running",
            Self::Record => "update its record of the cluster and its hosts",
            Self::Initialize => &format!("start a Kubernetes {version} cluster on it"),
            Self::Join => "join it to the cluster",
            Self::Register => "restart its kubelet, as its node is missing",
            Self::Snapshot => "save a snapshot of etcd in /var/backups/stackctl",
            Self::Publish => "store the changed settings in the cluster, and restart kube-proxy",
            Self::Upgrade { from, .. } => {
                &format!("drain it, and upgrade it from {from} to {version}")
            }
            Self::SwapRuntime => "drain it",
            Self::Reconfigure => "apply the changed settings, and restart what they affect",
            Self::Route => "route the pod network",
            Self::Uncordon => "uncordon it, after a drain that did not finish",
            Self::Certify => "approve its kubelet's serving certificate",
            Self::Reset => "reset it, which deletes all of the cluster's data on it",
            Self::RenewCertificates => "renew its certificates, and restart its control plane",
        };
        vec![line.to_owned()]
    }

    /// For progress: what is being done to a host, and what has been.
    pub fn words(&self) -> (&'static str, &'static str) {
        match self {
            Self::Record => ("Update the record on", "updated"),
            Self::Prepare { .. } => ("Prepare", "prepared"),
            Self::Install(Extra::VirtualIp) => ("Set up keepalived on", "running"),
            Self::Install(Extra::StaticPods) => ("Write the static pods of", "written"),
            Self::Install(Extra::DailySnapshots) => ("Schedule snapshots on", "daily"),
            Self::Install(Extra::AuthorizedKeys) => ("Set the SSH keys of", "set"),
            Self::ReleaseVirtualIp => ("Stop keepalived on", "stopped"),
            Self::PullImages => ("Pull images on", "pulled"),
            Self::StageBackup => ("Unpack the backup on", "unpacked"),
            Self::StandDown => ("Stop the old cluster on", "stopped"),
            Self::Restore => ("Restore the cluster on", "restored"),
            Self::Reconnect => ("Reconnect", "reconnected"),
            Self::Initialize => ("Start the cluster on", "started"),
            Self::Join => ("Join", "joined"),
            Self::Register => ("Register", "registered"),
            Self::Snapshot => ("Snapshot etcd on", "saved in /var/backups/stackctl"),
            Self::Publish => ("Store the cluster's settings through", "stored"),
            Self::Upgrade { .. } => ("Upgrade", "upgraded"),
            Self::SwapRuntime => ("Swap the runtime of", "swapped"),
            Self::Reconfigure => ("Reconfigure", "reconfigured"),
            Self::Label { .. } => ("Label", "labelled"),
            Self::Route => ("Route pods on", "routed"),
            Self::Uncordon => ("Uncordon", "uncordoned"),
            Self::Certify => ("Approve the kubelet certificate of", "approved"),
            Self::AwaitReady => ("Wait for", "Ready"),
            Self::Remove(_) => ("Remove", "removed"),
            Self::Reset => ("Reset", "reset"),
            Self::RenewCertificates => ("Renew the certificates of", "renewed"),
        }
    }
}

impl Removal {
    fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.drains {
            lines.push("drain it".to_owned());
        }
        if self.etcd_member.is_some() {
            lines.push("take it out of etcd".to_owned());
        }
        lines.push(match &self.lost_because {
            None => "reset it, and delete its node".to_owned(),
            Some(reason) => format!("delete its node without a reset: {reason}"),
        });
        lines
    }
}
