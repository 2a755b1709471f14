# The labels and taints of a worker pool's nodes.

setting "labels" {
  type        = map(string)
  description = "Labels of the pool's nodes."
  default     = {}
}

setting "taints" {
  type        = map(string)
  description = "Taints of the pool's nodes, as `key = \"value:Effect\"`."
  default     = {}
}

check {
  condition = alltrue([
    for key in concat(keys(self.labels), keys(self.taints)) :
    can(regex("^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$", key))
  ])
  error_message = "the pool \"${label}\" has a label or taint whose key Kubernetes does not accept"
  help          = "a key is an optional DNS name and `/`, then at most 63 letters, digits, `-`, `_` and `.`"
}

check {
  condition     = alltrue([for value in values(self.labels) : can(regex("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$", value))])
  error_message = "a label's value must be at most 63 letters, digits, `-`, `_` and `.`, and start and end with a letter or digit"
  setting       = "labels"
}

check {
  condition = alltrue([
    for taint in values(self.taints) :
    can(regex("^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?:(NoSchedule|PreferNoSchedule|NoExecute)$", taint))
  ])
  error_message = "a taint must be \"value:Effect\" or \":Effect\""
  help          = "the effects are NoSchedule, PreferNoSchedule and NoExecute"
  setting       = "taints"
}

# "a=b,c=d"
legacy "labels" {
  when  = can(split(",", old))
  value = { for pair in compact(split(",", old)) : trimspace(split("=", pair)[0]) => trimspace(try(split("=", pair)[1], "")) }
}

# "a=b:NoSchedule,c:NoExecute"
legacy "taints" {
  when  = can(split(",", old))
  value = { for taint in compact(split(",", old)) : trimspace(regex("^[^=:]*", taint)) => trimspace(replace(taint, "/^[^=:]*=?/", "")) }
}

# ["a=b:NoSchedule"]
legacy "taints" {
  when  = can(compact(old))
  value = { for taint in compact(old) : regex("^[^=:]*", taint) => replace(taint, "/^[^=:]*=?/", "") }
}

# { "a=b" = "NoSchedule" }
legacy "taints" {
  when = try(anytrue([for effect in values(old) : !strcontains(effect, ":")]), false)
  value = {
    for key, effect in old :
    split("=", key)[0] => strcontains(effect, ":") ? effect : "${try(split("=", key)[1], "")}:${effect}"
  }
}
