# platform.hcl describes and checks these.

variable "auth_token" {
  type      = string
  sensitive = true
}

variable "cluster_name" { type = string }
variable "project_id" { type = string }
variable "facility" { type = string }
variable "tags" { type = map(string) }

variable "dns_zone" { type = string }
variable "dns_zone_id" { type = string }
variable "management_cidrs" { type = list(string) }
variable "node_private_cidrs" { type = list(string) }
variable "pod_cidr" { type = string }
variable "ssh_pubkeys" { type = list(string) }

variable "controller_count" { type = number }
variable "controller_type" { type = string }
variable "os_channel" { type = string }
variable "ipxe_script_url" { type = string }
variable "reservation_ids" { type = map(string) }
variable "reservation_ids_default" { type = string }

variable "worker_pool" {
  type = map(object({
    count                   = number
    node_type               = string
    facility                = string
    os_channel              = string
    ipxe_script_url         = string
    reservation_ids         = map(string)
    reservation_ids_default = string
    disable_bgp             = bool
    labels                  = map(string)
    taints                  = map(string)
    tags                    = map(string)
  }))
}
