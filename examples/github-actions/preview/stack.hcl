# One stack for each pull request, all in one cluster. Copy this folder to the root of your repository.

variable "pull_request" {
  type    = number
  default = 0
}

locals {
  name = "preview-${var.pull_request}"
}

stack {
  name = local.name
}

cluster "self-managed" {
  shared = true

  component "login" {
    source    = "secret"
    namespace = local.name
    generate  = { password = { length = 32 } }
  }

  # Add the components to try out here, each with `namespace = local.name`.
}
