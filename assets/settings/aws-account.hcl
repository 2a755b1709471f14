# Where in AWS a cluster goes.

setting "region" {
  type        = string
  description = "The AWS region. The cluster spreads over three of its zones."
  default     = "eu-central-1"
}

setting "credentials_file" {
  type                = string
  description         = "An AWS credentials file."
  path                = true
  default             = null
  default_description = "the AWS SDK's own search"
}

setting "host_cidr" {
  type        = string
  description = "The addresses of the new VPC. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.0.0.0/16"
}

check {
  condition     = can(regex("^[a-z]{2,4}(-[a-z]+)+-[0-9]+$", settings.region))
  error_message = "`region` is not the name of an AWS region"
  help          = "write it like \"eu-central-1\", without a zone's letter"
  setting       = "region"
}

check {
  condition     = can(regex("^[0-9.]+/(1[6-9]|2[0-3])$", settings.host_cidr))
  error_message = "`host_cidr` must be an IPv4 network between /16 and /23"
  help          = "AWS allows no larger VPC, and a smaller one leaves its subnets no room for load balancers"
  setting       = "host_cidr"
}

check {
  condition = alltrue([
    for key, value in merge(settings.tags, [for pool in settings.worker_pool : pool.tags]...) :
    length(key) >= 1 && length(key) <= 128 && length(value) <= 256 && !startswith(lower(key), "aws:")
  ])
  error_message = "AWS refuses a tag whose key starts with \"aws:\" or is longer than 128 characters, or whose value is longer than 256"
  setting       = "tags"
}

legacy "creds_path" { renamed_to = "credentials_file" }

legacy "host_cidr" {
  when    = old == ""
  ignored = "an empty value means the default"
}
