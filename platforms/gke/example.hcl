cluster "gke" {
  cluster_name     = "production"
  project          = "example-shop"
  administrators   = ["group:platform@example.com"]
  management_cidrs = ["192.0.2.0/24"] # your own networks

  worker_pool "general" {
    count = 3
  }

  worker_pool "batch" {
    machine_type  = "e2-standard-8"
    spot          = true
    count         = 0
    maximum_count = 9
    taints        = { workload = "batch:NoSchedule" }
  }

  service_account "uploads" {
    namespace    = "shop"
    bucket_roles = { example-uploads = "roles/storage.objectViewer" }
  }
}
