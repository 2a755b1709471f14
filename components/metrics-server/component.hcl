description = "Serves the CPU and memory use of nodes and pods to `kubectl top` and to autoscalers."
namespace   = "kube-system"
include     = ["service-monitor"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://kubernetes-sigs.github.io/metrics-server/"
  name       = "metrics-server"
  version    = "3.13.1"
}

setting "verify_kubelet_certificates" {
  type        = bool
  description = "Check each kubelet's serving certificate against the cluster's authority. Turn it off where kubelets sign their own, as in a plain kubeadm or kind cluster."
  default     = true
}

check {
  condition     = !contains(cluster.capabilities.add_ons, "metrics-server")
  error_message = "the platform `${cluster.platform}` runs a metrics-server of its own, and the two would claim the same API"
  help          = "remove this component, or give it source = \"external\""
  severity      = "warning"
}
