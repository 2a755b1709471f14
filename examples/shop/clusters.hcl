stack {
  name             = "shop"
  required_version = "~> 0.1"
}

backend "s3" {
  bucket = "example-state"
  key    = "shop/stack.tfstate"
  region = "eu-central-1"
}

locals {
  office_network = "192.0.2.0/24"

  # A release is a change to `shop_version`: first for staging, then for production.
  environments = {
    staging    = { shop_version = "2.8.0", replicas = 1, database_size = "10Gi", metrics_retention = "7d" }
    production = { shop_version = "2.7.3", replicas = 3, database_size = "200Gi", metrics_retention = "30d" }
  }
}

cluster "eks" {
  cluster_name       = "staging"
  region             = "eu-central-1"
  kubernetes_version = "1.34"
  management_cidrs   = [local.office_network]
  include            = [component_set.base, component_set.shop]

  worker_pool "general" {
    count = 2
    spot  = true
  }
}

cluster "eks" {
  cluster_name       = "production"
  region             = "eu-central-1"
  kubernetes_version = "1.34"
  management_cidrs   = [local.office_network]
  include            = [component_set.base, component_set.shop]
  protect            = true

  worker_pool "general" {
    instance_type = "m7i.large"
    count         = 3
    maximum_count = 9
  }

  component "cluster-autoscaler" {
    role_arn        = cluster.outputs.cluster_autoscaler_role_arn
    service_monitor = true
  }
}
