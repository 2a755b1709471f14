description = "Azure's managed control plane and node pools, with a managed identity."
provides    = "kubeconfig"
include     = ["tags", "management-cidrs", "private-endpoint", "control-plane-logs", "managed-cluster"]

capabilities {
  cloud                 = "azure"
  managed               = true
  add_ons               = ["cluster-autoscaler", "metrics-server", "storage-class"]
  network_policy        = true
  drains_when_destroyed = true
  volumes_lost_in       = settings.node_resource_group
  login_program         = length(settings.administrators) > 0 ? "kubelogin" : null
  login_help            = length(settings.administrators) == 0 ? null : "add your object ID or a group of yours to `administrators`, and apply that with --infrastructure-only; Azure takes up to five minutes to honour a new role"
}

setting "subscription_id" {
  type                = string
  description         = "The Azure subscription. Once it is set, the cluster goes there whichever one the environment names."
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
  description = "The Azure region, such as `swedencentral`. Fixed once the cluster exists."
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

setting "disk_resource_group" {
  type                = string
  description         = "An existing resource group for the disks of claims, so that they outlive the cluster. It brings the component `azure-disk-storage`."
  default             = null
  default_description = "the nodes' group, which Azure deletes with the cluster"
}

setting "kubernetes_version" {
  type                = string
  description         = "Such as `1.36` or `1.36.1`. Changing it upgrades the control plane and then the pools."
  default             = null
  default_description = "the running version; Azure's default for a new cluster"
}

setting "tier" {
  type        = string
  description = "The control plane's pricing tier. `Free` has no uptime agreement."
  allowed     = ["Free", "Standard", "Premium"]
  default     = "Free"
}

setting "administrators" {
  type        = list(string)
  description = "The object IDs of the Entra groups, users and service principals that administer the cluster. Listing any turns on Entra login for good, and AKS then issues no more certificates for logging in. They must include all that run stackctl."
  default     = []

  default_description = "required for a new cluster"
}

setting "readers" {
  type        = list(string)
  description = "The object IDs of those that may read workloads, but no Secrets."
  default     = []
}

setting "subnet_id" {
  type                = string
  description         = "The resource ID of an existing subnet for the nodes. Fixed once the cluster exists."
  default             = null
  default_description = "a network that Azure makes"
}

setting "outbound_type" {
  type        = string
  description = "How nodes reach the internet: through the cluster's load balancer, or through the NAT gateway or the routes of your subnet. With those two, `management_cidrs` must hold the address that they leave from."
  allowed     = ["loadBalancer", "userAssignedNATGateway", "userDefinedRouting"]
  default     = "loadBalancer"
}

setting "zones" {
  type                = list(string)
  description         = "The availability zones that the pools spread over. Changing it replaces all their nodes at once."
  allowed             = ["1", "2", "3", "4"]
  default             = []
  default_description = "none in particular"
}

setting "encryption_key" {
  type                = string
  description         = "Your Key Vault key for Secrets, as its address with a version. The vault must use Azure RBAC and allow public access. It can be added later, or rotated within its vault."
  default             = null
  default_description = "a key of Microsoft's"
}

setting "key_vault_id" {
  type        = string
  description = "The resource ID of the vault of `encryption_key`, for the role that lets the cluster use the key. Keep it if you remove the key."
  default     = null
}

setting "disk_encryption_key" {
  type                = string
  description         = "The resource ID of the disk encryption set that holds your key for the disks of nodes and claims. Fixed once the cluster exists."
  default             = null
  default_description = "a key of Microsoft's"
}

setting "log_workspace_id" {
  type                = string
  description         = "The resource ID of the Log Analytics workspace for `control_plane_logs`."
  default             = null
  default_description = "a new one, which is destroyed with the cluster"
}

setting "log_retention_days" {
  type        = number
  description = "How long a new workspace keeps the logs."
  format      = "integer"
  minimum     = 30
  maximum     = 730
  default     = 90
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
  description = "The size of those nodes. Changing it replaces them all at once."
  default     = "Standard_D2s_v5"
}

block "worker_pool" {
  description = "A node pool. With none, the system pool runs the workloads."
  include     = ["pool-scaling", "node-labels", "tags"]

  setting "vm_size" {
    type        = string
    description = "The nodes' size. Changing it replaces them all at once."
    default     = "Standard_D2s_v5"
  }

  setting "zones" {
    type                = list(string)
    description         = "The pool's availability zones. Changing it replaces its nodes all at once."
    allowed             = ["1", "2", "3", "4"]
    default             = settings.zones
    default_description = "the cluster's"
  }

  setting "spot" {
    type        = bool
    description = "Use spare capacity, which costs less and may be taken back. Pods must tolerate the taint `kubernetes.azure.com/scalesetpriority=spot:NoSchedule`."
    default     = false
  }

  check {
    condition     = !self.spot || self.upgrade_percentage == null
    error_message = "AKS upgrades a spot pool in its own way, and takes no `upgrade_percentage` for it"
    setting       = "upgrade_percentage"
  }

  check {
    condition     = !self.spot || self.maximum_count != null
    error_message = "the spot pool \"${label}\" has no `maximum_count`, so nothing replaces the nodes that Azure takes back"
    help          = "set `maximum_count`, which turns on its autoscaler"
    setting       = "spot"
    severity      = "warning"
  }

  check {
    condition     = can(regex("^[a-z][a-z0-9]{0,11}$", label))
    error_message = "the pool's name \"${label}\" is too long for Azure, or has characters that it refuses"
    help          = "use a lower-case letter and then at most 11 lower-case letters and digits"
  }

  check {
    condition     = !anytrue([for key in keys(self.labels) : can(regex("^kubernetes\\.(azure\\.com|io)/", key))])
    error_message = "AKS reserves the labels under kubernetes.azure.com and kubernetes.io, and may refuse the pool \"${label}\""
    setting       = "labels"
    severity      = "warning"
  }

  check {
    condition     = label != "system"
    error_message = "the pool \"system\" is always there"
    help          = "size it with `system_count` and `system_vm_size`, or give this pool another name"
  }
}

block "service_account" {
  description = "Gives the pods of a Kubernetes service account a managed identity, through workload identity."
  include     = ["service-account"]

  setting "roles" {
    type        = list(object({ scope = string, name = optional(string), actions = optional(list(string)) }))
    description = "Its roles: each a role's `name`, or the `actions` of a new role, and a `scope`. That is a resource ID, or one without its subscription, such as `resourceGroups/shop`."
    default     = []
  }

  check {
    condition     = alltrue([for role in self.roles : (role.name == null) != (role.actions == null) && can(regex("(?i)^(/subscriptions/|/providers/|resourceGroups/).", role.scope))])
    error_message = "a role needs either `name` or `actions`, and a resource ID as its `scope`"
    help          = "write it like { name = \"Reader\", scope = \"resourceGroups/shop\" }"
    setting       = "roles"
  }
}

derived "identity_cloud" {
  value = "azure"
}

derived "azure_node_network" {
  value = settings.subnet_id == null ? "10.224.0.0/12" : null
}

derived "azure_reserved_networks" {
  value = ["169.254.0.0/16", "172.30.0.0/15", "192.0.2.0/24"]
}

derived "node_resource_group" {
  value = "MC_${settings.resource_group_name}_${cluster.name}_${lower(replace(settings.location, " ", ""))}"
}

check { disjoint_networks = ["azure_node_network", "pod_cidr", "service_cidr"] }

check { disjoint_networks = ["azure_reserved_networks", "pod_cidr"] }

check { disjoint_networks = ["azure_reserved_networks", "service_cidr"] }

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
  help          = "write it in quotes, like \"1.36\""
  setting       = "kubernetes_version"
}

check {
  condition     = settings.location != "West Europe"
  error_message = "the cluster would be made in West Europe, which Azure has closed to many new tenants"
  help          = "choose a `location`; if that region is open to you, write \"westeurope\""
  setting       = "location"
  severity      = "warning"
  when          = "creating"
}

check {
  condition     = settings.system_count >= 2
  error_message = "AKS asks for at least two nodes in the system pool"
  help          = "with one, the cluster's DNS stops whenever that node does"
  setting       = "system_count"
  severity      = "warning"
  when          = "creating"
}

check {
  condition     = settings.tier == "Premium" || !contains(settings.support_ended_on, "azure")
  error_message = "standard support for Kubernetes ${coalesce(settings.kubernetes_version, "?")} has ended on AKS, which makes no new clusters or pools of it"
  help          = "upgrade one minor version at a time, or buy long-term support with `tier = \"Premium\"`"
  setting       = "kubernetes_version"
  severity      = "warning"
}

check {
  condition     = contains(written, "administrators")
  error_message = "with no `administrators`, Terraform's state holds a certificate that administers the cluster"
  help          = "list the Entra object IDs of all who run stackctl; `administrators = []` says that you want the certificate"
  when          = "creating"
}

check {
  condition     = !(settings.manage_resource_group && lower(coalesce(settings.disk_resource_group, "/")) == lower(settings.resource_group_name))
  error_message = "`disk_resource_group` is the cluster's own group, which is destroyed with it"
  help          = "name another group, or set `manage_resource_group = false`"
  setting       = "disk_resource_group"
}

check {
  condition     = alltrue([for id in concat(settings.administrators, settings.readers) : can(regex("^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$", id))])
  error_message = "`administrators` and `readers` take Entra object IDs, and no names"
  help          = "`az ad signed-in-user show --query id` shows yours, and `az ad group show --group NAME --query id` a group's"
  setting       = "administrators"
}

check {
  condition     = length(settings.readers) == 0 || length(settings.administrators) > 0
  error_message = "`readers` needs Entra login, which `administrators` turns on"
  help          = "list all that run stackctl in `administrators`"
  setting       = "readers"
}

check {
  condition     = !settings.private_endpoint || contains(settings.management_cidrs, "0.0.0.0/0")
  error_message = "AKS takes no `management_cidrs` for a private endpoint"
  help          = "remove it, and limit access with the subnet's network security group"
  setting       = "management_cidrs"
}

check {
  condition     = settings.private_endpoint || !anytrue([for cidr in settings.management_cidrs : can(regex("^(10|172\\.(1[6-9]|2[0-9]|3[01])|192\\.168)\\.", cidr))])
  error_message = "`management_cidrs` holds a private network, but AKS's public endpoint sees only public addresses"
  help          = "list the addresses that your traffic leaves from, or set `private_endpoint` in its place"
  setting       = "management_cidrs"
  severity      = "warning"
}

check {
  condition     = settings.subnet_id == null || can(regex("^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft.Network/virtualNetworks/[^/]+/subnets/[^/]+$", settings.subnet_id))
  error_message = "`subnet_id` is not the resource ID of a subnet"
  help          = "`az network vnet subnet show --resource-group GROUP --vnet-name NETWORK --name SUBNET --query id` shows it"
  setting       = "subnet_id"
}

check {
  condition     = settings.outbound_type == "loadBalancer" || settings.subnet_id != null
  error_message = "this `outbound_type` needs `subnet_id`: a subnet of yours that has the gateway or the routes"
  setting       = "outbound_type"
}

check {
  condition     = settings.encryption_key == null || settings.key_vault_id != null
  error_message = "`encryption_key` needs `key_vault_id`"
  help          = "`az keyvault show --name VAULT --query id` shows the vault's ID"
  setting       = "encryption_key"
}

check {
  condition     = settings.encryption_key == null || can(regex("^https://[^/]+/keys/[^/]+/[0-9a-f]+$", settings.encryption_key))
  error_message = "`encryption_key` must be the address of one version of a key"
  help          = "`az keyvault key show --vault-name VAULT --name KEY --query key.kid` shows it"
  setting       = "encryption_key"
}

check {
  condition     = settings.disk_encryption_key == null || can(regex("^/subscriptions/.+/diskEncryptionSets/[^/]+$", settings.disk_encryption_key))
  error_message = "`disk_encryption_key` must be the resource ID of a disk encryption set"
  help          = "`az disk-encryption-set show --resource-group GROUP --name SET --query id` shows it"
  setting       = "disk_encryption_key"
}

check {
  condition     = settings.log_workspace_id == null || length(settings.control_plane_logs) > 0
  error_message = "`log_workspace_id` has no effect without `control_plane_logs`"
  setting       = "log_workspace_id"
}

component "azure-disk-storage" {
  enabled = settings.disk_resource_group != null
}

legacy "application_name" { ignored = "the cluster has a managed identity, and needs no application" }
legacy "client_id" { ignored = "the cluster has a managed identity; Terraform signs in with the Azure CLI or ARM_CLIENT_ID" }
legacy "client_secret" { ignored = "the cluster has a managed identity; Terraform signs in with the Azure CLI or ARM_CLIENT_SECRET" }
