# Each variable is a setting or a block of platform.hcl.
variable "api_endpoint" { type = string }
variable "power_on" { type = list(string) }
variable "power_off" { type = list(string) }
variable "controller" { type = any }
variable "worker_pool" { type = any }

locals {
  workers = merge([
    for pool, settings in var.worker_pool : {
      for name, host in settings.host :
      name => merge(host, { pool = pool, labels = settings.labels, taints = settings.taints })
    }
  ]...)
}

# With an `interpreter`, no shell reads the outlet's name.
resource "terraform_data" "worker" {
  for_each = local.workers
  input    = { outlet = each.value.outlet, power_off = var.power_off }

  provisioner "local-exec" {
    interpreter = var.power_on
    command     = each.value.outlet
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = self.input.power_off
    command     = self.input.outlet
  }
}

output "api_endpoint" {
  value = var.api_endpoint
}

output "hosts" {
  value = concat(
    [for name, host in var.controller : merge(host, { name = name, role = "controller" })],
    [
      for name, worker in terraform_data.worker : merge(local.workers[name], {
        name = name
        role = "worker"
        # So that stackctl drains the host before Terraform switches it off.
        resource = "terraform_data.worker[\"${name}\"]"
      })
    ],
  )
}
