setting "reclaim_policy" {
  type        = string
  description = "What happens to a volume's data when its claim is deleted."
  allowed     = ["Retain", "Delete"]
  default     = "Retain"
}
