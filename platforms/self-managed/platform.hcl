description = "A cluster that something else made. stackctl manages only its components."
provides    = "existing-cluster"

setting "kubeconfig" {
  type                = string
  description         = "The path of the kubeconfig file."
  path                = true
  default_description = "`KUBECONFIG`, then `~/.kube/config`"
  default             = null
}

setting "context" {
  type                = string
  description         = "The context in it."
  default_description = "its current context"
  default             = null
}

check {
  condition     = settings.kubeconfig != "" && settings.context != ""
  error_message = "`kubeconfig` and `context` cannot be empty"
  help          = "leave the setting out to use the default"
}
