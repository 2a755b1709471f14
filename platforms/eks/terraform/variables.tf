# platform.hcl describes and checks these.

variable "cluster_name" { type = string }
variable "region" { type = string }
variable "credentials_file" { type = string }
variable "tags" { type = map(string) }

variable "kubernetes_version" { type = string }
variable "host_cidr" { type = string }
variable "service_cidr" { type = string }
variable "management_cidrs" { type = set(string) }
variable "administrator_arns" { type = set(string) }

variable "worker_pool" {
  type = map(object({
    count         = number
    maximum_count = number
    instance_type = string
    spot          = bool
    disk_size     = number
    labels        = map(string)
    taints        = map(string)
    tags          = map(string)
  }))
}
