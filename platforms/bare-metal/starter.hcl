variable "controller_address" {
  type        = string
  description = "The address of the host that runs the control plane."
}

variable "worker_address" {
  type        = string
  description = "The address of a host that runs workloads."
}

variable "ssh_user" {
  type        = string
  description = "The account on those hosts: root, or one with sudo and no password."
}

cluster "bare-metal" {
  cluster_name = "rack"
  ssh_user     = var.ssh_user

  controller "cp-1" { address = var.controller_address }

  worker_pool "general" {
    host "node-1" { address = var.worker_address }
  }

  component "metrics-server" {}
}
