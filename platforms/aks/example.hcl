cluster "aks" {
  cluster_name        = "production"
  location            = "swedencentral"
  management_cidrs    = ["192.0.2.0/24"]                         # your own networks
  administrators      = ["00000000-0000-0000-0000-000000000001"] # your own object ID
  zones               = ["1", "2", "3"]
  disk_resource_group = "production-disks"

  worker_pool "general" {
    count         = 2
    maximum_count = 6
    vm_size       = "Standard_D4s_v5"
  }

  worker_pool "batch" {
    spot          = true
    count         = 0
    maximum_count = 10
  }

  service_account "uploads" {
    namespace = "shop"
    roles     = [{ name = "Storage Blob Data Reader", scope = "resourceGroups/shop" }]
  }
}
