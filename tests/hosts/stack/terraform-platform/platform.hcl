description = "The test hosts, as a cloud's Terraform would output them."
provides    = "hosts"
include     = ["kubeadm"]

setting "testbed" {
  type        = string
  description = "The testbed's folder. The `testbed` program is on PATH."
}

block "worker_pool" {
  description = "Workers."
  setting "numbers" {
    type        = set(string)
    description = "Which test hosts."
  }
}
