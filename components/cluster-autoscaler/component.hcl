description = "Adds nodes to an EKS worker pool when pods don't fit, and removes idle ones."
namespace   = "kube-system"
include     = ["service-monitor", "aws-role", "kubernetes-release"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://kubernetes.github.io/autoscaler"
  name       = "cluster-autoscaler"
  version    = "9.59.0"
}

setting "cluster_name" {
  type                = string
  description         = "It scales the Auto Scaling groups that are tagged `k8s.io/cluster-autoscaler/<this name>`, as EKS tags its own."
  default             = cluster.name
  default_description = "the cluster's name"
}

setting "region" {
  type                = string
  description         = "The AWS region of those groups."
  default             = try(cluster.settings.region, null)
  default_description = "the cluster's `region`"
}

setting "scale_down_unneeded_time" {
  type        = string
  description = "How long a node is idle before it is removed."
  format      = "duration"
  default     = "10m"
}

setting "scale_down_unready_time" {
  type        = string
  description = "The same, for a node that is not ready."
  format      = "duration"
  default     = "20m"
}

setting "scale_down_delay_after_add" {
  type        = string
  description = "How long no node is removed after one was added."
  format      = "duration"
  default     = "10m"
}

check {
  condition     = cluster.provides != "hosts"
  error_message = "cluster-autoscaler cannot add nodes on ${cluster.platform}, where stackctl joins each host over SSH"
  help          = "use the eks platform, whose worker pools scale by themselves"
}

check {
  condition     = cluster.platform != "aks"
  error_message = "AKS has a cluster autoscaler of its own, and undoes the changes of another"
  help          = "remove this component, and turn on the worker pool's own scaling"
}

check {
  condition     = cluster.platform != "eks" || settings.role_arn != null
  error_message = "${component.name} has no `role_arn`, and the nodes' own role may not scale worker pools"
  help          = "set role_arn = cluster.outputs.cluster_autoscaler_role_arn"
  severity      = "warning"
}

legacy "provider" { ignored = "it scales AWS Auto Scaling groups; another cloud is chosen with `cloudProvider` in `values`" }
legacy "apiserver" { ignored = "new nodes find the API server by themselves" }
legacy "worker_pool" { ignored = "every pool with room to grow is scaled" }
legacy "min_workers" { ignored = "each worker pool has its own bounds, up to its `maximum_count`" }
legacy "max_workers" { ignored = "each worker pool has its own bounds, up to its `maximum_count`" }
legacy "packet.project_id" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.facility" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.worker_type" { ignored = "Equinix Metal hosts are not scaled" }
legacy "packet.worker_channel" { ignored = "Equinix Metal hosts are not scaled" }
