stack {
  name = "modules"
}

variable "release" {
  type    = string
  default = "blue"
}

# A module, a chart that uses its output, and a module that uses the chart's Service.
cluster "local" {
  locals {
    domain = "shop.${cluster.name}.example.com"
  }

  component "bucket" {
    source    = "terraform"
    path      = "./terraform/bucket"
    variables = { name = "shop-${var.release}" }
  }

  component "shop" {
    source    = "helm"
    chart     = "./charts/shop"
    namespace = "shop"
    values    = { bucket = component.bucket.outputs.url }

    outputs = {
      address = { kind = "Service", name = "shop", path = "spec.clusterIP" }
      bucket  = { kind = "ConfigMap", name = "shop", path = "data.bucket" }
    }
  }

  component "dns" {
    source = "terraform"
    path   = "./terraform/dns"

    variables = {
      name    = local.domain
      target  = component.shop.outputs.address
      comment = "serves ${component.shop.outputs.bucket}"
    }
  }
}
