# Terraform's state stays in .stackctl/ on this machine, until you give it a shared home. CI needs one.
# backend "azurerm" {
#   storage_account_name = "AN-ACCOUNT-OF-YOURS"
#   container_name       = "states"
#   key                  = "stackctl/stack.tfstate"
#   use_azuread_auth     = true
# }

variable "subscription_id" {
  type        = string
  description = "The Azure subscription, which `az account show --query id` shows."
}

variable "location" {
  type        = string
  description = "A region that is open to your tenant, such as swedencentral. `az vm list-usage --location NAME` shows your quota there."
}

variable "administrators" {
  type        = list(string)
  description = "The Entra object IDs of those who administer the cluster: yours, and CI's. `az ad signed-in-user show --query id` shows yours."
}

variable "disk_resource_group" {
  type        = string
  description = "An existing resource group, in which the disks of claims outlive the cluster. `az group create --name NAME --location REGION` makes one."
}

variable "management_cidrs" {
  type        = list(string)
  description = "The networks that may reach the API: your office, VPN and CI. `curl https://checkip.amazonaws.com` shows this machine's address; add /32."
}

locals {
  # Four nodes and one more during an upgrade are the 10 processors that a new subscription often
  # allows. If yours has no quota for this family, choose a size of another.
  vm_size = "Standard_D2s_v5"
}

# Billed by the hour: each node, the load balancer and its addresses. Billed by size: disks and logs.
cluster "aks" {
  cluster_name     = "production"
  subscription_id  = var.subscription_id
  location         = var.location
  management_cidrs = var.management_cidrs

  # They log in with `az login` and kubelogin, which `az aks install-cli` installs.
  administrators = var.administrators

  # "Standard" adds an uptime agreement, and is billed by the hour.
  tier = "Free"

  # For the default storage class. A disk there outlives its claim and the cluster, and is billed until you delete it.
  disk_resource_group = var.disk_resource_group

  # Decide now, if the region has zones: changing this later replaces every node.
  # zones = ["1", "2", "3"]

  system_count   = 2
  system_vm_size = local.vm_size

  worker_pool "general" {
    vm_size       = local.vm_size
    count         = 1
    maximum_count = 2
  }
}
