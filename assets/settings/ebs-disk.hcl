# The root disk of an EC2 host.

setting "disk_size" {
  type        = number
  description = "The size of each host's encrypted disk, in GiB."
  format      = "integer"
  minimum     = 12
  maximum     = 16384
  default     = 40
}

setting "disk_type" {
  type        = string
  description = "The kind of EBS volume."
  allowed     = ["gp3", "gp2", "io1", "io2", "standard"]
  default     = "gp3"
}

setting "disk_iops" {
  type                = number
  description         = "Provisioned operations a second. `io1` and `io2` need it, and `gp3` takes 3000 or more."
  format              = "integer"
  minimum             = 100
  default             = null
  default_description = "the volume's own"
}

legacy "disk_iops" {
  when    = try(tonumber(old) == 0, false)
  ignored = "0 means the volume's own rate, which is the default"
}
