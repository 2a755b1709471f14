setting "tags" {
  type        = map(string)
  description = "Tags for the cloud's resources."
  default     = {}
}

legacy "tags" { value = old }
