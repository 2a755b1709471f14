description = "Reports kernel and file system faults as node conditions and events."
namespace   = "kube-system"
include     = ["service-monitor"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "oci://ghcr.io/deliveryhero/helm-charts"
  name       = "node-problem-detector"
  version    = "2.4.1"
}

setting "custom_monitors" {
  type        = list(string)
  description = "More system log monitors, each the text of its JSON configuration."
  default     = []
}

check {
  condition     = alltrue([for monitor in settings.custom_monitors : can(jsondecode(monitor))])
  error_message = "one of `custom_monitors` is not JSON"
  help          = "pass the text and not its path: file(\"monitor.json\")"
  setting       = "custom_monitors"
}
