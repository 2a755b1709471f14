//! Which volumes keep their data on one host. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PersistentVolumeSpec};
use serde::Deserialize;

use super::node::{Metadata, Node, text};

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Volume {
    metadata: Metadata,
    spec: PersistentVolumeSpec,
}

impl Volume {
    /// Whether a claim has it, and no node but this one can ever reach it.
    pub(super) fn is_only_on(&self, name: &str, nodes: &BTreeMap<String, Node>) -> bool {
        let label = |node: &str, key: &str| match nodes
            .get(node)
            .and_then(|it| it.metadata.labels.get(key))
        {
            Some(value) => Some(value.clone()),
            None => [HOSTNAME, "metadata.name"]
                .contains(&key)
                .then(|| node.to_owned()),
        };
        let picks = |rule: &NodeSelectorRequirement, node: &str| {
            label(node, &rule.key)
                .is_some_and(|it| rule.values.iter().flatten().any(|value| *value == it))
        };
        // A cloud's disk waits in its zone for the next node there.
        let picks_it_alone = |rule: &NodeSelectorRequirement| {
            rule.operator == "In"
                && !rule.key.ends_with("zone")
                && !rule.key.ends_with("region")
                && picks(rule, name)
                && nodes
                    .keys()
                    .all(|other| other == name || !picks(rule, other))
        };
        let is_tied = |term: &NodeSelectorTerm| {
            (term
                .match_expressions
                .iter()
                .chain(&term.match_fields)
                .flatten())
            .any(picks_it_alone)
        };
        let required = (self.spec.node_affinity.as_ref()).and_then(|it| it.required.as_ref());
        self.spec.claim_ref.is_some()
            && required.is_some_and(|it| it.node_selector_terms.iter().all(is_tied))
    }
}

impl std::fmt::Display for Volume {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let claim = self.spec.claim_ref.clone().unwrap_or_default();
        let (namespace, name) = (text(&claim.namespace), text(&claim.name));
        write!(
            formatter,
            "{} (claim {namespace}/{name})",
            self.metadata.name
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_volume_is_local_if_its_affinity_picks_one_node_by_more_than_its_zone() {
        let node = |name: &str, zone: &str| {
            let labels = json!({"topology.kubernetes.io/zone": zone, "openebs.io/nodeid": name, "rack": "1"});
            let node = Node::deserialize(json!({"metadata": {"labels": labels}}));
            (name.to_owned(), node.unwrap())
        };
        let nodes = BTreeMap::from([node("a", "north"), node("b", "south")]);
        for (key, values, expected) in [
            (HOSTNAME, &["a"][..], true),
            ("openebs.io/nodeid", &["a"], true),
            (HOSTNAME, &["b"], false),
            (HOSTNAME, &["a", "b"], false),
            ("rack", &["1"], false),
            ("topology.kubernetes.io/zone", &["north"], false),
        ] {
            let terms =
                json!([{"matchExpressions": [{"key": key, "operator": "In", "values": values}]}]);
            let spec =
                json!({"claimRef": {}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
            let volume = Volume::deserialize(json!({"spec": spec})).unwrap();
            assert_eq!(volume.is_only_on("a", &nodes), expected, "{key} {values:?}");
        }
    }
}
