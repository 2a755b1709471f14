setting "role_arn" {
  type        = string
  description = "The IAM role that its service account assumes on EKS."
  default     = null
}

derived "service_account_annotations" {
  value = { for arn in compact([settings.role_arn]) : "eks.amazonaws.com/role-arn" => arn }
}
