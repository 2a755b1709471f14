cluster "eks" {
  cluster_name     = "production"
  management_cidrs = ["192.0.2.0/24"] # your own networks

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

  addon "coredns" {
    configuration = { replicaCount = 3 }
  }

  service_account "uploads" {
    namespace   = "shop"
    policy_arns = ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
  }

  component "cluster-autoscaler" {}
}
