setting "bucket" {
  type        = string
  description = "The bucket that holds the state."
}

setting "key" {
  type        = string
  description = "The state's key. A cluster's name is put before the last part."
}

setting "region" {
  type        = string
  description = "The bucket's region."
  default     = null
}

setting "use_lockfile" {
  type        = bool
  description = "Lock with a file in the bucket."
  default     = null
}

setting "dynamodb_table" {
  type        = string
  description = "Lock with this DynamoDB table."
  default     = null
}

setting "encrypt" {
  type        = bool
  description = "Ask S3 to encrypt the state."
  default     = null
}

setting "kms_key_id" {
  type        = string
  description = "The KMS key that encrypts the state."
  default     = null
}

setting "profile" {
  type        = string
  description = "A profile of the AWS configuration."
  default     = null
}

setting "aws_creds_path" {
  type        = string
  description = "An AWS credentials file."
  path        = true
  default     = null
}

setting "endpoint" {
  type        = string
  description = "The address of a service that is compatible with S3."
  default     = null
}

setting "endpoints" {
  type        = map(string)
  description = "Addresses by service, as in Terraform's backend."
  default     = null
}

setting "use_path_style" {
  type        = bool
  description = "Name the bucket in the path instead of the host."
  default     = null
}

setting "skip_credentials_validation" {
  type        = bool
  description = "As in Terraform's backend."
  default     = null
}

setting "skip_metadata_api_check" {
  type        = bool
  description = "As in Terraform's backend."
  default     = null
}

setting "skip_region_validation" {
  type        = bool
  description = "As in Terraform's backend."
  default     = null
}

setting "skip_requesting_account_id" {
  type        = bool
  description = "As in Terraform's backend."
  default     = null
}

setting "skip_s3_checksum" {
  type        = bool
  description = "As in Terraform's backend."
  default     = null
}

check {
  condition     = settings.bucket != "" && settings.key != ""
  error_message = "`bucket` and `key` cannot be empty"
}

check {
  condition     = !startswith(settings.key, "/") && !endswith(settings.key, "/") && !strcontains(settings.key, "//")
  error_message = "`key` must name a file, with no `/` at either end and no two in a row"
  help          = "write it like \"acme/stack.tfstate\""
  setting       = "key"
}
