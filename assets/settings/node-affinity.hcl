setting "node_affinity" {
  type        = list(object({ key = string, operator = string, values = optional(list(string), []) }))
  description = "Label expressions that a node must all match to run the pods."
  default     = []
}

derived "required_nodes" {
  value = {
    requiredDuringSchedulingIgnoredDuringExecution = {
      nodeSelectorTerms = [{ matchExpressions = settings.node_affinity }]
    }
  }
}

legacy "node_affinity" {
  repeated = true
  value    = old
}
