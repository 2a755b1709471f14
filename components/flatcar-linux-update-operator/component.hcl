description = "Drains and reboots Flatcar nodes one at a time once they have downloaded an update. The aws platform brings it along with Flatcar."
namespace   = "reboot-coordinator"
version     = "v0.9.0"

setting "image_repository" {
  type        = string
  description = "Where the image is pulled from. Its tag is the component's `version`."
  default     = "ghcr.io/flatcar/flatcar-linux-update-operator"
}

setting "reboot_window_start" {
  type        = string
  description = "When reboots may begin, in UTC: `\"02:00\"` each day, or `\"Sun 02:00\"` each week. Any time if left out."
  default     = null
}

setting "reboot_window_length" {
  type        = string
  description = "How long the window stays open."
  format      = "duration"
  default     = "1h"
}

setting "node_selector" {
  type        = map(string)
  description = "The labels of the nodes that run Flatcar, in a cluster where some don't."
  default     = {}
}

check {
  condition     = settings.reboot_window_start == null || can(regex("^((?i:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?([01]?[0-9]|2[0-3]):[0-5][0-9]$", settings.reboot_window_start))
  error_message = "`reboot_window_start` is not a time of day"
  help          = "write it as \"02:00\" or \"Sun 02:00\""
  setting       = "reboot_window_start"
}

check {
  condition     = !cluster.capabilities.managed
  error_message = "the nodes that ${cluster.platform} makes don't run Flatcar, so the update agent cannot start on them"
  help          = "remove this component"
  severity      = "warning"
}
