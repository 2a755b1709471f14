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

check {
  condition = alltrue([
    for rule in settings.node_affinity :
    contains(length(rule.values) == 0 ? ["Exists", "DoesNotExist"] : ["In", "NotIn", "Gt", "Lt"], rule.operator)
  ])
  error_message = "the `operator` of a node affinity is In, NotIn, Gt or Lt with `values`, or Exists or DoesNotExist without"
  setting       = "node_affinity"
}

legacy "node_affinity" {
  repeated = true
  value    = old
}
