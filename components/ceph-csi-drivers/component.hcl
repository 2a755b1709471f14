description = "Mounts Ceph volumes on the nodes. `rook-ceph` brings it along."
namespace   = "rook"
include     = ["tolerations", "node-affinity"]
depends_on  = ["rook"]

chart {
  repository = "https://ceph.github.io/ceph-csi-operator"
  name       = "ceph-csi-drivers"
  version    = "1.0.4"
}

derived "operator_namespace" {
  value = try(cluster.components["rook"].namespace, component.namespace)
}

check {
  condition     = component.namespace == settings.operator_namespace
  error_message = "the drivers must be in the namespace of the rook operator"
  help          = "set namespace = \"${settings.operator_namespace}\""
}
