backend "s3" {
  bucket = "acme-state"
  key    = "acme/stack.tfstate"
  region = "eu-central-1"
}

cluster "eks" {
  cluster_name     = "production"
  management_cidrs = ["192.0.2.0/24"]

  worker_pool "general" {
    count = 3
  }

  worker_pool "batch" {
    instance_type = "m7g.large"
    spot          = true
    count         = 0
    maximum_count = 10
    taints        = { workload = "batch:NoSchedule" }
  }

  component "cluster-autoscaler" {
    role_arn = cluster.outputs.cluster_autoscaler_role_arn
  }
}
