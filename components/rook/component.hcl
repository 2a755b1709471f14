description = "The operator that runs Ceph storage clusters. `rook-ceph` makes one."
namespace   = "rook"
include     = ["node-selector", "tolerations"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

upgrades_by_minor = true

chart {
  repository = "https://charts.rook.io/release"
  name       = "rook-ceph"
  version    = "v1.20.6"
}

setting "service_monitor" {
  type        = bool
  description = "Let the operator set up the scraping that `rook-ceph` asks for. Needs the `prometheus-operator` component."
  default     = false
}

legacy "enable_monitoring" {
  renamed_to = "service_monitor"
  warning    = "set it on rook-ceph too, which is what Prometheus scrapes"
}

legacy "toleration" {
  repeated   = true
  renamed_to = "tolerations"
}

legacy "agent_toleration_key" { ignored = "the FlexVolume agent is gone" }
legacy "agent_toleration_effect" { ignored = "the FlexVolume agent is gone" }
legacy "discover_toleration_key" { ignored = "the discovery daemon is not run" }
legacy "discover_toleration_effect" { ignored = "the discovery daemon is not run" }
legacy "csi_plugin_node_selector" { ignored = "set `node_affinity` in a `component \"ceph-csi-drivers\"` block" }

legacy "csi_plugin_toleration" {
  repeated = true
  ignored  = "set `tolerations` in a `component \"ceph-csi-drivers\"` block"
}
