variable "size" { type = number }

resource "terraform_data" "cluster" {
  input = var.size
}

output "kubeconfig" {
  sensitive = true
  value     = null
}
