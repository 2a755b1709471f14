description = "A Ceph cluster on the nodes' empty disks, with the replicated storage class `rook-ceph-block`."
namespace   = "rook"
include     = ["reclaim-policy", "service-monitor", "tolerations", "node-affinity"]
depends_on  = concat(["rook"], settings.service_monitor ? ["prometheus-operator"] : [])
timeout     = "20m"
wait_for    = [{ kind = "CephCluster", condition = "Ready" }]

upgrades_by_minor = true

chart {
  repository = "https://charts.rook.io/release"
  name       = "rook-ceph-cluster"
  version    = "v1.20.6"
}

setting "monitor_count" {
  type        = number
  description = "How many Ceph monitors run, each on a node of its own."
  format      = "integer"
  minimum     = 1
  maximum     = 9
  default     = 3
}

setting "replica_count" {
  type        = number
  description = "How many nodes hold a copy of each block."
  format      = "integer"
  minimum     = 1
  default     = 3
}

setting "device_filter" {
  type        = string
  description = "A regular expression for the disks that Ceph takes, such as `^nvme[1-9]`. `.*` takes every empty disk and partition."
}

setting "metadata_device" {
  type        = string
  description = "A fast disk on each node for Ceph's metadata, such as `nvme0n1`."
  default     = null
}

setting "block_storage" {
  type        = bool
  description = "Make a block pool and its storage class."
  default     = true
}

setting "default_storage_class" {
  type        = bool
  description = "Serve the claims that name no class."
  default     = false
}

setting "toolbox" {
  type        = bool
  description = "Run a pod with the `ceph` command."
  default     = false
}

setting "resources" {
  type        = map(map(map(string)))
  description = "`requests` and `limits` by Rook's name for the daemon, as in `{ osd = { limits = { memory = \"8Gi\" } } }`."
  default     = {}
}

derived "operator_namespace" {
  value = try(cluster.components["rook"].namespace, component.namespace)
}

component "ceph-csi-drivers" {
  namespace = settings.operator_namespace
}

check {
  condition     = settings.monitor_count % 2 == 1
  error_message = "${settings.monitor_count} monitors survive no more failures than one fewer"
  help          = "use 1, 3 or 5"
  setting       = "monitor_count"
  severity      = "warning"
}

legacy "enable_toolbox" { renamed_to = "toolbox" }
legacy "storage_class.enable" { renamed_to = "block_storage" }
legacy "storage_class.default" { renamed_to = "default_storage_class" }
legacy "storage_class.reclaim_policy" { renamed_to = "reclaim_policy" }
legacy "resources.mds" { ignored = "no file system is made; one in `values` has resources of its own" }

legacy "resources" {
  value = { for daemon, amounts in old : replace(daemon, "_", "-") => amounts if daemon != "mds" }
}

legacy "toleration" {
  repeated   = true
  renamed_to = "tolerations"
}
