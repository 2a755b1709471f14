variable "name" {
  type = string
}

variable "target" {
  type = string
}

variable "comment" {
  type = string
}

# It stands for a record in a DNS zone.
resource "terraform_data" "record" {
  input = "${var.name} A ${var.target} ; ${var.comment}"
}

output "record" {
  value = terraform_data.record.output
}
