cluster "aks" {
  cluster_name     = "production"
  location         = "West Europe"
  management_cidrs = ["192.0.2.0/24"]

  worker_pool "general" {
    count         = 2
    maximum_count = 6
    vm_size       = "Standard_D4s_v5"
  }
}
