//! Pods and their disruption budgets, as far as a drain reads them. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodCondition, PodStatus, Taint, Toleration};
use k8s_openapi::api::policy::v1::{PodDisruptionBudgetSpec, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::node::{Metadata, Node, text};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
}

impl Pod {
    /// What would start it again.
    pub(super) fn owner(&self) -> Option<&OwnerReference> {
        (self.metadata.owner_references.iter()).find(|owner| owner.controller == Some(true))
    }

    /// A static pod is owned by its Node. Like a DaemonSet's, it would only come back.
    pub(super) fn is_evictable(&self) -> bool {
        let kind = self.owner().map(|owner| owner.kind.as_str());
        !self.has_ended() && !matches!(kind, Some("DaemonSet" | "Node"))
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(text(&self.status.phase), "Succeeded" | "Failed")
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub(super) fn is_ready(&self) -> bool {
        !self.is_stopping()
            && self
                .condition("Ready")
                .is_some_and(|it| it.status == "True")
    }

    pub(super) fn is_unschedulable(&self) -> bool {
        (self.condition("PodScheduled")).is_some_and(|it| text(&it.reason) == "Unschedulable")
    }

    /// By taints and `nodeSelector` alone. The scheduler may still find no room.
    pub(super) fn may_run_on(&self, node: &Node) -> bool {
        let is_tolerated = |taint: &Taint| {
            taint.effect == "PreferNoSchedule"
                || self.spec.tolerations.iter().any(|it| tolerates(it, taint))
        };
        node.is_ready()
            && !node.is_cordoned()
            && node.spec.taints.iter().flatten().all(is_tolerated)
            && Selector::from_iter(self.spec.node_selector.clone()).matches(&node.metadata.labels)
    }

    fn condition(&self, name: &str) -> Option<&PodCondition> {
        (self.status.conditions.iter().flatten()).find(|it| it.type_ == name)
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    ["", &taint.effect].contains(&text(&toleration.effect))
        && ["", &taint.key].contains(&text(&toleration.key))
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    pub metadata: Metadata,
    spec: PodDisruptionBudgetSpec,
    status: PodDisruptionBudgetStatus,
}

impl Budget {
    /// With no selector it covers no pod, and with an empty one all.
    pub(super) fn covers(&self, pod: &Pod) -> bool {
        let selector = self.spec.selector.clone().map(Selector::try_from);
        self.metadata.namespace == pod.metadata.namespace
            && matches!(selector, Some(Ok(it)) if it.matches(&pod.metadata.labels))
    }

    pub(super) fn allows_none(&self) -> bool {
        self.status.disruptions_allowed <= 0
    }
}
