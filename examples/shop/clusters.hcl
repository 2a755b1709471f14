stack {
  name             = "shop"
  required_version = "~> 0.2"
}

backend "s3" {
  bucket = "example-state"
  key    = "shop/stack.tfstate"
  region = "eu-central-1"
}

locals {
  # The company's own subnets, and its VPN, through which alone the APIs are reached.
  subnet_ids  = ["subnet-0a1b2c3d", "subnet-4e5f6a7b"]
  vpn_network = "10.8.0.0/16"

  # A release is a change to `shop_version`: first for staging, then for production.
  environments = {
    staging    = { shop_version = "2.8.0", replicas = 1, database_size = "10Gi", metrics_retention = "7d" }
    production = { shop_version = "2.7.3", replicas = 3, database_size = "200Gi", metrics_retention = "30d" }
  }
}

cluster "eks" {
  cluster_name       = "staging"
  region             = "eu-central-1"
  kubernetes_version = "1.36"
  subnet_ids         = local.subnet_ids
  private_endpoint   = true
  management_cidrs   = [local.vpn_network]
  include            = [component_set.base, component_set.shop]

  worker_pool "general" {
    count = 2
    spot  = true
  }
}

cluster "eks" {
  cluster_name       = "production"
  region             = "eu-central-1"
  kubernetes_version = "1.36"
  subnet_ids         = local.subnet_ids
  private_endpoint   = true
  management_cidrs   = [local.vpn_network]
  include            = [component_set.base, component_set.shop]
  protect            = true

  worker_pool "general" {
    instance_type = "m7i.large"
    count         = 3
    maximum_count = 9
  }

  component "cluster-autoscaler" {
    service_monitor = true
  }
}
