description = "Issues and renews TLS certificates, with ClusterIssuers for Let's Encrypt."
namespace   = "cert-manager"
include     = ["service-monitor"]
depends_on  = settings.service_monitor ? ["prometheus-operator"] : []

chart {
  repository = "https://charts.jetstack.io"
  name       = "cert-manager"
  version    = "v1.21.1"
}

setting "email" {
  type        = string
  description = "The contact address of the Let's Encrypt account."
}

setting "ingress_class" {
  type                = string
  description         = "The Ingress class that answers Let's Encrypt's HTTP challenges."
  default             = try(cluster.components["contour"].name, cluster.components["traefik"].name, null)
  default_description = "that of the `contour` or `traefik` component, else the cluster's default"
}

derived "acme_servers" {
  value = {
    letsencrypt-production = "https://acme-v02.api.letsencrypt.org/directory"
    letsencrypt-staging    = "https://acme-staging-v02.api.letsencrypt.org/directory"
  }
}

check {
  condition     = can(regex("^[^@\\s]+@[^@\\s]+$", settings.email))
  error_message = "`email` is not an email address"
  help          = "write it as \"ops@example.com\""
  setting       = "email"
}
