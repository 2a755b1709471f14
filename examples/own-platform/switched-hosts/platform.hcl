description = "Machines of your own. Terraform switches each worker on before it joins, and off once it has left."
provides    = "hosts"
include     = ["kubeadm"]

capabilities {
  cloud = "none"
}

setting "api_endpoint" {
  type        = string
  description = "The address and port at which the hosts reach the API server."
}

setting "power_on" {
  type        = list(string)
  description = "The command that switches a machine on. It gets the machine's `outlet` as its last argument."
}

setting "power_off" {
  type        = list(string)
  description = "The command that switches it off."
}

block "controller" {
  description = "A host that runs the control plane, and is always on. The label is its node's name."
  include     = ["ssh-host"]
  minimum     = 1
}

block "worker_pool" {
  description = "Workers that share labels and taints."
  include     = ["node-labels"]

  block "host" {
    description = "One worker. The label is its node's name."
    include     = ["ssh-host"]

    setting "outlet" {
      type        = string
      description = "What the power commands call it."
    }
  }
}
