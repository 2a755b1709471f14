description = "Gives LoadBalancer Services addresses on your own network, announced by ARP or BGP."
namespace   = "metallb-system"
include     = ["service-monitor"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://metallb.github.io/metallb"
  name       = "metallb"
  version    = "0.16.1"
}

setting "address_pools" {
  type        = map(list(string))
  description = "The addresses to hand out, by pool name: CIDRs, or ranges such as `192.0.2.10-192.0.2.20`."
}

setting "controller_node_selector" {
  type        = map(string)
  description = "The labels of the nodes that may run the controller."
  default     = {}
}

setting "speaker_node_selector" {
  type        = map(string)
  description = "The labels of the nodes that announce the addresses."
  default     = {}
}

setting "controller_tolerations" {
  type        = list(object({ key = optional(string), operator = optional(string), value = optional(string), effect = optional(string), toleration_seconds = optional(number) }))
  description = "The taints that the controller tolerates."
  default     = []
}

setting "speaker_tolerations" {
  type        = list(object({ key = optional(string), operator = optional(string), value = optional(string), effect = optional(string), toleration_seconds = optional(number) }))
  description = "The taints that the speakers tolerate."
  default     = []
}

block "peer" {
  description  = "A BGP router to announce the addresses to. With none, they are announced on the local link."
  label_format = "name"

  setting "address" {
    type        = string
    description = "The router's address."
    format      = "ip"
  }

  setting "peer_asn" {
    type        = number
    description = "The router's autonomous system number."
    format      = "integer"
    minimum     = 1
    maximum     = 4294967295
  }

  setting "local_asn" {
    type        = number
    description = "The cluster's autonomous system number."
    format      = "integer"
    minimum     = 1
    maximum     = 4294967295
  }

  setting "multihop" {
    type        = bool
    description = "Whether the router is more than one hop away."
    default     = false
  }

  setting "password" {
    type        = string
    description = "The session's TCP MD5 password."
    sensitive   = true
    default     = null
  }
}

derived "uses_bgp" {
  value = length(settings.peer) > 0
}

derived "pod_tolerations" {
  value = {
    for pod, tolerations in { controller = settings.controller_tolerations, speaker = settings.speaker_tolerations } : pod => [
      for toleration in tolerations :
      { for key, value in toleration : replace(key, "toleration_seconds", "tolerationSeconds") => value if value != null }
    ]
  }
}

derived "malformed_addresses" {
  value = [
    for addresses in flatten(values(settings.address_pools)) : addresses
    if !can(cidrhost(addresses, 0)) && !can(regex("^[0-9a-fA-F.:]+ *- *[0-9a-fA-F.:]+$", addresses))
  ]
}

check {
  condition     = length(settings.address_pools) > 0 && alltrue([for pool in values(settings.address_pools) : length(pool) > 0])
  error_message = "`address_pools` needs at least one pool, and addresses in each"
  help          = "write it as { default = [\"192.0.2.0/28\"] }"
  setting       = "address_pools"
}

check {
  condition     = alltrue([for name in keys(settings.address_pools) : can(regex("^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", name))])
  error_message = "a pool's name may hold only lower-case letters, digits, `-` and `.`"
  setting       = "address_pools"
}

check {
  condition     = length(settings.malformed_addresses) == 0
  error_message = "neither a CIDR nor a range: ${join(", ", settings.malformed_addresses)}"
  help          = "write \"192.0.2.0/28\", \"192.0.2.10-192.0.2.20\" or, for one address, \"192.0.2.10/32\""
  setting       = "address_pools"
}

check {
  condition = alltrue([
    for toleration in concat(settings.controller_tolerations, settings.speaker_tolerations) :
    contains(["Equal", "Exists"], coalesce(toleration.operator, "Equal")) && contains(["NoSchedule", "PreferNoSchedule", "NoExecute"], coalesce(toleration.effect, "NoSchedule"))
  ])
  error_message = "a toleration's `operator` is Equal or Exists, and its `effect` is NoSchedule, PreferNoSchedule or NoExecute"
}

check {
  condition     = cluster.capabilities.cloud != "equinix" || settings.uses_bgp
  error_message = "packet routes addresses by BGP, and MetalLB no longer finds its peers in node annotations"
  help          = "add a `peer` block for each router"
  severity      = "warning"
}

check {
  condition     = !contains(["aws", "azure", "google"], coalesce(cluster.capabilities.cloud, "none"))
  error_message = "the network of ${cluster.platform} does not carry MetalLB's announcements"
  help          = "remove this component: LoadBalancer Services get the cloud's own load balancer"
  severity      = "warning"
}

legacy "controller_node_selectors" { renamed_to = "controller_node_selector" }
legacy "speaker_node_selectors" { renamed_to = "speaker_node_selector" }

legacy "controller_toleration" {
  repeated   = true
  renamed_to = "controller_tolerations"
}

legacy "speaker_toleration" {
  repeated   = true
  renamed_to = "speaker_tolerations"
}
