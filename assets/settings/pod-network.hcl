setting "pod_cidr" {
  type                = string
  description         = "The range that pods get their addresses from."
  format              = "cidr"
  default             = try(cluster.settings.pod_cidr, null)
  default_description = "the cluster's `pod_cidr`"
}

setting "mtu" {
  type        = number
  description = "The MTU of the network between the nodes, before the tunnel takes its share. Detected if left out."
  format      = "integer"
  minimum     = 576
  default     = null
}

check {
  condition     = settings.pod_cidr != null
  error_message = "${component.name} needs `pod_cidr`, as the ${cluster.platform} platform has none to pass on"
  help          = "set it to the cluster's pod range, such as \"10.2.0.0/16\""
}
