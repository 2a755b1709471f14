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

variable "stackctl_sensitive" {
  description = "What stackctl has passed a secret to, in this run or an earlier one."
  type        = list(string)
  default     = []
}

output "stackctl_sensitive" {
  description = "Lets stackctl mask a secret that the state has and the config no longer does."
  value       = var.stackctl_sensitive
}

variable "stackctl_recorded" {
  description = "The platform's recorded settings, as JSON."
  type        = string
  default     = null
}

output "stackctl_recorded" {
  description = "Lets a setting that is left out keep its value when its default changes."
  value       = var.stackctl_recorded
}
