variable "testbed" { type = string }
variable "worker_pool" { type = map(object({ numbers = set(string) })) }

resource "terraform_data" "worker" {
  for_each = var.worker_pool.general.numbers
  input    = { testbed = var.testbed, port = 22200 + each.key }

  provisioner "local-exec" {
    command = "testbed up '${var.testbed}' ${each.key} >/dev/null 2>&1"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "testbed unplug '${self.input.testbed}' ${each.key}"
  }
}

output "api_endpoint" {
  value = "10.77.0.11:6443"
}

output "hosts" {
  value = concat(
    [{ name = "cp-1", role = "controller", address = "127.0.0.1", ssh_user = "root", ssh_port = 22201 }],
    [
      for number, worker in terraform_data.worker : {
        name     = "node-${number}"
        role     = "worker"
        address  = "127.0.0.1"
        ssh_user = "root"
        ssh_port = worker.output.port
        pool     = "general"
        labels   = { tier = "web" }
        resource = "terraform_data.worker[\"${number}\"]"
      }
    ],
  )
}
