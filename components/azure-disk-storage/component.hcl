description = "A storage class for AKS whose disks outlive the cluster. The aks platform brings it along when it has a `disk_resource_group`."
namespace   = "kube-system"
include     = ["reclaim-policy"]
# A claim that is made before it would get AKS's own class, for good.
foundation = true

setting "resource_group" {
  type                = string
  description         = "The resource group for the disks, in which the cluster's identity must be a Contributor."
  default             = try(cluster.settings.disk_resource_group, null)
  default_description = "the cluster's `disk_resource_group`"
}

setting "disk_type" {
  type        = string
  description = "The kind of managed disk. A `ZRS` disk can move between zones, where the region has them."
  allowed     = ["StandardSSD_LRS", "StandardSSD_ZRS", "Premium_LRS", "Premium_ZRS", "PremiumV2_LRS", "Standard_LRS"]
  default     = "StandardSSD_LRS"
}

setting "default_storage_class" {
  type        = bool
  description = "Serve the claims that name no class. AKS's class `default` is marked so too, and Kubernetes takes the newer one."
  default     = true
}

derived "disk_encryption_set" {
  value = try(cluster.settings.disk_encryption_key, null)
}

check {
  condition     = settings.resource_group != null
  error_message = "${component.name} needs a resource group for its disks"
  help          = "set `disk_resource_group` on the aks cluster"
}

check {
  condition     = coalesce(cluster.capabilities.cloud, "azure") == "azure"
  error_message = "Azure's disks attach only to its own machines, and ${cluster.platform} has none"
  help          = "remove this component"
}
