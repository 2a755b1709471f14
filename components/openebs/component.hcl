description = "Backs volume claims with folders on the node's own disk, through the storage class `openebs-hostpath`. They are not replicated."
namespace   = "openebs"
aliases     = ["openebs-operator"]
include     = ["reclaim-policy"]

chart {
  repository = "https://openebs.github.io/dynamic-localpv-provisioner"
  name       = "localpv-provisioner"
  version    = "4.0.0"
}

setting "base_path" {
  type        = string
  description = "The folder on each node that holds the volumes."
  default     = "/var/openebs/local"
}

setting "default_storage_class" {
  type                = bool
  description         = "Serve the claims that name no class."
  default             = !contains(cluster.capabilities.add_ons, "storage-class") && !anytrue([for other in ["openebs-storage-class", "aws-ebs-csi-driver", "rook-ceph"] : can(cluster.components[other])])
  default_description = "`true`, unless the platform or another component brings storage classes"
}

legacy "ndm_selector_label" { ignored = "local volumes need no disk manager" }
legacy "ndm_selector_value" { ignored = "local volumes need no disk manager" }
