setting "tolerations" {
  type        = list(object({ key = optional(string), operator = optional(string), value = optional(string), effect = optional(string), toleration_seconds = optional(number) }))
  description = "The taints that the pods tolerate."
  default     = []
}

derived "pod_tolerations" {
  value = [
    for toleration in settings.tolerations :
    { for key, value in toleration : replace(key, "toleration_seconds", "tolerationSeconds") => value if value != null }
  ]
}

check {
  condition = alltrue([
    for toleration in settings.tolerations :
    contains(["Equal", "Exists"], coalesce(toleration.operator, "Equal")) && contains(["NoSchedule", "PreferNoSchedule", "NoExecute"], coalesce(toleration.effect, "NoSchedule"))
  ])
  error_message = "a toleration's `operator` is Equal or Exists, and its `effect` is NoSchedule, PreferNoSchedule or NoExecute"
  setting       = "tolerations"
}
