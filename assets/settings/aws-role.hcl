setting "role_arn" {
  type        = string
  description = "The IAM role that its service account assumes on EKS. Without one, it uses Pod Identity or the node's role."
  default     = null
}

derived "service_account_annotations" {
  value = { for arn in compact([settings.role_arn]) : "eks.amazonaws.com/role-arn" => arn }
}
