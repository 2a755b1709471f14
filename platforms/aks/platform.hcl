description = "Azure's managed control plane and node pools, with a managed identity."
provides    = "kubeconfig"
include     = ["tags", "management-cidrs"]

setting "subscription_id" {
  type                = string
  description         = "The Azure subscription."
  default             = null
  default_description = "`ARM_SUBSCRIPTION_ID`, or the Azure CLI's"
}

setting "tenant_id" {
  type                = string
  description         = "The Microsoft Entra tenant."
  default             = null
  default_description = "`ARM_TENANT_ID`, or the Azure CLI's"
}

setting "location" {
  type        = string
  description = "The Azure region."
  default     = "West Europe"
}

setting "resource_group_name" {
  type                = string
  description         = "The resource group of the cluster. Azure makes a second one for its nodes."
  default             = cluster.name
  default_description = "the cluster's name"
}

setting "manage_resource_group" {
  type        = bool
  description = "Create the resource group, and destroy it with the cluster. Otherwise it must exist."
  default     = true
}

setting "kubernetes_version" {
  type                = string
  description         = "Such as `1.34` or `1.34.3`. Changing it upgrades the control plane and then the pools."
  default             = null
  default_description = "the running version; Azure's default for a new cluster"
}

setting "tier" {
  type        = string
  description = "The control plane's pricing tier. `Free` has no uptime agreement."
  allowed     = ["Free", "Standard", "Premium"]
  default     = "Free"
}

setting "pod_cidr" {
  type        = string
  description = "The pods' addresses. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.2.0.0/16"
}

setting "service_cidr" {
  type        = string
  description = "The Services' addresses. Fixed once the cluster exists."
  format      = "cidr"
  default     = "10.3.0.0/16"
}

setting "system_count" {
  type        = number
  description = "How many nodes are in the pool `system`, which AKS needs for its own pods."
  format      = "integer"
  minimum     = 1
  maximum     = 1000
  default     = 2
}

setting "system_vm_size" {
  type        = string
  description = "The size of those nodes."
  default     = "Standard_D2s_v5"
}

block "worker_pool" {
  description = "A node pool. With none, the system pool runs the workloads."
  include     = ["pool-scaling", "node-labels", "tags"]

  setting "vm_size" {
    type        = string
    description = "The nodes' size. Changing it cycles them through a temporary pool."
    default     = "Standard_D2s_v5"
  }

  check {
    condition     = can(regex("^[a-z][a-z0-9]{0,11}$", label))
    error_message = "the pool's name \"${label}\" is too long for Azure, or has characters that it refuses"
    help          = "use a lower-case letter and then at most 11 lower-case letters and digits"
  }

  check {
    condition     = label != "system"
    error_message = "the pool \"system\" is always there"
    help          = "size it with `system_count` and `system_vm_size`, or give this pool another name"
  }
}

derived "azure_node_network" {
  value = "10.224.0.0/12"
}

derived "node_resource_group" {
  value = "MC_${settings.resource_group_name}_${cluster.name}_${lower(replace(settings.location, " ", ""))}"
}

check { disjoint_networks = ["azure_node_network", "pod_cidr", "service_cidr"] }

check {
  condition     = can(regex("^[0-9.]+/(1[3-9]|2[0-8])$", settings.service_cidr))
  error_message = "AKS needs `service_cidr` to be an IPv4 network between /13 and /28"
  setting       = "service_cidr"
}

check {
  condition     = can(regex("^[A-Za-z0-9]([-A-Za-z0-9]{0,52}[A-Za-z0-9])?$", cluster.name))
  error_message = "the cluster's name is too long for Azure, or has characters that it refuses"
  help          = "use at most 54 letters, digits and `-` in `cluster_name`"
}

check {
  condition     = can(regex("^[-\\w.()]*[-\\w()]$", settings.resource_group_name))
  error_message = "Azure would refuse this name for a resource group"
  help          = "use letters, digits, `-`, `_`, `.` and brackets, and do not end with `.`"
  setting       = "resource_group_name"
}

check {
  condition     = length(settings.node_resource_group) <= 80
  error_message = "the name that Azure gives the nodes' resource group, ${settings.node_resource_group}, is too long: the limit is 80 characters"
  help          = "shorten `cluster_name` or `resource_group_name`"
}

check {
  condition     = settings.kubernetes_version == null ? true : can(regex("^1\\.[1-9][0-9](\\.[0-9]+)?$", settings.kubernetes_version))
  error_message = "`kubernetes_version` is not a version that AKS takes"
  help          = "write it in quotes, like \"1.34\""
  setting       = "kubernetes_version"
}

legacy "application_name" { ignored = "the cluster has a managed identity, and needs no application" }
legacy "client_id" { ignored = "the cluster has a managed identity; Terraform signs in with the Azure CLI or ARM_CLIENT_ID" }
legacy "client_secret" { ignored = "the cluster has a managed identity; Terraform signs in with the Azure CLI or ARM_CLIENT_SECRET" }
