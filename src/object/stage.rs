use super::{ObjectId, builtin};

/// When an object is applied within its component. Deletion goes the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Nothing can be made in a namespace, or of a kind, that is not there yet.
    Definitions,
    /// A quota counts even a ConfigMap, and Kubernetes deletes a token whose account is missing.
    Admission,
    /// What else admission looks up, and what a pod reads once as it starts.
    Prerequisites,
    Main,
    /// They would block or slow the objects above while their own backend is missing.
    Interceptors,
    /// They need the component's own workloads, to admit them and to act on them.
    CustomResources,
}

impl Stage {
    pub fn of(id: &ObjectId) -> Self {
        match (id.api_group.as_str(), id.kind.as_str()) {
            _ if id.is_definition() || id.is_namespace() => Self::Definitions,
            (group, _) if !builtin::is_group(group) => Self::CustomResources,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptors,
            ("", "ServiceAccount" | "LimitRange" | "ResourceQuota") => Self::Admission,
            (_, "ClusterRole" | "Role" | "ConfigMap" | "Secret") => Self::Prerequisites,
            (_, kind) if kind.ends_with("Class") => Self::Prerequisites,
            _ => Self::Main,
        }
    }
}

impl ObjectId {
    /// Deleting it would take data, or other people's objects, with it.
    pub fn holds_data(&self) -> bool {
        self.is_definition()
            || self.is_namespace()
            || self.is("", "PersistentVolumeClaim")
            || self.is("", "PersistentVolume")
    }

    /// A CRD is named `<plural>.<group>`.
    pub fn defines_group_of(&self, other: &Self) -> bool {
        self.is_definition()
            && self
                .name
                .split_once('.')
                .is_some_and(|(_, group)| group == other.api_group)
    }

    /// Kubernetes makes it a moment after its namespace.
    pub fn comes_with_its_namespace(&self) -> bool {
        self.is("", "ServiceAccount") && self.name == "default"
            || self.is("", "ConfigMap") && self.name == "kube-root-ca.crt"
    }

    pub fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    pub fn is_stateful_set(&self) -> bool {
        self.is("apps", "StatefulSet")
    }

    /// Whether the server consults it when it admits `other`, whose manifest is `text`.
    pub fn governs(&self, other: &Self, text: &str) -> bool {
        match self.kind.as_str() {
            _ if !builtin::is_group(&self.api_group) => false,
            "Namespace" => self.name == other.namespace,
            "LimitRange" | "ResourceQuota" => self.namespace == other.namespace,
            // A claim need not name the default one.
            "StorageClass" => other.is("", "PersistentVolumeClaim"),
            kind => kind.ends_with("Class") && text.contains(&self.name),
        }
    }

    pub fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub fn makes_pods(&self) -> bool {
        matches!(
            (self.api_group.as_str(), self.kind.as_str()),
            (
                "apps",
                "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet"
            ) | ("batch", "Job")
                | ("", "Pod" | "ReplicationController")
        )
    }
}
