setting "node_selector" {
  type        = map(string)
  description = "The labels of the nodes that the pods may run on."
  default     = {}
}
