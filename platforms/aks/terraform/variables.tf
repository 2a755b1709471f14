# platform.hcl describes and checks these.

variable "cluster_name" { type = string }
variable "subscription_id" { type = string }
variable "tenant_id" { type = string }
variable "location" { type = string }
variable "resource_group_name" { type = string }
variable "manage_resource_group" { type = bool }
variable "tags" { type = map(string) }

variable "kubernetes_version" { type = string }
variable "tier" { type = string }
variable "pod_cidr" { type = string }
variable "service_cidr" { type = string }
variable "management_cidrs" { type = set(string) }

variable "system_count" { type = number }
variable "system_vm_size" { type = string }

variable "worker_pool" {
  type = map(object({
    count         = number
    maximum_count = number
    vm_size       = string
    labels        = map(string)
    taints        = map(string)
    tags          = map(string)
  }))
}
