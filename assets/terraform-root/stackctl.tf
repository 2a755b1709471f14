# stackctl adds this file to every root module.

variable "stackctl" {
  description = "The stack and cluster that this state belongs to."
  type = object({
    stack    = string
    cluster  = string
    platform = string
    shared   = bool
    protect  = bool
  })
}

output "stackctl" {
  description = "Lets stackctl tell its own state from any other."
  value       = var.stackctl
}
